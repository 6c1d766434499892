"""The compiled forms of one function, and the calls that are known not to compile."""

from __future__ import annotations

import logging
import os
import threading
import time
import traceback
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from polyjit import capture, pipeline
from polyjit.errors import Unsupported
from polyjit.ir.interface import Define, Guard
from polyjit.runtime import call, guards, toolchain
from polyjit.version import VERSION

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

MAX_VARIANTS = 64

_log = logging.getLogger("polyjit")
_compiling = threading.RLock()  # ISL's context, the interned expressions and cffi's parser are all shared
os.register_at_fork(before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release)


@dataclass(frozen=True, eq=False)
class Variant:
    captured: capture.Captured
    compiled: pipeline.Compiled
    loaded: call.Loaded


class WouldRaise(Exception):
    """Capture met an error, the cause of this one, that the plain function should raise as well."""


class Variants:
    def __init__(self, function: Any, opt: int) -> None:
        self.compiled: list[Variant] = []
        self._function, self._opt = function, opt
        self._refusals: list[tuple[call.Call, Unsupported]] = []

    def get(self, args: Args, kwargs: Kwargs) -> Variant:
        """The variant for a call, compiled if need be. Has no effect on the arguments."""
        with _compiling:
            for variant in self.compiled:
                if variant.loaded.admits(args, kwargs):
                    return variant
            for first_failing, error in self._refusals:
                if first_failing(args, kwargs) is None:
                    raise error.with_traceback(None)
            if len(self.compiled) >= MAX_VARIANTS:
                raise Unsupported(f"it has {MAX_VARIANTS} variants already, and {self._cause(args, kwargs)}")
            started = time.perf_counter()
            variant = self._compile(args, kwargs)
            if os.environ.get("POLYJIT_DEBUG", "0") not in ("", "0"):
                name, seconds = variant.captured.graph.name, time.perf_counter() - started
                _log.warning("compiled %s in %.2f s: %s", name, seconds, self._cause(args, kwargs))
            self.compiled.append(variant)
            return variant

    def _compile(self, args: Args, kwargs: Kwargs) -> Variant:
        try:
            captured = capture.capture(self._function, args, kwargs, tiny_axes=self._opt > 1)
        except Exception as error:
            raise WouldRaise from error
        if isinstance(captured, capture.Refusal):
            self._refuse(captured.steps, captured.error)
        try:
            tools = toolchain.find()
            graph = pipeline.simplify_captured(captured)
            compiled = pipeline.compile_graph(graph, captured.interface, self._opt, tools.target)
            loaded = call.load(compiled.code, captured.interface, graph.outputs, compiled.plan.output_blocks, tools)
            if not loaded.admits(args, kwargs):
                raise RuntimeError("a new variant does not admit the call that it was made for")
        except Unsupported as error:
            self._refuse(captured.interface.steps, error)
        except Exception as error:
            self._refuse(captured.interface.steps, our_fault(error))
        return Variant(replace(captured, graph=graph), compiled, loaded)

    def _refuse(self, steps: tuple[Guard | Define, ...], error: Unsupported) -> NoReturn:
        # A traceback would keep this call's arrays alive.
        kept = Unsupported(error.reason)
        kept.where = error.where
        self._refusals = [(guards.checker(steps), kept), *self._refusals[: MAX_VARIANTS - 1]]
        raise error

    def _cause(self, args: Args, kwargs: Kwargs) -> str:
        """Why the latest variant does not serve this call."""
        if not self.compiled:
            return "this is its first call"
        steps = self.compiled[-1].captured.interface.steps
        failing = guards.checker(steps)(args, kwargs)
        if not isinstance(failing, Guard):
            return "the layout of an array, or something that the function reads, has changed"
        return f"the latest variant requires that {guards.describe(failing, steps)}"


def our_fault(error: BaseException) -> Unsupported:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    fault = Unsupported(
        f"this is a bug in polyjit {VERSION} ({type(error).__name__} at {place}: {error}). Please report it with "
        "the function, the shapes and dtypes of its arguments, and the output of `python -m polyjit`"
    )
    fault.__cause__ = error
    return fault
