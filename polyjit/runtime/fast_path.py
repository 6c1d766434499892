"""The call of a hot variant, as a program for the interpreter in fast_path.c.

The function that `call.py` generates spends over a microsecond on guards, outputs and the crossing into C, which is
more than NumPy takes for a small operation. This does the same steps in a third of that. It may decline any call, such
as one whose sizes overflow, and the generated function then takes it.

A function in which nothing was compiled gets a program too, which only checks the guards and calls it.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core.multiarray import _ARRAY_API

from polyjit.codegen.entry import OBJECT_LAYOUT
from polyjit.errors import NeedsPython, Unsupported
from polyjit.ir import abi, sizes
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Constant, Define, Guard, Interface, Output, Source, Term
from polyjit.ir.origin import Kept, Objects
from polyjit.ir.sizes import Atom, Size, Symbol
from polyjit.runtime import arena as arenas
from polyjit.runtime import cache, call, callback
from polyjit.runtime.executable import Executable, Library, LibraryCall, ffi
from polyjit.runtime.toolchain import Toolchain

_HEADER = "pj_fast_path.h"
_Header = abi.struct("pj_fast_header", _HEADER)
_EMPTY = 184  # the place of `PyArray_Empty` in the table of NumPy's C API
_ARGS, _KWARGS, _NO_KEYWORDS = Source("args"), Source("kwargs"), dict[str, object]()
_COMPOUNDS = {"min": "MINIMUM", "max": "MAXIMUM", "div": "QUOTIENT", "mod": "REMAINDER"}
_SIGNS = {"zero": ["ZERO"], "nonzero": ["NEGATIVE", "POSITIVE"], "nonnegative": ["ZERO", "POSITIVE"]}


@functools.cache
def _word(name: str) -> int:
    return abi.constant(f"PJ_{name}", _HEADER)


class _Inexpressible(Exception):
    """The instructions cannot do what this variant needs."""


class Program:
    """The instructions and constants for one variant, and the record of the calls that they have run."""

    def __init__(self, code: list[int], constants: list[object], library: Library | None) -> None:
        words = np.array([0] * (ctypes.sizeof(_Header) // 8) + code, np.int64)
        self._header = _Header.from_buffer(words.data)
        self._header.entry = library and int(ffi.cast(ffi.typeof("intptr_t"), call.entry_of(library)))
        self._header.empty = _numpy_function(_EMPTY)
        self.parts = (words, *constants, library)

    @property
    def calls(self) -> int:
        return int(self._header.calls)

    @property
    def seconds(self) -> float:
        return float(self._header.nanoseconds * 1e-9)


def assemble(executable: Executable, library: Library, interface: Interface, outputs: Sequence[Node]) -> Program | None:
    """None for a variant that stores to the caller's objects."""
    if any(failure.routine and failure.routine.objects for failure, _ in executable.failures):
        return None
    with contextlib.suppress(_Inexpressible):
        assembler = _Assembler(interface.steps)
        assembler.add_call(executable, interface, outputs)
        return Program(assembler.code, assembler.constants, library)
    return None


def assemble_idle(steps: Sequence[Guard | Define], most_bulk: Term, plain: Callable[..., object]) -> Program | None:
    """Calls the plain function where the guards hold, and the sizes and ints among the arguments are small enough."""
    with contextlib.suppress(_Inexpressible):
        assembler = _Assembler(steps)
        assembler.add_plain_call(most_bulk, plain)
        return Program(assembler.code, assembler.constants, None)
    return None


def function(programs: Sequence[Program], otherwise: Callable[..., Any], toolchain: Toolchain) -> Callable[..., Any]:
    """Gives each call to the first of the programs that admits it."""
    if not programs or (make := _interpreter(toolchain)) is None:
        return otherwise
    return make((otherwise, _NO_KEYWORDS, *(program.parts for program in programs)))


@functools.cache
def _interpreter(toolchain: Toolchain) -> Callable[[object], Callable[..., Any]] | None:
    source = OBJECT_LAYOUT + Path(__file__).with_suffix(".c").read_text(encoding="utf-8")
    # Where indirect branches are not predicted, as in many virtual machines, each jump by a table takes 10 ns.
    toolchain = replace(toolchain, flags=(*toolchain.flags, "-fno-jump-tables"))
    try:
        library, _ = cache.load(ctypes.PyDLL, source, toolchain)
    except (Unsupported, RuntimeError, OSError):  # the disk has filled, say, which must not stop a running program
        return None
    return ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("pj_fast_function", library))


def _numpy_function(number: int) -> int:
    kind = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p)
    return int(kind(("PyCapsule_GetPointer", ctypes.pythonapi))(_ARRAY_API, None)[number])


