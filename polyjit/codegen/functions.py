"""Blocks of the loop tree as C functions. A function takes just what its body mentions."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from polyjit.codegen import spelling
from polyjit.codegen.scalar import HELPERS, INFIX, UNARY, ScalarPrinter, Text, call, infix, prefix
from polyjit.codegen.vector import VectorPrinter, VectorTypes
from polyjit.ir import expr, sizes, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.names import Names
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import (
    THREADS,
    Assign,
    Block,
    Break,
    Call,
    Check,
    Declare,
    For,
    If,
    Kernel,
    Let,
    Part,
    Poll,
    Prefetch,
    Repeat,
    Reserved,
    Statement,
)

Thing = Symbol | Buffer


@dataclass(frozen=True)
class Definition:
    """One C function."""

    c: str
    head: str  # what follows "static " in it, up to the body


@dataclass(frozen=True)
class KernelCode:
    name: str
    definitions: tuple[Definition, ...] = field(repr=False)  # the bodies of its threaded loops, and last itself
    computes: bool = field(repr=False)

    @property
    def c(self) -> str:
        return "\n".join(definition.c for definition in self.definitions)


@dataclass
class Unit:
    """What the functions of one program share."""

    name: str
    types: VectorTypes
    sanitized: bool
    names: Names = field(default_factory=lambda: Names(spelling.RESERVED))
    checks: list[Check] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    polls: bool = False
    tables: dict[Buffer, None] = field(default_factory=dict)
    kernels: list[KernelCode] = field(default_factory=list)

    _firsts: dict[int, tuple[Function, Repeat]] = field(default_factory=dict)

    def name_of(self, thing: Thing) -> str:
        return self.names.given.get(thing) or self.names.get(thing, spelling.identifier(thing.name))

    def kernel(self, statement: Kernel) -> tuple[Function, dict[Thing, Thing]]:
        """The function to call, and what to pass in the place of its parameters if it was made for another kernel."""
        repeat = statement.repeat
        if repeat and not repeat.is_first:
            function, first = self._firsts[repeat.form]
            self.names.given[statement] = function.name
            return function, dict(zip(first.free, repeat.free, strict=True))
        number = sum(kernel.computes == statement.computes for kernel in self.kernels)
        name = f"{self.name.removesuffix('_run')}_{'k' if statement.computes else 'check'}{number}"
        function = Function(self, self.names.get(statement, name), statement.body)
        self.kernels.append(KernelCode(function.name, function.definitions(), statement.computes))
        if repeat:
            self._firsts[repeat.form] = function, repeat
        return function, {}


def c_type(thing: Thing) -> str:
    return "int64_t" if isinstance(thing, Symbol) else spelling.scalar_type(thing.dtype)


def can_fail(block: Block) -> bool:
    return any(
        isinstance(s, Check | Call | Poll) or (isinstance(s, Declare) and isinstance(s.memory, Reserved))
        for s in tree.walk(block)
    )


class Function:
    """Prints a body, and finds its parameters on the way."""

    def __init__(self, unit: Unit, name: str, body: Block) -> None:
        self.name, self.fails = name, can_fail(body)
        self._helpers: list[Definition] = []  # the functions that only this one calls
        self._unit = unit
        self._written = tree.written_buffers(body)
        self._local: set[Thing] = {*tree.declared_buffers(body), *tree.defined_symbols(body)}
        self._free: dict[Thing, None] = {}
        self._used: set[Thing] = set()
        self._scalars = _Printer(self._name, unit.types)
        self._line: tuple[str, int] | None = None
        self._needs_status = self._needs_fuel = False
        self.lines = list(self._block(body))

    def _name(self, thing: Thing) -> str:
        self._used.add(thing)
        if isinstance(thing, Buffer) and thing.role == "table":
            self._unit.tables[thing] = None
        elif thing not in self._local:
            self._free[thing] = None
        return self._unit.name_of(thing)

    @property
    def parameters(self) -> list[Thing]:
        buffers = [thing for thing in self._free if isinstance(thing, Buffer)]
        buffers.sort(key=lambda buffer: (buffer.is_variable, buffer.role != "input"))
        return [*buffers, *(thing for thing in self._free if isinstance(thing, Symbol))]

    def _is_returned(self, thing: Thing) -> bool:
        return isinstance(thing, Buffer) and thing.is_variable and thing in self._written

    def _pointer_to(self, thing: Thing) -> str:
        return self._unit.names.get((thing, "pointer"), f"{self._unit.name_of(thing)}_out")

    def _prototype(self) -> str:
        parameters = ["pj_arena *arena"] if self.fails else []
        for thing in self.parameters:
            name, kind = self._unit.name_of(thing), c_type(thing)
            if self._is_returned(thing):
                parameters.append(f"{kind} *{self._pointer_to(thing)}")
            elif isinstance(thing, Symbol) or thing.is_variable:
                parameters.append(f"{kind} {name}")
            else:
                const = "" if thing in self._written or thing.role == "bytes" else "const "
                parameters.append(f"{const}{kind} *{'' if thing.role == 'bytes' else 'restrict '}{name}")
        return wrapped(f"{'int' if self.fails else 'void'} {self.name}(", parameters or ["void"], ")", width=100)

    def definitions(self, *, attribute: str = "") -> tuple[Definition, ...]:
        """Those of its helpers, and then its own."""
        returned = [(thing, self._unit.name_of(thing)) for thing in self.parameters if self._is_returned(thing)]
        body = [
            *["int status = PJ_OK;"] * self._needs_status,
            *["int64_t fuel = PJ_FUEL;"] * self._needs_fuel,
            *(f"{c_type(thing)} {name} = *{self._pointer_to(thing)};" for thing, name in returned),
            *self.lines,
            *(f"*{self._pointer_to(thing)} = {name};" for thing, name in returned),
            *["return PJ_OK;"] * self.fails,
        ]
        head = attribute + self._prototype()
        return *self._helpers, Definition("\n".join([f"static {head} {{", *indented(body), "}\n"]), head)

    def _call(self, callee: Function, passed: Mapping[Thing, Thing]) -> str:
        args = ["&" * callee._is_returned(thing) + self._name(passed.get(thing, thing)) for thing in callee.parameters]
        return f"{callee.name}({', '.join(['arena'] * callee.fails + args)})"

    def _checked(self, callee: Function, passed: Mapping[Thing, Thing]) -> Iterator[str]:
        if callee.fails:
            self._needs_status = True
            yield from (f"if ((status = {self._call(callee, passed)}))", "  return status;")
        else:
            yield f"{self._call(callee, passed)};"

    def _block(self, block: Block, vector: VectorPrinter | None = None) -> Iterator[str]:
        lines: list[tuple[Statement, list[str]]] = []
        pending = ""
        for statement, following in zip(block, (*block[1:], None), strict=True) if block else ():
            if isinstance(statement, Declare) and statement.buffer.is_variable:
                pending = self._variable_type(statement.buffer, vector)
                if not _initialises(following, statement.buffer):
                    lines.append(
                        (
                            statement,
                            [
                                f"{pending} {self._unit.name_of(statement.buffer)} = {{0}};".replace(
                                    "{0}", "0" if vector is None else "{0}"
                                )
                            ],
                        )
                    )
                    pending = ""
            elif isinstance(statement, Assign):
                code = (vector and vector.statement(statement)) or self._assign(statement)
                lines.append((statement, [f"{pending} {code}".lstrip() + self._where(statement.origin)]))
                pending = ""
            else:
                lines.append((statement, list(self._statement(statement))))
        for statement, printed in lines:
            if not isinstance(statement, Let) or statement.symbol in self._used:
                yield from printed
        if vector is None:  # a vector step has no braces of its own
            for statement in block:
                self._release(statement)

    def _release(self, statement: Statement) -> None:
        if isinstance(statement, Declare | Let) and self.name != self._unit.name:
            if isinstance(statement, Let) or statement.memory is None:
                self._unit.names.release(statement.buffer if isinstance(statement, Declare) else statement.symbol)
        elif isinstance(statement, For) and statement.mode == "vector":
            for inner in statement.body:
                self._release(inner)

    def _variable_type(self, buffer: Buffer, vector: VectorPrinter | None) -> str:
        return vector.type(buffer.dtype) if vector and buffer in vector.varying else spelling.scalar_type(buffer.dtype)

    def _where(self, origin: Origin | None) -> str:
        if origin is None or (origin.file, origin.line) == self._line:
            return ""
        self._line = (origin.file, origin.line)
        return f"  /* {spelling.comment(os.path.basename(origin.file))}:{origin.line} */"

    def _assign(self, assign: Assign) -> str:
        target, value = assign.target, assign.value
        place = self._scalars.place(target)
        if assign.combine in INFIX:
            return f"{place} {INFIX[assign.combine][0]}= {self._scalars.print(value).code};"
        if value.op in ("subtract", "divide") and value.args[0] is target and not assign.combine:
            return f"{place} {INFIX[value.op][0]}= {self._scalars.print(value.args[1]).code};"
        text = self._scalars.print(expr.call(assign.combine, target, value) if assign.combine else value)
        is_mask = target.buffer.role == "vector" and target.dtype == BOOL
        return f"{place} = {(prefix('-', text) if is_mask else text).code};"

    def _statement(self, statement: Statement) -> Iterator[str]:
        show = self._scalars.print
        match statement:
            case Declare():
                yield from self._declare(statement)
            case Let(symbol, value):
                yield f"int64_t {self._unit.name_of(symbol)} = {show(value).code};"
            case Check(condition, _, values, origin):
                self._unit.checks.append(statement)
                reported = [*(show(value).code for value in values), "0", "0"][:2]
                yield f"if ({prefix('!', show(condition)).code}){self._where(origin)}"
                yield f"  return pj_fail(arena, {len(self._unit.checks)}, {', '.join(reported)});"
            case Call(routine, ports, shapes):
                arrays = ", ".join(f"(void *){self._name(port)}" for port in ports)
                extents = ", ".join(self._scalars.size(extent).code for shape in shapes for extent in shape)
                args = f"arena, {len(self._unit.calls)}, (void *[]){{{arrays}}}, (int64_t[]){{{extents or 0}}}"
                self._unit.calls.append(statement)
                yield from (
                    f"if (arena->python({args}))  /* {spelling.comment(routine.name)} */",
                    "  return PJ_RAISED;",
                )
            case Poll(work):
                self._needs_fuel = self._unit.polls = True
                yield from (f"if (pj_poll(arena, &fuel, {show(work).code}))", "  return arena->failed;")
            case Prefetch(start, count):
                yield f"pj_prefetch({self._scalars.address(start)}, {show(count).at(UNARY)} * {start.dtype.itemsize});"
            case Break():
                yield "break;"
            case If(condition, body, otherwise):
                head = show(condition if body else expr.call("invert", condition)).code
                lines = [f"if ({head}) {{", *indented(self._block(body or otherwise))]
                yield from (
                    [*lines, "} else {", *indented(self._block(otherwise)), "}"]
                    if body and otherwise
                    else [*lines, "}"]
                )
            case For(mode="vector"):
                yield from self._block(statement.body, VectorPrinter(statement, self._scalars, self._unit.types))
            case For(mode="threads"):
                yield from self._threads(statement)
            case For():
                yield from self._loop(statement)
            case Kernel():
                yield from self._checked(*self._unit.kernel(statement))

    def _declare(self, declare: Declare) -> Iterator[str]:
        buffer, name = declare.buffer, self._unit.name_of(declare.buffer)
        kind = spelling.scalar_type(buffer.dtype)
        match declare.memory:
            case Part(start):
                address = self._scalars.address(start)
                yield f"{kind} *{name} = {'' if buffer.role == 'bytes' else f'({kind} *)'}{address};"
            case Reserved(block, count):
                yield f"{kind} *{name} = pj_reserve(arena, {block}, {self._scalars.print(count).code});"
                yield from (f"if (!{name})", "  return PJ_NO_MEMORY;")
            case None if declare.fill:
                *outer, lanes = (int(extent.constant or 0) for extent in buffer.shape)
                kind, fill = self._unit.types.name(buffer.dtype, lanes), declare.fill.value
                value = (
                    "{0}"
                    if fill == 0
                    else f"pj_splat_{kind}({-1 if fill is True else spelling.literal(fill, buffer.dtype)})"
                )
                for extent in outer[::-1] if fill != 0 else ():
                    value = f"{{{', '.join([value] * extent)}}}"
                yield f"{kind} {name}{''.join(f'[{extent}]' for extent in outer)} = {value};"
            case None:
                yield f"{kind} {name}[{max(sizes.product(buffer.shape).constant or 0, 1)}];"
        if self._unit.sanitized and declare.memory and buffer.role != "bytes":
            used = sizes.product(sizes.maximum(extent, 0) for extent in buffer.shape) * buffer.dtype.itemsize
            yield f"pj_fence({name}, {self._scalars.size(used).code});"

    def _loop(self, loop: For) -> Iterator[str]:
        var, show = self._unit.name_of(loop.var), self._scalars.size
        step = f"{var}++" if loop.step == 1 else f"{var} += {show(loop.step).code}"
        test = f" {var} < {show(loop.stop).code}" if loop.stop != tree.FOREVER else ""
        if loop.note:
            yield f"/* {spelling.comment(loop.note)} */"
        if loop.mode != "plain":
            yield "#pragma omp simd" if loop.mode == "simd" else f"#pragma GCC unroll {loop.trips}"
        head = f"for (int64_t {var} = {show(loop.start).code};{test}; {step})"
        body = list(self._block(loop.body))
        self._unit.names.release(loop.var)
        is_simple = len(body) == 1 and not tree.declared_buffers(loop.body)
        is_one = len(loop.body) == 1 and (is_simple or bool(body and body[0].startswith("for ")))
        yield from [head, *indented(body)] if is_one else [f"{head} {{", *indented(body), "}"]

    def _threads(self, loop: For) -> Iterator[str]:
        """The body is a function of its own, so that one part runs with no parallel region at all."""
        var = self._unit.name_of(loop.var)
        part = Function(self._unit, self._unit.names.get(loop, f"{self.name}_part"), loop.body)
        self._helpers += part.definitions(attribute="PJ_NOINLINE ")
        parts, threads, code = self._scalars.size(loop.stop).code, self._name(THREADS), self._call(part, {})
        run = [f"if (pj_begin_part(arena, {var}))", f"  {code};"] if part.fails else [f"{code};"]
        head = f"for (int64_t {var} = pj_thread({parts}); {var} < {parts}; {var} = pj_next_part(&taken))"
        counters, share = "taken = 0", [head, *indented(run)]
        if tree.holds(loop.body, Poll):
            counters += f", unfinished = {parts}"
            share = [f"{head} {{", *indented([*run, "__atomic_fetch_sub(&unfinished, 1, __ATOMIC_RELAXED);"]), "}"]
            share = ["{", *indented([*share, "pj_join(arena, &unfinished);"]), "}"]
        lines = [f"int64_t {counters};", f"#pragma omp parallel num_threads(pj_imin({threads}, {parts}))", *share]
        yield from (f"if ({parts} == 1) {{", f"  int64_t {var} = 0;", f"  {code};", "} else {", *indented(lines), "}")
        yield from ("if (arena->failed)", "  return arena->failed;") if part.fails else ()
        self._unit.names.release(loop.var)


class _Printer(ScalarPrinter):
    """Adds the one scalar expression that reads a whole vector."""

    def __init__(self, name: Callable[[Thing], str], types: VectorTypes) -> None:
        super().__init__(name)
        self._types = types

    def print(self, value: Expr) -> Text:
        if value.op != "fold":
            return super().print(value)
        (lane,) = value.args
        kind = self._types.name(value.dtype, int(lane.buffer.shape[-1].constant or 0))
        folded = call(f"pj_fold_{HELPERS.get(value.value, value.value)}_{kind}", self.place(lane).removesuffix("[0]"))
        return infix("not_equal", folded, self.size(sizes.ZERO)) if value.dtype == BOOL else folded


def _initialises(statement: Statement | None, buffer: Buffer) -> bool:
    if not isinstance(statement, Assign):
        return False
    return statement.target.buffer is buffer and not statement.combine and buffer not in statement.value.buffers


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def wrapped(start: str, items: list[str], end: str, width: int = 110) -> str:
    lines = [start]
    for k, item in enumerate(items):
        text = item + (end if k == len(items) - 1 else ",")
        if k and len(lines[-1]) + len(text) >= width:
            lines.append("   ")
        lines[-1] += " " * bool(k) + text
    return "\n".join(lines)
