"""The transformations of loops and storage: mechanism without policy.

Each primitive checks its condition through `polyhedral.legality`, raises `Illegal` if that fails, keeps the `kind` of
its loops true, and records itself in `ir.trace`. Its `reason` completes "..., because". Which ones to apply is for
`passes` to choose, or for the user.
"""

from polyjit.polyhedral.legality import Dependence, Illegal
from polyjit.schedule.distribution import distribute, fuse, sink
from polyjit.schedule.interchange import band, coalesce, reorder, skew
from polyjit.schedule.modes import parallelise, request
from polyjit.schedule.splitting import Strips, cut, specialise, split, tile
from polyjit.schedule.unrolling import unroll_and_jam

__all__ = [
    "Dependence",
    "Illegal",
    "Strips",
    "band",
    "coalesce",
    "cut",
    "distribute",
    "fuse",
    "parallelise",
    "reorder",
    "request",
    "sink",
    "skew",
    "specialise",
    "split",
    "tile",
    "unroll_and_jam",
]
