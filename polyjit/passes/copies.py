"""Removes the variables that would only clutter the C. It changes no operation, only where one is written.

    t = s
    y[i] = 2 * t        =>      y[i] = 2 * s

The value must not change between the copy and its last use.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from polyjit.ir import expr, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.tree import Assign, Block, Declare, Kernel, Let, Statement


def remove_copies(block: Block) -> Block:
    """A copy of a variable, or a conversion that the user did not name, is put where it is used."""
    items = list(_without_aliases(tree.map_blocks(statement, remove_copies) for statement in block))
    declared = {s.buffer for s in items if isinstance(s, Declare) and s.buffer.is_variable}
    if not declared:
        return tuple(items)
    writes = Counter(assign.target.buffer for assign in tree.assignments(items))
    last_use = {buffer: k for k, item in enumerate(items) for buffer in tree.used_buffers([item]) & declared}
    gone: set[Buffer] = set()
    for k, item in enumerate(items):
        if isinstance(item, Assign) and (variable := item.target.buffer) in declared and writes[variable] == 1:
            span = slice(k + 1, last_use[variable] + 1)
            if _is_clutter(item, items[span]) and _stays_the_same(item.value, items[span]):
                items[span] = tree.replace_accesses(tuple(items[span]), {item.target: item.value}.get)
                last_use |= {source: max(last_use[source], span.stop - 1) for source in item.value.buffers & declared}
                gone.add(variable)
    return tuple(item for item in items if _defined(item) not in gone)


def _without_aliases(block: Iterable[Statement]) -> Iterator[Statement]:
    """Assignments read a variable itself, and not the symbol that was given its value. An unused one is not printed."""
    aliases: dict[Expr, Expr] = {}
    for statement in block:
        if isinstance(statement, Let) and _is_variable(statement.value) and statement.value.dtype == INT64:
            aliases[expr.integer(statement.symbol)] = statement.value
        elif isinstance(statement, Assign) and aliases:
            statement = replace(statement, value=expr.replace_parts(statement.value, aliases))
        if aliases:
            written = tree.written_buffers([statement])
            aliases = {symbol: variable for symbol, variable in aliases.items() if variable.buffer not in written}
        yield statement


def _defined(statement: Statement) -> Buffer | None:
    if isinstance(statement, Declare):
        return statement.buffer
    return statement.target.buffer if isinstance(statement, Assign) else None


def _is_variable(value: Expr) -> bool:
    return value.op == "load" and value.buffer.is_variable


def _is_clutter(assign: Assign, users: list[Statement]) -> bool:
    value = assign.value
    if assign.combine or value.dtype != assign.target.dtype or not users or tree.holds(users, Kernel):
        return False
    if _is_variable(value):
        return True
    if assign.origin is None or assign.origin.name:
        return False
    if value.op != "cast" or value.args[0].op != "load":
        return False
    return _is_variable(value.args[0]) or (len(users) == 1 and isinstance(users[0], Assign) and not value.args[0].args)


def _stays_the_same(value: Expr, users: list[Statement]) -> bool:
    """An assignment reads before it writes, so the last one may change what the value is made of."""
    return value.buffers.isdisjoint(tree.written_buffers(users[:-1] if isinstance(users[-1], Assign) else users))
