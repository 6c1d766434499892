"""Scalar expressions over the elements of buffers.

| op      | meaning                                                       |
| ------- | ------------------------------------------------------------- |
| const   | `value`                                                       |
| index   | `index[0]`, as int64                                          |
| load    | `buffer` at `index`                                           |
| choose  | `args[1]` if `args[0] >= 0`, else `args[2]`, reading only it  |
| fold    | the vector that `args[0]` is a lane of, reduced by `value`    |
| runtime | `pj_<value>(args)`: a hint, or a plan for threads or memory   |
| address | where the load `args[0]` lies, for a `runtime` helper         |
| lookup  | the function `value` of `ir.lookups`, of `table`s and a key   |
| others  | a function of `ir.functions`, applied to `args`               |

Three more occur only in vector loops. `in_register` is its operand, loaded once for all its uses. Over complex numbers,
each pair of lanes of `in_pairs` takes the two of its own that `value` names, and `alternate` has `args[0]` where
`index[0]` is even, and else `args[1]`.

The `args` of a load or an index are integers that come from data; its `index` refers to them by `OPERANDS`.
Expressions are interned, so that equal ones are identical and share their parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np

from polyjit.ir import dtypes, functions, sizes
from polyjit.ir.dtypes import BOOL, INT64, DType, Number
from polyjit.ir.encoding import PLAIN, Encoding
from polyjit.ir.functions import COMPARISONS
from polyjit.ir.lazy import lazy
from polyjit.ir.origin import Origin
from polyjit.ir.records import record, replace
from polyjit.ir.sizes import OPERANDS, Compound, Shape, Size, SizeLike, Symbol

Role = Literal["input", "output", "temporary", "growable", "port", "table", "vector", "bytes"]


@record
class Buffer:
    """Memory for an array or a scalar.

    The last axis of a `vector` is the lanes of a register. A `port` is a temporary that NumPy sees whole.
    A `growable` has as many rows as a `Grow` last gave it, and its first extent has no value.
    """

    name: str
    dtype: DType
    shape: Shape
    role: Role = "temporary"
    given_strides: Shape | None = None
    contents: tuple[Number, ...] = ()  # of a table
    encoding: Encoding = PLAIN  # of an input
    overlaid: list[str] = field(default_factory=list)  # temporaries that are kept in it until it is overwritten
    earlier: Buffer | None = field(default=None, repr=False)  # what it was before a pass reshaped or copied it

    @lazy
    def strides(self) -> Shape:
        """In elements."""
        return sizes.contiguous_strides(self.shape) if self.given_strides is None else self.given_strides

    @property
    def bytes(self) -> Size:
        return sizes.product(self.shape) * self.dtype.itemsize

    @property
    def is_variable(self) -> bool:
        """Whether this is a scalar that has no address."""
        return not self.shape and self.role not in ("output", "port") and self.given_strides is None

    def reshaped(self, shape: Shape) -> Buffer:
        return replace(self, shape=shape, earlier=self)

    def forms(self) -> Iterator[Buffer]:
        """Itself, and then what it was before each pass that made it anew."""
        form: Buffer | None = self
        while form:
            yield form
            form = form.earlier


@record
class Expr:
    op: str
    dtype: DType
    args: tuple[Expr, ...]
    index: Shape
    value: Any
    origin: Origin | None  # set where the user gave this value a name
    symbols: frozenset[Symbol]
    buffers: frozenset[Buffer]

    @property
    def buffer(self) -> Buffer:
        assert isinstance(self.value, Buffer)
        return self.value

    @lazy
    def offset(self) -> Size:
        """How many elements into its buffer a load reads."""
        terms = zip(self.index, self.buffer.strides, strict=True)
        offset = sum((position * stride for position, stride in terms), sizes.ZERO)
        for atom in sorted(offset.atoms, key=lambda atom: -len(set(sizes.size(atom).compounds()))):
            # Contiguous memory undoes a reshape: (k // m) * m + k % m is k.
            if isinstance(atom, Compound) and atom.kind == "mod":
                joined = offset.substitute({atom: atom.left - atom.left // atom.right * atom.right})
                if set(joined.compounds()) < set(offset.compounds()) - {atom}:  # the quotient has gone too
                    offset = joined
        return offset

    def stride(self, symbol: Symbol) -> Size | None:
        """How far a load moves with each step of `symbol`; None if irregularly."""
        return None if any(symbol in arg.symbols for arg in self.args) else self.offset.slope(symbol)


_interned: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def make(
    op: str,
    dtype: DType,
    args: tuple[Expr, ...] = (),
    index: Shape = (),
    value: Any = None,
    origin: Origin | None = None,
) -> Expr:
    if (simpler := _simplified(op, dtype, args, index, value)) is not None:
        return simpler
    key = (op, dtype, args, index, dtypes.exact_text(value) if op == "const" else value, origin)
    if (found := _interned.get(key)) is None:
        symbols = sizes.symbols_of(index) - _OPERAND_SET if index else frozenset()
        buffers = frozenset([value] if op == "load" else ())
        for arg in args:
            symbols, buffers = symbols | arg.symbols, buffers | arg.buffers
        found = _interned[key] = Expr(op, dtype, args, index, value, origin, symbols, buffers)
    return found


_OPERAND_SET = frozenset(OPERANDS)
_FOLDED = (functions.CHEAP - {"where", "cast", "bitcast", "copy", "fma", "byteswap", "capped"}) | {"divide", "sqrt"}


def _simplified(op: str, dtype: DType, args: tuple[Expr, ...], index: Shape, value: Any) -> Expr | None:
    """The exact identities that substituting an index can expose."""
    if op == "index" and index[0].constant is not None:
        return const((index[0].constant + 2**63) % 2**64 - 2**63, INT64)
    if op == "load" and value.role == "table" and all(entry.constant is not None for entry in index):
        offset = sum(
            int(entry.constant or 0) * int(stride.constant) for entry, stride in zip(index, value.strides, strict=True)
        )
        return const(value.contents[offset], dtype) if 0 <= offset < len(value.contents) else None
    if op == "where" and args[0].op == "const":
        return args[1] if args[0].value else args[2]
    if op == "where" and dtype.kind in "iu" and args[0].op in ("less", "greater") and args[0].args == args[1:]:
        # With the mark of a masked store, it says more than which value is chosen.
        return None if value else call("minimum" if args[0].op == "less" else "maximum", *args[1:])
    if op in ("bitwise_and", "bitwise_or") and dtype == BOOL:
        for known, other in (args, args[::-1]):
            if known.op == "const":
                return other if known.value == (op == "bitwise_and") else known
    if op in COMPARISONS and args[0] is args[1] and args[0].dtype.kind != "f":
        return const(op in ("equal", "less_equal", "greater_equal"), BOOL)
    if op == "add" and args[1].op == "negative":
        return call("subtract", args[0], args[1].args[0])
    if op == "byteswap" and args[0].op == "byteswap":
        return args[0].args[0]
    if op == "cast":
        (operand,) = args
        if operand.dtype == dtype:
            return operand
        if operand.op == "const":
            return const(dtypes.convert(operand.value, operand.dtype, dtype), dtype)
        widened = operand.op == "cast" and (operand.args[0].dtype, operand.dtype) == (
            dtypes.FLOAT32,
            dtypes.FLOAT64,
        )
        return cast(operand.args[0], dtype) if widened else None
    if op in _FOLDED and all(arg.op == "const" for arg in args):
        with np.errstate(all="ignore"):
            return const(getattr(np, op)(*(np.array(arg.value, arg.dtype) for arg in args)).item(), dtype)
    if (claim := _claim(op, args)) is not None:
        for holds, proof in ((True, claim), (False, -claim - 1)):
            if sizes.nonnegative(proof):
                return _decided(op, args, holds)
    return None


def as_size(value: Expr) -> Size | None:
    """An int64 expression as a size, if it depends on no data."""
    if value.dtype != INT64:
        return None
    if value.op in ("add", "subtract"):
        left, right = map(as_size, value.args)
        return None if left is None or right is None else left + right if value.op == "add" else left - right
    if value.op == "const":
        # Far from the ends of the range, so that a sum of a few does not wrap.
        return sizes.size(int(value.value)) if abs(value.value) < 2**48 else None
    return value.index[0] if value.op == "index" and not value.args else None


def is_narrowed_index(value: Expr) -> bool:
    """An index as a narrower integer. That wraps, so it can be counted in that type throughout."""
    return value.op == "cast" and value.args[0].op == "index" and value.dtype.kind in "iu" and value.dtype.itemsize < 8


def _claim(op: str, args: tuple[Expr, ...]) -> Size | None:
    if op == "choose":
        return as_size(args[0])
    if op not in ("less", "less_equal", "greater", "greater_equal"):
        return None
    left, right = map(as_size, args if op.startswith("greater") else reversed(args))
    return None if left is None or right is None else left - right - int(not op.endswith("equal"))


def claim(value: Expr) -> Size | None:
    """For a choice or a comparison that depends on indices alone, the size that is nonnegative where it holds."""
    return _claim(value.op, value.args)


def _decided(op: str, args: tuple[Expr, ...], holds: bool) -> Expr:
    return args[1 if holds else 2] if op == "choose" else const(holds, BOOL)


def decided(value: Expr, holds: bool) -> Expr:
    """What an expression that has a `claim` comes to."""
    return _decided(value.op, value.args, holds)


def const(value: Number, dtype: DType) -> Expr:
    return make("const", dtype, value=value)


def integer(value: SizeLike) -> Expr:
    return make("index", INT64, index=(sizes.size(value),))


def load(buffer: Buffer, index: Iterable[SizeLike] = (), operands: tuple[Expr, ...] = ()) -> Expr:
    return make("load", buffer.dtype, operands, tuple(map(sizes.size, index)), buffer)


def call(function: str, *args: Expr) -> Expr:
    return make(function, BOOL if function in COMPARISONS else args[-1].dtype, args)


def cast(value: Expr, dtype: DType) -> Expr:
    return make("cast", dtype, (value,))


def choose(nonnegative: Size, a: Expr, b: Expr) -> Expr:
    return make("choose", a.dtype, (integer(nonnegative), a, b))


def runtime(helper: str, *args: SizeLike | Expr) -> Expr:
    return make("runtime", INT64, tuple(arg if isinstance(arg, Expr) else integer(arg) for arg in args), value=helper)


def less(a: SizeLike, b: SizeLike) -> Expr:
    return call("less", integer(a), integer(b))


def walk(*roots: Expr) -> list[Expr]:
    """Each distinct subexpression once, operands first."""
    seen: dict[Expr, None] = {}

    def visit(parts: tuple[Expr, ...]) -> None:
        for part in parts:
            if part not in seen:
                visit(part.args)
                seen[part] = None

    visit(roots)
    return list(seen)


def loads(*roots: Expr) -> list[Expr]:
    return [expr for expr in walk(*roots) if expr.op == "load"]


def rewriter(
    rule: Callable[[Expr], Expr | None], matters: Callable[[Expr], bool] | None = None
) -> Callable[[Expr], Expr]:
    """A function that rebuilds an expression from the leaves up, passing each part that `matters` through `rule`."""
    done: dict[Expr, Expr] = {}

    def rewrite(expr: Expr) -> Expr:
        if matters and not matters(expr):
            return expr
        if expr not in done:
            args = tuple(map(rewrite, expr.args))
            new = expr if args == expr.args else with_args(expr, args)
            done[expr] = rule(new) or new
        return done[expr]

    return rewrite


def replace_parts(root: Expr, parts: Mapping[Expr, Expr]) -> Expr:
    """From the root down, since one part may hold another."""
    done = dict(parts)

    def visit(expr: Expr) -> Expr:
        if expr not in done:
            done[expr] = with_args(expr, tuple(map(visit, expr.args)))
        return done[expr]

    return visit(root) if parts else root


def with_args(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    return make(expr.op, expr.dtype, args, expr.index, expr.value, expr.origin)


def substituter(values: Mapping[Symbol, Size]) -> Callable[[Expr], Expr]:
    """A function that replaces symbols throughout an expression."""
    done: dict[Expr, Expr] = {}

    def substitute(expr: Expr) -> Expr:
        if expr.symbols.isdisjoint(values):
            return expr
        if expr not in done:
            index = tuple(entry.substitute(values) for entry in expr.index)
            args = tuple(map(substitute, expr.args))
            done[expr] = make(expr.op, expr.dtype, args, index, expr.value, expr.origin)
        return done[expr]

    return substitute
