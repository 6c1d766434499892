"""Finds kernels that differ only in their arrays and sizes, such as the layers of a model, so that one is compiled.

kernel: for i in range(n): b[i] = tanh(a[i])      =>      k0(a, b, n)
kernel: for i in range(m): d[i] = tanh(c[i])              k0(c, d, m)
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import fields, replace
from typing import Any

from polyjit.ir import tree
from polyjit.ir.dtypes import exact_text
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import OPERANDS, Compound, Size, Symbol
from polyjit.ir.tree import THREADS, Block, Call, Check, Kernel, Remarks, Repeat, Statement


def mark_repeats(block: Block) -> Block:
    unknown = tree.defined_symbols(block)
    forms = {
        s: _Form(s.body)
        for s in tree.walk(block)
        if isinstance(s, Kernel) and not tree.holds([s], Check, Call, tree.Grow)
    }
    # The temporaries of all repeats are set aside on entry.
    forms = {kernel: form for kernel, form in forms.items() if _is_bounded(kernel, form.free, unknown)}
    counts = Counter(form.key for form in forms.values())
    numbers: dict[Hashable, int] = {}

    def mark(statement: Statement) -> Block | None:
        if not isinstance(statement, Kernel) or (form := forms.get(statement)) is None or counts[form.key] == 1:
            return None
        is_first = form.key not in numbers
        return (replace(statement, repeat=Repeat(numbers.setdefault(form.key, len(numbers)), form.free, is_first)),)

    return tree.rewrite(block, mark)


def _is_bounded(kernel: Kernel, free: tuple[Symbol | Buffer, ...], unknown: frozenset[Symbol]) -> bool:
    if not tree.has_bounded_temporaries(kernel.body, unknown):
        return False
    symbols = (thing for thing in free if isinstance(thing, Symbol))
    return all(tree.room_for(symbol.size, unknown) is not None for symbol in symbols)


class _Form:
    """All that the passes can see of a block, with a number in the place of each array, symbol and expression."""

    def __init__(self, block: Block) -> None:
        self._numbers: dict[Symbol | Buffer | Expr, int] = {}
        self._own = {*tree.declared_buffers(block), *tree.defined_symbols(block)}
        self.key = self._key(block)
        self.free = tuple(thing for thing in self._numbers if not isinstance(thing, Expr) and thing not in self._own)

    def _key(self, value: Any) -> Hashable:
        match value:
            case Remarks():
                return None
            case tuple():
                return tuple(map(self._key, value))
            case Symbol() if value is THREADS or value in OPERANDS:
                return value
            case Symbol() | Buffer() | Expr():
                if value in self._numbers:
                    return self._numbers[value]
                self._numbers[value] = len(self._numbers)
                return self._key(self._parts(value))
            case Size():
                return self._key(value.terms)
            case Compound():
                return value.kind, self._key((value.left, value.right))
            case Origin():
                return value.file, value.line
            case _ if isinstance(value, Statement):
                return type(value).__name__, self._key(tuple(getattr(value, field.name) for field in fields(value)))
        return exact_text(value)  # as text, a constant differs from a number of ours

    def _parts(self, value: Symbol | Buffer | Expr) -> tuple[Any, ...]:
        if isinstance(value, Symbol):
            return value.lower, value.upper
        if isinstance(value, Expr):
            return value.op, value.dtype, value.args, value.index, value.value
        shape = value.shape if value in self._own else value.strides
        return value.dtype, value.is_variable, shape, value.given_strides is None, value.contents, value.encoding
