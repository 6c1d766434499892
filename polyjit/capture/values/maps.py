"""Two maps of one file have different addresses and the same memory, which no comparison of addresses can show."""

from __future__ import annotations

import itertools
import mmap
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.array_utils import byte_bounds


@dataclass(frozen=True)
class _Mapping:
    file: tuple[bytes, bytes] | None  # its device and inode, if the system tells
    shift: int  # from an address to a position in the file
    is_shared: bool  # writes reach the file
    length: int  # which changes if the map is resized, and so perhaps moved


_known: WeakKeyDictionary[mmap.mmap, _Mapping] = WeakKeyDictionary()


def is_mapped(array: np.ndarray) -> bool:
    return array.base is not None and _map_of(array) is not None


def alias(written: tuple[bool, ...], *arrays: np.ndarray) -> bool:
    """Whether a write to one of the arrays can show in another, through a second map."""
    mapped = [
        (array, is_written, memory, _mapping(memory, array))
        for array, is_written in zip(arrays, written, strict=True)
        if (memory := _map_of(array)) is not None and array.size
    ]
    for (a, is_written, memory, first), (b, _, other, second) in itertools.permutations(mapped, 2):
        if is_written and first.is_shared and memory is not other and first.file == second.file:
            (low, high), (start, end) = byte_bounds(a), byte_bounds(b)
            gap = second.shift - first.shift
            if first.file is None or (low < end + gap and start + gap < high):
                return True
    return False


def _map_of(array: np.ndarray) -> mmap.mmap | None:
    owner: object = array.base
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner if isinstance(owner, mmap.mmap) else None


def _mapping(memory: mmap.mmap, array: np.ndarray) -> _Mapping:
    found = _known.get(memory)
    if found is None or found.length != len(memory):
        found = _known[memory] = _look_up(array.ctypes.data, len(memory))
    return found


def _look_up(address: int, length: int) -> _Mapping:
    """A name would not do: the file may have several, or none any more."""
    table = Path("/proc/self/maps")
    for line in table.read_bytes().splitlines() if table.exists() else ():
        span, permissions, offset, device, inode = line.split()[:5]
        low, high = (int(end, 16) for end in span.split(b"-"))
        if low <= address < high:
            return _Mapping((device, inode), int(offset, 16) - low, permissions.endswith(b"s"), length)
    return _Mapping(None, 0, True, length)
