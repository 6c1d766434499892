"""The progress bars of `tqdm`, which is never imported here unless the user has done so.

A call back into Python costs as much as thousands of steps of a scalar loop. So compiled code counts the updates, and
hands them over after a number of them that doubles for as long as they come quickly.
"""

from __future__ import annotations

import time
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from polyjit.capture.flow import conditions, performing
from polyjit.capture.flow.deferred import Callee, Unusable
from polyjit.capture.state import current
from polyjit.capture.syntax import contexts, library
from polyjit.capture.values import sequences
from polyjit.capture.values.containers import as_iterable
from polyjit.capture.values.protocol import StandIn, Value
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import INT64
from polyjit.ir.origin import Kept
from polyjit.ir.sizes import Size
from polyjit.ops.core import effects, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_size
from polyjit.ops.core.tracer import facts, tracer

INTERVAL = 2e-4  # seconds between two calls into Python, below which they are made less often
_METHODS = (
    "set_description", "set_description_str", "set_postfix", "set_postfix_str", "refresh", "reset", "clear", "write",
)  # fmt: skip


def is_tqdm(value: object) -> bool:
    """Whether it is one of the classes of bars, or the `trange` that goes with one."""
    if not isinstance(value, type | types.FunctionType) or str(value.__module__).partition(".")[0] != "tqdm":
        return False
    return hasattr(value, "set_postfix") or value.__name__ in ("trange", "tnrange", "tarange")


class Maker(Callee, StandIn):
    """Stands for `tqdm` or `trange`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._type = function, type(function)

    def _call_lazily(self, /, *args: Value, **options: Value) -> Value:
        if not isinstance(self._function, type):
            return _Bar(self._function, library.call(range, *args), args, options)
        items = args[0] if args else options.pop("iterable", None)
        return _Bar(partial(_with_length, self._function), items, (_length(items), *args[1:]), options)

    def __getattr__(self, name: str) -> Value:
        if name != "write":
            raise Unsupported(f"`tqdm.{name}` is not supported")
        write = getattr(self._function, name)
        return lambda *args, **options: performing.call("tqdm.write", write, args, options)


def _length(items: Value) -> Value:
    return None if items is None or isinstance(items, Iterator | sequences.Grid) else library.call(len, items)


def _with_length(kind: Callable[..., object], length: int | None, /, *args: object, **options: object) -> object:
    return kind(None if length is None else range(length), *args, **options)


class _Running:
    """The real bar, for as long as the program runs."""

    def __init__(self, bar: Any) -> None:
        self.bar, self._period, self._visited = bar, 1, 0.0

    def advance(self, count: int) -> int:
        """Gives the number of updates until the next visit."""
        self.bar.update(count)
        elapsed, self._visited = time.perf_counter() - self._visited, time.perf_counter()
        is_quick = elapsed < min(INTERVAL, getattr(self.bar, "mininterval", INTERVAL))
        self._period = 2 * self._period if is_quick else max(self._period // 2, 1)
        return self._period


class _Bar(contexts.Manager, sequences.Walkable):
    _type = object

    def __init__(
        self, make: Callable[..., Any], items: Value, args: tuple[Value, ...], options: dict[str, Value]
    ) -> None:
        state = current()
        self._items, self._site, self._depth = as_iterable(items), (tracer().where, "<progress>"), len(tracer().scopes)
        self._is_off = options.get("disable") is True
        self._pending, self._countdown = _counter(), _counter()
        self._is_open = self._is_walked = False
        if self._is_off:
            return

        def create(kept: Kept, args: tuple[object, ...], options: dict[str, object]) -> None:
            kept[self] = running = _Running(make(*args, **options))
            effects.on_failure(kept, self._site)[:] = [running.bar.close]

        performing.perform("tqdm", create, (args, options), raises=(OSError,))
        self._is_open = True
        state.last_checks.append(self._check_closed)

    def _held(self) -> list[Value]:
        return [self._items, self._pending]

    def _check_closed(self) -> None:
        """Python closes a bar when it drops it, so then it must have had every update."""
        if self._is_open and self._is_walked:
            raise Unsupported("this use of a progress bar is not supported; put it around the items of a `for` loop")
        if self._is_open:
            current().choices.backtrack([self._site])

    def __getattr__(self, name: str) -> Value:
        if name not in _METHODS:
            raise Unsupported(f"`{name}` of a progress bar is not supported")
        return partial(self._call, name)

    def _call(self, name: str, /, *args: Value, **options: Value) -> None:
        def action(kept: Kept, count: int, args: tuple[object, ...], options: dict[str, object]) -> None:
            bar = kept[self].bar
            bar.n += max(int(count), 0)
            getattr(bar, name)(*args, **options)

        if not self._is_off:
            performing.perform("tqdm", action, (self._pending[()], args, options), raises=(OSError,))
            self._pending[()] = 0
        elif name == "write":
            raise Unsupported("`write` is called on a progress bar that is disabled; use `tqdm.write`")

    def update(self, n: Value = 1) -> Value:
        is_integer = scalars.kind_of(n) is int or (isinstance(n, Array) and n.dtype.kind == "i")
        if is_integer and self._site not in current().choices.conservative:
            self._count(n)
        else:
            self._call("update", n)
        return Unusable("the result of a progress bar's `update` is used")

    def _count(self, n: Value) -> None:
        def visit() -> None:
            action = lambda kept, count: kept[self].advance(int(count))  # noqa: E731
            self._countdown[()] = performing.perform("tqdm", action, [self._pending[()]], raises=(OSError,))
            self._pending[()] = 0

        if not self._is_off:
            self._pending[()] += n
            self._countdown[()] -= 1
            conditions.emit_if(scalars.truth(self._countdown[()] <= 0), visit)

    def close(self) -> None:
        self._call("close")
        self._is_open &= len(tracer().scopes) > self._depth

    def _around(self, body: contexts.Body) -> None:
        with contexts.exiting(self.close):
            body(self)

    def __len__(self) -> int:
        return facts().specialise(as_size(library.call(len, self._items)))

    def _begin(self) -> None:
        """An item counts once the next one is asked for."""
        self._is_walked = True
        self._pending[()] = -1
        current().loop_ends.append(self._end)

    def _end(self, left_early: conditions.Truth) -> None:
        if self._is_open:
            self._pending[()] += conditions.negated(left_early)
            self.close()

    def _indexed(self) -> sequences.Indexed | None:
        if (items := sequences.indexed(self._items)) is None:
            return None
        self._begin()

        def item(position: Size) -> Value:
            current().loop_ends.append(self._end)
            self._count(1)
            return items.item(position)

        return sequences.Indexed(items.start, items.stop, item)

    def __iter__(self) -> Iterator[Value]:
        self._begin()
        for item in self._items:
            self._count(1)
            yield item
        self._end(False)


def _counter() -> Array:
    counter = primitives.empty((), INT64)
    counter[()] = 0
    return counter
