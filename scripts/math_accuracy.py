"""Measure the error of each math function in ULP, in scalar code and at every vector width that this machine runs.

python scripts/math_accuracy.py                                  a sample of each type
python scripts/math_accuracy.py --every-float32 exp log sin      all 2**32 inputs, at each full width

The reference is computed in the next wider type. The status is 1 if any error exceeds the promised 4 ULP.
"""

import argparse
import ctypes.util
import os
import platform
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import cffi
import numpy as np
import scipy.special

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import polyjit
from polyjit.runtime import toolchain

PROMISED = 4
CHUNK = 1 << 16
RUN = 128  # consecutive floats, over which most functions are all but straight
SLACK = 0.01  # in ULP: how far the straight line may be from the function
FUNCTIONS = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan"),
    *("arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("erf", "erfc", "power", "arctan2", "hypot"),
]
WIDER = {np.float32: np.float64, np.float64: np.longdouble}
X86_LEVELS = {16: "x86-64", 32: "x86-64-v3"}  # by the bytes in a vector

Operands = tuple[np.ndarray, np.ndarray]
Worst = dict[str, tuple[float, tuple]]  # for each build, the largest error and the operands that give it


@dataclass(frozen=True)
class Build:
    """One way in which the functions can come out in C."""

    label: str
    compiler: str
    opt: int = 2
    widened: bool = False  # float32 shares a loop with float64, so its vectors are half as long

    def compile(self, ufuncs: list[np.ufunc], dtype: type) -> Callable[[Operands], list[np.ndarray]]:
        widened, calls = self.widened, [(ufunc, ufunc.nin) for ufunc in ufuncs]

        @polyjit.jit(strict=True, opt=self.opt)
        def apply_all(x, y):
            results = [ufunc(*(x, y)[:arity]) for ufunc, arity in calls]
            return [result.astype(np.float64) for result in results] if widened else results

        with mock.patch.dict(os.environ, POLYJIT_CC=self.compiler):
            apply_all(np.ones(9, dtype), np.ones(9, dtype))  # the one variant that every later call uses
        return lambda operands: [result.astype(dtype, copy=False) for result in apply_all(*operands)]


def builds(dtype: type) -> list[Build]:
    native = toolchain.find()
    command, widest = shlex.join(native.command), native.target.vector_bytes
    levels = X86_LEVELS if platform.machine() == "x86_64" else {}
    compilers = {width: f"{command} -march={level}" for width, level in levels.items() if width < widest}
    found = [Build("scalar", command, opt=1)]
    for width, compiler in (compilers | {widest: command}).items():
        found += [Build(f"half of {width} B", compiler, widened=True)] * (dtype is np.float32)
        found.append(Build(f"{width} B", compiler))
    return found


def ufunc_named(name: str) -> np.ufunc:
    return getattr(np, name, None) or getattr(scipy.special, name)


@cache
def _libm() -> tuple[cffi.FFI, object]:
    ffi = cffi.FFI()
    ffi.cdef("long double erfl(long double), erfcl(long double);")
    return ffi, ffi.dlopen(ctypes.util.find_library("m"))


def reference(ufunc: np.ufunc, operands: Operands) -> np.ndarray:
    wide = [operand.astype(WIDER[operand.dtype.type]) for operand in operands[: ufunc.nin]]
    if hasattr(np, ufunc.__name__) or wide[0].dtype == np.float64:
        return ufunc(*wide)
    ffi, libm = _libm()  # SciPy has no long doubles
    function, values = getattr(libm, f"{ufunc.__name__}l"), ffi.from_buffer("long double[]", wide[0])
    for k in range(len(values)):
        values[k] = function(values[k])
    return wide[0]


