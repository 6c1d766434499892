"""Arrays of the items of a list: `np.array`, `np.stack`, `np.concatenate` and their kin."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from polyjit.capture.containers import ordering
from polyjit.capture.containers.array_columns import Arrays
from polyjit.capture.containers.base import Container
from polyjit.capture.containers.columns import Column, Numbers, Records
from polyjit.capture.containers.pools import Handles
from polyjit.capture.flow.deferred import Split
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.reruns import can_rerun, rerun_or_refuse
from polyjit.ir.dtypes import BOOL, FLOAT64, DType
from polyjit.ir.sizes import ZERO, Shape, Size, size
from polyjit.ops.core import control, forks, layout, mixed, orders, primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.control import Counter
from polyjit.ops.core.conversion import as_array, as_axis, as_element, promoted_among
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import PyBool, python_int
from polyjit.ops.core.tracer import tracer
from polyjit.ops.numpy.joining import piece
from polyjit.ops.python.number_lists import vector_of

_UNEVEN = "setting an array element with a sequence. The requested array has an inhomogeneous shape"


def _leaves(column: Column | None, items: Container, depth: int = 0) -> Iterator[tuple[Numbers | Arrays, int]]:
    """The columns that hold the elements, and how many axes an item has on the way to those."""
    if isinstance(column, Numbers | Arrays):
        yield column, depth + (len(column.type.order) if isinstance(column, Arrays) else 0)
    elif isinstance(column, Records) and issubclass(column.form.kind, tuple):
        yield from (leaf for part in column.parts() for leaf in _leaves(part, items, depth + 1))
    elif isinstance(column, Handles) and "items" in column.pool.kind._TABLES:
        yield from _leaves(column.pool.part("items"), items, depth + 1)
    else:
        items._refuse("an array is made of a list whose items are not numbers, arrays, or tuples and lists of those")


def _dtypes(leaf: Numbers | Arrays) -> set[DType]:
    return {leaf.type.dtype} if isinstance(leaf, Arrays) else {option.in_array for option in leaf.type.options}


def holds_integers(items: Container) -> bool:
    column = items._pool.part("items")
    return isinstance(column, Numbers) and len(found := _dtypes(column)) == 1 and found.pop().kind in "iu"


def _has_items(items: Container, dtype: DType | None) -> bool | PyBool:
    """Whether `stacked` gives NumPy's array. For an empty list that is a float64 vector, which floats give anyway."""
    column = items._pool.part("items")
    return (isinstance(column, Numbers) and (dtype is not None or _dtypes(column) == {FLOAT64})) or items._truth()


def as_array_of(items: Container, dtype: DType | None) -> Array:
    if forks.decide(_has_items(items, dtype), (items._pool, items._handle)):
        return stacked(items, dtype)
    return as_array([], dtype)


def stacked(items: Container, dtype: DType | None) -> Array:
    """A row for each item. With no items it has no rows, and the other axes mean nothing."""
    column, span = items._column("items"), items._span("items")
    views = list(map(span.whole, column.buffers))
    if isinstance(column, Numbers):
        is_plain = len(views) == 1 and (dtype is None or dtype == views[0].dtype or dtype.kind == "f")
        is_plain &= len(column.type.options) == 1 and _dtypes(column) == {views[0].dtype}
        return primitives.copy(as_array(views[0], dtype)) if is_plain else vector_of(column.type, views, dtype)
    if isinstance(column, Arrays) and not column.type.is_indirect:
        rows = layout.unpermute(views[0], [0, *(axis + 1 for axis in column.type.order)])
        return primitives.copy(as_array(rows, dtype), range(rows.ndim))
    return _element_by_element(items, column, dtype)


