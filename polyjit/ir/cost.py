"""Rough estimates that the passes choose by."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from polyjit.ir import expr, functions, lookups, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Call, For, If, Invoke, Let, Statement

UNKNOWN_TRIPS = 16


def operations(block: Iterable[Statement]) -> int:
    """The cost of running each statement once, in additions."""
    return _operations(tree.all_expressions(block))


def _operations(roots: Iterable[Expr]) -> int:
    def cost(part: Expr) -> int:
        if part.op == "load":
            return 2 if part.buffer.shape and part.buffer.role != "vector" else 0
        if part.op == "lookup":
            return lookups.COSTS.get(part.value, 1)
        return functions.cost(part.op) if functions.exists(part.op) else 0

    return sum(map(cost, expr.walk(*roots)))


def as_segment(statement: Statement, from_data: frozenset[Symbol]) -> For | None:
    """A loop that data tells where to start and where to stop, as in `range(starts[i], starts[i + 1])`.

    Of one in two versions, this is the general one.
    """
    match statement:
        case If(otherwise=(For() as loop,)) | (For() as loop):
            first, last = (bound.symbols & from_data for bound in (loop.start, loop.stop))
            return loop if first and last - first else None
    return None


def work(block: tree.Block, varying: frozenset[Symbol] | None = None) -> Size:
    """The cost of running a block, in terms of what is known before it."""
    varying = tree.defined_symbols(block) if varying is None else varying
    total = sizes.size(_operations(root for statement in block for root in tree.expressions(statement)))
    for statement in block:
        segments = _segments(statement)
        rest = [tuple(s for s in inner if s not in segments) for inner in tree.blocks(statement)]
        inside = sum((work(inner, varying) for inner in rest), sizes.ZERO)
        if isinstance(statement, For):
            trips = sizes.bound_over(statement.trips, varying.__contains__, largest=True)
            inside *= UNKNOWN_TRIPS if trips is None or statement.stop == tree.FOREVER else trips
            inside += sum((_work_of_all(segment, varying) for segment in segments), sizes.ZERO)
        elif isinstance(statement, Invoke):
            inside = sizes.bound_over(statement.work, varying.__contains__, largest=True) or sizes.size(UNKNOWN_TRIPS)
        elif isinstance(statement, Call) and statement.numbers:
            bounds = (sizes.bound_over(n, varying.__contains__, largest=True) for n in statement.numbers[:2])
            inside = sizes.product(UNKNOWN_TRIPS if bound is None else bound for bound in bounds)
        total += inside
    return _leading(total)


def _segments(statement: Statement) -> tree.Block:
    if not isinstance(statement, For):
        return ()
    from_data = frozenset(s.symbol for s in statement.body if isinstance(s, Let) and s.value.buffers)
    return tuple(s for s in statement.body if from_data and as_segment(s, from_data))


def _work_of_all(segment: Statement, varying: frozenset[Symbol]) -> Size:
    """All the runs of a segment's loop together are taken to cover their array once."""
    loop = tree.loops([segment])[0]
    wrapped = (
        s.symbol for s in loop.body if isinstance(s, Let) and loop.var in s.value.symbols and not s.value.buffers
    )
    places = {loop.var, *wrapped}
    for access in tree.accesses(loop.body):
        if access.index and access.index[0].symbol in places and varying.isdisjoint(access.buffer.shape[0].symbols):
            return access.buffer.shape[0] * work(loop.body, varying)
    return work((segment,), varying)


def _leading(value: Size) -> Size:
    """Without the terms that divide a positive one. An estimate is then a few products."""
    positive = [Counter(monomial) for monomial, factor in value.terms if factor > 0]
    return Size({m: factor for m, factor in value.terms if not any(Counter(m) < other for other in positive)})


def footprint(block: tree.Block, machine: Machine) -> Size:
    """The bytes of cache that a block fills, taking each array's deepest access for all of them."""
    varying, loops = tree.defined_symbols(block), tree.loops(block)
    deepest: dict[Buffer, tuple[Expr, list[For]]] = {}
    for access in tree.accesses(block):
        around = [loop for loop in loops if loop.var in access.symbols]
        if len(around) > len(deepest.get(access.buffer, (access, []))[1]):
            deepest[access.buffer] = access, around
    total = sizes.ZERO
    for access, around in deepest.values():
        dense = any(access.stride(loop.var) in (1, -1) for loop in around)
        trips = (sizes.bound_over(loop.trips, varying.__contains__, largest=True) for loop in around)
        elements = sizes.product(UNKNOWN_TRIPS if count is None else count for count in trips)
        total += elements * (access.dtype.itemsize if dense else machine.line_bytes)
    return _leading(total)


def workers(work: Size, machine: Machine) -> Expr:
    """How many threads this much work pays for."""
    return expr.runtime("parts", work // machine.part_work, tree.THREADS)


def stride_cost(var: Symbol, block: Iterable[Statement]) -> int:
    """How badly the block's accesses would suit `var` as the index of the innermost loop."""

    def cost(access: Expr) -> int:
        if var not in access.symbols:
            return 0
        stride = access.stride(var)
        if stride is not None and stride.constant is not None:
            return 1 if abs(stride.constant) == 1 else 3 if abs(stride.constant) <= 4 else 8
        return 6 if var in access.index[-1].symbols or any(var in arg.symbols for arg in access.args) else 8

    targets = {assign.target for assign in tree.assignments(block)}
    return sum(cost(access) * (3 if access in targets else 2) for access in tree.accesses(block))
