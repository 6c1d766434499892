"""Lists, deques and heaps in growable buffers."""

import bisect
import copy
import dataclasses
import heapq
import itertools
import math
import resource
from collections import deque

import numpy as np
import pytest
from compare import sample

import polyjit
from tests.generators import calls_python
from tests.object_state import same
from tests.random_programs.miniature import unoptimised_c

CALLS = [(sample(n, seed=n), sample(n, int, seed=n, low=0, high=9)) for n in (40, 150)]


def one_variant(function, opt=1):
    with unoptimised_c():
        return same(function, *CALLS, calls=1, variants=1, opt=opt)


def test_the_methods_of_a_list():
    def f(x, k):
        a = []
        for v in k:
            a.insert(v - 3, int(v))
            if len(a) > 6:
                a.pop(v % 4)
        b = a[::-1] + a[1:-1:2]
        a.reverse()
        a.extend(b[:3])
        a.extend(a)
        del a[1]
        del a[2:4]
        a[1:3] = [7, 8, 9]
        a[::4] = [0] * len(a[::4])
        a[5:] = b[:1]
        a.remove(a[-1])
        return (a, b, a.count(7), a.index(a[2]), 8 in a, a == b, a != a.copy(), a * 2)

    one_variant(f)


def test_a_loop_sees_what_it_appends():
    def f(x, k):
        q = [int(k[0]) + 5]
        for v in q:
            if v > 0:
                q.append(v - 1)
                if v % 3 == 0:
                    q.append(v - 2)
        return q

    one_variant(f)


def test_a_loop_rebinds_a_list():
    def f(x, k):
        frontier, seen, depth = ([0], [False] * len(k), [])
        while frontier:
            nxt = []
            for u in frontier:
                for v in (int(k[u]) % len(k), (u + 2) % len(k)):
                    if not seen[v]:
                        seen[v] = True
                        nxt.append(v)
            depth.append(len(nxt))
            frontier = nxt
        return (depth, frontier, seen)

    one_variant(f)


def test_a_list_changes_after_it_is_stored():
    def f(x, k):
        cur = []
        groups = [cur]
        for v in k:
            if v > 6:
                cur = []
                groups.append(cur)
            cur.append(v)
        return (groups, cur)

    one_variant(f)


def test_a_list_of_lists_of_pairs():
    def f(x, k):
        adj = [[] for _ in range(10)]
        for i in range(len(k) - 1):
            adj[k[i]].append((int(k[i + 1]), x[i]))
        total = 0.0
        for u in range(10):
            for v, w in adj[u]:
                total += v * w
        return (adj, total, [len(r) for r in adj])

    one_variant(f)


def test_a_repeated_row_is_one_list():
    def f(x, k):
        t = [[0] * 3] * len(k)
        for i in range(len(k)):
            t[i][i % 3] += int(k[i])
        return t

    one_variant(f)


def test_none_among_numbers():
    def f(x, k):
        last = [None] * 10
        gaps = []
        for i, v in enumerate(k):
            if last[v] is not None:
                gaps.append(i - last[v])
            last[v] = i
        return (last, gaps)

    one_variant(f)


def test_strings_among_the_items():
    def f(x, k):
        out = []
        for v in x:
            out.append(("up", v) if v > 0 else ("down", -v))
        return (out, sum((v for name, v in out if name == "up")))

    one_variant(f)


def test_sorting_is_stable():
    def f(x, k):
        pairs = [(int(a), float(b)) for a, b in zip(k, x, strict=True)]
        return (
            sorted(pairs),
            sorted(pairs, key=lambda p: p[0], reverse=True),
            sorted(x),
            max(pairs),
            min(pairs, key=lambda p: p[1]),
            sorted(range(len(x)), key=lambda i: x[i]),
        )

    one_variant(f)


def test_an_array_that_a_loop_hands_on_is_appended():
    def f(x, k):
        y, path = (x[:3] * 1, [])
        while len(path) < k[0] + 3:
            path.append(y)
            y = y * 0.5 + (path[-2] if len(path) > 1 else 1)
        return np.array(path)

    one_variant(f)


