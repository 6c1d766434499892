"""Blocks of the loop tree as C functions. A function takes just what its body mentions."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from polyjit.codegen import lookups, spelling
from polyjit.codegen.comments import about, comment
from polyjit.codegen.lines import braced, folded, indented
from polyjit.codegen.parallel import run_parts
from polyjit.codegen.scalar import HELPERS, INFIX, UNARY, ScalarPrinter, Text, call, infix, prefix
from polyjit.codegen.vector import VectorPrinter, VectorTypes
from polyjit.ir import expr, masked, sizes, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.names import Names
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import (
    THREADS,
    Assign,
    Block,
    Break,
    Call,
    Check,
    Declare,
    For,
    Grow,
    If,
    Kernel,
    Let,
    Part,
    Poll,
    Prefetch,
    Reserved,
    Statement,
)
from polyjit.text import nouns, words

Thing = Symbol | Buffer


@dataclass(frozen=True)
class Definition:
    """One C function."""

    c: str
    head: str  # what follows "static " in it, up to the body
    only_launches: bool  # it has no loops of its own, and hands its work to parts
    only_directs: bool  # its work is in subroutines, but for elementwise steps in vectors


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
    masks: bool = False
    tables: dict[Buffer, None] = field(default_factory=dict)
    kernels: list[KernelCode] = field(default_factory=list)
    layers: list[Definition] = field(default_factory=list)  # which are part of the driver
    subroutines: dict[tree.Subroutine, tuple[Function, KernelCode]] = field(default_factory=dict)

    _firsts: dict[Hashable, tuple[Function, tuple[Thing, ...]]] = field(default_factory=dict)

    def name_of(self, thing: Thing) -> str:
        if thing not in self.names.given:
            self.names.get(thing, spelling.identifier(nouns.label(thing) if isinstance(thing, Buffer) else thing.name))
        return self.names.given[thing]

    def kernel(self, statement: Kernel) -> tuple[Function, dict[Thing, Size | Buffer]]:
        """The function to call, and what to pass in the place of its parameters if several kernels share it."""
        if (repeat := statement.repeat) is None:
            return self._defined(statement), {}
        if repeat.parameters is not None:
            self.names.given.update({own: self.name_of(given) for own, given in repeat.arrays.items()})
            self._firsts[repeat.form] = self._defined(statement), repeat.parameters
        function, parameters = self._firsts[repeat.form]
        self.names.given[statement] = function.name
        return function, dict(zip(parameters, repeat.arguments, strict=True))

    def _defined(self, kernel: Kernel) -> Function:
        base = self.name.removesuffix("_run")
        if kernel.is_layer:
            function = Function(self, self.names.get(kernel, f"{base}_layer"), kernel.body)
            self.layers += function.definitions(comment("One layer, of several."), attribute="PJ_ONCE ")
            return function
        number = sum(other.computes == kernel.computes for other in self.kernels)
        name = f"{base}_{'k' if kernel.computes else 'check'}{number}"
        function = Function(self, self.names.get(kernel, name), kernel.body)
        definitions = function.definitions(about(kernel, function.buffers, self.name_of))
        self.kernels.append(KernelCode(function.name, definitions, kernel.computes))
        return function

    def subroutine(self, subroutine: tree.Subroutine) -> Function:
        if subroutine not in self.subroutines:
            own = replace(self, names=Names(spelling.RESERVED))  # its variables take no names from the kernels
            function = Function(own, self.names.get(subroutine, subroutine.name), subroutine.body)
            definitions = function.definitions(comment(subroutine.about), attribute="PJ_NOINLINE ")
            self.subroutines[subroutine] = function, KernelCode(function.name, definitions, computes=False)
        return self.subroutines[subroutine][0]


def c_type(thing: Thing) -> str:
    return "int64_t" if isinstance(thing, Symbol) else spelling.scalar_type(thing.dtype)


def _declarator(thing: Thing, name: str) -> str:
    is_pointer = isinstance(thing, Buffer) and not thing.is_variable
    return f"{c_type(thing)} {'*' * is_pointer}{name}"


def can_fail(block: Block) -> bool:
    return any(
        isinstance(s, Check | Grow | Poll)
        or (isinstance(s, Call) and (s.routine.is_pure or not s.routine.native))
        or (isinstance(s, Declare) and isinstance(s.memory, Reserved))
        for s in tree.walk(block)
    )


def _only_directs(body: Block) -> bool:
    if not tree.holds(body, tree.Invoke):
        return False
    in_parts = set(tree.walk(loop for loop in tree.loops(body) if loop.mode == "threads"))
    loops = [loop for loop in tree.loops(body) if loop not in in_parts]
    in_vectors = set(tree.assignments(loop for loop in loops if loop.mode in ("vector", "simd")))
    stores = (assign for assign in tree.assignments(body) if assign.target.index and assign not in in_parts)
    has_scalar_work = any(loop.origin and not tree.loops(loop.body) and loop.mode != "simd" for loop in loops)
    return not has_scalar_work and all(store in in_vectors and store.target.buffer.role != "vector" for store in stores)


class Function:
    """Prints a body, and finds its parameters on the way."""

    def __init__(self, unit: Unit, name: str, body: Block) -> None:
        self.name, self.fails = name, can_fail(body)
        self._helpers: list[Definition] = []  # the functions that only this one calls
        self._unit = unit
        self._written = tree.written_buffers(body)
        self._moved = {s.start.buffer for s in tree.walk(body) if isinstance(s, Grow)}
        self._local: set[Thing] = {*tree.declared_buffers(body), *tree.defined_symbols(body)}
        self._free: dict[Thing, None] = {}
        self._used: set[Thing] = set()
        self._scalars = _Printer(self._name, unit.types)
        self._line: tuple[str, int] | None = None
        self._needs_status = self._needs_fuel = self._needs_history = self._is_beside_call = False
        self._last = body[-1] if body else None
        self._overwritten = _initialised(body) - self._local  # the caller's variables, whose values it does not need
        self._has_loops = False
        self.lines = list(self._block(body, self._overwritten))
        self._only_launches = bool(self._helpers) and not self._has_loops
        self._only_directs = _only_directs(body)

    def _name(self, thing: Thing) -> str:
        self._used.add(thing)
        if isinstance(thing, Buffer) and thing.role == "table":
            self._unit.tables[thing] = None
        elif thing not in self._local:
            self._free[thing] = None
        return self._unit.name_of(thing)

    @property
    def buffers(self) -> list[Buffer]:
        buffers = (thing for thing in self._free if isinstance(thing, Buffer))
        return sorted(buffers, key=lambda buffer: (buffer.role == "bytes", buffer.is_variable, buffer.role != "input"))

    @property
    def parameters(self) -> list[Thing]:
        symbols = sizes.in_order(thing for thing in self._free if isinstance(thing, Symbol))
        strides = [stride.symbol for buffer in self.buffers for stride in buffer.given_strides or ()]
        last = [symbol for symbol in dict.fromkeys([*strides, THREADS]) if symbol and symbol in self._free]
        return [*self.buffers, *(symbol for symbol in symbols if symbol not in last), *last]

    def _is_returned(self, thing: Thing) -> bool:
        """Whether it is passed by address: a variable that is written, or the pointer to a buffer that may move."""
        return isinstance(thing, Buffer) and thing in (self._written if thing.is_variable else self._moved)

    def _pointer_to(self, thing: Thing) -> str:
        return self._unit.names.get((thing, "pointer"), f"{self._unit.name_of(thing)}_out")

    def _prototype(self) -> str:
        parameters = ["pj_arena *arena"] if self.fails else []
        for thing in self.parameters:
            name, kind = self._unit.name_of(thing), c_type(thing)
            if self._is_returned(thing):
                parameters.append(_declarator(thing, f"*{self._pointer_to(thing)}"))
            elif isinstance(thing, Symbol) or thing.is_variable:
                parameters.append(f"{kind} {name}")
            else:
                const = "" if thing in self._written or thing.role == "bytes" else "const "
                parameters.append(f"{const}{kind} *{'' if thing.role == 'bytes' else 'restrict '}{name}")
        return folded(f"{'int' if self.fails else 'void'} {self.name}({', '.join(parameters) or 'void'})", width=100)

    def definitions(self, heading: str, *, attribute: str = "") -> tuple[Definition, ...]:
        """Those of its helpers, and then its own."""
        returned = [(thing, self._unit.name_of(thing)) for thing in self.parameters if self._is_returned(thing)]
        body = [
            *["int status = PJ_OK;"] * self._needs_status,
            *["int64_t fuel = PJ_FUEL;"] * self._needs_fuel,
            *["uint16_t pj_mixed = 0;"] * self._needs_history,
            *(
                f"{_declarator(t, name)} = *{self._pointer_to(t)};"
                for t, name in returned
                if t not in self._overwritten
            ),
            *self.lines,
            *(f"*{self._pointer_to(thing)} = {name};" for thing, name in returned),
            *["return PJ_OK;"] * (self.fails and not self.lines[-1].startswith("return ")),
        ]
        head = attribute + self._prototype()
        c = f"{heading}\n{braced(f'static {head}', body)}"
        return *self._helpers, Definition(c, head, self._only_launches, self._only_directs)

    def _call(self, callee: Function, passed: Mapping[Thing, Size | Buffer]) -> str:
        def argument(thing: Thing) -> str:
            if isinstance(given := passed.get(thing, thing), Size):
                return self._scalars.size(given).code
            return "&" * callee._is_returned(thing) + self._name(given)

        args = list(map(argument, callee.parameters))
        return f"{callee.name}({', '.join(['arena'] * callee.fails + args)})"

    def _kernel(self, kernel: Kernel) -> Iterator[str]:
        callee, passed = self._unit.kernel(kernel)
        code = self._call(callee, passed)
        if not callee.fails:
            yield f"{code};"
        elif kernel is self._last:
            yield f"return {code};"
        else:
            self._needs_status = True
            yield from (f"if ((status = {code}))", "  return status;")

    def _block(self, block: Block, fresh: Iterable[Buffer] = (), vector: VectorPrinter | None = None) -> Iterator[str]:
        """A variable is declared where it gets its first value, if that is in this block. So are the `fresh` ones."""
        printed = []
        waiting = _initialised(block).intersection(s.buffer for s in block if isinstance(s, Declare)).union(fresh)
        for statement in block:
            if isinstance(statement, Assign):
                buffer = statement.target.buffer
                if masked.is_masked(statement):
                    self._unit.masks = True
                    self._needs_history |= vector is not None
                code = (vector and vector.statement(statement)) or self._assign(statement)
                kind = f"{self._variable_type(buffer, vector)} " if buffer in waiting else ""
                printed.append([kind + code + self._where(statement.origin)])
                waiting.discard(buffer)
            elif isinstance(statement, Declare) and statement.buffer.is_variable:
                kind, name = self._variable_type(statement.buffer, vector), self._unit.name_of(statement.buffer)
                printed.append([] if statement.buffer in waiting else [f"{kind} {name} = {'{0}' if vector else '0'};"])
            elif isinstance(statement, If):
                printed.append(list(self._branch(statement, vector)))
            else:
                printed.append(list(self._statement(statement)))
        for statement, lines in zip(block, printed, strict=True):
            if not isinstance(statement, Let) or statement.symbol in self._used:
                yield from lines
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
        return f"  {comment(words.places([self._line]))}"

    def _assign(self, assign: Assign) -> str:
        target, value = assign.target, assign.value
        if masked.is_masked(assign):
            mask, stored = map(self._scalars.print, value.args[:2])
            return f"{call('pj_store_if', c_type(target.buffer), mask, self._scalars.address(target), stored).code};"
        place = self._scalars.place(target)
        if target.buffer.is_variable and "multiply" in (assign.combine, value.op):
            self._scalars.products.add(target.buffer)
        if target.buffer.is_variable and self._scalars.is_narrowed(value):
            self._scalars.narrowed.add(target.buffer)
        if (assign.combine, value.op) == ("add", "negative") and value.dtype == target.dtype:
            return f"{place} -= {self._scalars.print(value.args[0]).code};"
        if assign.combine in INFIX:
            return f"{place} {INFIX[assign.combine][0]}= {self._scalars.print(value).code};"
        if value.op == "divide" and value.args[0] is target and not assign.combine:
            return f"{place} /= {self._scalars.print(value.args[1]).code};"
        text = self._scalars.assigned(expr.call(assign.combine, target, value) if assign.combine else value)
        is_mask = target.buffer.role == "vector" and target.dtype == BOOL
        return f"{place} = {(prefix('-', text) if is_mask else text).code};"

    def _statement(self, statement: Statement) -> Iterator[str]:
        show = self._scalars.print
        match statement:
            case Declare():
                yield from self._declare(statement)
            case Grow(start, count, block):
                name, amount = self._name(start.buffer), show(count).code
                yield from (f"if (!({name} = pj_enlarge(arena, {block}, {amount})))", "  return PJ_NO_MEMORY;")
                yield from [f"pj_fence({name}, {amount});"] * self._unit.sanitized
            case Let(symbol, value):
                yield f"int64_t {self._unit.name_of(symbol)} = {show(value).code};"
            case Check(condition, _, values, origin):
                self._unit.checks.append(statement)
                reported = ", ".join([*(show(value).code for value in values), *["0"] * (2 - len(values))])
                fail = "pj_fail" if len(values) <= 2 else "pj_fail_with"
                if len(values) > 2:
                    reported = f"{len(values)}, (int64_t[]){{{reported}}}"
                yield f"if ({self._scalars.test(condition, holds=False).code}){self._where(origin)}"
                yield f"  return {fail}(arena, {len(self._unit.checks)}, {reported});"
            case Call(routine, ports, _, origin, numbers) if routine.native and routine.is_pure:
                integers = f"(int64_t[]){{{', '.join(self._scalars.size(number).code for number in numbers)}}}"
                pointers = f"(void *[]){{{', '.join(f'(void *){self._name(port)}' for port in ports)}}}"
                code = f"{routine.native.function}({', '.join([*routine.native.constants, integers, pointers])})"
                yield comment(routine.name) + self._where(origin)
                yield from (f"if ({code})", "  return pj_fail(arena, PJ_NO_MEMORY, 0, 0);")
            case Call(routine, (*operands, result), shapes, origin) if routine.native:
                pairs = zip(operands, shapes, strict=False)
                passed = [*routine.native.constants, *("*" * (not shape) + self._name(port) for port, shape in pairs)]
                yield f"{routine.native.function}({', '.join([*passed, self._name(result)])});{self._where(origin)}"
            case Call(routine, ports, shapes):
                arrays = ", ".join(map(self._name, ports))
                layout = [str(len(ports))]
                for port, shape in zip(ports, shapes, strict=True):
                    layout += [str(port.dtype.num), str(len(shape)), *(self._scalars.size(n).code for n in shape)]
                args = f"arena, {len(self._unit.calls)}, (void *[]){{{arrays}}}, (int64_t[]){{{', '.join(layout)}}}"
                self._unit.calls.append(statement)
                yield from (f"if (arena->python({args}))  {comment(routine.name)}", "  return PJ_RAISED;")
            case tree.Invoke(subroutine, arguments, _, origin):
                callee, given = (
                    self._unit.subroutine(subroutine),
                    dict(zip(subroutine.parameters, arguments, strict=True)),
                )
                is_array = {thing: isinstance(thing, Buffer) and not thing.is_variable for thing in callee.parameters}
                texts = (
                    self._scalars.address(given[t]) if array else show(given[t]).code for t, array in is_array.items()
                )
                yield f"{callee.name}({', '.join(texts)});{self._where(origin)}"
            case Poll(work):
                self._needs_fuel = self._unit.polls = True
                yield from (f"if (pj_poll(arena, &fuel, {show(work).code}))", "  return arena->failed;")
            case Prefetch(start, count):
                each = start.dtype.itemsize
                length = count.value * each if count.op == "const" else f"{show(count).at(UNARY)} * {each}"
                helper = "pj_prefetch_apart" if self._is_beside_call and count.op != "const" else "pj_prefetch"
                yield f"{helper}({self._scalars.address(start)}, {length});"
            case Break():
                yield "break;"
            case For(mode="vector"):
                yield from self._block(statement.body, vector=VectorPrinter(statement, self._scalars, self._unit.types))
            case For(mode="batch"):
                yield lookups.batch(statement, self._scalars) + self._where(tree.assignments(statement.body)[0].origin)
            case For(mode="threads"):
                yield from self._threads(statement)
            case For():
                yield from self._loop(statement)
            case Kernel():
                yield from self._kernel(statement)

    def _branch(self, branch: If, vector: VectorPrinter | None) -> Iterator[str]:
        first = branch.body or branch.otherwise
        head = f"if ({self._scalars.test(branch.condition, holds=bool(branch.body)).code})"
        lines = indented(self._block(first, vector=vector))
        if branch.body and branch.otherwise:
            yield from (f"{head} {{", *lines, "} else {", *indented(self._block(branch.otherwise, vector=vector)), "}")
        elif len(lines) == 1 and len(first) == 1 and not tree.declared_buffers(first):
            yield from (head, *lines)
        else:
            yield from (f"{head} {{", *lines, "}")

    def _declare(self, declare: Declare) -> Iterator[str]:
        buffer, name = declare.buffer, self._unit.name_of(declare.buffer)
        kind = spelling.scalar_type(buffer.dtype)
        match declare.memory:
            case Part(start):
                address = self._scalars.address(start)
                yield f"{kind} *{name} = {'' if buffer.role == 'bytes' else f'({kind} *)'}{address};"
            case Reserved(block, count):
                reserve = "pj_reserve_result" if buffer.role == "output" else "pj_reserve"
                yield f"{kind} *{name} = {reserve}(arena, {block}, {self._scalars.print(count).code});"
                yield from (f"if (!{name})", "  return PJ_NO_MEMORY;")
            case None if declare.fill:
                yield self._vectors(buffer, declare.fill)
            case None:
                yield f"{kind} {name}[{max(sizes.product(buffer.shape).constant or 0, 1)}];"
        if self._unit.sanitized and declare.memory and buffer.role not in ("bytes", "growable"):
            used = sizes.product(sizes.maximum(extent, 0) for extent in buffer.shape) * buffer.dtype.itemsize
            yield f"pj_fence({name}, {self._scalars.size(used).code});"

    def _vectors(self, buffer: Buffer, fill: Expr) -> str:
        *outer, lanes = (int(extent.constant or 0) for extent in buffer.shape)
        kind, value = self._unit.types.name(buffer.dtype, lanes), "{0}"
        if fill.value != 0 or math.copysign(1, fill.value) < 0:
            value = f"pj_splat_{kind}({-1 if fill.value is True else spelling.literal(fill.value, buffer.dtype)})"
            for extent in reversed(outer):
                value = f"{{{', '.join([value] * extent)}}}"
        return f"{kind} {self._unit.name_of(buffer)}{''.join(f'[{extent}]' for extent in outer)} = {value};"

    def _loop(self, loop: For) -> Iterator[str]:
        var, show = self._unit.name_of(loop.var), self._scalars.size
        step = f"{var}++" if loop.step == 1 else f"{var} += {show(loop.step).code}"
        test = f" {var} < {show(loop.stop).code}" if loop.stop != tree.FOREVER else ""
        if loop.note:
            yield comment(loop.note)
        if loop.mode in ("simd", "unrolled"):
            yield "#pragma omp simd" if loop.mode == "simd" else f"#pragma GCC unroll {loop.trips}"
        head = f"for (int64_t {var} = {show(loop.start).code};{test}; {step})"
        outside, self._has_loops = self._is_beside_call, True
        self._is_beside_call |= (
            any(isinstance(statement, tree.Invoke) for statement in loop.body) and loop.mode == "scalar"
        )
        body = list(self._block(loop.body))
        self._is_beside_call = outside
        self._unit.names.release(loop.var)
        is_simple = len(body) == 1 and not tree.declared_buffers(loop.body)
        is_one = len(loop.body) == 1 and (is_simple or bool(body and body[0].startswith("for ")))
        yield from [head, *indented(body)] if is_one else [f"{head} {{", *indented(body), "}"]

    def _threads(self, loop: For) -> Iterator[str]:
        """The body becomes a function of its own, which is called in a parallel region or without one."""
        var = self._unit.name_of(loop.var)
        part = Function(self._unit, self._unit.names.get(loop, f"{self.name}_part"), loop.body)
        self._helpers += part.definitions(comment(f"One part of {self.name}."), attribute="PJ_NOINLINE ")
        parts, threads, code = self._scalars.size(loop.stop).code, self._name(THREADS), self._call(part, {})
        yield from run_parts(code, var, parts, threads, fails=part.fails, polls=tree.holds(loop.body, Poll))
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
        vector = self.place(lane).removesuffix("[0]")
        if value.dtype == BOOL and value.value == "bitwise_or":
            return call(f"pj_any_{kind}", vector)
        folded = call(f"pj_fold_{HELPERS.get(value.value, value.value)}_{kind}", vector)
        return infix("not_equal", folded, self.size(sizes.ZERO)) if value.dtype == BOOL else folded


def _initialised(block: Block) -> set[Buffer]:
    """The variables whose first mention in this block is an assignment to them."""
    found: set[Buffer] = set()
    seen: set[Buffer] = set()
    for statement in block:
        if isinstance(statement, Assign) and not statement.combine:
            buffer = statement.target.buffer
            if buffer.is_variable and buffer not in seen and buffer not in statement.value.buffers:
                found.add(buffer)
        seen |= tree.used_buffers([statement])
    return found
