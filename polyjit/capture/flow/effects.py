"""What a piece of captured code does besides computing values."""

from __future__ import annotations

from polyjit.ir.graph import walk
from polyjit.ir.origin import Routine
from polyjit.ops.core.tracer import Storage, tracer


class Effects:
    """Watches the current scope from now on, and reports the writes, errors and calls that are captured there."""

    def __init__(self) -> None:
        self._scope = tracer().scopes[-1]
        self._start, self._versions = len(self._scope.nodes), dict(self._scope.versions)

    def written(self) -> list[Storage]:
        """The memory that has changed, and that this code did not make."""
        scope = self._scope
        before = scope.params | self._versions
        return [
            storage
            for storage, version in scope.versions.items()
            if (version is not before[storage] if storage in before else _is_outside(storage) and storage.written)
        ]

    def errors(self) -> list[type[BaseException] | None]:
        """What the compiled code may raise. None is any error at all, from a step that is left to NumPy."""
        nodes = list(walk(self._scope.nodes[self._start :]))
        errors: list[type[BaseException] | None] = [node.failure.error for node in nodes if node.failure]
        for routine in self.routines():
            errors += [None] if routine.raises is None else routine.raises
        return errors + [None for node in nodes if node.op == "invoke"]

    def routines(self) -> list[Routine]:
        """The routines that the watched code calls."""
        return [node.routine for node in walk(self._scope.nodes[self._start :]) if node.routine]

    def are_only_calls(self) -> bool:
        """Whether it has no check, loop or branch, and writes to no array."""
        is_straight = not any(node.failure or node.regions for node in self._scope.nodes[self._start :])
        return is_straight and all(storage is tracer().world.storage for storage in self.written())

    def can_be_interrupted(self) -> bool:
        return any(node.op in ("loop", "function", "invoke") for node in walk(self._scope.nodes[self._start :]))


def _is_outside(storage: Storage) -> bool:
    return storage.external or storage is tracer().world.storage
