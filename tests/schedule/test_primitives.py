"""Each primitive either keeps a nest's meaning or refuses, and says what it did or what was in the way."""

import os
from collections import Counter
from random import Random

import pytest
from loop_trees import A, B, M, N, assign, classified, loop, random_nest, run

from polyjit import schedule
from polyjit.ir import expr, sizes, trace, tree
from polyjit.schedule.distribution import statement_groups

PARTS = sizes.Symbol("parts", 1)
SIZES = [{N: 7, M: 5, PARTS: 3}, {N: 2, M: 6, PARTS: 2}, {N: 3, M: 0, PARTS: 1}]


def split(outer, rng):
    strips = schedule.split(outer, rng.choice([2, 3]), "")
    return [strips.around([strips.within(outer)])]


def reorder(outer, rng):
    nest = schedule.band(outer, 3)
    return [schedule.reorder(nest, rng.sample(nest, len(nest)), "")]


def tile(outer, rng):
    nest = schedule.band(outer, 2)
    return [schedule.tile(nest, [rng.choice([2, 3]) for _ in nest], "")]


def skew(outer, rng):
    nest = schedule.band(outer, 2)
    return [tree.wrapped(nest[:1], (schedule.skew(nest[-1], outer, rng.choice([1, 2]), ""),))]


def fuse(outer, rng):
    inner = [statement for statement in outer.body if isinstance(statement, tree.For)]
    if len(inner) < 2 or tuple(inner[-2:]) != outer.body[-2:]:
        raise schedule.Illegal("there is nothing to fuse")
    return tree.nested([outer], (*outer.body[:-2], schedule.fuse(inner[-2:], "")))


def distribute(outer, rng):
    at = rng.randrange(len(outer.body))
    return schedule.distribute(
        outer, rng.choice([statement_groups(outer.body), [outer.body[:at], outer.body[at:]]]), ""
    )


PRIMITIVES = {
    "split": split,
    "reorder": reorder,
    "tile": tile,
    "skew": skew,
    "fuse": fuse,
    "distribute": distribute,
    "sink": lambda outer, rng: schedule.sink(outer, ""),
    "cut": lambda outer, rng: schedule.cut(outer, [sizes.size(2), M.size - 1], ""),
    "coalesce": lambda outer, rng: [schedule.coalesce(schedule.band(outer, 2), "")],
    "unroll": lambda outer, rng: schedule.unroll_and_jam(outer, rng.choice([2, 3]), ""),
    "parallelise": lambda outer, rng: schedule.parallelise([outer], PARTS, "", most_parts=3),
}


def test_random_primitives_keep_the_meaning_of_random_nests():
    applied, refused = Counter(), Counter()
    for seed in range(int(os.environ.get("NESTS", 120))):
        rng = Random(seed)
        block = (random_nest(rng),)
        expected = [run(block, values) for values in SIZES]
        for name in rng.sample(sorted(PRIMITIVES), 4):
            chosen = rng.choice([each for each in tree.loops(block)[:3] if each.mode == "plain"])
            try:
                new = PRIMITIVES[name](chosen, rng)
            except schedule.Illegal as refusal:
                refused[name] += bool(refusal.dependence)
                continue
            applied[name] += 1
            block = tree.rewrite(block, lambda statement, old=chosen, new=new: new if statement is old else None)
            assert [run(block, values) for values in SIZES] == expected, (seed, name)
    assert applied.keys() == PRIMITIVES.keys()
    assert all(refused[name] for name in ("reorder", "tile", "distribute", "sink", "parallelise"))


def diagonal_recurrence():
    def body(i, j):
        yield assign(expr.load(A, (i, j)), expr.load(B, (i - 1, j + 1)), line=4)
        yield assign(expr.load(B, (i, j)), expr.load(A, (i, j)), line=5)

    return classified(loop("i", 1, N, lambda i: [loop("j", 0, M, lambda j: body(i, j))]))


def test_a_refusal_names_the_array_the_lines_and_the_distance():
    nest = schedule.band(diagonal_recurrence())
    with pytest.raises(schedule.Illegal) as refusal:
        schedule.reorder(nest, nest[::-1], "")
    found = refusal.value.dependence
    assert (found.buffer, found.source.line, found.sink.line, found.distance) == (B, 5, 4, (1, -1))
    assert "`b` is written on line 5 and then read on line 4, at a distance of (1, -1) in (i, j)" in str(refusal.value)


def test_skewing_makes_a_band_permutable_and_the_trace_tells_both_steps():
    outer = diagonal_recurrence()
    with pytest.raises(schedule.Illegal):
        schedule.tile(schedule.band(outer), [4, 4], "")
    skewed = tree.wrapped([outer], (schedule.skew(outer.body[0], outer, 1, "of the diagonal"),))
    tiled = schedule.tile(schedule.band(skewed), [4, 4], "it should fit the cache")
    assert run([tiled], SIZES[0]) == run([outer], SIZES[0])
    assert [(step.primitive, step.loops, step.reason) for step in trace.steps([tiled])] == [
        ("skew", ("j",), "of the diagonal"),
        ("tile", ("i", "j"), "it should fit the cache"),
    ]
