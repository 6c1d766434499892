"""Dicts and sets in growable buffers."""

import enum
import time
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest
from compare import sample

import polyjit
from tests.object_state import same
from tests.random_programs.miniature import every_region_pays, unoptimised_c

CALLS = [(sample(n, seed=n), sample(n, int, seed=n, low=0, high=9)) for n in (40, 150)]


def one_variant(function, opt=1):
    with unoptimised_c():
        return same(function, *CALLS, calls=1, variants=1, opt=opt)


def test_keys_from_data_keep_their_order():
    def f(x, k):
        d = {}
        for v in k:
            if v in d:
                d[v] += 1
            else:
                d[v] = 1
        return (d, max(d, key=d.get), sorted(d.items()), list(d.values()))

    one_variant(f)


def test_equal_numbers_are_one_key():
    def f(x, k):
        d = {1: 0}
        for a, b in zip(x, k, strict=True):
            d[a] = d.get(a, 0) + 1
            d[int(b)] = d.get(b > 4, 5)
        return d

    one_variant(f)


def test_tuple_keys_come_and_go():
    def f(x, k):
        d, out = ({}, [])
        for i, v in enumerate(k):
            d[int(v), i % 2] = x[i]
            out.append(d.pop((int(v) - 1, 0), None))
            if v == 5:
                out.append(d.popitem()[1])
            if (3, 1) in d:
                del d[3, 1]
        for key in d:
            d[key] = d[key] * 2
        return (d, out, len(d), {b: a for a, b in d})

    one_variant(f)


def test_containers_as_values():
    def f(x, k):
        g, n, t = (defaultdict(list), defaultdict(set), defaultdict(lambda: defaultdict(float)))
        for i in range(len(k) - 1):
            g[k[i]].append(x[i])
            n[k[i]].add(int(k[i + 1]))
            t[k[i]][k[i + 1]] += x[i]
        return (g, n, {a: dict(b) for a, b in t.items()})

    one_variant(f)


def test_a_counter():
    def f(x, k):
        c = Counter(k.tolist())
        c.update(int(v) for v in x)
        c[3] -= 2
        del c[4]
        return (c, c.most_common(3), c.total(), c[77])

    one_variant(f)


def test_constant_strings_as_keys():
    def f(x, k):
        logs = {"a": [], "b": []}
        counts = {}
        for v in x:
            name = "a" if v > 0 else "b"
            logs[name].append(v)
            counts[name] = counts.get(name, 0) + 1
        return (logs, counts)

    one_variant(f)


def test_a_dict_may_not_grow_while_it_is_walked():
    def f(x, k):
        d = {int(v): 1 for v in k}
        for key in d:
            d[key + 1] = 2
        return d

    one_variant(f)


def test_a_missing_key_raises():
    def f(x, k):
        d = dict(zip(k, x, strict=True))
        return d[k[0] + 20]

    one_variant(f)


def test_a_set_of_places():
    def f(x, k):
        seen, n = ({(0, 0)}, 0)
        p = (0, 0)
        for v in k:
            p = (p[0] + int(v) % 3 - 1, p[1] + int(v) % 2)
            if p in seen:
                n += 1
            seen.add(p)
        return (n, seen)

    one_variant(f)


def test_operations_on_sets():
    def f(x, k):
        a, b = set(k), {int(v) for v in x}
        a.discard(3)
        return a & b, sorted(a - b), a <= b, max(a)

    one_variant(f)


def test_a_default_that_is_walked():
    def f(x, k):
        cells, total = {}, 0
        for i, key in enumerate(k):
            for j in cells.get(key + 1, []):
                total += j
            cells.setdefault(key, []).append(i)
        return total, cells

    one_variant(f, opt=2)


def test_keys_that_share_their_low_bits_spread_out():
    def f(keys):
        seen = set()
        for key in keys:
            seen.add(key)
        return len(seen)

    assert polyjit.jit(f, strict=True, opt=1)(np.arange(10**6) << 40) == 10**6  # hours, if they all collided


def test_a_nan_as_a_key_is_left_to_python():
    def f(x):
        counts = {}
        for value in x:
            counts[value] = counts.get(value, 0) + 1
            counts[value] += 1
        return list(counts.values())

    same(f, (sample(40),), (np.array([1.0, np.nan, 1.0, np.nan]),), calls=1)


def test_a_set_of_ints_is_walked_in_pythons_order():
    def f(k):
        numbers, places = set(k), {(int(v) % 50, -1, v > 0) for v in k}
        return list(numbers), list(places), next(iter(numbers), None)

    keys = np.append(np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 90_000) >> np.arange(90_000) % 64, -(2**63))
    same(f, (keys[:40],), (keys[:400] % 64 - 9,), calls=1, variants=1)
    assert polyjit.jit(f, strict=True, opt=1)(keys) == f(keys)


def test_any_other_order_of_a_set_is_left_to_python():
    with pytest.raises(polyjit.CompileError, match="walk `sorted"):
        polyjit.jit(lambda k: list(set(k) - {3}), strict=True)(np.arange(99))


def test_the_oldest_key_goes():
    def f(x, k):
        d = {}
        for v in k:
            d[v] = 1
            if len(d) > 3:
                del d[next(iter(d))]
        return d

    one_variant(f)


def test_a_cache_of_the_latest_keys():
    def f(x, k):
        c = OrderedDict()
        hits = 0
        for v in k:
            if v in c:
                c.move_to_end(v)
                hits += 1
            else:
                c[v] = 1
                if len(c) > 3:
                    c.popitem(last=False)
        return hits

    one_variant(f)


