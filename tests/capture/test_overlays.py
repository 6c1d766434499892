"""Structured arrays, `datetime64` and `timedelta64`."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample

import polyjit
from tests.random_programs.miniature import always_hot

FIELDS = [("x", "f8"), ("v", "f4"), ("alive", "?"), ("at", "f8", (2,)), ("born", "M8[D]"), ("name", "U3")]
PAIR = np.dtype([("key", "i2"), ("value", "f8")])
GAPS = np.array([5, -7, "NaT", 0, 90, 86_400 * 400], "m8[s]")
DAYS = np.array(["2024-02-29", "1969-12-31", "1900-03-01", "NaT", "-0001-01-15", "2000-12-31"], "M8[D]")


def particles(n, align=False):
    p = np.zeros(n, np.dtype(FIELDS, align=align))
    p["x"], p["v"], p["alive"], p["at"] = sample(n), sample(n, seed=1), sample(n, seed=2) > -3, sample((n, 2))
    p["born"], p["name"] = sample(n, int), "abc"
    return p


@pytest.mark.parametrize("align", [False, True])
def test_fields_are_read_and_written_in_place(align):
    def f(p, dt):
        for particle in p:
            if particle["alive"]:
                particle["x"] += particle["v"] * dt
                particle["at"][1] = particle[0]
        p["v"][p["born"] < np.datetime64("1970-01-03")] *= -1
        return p[p["alive"]]["x"].sum(), p[1:], p[np.argmax(p["x"])], p["at"], p[["x", "v"]], len(p), p.dtype.names

    assert check(f, (particles(40, align), 0.5), (particles(7, align), 2.0)).cache_info().variants == 1


def test_new_records_are_filled_moved_and_returned():
    def f(x, given):
        table = np.zeros(len(x), PAIR)
        for i in range(len(x)):
            table[i] = (i % 3, x[i])
        table[0], table[1] = table[1], table[0]  # a record is a view, so this is no swap
        table[2:4] = given[:2]
        given.value += given.key
        given[0].key = 9
        key, value = table[-1]
        more = np.array([(key, 0.5), (2, value)], PAIR)
        return np.sort(table, order="value"), np.concatenate([table, more]), table[table["key"] == 1], given.copy()

    check(f, (sample(9), np.rec.array([(1, 2.0), (3, 4.0)], PAIR)), opt=1)


def test_interleaved_views_are_apart():
    def f(x, v):
        x += v[::-1]

    p, grid = particles(20), sample((20, 3))
    assert check(f, (p["x"], p["v"]), opt=1).cache_info().variants == 1
    calls = (grid[:, 0], grid[:, 1]), (grid[:10, 2], grid[::2, 0]), (grid[1:, 0], grid[:-1, 0])
    assert check(f, *calls, opt=1).cache_info().variants == 2


def test_what_a_copy_of_records_would_lose_is_refused():
    def aliased(x):
        table = np.zeros(len(x), PAIR)
        return table, table["key"]

    for function, args, reason in (
        (aliased, (sample(3),), "share memory"),
        (lambda p: p[p["alive"]], (particles(5),), "dtype <U3"),
        (lambda p: np.exp(p), (particles(5),), "`np.exp` is not supported for the dtype"),
    ):
        with pytest.raises(polyjit.CompileError, match=reason):
            polyjit.jit(function, strict=True)(*args)


def test_arithmetic_on_times():
    check_all(
        [
            lambda t, d: (t + d, t - d, t - t[::-1], d - np.timedelta64(1, "ms"), t + 1, 2 - d, -d, abs(d)),
            lambda t, d: (d * 3, np.arange(6) * d, d * 1.5, d / 2, d // 2, d / 0, d / 0.7, d / d[::-1]),
            lambda t, d: (d // d[::-1], d % d[::-1], d / np.timedelta64(1, "m"), np.timedelta64(len(t), "h") + t[0]),
            lambda t, d: (t < t[0], t != t, t == t, d >= 0, np.isnat(t), np.maximum(d, d[::-1]), np.diff(t)),
            lambda t, d: [t.astype(f"M8[{unit}]") for unit in ("Y", "M", "W", "3D", "s")],
            lambda t, d: ((t + d).astype("M8[M]").astype("M8[h]"), d.astype("m8[m]"), d.astype("m8[Y]"), t.astype(int)),
            lambda t, d: (t.min(), t[:3].max(), t.max(), t.argmax(), t.argmin(), np.sort(t), np.argsort(t)),
            lambda t, d: (d.sum(), d[:2].mean(), np.cumsum(d), np.searchsorted(np.sort(t), t + d), np.unique(t)),
            lambda t, d: (np.where(d > 0, t, t + d), np.concatenate([t, t + d]), t[d > 0], t.reshape(2, 3).T, t),
            lambda t, d: (np.arange(t[0], t[0] + 9, 2), np.array([t[1], t[0]]), np.full(2, "NaT", "m8[s]")),
            lambda t, d: (np.arange(4).astype("m8[D]"), d.view("i8"), np.zeros_like(d), np.datetime64("2024-03") - t),
        ],
        (DAYS, GAPS),
        opt=1,
    )
    check_errors([lambda t, d: t + t, lambda t, d: t * 2, lambda t, d: d + d.astype("m8[M]")], DAYS, GAPS)


def test_every_day_of_an_era_has_its_month():
    days = np.arange("1599-11-20", "2001-03-09", dtype="M8[D]")
    check(lambda t: (t.astype("M8[M]"), t.astype("M8[M]").astype("M8[D]")), (days,), opt=1)


def test_a_loop_carries_times():
    def sessions(stamps, pause):
        start, longest, number = stamps[0], np.timedelta64(0, "s"), np.zeros(len(stamps), int)
        for i in range(1, len(stamps)):
            if stamps[i] - stamps[i - 1] > pause:
                start, number[i] = stamps[i], 1
            longest = max(longest, stamps[i] - start)
        stamps += pause
        return np.cumsum(number), longest, f"{start}", np.array([t for t in stamps if t < start])

    stamps = np.datetime64("2024-03-01T00:00:00") + np.cumsum(sample(60, int, low=0, high=3000))
    calls = ((stamps[:n], np.timedelta64(minutes, "m")) for n, minutes in ((60, 30), (20, 10)))
    assert check(sessions, *calls).cache_info().variants == 1


def test_a_quotient_of_times_is_a_longlong():
    def f(gaps, counts):
        whole, last = gaps // gaps[0], counts[0]
        for gap in gaps[: counts[1]]:
            last = gap // gaps[1]
        kept = last % 64, 7 // whole[0], divmod(whole[1], 2), whole[1] & 3, np.remainder(whole[1], 2), (whole % 2)[0]
        return (
            whole[1],
            (whole + counts)[1],
            counts[0] + whole[1],
            whole[1] - counts[0],
            last,
            whole.astype(int)[0],
            kept,
        )

    check(f, (GAPS, np.arange(6)), (GAPS, np.zeros(6, int)), (GAPS, np.zeros(6, np.longlong)), opt=0)
    with always_hot():
        check(f, *[(GAPS, np.arange(6))] * 3, opt=0)
