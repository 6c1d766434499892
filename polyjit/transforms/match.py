"""Finds shapes of computation in the graph. The compiler's simplifications and the user's rules both use it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from polyjit.ir.graph import Node, Op

COMMUTATIVE = frozenset(
    ["add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor", "equal", "not_equal", "hypot"]
)


@dataclass(frozen=True, eq=False)
class Pattern:
    """What is left out matches anything. One object that appears twice must match the same node both times."""

    op: Op | None = None
    function: str | None = None
    args: tuple[Pattern, ...] | None = None
    when: Callable[[Node], bool] | None = None

    def admits(self, node: Node) -> bool:
        """Whether the node itself fits, whatever its operands are."""
        return (
            self.op in (None, node.op)
            and self.function in (None, node.function)
            and (self.args is None or len(self.args) == len(node.args))
            and (self.when is None or self.when(node))
        )


Bindings = Mapping[Pattern, Node]


def matches(
    pattern: Pattern, node: Node, bound: Bindings | None = None, skip: Callable[[Node], Node] = lambda node: node
) -> Iterator[Bindings]:
    """Every way to extend `bound` so that `pattern` is `node`. `skip` leads past operands that do not count."""
    attempts = [([(pattern, node)], dict(bound or {}))]
    while attempts:
        goals, found = attempts.pop()
        while goals:
            pattern, node = goals.pop()
            if pattern in found:
                if found[pattern] is not node:
                    break
                continue
            if not pattern.admits(node):
                break
            found[pattern] = node
            if pattern.args:
                operands = [skip(arg) for arg in node.args]
                if node.op == "map" and node.function in COMMUTATIVE:
                    attempts.append(([*goals, *zip(pattern.args, reversed(operands), strict=True)], dict(found)))
                goals += zip(pattern.args, operands, strict=True)
        else:
            yield found
