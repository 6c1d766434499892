"""Finds kernels that differ only in their arrays, sizes and offsets, so that one is optimised and compiled.

    kernel: for i in range(n): b[i] = tanh(a[i])          =>      k0(a, b, n, offset=0)
    kernel: for i in range(m): d[i] = tanh(c[m + i])              k0(c, d, m, offset=m)

Those are the layers of a model, and the heads of its attention. The kernels must come from the same lines,
except in a program of many products of matrices: those are long to compile, and are generalised (`generalisation.py`).
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import fields, replace
from typing import Any

from polyjit.errors import NeedsPython
from polyjit.ir import expr, sizes, tree
from polyjit.ir.dtypes import exact_text
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import OPERANDS, Compound, Shape, Size, Symbol
from polyjit.ir.tree import THREADS, Assign, Block, Call, Check, Grow, Kernel, Remarks, Repeat, Statement
from polyjit.passes import generalisation
from polyjit.passes.generalisation import Template
from polyjit.polyhedral.statement import is_contraction

Axis = tuple[int, int]  # an array, by its place among those that a kernel takes, and one of its axes

_SHARED = frozenset([THREADS, *OPERANDS])


def mark_repeats(block: Block, machine: Machine) -> Block:
    kernels = [statement for statement in tree.walk(block) if isinstance(statement, Kernel) and _may_share(statement)]
    if len(kernels) < 2:
        return block
    unknown = tree.defined_symbols(block)
    marked: dict[Statement, Statement] = dict(_products(kernels, unknown, machine.many_products))
    groups: dict[Hashable, list[_Form]] = {}
    for form in (_Form(kernel) for kernel in kernels if kernel not in marked):
        if _is_bounded(form, unknown):
            groups.setdefault(form.key, []).append(form)
    marked.update(pair for group in groups.values() if len(group) > 1 for pair in _marked(group))

    def visit(statements: Block) -> Iterator[Statement]:
        for each in statements:
            is_leaf = isinstance(each, Kernel) and not each.is_layer
            yield marked.get(each, each) if is_leaf else tree.map_blocks(each, visit)

    return tuple(visit(block))


def _products(kernels: list[Kernel], unknown: frozenset[Symbol], fewest: int) -> Iterator[tuple[Kernel, Kernel]]:
    products = [k for k in kernels if _is_product(k) and generalisation.is_general_enough(k.body, unknown)]
    groups: dict[Hashable, dict[Kernel, tuple[list[Size], Template]]] = {}
    bodies = {kernel: _rows_first(kernel.body) for kernel in products} if len(products) >= fewest else {}
    for kernel in bodies:
        template, traits, slots = generalisation.blank(bodies[kernel])
        key = _Form(replace(kernel, body=template.body), by_line=False).key
        groups.setdefault((key, traits), {})[kernel] = slots, template
    for group in (group for group in groups.values() if len(group) > 1):
        first = next(iter(group))
        shared, values = generalisation.generalise(bodies[first], [slots for slots, _ in group.values()])
        for k, (kernel, (_, template)) in enumerate(group.items()):
            repeat = Repeat(first, (*template.arrays.values(), *(each[k] for each in values.values())))
            if kernel is first:
                repeat = replace(repeat, parameters=(*shared.arrays, *values))
            yield kernel, replace(kernel, body=shared.body if kernel is first else kernel.body, repeat=repeat)


def _rows_first(block: Block) -> Block:
    """With `a[k, i] * b[k, j]` for `b[k, j] * a[k, i]`, as a gradient has both."""
    row = tree.loops(block)[0].var

    def swapped(statement: Statement) -> Block | None:
        if not isinstance(statement, Assign) or not statement.combine or (term := statement.value).op != "multiply":
            return None
        is_reversed = row in term.args[1].symbols and row not in term.args[0].symbols
        return (replace(statement, value=expr.with_args(term, term.args[::-1])),) if is_reversed else None

    return tree.rewrite(block, swapped)


def _is_product(kernel: Kernel) -> bool:
    loops = tree.loops([kernel])
    kept, summed = (frozenset(loop.var for loop in loops if loop.kind == kind) for kind in ("parallel", "reduction"))
    updates = (assign for assign in tree.assignments([kernel]) if assign.combine)
    return any(is_contraction(expr.loads(update.value), kept, summed) for update in updates)


def _may_share(kernel: Kernel) -> bool:
    """Whether a call can be run again as Python differs from one place in a program to the next."""
    if kernel.is_layer:
        return False
    failures = (statement.failure for statement in kernel.inside if isinstance(statement, Check))
    return not tree.holds([kernel], Call, Grow) and not any(f.routine or f.error is NeedsPython for f in failures)


def _is_bounded(form: _Form, unknown: frozenset[Symbol]) -> bool:
    """The temporaries of all repeats are set aside on entry."""
    if not tree.has_bounded_temporaries(form.kernel.body, unknown):
        return False
    symbols = (thing for thing in form.free if isinstance(thing, Symbol))
    return all(tree.room_for(symbol.size, unknown) is not None for symbol in symbols)


def _marked(group: list[_Form]) -> Iterator[tuple[Kernel, Kernel]]:
    """The offsets in which they differ become parameters. Those that are equal in each kernel become the same one."""
    parameters: dict[Shape, list[Axis]] = {}
    for array, origin in enumerate(group[0].offsets.values()):
        for axis in range(len(origin)):
            values = tuple(list(form.offsets.values())[array][axis] for form in group)
            keys = {form.known_key(value) for form, value in zip(group, values, strict=True)}
            if len(keys) > 1 or None in keys:
                parameters.setdefault(values, []).append((array, axis))
    first = group[0]
    offsets = [Symbol("offset", 0 if all(map(sizes.nonnegative, values)) else None) for values in parameters]
    for k, form in enumerate(group):
        repeat = Repeat(first.kernel, (*tree.arguments(form.free), *(values[k] for values in parameters)))
        body = form.kernel.body
        if form is first:
            repeat = replace(repeat, parameters=(*form.free, *offsets))
            body = _with_offsets(form, offsets, list(parameters.values()))
        yield form.kernel, replace(form.kernel, body=body, repeat=repeat)


def _with_offsets(form: _Form, offsets: list[Symbol], axes: list[list[Axis]]) -> Block:
    arrays = list(form.offsets)
    shifts = {
        (arrays[array], axis): offset.size - form.offsets[arrays[array]][axis]
        for offset, places in zip(offsets, axes, strict=True)
        for array, axis in places
    }

    def shifted(access: Expr) -> Expr:
        index = (entry + shifts.get((access.buffer, axis), 0) for axis, entry in enumerate(access.index))
        return expr.load(access.buffer, index, access.args)

    return tree.replace_accesses(form.kernel.body, shifted) if shifts else form.kernel.body


class _Form:
    """All that the passes can see of a kernel, with a number in the place of each array, symbol and expression.

    The indices of an array are taken relative to its `offsets`: the terms of its first access that no loop changes.
    """

    def __init__(self, kernel: Kernel, *, by_line: bool = True) -> None:
        self.kernel, self._by_line = kernel, by_line
        self.offsets: dict[Buffer, Shape] = {}
        self._numbers: dict[Symbol | Buffer | Expr, int] = {}
        self._sizes: dict[Size, Hashable] = {}
        self._varying = tree.defined_symbols(kernel.body).union(OPERANDS)
        self._own = {*tree.declared_buffers(kernel.body), *self._varying}
        self._definitions: list[Hashable] = []  # of what is numbered
        self.key = self._key(kernel.body), tuple(self._definitions)
        self.free = tuple(thing for thing in self._numbers if not isinstance(thing, Expr) and thing not in self._own)

    def known_key(self, value: Size) -> Hashable:
        """None if the kernel has no other use for one of its symbols."""
        return self._key(value) if all(symbol in self._numbers for symbol in value.symbols) else None

    def _key(self, value: Any) -> Hashable:
        kind = type(value)
        if kind is Size:
            if value not in self._sizes:
                self._sizes[value] = tuple((tuple(map(self._key, atoms)), factor) for atoms, factor in value.terms)
            return self._sizes[value]
        if kind is tuple:
            return tuple(map(self._key, value))
        if kind in (Symbol, Buffer, Expr):
            return self._numbered(value)
        if kind is Compound:
            return value.kind, self._key(value.left), self._key(value.right)
        if kind is Origin:
            return value.place if self._by_line else ()
        if kind is Remarks or value is None:
            return None
        if isinstance(value, Statement):
            return kind.__name__, tuple(self._key(getattr(value, field.name)) for field in fields(value))
        return repr(value) if kind in (str, bool) else exact_text(value)  # as text, a constant differs from a number

    def _numbered(self, value: Symbol | Buffer | Expr) -> Hashable:
        if value in _SHARED:
            return value
        if value not in self._numbers:
            self._numbers[value] = len(self._numbers)
            self._definitions.append((self._numbers[value], self._key(self._parts(value))))
        return self._numbers[value]

    def _parts(self, value: Symbol | Buffer | Expr) -> tuple[object, ...]:
        if isinstance(value, Symbol):
            return value.lower, value.upper
        if isinstance(value, Expr):
            index = self._relative(value) if value.op == "load" else value.index
            return value.op, value.dtype.char, value.args, index, value.value
        shape = value.shape if value in self._own else value.strides
        return value.dtype.char, value.is_variable, shape, value.given_strides is None, value.contents, value.encoding

    def _relative(self, access: Expr) -> Shape:
        if access.buffer in self._own or access.buffer.role == "table":
            return access.index
        if access.buffer not in self.offsets:
            self.offsets[access.buffer] = tuple(map(self._fixed_part, access.index))
        pairs = zip(access.index, self.offsets[access.buffer], strict=True)
        return tuple(entry - offset if offset.terms else entry for entry, offset in pairs)

    def _fixed_part(self, entry: Size) -> Size:
        is_fixed = self._varying.isdisjoint
        return Size({atoms: factor for atoms, factor in entry.terms if all(is_fixed(atom.symbols) for atom in atoms)})
