"""Gives each part of a reduction accumulators of its own, and combines them in order afterwards."""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import expr, functions, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, Statement
from polyjit.passes.speculation import write_back

MAX_REDUCTION_PARTS = 64


def accumulators(loop: For) -> dict[Expr, Assign]:
    """The elements that every iteration updates, each with one of its updates."""
    if loop.kind == "parallel":
        return {}
    private = tree.declared_buffers(loop.body)
    updates = (assign for assign in tree.assignments(loop.body) if assign.combine)
    return {a.target: a for a in updates if loop.var not in a.target.symbols and a.target.buffer not in private}


def ranges_of(target: Expr, loop: For) -> list[For] | None:
    """The inner loops that an accumulator's index runs over, if they span a box."""
    inner = tree.defined_symbols([loop])
    ranges = [nested for nested in tree.loops(loop.body) if nested.var in target.symbols]
    is_box = all(nested.start == 0 and nested.stop.symbols.isdisjoint(inner) for nested in ranges)
    return ranges if is_box and len(ranges) == len(target.symbols & inner) else None


def has_simple_accumulators(loop: For) -> bool:
    return all(ranges_of(target, loop) is not None for target in accumulators(loop))


def with_partial_results(loops: Block, outer: For, part: Symbol, parts: Symbol) -> tuple[Block, Block, Block]:
    """What goes before the threads, in each part, and after the threads, where `loops` are one part of `outer`."""
    before: list[Statement] = []
    start: list[Statement] = []
    finish: list[Statement] = []
    combine: list[Statement] = []
    own: dict[Expr, Expr] = {}
    other = tree.counter("part", size(parts))
    for target, update in accumulators(outer).items():
        ranges = [replace(loop, kind="parallel") for loop in ranges_of(target, outer) or []]
        rows = parts.upper if ranges and parts.upper else size(MAX_REDUCTION_PARTS)
        partial = Buffer(f"{target.buffer.name}_parts", target.dtype, (rows, *(loop.stop for loop in ranges)))
        mine, each = (expr.load(partial, (k, *(loop.var for loop in ranges))) for k in (part, other))
        before.append(Declare(partial))
        own[target] = mine if ranges else expr.load(Buffer(f"{target.buffer.name}_part", target.dtype, ()))
        if not ranges:  # in a register, and not in a cache line that other threads write
            start.append(Declare(own[target].buffer))
            finish.append(Assign(mine, own[target]))
        neutral = expr.const(functions.neutral(update.combine, target.dtype), target.dtype)
        start += tree.substitute(tree.nested(ranges, (Assign(own[target], neutral),)), {})
        combine += tree.substitute(tree.nested(ranges, (write_back(target, each, update.combine, outer),)), {})
    after = (For(other, ZERO, size(parts), tuple(combine)),) if combine else ()
    return tuple(before), (*start, *tree.replace_accesses(loops, own.get), *finish), after
