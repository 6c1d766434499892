"""A program as C files that need no Python."""

from __future__ import annotations

import ctypes.util
import itertools
import os
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from polyjit.capture import Captured
from polyjit.codegen import spelling
from polyjit.codegen.functions import Thing, c_type
from polyjit.codegen.lines import braced, folded, indented
from polyjit.codegen.scalar import ScalarPrinter
from polyjit.errors import CompileError, Unsupported
from polyjit.ir import sizes, tree
from polyjit.ir.encoding import PLAIN
from polyjit.ir.expr import Buffer
from polyjit.ir.graph import walk
from polyjit.ir.names import Names
from polyjit.ir.sizes import Shape, Symbol, size
from polyjit.ir.target import Target
from polyjit.ir.tree import THREADS, Declare, Let, Reserved
from polyjit.pipeline import Compiled
from polyjit.report import assumptions
from polyjit.report.conditions import Wording, on_values
from polyjit.runtime.compiler import INCLUDE_DIR
from polyjit.version import VERSION

_FLAGS = "-O2 -march=native -fopenmp -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno"
_CPP_KEYWORDS = ("class", "delete", "new", "operator", "private", "public", "template", "this", "using", "virtual")
_PRAGMAS = """\
/* NumPy's arithmetic, as far as a pragma can ask for it. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("wrapv", "no-strict-aliasing", "fp-contract=off")
#pragma GCC optimize("no-tree-loop-if-convert", "no-tree-sink") /* GCC 12 gets some masked loads wrong */
#pragma GCC optimize("no-delete-null-pointer-checks") /* and takes some addresses that it made itself for null */
#endif
/* OpenMP is optional, and so is a CPU with vectors this wide. */
#ifndef _OPENMP
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif
#pragma GCC diagnostic ignored "-Wpsabi"
"""


def export(captured: Captured, compiled: Compiled, target: Target, directory: Path) -> tuple[Path, ...]:
    if reason := _obstacle(captured, compiled):
        raise CompileError(f"cannot export `{captured.graph.name}`: {reason}")
    try:
        entry = _Entry(captured, compiled)
    except Unsupported as error:
        raise CompileError(f"cannot export `{captured.graph.name}`: {error.reason}") from None
    files = {f"{entry.name}.c": entry.source(target), f"{entry.name}.h": entry.header()}
    pending = [files[f"{entry.name}.c"]]
    while pending:
        for name in re.findall(r'^#include "(pj_\w+\.h)"', pending.pop(), re.MULTILINE):
            if name not in files:
                files[name] = (INCLUDE_DIR / name).read_text(encoding="utf-8")
                pending.append(files[name])
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8")
    return tuple(directory / name for name in files)


def _obstacle(captured: Captured, compiled: Compiled) -> str | None:
    arrays = captured.interface.arrays
    calls = [statement for statement in tree.walk(compiled.plan.procedure.body) if isinstance(statement, tree.Call)]
    if calls := [call for call in calls if call.routine.needs_library]:
        places = (f"{call.routine.name} at {call.origin.file}:{call.origin.line}" for call in calls)
        return f"it has library calls, which need NumPy ({', '.join(dict.fromkeys(places))})"
    if any(node.routine and node.routine.is_effect for node in walk(captured.graph.nodes)):
        return "it draws from a generator of NumPy's or Python's. Those of `polyjit.random` can be exported"
    if compiled.plan.output_blocks or captured.interface.reported:
        return "the size of a result comes from the data, so a caller could not allocate it"
    if any(array.encoding != PLAIN for array in arrays):
        return "an argument is byte-swapped or unaligned, which C arrays are not. Inspect it with ordinary arrays"
    if any(array.flat for array in arrays) or len({array.input for array in arrays}) < len(arrays):
        return "it writes to arguments that overlap. Inspect it with separate arrays"
    return None


def _entry_name(function: str) -> str:
    """A `select` or a `gamma` would clash with the system's headers, and replace the C library's own when linked."""
    name = spelling.identifier(function)
    libm = ctypes.CDLL(ctypes.util.find_library("m"))  # which finds libc's symbols too
    return f"{name}_" if name in _CPP_KEYWORDS or hasattr(libm, name) else name


