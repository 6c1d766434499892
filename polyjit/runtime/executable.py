"""All that a call needs from the compiler's passes, and the library that is built from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

# cffi's C half, as in the modules that cffi generates. Its Python half needs 30 ms to set up a C parser.
import _cffi_backend

from polyjit.codegen import Code, Subroutines
from polyjit.ir.graph import Graph, walk
from polyjit.ir.origin import Failure, Origin, Routine
from polyjit.runtime import cache, loader, store
from polyjit.runtime.compiler import Toolchain
from polyjit.runtime.units import Build

UNIT_CHARACTERS = 4_000  # below this, several compilers and a separate link cost more than they save

ffi = _cffi_backend.FFI()


@dataclass(frozen=True, eq=False)
class LibraryCall:
    routine: Routine
    origin: Origin
    output: int | None = None  # the position of the output that is its result, if nothing else uses that


@dataclass(frozen=True, eq=False)
class Executable:
    """Small enough to keep on disk, so that a warm process needs neither the loop tree nor ISL."""

    code: Code
    failures: tuple[tuple[Failure, Origin], ...]  # for each of the code's checks
    calls: tuple[LibraryCall, ...]
    output_blocks: Mapping[int, int]

    @staticmethod
    def of(code: Code, output_blocks: Mapping[int, int], graph: Graph) -> Executable:
        failures = tuple((check.failure, check.origin) for check in code.checks)
        last = _last_calls(graph) if code.calls else {}
        calls = tuple(LibraryCall(call.routine, call.origin, last.get(call.routine)) for call in code.calls)
        return Executable(replace(code, checks=(), calls=(), outline=None), failures, calls, output_blocks)


def _last_calls(graph: Graph) -> dict[Routine, int]:
    """The routines that run once, only to give an output. The array that Python has made can be returned as it is."""
    nodes = list(walk(graph.nodes))
    uses = Counter([*graph.outputs, *(arg for node in nodes for arg in node.args), *(node.routine for node in nodes)])
    uses.update(last for node in nodes for region in node.regions for last in region.yields)
    return {
        node.routine: position
        for position, node in enumerate(graph.outputs)
        if node.routine and node.shape and uses[node] == uses[node.routine] == 1 and not node.routine.is_effect
    }


class Library:
    """Compiled code, which stays loaded for as long as this object lives."""

    def __init__(self, code: Code, toolchain: Toolchain, begun: Build | None = None) -> None:
        self._handle: Any
        with begun or Build(toolchain) as build:
            in_pieces = partial(build.library, code) if _is_large(code) else None
            self._handle, self.from_disk = cache.load(_dlopen, code.c, toolchain, in_pieces)

    def function(self, name: str, result: str, parameters: Sequence[str]) -> Any:
        return self._handle.load_function(ffi.typeof(f"{result}(*)({', '.join(parameters)})"), name)


def begin_subroutines(build: Build, subroutines: Subroutines) -> None:
    if sum(len(function.c) for function in subroutines.functions) >= UNIT_CHARACTERS:
        build.start_subroutines(subroutines)


def begin(build: Build, code: Code, toolchain: Toolchain) -> None:
    """Starts the compilers for a large program, so that Python can do something else before it asks for the library."""
    if _is_large(code) and not store.has(cache.key_of(code.c, toolchain)):
        build.start(code)


def _is_large(code: Code) -> bool:
    return len(code.definitions) > 1 and len(code.c) >= UNIT_CHARACTERS


def _dlopen(path: str) -> Any:
    return _cffi_backend.load_library(path, loader.FLAGS)
