"""Sending a jitted function to another process, which compiles it for its own CPU.

It should travel as the plain function would: by name under `pickle`, and by value where cloudpickle knows that the
name means nothing to the receiver, as in a notebook. `__reduce__` cannot tell which pickler is asking. So it hands
over two plain functions that are named as attributes of the jitted one, and the pickler decides.
"""

from __future__ import annotations

import functools
import linecache
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from polyjit.capture.syntax import source


class Envelope:
    """Kept in the `_envelope` attribute of the function that it carries."""

    def __init__(self, owner: Any, function: Any, options: Any) -> None:
        contents = Contents(function, options)

        # The address is apart from the contents, because these may refer back to their owner.
        def address() -> None:
            pass

        def unpack() -> Contents:
            return contents

        self.address, self.unpack = address, unpack
        for part in (address, unpack):
            part.__module__, part.__qualname__ = owner.__module__, f"{owner.__qualname__}._envelope.{part.__name__}"


def addressee(address: Callable[[], None]) -> Any:
    """The jitted function in this process, if the address came by name."""
    owner = look_up(address.__module__, address.__qualname__.removesuffix("._envelope.address"))
    return owner if getattr(getattr(owner, "_envelope", None), "address", None) is address else None


def look_up(module: str, qualified_name: str) -> Any:
    start = sys.modules.get(module)
    return functools.reduce(lambda owner, name: getattr(owner, name, None), qualified_name.split("."), start)


class Contents:
    """A function and its options. Its source goes along, because capture reads it and the receiver may have none."""

    def __init__(self, function: Any, options: Any) -> None:
        self.function, self.options = function, options

    def __getstate__(self) -> tuple[Any, ...]:
        files = [(function, function.__code__.co_filename) for function in _functions(self.function, set())]
        sources = {file: source.lines_of(function.__code__, function.__globals__) for function, file in files}
        return self.function, self.options, files, sources

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.function, self.options, files, sources = state
        for function, file in files:
            if function.__code__.co_filename.startswith("<"):  # cloudpickle blanks it
                function.__code__ = _in_file(function.__code__, file)
        for file, lines in sources.items():
            # Capture compares the text with the bytecode, so a wrong one does no harm.
            if lines and (file.startswith("<") or not linecache.getlines(file)):
                linecache.cache[file] = (sum(map(len, lines)), None, lines, file)


def _in_file(code: types.CodeType, file: str) -> types.CodeType:
    if code.co_filename == file:
        return code
    constants = (_in_file(part, file) if isinstance(part, types.CodeType) else part for part in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(constants))


def _functions(value: Any, seen: set[int]) -> Iterator[types.FunctionType]:
    """Those that a value leads to, and that the receiver cannot import."""
    if id(value) in seen or _is_importable(value):
        return
    seen.add(id(value))
    parts: list[Any] = []
    match value:
        case types.FunctionType():
            yield value
            parts += [value.__globals__.get(name) for name in _names(value.__code__)]
            parts += [cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell)]
        case types.MethodType():
            parts = [value.__func__, value.__self__]
        case functools.partial():
            parts = [value.func, *value.args, *value.keywords.values()]
        case _ if hasattr(type(value), "_envelope"):  # a jitted function, whose compiled forms stay behind
            parts = [value.__wrapped__]
        case _:  # a class, or an object that wraps functions
            parts = [type(value), *getattr(value, "__dict__", {}).values()]
    for part in filter(callable, parts):
        yield from _functions(part, seen)


def _is_importable(value: Any) -> bool:
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    return isinstance(module, str) and isinstance(name, str) and module != "__main__" and look_up(module, name) is value


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()  # against an empty cell, the contents are not compared


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