def _on_failure(executable: Executable, status: int, arena: arenas.Arena) -> None:
    kept = callback.running.pop(arena.address)[1] if executable.calls else {}
    with contextlib.suppress(NeedsPython):  # nothing has changed, so the slow path can find that out again
        call.failure(status, arena, executable.failures, kept)


def _begin(
    calls: Sequence[LibraryCall], needy: Sequence[Objects], arena: arenas.Arena, locks: Any, *objects: Any
) -> Kept:
    """For a variant that calls back into Python."""
    callback.running[arena.address] = calls, (kept := dict(zip(needy, objects, strict=True)) if needy else {}), locks
    return kept


def _as_tuple(*items: object) -> tuple[object, ...]:
    return items


class _Assembler:
    """Each method that emits a value gives its operand."""

    def __init__(self, steps: Sequence[Guard | Define]) -> None:
        """It starts with the guards."""
        self.code: list[int] = []
        self.constants: list[object] = []
        self._definitions = {step.symbol: step.value for step in steps if isinstance(step, Define)}
        self._objects: dict[Term, int] = {_ARGS: 0, _KWARGS: 1}
        self._integers: dict[Size, int] = {}
        self._extents: dict[Term, int] = {}  # each `x.shape[k]`, read from the array's header
        self._given = {"object": 2, "integer": 0}
        for step in steps:
            if isinstance(step, Guard):
                self._guard(step)

    def add_plain_call(self, most_bulk: Term, plain: Callable[..., object]) -> None:
        most = self._give("integer", "UNBOX", self._object(most_bulk))
        self._emit("IS_SMALL", self._constant(np.ndarray), self._constant(int), most)
        self._emit("PASS_ON", self._constant(plain))

    def add_call(self, executable: Executable, interface: Interface, outputs: Sequence[Node]) -> None:
        entry, in_arena = executable.code.entry, executable.output_blocks
        for position, node in enumerate(outputs):
            if position not in in_arena:
                shape = self._counted([self._integer(extent) for extent in node.shape])
                self._objects[Output(position)] = self._give("object", "EMPTY", self._constant(node.dtype), *shape)
        arrays = [self._object(term) for term in entry.inputs + entry.outputs]
        numbers = [self._number(*number) for number in entry.numbers]
        locks = [] if interface.locks is None else [self._object(interface.locks)]
        needy = list(dict.fromkeys(each.routine.objects for each in executable.calls if each.routine.objects))
        objects = [self._apply(_as_tuple, *map(self._object, each.terms)) for each in needy]
        arena = self._apply(arenas.pool.pop)  # if there is none, the slow path makes one
        self._emit("COMMIT")
        arrays.append(self._give("object", "ATTRIBUTE", arena, self._constant("array")))
        if executable.calls:
            begin = functools.partial(_begin, executable.calls, needy)
            kept = self._apply(begin, arena, *(locks or [self._constant(None)]), *objects)
        for lock in locks:
            self._apply(operator.methodcaller("acquire"), lock)
        status = self._give("integer", "ENTER", *self._counted(arrays), *self._counted(numbers))
        for lock in locks:
            self._apply(operator.methodcaller("release"), lock)
        self._emit("ON_FAILURE", status, self._constant(functools.partial(_on_failure, executable)), arena)
        if executable.calls:
            self._apply(callback.running.pop, self._give("object", "ATTRIBUTE", arena, self._constant("address")))
        for symbol, position in interface.reported:
            self._objects[symbol.size] = self._apply(int, self._objects[Output(position)])
        for position, block in in_arena.items():
            node = outputs[position]
            shape_tuple = self._apply(_as_tuple, *map(self._object, node.shape))
            operands = arena, self._constant(block), shape_tuple, self._constant(node.dtype)
            self._objects[Output(position)] = self._apply(arenas.Arena.take, *operands)
        for position in (each.output for each in executable.calls if each.output is not None):
            output = Output(position)
            self._objects[output] = self._apply(dict.get, kept, self._constant(position), self._objects[output])
        self._apply(arenas.pool.append, arena)
        self._emit("RETURN", self._object(interface.result))

    def _guard(self, guard: Guard) -> None:
        test, expected = guard.test, guard.expected
        if test in _SIGNS:
            assert isinstance(guard.subject, Size)
            return self._emit("SIGN", self._integer(guard.subject), sum(map(_word, _SIGNS[test])))
        subject = self._object(guard.subject)
        match test:
            case "is":
                self._emit("IS", subject, self._constant(expected))
            case "type":
                self._emit("TYPE_IS", subject, self._constant(expected))
            case "array":
                kind, dtype, rank = expected
                if kind not in (np.ndarray, np.memmap):  # another class may have a `shape` of its own
                    raise _Inexpressible
                self._guard(Guard("type", guard.subject, kind))
                self._emit("ARRAY", subject, self._constant(dtype), rank)
                if isinstance(guard.subject, Source):
                    for axis in range(rank):
                        extent = guard.subject.attribute("shape").item(axis)
                        self._extents[extent] = self._give("integer", "EXTENT", subject, axis)
            case "has":
                self._emit("HAS", subject, self._constant(expected.example), self._constant(expected.holds))
            case "length" if guard.subject == _ARGS:
                first = self._give("object", "ARGUMENTS", expected, count=expected)
                self._objects |= {_ARGS.item(k): first + k for k in range(expected)}
            case "length":
                self._emit("LENGTH", subject, expected)
            case "keys" if guard.subject == _KWARGS and not expected:
                self._emit("IS", subject, self._constant(_NO_KEYWORDS))
            case "keys":
                self._emit("IS_FALSE", self._apply(operator.ne, self._apply(tuple, subject), self._constant(expected)))
            case "equals":
                self._emit("IS_FALSE", self._apply(operator.ne, subject, self._constant(expected)))
            case "lacks":
                self._emit("IS_FALSE", self._apply(operator.contains, subject, self._constant(expected)))
            case _:
                raise _Inexpressible

    def _number(self, kind: str, term: Term) -> int:
        if isinstance(term, Size) and term.symbol and kind == "int64_t":
            return self._integer(term)
        value = self._apply(int, self._object(term)) if kind == "uint8_t" else self._object(term)
        return self._give("integer", "BITS", value, kind in ("float", "double"))

    def _object(self, term: Term) -> int:
        if term not in self._objects:
            self._objects[term] = self._new_object(term)
        return self._objects[term]

    def _new_object(self, term: Term) -> int:
        if term in self._extents:
            return self._give("object", "BOX", self._extents[term])
        match term:
            case Constant(value):
                return self._constant(value)
            case Apply(function, args):
                return self._apply(function, *map(self._object, args))
            case Source("result", parent) if parent:
                return self._object(parent)
            case Source("item" | "attribute" as step, parent, key) if parent:
                return self._give("object", step.upper(), self._object(parent), self._constant(key))
        assert isinstance(term, Size)
        if term.constant is not None:
            return self._constant(term.constant)
        if term.symbol:
            return self._object(self._definitions[term.symbol])
        # In Python's own ints, because a result may be of any size, and it is too late to decline the call.
        names = {symbol: f"s{k}" for k, symbol in enumerate(term.symbols)}
        formula = eval(f"lambda {', '.join(names.values())}: {sizes.python_text(term, names.__getitem__, safe=True)}")
        return self._apply(formula, *(self._object(symbol.size) for symbol in names))

    def _integer(self, value: Size) -> int:
        if value not in self._integers:
            match value.terms:
                case [((atom,), 1)]:
                    self._integers[value] = self._atom(atom)
                case terms:
                    words = [word for monomial, factor in terms for word in self._term(monomial, factor)]
                    self._integers[value] = self._give("integer", "POLYNOMIAL", len(terms), *words)
        return self._integers[value]

    def _term(self, monomial: Sequence[Atom], factor: int) -> list[int]:
        if factor.bit_length() > 126:
            raise _Inexpressible
        low = (factor + 2**63) % 2**64 - 2**63  # its bits, as a signed word
        return [factor >> 64, low, len(monomial), *(self._integer(atom.size) for atom in monomial)]

    def _atom(self, atom: Atom) -> int:
        if not isinstance(atom, Symbol):
            return self._give("integer", _COMPOUNDS[atom.kind], self._integer(atom.left), self._integer(atom.right))
        definition = self._definitions[atom]
        if isinstance(definition, Size):
            return self._integer(definition)
        if definition in self._extents:
            return self._extents[definition]
        return self._give("integer", "UNBOX", self._object(definition))

    def _apply(self, function: Callable[..., object], *operands: int) -> int:
        return self._give("object", "APPLY", self._constant(function), *self._counted(operands))

    def _constant(self, value: object) -> int:
        self.constants.append(value)
        return -len(self.constants)

    def _counted(self, operands: Sequence[int]) -> list[int]:
        if len(operands) > _word("MAX_OPERANDS"):
            raise _Inexpressible
        return [len(operands), *operands]

    def _give(self, kind: str, instruction: str, *operands: int, count: int = 1) -> int:
        register = self._given[kind]
        self._given[kind] += count
        if self._given[kind] + 2 > _word("MAX_REGISTERS"):  # a failure takes two more
            raise _Inexpressible
        self._emit(instruction, *operands)
        return register

    def _emit(self, instruction: str, *operands: int) -> None:
        self.code += [_word(instruction), *operands]
