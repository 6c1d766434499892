"""Comparisons of items without a branch, and the search that is built on them.

Python compares items by `is` before `==`, which shows in a NaN. Compiled code keeps no identities, so where one could
show, it stops and leaves the call to Python.
"""

from __future__ import annotations

import collections
import enum
import operator
from collections.abc import Callable
from functools import partial
from typing import TypeGuard

from polyjit.capture.containers import schemas
from polyjit.capture.containers.base import Collection
from polyjit.capture.containers.columns import Column
from polyjit.capture.containers.distinct import DISTINCT
from polyjit.capture.containers.fields import compared_names, fields_of, has_generated, has_generated_order
from polyjit.capture.containers.objects import PooledObject
from polyjit.capture.containers.pools import Span
from polyjit.capture.flow import deferred, identities, kinds
from polyjit.capture.flow.deferred import Split
from polyjit.capture.state import current
from polyjit.capture.values.foreign import Object
from polyjit.capture.values.instances import Instance
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.reruns import can_rerun, rerun_or_refuse
from polyjit.capture.values.strings import Snippet
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.graph import Node, walk
from polyjit.ir.sizes import ZERO, Size, size
from polyjit.ops.core import control, layout, mixed, primitives, scalars
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.control import Counter
from polyjit.ops.core.mixed import Flag
from polyjit.ops.core.tracer import tracer

Comparison = Callable[..., object]  # such as `operator.lt`

MAX_RECENT = 200  # nodes that are searched for the uses of a number
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "sqrt", "exp", "log")
_TIE = "two tuples may tie in their numbers, and their other items are compared"


def flag(outcome: object) -> Flag:
    truth = scalars.truth(outcome)
    return truth if isinstance(truth, bool) else truth.value


def as_array(holds: Flag) -> Array:
    return primitives.constant(holds, BOOL) if isinstance(holds, bool) else holds


def both(a: Flag, b: Flag) -> Flag:
    return mixed.pick(a, b, False)


def either(a: Flag, b: Flag) -> Flag:
    return mixed.pick(a, True, b)


def opposite(a: Flag) -> Flag:
    return mixed.pick(a, False, True)


def is_nan(value: Value) -> Flag:
    """Whether it is NaN, or a tuple that holds one."""
    if isinstance(value, Split):
        return _on_each_path(is_nan, value)
    if _may_be_invalid(value):
        return _if_valid(partial(is_nan, value))
    if mixed.is_number(value):
        is_float = any(option.dtype.kind in "fc" for option in mixed.type_of(value).options)
        return is_float and flag(value != value)
    if _is_list(value):
        items = value
        return _if_valid(lambda: control.is_positive(first_where(items._length, lambda k: is_nan(items._at(k))) + 1))
    found: Flag = False
    for item in _fields(value) or ():
        found = either(found, is_nan(item))
    return found


def _fields(value: Value, *, has_nan: bool = True) -> list[Value] | None:
    if isinstance(value, PooledObject):
        return _attributes(value, has_nan=has_nan) if has_generated_order(value._type) else None
    return fields_of(value)


def _attributes(value: PooledObject, *, has_nan: bool) -> list[Value]:
    """Those that a dataclass compares. They may change after the object was stored, so its pool has to watch them."""
    names = compared_names(value._type)
    for name in () if has_nan else names:
        value._schema.require((DISTINCT, name))
    return list(map(value.__getattr__, names))


def _paired_fields(a: Value, b: Value, *, has_nan: bool) -> tuple[list[Value], list[Value]] | None:
    """None unless they compare field by field. An object does so only with one of its own class."""
    classes = {value._type if isinstance(value, Object) else tuple for value in (a, b)}
    first, second = (_fields(value, has_nan=has_nan) for value in (a, b))
    return None if first is None or second is None or len(classes) > 1 else (first, second)


def _is_list(value: Value) -> TypeGuard[Collection]:
    return isinstance(value, Collection) and value._type in (list, tuple, collections.deque)


def _may_be_invalid(*values: Value) -> bool:
    """Whether the fields of one would be read through a handle, on a path that may not be taken."""
    has_fields = (isinstance(value, PooledObject) and has_generated_order(value._type) for value in values)
    return tracer().predicate is not None and any(has_fields)


