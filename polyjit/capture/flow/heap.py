"""The stores of a program into the caller's objects.

The objects do not change while the program runs. A place that it assigns, such as `self.x`, becomes a variable that
lasts for the whole call, and `slots` carries it through loops and branches like any other. When the program leaves,
Python stores the last values (`write_back`).

Python may not have reached an assignment that is under a condition, and then nothing may be stored. So a place has
a second variable, its *stamp*: the time of its first assignment, or `NEVER`. Stamps also give new keys their order.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from polyjit.capture.flow import deferred
from polyjit.capture.flow.deferred import UNBOUND, resolve
from polyjit.capture.state import current
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.classes import is_data_descriptor
from polyjit.capture.values.places import ABSENT, Place, holds
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Constant, Source
from polyjit.ops.core import scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import int_size, python_int
from polyjit.ops.core.tracer import tracer

NEVER = 2**59  # later than any time
_CLOCK = "clock"


@dataclass(frozen=True)
class Stamp:
    place: Place


class Heap:
    def __init__(self) -> None:
        self.variables: dict[Place | Stamp | str, Value] = {_CLOCK: 0}  # their values may be deferred
        # By the identity of a list: what has been appended to it, and once it has been met, where it is.
        self.tails: dict[int, Value] = {}
        self.lists: dict[int, Source | Constant] = {}
        self.containers: list[Value] = []  # those in buffers that the program changes. Describing one refills it.
        self.copying: list[Node] = []  # what fills those buffers
        self.places: dict[Place, Place] = {}  # each as it was first stored to
        self.certain: set[Place] = set()  # those that are assigned outside every loop and branch
        self.is_closed = False  # the function has returned, and what is captured now runs at some other time
        self._entries: dict[Place, Value] = {}
        self._admitted: dict[tuple[Place, Source | Constant], Value] = {}
        self._owned: set[Source] = set()  # attributes that are guarded to be in the object and not in its class
        self._deleted: set[Place] = set()
        # For each key, the paths to the objects in which it was used. The key None stands for all.
        self._visits: dict[Hashable, dict[Source | Constant, object]] = defaultdict(dict)
        self._changed: dict[Hashable, dict[type, None]] = defaultdict(dict)

    @property
    def is_used(self) -> bool:
        return bool(self._changed)

    @property
    def count_of_containers(self) -> int:
        """How many of the caller's are known to change so far."""
        return len(self.lists) + len(self.containers)

    def is_stored(self, place: Place) -> bool:
        self._visits[place.key][place.path] = place.owner
        return place in self.places

    def load(self, place: Place) -> Value:
        if not self.is_stored(place):
            return self._entry(place)
        if place.access != self.places[place].access and self._is_inherited(place):
            raise Unsupported(f"`{place.source.label}` hides an attribute of its class, and is also used by `vars`")
        value = self.variables[place]
        if any(option is UNBOUND for option in deferred.alternatives(value)):
            current().choices.backtrack([(place.identity, "<read>")])  # the caller's value is needed after all
        return resolve(value)

    def store(self, place: Place, value: Value) -> None:
        if not self.is_stored(place):
            if self.changes_nothing(place, value):
                return
            self._add(place)
        if place in self._deleted and value is not ABSENT:
            raise Unsupported(f"`{place.source.label}` is deleted and assigned again; assign it without deleting it")
        if value is ABSENT:
            self._deleted.add(place)
        self.variables[place] = value
        tracer().changes += 1
        if len(tracer().scopes) == 1:
            self.certain.add(place)
        if Stamp(place) in self.variables:
            self._stamp(place)

    def changes_nothing(self, place: Place, value: Value) -> bool:
        """`self.w -= step` updates the array, and then puts the same array back."""
        is_same = any(origin.term == place.source for origin in admission().origins(value))
        return is_same and place not in self.places and not self._is_inherited(place)

    def stored_keys(self, owner: object, path: Source | Constant) -> list[Hashable]:
        self._visits[None][path] = owner
        places = [place for place in self.places if place.owner is owner]
        new = [place for place in places if self._entry(place) is ABSENT]
        stamps = {place: resolve(self.variables[Stamp(place)]) for place in new}
        if len(new) > 1 and not all(type(stamp) is int for stamp in stamps.values()):
            raise Unsupported(f"data decides the order of the keys of `{path.label}`, and all of them are used")
        return [place.key for place in (in_order_of_stamps(new, stamps) if len(new) > 1 else new)]

    def note_change(self, owner: object, path: Source | Constant, key: Hashable = None) -> None:
        if self.is_closed or tracer().world.depth:
            raise Unsupported(f"`{path.label}` is changed by a rule or by the `bwd` of a gradient, which run later")
        self._visits[key][path] = owner
        self._changed[key][type(owner)] = None

    def note_use(self, owner: object, path: Source | Constant) -> None:
        self._visits[None][path] = owner

    def _add(self, place: Place) -> None:
        self.note_change(place.owner, place.path, place.key)
        choices = current().choices
        is_read = place in self._entries or admission().knows(place.source) or place.access == "contents"
        if is_read or (place.identity, "<read>") in choices.conservative:
            self._entry(place)
        self.places[place] = place
        self.variables[place] = self.initial(place)
        # A number that has not changed is simply not stored. A conditional `self.total += x` then stays a reduction.
        if not _is_number(self.variables[place]) or self._is_inherited(place):
            self.variables[Stamp(place)] = NEVER
        might_be_new = [other for other in self.places if other.owner is place.owner and self._might_be_new(other)]
        earlier = [other for other in might_be_new if other is not place]
        if len(might_be_new) > 1 and not (len(tracer().scopes) == 1 and all(map(self._is_settled, earlier))):
            choices.backtrack([(id(place.owner), "<order>")])

    def _is_settled(self, place: Place) -> bool:
        """Whether it has been assigned on every path. A branch that raises leaves a place that is on none."""
        stamp = self.variables[Stamp(place)]
        return type(stamp) is int and stamp != NEVER

    def _might_be_new(self, place: Place) -> bool:
        if place.access in ("cell", "contents") or isinstance(place.owner, list):
            return False
        return self._entries.get(place, ABSENT) is ABSENT or self._is_inherited(place)

    def _stamp(self, place: Place) -> None:
        stamp = self.variables[Stamp(place)]
        if type(stamp) is int and stamp != NEVER:
            return
        if (id(place.owner), "<order>") not in current().choices.conservative or not self._might_be_new(place):
            self.variables[Stamp(place)] = 0
            return
        now = resolve(self.variables[_CLOCK])
        self.variables[Stamp(place)] = python_int(sizes.minimum(int_size(resolve(stamp)), int_size(now)))
        self.variables[_CLOCK] = python_int(int_size(now)) + 1

    def initial(self, key: Place | Stamp | str) -> Value:
        """The value of a variable before any store. That of a place which is only written is never looked at."""
        return self._entries.get(key, UNBOUND) if isinstance(key, Place) else NEVER if isinstance(key, Stamp) else 0

    def _entry(self, place: Place) -> Value:
        """The caller's value. Of two paths to one place, the first serves both once the program has stored there."""
        if place not in self.places:
            if (place, place.path) not in self._admitted:  # all the items of a list may be asked for once for each
                self._admitted[place, place.path] = _admit(place)
            self._entries[place] = self._admitted[place, place.path]
        elif place not in self._entries:
            current().choices.backtrack([(place.identity, "<read>")])
        return self._entries[place]

    def _is_inherited(self, place: Place) -> bool:
        """Whether a read may find the attribute in the class, so that storing the same value still changes things."""
        if place.access not in ("attribute", "vars") or isinstance(place.owner, type):
            return False
        found = admission().classes.find(type(place.owner), str(place.key))
        if found is None or is_data_descriptor(found.value):
            return False
        if place.key in vars(place.owner) and place.source not in self._owned:
            self._owned.add(place.source)
            tracer().guard(
                "is", Apply(operator.contains, (place.path.attribute("__dict__"), Constant(place.key))), True
            )
        return place.key not in vars(place.owner)

    def guard_aliases(self) -> None:
        """A store through one path shows through another just where they lead to one object, as in `f(a, a)`."""
        groups = set()
        for key, kinds in self._changed.items():
            visits = list(self._visits.values()) if key is None else [self._visits[key], self._visits[None]]
            for kind in kinds:
                owners = {path: owner for seen in visits for path, owner in seen.items() if type(owner) is kind}
                if len(owners) < 2 or frozenset(owners) in groups or not any(isinstance(p, Source) for p in owners):
                    continue
                groups.add(frozenset(owners))
                test = operator.is_ if len(owners) == 2 else aliases
                tracer().guard("equals", Apply(test, tuple(owners)), test(*owners.values()))


