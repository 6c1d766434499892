"""Calls from compiled code back into Python: library routines, and effects such as `print`, a clock or a random draw.

An effect must happen once each time the program gets to it, and in the program's order. Three things ensure that:

- It is a `call` node. No pass removes one, or moves a check or a store to the caller's arrays across it, and a loop
  around one is sequential.
- It reads and writes the *world*, an integer that counts the effects so far. So any two effects depend on each other
  as two updates of one variable do, and a loop or branch that has effects carries the world like any other buffer.
- A gradient runs loops and branches a second time, from their old versions, which include the world's. An effect in
  such code is `taped`: it keeps its result under the count, and gives that again instead of happening twice.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir.dtypes import INT64, DType
from polyjit.ir.graph import Node
from polyjit.ir.interface import Term
from polyjit.ir.origin import Kept, Native, Objects, Routine
from polyjit.ir.sizes import Shape
from polyjit.ops.core import primitives
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.tracer import Storage, World, tracer

_TWICE = "`bwd` has an effect, such as `print`, and is itself differentiated; take the effect out of it"


def call(routine: Routine, operands: Sequence[Node], dtype: DType, shape: Shape) -> Node:
    """A `call` node, whose routine runs under the `np.errstate` blocks that are around this point."""
    if modes := tracer().error_modes:
        routine = replace(routine, function=partial(_with_error_modes, modes, routine.function))
    return tracer().emit("call", tuple(operands), dtype, shape, routine=routine)


def _with_error_modes(modes: dict[str, Any], function: Callable[..., object], *args: object) -> object:
    with np.errstate(**modes):
        return function(*args)


def effect(
    name: str,
    function: Callable[..., object],
    operands: Sequence[Array] = (),
    *,
    objects: Sequence[Term] = (),
    dtype: DType = INT64,
    shape: Shape = (),
    raises: tuple[type[BaseException], ...] | None = None,
    by_value: bool = False,
    is_private: bool = False,
) -> Array:
    """Run `function(kept, *objects, *operands)` when the program gets here, and never during capture.

    The operands arrive as ndarrays that are valid only until it returns, and `objects` are evaluated on entry. It gives
    an array of this dtype and shape, or None. Complex numbers and float16 have to be passed as their parts or bits.
    `raises`, `by_value` and `is_private` are those of a `Routine`.
    """
    trace, world = tracer(), _world()
    count, is_taped = trace.version(world), trace.world.taped > 0
    if is_taped and trace.world.depth:
        raise Unsupported(_TWICE)
    needed = Objects(tuple(objects)) if objects else None

    def run(kept: Kept, *args: np.ndarray) -> object:
        return function(kept, *kept[needed], *args[:-1]) if needed else function(kept, *args[:-1])

    def run_once(kept: Kept, *args: np.ndarray) -> object:
        if (key := (world, int(args[-1]))) not in kept:
            kept[key] = None if (result := run(kept, *args)) is None else np.array(result)
        return kept[key]

    routine = Routine(
        name,
        run_once if is_taped else run,
        needed,
        is_effect=True,
        is_private=is_private,
        raises=raises,
        by_value=by_value,
    )
    return _counted(call(routine, [*(operand.read() for operand in operands), count], dtype, shape))


def native(name: str, function: Native, operands: Sequence[Array], dtype: DType, shape: Shape) -> Array:
    """A draw that C makes, without Python. It cannot be taped."""
    assert not tracer().world.taped
    tracer().has_effects = True  # whether the generator is the caller's shows only at the end
    routine = Routine(name, is_effect=True, is_private=True, raises=(), native=function)
    nodes = tuple(operand.read() for operand in operands)
    return _counted(tracer().emit("call", nodes, dtype, shape, routine=routine))


def _counted(node: Node) -> Array:
    """The result of an effect, after which the world is a later one."""
    trace, world = tracer(), _world()
    later = primitives.apply("add", from_node(trace.version(world)), primitives.constant(1, INT64)).read()
    trace.update(world, trace.emit("store", (trace.writable_version(world), later), INT64, ()))
    return from_node(node, scalar=False) if node.shape else primitives.as_scalar(from_node(node, scalar=False))


def _world() -> Storage:
    """Made on first use, in the outermost scope that shares it, so that a program without effects has none."""
    trace, world = tracer(), tracer().world
    if world.storage is None:
        scope, world.storage = trace.scopes[world.depth], Storage(INT64, ())
        scope.versions[world.storage] = start = trace.node("const", (), INT64, (), value=0)
        start.origin.name = "effects"
        scope.nodes.append(start)
    return world.storage


@contextmanager
def taped() -> Iterator[None]:
    """The code inside will be differentiated, so its loops and branches may run again."""
    world = tracer().world
    world.taped += 1
    try:
        yield
    finally:
        world.taped -= 1


@contextmanager
def postponed() -> Iterator[None]:
    """The current scope is the `bwd` of a custom gradient. It runs later, once, so its effects have their own count."""
    trace, outer = tracer(), tracer().world
    trace.world = inner = World(depth=len(trace.scopes) - 1)
    try:
        yield
    finally:
        trace.world = outer
    if inner.storage and outer.taped > 1:
        raise Unsupported(_TWICE)


def cleanups(kept: Kept) -> ExitStack:
    """What has to be undone if the program stops with an exception, such as an open `with` block."""
    stack: ExitStack = kept.setdefault(ExitStack, ExitStack())
    return stack


def on_failure(kept: Kept, key: Hashable) -> list[Callable[[], object]]:
    """A list of actions. Those that are still in it run, in order, if the program stops with an exception."""
    if (on_failure, key) not in kept:
        actions = kept[on_failure, key] = []
        cleanups(kept).callback(lambda: [action() for action in actions])
    found: list[Callable[[], object]] = kept[on_failure, key]
    return found
