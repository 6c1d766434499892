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
        for method in ("reduce", "reduceat", "accumulate", "outer")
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
NOTABLE = {"astype", "full_like", "copysign", "signbit", "view"}.union(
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
    """The contract does not settle what this call gives."""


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
            raise Unspecified("a float is outside the range of an integer")


def check_operands(operation: Operation) -> None:
    name, args = operation.name, operation.args
    if operation.is_complex:
        _check_finite(*operation.operands)
    if name == "logsumexp" and not np.size(args[0]):
        raise Unspecified("SciPy fails on some empty arrays")
    if name in ("dot", "inner") and not all(map(np.ndim, args[:2])):
        _check_finite(*args[:2])  # BLAS skips a product with a scalar zero
    if name == "astype":
        check_cast(*args)
    if "dtype" in operation.options:
        check_cast(args[0], operation.options["dtype"])
    if name in WRITERS or name == "full_like":
        for value in args[1:]:
            check_cast(value, args[0].dtype)
    if name in ("copysign", "signbit", "view") and np.isnan(args[name == "copysign"]).any():
        raise Unspecified("the sign of a NaN")
    if name.endswith(".at") and not args[0].flags.writeable:
        raise Unspecified("NumPy may write to a read-only array")
    if name.endswith(".at") and np.result_type(args[0], np.asarray(args[2])).kind == "f":
        check_cast(args[0].astype(float), args[0].dtype)  # uint64 meets int64 as a float
    if name in ("maximum.at", "minimum.at") and _has_negative_zero(args):
        raise Unspecified("the sign of the larger of two zeros")
    if name in SCATTERED_SUMS:
        terms = [
            np.nan_to_num(arg, posinf=0, neginf=0) for arg in (*args, *operation.options.values()) if _is_float(arg)
        ]
        if not _whole(terms, 4) or any(abs(term).sum() > 2**20 for term in terms):
            raise Unspecified("a scattered sum that rounds")


def zero_has_either_sign(operation: Operation) -> bool:
    if operation.name in SUMS | MEANS | EXTREMA:
        return _has_negative_zero(operation.args)
    return operation.name in CONTRACTIONS | FORMULAS | {"cov"}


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
    if name not in SUMS.union(MEANS, PRODUCTS, CONTRACTIONS, SPREADS, FORMULAS):
        return 0
    operands = operation.operands
    sizes = [np.where(np.isfinite(operand), abs(operand), 0) for operand in operands]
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
        if 0 < largest**2 < real.tiny / real.eps:
            raise Unspecified("squares underflow")
        from_mean = relative * largest**2 if name == "cov" else (relative * largest) ** (2 if "var" in name else 1)
        return relative * abs(result) + from_mean + drift
    if _may_be_factored(operation) and not all(np.isfinite(operand).all() for operand in operands):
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
        raise Unspecified("complex arithmetic on infinities and NaNs")


def accumulation_bound(total, term, result):
    """For one step of `total += term` or `-=` in a loop, which may be a sum in any order."""
    eps, largest, exact_below = _limits(getattr(result, "dtype", float))
    if not isinstance(result, np.ndarray):  # the same rule, for the scalar loops that spend their time here
        total, term = abs(float(total)), abs(float(term))
        magnitude = total + term
        if magnitude < exact_below and (total * GRID).is_integer() and (term * GRID).is_integer():
            return 0
        if magnitude > largest and math.isfinite(total) and math.isfinite(term):
            raise Unspecified("whether it overflows depends on the order")
        return eps * magnitude
    total, term = (np.where(np.isfinite(x), abs(np.asarray(x, np.float64)), 0) for x in (total, term))
    magnitude = total + term
    _check_range(magnitude, np.finfo(result.dtype))
    return 0 if _whole([total, term], GRID) and np.all(magnitude < exact_below) else eps * magnitude


@functools.cache
def _limits(dtype) -> tuple[float, float, float]:
    real = np.finfo(dtype)
    return float(real.eps), float(real.max) / 4, 2.0**real.nmant / GRID / 4


def _is_float(value) -> bool:
    return isinstance(value, float) or (isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f")


def _has_negative_zero(args: tuple) -> bool:
    return any(np.any((arg == 0) & np.signbit(arg)) for arg in args if _is_float(arg))


def _whole(arrays: list[np.ndarray], scale: int) -> bool:
    return all(np.array_equal(np.rint(array * scale), array * scale) for array in arrays)


def _check_range(magnitude: np.ndarray, real: np.finfo) -> None:
    if np.any(magnitude > real.max / 4):
        raise Unspecified("whether it overflows depends on the order")