def test_arrays_of_any_lengths():
    def f(x, k):
        parts = [x[:v] * 2 for v in k]
        return (parts, np.concatenate(parts), sum(p.sum() for p in parts))

    one_variant(f)


def test_an_array_of_rows_with_several_classes():
    def f(x, k):
        rows = []
        for i, v in enumerate(x):
            rows.append([i, v, 1])
        return (np.array(rows), np.array([(i, 0 if v < 0 else v) for i, v in enumerate(x)]))

    one_variant(f)


def test_a_heap_ends_in_cpythons_order():
    def f(x, k):
        h = [(float(v), i) for i, v in enumerate(x)]
        heapq.heapify(h)
        out = []
        for v in k:
            out.append(heapq.heappushpop(h, (float(v), -1)))
            out.append(heapq.heapreplace(h, (float(v) - 3, 0)))
            heapq.heappush(h, (0.0, int(v)))
            if v > 4:
                out.append(heapq.heappop(h))
        return (h, out, heapq.nsmallest(3, h), heapq.nlargest(2, x))

    one_variant(f)


def test_bisection():
    def f(x, k):
        tails, ordered = ([], [])
        for v in x:
            i = bisect.bisect_left(tails, v)
            if i == len(tails):
                tails.append(v)
            else:
                tails[i] = v
            bisect.insort(ordered, v)
        return (tails, ordered, bisect.bisect(ordered, 0.5))

    one_variant(f)


def test_both_ends_of_a_deque():
    def f(x, k):
        q, w, out = (deque(), deque(maxlen=3), [])
        for v in k:
            q.appendleft(v) if v % 2 else q.append(v)
            w.append(v)
            if v > 7:
                out.append(q.pop())
            if v == 1:
                out.append(q.popleft())
            q.rotate(v - 4)
            out.append(sum(w))
        return (q, w, out, w.maxlen)

    one_variant(f)


def test_popping_an_empty_list_raises():
    def f(x, k):
        a = []
        for v in k:
            if v > 5:
                a.append(v)
            else:
                a.pop()
        return a

    one_variant(f)


def test_a_while_loop_appends():
    def f(y, end):
        t, times, path = 0.0, [], []
        while t < end:
            y, t = y * 0.5 + 1, t + 1 / 2 ** (y[0] > 1.9)
            times.append(t)
            path.append(y)
        return np.array(times), np.array(path)

    same(f, (sample(4), 3.0), (sample(5), 900.0), calls=1, variants=1, opt=2)


def test_a_generous_limit_takes_no_room():
    def f(x, limit):
        found = []
        for n in range(limit):
            found.append(x[0] * n)
            if n > x[1]:
                break
        return found

    same(f, (np.arange(4.0), 10**15), calls=1)


def test_a_counted_loop_that_appends_has_vectors():
    def f(x):
        squares = []
        for value in x:
            squares.append(value * value)
        return np.array(squares)

    text = same(f, (sample(99),), calls=1, opt=2).inspect(sample(99)).c
    assert "pj_enlarge" not in text and "pj_vector" in text


def test_a_table_that_each_step_makes_anew_is_given_back():
    def f(n, steps):
        grid = [[i * j for j in range(n)] for i in range(n)]
        for _ in range(steps):
            grid = [[(grid[i - 1][j] + grid[i][j - 1]) % 11 for j in range(n)] for i in range(n)]
        return np.array(grid)

    jitted = same(f, (40, 3), (50, 7), calls=1, variants=1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    jitted(200, 1000)  # 320 MB in all
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000


def test_a_nan_leaves_the_order_to_python():
    def f(x):
        return sorted(x), sorted([x[0], x[1], x[2]])

    same(f, (sample(40),), (np.where(np.arange(40) % 7 == 1, np.nan, sample(40)),), calls=1)


def text_as_items(x):
    lines = []
    while len(lines) < x[0]:
        lines.append(f"{x[len(lines)]:.1f}")
    return lines


def holds_its_own_kind(x):
    node = []
    while len(node) < x[0]:
        node = [node]
    return node


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (text_as_items, "a `str` is put in"),
        (holds_its_own_kind, "keeps"),
    ],
)
def test_a_refusal_names_the_item(function, reason):
    with pytest.raises(polyjit.CompileError, match=reason):
        polyjit.jit(function, strict=True)(np.ones(3))


