"""Effects and exceptions whose arguments are any of the interpreter's values. Python gets the real objects."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.flow.computed import Computed
from polyjit.capture.flow.frames import Stack
from polyjit.capture.values.protocol import Value
from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, DType
from polyjit.ir.graph import Node
from polyjit.ir.origin import MAX_VALUES, Failure, Kept, Objects, Routine
from polyjit.ir.sizes import Shape
from polyjit.ops.core import effects, layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import tracer
from polyjit.ops.numpy import bits, delegation

NDArray = np.ndarray[Any, Any]
Errors = tuple[type[BaseException], ...] | None


_recording: ContextVar[tuple[list[Any] | None, Hashable]] = ContextVar("recording", default=(None, None))


@contextmanager
def recording(only_on_failure: Hashable = None) -> Iterator[list[Any]]:
    """A log of the effects inside. Two logs are equal if they have the same effects on the same values.

    Given a key for `effects.on_failure`, the effects wait there instead of happening.
    """
    log: list[Any] = []
    token = _recording.set((log, only_on_failure))
    try:
        yield log
    finally:
        _recording.reset(token)


def perform(
    name: str,
    action: Callable[..., Any],
    values: Sequence[Value] = (),
    *,
    dtype: DType = INT64,
    shape: Shape = (),
    raises: Errors = None,
) -> Array:
    """Run `action(kept, *values)` when the program gets here. The other arguments are those of `effects.effect`."""
    arguments = Computed.call(tuple, layout.pack, *values)
    recipe, receive = arguments._recipe(), _receiver(arguments._leaves)
    count, (log, key) = len(recipe.objects), _recording.get()
    if log is not None:
        log.append((name, arguments._take_apart()[0], [leaf.read() for leaf in arguments._leaves]))

    def run(kept: Kept, *given: Any) -> Any:
        ready = partial(action, kept, *recipe.make(given[:count], receive(given[count:])))
        return ready() if key is None else effects.on_failure(kept, key).append(ready)

    operands = list(map(delegation.plain, arguments._leaves))
    return effects.effect(name, run, operands, objects=recipe.objects, dtype=dtype, shape=shape, raises=raises)


def call(
    name: str, function: Callable[..., Any], args: Sequence[Value], kwargs: dict[str, Value], raises: Errors = None
) -> None:
    """`function(*args, **kwargs)` for its effect, as if from the user's line."""
    stack = Stack()

    def action(kept: Kept, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        stack.call(function, *args, **kwargs)

    perform(name, action, (tuple(args), kwargs), raises=raises)


def _receiver(leaves: Sequence[Array]) -> Callable[[Sequence[NDArray]], list[Any]]:
    """Turns the operands of a call back into these leaves. They are copies, as a log record may keep them."""
    parts = [delegation.imported(k, leaf.dtype, False, not leaf.ndim) for k, leaf in enumerate(leaves)]
    return lambda arrays: [leaf.copy() if (leaf := part(arrays)).ndim else leaf for part in parts]


def fits_in_check(error: Computed) -> bool:
    """Whether a check can report all that an exception needs. Its loop then keeps its threads and vectors."""
    leaves = error._leaves
    return not any(leaf.ndim for leaf in leaves) and sum(1 + (leaf.dtype.kind == "c") for leaf in leaves) <= MAX_VALUES


def checker(error: Computed, description: str) -> Callable[[Node], None]:
    """What emits the code that raises `error` from the current line, where a condition is false.

    The exception is made once the program has stopped. Unless it `fits_in_check`, the condition must be always false.
    """
    recipe, stack, where = error._recipe(), Stack(), tracer().where
    objects, dtypes = Objects(tuple(recipe.objects)), [leaf.dtype for leaf in error._leaves]
    in_check, receive = fits_in_check(error), _receiver(error._leaves)

    def keep(kept: Kept, *arrays: NDArray) -> int:
        kept[keep] = receive(arrays)
        return 0

    def throw(kept: Kept, integers: NDArray) -> None:
        stack.throw(recipe.make(kept[objects], _from_integers(integers, dtypes) if in_check else kept[keep]))

    def check(condition: Node) -> None:
        outer, tracer().where = tracer().where, where
        if not in_check:
            operands = [delegation.plain(leaf).read() for leaf in error._leaves]
            effects.call(Routine("raise", keep, raises=(), only_reports=True), operands, INT64, ())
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


def _from_integers(integers: NDArray, dtypes: Sequence[DType]) -> list[Any]:
    numbers, start = [], 0
    for dtype in dtypes:
        wide = np.dtype({"f": np.float64, "c": np.complex128}.get(dtype.kind, np.int64))
        stop = start + wide.itemsize // 8
        numbers.append(integers[start:stop].view(wide).astype(dtype)[0])
        start = stop
    return numbers
