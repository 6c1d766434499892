"""Ways for a temporary array to take less memory, or to lie better in it. `span` holds every statement that uses it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from polyjit.ir import expr, trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Shape, size
from polyjit.ir.tree import Assign, Block, Call, Declare, For, Invoke
from polyjit.polyhedral.legality import Illegal


def contract(buffer: Buffer, span: Block, reason: str) -> Block:
    """Array contraction: a temporary that one loop uses, only at its own index, loses that axis.

    t = empty(n)
    for i in range(n):       =>    for i in range(n):
        t[i] = f(i)                    t = f(i)
        S(t[i])                        S(t)
    """
    # One that is never written, as the positions of an empty selection, would look like an invariant of the loop.
    if len(span) != 1 or not isinstance(loop := span[0], For) or buffer not in tree.written_buffers(span):
        raise Illegal(f"`{buffer.name}` does not belong to one loop")
    accesses = tree.accesses_of(buffer, span)
    axes = (k for k in range(len(buffer.shape)) if all(access.index[k].symbol is loop.var for access in accesses))
    if (axis := next(axes, None)) is None:
        raise Illegal(f"`{buffer.name}` passes between the iterations of `{loop.var.name}`")
    smaller = buffer.reshaped(_without(buffer.shape, axis))
    body = (Declare(smaller), *tree.move_accesses(buffer, loop.body, partial(_moved, smaller, axis)))
    return (trace.record(tree.wrapped([loop], body), "contract", [loop], reason, buffer.name),)


def _moved(smaller: Buffer, axis: int, access: Expr) -> Expr:
    return expr.load(smaller, _without(access.index, axis), access.args)


def _without(entries: Shape, axis: int) -> Shape:
    return entries[:axis] + entries[axis + 1 :]


def scalarise(buffer: Buffer, span: Block) -> tuple[list[Buffer], Block]:
    """Scalar replacement of an aggregate: a variable for each element, if only constant indices are used."""
    accesses = tree.accesses_of(buffer, span)
    if not buffer.shape or any(entry.constant is None for access in accesses for entry in access.index):
        raise Illegal(f"an index of `{buffer.name}` is not a constant")

    def variable(access: Expr) -> Expr:
        suffix = "".join(f"_{entry}" for entry, extent in zip(access.index, buffer.shape, strict=True) if extent != 1)
        return expr.load(Buffer(buffer.name + suffix, buffer.dtype, ()))

    variables = {access: variable(access) for access in accesses}
    return [each.buffer for each in variables.values()], tree.move_accesses(buffer, span, variables.get)


def interleave(buffers: Sequence[Buffer], span: Block) -> Block:
    """Array merging: temporaries of one shape become the channels of one array, so that their elements alternate.

    a, b = empty(n), empty(n)     =>    t = empty((n, 2))
    S(a[i], b[i])                       S(t[i, 0], t[i, 1])
    """
    first = buffers[0]
    declared = [each for each in span if isinstance(each, Declare) and each.buffer in buffers]
    are_alike = all((b.dtype, b.shape, b.role) == (first.dtype, first.shape, "temporary") for b in buffers)
    others = (each for each in tree.walk(span) if not isinstance(each, Assign))
    is_seen_whole = any(not part.buffers.isdisjoint(buffers) for each in others for part in tree.expressions(each))
    if len(declared) < len(buffers) or not are_alike or is_seen_whole or tree.holds(span, Call, Invoke):
        raise Illegal(f"`{first.name}` and the others are not temporaries of one shape that only assignments use")
    shared = (each for each in tree.walk(span) if isinstance(each, tree.Kernel) and each.repeat)
    if any(not kernel.buffers.isdisjoint(buffers) for kernel in shared):
        raise Illegal(f"`{first.name}` is passed to a kernel whose code also serves other arrays")
    merged = first.reshaped((*first.shape, size(len(buffers))))

    def moved(access: Expr) -> Expr | None:
        if access.buffer not in buffers:
            return None
        return expr.load(merged, (*access.index, size(buffers.index(access.buffer))), access.args)

    kept = (Declare(merged) if each is declared[0] else each for each in span if each not in declared[1:])
    return tree.replace_accesses(tuple(kept), moved)


def overlay(buffer: Buffer, span: Block, has_room: Callable[[Buffer], bool]) -> Block:
    """Keeps a temporary in the array that its last reader overwrites element by element, if that `has_room` yet.

    for i: t[i] = f(i)                 for i: y[i] = f(i)
    ...                          =>    ...
    for i: y[i] = g(t[i])              for i: y[i] = g(y[i])
    """
    for around, assign in _assignments_in_loops(span[-1:], ()) if buffer.shape else ():
        host = assign.target.buffer
        if host.dtype != buffer.dtype or not has_room(host):
            continue
        if not assign.target.symbols.isdisjoint(tree.defined_symbols(span) - {loop.var for loop in around}):
            continue  # where in the host is not known when the buffer is first written
        index, *others = {access.index for access in tree.accesses_of(buffer, span[-1:])}
        if not others and _overwrites(assign, around, buffer, index) and _is_free_until(assign, buffer, span):
            host.overlaid.insert(0, buffer.name)
            return tree.move_accesses(buffer, span, partial(_in_host, index, assign.target))
    raise Illegal(f"no array is free for as long as `{buffer.name}` is live")


def _in_host(index: Shape, target: Expr, access: Expr) -> Expr:
    """An element of the temporary in the host, given that the one at `index` lies at `target`."""
    position = dict(zip(index, access.index, strict=True))
    return expr.load(target.buffer, (position.get(entry, entry) for entry in target.index), access.args)


def _assignments_in_loops(block: Block, around: tuple[For, ...]) -> Iterator[tuple[tuple[For, ...], Assign]]:
    for statement in block:
        if isinstance(statement, Assign):
            yield around, statement
        elif isinstance(statement, For) and not tree.breaks(statement.body):  # it might not reach every element
            yield from _assignments_in_loops(statement.body, (*around, statement))


def _overwrites(assign: Assign, around: tuple[For, ...], buffer: Buffer, index: Shape) -> bool:
    """Whether the loops visit each element of `buffer` once, and write a distinct element for each."""
    ranges = {loop.var: (loop.start, loop.stop) for loop in around}
    if assign.combine or assign.target.args or len(index) != len(ranges) or len(set(index)) != len(index):
        return False
    whole = all(e.symbol and ranges.get(e.symbol) == (ZERO, n) for e, n in zip(index, buffer.shape, strict=True))
    moving = [entry for entry in assign.target.index if not entry.symbols.isdisjoint(ranges)]
    return whole and moving == list(index)


def _is_free_until(assign: Assign, buffer: Buffer, span: Block) -> bool:
    """Whether the host is untouched before the assignment, and `buffer` after it."""
    statements = list(tree.walk(span))
    at, host = statements.index(assign), assign.target.buffer
    before = [root for statement in statements[:at] for root in tree.expressions(statement)] + [assign.value]
    after = [root for statement in statements[at + 1 :] for root in tree.expressions(statement)]
    elsewhere = any(access.buffer is host and access is not assign.target for access in expr.loads(*after))
    return not (
        elsewhere or any(host in root.buffers for root in before) or any(buffer in root.buffers for root in after)
    )
