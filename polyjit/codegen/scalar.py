"""Scalar expressions as C, with no more parentheses than they need."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from polyjit.codegen import custom, lookups, spelling
from polyjit.ir import expr, sizes
from polyjit.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.functions import Custom
from polyjit.ir.sizes import OPERANDS, Atom, Size, Symbol

# How tightly an expression binds.
CONDITIONAL, EITHER, BOTH, BITWISE, COMPARISON, SUM, PRODUCT, UNARY, PRIMARY = range(9)

INFIX = {
    "add": ("+", SUM), "subtract": ("-", SUM), "multiply": ("*", PRODUCT), "divide": ("/", PRODUCT),
    "equal": ("==", COMPARISON), "not_equal": ("!=", COMPARISON), "less": ("<", COMPARISON),
    "less_equal": ("<=", COMPARISON), "greater": (">", COMPARISON), "greater_equal": (">=", COMPARISON),
    "bitwise_and": ("&", BITWISE), "bitwise_or": ("|", BITWISE), "bitwise_xor": ("^", BITWISE),
}  # fmt: skip
OPPOSITE = {"less": "greater_equal", "greater": "less_equal", "equal": "not_equal"}
OPPOSITE |= {b: a for a, b in OPPOSITE.items()}
MIRRORED = {"less": "greater", "greater": "less", "less_equal": "greater_equal", "greater_equal": "less_equal"}
HELPERS = {"maximum": "max", "minimum": "min", "absolute": "abs"}


class Text(NamedTuple):
    code: str
    level: int

    def at(self, level: int) -> str:
        return self.code if self.level >= level else f"({self.code})"


def _is_risky_zero(operand: Expr, other: Expr) -> bool:
    """GCC turns a literal `0.0 - x` into `-x` where `x` cannot be -0.0, although it may be 0.0."""
    if operand.op != "const" or repr(float(operand.value)) != "0.0":
        return False
    return any(part.op == "absolute" or part.dtype.kind != "f" for part in expr.walk(other))


def _negated(value: Expr) -> int | None:
    """Which operand of a float operation the C compiler would merely negate."""
    if value.dtype.kind != "f" or value.op not in ("negative", "multiply", "divide"):
        return None
    *others, last = (arg.op == "const" and arg.value == -1 for arg in value.args)
    return 0 if last or not others else 1 if others[0] and value.op == "multiply" else None


def infix(op: str, left: Text, right: Text) -> Text:
    symbol, level = INFIX[op]
    if level in (BITWISE, COMPARISON):  # where C's precedence surprises, and compilers warn
        tight = PRODUCT if level == BITWISE else SUM
        return Text(f"{left.at(tight)} {symbol} {right.at(tight)}", level)
    return Text(f"{left.at(level)} {symbol} {right.at(level + 1)}", level)


def prefix(symbol: str, operand: Text) -> Text:
    return Text(symbol + operand.at(PRIMARY if symbol == "-" else UNARY), UNARY)


def call(function: str, *args: Text | str) -> Text:
    return Text(f"{function}({', '.join(arg if isinstance(arg, str) else arg.code for arg in args)})", PRIMARY)


def _picks_constant(value: Expr) -> bool:
    return value.op in ("where", "choose") and all(arg.op == "const" for arg in value.args[1:])


class ScalarPrinter:
    def __init__(self, name: Callable[[Symbol | Buffer], str]) -> None:
        self.name = name
        self.products: set[Buffer] = set()  # the variables that have been assigned one
        self.narrowed: set[Buffer] = set()  # and those that have been assigned a float64 as a float32
        self._has_fma = False

    def size(self, value: Size, operands: tuple[Expr, ...] = ()) -> Text:
        def atom(part: Atom) -> Text:
            if isinstance(part, Symbol):
                return (
                    self.print(operands[OPERANDS.index(part)]) if part in OPERANDS else Text(self.name(part), PRIMARY)
                )
            left, right = self.size(part.left, operands), self.size(part.right, operands)
            if part.kind in ("div", "mod") and sizes.nonnegative(part.left) and sizes.nonnegative(part.right - 1):
                return Text(f"{left.at(PRODUCT)} {'/' if part.kind == 'div' else '%'} {right.at(UNARY)}", PRODUCT)
            return call({"min": "pj_imin", "max": "pj_imax"}.get(part.kind, f"pj_{part.kind}"), left, right)

        match value.terms:
            case (((only,), 1),):
                return atom(only)
        alone = {
            m[0]
            for m, f in value.terms
            if len(m) == 1 and abs(f) == 1 and value.split(m[0])[0].constant and len(value.terms) > 1
        }
        if any(abs(factor) > 2**63 for _, factor in value.terms):  # C has no such literal, and its arithmetic wraps
            value = Size({monomial: (factor + 2**63) % 2**64 - 2**63 for monomial, factor in value.terms})
        code = sizes.text(value, lambda part: atom(part).at(PRODUCT if part in alone else UNARY))
        code = code.replace(str(2**63), f"(int64_t){2**63}ull")
        simple = value.constant is not None and value.constant >= 0
        return Text(code, PRIMARY if simple else SUM if len(value.terms) > 1 else PRODUCT)

    def offset(self, access: Expr, lane: Symbol | None = None) -> Text:
        """Axis by axis, as in `(i + 1) * m + j`, unless the whole is simpler. A `lane` counts as zero."""
        at = {} if lane is None else {lane: sizes.ZERO}
        whole = access.offset.substitute(at)
        index = [entry.substitute(at) for entry in access.index]
        if whole.constant is not None or not set(whole.compounds()).issuperset(c for e in index for c in e.compounds()):
            return self.size(whole, access.args)
        total: Text | None = None
        for entry, extent, stride in zip(index, access.buffer.shape, access.buffer.strides, strict=True):
            if access.buffer.given_strides is None:
                total = total and self._times(total, extent)
                stride = sizes.ONE
            if entry != 0:
                term = self._times(self.size(entry, access.args), stride)
                # Integers add in any order, so a sum needs no parentheses.
                total = term if total is None else Text(f"{total.at(SUM)} + {term.at(SUM)}".replace("+ -", "- "), SUM)
        return total or self.size(sizes.ZERO)

    def _times(self, value: Text, factor: Size) -> Text:
        if factor == 1 or value.code == "1":
            return value if factor == 1 else self.size(factor)
        return infix("multiply", value, self.size(factor))

    def address(self, access: Expr, lane: Symbol | None = None) -> str:
        base, offset = self.name(access.buffer), self.offset(access, lane).code
        if not (encoding := access.buffer.encoding).aligned:
            unit = sizes.size(encoding.unit(access.dtype.itemsize))
            return f"pj_at({base}, {self._times(self.offset(access, lane), unit).code})"
        return base if offset == "0" else f"&{base}[{offset}]"

    def place(self, access: Expr) -> str:
        """As the left side of an assignment."""
        buffer, name = access.buffer, self.name(access.buffer)
        if buffer.is_variable:
            return name
        if buffer.role == "vector":
            return name + "".join(f"[{self.size(entry).code}]" for entry in access.index)
        if not buffer.encoding.aligned:
            return f"pj_unaligned({spelling.scalar_type(buffer.dtype)}, {self.address(access)})"
        return f"{name}[{self.offset(access).code}]"

    def assigned(self, value: Expr) -> Text:
        """As the right side of an assignment, which gives constants their type."""
        if value.op == "const":
            return Text(self.print(value).code.removeprefix("(double)"), UNARY)
        return self._conditional(value) if _picks_constant(value) else self.print(value)

    def test(self, condition: Expr, *, holds: bool = True) -> Text:
        """As an `if` tests that it holds, or that it does not."""
        op, args = condition.op, condition.args
        if op == "invert":
            return self.test(args[0], holds=not holds)
        if op in ("bitwise_and", "bitwise_or"):
            symbol, level = ("&&", BOTH) if (op == "bitwise_and") == holds else ("||", EITHER)
            sides = (self.test(arg, holds=holds) for arg in args)
            texts = (side.code if side.level == level else side.at(COMPARISON) for side in sides)
            return Text(f" {symbol} ".join(texts), level)
        if op not in OPPOSITE or (args[0].dtype.kind == "f" and not holds):  # NaN fails both
            return self.print(condition) if holds else prefix("!", self.print(condition))
        op = op if holds else OPPOSITE[op]
        if args[0].op == "const":
            op, args = MIRRORED.get(op, op), args[::-1]
        return infix(op, *map(self.print, args))

    def _conditional(self, value: Expr) -> Text:
        test, a, b = map(self.print, value.args)
        holds = test.at(BITWISE) if value.op == "where" else f"{test.at(SUM)} >= 0"
        return Text(f"{holds} ? {a.at(BITWISE)} : {b.at(BITWISE)}", CONDITIONAL)

    def code(self, value: Expr | Size) -> str:
        return (self.print(value) if isinstance(value, Expr) else self.size(value)).code

    def print(self, value: Expr) -> Text:
        op, dtype = value.op, value.dtype
        if op == "const":
            code = spelling.literal(value.value, dtype)
            return Text(code, UNARY if code[0] in "-(" else PRIMARY)
        if op == "index":
            return self.size(value.index[0], value.args)
        if op == "load":
            return Text(self.place(value), PRIMARY)
        if op == "address":
            return Text(self.address(value.args[0]), UNARY)
        if op == "lookup":
            return Text(lookups.single(value, self), PRIMARY)
        if op == "choose" or (op == "where" and dtype == BOOL) or _picks_constant(value):
            untyped = dtype == INT64 and _picks_constant(value)
            return self._typed(value, self._conditional(value)) if untyped else self._conditional(value)
        args = [self.print(arg) for arg in value.args]
        if op == "runtime":
            return call(f"pj_{value.value}", *args)
        if operation := Custom.parse(op):
            return call(custom.name(operation, spelling.element(dtype)), *args)
        if op == "cast" and dtype == FLOAT64 and self.is_narrowed(value.args[0]):
            return call("pj_widened", args[0])
        if op == "cast":
            return infix("not_equal", args[0], Text("0", PRIMARY)) if dtype == BOOL else self._typed(value, args[0])
        if op == "bitcast":
            return call("PJ_BITCAST", spelling.scalar_type(dtype), spelling.scalar_type(value.args[0].dtype), args[0])
        if op == "where":
            return call("pj_where", *args)
        if op in ("bitwise_and", "bitwise_or") and dtype == BOOL and "pj_" in args[1].code:
            args[0] = prefix("(int)", args[0])  # `&&` would be a branch, and Clang takes a bare `&` for a slip
        if op in ("add", "subtract") and dtype.kind == "f":
            for k in (k for k in (0, 1) if _is_risky_zero(value.args[k], value.args[1 - k])):
                args[k] = Text(f"({spelling.scalar_type(dtype)}){{0}}", PRIMARY)
            if self._may_be_fused(value):
                args[0] = call("pj_rounded", args[0])
        self._has_fma |= op == "fma"
        if self._has_fma and (negated := _negated(value)) is not None and not self._is_product(value.args[negated]):
            return call("pj_flip_sign", args[negated])
        if op in INFIX:
            result = infix(op, *args)
        elif op in ("negative", "invert"):
            result = prefix("-" if op == "negative" else "!" if dtype == BOOL else "~", args[0])
        else:
            suffix = "" if dtype.kind == "f" and op != "byteswap" else f"_{spelling.element(dtype)}"
            return call(f"pj_{HELPERS.get(op, op)}{suffix}", *args)
        # C computes in at least `int`, and NumPy wraps every intermediate.
        return self._typed(value, result) if dtype.kind in "iu" and dtype.itemsize < 4 else result

    def _may_be_fused(self, value: Expr) -> bool:
        """Whether a sum has the form `a * b - c`, in which GCC 12 may leave the product unrounded."""
        left, right = value.args
        return self._is_product(left) and right.op != "const" and (value.op == "subtract" or right.op == "negative")

    def _is_product(self, value: Expr) -> bool:
        return value.op == "multiply" or (value.op == "load" and value.buffer in self.products)

    def is_narrowed(self, value: Expr) -> bool:
        if value.op == "load":
            return value.buffer in self.narrowed
        return value.op == "cast" and (value.args[0].dtype, value.dtype) == (FLOAT64, FLOAT32)

    def _typed(self, value: Expr, text: Text) -> Text:
        return prefix(f"({spelling.scalar_type(value.dtype)})", text)
