"""How much memory to set aside for a temporary whose size is not yet known."""

from __future__ import annotations

from polyjit.ir import sizes
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree.nodes import Block
from polyjit.ir.tree.queries import declared_buffers

LOOSE_BOUND = 1 << 14  # a constant bound this large is likely a dtype's range or a limit on iterations, and not met


def room_for(extent: Size, unknown: frozenset[Symbol]) -> Size | None:
    """How much of an axis to set aside before the `unknown` symbols have values, or None if that must wait for them."""
    if extent.symbols.isdisjoint(unknown):
        return extent
    bound = sizes.bound_over(extent, unknown.__contains__, largest=True)
    return None if bound is None or is_loose(bound) else bound


def is_loose(bound: Size) -> bool:
    """Whether it comes from the range of an integer type, and so says nothing about memory."""
    sides = ((atom.kind, atom.left, atom.right) for atom in bound.atoms if isinstance(atom, sizes.Compound))
    inside = any((all if kind == "min" else any)(map(is_loose, pair)) for kind, *pair in sides)
    return inside or any(factor >= LOOSE_BOUND for _, factor in bound.terms)


def has_bounded_temporaries(block: Block, unknown: frozenset[Symbol]) -> bool:
    """Whether threads can run it, as their memory is set aside before the `unknown` symbols have values."""
    buffers = declared_buffers(block)
    extents = (extent for buffer in buffers for extent in buffer.shape)
    return all(b.role != "growable" for b in buffers) and all(room_for(n, unknown) is not None for n in extents)