def _element_by_element(items: Container, column: Column, dtype: DType | None) -> Array:
    leaves = dict(_leaves(column, items))
    ndim, *others = set(leaves.values())
    if others:
        items._refuse("an array is made of a list whose items differ in their number of axes")
    is_float = dtype is not None or all(_dtypes(leaf) == {FLOAT64} for leaf in leaves)
    changes, extents = tracer().changes, [Counter("extent", ZERO) for _ in range(ndim)]
    with control.when(control.is_positive(items._length)):
        _measure(items._at(ZERO), extents)
    tracer().changes = changes  # it wrote only its own counters, so the operation can still be repeated
    shape = (
        items._length,
        *(extent.get() if fixed is None else fixed for extent, fixed in zip(extents, _fixed(column), strict=True)),
    )
    # Past an empty list NumPy finds no further axis, and no dtype.
    axes = [axis for axis in _axes_of_lists(column) if axis < ndim or not is_float]
    last = next((axis for axis in axes if _has_empty_lists(items, shape, axis)), None)
    if last is not None:
        shape, dtype = (*shape[:last], ZERO), FLOAT64 if dtype is None else dtype
    dtype = _common_dtype(items, list(leaves)) if dtype is None else dtype
    result = primitives.empty(shape, dtype)

    def fill(value: Value, target: Array) -> None:
        if isinstance(value, Array) or mixed.is_number(value):
            for extent, wanted in zip(value.sizes if isinstance(value, Array) else (), target.sizes, strict=True):
                layout.require_equal(extent, wanted, _UNEVEN)
            primitives.assign(target, as_element(value, dtype))
        else:
            layout.require_equal(_length(value), target.sizes[0], _UNEVEN)
            if last is None or target.ndim > 1:
                _for_each(value, lambda item, k: fill(item, control.row(target, k)))

    fill(items, result)
    return result


def _axes_of_lists(column: Column | None, axis: int = 1) -> list[int]:
    if isinstance(column, Handles):
        return [axis, *_axes_of_lists(column.pool.part("items"), axis + 1)]
    return _axes_of_lists(column.parts()[0], axis + 1) if isinstance(column, Records) else []


def _has_empty_lists(items: Container, shape: Shape, axis: int) -> bool:
    """That is rare, and a branch for it would double the code that follows. So Python takes it while it still can."""
    is_empty = ordering.both(*(ordering.flag(test) for test in (items._truth(), python_int(shape[axis]) == 0)))
    if not can_rerun():
        return forks.decide(mixed.as_truth(is_empty), (items._pool, items._handle, axis))
    rerun_or_refuse(is_empty, "an array is made of empty lists")
    return False


def _fixed(column: Column | None) -> list[Size | None]:
    """The extents of an item, where its type gives them."""
    if isinstance(column, Records):
        return [size(len(column.parts())), *_fixed(column.parts()[0])]
    if isinstance(column, Handles):
        return [None, *_fixed(column.pool.part("items"))]
    if isinstance(column, Arrays):
        in_order = [*[None] * column.type.ragged, *column.type.shape]
        return [in_order[column.type.order.index(axis)] for axis in range(len(in_order))]
    return []


def _as_sequence(value: Value) -> tuple[Value, ...] | Container:
    """For an item that is no number and no array. `_leaves` has refused any other."""
    assert isinstance(value, tuple | Container)
    return value


def _length(value: Value) -> Size:
    items = _as_sequence(value)
    return size(len(items)) if isinstance(items, tuple) else items._length


def _for_each(value: Value, action: Callable[[Value, Size], None]) -> None:
    if isinstance(items := _as_sequence(value), tuple):
        for position, item in enumerate(items):
            action(item, size(position))
    else:
        with control.loop(items._length) as k:
            action(items._at(k), k)


def _measure(value: Value, extents: list[Counter]) -> None:
    """The shape is that of the first item at each level."""
    if isinstance(value, Array):
        for extent, length in zip(extents, value.sizes, strict=True):
            extent.set(length)
    elif extents:
        extents[0].set(length := _length(value))
        if len(extents) > 1:
            items = _as_sequence(value)
            with control.when(control.is_positive(length)):
                _measure(items[0] if isinstance(items, tuple) else items._at(ZERO), extents[1:])


def _common_dtype(items: Container, leaves: list[Numbers | Arrays]) -> DType:
    """That of the classes which occur. Where data decides those, it takes a branch for each outcome."""
    possible = {dtype for leaf in leaves for dtype in _dtypes(leaf)}
    certain = {dtype for leaf in leaves for dtype in _dtypes(leaf) if len(_dtypes(leaf)) == 1}
    if certain and np.result_type(*certain) == np.result_type(*possible):
        return np.result_type(*certain)
    changes, seen = (
        tracer().changes,
        {dtype: primitives.copy(primitives.constant(False, BOOL)) for dtype in possible - certain},
    )

    def look(value: Value, _: Size = ZERO) -> None:
        if isinstance(value, mixed.Mixed):
            for option in value.type.options:
                if option.in_array in seen:
                    primitives.scatter(
                        seen[option.in_array], (), ordering.as_array(value.has(option)), (), "bitwise_or"
                    )
        elif isinstance(value, tuple | Container):
            _for_each(value, look)

    look(items)
    tracer().changes = changes  # it wrote only its own flags, so the operation can still be repeated
    present: dict[DType, mixed.Flag] = {dtype: primitives.as_scalar(flag) for dtype, flag in seen.items()}
    return promoted_among(present | dict.fromkeys(certain, True), (items._pool, items._handle))


