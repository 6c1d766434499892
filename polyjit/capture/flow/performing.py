"""Effects and exceptions whose arguments are any of the interpreter's values. Python gets the real objects."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import numpy as np

from polyjit.capture.flow.computed import Computed
from polyjit.capture.flow.frames import Stack
from polyjit.capture.flow.recipes import Recipe
from polyjit.capture.values.protocol import Form, Value
from polyjit.ir.dtypes import BOOL, FLOAT16, FLOAT64, INT64, DType
from polyjit.ir.graph import Node
from polyjit.ir.origin import MAX_VALUES, Failure, Kept, Objects, Routine
from polyjit.ir.sizes import Shape
from polyjit.ops.core import effects, layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import tracer
from polyjit.ops.numpy import bits, delegation

Logged = tuple[str, Form, list[Node]]  # an effect's name, and the form and the leaves of its arguments
Errors = tuple[type[BaseException], ...] | None


_recording: ContextVar[tuple[list[Logged] | None, Hashable]] = ContextVar("recording", default=(None, None))


@contextmanager
def recording(only_on_failure: Hashable = None) -> Iterator[list[Logged]]:
    """A log of the effects inside. Two logs are equal if they have the same effects on the same values.

    Given a key for `effects.on_failure`, the effects wait there instead of happening.
    """
    log: list[Logged] = []
    token = _recording.set((log, only_on_failure))
    try:
        yield log
    finally:
        _recording.reset(token)


def perform(
    name: str,
    action: Callable[..., object],
    values: Sequence[Value] = (),
    *,
    dtype: DType = INT64,
    shape: Shape = (),
    raises: Errors = None,
    is_private: bool = False,
) -> Array:
    """Run `action(kept, *values)` when the program gets here. The other arguments are those of `effects.effect`."""
    arguments = Computed.call(tuple, layout.pack, *values)
    recipe, (log, key) = Recipe(arguments), _recording.get()
    if log is not None:
        log.append((name, arguments._take_apart()[0], [leaf.read() for leaf in arguments._leaves]))

    def run(kept: Kept, *given: object) -> object:
        if key is None:
            return action(kept, *recipe.make(*given))
        effects.on_failure(kept, key).append(partial(action, kept, *recipe.make(*given)))
        return None

    return effects.effect(
        name,
        run,
        recipe.operands(),
        objects=recipe.objects,
        dtype=dtype,
        shape=shape,
        raises=raises,
        by_value=True,
        is_private=is_private,
    )


def call(
    name: str, function: Callable[..., object], args: Sequence[Value], kwargs: dict[str, Value], raises: Errors = None
) -> None:
    """`function(*args, **kwargs)` for its effect, which must not depend on who calls it."""

    def action(kept: Kept, args: tuple[object, ...], kwargs: dict[str, object] | None = None) -> None:
        function(*args, **kwargs or {})

    perform(name, action, (tuple(args), kwargs) if kwargs else (tuple(args),), raises=raises)


def fits_in_check(error: Computed) -> bool:
    """Whether a check can report all that an exception needs. Its loop then keeps its threads and vectors."""
    leaves = error._leaves
    return not any(leaf.ndim for leaf in leaves) and sum(1 + (leaf.dtype.kind == "c") for leaf in leaves) <= MAX_VALUES


def checker(error: Computed, description: str) -> Callable[[Node], None]:
    """What emits the code that raises `error` from the current line, where a condition is false.

    The exception is made once the program has stopped. Unless it `fits_in_check`, the condition must be always false.
    """
    recipe, stack, where = Recipe(error), Stack(), tracer().where
    objects, dtypes = Objects(tuple(recipe.objects)), [leaf.dtype for leaf in error._leaves]
    in_check = fits_in_check(error)

    def keep(kept: Kept, *operands: object) -> None:
        kept[keep] = list(map(copy.copy, operands))

    def throw(kept: Kept, integers: np.ndarray) -> None:
        stack.throw(recipe.make(*kept[objects], *(_from_integers(integers, dtypes) if in_check else kept[keep])))

    def check(condition: Node) -> None:
        outer, tracer().where = tracer().where, where
        if not in_check:
            operands = [operand.read() for operand in recipe.operands()]
            effects.call(Routine("raise", keep, raises=(), only_reports=True, by_value=True), operands, INT64, ())
        integers = [part.read() for leaf in error._leaves for part in _as_integers(leaf)] if in_check else []
        message = description.replace("{", "{{").replace("}", "}}")
        failure = Failure(error._type, message, Routine("raise", throw, objects))
        tracer().emit("check", (condition, *integers), BOOL, (), failure=failure)
        tracer().where = outer

    return check


def _as_integers(number: Array) -> list[Array]:
    if number.dtype.kind in "biu":
        return [primitives.cast(number, INT64)]
    parts = primitives.parts(number) if number.dtype.kind == "c" else (number,)
    return [bits.bitcast(primitives.cast(part, FLOAT64), INT64) for part in parts]


def _from_integers(integers: np.ndarray, dtypes: Sequence[DType]) -> list[object]:
    """The operands of a `Recipe`."""
    numbers, start = [], 0
    for dtype in dtypes:
        wide = np.dtype({"f": np.float64, "c": np.complex128}.get(dtype.kind, np.int64))
        stop = start + wide.itemsize // 8
        number = integers[start:stop].view(wide).astype(dtype)
        numbers.append(delegation.exported(number) if dtype.kind == "c" or dtype == FLOAT16 else number.item())
        start = stop
    return numbers
