"""Compares every ufunc, and every cast, with NumPy on the edge values of each dtype.

python scripts/sweep.py [--opt 1 2] [--dtype float32 int64,uint64] [--ufunc hypot ldexp]
"""

import argparse
import itertools
import sys
import warnings

import numpy as np

import polyjit

DTYPES = [np.dtype(code).name for code in "?bBhHiIlLefdFD"]
MIXED = ["int64,uint64", "uint8,int8", "float16,int8", "float32,int32", "float64,int64", "complex64,float64"]

# `isnat` is for dates, and a ufunc with a signature is not elementwise.
UFUNCS = {
    ufunc.__name__: ufunc
    for ufunc in vars(np).values()
    if isinstance(ufunc, np.ufunc) and not ufunc.signature and ufunc is not np.isnat
}
APPROXIMATE = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2", "power", "float_power"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "hypot", "cbrt"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
}
APPROXIMATE_IF_COMPLEX = APPROXIMATE | {"multiply", "divide", "square", "reciprocal", "sqrt", "absolute", "sign"}
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "nextafter"}  # NumPy's pick of 0.0 or -0.0 depends on the machine
MAX_ULP, MAX_COMPLEX_ULP = 4, 16


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        near = [0, 1, 2, 3, 7, 100, info.bits - 1, info.bits, info.max // 2 + 1, info.max - 1, info.max]
        return np.array([*near, *(-k for k in near[1:] if info.min), info.min], dtype)
    info = np.finfo(dtype)
    if dtype.kind == "c":
        sizes = np.array([0, 1e-9, 0.5, 1, 1.001, 2, 30, 1e9, np.inf], info.dtype)
        parts = [*sizes, *-sizes, np.nan]
        return np.array([complex(x, y) for x in parts for y in parts], dtype)
    sizes = [0, info.smallest_subnormal, info.smallest_normal, info.eps, 0.1, 0.5, 1 - info.epsneg, 1, 1 + info.eps]
    sizes += [1.5, 2, 2.5, 3, np.pi, 10, np.log(float(info.max)), 1000, 1 / info.eps, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def operands_of(ufunc, dtypes):
    """Every combination of edge values for which NumPy defines a result."""
    columns = [edge_values(dtype) for dtype in (dtypes * 2)[: ufunc.nin]]
    if ufunc is np.ldexp and dtypes[-1].kind == "f":
        columns[1] = np.array([0, 1, -1, 15, -24, 127, -149, -150, 1023, -1074, -1075, 2100, 2**40, -(2**40)])
    if ufunc is np.power and columns[1].dtype.kind == "i":
        columns[1] = columns[1][columns[1] >= 0]
    if ufunc is np.reciprocal and dtypes[0].kind in "biu":
        columns[0] = columns[0][columns[0] != 0]
    if dtypes[0].kind == "c" and ufunc.__name__ in APPROXIMATE_IF_COMPLEX:
        # Which part of a complex result is infinite, and which is NaN, may differ.
        largest = 30 if "power" in ufunc.__name__ else np.finfo(dtypes[0]).max
        columns = [column[abs(column) < largest] for column in columns]
    return [grid.ravel() for grid in np.meshgrid(*columns, indexing="ij")]


def _allowed_error(name, operands, want):
    if want.dtype.kind == "c" or operands[0].dtype.kind == "c":
        size = abs(want).astype(float) + (name in ("log1p", "expm1"))  # NumPy's own are no better near zero
        if "power" in name:  # the error of the logarithm is multiplied by the exponent
            size = size * np.nan_to_num(1 + abs(operands[1] * np.log(operands[0].astype(complex))), nan=1, posinf=1)
        if name == "exp2":
            size = size * (1 + abs(operands[0]))
        return MAX_COMPLEX_ULP * (size * np.finfo(want.dtype).eps + np.finfo(want.dtype).smallest_normal)
    size = abs(want)
    if name.startswith("logaddexp"):  # the final sum may cancel
        size = np.fmax(size, abs(np.maximum(*operands).astype(want.dtype)))
    return MAX_ULP * np.spacing(np.minimum(size, np.finfo(want.dtype).max / 2)).astype(float)


def _differs(name, operands, got, want):
    if want.dtype.kind not in "fc":
        return got != want
    is_complex = any(array.dtype.kind == "c" for array in (*operands, want))
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    if name in (APPROXIMATE_IF_COMPLEX if is_complex else APPROXIMATE):
        same |= np.isfinite(want) & (abs(got.astype(complex) - want) <= _allowed_error(name, operands, want))
        same |= is_complex & ~np.isfinite(got) & ~np.isfinite(want)
    if not is_complex and name not in EITHER_ZERO:
        same &= (want != 0) | (got != 0) | (np.signbit(got) == np.signbit(want))
    return ~same


def _apply_all(jobs):
    return [function(*operands) for function, operands in jobs]


def _cast_to(target):
    return lambda x: x.astype(target)


def _castable(values, target):
    """A float that is out of an integer's range has no defined result."""
    if values.dtype.kind not in "fc" or target.kind not in "iu":
        return values
    real, info = values.real.astype(float), np.iinfo(target)
    return values[(real > info.min - 1) & (real < info.max)]


def _jobs(dtypes, names):
    for name in names:
        if name == "astype":
            for target in map(np.dtype, DTYPES if len(dtypes) == 1 else ()):
                yield f"astype({target})", _cast_to(target), [_castable(edge_values(dtypes[0]), target)]
        elif UFUNCS[name].nin >= len(dtypes):
            yield name, UFUNCS[name], operands_of(UFUNCS[name], dtypes)


def sweep(dtypes, names=("astype", *UFUNCS), opt=2):
    """How many loops were compared, and a line for each that differs. `dtypes` is one name, or two with a comma."""
    with warnings.catch_warnings(action="ignore"):
        jobs = []
        for name, function, operands in _jobs([np.dtype(name) for name in dtypes.split(",")], names):
            try:
                jobs.append((name, function, operands, function(*operands)))
            except TypeError:
                continue  # NumPy has no such loop
        results = polyjit.jit(_apply_all, strict=True, opt=opt)([job[1:3] for job in jobs])
        pairs = zip(jobs, results, strict=True)
        return len(jobs), [line for (name, _, given, want), got in pairs for line in _report(name, given, got, want)]


def _report(name, operands, results, expected):
    pairs = zip(results, expected, strict=True) if isinstance(expected, tuple) else [(results, expected)]
    for got, want in pairs:
        if got.dtype != want.dtype:
            yield f"{name} gives {got.dtype}, not {want.dtype}"
        elif (wrong := np.flatnonzero(_differs(name, operands, got, want))).size:
            k = wrong[0]
            arguments = ", ".join(str(operand[k]) for operand in operands)
            yield f"{name}({arguments}) is {got[k]}, not {want[k]}; {wrong.size} of {want.size} differ"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--opt", type=int, nargs="+", choices=[0, 1, 2], default=[1, 2])
    parser.add_argument("--dtype", nargs="+", default=DTYPES + MIXED, help="a name, or two with a comma between")
    parser.add_argument("--ufunc", nargs="+", choices=["astype", *UFUNCS], default=["astype", *UFUNCS], metavar="NAME")
    options, failures = parser.parse_args(), 0
    for dtypes, opt in itertools.product(options.dtype, options.opt):
        count, lines = sweep(dtypes, options.ufunc, opt)
        failures += len(lines)
        print(f"{dtypes} at opt={opt}: {count} loops, {len(lines)} differ", *lines, sep="\n  ", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
