"""Python's comparisons, `in` and `is`. One object may have several stand-ins, so their identity says too little."""

from __future__ import annotations

import ast
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from polyjit.capture.containers import ordering
from polyjit.capture.containers.base import Collection
from polyjit.capture.containers.objects import PooledObject
from polyjit.capture.flow import conditions, deferred, tables, text
from polyjit.capture.flow.conditions import Truth, negated
from polyjit.capture.syntax.identity import is_same
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.series import AnyLength
from polyjit.capture.values.strings import Snippet
from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply
from polyjit.ops.core import mixed, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import Range, is_integer
from polyjit.ops.core.mixed import Mixed
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import Known, PyBool, PyScalar, int_size, kind_of, truth

_OPERATORS: dict[type, ordering.Comparison] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


def compare(comparison: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(comparison, ast.In | ast.NotIn):
        found = _contains(right, text.fixed(left))
        return found if isinstance(comparison, ast.In) else negated(found)
    if isinstance(comparison, ast.Is | ast.IsNot):
        same = truth(mixed.each(_is, left, right))
        return same if isinstance(comparison, ast.Is) else negated(same)
    if isinstance(left, partial) and isinstance(right, partial) and left is not right:
        origins = [origin for side in (left, right) for origin in admission().origins(side)[:1]]
        if len(origins) < 2:
            raise Unsupported("two methods or partial functions are compared")
        test = _OPERATORS[type(comparison)]
        entry = Known(test(*(origin.value for origin in origins)), Apply(test, tuple(o.term for o in origins)))
        return scalars.entry_scalar(entry)
    left, right = (side.fixed() if isinstance(side, Range) else side for side in (left, right))
    if isinstance(left, tuple) and isinstance(right, tuple) and _has_data(left + right):
        return _compare_tuples(_OPERATORS[type(comparison)], left, right)
    result = _OPERATORS[type(comparison)](left, right)
    integers = kind_of(left) is kind_of(right) is int
    if integers and isinstance(comparison, ast.Eq | ast.NotEq) and isinstance(result, PyBool):
        return conditions.equality(result, int_size(left) - int_size(right), isinstance(comparison, ast.Eq))
    return result


def _has_data(items: tuple[Value, ...]) -> bool:
    return any(
        isinstance(item, Collection) or (mixed.is_number(item) and scalars.known(item) is None)
        for item in deferred.contents(items)
    )


def _compare_tuples(test: ordering.Comparison, left: tuple[Value, ...], right: tuple[Value, ...]) -> Value:
    if test in (operator.eq, operator.ne):
        same = mixed.as_truth(ordering.equal(left, right))
        return same if test is operator.eq else negated(same)
    return ordering.ordered(left, right, test)


def _is(a: Value, b: Value) -> Truth:
    if isinstance(a, PooledObject) or isinstance(b, PooledObject):
        return a._is(b) if isinstance(a, PooledObject) else _is(b, a)
    return truth(a == b) if kind_of(a) is kind_of(b) is bool else is_same(a, b)


def _contains(container: Any, item: Value) -> Truth:
    if isinstance(container, Collection):
        return container._contains(item)
    if isinstance(container, tuple | list) and isinstance(item, tuple) and _has_data((item, *container)):
        matches: list[mixed.Flag] = [False, *(other is item or ordering.equal(other, item) for other in container)]
        return mixed.as_truth(reduce(ordering.either, matches))
    if tables.is_lookup(container, item):
        return tables.contains(container, item)
    if isinstance(item, Snippet) and isinstance(container, str):
        return item._is_in(container)
    if isinstance(container, Array):
        return truth(xp.any(container == item))
    if isinstance(container, Range | range) and scalars.is_int(item) and kind_of(item) is int:
        start, stop, step = container.start, container.stop, container.step
        bounds = (item >= start, item < stop) if step > 0 else (item <= start, item > stop)
        return truth(reduce(operator.and_, bounds, (item - start) % step == 0))
    if isinstance(container, Range | range) and isinstance(item, Mixed) and is_integer(item):
        return _contains(container, item.as_python())
    if isinstance(item, Mixed):
        return truth(mixed.each(_contains, container, item))
    is_number = isinstance(item, PyScalar) or (isinstance(item, Array) and item.scalar is not None)
    if isinstance(container, AnyLength) and is_number and scalars.known(item) is None:
        return truth(xp.any(container._numbers()[0] == item))
    if isinstance(item, partial):
        raise Unsupported("a method or a partial function is looked for with `in`")
    if (
        isinstance(container, tuple | list)
        and is_number
        and any(is_same(item, nan) for nan in filter(_is_nan, container))
    ):
        return True  # Python tries `is` first, and only for a NaN does that matter
    varies = isinstance(item, PyScalar | Array | Snippet) and scalars.known(item) is None
    if varies and isinstance(container, tuple | list | set | frozenset | str):
        options = sorted(container, key=repr) if isinstance(container, set | frozenset) else container
        found: Truth = reduce(operator.or_, (option is item or truth(item == option) for option in options), False)
        return found
    return item in container


def _is_nan(value: Value) -> bool:
    return isinstance(value, float | np.floating) and value != value
