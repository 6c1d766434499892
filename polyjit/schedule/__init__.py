"""The transformations of loops and storage: mechanism without policy.

Each primitive checks its condition through `polyhedral.legality`, raises `Illegal` if that fails, keeps the `kind` of
its loops true, and records itself in `ir.trace`. Its `reason` completes "..., because". Which ones to apply is for
`passes` to choose, or for the user.

Those on loops are named here. `storage`, `registers` and `temporaries` change where values are kept, `searching` ends
reductions early, and `sliding` and `wavefront` fuse and tile whole sequences of stencils.
"""

from polyjit.polyhedral.legality import Dependence, Illegal
from polyjit.schedule.batching import batch_lookups
from polyjit.schedule.distribution import distribute, fuse, sink
from polyjit.schedule.interchange import band, coalesce, coalesce_if_dense, reorder, skew
from polyjit.schedule.masking import mask_lanes
from polyjit.schedule.modes import parallelise, parallelise_by_owner, regroup, request
from polyjit.schedule.packing import copy_planes, copy_reversed
from polyjit.schedule.pairs import privatise_partners
from polyjit.schedule.rerolling import reroll
from polyjit.schedule.splitting import Strips, cut, specialise, split, split_outside, tile
from polyjit.schedule.staging import precompute
from polyjit.schedule.transposition import transpose
from polyjit.schedule.unrolling import unroll_and_jam

__all__ = [
    "Dependence",
    "Illegal",
    "Strips",
    "band",
    "batch_lookups",
    "coalesce",
    "coalesce_if_dense",
    "copy_planes",
    "copy_reversed",
    "cut",
    "distribute",
    "fuse",
    "mask_lanes",
    "parallelise",
    "parallelise_by_owner",
    "precompute",
    "privatise_partners",
    "regroup",
    "reorder",
    "request",
    "reroll",
    "sink",
    "skew",
    "specialise",
    "split",
    "split_outside",
    "tile",
    "transpose",
    "unroll_and_jam",
]
