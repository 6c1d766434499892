"""The refusal of a derivative."""

from polyjit.ir.graph import Node
from polyjit.ir.origin import Origin
from polyjit.transforms.markers import REVERSE_ONLY


class NotDifferentiable(Exception):
    def __init__(self, reason: str, origin: Origin) -> None:
        super().__init__(f"{origin.file}:{origin.line}: {reason}")


def no_derivative(node: Node) -> NotDifferentiable:
    name = node.routine.name if node.routine else node.function or node.op
    reason = f"`{name}` has no derivative; give it one with `custom_vjp`, or use `stop_gradient`"
    return NotDifferentiable(reason, node.origin)


def not_covered(adjoint: Node) -> NotDifferentiable:
    if adjoint.function == REVERSE_ONLY:
        reason = "a function with a custom gradient reads a differentiated value that its `bwd` does not cover"
        return NotDifferentiable(f"{reason}; pass it as an argument, or through `stop_gradient`", adjoint.origin)
    reason = "this function has a derivative by its variable, and none by a parameter such as its order"
    return NotDifferentiable(f"{reason}; give it one with `custom_vjp`, or use `stop_gradient`", adjoint.origin)
