"""Runs a program under NumPy while taking the liberties that the contract gives to the compiler."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from types import CodeType

import numpy as np

from tests.random_programs import latitude
from tests.random_programs.latitude import Operation
from tests.random_programs.program import NAMESPACE

MAX_ELEMENTS = 1_000_000
MAX_STEPS = 1_500_000  # a step is about one operation on scalars
STEPS_PER_CALL = 30
ELEMENTS_PER_STEP = 200
ACCUMULATIONS = {ast.Add: "add", ast.Sub: "sub"}
UPDATES = ACCUMULATIONS | {ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"}


class TooLarge(Exception):
    """The reference would take too long."""


class Audit:
    """One run. `push(shape)` gives the part of its error bound, from -1 to 1, that each element moves by."""

    def __init__(self, push: Callable | None = None) -> None:
        self.push = push
        self.inexact = False
        self.outgrows = False  # whether a Python int has passed int64
        self.largest = 0
        self.steps = 0

    def load(self, source: str) -> Callable:
        namespace = NAMESPACE | {"audit": self, "operator": operator}
        exec(_instrumented(source), namespace)
        return lambda *args: namespace["program"](*map(self.see, args))

    def call(self, function: Callable, /, *args, **options):
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        name = f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name
        if name not in latitude.NOTABLE or function in (min, max):
            return self.see(function(*args, **options))
        self.steps += STEPS_PER_CALL
        is_method = isinstance(owner, np.ndarray | np.generic)
        operands = (owner, *args) if is_method else args
        operands = _read_first(operands) if "out" in options else operands
        operation = Operation(name, getattr(np, name, None) if is_method else function, operands, options)
        latitude.check_operands(operation)
        if name == "einsum":  # NumPy visits every combination of its indices
            self.steps += _combinations(*args) // 10
            self.see(None)
        if name in ("convolve", "correlate"):  # NumPy stops early on booleans, but we do not
            self.steps += np.size(args[0]) * np.size(args[1]) // 1000
            self.see(None)
        if name.endswith(".at"):  # a step for each element of the selection
            self.steps += np.size(args[0][args[1]]) // 2
            self.see(None)
        if name in latitude.WRITERS:
            args = (args[0], *_read_first(args[1:]))
        result = self.see(function(*args, **options))
        if not _is_float(result) and not latitude.is_complex(result):
            return result
        if name == "einsum" and np.may_share_memory(result, args[1]):
            return result
        self.steps += 3 * STEPS_PER_CALL + np.size(operands[0]) // 10
        bound = latitude.error_bound(operation, np.asarray(result))
        either_zero = latitude.zero_has_either_sign(operation)
        return self._move(result, bound, either_zero) if either_zero or np.any(bound) else result

    def product(self, result):
        """Or a quotient."""
        if not latitude.is_complex(result):
            return self.see(result)
        return self._move(self.see(result), latitude.complex_bound(np.asarray(result)), False)

    def accumulate(self, name: str, total, term):
        before, term = _read_first(total), _read_first(term)
        result = self.see(getattr(operator, name)(total, term))
        if not _is_float(result):
            return result
        bound = latitude.accumulation_bound(before, term, result)
        if isinstance(result, np.ndarray):
            self.steps += 2 * STEPS_PER_CALL + result.size // 10
            return self._move(result, bound, False) if np.any(bound) else result
        self.steps += 3
        if not bound or not math.isfinite(bound):
            return result
        self.inexact = True
        return type(result)(float(result) + self.push(()) * bound) if self.push else result

    def see(self, value):
        self.steps += 1
        if isinstance(value, np.ndarray):
            self.steps += 2 + value.size // ELEMENTS_PER_STEP
            self.largest = max(self.largest, value.size)
        elif isinstance(value, int) and abs(value) >= 2**63:
            self.outgrows = True
            self.steps += value.bit_length() ** 2 // 1000
        if self.steps > MAX_STEPS or self.largest > MAX_ELEMENTS:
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
        step = bound * (push + 1j * self.push(values.shape) if values.dtype.kind == "c" else push)
        moved = np.where(loose_zeros, np.copysign(0, push), np.where(bound > 0, values + step, values))
        if isinstance(result, np.ndarray):
            result[...] = moved  # in place, to keep the layout
            return result
        return type(result)(moved)


def _combinations(subscripts: str, *operands) -> int:
    letters = "".join(filter(str.isalpha, subscripts.partition("->")[0]))
    return math.prod(dict(zip(letters, (n for operand in operands for n in np.shape(operand)), strict=True)).values())


def _is_float(value) -> bool:
    return isinstance(value, float | np.floating) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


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


def _audited(method: str, *args: ast.expr) -> ast.Call:
    return ast.Call(_member("audit", method), list(args), [])


class _Instrument(ast.NodeTransformer):
    loops = 0

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        self.loops += 1
        self.generic_visit(node)
        self.loops -= 1
        return node

    visit_While = visit_For

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return ast.Call(_member("audit", "call"), [node.func, *node.args], node.keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if name := {ast.MatMult: "matmul", ast.Pow: "pow"}.get(type(node.op)):
            return _audited("call", _member("operator", name), node.left, node.right)
        return _audited("product" if isinstance(node.op, ast.Mult | ast.Div) else "see", node)

    def visit_Compare(self, node: ast.expr) -> ast.expr:
        return _audited("see", self.generic_visit(node))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self.visit_Compare(node) if isinstance(node.ctx, ast.Load) else self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt | list[ast.stmt]:
        total, op = ast.parse(ast.unparse(node.target), mode="eval").body, type(node.op)
        if self.loops and op in ACCUMULATIONS:
            return self._assign(node.target, self._accumulation("i" + ACCUMULATIONS[op], total, node.value))
        if isinstance(node.target, ast.Subscript) and op in UPDATES:  # so that the store's cast is checked
            update = ast.Call(_member("operator", "i" + UPDATES[op]), [self.visit(total), self.visit(node.value)], [])
            return self._assign(node.target, update)
        return (
            [self.generic_visit(node), ast.Expr(_audited("see", total))]
            if isinstance(total, ast.Name)
            else self.generic_visit(node)
        )

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        (target,), value = node.targets, node.value
        if self.loops and isinstance(value, ast.BinOp) and type(value.op) in ACCUMULATIONS:
            operands = (value.left, value.right)
            if ast.unparse(target) in map(ast.unparse, operands):
                return self._assign(target, self._accumulation(ACCUMULATIONS[type(value.op)], *operands))
        return self._assign(target, self.visit(value))

    def _accumulation(self, name: str, total: ast.expr, term: ast.expr) -> ast.expr:
        if all(
            isinstance(part, ast.Constant | ast.UnaryOp | ast.BinOp | ast.operator | ast.unaryop)
            for part in ast.walk(term)
        ):
            return _audited("see", ast.Call(_member("operator", name), [self.visit(total), term], []))  # as `t += 0.1`
        return _audited("accumulate", ast.Constant(name), self.visit(total), self.visit(term))

    def _assign(self, target: ast.expr, value: ast.expr) -> ast.stmt:
        target = self.visit(target)
        if not isinstance(target, ast.Subscript):
            return ast.Assign([target], value)
        index = ast.Subscript(_member("np", "s_"), target.slice, ast.Load())
        return ast.Expr(_audited("store", value, target.value, index))
