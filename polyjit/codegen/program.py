"""A whole program as C: a header that lists its arrays, the kernels, the driver, and the entry from Python."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from polyjit.codegen import custom, lookups, spelling
from polyjit.codegen.comments import comment
from polyjit.codegen.entry import Entry, entry
from polyjit.codegen.functions import Definition, Function, KernelCode, Thing, Unit, c_type
from polyjit.codegen.lines import folded
from polyjit.codegen.scalar import ScalarPrinter
from polyjit.codegen.vector import VectorTypes
from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.interface import Define, Interface
from polyjit.ir.origin import Native
from polyjit.ir.target import Target
from polyjit.ir.tree import Call, Check, Declare, Part, Procedure, Reserved
from polyjit.text import nouns, words

LONG_DRIVER = 100  # lines


@dataclass(frozen=True, eq=False)
class Outline:
    """What a report needs to tie the C to the loop tree, or to call the driver from an entry of its own."""

    names: Mapping[Hashable, str]  # of kernels, arrays in memory and sizes
    driver: str
    arguments: tuple[Thing, ...]  # the driver's, after the arena
    fails: bool  # whether it takes the arena and returns a status


@dataclass(frozen=True, eq=False)
class Subroutines:
    """They need nothing of the program's, such as its tables."""

    prelude: str
    functions: tuple[KernelCode, ...]


@dataclass(frozen=True, eq=False)
class Code:
    prelude: str  # all that any one function needs
    subroutines: Subroutines
    own: tuple[KernelCode, ...]  # the functions that the driver calls
    driver: str
    entry: Entry
    checks: tuple[Check, ...]  # a positive status is a position in this, from 1
    calls: tuple[Call, ...]  # by the number that is passed to the arena's `python`
    outline: Outline | None  # not kept on disk

    @property
    def functions(self) -> tuple[KernelCode, ...]:
        return *self.subroutines.functions, *self.own

    @property
    def c(self) -> str:
        return "\n".join([self.prelude, *(function.c for function in self.functions), self.driver, self.entry.c])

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
    once = "PJ_ONCE " * (len(driver.lines) > LONG_DRIVER)
    prelude = [
        _header(unit, procedure),
        "\n".join(_includes(unit, procedure.body)) + "\n",
        *custom.scalars(procedure.body),
        *unit.types.custom,
        *(_table(unit, table) for table in unit.tables),
    ]
    return Code(
        "\n".join(prelude),
        _subroutines(unit),
        tuple(unit.kernels),
        "\n".join(
            part.c for part in (*unit.layers, *driver.definitions(comment("The whole function."), attribute=once))
        ),
        entry(unit, procedure, interface, driver, once),
        tuple(unit.checks),
        tuple(unit.calls),
        Outline(unit.names.given, driver.name, tuple(driver.parameters), driver.fails),
    )


def render_subroutines(body: tree.Block, target: Target) -> Subroutines:
    """Those that `render` will print for this body, whatever the later passes do to it."""
    unit = Unit("run", VectorTypes(target.vector_bytes), target.sanitized)
    for statement in tree.walk(body):
        if isinstance(statement, tree.Invoke):
            unit.subroutine(statement.subroutine)
    return _subroutines(unit)


def _subroutines(unit: Unit) -> Subroutines:
    prelude = "\n".join([*_includes(unit, ()), ""])
    return Subroutines(prelude, tuple(code for _, code in unit.subroutines.values()))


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
        s
        for s in tree.distinct(procedure.body)
        if isinstance(s, Declare) and s.buffer.role in ("temporary", "growable", "port")
    ):
        match declare.memory:
            case Part(start, slot):
                roles[declare.buffer] = f"temporary, slot {slot}" + " of each thread" * (start.buffer.name == "own")
            case Reserved(block):
                roles[declare.buffer] = (
                    f"{'growable' if declare.buffer.role == 'growable' else 'temporary'}, block {block}"
                )
            case None if declare.buffer.shape:
                roles[declare.buffer] = "temporary, on the stack"
    rows = []
    for buffer, role in roles.items():
        if buffer.overlaid:
            overlaid = buffer.overlaid + [buffer.name] * (nouns.label(buffer) != buffer.name)
            role += f", {'also ' * (overlaid == buffer.overlaid)}holds {spelling.comment(words.listed(overlaid))}"
        shape = ", ".join(printer.size(extent).code for extent in buffer.shape)
        rows.append((unit.name_of(buffer), f"{buffer.dtype} ({shape})", role))
    widths = [max((len(row[k]) for row in rows), default=0) for k in range(2)]
    lines = [f"     {name:{widths[0]}}  {kind:{widths[1]}}  {role}" for name, kind, role in rows]
    return "\n".join(["/* Arrays:", *lines]) + " */\n"


def _natives(body: tree.Block) -> list[Native]:
    return [s.routine.native for s in tree.walk(body) if isinstance(s, Call) and s.routine.native]


def _includes(unit: Unit, body: tree.Block) -> Iterator[str]:
    yield from (f"#define PJ_USE_{name}" for name in sorted(unit.types.used))
    yield '#include "pj_vector.h"' if unit.types.used else '#include "pj_scalar.h"'
    yield from ['#include "pj_masked.h"'] * unit.masks
    parts = expr.walk(*(root for statement in tree.distinct(body) for root in tree.expressions(statement)))
    if any(part.op == "byteswap" or (part.op == "load" and not part.buffer.encoding.aligned) for part in parts):
        yield '#include "pj_encoding.h"'
    if any(part.op == "runtime" and part.value == "zero_pages" for part in parts):
        yield '#include "pj_pages.h"'
    yield from (f'#include "{header}"' for header in sorted({native.header for native in _natives(body)}))
    yield from ['#include "pj_interrupt.h"'] * unit.polls
    yield '#include "pj_runtime.h"'
    yield from lookups.definitions(body)


def _table(unit: Unit, table: Buffer) -> str:
    values = ", ".join(spelling.literal(value, table.dtype) for value in table.contents) or "0"
    return folded(f"static const {c_type(table)} {unit.name_of(table)}[] = {{{values}}};") + "\n"
