"""All that a call needs from the compiler's passes, and the library that is built from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

# cffi's C half, as in the modules that cffi generates. Its Python half needs 30 ms to set up a C parser.
import _cffi_backend
import numpy as np

from polyjit.codegen import Code
from polyjit.ir.dtypes import DType
from polyjit.ir.origin import Failure, Origin, Routine
from polyjit.ir.tree import Call
from polyjit.runtime import cache, loader, units
from polyjit.runtime.compiler import Toolchain

UNIT_CHARACTERS = 6_000  # below this, several compilers and a separate link cost more than they save

ffi = _cffi_backend.FFI()


@dataclass(frozen=True, eq=False)
class LibraryCall:
    routine: Routine
    arrays: tuple[tuple[DType, int], ...]  # the dtype and rank of each operand, and last of the result
    origin: Origin

    @cached_property
    def read(self) -> Callable[[int, int], list[Any]]:
        """The operands, from the addresses of C's arrays of pointers and of extents."""
        by_value = [self.routine.by_value and not rank for _, rank in self.arrays[:-1]]
        items = (f"cast(t{k}, p[{k}])[0]" if is_number else self._array(k) for k, is_number in enumerate(by_value))
        return self._function("", f"return [{', '.join(items)}]")

    @cached_property
    def write(self) -> Callable[[int, int, Any], None]:
        """Stores the result."""
        return self._function("value", f"{self._array(len(self.arrays) - 1)}[...] = value")

    def _array(self, k: int) -> str:
        (dtype, rank), first = self.arrays[k], sum(rank for _, rank in self.arrays[:k])
        extents = [f"e[{first + axis}]" for axis in range(rank)]
        count = " * ".join([*extents, str(dtype.itemsize)])
        return f"ndarray(({''.join(f'{extent}, ' for extent in extents)}), d{k}, buffer(p[{k}], {count}))"

    def _function(self, parameter: str, body: str) -> Callable[..., Any]:
        """Straight-line code, as a call may be made in every iteration of a loop."""
        namespace: dict[str, Any] = {"cast": ffi.cast, "buffer": ffi.buffer, "ndarray": np.ndarray}
        namespace |= {"P": ffi.typeof("char **"), "E": ffi.typeof("int64_t *")}
        for k, (dtype, _) in enumerate(self.arrays):
            kind = {"b": "_Bool", "f": "float" if dtype.itemsize == 4 else "double"}.get(dtype.kind, f"{dtype.name}_t")
            namespace |= {f"d{k}": dtype, f"t{k}": ffi.typeof(f"{kind} *")}
        head = "p = cast(P, pointers)" + "; e = cast(E, extents)" * ("e[" in body)
        exec(f"def function(pointers, extents, {parameter}): {head}; {body}", namespace)
        function: Callable[..., Any] = namespace["function"]
        return function


@dataclass(frozen=True, eq=False)
class Executable:
    """Small enough to keep on disk, so that a warm process needs neither the loop tree nor ISL."""

    code: Code
    failures: tuple[tuple[Failure, Origin], ...]  # for each of the code's checks
    calls: tuple[LibraryCall, ...]
    output_blocks: Mapping[int, int]

    @staticmethod
    def of(code: Code, output_blocks: Mapping[int, int]) -> Executable:
        failures = tuple((check.failure, check.origin) for check in code.checks)
        calls = tuple(map(_library_call, code.calls))
        return Executable(replace(code, checks=(), calls=(), outline=None), failures, calls, output_blocks)


def _library_call(call: Call) -> LibraryCall:
    arrays = tuple((port.dtype, len(shape)) for port, shape in zip(call.ports, call.shapes, strict=True))
    return LibraryCall(call.routine, arrays, call.origin)


class Library:
    """Compiled code, which stays loaded for as long as this object lives."""

    def __init__(self, code: Code, toolchain: Toolchain) -> None:
        source = code.c
        is_large = len(code.definitions) > 1 and len(source) >= UNIT_CHARACTERS
        build = partial(units.build, code, toolchain) if is_large else None
        self._handle: Any
        self._handle, self.from_disk = cache.load(_dlopen, source, toolchain, build)

    def function(self, name: str, result: str, parameters: Sequence[str]) -> Any:
        return self._handle.load_function(ffi.typeof(f"{result}(*)({', '.join(parameters)})"), name)


def _dlopen(path: str) -> Any:
    return _cffi_backend.load_library(path, loader.FLAGS)