def test_arrays_are_written_as_items():
    def f(x, k):
        sums = {}
        parts = [x[:v] * 1 for v in k]
        same = [np.zeros(2)] * len(k)
        for i, v in enumerate(k):
            if v not in sums:
                sums[v] = np.zeros((2, 3))
            sums[v] += x[i]
            sums[v][0, 1] = i
            parts[v] *= 2
            same[i][0] += 1
            parts[0], parts[v] = (parts[v], parts[0])
        return (sums, parts, same, tuple(sums))

    one_variant(f)


def test_arrays_under_strings_are_returned():
    def f(x, k):
        logs = defaultdict(list)
        for v in x:
            logs["loss"].append(v)
            logs["sq"].append(v * v)
        return {n: np.array(v) for n, v in logs.items()}

    one_variant(f)


def test_dicts_are_compared():
    def f(x, k):
        return (Counter(k) == dict(Counter(k[::-1])), {int(v): [1] for v in k} != {1: [1]})

    one_variant(f)


def test_a_set_goes_out_in_pythons_order():
    def f(k, theirs):
        own = {0, 32, 64}
        for v in k.tolist():
            own.add(8 * v)
            own.discard(16 * v + 8)
            theirs.discard(v)
            theirs.add(64 * v)
        both = {int(v) * 4 for v in k} & own
        both.add(128)
        print(own)
        return own, both, {1, 9, 17} | {25, 33}, list({33, 1, 9, 17, 25})

    with unoptimised_c():
        same(f, *((sample(n, int, seed=n), set(range(0, 4 * n, 3))) for n in (40, 90)), calls=1, variants=1, opt=0)


def test_a_set_whose_order_is_lost_does_not_go_out():
    def f(k):
        seen = set()
        for v in k:
            seen |= {v, v + 8}
        return seen

    with pytest.raises(polyjit.CompileError, match="hand on `sorted"):
        polyjit.jit(f, strict=True)(np.arange(99))


def test_a_member_of_an_int_enum_is_its_value():
    kind = enum.IntEnum("Kind", "A B")
    low, high = kind.A, kind.B

    def f(x, k):
        last, kinds = {}, []
        for v in k:
            kinds.append(high if v > 4 else low)
            last[high if v > 4 else low] = v
            last[int(v) + 2] = 0
        return last, last.get(1), kinds.count(2)

    one_variant(f, opt=0)


def test_a_walk_that_replaces_keys_is_refused_after_a_write():
    def f(k):
        d = dict.fromkeys(k.tolist())
        for key in d:
            del d[key]
            d[key % 3] = k[0] = 1

    with pytest.raises(polyjit.CompileError, match="may replace the keys"):
        polyjit.jit(f, strict=True)(np.arange(99))


def test_a_clock_does_not_keep_a_call_from_being_run_again():
    def f(x):
        started = time.perf_counter()
        return len({*x.tolist()}), time.perf_counter() >= started

    same(f, (np.full(40, np.nan),), calls=1, opt=0)


def test_counters_are_added_subtracted_and_listed():
    def f(k):
        a, b = Counter(k[::2].tolist()), Counter(k[1::2].tolist())
        b[11] = -2
        return a + b, a - b, list(a.elements())

    same(f, (sample(80, int, low=0, high=9),), calls=1)


def test_a_small_dict_that_shrinks_under_a_loop_which_data_may_end():
    def f(x):
        counts = {1: 2}
        for _ in counts:
            counts.popitem()
            if x[0] > 1:
                break
        return counts

    same(f, (np.zeros(3),), (np.full(3, 2.0),), calls=1)


def test_a_slice_of_the_callers_list_as_a_value_keeps_the_loop():
    def f(n, items):
        groups = defaultdict(list)
        for i in range(n):
            groups[i % 5] = items[::-2]
        return groups

    same(f, (20, list(range(9))), (31, list(range(12))), calls=1, variants=1, opt=0)


def test_a_missing_key_that_is_a_size_is_a_key_error_in_a_region():
    def f(x, n, table):
        hash(x.tobytes())
        return x.sum() + table[n % 5]

    with every_region_pays(), pytest.warns(polyjit.FallbackWarning):
        same(f, (np.ones(50), 7, {1: 2}), calls=1, strict=False)


def test_a_few_lookups_fill_a_container_in_buffers():
    def f(k):
        counts = Counter(k)
        missing = deque(v for v in range(12) if not counts[v])
        missing.extend(counts[v] for v in range(3))
        return missing, Counter(counts[v] for v in range(4))

    same(f, (sample(40, int, low=0, high=9),), calls=1, opt=0)


@pytest.mark.parametrize("item", [1, (1, 2.5)])
def test_a_loop_hands_on_a_copy_of_the_callers_list(item):
    def f(n, items):
        last = [item]
        for _ in range(n):
            last = items.copy()
        return last.pop(0), last

    same(f, (20, [item] * 3), (31, [item] * 3), calls=1, variants=1, opt=0)


def test_the_slots_of_later_keys_are_prefetched():
    def f(keys, others):
        counts = {}
        for i in range(len(keys)):
            counts[keys[i]] = counts.get(keys[i], 0) + 1
            counts[others[keys[i]]] = 0  # this read has a check, so it is not made ahead
        return counts

    keys = sample(40, int, low=0, high=30)
    jitted = same(f, (keys, keys[::-1] + 9), (keys, keys[:20]), calls=1, opt=2)
    hints = jitted.inspect(keys, keys[::-1] + 9).c.split("pj_prefetch(")[:-1]
    assert "keys[pj_imin(" in hints[0]
    assert not any("others[pj_imin(" in code for code in hints)


def test_a_loop_that_rebuilds_a_set_of_constants_stays_a_loop():
    def f(x, k):
        s = {1, 2}
        for _ in x:
            s = s ^ {1}
        return sorted(s)

    one_variant(f)
