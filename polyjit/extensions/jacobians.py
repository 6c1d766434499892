"""`jvp`, `jacobian` and `hessian`. Each has a public form, and one that stands for it during capture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from polyjit.extensions import containers, eager
from polyjit.extensions.gradients import Argnums, Derivative, Function, of_arguments
from polyjit.extensions.leaves import Leaf, builder, is_inexact, is_real, require_inexact
from polyjit.extensions.traces import Trace, traced
from polyjit.ir import sizes
from polyjit.ir.graph import Node, walk
from polyjit.ir.sizes import ZERO, Size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.registry import defines
from polyjit.ops.core.tracer import facts
from polyjit.transforms.gradient import matrix_of
from polyjit.transforms.markers import REVERSE_ONLY


def jvp(
    function: Function, primals: Sequence[object], tangents: Sequence[object], has_aux: bool = False
) -> tuple[Any, ...]:
    """`(function(*primals), its derivative in the direction of tangents)`, and `aux` with `has_aux`.

    `primals` and `tangents` are tuples or lists of the same structure.
    """
    result: tuple[object, ...] = eager.run(_call_jvp, function, primals, tangents, has_aux)
    return result


def _call_jvp(
    function: Function, primals: Sequence[object], tangents: Sequence[object], has_aux: bool
) -> tuple[object, ...]:
    return jvp(function, primals, tangents, has_aux)


def jacobian(function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """The derivative of each element of a function's result by each element of the arguments at `argnums`.

    It has the axes of the result, and then those of the argument. With `has_aux` the function returns `(value, aux)`,
    and the result `(jacobian, aux)`.
    """
    return Jacobian(function, argnums, has_aux)


def hessian(function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """The `jacobian` of the `jacobian`."""
    return jacobian(jacobian(function, argnums, has_aux), argnums, has_aux)


class Jacobian(Derivative):
    def __repr__(self) -> str:
        return f"polyjit.jacobian({self.function!r})"

    def stand_in(self, part: Callable[[str], Any]) -> Function:
        return _jacobian(part("function"), part("argnums"), part("has_aux"))


@defines(jvp)
def _jvp(function: object, primals: object, tangents: object, has_aux: bool = False) -> tuple[object, ...]:
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("`jvp` takes the primals and the tangents as tuples or lists, as in `jvp(f, (x,), (dx,))`")
    given = containers.matching_leaves(primals, tangents, "`tangents`")
    for primal, tangent in zip(containers.leaves(primals), given, strict=True):
        if is_real(primal) and is_inexact(tangent) and not is_real(tangent):
            raise TypeError("the tangent of a real argument is complex; make the argument complex too")
    # Copies, because the function may write to these arrays by another name.
    given = [None if tangent is None else primitives.copy(as_array(tangent)) for tangent in given]
    trace, out, *aux = traced(function, tuple(primals), has_aux, forward=True)
    return out, containers.filled(out, trace.push(given)), *aux


@defines(jacobian)
def _jacobian(function: object, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    return partial(_evaluate_jacobian, function, argnums, has_aux)


@defines(hessian)
def _hessian(function: object, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    return _jacobian(_jacobian(function, argnums, has_aux), argnums, has_aux)


def _evaluate_jacobian(function: object, argnums: Argnums, has_aux: bool, /, *args: object, **kwargs: object) -> object:
    of_chosen, primals = of_arguments(function, argnums, args, kwargs)
    model = containers.mapped(lambda _: 0, primals if isinstance(argnums, Sequence) else primals[0])
    trace, out, *aux = traced(of_chosen, primals, has_aux, forward=True)
    for leaf in containers.leaves(out):
        require_inexact(leaf, "the results of a function whose Jacobian is taken")
    result = containers.filled(out, (containers.filled(model, row) for row in _blocks(trace)))
    return (result, *aux) if has_aux else result


def _blocks(trace: Trace) -> list[list[Array]]:
    """For each output, its derivative by each input."""
    inputs, outputs = trace.inputs, [leaf for leaf in trace.outputs if leaf]
    domain, image = [leaf.node for leaf in inputs], [leaf.node for leaf in outputs]
    forward = _goes_forward(trace.nodes, domain, image)
    if forward:
        blocks = matrix_of(builder(), trace.forward, domain, image)
    else:
        blocks = matrix_of(builder(), trace.reverse, image, domain)

    def present(node: Node, output: Leaf, argument: Leaf) -> Array:
        of_argument = tuple(len(output.order) + axis for axis in argument.order)
        order = of_argument + output.order if forward else output.order + of_argument
        dtype = np.result_type(argument.node.dtype, 0j if output.node.dtype.kind == "c" else 0.0)
        return primitives.cast(layout.unpermute(from_node(node, scalar=not order), order), dtype)

    return [
        [present(blocks[j][i] if forward else blocks[i][j], output, argument) for j, argument in enumerate(inputs)]
        for i, output in enumerate(outputs)
    ]


def _goes_forward(nodes: Sequence[Node], domain: Sequence[Node], image: Sequence[Node]) -> bool:
    """Forward mode takes a pass for each element of the arguments, and reverse mode for each of the results."""
    complex_in, complex_out = (any(node.dtype.kind == "c" for node in side) for side in (domain, image))
    if complex_in and complex_out:
        raise TypeError("a Jacobian needs real arguments or real results; use `jvp` or `vjp`, or split the parts")
    if complex_in or complex_out:  # the basis is real
        return complex_out
    if any(node.function == REVERSE_ONLY for node in walk(nodes)):
        return False
    columns, rows = _count(domain), _count(image)
    if rows == 1 or not facts().known(rows - columns):  # a size that comes from data is a mask's, and seldom small
        return rows != 1 and facts().known(columns)
    return facts().at_least(rows, columns)


def _count(nodes: Sequence[Node]) -> Size:
    return facts().normal(sum((sizes.product(node.shape) for node in nodes), ZERO))
