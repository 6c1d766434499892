"""Runs a program under NumPy while taking the liberties that the contract gives to the compiler."""

import ast
import functools
import operator
from collections.abc import Callable
from types import CodeType

import numpy as np

from tests.random_programs import latitude
from tests.random_programs.latitude import Unspecified
from tests.random_programs.program import NAMESPACE

MAX_ELEMENTS = 1_000_000
MAX_STEPS = 30_000
WRITERS = {"at", "put_along_axis", "copyto"}


class TooLarge(Exception):
    """The reference would take too long."""


class Audit:
    """One run. `push(shape)` gives the part of its error bound, from -1 to 1, that each element moves by."""

    def __init__(self, push: Callable | None = None) -> None:
        self.push = push
        self.inexact = False
        self.largest = 0
        self.steps = 0

    def load(self, source: str) -> Callable:
        namespace = NAMESPACE | {"audit": self, "operator": operator}
        exec(_instrumented(source), namespace)
        return namespace["program"]

    def call(self, function: Callable, /, *args, **options):
        name, owner = function.__name__, getattr(function, "__self__", None)
        if isinstance(owner, np.ndarray | np.generic) and hasattr(np, name):
            whole, operands = getattr(np, name), (owner, *args)
        else:
            whole, operands = function, args
        latitude.check_operands(name, operands)
        if name in WRITERS:
            args = (args[0], *map(_read_first, args[1:]))
        either_zero = latitude.zero_has_either_sign(name, operands)  # before `out=` changes an operand
        result = self.see(function(*args, **options))
        if not isinstance(result, np.ndarray | np.floating | float) or np.asarray(result).dtype.kind != "f":
            return result
        bound = latitude.error_bound(name, whole, operands, options, np.asarray(result))
        return self._move(result, bound, either_zero) if either_zero or np.any(bound) else result

    def see(self, value):
        self.steps += 1
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype == np.float16:
                raise Unspecified("float16 does not compile")
            self.largest = max(self.largest, value.size)
        if isinstance(value, int) and abs(value) >= 2**63:
            raise Unspecified("a Python integer beyond 64 bits may raise")
        if self.largest > MAX_ELEMENTS or self.steps > MAX_STEPS:
            raise TooLarge
        return value

    def store(self, value, target: np.ndarray, index) -> None:
        if isinstance(target, np.ndarray):
            latitude.check_cast(value, target.dtype)
        target[_read_first(index)] = _read_first(self.see(value))

    def _move(self, result, bound, either_zero: bool):
        values = np.asarray(result)
        bound = np.where(np.isfinite(values) & np.isfinite(bound), bound, 0)
        loose_zeros = (values == 0) & (bound == 0) & either_zero
        self.inexact |= bool(bound.any() or loose_zeros.any())
        if self.push is None:
            return result
        push = self.push(values.shape)
        moved = np.where(loose_zeros, np.copysign(0, push), np.where(bound > 0, values + push * bound, values))
        if isinstance(result, np.ndarray):
            result[...] = moved  # in place, to keep the layout
            return result
        return type(result)(moved)


def _read_first(value):
    """A copy in C order, which takes NumPy's order of traversal out of a store."""
    if isinstance(value, tuple):
        return tuple(map(_read_first, value))
    return value.copy() if isinstance(value, np.ndarray) else value


@functools.lru_cache(maxsize=4)
def _instrumented(source: str) -> CodeType:
    return compile(ast.fix_missing_locations(_Instrument().visit(ast.parse(source))), "<audit>", "exec")


def _member(owner: str, name: str) -> ast.expr:
    return ast.Attribute(ast.Name(owner, ast.Load()), name, ast.Load())


class _Instrument(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return ast.Call(_member("audit", "call"), [node.func, *node.args], node.keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if name := {ast.MatMult: "matmul", ast.Pow: "pow"}.get(type(node.op)):
            return ast.Call(_member("audit", "call"), [_member("operator", name), node.left, node.right], [])
        return ast.Call(_member("audit", "see"), [node], [])

    def visit_Compare(self, node: ast.expr) -> ast.expr:
        return ast.Call(_member("audit", "see"), [self.generic_visit(node)], [])

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self.visit_Compare(node) if isinstance(node.ctx, ast.Load) else self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        if not isinstance(target := node.targets[0], ast.Subscript):
            return node
        index = ast.Subscript(_member("np", "s_"), target.slice, ast.Load())
        return ast.Expr(ast.Call(_member("audit", "store"), [node.value, target.value, index], []))
