"""The function's return value, as outputs of the graph and a recipe that puts them together."""

from __future__ import annotations

import enum
import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from polyjit.capture.flow import cells, deferred, merging, views
from polyjit.capture.flow.deferred import Packed, Split, resolve
from polyjit.capture.flow.identities import identities
from polyjit.capture.values import lineage
from polyjit.capture.values.protocol import Borrowed, Movable, StandIn, Value, describe_parts
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Constant, Output, Term
from polyjit.ir.sizes import Symbol
from polyjit.ops.core import buffers, layout, limbs, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.mixed import Mixed
from polyjit.ops.core.scalars import PyBool, PyScalar, PyWide
from polyjit.ops.core.tracer import Aliased, Storage, facts, tracer

_IMMUTABLE = (int, float, complex, str, bytes, range, type, type(None), type(...), np.generic, np.dtype, enum.Enum)


@dataclass(frozen=True, eq=False)
class Returned:
    term: Term
    outputs: tuple[Node, ...]
    reported: tuple[tuple[Symbol, int], ...]


def describe(value: object) -> Returned:
    value = settle(value)
    inner = [part._returned_items() for part in deferred.contents(value) if isinstance(part, StandIn)]
    arrays = {id(array): array for array in cells.arrays_in([value, inner])}
    builder = Builder(Counter(array.storage for array in arrays.values()), _never_together([value, inner]))
    term = builder.term(value)
    needed = sizes.symbols_of([*views.sizes_in(term), *(extent for node in builder.outputs for extent in node.shape)])
    from_data = [symbol for symbol in sizes.in_order(needed) if not facts().known(symbol)]
    reported = tuple((symbol, builder.output(layout.size_node(sizes.size(symbol))).position) for symbol in from_data)
    return Returned(term, tuple(builder.outputs), reported)


def _never_together(value: object) -> set[tuple[Storage, Storage]]:
    """The pairs of memories that may be one in Python, and of which data picks at most one for the result."""
    paths: dict[Storage, list[dict[int, bool]]] = defaultdict(list)  # for each place, how the tests above it went

    def visit(value: object, path: dict[int, bool]) -> None:
        if isinstance(value, Split):
            for holds in (True, False):
                visit(value.side(holds), path | {id(value.test): holds})
        elif isinstance(value, Array):
            paths[value.storage].append(path)
        elif (parts := deferred.unpack(value)) is not None:
            for item in parts[1]:
                visit(item, path)

    def exclude(a: dict[int, bool], b: dict[int, bool]) -> bool:
        return any(b.get(test, holds) != holds for test, holds in a.items())

    visit(value, {})
    pairs = [(storage, alias) for storage in paths for alias in storage.aliases if alias in paths]
    return {(a, b) for a, b in pairs if all(itertools.starmap(exclude, itertools.product(paths[a], paths[b])))}


def settle(value: object) -> Value:
    """Read what is deferred, except for the splits that Python can best decide after the call."""
    if isinstance(value, Packed) and value.form.kind is not str:
        return lineage.same_as(deferred.pack(value.form, list(map(settle, value.items))), value)
    if not isinstance(value, Split) or value.may_be_unbound:
        return settle(value.get()) if isinstance(value, Split) else resolve(value)
    memories = [memory for array in cells.arrays_in(value) for memory in (array.storage, *array.storage.aliases)]
    if memories and not deferred.undecided(value) and not any(memory.external for memory in memories):
        return value.get()
    return Split(value.test, settle(value.then), settle(value.otherwise))


def _by_class(number: Mixed) -> Value:
    value: Value = None
    for flag, option in zip((True, *number.flags), number.type.options, strict=True):
        one = number.operand(option) if option.constant is None else option.constant
        value = (one if flag else value) if isinstance(flag, bool) else Split(PyBool(flag), one, value)
    return value


def _are_constants(members: Iterable[Value]) -> bool:
    return all(isinstance(part, _IMMUTABLE) for member in members for part in deferred.contents(member))


def _presized_set(items: Iterable[Value]) -> set[Value]:
    return set(dict.fromkeys(items))


def _pick(selector: int, then: object, otherwise: object) -> object:
    return then if selector >= 0 else otherwise


def _view_if_valid(function: Callable[..., object], array: object, *args: object) -> object:
    """A view that is returned on one path only. On the others it need not exist."""
    try:
        return None if array is None else function(array, *args)
    except (IndexError, ValueError):
        return None


