"""Captures a loop as a loop: its body once, with a symbol for its index.

The body is captured again whenever it shows that a guess about the variables was wrong. Nothing is emitted until
the guesses hold.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from polyjit.capture.flow import aggregates, branches, cells, conditions, deferred, kinds, reachable, varying
from polyjit.capture.flow.carried import Plan, entry_value
from polyjit.capture.flow.carrier import Carrier
from polyjit.capture.flow.cells import FLAG, ScalarCell
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.deferred import UNBOUND, Stored, Unusable, resolve
from polyjit.capture.flow.heap import heap
from polyjit.capture.flow.kinds import Fixed, Type, UnionType
from polyjit.capture.flow.merging import Ending, Merger
from polyjit.capture.flow.slots import Changed, Slots, unchanged
from polyjit.capture.state import (
    IDENTITY,
    LEAVING,
    NOTHING,
    RESULT,
    RETURNED,
    RUNNING,
    Choices,
    Frame,
    OpenLoop,
    Restart,
    current,
)
from polyjit.capture.values.containers import sequence_form
from polyjit.capture.values.protocol import Movable, Value
from polyjit.capture.values.series import Series
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.ops.core.control import ENDLESS
from polyjit.ops.core.number_types import MixedType
from polyjit.ops.core.scalars import PyBool, python_int, refuse_wrapping_bound, to_array, truth
from polyjit.ops.core.tracer import Scope, facts, tracer

MAX_ATTEMPTS = 16


@dataclass(frozen=True)
class Course:
    """The iterations of a loop. `iteration` runs the one with an index, and tells whether another may follow."""

    iteration: Callable[[Size], Truth]
    start: Size = ZERO
    stop: Size | None = None
    entered: Truth = True  # of a loop with no stop

    def runs(self) -> Truth:
        return self.entered if self.stop is None else conditions.nonnegative(self.stop - self.start - 1)

    def surely_runs(self) -> bool:
        """Whether it has an iteration. For `range(n)` this guards `n > 0`, so `n == 0` gets a variant of its own."""
        return self.entered is True if self.stop is None else facts().always_at_least(self.stop, self.start + 1)


@dataclass(frozen=True)
class Variables:
    """What a loop's source says of its variables."""

    node: ast.For | ast.While
    assigned: list[str]
    exposed: set[str]  # the names that an iteration may read before it has assigned them
    index_name: str


def first_iteration(node: ast.AST) -> Hashable:
    """The site that stands for a loop's first iteration. If conservative, that one is captured by itself."""
    return node, "<first>"


class _Learnt(Exception):
    """The body was captured on a guess that has turned out wrong."""


class _Dropped(Unusable):
    """A variable that the loop did not keep, because nothing seemed to read it."""

    def __init__(self, choices: Choices, loop: ast.AST, name: str) -> None:
        super().__init__(f"`{name}` is read where a loop may not have assigned it")
        self._choices, self._site = choices, (loop, name)

    def get(self) -> Value:
        if self._site not in self._choices.kept:
            self._choices.kept.add(self._site)
            raise Restart
        self._choices.backtrack([self._site])  # not only its last value, then, but each
        return super().get()


def capture(frame: Frame, text: Variables, course: Course) -> None:
    slots = Slots(frame)
    variables = frame.variables

    def iteration(index: Size) -> Truth:
        proceed = slots.inside(course.iteration, index)
        if slots.names and variables[RETURNED] is not False:
            # An iteration that returns does not fill the loop's cells, so the slots leave beside its result.
            leaving = [variables[name] for name in (RESULT, *slots.names)]
            variables[RESULT] = deferred.pack(sequence_form(tuple, len(leaving)), leaving)
        return proceed

    def loop() -> None:
        try:
            items = aggregates.Aggregates(frame, text.node, [*text.assigned, *slots.names])
        except aggregates.NotAlike:
            frame.state.choices.backtrack([first_iteration(text.node)])  # that may give it its items
            raise
        whole = replace(course, iteration=partial(items.inside, iteration))
        _Loop(frame, text, whole, slots.names + items.names).capture()
        items.finish()
        if slots.names and variables[RETURNED] is not False:
            parts = deferred.unpack(variables[RESULT])
            assert parts is not None
            variables[RESULT], *left = parts[1]
            returning = partial(variables.update, zip(slots.names, left, strict=True))
            branches.fork(frame, frame.flag(RETURNED), returning, lambda: None)

    slots.around(loop)
    if reachable.holds_closure(frame.variables[RESULT]):
        raise Unsupported(
            "a loop returns a function that can see its variables; use `break`, and define the function after the loop"
        )


