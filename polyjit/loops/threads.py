"""Shares out the outermost loops that can be, if there is enough work.

A nest is cut into parts along as many of its loops as it takes. A reduction is cut by its size alone and its
parts are combined in order, so the bits of a result never depend on the number of threads.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from polyjit.ir import cost, expr, functions, sizes, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import remarked, standing_for
from polyjit.ir.sizes import ONE, OPERANDS, ZERO, Size, Symbol, size
from polyjit.ir.tree import THREADS, Assign, Block, Declare, For, Let, Statement

MAX_REDUCTION_PARTS = 64
ROWS_PER_ACCUMULATOR = 64  # keeps a reduction's arrays of partial results far smaller than its input
UNEVEN_PARTS = 8  # per thread, dealt in turn, where iterations differ in cost
SMALL_NEST = 1 << 21  # additions; a block that can never have more is left to one thread
OWNER_BATCH = 128
VECTOR_GRAIN = 64  # parts of a vector loop start at a multiple of this, so its remainder is the same for all


def share_out(block: Block) -> Block:
    return _Sharing(tree.defined_symbols(block)).block(block, ONE)


class _Sharing:
    def __init__(self, defined: frozenset[Symbol]) -> None:
        self._defined = defined

    def block(self, block: Block, allowed: Size, least_depth: int = 1) -> Block:
        """`allowed` is 0 when the code around has already taken the threads, and otherwise 1."""
        result: list[Statement] = []
        for statement in block:
            if not isinstance(statement, For):
                result.append(tree.map_blocks(statement, lambda inner: self.block(inner, allowed, least_depth)))
            elif statement.mode == "threads":
                result.append(statement)
            elif tree.depth([statement]) < least_depth or not self._is_worth_it(statement):
                result.append(remarked(statement, no_threads="it has too little work"))
            elif not tree.has_bounded_temporaries(statement.body, self._defined):
                alone = remarked(statement, no_threads="the size of a temporary in it is not known on entry")
                result.append(replace(alone, body=self.block(statement.body, allowed)))
            elif statement.kind != "sequential" and _has_simple_accumulators(statement):
                result += self._nest(_divisible_nest(statement), allowed)
            elif (row := _scattered_row(statement)) is not None:
                result += _by_owner(statement, row, allowed)
            else:
                # Beside a sweep over a grid, the loops along its edges are not worth a parallel region.
                shallowest = min(tree.depth(statement.body), 2)
                alone = remarked(statement, no_threads="its accumulators do not form a box that each thread could copy")
                alone = statement if statement.kind == "sequential" else alone
                result.append(replace(alone, body=self.block(statement.body, allowed, shallowest)))
        return tuple(result)

    def _is_worth_it(self, loop: For) -> bool:
        return not sizes.nonnegative(2 * cost.PART_WORK - 1 - cost.work((loop,))) or loop.stop == tree.FOREVER

    def _nest(self, nest: list[For], allowed: Size) -> Block:
        outer, body = nest[0], nest[-1].body
        trips = sizes.product(loop.trips for loop in nest)
        accumulators = _accumulators(outer) if outer.kind == "reduction" else {}
        if accumulators and any(_ranges(target, outer) for target in accumulators):
            most, trips = size(MAX_REDUCTION_PARTS), trips // ROWS_PER_ACCUMULATOR
        else:
            most = (
                size(MAX_REDUCTION_PARTS) if accumulators else size(THREADS) * (UNEVEN_PARTS if _is_uneven(nest) else 1)
            )
        most = sizes.minimum(most, trips)
        parts = Symbol("parts", 1, sizes.maximum(most, 1))
        count = expr.runtime(
            "reduction_parts" if accumulators else "parts", cost.work((outer,)) * allowed // cost.PART_WORK, most
        )
        if outer.kind == "parallel" and outer.origin is None and allowed == 1:
            body = self._inner(body, sizes.maximum(2 - trips, 0))
        part = tree.counter("part", size(parts))
        lets, loops = _cut(nest, body, size(part), size(parts))
        before, inside, after = _with_partial_results(loops, accumulators, outer, part, parts)
        threaded = For(part, ZERO, size(parts), (*lets, *inside), kind="parallel", mode="threads")
        return Let(parts, count), *before, threaded, *after

    def _inner(self, body: Block, alone: Size) -> Block:
        """If the nest turns out to have one iteration, the large nests inside it get the threads."""
        if any(loop.mode != "plain" for loop in tree.loops(body)) or sizes.nonnegative(SMALL_NEST - cost.work(body)):
            return body
        deep = [isinstance(statement, For) and bool(tree.loops(statement.body)) for statement in body]
        shared = tuple(
            part
            for s, is_deep in zip(body, deep, strict=True)
            for part in (self.block((s,), alone) if is_deep else [s])
        )
        # Their partial results are temporaries of the threads around.
        return shared if tree.has_bounded_temporaries(shared, self._defined | tree.defined_symbols(shared)) else body


def _divisible_nest(outer: For) -> list[For]:
    """Only the outermost loop's accumulators get partial results, so a loop that has others must stay whole."""
    nest = tree.perfect_nest(outer)
    if outer.kind == "parallel":
        return nest
    return list(takewhile(lambda loop: _accumulators(loop).keys() <= _accumulators(outer).keys(), nest))


