"""A loop that capture unrolled gives the same kernels, temporaries and conditions many times. They are told once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from polyjit.ir import tree
from polyjit.ir.tree import Assign, Block, Call, Check, For

Item = TypeVar("Item")


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """In the order of each group's first member."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def more(group: list[Item]) -> str:
    """What follows the text of its first member."""
    return f" (and {len(group) - 1} more like it)" if len(group) > 1 else ""


def likeness(block: Block) -> Hashable:
    """Equal for blocks that come from the same lines, and whose loops nest alike and are of the same kinds."""
    places = frozenset(
        s.origin.place for s in tree.walk(block) if isinstance(s, Assign | Check | Call | tree.Invoke) and s.origin
    )
    return places, _nesting(block)


def _nesting(block: Block) -> Hashable:
    return tuple((s.kind if isinstance(s, For) else "", _nesting(inner)) for s in block for inner in tree.blocks(s))
