"""Growable buffers in the array graph, and the counters that say how much of one is filled.

A buffer is growable if its first extent is a `Capacity`. It starts with no rows, and `reserve` gives it more. No code
reads one whole: stores and views stay within the rows that were reserved.

A length is an ordinary int64 scalar in memory. An append is a store that adds to it, so the length after a counted
loop can be read off the graph:

    for i in range(n):          length after = length before + 2 * max(n, 0)
        length += 2
"""

from __future__ import annotations

from polyjit.ir import sizes
from polyjit.ir.graph import Node, walk
from polyjit.ir.sizes import ZERO, Shape, Size, Symbol


class Capacity(Symbol):
    """The first extent of a growable buffer. It is never given a value."""

    def __init__(self) -> None:
        super().__init__("capacity", 0)


def is_growable(shape: Shape) -> bool:
    return bool(shape) and isinstance(shape[0].symbol, Capacity)


def defined_inside(owner: Node) -> frozenset[Symbol]:
    """The symbols that have a value only within a loop or branch."""
    return frozenset(node.symbol for node in walk([owner]) if node.symbol)


def offset(version: Node) -> tuple[Node, Size]:
    """The earliest version of a counter from which this one differs by a size, and that size."""
    total = ZERO
    while True:
        if version.op == "store" and version.function == "add" and version.args[1].op == "index":
            version, total = version.args[0], total + version.args[1].index[0]
        elif version.op == "result" and (change := _change(version.args[0], int(version.value))) is not None:
            version, total = version.args[0].consumed[int(version.value)], total + change
        else:
            return version, total


def step(owner: Node, position: int) -> Size | None:
    """What one pass through a loop or branch adds to a counter, if that is the same every time and on every path."""
    ends = [(offset(region.yields[position]), region.params[position]) for region in owner.regions]
    amounts = {amount if start is param else None for (start, amount), param in ends}
    amount = amounts.pop()
    if amount is None or amounts or (amount.symbols and not amount.symbols.isdisjoint(defined_inside(owner))):
        return None
    return amount


def is_counted(loop: Node) -> bool:
    """Whether a loop runs through all of its range."""
    return len(loop.index) == 2 and loop.regions[0].proceed is None


def _change(owner: Node, position: int) -> Size | None:
    amount = step(owner, position) if owner.op in ("loop", "branch") else None
    if amount is None or amount == 0 or owner.op == "branch":
        return amount
    return amount * sizes.maximum(owner.index[1] - owner.index[0], 0) if is_counted(owner) else None
