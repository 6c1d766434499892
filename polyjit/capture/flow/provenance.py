"""What the graph so far shows about a scalar: which nodes it may be a copy of, and from those its sign."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from typing import Any

import numpy as np

from polyjit.capture.values.admitter import admission
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply
from polyjit.ops.core.tracer import facts, tracer

_NEVER_NEGATIVE = frozenset(["absolute", "sqrt", "exp", "exp2", "hypot", "cosh"])
_KEEP_THE_SIGN = frozenset(["add", "multiply", "divide", "minimum", "maximum", "cast", "floor", "ceil", "rint"])
MAX_DEPTH = 40  # of the formulas whose sign is looked for


class Provenance:
    """Follows values back through cells, choices, and the loops and branches that have ended."""

    def __init__(self) -> None:
        self._entering: dict[Node, tuple[Node, ...]] = {}  # the versions that each parameter of a region may be
        self._assumed: set[Node] = set()
        outer = tracer().scopes[0].versions
        fixed = {storage: node for storage, node in outer.items() if storage.external and is_known_on_entry(node)}
        for scope in tracer().scopes[1:]:
            outer = outer if scope.runs_once else fixed
            self._entering.update((param, (outer[s],)) for s, param in scope.params.items() if s in outer)
            outer = outer | scope.versions

    def sources(self, node: Node, ends: Container[Node] = ()) -> Iterator[Node]:
        """The nodes that it may be a copy of. The search goes no further than `ends`."""
        seen, pending = {node}, [node]
        while pending:
            node = pending.pop()
            if node in ends or (originals := self._originals(node)) is None:
                yield node
            else:
                pending += (original for original in originals if original not in seen)
                seen.update(originals)

    def _originals(self, node: Node) -> tuple[Node, ...] | None:
        match node.op, node.function:
            case ("map", "copy") | ("mutable", _):
                return node.args
            case "map", "where":
                return node.args[1:]
            case "view", _ if not node.args[0].shape:
                return node.args[:1]
            case "store", "" if not node.shape:
                return node.args[1:2]
            case "result", _ if node.args[0].op in ("loop", "branch"):
                return self._left_by(node.args[0], int(node.value.real))
        return self._entering.get(node)

    def _left_by(self, block: Node, position: int) -> tuple[Node, ...]:
        is_loop = block.op == "loop"
        for region in block.regions:
            for param, first, last in zip(region.params, block.consumed, region.yields, strict=True):
                self._entering[param] = (first, last) if is_loop else (first,)
        return tuple((region.params if is_loop else region.yields)[position] for region in block.regions)

    def is_never_negative(self, node: Node, depth: int = 0) -> bool:
        """It may be NaN. For what a loop carries, as a sum of squares, the proof is by induction."""
        return depth < MAX_DEPTH and all(self._has_no_sign(source, depth + 1) for source in self.sources(node))

    def _has_no_sign(self, node: Node, depth: int) -> bool:
        if node in self._assumed:  # one failure anywhere ends the whole proof
            return True
        self._assumed.add(node)
        if is_known_on_entry(node):
            return holds_on_entry(_is_not_negative, node)
        if node.op == "index":
            return facts().evident(node.index[0])
        if node.dtype.kind != "f":
            return node.dtype.kind in "bu"
        is_square = node.function == "multiply" and node.op == "map" and node.args[0] is node.args[1]
        if node.op == "map" and (is_square or node.function in _NEVER_NEGATIVE):
            return True
        if node.op == "view" or (node.op, node.function) == ("map", "power"):
            return self.is_never_negative(node.args[0], depth)
        is_formula = node.op in ("map", "reduce") and node.function in _KEEP_THE_SIGN
        return is_formula and all(self.is_never_negative(arg, depth) for arg in node.args)


def is_known_on_entry(node: Node) -> bool:
    return node.op in ("const", "table") or node in admission().arrays.unchanging


def holds_on_entry(test: Callable[[Any], bool], node: Node) -> bool:
    """For a number or a vector that is known on entry. The outcome is guarded."""
    if node.op in ("const", "table"):
        return test(np.array(node.contents or node.value))
    term = Apply(test, (admission().arrays.unchanging[node],))
    tracer().guard("is", term, holds := facts().evaluate(term))
    return bool(holds)


def _is_not_negative(numbers: Any) -> bool:
    is_negative = numbers.real < 0
    return not (is_negative.any() if isinstance(is_negative, np.ndarray) else is_negative)
