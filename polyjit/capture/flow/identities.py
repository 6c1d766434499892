"""Which arrays are one object in Python, where compiled code holds copies of them.

    while error(x) > limit:
        x = step(x)
        history.append(x)
    return history, x           # x is history[-1], if the loop ran

Each new array gets a serial number, and a cell or a container that takes a copy takes the number along. After the
call, Python makes one array for each number. All this is captured only once a result has turned out to need it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn, TypeVar

from polyjit.capture.state import Restart, current
from polyjit.ir.dtypes import INT64
from polyjit.ir.interface import Apply, Term
from polyjit.ir.sizes import ONE, ZERO
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.control import Counter
from polyjit.ops.core.tracer import Storage, tracer

T = TypeVar("T")

NUMBERED = "<numbered arrays>"  # the site at which they start to be
_UNKNOWN = "<unnumbered array>"  # and that at which it is given up, as for a view


class Identities:
    """Those of one capture. The caller's arrays have negative numbers, and 0 is for a cell that holds none yet."""

    def __init__(self) -> None:
        self._numbers: dict[Storage, Callable[[], Array]] = {}
        self._callers: list[Term] = []
        self._table: Term | None = None
        with tracer().outside(0):
            self._count = Counter("arrays", ZERO)

    def number(self, array: Array) -> Array:
        storage = array.storage
        if array.steps or not (storage in self._numbers or self._adopt(array)):
            give_up()
        return self._numbers[storage]()

    def note_copy(self, copy: Array, number: Callable[[], Array]) -> None:
        self._numbers[copy.storage] = number

    def _adopt(self, array: Array) -> bool:
        storage = array.storage
        if array.base is not None and self._table is None:
            self._callers.append(array.base)
            position = len(self._callers)
            self.note_copy(array, lambda: primitives.constant(-position, INT64))
        elif not (storage.external or storage.aliases or storage.sharing or current().is_carried(storage)):
            with tracer().outside(next(k for k, scope in enumerate(tracer().scopes) if storage in scope.versions)):
                self._count.add(ONE)
                serial = primitives.apply("copy", primitives.positions((), self._count.get()))
            self.note_copy(array, lambda: serial)
        return storage in self._numbers

    @property
    def table(self) -> Term:
        """A dict of the real arrays by their numbers, which the results fill."""
        if self._table is None:
            self._table = Apply(_starting_table, (layout.tuple_term(self._callers),))
        return self._table

    def shared(self, array: Array, term: Term, describe: Callable[[Array], Term]) -> Term:
        """For an array that is returned, and may be an item of a returned container too."""
        return Apply(the_one, (self.table, describe(self.number(array)), term))


def identities() -> Identities | None:
    """None unless this capture numbers its arrays."""
    state = current()
    if NUMBERED not in state.choices.conservative or _UNKNOWN in state.choices.conservative:
        return None
    found: Identities = state.notes.get(Identities) or state.notes.setdefault(Identities, Identities())
    return found


def give_up() -> NoReturn:
    current().choices.conservative.add(_UNKNOWN)
    raise Restart


def _starting_table(callers: tuple[object, ...]) -> dict[int, object]:
    return {-position: array for position, array in enumerate(callers, 1)}


def the_one(table: dict[int, T], number: int, array: T) -> T:
    return table.setdefault(int(number), array) if number else array
