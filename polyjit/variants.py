"""The compiled forms of one function, and the calls that are known not to compile."""

from __future__ import annotations

import gc
import logging
import os
import threading
import traceback
from typing import Any, NoReturn

import numpy as np

from polyjit import building, capture, pipeline, progress
from polyjit.building import Options, Variant
from polyjit.errors import CompileError, LateRefusal, ScheduleError, Unavailable, Unsupported, WouldRaise, bare
from polyjit.extensions import rules
from polyjit.ir.interface import Define, Guard, Source, Term
from polyjit.ir.sizes import Size
from polyjit.regions import Screen, require_gain
from polyjit.report import conditions
from polyjit.runtime import guards
from polyjit.runtime.call import Call
from polyjit.version import VERSION

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Steps = tuple[Guard | Define, ...]

MAX_VARIANTS = 64

_log = logging.getLogger("polyjit")


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


class Variants:
    def __init__(self, function: Any, options: Options, screen: Screen | None = None) -> None:
        """Only a region has a `screen`."""
        self.compiled: tuple[Variant, ...] = ()
        self._function, self._options, self._screen = function, options, screen
        # Each with a function that gives None for the calls that it is about.
        self._refusals: tuple[tuple[Call, Unsupported, Steps], ...] = ()
        self._overflow: str | None = None  # why the limit on variants was passed
        self._locks: dict[int, threading.RLock] = {}  # by process, since a child lacks the thread that held one

    def get(self, args: Args, kwargs: Kwargs, *, must_pay: bool = False) -> Variant:
        """The variant for a call, compiled if need be. Has no effect on the arguments.

        With `must_pay` it raises `Unprofitable` where Python would be quicker, which is not remembered here.
        """
        if variant := self._known(args, kwargs):
            return variant
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if variant := self._known(args, kwargs):  # another thread was at it
                return variant
            if len(self.compiled) >= MAX_VARIANTS:
                self._overflow = f"it has {MAX_VARIANTS} variants already, and {self._cause(args, kwargs)}"
                raise Unsupported(self._overflow)
            stages = progress.Stopwatch()
            with progress.shown(str(getattr(self._function, "__name__", "a function")), stages):
                variant = self._compile_and_let_go(args, kwargs, stages, must_pay)
            if is_set("POLYJIT_DEBUG"):
                done, name = "loaded" if variant.from_disk else "compiled", variant.graph.name
                each = ", ".join(f"{stage} {seconds:.3f} s" for stage, seconds in stages.items())
                total, cause = sum(stages.values()), self._cause(args, kwargs)
                _log.warning("%s %s in %.3f s, of which %s: %s", done, name, total, each, cause)
            self.compiled += (variant,)
            return variant

    def for_any_size(self, args: Args, kwargs: Kwargs) -> capture.Captured:
        """A call that has compiled, captured again without the guards that only make tiny axes faster."""
        captured = self._capture(args, kwargs, tiny_axes=False)
        if isinstance(captured, capture.Refusal):
            raise CompileError(f"it compiles only for a tiny last axis: {captured.error.reason}")
        return captured

    def find(self, args: Args, kwargs: Kwargs, pattern: Any, when: Any) -> list[rules.Match]:
        with building.passes:
            return rules.find(self._function, args, kwargs, self._options.rules, pattern, when)

    def _capture(self, args: Args, kwargs: Kwargs, *, tiny_axes: bool) -> capture.Captured | capture.Refusal:
        with building.passes, pipeline.without_collection():
            rewrite = rules.rewriter(self._options.rules)
            # The floats that enter a region are often its own results, and a guard on them would not hold for long.
            as_data = bool(self._screen and (self.compiled or self._refusals))
            captured = capture.capture(
                self._function,
                args,
                kwargs,
                tiny_axes=tiny_axes,
                floats_are_data=as_data,
                is_strict=self._options.strict,
                is_region=bool(self._screen),
                rewrite=rewrite,
            )
            return self._screen(captured, args) if self._screen and isinstance(captured, capture.Captured) else captured

    def refusal(self, args: Args, kwargs: Kwargs) -> Unsupported | None:
        """Why a call like this one was not compiled before."""
        for first_failing, kept, _ in self._refusals:
            if first_failing(args, kwargs) is None:
                return kept
        return None

    def guards_of_refusal(self, args: Args, kwargs: Kwargs, *, roughly: bool) -> Steps | None:
        """For a call that was refused, those that hold for calls like it.

        Rough ones stop after the last guard on the arguments. Those that follow may be hundreds, on the insides of a
        library, and would take longer than the function does.
        """
        for check, _, steps in self._refusals:
            if check(args, kwargs) is None:
                last = max((k for k, step in enumerate(steps) if _is_on_arguments(step)), default=0)
                return steps[: last + 1] if roughly else steps
        return None

    def unmet(self, args: Args, kwargs: Kwargs) -> str:
        """What the latest variant requires, and this call lacks."""
        return conditions.unmet(self.compiled[-1].interface, args, kwargs)

    def _known(self, args: Args, kwargs: Kwargs) -> Variant | None:
        for variant in self.compiled:
            if variant.admits(args, kwargs):
                return variant
        if kept := self.refusal(args, kwargs):
            raise bare(kept)
        if self._overflow:
            raise Unsupported(self._overflow)
        return None

    def _compile_and_let_go(self, args: Args, kwargs: Kwargs, seconds: progress.Stopwatch, must_pay: bool) -> Variant:
        """Capture leaves cycles that hold the arguments, and `ndarray.resize` fails while anything does."""
        try:
            return self._compile(args, kwargs, seconds, must_pay)
        except Unsupported as error:
            if isinstance(error, LateRefusal):
                raise  # its cause may be a fault of ours, with the traceback to report
            refusals = [bare(error)]
        gc.collect(1)
        raise refusals.pop()  # from no variable, as its traceback holds this frame

    def _compile(self, args: Args, kwargs: Kwargs, seconds: progress.Stopwatch, must_pay: bool) -> Variant:
        seconds.begin("capture")
        try:
            # The loop of a tiny axis would be gone, and a plan may name it.
            captured = self._capture(args, kwargs, tiny_axes=self._options.opt > 1 and not self._options.directives)
        except CompileError:
            raise  # about a gradient, a rule or a custom operation, which the plain function would not put right
        except Exception as error:
            raise WouldRaise from error
        if isinstance(captured, capture.Refusal):
            self._refuse(captured.steps, captured.error)
        if must_pay:
            require_gain(captured, args, kwargs)
        steps = captured.interface.steps
        try:
            variant = Variant(captured, self._options, seconds)
            # The guards in Python may fail if another thread has changed a global. Those in C may not.
            if not variant.admits(args, kwargs) and guards.checker(steps)(args, kwargs) is None:
                raise RuntimeError("a new variant does not admit the call that it was made for")
            return variant
        except ScheduleError:
            raise
        except Unavailable as error:
            self._refuse(steps, error)
        except Unsupported as error:
            late = LateRefusal(error.reason)
            late.where, late.__cause__ = error.where, error.__cause__
            self._refuse(steps, late)
        except RecursionError:
            self._refuse(steps, LateRefusal("the program nests too deeply"))
        except (OSError, MemoryError) as error:
            # Not remembered: the disk or the memory may be free again by the next call.
            raise Unavailable(f"the system could not build it ({error!r})") from error
        except Exception as error:
            self._refuse(steps, our_fault(error, args, kwargs, LateRefusal))

    def _refuse(self, steps: Steps, error: Unsupported) -> NoReturn:
        self._refusals = ((guards.checker(steps), bare(error), steps), *self._refusals[: MAX_VARIANTS - 1])
        raise error

    def _cause(self, args: Args, kwargs: Kwargs) -> str:
        if not self.compiled:
            return "this is its first call"
        return f"the latest variant requires that {self.unmet(args, kwargs)}"


