"""Generators. A `for` loop over one takes it in (`splicing`), so that its loops stay loops.

Any other use pulls the items one by one, as lazily as Python does. The loops and branches around a `yield` then unroll.
"""

from __future__ import annotations

import ast
import itertools
import re
import types
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from polyjit.capture.flow.deferred import resolve
from polyjit.capture.state import HALTED, LEAVING, RETURNED, RUNNING, Frame, current
from polyjit.capture.syntax import analysis, library, splicing
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.containers import as_iterable
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.sequences import Beside, Streamed
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ops.core import registry
from polyjit.ops.core.array import MAX_UNROLLED
from polyjit.ops.core.conversion import as_dtype
from polyjit.ops.core.facts import NotConstant
from polyjit.ops.core.tracer import TooLong, tracer

MAX_FEW = 32  # items. `sum` or `list` of a generator that gives more, or that data steers, is a loop.
MAX_NESTED = 3  # splices of one generator function into each other, as a recursive one would need without end

_LOOPS = "<loops>"


class Generator(Streamed):
    _type = types.GeneratorType

    def __init__(self, frame: Frame, definition: ast.FunctionDef, start: Callable[[], Iterator[Value]]) -> None:
        """`frame` holds its arguments, and `start` gives its items one by one."""
        self._frame, self._definition, self._start = frame, definition, start
        self._items: Iterator[Value] | None = None
        self._count, self._is_finished = 0, False
        self._spliced_at: ast.For | None = None

    def _held(self) -> list[Value]:
        return [] if self._spliced_at or self._is_finished else [self._frame]

    def _progress(self) -> object:
        return self._spliced_at, self._count

    @property
    def _is_long(self) -> bool:
        sources = (value for value in self._frame.variables.values() if isinstance(value, Generator))
        is_long = (self._definition, _LOOPS) in current().choices.conservative or any(s._is_long for s in sources)
        return is_long and self._items is None

    def __next__(self) -> Value:
        choices = current().choices
        if self._spliced_at:
            choices.backtrack([(self._spliced_at, self._definition)])
        self._count += 1
        try:
            self._items = self._items or self._start()
            item = next(self._items, self)
        except (NotConstant, TooLong):
            choices.backtrack([(self._definition, _LOOPS)])
            if self._definition in choices.reasons:
                raise choices.reasons[self._definition] from None  # why it could not be spliced
            raise
        if item is self:
            self._is_finished = True
            raise StopIteration
        if self._count > MAX_FEW:
            choices.backtrack([(self._definition, _LOOPS)])
        return item

    def _enumerated(self, start: Value) -> Value:
        return library.call(interpreted(_enumerated), self, start)

    def _sliced(self, count: Value) -> Value:
        return library.call(interpreted(_sliced), self, count)

    def _zipped(self, before: Beside, after: Beside) -> Value:
        return library.call(interpreted(_zipped), *before, self, *after)

    def run_loop(self, consumer: BlockRunner, loop: ast.For) -> bool:
        """Run a `for` statement over it with the two spliced together, if that can be done."""
        frame, state, site = consumer.frame, current(), (loop, self._definition)
        is_used = self._items is not None or self._spliced_at
        if is_used or site in state.choices.conservative or state.spliced.count(self._definition) == MAX_NESTED:
            return False
        if (spliced := splicing.splice(loop, self._definition, self._frame.file == frame.file)) is None:
            return False
        self._spliced_at = loop
        state.speculated.add(site)
        state.spliced.append(self._definition)
        arguments = {name + spliced.suffix: v for name, v in self._frame.variables.items() if name not in RUNNING}
        frame.local_names = frame.local_names.union(spliced.names)
        frame.variables.update(arguments | {spliced.outside: partial(Frame.load, self._frame)})
        try:
            consumer.run(spliced.block)
        except Unsupported as error:
            state.choices.reasons[self._definition] = reason = Unsupported(re.sub(r"·+\d+", "", error.reason))
            reason.where = error.where or tracer().where
            raise
        finally:
            state.spliced.pop()
            for name in spliced.names:
                frame.variables.pop(name, None)
        return True


def from_function(callee: BlockRunner, definition: ast.FunctionDef) -> Generator:
    return Generator(callee.frame, definition, lambda: _generate(callee, analysis.body_of(definition)))


def from_expression(interpreter: BlockRunner, node: ast.GeneratorExp) -> Iterator[Value]:
    items = interpreter.evaluate(node.generators[0].iter)
    if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
        return interpreter.comprehend(node, items)
    frame = interpreter.frame.child(frozenset(["items·"]))
    frame.variables["items·"] = items
    return Generator(frame, _as_function(node), lambda: interpreter.comprehend(node, items))


