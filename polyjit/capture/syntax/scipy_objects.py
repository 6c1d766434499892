"""Stand-ins for SciPy's objects: sparse matrices, distributions, and the wrappers of LAPACK and BLAS."""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from polyjit.capture.values.admitter import admission
from polyjit.capture.values.foreign import Refused
from polyjit.capture.values.protocol import Results, Value
from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply, Constant, Source, Term
from polyjit.ops import lookup
from polyjit.ops.core import mixed, registry
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_size
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.scipy import linalg, sparse, stats

Path = Source | Constant
Parameters = tuple[tuple[Value, ...], dict[str, Value]]  # as they were passed
_INDICES = {"csr": ("indptr", "indices"), "csc": ("indices", "indptr"), "coo": ("row", "col")}  # of rows, of columns


def stand_in(value: Any, source: Path) -> Value:
    """None for a value that is none of these."""
    kind = type(value)
    if kind.__name__ == "fortran":
        return _wrapper(value, source)
    if kind is types.MethodType and _is_distribution(value.__self__) and value.__name__ in stats.METHODS:
        tracer().guard("is", Apply(getattr, (source, Constant("__func__"))), value.__func__)
        return getattr(admission().admit(value.__self__, source.attribute("__self__", source.label)), value.__name__)
    if _is_distribution(value):
        return _distribution(value, source)
    if kind.__module__.startswith("scipy.sparse.") and getattr(value, "format", None) in _INDICES:
        return _sparse(value, source)
    return None


def _wrapper(value: Any, source: Path) -> Value | None:
    name = value.__name__.removeprefix("function ")
    modules = (sys.modules.get(f"scipy.linalg.{part}") for part in ("lapack", "blas"))
    if not any(getattr(module, name, None) is value for module in modules):
        return None
    tracer().guard("is", source, value)
    if (definition := linalg.wrapper(name)) is None:
        return Refused(value, source, f"the LAPACK or BLAS routine `{name}` is not supported")
    return partial(registry.invoke, name, definition)


class _Closed(Refused):
    """Whatever a subclass does not define is refused. One that the program has made has no `source`."""

    def __init__(self, kind: type, source: Path | None, reason: str, **fields: object) -> None:
        vars(self).update(_source=source, _type=kind, _reason=reason, **fields)

    def _result(self, results: Results) -> Term:
        return self._source or self._refuse()


def _is_distribution(value: object) -> bool:
    """One of SciPy's own, frozen or not. Those that a user derives or builds from data have state of their own."""
    if not type(value).__module__.startswith("scipy.stats."):
        return False
    family = getattr(value, "dist", value)
    return hasattr(family, "_parse_args") and type(_original(family)) is type(family)


def _original(family: Any) -> Any:
    return getattr(sys.modules["scipy.stats"], str(family.name), None)


def _settings(family: Any) -> tuple[object, ...]:
    return type(family), family.name, family.badvalue != family.badvalue


def _distribution(value: Any, source: Path) -> Value:
    tracer().guard("type", source, type(value))
    is_frozen = hasattr(value, "dist")
    family, path = (value.dist, source.attribute("dist")) if is_frozen else (value, source)
    original = _original(family)
    tracer().guard("equals", Apply(_settings, (path,)), _settings(family))
    if family is not original and not (is_frozen and _settings(family) == _settings(original)):
        tracer().guard("is", path, family)
        original = family
    if not _settings(family)[-1]:
        return Refused(value, source, f"`{source.label}` has a `badvalue` of its own")
    if not is_frozen:
        return Distribution(original, type(value), source, None)
    args, kwargs = (admission().admit(getattr(value, part), source.attribute(part)) for part in ("args", "kwds"))
    if not (isinstance(args, tuple) and isinstance(kwargs, dict)):
        return Refused(value, source, f"`{source.label}` has parameters that are not supported")
    return Distribution(original, type(value), source, (tuple(args), {key: kwargs[key] for key in kwargs}))


