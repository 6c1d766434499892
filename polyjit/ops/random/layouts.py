"""What `pj_random.h` assumes about NumPy's and Python's generators, each checked against real objects.

None of this is public, apart from `bitgen_t` and the exported distributions. Where a check fails, a draw is a call of
the generator's own method, or goes through the functions that its bit generator publishes.
"""

from __future__ import annotations

import ctypes
import math
import random
import zlib
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from polyjit.ir import abi

WORD = ctypes.sizeof(ctypes.c_void_p)
LAYERS = 256  # of a ziggurat
PYTHON_STATE = object.__basicsize__  # where a `random.Random` has its position, and then its words
# Checksums of some draws, as the algorithms that the C follows give them.
PYTHON_DIGEST, GENERATOR_DIGEST = 0x4C947E66, 0xD8182486
Paired = abi.struct("pj_paired", "pj_random.h")


def _words(address: int, count: int, kind: type[ctypes.c_uint64 | ctypes.c_uint32] = ctypes.c_uint64) -> list[int]:
    return list((kind * count).from_address(address))


def _offset_of(owner: object, words: list[int]) -> int | None:
    inside = _words(id(owner), type(owner).__basicsize__ // WORD)
    return next((k * WORD for k in range(len(inside)) if inside[k : k + len(words)] == words), None)


@cache
def bitgen_offset(kind: type) -> int | None:
    """Where a `Generator` or a `RandomState` has its copy of the bit generator's `bitgen_t`."""
    bits = np.random.PCG64(0)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(bits.capsule, b"BitGenerator")
    return _offset_of(kind(bits), _words(address, 5))


def _state_address(bits: np.random.BitGenerator) -> int | None:
    owner, offset = np.random.Generator(bits), bitgen_offset(np.random.Generator)
    return None if offset is None else _words(id(owner) + offset, 1)[0]


@cache
def paired_offset() -> int | None:
    """Where a `RandomState` has its `pj_paired`. None too if its arithmetic does not round as that of our C."""
    legacy, inner = np.random.RandomState(0), bitgen_offset(np.random.RandomState)
    if inner is None or (offset := _offset_of(legacy, [id(legacy) + inner])) is None or is_fused():
        return None
    legacy.standard_normal()
    paired = Paired.from_address(id(legacy) + offset)
    return offset if (paired.has_spare, paired.spare) == (1, legacy.standard_normal()) else None


@cache
def inline_kind(kind: type) -> str:
    """The constant of `pj_random.h` for a class of bit generator."""
    if kind is np.random.PCG64 and _is_pcg64_known():
        return "PJ_PCG64"
    return "PJ_MT19937" if kind is np.random.MT19937 and _is_mt19937_known() else "PJ_ANY_BITS"


def _is_pcg64_known() -> bool:
    bits = np.random.PCG64(0)
    np.random.Generator(bits).random(dtype=np.float32)  # which leaves half a word
    state, address = bits.state, _state_address(bits)
    if address is None or _words(address + WORD, 2, ctypes.c_uint32) != [1, state["uinteger"]]:
        return False
    (inner,) = _words(address, 1)
    halves = [
        value >> shift & 2**64 - 1 for value in (state["state"]["state"], state["state"]["inc"]) for shift in (0, 64)
    ]
    return 0 < inner - id(bits) <= type(bits).__basicsize__ - 4 * WORD and _words(inner, 4) == halves


def _is_mt19937_known() -> bool:
    bits = np.random.MT19937(0)
    state, address = bits.state["state"], _state_address(bits)
    return address is not None and _words(address, 625, ctypes.c_uint32) == [*state["key"].tolist(), state["pos"]]


@cache
def is_python_known() -> bool:
    """Whether `random.Random` has the layout and the algorithms that we know."""
    source = random.Random(1)
    *words, position = source.getstate()[1]
    if random.Random.__basicsize__ < PYTHON_STATE + 2500:
        return False
    if _words(id(source) + PYTHON_STATE, 625, ctypes.c_uint32) != [position, *words]:
        return False
    source.shuffle(items := list(range(20)))
    source.gauss(), source.normalvariate(), source.expovariate(1)
    return _digest(items, source.randrange(64), source.randrange(10**12), source.getrandbits(40)) == PYTHON_DIGEST


@cache
def is_generator_known() -> bool:
    """Whether `Generator` has the algorithms that we know. Unlike `RandomState`, it may change them in any release."""
    rng = np.random.Generator(np.random.PCG64(1))
    samples = [(50, 9), (20_000, 401), (20_000, 400), (20_000, 1001), (20_000, 1000)]
    return (
        _digest(
            *(rng.integers(high, size=9) for high in (7, 3 * 2**30, 2**32, 3 * 2**61)),
            rng.integers([3, 1, 2**40]),
            rng.permutation(20),
            *(rng.choice(n, k, replace=False, shuffle=k < 1000) for n, k in samples),
            rng.choice(4, 20, p=[0.1, 0.2, 0.3, 0.4]),
            rng.random(3, np.float32) * 2**24,
        )
        == GENERATOR_DIGEST
    )


def _digest(*values: ArrayLike) -> int:
    return zlib.crc32(np.hstack([np.asarray(value, "<i8") for value in values]).tobytes())


@cache
def is_fused() -> bool:
    """Whether NumPy's compiler made `low + range * u` one operation with one rounding, as is usual on Arm."""
    first, second = (np.random.Generator(np.random.PCG64(0)) for _ in range(2))
    return not np.array_equal(first.uniform(0.1, 0.7, 50), 0.1 + (0.7 - 0.1) * second.random(50))


@cache
def exported(name: str) -> int | None:
    """The address of a distribution in the library of `Generator`, such as `random_gamma`."""
    function = getattr(ctypes.CDLL(np.random._generator.__file__), f"random_{name}", None)
    return function and ctypes.cast(function, ctypes.c_void_p).value


@cache
def ziggurat(name: str, is_wide: bool) -> np.ndarray | None:
    """A `pj_ziggurat` for "standard_normal" or "standard_exponential", measured by giving NumPy chosen words.

    The fields of a word are a layer and a place within it, and the result is the place times the layer's width. That is
    accepted at once if it lies under the layer above, which is the next narrower one.
    """
    if (function := exported(name if is_wide else f"{name}_f")) is None:
        return None
    bits = np.random.SFC64(0)
    draw, state = getattr(np.random.Generator(bits), name), bits.state
    dtype = np.float64 if is_wide else np.float32
    if name == "standard_normal":
        layer_shift, place_shift, places, sign = 0, 9, 2**52 if is_wide else 2**23, -1
    else:
        layer_shift, place_shift, places, sign = (3, 11, 2**53, 1) if is_wide else (1, 9, 2**23, 1)

    def result(layer: int, place: int) -> float:
        state["state"]["state"][0] = layer << layer_shift | place << place_shift | (sign < 0) << 8
        state["state"]["state"][1:] = 0  # the output is then the first word, and the last counts the outputs
        bits.state = state
        return float(sign * draw(dtype=dtype))

    widths = [result(layer, 1) for layer in range(LAYERS)]
    table = np.zeros((), [("function", "u8"), ("layers", [("limit", "i8"), ("width", "f8")], LAYERS)])
    table["function"] = function
    for layer, width in enumerate(widths):
        ratio = widths[layer - 1] / width if width else math.inf
        if 0 < ratio < 1:
            limit = int(places * ratio * (1 - 1e-5))
            is_right, after = result(layer, limit) == float(dtype(limit * width)), bits.state
            if is_right and (after["state"]["state"][3], after["has_uint32"]) == (1, not is_wide):  # it took one word
                table["layers"][layer] = limit, width
    return table
