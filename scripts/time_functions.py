"""Times each supported function alone beside NumPy, at a small, a middle and a large size.

    python scripts/time_functions.py [PATTERN ...]

Each function gets the first form of a call that NumPy takes, or its own if it has one below. A ratio is NumPy's time
over ours, from the best of turns that alternate. A function loses if it is below 0.9 at the middle or the large size,
by more than the fixed cost of a call: a view costs NumPy less than that at any size.
"""

import argparse
import ast
import linecache
import math
import os
import re
import sys
import time
import warnings
from functools import cache

import numpy as np
from conformance import supported

import polyjit
from polyjit.runtime import call

SIZES = (100, 30_000, 2_000_000)  # elements
LEAST_RATIO = 0.9
CALL_SECONDS = 1e-6
TURNS, TURN_SECONDS = 3, 0.004
# On one thread, its own CPU time leaves out the other processes of a busy machine.
clock = time.thread_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter

# What the names in a call stand for, at n elements. Those in capitals have the square root of that on each axis.
OPERANDS = {
    "x": lambda rng, n: 0.1 + 0.8 * rng.random(n),
    "y": lambda rng, n: 1.1 + rng.random(n),
    "z": lambda rng, n: rng.random(n) + 1j * rng.random(n),
    "s": lambda rng, n: np.sort(rng.random(n)),
    "i": lambda rng, n: rng.integers(0, n, n),
    "k": lambda rng, n: rng.integers(1, 9, n),
    "u": lambda rng, n: rng.integers(0, 256, n, np.uint8),
    "b": lambda rng, n: rng.random(n) < 0.5,
    "c": lambda rng, n: rng.random(7),
    "n": lambda rng, n: n,
    "N": lambda rng, n: math.isqrt(n),
    "V": lambda rng, n: rng.random(math.isqrt(n)),
    "M": lambda rng, n: rng.random((math.isqrt(n),) * 2),
    "I": lambda rng, n: rng.integers(0, math.isqrt(n), (math.isqrt(n),) * 2),
    "P": lambda rng, n: rng.random((n // 3, 3)),
    "A": lambda rng, n: rng.random((round(n ** (1 / 2.7)),) * 2) + n * np.eye(round(n ** (1 / 2.7))),
}
FORMS = [
    "x",
    "x, y",
    "M",
    "k",
    "k, k",
    "M, 0",
    "x, 2",
    "x, k",
    "b, x",
    "b, x, y",
    "[x, y]",
    "[M, M]",
    "x, 0.3, 0.6",
    "M, 0, 1",
]
OWN_FORMS = {
    "n": "arange zeros ones empty ndarray bartlett blackman hamming hanning fftfreq rfftfreq",
    "N": "eye identity tri tril_indices triu_indices diag_indices",
    "(N, N)": "indices",
    "(N, 1), (1, N)": "broadcast_shapes",
    "np.add, (N, N)": "fromfunction",
    "n, 1.5": "full kaiser",
    "1, 2, n": "linspace logspace geomspace",
    "V": "diag diagflat vander",
    "V, V": "outer meshgrid kron",
    "V.astype(int), V.astype(int)": "ix_",
    "M": "tril triu cov corrcoef transpose flatten trace diagonal",
    "M, V": "matvec",
    "V, M": "vecmat",
    "M, 1.5": "fill_diagonal",
    "M, I, 1": "take_along_axis",
    "M, I, 1.5, 1": "put_along_axis",
    "A": "pinv svd svdvals qr cond matrix_rank eig eigh eigvals eigvalsh inv cholesky det slogdet",
    "A, A": "matmul dot tensordot inner solve lstsq",
    "A, 3": "matrix_power",
    "[A, A, A]": "multi_dot",
    "'ij,ij->i', M, M": "einsum",
    "P[:, None], 3": "dsplit",
    "P.T": "unstack",
    "P.T, 3": "vsplit",
    "P, P": "cross",
    "x, c": "convolve correlate",
    "c, x": "polyval",
    "x, 2": "split array_split hsplit repeat tile",
    "x, (n // 2,), (16,)": "as_strided",
    "x, y, 3": "polyfit",
    "s, x": "searchsorted",
    "x, s": "digitize",
    "x, s, y": "interp",
    "x, i": "take",
    "x, i, y": "put",
    "x, b, y": "putmask place",
    "x, y": "copyto append",
    "x, 5": "sliding_window_view partition argpartition delete roll pad",
    "x, 5, 1.5": "insert",
    "x, 0.3": "quantile percentile nanquantile nanpercentile fill full_like",
    "x, 0.3, 0.6": "clip",
    "x, (n // 2, 2)": "reshape resize",
    "x, (2, n)": "broadcast_to",
    "x, np.float32": "astype",
    "x, [b], [1.0, 2.0]": "piecewise",
    "[b, ~b], [x, y]": "select",
    "b * 1, [x, y]": "choose",
    "b": "nonzero flatnonzero argwhere count_nonzero any all packbits",
    "b, x, y": "where",
    "b, x": "compress extract",
    "u": "unpackbits",
    "i": "bincount unique unique_counts unique_inverse",
    "i, k": "isin intersect1d setdiff1d setxor1d union1d",
    "i, (n, 2)": "unravel_index",
    "(i, k), (n, 9)": "ravel_multi_index",
    "(k, x)": "lexsort",
    "[x, y]": "concatenate stack hstack vstack dstack column_stack block",
    "y": "arccosh",
    "z": "angle conjugate conj fft ifft irfft hfft iscomplex isreal",
    "M + 0j": "fft2 ifft2 irfft2 irfftn",
}
FORM_OF = {name: form for form, names in OWN_FORMS.items() for name in names.split()}


@cache
def operand(name, n):
    return OPERANDS[name](np.random.default_rng(ord(name)), n)


def plain_function(name, form):
    """It has source, as a user's function does, and its parameters name its operands."""
    package, _, short = name.rpartition(".")
    first, *rest = map(ast.unparse, ast.parse(f"[{form}]", mode="eval").body.elts)
    text = f"({first}).{short}({', '.join(rest)})" if package == "ndarray" else f"{name}({form})"
    names = list(dict.fromkeys(word for word in re.findall(r"\b\w\b", form) if word in OPERANDS))
    source = f"def call({', '.join(names)}):\n    return {text}\n"
    file = f"<{text}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(compile(source, file, "exec"), namespace := {"np": np, "numpy": np})
    return namespace["call"], names


def arguments(names, n):
    """Fresh ones, since a function may write to them."""
    return [np.copy(value) if isinstance(value := operand(name, n), np.ndarray) else value for name in names]


def choose(name):
    """A form that NumPy takes and that compiles, with the plain function, the jitted one, and their operands."""
    own = FORM_OF.get(name.rpartition(".")[2])
    for form in [own, *FORMS] if own else FORMS:
        plain, names = plain_function(name, form)
        try:
            plain(*arguments(names, SIZES[0]))
            (jitted := polyjit.jit(plain, strict=True))(*arguments(names, SIZES[0]))
        except Exception:
            continue
        return form, plain, jitted, names
    return None


def best_time(function, args):
    best, end = math.inf, time.perf_counter() + TURN_SECONDS
    while best == math.inf or time.perf_counter() < end:
        start = clock()
        function(*args)
        best = min(best, clock() - start or math.inf)
    return best


def times(plain, jitted, names, n):
    """NumPy's and ours. A loss is measured again, as another process can only make a call seem slower."""
    args = arguments(names, n)  # shared, since how much of an array stays in the cache depends on where it lies
    jitted(*args)
    best = [math.inf, math.inf]
    for turn in range(4 * TURNS):
        best = [min(least, best_time(side, args)) for least, side in zip(best, (plain, jitted), strict=True)]
        if turn + 1 >= (1 if best[0] > 25 * TURN_SECONDS else TURNS) and not loses(*best):
            break
    return best


def loses(theirs, ours):
    return theirs < LEAST_RATIO * (ours - CALL_SECONDS)


def row(name):
    """Its text, and whether it loses."""
    if (chosen := choose(name)) is None:
        return f"{name:52} no form of a call compiles", False
    form, *functions = chosen
    try:
        found = [times(*functions, n) for n in SIZES]
    except Exception as error:
        return f"{f'{name}({form})':52} fails at a larger size: {type(error).__name__}", True
    is_loss = any(loses(*pair) for pair in found[1:])
    cells = "".join(f"{theirs * 1e6:11.1f} {theirs / ours:6.2f}" for theirs, ours in found)
    return f"{f'{name}({form})':52}{cells}{'  LOSES' * is_loss}", is_loss


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="time only the functions whose names match one of these patterns")
    words = parser.parse_args().words or [""]
    names = sorted({name for name, *_ in supported() if any(re.search(word, name) for word in words)})
    print(f"{'NumPy in µs, and the ratio, for':52}" + "".join(f"{n:18,}" for n in SIZES))
    losses, call.HOT_CALLS = 0, 2  # as in a function that has been called many times
    with warnings.catch_warnings(action="ignore"):
        for name in names:
            text, is_loss = row(name)
            print(text, flush=True)
            losses += is_loss
    print(f"{losses} of {len(names)} functions lose")
    return 1 if losses or not names else 0


if __name__ == "__main__":
    sys.exit(main())
