"""Compares every supported function with the installed NumPy, a row for each. Run it when NumPy has a new release.

    python scripts/conformance.py [PART OF A NAME ...]

A row fails if our parameters are not NumPy's in name, order or default, or if a call gives other values, dtypes, shapes
or errors. The calls are those of a fixed pool that NumPy takes, with each optional argument in turn, and a few that it
rejects. A call that polyjit refuses is counted, and is no failure.
"""

import argparse
import inspect
import sys
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import compare

from polyjit.capture import Captured, capture
from polyjit.ops.core import registry

VALID_CALLS, INVALID_CALLS = 4, 3  # of the pool, for each function
FUNCTIONS_AT_ONCE = 6  # in one compiled program
RTOL = 2e-3  # enough for float16; scripts/math_accuracy.py is for the last digits

V, U = np.array([1.5, -0.25, 3.0, 0.5]), np.array([0.25, 0.5, 2.0, 4.0], np.float32)
K, B = np.array([2, 0, 3, 1], np.int8), np.array([True, False, True, True])
M, T = np.array([[4.0, 1, -2], [1, 5, 0.5], [-2, 0.5, 6]]), np.arange(12).reshape(2, 2, 3)
Z, INDEX = V + 2j * U, np.array([[0, 2, 1], [1, 1, 0], [2, 0, 0]])
POOL = [
    *[(M,), (K,), (U,), (Z,), (T,), (B,), (V, U), (M, M.T), (K, K[::-1]), (M, 1), (V, 2), (K, 1000), (U, 0.5), (3,)],
    *[((2, 3),), (V, K), (B, V), ([V, U],), (M, M[0]), (M[0], M[1]), (T, (2, 6)), (T, 0, 2), (B, V, U), (B, K, 1000)],
    *[(V, 0, 1), (1, 3, 5), (V, U, V), (V, 1, 2.0), (M, INDEX, 1), (M, INDEX, 7.0, 1), (V, B, 7.0), (V, K, U)],
    *[(M, (1, 0)), (M, (2, 3, 3)), ((2, 3), 1.5), ("ij,jk", M, M), ([B, ~B], [V, U]), (V, [B], [1.0, 2.0])],
    *[(K, (2, 2)), ((K, K), (4, 4)), (K, [V, U, V, U]), (V, np.float32), (K.view(np.uint8),), (M[:2, :2], M[1:, 1:])],
    *[
        (np.sum, 0, M),
        (np.add, (2, 3)),
        ((2, 3), (3,)),
        (range(3), float),
        (3, np.triu),
        (V, (2,), (16,)),
        (V[:1],),
        (5, 2.0),
        (),
    ],
]
OWN_POOLS = {
    np.interp: [(V, U, V), (0.3, U, K), (K, U, Z)],  # the answer for unsorted points is not specified
    np.lib.stride_tricks.as_strided: [(V, (2,), V.strides)],
}
OPTIONS = {
    "axis": [-1, (0, -1)], "axes": [(1, 0)], "dtype": [np.float32], "keepdims": [True], "ddof": [1], "k": [1],
    "initial": [2], "order": ["F"], "n": [2], "ord": [1], "side": ["right"], "mode": ["clip", "same", "edge"],
    "decimals": [1], "offset": [1], "endpoint": [False], "norm": ["ortho"], "stable": [True], "shape": [(2, 2)],
    "return_counts": [True], "density": [True], "equal_nan": [True], "upper": [True], "ndmin": [3], "copy": [True],
}  # fmt: skip


@dataclass
class Row:
    name: str
    function: object  # takes what a user would pass
    faults: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    refused: int = 0

    def __str__(self):
        verdict = "FAIL" if self.faults else "ok"
        head = f"{self.name:40} {verdict:5} {len(self.calls):3} calls {self.refused:3} refused"
        return "\n    ".join([head, *self.faults])


def supported():
    """Each function's name, NumPy's callable, a plain function that calls it, and our definition."""
    for function, definition in registry.FUNCTIONS.items():
        module = "numpy" if isinstance(function, np.ufunc) else getattr(function, "__module__", None) or ""
        if module.partition(".")[0] == "numpy" and not function.__name__.startswith("_"):
            yield f"{module}.{function.__name__}", function, function, definition
    for name, definition in registry.METHODS.items():
        if name in vars(np.ndarray) and not name.startswith("_"):
            yield f"ndarray.{name}", getattr(np.ndarray, name), partial(call_method, name), definition


def call_method(name, array, /, *args, **kwargs):
    return getattr(array, name)(*args, **kwargs)


