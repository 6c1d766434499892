"""What the passes tell `explain` about a loop. No pass reads it, and it does not change the code."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from polyjit.ir.tree import For


class Remarks(NamedTuple):
    """A copy of a loop keeps them. A pass that makes a new loop to run an old one's iterations hands them on."""

    runs: frozenset[int] = frozenset()  # the loops of its kernel's `plain` form that it stands for, by number
    became: str = ""  # a word for what was done to all of those, such as "tiled"
    # Each of these completes "..., because".
    apart: str = ""  # why it was not scheduled with the loop before it
    no_threads: str = ""
    no_vectors: str = ""


def remarked(loop: For, **remarks: Any) -> For:
    return replace(loop, remarks=loop.remarks._replace(**remarks))


def standing_for(loop: For, originals: Iterable[For], became: str = "") -> For:
    """A new loop, marked as running the iterations of these."""
    return remarked(loop, runs=frozenset().union(*(old.remarks.runs for old in originals)), became=became)
