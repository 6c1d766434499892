"""Where the program makes a container, this decides whether it is a plain one or lies in growable buffers."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from types import BuiltinMethodType, MethodType
from typing import Any

from polyjit.capture.containers import lists
from polyjit.capture.containers.base import Collection, Container
from polyjit.capture.containers.dicts import Dict
from polyjit.capture.containers.lists import List
from polyjit.capture.containers.objects import PooledObject
from polyjit.capture.containers.sets import Set
from polyjit.capture.containers.tuples import Tuple
from polyjit.capture.flow import cells, deferred
from polyjit.capture.state import current
from polyjit.capture.values import sequences
from polyjit.capture.values.containers import as_iterable
from polyjit.capture.values.instances import Instance
from polyjit.capture.values.protocol import Value, as_function
from polyjit.capture.values.series import AnyLength, Series
from polyjit.ops.core import mixed, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import Range, as_size, is_integer
from polyjit.ops.core.facts import NotConstant
from polyjit.ops.core.tracer import facts

MAX_FIXED = 256  # a constant number of items up to this unrolls
MAX_FEW = 32  # and so does a list of this many, though another call may have more

MAX_OBJECTS = 12  # in a list whose loop unrolls
_MAKERS = ("copy", "union", "intersection", "difference", "symmetric_difference")
_BULK = (
    "extend",
    "update",
    "difference_update",
    "intersection_update",
    "issubset",
    "issuperset",
    "isdisjoint",
    *_MAKERS[1:],
)


def is_long(items: Value) -> bool:
    """Whether a loop over it would stay a loop."""
    if isinstance(items, Collection):
        return True
    if isinstance(items, sequences.Streamed):
        return items._is_long
    length = sequences.length_of(items)
    return length is not None and (length.constant is None or length.constant > MAX_FIXED)


def is_data(items: Value) -> bool:
    """Whether an iterable has enough items, in this call, to be looped over in compiled code.

    A few are more likely the layers of a model, which unroll to better code. Either choice is right for any length.
    """
    if isinstance(items, str | bytes) or not is_long(items):
        return False
    length = None if isinstance(items, AnyLength | sequences.Streamed) else sequences.length_of(items)
    return length is None or not facts().known(length) or facts().value(length) > MAX_FEW


def is_promoted(site: Hashable = None, *, unless_refused: bool = False) -> bool:
    """Whether a container from this site, or the current one, is to be in buffers.

    With `unless_refused` that is the first choice, and otherwise it needs an earlier attempt that has asked for it.
    """
    state = current()
    site = site or state.here()
    return site not in state.choices.conservative and (unless_refused or state.choices.is_promoted(site))


def made(plain: Value, site: Hashable = None) -> Value:
    """Takes what an expression has just made. If that is a plain container, it can be promoted from now on."""
    state = current()
    if type(plain) not in (list, dict, set) or id(plain) in state.containers:
        return plain
    site = site or state.here()
    if is_promoted(site):
        return Set._like(plain, site) if type(plain) is set else make(type(plain), site, plain)
    state.containers[id(plain)] = plain, site
    return plain


def make(kind: type, site: Hashable, /, *args: Value, **kwargs: Value) -> Container:
    if kind is dict:
        return Dict._of(site, None, *args, **kwargs)
    (items,) = args or [()]
    return List._of(items, site) if kind is list else Set._of(items, site)


def has_data_length(items: Value) -> bool:
    return isinstance(items, Collection) and not facts().known(items._length)


def make_tuple(items: Collection) -> Value:
    if isinstance(items, Tuple):
        return items
    return Tuple._of(items if isinstance(items, List) else List._of(items, current().here("items")), current().here())


def construct(kind: type, /, *args: Value, **kwargs: Value) -> Value:
    """`list(...)`, `dict(...)` or `set(...)`."""
    if kind is list and len(args) == 1 and isinstance(args[0], Series) and args[0]._type is list:
        return as_function(args[0].copy)()
    is_symbolic = bool(args) and (is_data(args[0]) or (kind is list and isinstance(args[0], Range)))
    if len(args) <= 1 and (kind is dict or not kwargs) and is_promoted(unless_refused=is_symbolic):
        return make(kind, current().here(), *args, **kwargs)
    with making():
        return made(kind(*args, **kwargs))


@contextmanager
def making(site: Hashable = None) -> Iterator[None]:
    """Around the code that makes a plain container, which fails if data decides its keys or its length."""
    try:
        yield
    except NotConstant:
        current().choices.promote([site or current().here()])
        raise


def starred(items: Value) -> Iterable[Value]:
    """The items of `*items` as they are now, since the rest of the display may change them."""
    if isinstance(items, Series) and items._type is list:
        return items
    site = current().here("starred")
    return List._of(items, site) if is_promoted(site, unless_refused=is_data(items)) else list(as_iterable(items))


def double_starred(mapping: Any) -> Iterable[Value]:
    return mapping.copy().items() if isinstance(mapping, Dict) else list({**mapping}.items())


def display(kind: type, parts: list[Iterable[Value]]) -> Value:
    """`[...]` or `{...}`, from runs of its items. Those of a dict are pairs."""
    parts = [part for part in parts if type(part) is not list or part] or [[]]
    if kind is list and isinstance(parts[0], Series) and all(type(part) is list for part in parts[1:]):
        return added(parts[0], list(itertools.chain(*parts[1:])))
    if not is_promoted(unless_refused=any(type(part) is not list for part in parts)):
        with making():
            return made(kind(itertools.chain(*parts)))
    container = make(kind, current().here(), parts[0])
    for part in parts[1:]:
        getattr(container, "extend" if kind is list else "update")(part)
    return container


def added(first: Any, second: Value) -> Value:
    """`first + second`, also where the length of a list is symbolic and data gives the new items."""
    if lists.is_list(first) and lists.is_list(second) and not isinstance(first, list):
        from_data = type(second) is list and not all(map(_is_known_number, second))
        if is_promoted(unless_refused=from_data):
            return lists.joined(first, second)
    return made(first + second)


def _is_known_number(value: Value) -> bool:
    return mixed.is_number(value) and scalars.known(value) is not None


def multiplied(left: Any, right: Value) -> Value:
    """`left * right`. With `[0] * n`, one variant serves every `n`."""
    items, times = (left, right) if isinstance(left, list) else (right, left)
    is_count = is_integer(times) or (isinstance(times, Array) and times.scalar is not None and times.dtype.kind in "iu")
    if not (isinstance(items, list) and is_count):
        return left * right
    count = facts().normal(as_size(times))
    if count.constant is not None:
        is_many = count.constant * len(items) > MAX_FIXED
    else:
        is_many = holds_only_data(items, nones=False) or not facts().known(count) or facts().value(count) > MAX_FEW
    if is_promoted(unless_refused=is_many):
        return lists.repeated(items, scalars.python_int(count))
    return made(items * scalars.fixed(scalars.python_int(count)))


def gives_new_container(function: Value) -> bool:
    """Whether it is a method such as `list.copy`."""
    if isinstance(function, MethodType):  # that of a stand-in for the caller's
        return isinstance(function.__self__, list | dict) and function.__name__ == "copy"
    return isinstance(function, BuiltinMethodType) and function.__name__ in _MAKERS


def before_method(method: Value, args: tuple[Value, ...]) -> None:
    """A plain container that takes in the items of a long one is better in buffers too."""
    if not (isinstance(method, BuiltinMethodType | MethodType) and method.__name__ in _BULK):
        return
    if isinstance(method.__self__, list | dict | set) and any(map(is_data, args)):
        current().prefer_promoted(method.__self__)


def before_walk(items: Value) -> None:
    """So is a list of many like objects. Those that hold a matrix are more likely the layers of a model."""
    if (
        type(items) is not list
        or len(items) <= MAX_OBJECTS
        or not isinstance(first := items[0], Instance | PooledObject)
    ):
        return
    has_matrix = isinstance(first, Instance) and any(array.ndim > 1 for array in cells.arrays_in(first))
    if not has_matrix and all(isinstance(item, type(first)) for item in items):
        current().prefer_promoted(items)


def in_place(update: Callable[[Value, Value], Value], old: Value, operand: Value) -> Value:
    """`old += operand` and the like. Python would ask the operand's stand-in first, and that makes a new container."""
    if not (isinstance(old, list | dict | set) and isinstance(operand, AnyLength)):
        return update(old, operand)
    current().prefer_promoted(old)
    if not (isinstance(old, list) and update is operator.iadd):
        current().promote(old)  # for the reason why it is not
        raise NotConstant
    old.extend(as_iterable(operand))
    return old


def holds_only_data(plain: Value, *, nones: bool = True) -> bool:
    """Whether a plain container loses nothing by being promoted. Arrays are better left where they are."""
    return all(
        mixed.is_number(item) or isinstance(item, Container | scalars.PyScalar) or (nones and item is None)
        for item in deferred.contents(plain)
    )


def after_failure(operands: list[Value]) -> None:
    """An operation on these needed a constant where data decides. If it was on a plain container, promote that."""
    state = current()
    for operand in operands:
        if type(operand) is not list or holds_only_data(operand):
            state.promote(operand)
        else:
            state.promote_at_last(operand)
