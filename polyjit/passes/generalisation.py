"""Anti-unification: the most specific kernel of which several are instances.

    for i in range(n), j in range(2 * m), k in range(n): c[i, j] += a[i, k] * b[k, j]
    for i in range(p), j in range(q), k in range(p):     z[i, j] += x[i, k] * y[k, q + j]

    =>  for i in range(s), j in range(t), k in range(s): c[i, j] += a[i, k] * b[k, u + j]

Every extent, stride and offset that is not a constant is a slot. Two slots that are equal in each of the kernels become
one parameter, and one that is the product of two others in each stays that product.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from polyjit.ir import expr, masked, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Monomial, Shape, Size, Symbol
from polyjit.ir.tree import Assign, Block, Declare, For, Statement

LONG = 1024  # a slot that is known to be this large shares no code with one that may be smaller


def is_general_enough(block: Block, unknown: frozenset[Symbol]) -> bool:
    """Whether it is array code over boxes whose sizes are known on entry, with indices that are polynomials."""
    counters = tree.defined_symbols(block)
    for statement in tree.walk(block):
        match statement:
            case For(origin=None, mode="plain", directive="") if statement.start == 0 and statement.step == 1:
                extents: Shape = (statement.stop,)
            case Declare(buffer):
                extents = buffer.shape
            case Assign() if not masked.is_masked(statement):
                extents = ()
            case _:
                return False
        if not unknown.isdisjoint(sizes.symbols_of(extents)):
            return False
    parts = expr.walk(*tree.all_expressions(block))
    inside = (atom.symbols for part in parts for entry in part.index for atom in entry.compounds())
    is_gather = any(part.args and part.index for part in parts)
    has_growable = any(buffer.role == "growable" for buffer in tree.used_buffers(block))
    return not is_gather and not has_growable and all(map(counters.isdisjoint, inside))


class Template:
    """A copy of a block, with what `fill` gives in the place of each slot. `arrays` maps its arrays to the block's."""

    def __init__(self, block: Block, fill: Callable[[Size], Size]) -> None:
        self._fill = fill
        self._counters: dict[Symbol, Size] = {}
        self._buffers: dict[Buffer, Buffer] = {}
        self.arrays: dict[Buffer, Buffer] = {}
        self._expression = cache(self._copy)
        self.body = tuple(self._block(block))

    def _block(self, block: Block) -> Iterator[Statement]:
        for statement in block:
            if isinstance(statement, For):
                var = tree.counter(statement.var.name, stop := self._slot(statement.stop))
                self._counters[statement.var] = var.size
                yield replace(statement, var=var, stop=stop, body=tuple(self._block(statement.body)))
            elif isinstance(statement, Declare):
                self._buffers[statement.buffer] = statement.buffer.reshaped(self._slots(statement.buffer.shape))
                yield Declare(self._buffers[statement.buffer])
            else:
                yield tree.with_expressions(statement, self._expression)

    def _slot(self, value: Size) -> Size:
        return self._fill(value) if value.constant is None else value

    def _slots(self, values: Shape) -> Shape:
        return tuple(map(self._slot, values))

    def _copy(self, part: Expr) -> Expr:
        args, index = tuple(map(self._expression, part.args)), tuple(map(self._index, part.index))
        value = self._buffer(part.buffer) if part.op == "load" else part.value
        return expr.make(part.op, part.dtype, args, index, value, part.origin)

    def _buffer(self, buffer: Buffer) -> Buffer:
        if buffer not in self._buffers:
            self._buffers[buffer] = formal = buffer
            if buffer.shape and buffer.role != "table":
                shape, strides = self._slots(buffer.shape), self._slots(buffer.strides)
                self._buffers[buffer] = formal = replace(buffer.reshaped(shape), given_strides=strides)
            self.arrays[formal] = buffer
        return self._buffers[buffer]

    def _index(self, entry: Size) -> Size:
        """Each counter's coefficient is a slot, and so is the rest, even if that is zero."""
        coefficients: dict[Monomial, Size] = {}
        for atoms, factor in entry.terms:
            moving = tuple(atom for atom in atoms if atom in self._counters)
            fixed = Size({tuple(atom for atom in atoms if atom not in self._counters): factor})
            coefficients[moving] = coefficients.get(moving, ZERO) + fixed
        result = self._fill(coefficients.pop((), ZERO))
        for counters in sorted(coefficients, key=lambda atoms: [atom.key for atom in atoms]):
            result += self._slot(coefficients[counters]) * sizes.product(counters).substitute(self._counters)
        return result


def blank(block: Block) -> tuple[Template, Hashable, list[Size]]:
    """With a symbol of its own in each slot, what else must agree for the code to suit two blocks, and the slots."""
    slots: list[Size] = []

    def fill(value: Size) -> Size:
        slots.append(value)
        return Symbol("slot").size

    template = Template(block, fill)
    extents = [_bounds([loop.stop]) for loop in tree.loops(block)]
    lengths = tuple(((lower or 0) >= LONG, upper) for lower, upper in extents)
    # Where the axes of an array are known to lie end to end, its loops can be coalesced.
    layouts = tuple(len(array.shape) > 2 and array.given_strides is None for array in template.arrays.values())
    of_caller = tuple(
        array.role == "input" and array in tree.written_buffers(block) for array in template.arrays.values()
    )
    return template, (lengths, layouts, of_caller), slots


def generalise(block: Block, slots: Sequence[list[Size]]) -> tuple[Template, dict[Symbol, Shape]]:
    """From the first of some blocks and the slots of all: the template, and each parameter's value in each block."""
    columns: list[Shape] = list(zip(*slots, strict=True))
    parameters: dict[Symbol, Shape] = {}
    filling: dict[Shape, Size] = {}
    for values in sorted(dict.fromkeys(columns), key=lambda column: sum(value.weight for value in column)):
        if values[0].constant is not None and len(set(values)) == 1:
            filling[values] = values[0]
            continue
        pairs = itertools.combinations_with_replacement(filling, 2) if all(v.weight > 1 for v in values) else ()
        factors = next((p for p in pairs if all(a * b == v for a, b, v in zip(*p, values, strict=True))), None)
        if factors:
            filling[values] = filling[factors[0]] * filling[factors[1]]
        else:
            symbol = Symbol(values[0].symbol.name if values[0].symbol else "size", *_bounds(values))
            parameters[symbol], filling[values] = values, symbol.size
    remaining = iter(columns)
    return Template(block, lambda value: filling[next(remaining)]), parameters


def _bounds(values: Sequence[Size]) -> tuple[int | None, int | None]:
    """The constants between which all of them lie."""

    def bound(*, largest: bool) -> int | None:
        each = (sizes.bound_over(value, lambda symbol: True, largest=largest) for value in values)
        known = [end.constant for end in each if end is not None and end.constant is not None]
        return (max if largest else min)(known) if len(known) == len(values) else None

    return bound(largest=False), bound(largest=True)
