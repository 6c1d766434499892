"""ISL's AST for a schedule, as a loop tree."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce

import islpy as isl

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Block, For, If, Let
from polyjit.polyhedral.relations import CONTEXT, NotAffine, Notation
from polyjit.polyhedral.statement import ArrayStatement

_OP, _NODE = isl.ast_expr_op_type, isl.ast_node_type
_ARITHMETIC: dict[isl.ast_expr_op_type, Callable[[Size, Size], Size]] = {
    _OP.add: operator.add,
    _OP.sub: operator.sub,
    _OP.mul: operator.mul,
    _OP.min: sizes.minimum,
    _OP.max: sizes.maximum,
    **dict.fromkeys([_OP.div, _OP.fdiv_q, _OP.pdiv_q], operator.floordiv),
    **dict.fromkeys([_OP.pdiv_r, _OP.zdiv_r], operator.mod),
}
_FUNCTIONS: dict[isl.ast_expr_op_type | None, str] = {
    **{_OP.eq: "equal", _OP.le: "less_equal", _OP.lt: "less", _OP.ge: "greater_equal", _OP.gt: "greater"},
    **{_OP["and_"]: "bitwise_and", _OP.and_then: "bitwise_and", _OP["or_"]: "bitwise_or", _OP.or_else: "bitwise_or"},
    **{_OP.cond: "where", _OP.select: "where"},
}
_COUNTERS = "ijklpqrs"

Values = Mapping[str, Size]  # of ISL's parameters and iterators


@lru_cache(maxsize=256)
def _ast(schedule: str, context: str) -> isl.AstNode:
    return isl.AstBuild.from_context(isl.Set(context, CONTEXT)).node_from_schedule(isl.Schedule(schedule, CONTEXT))


def loops(schedule: isl.Schedule, notation: Notation, statements: list[ArrayStatement], taken: Container[str]) -> Block:
    """The loops of a cluster. Their indices avoid the names that are `taken`."""
    names = [letter for letter in _COUNTERS if letter not in taken] or _COUNTERS
    # Every statement is inside a loop for each of its extents, so an empty extent already runs nothing.
    # Told that they are positive, ISL leaves out the tests that would say so again.
    text, order = notation.anonymous(f"{notation.positive_parameters()}\n{schedule}")
    context, _, anonymous = text.partition("\n")
    given = notation.parameters
    root, parameters = _ast(anonymous, context), {f"P{k}": given[name] for k, name in enumerate(order)}

    def instance(name: str, point: Sequence[Size]) -> Block:
        statement = statements[int(name[1:])]
        return tree.substitute(statement.body, dict(zip(statement.iterators, point, strict=True)))

    return block(root, parameters, lambda level: names[level % len(names)], instance)


def block(
    root: isl.AstNode,
    parameters: Values,
    counter: Callable[[int], str],
    instance: Callable[[str, Sequence[Size]], Iterable[tree.Statement]],
    finish: Callable[[For, int], For] = lambda loop, level: loop,
) -> Block:
    """`counter` names the loop at each level of the schedule, and `finish` may mark it. `instance` gives the code."""

    # The walk is in Python, because an exception inside one of ISL's callbacks ends the process.
    def convert(node: isl.AstNode, values: Values) -> Iterator[tree.Statement]:
        kind = _NODE(node.get_type())
        if kind == _NODE.block:
            children = node.block_get_children()
            for k in range(len(children)):
                yield from convert(children.get_at(k), values)
        elif kind == _NODE["if_"]:
            test = condition(node.if_get_cond(), values)
            then = tuple(convert(node.if_get_then_node(), values))
            otherwise = tuple(convert(node.if_get_else_node(), values)) if node.if_has_else_node() else ()
            yield from [If(test, then, otherwise)] if test.op != "const" else then if test.value else otherwise
        elif kind == _NODE["for_"]:
            end, lets = node.for_get_cond(), list[Let]()
            if _operation(end) not in (_OP.le, _OP.lt):
                raise NotAffine("the bound of a loop")
            start = _size(node.for_get_init(), values, lets)
            stop = _size(end.get_op_arg(1), values, lets) + int(_operation(end) == _OP.le)
            yield from lets
            name = node.for_get_iterator().get_id().get_name()
            level = int(name.removeprefix("c"))
            var = tree.counter(counter(level), stop, start)
            body = tuple(convert(node.for_get_body(), {**values, name: var.size}))
            yield finish(For(var, start, stop, body, _size(node.for_get_inc(), values)), level)
        else:
            name_of, *point = _operands(node.user_get_expr())
            yield from instance(name_of.get_id().get_name(), [_size(entry, values) for entry in point])

    return tuple(convert(root, parameters))


def _operation(node: isl.AstExpr) -> isl.ast_expr_op_type | None:
    return _OP(node.get_op_type()) if isl.ast_expr_type(node.get_type()) == isl.ast_expr_type.op else None


def _operands(node: isl.AstExpr) -> list[isl.AstExpr]:
    return [node.get_op_arg(k) for k in range(node.get_op_n_arg())]


def condition(node: isl.AstExpr, values: Values) -> Expr:
    function = _FUNCTIONS.get(_operation(node))
    if function is None or function == "where":
        return expr.call("not_equal", integer(node, values), expr.integer(0))
    convert = condition if function.startswith("bitwise") else integer
    return expr.call(function, *(convert(operand, values) for operand in _operands(node)))


def integer(node: isl.AstExpr, values: Values, lets: list[Let] | None = None) -> Expr:
    """One that may be defined in pieces."""
    if _operation(node) not in (_OP.cond, _OP.select):
        return expr.integer(_size(node, values, lets))
    test, *sides = _operands(node)
    return expr.call("where", condition(test, values), *(integer(side, values, lets) for side in sides))


def _size(node: isl.AstExpr, values: Values, lets: list[Let] | None = None) -> Size:
    """A part that is defined in pieces gets a symbol, whose value is added to `lets`."""
    if (operation := _operation(node)) is None:
        is_number = isl.ast_expr_type(node.get_type()) == isl.ast_expr_type.int
        return sizes.size(node.get_val().to_python()) if is_number else values[node.get_id().get_name()]
    if operation in (_OP.cond, _OP.select) and lets is not None:
        lets.append(tree.let("bound", integer(node, values, lets)))
        return lets[-1].symbol.size
    if operation != _OP.minus and operation not in _ARITHMETIC:
        raise NotAffine("an index that is defined in pieces")
    args = [_size(operand, values, lets) for operand in _operands(node)]
    return -args[0] if operation == _OP.minus else reduce(_ARITHMETIC[operation], args)
