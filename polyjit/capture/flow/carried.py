"""How each variable gets from one iteration of a loop to the next.

A variable starts with the best guess, and each capture of the body may show that it needs a more general way:

- It is *invariant* if the body puts the same object back, as `u += du` does.
- It *rotates* if arrays change places, as in `u, v = v, u`. The body is unrolled until they are back.
- It is an *induction variable* if it is an integer that grows by a fixed step, as in `k += 2`. Then it is a function of
  the index.
- Anything else goes through a cell, whose type holds every value that the variable has. For an array whose
  length changes, see `varying`.
"""

from __future__ import annotations

from collections.abc import Callable

from polyjit.capture.flow import deferred, kinds
from polyjit.capture.flow.deferred import Deferred, Packed, Split
from polyjit.capture.flow.kinds import ArrayType, Type, UnionType
from polyjit.capture.state import ShapeChanges
from polyjit.capture.values.protocol import Value
from polyjit.ir.sizes import Size
from polyjit.ops.core.array import Array
from polyjit.ops.core.number_types import MixedType, NumberType
from polyjit.ops.core.scalars import PyInt, int_size

MAX_PERIOD = 4


class Plan:
    def __init__(self, initial: dict[str, Value], least_period: int) -> None:
        self.initial, self._least_period = initial, least_period
        self.types: dict[str, Type] = {}  # of the variables in cells
        self.later: dict[str, Type] = {}  # of the values that iterations leave in those
        self.steps: dict[str, Size] = {}  # of the induction variables
        self.sources: dict[str, str] = {}  # for the others, the variable whose value each takes over
        self._irregular: set[str] = set()
        self._invariant: dict[str, list[Array]] = {}  # the arrays in a container that no iteration replaces
        for name, value in initial.items():
            if isinstance(value, Deferred) or isinstance(kinds.type_of(value), NumberType):
                self.types[name] = kinds.type_of(value)
            else:
                self.sources[name] = name

    @property
    def rotating(self) -> list[str]:
        return [name for name, source in self.sources.items() if source != name]

    @property
    def period(self) -> int:
        """After how many iterations every array is back under its first name; 0 if not soon."""
        counts = range(self._least_period, MAX_PERIOD + 1, self._least_period)
        return next(filter(self._is_back, counts), 0)

    def _is_back(self, count: int) -> bool:
        return all(self._first_holder(name, count) == name for name in self.sources)

    def _first_holder(self, name: str, count: int) -> str:
        for _ in range(count):
            name = self.sources[name]
        return name

    def arrangement(self, count: int) -> dict[str, Value]:
        """The variables that are in no cell, after this many iterations."""
        return {name: self.initial[self._first_holder(name, count)] for name in self.sources}

    def phase(self, final: dict[str, Value], count: int) -> Value:
        """How far the arrays have rotated when an iteration ends, or None if they are in no known arrangement.

        That is `count + 1`, or `count` on a path that breaks before `u, v = v, u`. So it may be a `Split`.
        """
        names = self.rotating

        def find(values: list[Value]) -> Value:
            if split := deferred.first_split(values):
                a, b = (find([deferred.narrow(v, split.test, holds) for v in values]) for holds in (True, False))
                return None if a is None or b is None else Split(split.test, a, b)
            for phase in (count + 1, count):
                if all(value is self.arrangement(phase)[name] for name, value in zip(names, values, strict=True)):
                    return phase % self.period
            return None

        return find([final[name] for name in names])

    def learn_moves(self, final: dict[str, Value], count: int) -> bool:
        """Find which variables rotate, from the values that an iteration leaves. Tells whether the plan has changed.

        After `u, v = v, u`, the source of `u` is `v`. A variable that gets any other new value moves to a cell.
        """
        old, start, expected = dict(self.sources), self.arrangement(count), self.arrangement(count + 1)
        staying = [name for name in old if old[name] == name and final[name] is start[name]]
        regular = all(_onward(final[name]) is expected[name] for name in self.rotating)
        if len(staying) + len(self.rotating) == len(old) and regular and self.phase(final, count) is not None:
            return False
        moving = [name for name in old if name not in staying]
        found = {name: source for name in moving for source in moving if _onward(final[name]) is start[source]}
        while outside := [name for name, source in found.items() if source not in found]:
            del found[outside[0]]
        first_look = not self.rotating
        self.sources |= found
        if not first_look or not self.period or self.phase(final, count) is None:
            found = {}
        for name in moving:
            if found.get(name, name) == name:
                del self.sources[name]
                self._invariant[name] = _left_in_place(self.initial[name], final[name])
                self.types[name] = self.type_of(name, self.initial[name])
        return True

    def learn_step(self, name: str, start: Value, final: Value, is_invariant: Callable[[Size], bool]) -> bool:
        """Find whether an integer is an induction variable. Tells whether the plan has changed."""
        are_ints = all(type(value) in (int, PyInt) for value in (start, final))
        step = int_size(final) - int_size(start) if are_ints else None
        if name in self.steps and self.steps[name] != step:
            self._irregular.add(name)
            del self.steps[name]
            return True
        fresh = name not in self.steps and name not in self._irregular
        if fresh and step is not None and is_invariant(step) and not isinstance(self.initial[name], Split):
            self.steps[name] = step
            return True
        return False

    def keep_identity(self, name: str, arrays: list[Array]) -> None:
        """Where the variable is one of these arrays, its cell says so, and holds no copy."""
        self._invariant[name] = [*self._invariant.get(name, ()), *arrays]

    def type_of(self, name: str, value: Value) -> Type:
        return kinds.type_of(value, self._invariant.get(name, ()))

    def learn_type(self, name: str, kind: Type) -> bool:
        """Whether a cell has to hold more than was thought."""
        old = self.types.get(name)
        self.later[name] = kinds.join(self.later.get(name, kind), kind)
        self.types[name] = kind if old is None else kinds.join(old, kind)
        return self.types[name] != old

    def settles(self, name: str) -> NumberType | None:
        """The type of a number after any iteration, if that has fewer classes than its cell, as `total += x[i]` has."""
        kind, later = self.types[name], self.later.get(name)
        if isinstance(kind, MixedType) and isinstance(later, NumberType) and len(later.options) < len(kind.options):
            return later
        return None

    def check_arrays(self, name: str) -> None:
        for part in kinds.parts(self.types[name]):
            if isinstance(part, UnionType) and sum(isinstance(option, ArrayType) for option in part.options) > 1:
                raise ShapeChanges(
                    f"the dtype, shape or layout of `{name}` changes from one iteration to the next; "
                    "give it its final dtype and shape before the loop, and assign with `[...] =`"
                )


def _onward(value: Value) -> Value:
    """The value on the paths that go on to the next iteration, if that is one."""
    while isinstance(value, Split) and value.onward is not None:
        value = value.side(value.onward)
    return value


def _left_in_place(start: Value, final: Value) -> list[Array]:
    """The arrays in a container that are at the same place in another."""
    if (before := deferred.unpack(start)) is None:
        return [start] if final is start and kinds.is_array(start) else []
    if (after := deferred.unpack(final)) is None or after[0] != before[0]:
        return []
    return [array for pair in zip(before[1], after[1], strict=True) for array in _left_in_place(*pair)]


def entry_value(value: Value) -> Value:
    """A variable's value before a loop, read now if that takes no branch and cannot fail."""
    if not isinstance(value, Split | Packed) or deferred.undecided(value):
        return value
    mixed = any(isinstance(part, UnionType) for part in kinds.parts(kinds.type_of(value)))
    return value if mixed else value.get()
