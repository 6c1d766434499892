"""Python's `with`, and NumPy's and Python's settings for warnings, which are what most `with` blocks are for."""

from __future__ import annotations

import ast
import contextlib
import types
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.flow import branches, performing, text
from polyjit.capture.flow.deferred import Callee
from polyjit.capture.flow.effects import Effects
from polyjit.capture.state import current
from polyjit.capture.syntax import library
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.syntax.catching import Caught
from polyjit.capture.values.foreign import Foreign
from polyjit.capture.values.protocol import StandIn, Value
from polyjit.errors import Unsupported
from polyjit.ir.origin import Kept
from polyjit.ir.sizes import size
from polyjit.ops.core import effects, error_modes
from polyjit.ops.core.tracer import tracer

Body = Callable[[Value], None]  # the block of a `with`, given the value for its `as`


class Manager(StandIn):
    """A context manager."""

    def _around(self, body: Body) -> None:
        raise NotImplementedError


def run_with(interpreter: BlockRunner, node: ast.With) -> None:
    def enter(k: int) -> None:
        if k == len(node.items):
            return interpreter.run(node.body)
        item = node.items[k]
        manager = interpreter.evaluate(item.context_expr)
        if not isinstance(manager, Manager):
            raise Unsupported(
                f"`with {ast.unparse(item.context_expr):.40}` is not supported; "
                "put the `with` around the call, or write it with `contextlib.contextmanager`"
            )

        def body(value: Value) -> None:
            where = tracer().where
            if item.optional_vars:
                interpreter.assign(item.optional_vars, value)
            enter(k + 1)
            tracer().where = where

        return manager._around(body)

    enter(0)


@contextlib.contextmanager
def exiting(action: Callable[[], None]) -> Iterator[None]:
    """Captures `action` after the block, also if that raises an exception that a handler may catch."""
    try:
        yield
    except branches.ERRORS_OF_A_PATH:
        action()
        raise
    except Caught:
        raise Unsupported(
            "a handler would catch an error from inside this `with`; put the `with` around the `try`"
        ) from None
    action()


class Decorating(Manager, Callee):
    """One that also serves as a decorator."""

    def _call_lazily(self, /, *args: Value, **kwargs: Value) -> Value:
        if len(args) != 1 or kwargs:
            raise TypeError("a decorator takes one function")
        (function,) = args
        return partial(_call_inside, self, function)


