"""Turns innermost loops into steps of SIMD.

The remainder is one more step with fewer lanes, so an element gets the same bits wherever it lies. A reduction
keeps several vectors of accumulators, and a float sum empties them into its total after every block.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit.ir import cost, expr, functions, sizes, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import remarked
from polyjit.ir.sizes import ZERO, Size, SizeLike, Symbol, size
from polyjit.ir.target import Target
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Let, Statement
from polyjit.loops.lanes import Lanes, lanes_for

TERMS_PER_LANE = 64  # added one after the other before a block ends; pairwise summation's error is about this
HEAVY = 32  # additions, for up to four loads and stores

_ALWAYS = functions.COMPARISONS | {"load", "index", "cast", "add", "subtract", "multiply", "negative", "absolute"}
_BRANCH_FREE = {  # by whether the result is a float
    True: _ALWAYS | {"divide", "sqrt", "fma"},
    False: _ALWAYS | {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "maximum", "minimum"},
}


def vectorise(block: Block, target: Target) -> Block:
    def rule(loop: Statement) -> Block | None:
        if not isinstance(loop, For) or loop.mode != "plain" or loop.kind == "sequential" or loop.step != 1:
            return None
        if tree.is_straight(loop.body):
            return _Loop(loop, target).build()
        return None if tree.loops(loop.body) else _scalar(loop, _what_is_not_straight(loop.body))

    return tree.rewrite(block, rule)


def _scalar(loop: For, reason: str) -> Block:
    return (remarked(loop, no_vectors=reason),)


def _what_is_not_straight(body: Block) -> str:
    if tree.holds(body, Check):
        return "it checks an index or a value"
    return "it branches" if tree.holds(body, If) else "each iteration has sizes or indices of its own"


def fused(update: Assign, target: Target) -> Assign:
    """A sum of products may round once for each term."""
    value = update.value
    if target.fma and (update.combine, value.op, value.dtype.kind) == ("add", "multiply", "f"):
        return Assign(update.target, expr.call("fma", *value.args, update.target), update.origin)
    return update


def _is_constant_shift(value: Expr) -> bool:
    return value.op in ("left_shift", "right_shift") and value.args[1].op == "const"


class _Loop:
    def __init__(self, loop: For, target: Target) -> None:
        self._loop, self._target = loop, target
        self._parts = Lanes(loop)
        self._updates, self._irregular = self._parts.updates, self._parts.irregular
        self._lanes = lanes_for(self._parts.in_registers, target)

    def build(self) -> Block:
        written = tree.written_buffers(self._loop.body)  # lanes are gathered before the step stores anything
        if any(map(self._parts.is_irregular, self._parts.stores)):
            return _scalar(self._loop, "it writes at irregular positions")
        if any(part.buffers & written for part in self._irregular):
            return _scalar(self._loop, "it makes an irregular read that depends on what it writes")
        if not self._updates and not self._parts.is_transcendental:
            if self._irregular:
                return _scalar(self._loop, "it reads at irregular positions, and computes too little to pay for that")
            if self._only_moves_elements():
                return _scalar(self._loop, "it writes with a long stride, and computes too little to pay for that")
            if self._suits_the_c_compiler():
                return (replace(self._loop, mode="simd"),)
        return self._reduction() if self._updates else self._steps(self._loop.start, self._loop.stop, {}, 1)

    def _only_moves_elements(self) -> bool:
        """Whether it scatters so much, and computes so little, that filling and emptying lanes would cost more."""
        strides = [store.stride(self._loop.var) for store in self._parts.stores if store.index]
        scatters = any(stride is None or abs(stride.constant or 5) > 4 for stride in strides)
        return scatters and cost.operations(self._loop.body) <= 6 * len(strides)

    def _suits_the_c_compiler(self) -> bool:
        """Its vectoriser packs narrow types and interleaves short strides, which ours does not.

        It is kept from if-conversion, which GCC gets wrong, so a loop with any choice in it stays with ours.
        """
        varying = [part for part in self._parts.values if self._parts.varies(part)]
        operations = [(part.op, part.dtype) for part in varying if not _is_constant_shift(part)]
        operations += [(a.combine, a.target.dtype) for a in tree.assignments(self._loop.body) if a.combine]
        if any(op not in _BRANCH_FREE[dtype.kind == "f"] for op, dtype in operations):
            return False
        widths = {
            value.dtype.itemsize for value in self._parts.in_registers if value.dtype != BOOL or value.op == "load"
        }
        accesses = [
            part for part in [*self._parts.values, *self._parts.stores] if part.op == "load" and part.buffer.shape
        ]
        strides = [stride.constant for access in accesses if (stride := access.stride(self._loop.var))]
        is_plain = all(stride in (0, 1) for stride in strides) and self._only_copies()
        wide = sum(part.dtype.itemsize == 8 for part in varying)
        if 0 < 4 * wide < len(varying):  # we would halve the lanes of all for the sake of a few
            return True
        return is_plain or min(widths, default=1) < 4 or any(stride in (2, 3, 4) for stride in strides)

    def _only_copies(self) -> bool:
        """Such a loop is best read as it is. The short ones that fill a panel are not left to a scalar remainder."""
        return not sizes.nonnegative(64 - self._loop.trips) and all(
            part.op in ("load", "const", "cast") for part in self._parts.values
        )

    def _steps(self, start: Size, stop: Size, vectors: dict[Expr, Buffer], unroll: int) -> Block:
        lanes, name, span = self._lanes, self._loop.var.name, self._lanes * unroll
        var = Symbol(name, start, stop - 1)
        if unroll == 1 and self._is_heavy():
            return (self._counted(start, stop, vectors),)
        if unroll == 1:
            body = self._step(size(var), size(lanes), vectors, ZERO)
        else:
            body = (tree.loop("u", unroll, lambda u: self._step(u * lanes + var, size(lanes), vectors, u), "unrolled"),)
        whole = For(var, start, stop, body, size(span), origin=self._loop.origin)
        if (stop - start) % span == 0:
            return (whole,)
        rest = tree.let(f"{name}_rest", expr.runtime("rest", start, stop, span), start)
        first = size(rest.symbol)
        if unroll > 1:
            return rest, replace(whole, stop=first), self._counted(first, stop, vectors)
        count = tree.let("count", stop - first, 1, lanes)
        last = (count, *self._step(first, size(count.symbol), vectors, ZERO))
        return rest, replace(whole, stop=first), If(expr.less(first, stop), last)

    def _is_heavy(self) -> bool:
        """Whether counting lanes in every step costs nothing beside the body, which then needs no second copy."""
        is_slow = self._parts.is_transcendental
        accesses = sum(bool(access.index) for access in tree.accesses(self._loop.body))
        is_long = cost.operations(self._loop.body) >= max(HEAVY, HEAVY * accesses // 4)
        return (is_slow or not self._updates) and not self._irregular and is_long

    def _counted(self, start: Size, stop: Size, vectors: dict[Expr, Buffer]) -> For:
        var = Symbol(self._loop.var.name, start, stop - 1)
        count = tree.let("count", sizes.minimum(stop - var, self._lanes), 1, self._lanes)
        body = (count, *self._step(size(var), size(count.symbol), vectors, ZERO))
        return For(var, start, stop, body, size(self._lanes), origin=self._loop.origin)

    def _step(self, first: Size, count: Size, vectors: dict[Expr, Buffer], which: Size) -> Block:
        lane = tree.counter("lane", count)
        at = {self._loop.var: first + lane}
        gathered = {part: Buffer("lanes", part.dtype, (size(self._lanes),), "vector") for part in self._irregular}
        from_lanes = {part: expr.load(buffer, (lane,)) for part, buffer in gathered.items()}

        def convert(statement: Statement) -> Statement:
            if not isinstance(statement, Assign):
                return statement
            statement = replace(statement, value=expr.replace_parts(statement.value, from_lanes))
            if statement.target not in vectors:
                return statement
            vector = vectors[statement.target]
            element = expr.load(vector, (which, lane)[2 - len(vector.shape) :])
            if count.constant is None:  # the idle lanes must add nothing, which an FMA cannot promise
                return replace(statement, target=element)
            return fused(replace(statement, target=element), self._target)

        body = tree.substitute(tuple(map(convert, self._loop.body)), at)
        step = For(
            lane, ZERO, count, body, kind="parallel", mode="vector", lanes=self._lanes, remarks=self._loop.remarks
        )
        if not gathered:
            return (step,)

        def fill(k: Size) -> Iterator[Statement]:
            # Spare lanes repeat the last element, so that no branch depends on the count.
            one = expr.substituter({self._loop.var: first + sizes.minimum(k, count - 1)})
            return (Assign(expr.load(buffer, (k,)), one(part)) for part, buffer in gathered.items())

        filling = tree.loop("lane", self._lanes, fill, "unrolled")
        return (
            *(Declare(buffer, fill=expr.const(0, buffer.dtype)) for buffer in gathered.values()),
            filling,
            step,
        )

    def _reduction(self) -> Block:
        loop, lanes = self._loop, self._lanes
        # Enough chains to hide the latency of an addition, unless the body is long enough to hide it anyway.
        weight = cost.operations(loop.body) + 4 * len(self._updates)
        unroll = 1 if self._irregular or weight > 24 else 2 if weight > 14 else 4
        shape = (size(unroll), size(lanes))[unroll == 1 :]
        vectors = {
            t: Buffer(f"{t.buffer.name}_lanes", u.value.dtype, shape, "vector") for t, u in self._updates.items()
        }

        def element(target: Expr, which: SizeLike, lane: Size) -> Expr:
            return expr.load(vectors[target], (which, lane)[unroll == 1 :])

        def merged(target: Expr, function: str) -> For:
            def body(k: Size) -> Block:
                chains = [element(target, u, k) for u in range(unroll)]
                return (Assign(chains[0], _tree_of(function, chains)),)

            return replace(tree.loop("lane", lanes, body, "vector"), lanes=lanes)

        def reduce_range(start: Size, stop: Size) -> Iterator[Statement]:
            for target, update in self._updates.items():
                identity = expr.const(functions.identity(update.combine, update.value.dtype), update.value.dtype)
                yield Declare(vectors[target], fill=identity)
            yield from self._steps(start, stop, vectors, unroll)
            for target, update in self._updates.items():
                if unroll > 1:
                    yield merged(target, update.combine)
                total = expr.make("fold", update.value.dtype, (element(target, 0, ZERO),), value=update.combine)
                yield Assign(target, total, combine=update.combine)

        block_size = TERMS_PER_LANE * unroll * lanes
        is_float_sum = any(u.combine == "add" and u.value.dtype.kind == "f" for u in self._updates.values())
        if not is_float_sum or sizes.nonnegative(block_size - loop.trips):
            return tuple(reduce_range(loop.start, loop.stop))
        begin = Symbol(f"{loop.var.name}0", loop.start, loop.stop - 1)
        end = Symbol(f"{loop.var.name}1", begin, loop.stop)
        body = (
            Let(end, expr.integer(sizes.minimum(size(begin) + block_size, loop.stop))),
            *reduce_range(size(begin), size(end)),
        )
        return (For(begin, loop.start, loop.stop, body, size(block_size)),)


def _tree_of(function: str, values: list[Expr]) -> Expr:
    half = len(values) // 2
    return (
        expr.call(function, _tree_of(function, values[:half]), _tree_of(function, values[half:])) if half else values[0]
    )
