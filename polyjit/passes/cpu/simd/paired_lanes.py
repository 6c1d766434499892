"""Arithmetic on complex numbers, in vectors that keep the two parts of each side by side as memory does.

    for i in range(n):                              for k in range(2 * n):
        y[i, 0] = a[i, 0] + a[i, 1]         =>          y[0, k] = a[0, k] + alternate(s, -s)
        y[i, 1] = a[i, 1] - a[i, 0]                 where s is a[0, k] with the lanes of each pair swapped

A sum whose terms have two halves, as in `s += a[i, 0] * b[i, 0] - a[i, 1] * b[i, 1]`, gives each half a lane.

A shuffle inside each pair is cheap. Taking the parts apart and interleaving them again moves lanes across the whole
register, and takes longer than a product does.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from polyjit.ir import cost, expr, trace, tree
from polyjit.ir.encoding import PLAIN
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ONE, ZERO, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For
from polyjit.passes.cpu.simd.lanes import Lanes

_ARITHMETIC = frozenset(["load", "const", "add", "subtract", "multiply", "divide", "negative", "fma"])


def in_paired_lanes(loop: For) -> For | None:
    """For a straight loop. None unless every array that moves has pairs, and it stores both parts or only sums."""
    lanes = Lanes(loop)
    moving = [access for access in lanes.accesses if lanes.varies(access)]
    varying = [part for part in (*lanes.values, *lanes.stores) if lanes.varies(part)]
    if loop.kind == "sequential" or not moving or not all(_is_part(a, loop.var) for a in moving):
        return None
    if len({part.dtype for part in varying}) > 1 or not all(p.op in _ARITHMETIC for p in varying):
        return None
    var = tree.counter(loop.var.name, 2 * loop.stop, 2 * loop.start)
    rewrite = _paired_sums if lanes.updates else _paired_stores
    if moving[0].dtype.kind != "f" or not (body := rewrite(loop.body, _Pairing(loop.var, var))):
        return None
    # A step has half as many numbers, so what both parts share is computed twice as often.
    if not lanes.updates and 2 * cost.operations(body) > cost.operations(loop.body) + 2 * len(moving):
        return None
    paired = replace(loop, var=var, start=2 * loop.start, stop=2 * loop.stop, body=body)
    return trace.record(paired, "pair lanes", [loop], "the two parts of each number lie side by side")


def _paired_stores(body: Block, pairing: _Pairing) -> Block:
    stores, values = _stored_values(body) or {}, dict[Expr, Expr]()
    for target in stores:
        both = [stores.get(expr.load(target.buffer, (*target.index[:-1], part))) for part in (ZERO, ONE)]
        if both[0] is None or both[1] is None:
            return ()
        values[pairing.flat(target)] = pairing.value(both[0], both[1])
    return _all_at_once(values, tree.assignments(body)[-1])


def _paired_sums(body: Block, pairing: _Pairing) -> Block:
    sums = []
    for update in tree.without_variables(body):
        if not isinstance(update, Assign) or not update.of_reduction or update.combine != "add":
            return ()
        if update.value.op not in ("add", "subtract") or pairing.moves(update.target):
            return ()
        (is_negative, even), (is_other_negative, odd) = map(_without_signs, update.value.args)
        if not all(half.op == "multiply" and all(arg.op == "load" for arg in half.args) for half in (even, odd)):
            return ()
        signs = is_negative, is_other_negative != (update.value.op == "subtract")
        halves = (_negated_factor(half) if sign else half for half, sign in zip((even, odd), signs, strict=True))
        sums.append(replace(update, value=pairing.value(*halves)))
    return tuple(sums)


def _negated_factor(product: Expr) -> Expr:
    """With the sign inside, it can still become part of an FMA."""
    return expr.call("multiply", expr.call("negative", product.args[0]), product.args[1])


def _without_signs(term: Expr) -> tuple[bool, Expr]:
    """Whether a product has an odd number of negated factors, and the product without those negations."""
    if term.op == "negative":
        is_negative, rest = _without_signs(term.args[0])
        return not is_negative, rest
    if term.op != "multiply":
        return False, term
    (first, left), (second, right) = map(_without_signs, term.args)
    return first != second, expr.call("multiply", left, right)


def _is_part(access: Expr, var: Symbol) -> bool:
    is_pair = access.index[-1].constant in (0, 1) and access.buffer.strides[-1] == 1 and access.stride(var) == 2
    return is_pair and access.buffer.encoding == PLAIN


def _stored_values(body: Block) -> dict[Expr, Expr] | None:
    """What an iteration leaves in each element, in terms of what the arrays held before it."""
    held: dict[Expr, Expr] = {}
    for assign in tree.assignments(body):
        if assign.value.dtype != assign.target.dtype:
            return None
        value = expr.call(assign.combine, assign.target, assign.value) if assign.combine else assign.value
        written = {target.buffer: target for target in held if target.index}
        if any(a.buffer in written and a.index[:-1] != written[a.buffer].index[:-1] for a in tree.accesses([assign])):
            return None  # it may be the same element
        reads = {read: held.get(expr.load(read.buffer, read.index, read.args), read) for read in expr.loads(value)}
        held[expr.load(assign.target.buffer, assign.target.index)] = expr.replace_parts(value, reads)
    return {target: value for target, value in held.items() if target.index}


def _all_at_once(values: dict[Expr, Expr], like: Assign) -> Block:
    if len(values) == 1:
        return tuple(Assign(target, value, like.origin) for target, value in values.items())
    kept = {target: expr.load(Buffer(f"{target.buffer.name}_new", target.dtype, ())) for target in values}
    return (
        *(Declare(variable.buffer) for variable in kept.values()),
        *(Assign(kept[target], value, like.origin) for target, value in values.items()),
        *(Assign(target, variable, like.origin) for target, variable in kept.items()),
    )


class _Pairing:
    def __init__(self, old: Symbol, new: Symbol) -> None:
        self._old, self._new = old, size(new)
        self.value = cache(self._value)

    def moves(self, value: Expr) -> bool:
        return self._old in value.symbols

    def flat(self, access: Expr) -> Expr:
        row = (entry.substitute({self._old: ZERO}) for entry in access.index[:-1])
        return expr.load(access.buffer, (*row, self._new))

    def _value(self, even: Expr, odd: Expr) -> Expr:
        """One expression that has the first value in the even lanes, and the second in the odd ones."""
        if self._old not in even.symbols | odd.symbols:
            return even if even is odd else self._alternate(even, odd)
        if even.op == odd.op == "load" and (even.buffer, even.index[:-1]) == (odd.buffer, odd.index[:-1]):
            parts = even.index[-1].constant, odd.index[-1].constant
            whole = self.flat(even)
            return whole if parts == (0, 1) else expr.make("in_pairs", even.dtype, (whole,), value=parts)
        if even.op == odd.op and even.op not in ("load", "const") and self._old in even.symbols & odd.symbols:
            is_crossed = even.op in ("add", "multiply") and _likeness(even, odd, -1) > _likeness(even, odd, 1)
            return expr.call(even.op, *map(self.value, even.args, odd.args[:: -1 if is_crossed else 1]))
        if {even.op, odd.op} == {"add", "subtract"}:
            first, second = map(self.value, even.args, odd.args)
            return expr.call("add", first, self._negated(second, in_even=even.op == "subtract"))
        if (even.op == "negative") != (odd.op == "negative"):
            value = self.value(*(side.args[0] if side.op == "negative" else side for side in (even, odd)))
            return self._negated(value, in_even=even.op == "negative")
        return self._alternate(self.value(even, even), self.value(odd, odd))

    def _negated(self, value: Expr, *, in_even: bool) -> Expr:
        return self._alternate(*(expr.call("negative", value), value)[:: 1 if in_even else -1])

    def _alternate(self, even: Expr, odd: Expr) -> Expr:
        return expr.make("alternate", even.dtype, (even, odd), (self._new,))


def _likeness(even: Expr, odd: Expr, direction: int) -> int:
    return sum(a.buffers == b.buffers for a, b in zip(even.args, odd.args[::direction], strict=True))
