"""A key for a captured program that is the same in every process, and pickles that may point into that program."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import io
import os
import pickle
import struct
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from polyjit.ir.interface import Apply, Constant, Guard, Source
from polyjit.ir.origin import Routine
from polyjit.ir.sizes import Compound, Size, Symbol
from polyjit.version import VERSION

_PLAIN = frozenset([type(None), bool, int, str, bytes])
_COLLECTIONS = (tuple, list, dict)
_OBJECT, _COLLECTION = (0,), (1,)  # markers, which no plain value looks like
# Python evaluates these on every call, so the C cannot depend on what they hold.
_EVALUATED = (Source, Constant, Apply, Guard)
# What these make is in the key already, or has no part in the C.
_NOT_PASSES = {"capture", "ops", "transforms", "extensions", "report", "__pycache__"}


class Fingerprint:
    """Walks every field of the IR, so that a new one is covered without a change here.

    Objects with an identity are numbered as they are met. Two programs with one key are therefore alike object for
    object, and a number that was stored for one names its counterpart in the other.
    """

    def __init__(self, *values: object) -> None:
        self._words: list[object] = []
        self._objects: list[object] = []
        self._numbers: dict[int, int] = {}
        self._sizes: dict[Size, int] = {}
        self._add([values])
        ages = {k: symbol.serial for k, symbol in enumerate(self._objects) if isinstance(symbol, Symbol)}
        self._words.append(sorted(ages, key=ages.__getitem__))  # the passes order symbols by age
        self.key = hashlib.sha256(ascii(self._words).encode()).hexdigest()

    def _add(self, values: Iterable[Any]) -> None:
        words = self._words
        for value in values:
            kind = type(value)
            if kind in _PLAIN:
                words.append(value)
            elif kind is Size:
                self._add_size(value)
            elif id(value) in self._numbers:
                words += _OBJECT, self._numbers[id(value)]
            elif isinstance(value, _COLLECTIONS):
                words += _COLLECTION, kind.__name__, len(value)
                if value:
                    self._add(value.items() if isinstance(value, dict) else value)
            else:
                self._add_other(value)

    def _add_other(self, value: Any) -> None:
        name, words = type(value).__name__, self._words
        if isinstance(value, np.dtype):
            words.append(("dtype", value.str))
        elif isinstance(value, float | complex):
            words.append((name, struct.pack("dd", value.real, value.imag)))  # text loses the sign of a NaN
        elif isinstance(value, np.generic | np.ndarray):
            words.append((name, value.dtype.str, value.shape, value.tobytes()))
        else:
            words.append(("new", name))
            self._numbers[id(value)] = len(self._objects)
            self._objects.append(value)
            self._add(_parts(value))

    def _add_size(self, value: Size) -> None:
        if value not in self._sizes:
            self._words.append(("terms", len(value.terms)))
            for monomial, factor in value.terms:
                self._words.append(("term", factor, len(monomial)))
                for atom in monomial:
                    # Equal compounds are not always one object, so they are spelled out.
                    self._add([(atom.kind, atom.left, atom.right) if isinstance(atom, Compound) else atom])
            self._sizes[value] = len(self._sizes)
        self._words.append(("size", self._sizes[value]))

    def dumps(self, value: object) -> bytes:
        numbers = self._numbers

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: object) -> int | None:
                return numbers.get(id(part))

            def reducer_override(self, part: object) -> Any:
                # Made anew, because what they have cached depends on this process's symbols.
                if isinstance(part, Size):
                    return Size, (dict(part.terms),)
                if isinstance(part, Compound):
                    return Compound, (part.kind, part.left, part.right)
                return NotImplemented

        file = io.BytesIO()
        Pickler(file).dump(value)
        return file.getvalue()

    def loads(self, data: bytes) -> Any:
        objects = self._objects

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, number: int) -> object:
                return objects[number]

        return Unpickler(io.BytesIO(data)).load()


def _parts(value: Any) -> list[object]:
    if isinstance(value, Symbol):
        return [value.name, value.lower, value.upper]
    if isinstance(value, _EVALUATED):
        return [getattr(value, "label", "")]
    if isinstance(value, Routine):  # its function is called from Python, whatever that holds
        return [value.name, value.is_effect, value.is_private, value.native]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, name) for name in _field_names(type(value))]
    if callable(value):
        return [getattr(value, "__module__", None), getattr(value, "__name__", None)]
    raise TypeError(f"the IR holds a `{type(value).__name__}`, which has no fingerprint")


@functools.cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


@functools.cache
def of_polyjit() -> str:
    """A digest of the passes and what they run on. It reads our source, as two checkouts may have one version."""
    digest = hashlib.sha256(ascii((VERSION, sys.version, np.__version__)).encode())
    for directory, folders, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        folders[:] = sorted(set(folders) - _NOT_PASSES)
        for name in sorted(name for name in names if name.endswith((".py", ".h"))):
            with open(os.path.join(directory, name), "rb", buffering=0) as file:
                digest.update(file.read())
    return digest.hexdigest()