def converted(function: Callable[..., object], items: Container, /, *args: Value, **kwargs: Value) -> Value:
    """One of the `CONVERSIONS`. The result may be deferred, as an empty list has another dtype and rank."""
    name, column = f"np.{function.__name__}", items._pool.part("items")
    if function in _JOINS and column:
        return registry.invoke(name, _JOINS[function], items, *args, **kwargs)
    convert = partial(registry.invoke, name, registry.FUNCTIONS[function])
    if column is None:
        return convert([], *args, **kwargs)
    has_items = _has_items(items, None)
    is_plain = function in (np.array, np.asarray) and not (args or kwargs)
    if is_plain and isinstance(column, Records) and issubclass(column.form.kind, np.datetime64 | np.timedelta64):
        times = column.form.build([primitives.copy(items._span("items").whole(column.buffers[0]))])
        if isinstance(has_items, PyBool):
            return Split(has_items, times, convert([]))
        return times if has_items else convert([])
    is_decided = all(len(_dtypes(leaf)) == 1 for leaf, _ in _leaves(column, items))
    if isinstance(has_items, PyBool) and is_decided and not (args or kwargs):
        return Split(has_items, stacked(items, None), convert([]))
    return convert(items, *args, **kwargs)


def _require_items(items: Container) -> None:
    has_items, message = items._truth(), "need at least one array to join"
    if has_items is False:
        raise ValueError(message)
    if isinstance(has_items, PyBool):
        scalars.require(has_items.value, ValueError, message)


def _side_by_side(items: Container, axis: Value) -> Array:
    _require_items(items)
    rows = stacked(items, None)
    return primitives.copy(xp.moveaxis(rows, 0, as_axis(axis, rows.ndim)), range(rows.ndim))


def _ordered_by(join: Callable[..., np.ndarray], result: Array, items: Container, axis: Value) -> Array:
    along, column = as_axis(axis, result.ndim), items._column("items")
    if not isinstance(column, Arrays):
        return result
    return orders.as_from(result, lambda item: join([item, item], along), column.view(items._span("items").read(ZERO)))


def _stack(items: Container, /, axis: Value = 0) -> Array:
    return _ordered_by(np.stack, _side_by_side(items, axis), items, axis)


def _concatenate(items: Container, /, axis: Value = 0) -> Array:
    column = items._column("items")
    if not isinstance(column, Arrays) or axis is None:
        items._refuse("`np.concatenate` needs arrays as items, and an axis, where data steers the list")
    along = as_axis(axis, len(column.type.order))
    if column.type.ragged:
        return _ordered_by(np.concatenate, _end_to_end(items, column, along), items, along)
    rows = _side_by_side(items, along)
    shape = (*rows.shape[:along], rows.shape[along] * rows.shape[along + 1], *rows.shape[along + 2 :])
    return _ordered_by(np.concatenate, xp.reshape(rows, shape), items, along)


def _end_to_end(items: Container, column: Arrays, along: int) -> Array:
    _require_items(items)
    span, total = items._span("items"), Counter("total", ZERO)
    with control.loop(span.length) as k:
        total.add(column.view(span.read(k)).sizes[along])
    first: Shape = column.view(span.read(ZERO)).sizes
    result = primitives.empty((*first[:along], total.get(), *first[along + 1 :]), column.type.dtype)
    done = Counter("done", ZERO)
    with control.loop(span.length) as k:
        item = column.view(span.read(k))
        target = piece(result, along, done.get(), item.sizes[along])
        for extent, wanted in zip(item.sizes, target.sizes, strict=True):
            layout.require_equal(extent, wanted, "the arrays differ along an axis other than that of the concatenation")
        primitives.assign(target, item)
        done.add(item.sizes[along])
    return result


def _ndim(items: Container) -> int:
    return len(_fixed(items._column("items")))


def _vstack(items: Container, /) -> Array:
    ndim = _ndim(items)
    return _concatenate(items) if ndim > 1 else _stack(items) if ndim else _stack(items)[:, None]


def _hstack(items: Container, /) -> Array:
    ndim = _ndim(items)
    return _concatenate(items, int(ndim > 1)) if ndim else _stack(items)


_JOINS: dict[object, Callable[..., Array]] = {
    np.stack: _stack, np.concatenate: _concatenate, np.vstack: _vstack, np.hstack: _hstack,
}  # fmt: skip
CONVERSIONS = (np.array, np.asarray, *_JOINS)