def test_adding_in_place_reaches_every_name():
    def f(x, k):
        first = second = [1]
        first += k.tolist()
        numbers = x.tolist()
        numbers += x
        members = others = {1}
        members |= set(k)
        return second, numbers, sorted(others)

    one_variant(f)


def test_pairs_are_transposed():
    def f(x, k):
        ps = [(a, b) for a, b in zip(k, x, strict=True) if b > 0]
        a, b = zip(*ps, strict=True)
        return (np.array(a), np.array(b))

    one_variant(f)


def test_unpacking_and_lazy_builtins():
    def f(x, k):
        a = k.tolist()
        first, *rest = a
        return (
            first,
            rest,
            list(map(abs, a)),
            list(filter(None, a)),
            math.prod(a[:3]),
            any(a),
            list(itertools.accumulate(a)),
        )

    one_variant(f)


def test_lists_are_sorted_as_items():
    def f(x, k):
        iv = [[int(a), int(a) + int(b) % 3] for a, b in zip(k, k[::-1], strict=True)]
        iv.sort()
        out = []
        for s, e in iv:
            if out and s <= out[-1][1]:
                out[-1][1] = max(out[-1][1], e)
            else:
                out.append([s, e])
        return out

    one_variant(f)


def test_a_shallow_copy():
    def f(x, k):
        a = [v for v in x if v > 0]
        (b := copy.copy(a)).append(1)
        return a, b

    one_variant(f)


def test_the_first_items_that_differ_give_the_class_of_a_comparison():
    def f(x, k):
        a, b = [v for v in x if v > 2], [float(v) for v in x if v > 3]
        return a < b, a >= a[:1], (b, 1) < (b, k[0]), ((x[0], 1), 2) < ((x[1], 1), 2)

    one_variant(f, opt=0)


def test_a_pattern_tests_a_length_from_data():
    def f(x, limit):
        match [v for v in x if v > limit]:
            case []:
                return None
            case [only]:
                return only
            case [first, *rest, last]:
                return first + last + len(rest)

    x = np.arange(40.0)
    with unoptimised_c():
        same(f, *((x, limit) for limit in (39, 38, 37, 5)), calls=1, variants=1, opt=0)


def appends_and_then_steps(x):
    history = []
    while x.max() > 1:
        history.append(x)
        x = x / 2
    return history, x


def stays_until_a_step_is_taken(x):
    chain, y = [], x * 1
    for step in range(int(x[0])):
        proposal = y + step
        if proposal[1] % 2:
            y = proposal
        chain.append(y)
    return chain, y


@pytest.mark.parametrize("function", [appends_and_then_steps, stays_until_a_step_is_taken])
def test_an_array_that_is_returned_twice_is_one(function):
    with unoptimised_c():
        same(function, *((np.array(x),) for x in ([9.0, 2, 3], [0.0, 1, 0.5], [1.0, 1.5, 0])), calls=1, opt=0)


def test_empty_lists_give_pythons_answer_after_a_write():
    def f(k, out):
        out[0] = 1
        table = [[int(v) for v in k if v > k[1] and j >= 0] for j in range(k[0])]
        firsts, _ = zip(*[(v, 1) for v in k if v > k[2]], strict=True)
        return np.array(table), len(firsts)

    with unoptimised_c():
        cases = ([2, 0, 0], [2, 9, 0], [0, 9, 0], [2, 0, 9])
        same(f, *((np.array(k + [3] * 40), np.zeros(1)) for k in cases), calls=1, variants=1, opt=0)


GAPS = np.where(np.arange(40) % 7 == 1, np.nan, sample(40))