def _if_valid(compute: Callable[[], Flag]) -> Flag:
    """For code that reads through a handle, which means nothing where the checks are turned off."""
    trace, result = tracer(), primitives.copy(as_array(False))
    predicate, trace.predicate = trace.predicate, None
    try:
        with control.when(as_array(True if predicate is None else from_node(predicate))):
            primitives.scatter(result, (), as_array(compute()), ())
    finally:
        trace.predicate = predicate
    return primitives.as_scalar(result)


def first_where(count: Size, holds: Callable[[Size], Flag]) -> Size:
    """-1 if there is no such position."""
    found = Counter("found", size(-1), lower=-1)
    if count != 0:
        search = control.loop(count, proceed=lambda: control.is_positive(-found.get()))
        with search as k, control.when(as_array(holds(k))):
            found.set(k)
    return found.get()


def _compare_lists(a: Collection, b: Collection, compare: Comparison) -> Flag:
    """The first items that differ decide, and else the lengths."""
    by_length = flag(compare(scalars.python_int(a._length), scalars.python_int(b._length)))
    return _at_first_difference(a, b, lambda x, y: compare is not operator.eq and precedes(x, y, compare), by_length)


def _at_first_difference(a: Collection, b: Collection, test: Callable[[Value, Value], Flag], otherwise: Flag) -> Flag:
    lengths, result = (a._length, b._length), primitives.copy(as_array(otherwise))
    if ZERO not in lengths:
        position = first_where(sizes.minimum(*lengths), lambda k: opposite(equal(a._at(k), b._at(k))))
        with control.when(control.is_positive(position + 1)):
            primitives.scatter(result, (), as_array(test(a._at(position), b._at(position))), ())
    return primitives.as_scalar(result)


def _on_each_path(function: Callable[..., Flag], *values: Value) -> Flag:
    """For values of which one is a `Split`."""
    split = next(value for value in values if isinstance(value, Split))
    test, sides = split.condition.value, []
    for holds in (True, False):
        with mixed.only_where(test if holds else opposite(test)):
            sides.append(function(*(deferred.narrow(value, split.test, holds) for value in values)))
    return mixed.pick(test, *sides)


def _is_comparable(value: Value) -> bool:
    return all(
        mixed.is_number(x) or schemas.is_label(x) or isinstance(x, Snippet) or _fields(x) is not None
        for x in deferred.alternatives(value)
    )


def _may_order_others(value: Value) -> bool:
    """NumPy's scalars take a tuple for an array, and an enum may have methods for it."""
    if mixed.is_number(value):
        return not all(option.python for option in mixed.type_of(value).options)
    return isinstance(value, enum.Enum)


def _are_strings(a: Value, b: Value) -> bool:
    return isinstance(a, str | Snippet) and isinstance(b, str | Snippet)


def _is_new(number: mixed.Number, other: mixed.Number) -> bool:
    """Whether arithmetic has just made a float, and so it is not the very object that `other` is."""
    own = set(tracer().scopes[-1].nodes[-MAX_RECENT:])
    made, reached = _nodes(number), set(_nodes(other))
    if not all(node in own and node.function in _ARITHMETIC for node in made):
        return False
    for node in reversed(tracer().scopes[-1].nodes[-MAX_RECENT:]):
        if node in reached:
            reached.update(
                node.args, (inner for region in node.regions for each in walk(region.nodes) for inner in each.args)
            )
    return reached.isdisjoint(made)


def _nodes(number: mixed.Number) -> list[Node]:
    kind = mixed.type_of(number)
    return [leaf.read() for leaf in mixed.leaves(number, kind)[len(kind.options) - 1 :]]