def signature_faults(function, definition):
    """Where a call that we accept would mean something else to NumPy, or nothing."""
    try:
        theirs = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return
    if isinstance(function, np.ufunc | type) or any(p.kind is p.VAR_POSITIONAL for p in theirs.values()):
        return
    is_open = any(p.kind is p.VAR_KEYWORD for p in theirs.values())
    positional = [p for p in theirs.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    is_method = inspect.ismethoddescriptor(function) and hasattr(function, "__objclass__")
    for k, ours in enumerate(inspect.signature(definition).parameters.values()):
        if ours.kind in (ours.VAR_POSITIONAL, ours.VAR_KEYWORD) or (is_method and k == 0):
            continue
        in_place = positional[k] if ours.kind is not ours.KEYWORD_ONLY and k < len(positional) else None
        twin = in_place or theirs.get(ours.name)
        if twin is None:
            yield from [f"NumPy has no `{ours.name}`"] * (not is_open)
        elif twin.name != ours.name and twin.kind is not twin.POSITIONAL_ONLY and ours.kind is not ours.POSITIONAL_ONLY:
            yield f"our `{ours.name}` is where NumPy has `{twin.name}`"
        elif is_plain(twin.default) and is_plain(ours.default) and None not in (twin.default, ours.default):
            yield from [f"`{ours.name}` defaults to {twin.default!r} in NumPy"] * (twin.default != ours.default)


def is_plain(default):
    return default is None or isinstance(default, int | float | str | tuple)


def apply(function, args, kwargs):
    result = function(*args, **kwargs)
    return (
        np.zeros_like(result) if function is np.empty or function is np.empty_like or function is np.ndarray else result
    )


def apply_all(calls):
    return [apply(*call) for call in calls]


def copied(args):
    return tuple(arg.copy("K") if isinstance(arg, np.ndarray) else arg for arg in args)


def error_of(function, args, kwargs):
    try:
        function(*copied(args), **kwargs)
    except Exception as error:
        return error
    return None


def gather_calls(row, definition):
    """Fills in the calls that compile, and the faults that capture alone shows."""
    is_method = isinstance(row.function, partial)
    pool = [
        args
        for args in OWN_POOLS.get(row.function, POOL)
        if not is_method or (args and isinstance(args[0], np.ndarray))
    ]
    if isinstance(row.function, np.ufunc):
        pool = [args for args in pool if len(args) == row.function.nin]
    valid = [args for args in pool if error_of(row.function, args, {}) is None]
    invalid = [args for args in pool if valid and len(args) == len(valid[0]) and not any(args is v for v in valid)]
    calls = [(args, {}) for args in valid[:VALID_CALLS] + invalid[:INVALID_CALLS]]
    for name in inspect.signature(definition).parameters:
        calls += [(args, {name: value}) for value in OPTIONS.get(name, ()) for args in valid[:1]]
    for args, kwargs in calls:
        call, wanted = (row.function, copied(args), kwargs), error_of(row.function, args, kwargs)
        try:
            compiles = isinstance(capture(apply, call, {}, tiny_axes=False), Captured)
        except TypeError:  # an argument of an unusual type, for which the plain function runs
            compiles = False
        except Exception as error:
            row.faults += [f"{shown(call)}: capture raises {error!r}"] * (wanted is None)
            continue
        if not compiles:
            row.refused += wanted is None
        elif wanted is None:
            row.calls.append(call)
        else:
            row.faults += faults_of([call])


def shown(call):
    _, args, kwargs = call
    texts = [f"{arg.dtype}{list(arg.shape)}" if isinstance(arg, np.ndarray) else f"{arg!r:.40}" for arg in args]
    return f"({', '.join([*texts, *(f'{name}={value!r}' for name, value in kwargs.items())])})"


def faults_of(calls):
    """One compile if all is well. Otherwise the calls are halved until those at fault stand alone."""
    try:
        compare.check(apply_all, (calls,), opt=0, rtol=RTOL)
    except Exception as error:
        if len(calls) == 1:
            return [f"{shown(calls[0])}: {' '.join(str(error).split())[:200]}"]
        return faults_of(calls[: len(calls) // 2]) + faults_of(calls[len(calls) // 2 :])
    return []


def rows(words=()):
    chosen = [entry for entry in supported() if not words or any(word in entry[0] for word in words)]
    chosen.sort(key=lambda entry: entry[0])
    for start in range(0, len(chosen), FUNCTIONS_AT_ONCE):
        group = []
        with warnings.catch_warnings(action="ignore"):
            for name, function, caller, definition in chosen[start : start + FUNCTIONS_AT_ONCE]:
                group.append(row := Row(name, caller, list(signature_faults(function, definition))))
                gather_calls(row, definition)
                row.faults += ["no call of the pool compiles"] * (not row.calls)
            try:
                compare.check(apply_all, ([call for row in group for call in row.calls],), opt=0, rtol=RTOL)
            except Exception:
                for row in group:
                    row.faults += faults_of(row.calls)
        yield from group


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="compare only the functions whose names hold one of these")
    found = []
    for row in rows(parser.parse_args().words):
        print(row, flush=True)
        found.append(row)
    failed = sum(bool(row.faults) for row in found)
    print(f"NumPy {np.__version__}: {failed} of {len(found)} rows fail")
    return 1 if failed or not found else 0


if __name__ == "__main__":
    sys.exit(main())
