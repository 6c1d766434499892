"""What a jitted function does with the calls that do not compile whole."""

from __future__ import annotations

import inspect
import os
import sys
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any

import numpy as np

from polyjit.building import Options
from polyjit.errors import Unavailable, Unsupported, WouldRaise
from polyjit.ir.interface import Constant, Guard, Source
from polyjit.regions import Context, Entry, Part, Unprofitable
from polyjit.runtime import guards
from polyjit.runtime.call import Call
from polyjit.variants import Args, Kwargs, Steps, Variants, our_fault

if TYPE_CHECKING:
    from polyjit.runtime import fast_path

MAX_REFUSALS = 8  # for arguments of one kind, after which they go to the driver unasked


def context_for(function: Any, options: Options) -> Context:
    inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
    code = getattr(inner, "__code__", None)
    package = sys.modules.get(str(getattr(inner, "__module__", "")).partition(".")[0])
    file = getattr(package, "__file__", None) if code and hasattr(package, "__path__") else None
    # Directives name the loops of the whole function.
    for_regions = Options(options.strict, options.opt, options.rules)
    return Context(
        name=getattr(function, "__name__", "the function"),
        extent=(code.co_filename, _lines(code)) if code else ("<unknown>", (0,)),
        package=file and os.path.dirname(file),
        compile=lambda region, screen: Variants(region, for_regions, screen),
        our_fault=lambda error: our_fault(error.__cause__ or error, (), {}),
    )


def _lines(code: CodeType) -> tuple[int, ...]:
    last = max((end for _, end, _, _ in code.co_positions() if end), default=code.co_firstlineno)
    return tuple(range(code.co_firstlineno, max(last, code.co_firstlineno) + 1))


@dataclass(eq=False, slots=True)
class Refused:
    """The calls that one refusal is about."""

    steps: Steps
    first_failing: Call  # gives None for those
    entry: Entry
    fast: fast_path.Program | None = None  # takes them once the entry is hot and has compiled nothing

    def fast_program(self) -> fast_path.Program | None:
        from polyjit.runtime import fast_path

        if not self.fast and self.entry.idle_bulk >= 0:
            most_bulk = Constant(self.entry).attribute("idle_bulk")
            self.fast = fast_path.assemble_idle(self.steps, most_bulk, self.entry.function)
        return self.fast


class Fallback:
    """There is an entry for each kind of arguments, since what is refused often depends on their types."""

    def __init__(self, function: Any, options: Options) -> None:
        self.calls = 0  # without those of the fast path
        self.known: tuple[Refused, ...] = ()
        self.context = context_for(function, options)
        self._function = function
        self._entries: dict[Hashable, Entry] = {}
        self._refusals: Counter[Hashable] = Counter()

    def settled_entry(self, args: Args, kwargs: Kwargs) -> Entry | None:
        """For arguments of a kind that has been refused too often to try again."""
        return self._entries[kind] if self._refusals[kind := _kind(args, kwargs)] >= MAX_REFUSALS else None

    def refused(self, error: Unsupported, steps: Steps | None, args: Args, kwargs: Kwargs) -> Entry:
        self.context.warn(error)
        if isinstance(error, Unavailable):  # no fault of any statement's
            entry = self._entries.setdefault(error.reason, Entry(self._function, self.context))
        else:
            entry = self._entry(args, kwargs)
            self._refusals[_kind(args, kwargs)] += 1
        entry.start(error)
        if steps is not None:
            self.known = (*self.known, Refused(steps, guards.checker(steps), entry))
        return entry

    def left_to_python(self, error: Unprofitable, args: Args, kwargs: Kwargs) -> Entry:
        """Its guards would take too long themselves, so this is for all calls with arguments of these classes."""
        (entry := self._entry(args, kwargs)).start(error)
        positional, named = Source("args"), Source("kwargs")
        given = [*zip(map(positional.item, range(len(args))), args, strict=True)]
        given += [(named.item(name), value) for name, value in kwargs.items()]
        steps: Steps = Guard("length", positional, len(args)), Guard("keys", named, tuple(kwargs))
        steps += tuple(Guard("type", source, type(value)) for source, value in given)
        self.known = (*self.known, Refused(steps, guards.checker(steps), entry))
        return entry

    def run_to_raise(self, error: WouldRaise, args: Args, kwargs: Kwargs) -> Any:
        """For a call that should raise. If it does not, the fault is ours, and the rest is compiled nonetheless."""
        entry, has_returned = self._entry(args, kwargs), False
        self.context.expect(our_fault(error.__cause__ or error, args, kwargs), None, lambda: None)
        entry.start(error)
        try:
            result = entry.run(args, kwargs)
            has_returned = True
            self.calls += 1
            self._refusals[_kind(args, kwargs)] += 1
            return result
        finally:
            self.context.settle(has_returned)

    def _entry(self, args: Args, kwargs: Kwargs) -> Entry:
        return self._entries.setdefault(_kind(args, kwargs), Entry(self._function, self.context))

    @property
    def all_calls(self) -> int:
        return self.calls + sum(refused.fast.calls for refused in self.known if refused.fast)

    def parts(self) -> Iterator[Part]:
        for entry in list(self._entries.values()):
            fast = [refused.fast for refused in self.known if refused.fast and refused.entry is entry]
            calls, seconds = sum(each.calls for each in fast), sum(each.seconds for each in fast)
            for part in entry.parts():
                if part is entry.idle:
                    part = replace(part, calls=part.calls + calls, seconds=part.seconds + seconds)
                yield part


def _kind(args: Args, kwargs: Kwargs) -> tuple[object, ...]:
    def kind(value: object) -> object:
        return (type(value), value.dtype, value.ndim) if isinstance(value, np.ndarray) else type(value)

    return *kwargs, *map(kind, args), *map(kind, kwargs.values())