def ulp_errors(actual: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Infinite for a wrong NaN or a zero of the wrong sign."""
    info = np.finfo(actual.dtype)
    rounded = exact.astype(actual.dtype)
    exponent = np.frexp(np.clip(np.abs(exact), info.tiny, info.max))[1]
    errors = np.abs(actual - exact) / np.ldexp(exact.dtype.type(info.eps), exponent - 1)
    errors[~np.isfinite(rounded) & ((actual == rounded) | (np.isnan(actual) & np.isnan(rounded)))] = 0
    errors[(actual == 0) & (np.signbit(actual) != np.signbit(rounded))] = np.inf
    return np.where(np.isnan(errors), np.inf, errors)


def _quiet(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, values)


def sample(dtype: type, count: int) -> Iterator[Operands]:
    """Every pair of special values, then `count` inputs from each kind of range."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    special = np.array([0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, info.max, np.inf, np.nan], dtype)
    x, y = np.meshgrid(*[np.concatenate([special, -special])] * 2)
    yield x.ravel(), y.ravel()
    for start in range(0, count, CHUNK):
        n = min(CHUNK, count - start)
        ranges = [
            _quiet(np.frombuffer(rng.bytes(n * info.bits // 8), dtype)),  # any bits: half of them are huge
            *(rng.uniform(-limit, limit, n) for limit in (1, 4, 20, 1.2 * np.log(info.max), 1e5)),
            1 + rng.normal(size=n) * 2.0 ** -rng.integers(1, info.nmant, n),  # where a logarithm cancels
            np.rint(2 ** rng.uniform(0, 60, n)) * np.pi / 2,  # where a sine or a cosine does
        ]
        for values in ranges:
            yield values.astype(dtype), rng.choice(np.concatenate(ranges), n).astype(dtype)


def record(worst: Worst, label: str, actual: np.ndarray, exact: np.ndarray, operands: tuple[np.ndarray, ...]) -> None:
    errors = ulp_errors(actual, exact)
    at = errors.argmax()
    if errors[at] > worst[label][0]:
        worst[label] = float(errors[at]), tuple(operand[at] for operand in operands)


@np.errstate(all="ignore")
def measure(names: list[str], dtype: type, inputs: Iterable[Operands]) -> dict[str, Worst]:
    ufuncs = [ufunc_named(name) for name in names]
    compiled = {build.label: build.compile(ufuncs, dtype) for build in builds(dtype)}
    worst = {name: dict.fromkeys(compiled, (0.0, ())) for name in names}
    for operands in inputs:
        exact = [reference(ufunc, operands) for ufunc in ufuncs]
        for label, run in compiled.items():
            for name, ufunc, actual, expected in zip(names, ufuncs, run(operands), exact, strict=True):
                record(worst[name], label, actual, expected, operands[: ufunc.nin])
    return worst


def _unit(exact: np.ndarray) -> np.ndarray:
    """The ULP of float32 at these float64 values."""
    power = (exact.view(np.int64) & 0x7FF << 52).view(np.float64)
    return np.clip(power, 2.0**-126, 2.0**127) * 2.0**-23


@polyjit.jit(strict=True)
def count_suspects(actual: np.ndarray, start: np.ndarray, slope: np.ndarray | None, limit: float) -> int:
    """How many results may be more than `limit` ULP off. Each row of the reference is `start`, or a line from there."""
    exact = start if slope is None else start[:, None] + slope[:, None] * np.arange(RUN, dtype=np.int32)
    close = (abs(actual - exact) <= limit * _unit(exact)) & (np.signbit(actual) == np.signbit(exact))
    return np.count_nonzero(~close)


def estimate(ufunc: np.ufunc, operands: Operands) -> np.float32 | tuple[np.ndarray, np.ndarray | None]:
    """A cheap stand-in for the reference on consecutive floats: one value, a line for each run, or else every value."""
    first, middle, last = reference(ufunc, tuple(operand.reshape(-1, RUN).T[[0, RUN // 2, -1]] for operand in operands))
    ends = np.concatenate([first, last]).astype(np.float32)
    if (ends[0] == 0 or not np.isfinite(ends[0])) and same(ends, ends[0]):
        return ends[0]
    slope = (last - first) / (RUN - 1)
    if np.all(abs(first + slope * (RUN // 2) - middle) <= SLACK / 2 * _unit(middle)):
        return first, slope
    if ufunc in (np.sin, np.cos, np.tan):
        return _by_angle_addition(ufunc, operands[0].reshape(-1, RUN)), None
    return reference(ufunc, operands).reshape(-1, RUN), None


def _by_angle_addition(ufunc: np.ufunc, runs: np.ndarray) -> np.ndarray:
    """Reducing a huge angle is slow, but the floats of a chunk are evenly spaced."""
    starts, offsets = runs[:, 0].astype(np.float64), (runs[0] - runs[0, 0]).astype(np.float64)
    turn = np.stack([np.cos(offsets), np.sin(offsets)])
    sine, cosine = np.c_[np.sin(starts), np.cos(starts)] @ turn, np.c_[np.cos(starts), -np.sin(starts)] @ turn
    values = sine / cosine if ufunc is np.tan else sine if ufunc is np.sin else cosine
    cancelled = abs(sine * cosine) < 1e-5
    values[cancelled] = ufunc(runs[cancelled].astype(np.float64))
    return values


def same(values: np.ndarray, value: np.float32) -> bool:
    return np.all(np.isnan(values) if np.isnan(value) else values.view(np.int32) == value.view(np.int32))


def consecutive_floats(starts: Iterable[int]) -> Iterator[Operands]:
    """The second operand, for the functions that have one, is random."""
    x, y = np.arange(CHUNK, dtype=np.uint32), np.empty(CHUNK, np.float32)
    rng = np.random.default_rng(0)
    for start in starts:
        floats = (x + np.uint32(start)).view(np.float32)
        y.fill(rng.normal(0, 4))
        yield _quiet(floats) if np.isnan(floats[-1]) else floats, y


@np.errstate(all="ignore")
def measure_chunks(name: str, starts: Iterable[int]) -> Worst:
    """The reference costs more than the function, so a chunk gets it only if an estimate says it may hold the worst."""
    ufunc = ufunc_named(name)
    widths = [build for build in builds(np.float32) if build.opt == 2 and not build.widened]
    compiled = {build.label: build.compile([ufunc], np.float32) for build in widths}
    worst: Worst = dict.fromkeys(compiled, (0.0, ()))
    for operands in consecutive_floats(starts):
        guess = estimate(ufunc, operands)
        for label, run in compiled.items():
            (actual,) = run(operands)
            if isinstance(guess, tuple):
                cleared = not count_suspects(actual.reshape(-1, RUN), *guess, max(worst[label][0], 0.5) + SLACK)
            else:
                cleared = same(actual, guess)
            if not cleared:
                record(worst, label, actual, reference(ufunc, operands), operands[: ufunc.nin])
    return worst


def on_every_float32(names: list[str]) -> dict[str, dict[str, Worst]]:
    worst = {}
    for name in names:
        worst[name] = measure_chunks(name, range(0, 1 << 32, CHUNK))
        print(name, worst[name], file=sys.stderr)
    return {"float32": worst}


def on_samples(names: list[str], count: int) -> dict[str, dict[str, Worst]]:
    """A type is left out if this machine has no wider one for the reference."""
    types = [dtype for dtype, wider in WIDER.items() if np.finfo(wider).nmant > np.finfo(dtype).nmant]
    return {dtype.__name__: measure(names, dtype, sample(dtype, count)) for dtype in types}


def table(title: str, worst: dict[str, Worst]) -> str:
    labels = list(next(iter(worst.values())))
    rows = [[title, *labels, "worst at"], ["---"] * (len(labels) + 2)]
    for name, by_build in worst.items():
        _, operands = max(by_build.values(), key=lambda pair: pair[0])
        rows.append([name, *(f"{error:.2f}" for error, _ in by_build.values()), ", ".join(map(str, operands))])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", default=FUNCTIONS, help="all by default")
    parser.add_argument("--count", type=int, default=100_000, help="inputs from each of eight kinds of range")
    parser.add_argument("--every-float32", action="store_true", help="all inputs of float32, not a sample")
    options = parser.parse_args(arguments)
    if unknown := set(options.functions) - set(FUNCTIONS):
        parser.error(f"`{min(unknown)}` is not one of {', '.join(FUNCTIONS)}")

    tables = (
        on_every_float32(options.functions) if options.every_float32 else on_samples(options.functions, options.count)
    )
    print("\n".join(table(title, worst) for title, worst in tables.items()))
    errors = [error for worst in tables.values() for by_build in worst.values() for error, _ in by_build.values()]
    return int(max(errors) > PROMISED)


if __name__ == "__main__":
    sys.exit(main())