class _Entry:
    """The entry point, and the function that gives the size of its scratch memory."""

    def __init__(self, captured: Captured, compiled: Compiled) -> None:
        assert compiled.code.outline
        self._interface, self._code, self._outline = captured.interface, compiled.code, compiled.code.outline
        self._procedure = procedure = compiled.plan.procedure
        self.name = _entry_name(procedure.name)
        self._prefix = self.name.upper()
        own = (self.name, f"{self.name}_scratch_bytes", self._outline.driver, "scratch", "scratch_bytes", "needed")
        self._names = Names([*spelling.RESERVED, *_CPP_KEYWORDS, *own])
        self._printer = ScalarPrinter(self._name)

        self._arrays = [*procedure.inputs, *procedure.outputs]
        extents = sizes.symbols_of(extent for buffer in self._arrays for extent in buffer.shape)
        strides = sizes.symbols_of(stride for buffer in procedure.inputs for stride in buffer.strides) - extents
        symbols = extents.union(strides, (a for a in self._outline.arguments if isinstance(a, Symbol))) - {THREADS}
        symbols |= sizes.symbols_of(
            [value for value, _ in assumptions.size_guards(captured) if value.symbols & symbols]
        )
        self._sizes, self._strides = sizes.in_order(symbols - strides), sizes.in_order(strides)
        self._parameters: list[Thing] = [*self._arrays, *self._sizes, *self._strides]
        for thing in self._parameters:
            self._name(thing)
        self._wording = Wording(self._interface, list(map(self._name, procedure.outputs)))
        numbers = {scalar.source: self._name(procedure.inputs[scalar.input]) for scalar in self._interface.scalars}
        named = {symbol: self._name(symbol) for symbol in (*self._sizes, *self._strides)}
        self._assumptions = assumptions.Assumptions(captured, named, numbers).all()

    def _name(self, thing: Thing) -> str:
        return self._names.get(thing, self._outline.names.get(thing) or spelling.identifier(thing.name))

    def _declared(self, thing: Thing) -> str:
        if isinstance(thing, Symbol) or thing.is_variable:
            return f"{c_type(thing)} {self._name(thing)}"
        return f"{'const ' * (not self._is_written(thing))}{c_type(thing)} *{self._name(thing)}"

    def _is_written(self, buffer: Buffer) -> bool:
        return buffer.role == "output" or buffer in tree.written_buffers(self._procedure.body)

    def _prototype(self) -> str:
        parameters = [*map(self._declared, self._parameters), "void *scratch", "int64_t scratch_bytes"]
        return folded(f"int {self.name}({', '.join(parameters)})")

    def _scratch_prototype(self) -> str:
        return folded(f"int64_t {self.name}_scratch_bytes({', '.join(map(self._declared, self._sizes)) or 'void'})")

    def header(self) -> str:
        about = [
            f"{self.name}, exported by polyjit {VERSION}. Compile it with GCC or Clang, and link with -lm:",
            "",
            f"  cc {_FLAGS} -c {self.name}.c",
            "",
            "-march=native and -fopenmp are optional. Never use -ffast-math.",
        ]
        return "\n".join(
            [
                _comment(about),
                f"#ifndef {self._prefix}_H_INCLUDED\n#define {self._prefix}_H_INCLUDED\n",
                "#include <stdint.h>\n",
                '#ifdef __cplusplus\nextern "C" {\n#endif\n',
                "\n".join(["enum {", *indented(self._statuses()), "};\n"]),
                _comment(["How much scratch memory a call with these sizes needs, on the present number of threads."]),
                f"{self._scratch_prototype()};\n",
                _comment(list(self._documentation())),
                f"{self._prototype()};\n",
                "#ifdef __cplusplus\n}\n#endif\n",
                "#endif\n",
            ]
        )

    def _statuses(self) -> Iterator[str]:
        yield f"{self._prefix}_OK = 0,"
        yield f"{self._prefix}_BAD_SIZES = -1, /* the arguments break a condition below; nothing was written */"
        yield f"{self._prefix}_NO_MEMORY = -2, /* the scratch is too small, or an allocation failed */"
        for number, check in enumerate(self._code.checks, 1):
            place = f"{os.path.basename(check.origin.file)}:{check.origin.line}"
            text = f"{check.failure.error.__name__} at {place}: {check.failure.message.format(*'XY')}"
            yield f"{self._prefix}_ERROR_{number} = {number}, {_comment([text])}"

    def _documentation(self) -> Iterator[str]:
        yield f"Returns {self._prefix}_OK, or another of the codes above."
        yield "Several threads may call it at once, each with its own scratch."
        yield ""
        rows = [(self._name(buffer), self._about(buffer)) for buffer in self._arrays]
        rows += [(self._name(symbol), self._wording.term(size(symbol))) for symbol in self._sizes]
        rows += [(self._name(symbol), "a stride, in elements") for symbol in self._strides]
        rows.append(("scratch", "`scratch_bytes` of memory for temporaries, or NULL to have them allocated"))
        width = max(len(name) for name, _ in rows)
        yield from (f"  {name:{width}}  {text}" for name, text in rows)
        yield ""
        yield from textwrap.wrap(f"In Python, the result is {self._wording.term(self._interface.result)}.", 110)
        apart = ["no array that is written overlaps itself or another"] * bool(self._overlaps())
        if checked := [*(assumption.words for assumption in self._assumptions), *apart]:
            yield from ("", "It checks that:", *(f"  {condition}" for condition in checked))
        if assumed := on_values(self._interface):
            yield from ("", "It assumes that:", *(f"  {condition}" for condition in assumed))

    def _about(self, buffer: Buffer) -> str:
        role = "output" if buffer.role == "output" else "input, updated" if self._is_written(buffer) else "input"
        if buffer.shape:
            shape, strides = (", ".join(self._printed(part)) for part in (buffer.shape, buffer.strides))
            role += f", shape ({shape}), strides ({strides})"
        passed = {scalar.input: self._wording.term(scalar.source) for scalar in self._interface.scalars}
        for array in self._interface.arrays:
            transposed = list(array.order) != sorted(array.order)
            passed[array.input] = self._wording.term(array.source) + f".transpose{array.order}" * transposed
            if array.dtype != self._arrays[array.input].dtype:
                passed[array.input] += f", which is {array.dtype}"
        source = passed.get(self._arrays.index(buffer), self._name(buffer))
        return role if source == self._name(buffer) else f"{role}: {source}"

    def source(self, target: Target) -> str:
        code = self._code
        start = [
            f"/* Exported by polyjit {VERSION}. See {self.name}.h. */\n",
            _PRAGMAS,
            "#ifndef _DEFAULT_SOURCE\n#define _DEFAULT_SOURCE\n#endif",
            f"#define PJ_VECTOR_BYTES {target.vector_bytes}",
            f'#include "{self.name}.h"\n',
        ]
        kernels = [function.c for function in code.functions]
        prelude = code.prelude + '#include "pj_export.h"\n'
        return "\n".join([*start, prelude, *kernels, code.driver, self._scratch_function(), self._function()])

    def _scratch_function(self) -> str:
        """The driver begins by laying out its scratch. This does the same, and stops there."""
        body = self._procedure.body
        lets = [s for s in itertools.takewhile(lambda s: not _is_scratch(s), body) if isinstance(s, Let)]
        totals = [total for statement in body if _is_scratch(statement) for total in tree.expressions(statement)]
        values = [*(let.value for let in lets), *totals] if totals else []
        used = frozenset().union(*(value.symbols for value in values))
        lines = [f"(void){self._name(symbol)};" for symbol in self._sizes if symbol not in used]
        lines += [f"int64_t {self._name(THREADS)} = pj_threads();"] * (THREADS in used)
        lines += [f"int64_t {self._name(s.symbol)} = {self._printer.print(s.value).code};" for s in lets if totals]
        lines.append(f"return {self._printer.print(totals[0]).code} + 2 * PJ_ALIGNMENT;" if totals else "return 0;")
        return braced(self._scratch_prototype(), lines)

    def _overlaps(self) -> list[str]:
        """Tests, of which one holds if a write would show in another array, or at another place in the same."""

        def elements(buffer: Buffer) -> str:
            shape, strides = self._printed(buffer.shape), self._printed(buffer.strides)
            return assumptions.elements(self._name(buffer), buffer.dtype.itemsize, shape, strides)

        arrays = [buffer for buffer in self._arrays if not buffer.is_variable]
        pairs = (pair for pair in itertools.combinations(arrays, 2) if any(map(self._is_written, pair)))
        updated = (buffer for buffer in arrays if buffer.role != "output" and self._is_written(buffer))
        return [
            *(f"pj_repeats_elements({elements(buffer)})" for buffer in updated),
            *(f"pj_share_memory({elements(a)}, {elements(b)})" for a, b in pairs),
        ]

    def _printed(self, values: Shape) -> list[str]:
        return [self._printer.size(value).code for value in values]

    def _function(self) -> str:
        driver = self._outline
        tests = [f"{self._name(symbol)} < 0" for symbol in self._sizes if symbol.lower == 0]
        tests += [f"!({assumption.c})" for assumption in self._assumptions]
        lines = [f"(void){self._name(thing)};" for thing in self._parameters if thing not in driver.arguments]
        for group in filter(None, (tests, self._overlaps())):
            lines += [folded(f"if ({' || '.join(group)})"), f"  return {self._prefix}_BAD_SIZES;"]
        args = ["pj_threads()" if thing is THREADS else self._name(thing) for thing in driver.arguments]
        if driver.fails:
            lines += [
                f"int64_t needed = {self.name}_scratch_bytes({', '.join(map(self._name, self._sizes))});",
                "if (scratch && scratch_bytes < needed)",
                f"  return {self._prefix}_NO_MEMORY;",
                "pj_arena arena = {0};",
                "if (scratch && needed)",
                "  arena.scratch = (pj_block){(char *)scratch + -(uintptr_t)scratch % PJ_ALIGNMENT, PJ_TOO_LARGE};",
                f"int status = {driver.driver}({', '.join(['&arena', *args])});",
                "if (scratch && needed)",
                "  arena.scratch.memory = NULL;",
                "pj_release_all(&arena);",
                "return status;",
            ]
        else:
            call = f"{driver.driver}({', '.join(args)});"
            lines += ["(void)scratch, (void)scratch_bytes;", call, f"return {self._prefix}_OK;"]
        return braced(self._prototype(), lines)


def _is_scratch(statement: tree.Statement) -> bool:
    return isinstance(statement, Declare) and isinstance(statement.memory, Reserved) and statement.memory.block == 0


def _comment(lines: list[str]) -> str:
    # Unlike the comments in kernels, these hold products, so only what would end or continue one is changed.
    safe = ["".join(c if c.isprintable() and c not in "\\?" else "_" for c in line) for line in lines]
    text = "\n".join(f"   {line}".rstrip() for line in safe).lstrip()
    return f"/* {text.replace('*/', '* /').replace('/*', '/ *')} */"
