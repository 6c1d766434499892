"""Where values are kept: scalar expansion, privatisation, scalar replacement, array contraction and storage folding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from polyjit.ir import expr, functions, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, If, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal

Move = Callable[[Expr], Expr | None]  # an access's new place, if it has one


def expand(
    buffers: Sequence[Buffer], loop: For, room: Size | None = None, *, leading: bool = False
) -> tuple[dict[Buffer, Buffer], Move]:
    """Scalar expansion: each temporary that is private to an iteration gets an axis along the loop.

    The axis is the last or the `leading` one, and is `room` long if that is given.
    """
    inner = tree.defined_symbols([loop])
    for buffer in buffers:
        if not inner.isdisjoint(sizes.symbols_of(buffer.shape)):
            raise Illegal(f"the size of `{buffer.name}` differs from one iteration of `{loop.var.name}` to the next")
    room = sizes.maximum(loop.trips, 0) if room is None else room
    position = (loop.var.size - loop.start) // loop.step
    wide = {b: b.reshaped((room, *b.shape) if leading else (*b.shape, room)) for b in buffers}

    def move(access: Expr) -> Expr | None:
        if access.buffer not in wide:
            return None
        index = (position, *access.index) if leading else (*access.index, position)
        return expr.load(wide[access.buffer], index, access.args)

    return wide, move


def accumulators(loop: For) -> dict[Expr, tuple[Assign, list[For]]] | None:
    """The elements that every iteration updates, each with an update and the inner loops that its index runs over.

    None if those loops do not span a box.
    """
    if loop.kind == "parallel":
        return {}
    private, inner = tree.declared_buffers(loop.body), tree.defined_symbols([loop])
    found = {}
    for update in tree.assignments(loop.body):
        target = update.target
        if update.combine and loop.var not in target.symbols and target.buffer not in private:
            ranges = [nested for nested in tree.loops(loop.body) if nested.var in target.symbols]
            is_box = all(nested.start == 0 and nested.stop.symbols.isdisjoint(inner) for nested in ranges)
            if not is_box or len(ranges) != len(target.symbols & inner):
                return None
            found[target] = update, [replace(nested, kind="parallel") for nested in ranges]
    return found


def privatise(loop: For, share: Block, part: Symbol, parts: Symbol, most_parts: int) -> tuple[Block, Block, Block]:
    """Gives each `part` of a reduction accumulators of its own, which are combined in order afterwards.

    `share` runs one part of `loop`. The result is what goes before the parts, in each, and after them.
    """
    if (found := accumulators(loop)) is None:
        raise Illegal(f"the accumulators of `{loop.var.name}` do not form a box that each part could copy")
    before: list[Statement] = []
    start: list[Statement] = []
    finish: list[Statement] = []
    combine: list[Statement] = []
    own: dict[Expr, Expr] = {}
    other = tree.counter("part", size(parts))
    for target, (update, ranges) in found.items():
        rows = parts.upper if ranges and parts.upper else size(most_parts)
        partial = Buffer(f"{target.buffer.name}_parts", target.dtype, (rows, *(inner.stop for inner in ranges)))
        mine, each = (expr.load(partial, (k, *(inner.var for inner in ranges))) for k in (part, other))
        before.append(Declare(partial))
        own[target] = mine if ranges else expr.load(Buffer(f"{target.buffer.name}_part", target.dtype, ()))
        if not ranges:  # in a register, and not in a cache line that other threads write
            start.append(Declare(own[target].buffer))
            finish.append(Assign(mine, own[target]))
        neutral = expr.const(functions.neutral(update.combine, target.dtype), target.dtype)
        start += tree.substitute(tree.nested(ranges, (Assign(own[target], neutral),)), {})
        combine += tree.substitute(tree.nested(ranges, (write_back(target, each, update.combine, loop),)), {})
    after = (For(other, ZERO, size(parts), tuple(combine)),) if combine else ()
    return tuple(before), (*start, *tree.replace_accesses(share, own.get), *finish), after


def write_back(target: Expr, total: Expr, combine: str, loop: For) -> Statement:
    """Combines a private total, which started from the neutral element, into the accumulator of `loop`.

    If the total is no longer neutral then the loop has updated the accumulator, so the element may be written. If it
    still is, there is nothing to write.
    """
    update = Assign(target, total, combine=combine)
    if legality.may_speculate(target, (loop,), writes=True):
        return update
    sides = total, expr.const(functions.neutral(combine, total.dtype), total.dtype)
    if total.dtype.kind == "f":  # as bits, which tell 0.0 from -0.0
        bits = np.dtype(f"i{total.dtype.itemsize}")
        neutral = np.array(sides[1].value, total.dtype).view(bits).item()
        sides = expr.make("bitcast", bits, (total,)), expr.const(neutral, bits)
    return If(expr.call("not_equal", *sides), (update,))
