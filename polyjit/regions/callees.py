"""A call that Python makes in a driver. If it leads to a function of the user's, that gets a driver as well."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any, Protocol

from polyjit.capture import Wrapper

# Each calls its first argument many times, and spends longer on a step of its own than a driver costs.
_SOLVERS = frozenset(
    [
        "solve_ivp",
        "odeint",
        "minimize",
        "least_squares",
        "leastsq",
        "curve_fit",
        "root",
        "fsolve",
        "differential_evolution",
    ]
)
UNASKED_CALLS = 15  # that a solver makes of a function that needed no driver, before that is asked again


class Planned(Protocol):
    def stand_in(self, function: FunctionType) -> FunctionType: ...


class MayRunInParts(Wrapper):
    """A jitted function. Once it has fallen back, a driver calls what it wraps, and so uses no frames of the stack."""

    __slots__ = ()

    @property
    def _runs_in_parts(self) -> bool:
        raise NotImplementedError


def unchanged(function: Any) -> Any:
    return function


class Callee:
    def __init__(
        self,
        plan_for: Callable[[FunctionType], Planned | None],
        on_wrapper: Callable[[], None] = lambda: None,
        on_planned: Callable[[], None] = lambda: None,
    ) -> None:
        self.plans: dict[int, tuple[CodeType, Planned | None]] = {}  # by identity, since code is slow to hash
        self._plan_for, self._on_wrapper, self._on_planned = plan_for, on_wrapper, on_planned

    def __call__(self, function: Any) -> Any:
        """What to call in its place."""
        kind = type(function)
        if kind is FunctionType:
            if (known := self.plans.get(id(function.__code__))) is None:
                known = self.plans[id(function.__code__)] = function.__code__, self._plan_for(function)
                if known[1]:
                    self._on_planned()
            if known[1]:
                return known[1].stand_in(function)
            return functools.partial(self._solve, function) if _is_solver(function) else function
        if kind is MethodType:
            inner = self(function.__func__)
            return function if inner is function.__func__ else MethodType(inner, function.__self__)
        if kind is functools.partial:
            inner = self(function.func)
            return function if inner is function.func else functools.partial(inner, *function.args, **function.keywords)
        if issubclass(kind, MayRunInParts):
            self._on_wrapper()
            return self(function.__wrapped__) if function._runs_in_parts else function
        if issubclass(kind, type) and kind.__call__ is type.__call__ and function.__new__ is object.__new__:
            start = function.__init__
            return function if (inner := self(start)) is start else functools.partial(_construct, function, inner)
        special = next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)
        if type(special) is FunctionType and (inner := self(special)) is not special:
            return MethodType(inner, function)
        return function

    def _solve(self, solver: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        if not args or "workers" in kwargs or self(args[0]) is args[0]:  # workers need a function that pickles
            return solver(*args, **kwargs)
        return solver(self._asking(args[0]), *args[1:], **kwargs)

    def _asking(self, function: Callable[..., object]) -> Callable[..., object]:
        """One solve makes thousands of calls, and its first few show whether a driver is worth having."""
        current, left = function, 0

        @functools.wraps(function)
        def call(*args: object, **kwargs: object) -> object:
            nonlocal current, left
            if (left := left - 1) < 0:
                current = self(function)
                left = UNASKED_CALLS if current == function else 0
            return current(*args, **kwargs)

        return call


def _construct(kind: type, start: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
    instance: object = object.__new__(kind)
    if (result := start(instance, *args, **kwargs)) is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def _is_solver(function: FunctionType) -> bool:
    return function.__name__ in _SOLVERS and str(function.__module__).startswith("scipy.")