def equal(a: Value, b: Value, *, has_nan: bool = True) -> Flag:
    """`a is b or a == b`. Without `has_nan`, the caller has made sure that no one NaN is in both."""
    if isinstance(a, Split) or isinstance(b, Split):
        return _on_each_path(partial(equal, has_nan=has_nan), a, b)
    if _may_be_invalid(a, b):
        return _if_valid(partial(equal, a, b, has_nan=has_nan))
    a, b = map(schemas.compared_as, (a, b))
    if mixed.is_number(a) and mixed.is_number(b):
        if has_nan and (are_nan := both(is_nan(a), is_nan(b))) is not False and not (_is_new(a, b) or _is_new(b, a)):
            rerun_or_refuse(are_nan, "a NaN may be looked for among items that hold one")
        return flag(a == b)
    if _is_list(a) and _is_list(b) and a._type is b._type:
        return _if_valid(partial(_compare_lists, a, b, operator.eq))
    if both_fields := _paired_fields(a, b, has_nan=has_nan):
        first, second = both_fields
        same: Flag = len(first) == len(second)
        for pair in zip(first, second, strict=False):
            same = same is not False and both(same, equal(*pair, has_nan=has_nan))
        return either(flag(a._is(b)), same) if isinstance(a, PooledObject) else same
    if isinstance(a, PooledObject) and not a._has_special("__eq__") and not _has_own_equality(b):
        return flag(a._is(b))
    if isinstance(b, PooledObject) and not isinstance(a, PooledObject):
        return equal(b, a, has_nan=has_nan)
    if not (_is_comparable(a) and _is_comparable(b)):
        current().prefer_promoted(a, b)
        raise Unsupported("items that are arrays, dicts or objects are compared; compare numbers, tuples or lists")
    if _are_strings(a, b):
        return flag(a == b)
    return schemas.is_label(a) and schemas.is_label(b) and a == b


def _has_own_equality(value: Value) -> bool:
    return value._has_special("__eq__") if isinstance(value, Object) else not schemas.is_label(value)


def precedes(a: Value, b: Value, compare: Comparison = operator.lt, *, has_nan: bool = True) -> Flag:
    """`a < b`, or another comparison. Of tuples, the first items that differ decide."""
    if isinstance(a, Split) or isinstance(b, Split):
        return _on_each_path(partial(precedes, compare=compare, has_nan=has_nan), a, b)
    if _may_be_invalid(a, b):
        return _if_valid(partial(precedes, a, b, compare, has_nan=has_nan))
    a, b = map(schemas.compared_as, (a, b))
    if (mixed.is_number(a) and mixed.is_number(b)) or _are_strings(a, b) or type(a) is type(b) is bytes:
        return flag(compare(a, b))
    if _is_list(a) and _is_list(b) and a._type is b._type:
        return _if_valid(partial(_compare_lists, a, b, compare))
    if (both_fields := _paired_fields(a, b, has_nan=has_nan)) is None:
        if not (_is_comparable(a) and _is_comparable(b)):
            raise Unsupported("only numbers, strings, tuples and lists can be ordered where data decides")
        if a is None or b is None or not any(map(_may_order_others, (a, b))):
            scalars.require(as_array(False), TypeError, "items of these kinds cannot be ordered")
        else:
            rerun_or_refuse(True, "items of different kinds may be ordered")
        return False
    first, second = both_fields
    pairs = list(zip(first, second, strict=False))
    tied: Flag = True
    result: Flag = False
    for k, pair in enumerate(pairs):
        if k and not (all(map(_is_comparable, pair)) or all(map(_is_list, pair))):
            if tied is False or can_rerun():
                rerun_or_refuse(tied, _TIE)
                return result
            with mixed.only_where(tied):
                same, decides = _tie_break(*pair, compare)
            result, tied = either(result, both(tied, decides)), both(tied, same)
            continue
        with mixed.only_where(tied):
            same = equal(*pair, has_nan=has_nan)
        is_strict = compare in (operator.lt, operator.gt) and all(map(mixed.is_number, pair))  # so not where equal
        with mixed.only_where(decides := tied if is_strict else both(tied, opposite(same))):
            result = either(result, both(decides, precedes(pair[0], pair[1], compare, has_nan=has_nan)))
        tied = both(tied, same)
    return either(result, both(tied, flag(compare(len(first), len(second)))))


