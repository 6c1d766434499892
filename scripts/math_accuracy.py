"""Measure the error of each math function in ULP, in scalar code and at every vector width that this machine runs.

python scripts/math_accuracy.py                                  a sample of each type
python scripts/math_accuracy.py --every-float32 exp log sin      all 2**32 inputs, some minutes for each function

The reference is NumPy in the next wider type. The status is 1 if any error exceeds the promised 4 ULP.
"""

import argparse
import os
import platform
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import polyjit
from polyjit.runtime import toolchain

PROMISED = 4
CHUNK = 1 << 18
FUNCTIONS = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan"),
    *("arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("power", "arctan2", "hypot"),
]
WIDER = {np.float32: np.float64, np.float64: np.longdouble}
X86_LEVELS = {16: "x86-64", 32: "x86-64-v3"}  # by the bytes in a vector

Operands = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Build:
    """One way in which the functions can come out in C."""

    label: str
    compiler: str
    opt: int = 2
    widened: bool = False  # float32 shares a loop with float64, so its vectors are half as long

    def compile(self, ufuncs: list[np.ufunc]) -> Callable[[Operands], list[np.ndarray]]:
        widened, calls = self.widened, [(ufunc, ufunc.nin) for ufunc in ufuncs]

        @polyjit.jit(strict=True, opt=self.opt)
        def apply_all(x, y):
            results = [ufunc(*(x, y)[:arity]) for ufunc, arity in calls]
            return [result.astype(np.float64) for result in results] if widened else results

        def run(operands: Operands) -> list[np.ndarray]:
            with mock.patch.dict(os.environ, POLYJIT_CC=self.compiler):
                return [result.astype(operands[0].dtype) for result in apply_all(*operands)]

        return run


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


def every_float32() -> Iterator[Operands]:
    """The second operand, for the functions that have one, is random."""
    rng = np.random.default_rng(0)
    for start in range(0, 1 << 32, CHUNK):
        print(f"{start / 2**32:.1%}", end="\r", file=sys.stderr)
        bits = np.arange(CHUNK, dtype=np.uint32) + np.uint32(start)
        yield _quiet(bits.view(np.float32)), rng.normal(0, 4, CHUNK).astype(np.float32)


def measure(names: list[str], dtype: type, inputs: Iterable[Operands]) -> dict[str, dict[str, tuple[float, tuple]]]:
    """For each function and build, the largest error and the operands that give it."""
    ufuncs = [getattr(np, name) for name in names]
    compiled = {build.label: build.compile(ufuncs) for build in builds(dtype)}
    worst = {name: dict.fromkeys(compiled, (0.0, ())) for name in names}
    with np.errstate(all="ignore"):
        for operands in inputs:
            wide = [operand.astype(WIDER[dtype]) for operand in operands]
            exact = [ufunc(*wide[: ufunc.nin]) for ufunc in ufuncs]
            for label, run in compiled.items():
                for name, ufunc, actual, reference in zip(names, ufuncs, run(operands), exact, strict=True):
                    errors = ulp_errors(actual, reference)
                    at = errors.argmax()
                    found = float(errors[at]), tuple(operand[at] for operand in operands[: ufunc.nin])
                    worst[name][label] = max(worst[name][label], found, key=lambda pair: pair[0])
    return worst


def table(title: str, worst: dict[str, dict[str, tuple[float, tuple]]]) -> str:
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

    largest = 0.0
    for dtype, wider in WIDER.items():
        if np.finfo(wider).nmant <= np.finfo(dtype).nmant:
            print(f"{dtype.__name__} is not measured: this machine has no wider type for the reference")
            continue
        inputs = every_float32() if options.every_float32 and dtype is np.float32 else sample(dtype, options.count)
        worst = measure(options.functions, dtype, inputs)
        print(table(dtype.__name__, worst))
        largest = max(largest, *(error for by_build in worst.values() for error, _ in by_build.values()))
    return int(largest > PROMISED)


if __name__ == "__main__":
    sys.exit(main())
