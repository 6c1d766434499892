"""Graph -> statements -> ISL schedule -> loop tree. No other package imports islpy."""

from polyjit.polyhedral.lower import Lowered, lower

__all__ = ["Lowered", "lower"]
