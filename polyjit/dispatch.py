"""One call of a jitted function: runs the variant that admits it, compiles one, or falls back."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from polyjit.building import Options, Variant
from polyjit.errors import CompileError, NeedsPython, Unsupported, WouldRaise
from polyjit.fallback import Fallback
from polyjit.regions import Part
from polyjit.runtime import guards
from polyjit.runtime.call import Call
from polyjit.runtime.guards import MISS
from polyjit.variants import Args, Kwargs, Variants, is_set, our_fault

# Reading the clock shows in a tiny call. After many of those in a row, one that is timed stands for several.
TINY_SECONDS, TINY_STREAK, UNTIMED_CALLS = 10e-6, 1000, 31


@dataclass(eq=False, slots=True)
class _Whole:
    """A variant, with its record."""

    call: Call
    part: Part
    streak: int = 0
    untimed: int = 0  # calls to come, which the part has been charged for already
    each: float = 0.0  # the seconds of one of them

    def record(self, seconds: float) -> None:
        self.streak = self.streak + 1 if seconds < TINY_SECONDS else 0
        ahead = UNTIMED_CALLS if self.streak > TINY_STREAK and self.untimed <= 0 else 0
        self.part.calls += 1 + ahead
        self.part.seconds += (1 + ahead) * seconds
        if ahead:
            self.untimed, self.each = self.untimed + ahead, seconds

    def so_far(self) -> Part:
        part = self.part
        return replace(part, calls=part.calls - self.untimed, seconds=part.seconds - self.untimed * self.each)


class Dispatcher:
    def __init__(self, function: Any, options: Options) -> None:
        self.variants, self.fallback = Variants(function, options), Fallback(function, options)
        self._function, self._strict = function, options.strict
        self._wholes: tuple[_Whole, ...] = ()  # the newest first
        self._latest = _Whole(lambda args, kwargs: MISS, Part("", ()))  # to have run

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        whole = self._latest
        try:
            if whole.untimed > 0 and (result := whole.call(args, kwargs)) is not MISS:
                whole.untimed -= 1
                return result
            for whole in self._wholes:
                started = perf_counter()
                if (result := whole.call(args, kwargs)) is not MISS:
                    whole.record(perf_counter() - started)
                    self._latest = whole
                    return result
        except NeedsPython:
            pass
        else:
            fallback = self.fallback
            for first_failing, entry in fallback.known:
                if first_failing(args, kwargs) is None:
                    fallback.calls += 1
                    return entry.run(args, kwargs)
            return self._call_slowly(args, kwargs)
        return self._rerun(args, kwargs)

    def parts(self) -> list[Part]:
        return [*(whole.so_far() for whole in reversed(self._wholes)), *self.fallback.parts()]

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
                variant = self.variants.get(args, kwargs)
            except Unsupported as error:
                if self._strict:
                    raise CompileError(fallback.context.message(error)) from error.__cause__
                entry = fallback.refused(error, self.variants.recogniser(args, kwargs), args, kwargs)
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
        if not (whole := next((each for each in self._wholes if each.part.variant is variant), None)):
            sizes = guards.sizes_of(variant.interface.steps, args, kwargs)
            whole = _Whole(variant.call, Part(*self.fallback.context.extent, None, variant, sizes))
            self._wholes = (whole, *self._wholes)
        started = perf_counter()
        with contextlib.suppress(NeedsPython):
            # It misses only if another thread has just changed what the function reads.
            if (result := variant.call(args, kwargs)) is not MISS:
                whole.record(perf_counter() - started)
                return result
        return self._rerun(args, kwargs)

    def _call_to_raise(self, surprise: WouldRaise, args: Args, kwargs: Kwargs) -> Any:
        """Python raises it, with NumPy's own message and traceback."""
        if not self._strict:
            return self.fallback.run_to_raise(surprise, args, kwargs)
        self._function(*args, **kwargs)
        fault = our_fault(surprise.__cause__ or surprise, args, kwargs)
        raise CompileError(self.fallback.context.message(fault)) from fault.__cause__
