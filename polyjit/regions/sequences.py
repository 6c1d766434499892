"""What a `for` loop can run over and still be entered at any position, by compiled code and by Python in turn."""

from __future__ import annotations

import ast
import itertools
import sys
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyjit.regions import trees
from polyjit.regions.trees import expression

Names = Iterator[ast.expr]  # of the parameters, in order


class Resumable:
    """With no subclass, the turns of a `while` loop."""

    @property
    def form(self) -> Hashable:
        """Equal for two that give the same `item`."""
        return type(self).__name__

    @property
    def length(self) -> int:
        return sys.maxsize

    @property
    def parameters(self) -> tuple[Any, ...]:
        """What compiled code needs to find the items."""
        return ()

    def item(self, position: ast.expr, names: Names) -> ast.expr:
        raise NotImplementedError

    def without_data(self) -> Resumable:
        """One of the same form that keeps no array alive."""
        return self

    def onward(self, position: int) -> Iterator[Any]:
        return itertools.repeat(None)


@dataclass(frozen=True)
class _Range(Resumable):
    numbers: range

    @property
    def form(self) -> Hashable:
        return range, self.numbers.step

    @property
    def length(self) -> int:
        return len(self.numbers)

    @property
    def parameters(self) -> tuple[Any, ...]:
        return (self.numbers.start,)

    def item(self, position: ast.expr, names: Names) -> ast.expr:
        return expression("START + STEP * AT", position.lineno, START=next(names), STEP=self.numbers.step, AT=position)

    def onward(self, position: int) -> Iterator[int]:
        return iter(self.numbers[position:])


@dataclass(frozen=True, eq=False)
class _Rows(Resumable):
    array: np.ndarray[Any, Any]

    @property
    def length(self) -> int:
        return len(self.array)

    @property
    def parameters(self) -> tuple[Any, ...]:
        return (self.array,)

    def item(self, position: ast.expr, names: Names) -> ast.expr:
        return expression("ARRAY[AT]", position.lineno, ARRAY=next(names), AT=position)

    def without_data(self) -> Resumable:
        return _Rows(np.empty(0))

    def onward(self, position: int) -> Iterator[Any]:
        return map(self.array.__getitem__, range(position, len(self.array)))


@dataclass(frozen=True)
class _Zipped(Resumable):
    parts: tuple[Resumable, ...]

    @property
    def form(self) -> Hashable:
        return tuple(part.form for part in self.parts)

    @property
    def length(self) -> int:
        return min(part.length for part in self.parts)

    @property
    def parameters(self) -> tuple[Any, ...]:
        return tuple(parameter for part in self.parts for parameter in part.parameters)

    def item(self, position: ast.expr, names: Names) -> ast.expr:
        return trees.tuple_of([part.item(position, names) for part in self.parts], position.lineno)

    def without_data(self) -> Resumable:
        return _Zipped(tuple(part.without_data() for part in self.parts))

    def onward(self, position: int) -> Iterator[tuple[Any, ...]]:
        return zip(*(part.onward(position) for part in self.parts), strict=False)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self.onward(0)


def resumable(items: object) -> Resumable | None:
    """A list is not one, because it would be converted anew at each entry."""
    if type(items) is range and max(abs(items.start), abs(items.stop)) < sys.maxsize // 2:
        return _Range(items)
    if type(items) is np.ndarray and items.ndim:
        return _Rows(items)
    return items if isinstance(items, _Zipped) else None


def lazily(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
    """A call of what is named `zip` or `enumerate`, as an iterable that keeps its parts where that may help."""
    real = function(*args, **kwargs)  # it checks the arguments
    if function is enumerate and args and (items := resumable(args[0])):
        start = kwargs.get("start", args[1] if args[1:] else 0)
        if type(start) is int and (numbers := resumable(range(start, start + items.length))):
            return _Zipped((numbers, items))
    parts = tuple(filter(None, map(resumable, args)))
    may_raise = kwargs.get("strict") and len({part.length for part in parts}) > 1
    return _Zipped(parts) if function is zip and 0 < len(parts) == len(args) and not may_raise else real
