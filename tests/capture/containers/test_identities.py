"""Orders that depend on which objects are one, once it is too late to run the call again as Python."""

import dataclasses
import heapq
import math

import numpy as np
import pytest
from compare import sample

import polyjit
from tests.object_state import same
from tests.random_programs.miniature import unoptimised_c

GAPS = np.where(np.arange(40) % 3 == 1, np.nan, sample(40))
TIES = np.arange(40.0) % 7


def late(function, *vectors):
    """The function updates its second argument before anything else."""
    with unoptimised_c():
        return same(function, *((x, np.zeros(1)) for x in vectors), calls=1, variants=1, opt=0)


def test_new_nans_are_on_heaps_and_sorted():
    def f(x, calls, start=0.0):
        calls[0] += 1
        heap, pairs = [(start, -1)], []
        for i, v in enumerate(x):
            total = 0.0
            for w in x[i : i + 2]:
                total += w
            if i % 4 == 3:
                time, k = heapq.heappop(heap)
                heapq.heappush(heap, (time, k + 100))
            elif i % 2:
                heapq.heappush(heap, (total, i))
            else:
                heapq.heappush(heap, (x[i] if i % 8 else math.inf, -i))
            pairs.append((v, "odd" if i % 2 else "even", i))
        return [heapq.heappop(heap)[1] for _ in range(len(heap))], [pair[2] for pair in sorted(pairs, reverse=True)]

    late(f, sample(40), GAPS)


def test_the_callers_heap_is_first_met_after_an_update():
    def f(heap, weights, calls):
        calls[0] += 1
        for i in range(len(weights)):
            heapq.heappushpop(heap, (weights[i], i))
        return heap[0]

    with unoptimised_c():
        same(f, ([(float(k), k) for k in range(40)], sample(40).tolist(), np.zeros(1)), calls=1, opt=0)


def twice(x, calls):
    calls[0] += 1
    heap = []
    for i, v in enumerate(x):
        heapq.heappush(heap, (v, 100 - i))
        heapq.heappush(heap, (v, -i))
    return [k for _, k in heap]


def carried(x, calls):
    calls[0] += 1
    pairs, last = [], 0.0
    for i, v in enumerate(x):
        if i % 5 == 1:
            last = v
        pairs.append((last, -i))
    return [k for _, k in sorted(pairs)]


@pytest.mark.filterwarnings("ignore::polyjit.FallbackWarning")
@pytest.mark.parametrize("f", [twice, carried])
def test_a_nan_that_may_be_in_two_tuples_is_refused(f):
    with pytest.raises(polyjit.CompileError, match="one NaN twice"):
        polyjit.jit(f, strict=True)(np.tile(GAPS, 50), np.zeros(1))
    same(f, (np.tile(GAPS, 50), np.zeros(1)), calls=1, strict=False)


def test_one_nan_in_the_leaves_of_a_heap():
    def f(x):
        heap = [(0.5, 0)]
        for v in x:
            heap += [(v, 2), (v, 1)]
        heapq.heapify(heap)
        return [k for _, k in heap]

    with unoptimised_c():
        same(f, (sample(40),), (np.append(sample(39), np.nan),), calls=1, opt=0)


class Job:
    def __init__(self, size):
        self.size = size


@dataclasses.dataclass
class Order:
    size: float


@pytest.mark.parametrize("make", [Job, Order, lambda v: np.full(2, v), lambda v: np.full(1, v)])
def test_a_tie_up_to_objects_or_arrays(make):
    def f(x, calls):
        calls[0] += 1
        heap = []
        for i, v in enumerate(x):
            item = make(v % 2)
            heapq.heappush(heap, (int(v), item, i))
            heapq.heappush(heap, (int(v), item, -i))
        return [entry[2] for entry in heap]

    late(f, np.arange(40.0), TIES, np.arange(40) / 2)