class _Loop:
    def __init__(self, frame: Frame, text: Variables, course: Course, hidden: list[str]) -> None:
        node, assigned, exposed = text.node, text.assigned, text.exposed
        self._frame, self._node, self._course, self._index_name = frame, node, course, text.index_name
        self._choices = frame.state.choices
        self._before, self._where, self._depth = dict(frame.variables), tracer().where, len(tracer().scopes)
        by_closures = [name for name in sorted(frame.local_names) if (node, name) in self._choices.conservative]
        names = [name for name in dict.fromkeys(assigned + by_closures) if name in frame.local_names] + hidden
        self._dropped = {name: _Dropped(self._choices, node, name) for name in names}
        carried = [name for name in names if name in hidden or self._is_carried(name, name in exposed)]
        initial = {name: entry_value(_usable(self._before.get(name, UNBOUND))) for name in carried}
        self._plan = Plan(initial, self._choices.periods.get(node, 1))
        self._plan.types |= varying.types_on_entry(initial)
        self._needed = [name for name in names if name in carried or (node, name) in self._choices.kept]

    def _is_carried(self, name: str, exposed: bool) -> bool:
        """Whether the value at the start of an iteration matters. Otherwise at most the last one does."""
        value, site = self._before.get(name, UNBOUND), (self._node, name)
        if site in self._choices.conservative or (exposed and value is not UNBOUND and not isinstance(value, Unusable)):
            return True
        return site in self._choices.kept and not self._course.surely_runs()

    def capture(self) -> None:
        usable = [storage for scope in tracer().scopes for storage in scope.versions if not storage.stale]
        checks = tracer().checks
        for count in range(MAX_ATTEMPTS):
            try:
                return self._attempt()
            except _Learnt:
                self._restore()
                for storage in usable:
                    storage.stale = frozenset()  # the writes that invalidated it were never emitted
            except branches.ERRORS_OF_A_PATH + branches.ERRORS_OF_TYPE as error:
                # A handler would go on from what the iteration did before the error, and that is not emitted.
                # Nor are its effects, its stores to objects, the values of an exception that the user raises, or the
                # checks that would raise another error first.
                shows_body = self._frame.state.open_tries or tracer().world.storage or getattr(error, "check", None)
                shows_body = shows_body or tracer().checks > checks
                is_certain = self._frame.state.is_probing or (count == 0 and not (shows_body or heap().is_used))
                if is_certain and not isinstance(error, branches.ERRORS_OF_TYPE):
                    return self._fail_if_entered(error)
                self._peel()
                raise Unsupported(f"the body of a loop raises {error!r}") from error
            except Unsupported as error:
                # The first iteration may be the one that replaces a `None`, or gives an object its attributes.
                has_grown = isinstance(error, Changed) and not error.replaced
                if has_grown or any(value is None for value in self._plan.initial.values()):
                    self._peel()
                raise
        raise Unsupported(
            "the type of a variable keeps changing from one iteration to the next; "
            "give it its final type before the loop"
        )

    def _peel(self) -> None:
        self._choices.backtrack([first_iteration(self._node)])

    def _restore(self) -> None:
        self._frame.reset(self._before)
        tracer().where = self._where

    def _fail_if_entered(self, error: Exception) -> None:
        where = tracer().where

        def fail() -> None:
            tracer().where = where
            raise error

        self._restore()
        branches.choose(self._frame, self._course.surely_runs() or self._course.runs(), fail)

    def _attempt(self) -> None:
        course, period = self._course, self._plan.period
        trips = None if course.stop is None else course.stop - course.start
        if trips is not None and period > 1:
            refuse_wrapping_bound(trips + period - 1)
        start, stop = (course.start, course.stop) if period == 1 else (ZERO, trips and sizes.ceil_div(trips, period))
        symbol = Symbol(self._index_name, start, ENDLESS if stop is None else stop - 1)
        had_own_order, forks = tracer().has_own_order, self._frame.state.forks
        containers = heap().count_of_containers
        carrier = Carrier(self._plan, self._choices, first_iteration(self._node), self._node)
        loop = OpenLoop(self._node, symbol, self._depth, carrier.memories)
        with tracer().inside(Scope(), () if trips is None else (trips - 1,)) as body, self._frame.state.looping(loop):
            with self._counting_steps(symbol):
                proceed = self._iterate(carrier, symbol, 0)
            condition = None if proceed is True else to_array(proceed, BOOL).read()
        if tracer().has_own_order != had_own_order:
            raise _Learnt  # a reshape earlier in the body sees that array in the next iteration
        if heap().count_of_containers != containers:
            raise _Learnt  # an error earlier in the body must save what the iterations before it did to this one
        if self._frame.state.forks > forks and any(map(self._plan.settles, self._plan.types)):
            self._peel()  # only the first iteration may need that branch on the class of a number
        self._find_stop(Ending(self._frame, body, index=symbol), symbol, proceed)

        merger = Merger(self._choices, first_iteration(self._node))
        flags, result = self._keep_jumps(body, symbol, merger)
        carrier.fill(body)
        bounds = (start,) if stop is None else (start, stop)
        conditions.emit_if(course.entered, partial(tracer().emit_loop, body, symbol, bounds, condition))
        done = None if trips is None or proceed is not True else sizes.maximum(trips, 0)
        values = carrier.last_values(done, course.runs(), self._frame.variables[RESULT])
        merger.finish()
        for end in loop.ends:
            end(carrier.aliases)
        self._restore()
        self._frame.variables.update(self._dropped | values | {RESULT: result})
        self._frame.variables.update({name: resolve(flag) for name, flag in flags.items()})

    @contextmanager
    def _counting_steps(self, counter: Symbol) -> Iterator[None]:
        effort = self._frame.state.effort
        before = effort.steps
        try:
            yield
            if effort.steps > before and not getattr(self._node, "is_built_in", False):
                effort.loops[counter] = effort.steps - before
        finally:
            effort.steps = before

    def _iterate(self, carrier: Carrier, symbol: Symbol, turn: int) -> Truth:
        """Capture the iterations from this turn of the arrays to the last, and tell whether the loop goes on."""
        course, period, frame = self._course, self._plan.period, self._frame
        index = size(symbol) if period == 1 else course.start + period * size(symbol) + turn
        start = carrier.start_values(index - course.start, turn)
        frame.reset(self._before | self._dropped | start)
        with unchanged(frame):
            proceed = course.iteration(index)
        tracer().where = self._where
        self._check_other_variables()
        final = {name: _usable(frame.variables.get(name, UNBOUND)) for name in self._needed}
        self._learn(symbol, turn, start, final)
        carrier.commit(final, turn, frame.flag(RETURNED))
        frame.reset(self._before | {name: frame.variables[name] for name in RUNNING})
        if turn + 1 == period:
            return proceed
        remains = True if course.stop is None else conditions.nonnegative(course.stop - index - 2)
        goes_on = branches.both(frame, proceed, lambda: remains)
        later = partial(self._iterate, carrier, symbol, turn + 1)
        return truth(resolve(branches.fork(frame, goes_on, later, lambda: proceed)))

    def _check_other_variables(self) -> None:
        """A closure may have assigned a variable that the loop's own text does not."""
        for name, value in self._frame.variables.items():
            unexpected = name not in self._dropped and name not in RUNNING
            if unexpected and value is not NOTHING and value is not self._before.get(name, UNBOUND):
                self._choices.backtrack([(self._node, name)])
                raise Unsupported(
                    f"`{name}` changes in a loop that does not assign it; have the helper return the new value"
                )

    def _learn(self, symbol: Symbol, turn: int, start: dict[str, Value], final: dict[str, Value]) -> None:
        plan = self._plan
        endings = [Ending(self._frame, scope, index=symbol) for scope in tracer().scopes[self._depth :]]

        def is_invariant(value: Size) -> bool:
            return all(ending.outlives(python_int(value)) for ending in endings)

        learnt = plan.learn_moves(final, turn)
        in_cells = {name: value for name, value in final.items() if name not in plan.sources and value is not NOTHING}
        for name, value in in_cells.items():
            _promote_together([*deferred.alternatives(plan.initial.get(name)), *deferred.alternatives(value)])
        for name, value in in_cells.items() if IDENTITY in self._choices.conservative else ():
            arrays = [array for array in cells.arrays_in(value) if array.storage.external]
            plan.keep_identity(name, [array for array in arrays if all(ending.outlives(array) for ending in endings)])
        resized = varying.types_of(plan, in_cells, endings, any_change=self._node in self._choices.resizing)
        learnt |= any(kind != plan.types.get(name) for name, kind in resized.items())
        plan.types |= resized
        for name, value in in_cells.items():
            if name not in resized:
                first = tracer().recall(start[name]) if isinstance(start.get(name), Stored) else start.get(name)
                learnt |= plan.learn_step(name, first, value, is_invariant)
                learnt |= self._learn_type(name, plan.type_of(name, value), endings)
        if learnt:
            raise _Learnt

    def _learn_type(self, name: str, kind: Type, endings: list[Ending]) -> bool:
        plan = self._plan
        if not plan.learn_type(name, kind):
            return False
        parts = kinds.parts(plan.types[name])
        if isinstance(kind, kinds.ContainerType) and not all(ending.can_allocate(kind) for ending in endings):
            self._choices.backtrack([aggregates.site(self._node, name)])
        if any(map(_has_unlike_options, parts)) and plan.initial.get(name, UNBOUND) is not UNBOUND:
            self._peel()  # the first value may be the odd one out
        plan.check_arrays(name)
        fixed = [part.value for part in parts if isinstance(part, Fixed)]
        if not all(ending.can_allocate(kind) and ending.outlives(fixed) for ending in endings):
            if any(value is UNBOUND for value in deferred.alternatives(plan.initial.get(name))):
                self._peel()  # an array can change its length once it has a first value
            raise Unsupported(
                f"the shape or the meaning of `{name}` changes from one iteration to the next; "
                "allocate it before the loop, and assign with `[...] =`"
            )
        return True

    def _find_stop(self, body: Ending, symbol: Symbol, proceed: Truth) -> None:
        """`while i < n`, where `i` steps, is a counted loop."""
        course, claim = self._course, proceed.nonnegative if isinstance(proceed, PyBool) else None
        if course.stop is not None or claim is None or self._frame.variables[LEAVING] is not False:
            return
        slope = claim.slope(symbol) if self._plan.period == 1 else None
        if slope is None or (slope.constant or 0) >= 0:
            return
        first = facts().normal(claim - slope * symbol - slope)  # as it would be before the first iteration
        if not body.outlives(python_int(first)):
            return
        tested = first in map(facts().normal, conditions.claims(course.entered, True))
        if tested or (course.entered is True and facts().always_at_least(first, 0)):
            self._course = Course(partial(_regardless, course.iteration), ZERO, first // -slope + 1)
            raise _Learnt

    def _keep_jumps(self, body: Scope, symbol: Symbol, merger: Merger) -> tuple[dict[str, Stored], Value]:
        """Whether the loop was left by `break` or `return`, and the value that it returned."""
        variables, flags = self._frame.variables, {}
        for name in (LEAVING, RETURNED):
            if variables[name] is not False:
                cell = ScalarCell(FLAG, name.strip("<>"))
                cell.put(False)
                Ending(self._frame, body).put(cell, variables[name])
                flags[name] = cell.load()
        returning = Ending(self._frame, body, index=symbol, only_if=self._frame.flag(RETURNED))
        return flags, merger.export(returning, variables[RESULT], "result")


def _promote_together(values: list[Value]) -> None:
    """The plain containers of one variable go in buffers if another of its values is, or their lengths differ.

    So do several sets, as a set cannot be taken apart into items that a cell would hold.
    """
    has_several_sets = len({id(value) for value in values if type(value) is set}) > 1
    lengths = {len(value) for value in values if type(value) is list or type(value) is dict or type(value) is set}
    has_any_length = any(isinstance(x, Movable) or (isinstance(x, Series) and x._made_at) for x in values)
    if has_any_length or has_several_sets or (len(lengths) > 1 and not cells.arrays_in(values)):
        current().prefer_promoted(*values)
    elif len(lengths) > 1:
        current().promote_at_last(*values)


def _has_unlike_options(kind: Type) -> bool:
    """Whether the body would compute with a value in several ways. Python's 0.0 beside a float32 is not such a one."""
    if isinstance(kind, MixedType):
        return not any(
            all(option.gives_way_to(dtype) for option in kind.options) for dtype in (o.dtype for o in kind.options)
        )
    return isinstance(kind, UnionType)


def _regardless(iteration: Callable[[Size], Truth], index: Size) -> Truth:
    iteration(index)
    return True


def _usable(value: Value) -> Value:
    """Ask for a variable that an earlier or inner loop has dropped."""
    return resolve(value) if isinstance(value, Unusable) else value
