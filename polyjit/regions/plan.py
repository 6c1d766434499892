"""One function's driver, and the tables that it consults. They follow from the partition, which refusals refine."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

from polyjit.capture.syntax import source
from polyjit.errors import LateRefusal, Unavailable, Unsupported, WouldRaise, statements_of
from polyjit.regions import benefit, callees, driver, extraction, loops, operands, sequences, trees
from polyjit.regions.callees import Callee
from polyjit.regions.context import MAX_BISECTIONS, Context
from polyjit.regions.driver import PASSED, Cells, Driver
from polyjit.regions.extraction import Extract, Resumption
from polyjit.regions.liveness import Liveness, Names
from polyjit.regions.loops import Loop
from polyjit.regions.outline import LOOPS, Outline, SourceStatement, walk
from polyjit.regions.partition import Partition, Run
from polyjit.regions.parts import Part, clock
from polyjit.regions.region import TOO_LITTLE, Region, Unprofitable, Unstable, is_bound
from polyjit.regions.sequences import Resumable
from polyjit.regions.side_exits import ExitFinder, SideExits
from polyjit.regions.sites import Site, Task
from polyjit.text import words

# While nothing in a function is compiled, its driver runs for the first few calls, and then for one in so many.
FIRST_CALLS, SAMPLING = 16, 61
IDLE = "nothing in it pays for a call of compiled code"

MAX_LINES = 2_000  # a longer function would take a minute to split, as each try captures much of it again


def plan_for(function: FunctionType, context: Context, caller: Caller | None) -> Plan | None:
    """None for a function that stays as it is."""
    code, outer = function.__code__, caller
    while outer:
        if outer.plan.outline.code is code:  # a recursion
            return outer.plan
        outer = outer.plan.caller
    if not context.is_users(code.co_filename) or source.count_lines(code) > MAX_LINES:
        return None
    if not (definition := source.definition_of(code, function.__globals__)):
        return None
    try:
        outline = Outline(definition, code)
        return None if outline.lists_its_variables() else Plan(outline, function.__globals__, context, caller)
    except (RecursionError, SyntaxError):  # a driver nests deeper than the function, and Python has limits on that
        return None


class Caller:
    """The statement from which a function is called."""

    def __init__(self, plan: Plan, statement: SourceStatement, call: ast.Call) -> None:
        comprehensions = (
            node for part in statement.header for node in ast.walk(part) if isinstance(node, trees.COMPREHENSIONS)
        )
        self.plan, self.statement = plan, statement
        self.is_repeated = plan.repeats(statement) or any(call in ast.walk(node) for node in comprehensions)


class Plan:
    def __init__(self, outline: Outline, namespace: dict[str, Any], context: Context, caller: Caller | None) -> None:
        self.outline, self.caller, self.has_compiled = outline, caller, False
        self._namespace, self._context = namespace, context
        self._names, self._live = driver.cell_names(outline), Liveness(outline, outline.body)
        # One without loops is likely to be called from somebody else's.
        self._is_repeated = (
            caller.is_repeated if caller else not any(isinstance(s.node, LOOPS) for s in outline.statements)
        )

        numerical = {name for name in trees.reads([s.node for s in outline.body]) if self._is_numerical(name)}
        simple = (statement for statement in outline.statements if not statement.blocks)
        found = {statement: operands.operands_of(statement.node, numerical) for statement in simple}
        found = {statement: each for statement, each in found.items() if outline.texts.isdisjoint(trees.reads(each))}
        self._partition = Partition(outline, dict(found))
        for statement in filter(self._live.deletes_a_live_variable, outline.statements):
            self._partition.leave_to_python(statement, "it deletes a variable")
        self._calls = {
            call: statement
            for statement in outline.statements
            for call in trees.calls(statement.header)
            if trees.root(call.func) not in numerical
        }
        self._places = {call: place for place, call in enumerate(self._calls)}
        self._callees = {call: self._callee(statement, call) for call, statement in self._calls.items()}
        self._wrapped_calls: dict[ast.Call, int] = {}  # those that have led to a jitted function

        self._statement_parts: dict[int, Part] = {}
        self._tasks: dict[Hashable, tuple[SourceStatement, Task]] = {}
        self._loops: dict[SourceStatement, Loop] = {}
        self._sites: list[Site | None] = [None] * outline.size
        self._loop_table: list[Callable[..., object]] = [loops.never_watched] * outline.size
        self._callee_table: list[Callable[[Any], Any]] = [callees.unchanged] * len(self._calls)
        tables = (self._callee_table, clock, sequences.lazily, self._loop_table, self._sites)
        self._tables = dict(zip(driver.TABLES, tables, strict=True))
        self._driver = Driver(driver.driver(outline, self._places, found), self._tables)
        resuming = cache(lambda: Driver(driver.driver(outline, self._places, found, resumes=True), self._tables))
        self._exits = ExitFinder(self._partition, self._live, self._finder_of, resuming)
        self._bare: Driver | None = None
        self._requests = 0
        self.idle = self._part(outline.statements, IDLE)
        self._refresh()

    # Calls

    def stand_in(self, function: FunctionType) -> FunctionType:
        """What to call in place of a function with this code."""
        if function.__globals__ is not self._namespace:
            return function
        return self.watched(function) if self.is_due() else self.unwatched(function)

    def is_due(self, *, rarely: bool = False) -> bool:
        """Whether the next call should run in the driver."""
        if self.has_compiled:
            return True
        self._requests = count = self._requests + 1
        if rarely:
            return count.bit_count() == 1 and count.bit_length() % 2 == 1  # a power of four
        if count > FIRST_CALLS:
            return count % SAMPLING == 0
        # Even unwatched, a long loop is somewhat slower in a driver.
        return not any(loop.unwatched.calls for loop in list(self._loops.values()))

    def watched(self, function: FunctionType) -> FunctionType:
        return self._driver.like(function)

    def unwatched(self, function: FunctionType) -> FunctionType:
        self.idle.calls += 1
        return self._bare.like(function) if self._bare else function

    def _callee(self, statement: SourceStatement, call: ast.Call) -> Callee:
        def planned(function: FunctionType) -> Plan | None:
            return plan_for(function, self._context, Caller(self, statement, call))

        return Callee(planned, partial(self._keep_redirecting, call), self._refresh)

    def _finder_of(self, call: ast.Call) -> ExitFinder | None:
        """Of the one function that a call has led to, unless that is a recursion."""
        match [plan for _, plan in self._callees[call].plans.values()] if call in self._callees else []:
            case [Plan(caller=Caller() as caller) as plan] if caller.plan is self:
                return plan._exits
        return None

    def _keep_redirecting(self, call: ast.Call) -> None:
        """A call that leads to a jitted function skips our frames even when nothing is watched, or recursion would
        reach a third of its depth."""
        if call not in self._wrapped_calls:
            self._wrapped_calls[call] = self._places[call]
            self._bare = Driver(driver.bare_driver(self.outline, self._wrapped_calls), self._tables)

    def _is_numerical(self, name: str) -> bool:
        """Whether this is a built-in, or a global that is NumPy or `math`."""
        if name in self.outline.variables:
            return False
        if name not in self._namespace:
            return hasattr(builtins, name)
        value = self._namespace[name]
        return isinstance(value, ModuleType) and value.__name__.partition(".")[0] in ("numpy", "math")

    def repeats(self, statement: SourceStatement) -> bool:
        """Whether Python may get here very often. In a loop with side exits, it seldom does."""
        around = [outer for outer in statement.ancestors() if isinstance(outer.node, LOOPS)]
        if any(outer in self._loops and self._loops[outer].has_side_exits for outer in around):
            return False
        return self._is_repeated or bool(around)

    def _is_guarded(self, statement: SourceStatement) -> bool:
        """Whether the user's code may catch an exception or a warning from here."""
        inside = any(isinstance(outer.node, ast.Try | ast.TryStar | ast.With) for outer in statement.ancestors())
        return inside or bool(self.caller and self.caller.plan._is_guarded(self.caller.statement))

    # The tables

    def _refresh(self) -> None:
        self._divide(self.outline.body)
        for call, statement in self._calls.items():
            is_python = not self._partition.is_clean(statement)
            self._callee_table[self._places[call]] = self._callees[call] if is_python else callees.unchanged
        if self.caller:
            self.caller.plan._refresh()  # its loops may have exits in here

    def _divide(self, block: list[SourceStatement]) -> None:
        runs = {run.first: run for run in self._partition.runs(block)}
        for statement in block:
            run, site = runs.get(statement), self._sites[statement.number]
            if self._partition.is_clean(statement):
                self._statement_parts.pop(statement.number, None)
            else:
                self._leave(statement)
            if site is None and (run or not self._partition.is_clean(statement)):
                site = self._sites[statement.number] = Site(statement.number, self._statement_parts)
            if site:
                site.task = self._task(run) if run else None

    def _leave(self, statement: SourceStatement) -> None:
        """Set up a statement whose header runs in Python."""
        if not (part := self._statement_parts.get(statement.number)):
            part = self._statement_parts[statement.number] = self._part([statement], "")
        inner = next((s for s in walk([statement]) if s in self._partition.reasons), statement)
        part.reason = (
            self._partition.reasons[statement]
            if inner is statement
            else f"it holds line {inner.node.lineno}, which runs in Python"
        )
        for block in statement.blocks:
            self._divide(block)
        if isinstance(statement.node, LOOPS):
            if not (loop := self._loops.get(statement)):
                loop = Loop(statement.number, self._names.index(PASSED), part, self._part(walk([statement]), IDLE))
                self._loops[statement] = self._loop_table[statement.number] = loop
            exits, loop.calls_helpers = self._exits.of_loop(statement), self._exits.may_call_helpers(statement)
            loop.task_for = partial(self._loop_task, statement, exits) if exits else None
            loop.assign_tasks()

    def _part(self, statements: Iterable[SourceStatement], reason: str | None = None) -> Part:
        lines = sorted({line for statement in statements for line in statement.own_lines})
        return Part(self.outline.code.co_filename, tuple(lines), reason)

    def _task(self, run: Run) -> Task:
        if run not in self._tasks:
            statements = list(walk(run.statements)) or [run.first]
            extract = partial(extraction.extract, self.outline, self._live, run)
            self._add_task(run, run.first, statements, extract, partial(self._refused, run))
        return self._tasks[run][1]

    def _loop_task(self, loop: SourceStatement, exits: SideExits, sequence: Resumable) -> Task:
        if (key := (loop, exits, sequence.form)) not in self._tasks:
            left = {inner for first in exits.statements for inner in walk(first.onward)}
            statements = [loop, *(statement for statement in walk(loop.blocks[0]) if statement not in left)]
            how = _resumption(self.outline, sequence, loop, exits)
            extract = partial(extraction.extract_loop, self.outline, self._live, loop, how)
            self._add_task(key, loop, statements, extract, partial(self._loop_refused, loop, exits))
        return self._tasks[key][1]

    def _add_task(
        self,
        key: Hashable,
        first: SourceStatement,
        statements: Sequence[SourceStatement],
        extract: Callable[[Names], Extract],
        on_refused: Callable[[Unsupported | WouldRaise], None],
    ) -> None:
        compiled = self._part(statements)

        def make(cells: Cells) -> Region:
            unbound = frozenset(name for place, name in enumerate(self._names) if not is_bound(cells, place))
            least = benefit.WHERE_REPEATED if self.repeats(first) else benefit.WHERE_RUN_ONCE
            return Region(extract(unbound), self._names, self._namespace, self._context, compiled, least)

        self._tasks[key] = first, Task(make, self._note_compiled, on_refused, self._part(statements, TOO_LITTLE))

    def _note_compiled(self) -> None:
        self.has_compiled = True
        if self.caller:
            self.caller.plan._note_compiled()

    # Refusals

    def blame(self, error: Unsupported | WouldRaise, among: Sequence[SourceStatement]) -> bool:
        """Leave to Python what a refusal names among these statements, and tell whether it names any."""
        if isinstance(error, Unstable):
            culprits = self._partition.mentioning(error.requirement, among)
        else:
            culprits = list(filter(None, [self._partition.culprit(error, among)]))
        for culprit in culprits:
            self._condemn(culprit, error)
        return bool(culprits)

    def _refused(self, run: Run, error: Unsupported | WouldRaise) -> None:
        if isinstance(error, Unprofitable) or self.blame(error, run.statements):
            return
        self._context.bisections += (is_late := isinstance(error, LateRefusal))
        if isinstance(error, Unavailable) or (is_late and self._context.bisections > MAX_BISECTIONS):
            assert isinstance(error, Unsupported)
            self._report(run.first, error)
            return
        if culprit := self._partition.narrow(run):
            self._condemn(culprit, error)
        self._refresh()

    def _loop_refused(self, loop: SourceStatement, exits: SideExits, error: Unsupported | WouldRaise) -> None:
        if isinstance(error, Unprofitable | Unavailable):
            return
        # What is wrong with the loop as a whole may not matter to the regions of its body, so it gets no warning.
        if isinstance(error, Unstable) or not (self._exits.learn(error, exits) or self.blame(error, loop.blocks[0])):
            self._exits.give_up(loop, exits)
        self._refresh()

    def _condemn(self, statement: SourceStatement, error: Unsupported | WouldRaise) -> None:
        if isinstance(error, WouldRaise) and self._context.library_of(error):
            error = self._context.our_fault(error)  # capture has lost its way in there
        if isinstance(error, Unsupported):
            self._partition.leave_to_python(statement, self._reason(statement, error))
            if statements_of(error):
                self._exits.note(statement, error)
            self._report(statement, error)
        else:
            self._partition.leave_to_python(statement, "it raised an exception when it was first reached")
            if not self._is_guarded(statement) and not isinstance(statement.node, ast.Raise | ast.Assert):
                self._context.expect(
                    self._context.our_fault(error), self._place(statement), partial(self._pardon, statement)
                )
        self._refresh()

    def _pardon(self, statement: SourceStatement) -> None:
        self._partition.take_back(statement)
        self._refresh()

    def _place(self, statement: SourceStatement) -> tuple[str, int]:
        return self.outline.code.co_filename, statement.node.lineno

    def _reason(self, statement: SourceStatement, error: Unsupported) -> str:
        file, line = self._context.where(error)
        if not statements_of(error) or (file == self.outline.code.co_filename and line in statement.lines):
            return self._context.reason(error)
        return f"it leads to {words.places([(file, line)])}, where {self._context.reason(error)}"

    def _report(self, statement: SourceStatement, error: Unsupported) -> None:
        if not statements_of(error):
            error.where = self._place(statement)
        self._context.report(error, at_once=not self._is_guarded(statement))

    # The record

    def parts(self) -> Iterator[Part]:
        """Those that have run, in the order of the source. A callee's follow the statement that calls it."""
        if self.idle.calls:
            yield self.idle
        for statement in self.outline.statements:
            tasks = [task for first, task in self._tasks.values() if first is statement]
            own = [*(region.part for task in tasks for region in task.regions), *(task.in_python for task in tasks)]
            loop = self._loops.get(statement)
            header = self._statement_parts.get(statement.number)
            everything = [header, *own, loop.unwatched] if loop else [*own, header]
            yield from dict.fromkeys(part for part in everything if part and part.calls)
            for callee in (self._callees[call] for call, owner in self._calls.items() if owner is statement):
                for _, plan in callee.plans.values():
                    if isinstance(plan, Plan) and plan.caller and plan.caller.statement is statement:
                        yield from plan.parts()


def _resumption(outline: Outline, sequence: Resumable, loop: SourceStatement, exits: SideExits) -> Resumption:
    if isinstance(loop.node, ast.While):
        return Resumption((), side_exits=exits)
    line = loop.node.lineno
    stop, names = outline.fresh("stop"), [outline.fresh(f"items{k}") for k in range(len(sequence.parameters))]
    item = sequence.item(trees.name(extraction.POSITION, line), (trees.name(name, line) for name in names))
    return Resumption((stop, *names), trees.name(stop, line), item, exits)
