"""ISL's AST for a schedule, as a loop tree."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterator
from functools import lru_cache, reduce

import islpy as isl

from polyjit.ir import sizes, tree
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Block, For
from polyjit.polyhedral.relations import CONTEXT, Notation
from polyjit.polyhedral.statement import Statement

_OP = isl.ast_expr_op_type
_ARITHMETIC: dict[isl.ast_expr_op_type, Callable[[Size, Size], Size]] = {
    _OP.add: operator.add,
    _OP.sub: operator.sub,
    _OP.mul: operator.mul,
    _OP.min: sizes.minimum,
    _OP.max: sizes.maximum,
}
_COUNTERS = "ijklpqrs"


@lru_cache(maxsize=256)
def _ast(schedule: str, context: str) -> isl.AstNode:
    return isl.AstBuild.from_context(isl.Set(context, CONTEXT)).node_from_schedule(isl.Schedule(schedule, CONTEXT))


def loops(schedule: isl.Schedule, notation: Notation, statements: list[Statement], taken: Container[str]) -> Block:
    names = [letter for letter in _COUNTERS if letter not in taken] or _COUNTERS
    # Every statement is inside a loop for each of its extents, so an empty extent already runs nothing.
    # Told that they are positive, ISL leaves out the tests that would say so again.
    root = _ast(str(schedule), str(notation.positive_parameters()))

    # The walk is in Python, because an exception inside one of ISL's callbacks ends the process.
    def convert(node: isl.AstNode, values: dict[str, Size], depth: int) -> Iterator[tree.Statement]:
        kind = isl.ast_node_type(node.get_type())
        if kind == isl.ast_node_type.block:
            children = node.block_get_children()
            for k in range(len(children)):
                yield from convert(children.get_at(k), values, depth)
        elif kind != isl.ast_node_type.user:
            start, test = _size(node.for_get_init(), values), node.for_get_cond()
            stop = _size(test.get_op_arg(1), values) + int(_OP(test.get_op_type()) == _OP.le)
            var = tree.counter(names[depth % len(names)], stop, start)
            inner = values | {node.for_get_iterator().get_id().get_name(): sizes.size(var)}
            body = tuple(convert(node.for_get_body(), inner, depth + 1))
            yield For(var, start, stop, body, _size(node.for_get_inc(), values))
        else:
            call = node.user_get_expr()
            statement = statements[int(call.get_op_arg(0).get_id().get_name()[1:])]
            point = [_size(call.get_op_arg(k), values) for k in range(1, call.get_op_n_arg())]
            yield from tree.substitute(statement.body, dict(zip(statement.iterators, point, strict=True)))

    return tuple(convert(root, notation.parameters, 0))


def _size(node: isl.AstExpr, values: dict[str, Size]) -> Size:
    kind = isl.ast_expr_type(node.get_type())
    if kind == isl.ast_expr_type.int:
        return sizes.size(node.get_val().to_python())
    if kind == isl.ast_expr_type.id:
        return values[node.get_id().get_name()]
    args = [_size(node.get_op_arg(k), values) for k in range(node.get_op_n_arg())]
    operation = _OP(node.get_op_type())
    return -args[0] if operation == _OP.minus else reduce(_ARITHMETIC[operation], args)
