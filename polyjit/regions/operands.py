"""The array arithmetic that a statement does first, which can be compiled although the statement cannot.

    _, count = scipy.ndimage.label(np.tanh(edges) > 0.95)
                                   ^^^^^^^^^^^^^^^^^^^^^

The region before the statement computes such operands. That moves them ahead of nothing but the lookup of names and
methods, so capture makes sure that they rebind none. An attribute among the arguments before them is an operand too.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Container

import numpy as np

from polyjit.capture.flow import slots
from polyjit.capture.state import current
from polyjit.capture.syntax import library
from polyjit.capture.values.protocol import Value
from polyjit.regions import trees
from polyjit.regions.outline import Outline

_PARTS = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.keyword, ast.Subscript, ast.Slice, ast.Tuple, ast.List),
    *(ast.Name, ast.Attribute, ast.Constant, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)


def operands_of(statement: ast.stmt, numerical: Container[str]) -> tuple[ast.expr, ...]:
    """In the order in which Python evaluates them. `numerical` has the global names of NumPy and the built-ins."""
    found: list[ast.expr] = []
    attributes: list[ast.expr] = []  # since the last operand. Any of them may be a property.

    def is_arithmetic(node: ast.expr) -> bool:
        def is_numerical(call: ast.Call) -> bool:
            return trees.root(call.func) in numerical or hasattr(np.ndarray, getattr(call.func, "attr", ""))

        computes = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call)
        is_plain = all(isinstance(part, _PARTS) for part in ast.walk(node))
        return computes and is_plain and all(map(is_numerical, trees.calls([node])))

    def take(node: ast.expr) -> bool:
        """Collect the operands of an expression, and tell whether nothing else happens in it."""
        if isinstance(node, ast.Constant) or trees.root(node):
            if isinstance(node, ast.Attribute) and trees.root(node) not in numerical:
                attributes.append(node)
            return True
        if is_arithmetic(node):
            found.extend([*attributes, node])
            attributes.clear()
            return True
        return take_inside(node)

    def take_inside(node: ast.expr) -> bool:
        match node:
            case ast.Tuple(items) | ast.List(items) | ast.JoinedStr(items):
                return all(map(take, items))
            case ast.Dict(keys, values):
                return all(key and take(key) and take(value) for key, value in zip(keys, values, strict=True))
            case ast.Call(function, arguments, keywords):
                if trees.root(function) or take(function):
                    all(map(take, [*arguments, *(keyword.value for keyword in keywords)]))
            case ast.BinOp(left, _, right):
                all(map(take, [left, right]))
            case (
                ast.Yield(ast.expr() as value) | ast.Attribute(value) | ast.Subscript(value) | ast.FormattedValue(value)
            ):
                take(value)
        return False

    match statement:
        case ast.Assign([ast.Attribute() | ast.Subscript()], value):
            take(value)
        case ast.Assign(value=value) | ast.Expr(value) | ast.Return(ast.expr() as value):
            take_inside(value)  # the whole is what could not be compiled
    return tuple(found)


def without_rebinding(compute: Callable[[], Value]) -> Value:
    """For capture to call, on a function that gives the operands. Their methods and callbacks may be the user's."""
    with slots.unchanged(current().frames[-1]):
        return library.call(compute)


def first_call(statement: ast.stmt, outline: Outline) -> ast.Call | None:
    """The call that a statement starts with. Before it, only variables are read that it cannot rebind."""

    def is_fixed(node: ast.expr) -> bool:
        is_own = isinstance(node, ast.Name) and node.id in outline.variables and node.id not in outline.shared
        return is_own or isinstance(node, ast.Constant)

    def first(node: ast.expr) -> ast.Call | None:
        match node:
            case ast.BinOp(left, _, right):
                return first(right if is_fixed(left) else left)
            case ast.UnaryOp(_, operand):
                return first(operand)
        return node if isinstance(node, ast.Call) else None

    match statement:
        case ast.Expr(value) | ast.Assign(value=value) | ast.Return(ast.expr() as value):
            return first(value)
        case ast.AugAssign(target, _, value) if is_fixed(target):
            return first(value)
    return None