@lru_cache(maxsize=1024)
def _as_function(node: ast.GeneratorExp) -> ast.FunctionDef:
    (function,) = ast.increment_lineno(ast.parse("def generate(items·): yield items·"), node.lineno - 1).body
    assert isinstance(function, ast.FunctionDef)
    body: list[ast.stmt] = [ast.Expr(ast.Yield(node.elt))]
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        items = ast.Name("items·", ast.Load()) if clause is node.generators[0] else clause.iter
        body = [ast.For(clause.target, items, body, [])]
    function.body = body
    return ast.fix_missing_locations(function)


def _enumerated(items: Iterable[Value], count: int) -> Iterator[Value]:
    for item in items:
        yield count, item
        count += 1


def _sliced(items: Iterable[Value], count: int) -> Iterator[Value]:
    if count > 0:
        for item in items:
            yield item
            count -= 1
            if count == 0:
                break


def _zipped(
    left_count: int | None,
    left_at: Callable[[int], tuple[Value, ...]],
    items: Iterable[Value],
    right_count: int | None,
    right_at: Callable[[int], tuple[Value, ...]],
) -> Iterator[Value]:
    """Asks for the items from left to right, and for none after one has run out."""
    if left_count is None or left_count > 0:
        count, left = 0, left_at(0)
        for item in items:
            if right_count is not None and count >= right_count:
                break
            yield *left, item, *right_at(count)
            count += 1  # noqa: SIM113
            if left_count is not None and count >= left_count:
                break
            left = left_at(count)


def _count(value: float, step: float) -> Iterator[Value]:
    while True:
        yield value
        value = value + step


class _Count(Generator):
    """All its state is a variable, which loops and branches carry. So `next` may be called inside them."""

    def __init__(self, generator: Generator) -> None:
        super().__init__(
            generator._frame, generator._definition, lambda: (self._advance() for _ in itertools.repeat(None))
        )

    def _advance(self) -> Value:
        variables = self._frame.variables
        value: Any = resolve(variables["value"])
        variables["value"] = value + resolve(variables["step"])
        return value

    def _progress(self) -> object:
        return self._spliced_at


@library.defines(itertools.count)
def count(start: Value = 0, step: Value = 1) -> Value:
    generator = library.call(interpreted(_count), start, step)
    assert isinstance(generator, Generator)
    return _Count(generator)


@library.defines(np.fromiter)
def from_iterator(iter: Value, dtype: Value, count: Value = -1) -> Value:
    if not (isinstance(iter, Generator) and iter._is_long):
        return registry.FUNCTIONS[np.fromiter](iter, dtype, count)
    return library.call(interpreted(_gathered), iter, as_dtype(dtype), count)


def _gathered(items: Iterable[Value], dtype: DType, count: int) -> Value:
    element, numbers = np.empty(1, dtype), []
    for item in items if count < 0 else itertools.islice(items, count):
        element[0] = item
        numbers.append(element[0])
    if len(numbers) < count:
        raise ValueError("iterator too short")
    return np.array(numbers, dtype)


def _generate(interpreter: BlockRunner, block: list[ast.stmt]) -> Iterator[Value]:
    items, frame = _block(interpreter, block), interpreter.frame
    while True:
        with frame.running():
            caller = tracer().where
            item = next(items, items)
            tracer().where = caller
        if item is items:
            return
        yield item


def _block(interpreter: BlockRunner, block: list[ast.stmt]) -> Iterator[Value]:
    for statement in block:
        tracer().where = (interpreter.frame.file, statement.lineno)
        match statement:
            case _ if not analysis.yields([statement]):
                interpreter.run([statement])
            case ast.Expr(ast.Yield(value)):
                yield None if value is None else interpreter.evaluate(value)
            case ast.Expr(ast.YieldFrom(value)):
                yield from as_iterable(interpreter.evaluate(value))
            case ast.If(test, body, orelse):
                yield from _block(interpreter, body if interpreter.condition(test) else orelse)
            case ast.For() | ast.While():
                yield from _loop(interpreter, statement)
            case _:
                raise Unsupported(
                    "`yield` is supported as a statement, inside `if`, `for` and `while`; return a list instead"
                )
        if interpreter.frame.variables[HALTED]:
            return


def _loop(interpreter: BlockRunner, loop: ast.For | ast.While) -> Iterator[Value]:
    variables = interpreter.frame.variables
    for count, _ in enumerate(_turns(interpreter, loop)):
        if count == MAX_UNROLLED:
            raise TooLong(f"a generator yields more than {MAX_UNROLLED} times; write it as a loop in its caller")
        yield from _block(interpreter, loop.body)
        variables[HALTED] = False
        if variables[LEAVING]:
            variables.update({HALTED: variables[RETURNED], LEAVING: variables[RETURNED]})
            return
    yield from _block(interpreter, loop.orelse)


def _turns(interpreter: BlockRunner, loop: ast.For | ast.While) -> Iterator[None]:
    if isinstance(loop, ast.While):
        while interpreter.condition(loop.test):
            yield
        return
    for item in as_iterable(interpreter.evaluate(loop.iter)):
        interpreter.assign(loop.target, item)
        yield