class Builder:
    is_final = True

    def __init__(self, counts: Counter[Storage], apart: Collection[tuple[Storage, Storage]] = ()) -> None:
        self.outputs: list[Node] = []
        self._views, self._apart = counts, apart
        self._terms: dict[int, tuple[Value, Term]] = {}  # one object that is returned twice stays one
        self._whole: dict[Storage, Term] = {}
        self._conditional = False
        self._containers = lineage.Returned()

    def output(self, node: Node) -> Output:
        self.outputs.append(node)
        return Output(len(self.outputs) - 1)

    def is_returned(self, storage: Storage) -> bool:
        return self._views[storage] > 0

    def is_shared(self, storage: Storage) -> bool:
        return self._views[storage] > 1

    def _array_output(self, node: Node, *, swapped: bool) -> Term:
        if not swapped:
            return self.output(node)
        output = self.output(tracer().emit("map", (node,), node.dtype, node.shape, function="byteswap"))
        return Apply(np.ndarray.view, (output, Constant(node.dtype.newbyteorder())))

    def term(self, value: object) -> Term:
        if self.is_final and not isinstance(value, Borrowed | Movable) and (parts := deferred.unpack(value)):
            value = self._containers.add(value, parts[0])
        if id(value) not in self._terms:
            self._terms[id(value)] = value, self._describe(value)
        return self._terms[id(value)][1]

    def _describe(self, value: object) -> Term:
        if isinstance(value, StandIn):
            return value._result(self)
        if isinstance(value, PyScalar | Array) and (entry := scalars.known(value)) is not None:
            return entry.term
        if isinstance(value, PyWide):
            outputs = (self.output(limbs.as_array(limb).read()) for limb in value.value.limbs)
            return Apply(limbs.joined, (Constant(value.value.low < 0), *outputs))
        if isinstance(value, PyScalar):
            return Apply(value.kind, (self.output(scalars.to_array(value, np.dtype(value.kind)).read()),))
        if isinstance(value, Array):
            term, numbering = self._array(value), identities()
            may_be_item = self.is_final and not value.scalar and value.storage.aliases and not value.storage.external
            return numbering.shared(value, term, self.term) if numbering and may_be_item else term
        if isinstance(value, Mixed):
            return self.term(_by_class(value))
        if isinstance(value, Split):
            return self._split(value)
        if type(value) is set:
            return self._set(value)
        if isinstance(value, _IMMUTABLE) or (type(value) is frozenset and not self.is_final and _are_constants(value)):
            return Constant(value)
        if (parts := deferred.unpack(value)) is None:
            raise Unsupported(
                f"a value of type `{type(value).__name__}` is returned; "
                "return the numbers and arrays that it is made from"
            )
        return describe_parts(parts, self)

    def _set(self, members: set[Value]) -> Term:
        """A set that is built from the items of another may list them in another order."""
        order = list(map(id, members))
        for build in (set, _presized_set):
            for step in (1, -1):
                if list(map(id, build(items := list(members)[::step]))) == order:
                    return Apply(build, (layout.tuple_term(map(self.term, items)),))
        if list(map(id, members.copy())) == order and _are_constants(members):
            return Apply(set.copy, (Constant(members.copy()),))
        raise Unsupported("a set is handed on in an order that cannot be reproduced; hand on `sorted(...)` of it")

    def _split(self, split: Split) -> Term:
        outer, self._conditional = self._conditional, True
        sides = self._containers.on_each_side(self.term, split.then, split.otherwise)
        self._conditional = outer
        return Apply(_pick, (merging.selector(split), *sides))

    def _array(self, array: Array) -> Term:
        if array.scalar:
            return Apply(operator.getitem, (self.output(array.scalar), Constant(())))
        storage = array.storage
        for alias, sites in storage.aliases.items():
            if not storage.external and (
                alias.external or (self._views[alias] and (storage, alias) not in self._apart)
            ):
                raise Aliased(sites)
        visible = [
            entry for entry in storage.sharing if entry[1].external or self._views[entry[1]] > (entry[1] is storage)
        ]
        tracer().settle_sharing(storage, visible)
        order = layout.memory_order(array)
        in_order = layout.permute(array, order)
        if (
            array.base is None
            and self._views[storage] <= 1
            and array.writeable
            and (in_order.is_whole or not self._conditional)
        ):
            # Nothing else sees this memory, so only the part in view is computed.
            result: Term = self._array_output(in_order.read(), swapped=array.swapped)
            back = tuple(order.index(axis) for axis in range(array.ndim))
            return result if order == sorted(order) else Apply(np.transpose, (result, Constant(back)))
        if array.base is None and storage not in self._whole:
            self._whole[storage] = self._array_output(buffers.contents(storage).read(), swapped=storage.swapped)
        result = self._whole[storage] if array.base is None else array.base
        for step in array.steps:
            function = partial(_view_if_valid, step.function) if self._conditional else step.function
            result = Apply(function, (result, *step.args))
        return result