def _call_inside(manager: Manager, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    results = []
    manager._around(lambda _: results.append(library.call_lazily(function, *args, **kwargs)))
    return results[0]


@library.defines(contextlib.nullcontext)
class _Null(Manager):
    _type = contextlib.nullcontext

    def __init__(self, enter_result: Value = None) -> None:
        self._value = enter_result

    def _around(self, body: Body) -> None:
        body(self._value)


class _FromGenerator(Decorating):
    """What a `contextlib.contextmanager` function gives. Its generator runs the block where it yields."""

    _type = contextlib.AbstractContextManager

    def __init__(self, function: Value, /, *args: Value, **kwargs: Value) -> None:
        self._start = partial(library.call, function, *args, **kwargs)

    def _around(self, body: Body) -> None:
        state, depth, entries = current(), len(tracer().scopes), []
        frames = list(state.frames)

        def at_yield(value: Value) -> None:
            entries.append(value)
            if len(entries) > 1 or len(tracer().scopes) != depth:
                raise Unsupported(
                    "a context manager yields inside a loop or a branch on data, or more than once; "
                    "yield once, outside any loop"
                )
            inner, state.frames[:] = list(state.frames), frames
            try:
                body(value)
            finally:
                state.frames[:] = inner

        state.at_yield = at_yield
        try:
            self._start()
        finally:
            state.at_yield = None
        if not entries:
            raise Unsupported("a context manager does not yield, or its source is not available")


@library.defines(contextlib.contextmanager)
def _context_manager(function: Value) -> Value:
    return lambda *args, **kwargs: _FromGenerator(function, *args, **kwargs)


_ERRORS = ("divide", "over", "under", "invalid")


class _Mode(text.Text):
    """A mode that NumPy had earlier in the call, so one that compiled code can keep to."""


def _modes(all: Value = None, **given: Value) -> dict[str, Value]:
    if unknown := given.keys() - _ERRORS:
        raise Unsupported(f"the argument `{unknown.pop()}` of NumPy's error state is not supported")
    modes = {name: mode for name in _ERRORS if (mode := all if given.get(name) is None else given[name]) is not None}
    for mode in modes.values():
        if not isinstance(mode, _Mode) and mode not in error_modes.QUIET:
            raise Unsupported(error_modes.refusal(f"set to {mode!r}"))
    return modes


@library.defines(np.errstate)
class ErrorState(Decorating):
    """Compiled code reports no floating-point errors, so this matters only to the library calls inside."""

    _type = np.errstate

    def __init__(self, **modes: Value) -> None:
        self._modes = {name: text.fixed(mode) for name, mode in _modes(**modes).items()}

    def _around(self, body: Body) -> None:
        outer = tracer().error_modes
        tracer().error_modes = dict.fromkeys(_ERRORS) | outer | self._modes
        try:
            body(None)
        finally:
            tracer().error_modes = outer


@library.defines(np.seterr)
def _set_errors(
    all: Value = None, divide: Value = None, over: Value = None, under: Value = None, invalid: Value = None
) -> Value:
    def action(kept: Kept, modes: dict[str, Any]) -> list[int]:
        old: dict[str, object] = dict(np.seterr(**modes))
        return [error_modes.QUIET.index(old[name]) for name in _ERRORS]

    modes = _modes(all, divide=divide, over=over, under=under, invalid=invalid)
    old = performing.perform("seterr", action, [modes], shape=(size(len(_ERRORS)),), raises=())
    return {name: _Mode.call(str, error_modes.QUIET.__getitem__, old[k]) for k, name in enumerate(_ERRORS)}


library.defines(np.geterr)(lambda: _set_errors())


@library.defines(warnings.catch_warnings)
class _CatchWarnings(Manager):
    """Only calls back into Python can warn. Around a block that has none, it and the filters inside leave no code."""

    _type = warnings.catch_warnings

    def __init__(self, *, record: Value = False, action: Value = None, **details: Value) -> None:
        if record:
            raise Unsupported(
                "`catch_warnings` records warnings, and compiled code gives none of NumPy's; "
                "record them around the call instead"
            )
        self._filter = None if action is None else partial(_simple_filter, action, **details)
        self._site = (tracer().where, "<warnings>")

    def _around(self, body: Body) -> None:
        state = current()
        outer, state.skips_filters = state.skips_filters, self._site not in state.choices.conservative
        if not state.skips_filters:
            performing.perform("catch_warnings", self._enter, raises=())
        try:
            with exiting(partial(self._leave, Effects(), state.skips_filters)):
                if self._filter:
                    self._filter()
                body(None)
        finally:
            state.skips_filters = outer

    def _enter(self, kept: Kept) -> None:
        (manager := warnings.catch_warnings()).__enter__()
        effects.on_failure(kept, self).append(partial(manager.__exit__, None, None, None))

    def _exit(self, kept: Kept) -> None:
        effects.on_failure(kept, self).pop()()

    def _leave(self, inside: Effects, was_skipped: bool) -> None:
        if not was_skipped:
            performing.perform("catch_warnings", self._exit, raises=())
        elif not all(routine.only_reports for routine in inside.routines()):
            current().choices.backtrack([self._site])


def _change_filters(function: Callable[..., None], action: Value, category: Value, **details: Value) -> None:
    if action == "error" and isinstance(category, type) and any(issubclass(kind, category) for kind in _NOT_GIVEN):
        raise Unsupported("warnings become errors, and compiled code gives none of NumPy's; name another category")
    if not current().skips_filters:
        options = {"category": category, **details}
        performing.call(f"warnings.{function.__name__}", function, (action,), options)


_NOT_GIVEN = (RuntimeWarning, np.exceptions.ComplexWarning, DeprecationWarning)


@library.defines(warnings.simplefilter)
def _simple_filter(action: Value, category: Value = Warning, lineno: Value = 0, append: Value = False) -> None:
    _change_filters(warnings.simplefilter, action, category, lineno=lineno, append=append)


@library.defines(warnings.filterwarnings)
def _filter(action: Value, message: Value = "", category: Value = Warning, module: Value = "", **rest: Value) -> None:
    _change_filters(warnings.filterwarnings, action, category, message=message, module=module, **rest)


def _wrapper_code(decorator: Callable[[Any], Any]) -> types.CodeType:
    code: types.CodeType = decorator(lambda: None).__code__
    return code


def _yield_once() -> Iterator[None]:
    yield


_UNDER_ERRSTATE = _wrapper_code(np.errstate())
_MAKES_MANAGER = _wrapper_code(contextlib.contextmanager)
_UNDER_MANAGER = _wrapper_code(contextlib.contextmanager(_yield_once)())


def is_wrapper(function: types.FunctionType) -> bool:
    """Whether it was made by `np.errstate`, by `contextlib.contextmanager` or by one of its managers as a decorator."""
    return any(function.__code__ is code for code in (_UNDER_ERRSTATE, _MAKES_MANAGER, _UNDER_MANAGER))


def unwrapped(function: types.FunctionType, variable: Callable[[str], Value]) -> Value:
    """The stand-in for such a wrapper. `variable` admits one of its closure's."""
    inner = variable("func")
    if function.__code__ is _MAKES_MANAGER:
        return _context_manager(inner)
    manager = variable("self")
    assert isinstance(manager, Foreign)
    if function.__code__ is _UNDER_ERRSTATE:
        manager._identity()
        return partial(_call_inside, ErrorState(**error_modes.set_by(manager._value)), inner)
    if not hasattr(manager._value, "gen"):
        raise Unsupported("a `contextlib.ContextDecorator` is used; put the `with` around the call instead")
    args, kwargs = manager.args, manager.kwds
    if not (isinstance(args, tuple) and isinstance(kwargs, dict)):
        raise Unsupported("a context manager has too many arguments; put the `with` around the call instead")
    return partial(_call_inside, _FromGenerator(manager.func, *args, **kwargs), inner)
