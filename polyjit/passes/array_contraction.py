"""Array contraction: shrinks each temporary to what one iteration needs, and declares it just before its first use.

    t = empty((n, m))
    for i:                             for i:
        for j: t[i, j] = f(i, j)   =>      t = empty(m)
        for j: S(t[i, j])                  for j: t[j] = f(i, j)
                                           for j: S(t[j])

That needs one loop to hold every use, each at the loop's own index. Rows become scalars this way. What cannot shrink
further may take over the memory that its last reader writes.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from polyjit.ir import tree
from polyjit.ir.expr import Buffer
from polyjit.ir.tree import Assign, Block, Declare, For, Kernel, Procedure, Statement
from polyjit.schedule import Illegal, temporaries


def contract_arrays(procedure: Procedure) -> Procedure:
    late = set(tree.declared_buffers(procedure.body))  # outputs whose size comes from data
    body = _contracted(procedure.body, set(procedure.outputs) - late)
    return replace(procedure, body=tree.rewrite(body, _drop_if_idle))


def _drop_if_idle(statement: Statement) -> Block | None:
    copies_itself = isinstance(statement, Assign) and statement.value is statement.target and not statement.combine
    return () if copies_itself or (isinstance(statement, For) and not statement.body) else None


def _contracted(block: Block, outputs: set[Buffer]) -> Block:
    movable = [s.buffer for s in block if isinstance(s, Declare) and s.buffer.role == "temporary"]
    items = [s for s in block if not (isinstance(s, Declare) and s.buffer.role == "temporary")]
    used = [tree.used_buffers([item]) for item in items]
    staying: list[Buffer] = []  # in this block
    passed = tree.used_buffers(item for item in items if isinstance(item, Kernel))  # a layer takes them as they are
    for buffer in reversed(movable):
        if not buffer.shape or buffer in passed:  # it can get no smaller
            staying.append(buffer)
        elif users := [k for k, buffers in enumerate(used) if buffer in buffers]:
            live = slice(users[0], users[-1] + 1)
            kept, span = _smallest(buffer, tuple(items[live]), outputs, staying)
            items[live], used[live] = span, [tree.used_buffers([item]) for item in span]
            staying += reversed(kept)
    result: list[Statement] = []
    undeclared = {buffer: position for position, buffer in enumerate(reversed(staying))}
    for item, buffers in zip(items, used, strict=True):
        result += map(Declare, sorted((buffer for buffer in buffers if buffer in undeclared), key=undeclared.pop))
        result.append(tree.map_blocks(item, lambda inner: _contracted(inner, outputs)))
    return tuple(result)


def _smallest(buffer: Buffer, span: Block, outputs: set[Buffer], others: list[Buffer]) -> tuple[list[Buffer], Block]:
    """What the block must still declare for a temporary, and the statements over which that is live."""
    with suppress(Illegal):
        return [], temporaries.contract(buffer, span, "each iteration uses only its own part")
    with suppress(Illegal):
        return temporaries.scalarise(buffer, span)
    with suppress(Illegal):
        return [], temporaries.overlay(
            buffer, span, lambda host: host in outputs or (host in others and host.shape == buffer.shape)
        )
    return [buffer], span
