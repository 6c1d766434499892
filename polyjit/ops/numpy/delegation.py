"""Leaves one step to NumPy, as `call` nodes. Python sees their arrays in the back end's dtypes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import dtypes
from polyjit.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, DType
from polyjit.ir.graph import Node
from polyjit.ir.origin import Kept, Routine
from polyjit.ir.sizes import Shape, Size, size
from polyjit.ops.core import effects, layout, orders, primitives
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.conversion import as_array, as_dtype, is_symbolic
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import kind_of
from polyjit.ops.routines import native
from polyjit.ops.routines.native import Result


@dataclass(frozen=True)
class FromData:
    """In a shape: an extent that is known only once the routine has run."""

    most: Size | None = None


FROM_DATA = FromData()
_BITS = np.dtype(np.uint16)  # of a float16

Shapes = Sequence[Sequence[Size | FromData]]
ArrayOrTuple = Array | tuple[Array, ...]


Argument = Callable[[Sequence[np.ndarray]], Any]  # makes one of a routine's arguments from all the operands


class _Invocation:
    """A call of a library's function, whose symbolic arguments have become operands."""

    def __init__(self, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        self.operands: list[Array] = []
        constants = {name: value for name, value in kwargs.items() if not is_symbolic(value)}
        self._function = partial(function, **constants) if constants else function
        self._positional = list(map(self._argument, args))
        self._named = {name: self._operand(value) for name, value in kwargs.items() if is_symbolic(value)}
        # Most calls take just the arrays, and in a hot loop each step on the way to the function counts.
        self._is_direct = not self._named and all(isinstance(make, itemgetter) for make in self._positional)

    def _argument(self, value: object) -> Argument:
        # Constants beside a symbolic value are passed too, or the trial might get a range such as (5, 1).
        return self._operand(value) if is_symbolic(value) else lambda _: value

    def _operand(self, value: object) -> Argument:
        if isinstance(value, list | tuple):
            kind, items = list if isinstance(value, list) else tuple, list(map(self._operand, value))
            return lambda arrays: kind([item(arrays) for item in items])
        self.operands.append(array := as_array(value))
        return imported(len(self.operands) - 1, array.dtype, kind_of(value) is not None, array.scalar is not None)

    def nodes(self) -> tuple[Node, ...]:
        """A complex one gets its last axis of two from `complex_parts`, which copies none that has it already."""
        return tuple((plain(array) if array.dtype == FLOAT16 else array).read() for array in self.operands)

    def run(self, kept: Kept, *arrays: np.ndarray) -> Any:
        if self._is_direct:
            return self._function(*arrays)
        named = {name: make(arrays) for name, make in self._named.items()} if self._named else {}
        return self._function(*[make(arrays) for make in self._positional], **named)

    def trial(self) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return self.run({}, *(exported(_sample(operand)) for operand in self.operands))


def trial(function: Any, /, *args: object, **kwargs: object) -> Any:
    """What the call gives for tiny arrays like these. That shows the types of its results, or raises for bad ones."""
    return _Invocation(function, args, kwargs).trial()


def _name(function: Callable[..., object]) -> str:
    package = getattr(function, "__module__", "scipy.special").partition("._")[0]  # as users know it
    return f"{package}.{function.__name__}".removeprefix("numpy.")


def repeat_for_warnings(
    category: type[Warning], result: Array, function: Any, /, *args: object, **kwargs: object
) -> None:
    """Lets the library warn, in a call whose errors compiled code has ruled out. Its first result replaces ours."""
    call = _Invocation(function, args, kwargs)

    def first(kept: Kept, *arrays: np.ndarray) -> object:
        return found[0] if isinstance(found := call.run(kept, *arrays), tuple) else found

    nodes = call.nodes()
    sample = np.empty((2,) * result.ndim, result.dtype)
    primitives.assign(result, _receive(_name(function), first, nodes, result.sizes, sample, raises=(category,)))


def delegate(function: Any, shapes: Shapes, /, *args: object, **kwargs: object) -> ArrayOrTuple:
    """`function(*args, **kwargs)`, whose results have these shapes."""
    call = _Invocation(function, args, kwargs)
    run, sample = call.run, call.trial()
    name = _name(function)
    if not all(
        isinstance(part, np.ndarray | np.generic) for part in (sample if isinstance(sample, tuple) else [sample])
    ):
        raise Unsupported(f"`{name}` gives something other than arrays here; call it outside the function")
    nodes = call.nodes()
    native.guard_dense(nodes)
    are_known = not any(isinstance(extent, FromData) for shape in shapes for extent in shape)
    if isinstance(sample, tuple):
        can_pack = are_known and len(sample) > 1 and {part.real.dtype for part in sample} in ({FLOAT32}, {FLOAT64})
        receive = _packed_results if can_pack else _results
        return tuple.__new__(type(sample), receive(name, run, nodes, shapes, sample))
    if are_known:
        return _receive(name, run, nodes, _filled(shapes[0], []), sample)
    return _results(name, lambda *arguments: (run(*arguments),), nodes, shapes, (sample,))[0]


def delegate_one(
    function: Callable[..., object], shape: Sequence[Size | FromData], /, *args: object, **kwargs: object
) -> Array:
    """The same for a function with one result."""
    return as_array(delegate(function, [shape], *args, **kwargs))


def in_place(method: str, array: Array, /, *args: object) -> Array:
    """A copy of the array in C order, on which its method has worked. The result is made where it is needed."""
    call = _Invocation(lambda *given: getattr(given[-1], method)(*given[:-1]), [*args, array], {})
    nodes = call.nodes()
    native.guard_dense(nodes)
    routine = Routine(method, call.run, only_reads=True, fills=True, overwrites=True)
    return _from_bits(
        from_node(effects.call(routine, nodes, nodes[-1].dtype, nodes[-1].shape), scalar=False), array.dtype
    )


def _packed_results(
    name: str,
    run: Callable[..., Any],
    nodes: tuple[Node, ...],
    shapes: Shapes,
    trials: tuple[np.ndarray | np.generic, ...],
) -> list[Array]:
    """One call gives them all, end to end."""

    def join(kept: Kept, *arrays: np.ndarray) -> None:
        parts = run(kept, *arrays[:-1])
        if has_complex:
            parts = [exported(np.asarray(part, trial.dtype)) for part, trial in zip(parts, trials, strict=True)]
        np.concatenate(parts, axis=None, out=arrays[-1])

    results = [Result(_filled(shape, []), trial.dtype) for shape, trial in zip(shapes, trials, strict=True)]
    whole, has_complex = native.packed(results), any(result.dtype.kind == "c" for result in results)
    node = effects.call(Routine(name, join, only_reads=True, fills=True), nodes, whole.dtype, whole.shape)
    return list(map(like_trial, native.unpacked(from_node(node), results), trials))


def _results(
    name: str,
    run: Callable[..., Any],
    nodes: tuple[Node, ...],
    shapes: Shapes,
    trials: tuple[np.ndarray | np.generic, ...],
) -> list[Array]:
    """A first call keeps the results and reports their unknown extents. One more call fetches each.

    Those follow at once, so all routines share one key. It stays the same if a `try` has the statement captured again.
    """
    unknown = [
        (k, axis, n) for k, shape in enumerate(shapes) for axis, n in enumerate(shape) if isinstance(n, FromData)
    ]

    def start(kept: Kept, *arrays: np.ndarray) -> list[int]:
        results = kept[_results] = [
            np.copy(result) if any(np.may_share_memory(result, array) for array in arrays) else result
            for result in run(kept, *arrays)
        ]
        return [results[k].shape[axis] for k, axis, _ in unknown] or [0]

    def fetch(k: int, kept: Kept, _: np.ndarray) -> object:
        return kept[_results][k]

    report = from_node(effects.call(Routine(name, start, only_reads=True), nodes, INT64, (size(len(unknown) or 1),)))
    extents = [layout.bind_count(report[k].read(), n.most) for k, (_, _, n) in enumerate(unknown)]
    return [
        _receive(name, partial(fetch, k), (report.read(),), _filled(shape, extents), trial)
        for k, (shape, trial) in enumerate(zip(shapes, trials, strict=True))
    ]


def _filled(shape: Sequence[Size | FromData], extents: list[Size]) -> Shape:
    return tuple(extents.pop(0) if isinstance(extent, FromData) else extent for extent in shape)


def _receive(
    name: str,
    function: Callable[..., object],
    nodes: tuple[Node, ...],
    shape: Shape,
    trial: np.ndarray | np.generic,
    raises: tuple[type[Exception], ...] | None = None,
) -> Array:
    dtype = as_dtype(trial.dtype)

    def converted(*arguments: object) -> np.ndarray:
        return exported(np.asarray(function(*arguments), dtype))

    routine = Routine(name, function if _is_plain(dtype) else converted, raises=raises, only_reads=True)
    node = effects.call(routine, nodes, _BITS if dtype == FLOAT16 else dtype, shape)
    return like_trial(_from_bits(from_node(node, scalar=False), dtype), trial)


def like_trial(result: Array, trial: np.ndarray | np.generic) -> Array:
    if isinstance(trial, np.generic):
        return primitives.as_scalar(result)
    return orders.as_in_trial(xp.asarray(result), trial)


def _is_plain(dtype: DType) -> bool:
    return dtype.kind != "c" and dtype != FLOAT16


def plain(array: Array) -> Array:
    """In the back end's dtypes: a complex number as a last axis of two, and a float16 as its bits."""
    if array.dtype.kind == "c":
        return xp.stack(primitives.parts(array), -1)
    return primitives.apply("bitcast", array, dtype=_BITS) if array.dtype == FLOAT16 else array


def _from_bits(array: Array, dtype: DType) -> Array:
    return primitives.apply("bitcast", array, dtype=dtype) if dtype == FLOAT16 else array


def exported(array: np.ndarray) -> np.ndarray:
    """`plain`, for a real ndarray."""
    if array.dtype.kind == "c":
        return array[..., None].view(dtypes.part_of(array.dtype))
    return array.view(np.uint16) if array.dtype == FLOAT16 else array


def imported(position: int, dtype: DType, is_python: bool, is_scalar: bool) -> Argument:
    """The way back, for the operand at this position."""

    def make(arrays: Sequence[np.ndarray]) -> Any:
        array = arrays[position].view(dtype)
        array = array[..., 0] if dtype.kind == "c" else array
        return array.item() if is_python else array[()] if is_scalar else array

    return make if is_python or is_scalar or not _is_plain(dtype) else itemgetter(position)


def _sample(array: Array) -> np.ndarray:
    """Valid for every routine: ones, or identity matrices."""
    values = np.broadcast_to(np.eye(2) if array.ndim > 1 else 1, (2,) * array.ndim)
    return orders.in_order(values.astype(array.dtype), layout.memory_order(array))
