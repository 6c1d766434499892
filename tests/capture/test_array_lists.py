"""A long list of like arrays is read in place, by a loop, and by one variant for any number of them."""

import pickle

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample, variants

import polyjit
from polyjit.capture.values import headers


def ragged(count, *rest, dtype=np.float64):
    return [sample((k % 7, *rest), dtype, seed=k) for k in range(count)]


def alike(count, *shape, dtype=np.float64):
    return [sample(shape, dtype, seed=k) for k in range(count)]


def is_short(jitted, *args):
    """Whether the graph has no node for each array."""
    return len(str(jitted.inspect(*args).graph).splitlines()) < len(args[0])


def test_ragged_arrays_are_joined_by_one_variant():
    def f(parts, weights):
        scaled = np.concatenate([p * w for p, w in zip(parts, weights)])  # noqa: B905
        flat = np.concatenate([p.ravel() for p in parts])
        return np.concatenate(parts), np.vstack(parts[1:]), np.hstack([p.T for p in parts]), scaled, flat

    calls = [(ragged(count, width), sample(count)) for count, width in ((1000, 3), (40, 5), (9, 2))]
    jitted = check(f, *calls)
    assert jitted.cache_info().variants == 1
    assert is_short(jitted, *calls[0])


@pytest.mark.parametrize("dtype", [np.int8, np.complex128])
def test_arrays_of_one_shape_are_stacked_by_one_variant(dtype):
    def f(parts):
        joined = np.stack(parts), np.stack(parts, axis=-1), np.dstack(parts), np.concatenate(parts, axis=None)
        return joined, np.array(parts), np.sum(parts, axis=0), sum(parts), np.stack([-p for p in parts], axis=1)

    assert variants(f, (alike(1000, 2, 3, dtype=dtype),), (alike(35, 4, 5, dtype=dtype),)) == 1


def test_the_rows_of_an_array_are_joined_in_a_loop():
    assert variants(lambda x: (np.hstack(x), np.stack(x, axis=1)), (sample((2000, 2, 3)),), (sample((20, 4, 2)),)) == 1


def test_items_are_found_by_data_and_returned_as_themselves():
    def f(parts, picks):
        total = 0.0
        for k in picks:
            total += parts[k].sum()
        return total, len(parts), parts[picks[0]], parts[-1][1:]

    calls = [(tuple(ragged(count)), np.array(picks)) for count, picks in ((50, [3, -2, 49]), (60, [5]), (40, [40]))]
    assert variants(f, *calls) == 1


def test_other_uses_take_the_arrays_one_by_one():
    def write(parts):
        for p in parts:
            p += 1

    parts = alike(33, 2)
    check_all(
        [write, np.block, lambda parts: parts[0] is parts[1], lambda parts: [*parts][3]], (parts,), writes=True, opt=0
    )
    check_errors([np.stack, np.array, lambda parts: parts[99]], ragged(33))
    gradients = polyjit.jit(polyjit.grad(lambda parts: np.stack(parts).sum()), strict=True, opt=0)(parts)
    assert type(gradients) is list and np.array_equal(gradients, np.ones((33, 2)))


def test_a_write_to_an_argument_is_seen_through_the_list():
    def f(parts, out):
        for k, p in enumerate(parts):
            out[k % 2] += p.sum()

    parts = alike(33, 2)
    check(f, (parts, np.zeros(2)), (parts, parts[20]), opt=0)


def test_a_list_with_an_odd_array_gets_another_variant():
    parts = alike(34, 4)
    odd = [sample(4, np.float32), sample(8)[::2], sample((1, 4)), np.broadcast_to(1.0, 4), [1.0] * 4]
    for array in odd:
        assert headers.table_of([*parts, array], parts[0].dtype, 1) is None
    assert variants(lambda parts: np.concatenate(parts), (parts,), (pickle.loads(pickle.dumps(parts)),)) == 1
    check(lambda parts: np.concatenate(parts), (parts,), ([*parts, odd[1]],), ([],), opt=0)
