"""Functions whose gradient the user supplies."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from polyjit.capture import Intrinsic
from polyjit.capture.syntax import library
from polyjit.errors import Unsupported
from polyjit.extensions import containers
from polyjit.extensions.gradients import is_differentiating, order_changed, positions_of
from polyjit.extensions.leaves import Leaf, builder, is_real, real_leaves
from polyjit.ir.dtypes import BOOL
from polyjit.ir.graph import Node, Region
from polyjit.ops.core import effects
from polyjit.ops.core.registry import defines
from polyjit.ops.core.tracer import Scope, tracer
from polyjit.transforms.copying import Copier, free_nodes
from polyjit.transforms.markers import VARIABLE

Function = Callable[..., Any]


class CustomVjp(Intrinsic):
    def __init__(self, function: Function, nondiff_argnums: Sequence[int]) -> None:
        self.function, self.nondiff_argnums = function, tuple(nondiff_argnums)
        self.fwd: Function | None = None
        self.bwd: Function | None = None

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` gives `(result, residuals)`; `bwd(residuals, cotangent)` gives a cotangent for each argument.

        Arguments in `nondiff_argnums` get none, and are passed to `bwd` first.
        """
        self.fwd, self.bwd = fwd, bwd

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def stand_in(self, part: Callable[[str], Any]) -> Function:
        captured = _Captured(part("function"), part("nondiff_argnums"))
        captured.defvjp(part("fwd"), part("bwd"))
        return captured


def custom_vjp(function: Function, nondiff_argnums: Sequence[int] = ()) -> CustomVjp:
    """A function that is differentiated by the pair that is given to its `defvjp`."""
    if not callable(function):
        raise TypeError(f"custom_vjp takes a function, not a value of type `{type(function).__name__}`")
    result = CustomVjp(function, nondiff_argnums)
    functools.update_wrapper(result, function, updated=())
    return result


class _Captured(CustomVjp):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not is_differentiating():
            return library.call(self.function, *args, **kwargs)
        if self.fwd is None or self.bwd is None:
            raise TypeError("a `custom_vjp` function is differentiated before its `defvjp` has been called")
        if kwargs:
            raise TypeError("a `custom_vjp` function that is differentiated takes its arguments by position")
        fixed = sorted(positions_of(self.nondiff_argnums, len(args), "nondiff_argnums"))
        varying = [k for k in range(len(args)) if k not in fixed]

        def forward(*chosen: Any) -> Any:
            given = dict(zip(varying, chosen, strict=True))
            return library.call(self.fwd, *(given.get(k, arg) for k, arg in enumerate(args)))

        backward = partial(library.call, self.bwd, *(args[k] for k in fixed))
        return with_gradient(forward, backward, tuple(args[k] for k in varying))


@defines(custom_vjp)
def _custom_vjp(function: Function, nondiff_argnums: Sequence[int] = ()) -> CustomVjp:
    return _Captured(function, nondiff_argnums)


def with_gradient(forward: Function, backward: Function, args: tuple[Any, ...]) -> Any:
    """Capture `forward`, and tie its result to `backward` with an `adjoint` node."""
    inputs = [Leaf.of(leaf).marked(VARIABLE) if is_real(leaf) else None for leaf in containers.leaves(args)]
    operands = [leaf.node for leaf in inputs if leaf]
    block, start = tracer().scopes[-1].nodes, len(tracer().scopes[-1].nodes)
    with order_changed(-1):  # `forward` may call the function itself
        pair = forward(*_with_nodes(args, inputs, operands))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("`fwd` must return a pair: the result, and the residuals for `bwd`")
        out, residuals = pair
        outputs = real_leaves(out)
        values = [leaf.node for leaf in outputs if leaf]
        others = [node for node in free_nodes(Region((), tuple(block[start:]), tuple(values))) if node not in operands]

        def cotangents(params: Sequence[Node]) -> list[Node]:
            given = iter(params)
            cotangent = containers.filled(out, (leaf and leaf.array(next(given)) for leaf in outputs))
            found = containers.matching_leaves(args, backward(residuals, cotangent), "the result of `bwd`")
            return [leaf.cotangent(g, "a result of `bwd`") for leaf, g in zip(inputs, found, strict=True) if leaf]

        region = _region(cotangents, values)
    build = builder()
    adjoint = build.emit("adjoint", (*values, *operands, *others), BOOL, (), value=len(values), regions=(region,))
    results = [build.emit("result", (adjoint,), v.dtype, v.shape, value=k) for k, v in enumerate(values)]
    return _with_nodes(out, outputs, results)


def _with_nodes(model: Any, leaves: Sequence[Leaf | None], nodes: Sequence[Node]) -> Any:
    """The model, with these nodes for the leaves that are floats."""
    remaining = iter(nodes)
    pairs = zip(leaves, containers.leaves(model), strict=True)
    return containers.filled(model, (leaf.value(next(remaining)) if leaf else old for leaf, old in pairs))


def _region(body: Callable[[Sequence[Node]], list[Node]], like: Sequence[Node]) -> Region:
    """A function of new parameters, which reads the arrays around it as they are now."""
    params = builder().params(like)
    with tracer().inside(Scope()) as scope, effects.postponed():
        yields = body(params)
    if any(storage.external and scope.changes(storage) for storage in scope.params):
        raise Unsupported("`bwd` writes to an array of the caller's")
    copier = Copier({param: tracer().version(storage) for storage, param in scope.params.items()}, rename=False)
    return Region(params, copier.block(scope.nodes), copier.each(yields))
