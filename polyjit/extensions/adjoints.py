"""Ties a computation to a rule for its derivative, with an `adjoint` node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from polyjit.errors import Unsupported
from polyjit.extensions import containers
from polyjit.extensions.leaves import Leaf, builder, inexact_leaves, is_inexact
from polyjit.ir.dtypes import BOOL
from polyjit.ir.graph import Node, Region
from polyjit.ops.core import differentiation, effects, layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.operands import Operand
from polyjit.ops.core.tracer import Scope, tracer
from polyjit.transforms.copying import Copier, free_nodes
from polyjit.transforms.markers import DIAGONAL, VARIABLE

Function = Callable[..., Any]
T = TypeVar("T")


def by_rule(function: Callable[..., T], backward: Function, *operands: Operand, kind: str = "") -> T:
    """`function(*operands)`. `backward` takes the operands, the result and its cotangent, and is linear in that."""

    def forward(*args: object) -> tuple[object, object]:
        result = function(*args)
        return result, (*args, result)

    result: T = with_gradient(forward, lambda kept, g: backward(*kept, g), tuple(map(as_array, operands)), kind)
    return result


def by_slopes(function: Callable[..., Array], slopes: Function, *operands: Array) -> Array:
    """An elementwise `function(*operands)`. `slopes` takes those and the result, and gives each partial derivative."""

    def chain_rule(*args: Array) -> tuple[Array | None, ...]:
        *values, cotangent = args
        return tuple(None if slope is None else cotangent * slope for slope in slopes(*values))

    # The broadcast comes first, so that its own gradient does the summing.
    shape = layout.broadcast_shapes(*(operand.sizes for operand in operands))
    return by_rule(function, chain_rule, *(layout.broadcast(operand, shape) for operand in operands), kind=DIAGONAL)


def with_gradient(forward: Function, backward: Function, args: tuple[object, ...], kind: str) -> Any:
    """Capture `forward`, and tie its result to `backward`. `markers` has the kinds of rule."""
    inputs = [Leaf.of(leaf).marked(VARIABLE) if is_inexact(leaf) else None for leaf in containers.leaves(args)]
    operands = [leaf.node for leaf in inputs if leaf]
    block, start = tracer().scopes[-1].nodes, len(tracer().scopes[-1].nodes)
    with differentiation.one_order_lower():  # `forward` may call the function itself
        pair = forward(*_with_nodes(args, inputs, operands))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("`fwd` must return a pair: the result, and the residuals for `bwd`")
        out, residuals = pair
        outputs = inexact_leaves(out)
        values = [leaf.node for leaf in outputs if leaf]
        others = [node for node in free_nodes(Region((), tuple(block[start:]), tuple(values))) if node not in operands]

        def cotangents(params: Sequence[Node]) -> list[Node]:
            given = iter(params)
            cotangent = containers.filled(out, (leaf and leaf.array(next(given)) for leaf in outputs))
            found = containers.matching_leaves(args, backward(residuals, cotangent), "the result of `bwd`")
            return [leaf.aligned(g, "a result of `bwd`") for leaf, g in zip(inputs, found, strict=True) if leaf]

        region = _region(cotangents, values)
    build = builder()
    tied = (*values, *operands, *others)
    adjoint = build.emit("adjoint", tied, BOOL, (), function=kind, value=len(values), regions=(region,))
    results = [build.emit("result", (adjoint,), v.dtype, v.shape, value=k) for k, v in enumerate(values)]
    return _with_nodes(out, outputs, results)


def _with_nodes(model: object, leaves: Sequence[Leaf | None], nodes: Sequence[Node]) -> Any:
    """The model, with these nodes for the leaves that are floats."""
    remaining = iter(nodes)
    pairs = zip(leaves, containers.leaves(model), strict=True)
    return containers.filled(model, (leaf.value(next(remaining)) if leaf else old for leaf, old in pairs))


def _region(body: Callable[[Sequence[Node]], list[Node]], like: Sequence[Node]) -> Region:
    """A function of new parameters, which reads the arrays around it as they are now."""
    params = builder().params(like)
    with tracer().inside(Scope(runs_once=True)) as scope, effects.postponed():
        yields = body(params)
    if any(storage.external and scope.changes(storage) for storage in scope.params):
        raise Unsupported("`bwd` writes to an array of the caller's")
    copier = Copier({param: tracer().version(storage) for storage, param in scope.params.items()}, rename=False)
    return Region(params, copier.block(scope.nodes), copier.each(yields))
