"""Nodes that matter only to gradients. `simplify` erases them.

A `map` by one of these functions is its operand. An `adjoint` node stands for the first `value` of its args, which
its `result`s give. Its region maps their cotangents to those of the args that follow, and any args left after
those are what the computation read besides.
"""

from polyjit.ir.graph import Node

VARIABLE = "variable"  # a value as one argument of one call, apart from its other uses
STOP_GRADIENT = "stop_gradient"


def adjoint_parts(node: Node) -> tuple[tuple[Node, ...], tuple[Node, ...], tuple[Node, ...]]:
    """The values, the operands, and the other things that they depend on."""
    first = int(node.value)
    last = first + len(node.regions[0].yields)
    return node.args[:first], node.args[first:last], node.args[last:]
