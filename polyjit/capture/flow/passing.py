"""How arguments get into a recursive function, and results out of it.

Each direction is one set of cells, which all activations share. The sender fills them just before control passes, and
the receiver reads them at once. An array that is a slice of an older one passes as its bounds, so that writes reach
that one, as in a quicksort. Any other is copied, and capture refuses a program that could tell.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from polyjit.capture.flow import cells, conditions, deferred, kinds
from polyjit.capture.flow.cells import COUNT, Cell, ScalarCell
from polyjit.capture.flow.deferred import Packed, Split, Stored, Unusable, resolve
from polyjit.capture.flow.kinds import Fixed, Type
from polyjit.capture.state import current
from polyjit.capture.values import lineage
from polyjit.capture.values.containers import keep_as_it_is
from polyjit.capture.values.protocol import Movable, Value
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.interface import Apply
from polyjit.ir.sizes import AXES, ZERO, Shape, size
from polyjit.ops.core import buffers, layout, orders, primitives
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.scalars import int_size, python_int
from polyjit.ops.core.tracer import Storage, facts, tracer

MAX_OPTIONS = 8  # types of one argument or result
MAX_NESTING = 4  # of containers that are passed item by item. Each array in them may take an attempt of its own

Path = tuple[Hashable, ...]  # the function, the direction, a name, and then keys of the containers inside


@dataclass
class Boundary:
    """What the two directions of one function have in common."""

    scopes: int  # how many are around the function
    outlives: Callable[[Value], bool]  # whether a value has a meaning outside the function
    site: Hashable  # where the conservative way might remove a conflict between a copy and its original
    has_learnt: bool = False  # the current capture of the body rests on a guess that has turned out wrong
    roots: list[Array] = field(default_factory=list)  # the older arrays of which slices are passed
    originals: dict[Storage, None] = field(default_factory=dict)  # older memory of which copies are passed
    arguments: list[Storage] = field(default_factory=list)  # the copies that the current capture has been given
    exact_sites: set[Hashable] = field(default_factory=set)  # if conservative, containers pass by reference

    def is_older(self, storage: Storage) -> bool:
        return any(storage in scope.versions for scope in tracer().scopes[: self.scopes])


class _Channel:
    """Passes the arrays of one dtype and rank for one argument or result. It stands for them in the cells' types."""

    def __init__(self, boundary: Boundary, site: Hashable, first: Array) -> None:
        self._boundary, self._site, self._type = boundary, site, kinds.array_type(first)
        self.is_fresh = True  # nothing but the receiver holds the array
        self.root: Array | None = None
        if (site, "<copy>") not in current().choices.conservative:
            roots = [*boundary.roots, *[first] * boundary.outlives(first)]
            self.root = next((root for root in roots if _corner_in(root, first) is not None), None)
            boundary.roots += [] if self.root is None else [self.root]
        self._varying = [
            axis
            for axis, extent in enumerate(self._type.shape)
            if (site, axis) in current().choices.conservative or not boundary.outlives(python_int(extent))
        ]
        self._moving: set[int] = set()  # the axes along which a slice need not start at 0

    def admit(self, array: Array) -> None:
        choices, corner = current().choices, None if self.root is None else _corner_in(self.root, array)
        pairs = enumerate(zip(array.sizes, self._type.shape, strict=True))
        sites: list[Hashable] = [
            (self._site, k) for k, pair in pairs if k not in self._varying and not facts().same(*pair)
        ]
        choices.backtrack(sites + [(self._site, "<copy>")] * (self.root is not None and corner is None))
        if corner is not None:
            moving = {axis for axis, start in enumerate(corner) if start != 0}
            self._boundary.has_learnt |= not moving <= self._moving
            self._moving |= moving
        elif not orders.can_stand_for(self._type.order, layout.memory_order(array)):
            raise Unsupported(
                "a recursive function passes arrays whose order in memory differs, and a reshape could show that; "
                "make them contiguous with `np.ascontiguousarray`"
            )

    def allocate(self, name: str) -> None:
        self._lengths = {axis: _counter(f"{name}_length") for axis in self._varying}
        self._starts = {axis: _counter(f"{name}_start") for axis in sorted(self._moving)}
        if self.root is None:
            shape = tuple(self._type.shape[axis] for axis in self._type.order)
            self._flattened = max((self._type.order.index(axis) + 1 for axis in self._varying), default=0)
            dtype, row = self._type.dtype, shape[self._flattened :]
            self._memory = buffers.growable(row, dtype, name) if self._varying else primitives.empty(row, dtype)

    def put(self, array: Array) -> None:
        for axis, cell in self._lengths.items():
            cell.put(python_int(array.sizes[axis]))
        if self.root is not None:
            corner = _corner_in(self.root, array) or ()
            for axis, cell in self._starts.items():
                cell.put(python_int(corner[axis]))
            return
        in_order = layout.permute(array, self._type.order)
        if self._varying:
            buffers.reserve(self._memory, sizes.product(in_order.sizes[: self._flattened]))
        primitives.scatter(self._view(in_order.sizes), sizes.identity_map(array.ndim), in_order, ())

    def get(self) -> Array:
        lengths = {axis: int_size(cell.read()) for axis, cell in self._lengths.items()}
        shape, order = tuple(lengths.get(k, n) for k, n in enumerate(self._type.shape)), self._type.order
        if self.root is not None:
            starts = {axis: int_size(cell.read()) for axis, cell in self._starts.items()}
            corner = tuple(starts.get(axis, ZERO) for axis in range(len(shape)))
            return _slice(self.root, corner, shape) if lengths or starts or shape != self.root.sizes else self.root
        array = primitives.copy(layout.unpermute(self._view(tuple(shape[axis] for axis in order)), order), order)
        array.storage.swapped, array.storage.hides_gaps = self._type.swapped, not self.is_fresh
        return array

    def _view(self, shape: Shape) -> Array:
        """The axes up to the last one that varies lie end to end in the rows of the memory."""
        axes, count = sizes.identity_map(len(shape)), self._flattened
        row = sum(map(operator.mul, axes, sizes.contiguous_strides(shape[:count])), ZERO)
        return layout.view(self._memory, [row, *axes[count:]], shape) if count else self._memory


