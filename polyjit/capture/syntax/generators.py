"""Generator functions. They run as lazily as in Python, and the loops and branches around a `yield` unroll."""

from __future__ import annotations

import ast
from collections.abc import Generator, Iterator
from typing import Any

from polyjit.capture.state import HALTED, LEAVING, RETURNED
from polyjit.capture.syntax import analysis
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.errors import Unsupported
from polyjit.ops.core.array import MAX_UNROLLED
from polyjit.ops.core.tracer import TooLong, tracer


def generate(interpreter: BlockRunner, block: list[ast.stmt]) -> Iterator[Any]:
    items, frame = _block(interpreter, block), interpreter.frame
    while True:
        with frame.running():
            caller = tracer().where
            item = next(items, items)
            tracer().where = caller
        if item is items:
            return
        yield item


def _block(interpreter: BlockRunner, block: list[ast.stmt]) -> Generator[Any, None, None]:
    for statement in block:
        tracer().where = (interpreter.frame.file, statement.lineno)
        match statement:
            case _ if not analysis.yields([statement]):
                interpreter.run([statement])
            case ast.Expr(ast.Yield(value)):
                yield None if value is None else interpreter.evaluate(value)
            case ast.Expr(ast.YieldFrom(value)):
                yield from interpreter.evaluate(value)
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


def _loop(interpreter: BlockRunner, loop: ast.For | ast.While) -> Iterator[Any]:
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
    for item in interpreter.evaluate(loop.iter):
        interpreter.assign(loop.target, item)
        yield
