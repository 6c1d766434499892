"""`raise` and `assert`. Compiled code stops with the values that the exception needs, and Python then makes it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from types import CodeType
from typing import NoReturn

from polyjit.capture.flow import branches, performing, reachable, text
from polyjit.capture.flow.computed import Computed
from polyjit.capture.flow.conditions import Truth, negated
from polyjit.capture.flow.slots import unchanged
from polyjit.capture.state import Raised, current
from polyjit.capture.syntax import analysis, inspection, library, stop_iteration
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.values.protocol import Results, StandIn, Value
from polyjit.errors import Unsupported
from polyjit.ir.graph import PURE, walk
from polyjit.ir.interface import Term
from polyjit.ops.core import mixed, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import Aliased, Scope, tracer

_NOT_INTERPRETED: tuple[type[Exception], ...] = (Unsupported, *branches.ERRORS_OF_TYPE)
_OUTDATED = (
    "an exception or a warning holds an array, a container or an object, and the program goes on; "
    "make it in the `raise` that ends the program, or give it text and numbers"
)


def run_raise(interpreter: BlockRunner, node: ast.Raise) -> NoReturn:
    try:
        raise _Statement(interpreter, node).exception()
    except Unsupported:
        if len(tracer().scopes) > 1 or current().open_tries:
            raise
    raise RuntimeError("the function raises")  # so the plain one runs, and raises its own


def raise_if(interpreter: BlockRunner, condition: Truth, node: ast.Raise) -> None:
    """`if condition: raise ...`. Where it can be, this is one check and no branch."""
    tracer().where = (interpreter.frame.file, node.lineno)
    if isinstance(condition, bool) or not (statement := _Statement(interpreter, node)).may_be_speculated():
        branches.choose(interpreter.frame, condition, partial(interpreter.run, [node]))
    else:
        branches.check(negated(condition), statement.exception())


def run_assert(interpreter: BlockRunner, node: ast.Assert) -> None:
    if not sys.flags.optimize:
        raise_if(interpreter, negated(interpreter.condition(node.test)), _as_raise(node))


@lru_cache(maxsize=1024)
def _as_raise(node: ast.Assert) -> ast.Raise:
    error = ast.Call(ast.Constant(AssertionError), [node.msg] if node.msg else [], [])  # type: ignore[arg-type]
    statement = ast.fix_missing_locations(ast.copy_location(ast.Raise(error, None), node))
    vars(statement)["asserted"] = node.test
    return statement


@library.defines(BaseException)
def create(kind: type, /, *args: Value, **kwargs: Value) -> Computed:
    """A call of an exception class."""
    made = kind
    if kind is OSError and len(args) > 1 and current().open_tries:  # the number picks a subclass
        made = type(OSError(scalars.fixed(args[0]), ""))
    can_change = any(map(_can_change, (*args, *kwargs.values())))
    return (_Holder if can_change and not current().is_raising else Computed).call(made, kind, *args, **kwargs)


def _can_change(value: Value) -> bool:
    parts = reachable.objects(value, opaque=[part for part in reachable.objects(value) if mixed.is_number(part)])
    return any(
        not part.scalar if isinstance(part, Array) else isinstance(part, list | dict | set | StandIn)
        for part in parts
        if not isinstance(part, text.Text)
    )


class _Holder(Computed):
    """An exception with copies of arguments that can change. Python's has the objects themselves.

    So it can be raised and caught, but is of no use once the program has gone on.
    """

    def _result(self, results: Results) -> Term:
        if self is not current().notes.get(_Holder):
            raise Unsupported(_OUTDATED)
        return super()._result(results)


def require_current(error: BaseException) -> None:
    """For an exception that is passed on after a handler or a `finally` has run."""
    if isinstance(error, Raised) and isinstance(error.value, _Holder):
        raise Unsupported(_OUTDATED)


@library.defines(sys.exit)
def _exit(status: Value = None, /) -> NoReturn:
    error = Computed.call(SystemExit, _exit_error, status)
    raise Raised(SystemExit, "sys.exit", error, performing.checker(error, "sys.exit"))


def _exit_error(status: int | str | None) -> BaseException:
    try:
        sys.exit(status)
    except SystemExit as error:
        return error.with_traceback(None)


@contextmanager
def _raising() -> Iterator[None]:
    state = current()
    outer, state.is_raising = state.is_raising, not state.open_tries  # after a handler, the program goes on
    try:
        yield
    finally:
        state.is_raising = outer


class _Statement:
    def __init__(self, interpreter: BlockRunner, node: ast.Raise) -> None:
        self._interpreter, self._node, self._where = interpreter, node, tracer().where

    def exception(self) -> Raised:
        interpreter, node = self._interpreter, self._node
        if node.exc is None:
            if not interpreter.handling:
                raise Unsupported("a bare `raise` is outside the handler that it belongs to")
            require_current(interpreter.handling[-1])
            return interpreter.handling[-1]
        with _raising():
            value = self._evaluate(node.exc)
            kind = value if isinstance(value, type) else inspection.type_of(value)
            if not issubclass(kind, BaseException):
                raise Raised(TypeError, "exceptions must derive from BaseException")
            causes = () if node.cause is None else (self._cause(node.cause),)
            context = _value_of(interpreter.handling[-1]) if interpreter.handling else None
            holds_copies = isinstance(value, _Holder)
            current().notes[_Holder] = value if isinstance(node.exc, ast.Call) else None
            error = (_Holder if holds_copies else Computed).call(kind, _chained, value, context, *causes)
            current().notes[_Holder] = error
        tracer().where, description = self._where, self._description()
        check = performing.checker(error, description)
        current().notes[_Holder] = None
        return stop_iteration.as_it_arrives(Raised(kind, description, error, check), node)

    def may_be_speculated(self) -> bool:
        """Whether its values are a few numbers that can be computed on every path without failing."""
        try:
            with unchanged(self._interpreter.frame), tracer().inside(Scope()) as scope:
                error = self.exception().value
        except _NOT_INTERPRETED + branches.ERRORS_OF_A_PATH:
            return False
        finally:
            tracer().where = self._where
        are_numbers = all(node.op in PURE and not node.shape for node in walk(scope.nodes))
        return are_numbers and error is not None and performing.fits_in_check(error)

    def _evaluate(self, node: ast.expr) -> Value:
        """What the interpreter cannot evaluate is left to Python, with the variables that it reads."""
        interpreter = self._interpreter
        if (node, "<python>") not in current().choices.conservative:
            try:
                return interpreter.evaluate(node)
            except _NOT_INTERPRETED as error:
                if isinstance(error, Aliased) or not isinstance(node, ast.Call):
                    raise
                if isinstance(interpreter.evaluate(node.func), type):
                    current().choices.backtrack([(node, "<python>")])
                raise
        assert isinstance(node, ast.Call)
        kind, variables = interpreter.evaluate(node.func), {}
        assert isinstance(kind, type)  # or this site would not have been backtracked to
        arguments = _arguments(node)
        for name in analysis.read_names(arguments):
            with suppress(NameError):  # as for the variable of a comprehension
                variables[name] = interpreter.frame.load(name)
        code = compile(arguments, interpreter.frame.file, "eval")
        return Computed.call(kind, partial(_create, kind, code), tuple(variables), *variables.values())

    def _cause(self, node: ast.expr) -> Value:
        try:
            return self._interpreter.evaluate(node)
        except Unsupported:
            if not (isinstance(node, ast.Name) and self._interpreter.handling):
                raise
            return _value_of(self._interpreter.handling[-1])

    def _description(self) -> str:
        """For reports and exported C, which have no values to show."""
        node = self._node
        parts = node.exc.args if isinstance(node.exc, ast.Call) else []
        if not parts and "asserted" in vars(node):
            parts = [vars(node)["asserted"]]
        return ", ".join(str(part.value) if isinstance(part, ast.Constant) else ast.unparse(part) for part in parts)


def _value_of(error: Raised) -> Value:
    """An error that the user did not raise has its class, and a message of ours."""
    return error.value or Computed.call(error.error, error.error, str(error))


def _chained(
    error: BaseException | type[BaseException],
    context: BaseException | None,
    *causes: BaseException | type[BaseException] | None,
) -> BaseException:
    made: BaseException = error() if isinstance(error, type) else error
    if context is not None:
        made.__context__ = context
    for cause in causes:
        made.__cause__ = cause() if isinstance(cause, type) else cause
    return made


@lru_cache(maxsize=1024)
def _arguments(call: ast.Call) -> ast.Expression:
    """An expression for the positional and the keyword arguments of a call."""
    keys: list[ast.expr | None] = [None if word.arg is None else ast.Constant(word.arg) for word in call.keywords]
    named = ast.Dict(keys, [word.value for word in call.keywords])
    pair = ast.Tuple([ast.Tuple(call.args, ast.Load()), named], ast.Load())
    return ast.fix_missing_locations(ast.Expression(ast.copy_location(pair, call)))


def _create(kind: type, arguments: CodeType, names: tuple[str, ...], *values: Value) -> Value:
    args, kwargs = eval(arguments, dict(zip(names, values, strict=True)))
    return kind(*args, **kwargs)
