"""Lookups in a hash table: the slot of a later iteration's key is prefetched.

    for i:                                   for i:
        slot = hash(keys[i]) & mask              prefetch(table[hash(keys[i + 16]) & mask])
        while table[slot] ...:         =>        slot = hash(keys[i]) & mask
                                                 while table[slot] ...:

Each probe ends in a branch that the processor cannot predict, so by itself it waits for one cache miss after another.
A hint may be wrong. So a variable such as the mask is read as it is now, and only the arrays must be safe to read.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit.ir import expr, functions, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import Assign, Block, Check, For, If, Let, Prefetch, Statement
from polyjit.passes.visiting import inside_out


def prefetch_probes(block: Block, machine: Machine) -> Block:
    return inside_out(block, lambda loop: _prefetch(loop, machine.prefetch_keys), restructures=False)


def _prefetch(loop: For, distance: int) -> Block | None:
    is_counted = loop.step == 1 and loop.stop != tree.FOREVER and loop.kind == "sequential"
    if not is_counted or all(inner.stop != tree.FOREVER for inner in tree.loops(loop.body)) or tree.breaks(loop.body):
        return None
    if not (hints := _needed(tuple(_Slicer(loop).hints(loop.body, {})), set())):
        return None
    ahead = tree.substitute(hints, {loop.var: sizes.minimum(loop.var.size + distance, loop.stop - 1)})
    return (replace(loop, body=(*ahead, *loop.body)),)


class _Slicer:
    """Takes from a loop's body what can be worked out for another iteration, up to the first step of each probe."""

    def __init__(self, loop: For) -> None:
        self._defined = tree.defined_symbols(loop.body)
        self._unknown = set(self._defined)
        self._keyed = {loop.var}  # the symbols that differ from one iteration to the next
        self._written, self._own = tree.written_buffers(loop.body), set(tree.declared_buffers(loop.body))
        self._is_certain = True  # every iteration gets here, so what it reads is in range for all
        self._hinted: set[Buffer] = set()

    def hints(self, block: Block, variables: dict[Buffer, Expr], *, is_probe: bool = False) -> Iterator[Statement]:
        for statement in block:
            if is_probe and not tree.blocks(statement):
                yield from self._hints_for(statement)
            match statement:
                case Let(symbol, value) if (known := self._known(value, variables)) is not None:
                    self._unknown.discard(symbol)
                    self._keyed |= {symbol} if known.symbols & self._keyed else set()
                    yield Let(symbol, known)
                case Assign(target, value, combine="") if target.buffer.is_variable and target.buffer in self._own:
                    if (known := self._known(value, variables)) is not None:
                        variables[target.buffer] = known
                        continue
                case Check():
                    self._is_certain = False
                case If() | For():
                    yield from self._inside(statement, variables)
            written = tree.written_buffers([statement])
            variables = {buffer: value for buffer, value in variables.items() if buffer not in written}

    def _inside(self, statement: If | For, variables: dict[Buffer, Expr]) -> Iterator[Statement]:
        was_certain, self._is_certain = self._is_certain, False
        if isinstance(statement, For):
            if statement.stop == tree.FOREVER:
                yield from self.hints(statement.body, dict(variables), is_probe=True)
        elif (condition := self._known(statement.condition, variables)) is not None:
            yield If(condition, tuple(self.hints(statement.body, dict(variables))))
        self._is_certain = was_certain and not tree.holds([statement], Check)

    def _hints_for(self, statement: Statement) -> Iterator[Prefetch]:
        for access in expr.loads(*tree.reads(statement)):
            is_ready = not access.args and access.symbols.isdisjoint(self._unknown) and access.symbols & self._keyed
            if is_ready and access.buffer.role == "growable" and access.buffer not in self._hinted | self._own:
                self._hinted.add(access.buffer)
                yield Prefetch(access, expr.integer(1))

    def _known(self, value: Expr, variables: dict[Buffer, Expr]) -> Expr | None:
        if not all(map(self._is_harmless, expr.walk(value))):
            return None
        value = expr.rewriter(lambda part: variables.get(part.buffer) if part.op == "load" else None)(value)
        is_known = value.symbols.isdisjoint(self._unknown) and value.buffers.isdisjoint(self._own)
        return value if is_known else None

    def _is_harmless(self, part: Expr) -> bool:
        if part.op == "load" and not part.buffer.is_variable:
            is_affine = not part.args and part.symbols.isdisjoint(self._defined)
            return self._is_certain and is_affine and part.buffer not in self._written
        divisors = [atom.right for size in part.index for atom in size.compounds() if atom.kind in ("div", "mod")]
        is_arithmetic = part.op in functions.CHEAP or (part.op in functions.DIVISIONS and part.dtype.kind == "f")
        return (is_arithmetic or part.op in ("const", "index", "load")) and all(d.constant for d in divisors)


def _needed(block: Block, used: set[Symbol]) -> Block:
    """The hints, and the definitions that they use."""
    kept: list[Statement] = []
    for statement in reversed(block):
        if isinstance(statement, If):
            statement = replace(statement, body=_needed(statement.body, used))
        is_unused = isinstance(statement, Let) and statement.symbol not in used
        if not (is_unused or (isinstance(statement, If) and not statement.body)):
            kept.append(statement)
            used.update(*(root.symbols for root in tree.expressions(statement)))
    return tuple(reversed(kept))
