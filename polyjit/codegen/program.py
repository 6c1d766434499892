"""A whole program as C: a header that lists its arrays, the kernels, the driver, and the entry from Python."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from polyjit.codegen import custom, spelling
from polyjit.codegen.comments import comment
from polyjit.codegen.functions import Definition, Function, KernelCode, Thing, Unit, c_type
from polyjit.codegen.lines import braced, folded
from polyjit.codegen.scalar import ScalarPrinter
from polyjit.codegen.vector import VectorTypes
from polyjit.ir import nouns, sizes, tree, words
from polyjit.ir.expr import Buffer
from polyjit.ir.interface import ArrayArgument, Define, Interface, Output, Term
from polyjit.ir.sizes import Symbol, size
from polyjit.ir.target import Target
from polyjit.ir.tree import THREADS, Call, Check, Declare, Part, Procedure, Reserved

LONG_DRIVER = 100  # lines

_OPEN = (
    "if (!arena)  /* the caller only asks whether the arrays fit */",
    "  return PJ_OK;",
    "pj_open(arena);",
)


@dataclass(frozen=True, eq=False)
class Parameter:
    """One of `pj_entry`'s, after the arena. An array is passed as the address of its Python object."""

    c_type: str
    value: Term
    is_array: bool = False


@dataclass(frozen=True, eq=False)
class Outline:
    """What a report needs to tie the C to the loop tree, or to call the driver from an entry of its own."""

    names: Mapping[Hashable, str]  # of kernels, arrays in memory and sizes
    driver: str
    arguments: tuple[Thing, ...]  # the driver's, after the arena
    fails: bool  # whether it takes the arena and returns a status


@dataclass(frozen=True, eq=False)
class Code:
    prelude: str  # all that any one function needs
    functions: tuple[KernelCode, ...]  # those that the driver calls; none calls another
    driver: str
    entry: str
    parameters: tuple[Parameter, ...]
    checks: tuple[Check, ...]  # a positive status is a position in this, from 1
    calls: tuple[Call, ...]  # by the number that is passed to the arena's `python`
    outline: Outline | None  # not kept on disk

    @property
    def c(self) -> str:
        return "\n".join([self.prelude, *(function.c for function in self.functions), self.driver, self.entry])

    @property
    def definitions(self) -> list[Definition]:
        """What may be compiled apart from the driver, and from each other."""
        return [definition for function in self.functions for definition in function.definitions]

    @property
    def kernels(self) -> tuple[KernelCode, ...]:
        return tuple(function for function in self.functions if function.computes)


def render(procedure: Procedure, interface: Interface, target: Target) -> Code:
    base = spelling.identifier(procedure.name)
    unit = Unit(f"{base}_run", VectorTypes(target.vector_bytes), target.sanitized)
    unit.names.get(procedure, unit.name)
    for thing in _named_first(procedure, interface):
        unit.name_of(thing)
    driver = Function(unit, unit.name, procedure.body)
    entry = _Entry(unit, procedure, interface, driver)
    once = "PJ_ONCE " * (len(driver.lines) > LONG_DRIVER)
    prelude = [
        _header(unit, procedure),
        "\n".join(_includes(unit)) + "\n",
        *custom.scalars(procedure.body),
        *unit.types.custom,
        *(_table(unit, table) for table in unit.tables),
    ]
    return Code(
        "\n".join(prelude),
        tuple(unit.kernels),
        "\n".join(part.c for part in driver.definitions(comment("The whole function."), attribute=once)),
        entry.definition(once),
        tuple(entry.parameters.values()),
        tuple(unit.checks),
        tuple(unit.calls),
        Outline(unit.names.given, driver.name, tuple(driver.parameters), driver.fails),
    )


def _named_first(procedure: Procedure, interface: Interface) -> list[Thing]:
    """The user's arrays and ints have the first choice of names. Extents are numbered in the order of the arrays."""
    arrays = [*procedure.inputs, *procedure.outputs]
    extents = [symbol for array in arrays for extent in array.shape for symbol in sizes.in_order(extent.symbols)]
    bounds = sizes.symbols_of(bound for loop in tree.loops(procedure.body) for bound in (loop.start, loop.stop))
    used = bounds.union(extents, *(root.symbols for root in tree.all_expressions(procedure.body)))
    given = [step.symbol for step in interface.steps if isinstance(step, Define) and step.symbol in used]
    ints = [symbol for symbol in given if symbol.lower is None]
    return [*arrays, *ints, *(symbol for symbol in extents if symbol in given)]