def _has_simple_accumulators(loop: For) -> bool:
    return loop.kind == "parallel" or all(_ranges(target, loop) is not None for target in _accumulators(loop))


def _scattered_row(loop: For) -> Expr | None:
    """The index from data, if there is one, that picks the only row that an iteration writes or reads back."""
    if not tree.loops(loop.body) or not all(isinstance(s, Assign | Declare | For) for s in tree.walk(loop.body)):
        return None
    written = tree.written_buffers(loop.body)
    shared = written.difference(tree.declared_buffers(loop.body))
    accesses = [access for access in tree.accesses(loop.body) if access.buffer in shared]
    if not accesses or any(access.index[:1] != (size(OPERANDS[0]),) for access in accesses):
        return None
    row = accesses[0].args[0]
    is_fixed = row.buffers.isdisjoint(written) and row.symbols.isdisjoint(tree.defined_symbols(loop.body))
    return row if is_fixed and all(access.args[0] is row for access in accesses) else None


def _by_owner(loop: For, row: Expr, allowed: Size) -> Block:
    """Every thread goes through all the indices and updates only the rows that it owns, so each row's order is kept.

    It lists its own for a batch first. That takes no branch, and shows which rows to prefetch.
    """
    parts = tree.let("parts", cost.workers(cost.work((loop,)) * allowed), 1, THREADS)
    mine, count = Buffer("mine", INT64, (size(OWNER_BATCH),)), expr.load(Buffer("count", INT64, ()))
    first = Symbol(f"{loop.var.name}0", loop.start, loop.stop - 1)
    owned = tree.let("owned", count, 0, OWNER_BATCH)

    def update(k: Size) -> Block:
        return tree.substitute((Let(loop.var, expr.load(mine, (k,))), *loop.body), {})

    def share(part: Size) -> Block:
        is_mine = expr.call("equal", expr.runtime("owner", row, parts.symbol), expr.integer(part))
        listing = (
            Assign(expr.load(mine, OPERANDS[:1], (count,)), expr.integer(loop.var)),
            Assign(count, expr.cast(is_mine, INT64), combine="add"),
        )
        batch = (
            *(Declare(mine), Declare(count.buffer), Assign(count, expr.const(0, INT64))),
            For(loop.var, size(first), sizes.minimum(size(first) + OWNER_BATCH, loop.stop), listing),
            owned,
            replace(tree.loop("k", owned.symbol, update), kind="sequential"),
        )
        note = "a scatter, in which each thread owns some of the rows"
        batches = For(first, loop.start, loop.stop, batch, size(OWNER_BATCH), origin=loop.origin, note=note)
        return (standing_for(batches, [loop]),)

    return parts, tree.loop("part", parts.symbol, share, "threads")


def _is_uneven(nest: list[For]) -> bool:
    if any(loop.mode != "plain" for loop in tree.loops(nest[-1].body)):
        return False
    indices = {loop.var for loop in nest}
    if nest[0].origin is not None:
        indices |= {statement.symbol for statement in tree.walk(nest[-1].body) if isinstance(statement, Let)}
    return any(loop.trips.symbols & indices or loop.stop == tree.FOREVER for loop in tree.loops(nest[-1].body))


