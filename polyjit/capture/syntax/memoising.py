"""`functools.cache` and `lru_cache` on a function that compiled code defines, as in a top-down dynamic program.

Such a cache does not outlive the call, so it is a dict like any other. The wrappers here are interpreted.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Hashable
from typing import TypeVar

from polyjit.capture.syntax import library
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ops.core import scalars

T = TypeVar("T")

DEFAULT_SIZE = 128  # Python's


@library.defines(functools.cache)
def _cache(function: Value, /) -> Value:
    return library.call(interpreted(_unbounded), function)


@library.defines(functools.lru_cache)
def _lru_cache(maxsize: Value = DEFAULT_SIZE, typed: Value = False) -> Value:
    if typed:
        raise Unsupported("`lru_cache(typed=True)` is not supported; leave `typed` out, or keep the results in a dict")
    if maxsize is None:
        return _cache
    if not scalars.is_int(maxsize):  # it is the function, under a decorator without brackets
        return library.call(interpreted(_bounded), DEFAULT_SIZE, maxsize)
    size = operator.index(maxsize)
    return functools.partial(library.call, interpreted(_bounded), size) if size > 0 else lambda function: function


def _key(args: tuple[Hashable, ...], kwargs: dict[str, Hashable]) -> Hashable:
    """A lone Python int is its own key in Python's cache, and so is not found by an equal number of another class."""
    if kwargs:
        return (len(args), *args, *kwargs, *kwargs.values())
    return (type(args[0]) is int, *args) if len(args) == 1 else args


def _unbounded(function: Callable[..., T]) -> Callable[..., T]:
    results: dict[Hashable, T] = {}

    def memoised(*args: Hashable, **kwargs: Hashable) -> T:
        key = _key(args, kwargs)
        if key in results:
            return results[key]
        result = results[key] = function(*args, **kwargs)
        return result

    return memoised


def _bounded(size: int, function: Callable[..., T]) -> Callable[..., T]:
    results: collections.OrderedDict[Hashable, T] = collections.OrderedDict()

    def memoised(*args: Hashable, **kwargs: Hashable) -> T:
        key = _key(args, kwargs)
        if key in results:
            results.move_to_end(key)
            return results[key]
        result = function(*args, **kwargs)
        if key not in results:  # a call inside that one may have put it there
            if len(results) == size:
                results.popitem(last=False)
            results[key] = result
        return result

    return memoised
