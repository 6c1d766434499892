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
        self.has_computed_nan = False  # whose sign is the CPU's choice
        self.largest = 0
        self.steps = 0

    def load(self, source: str) -> Callable:
        namespace = NAMESPACE | {"audit": self, "operator": operator}
        exec(_instrumented(source), namespace)
        return lambda *args: namespace["program"](*map(self.see, args))

    def call(self, function: Callable, /, *args, **options):
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        name = f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name
        see = self.see if name in latitude.KEEP_SIGNS else self.computed
        if name not in latitude.NOTABLE or function in (min, max):
            result = see(function(*args, **options))
            if result is None:  # a method such as `sort` works in place
                see(owner)
            return result
        self.steps += STEPS_PER_CALL
        is_method = isinstance(owner, np.ndarray | np.generic)
        operands = (owner, *args) if is_method else args
        operands = _read_first(operands) if "out" in options else operands
        operation = Operation(name, getattr(np, name, None) if is_method else function, operands, options)
        latitude.check_operands(operation, self.has_computed_nan)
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
        if name.endswith(".at"):
            return self._scatter(operation, args)
        result = see(function(*args, **options))
        if not _is_float(result) and not latitude.is_complex(result):
            return result
        if name == "einsum" and np.may_share_memory(result, args[1]):
            return result
        self.steps += 3 * STEPS_PER_CALL + np.size(operands[0]) // 10
        bound = latitude.error_bound(operation, np.asarray(result))
        either_zero = latitude.zero_has_either_sign(operation)
        return self._move(result, bound, either_zero) if either_zero or np.any(bound) else result

    def _scatter(self, operation: Operation, args: tuple) -> None:
        target = args[0]
        is_sum = operation.name in latitude.SCATTERED_SUMS and target.dtype.kind in "fc"
        bound = latitude.scattered_sum_bound(operation) if is_sum else 0
        either_zero = _is_float(target) and latitude.zero_has_either_sign(operation)
        operation.function(*args)
        self.computed(target)
        if either_zero or np.any(bound):
            self._move(target, bound, either_zero)

    def quotient(self, result):
        if not latitude.is_complex(result):
            return self.computed(result)
        return self._move(self.computed(result), latitude.complex_bound(np.asarray(result)), False)

    def accumulate(self, name: str, total, term):
        before, term = _read_first(total), _read_first(term)
        result = self.computed(getattr(operator, name)(total, term))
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

    def computed(self, value):
        """Sees the result of arithmetic, as opposed to a value that was only moved."""
        if isinstance(value, tuple):
            for part in value:
                self.computed(part)
        elif not self.has_computed_nan and (_is_float(value) or latitude.is_complex(value)):
            self.has_computed_nan = bool(np.isnan(value).any() if isinstance(value, np.ndarray) else value != value)
        return self.see(value)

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


def _parsed(statement: str):
    return ast.parse(statement).body[0]


def _index(subscript: ast.Subscript) -> ast.expr:
    return ast.Subscript(_member("np", "s_"), subscript.slice, ast.Load())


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
        return _audited("quotient" if isinstance(node.op, ast.Div) else "computed", node)

    def visit_Compare(self, node: ast.expr) -> ast.expr:
        return _audited("see", self.generic_visit(node))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self.visit_Compare(node) if isinstance(node.ctx, ast.Load) else self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        first: list[ast.stmt] = []
        if isinstance(node.target, ast.Subscript):  # whose parts are evaluated once
            first = [self.visit(_parsed(f"updated_ = {ast.unparse(node.target.value)}"))]
            first += [self.visit(_parsed(f"index_ = {ast.unparse(_index(node.target))}"))]
            node.target = _parsed("updated_[index_] = 0").targets[0]
        total, op = _parsed(ast.unparse(node.target)).value, type(node.op)
        if self.loops and op in ACCUMULATIONS:
            return [*first, self._assign(node.target, self._accumulation("i" + ACCUMULATIONS[op], total, node.value))]
        if isinstance(node.target, ast.Subscript) and op in UPDATES:  # so that the store's cast is checked
            update = ast.Call(_member("operator", "i" + UPDATES[op]), [self.visit(total), self.visit(node.value)], [])
            return [*first, self._assign(node.target, _audited("computed", update))]
        return [*first, self.generic_visit(node), ast.Expr(_audited("computed", total))]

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
            step = ast.Call(_member("operator", name), [self.visit(total), term], [])  # as `t += 0.1`
            return _audited("computed", step)
        return _audited("accumulate", ast.Constant(name), self.visit(total), self.visit(term))

    def _assign(self, target: ast.expr, value: ast.expr) -> ast.stmt:
        target = self.visit(target)
        if not isinstance(target, ast.Subscript):
            return ast.Assign([target], value)
        return ast.Expr(_audited("store", value, target.value, _index(target)))