def in_parts(nest: list[For], parts: Size) -> For:
    """Parallel loops around other loops, shared out in a number of parts that the caller has chosen."""

    def share(part: Size) -> Block:
        lets, loops = _cut(nest, nest[-1].body, part, parts)
        return *lets, *loops

    return tree.loop("part", parts, share, "threads")


def _cut(nest: list[For], body: Block, part: Size, parts: Size) -> tuple[list[Let], Block]:
    """One part of the nest. Each loop takes as many of the parts as it can share evenly, and passes on the rest."""
    lets, ranges = [], []
    for loop in nest:
        name, ways, mine = loop.var.name, parts, part
        if loop is not nest[-1]:
            lets.append(tree.let(f"{name}_parts", expr.runtime("even_parts", loop.trips, parts), 1))
            lets.append(tree.let("inner_parts", parts // lets[-1].symbol, 1))
            ways, parts = (size(let.symbol) for let in lets[-2:])
            mine, part = part // parts, part % parts
        grain = VECTOR_GRAIN if loop is nest[-1] and not tree.loops(body) else 1
        begin, end = (Symbol(f"{name}_{side}", loop.start, loop.stop) for side in ("begin", "end"))
        for symbol, edge in ((begin, mine), (end, mine + 1)):
            value = expr.runtime("boundary", loop.trips, edge, ways, grain)
            lets.append(Let(symbol, value if loop.start == 0 else expr.call("add", expr.integer(loop.start), value)))
        ranges.append(replace(loop, start=size(begin), stop=size(end)))
    return lets, tree.nested(ranges, body)


def _accumulators(loop: For) -> dict[Expr, Assign]:
    private = tree.declared_buffers(loop.body)
    updates = (
        assign for assign in tree.assignments(loop.body) if assign.combine and loop.var not in assign.target.symbols
    )
    return {assign.target: assign for assign in updates if assign.target.buffer not in private}


def _ranges(target: Expr, loop: For) -> list[For] | None:
    """The inner loops that an accumulator's index runs over, if they span a box."""
    inner = tree.defined_symbols([loop])
    ranges = [nested for nested in tree.loops(loop.body) if nested.var in target.symbols]
    is_box = all(nested.start == 0 and nested.stop.symbols.isdisjoint(inner) for nested in ranges)
    return ranges if is_box and len(ranges) == len(target.symbols & inner) else None


def _with_partial_results(
    loops: Block, accumulators: dict[Expr, Assign], outer: For, part: Symbol, parts: Symbol
) -> tuple[Block, Block, Block]:
    """What goes before the threads, in each part, and after the threads."""
    before: list[Statement] = []
    start: list[Statement] = []
    finish: list[Statement] = []
    combine: list[Statement] = []
    own: dict[Expr, Expr] = {}
    other = tree.counter("part", size(parts))
    for target, update in accumulators.items():
        ranges = [replace(loop, kind="parallel") for loop in _ranges(target, outer) or []]
        rows = parts.upper if ranges and parts.upper else size(MAX_REDUCTION_PARTS)
        partial = Buffer(f"{target.buffer.name}_parts", target.dtype, (rows, *(loop.stop for loop in ranges)))
        mine, each = (expr.load(partial, (k, *(loop.var for loop in ranges))) for k in (part, other))
        before.append(Declare(partial))
        own[target] = mine if ranges else expr.load(Buffer(f"{target.buffer.name}_part", target.dtype, ()))
        if not ranges:  # in a register, and not in a cache line that other threads write
            start.append(Declare(own[target].buffer))
            finish.append(Assign(mine, own[target]))
        identity = expr.const(functions.identity(update.combine, target.dtype), target.dtype)
        start += tree.substitute(tree.nested(ranges, (Assign(own[target], identity),)), {})
        combine += tree.substitute(tree.nested(ranges, (Assign(target, each, combine=update.combine),)), {})
    after = (For(other, ZERO, size(parts), tuple(combine)),) if combine else ()
    return tuple(before), (*start, *tree.replace_accesses(loops, own.get), *finish), after
