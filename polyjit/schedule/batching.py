"""Takes the lookups out of a loop and runs them first, a batch at a time. It is distribution with scalar expansion.

    for j:                                    for strip:
        y[j] = exp(x[select(j)])        =>        for j in strip: batch[j] = x[select(j)]  # one call
                                                  for j in strip: y[j] = exp(batch[j])     # in vectors

A loop whose mode is "batch" holds one assignment to consecutive elements. Its value is a lookup whose keys count up or
lie next to each other in memory, or it is a load at the result of such a `select`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap, takewhile

from polyjit.ir import expr, lookups, sizes, trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.tree import Assign, Block, Declare, For, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule.splitting import split


def batch_lookups(loop: For, width: int, reason: str) -> Block:
    """A lookup can go first if the loop leaves its tables alone, and its key is known when the iteration starts."""
    legality.require_counted(loop)
    if all(not tree.blocks(statement) for statement in loop.body):
        loop = replace(loop, body=tree.without_variables(loop.body))
    ready = _Ready(loop)
    whole = [statement for statement in loop.body if isinstance(statement, Assign) and ready.is_whole(statement)]
    done = tuple(_batch(tree.with_range(replace(loop, body=(each,)), loop.start, loop.stop), reason) for each in whole)
    loop = replace(loop, body=tuple(statement for statement in loop.body if statement not in whole))
    if not any(_Ready(loop).values()):
        if not done:
            raise Illegal(f"`{loop.var.name}` has no lookup that can go first")
        return (*done, loop) if loop.body else done
    strips = split(loop, width, reason, note="a batch of lookups at a time")
    return *done, strips.around(_staged(strips.within(loop), width, reason))


def _batch(loop: For, reason: str) -> For:
    return trace.record(replace(loop, kind="parallel", mode="batch"), "batch", [loop], reason)


def _staged(strip: For, width: int, reason: str) -> Iterator[Statement]:
    staged: dict[Expr, Expr] = {}

    def stage(value: Expr, name: str) -> tuple[Declare, For]:
        element = expr.load(Buffer(name, value.dtype, (sizes.size(width),)), (strip.var,))
        computed = value if lookups.selection_in(value) else expr.replace_parts(value, staged)
        filling = replace(strip, body=(Assign(element, computed),), kind="parallel")
        staged[value] = element
        return Declare(element.buffer), tree.with_range(filling, strip.start, strip.stop)

    ready = _Ready(strip)
    for value in ready.values():
        key = value.args[-1]
        if value.op == "lookup" and value.value in lookups.SEARCHES and key not in staged and not ready.is_dense(key):
            yield from stage(key, "keys")
        declaration, filling = stage(value, "selected" if value.op == "load" else "found")
        yield from (declaration, _batch(filling, reason))

    def read_staged(k: int, statement: Statement) -> Statement:
        """The loop may overwrite its keys. That store goes to the array, and what comes after it reads the array."""
        changed, target = tree.written_buffers(ready.leading[:k]), getattr(statement, "target", None)
        valid = {part: copy for part, copy in staged.items() if part is not target and part.buffers.isdisjoint(changed)}
        return tree.with_expressions(statement, lambda root: expr.replace_parts(root, valid))

    yield replace(strip, body=(*starmap(read_staged, enumerate(ready.leading)), *strip.body[len(ready.leading) :]))


class _Ready:
    """Which of a loop's values can be computed for all its iterations before the first."""

    def __init__(self, loop: For) -> None:
        self._loop = loop
        self._written, self._inner = tree.written_buffers(loop.body), tree.defined_symbols(loop.body)
        # After a check or a branch, an index may be in range only because of it.
        certain = len(list(takewhile(lambda statement: isinstance(statement, Assign | Declare | For), loop.body)))
        self.leading = loop.body[: certain + 1]

    def values(self) -> list[Expr]:
        """Those that are always evaluated. The key of one may hold another, which then comes earlier."""
        found: dict[Expr, None] = {}
        seen: set[Expr] = set()

        def visit(part: Expr, changed: frozenset[Buffer]) -> None:
            if part in seen or self._loop.var not in part.symbols:
                return
            seen.add(part)
            is_ready = self._is_ready(part, changed)
            if not is_ready or (part.op == "lookup" and part.value in lookups.SEARCHES):
                for arg in part.args[:1] if part.op == "choose" else part.args:
                    visit(arg, changed)
            if is_ready:
                found[part] = None

        for k, statement in enumerate(self.leading):
            changed = tree.written_buffers(self.leading[:k]) if self._loop.kind == "parallel" else self._written
            for root in tree.reads(statement):
                visit(root, changed.union(tree.declared_buffers(self._loop.body)))
        return list(found)

    def is_whole(self, assign: Assign) -> bool:
        """Whether a batch can put its results straight where this assignment does."""
        others = [statement for statement in self._loop.body if statement is not assign]
        if assign.combine or not tree.is_straight(others) or assign.target.buffer in tree.used_buffers(others):
            return False
        value = assign.value
        has_keys = value.op != "lookup" or value.value in lookups.STEPS or self.is_dense(value.args[-1])
        return has_keys and self.is_dense(assign.target) and self._is_ready(value, self._written)

    def is_dense(self, access: Expr) -> bool:
        if access.op != "load" or access.args or not access.buffer.encoding.is_plain:
            return False
        return access.stride(self._loop.var) == 1

    def _is_ready(self, value: Expr, changed: frozenset[Buffer]) -> bool:
        """`changed` is what the loop may have written by the time it evaluates the value."""
        var, lookup = self._loop.var, lookups.selection_in(value) or value
        if lookup.op != "lookup" or not value.symbols.isdisjoint(self._inner):
            return False
        *tables, key = lookup.args
        if lookup is not value:
            tables.append(expr.with_args(value, (lookups.ANYWHERE,)))
        if any(var in table.symbols or not table.buffers.isdisjoint(self._written) for table in tables):
            return False
        if lookup.value in lookups.STEPS:
            return (position := expr.as_size(key)) is not None and position.slope(var) == lookups.STEPS[lookup.value]
        return lookup.value in lookups.SEARCHES and var in key.symbols and key.buffers.isdisjoint(changed)