def _counter(name: str) -> ScalarCell:
    cell = ScalarCell(COUNT, name)
    cell.put(0)  # it is also read on the paths that pass something else
    return cell


def _slice(root: Array, corner: Shape, shape: Shape) -> Array:
    slices = layout.tuple_term(Apply(slice, (start, start + n)) for start, n in zip(corner, shape, strict=True))
    index = list(map(operator.add, corner, sizes.identity_map(root.ndim)))
    return layout.view(root, index, shape, Step(operator.getitem, (slices,)))


def _corner_in(root: Array, array: Array) -> Shape | None:
    """Where an array starts in another, if it was taken from that one by slices without a step."""
    alike = all(getattr(root, name) == getattr(array, name) for name in ("storage", "ndim", "lenses", "writeable"))
    if not alike or array.base is not root.base or array.steps[: len(root.steps)] != root.steps:
        return None
    gaps, corner = [facts().normal(a - b) for a, b in zip(array.index, root.index, strict=True)], []
    for axis in AXES[: root.ndim]:
        slopes = ((gap, entry.slope(axis)) for gap, entry in zip(gaps, root.index, strict=True))
        corner.append(next((gap // slope for gap, slope in slopes if slope is not None and slope.constant), ZERO))
    moved = sizes.apply_map(root.index, tuple(start + size(axis) for start, axis in zip(corner, AXES, strict=False)))
    is_slice = all(map(facts().same, moved, array.index)) and sizes.symbols_of(corner).isdisjoint(AXES)
    return tuple(corner) if is_slice else None


def _is_token(storage: Storage) -> bool:
    return storage.dtype.kind == "b" and not storage.shape


def _can_grow(kind: Type) -> bool:
    is_plain = isinstance(kind, kinds.ContainerType) and kind.form.kind in (list, dict)
    return is_plain or isinstance(kind, kinds.MovableType)


class Port:
    """One direction. It learns the types from all that is sent, and must be allocated again when they have grown."""

    def __init__(self, boundary: Boundary, path: Path, *, is_inward: bool) -> None:
        self._boundary, self._path, self._is_inward = boundary, path, is_inward
        self.types: dict[str, Type] = {}
        self._channels: dict[tuple[Path, Hashable], _Channel] = {}
        self._cells: dict[str, Cell] = {}
        self._copied: list[tuple[_Channel | None, Storage]] = []  # by the current `send`
        self._plain: list[Value] = []  # the containers that were sent item by item

    def allocate(self) -> None:
        self._cells = {name: cells.cell_for(kind, name.strip("<>")) for name, kind in self.types.items()}
        for (path, _), channel in self._channels.items():
            channel.allocate(str(path[len(self._path)]).strip("<>"))

    def send(self, values: dict[str, Value]) -> list[Storage]:
        """Gives the memory of the arrays that it has copied."""
        self._copied = []
        for name, value in values.items():
            marked = self._send_arrays(value, (*self._path, name))
            self._learn(name, kinds.type_of(marked))
            if not self._boundary.has_learnt:
                self._cells[name].put(marked)
        return [storage for _, storage in self._copied]

    def _learn(self, name: str, kind: Type) -> None:
        old = self.types.get(name)
        self.types[name] = kind = kind if old is None else kinds.join(old, kind)
        self._boundary.has_learnt |= kind != old
        parts = kinds.parts(kind)
        if any(isinstance(part, kinds.UnionType) and any(map(_can_grow, part.options)) for part in parts):
            current().promote(*self._plain)
        constants = [part.value for part in parts if isinstance(part, Fixed)]
        if any(len(kinds.options(part)) > MAX_OPTIONS for part in parts) or not self._boundary.outlives(constants):
            what = f"`{name.strip('<>')}` of a recursive function"
            raise Unsupported(
                f"{what} is another kind of value or another object in each call; "
                "pass numbers, arrays and tuples of those, and keep a tree in arrays of indices"
            )

    def _send_arrays(self, value: Value, path: Path) -> Value:
        """The value, with its channel in the place of each array."""
        if isinstance(value, Unusable) or (isinstance(value, Packed) and value.form.kind is Array):
            value = resolve(value)
        if isinstance(value, Split):
            sides: list[Value] = []
            conditions.emit_if(
                value.condition,
                lambda: sides.append(self._send_arrays(value.then, path)),
                lambda: sides.append(self._send_arrays(value.otherwise, path)),
            )
            return Split(value.test, sides[0], sides[1])
        if kinds.is_array(value):
            return self._send_array(value, path)
        if isinstance(value, Movable) and value._token is not None:
            self._boundary.exact_sites.add(value._exact_site)
            self._note_copy(None, value._token.storage)
        if lineage.is_never_copied(value) or (parts := deferred.unpack(value)) is None:
            return value
        if len(path) - len(self._path) > MAX_NESTING:
            current().prefer_promoted(value)
            raise Unsupported("a recursive function passes objects that are nested too deeply; keep a tree in arrays")
        keep_as_it_is(value)
        self._plain.append(value)
        form, items = parts
        sent = Packed(form, tuple(self._send_arrays(item, (*path, k)) for k, item in enumerate(items)))
        return lineage.noted(sent, form, [value])

    def _send_array(self, array: Array, path: Path) -> _Channel:
        boundary, key = self._boundary, (path, (array.dtype, array.ndim, array.swapped))
        if key not in self._channels:
            self._channels[key], boundary.has_learnt = _Channel(boundary, key, array), True
        channel = self._channels[key]
        channel.admit(array)
        if channel.root is None:
            self._note_copy(channel, array.storage)
        if not boundary.has_learnt:
            channel.put(array)
        return channel

    def _note_copy(self, channel: _Channel | None, storage: Storage) -> None:
        """A container in buffers has no channel. Its token stands for its memory."""
        boundary, memories = self._boundary, [storage, *storage.aliases]
        older = [memory for memory in memories if boundary.is_older(memory)]
        twice = [other for other, memory in self._copied if other is not channel and memory in memories]
        is_held = self._is_inward or older or twice or storage.sharing or set(memories) & set(boundary.arguments)
        for shared in filter(None, [channel, *twice] if is_held else []):
            boundary.has_learnt |= shared.is_fresh
            shared.is_fresh = False
        boundary.has_learnt |= not boundary.originals.keys() >= set(older)
        boundary.originals |= dict.fromkeys(older)
        self._copied.append((channel, storage))

    def receive(self, sent: list[Storage]) -> dict[str, Value]:
        """An array that is not fresh may be any of those that were `sent` in, or an older one."""
        boundary, originals = self._boundary, [*sent, *self._boundary.originals]

        def link(copy: Storage, site: Hashable) -> None:
            for original in originals:
                if _is_token(original) == _is_token(copy):
                    copy.stand_for(original, site)
            originals.append(copy)
            boundary.arguments += [copy] * self._is_inward

        def snapshot(value: Value) -> Value:
            if isinstance(value, Split):
                return Split(deferred.as_test(snapshot(value.test)), snapshot(value.then), snapshot(value.otherwise))
            if isinstance(value, _Channel):
                array = value.get()
                if value.root is None and not value.is_fresh:
                    link(array.storage, boundary.site)
                return array
            if isinstance(value, Movable) and value._token is not None:
                (own := value._blank("items"))._take_over(value)
                assert own._token is not None
                own._token.storage.written = False
                link(own._token.storage, value._exact_site)
                return own
            if not lineage.is_never_copied(value) and (parts := deferred.unpack(value)) is not None:
                return deferred.copied(parts[0], list(map(snapshot, parts[1])), [value])
            return value.get() if isinstance(value, Stored) else value

        values = {name: snapshot(cell.load()) for name, cell in self._cells.items()}
        tracer().changes += 1
        return values
