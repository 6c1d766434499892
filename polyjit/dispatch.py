"""One call of a jitted function: runs the variant that admits it, compiles one, or falls back."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from time import perf_counter
from typing import TYPE_CHECKING, Any

from polyjit.building import Options, Variant
from polyjit.errors import CompileError, NeedsPython, Unsupported, WouldRaise
from polyjit.fallback import Fallback, Refused
from polyjit.regions import Part, Unprofitable
from polyjit.runtime import call as calling
from polyjit.runtime import guards, toolchain
from polyjit.runtime.guards import MISS
from polyjit.variants import Args, Kwargs, Variants, is_set, our_fault

if TYPE_CHECKING:
    from polyjit.runtime import fast_path

SHORT_SECONDS = 100e-6  # a longer call gains too little from the fast path to count towards it
IDLE_FACTOR = 10  # times as many calls of a function that compiled nothing, which must first look for a C compiler


@dataclass(eq=False, slots=True)
class _Whole:
    """A variant, with its record."""

    variant: Variant
    part: Part
    fast: fast_path.Program | None = None

    def fast_program(self) -> fast_path.Program | None:
        self.fast = self.fast or self.variant.fast_program()
        return self.fast

    def so_far(self) -> Part:
        part, fast = self.part, self.fast
        return replace(part, calls=part.calls + fast.calls, seconds=part.seconds + fast.seconds) if fast else part


class Dispatcher:
    def __init__(self, function: Any, options: Options, enter_by: Callable[[Callable[..., Any]], None]) -> None:
        """`enter_by` is told where calls are to go from then on: to `call`, or to a fast path in front of it."""
        self.variants, self.fallback = Variants(function, options), Fallback(function, options)
        self._function, self._strict, self._enter_by = function, options.strict, enter_by
        self._wholes: tuple[_Whole, ...] = ()  # the newest first
        self._short_calls = self._idle_calls = 0

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            for whole in self._wholes:
                started = perf_counter()
                if (result := whole.variant.call(args, kwargs)) is not MISS:
                    self._record(whole.part, perf_counter() - started)
                    return result
        except NeedsPython:
            pass
        else:
            fallback = self.fallback
            for refused in fallback.known:
                if refused.first_failing(args, kwargs) is None:
                    fallback.calls += 1
                    if refused.entry.idle_bulk >= 0:
                        self._count_idle_call()
                    return refused.entry.run(args, kwargs)
            return self._call_slowly(args, kwargs)
        return self._rerun(args, kwargs)

    def parts(self) -> list[Part]:
        return [*(whole.so_far() for whole in reversed(self._wholes)), *self.fallback.parts()]

    def _record(self, part: Part, seconds: float) -> None:
        part.calls += 1
        part.seconds += seconds
        if seconds < SHORT_SECONDS:
            self._short_calls += 1
            if self._short_calls == calling.HOT_CALLS:
                self._take_fast_path()

    def _count_idle_call(self) -> None:
        self._idle_calls += 1
        if self._idle_calls == IDLE_FACTOR * calling.HOT_CALLS:
            self._take_fast_path()

    def _take_fast_path(self) -> None:
        """For the variants and refusals before the first that has none, so that each call still goes the same way."""
        from polyjit.runtime import fast_path

        cases: list[_Whole | Refused] = [*self._wholes, *self.fallback.known]
        programs = list(filter(None, takewhile(bool, (case.fast_program() for case in cases))))
        with contextlib.suppress(Unsupported):  # a function that compiled nothing may have no C compiler
            compiler = self._wholes[0].variant.toolchain if self._wholes else toolchain.find()
            self._enter_by(fast_path.function(programs, self.call, compiler))

    def _rerun(self, args: Args, kwargs: Kwargs) -> Any:
        self.fallback.calls += 1
        return self._function(*args, **kwargs)

    def _call_slowly(self, args: Args, kwargs: Kwargs) -> Any:
        fallback = self.fallback
        if is_set("POLYJIT_DISABLE"):
            return self._function(*args, **kwargs)
        # Python runs outside the handlers, so that its exceptions are not chained to ours.
        if not (entry := fallback.settled_entry(args, kwargs)):
            surprise = None
            try:
                variant = self.variants.get(args, kwargs, must_pay=not self._strict)
            except Unprofitable as error:
                entry = fallback.left_to_python(error, args, kwargs)
            except Unsupported as error:
                if self._strict:
                    raise CompileError(fallback.context.message(error)) from error.__cause__
                steps = self.variants.guards_of_refusal(args, kwargs, roughly=bool(fallback.context.library_of(error)))
                entry = fallback.refused(error, steps, args, kwargs)
            except WouldRaise as error:
                surprise = error
            else:
                return self._first_call(variant, args, kwargs)
            if surprise:
                try:
                    return self._call_to_raise(surprise, args, kwargs)
                finally:
                    surprise = None  # its traceback holds this frame, and so the arguments
        assert entry
        fallback.calls += 1
        return entry.run(args, kwargs)

    def _first_call(self, variant: Variant, args: Args, kwargs: Kwargs) -> Any:
        if not (whole := next((each for each in self._wholes if each.variant is variant), None)):
            sizes = guards.sizes_of(variant.interface.steps, args, kwargs)
            whole = _Whole(variant, Part(*self.fallback.context.extent, None, variant, sizes))
            self._wholes, self._short_calls, self._idle_calls = (whole, *self._wholes), 0, 0
            self._enter_by(self.call)
        started = perf_counter()
        with contextlib.suppress(NeedsPython):
            # It misses only if another thread has just changed what the function reads.
            if (result := variant.call(args, kwargs)) is not MISS:
                self._record(whole.part, perf_counter() - started)
                return result
        return self._rerun(args, kwargs)

    def _call_to_raise(self, surprise: WouldRaise, args: Args, kwargs: Kwargs) -> Any:
        """Python raises it, with NumPy's own message and traceback."""
        if not self._strict:
            return self.fallback.run_to_raise(surprise, args, kwargs)
        self._function(*args, **kwargs)
        fault = our_fault(surprise.__cause__ or surprise, args, kwargs)
        raise CompileError(self.fallback.context.message(fault)) from fault.__cause__
