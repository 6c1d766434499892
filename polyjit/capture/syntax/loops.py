"""Python's `for` and `while`. A loop stays a loop if it can, and otherwise unrolls."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial

from polyjit.capture.containers import promotion
from polyjit.capture.containers.base import Collection
from polyjit.capture.flow import branches, deferred, rolling
from polyjit.capture.flow.conditions import Truth, negated
from polyjit.capture.flow.effects import Effects
from polyjit.capture.flow.rolling import Course, first_iteration
from polyjit.capture.flow.slots import unchanged
from polyjit.capture.state import HALTED, LEAVING, NOTHING, RETURNED, Frame, Restart, State
from polyjit.capture.syntax import analysis
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.syntax.generators import Generator
from polyjit.capture.values import sequences
from polyjit.capture.values.containers import as_iterable
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.series import SHORT_LOOP
from polyjit.errors import Unsupported
from polyjit.ir.graph import walk
from polyjit.ir.sizes import Size
from polyjit.ops.core.array import MAX_UNROLLED
from polyjit.ops.core.conversion import Range
from polyjit.ops.core.tracer import Aliased, TooLong, facts, tracer

MAX_COPIES = 32  # of a body, by the short loops around it
# A loop that is unrolled only because it could not stay one is refused past this many iterations and operations both.
# A deep model's layers are within that, and a simulation's time steps, which would take minutes to compile, are not.
MAX_STEPS, MAX_OPERATIONS = 48, 2000
MAX_REGION_STEPS, MAX_REGION_OPERATIONS = 8, 500
# Without `strict`, any loop is refused past this many unrolled iterations, its inner loops' too, and operations both.
# Python then runs its header around a compiled body, which takes seconds to compile where the copies take minutes.
MAX_BULK, MAX_REGION_BULK = (256, 8000), (32, 2000)
MAX_COPIED = 1500  # operations in all copies of a short loop's body, if that has loops of its own and so cannot fuse
ROLLED = "<rolled>"  # with a short loop: it has more
SAMPLED_STEPS = 3  # from which the length of such a loop is foreseen, so that the refusal is quick
MAX_RESHAPINGS = 32  # iterations, after which a loop that changes a shape stays a loop if it can
MAX_STEERED = 4  # the same if it has branches on data, which multiply the shapes that a variable may have
MAX_BRANCHES = 256  # on data, in such a loop. The paths that its values can take multiply with each.


def run_for(interpreter: BlockRunner, node: ast.For) -> None:
    with own_ends(interpreter.frame):
        _run_on_each_path(interpreter, node, interpreter.visit(node.iter))


def _run_on_each_path(interpreter: BlockRunner, node: ast.For, iterable: Value) -> None:
    """Data may decide which object is walked, as in `cells.get(key, [])`."""
    if (split := deferred.undecided(iterable)) is None:
        return _run_for(interpreter, node, deferred.resolve(iterable))

    def run_side(holds: bool) -> None:
        with own_ends(interpreter.frame):
            _run_on_each_path(interpreter, node, deferred.narrow(iterable, split.test, holds))

    branches.follow(interpreter.frame, split, run_side)
    return None


@contextmanager
def own_ends(frame: Frame) -> Iterator[None]:
    """What an iterable asks to be told at the end of its loop is kept apart from that of the loop around it."""
    outer, frame.state.loop_ends = frame.state.loop_ends, []
    try:
        yield
    finally:
        frame.state.loop_ends = outer


def _run_for(interpreter: BlockRunner, node: ast.For, iterable: Value) -> None:
    frame, state = interpreter.frame, interpreter.frame.state
    if isinstance(iterable, Generator) and iterable.run_loop(interpreter, node):
        return None
    if isinstance(iterable, sequences.Grid) and not node.orelse and not analysis.breaks_out(node.body):
        return _run_nest(interpreter, node, iterable)

    def iteration(item: Value) -> Truth:
        interpreter.assign(node.target, item)
        return _run_body(interpreter, node)

    promotion.before_walk(iterable)
    if isinstance(iterable, Collection) and node not in state.choices.unrolled:
        course = iterable._course(iteration)
        if course.stop != 0 and course.entered is not False:
            _roll(frame, node, course, can_unroll=course.stop is not None and facts().known(course.stop))
    elif (items := None if node in state.choices.unrolled else sequences.indexed(iterable)) is None:
        may_leave = analysis.breaks_out(node.body) or any(isinstance(part, ast.Return) for part in ast.walk(node))
        length = len(iterable) if isinstance(iterable, Range | range) and not may_leave else 0
        _unroll(frame, node, _items(frame, iterable), iteration, length)
    elif (count := items.length.constant) is not None and _is_short(state, node, count):
        _unroll_short(frame, node, items, iteration, count)
    else:
        course = Course(lambda index: iteration(items.item(index)), items.start, items.stop)
        _roll(frame, node, course, can_unroll=facts().known(items.length))
    for end in dict.fromkeys(state.loop_ends):
        end(frame.flag(LEAVING))
    return _finish(interpreter, node)


def _is_short(state: State, node: ast.For, count: int) -> bool:
    if count > 1 and (node, ROLLED) in state.choices.conservative:
        return False
    return count <= min(SHORT_LOOP, MAX_COPIES // state.copies)


def _unroll_short(
    frame: Frame, node: ast.For, items: Iterable[Value], iteration: Callable[[Value], Truth], count: int
) -> None:
    state = frame.state

    def copy(item: Value) -> None:
        nodes, before = tracer().scopes[-1].nodes, tracer().operations
        first = len(nodes)
        iteration(item)
        is_bulky = count > 1 and (tracer().operations - before) * count > MAX_COPIED
        if is_bulky and any(inner.op == "loop" for inner in walk(nodes[first:])):
            state.choices.backtrack([(node, ROLLED)])

    outer, state.copies = state.copies, state.copies * max(count, 1)
    try:
        _unroll(frame, node, items, copy)
    finally:
        state.copies = outer


def _items(frame: Frame, iterable: Value) -> Iterator[Value]:
    """After a `break` on data Python may ask for no more items, so asking for them must make no difference."""
    iterator = iter(as_iterable(iterable))
    while True:
        if frame.variables[LEAVING] is False:
            item = _next_item(frame, iterator, iterable)
        else:
            effects = Effects()
            with unchanged(frame):
                item = _next_item(frame, iterator, iterable)
            if effects.written() or effects.errors():
                raise Unsupported(
                    "a loop that ends on data takes its items from code that writes or may raise; "
                    "move that code into the loop's body"
                )
        if item is NOTHING:
            return
        yield item


def _next_item(frame: Frame, iterator: Iterator[Value], iterable: Value) -> Value:
    try:
        return next(iterator, NOTHING)
    except RuntimeError:  # the body has changed its size, which a container in buffers reports on the right paths
        frame.state.promote(iterable)
        raise


def _run_nest(interpreter: BlockRunner, node: ast.For, grid: sequences.Grid) -> None:
    """A loop for each axis. The innermost assigns the item, so an empty grid assigns nothing."""
    frame = interpreter.frame
    nest, axes, item = _as_nest(node, len(grid.axes))
    hidden = {**dict(zip(axes, grid.take(), strict=True)), item: grid.item}
    names = [*hidden, *map(_index_of, axes)]
    frame.local_names = frame.local_names.union(names)
    frame.variables.update(hidden)
    try:
        run_for(interpreter, nest)
    finally:
        for name in names:
            frame.variables.pop(name, None)


def _index_of(axis: str) -> str:
    return f"<{axis}>"


@lru_cache(maxsize=1024)
def _as_nest(node: ast.For, depth: int) -> tuple[ast.For, list[str], str]:
    """The nest, and the hidden variables that hold its axes and the function from its indices to an item."""
    place = f"{node.lineno}:{node.col_offset}"
    axes, item = [f"<{'ijkl'[axis % 4]} {axis} {place}>" for axis in range(depth)], f"<item {place}>"
    indices: list[ast.expr] = [ast.Name(_index_of(axis), ast.Load()) for axis in axes]
    body = [ast.Assign([node.target], ast.Call(ast.Name(item, ast.Load()), indices, [])), *node.body]
    for axis in reversed(axes):
        nest = ast.For(ast.Name(_index_of(axis), ast.Store()), ast.Name(axis, ast.Load()), body, [])
        body = [nest]
    return ast.fix_missing_locations(ast.copy_location(nest, node)), axes, item


def run_while(interpreter: BlockRunner, node: ast.While) -> None:
    frame = interpreter.frame

    def iteration(_: Size) -> Truth:
        # The test comes first, and then at the end of each iteration, so that the body is no branch.
        return branches.both(frame, _run_body(interpreter, node), partial(interpreter.condition, node.test))

    def while_true() -> Iterator[None]:
        while frame.variables[LEAVING] is not True and (holds := interpreter.condition(node.test)) is not False:
            if holds is not True or frame.variables[LEAVING] is not False:
                frame.state.choices.try_resizing(node, frame.state.choices.unrolled[node])
                raise frame.state.choices.unrolled[node]  # it ends on data, so what kept it from rolling stands
            yield None

    if node in frame.state.choices.unrolled:
        _unroll(frame, node, while_true(), lambda _: _run_body(interpreter, node))
    elif (entered := interpreter.condition(node.test)) is not False:
        _roll(frame, node, Course(iteration, entered=entered), can_unroll=entered is True)
        if isinstance(node.test, ast.Constant) and not analysis.breaks_out(node.body):
            frame.variables[RETURNED] = True  # there is no other way out
    _finish(interpreter, node)


def _run_body(interpreter: BlockRunner, node: ast.For | ast.While) -> Truth:
    """Run one iteration, and tell whether another may follow."""
    frame = interpreter.frame
    interpreter.run(node.body)
    frame.variables[HALTED] = False
    return negated(frame.flag(LEAVING))


def _finish(interpreter: BlockRunner, node: ast.For | ast.While) -> None:
    variables = interpreter.frame.variables
    left, returned = interpreter.frame.flag(LEAVING), variables[RETURNED]
    variables.update({HALTED: returned, LEAVING: returned})
    if node.orelse:
        branches.unless(interpreter.frame, left, partial(interpreter.run, node.orelse))


def _unroll(
    frame: Frame, node: ast.AST, items: Iterable[Value], iteration: Callable[[Value], object], length: int = 0
) -> None:
    """`length` is the number of iterations, if that is known."""
    state, nodes = frame.state, tracer().scopes[-1].nodes
    first_node, first_branch = len(nodes), state.branches
    in_region = state.choices.is_region
    most_steps, most_operations = (
        (MAX_REGION_STEPS, MAX_REGION_OPERATIONS) if in_region else (MAX_STEPS, MAX_OPERATIONS)
    )
    # An attempt with plain containers, after one with buffers was refused, seldom does better by unrolling much.
    most_bulk = MAX_REGION_BULK if in_region or state.choices.reasons else MAX_BULK
    first_bulk = state.iterations, tracer().operations
    for count, item in enumerate(items):
        state.iterations += 1
        bulk = state.iterations - first_bulk[0], tracer().operations - first_bulk[1]
        is_bulky = not state.choices.is_strict and all(map(operator.gt, bulk, most_bulk))
        operations, last = len(nodes) - first_node, max(count, length - 1) if count >= SAMPLED_STEPS else count
        is_long = last >= most_steps and operations * last > most_operations * count
        if count == MAX_RESHAPINGS or is_long or (count == MAX_STEERED and state.branches > first_branch):
            state.choices.try_resizing(node, state.choices.unrolled.get(node))
        is_tangled = state.branches - first_branch > MAX_BRANCHES
        if count == MAX_UNROLLED or is_bulky or (node in state.choices.unrolled and (is_long or is_tangled)):
            limit = count if is_bulky else max(count, most_steps)
            raise TooLong(
                f"this loop cannot stay a loop, and is too long to unroll past {limit} iterations; "
                "loop over a `range` or an array, and keep types and shapes the same"
            )
        branches.unless(frame, frame.flag(LEAVING), partial(iteration, item))
        if frame.variables[LEAVING] is True:
            break


def capture(frame: Frame, node: ast.For | ast.While, course: Course) -> None:
    """Capture a loop as a loop, with no second choice."""
    rolling.capture(frame, rolling.Variables(node, *analysis.loop_names(node), analysis.index_name(node)), course)


def _roll(frame: Frame, node: ast.For | ast.While, course: Course, *, can_unroll: bool) -> None:
    choices = frame.state.choices
    try:
        if first_iteration(node) in choices.conservative:
            branches.choose(frame, course.surely_runs() or _may_run(course), partial(_peel, frame, node, course))
        else:
            capture(frame, node, course)
    except Unsupported as error:
        if isinstance(error, Aliased):
            choices.backtrack(error.sites)
        if not can_unroll:
            choices.try_resizing(node, error)
            raise
        error.where = error.where or tracer().where
        choices.unrolled[node] = error
        raise Restart from None


def _may_run(course: Course) -> Truth:
    """For a loop that does not surely run. If its length is known on entry, then it surely does not."""
    return course.runs() if course.stop is None or not facts().known(course.stop - course.start) else False


def _peel(frame: Frame, node: ast.For | ast.While, course: Course) -> None:
    """Capture the first iteration by itself, because its values are not like those of the others."""
    proceed = course.iteration(course.start)
    rest = replace(course, entered=proceed) if course.stop is None else replace(course, start=course.start + 1)
    if proceed is not False:
        branches.unless(frame, frame.flag(LEAVING), partial(capture, frame, node, rest))