def heap() -> Heap:
    found = admission().heap
    assert isinstance(found, Heap)
    return found


def in_order_of_stamps(places: list[Place], stamps: dict[Place, Value]) -> list[Place]:
    """For stamps that are constants."""
    return sorted(places, key=lambda place: int_size(stamps[place]).constant or 0)


def name_of(key: Place | Stamp | str) -> str:
    """A variable's name for a place, as messages and the generated C show it."""
    if isinstance(key, Stamp):
        return f"{name_of(key.place)} stamp"
    return key if isinstance(key, str) else key.path.label if key.access == "contents" else key.source.label


def _admit(place: Place) -> Value:
    owner, path, key = place.owner, place.path, place.key
    if place.access == "contents":
        return tuple(admission().admit(item, path.item(k)) for k, item in enumerate(owner))
    if place.access in ("attribute", "cell"):
        if holds(owner, name := place.source.key):
            return admission().admit(getattr(owner, name), place.source)
        tracer().guard("is", Apply(holds, (path, Constant(name))), False)
        return ABSENT
    items, source = vars(owner) if place.access == "vars" else owner, place.source
    assert isinstance(source.parent, Source | Constant)
    if isinstance(items, dict) and key not in items:
        tracer().guard("lacks", source.parent, key)
        return ABSENT
    if hasattr(items, "__missing__") and not admission().knows(source):  # looking it up would not fail
        tracer().guard("is", Apply(operator.contains, (source.parent, Constant(key))), True)
    return admission().admit(items[key], source)


def _is_number(value: Value) -> bool:
    return scalars.kind_of(value) is not None or (isinstance(value, Array) and value.scalar is not None)


def aliases(*owners: object) -> list[int]:
    """For each object, the position where it first appears."""
    first: dict[int, int] = {}
    return [first.setdefault(id(owner), k) for k, owner in enumerate(owners)]
