"""How far the contract lets the result of one operation differ from NumPy's."""

from collections.abc import Callable

import numpy as np

TRANSCENDENTAL = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot", "pow", "power"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh", "arcsinh"),
}
SUMS = {"sum", "cumsum", "mean"}
PRODUCTS = {"prod", "cumprod"}
CONTRACTIONS = {"matmul", "dot", "inner", "vdot"}
SPREADS = {"var", "std", "norm"}
EXTREMA = {"max", "min", "maximum", "minimum", "fmax", "fmin", "clip", "ptp"}


class Unspecified(Exception):
    """The contract does not settle what this call gives."""


def check_cast(value, dtype) -> None:
    if np.asarray(value).dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        if not np.all((value >= limits.min // 2) & (value <= limits.max // 2)):
            raise Unspecified("a float is near or outside the range of an integer")


def check_operands(name: str, args: tuple) -> None:
    if name == "astype":
        check_cast(*args)
    if name in ("copysign", "signbit") and np.isnan(args[-1]).any():
        raise Unspecified("the sign of a NaN")


def zero_has_either_sign(name: str, args: tuple) -> bool:
    if name in SUMS | EXTREMA:
        floats = [arg for arg in args if np.asarray(arg).dtype.kind == "f"]
        return any(np.any((arg == 0) & np.signbit(arg)) for arg in floats)
    return name in CONTRACTIONS


def error_bound(name: str, function: Callable, args: tuple, options: dict, result: np.ndarray):
    """For each element of a floating-point `result`. It is zero where every order of evaluation is exact."""
    real = np.finfo(result.dtype)
    if name in TRANSCENDENTAL:
        return np.where(result == 0, 0, 4 * np.spacing(abs(result)))
    if name not in SUMS | PRODUCTS | CONTRACTIONS | SPREADS:
        return 0
    count = 2 if name in CONTRACTIONS else 1
    operands = [np.asarray(arg, np.float64) for arg in args[:count]]
    sizes = [np.where(np.isfinite(operand), abs(operand), 0) for operand in operands]
    options = {key: value for key, value in options.items() if key != "dtype"}

    def wide(function, *operands):
        return function(*operands, *args[count:], **options)

    terms = max(operands[0].size, 1)
    relative = 4 * real.eps + terms * np.finfo(np.float64).eps
    drift = abs(result - wide(function, *operands))  # NumPy's own
    if name in PRODUCTS:
        bits = wide(np.sum if name == "prod" else np.cumsum, abs(np.log2(sizes[0] + (sizes[0] == 0))))
        _check_range(np.exp2(bits), real)
        return np.where(_whole(sizes, 1) & (bits < real.nmant), 0, terms * real.eps * abs(result))
    if name in SPREADS:
        largest = sizes[0].max(initial=0)
        _check_range(terms * largest**2, real)
        if 0 < largest**2 < real.tiny / real.eps:
            raise Unspecified("squares underflow")
        from_mean = (relative * largest) ** (2 if name == "var" else 1)
        return relative * abs(result) + from_mean + drift
    magnitude = wide(function, *sizes)
    _check_range(magnitude * terms, real)
    scale = next((scale for scale in (1, 4, 256) if _whole(sizes, scale)), np.inf)
    exact = (magnitude * scale**count < 2.0**real.nmant) & (name != "mean")
    return np.where(exact, 0, relative * magnitude + drift)


def _whole(arrays: list[np.ndarray], scale: int) -> bool:
    return all(np.array_equal(np.rint(array * scale), array * scale) for array in arrays)


def _check_range(magnitude: np.ndarray, real: np.finfo) -> None:
    if np.any(magnitude > real.max / 4):
        raise Unspecified("whether it overflows depends on the order")