class Distribution(_Closed):
    _family: Any
    _frozen: Parameters | None

    def __init__(self, family: Any, kind: type, source: Path | None, frozen: Parameters | None) -> None:
        reason = f"of `scipy.stats.{family.name}`, only {', '.join(stats.METHODS)} are supported"
        super().__init__(kind, source, reason, _family=family, _frozen=frozen)

    def _held(self) -> list[Value]:
        return list(self._frozen or ())

    def __call__(self, /, *args: Value, **kwargs: Value) -> Value:
        if self._frozen is not None:
            self._refuse()
        self._parameters(args, kwargs)
        kind = type(self._family(*[1] * self._family.numargs))
        return Distribution(self._family, kind, None, (args, kwargs))

    def __getattr__(self, name: str) -> Value:
        if name not in stats.METHODS or not hasattr(self._family, name):
            self._refuse()
        return partial(self._evaluate, name)

    def _evaluate(self, method: str, /, *args: Value, **kwargs: Value) -> Value:
        point = next(iter(inspect.signature(getattr(self._family, method)).parameters))  # `x`, `k` or `q`
        if not args and point in kwargs:
            args = (kwargs.pop(point),)
        if not args or (self._frozen is not None and (args[1:] or kwargs)):
            raise Unsupported(f"`{method}` of `scipy.stats.{self._family.name}` is given the wrong arguments")
        parameters = self._parameters(*(self._frozen or (args[1:], kwargs)))
        return stats.evaluate(lookup.definition_of, self._family, method, args[0], *parameters)

    def _parameters(self, args: tuple[Value, ...], kwargs: dict[str, Value]) -> tuple[Value, ...]:
        """`loc`, `scale`, and then those of its shape."""
        try:
            shapes, loc, scale = self._family._parse_args(*args, **kwargs)
        except TypeError:
            raise Unsupported(f"`scipy.stats.{self._family.name}` is given the wrong parameters") from None
        return loc, scale, *shapes


def _sparse(value: Any, source: Path) -> Value:
    tracer().guard("type", source, type(value))
    parts = ("shape", "data", *_INDICES[value.format])
    shape, *others = (admission().admit(getattr(value, part), source.attribute(part)) for part in parts)
    arrays = [array for array in others if isinstance(array, Array)]
    if not isinstance(shape, tuple) or len(shape) != 2 or len(arrays) < len(others):
        return Refused(value, source, f"`{source.label}` is a sparse array, and is no matrix of ordinary numbers")
    rows, columns = map(as_size, shape)
    return Sparse(type(value), source, sparse.Matrix(value.format, (rows, columns), *arrays))


@cache
def _squeezes(kind: type) -> bool:
    """Whether a single row times a vector is a scalar, as it is for `coo_array`."""
    return not np.ndim(kind(np.ones((1, 2))) @ np.ones(2))


class Sparse(_Closed):
    """A CSR, CSC or COO matrix. Its arrays are inputs, so another matrix needs no new variant."""

    __array_priority__ = 10.0
    _matrix: sparse.Matrix

    def __init__(self, kind: type, source: Path | None, matrix: sparse.Matrix) -> None:
        reason = "a sparse matrix is supported in products with dense arrays and numbers; do the rest outside"
        super().__init__(kind, source, reason, _matrix=matrix)

    def _held(self) -> list[Value]:
        return [self._matrix.values, self._matrix.rows, self._matrix.columns]

    def __getattr__(self, name: str) -> Value:
        matrix = self._matrix
        found = {
            "shape": tuple(map(python_int, matrix.shape)),
            "ndim": 2,
            "dtype": matrix.values.dtype,
            "format": matrix.format,
            "data": matrix.values,
            "dot": self.__matmul__,
            "transpose": self._transposed,
            **dict(zip(_INDICES[matrix.format], (matrix.rows, matrix.columns), strict=True)),
        }
        return self._transposed() if name == "T" else found[name] if name in found else self._refuse()

    def _transposed(self) -> Sparse:
        matrix = self._matrix.transposed
        return Sparse(getattr(sys.modules["scipy.sparse"], matrix.format + self._type.__name__[3:]), None, matrix)

    def __matmul__(self, other: Value) -> Array:
        product = sparse.times(self._matrix, other)
        is_one = product.ndim == 1 and _squeezes(self._type) and facts().equal(product.sizes[0], 1)
        return product[0] if is_one else product

    def __rmatmul__(self, other: Value) -> Value:
        return (self._transposed() @ as_array(other).T).T

    def __mul__(self, other: Value) -> Value:
        return self._scaled(other) if mixed.is_number(other) else self._as_product(self.__matmul__, other)

    def __rmul__(self, other: Value) -> Value:
        return self._scaled(other) if mixed.is_number(other) else self._as_product(self.__rmatmul__, other)

    def __neg__(self) -> Value:
        return Sparse(self._type, None, replace(self._matrix, values=-self._matrix.values))

    def _scaled(self, factor: Value) -> Sparse:
        return Sparse(self._type, None, replace(self._matrix, values=self._matrix.values * factor))

    def _as_product(self, product: Callable[[Value], Value], other: Value) -> Value:
        """For the older classes, such as `csr_matrix`, `*` is `@`."""
        return product(other) if self._type.__name__.endswith("_matrix") else self._refuse()
