"""Loops with indices from data: privatising a histogram, and fusing a gather's checks."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from polyjit.ir import expr, functions, sizes, trace, tree
from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, UINT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.lookups import ANYWHERE
from polyjit.ir.sizes import OPERANDS, ZERO, Size, Symbol, size
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Let, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule.modes import parallelise
from polyjit.schedule.splitting import split
from polyjit.schedule.storage import write_back


def histograms(loop: For) -> dict[Buffer, Assign]:
    """The arrays that keep a loop sequential, with an update of each. It must only accumulate into them, by data.

    Sums of float32 stay in order, as their rounding would differ by more than a little.
    """
    legality.require_counted(loop)
    inner = tree.defined_symbols([loop])
    counters = {each.var for each in tree.loops([loop])}
    found: dict[Buffer, Assign] = {}
    for buffer in legality.ordering_buffers(loop):
        updates = [assign for assign in tree.assignments(loop.body) if assign.target.buffer is buffer]
        is_scattered = all(counters.isdisjoint(sizes.symbols_of(update.target.index)) for update in updates)
        is_box = buffer.shape and buffer.role != "growable" and inner.isdisjoint(sizes.symbols_of(buffer.shape))
        if not (is_scattered and is_box and legality.is_only_summed(loop, buffer)):
            raise Illegal(f"`{buffer.name}` is no histogram")
        if buffer.dtype.kind == "f" and buffer.dtype != FLOAT64:
            raise Illegal(f"the updates of `{buffer.name}` must stay in order")
        legality.require_known_extent(buffer)
        found[buffer] = updates[0]
    if not found or tree.holds(loop.body, tree.Call, tree.Grow) or _kind_without(loop, found) != "parallel":
        raise Illegal(f"`{loop.var.name}` does more than fill histograms")
    return found


def _kind_without(loop: For, buffers: dict[Buffer, Assign]) -> str:
    rest = tree.rewrite(loop.body, lambda s: () if isinstance(s, Assign) and s.target.buffer in buffers else None)
    return legality.kind_of(replace(loop, body=rest))


def privatise_histograms(loop: For, parts: Symbol, copies: Symbol, reason: str) -> Block:
    """Gives each part of the loop histograms of its own, which are added up in order afterwards.

        for i:                           for part:  # on threads
            h[k[i]] += w[i]        =>        for i in part: own[part, i % copies, k[i]] += w[i]
                                         for part, copy, j: h[j] += own[part, copy, j]

    With several `copies`, a power of two, neighbours that fall in one bin need not wait for each other.
    """
    found, mine = histograms(loop), Symbol("part", 0)
    own = {b: Buffer(f"{b.name}_parts", b.dtype, (parts.size, copies.size, *b.shape)) for b in found}

    def privatised(innermost: Symbol, block: Block) -> Iterator[Statement]:
        for statement in block:
            if isinstance(statement, Assign) and (target := statement.target).buffer in own:
                copy = expr.call("bitwise_and", expr.integer(innermost), expr.integer(copies.size - 1))
                index = (mine.size, size(OPERANDS[len(target.args)]), *target.index)
                yield replace(statement, target=expr.load(own[target.buffer], index, (*target.args, copy)))
            else:
                var = statement.var if isinstance(statement, For) and not _walks_along(statement, own) else innermost
                yield tree.map_blocks(statement, partial(privatised, var))

    def over_bins(buffer: Buffer, part: Size) -> tuple[list[For], Expr, Expr]:
        ranges = [
            tree.loop(name, n, lambda _: ()) for name, n in [("copy", copies.size), *(("j", n) for n in buffer.shape)]
        ]
        index = [each.var for each in ranges]
        return ranges, expr.load(own[buffer], (part, *index)), expr.load(buffer, index[1:])

    (threaded,) = parallelise(
        [replace(loop, kind="parallel", body=tuple(privatised(loop.var, loop.body)))], parts, reason
    )
    assert isinstance(threaded, For)
    *lets, share = tree.substitute(threaded.body, {mine: threaded.var.size})
    assert isinstance(share, For)
    start: list[Statement] = []
    merge: list[Statement] = []
    for buffer, update in found.items():
        ranges, element, _ = over_bins(buffer, threaded.var.size)
        neutral = expr.const(functions.neutral(update.combine, buffer.dtype), buffer.dtype)
        start += tree.nested(ranges, (Assign(element, neutral),))
        part = tree.counter("part", parts.size)
        ranges, element, total = over_bins(buffer, part.size)
        step = (
            write_back(total, element, update.combine, loop)
            if buffer.role == "input"
            else Assign(total, element, combine=update.combine)
        )
        nest = [For(part, ZERO, parts.size, ()), replace(ranges[0], kind="sequential"), *ranges[1:]]
        merge += tree.nested(nest, (step,))
    threaded = replace(threaded, body=(*lets, *start, replace(share, kind="sequential")))
    return *map(Declare, own.values()), threaded, *merge


def _walks_along(loop: For, buffers: Container[Buffer]) -> bool:
    """Whether its index leads to the next bin by arithmetic alone, so that neighbours never fall in one."""
    moving = {loop.var}
    for let in (statement for statement in loop.body if isinstance(statement, Let)):
        if let.value.symbols & moving and not any(read.symbols & moving for read in expr.loads(let.value)):
            moving.add(let.symbol)
    targets = [assign.target for assign in tree.assignments(loop.body) if assign.target.buffer in buffers]
    return all(target.index and target.index[-1].symbol in moving for target in targets)


def fuse_checks(checks: Sequence[For], loop: For, width: int, reason: str) -> For:
    """Checks a strip of indices just before the loop that uses them, while they are in the cache.

        for i: check(k[i])                  for strip:
        for i: y[i] = x[k[i]]         =>        for i in strip: check(k[i])
                                                for i in strip: y[i] = x[k[i]]

    Each index of the loop must be one that the same iteration of a check tests. As NumPy writes nothing if a check
    fails, the loop may not write to the caller's arrays.
    """
    tests = _tests_of(checks, loop)
    strips = split(loop, width, reason, note="indices are checked a strip at a time")
    are_apart = any(access.args for access in tree.accesses(tests))  # one index is read at another
    first = checks if are_apart else [replace(checks[0], var=loop.var, body=tuple(tests))]
    fused = strips.around(strips.within(each) for each in (*first, loop))
    return trace.record(fused, "fuse", [*checks, loop], reason)


def inline_checks(checks: Sequence[For], loop: For, reason: str) -> For:
    """The same for a loop that has no vectors anyway. One unsigned comparison finds the indices that need more.

    for i: check(k[i])                    for i:
    for i: y[i] = x[wrapped(k[i])]  =>        at = k[i]
                                              if not 0 <= at < n: check(at); at += n
                                              y[i] = x[at]
    """
    tests, body = _tests_of(checks, loop), tree.without_variables(loop.body)
    if any(access.args for access in tree.accesses(tests)) or any(len(test.values) != 2 for test in tests):
        raise Illegal("one index is read at another, or is not checked against an extent")
    first: list[Statement] = []
    for test in tests:
        index = checked_index(test)
        first += index.statements
        body = tree.map_expressions(body, partial(expr.replace_parts, parts={index.wrapped: index.at}))
    return trace.record(replace(loop, body=(*first, *body)), "fuse", [*checks, loop], reason)


class CheckedIndex(NamedTuple):
    statements: Block
    at: Expr  # the variable that they leave it in
    wrapped: Expr  # the expression that this can replace


def checked_index(test: Check) -> CheckedIndex:
    """The check of an index against an extent, behind one comparison that also finds a negative index."""
    index, extent = test.values
    at, from_end = expr.load(Buffer("at", INT64, ())), expr.call("add", index, extent)
    is_unusual = expr.call("greater_equal", expr.cast(index, UINT64), expr.cast(extent, UINT64))
    rarely = expr.make("runtime", BOOL, (is_unusual,), value="rarely")
    statements = Declare(at.buffer), Assign(at, index), If(rarely, (test, Assign(at, from_end)))
    wrapped = expr.call("where", expr.call("less", index, expr.const(0, INT64)), from_end, index)
    return CheckedIndex(statements, at, wrapped)


def _tests_of(checks: Sequence[For], loop: For) -> list[Check]:
    """Those for one iteration of the loop, if they may wait until then."""
    if any((each.start, each.stop, each.step) != (loop.start, loop.stop, loop.step) for each in checks):
        raise Illegal("the checks run over another range")
    tests = [test for each in checks for test in tree.substitute(each.body, {each.var: loop.var.size})]
    ours = [test for test in tests if isinstance(test, Check) and not test.failure.routine]
    indices = [test.values[0] for test in ours if test.failure.error is IndexError and test.values]
    written = tree.lasting_writes(loop.body)
    if len(indices) < len(tests) or any(b.role == "input" for b in written) or written & tree.used_buffers(tests):
        raise Illegal("the checks must all pass first")
    checked = dict.fromkeys(indices, ANYWHERE)
    operands = [arg for access in tree.accesses(tree.without_variables(loop.body)) for arg in access.args]
    rests = [expr.replace_parts(operand, checked) for operand in operands]
    if not tree.is_straight(loop.body) or not rests or any(loop.var in r.symbols or r.buffers for r in rests):
        raise Illegal(f"`{loop.var.name}` has an index that these checks do not cover")
    return ours
