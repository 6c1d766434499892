"""Calls that take their argument apart only on the face of it.

Those are `zip(*pairs)`, `next(iter(items))`, and `next` of a generator expression, which is a search.
"""

from __future__ import annotations

import ast
from functools import partial

from polyjit.capture.containers import tuples
from polyjit.capture.containers.base import Collection
from polyjit.capture.containers.sequence import Sequence
from polyjit.capture.syntax import collections, iterators, library
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.syntax.operations import Operation
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.protocol import Value


def may_be_one(function: Value, node: ast.Call) -> bool:
    match node.args, [keyword.arg for keyword in node.keywords]:
        case [ast.Starred()], [] | ["strict"]:
            return function is zip
        case [ast.Call(ast.Name("iter"), [ast.Name() | ast.Attribute() | ast.Call()], []), *_], []:
            return function is library.wrap(next)
        case [ast.GeneratorExp()] | [ast.GeneratorExp(), _], []:
            return function is library.wrap(next)
    return False


def call(interpreter: BlockRunner, function: Value, node: ast.Call) -> Value:
    first, operation = node.args[0], Operation(node)
    if isinstance(first, ast.GeneratorExp):
        return interpreter.perform(partial(interpreter.apply, interpreted(iterators.first), node), operation)
    if isinstance(first, ast.Starred):
        rows = operation.known[first.value] = interpreter.evaluate(first.value)
        if isinstance(rows, Sequence) and (fields := tuples.transposed(rows)) is not None:
            return iter(fields)
    else:
        assert isinstance(first, ast.Call)
        maker, items = interpreter.evaluate(first.func), interpreter.evaluate(first.args[0])
        if maker is library.wrap(iter) and isinstance(items, Collection):
            return collections.first_item(items, *map(interpreter.evaluate, node.args[1:]))
        operation.known[first] = library.call(maker, items)
    return interpreter.perform(partial(interpreter.apply, function, node), operation)
