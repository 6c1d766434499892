"""The C functions that Python calls, to check that the arrays are laid out as assumed and to run the driver.

Each argument of a foreign call costs as much as several guards. So the arrays come in one tuple, and their extents
and strides are read from their headers. The numbers come in one struct, with eight bytes for each.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

from polyjit.codegen.comments import comment
from polyjit.codegen.functions import Function, Thing, Unit, c_type
from polyjit.codegen.lines import braced, folded
from polyjit.ir.expr import Buffer
from polyjit.ir.interface import ArrayArgument, Interface, Output, Term
from polyjit.ir.sizes import Symbol, size
from polyjit.ir.tree import THREADS, Procedure

OBJECT_LAYOUT = f"#define PJ_OBJECT_BYTES {object.__basicsize__}\n#define PJ_TUPLE_BYTES {tuple.__basicsize__}\n"


@dataclass(frozen=True, eq=False)
class Entry:
    """`pj_fits` takes the address of a tuple of the inputs. For `pj_entry`, the outputs and the arena follow in it."""

    c: str
    inputs: tuple[Term, ...]
    outputs: tuple[Term, ...]
    numbers: tuple[tuple[str, Term], ...]  # the fields of `pj_entry`'s second argument, each with the driver's C type


def widened(kind: str) -> str:
    """The C type in which a number of this one is passed."""
    return "double" if kind in ("float", "double") else "uint64_t" if kind.startswith("u") else "int64_t"


def entry(unit: Unit, procedure: Procedure, interface: Interface, driver: Function, attribute: str) -> Entry:
    return _Builder(unit, procedure, interface).entry(driver, attribute)


class _Builder:
    def __init__(self, unit: Unit, procedure: Procedure, interface: Interface) -> None:
        self._unit, self._procedure = unit, procedure
        self._tuple, self._struct = unit.names.get(self, "arrays"), unit.names.get((self, "numbers"), "numbers")
        self._scalars: dict[Thing, Term] = {procedure.inputs[s.input]: s.source for s in interface.scalars}
        self._values: dict[Thing, str] = {THREADS: "pj_threads()"}
        self._inputs: dict[str, ArrayArgument] = {}
        self._arrays: dict[str, Term] = {}
        self._numbers: dict[str, tuple[str, Term]] = {}
        for array in interface.arrays:
            self._add_input(array, procedure.inputs[array.input])

    def _add_input(self, array: ArrayArgument, buffer: Buffer) -> None:
        name = self._unit.names.get(array, f"{self._unit.name_of(buffer)}_array")
        self._inputs[name], self._arrays[name] = array, array.source
        for axis, stride in zip(array.order, array.strides, strict=True):
            if stride.symbol:
                self._values[stride.symbol] = f"{name}->strides[{axis}] / {array.encoding.unit(array.dtype.itemsize)}"
        if buffer not in self._values:
            self._values[buffer] = f"{name}->data"
            # The input of a complex array has one more axis.
            for axis, extent in zip(array.order, () if array.flat else buffer.shape, strict=False):
                if extent.symbol:
                    self._values.setdefault(extent.symbol, f"{name}->shape[{axis}]")

    def _argument(self, thing: Thing) -> str:
        if thing in self._values:
            return self._values[thing]
        name = self._unit.name_of(thing)
        if isinstance(thing, Buffer) and thing.role == "output":
            output = Output(self._procedure.outputs.index(thing))
            name = self._unit.names.get(output, f"{name}_array")
            self._arrays[name] = output
            return f"{name}->data"
        self._numbers[name] = c_type(thing), size(thing) if isinstance(thing, Symbol) else self._scalars[thing]
        return f"{self._struct}->{name}"

    def entry(self, driver: Function, attribute: str) -> Entry:
        args = [*["arena"] * driver.fails, *map(self._argument, driver.parameters)]
        call = f"{driver.name}({', '.join(args)});"
        head = folded(f"{attribute}int pj_entry(const pj_tuple *{self._tuple}, const void *pj_numbers)")
        fields = " ".join(f"{widened(kind)} {name};" for name, (kind, _) in self._numbers.items())
        body = [
            f"const struct {{ {fields} }} *{self._struct} = pj_numbers;" if fields else "(void)pj_numbers;",
            f"if (!pj_fits({self._tuple}))",
            "  return PJ_MISMATCH;",
            *self._unpacked({arg.partition("->")[0] for arg in args}),
            f"pj_arena *arena = {self._tuple}->items[{len(self._arrays)}]->data;",
            "pj_open(arena);",
            *([f"return {call}"] if driver.fails else [call, "return PJ_OK;"]),
        ]
        parts = [
            f'{OBJECT_LAYOUT}#include "pj_numpy.h"\n',
            comment("Whether the arrays are laid out as the kernels assume."),
            braced(f"{attribute}int pj_fits(const pj_tuple *{self._tuple})", self._guards()),
            comment("The entry from Python."),
            braced(head, body),
        ]
        arrays, count = tuple(self._arrays.values()), len(self._inputs)
        return Entry("\n".join(parts), arrays[:count], arrays[count:], tuple(self._numbers.values()))

    def _unpacked(self, used: Container[str]) -> list[str]:
        items = ((k, name) for k, name in enumerate(self._arrays) if name in used)
        return [f"const pj_array *{name} = {self._tuple}->items[{k}];" for k, name in items]

    def _guards(self) -> Iterator[str]:
        yield from self._unpacked(self._inputs) or [f"(void){self._tuple};"]
        tests = [test for name, array in self._inputs.items() for test in _tests(name, array)]
        arrays = sorted(self._inputs.items(), key=lambda item: not item[1].written)
        if (written := sum(array.written for _, array in arrays)) and len(arrays) > 1:
            spans = ", ".join(f"pj_span_of({name}, {array.dtype.itemsize})" for name, array in arrays)
            yield f"pj_span spans[] = {{{spans}}};"
            inputs = ", ".join(str(array.input) for _, array in arrays)
            tests.append(f"!pj_overlap(spans, (const int[]){{{inputs}}}, {written}, {len(arrays)})")
        yield f"return {' && '.join(tests) or 'true'};"


def _tests(name: str, array: ArrayArgument) -> Iterator[str]:
    order = "".join(str(axis) if axis < 10 else f"\\{ord('0') + axis:03o}" for axis in array.order)
    layout = f'{name}, {array.dtype.itemsize}, "{order}"'
    yield f"pj_in_order({layout}, {str(array.is_dense).lower()}, {str(array.encoding.aligned).lower()})"
    if array.written:
        yield f"({name}->flags & PJ_WRITEABLE)"
        if not array.flat:
            yield f"!pj_repeats({layout})"