def _header(unit: Unit, procedure: Procedure) -> str:
    printer = ScalarPrinter(unit.name_of)
    roles = dict.fromkeys(procedure.inputs, "input") | dict.fromkeys(procedure.outputs, "output")
    for buffer in tree.written_buffers(procedure.body).intersection(procedure.inputs):
        roles[buffer] = "input, updated"
    for declare in (
        s for s in tree.distinct(procedure.body) if isinstance(s, Declare) and s.buffer.role in ("temporary", "port")
    ):
        match declare.memory:
            case Part(start, slot):
                roles[declare.buffer] = f"temporary, slot {slot}" + " of each thread" * (start.buffer.name == "own")
            case Reserved(block):
                roles[declare.buffer] = f"temporary, block {block}"
            case None if declare.buffer.shape:
                roles[declare.buffer] = "temporary, on the stack"
    rows = []
    for buffer, role in roles.items():
        if buffer.guests:
            guests = buffer.guests + [buffer.name] * (nouns.label(buffer) != buffer.name)
            role += f", {'also ' * (guests == buffer.guests)}holds {spelling.comment(words.listed(guests))}"
        shape = ", ".join(printer.size(extent).code for extent in buffer.shape)
        rows.append((unit.name_of(buffer), f"{buffer.dtype} ({shape})", role))
    widths = [max((len(row[k]) for row in rows), default=0) for k in range(2)]
    lines = [f"     {name:{widths[0]}}  {kind:{widths[1]}}  {role}" for name, kind, role in rows]
    return "\n".join(["/* Arrays:", *lines]) + " */\n"


def _includes(unit: Unit) -> Iterator[str]:
    yield from (f"#define PJ_USE_{name}" for name in sorted(unit.types.used))
    yield '#include "pj_vector.h"' if unit.types.used else '#include "pj_scalar.h"'
    yield from ['#include "pj_interrupt.h"'] * unit.polls
    yield '#include "pj_runtime.h"'


def _table(unit: Unit, table: Buffer) -> str:
    values = ", ".join(spelling.literal(value, table.dtype) for value in table.contents) or "0"
    return folded(f"static const {c_type(table)} {unit.name_of(table)}[] = {{{values}}};") + "\n"


class _Entry:
    """Checks that the arrays are laid out as the variant assumes, and calls the driver."""

    def __init__(self, unit: Unit, procedure: Procedure, interface: Interface, driver: Function) -> None:
        self._unit, self._driver = unit, driver
        self.parameters: dict[str, Parameter] = {}
        self._values: dict[Thing, str] = {THREADS: "pj_threads()"}
        self._arrays: dict[str, ArrayArgument] = {}
        for array in interface.arrays:
            buffer = procedure.inputs[array.input]
            name = self._array(unit.names.get(array, f"{unit.name_of(buffer)}_array"), array.source)
            self._arrays[name] = array
            self._values.setdefault(buffer, f"{name}->data")
            for axis, stride in zip(array.order, array.strides, strict=True):
                if stride.symbol:
                    self._values[stride.symbol] = f"{name}->strides[{axis}] / {array.dtype.itemsize}"
        scalars: dict[Thing, Term] = {procedure.inputs[s.input]: s.source for s in interface.scalars}
        for thing in driver.parameters:
            name = unit.name_of(thing)
            if isinstance(thing, Buffer) and thing.role == "output":
                output = Output(procedure.outputs.index(thing))
                self._values[thing] = self._array(unit.names.get(output, f"{name}_array"), output) + "->data"
            elif thing not in self._values:
                value = size(thing) if isinstance(thing, Symbol) else scalars[thing]
                self.parameters[name] = Parameter(c_type(thing), value)
                self._values[thing] = name

    def _array(self, name: str, value: Term) -> str:
        self.parameters[name] = Parameter("const pj_array *", value, is_array=True)
        return name

    def _guards(self) -> Iterator[str]:
        tests = []
        for name, array in self._arrays.items():
            order = "".join(str(axis) if axis < 10 else f"\\{ord('0') + axis:03o}" for axis in array.order)
            layout = f'{name}, {array.dtype.itemsize}, "{order}"'
            tests.append(f"!pj_in_order({layout}, {'true' if array.strides[-1:] in ((), (1,)) else 'false'})")
            if array.written:
                tests.append(f"!({name}->flags & PJ_WRITEABLE)" + ("" if array.flat else f" || pj_repeats({layout})"))
        arrays = sorted(self._arrays.items(), key=lambda item: not item[1].written)
        if (written := sum(array.written for _, array in arrays)) and len(arrays) > 1:
            spans = ", ".join(f"pj_span_of({name}, {array.dtype.itemsize})" for name, array in arrays)
            yield f"pj_span spans[] = {{{spans}}};"
            inputs = ", ".join(str(array.input) for _, array in arrays)
            tests.append(f"pj_overlap(spans, (const int[]){{{inputs}}}, {written}, {len(arrays)})")
        if tests:
            yield "if (" + " || ".join(tests) + ")"
            yield "  return PJ_MISMATCH;"

    def definition(self, attribute: str) -> str:
        declared = [f"{p.c_type}{'' if p.is_array else ' '}{name}" for name, p in self.parameters.items()]
        args = ["arena"] * self._driver.fails + [self._values[thing] for thing in self._driver.parameters]
        call = f"{self._driver.name}({', '.join(args)});"
        run = [f"return {call}"] if self._driver.fails else [call, "return PJ_OK;"]
        head = folded(f"{attribute}int pj_entry({', '.join(['pj_arena *arena', *declared])})")
        includes = f'#define PJ_OBJECT_BYTES {object.__basicsize__}\n#include "pj_numpy.h"\n'
        heading = comment("The entry from Python. It declines arrays that are not laid out as the kernels assume.")
        return "\n".join([includes, heading, braced(head, [*self._guards(), *_OPEN, *run])])
