"""The cells of one capture of a loop: what each iteration finds in them and leaves there, and what comes out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

from polyjit.capture.flow import cells, conditions, deferred, kinds, merging, reachable
from polyjit.capture.flow.carried import Plan
from polyjit.capture.flow.cells import COUNT, FLAG, ArrayCell, Cell, MixedCell, ScalarCell
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.deferred import Split, Stored, resolve
from polyjit.capture.flow.identities import identities
from polyjit.capture.flow.kinds import MovableType, VaryingType
from polyjit.capture.flow.sharing import Sharing
from polyjit.capture.flow.varying import Lengths, VaryingCell
from polyjit.capture.state import NOTHING, Choices
from polyjit.capture.values import lineage
from polyjit.capture.values.protocol import Value
from polyjit.ir.dtypes import BOOL
from polyjit.ir.sizes import Size
from polyjit.ops.core import primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.number_types import NumberType
from polyjit.ops.core.scalars import PyBool, int_size, python_int
from polyjit.ops.core.tracer import Aliased, Scope, Storage, facts, tracer


class Carrier:
    """Loop-carried variables in memory: the phi nodes of one loop.

    If the program could tell a carried copy from its original, capture backtracks to the site `first`, and peels the
    first iteration, or to `last`, and keeps the alternatives apart after the loop.
    """

    def __init__(self, plan: Plan, choices: Choices, first: Hashable, last: Hashable) -> None:
        self._plan, self._choices, self._last = plan, choices, last
        self._firsts = {name: int_size(resolve(plan.initial[name])) for name in plan.steps}
        self._lengths: Lengths = {}
        self._cells = {name: self._cell(name) for name in plan.types}
        self.memories = {storage for cell in self._cells.values() for storage in cell.storages()}
        movables = [part for kind in plan.types.values() for part in kinds.parts(kind) if isinstance(part, MovableType)]
        self._sharing = Sharing(frozenset([part.sample._exact_site for part in movables] or [first]), self.memories)
        self.aliases = self._sharing.aliases
        self._phase = ScalarCell(COUNT, "phase")  # how far the arrays that change places have rotated
        # For each array, whether an iteration has replaced it yet. That matters only if some may not.
        self._arrays = {name: cell for name in self._carried if isinstance(cell := self._cells[name], ArrayCell)}
        self._replaced = {name: ScalarCell(FLAG, f"{name}_is_new") for name in self._arrays}
        self._may_stay: set[str] = set()  # the arrays that some path through the body leaves in place

    def _cell(self, name: str) -> Cell:
        kind, first = self._plan.types[name], None if name in self._plan.steps else self._plan.initial.get(name)
        if isinstance(kind, VaryingType):
            return VaryingCell(kind, name, self._lengths)
        return cells.own_cell(first, kind) or cells.cell_for(kind, name)

    @property
    def _carried(self) -> list[str]:
        return [name for name in self._cells if name in self._plan.initial]

    def _load(self, name: str) -> Value:
        cell = self._cells[name]
        if isinstance(cell, ScalarCell | MixedCell) and isinstance(kind := self._plan.types[name], NumberType):
            return Stored(cell, own=True, like=kind)
        return cell.load()

    def _stepped(self, count: Size) -> dict[str, Value]:
        return {name: python_int(first + count * self._plan.steps[name]) for name, first in self._firsts.items()}

    def start_values(self, count: Size, turn: int) -> dict[str, Value]:
        """The variables after `count` iterations, of which `turn` are left over from whole periods."""
        return self._plan.arrangement(turn) | {name: self._load(name) for name in self._carried} | self._stepped(count)

    def commit(self, final: dict[str, Value], turn: int, returned: Truth) -> None:
        """Put what an iteration leaves where the next one finds it."""
        values = {name: final[name] for name in self._cells if final[name] is not NOTHING}
        self._note_arrays({name: value for name, value in values.items() if cells.arrays_in(value)})

        def put_all() -> None:
            for stored in reachable.objects(list(final.values())):
                if isinstance(stored, Stored) and not stored.own:
                    stored.get()  # now, since the cell may be among those that are about to change
            if self._plan.rotating:
                self._phase.put(self._plan.phase(final, turn))
            for name in self._may_stay:
                self._replaced[name].put(deferred.transform(values[name], partial(self._is_replaced, name)))
            held = {name: self._hold(name, value) for name, value in values.items()}
            for storage in self.memories:
                cells.release(storage)
            for name in sorted(held, key=lambda name: held[name] is values[name]):
                cell = self._cells[name]
                (cell.update if name in self._plan.initial else cell.put)(held[name])

        conditions.emit_if(conditions.negated(returned), put_all)  # what is returned may be in one of the cells

    def _note_arrays(self, values: dict[str, Value]) -> None:
        for name, value in values.items():
            for array in cells.arrays_in(value):
                tracer().version(array.storage)  # it must not be stale
            if name in self._replaced:
                memory = self._arrays[name].loaded
                same = [array for array in cells.arrays_in(value) if array.storage is memory.storage]
                if same and all(array is memory for array in same):
                    self._may_stay.add(name)
        paths = [
            [copy for name, value in zip(values, path, strict=True) for copy in self._cells[name].copies(value)]
            for path in deferred.paths(list(values.values()))
        ]
        self._sharing.end_iteration(tracer().scopes[-1], paths)

    def _is_replaced(self, name: str, value: Value) -> Value:
        return Stored(self._replaced[name], own=True) if value is self._arrays[name].loaded else True

    def _hold(self, name: str, value: Value) -> Value:
        """A value that is safe from the writes to other cells."""
        cell = self._cells[name]
        if not any(source in self.memories and source is not target for target, source in cell.copies(value)):
            return value
        if isinstance(value, Array) and not identities():  # a plain copy would get a number of its own
            return primitives.replica(value)
        spare = cell.spare(name)
        spare.put(value)
        return spare.load()

    def fill(self, body: Scope) -> None:
        """Give the cells their first values, once the body is known."""
        initial = self._plan.initial
        for name in self._carried:
            self._cells[name].put(initial[name])
        for name in self._may_stay:
            self._replaced[name].put(False)
        if self._plan.rotating:
            self._phase.put(0)
        self._sharing.start([copy for name in self._carried for copy in self._cells[name].copies(initial[name])])
        unread = {storage for name in self._cells.keys() - initial.keys() for storage in self._cells[name].storages()}
        self._sharing.check_writes(body, unread)

    def last_values(self, trips: Size | None, runs: Truth, result: Value) -> dict[str, Value]:
        """The variables after the loop. `trips` is given if it ends no other way, and `result` is what it returns."""
        tracked = {storage for name in self._may_stay for storage in self._cells[name].storages()}
        returns = any(array.storage in self.memories for array in cells.arrays_in(result))
        self._sharing.link_afterwards(tracked, returns=returns)
        values = {name: self._load(name) for name in self._cells}
        values |= {name: self._unless_untouched(name, values[name], runs) for name in self._carried}
        return values | self._arrangement(trips) | ({} if trips is None else self._stepped(trips))

    @property
    def _conservative(self) -> bool:
        return self._last in self._choices.conservative

    def _arrangement(self, trips: Size | None) -> dict[str, Value]:
        plan = self._plan
        if not plan.rotating:
            return plan.arrangement(0)
        phase = int_size(self._phase.read()) if trips is None else trips % plan.period
        if self._conservative and len(tracer().scopes) > 1 and facts().known(phase):
            return plan.arrangement(facts().specialise(phase))  # the loop around this one must know where they are
        values = plan.arrangement(0)
        for turn in range(1, plan.period):
            reached, turned = conditions.nonnegative(phase - turn), plan.arrangement(turn)
            for name in plan.rotating:
                if isinstance(reached, PyBool):
                    values[name] = merging.either(self._choices, self._last, reached, turned[name], values[name])
                elif reached:
                    values[name] = turned[name]
        return values

    def _unless_untouched(self, name: str, value: Value, runs: Truth) -> Value:
        """A variable that no iteration assigned is still its first value, with that type and that identity."""
        cell, first = self._cells[name], self._plan.initial[name]
        copies = [(copy, original) for copy, original in cell.copies(first) if not original.stale]
        if isinstance(value, Stored) and (later := self._plan.settles(name)):
            return self._settled_number(value, replace(value, like=later), first, runs)
        if not copies and not any(lineage.may_be_callers(old) for _, old in _containers_in(value, first)):
            return value
        test = self._replaced[name].load() if name in self._may_stay else self._settled(runs, cell)
        if test is True or (self._conservative and copies):
            for new, old in _containers_in(value, first):
                lineage.without_last_source(new, old)
        if isinstance(test, bool):
            return value if test else first
        if self._conservative and copies:
            return Split(test, value, first)
        if isinstance(first, Array) and copies and _may_be_external(first.storage):
            return Split(test, value, first, self._blend(as_array(value), first))
        for copy, original in copies:
            copy.stand_for(original, self._last)
        return value

    def _settled_number(self, value: Stored, later: Stored, first: Value, runs: Truth) -> Value:
        """Whether the loop ran tells the class of the number, so its flags need not be read."""
        assert isinstance(value.cell, MixedCell)
        test = self._settled(runs, value.cell)
        if isinstance(test, bool):
            return later if test else first
        claim = test.nonnegative
        if claim is None or not facts().known(claim):
            return value
        sides = replace(later, own=False), resolve(first)
        return Split(test, *sides, lambda split: resolve(split.side(facts().at_least(claim, 0))))

    def _blend(self, value: Array, first: Array) -> Callable[[Split], Array]:
        """The cell serves on both paths, as long as the first array is not written after it was copied there."""
        witness = primitives.empty((), BOOL)
        witness.storage.stand_for(first.storage, self._last)

        def blend(_: Split) -> Array:
            if witness.storage.stale:
                raise Aliased(witness.storage.stale)
            return cells.stand_in(primitives.copy(value), [value, first], self._last)

        return blend

    def _settled(self, runs: Truth, cell: Cell) -> Truth:
        """Whether the loop runs at all. This is a guard where a `Split` would make later code be captured twice."""
        claim = runs.nonnegative if isinstance(runs, PyBool) else None
        if claim is None:
            return runs
        if not facts().known(claim):
            return facts().always_at_least(claim, 0) or runs
        lazy = len(tracer().scopes) == 1 and not self._conservative and isinstance(cell, MixedCell | ArrayCell)
        return runs if lazy else facts().at_least(claim, 0)


def _containers_in(a: Value, b: Value) -> Iterator[tuple[Value, Value]]:
    """Those that are at the same place in two values."""
    if (first := deferred.unpack(a)) and (second := deferred.unpack(b)) and first[0] == second[0]:
        yield a, b
        for pair in zip(first[1], second[1], strict=True):
            yield from _containers_in(*pair)


def _may_be_external(storage: Storage) -> bool:
    return any(memory.external for memory in (storage, *storage.aliases))
