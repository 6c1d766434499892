"""What the passes tell `explain` about a loop. No pass reads it, and it does not change the code."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from polyjit.ir.records import replace
from polyjit.ir.tree import For


def remarked(loop: For, **remarks: Any) -> For:
    return replace(loop, remarks=loop.remarks._replace(**remarks))


def standing_for(loop: For, originals: Iterable[For], became: str = "") -> For:
    """A new loop, marked as running the iterations of these."""
    return remarked(loop, runs=frozenset().union(*(old.remarks.runs for old in originals)), became=became)
