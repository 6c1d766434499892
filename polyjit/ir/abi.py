"""What Python shares with C: the constants and structs that our headers state, and other libraries' capsules."""

from __future__ import annotations

import ctypes
import os
import re
from functools import cache
from typing import Any

import numpy as np

_HEADERS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "codegen", "include")
_NUMBERS: dict[str, Any] = {
    "bool": ctypes.c_bool, "int": ctypes.c_int, "int64_t": ctypes.c_int64, "double": ctypes.c_double,
}  # fmt: skip

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def opened(capsule: object) -> tuple[bytes | None, int]:
    """The name of a capsule, and the address in it."""
    return (name := _capsule_name(capsule)), _capsule_pointer(capsule, name)


def numpy_table() -> int:
    """The address of the table of NumPy's C API."""
    return opened(np._core._multiarray_umath._ARRAY_API)[1]  # type: ignore[attr-defined, unused-ignore]


@cache
def _declarations(header: str) -> str:
    with open(os.path.join(_HEADERS, header), encoding="utf-8") as file:
        return re.sub(r"(?s)/\*.*?\*/", "", file.read())


def _find(pattern: str, header: str) -> re.Match[str]:
    found = re.search(pattern, _declarations(header))
    assert found, f"{header} has nothing like {pattern}"
    return found


def constant(name: str, header: str = "pj_runtime.h") -> int:
    """An enumerator or a macro, whose value is a number or a number shifted left."""
    number, shift = _find(rf"{name} (?:= |\(\(int64_t\))(-?\d+)(?: << (\d+))?[,) ]", header).groups()
    return int(number) << int(shift or 0)


@cache
def struct(name: str, header: str = "pj_runtime.h") -> Any:
    """The `ctypes` class of a typedef. It has one declaration to a field: a number, an array, a struct or a pointer."""
    body = _find(rf"typedef struct (?:\w+ )?\{{([^{{}}]*)\}} {name};", header)[1]
    fields = [_field(declaration.strip(), header) for declaration in body.split(";")[:-1]]
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def _field(declaration: str, header: str) -> tuple[str, Any]:
    if function := re.match(r"\w+ \(\*(\w+)\)", declaration):
        return function[1], ctypes.c_void_p
    parts = re.fullmatch(r"(\w+) (\*?)(\w+)(?:\[(\w+)\])?", declaration)
    assert parts, declaration
    base, is_pointer, name, length = parts.groups()
    if base in ("void", "char"):
        return name, ctypes.c_void_p
    kind = _NUMBERS.get(base) or struct(base, header)
    return name, ctypes.POINTER(kind) if is_pointer else kind * constant(length, header) if length else kind
