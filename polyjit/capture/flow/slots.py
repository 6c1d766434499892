"""Python objects that are changed by a loop or branch which runs in compiled code.

Such code is captured once and runs any number of times, so it may not change what Python holds. An item of a list or
dict, or a field, that is merely replaced is the exception: around the region, it becomes a variable like any other.
So does a place in the caller's objects, as those are the items of one dict (`heap`).
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from polyjit.capture.flow import reachable
from polyjit.capture.flow.deferred import resolve
from polyjit.capture.flow.heap import heap, name_of
from polyjit.capture.state import VALUE, Frame
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.capture.values.sequences import progress
from polyjit.errors import Unsupported
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import PyBool, PyFloat, PyInt
from polyjit.ops.core.tracer import tracer

T = TypeVar("T")

# Most variables hold one of these. Each branch looks at every variable, so passing over them quickly matters.
_UNCHANGING = frozenset([Array, PyBool, PyFloat, PyInt, bool, float, int, str])


@dataclass(frozen=True, eq=False)
class _Slot:
    container: Any
    key: Any

    @property
    def is_place(self) -> bool:
        return self.container is heap().variables

    def held(self, value: Value) -> Value:
        """The heap holds deferred values as a frame does. The program's own containers cannot."""
        return value if self.is_place else resolve(value)


class Changed(Unsupported):
    def __init__(self, replaced: list[_Slot]) -> None:
        super().__init__("a list, dict or object changes its size in a loop or branch that runs in compiled code")
        self.replaced = replaced


def _items(container: Iterable[Value]) -> dict[Any, Value]:
    return dict(container if isinstance(container, dict) else enumerate(container))


def all_objects(frame: Frame, without: Container[type] = ()) -> list[Value]:
    """Everything that the program can still reach."""
    roots = frame, *frame.state.frames, *frame.state.held_by_pools, heap().variables, list(heap().tails.values())
    return list(reachable.objects(*roots, without=without))


@contextmanager
def unchanged(frame: Frame) -> Iterator[None]:
    """The code inside may change this frame's variables, and no other Python object."""
    places, reached = heap().variables, all_objects(frame, _UNCHANGING)
    marks = list(map(progress, reached))
    before: list[tuple[Any, dict[Any, Value]]]
    containers = (v for v in reached if isinstance(v, list | dict | set) and not isinstance(v, Borrowed))
    before = [(v, _items(v)) for v in containers if v is not frame.variables]
    old_places = next(old for container, old in before if container is places)
    try:
        yield
    except BaseException:
        places.update({key: heap().initial(key) for key in places} | old_places)
        raise
    old_places.update({key: heap().initial(key) for key in places if key not in old_places})
    if list(map(progress, reached)) != marks:
        raise Unsupported(
            "an iterator is advanced by a loop or branch that runs in compiled code; "
            "loop over it with `for`, or index a list"
        )
    replaced = []
    for container, old in before:
        new = _items(container)
        changed = [key for key in old if new.get(key, new) is not old[key]]
        if len(new) != len(old) or list(new) != list(old) or (changed and isinstance(container, set)):
            frame.state.promote(container)
            raise Changed([])
        for key in changed:
            container[key] = old[key]
            replaced.append(_Slot(container, key))
    if replaced:
        raise Changed(replaced)


class Slots:
    """The items that a region replaces, and the hidden variables that stand for them."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._slots: dict[str, _Slot] = {}

    @property
    def names(self) -> list[str]:
        return list(self._slots)

    def values(self) -> dict[str, Value]:
        """What the containers hold now."""
        return {name: slot.held(slot.container[slot.key]) for name, slot in self._slots.items()}

    def assign(self, values: dict[str, Value]) -> None:
        for name, slot in self._slots.items():
            slot.container[slot.key] = slot.held(values[name])

    def around(self, region: Callable[[], T]) -> T:
        """Capture a region, and again whenever it turns out to replace more items."""
        variables, before = self._frame.variables, dict(self._frame.variables)
        while True:
            variables.update(self.values())
            try:
                result = region()
                break
            except Changed as error:
                if not error.replaced:
                    raise
                self._frame.reset(before)
                for slot in error.replaced:
                    self._add(slot)
        self.assign({name: variables.pop(name) for name in self._slots})
        return result

    def around_branch(self, region: Callable[[], T]) -> T:
        """The same, starting from the places that this line replaced when it was last captured.

        Each branch around it is captured again too, so finding them anew would double the time with every level.
        """
        places, known = heap().variables, self._frame.state.replaced_places
        site = (*self._frame.state.nodes[-1:], tracer().where)
        for key in filter(places.__contains__, known.get(site, ())):
            self._add(_Slot(places, key))
        try:
            return self.around(region)
        finally:
            known[site] = [slot.key for slot in self._slots.values() if slot.container is places]

    def _add(self, slot: _Slot) -> None:
        name = name_of(slot.key) if slot.is_place else f"<{slot.key if isinstance(slot.key, str) else 'item'}>"
        while name in self._slots or name in self._frame.variables or name == VALUE or name.isidentifier():
            name += ">"
        self._slots[name] = slot

    def inside(self, body: Callable[..., T], *args: Value) -> T:
        """Run the region's own code, which finds and leaves the values in their containers."""
        variables, slots = self._frame.variables, self._slots
        outside = [slot.container[slot.key] for slot in slots.values()]
        try:
            for name, slot in slots.items():
                slot.container[slot.key] = slot.held(variables[name])
            result = body(*args)
            if any(slot.key not in _items(slot.container) for slot in slots.values()):
                raise Changed([])
            variables.update({name: slot.container[slot.key] for name, slot in slots.items()})
            return result
        finally:
            for slot, value in zip(slots.values(), outside, strict=True):
                if slot.key in _items(slot.container):
                    slot.container[slot.key] = value
