"""Reverse-mode differentiation of the graph."""

from polyjit.transforms.gradient.backward import NotDifferentiable, cotangents

__all__ = ["NotDifferentiable", "cotangents"]