def _is_on_arguments(step: Guard | Define) -> bool:
    term: Term | None = step.subject if isinstance(step, Guard) else None
    while isinstance(term, Source) and term.parent:
        term = term.parent
    return isinstance(term, Source | Size)


def our_fault(error: BaseException, args: Args, kwargs: Kwargs, kind: type[Unsupported] = Unsupported) -> Unsupported:
    if is_set("POLYJIT_DEBUG"):
        _log.warning("polyjit failed", exc_info=error)
    if isinstance(error, TypeError) and capture.names_stand_in(str(error)):
        return _unknown_to_python(error, kind)
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    place = "".join(f" at {os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    arguments = ", ".join([*map(_kind, args), *(f"{name}={_kind(value)}" for name, value in kwargs.items())])
    fault = kind(
        f"this is a bug in polyjit {VERSION} ({type(error).__name__}{place}: {error}). Please report it with the "
        f"function, its arguments{arguments and f' ({arguments})'}, the output of `python -m polyjit` and the "
        "traceback that POLYJIT_DEBUG=1 logs"
    )
    fault.__cause__ = error
    return fault


def _unknown_to_python(error: TypeError, kind: type[Unsupported]) -> Unsupported:
    """Capture has handed a stand-in to a function or an operator that takes only real values."""
    refusal = kind(
        "a function or an operator that is not compiled is given a value which exists only when the compiled code "
        f"runs ({error}); move that step out of the function"
    )
    refusal.__cause__ = error
    return refusal


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)} with strides {list(value.strides)}"
    return type(value).__name__
