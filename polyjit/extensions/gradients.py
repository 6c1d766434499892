"""`grad` and its kin. Each has a public form for real arrays, and one that stands for it during capture."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from polyjit import pickling
from polyjit.capture import Intrinsic
from polyjit.capture.syntax import library
from polyjit.capture.values.protocol import Borrowed
from polyjit.extensions import containers, eager, pullbacks
from polyjit.extensions.leaves import Leaf, is_inexact, is_real, shape_text
from polyjit.extensions.traces import traced
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.registry import defines
from polyjit.transforms.markers import STOP_GRADIENT

Function = Callable[..., Any]
Argnums = int | Sequence[int]
T = TypeVar("T")


def grad(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a function that returns one float, with respect to the arguments at `argnums`.

    With `has_aux` the function returns `(value, aux)`, and the result `(gradient, aux)`.
    """
    return Gradient(function, argnums, has_aux, with_value=False)


def value_and_grad(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Like `grad`, giving `(value, gradient)`, or with `has_aux`, `((value, aux), gradient)`."""
    return Gradient(function, argnums, has_aux, with_value=True)


def vjp(function: Function, *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """`(function(*primals), pullback)`, and `aux` with `has_aux`.

    The pullback takes a cotangent like the result, and gives a tuple with one for each primal.
    """
    log = pullbacks.EffectLog()
    (trace, *residuals), out, *aux = eager.run(_forward, function, primals, has_aux, log)
    model, out_model = containers.mapped(lambda _: 0, primals), containers.mapped(lambda _: 0, out)
    name = getattr(function, "__name__", "the function")

    def pullback(cotangent: object) -> Any:
        given = containers.matching_leaves(out_model, cotangent, "the cotangent")
        return containers.filled(model, eager.run_cached(trace.variants, trace, name, *residuals, log, given))

    return out, pullback, *aux


class _Forward(Intrinsic):
    """The program that `vjp` runs outside `jit`."""

    def __call__(
        self, function: Function, primals: tuple[object, ...], has_aux: bool, log: Borrowed
    ) -> tuple[object, ...]:
        trace, *results = traced(function, primals, has_aux)
        return pullbacks.saved(trace, log), *results

    def stand_in(self, part: Callable[[str], Any]) -> Function:
        return self


_forward = _Forward()


def stop_gradient(value: T) -> T:
    """A copy of the value, which gradients treat as a constant."""
    return eager.copied(value)


class Derivative(Intrinsic):
    """A function that is derived from another."""

    def __init__(self, function: Function, argnums: Argnums, has_aux: bool) -> None:
        if not callable(function):
            raise TypeError(f"a derivative is taken of a function, not of a value of type `{type(function).__name__}`")
        functools.update_wrapper(self, function, updated=())
        self.function, self.has_aux = function, bool(has_aux)
        self.argnums = tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return eager.run(_call, self, args, kwargs)

    def __getstate__(self) -> tuple[pickling.Contents, dict[str, object]]:
        """The source goes along, as a jitted function's does."""
        return pickling.Contents(self.function, None), vars(self)

    def __setstate__(self, state: tuple[pickling.Contents, dict[str, object]] | dict[str, object]) -> None:
        vars(self).update(state if isinstance(state, dict) else state[1])  # version 0.1 has the attributes alone


class Gradient(Derivative):
    def __init__(self, function: Function, argnums: Argnums, has_aux: bool, with_value: bool) -> None:
        super().__init__(function, argnums, has_aux)
        self.with_value = with_value

    def __repr__(self) -> str:
        return f"polyjit.{'value_and_grad' if self.with_value else 'grad'}({self.function!r})"

    def stand_in(self, part: Callable[[str], Any]) -> Function:
        return _gradient(part("with_value"), part("function"), part("argnums"), part("has_aux"))


def _call(function: Function, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    return function(*args, **kwargs)


@defines(stop_gradient)
def _stop_gradient(value: object) -> object:
    return containers.mapped(
        lambda leaf: Leaf.of(leaf).marked(STOP_GRADIENT).value() if is_inexact(leaf) else leaf, value
    )


@defines(vjp)
def _vjp(function: object, *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    model = containers.mapped(lambda _: 0, primals)  # the caller may change its containers
    trace, out, *aux = traced(function, primals, has_aux)
    out_model = containers.mapped(lambda _: 0, out)

    def pullback(cotangent: object) -> Any:
        return containers.filled(model, trace.pull(containers.matching_leaves(out_model, cotangent, "the cotangent")))

    return out, pullback, *aux


def _gradient(with_value: bool, /, function: object, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    return partial(_evaluate_gradient, with_value, function, argnums, has_aux)


defines(grad)(partial(_gradient, False))
defines(value_and_grad)(partial(_gradient, True))


def positions_of(argnums: Argnums, count: int, name: str) -> list[int]:
    numbers = [operator.index(k) for k in (argnums if isinstance(argnums, Sequence) else [argnums])]
    if not all(-count <= k < count for k in numbers):
        raise TypeError(f"`{name}` is {numbers}, and the function was given {count} positional arguments")
    positions = [k % count for k in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"`{name}` names an argument twice")
    return positions


def of_arguments(
    function: object, argnums: Argnums, args: Sequence[object], kw: dict[str, object]
) -> tuple[Function, tuple[object, ...]]:
    """The call as a function of the arguments at `argnums` alone, and those arguments."""
    positions = positions_of(argnums, len(args), "argnums")

    def of_chosen(*chosen: object) -> object:
        given = dict(zip(positions, chosen, strict=True))
        return library.call(function, *(given.get(k, arg) for k, arg in enumerate(args)), **kw)

    return of_chosen, tuple(args[k] for k in positions)


def _evaluate_gradient(
    with_value: bool, function: object, argnums: Argnums, has_aux: bool, /, *args: object, **kw: object
) -> object:
    of_chosen, primals = of_arguments(function, argnums, args, kw)
    value, pullback, *aux = _vjp(of_chosen, *primals, has_aux=has_aux)
    if not is_real(value) or as_array(value).ndim:
        found = f"{value.dtype} of shape {shape_text(value.sizes)}" if isinstance(value, Array) else "something else"
        raise TypeError(f"a gradient needs a function that returns one float, and this one returns {found}")
    gradients = pullback(1.0)
    gradient = gradients if isinstance(argnums, Sequence) else gradients[0]
    if with_value:
        return (value, *aux) if has_aux else value, gradient
    return (gradient, *aux) if has_aux else gradient
