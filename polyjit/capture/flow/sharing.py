"""Which of the arrays that a loop carries are one array in Python.

Each is copied into a cell of its own. That is right unless a write through one name should be seen through another.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field

from polyjit.capture.flow.cells import Copy
from polyjit.ops.core.tracer import Aliased, Scope, Storage, tracer

Pairs = dict[tuple[Storage, Storage], None]  # in both directions, and in a stable order


@dataclass(frozen=True)
class _Origin:
    """An array that is copied into a cell, with those that may be the same memory at that moment."""

    cell: Storage
    storage: Storage
    aliases: tuple[Storage, ...]

    @property
    def memories(self) -> tuple[Storage, ...]:
        return (self.storage, *self.aliases)


@dataclass
class Sharing:
    sites: frozenset[Hashable]  # where the conservative way might remove a conflict
    cells: set[Storage]
    _first: list[_Origin] = field(default_factory=list)
    _paths: list[list[_Origin]] = field(default_factory=list)
    _outer: dict[Storage, None] = field(default_factory=dict)
    _written: set[Storage] = field(default_factory=set)

    def _origins(self, copies: list[Copy], scope: Scope | None) -> list[_Origin]:
        origins = [_Origin(cell, storage, tuple(storage.aliases)) for cell, storage in copies]
        for origin in origins:
            self.sites = self.sites.union(*origin.storage.aliases.values())
            for memory in origin.memories:
                made_inside = scope and memory in scope.versions and memory not in scope.params
                if not made_inside and memory not in self.cells:
                    self._outer[memory] = None
        return origins

    def start(self, copies: list[Copy]) -> None:
        self._first = self._origins(copies, None)

    def end_iteration(self, scope: Scope, paths: list[list[Copy]]) -> None:
        """Note what an iteration has written, and what it copies into the cells on each path through it."""
        self._written.update(filter(scope.changes, scope.params), (cell for cell in self.cells if cell.stale))
        self._paths += [self._origins(copies, scope) for copies in paths]

    def _after(self, origins: list[_Origin], before: Pairs, *, moved_only: bool = False) -> Pairs:
        """The pairs that share memory once these copies are made."""

        def meet(a: _Origin, storage: Storage, memories: tuple[Storage, ...]) -> bool:
            return storage in a.memories or any(pair in before for pair in itertools.product(a.memories, memories))

        pairs = [(a.cell, b.cell) for a, b in itertools.combinations(origins, 2) if meet(a, b.storage, b.memories)]
        for origin in origins:
            if not (moved_only and origin.storage is origin.cell):
                pairs += [(origin.cell, outer) for outer in self._outer if meet(origin, outer, (outer,))]
        return dict.fromkeys(pair for a, b in pairs if a is not b for pair in ((a, b), (b, a)))

    def _at_any_start(self) -> Pairs:
        pairs = self._after(self._first, {})
        while True:
            count = len(pairs)
            for path in self._paths:
                pairs |= self._after(path, pairs)
            if len(pairs) == count:
                return pairs

    def aliases(self, storage: Storage) -> dict[Storage, bool]:
        """See `state.Aliases`."""
        found = [storage, *(b for a, b in self._at_any_start() if a is storage)]
        return {memory: memory in self._written for memory in found}

    def check_writes(self, body: Scope, unread: set[Storage]) -> None:
        """Refuse a write in the body that another name should see. `unread` cells are only ever filled."""
        for written, other in self._at_any_start():
            if written in self._written and other not in unread:
                if other in self.cells or other in body.params:
                    raise Aliased(self.sites)
                other.invalidate(self.sites)
                tracer().settle_sharing(other, list(other.sharing))

    def link_afterwards(self, tracked: set[Storage], *, returns: bool) -> None:
        """Mark what may be shared after the loop. Whether a `tracked` cell still is its first array is known."""
        pairs = self._at_any_start()
        after = dict(pairs) if returns else {}
        for path in self._paths:
            moved = self._after(path, pairs, moved_only=True)
            after |= {pair: None for pair in self._after(path, pairs) if pair in moved or tracked.isdisjoint(pair)}
        for a, b in after:
            a.link(b, self.sites)
