"""Scalar replacement of a tuple, list or dict that a loop builds anew, from arrays whose length changes.

One cell for the whole container would need a fixed shape for each array. So around the loop each item becomes a
hidden variable, which `varying` can carry, and the container is put together from those where an iteration starts:

    for batch in batches:                       for batch in batches:
        cache = [x[batch], hidden]      ->          cache_0, cache_1 = x[batch], hidden
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial

from polyjit.capture.flow import deferred
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.deferred import UNBOUND
from polyjit.capture.state import NOTHING, Frame
from polyjit.capture.values.containers import keep_as_it_is
from polyjit.capture.values.protocol import Form, Value
from polyjit.errors import Unsupported
from polyjit.ir.sizes import Size


def site(loop: ast.AST, name: str) -> Hashable:
    """The site to backtrack to, so that the loop carries each item of this variable by itself."""
    return loop, name, "<items>"


class NotAlike(Unsupported):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"`{name}` holds arrays whose length changes in a loop, and does not always hold the same items; "
            "give it all of them before the loop"
        )


class Aggregates:
    """Takes the variables apart, from when it is made until `finish`."""

    def __init__(self, frame: Frame, loop: ast.AST, names: list[str]) -> None:
        self._variables = frame.variables
        self._forms: dict[str, Form] = {}
        self._sources: dict[str, list[Value]] = defaultdict(list)
        self.names: list[str] = []
        for name in (name for name in names if site(loop, name) in frame.state.choices.conservative):
            parts = deferred.unpack(deferred.alternatives(self._variables.get(name, UNBOUND))[0])
            if parts is None:
                raise NotAlike(name)
            self._forms[name] = parts[0]
            self.names += self._names(name)
        self._take_apart()

    def _names(self, name: str) -> list[str]:
        return [f"{name}[{key!r}]" for key in self._forms[name].keys]

    def _take_apart(self) -> None:
        for name in self._forms:
            whole, self._variables[name] = self._variables[name], ...
            self._sources[name] += deferred.alternatives(whole)
            for position, hidden in enumerate(self._names(name)):
                self._variables[hidden] = deferred.transform(whole, partial(self._item, name, position))

    def _item(self, name: str, position: int, container: Value) -> Value:
        if container is NOTHING:
            return NOTHING
        if (parts := deferred.unpack(container)) is None or parts[0] != self._forms[name]:
            raise NotAlike(name)
        keep_as_it_is(container)
        return parts[1][position]

    def finish(self) -> None:
        for name, form in self._forms.items():
            items = [self._variables.pop(item) for item in self._names(name)]
            self._variables[name] = deferred.copied(form, items, self._sources[name])

    def inside(self, iteration: Callable[[Size], Truth], index: Size) -> Truth:
        self.finish()
        proceed = iteration(index)
        self._take_apart()
        return proceed
