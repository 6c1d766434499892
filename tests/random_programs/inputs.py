"""The arguments of one call."""

import functools
import math
import sys
import zlib
from dataclasses import dataclass, field

import numpy as np

from tests.random_programs.program import Parameter
from tests.watched import PAGE, watched

LAYOUTS = ("C", "F", "transposed", "stepped", "rows apart", "reversed", "zero stride")
STORAGES = ("read-only", "unaligned", "swapped", "packed")  # each in C order
# With a page for each element or for each row, so that a write shows even if it changes nothing.
WATCHED = ("paged", "paged rows") if sys.platform == "linux" else ()
MOST_PAGES = 1500
SPECIAL_FLOATS = (np.nan, np.inf, -np.inf, -0.0)


@dataclass(frozen=True)
class Call:
    sizes: dict[str, int]
    seed: int = 0
    layouts: dict[str, str] = field(default_factory=dict)  # by parameter; C if absent
    extremes: bool = False  # a few NaNs, infinities, limits of integers and bad indices
    overlap: bool = False  # arrays of one dtype share a buffer

    def __hash__(self) -> int:
        return self.seed


def arguments(parameters: tuple[Parameter, ...], call: Call) -> tuple[list, list[np.ndarray]]:
    """Fresh arguments, and the buffers that hold them: these show a write between the elements of a view."""
    originals, places = _drawn(parameters, call)
    buffers = {key: _stored(buffer, call.layouts.get(key)) for key, buffer in originals.items()}
    values = [
        _view(buffers[place.key][place.start :], parameter, call) if isinstance(place, _Place) else place
        for parameter, place in zip(parameters, places, strict=True)
    ]
    return values, list(buffers.values())


def _stored(contents: np.ndarray, layout: str | None) -> np.ndarray:
    if layout in WATCHED:
        return watched(contents, (PAGE,) if layout == "paged" and len(contents) <= MOST_PAGES else None)
    if layout == "packed":  # as a column of a FITS table
        records = np.zeros(len(contents), [("flag", "u1"), ("value", contents.dtype.newbyteorder())])
        records["value"] = contents
        return records["value"]
    dtype = contents.dtype.newbyteorder() if layout == "swapped" else contents.dtype
    buffer = np.empty(contents.nbytes + 1, np.uint8)[layout == "unaligned" :][: contents.nbytes].view(dtype)
    buffer[:] = contents
    buffer.flags.writeable = layout != "read-only"
    return buffer


@dataclass(frozen=True)
class _Place:
    key: object  # of the buffer
    start: int


@functools.lru_cache(maxsize=8)
def _drawn(parameters: tuple[Parameter, ...], call: Call) -> tuple[dict[object, np.ndarray], list[_Place | float]]:
    """The contents of the buffers, and for each parameter its place in them or its value."""
    values, buffers = [], {}
    room = max((_room(parameter, call) for parameter in parameters), default=0)
    for parameter in parameters:
        # By name, so that dropping one parameter leaves the others as they were.
        rng = np.random.default_rng([call.seed, zlib.crc32(parameter.name.encode())])
        if parameter.dtype == "int" and parameter.axes:
            values.append(call.sizes[parameter.axes])
        elif parameter.dtype == "int":
            values.append(int(rng.choice([-1, 0, 300] if call.extremes else [1, 2, 3] * 3 + [0, 6, -2])))
        elif parameter.dtype == "float":
            values.append(float(rng.choice([0.0, 0.1] if call.extremes else [-2, 0.5, 1.5, 3])))
        else:
            key = (parameter.dtype, parameter.indexes) if call.overlap else parameter.name
            if key not in buffers:
                buffers[key] = _fill(parameter, room + 2 if call.overlap else _room(parameter, call), call, rng)
            values.append(_Place(key, int(rng.integers(3)) * call.overlap))
    return buffers, values


def _shape(parameter: Parameter, call: Call) -> list[int]:
    return [int(axis) if axis.isdigit() else call.sizes[axis] for axis in parameter.axes]


def _stored_shape(parameter: Parameter, call: Call) -> list[int]:
    shape = _shape(parameter, call)
    match call.layouts.get(parameter.name) if shape else "C":
        case "F":
            return shape[::-1]
        case "transposed":
            return shape[1:] + shape[:1]
        case "stepped":
            return [*shape[:-1], 2 * shape[-1]]
        case "rows apart":
            return [*shape[:-1], shape[-1] + 3]
        case "paged rows" if math.prod(shape[:-1]) <= MOST_PAGES // 10 and not call.overlap:
            per_page = PAGE // np.dtype(parameter.dtype).itemsize
            return [*shape[:-1], (shape[-1] // per_page + 1) * per_page]
        case "zero stride":
            return [1, *shape[1:]]
    return shape


def _room(parameter: Parameter, call: Call) -> int:
    return math.prod(_stored_shape(parameter, call))


def _view(buffer: np.ndarray, parameter: Parameter, call: Call) -> np.ndarray:
    shape = _shape(parameter, call)
    stored = buffer[: _room(parameter, call)].reshape(_stored_shape(parameter, call))
    match call.layouts.get(parameter.name) if shape else "C":
        case "F":
            return stored.T
        case "transposed":
            return np.moveaxis(stored, -1, 0)
        case "stepped":
            return stored[..., ::2]
        case "rows apart" | "paged rows":
            return stored[..., : shape[-1]]
        case "reversed":
            return np.flip(stored)
        case "zero stride":
            return np.broadcast_to(stored, shape)
    return stored


def _fill(parameter: Parameter, count: int, call: Call, rng: np.random.Generator) -> np.ndarray:
    """Small integers, so that even a sum of floats is exact in any order."""
    dtype = np.dtype(parameter.dtype)
    if parameter.indexes:
        size = call.sizes[parameter.indexes]
        values = rng.integers(-size if dtype.kind == "i" else 0, max(size, 1), count)
        extremes = (size, size - 1, 0)
    elif dtype.kind == "b":
        return rng.random(count) < 0.5
    elif dtype.kind == "c":
        return (rng.integers(-5, 8, count) + 1j * rng.integers(-5, 8, count)).astype(dtype)
    else:
        values = rng.integers(0 if dtype.kind == "u" else -5, 8, count)
        extremes = SPECIAL_FLOATS if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = values.astype(dtype)
    if call.extremes and count:
        for extreme in extremes:
            values[rng.integers(count, size=rng.integers(3))] = extreme
    return values
