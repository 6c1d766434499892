"""Distinct names for things that suggest the same one."""

from collections.abc import Hashable, Iterable


class Names:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self.given: dict[Hashable, str] = {}
        self._counts: dict[str, int] = {}

    def get(self, thing: Hashable, suggestion: str) -> str:
        if thing not in self.given:
            name = suggestion
            while name in self._taken:
                self._counts[suggestion] = count = self._counts.get(suggestion, 1) + 1
                name = f"{suggestion}{'_' * suggestion[-1].isdigit()}{count}"
            self._taken.add(name)
            self.given[thing] = name
        return self.given[thing]

    def release(self, thing: Hashable) -> None:
        """Let the name be used again, as at the end of a scope."""
        if (name := self.given.pop(thing, None)) is not None:
            self._taken.remove(name)
            self._counts.clear()
