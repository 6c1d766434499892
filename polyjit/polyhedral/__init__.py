"""Graph -> statements -> ISL schedule -> loop tree, and what needs its dependences. No other package imports islpy."""

from polyjit.polyhedral.conflicts import classify_loops
from polyjit.polyhedral.fusion import fuse_loops
from polyjit.polyhedral.interleave import interleave_rows
from polyjit.polyhedral.lower import Lowered, lower
from polyjit.polyhedral.wavefront import tile_in_time

__all__ = ["Lowered", "classify_loops", "fuse_loops", "interleave_rows", "lower", "tile_in_time"]
