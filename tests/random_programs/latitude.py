"""How far the contract lets the result of one operation differ from NumPy's."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

TRANSCENDENTAL = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot", "pow", "power", "float_power"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh", "arcsinh"),
    *("arccosh", "arctanh", "erf", "erfc", "expit"),
}
SUMS = {"sum", "cumsum", "nansum", "nancumsum", "trace", "add.reduce", "add.accumulate", "add.reduceat", "trapezoid"}
MEANS = {"mean", "nanmean"}
CONTRACTIONS = {
    *("matmul", "dot", "inner", "vdot", "vecdot", "matvec", "vecmat", "einsum", "tensordot", "convolve", "correlate"),
}
PRODUCTS = {"prod": np.sum, "nanprod": np.sum, "cumprod": np.cumsum, "multiply.reduce": np.add.reduce}
SPREADS = {"var", "std", "norm", "nanvar", "nanstd", "cov"}
# A few roundings at the operands' scale.
FORMULAS = {"average", "interp", "linspace", "logaddexp", "logaddexp2", "logsumexp", "softmax", "log_softmax"}
EXTREMA = {
    *("max", "min", "maximum", "minimum", "fmax", "fmin", "clip", "ptp", "nanmax", "nanmin"),
    *(
        f"{ufunc}.{method}"
        for ufunc in ("maximum", "minimum")
        for method in ("reduce", "reduceat", "accumulate", "outer", "at")
    ),
}
SCATTERED_SUMS = {"add.at", "subtract.at", "bincount"}
WRITERS = {
    *("put", "putmask", "place", "put_along_axis", "fill_diagonal", "copyto", "fill"),
    *("add.at", "subtract.at", "multiply.at", "maximum.at", "minimum.at"),
}
# Exact on real numbers.
ROUNDED_IF_COMPLEX = {
    *("abs", "absolute", "angle", "sign", "sqrt", "square", "reciprocal", "multiply", "multiply.outer", "divide"),
    *("outer", "kron", "cross", "polyval", "vander", "gradient", "round"),
}
# These hand on a NaN with its sign. IEEE 754 leaves the sign of any other NaN to the CPU.
KEEP_SIGNS = WRITERS - SCATTERED_SUMS - {"multiply.at", "maximum.at", "minimum.at"} | {
    *("abs", "absolute", "fabs", "negative", "positive", "copysign", "astype", "view", "copy", "array", "asarray"),
    *("where", "take", "concatenate", "stack", "roll", "flip", "repeat", "tile", "reshape", "ravel", "transpose"),
}
READ_SIGNS = {"copysign": 1, "signbit": 0, "view": 0}  # with the position of the operand
NOTABLE = {"astype", "full_like"}.union(
    READ_SIGNS,
    ROUNDED_IF_COMPLEX,
    TRANSCENDENTAL,
    SUMS,
    MEANS,
    CONTRACTIONS,
    PRODUCTS,
    SPREADS,
    FORMULAS,
    EXTREMA,
    SCATTERED_SUMS,
    WRITERS,
)
GRID = 256  # sums of small multiples of 1 / GRID are exact in any order


class Unspecified(Exception):
    """The contract does not settle what this call gives. A comment at each `raise` says where it allows that."""


@dataclass(frozen=True)
class Operation:
    """A call of one of the `NOTABLE` functions. The owner of a method is its first argument."""

    name: str
    function: Callable
    args: tuple
    options: dict

    @property
    def operands(self) -> list[np.ndarray]:
        arrays = [arg for arg in self.args if isinstance(arg, np.ndarray | np.generic)]
        return [np.asarray(array, np.complex128 if np.iscomplexobj(array) else np.float64) for array in arrays]

    @property
    def is_complex(self) -> bool:
        return any(map(is_complex, self.args))

    def without_out(self):
        return self.function(*self.args, **{key: self.options[key] for key in self.options.keys() & {"dtype"}})

    def in_double(self, operands: list[np.ndarray], function: Callable | None = None):
        others = iter(operands)
        args = [next(others) if isinstance(arg, np.ndarray | np.generic) else arg for arg in self.args]
        options = {key: value for key, value in self.options.items() if key not in ("dtype", "out")}
        return (function or self.function)(*args, **options)


def is_complex(value) -> bool:
    return isinstance(value, complex) or getattr(getattr(value, "dtype", None), "kind", "") == "c"


def check_cast(value, dtype) -> None:
    value = value.real if is_complex(value) else value
    if np.dtype(dtype).kind in "iu" and _is_float(value):
        limits, whole = np.iinfo(dtype), np.trunc(np.asarray(value, np.float64))
        if not np.all((whole >= float(limits.min)) & (whole < float(limits.max + 1))):
            raise Unspecified("a float is outside the range of an integer")  # "depends on the CPU"


def check_operands(operation: Operation, has_computed_nan: bool) -> None:
    name, args = operation.name, operation.args
    if operation.is_complex:
        _check_finite(*operation.operands)
    if name == "astype":
        check_cast(*args)
    if "dtype" in operation.options:
        check_cast(args[0], operation.options["dtype"])
    if name in WRITERS or name == "full_like":
        for value in args[1:]:
            check_cast(value, args[0].dtype)
    if name in READ_SIGNS and has_computed_nan and np.isnan(args[READ_SIGNS[name]]).any():
        raise Unspecified(
            "the sign of a NaN that arithmetic gave"
        )  # "depends on the CPU": x86 sets it, and Arm does not
    if name.endswith(".at") and np.result_type(args[0], np.asarray(args[2])).kind == "f":
        check_cast(args[0].astype(float), args[0].dtype)  # uint64 meets int64 as a float


def zero_has_either_sign(operation: Operation) -> bool:
    """Which of two zeros is the larger depends on NumPy's vector width, and the sum's first term on its BLAS."""
    if operation.name in EXTREMA:
        return _has_negative_zero(operation.args)
    return operation.name in CONTRACTIONS | FORMULAS | {"cov"}


def scattered_sum_bound(operation: Operation):
    """For each element that `bincount` gives or that `add.at` leaves, from the operands before it runs."""
    if operation.name == "bincount":
        (index, *_), options = operation.args, operation.options
        terms = _finite_sizes(options.get("weights", np.ones(np.shape(index))))
        counts, magnitude = (np.bincount(index, part, options.get("minlength", 0)) for part in (None, terms))
        start, real = 0, np.finfo(np.float64)
    else:
        target, index, terms = operation.args
        start, terms, real = _finite_sizes(target), _finite_sizes(terms), np.finfo(target.dtype)
        counts, magnitude = np.zeros(target.shape), start.copy()
        np.add.at(counts, index, 1)
        np.add.at(magnitude, index, terms)
    _check_range(magnitude, real)
    exact = (counts < 2) | _whole([start, terms], GRID) & (magnitude * GRID < 2.0**real.nmant)
    return np.where(exact, 0, counts * real.eps * magnitude)


def error_bound(operation: Operation, result: np.ndarray):
    """For each element of a floating-point `result`. It is zero where every order of evaluation is exact."""
    name, real = operation.name, np.finfo(result.dtype)
    if operation.is_complex and name in TRANSCENDENTAL | ROUNDED_IF_COMPLEX:
        return complex_bound(result)
    if name in TRANSCENDENTAL:
        spacing = np.spacing(abs(result))
        if "out" in operation.options:  # which may be wider than the dtype that it is computed in
            spacing = np.maximum(spacing, np.spacing(abs(operation.without_out())))
        return np.where(result == 0, 0, 4 * spacing)
    if name == "bincount":
        return scattered_sum_bound(operation)
    if name not in SUMS.union(MEANS, PRODUCTS, CONTRACTIONS, SPREADS, FORMULAS):
        return 0
    operands = operation.operands
    sizes = list(map(_finite_sizes, operands))
    largest = max((size.max(initial=0) for size in sizes), default=0)
    terms = max([1, *(operand.size for operand in operands)])
    relative = 4 * real.eps + terms * np.finfo(np.float64).eps
    drift = abs(result - operation.in_double(operands))  # NumPy's own
    if name in FORMULAS:
        return relative * (largest + np.where(np.isfinite(result), abs(result), 0).max(initial=0)) + drift
    if name in PRODUCTS:
        bits = operation.in_double([abs(np.log2(sizes[0] + (sizes[0] == 0)))], PRODUCTS[name])
        return np.where(_whole(operands, 1) & (bits < real.nmant), 0, terms * real.eps * abs(result))
    if name in SPREADS:
        _check_range(terms * largest**2, real)
        is_square = name == "cov" or "var" in name
        from_mean = relative * largest**2 if name == "cov" else (relative * largest) ** (2 if is_square else 1)
        underflow = terms * float(real.smallest_subnormal) * bool(0 < largest < math.sqrt(real.tiny / real.eps))
        return relative * abs(result) + from_mean + (underflow if is_square else math.sqrt(underflow)) + drift
    if _may_be_factored(operation) and not all(np.isfinite(operand).all() for operand in operands):
        # "Products of matrices may be reordered"
        raise Unspecified("where an infinity meets a zero depends on the order of the contractions")
    magnitude = abs(operation.in_double(sizes))
    _check_range(magnitude * terms, real)
    scale = next((scale for scale in (1, 4, GRID) if _whole(sizes, scale)), np.inf)
    exact = (magnitude * scale ** len(operands) < 2.0**real.nmant) & (name not in MEANS and not operation.is_complex)
    return np.where(exact, 0, relative * magnitude + drift)


def _may_be_factored(operation: Operation) -> bool:
    """Whether a sum may be taken ahead of a product: in a chain, or over an index that only one operand has."""
    if operation.name != "einsum" or len(operation.operands) != 2:
        return len(operation.operands) > 2
    left, right, result = map(set, operation.args[0].replace("->", ",").split(","))
    return not (left ^ right) <= result


def complex_bound(result: np.ndarray) -> np.ndarray:
    """Complex arithmetic is accurate in the norm, and not in each part."""
    _check_finite(result)
    return 8 * np.finfo(result.dtype).eps * abs(result)


def _check_finite(*arrays: np.ndarray) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise Unspecified("complex arithmetic on infinities and NaNs")  # a "norm-wise tolerance" needs a finite norm


def accumulation_bound(total, term, result):
    """For one step of `total += term` or `-=` in a loop, which may be a sum in any order."""
    eps, largest, exact_below = _limits(getattr(result, "dtype", float))
    if not isinstance(result, np.ndarray):  # the same rule, for the scalar loops that spend their time here
        total, term = abs(float(total)), abs(float(term))
        magnitude = total + term
        if magnitude < exact_below and (total * GRID).is_integer() and (term * GRID).is_integer():
            return 0
        if magnitude > largest and math.isfinite(total) and math.isfinite(term):
            raise Unspecified("whether it overflows depends on the order")  # "may be reordered"
        return eps * magnitude
    total, term = _finite_sizes(total), _finite_sizes(term)
    magnitude = total + term
    _check_range(magnitude, np.finfo(result.dtype))
    return 0 if _whole([total, term], GRID) and np.all(magnitude < exact_below) else eps * magnitude


@functools.cache
def _limits(dtype) -> tuple[float, float, float]:
    real = np.finfo(dtype)
    return float(real.eps), float(real.max) / 4, 2.0**real.nmant / GRID / 4


def _finite_sizes(value) -> np.ndarray:
    sizes = abs(np.asarray(value, np.complex128 if is_complex(value) else np.float64))
    return np.where(np.isfinite(sizes), sizes, 0)


def _is_float(value) -> bool:
    return isinstance(value, float) or (isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f")


def _has_negative_zero(args: tuple) -> bool:
    return any(np.any((arg == 0) & np.signbit(arg)) for arg in args if _is_float(arg))


def _whole(arrays: list[np.ndarray], scale: int) -> bool:
    return all(np.array_equal(np.rint(array * scale), array * scale) for array in arrays)


def _check_range(magnitude: np.ndarray, real: np.finfo) -> None:
    if np.any(magnitude > real.max / 4):
        raise Unspecified("whether it overflows depends on the order")  # "may be reordered"
