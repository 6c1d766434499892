"""Shrinks each temporary to what one iteration needs, and declares it just before its first use.

A temporary that only one loop uses, at that loop's index, is private to an iteration and loses the axis. Rows
become scalars this way. What cannot shrink further may take over the memory that its last reader writes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from polyjit.ir import expr, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Shape
from polyjit.ir.tree import Assign, Block, Declare, For, Procedure, Statement


def contract(procedure: Procedure) -> Procedure:
    late = set(tree.declared_buffers(procedure.body))  # outputs whose size comes from data
    contraction = _Contraction({output for output in procedure.outputs if output not in late})
    body = contraction.block(procedure.body)
    return replace(procedure, body=tree.rewrite(body, _drop_if_idle))


def _drop_if_idle(statement: Statement) -> Block | None:
    copies_itself = isinstance(statement, Assign) and statement.value is statement.target and not statement.combine
    return () if copies_itself or (isinstance(statement, For) and not statement.body) else None


class _Contraction:
    def __init__(self, outputs: set[Buffer]) -> None:
        self._outputs = outputs

    def block(self, block: Block) -> Block:
        movable = [s.buffer for s in block if isinstance(s, Declare) and s.buffer.role == "temporary"]
        items = [s for s in block if not (isinstance(s, Declare) and s.buffer.role == "temporary")]
        used = [tree.used_buffers([item]) for item in items]
        resting: list[Buffer] = []  # those that stay in this block
        for buffer in reversed(movable):
            users = [k for k, buffers in enumerate(used) if buffer in buffers]
            if not users:
                continue
            first, last = users[0], users[-1] + 1
            span = tuple(items[first:last])
            if len(span) == 1 and (inside := _sink(buffer, span[0])):
                span = (inside,)
            elif scalars := _scalars(buffer, span):
                span = tree.replace_accesses(span, scalars.get)
                resting += [scalar.buffer for scalar in reversed(scalars.values())]
            elif shared := self._share(buffer, span, resting):
                span = shared
            else:
                resting.append(buffer)
            items[first:last], used[first:last] = span, [tree.used_buffers([item]) for item in span]
        result: list[Statement] = []
        for item, buffers in zip(items, used, strict=True):
            result += [Declare(buffer) for buffer in reversed(resting) if buffer in buffers]
            resting = [buffer for buffer in resting if buffer not in buffers]
            result.append(tree.map_blocks(item, self.block))
        return tuple(result)

    def _share(self, buffer: Buffer, span: Block, resting: list[Buffer]) -> Block | None:
        """Keep `buffer` in the array that its last reader overwrites element by element."""
        if not buffer.shape:
            return None
        for around, assign in _assignments_in_loops(span[-1:], ()):
            host = assign.target.buffer
            has_room = host in self._outputs or (host in resting and host.shape == buffer.shape)
            if host.dtype != buffer.dtype or not has_room:
                continue
            if not assign.target.symbols.isdisjoint(tree.defined_symbols(span) - {loop.var for loop in around}):
                continue  # where in the host is not known when the buffer is first written
            index = _only_index(buffer, span[-1:])
            if index is None or not _overwrites(assign, around, buffer, index):
                continue
            if _is_free_until(assign, buffer, span):
                host.guests.insert(0, buffer.name)
                return tree.replace_accesses(span, partial(_in_host, buffer, index, assign.target))
        return None


def _in_host(buffer: Buffer, index: Shape, target: Expr, access: Expr) -> Expr | None:
    """An element of `buffer` in the host, given that the one at `index` lies at `target`."""
    if access.buffer is not buffer:
        return None
    position = dict(zip(index, access.index, strict=True))
    return expr.load(target.buffer, (position.get(entry, entry) for entry in target.index), access.args)


def _accesses(buffer: Buffer, block: Block) -> list[Expr]:
    return [access for access in tree.accesses(block) if access.buffer is buffer]


def _sink(buffer: Buffer, item: Statement) -> Statement | None:
    """The loop with `buffer` declared inside it, and without the axis that it runs along."""
    # One that is never written, as the positions of an empty selection, would look like an invariant of the loop.
    if not isinstance(item, For) or buffer not in tree.written_buffers(item.body):
        return None
    accesses = _accesses(buffer, item.body)
    for axis in range(len(buffer.shape)):
        if all(access.index[axis].symbol is item.var for access in accesses):
            smaller = buffer.reshaped(_without(buffer.shape, axis))
            return replace(item, body=(Declare(smaller), *_moved(item.body, buffer, smaller, axis)))
    return None


def _moved(block: Block, buffer: Buffer, smaller: Buffer, axis: int) -> Block:
    def move(access: Expr) -> Expr | None:
        return expr.load(smaller, _without(access.index, axis), access.args) if access.buffer is buffer else None

    return tree.replace_accesses(block, move)


def _without(entries: Shape, axis: int) -> Shape:
    return entries[:axis] + entries[axis + 1 :]


def _scalars(buffer: Buffer, span: Block) -> dict[Expr, Expr]:
    """A variable for each element, if only constant indices are used."""
    accesses = _accesses(buffer, span)
    if not buffer.shape or any(entry.constant is None for access in accesses for entry in access.index):
        return {}
    names = [
        buffer.name + "".join(f"_{e}" for e, n in zip(a.index, buffer.shape, strict=True) if n != 1) for a in accesses
    ]
    return {access: expr.load(Buffer(name, buffer.dtype, ())) for access, name in zip(accesses, names, strict=True)}


def _assignments_in_loops(block: Block, around: tuple[For, ...]) -> Iterator[tuple[tuple[For, ...], Assign]]:
    for statement in block:
        if isinstance(statement, Assign):
            yield around, statement
        elif isinstance(statement, For) and not tree.breaks(statement.body):  # it might not reach every element
            yield from _assignments_in_loops(statement.body, (*around, statement))


def _only_index(buffer: Buffer, block: Block) -> Shape | None:
    indices = {access.index for access in _accesses(buffer, block)}
    return indices.pop() if len(indices) == 1 else None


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
