"""Which lists, dicts and objects a copy may stand for.

A plain container leaves a loop or a branch as a copy that is put together from cells. After `best = trial` in a loop,
`best` and `trial` are two such copies, though Python may have one object. That shows if both are returned, or if
one is returned that may be the caller's.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from polyjit.capture.state import current
from polyjit.capture.values.protocol import Borrowed, Form, Value
from polyjit.errors import Unsupported

V = TypeVar("V")

_EXACT = "<the caller's containers>"  # the site to backtrack to, so that loops and branches do not copy those


@dataclass(frozen=True, eq=False)
class Copy:
    """One object of Python's. It is one of its sources, which a later iteration may add to."""

    sources: list[Value]


def has_identity(form: Form) -> bool:
    """Whether a change through one name would show through another."""
    options = getattr(form.kind, "__dataclass_params__", None) if dataclasses.is_dataclass(form.kind) else None
    return form.kind in (list, dict) or (form.kind.__dictoffset__ != 0 and not (options and options.frozen))


def copy_of(value: Value) -> Copy | None:
    found: tuple[Value, Copy] | None = current().notes.get((Copy, id(value)))
    return found[1] if found else None


def noted(value: V, form: Form, sources: list[Value]) -> V:
    """Takes a container that has just been put together in the place of these."""
    if has_identity(form):
        current().notes[Copy, id(value)] = value, Copy(sources)
    return value


def same_as(value: V, other: Value) -> V:
    """Takes a container that has just been made as another form of the same object."""
    if copy := copy_of(other):
        current().notes[Copy, id(value)] = value, copy
    return value


def originals(value: Value) -> dict[int, Value]:
    """The containers that it may be, by their ids. One that a loop's body makes stands for that of any iteration."""
    found, seen, waiting = {}, set[Copy](), [value]
    while waiting:
        if (copy := copy_of(one := waiting.pop())) is None:
            found[id(one)] = one
        elif copy not in seen:
            seen.add(copy)
            waiting += copy.sources
    return found


def may_be_callers(value: Value) -> bool:
    return any(isinstance(original, Borrowed) for original in originals(value).values())


def is_never_copied(value: Value) -> bool:
    return isinstance(value, Borrowed) and _EXACT in current().choices.conservative


def without_last_source(value: Value, source: Value) -> None:
    """For a loop's variable, which is not its first value any more. That was the last to be put in its cell."""
    if (copy := copy_of(value)) and copy.sources and copy.sources[-1] is source:
        current().notes[Copy, id(value)] = value, Copy(copy.sources[:-1])


class Returned:
    """The containers in a result. Any two of them must surely be one object, or surely be two."""

    def __init__(self) -> None:
        self._claims: dict[int, frozenset[int]] = {}  # by the id of an original, the ids of those that may be it
        self._firsts: dict[Copy, Value] = {}

    def add(self, value: Value, form: Form) -> Value:
        """Gives the value that stands for this object in the result."""
        if not has_identity(form):
            return value
        if copy := copy_of(value):
            value = self._firsts.setdefault(copy, value)
        candidates = originals(value)
        if copy and may_be_callers(value):
            current().choices.backtrack([_EXACT])
            current().prefer_promoted(*candidates.values())
            raise Unsupported("data decides whether a list or dict that is handed on is the caller's; copy it first")
        if any(other != id(value) for original in candidates for other in self._claims.get(original, ())):
            current().prefer_promoted(*candidates.values())
            raise Unsupported(
                "a list, dict or object has two names in a loop or branch, and is handed on under both; copy it for one"
            )
        self._claims |= dict.fromkeys(candidates, frozenset([id(value)]))
        return value

    def on_each_side(self, describe: Callable[[Value], V], *sides: Value) -> list[V]:
        """For values of which data picks one."""
        claims, firsts, every, results = self._claims, self._firsts, dict(self._claims), []
        for side in sides:
            self._claims, self._firsts = dict(claims), dict(firsts)
            results.append(describe(side))
            every |= {original: ids.union(every.get(original, ())) for original, ids in self._claims.items()}
        self._claims, self._firsts = every, firsts
        return results
