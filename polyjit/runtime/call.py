"""The Python function that runs one variant: guards, new outputs, one crossing into C, and the result."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from _cffi_backend import FFI

from polyjit.codegen.entry import Entry, widened
from polyjit.errors import NeedsPython, NoMemoryToBegin, Unsupported
from polyjit.ir import abi
from polyjit.ir.graph import Node
from polyjit.ir.interface import Interface
from polyjit.ir.origin import STORES, Failure, Kept, Origin, Routine
from polyjit.runtime import arena as arenas
from polyjit.runtime import callback
from polyjit.runtime.arena import Arena
from polyjit.runtime.executable import Executable, Library
from polyjit.runtime.guards import MISS, Script

MISMATCH, NO_MEMORY, RAISED = map(abi.constant, ("PJ_MISMATCH", "PJ_NO_MEMORY", "PJ_RAISED"))
NOT_BEGUN = abi.constant("PJ_NOT_BEGUN")
HOT_CALLS = 2000  # after which the time that `fast_path` saves has paid for loading it
_FORMATS = {"double": "d", "int64_t": "q", "uint64_t": "Q"}

Call = Callable[[tuple[Any, ...], dict[str, Any]], Any]


@dataclass(frozen=True, eq=False)
class Bound:
    call: Call  # gives `MISS`, having done nothing, unless the guards admit the call
    admits: Call  # gives whether they do, and runs nothing


def bind(executable: Executable, library: Library, interface: Interface, outputs: Sequence[Node]) -> Bound:
    _check_array_layout()
    entry = executable.code.entry
    function = entry_of(library)
    fits = library.function("pj_fits", "int", ["intptr_t"])

    script = Script(interface.steps)
    script.namespace.update(entry=function, fits=fits, library=library, pool=arenas.pool, Arena=Arena, empty=np.empty)
    script.guard_all(interface.steps)
    script.missing_on_error()
    inputs = _tuple(map(script.term, entry.inputs))
    script.lines.append(f"if only_asks: return fits(id(arrays := {inputs}))")  # the name keeps the tuple alive
    _add_run(script, executable, interface, outputs)
    call = script.function("call", "only_asks=False")
    return Bound(call, lambda args, kwargs: call(args, kwargs, True) == 1)


def entry_of(library: Library) -> FFI.CData:
    function: FFI.CData = library.function("pj_entry", "int", ["intptr_t", "char *"])
    return function


def _crossing(script: Script, entry: Entry) -> list[str]:
    """The lines that take an arena and call the C."""
    arrays = _tuple([*map(script.term, entry.inputs + entry.outputs), "arena.array"])
    numbers = (f"int({script.term(term)})" if kind == "uint8_t" else script.term(term) for kind, term in entry.numbers)
    pack = struct.Struct("".join(_FORMATS[widened(kind)] for kind, _ in entry.numbers)).pack
    packed = f"{script.constant(pack)}({', '.join(numbers)})" if entry.numbers else 'b""'
    return [
        "try: arena = pool.pop()",
        "except IndexError: arena = Arena()",
        f"arrays = {arrays}",
        f"status = entry(id(arrays), {packed})",
    ]


def _tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _objects(script: Script, routines: Iterable[Routine]) -> str:
    """Code for a dict that gives these routines their objects."""
    needy = dict.fromkeys(routine.objects for routine in routines if routine.objects)
    return f"{{{', '.join(f'{script.constant(o)}: {_tuple(map(script.term, o.terms))}' for o in needy)}}}"


def _add_run(script: Script, executable: Executable, interface: Interface, outputs: Sequence[Node]) -> None:
    in_arena = executable.output_blocks

    def kind(node: Node) -> str:
        return f"{_tuple(map(script.term, node.shape))}, {script.constant(node.dtype)}"

    for position, node in enumerate(outputs):
        if position not in in_arena:
            script.outputs[position] = script.assign(position, f"empty({kind(node)})")
            refusal = f"except (MemoryError, ValueError): raise {script.constant(NoMemoryToBegin)}"
            script.lines[-1:] = f"try: {script.lines[-1]}", refusal
    *lines, run = _crossing(script, executable.code.entry)
    kept, before, after = "{}", [], []
    locks = "None" if interface.locks is None else script.term(interface.locks)
    if executable.calls:
        slot = f"{script.constant(callback.running)}[arena.address]"
        kept = script.assign("kept", _objects(script, (call.routine for call in executable.calls)))
        lines.append(f"{slot} = {script.constant(executable.calls)}, {kept}, {locks}")
        after.append(f"del {slot}")
    if interface.locks is not None:
        before.append(f"{locks}.acquire()")
        after.append(f"{locks}.release()")
    lines += [f"try: {'; '.join([*before, run])}", f"finally: {'; '.join(after)}"] if after else [run]
    objects = _objects(script, (each.routine for each, _ in executable.failures if each.routine))
    failures = script.constant(executable.failures)
    on_failure = f"{script.constant(failure)}(status, arena, {failures}, {kept} | {objects})"
    script.lines += [*lines, f"if status: return {on_failure}"]
    for symbol, position in interface.reported:
        script.assign(symbol, f"int({script.outputs[position]})")
    for position, block in in_arena.items():
        taken = f"arena.take({block}, {kind(outputs[position])})"
        script.outputs[position] = script.assign(position, taken)
    for position in (call.output for call in executable.calls if call.output is not None):
        script.lines.append(f"{script.outputs[position]} = {kept}.get({position}, {script.outputs[position]})")
    script.lines.append("pool.append(arena)")
    result = script.term(interface.result)
    script.lines.append(f"return {result}")


def failure(status: int, arena: Arena, failures: Sequence[tuple[Failure, Origin]], kept: Kept) -> Any:
    """Gives back the arena, and raises what the status stands for. `MISS` if the arrays are not laid out as assumed."""
    values, has_begun = list(arena.state.values), arena.state.wanted != NOT_BEGUN
    arenas.pool.append(arena)
    if status == MISMATCH:
        return MISS
    if status == NO_MEMORY and not has_begun:
        raise NoMemoryToBegin
    is_rerun = 0 < status <= len(failures) and issubclass(failures[status - 1][0].error, NeedsPython)
    if STORES in kept and not is_rerun:
        kept[STORES]()
    with kept.get(ExitStack, nullcontext()):  # `effects.cleanups`
        _raise(status, values, failures, kept)


def _raise(status: int, values: list[int], failures: Sequence[tuple[Failure, Origin]], kept: Kept) -> None:
    if status == NO_MEMORY:
        raise MemoryError("unable to allocate the temporaries of a compiled function")
    if status == RAISED:
        callback.raise_saved()
    failure, origin = failures[status - 1]
    if routine := failure.routine:
        routine.function(kept, np.array(values))
    message = failure.message.format(*values)
    callback.raise_at(origin, failure.error(f"{message} ({origin.file}:{origin.line})".lstrip()))


class _Header(ctypes.Structure):
    """`pj_array`."""

    _fields_ = (
        ("object", ctypes.c_char * object.__basicsize__),
        ("data", ctypes.c_void_p),
        ("ndim", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_ssize_t)),
        ("strides", ctypes.POINTER(ctypes.c_ssize_t)),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


@cache
def _check_array_layout() -> None:
    sample = np.zeros((3, 5, 2))[::-1]
    pair = (None, sample)
    header = _Header.from_address(id(sample))
    second = ctypes.c_void_p.from_address(id(pair) + tuple.__basicsize__ + tuple.__itemsize__)
    seen = (second.value, header.data, header.ndim, header.dtype, header.flags)
    is_known = seen == (id(sample), sample.ctypes.data, 3, id(sample.dtype), sample.flags.num)
    if not is_known or (*header.shape[:3], *header.strides[:3]) != sample.shape + sample.strides:
        raise Unsupported("this build of Python or NumPy lays out its arrays in a way that polyjit does not know")
