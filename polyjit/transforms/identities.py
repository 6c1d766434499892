"""The compiler's own rewrites: each is a pattern, and what replaces a node that matches it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import FLOAT32, FLOAT64
from polyjit.ir.graph import PURE, Node
from polyjit.ir.origin import Origin
from polyjit.transforms.match import Bindings, Pattern, matches

Emit = Callable[[Node], Node]
Rewrite = Callable[[Node, Bindings, Emit], Node]

SHORT_SUM = 16


def _shows_everything(view: Node) -> bool:
    return view.shape == view.args[0].shape and view.index == sizes.identity_map(len(view.shape))


def _is_long_float32_sum(node: Node) -> bool:
    terms = sizes.product(node.args[0].shape[axis] for axis in node.axes).constant
    return node.dtype == FLOAT32 and (terms is None or terms > SHORT_SUM)


X = Pattern()
CONSTANT = Pattern("const")
ONE = Pattern("const", when=lambda node: node.value == 1)
# A copy matters only as a snapshot of memory that may change, or to say where a gather happens.
COMPUTED = Pattern(when=lambda node: node.op in PURE and node.op != "view")


def _to(part: Pattern) -> Rewrite:
    return lambda node, bound, emit: bound[part]


def _to_copy_of(part: Pattern) -> Rewrite:
    return lambda node, bound, emit: emit(replace(node, function="copy", args=(bound[part],)))


def _converted_constant(node: Node, bound: Bindings, emit: Emit) -> Node:
    value = dtypes.convert(bound[CONSTANT].value, bound[CONSTANT].dtype, node.dtype)
    return emit(Node("const", (), node.dtype, (), node.origin, value=value))


def _sum_in_double(node: Node, bound: Bindings, emit: Emit) -> Node:
    """A running float32 total drifts. Vector code adds short blocks in float32, and the blocks in double."""
    wide = emit(replace(node, dtype=FLOAT64, origin=Origin(node.origin.file, node.origin.line)))
    return emit(Node("map", (wide,), FLOAT32, node.shape, node.origin, function="cast"))


RULES: tuple[tuple[Pattern, Rewrite], ...] = (
    (Pattern("view", args=(X,), when=_shows_everything), _to(X)),
    (Pattern("map", "copy", (COMPUTED,)), _to(COMPUTED)),
    (Pattern("map", "cast", (X,), when=lambda node: node.dtype == node.args[0].dtype), _to_copy_of(X)),
    (Pattern("map", "cast", (CONSTANT,)), _converted_constant),
    (Pattern("map", "multiply", (X, ONE)), _to_copy_of(X)),
    (Pattern("reduce", "add", when=_is_long_float32_sum), _sum_in_double),
)


def apply(node: Node, emit: Emit) -> Node | None:
    """What the first rule that matches makes of a node."""
    for pattern, rewrite in RULES:
        if pattern.admits(node) and (bound := next(matches(pattern, node), None)):
            return rewrite(node, bound, emit)
    return None
