"""Stand-ins for Python functions that were defined outside the capture."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from functools import partial

from polyjit.capture.flow.deferred import Callee
from polyjit.capture.state import Frame, current
from polyjit.capture.syntax import analysis, library, native, source
from polyjit.capture.syntax.statements import Interpreter
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.foreign import Outsider, identical
from polyjit.capture.values.places import ABSENT, Place
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir.interface import Constant, Source
from polyjit.ops.core.tracer import tracer


class Intrinsic:
    """A callable of polyjit's own, such as a gradient, that says for itself what it means during capture."""

    def stand_in(self, part: Callable[[str], Value]) -> Value:
        """`part` admits one of its attributes."""
        raise NotImplementedError


class Function(Outsider, Callee):
    def __init__(self, function: types.FunctionType, path: Source | Constant) -> None:
        self._value, self._source, self._type = function, path, types.FunctionType
        # By its code and not its identity, so that a closure that is made anew for each call is one variant.
        tracer().guard("is", path.attribute("__code__", f"the code of {path.label}"), function.__code__)
        if isinstance(path, Source):
            tracer().guard("is", path.attribute("__globals__"), function.__globals__)

    def _call_lazily(self, /, *args: Value, **kwargs: Value) -> Value:
        code = self._value.__code__
        if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise Unsupported(
                f"`{code.co_name}` is a coroutine; put its computation in a plain function, and decorate that"
            )
        definition = source.definition_of(code, self._value.__globals__)
        if definition is None:
            try:
                return native.run(self._value, self._outside, partial(self._default, None), args, kwargs)
            except Unsupported:
                if not code.co_filename.startswith("<frozen "):
                    raise
                # It is part of Python itself, as `os.path.join` is, so the user cannot give it a source.
                raise Unsupported(f"`{self._value.__module__}.{code.co_qualname}` is not supported") from None
        return self._interpret(definition, args, kwargs)

    def _interpret(self, definition: source.Definition, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
        file, namespace = self._value.__code__.co_filename, self._value.__globals__
        current().notes.setdefault(types.CodeType, {})[self._value.__code__] = None  # for its constants
        module = Frame(current(), file, frozenset(), None, self._outside, self._assign_outside, namespace)
        return Interpreter(module).call(definition, partial(self._default, definition), args, kwargs)

    def __eq__(self, other: object) -> bool:
        return identical(self, other)

    def __hash__(self) -> int:
        return self._identity()

    def _place(self, name: str) -> Place:
        function, free = self._value, self._value.__code__.co_freevars
        if name not in free:
            return Place(function.__globals__, admission().root(function.__globals__, "the globals"), name, "item")
        position = free.index(name)
        return Place(function.__closure__[position], self._source.attribute("__closure__").item(position), name, "cell")

    def _outside(self, name: str) -> Value:
        if name not in self._value.__code__.co_freevars:
            return admission().lookup(self._value.__globals__, name)
        if (value := admission().heap.load(self._place(name))) is ABSENT:
            raise NameError(name)
        return value

    def _assign_outside(self, name: str, value: Value) -> None:
        admission().heap.store(self._place(name), value)

    def _default(self, definition: source.Definition | None, key: int | str, name: str) -> Value:
        attribute = "__defaults__" if isinstance(key, int) else "__kwdefaults__"
        defaults, path = getattr(self._value, attribute), self._source.attribute(attribute)
        tracer().guard("length", path, len(defaults))
        literal = definition is not None and analysis.has_literal_default(definition.args, key)
        return admission().admit(defaults[key], path.item(key, name), literal=literal)


def call_as(
    code: types.CodeType,
    definition: source.Definition,
    callee: Value,
    args: tuple[Value, ...],
    kwargs: dict[str, Value],
) -> tuple[Function, Value]:
    """Call a function or a method that has this code, with another body. Gives the function too."""
    while type(callee) is partial:
        bound = callee.args if callee.func is library.call else (callee.func, *callee.args)
        kwargs = callee.keywords | kwargs
        callee, args = bound[0], (*bound[1:], *args)
    if not isinstance(callee, Function) or callee._value.__code__ is not code:
        raise Unsupported("it calls another function than it did before")
    return callee, callee._interpret(definition, args, kwargs)
