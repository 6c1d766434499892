"""The Python function that runs one variant: guards, new outputs, one crossing into C, and the result."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from polyjit.codegen import Code
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ir.graph import Node
from polyjit.ir.interface import Interface
from polyjit.ir.origin import Failure, Origin
from polyjit.runtime import arena as arenas
from polyjit.runtime import callback
from polyjit.runtime.arena import Arena
from polyjit.runtime.executable import Executable, Library
from polyjit.runtime.guards import MISS, Script

MISMATCH, NO_MEMORY, RAISED = -1, -2, 1 << 30  # as in pj_runtime.h

Call = Callable[[tuple[Any, ...], dict[str, Any]], Any]


@dataclass(frozen=True, eq=False)
class Bound:
    call: Call  # gives `MISS`, having done nothing, unless the guards admit the call
    admits: Call  # gives whether they do, and runs nothing


def bind(executable: Executable, library: Library, interface: Interface, outputs: Sequence[Node]) -> Bound:
    _check_array_layout()
    code = executable.code
    types = ["intptr_t" if parameter.is_array else parameter.c_type for parameter in code.parameters]
    entry = library.function("pj_entry", "int", ["intptr_t", *types])

    call = Script(interface.steps)
    call.namespace.update(entry=entry, library=library, pool=arenas.pool, Arena=Arena, empty=np.empty)
    call.guard_all(interface.steps)
    call.missing_on_error()

    probe = call.copy()
    probe.outputs = dict.fromkeys(range(len(outputs)), "None")
    verdict = f"entry({', '.join(['0', *_arguments(probe, code)])}) == 0"  # without an arena it only checks
    probe.lines.append(f"return {verdict}")
    probe.namespace["MISS"] = False
    return Bound(_call(call, executable, interface, outputs), probe.function("guards"))


def _arguments(script: Script, code: Code) -> list[str]:
    converters = ["id" if p.is_array else "int" if p.c_type == "uint8_t" else "" for p in code.parameters]
    return [f"{convert}({script.term(p.value)})" for convert, p in zip(converters, code.parameters, strict=True)]


def _call(script: Script, executable: Executable, interface: Interface, outputs: Sequence[Node]) -> Call:
    code, in_arena = executable.code, executable.output_blocks

    def shape(node: Node) -> str:
        return f"({''.join(f'{script.term(extent)}, ' for extent in node.shape)})"

    for position, node in enumerate(outputs):
        if position not in in_arena:
            script.outputs[position] = script.assign(position, f"empty({shape(node)}, {script.constant(node.dtype)})")
    run = [f"status = entry({', '.join(['arena.address', *_arguments(script, code)])})"]
    if executable.calls:
        slot = f"{script.constant(callback.running)}[arena.address]"
        run = [f"{slot} = {script.constant(executable.calls)}, {{}}", f"try: {run[0]}", f"finally: del {slot}"]
    script.lines += [
        "try: arena = pool.pop()",
        "except IndexError: arena = Arena()",
        *run,
        f"if status: return {script.constant(_failure)}(status, arena, {script.constant(executable.failures)})",
    ]
    for symbol, position in interface.reported:
        script.assign(symbol, f"int({script.outputs[position]})")
    for position, block in in_arena.items():
        node = outputs[position]
        taken = f"{script.constant(_copy_out)}(arena, {block}, {shape(node)}, {script.constant(node.dtype)})"
        script.outputs[position] = script.assign(position, taken)
    script.lines.append("pool.append(arena)")
    result = script.term(interface.result)
    script.lines.append(f"return {result}")
    return script.function("call")


def _failure(status: int, arena: Arena, failures: Sequence[tuple[Failure, Origin]]) -> Any:
    values = list(arena.state.values)
    arenas.pool.append(arena)
    if status == MISMATCH:
        return MISS
    if status == NO_MEMORY:
        raise MemoryError("unable to allocate the temporaries of a compiled function")
    if status == RAISED:
        callback.raise_saved()
    failure, origin = failures[status - 1]
    message = failure.message.format(*values)
    callback.raise_at(origin, failure.error(f"{message} ({origin.file}:{origin.line})".lstrip()))


def _copy_out(arena: Arena, block: int, shape: tuple[int, ...], dtype: DType) -> np.ndarray[Any, Any]:
    result = np.empty(shape, dtype)
    ctypes.memmove(result.ctypes.data, arena.state.blocks[block].memory, result.nbytes)
    return result


class _Header(ctypes.Structure):
    """`pj_array`."""

    _fields_ = (
        ("object", ctypes.c_char * object.__basicsize__),
        ("data", ctypes.c_void_p),
        ("ndim", ctypes.c_int),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.POINTER(ctypes.c_ssize_t)),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


@cache
def _check_array_layout() -> None:
    sample = np.zeros((3, 5, 2))[::-1]
    header = _Header.from_address(id(sample))
    seen = (header.data, header.ndim, header.dtype, header.flags)
    if (
        seen != (sample.ctypes.data, 3, id(sample.dtype), sample.flags.num)
        or tuple(header.strides[:3]) != sample.strides
    ):
        raise Unsupported("this build of Python or NumPy lays out its arrays in a way that polyjit does not know")