def test_a_nan_is_sorted_as_in_python_after_an_update():
    def f(x, calls):
        calls[0] += 1
        for i in range(1, len(x) - 1):
            x[i] = sorted([x[i - 1], x[i], 0, x[i + 1]], reverse=True)[1] + x[i]
        return sorted(x), sorted(range(len(x)), key=lambda k: x[k], reverse=True)

    same(f, (sample(40), np.zeros(1)), (GAPS, np.zeros(1)), calls=1, variants=1)


def test_filling_an_array_does_not_prevent_a_rerun():
    def f(x, out, ranks):
        heap = []
        for i in range(1, len(x) - 1):
            out[i] = sorted([x[i - 1], x[i], x[i + 1]])[1]
            heapq.heappush(heap, (x[i], i))
            ranks[i] = heap[0][1]

    jitted = same(f, (sample(40), np.zeros(40), np.zeros(40)), (GAPS, np.zeros(40), np.zeros(40)), calls=1, variants=1)
    assert not calls_python(jitted, GAPS, np.zeros(40), np.zeros(40))


def search(x, calls):
    seen = []
    for v in x:
        calls[0] += v in seen
        seen.append(v)


def group(x, calls):
    totals = {}
    for v in x:
        totals[v] = 1
        calls[0] += len(totals)


@pytest.mark.filterwarnings("ignore::polyjit.FallbackWarning")
@pytest.mark.parametrize("f", [search, group])
def test_the_identity_of_a_nan_is_refused_after_an_update(f):
    with pytest.raises(polyjit.CompileError, match="NaN"):
        polyjit.jit(f, strict=True)(np.tile(GAPS, 50), np.zeros(1))
    same(f, (np.tile(GAPS, 50), np.zeros(1)), calls=1, strict=False)


def test_an_update_later_in_a_recursion_prevents_a_rerun():
    def walk(x, k):
        if k >= len(x) - 2 or x[k] > 100:
            return 0.0
        middle = sorted([x[k], x[k + 1], x[k + 2]])[1]
        x[k] += 1
        return middle + walk(x, k + 1)

    same(walk, (GAPS[2:], 0), calls=1)


def test_fsum_is_exact():
    wide = sample(40) * 10.0 ** sample(40, int, seed=1, low=-30, high=30)
    tie = np.resize([1e16, 1, 1e-20, 0], 40) * (np.arange(40) < 3)
    odd = [np.resize(ends, 40) for ends in ([np.inf, 1], [np.inf, -np.inf], [np.nan, np.inf], [1e308, 1e308], [-0.0])]
    cases = [(x,) for x in (wide, np.append(wide, -wide[1:]), tie, -tie, tie * np.resize([1, 1, -1], 40), *odd)]
    same(lambda x: math.fsum(x), *cases, calls=1, variants=1)


@dataclasses.dataclass(order=True)
class Event:
    time: float
    kind: int
    payload: int = dataclasses.field(compare=False)


def test_ordered_dataclasses_are_on_heaps_and_sorted():
    def f(x, k):
        events = [Event(float(k[i] // 3), int(k[i] % 2), i) for i in range(len(x))]
        heap = []
        for event in events:
            heapq.heappush(heap, event)
        return [heapq.heappop(heap).payload for _ in x], [e.payload for e in sorted(events)], min(events).payload

    one_variant(f)


def test_a_new_nan_is_no_other_object_in_a_tuple():
    def f(x, seen):
        best = (x[0] * 2, 0)
        for i in range(len(x)):
            seen[i] += 1
            if (x[i] * 2, -i) < best:
                best = (x[i] * 2, -i)
        return best

    same(f, (np.full(40, np.nan), np.zeros(40)), (np.arange(40.0) % 7, np.zeros(40)), calls=1, variants=1)


def test_a_count_breaks_the_ties_on_a_heap():
    def f(x, k):
        heap, serials, halves = [], itertools.count(), itertools.count(0.5, k[0])
        for i in range(len(x)):
            if x[i] > 0:
                heapq.heappush(heap, (k[i], next(serials), next(halves)))
            elif heap:
                heapq.heappop(heap)
        return heap, next(serials)

    one_variant(f)