def _tie_break(a: Value, b: Value, compare: Comparison) -> tuple[Flag, Flag]:
    """Whether two fields that are arrays or objects are equal, and else whether they are in order. Mostly it raises."""
    if isinstance(a, Split) or isinstance(b, Split):
        same = _on_each_path(lambda x, y: _tie_break(x, y, compare)[0], a, b)
        return same, _on_each_path(lambda x, y: _tie_break(x, y, compare)[1], a, b)
    if _is_comparable(a) and _is_comparable(b):
        same = equal(a, b)
        with mixed.only_where(opposite(same)):
            return same, both(opposite(same), precedes(a, b, compare))
    if kinds.is_array(a) and kinds.is_array(b):
        return _break_by_arrays(a, b, compare)
    current().prefer_promoted(*(side for side in (a, b) if isinstance(side, Instance)))
    objects = [side for side in (a, b) if isinstance(side, PooledObject)]
    has_order = any(side._has_special(f"__{name}__") for side in objects for name in ("lt", "le", "gt", "ge"))
    if has_order or not all(isinstance(side, PooledObject) or side is None for side in (a, b)):
        rerun_or_refuse(True, _TIE)
    same = flag(objects[0]._is(b if objects[0] is a else a))
    if any(side._has_special("__eq__") for side in objects):
        if not all(has_generated(side._type, "eq") for side in objects):
            rerun_or_refuse(True, _TIE)
        if len(objects) == 2 and objects[0]._type is objects[1]._type:
            same = either(same, _if_valid(partial(_have_equal_attributes, *objects)))
    scalars.require(as_array(same), TypeError, "two tuples tie, up to objects that cannot be ordered")
    return True, False


def _have_equal_attributes(a: PooledObject, b: PooledObject) -> Flag:
    return equal(tuple(_attributes(a, has_nan=False)), tuple(_attributes(b, has_nan=False)), has_nan=False)


def _break_by_arrays(a: Array, b: Array, compare: Comparison) -> tuple[Flag, Flag]:
    current().choices.backtrack([identities.NUMBERED])
    if (numbering := identities.identities()) is None:
        raise Unsupported(f"{_TIE}, which are views of arrays; store a `.copy()` of each")
    is_one = numbering.number(a) == numbering.number(b)
    counts = [scalars.python_int(sizes.product(side.sizes)) for side in (a, b)]
    are_single = both(*(flag(count == 1) for count in counts))
    message = "two tuples tie, up to arrays whose comparison has no one truth value"
    scalars.require(as_array(either(is_one, are_single)), ValueError, message)
    if are_single is False:
        return True, False
    x, y = a.sum(), b.sum()  # their only elements
    return either(is_one, flag(x == y)), both(opposite(is_one), both(flag(x != y), flag(compare(x, y))))


def ordered(a: Value, b: Value, compare: Comparison) -> Value:
    """`precedes` for two sequences, with the class that Python's result has."""
    holds = as_array(precedes(a, b, compare))
    return mixed.select(_gives_numpy_bool(a, b), holds, scalars.PyBool(holds))


def _gives_numpy_bool(a: Value, b: Value) -> Flag:
    """The first items that differ give the result, which is a `np.bool_` if either is a NumPy scalar."""
    if isinstance(a, Split) or isinstance(b, Split):
        return _on_each_path(_gives_numpy_bool, a, b)
    if mixed.is_number(a) and mixed.is_number(b):
        return either(*(flag(mixed.each(lambda one: scalars.kind_of(one) is None, number)) for number in (a, b)))
    if _is_list(a) and _is_list(b):
        return _if_valid(partial(_at_first_difference, a, b, _gives_numpy_bool, False))
    found: Flag = False
    for pair in reversed(list(zip(_fields(a) or (), _fields(b) or (), strict=False))):
        if all(map(_is_comparable, pair)) or all(map(_is_list, pair)):
            found = mixed.pick(equal(*pair, has_nan=False), found, _gives_numpy_bool(*pair))
    return found


def find(span: Span, column: Column, value: Value) -> Size:
    """The position of the first item that is equal to this one, or -1."""
    return first_where(span.length, lambda k: equal(column.decode(span.read(k)), value))


def named(value: Size, name: str) -> Size:
    return layout.bind(primitives.apply("copy", primitives.positions((), value)).read(), name, 0)


def as_count(holds: Flag) -> Size:
    return layout.bind(primitives.cast(as_array(holds), INT64).read(), "flag", 0, 1)
