"""Differentiation of the graph, in reverse and in forward mode."""

from polyjit.transforms.gradient.backward import cotangents
from polyjit.transforms.gradient.errors import NotDifferentiable
from polyjit.transforms.gradient.forward import tangents
from polyjit.transforms.gradient.jacobians import matrix_of

__all__ = ["NotDifferentiable", "cotangents", "matrix_of", "tangents"]
