"""Where a compiled loop leaves for Python: at the refused statements that lie under a condition.

Such a statement may be in a helper that the loop calls in every turn. Compiled code then calls a copy of the helper,
which gives up its live variables at that statement, and the loop leaves with them:

    def step(x):                   def step(x):                           for ...:
        y = f(x)                       y = f(x)                               left, value, state = step(x)
        if y > limit:                  if y > limit:                          if left:
            save(y)                        return True, _, (12, y)                return ..., state
        return y                       return False, y, _                     x = value

Python goes on in the helper's driver from statement 12, and then in the loop's own, with the helper's value at hand.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from types import FunctionType
from typing import Any

from polyjit.capture.state import NOTHING
from polyjit.capture.syntax import analysis, functions
from polyjit.capture.values.protocol import Results, StandIn
from polyjit.errors import Unsupported, bare, statements_of
from polyjit.ir.interface import Constant, Term
from polyjit.regions import trees
from polyjit.regions.driver import PASSED, RESUME, Cells, Driver, cell_names
from polyjit.regions.liveness import Liveness
from polyjit.regions.operands import first_call
from polyjit.regions.outline import CALLED, LOOPS, Outline, SourceStatement, walk
from polyjit.regions.partition import Partition
from polyjit.regions.trees import constant, template


@dataclass(frozen=True)
class SideExits:
    statements: frozenset[SourceStatement] = frozenset()
    helpers: frozenset[tuple[SourceStatement, Helper]] = frozenset()  # each with the statement that calls it

    def helper_at(self, statement: SourceStatement) -> Helper | None:
        return dict(self.helpers).get(statement)


class _Returned(StandIn):
    """An object of ours that passes through capture, and comes out as itself."""

    def __init__(self, value: object) -> None:
        self._value = value

    def _result(self, results: Results) -> Term:
        return Constant(self._value)


@dataclass(frozen=True)
class Helper:
    finder: ExitFinder
    exits: SideExits

    def called_by(
        self, statement: SourceStatement, call: ast.Call, leave: Callable[[list[ast.expr]], list[ast.stmt]]
    ) -> list[ast.stmt]:
        """Three statements in place of one. `leave` gives the code that leaves with a function and two arguments."""
        line = statement.node.lineno
        of_copy = ast.copy_location(ast.Call(constant(self._call, line), [call.func, *call.args], call.keywords), call)
        finishing = [constant(_Returned(self._finish), line), *(trees.name(n, line) for n in ("<function>", "<state>"))]
        text = "_function, (_left, _value, _state) = CALL\nif _left:\n  LEAVE"
        first, test = template(text, line, CALL=of_copy, LEAVE=leave(finishing))
        rest = trees.mapped(statement.node, lambda node: trees.name("<value>", line) if node is call else None)
        return [ast.copy_location(first, statement.node), test, rest]

    def _call(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        return functions.call_as(self.finder.outline.code, self._copy, callee, args, kwargs)

    @cached_property
    def _copy(self) -> ast.FunctionDef:
        definition = copy.copy(self.finder.outline.definition)
        assert isinstance(definition, ast.FunctionDef)
        definition.body = [*self._block(self.finder.outline.body), _returning(None, definition.lineno)]
        return definition

    def _block(self, block: Sequence[SourceStatement]) -> list[ast.stmt]:
        nodes: list[ast.stmt] = []
        for statement in block:
            if statement in self.exits.statements:
                return nodes + self._leaving(statement, statement.number, [])
            if (inner := self.exits.helper_at(statement)) and (call := first_call(statement.node, self.finder.outline)):
                leave = partial(self._leaving, statement, statement.number + CALLED)
                nodes += map(_with_flag, inner.called_by(statement, call, leave))
            else:
                nodes.append(statement.with_blocks(self._block) if statement.blocks else _with_flag(statement.node))
        return nodes

    def _leaving(self, statement: SourceStatement, next: int, passed: list[ast.expr]) -> list[ast.stmt]:
        line = statement.node.lineno
        variables = (trees.name(name, line) for name in self.finder.needed_from(next))
        state = trees.tuple_of([constant(next, line), *passed, *variables], line)
        return template("return True, NOTHING, STATE", line, NOTHING=constant(NOTHING, line), STATE=state)

    def _finish(self, function: FunctionType, state: tuple[Any, ...]) -> Any:
        """Run the rest of a call that compiled code has left, and give its value."""
        outline, (next, *values), passed = self.finder.outline, state, None
        if next != outline.numbered(next).number:  # it was left in a helper of its own
            finish, inner, inner_state, *values = values
            passed = [finish(inner, inner_state)]
        variables = dict(zip(self.finder.needed_from(next), values, strict=True)) | {PASSED: passed}

        def resume(cells: Cells) -> int:
            for name, cell in zip(cell_names(outline), cells, strict=True):
                if name in variables:
                    cell.cell_contents = variables[name]
            return int(next)

        code = outline.code
        keywords = dict.fromkeys(code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount])
        return self.finder.resuming_driver().like(function)(*[None] * code.co_argcount, **keywords, **{RESUME: resume})


def _with_flag(node: ast.stmt) -> ast.stmt:
    return ast.copy_location(_returning(node.value, node.lineno), node) if isinstance(node, ast.Return) else node


def _returning(value: ast.expr | None, line: int) -> ast.stmt:
    pieces = {"VALUE": value or constant(None, line), "NOTHING": constant(NOTHING, line)}
    return template("return False, VALUE, NOTHING", line, **pieces)[0]


class ExitFinder:
    """For one function, both as the owner of loops and as a helper."""

    def __init__(
        self,
        partition: Partition,
        live: Liveness,
        finder_of: Callable[[ast.Call], ExitFinder | None],
        resuming_driver: Callable[[], Driver],
    ) -> None:
        self.outline: Outline = partition.outline
        self.resuming_driver = resuming_driver
        self._partition, self._live, self._finder_of = partition, live, finder_of
        # Also those that were refused only as part of a caller's loop, and that a region of this function may take.
        self._refusals: dict[SourceStatement, Unsupported] = {}
        self._given_up: set[SourceStatement] = set()  # loops without side exits, and calls whose helper has none

    def note(self, statement: SourceStatement, error: Unsupported) -> None:
        self._refusals[statement] = bare(error)

    def give_up(self, loop: SourceStatement, exits: SideExits) -> None:
        """After a refusal that names no statement. The first step is to do without the exits of helpers."""
        self._given_up.update([statement for statement, _ in exits.helpers] or [loop])

    def learn(self, error: BaseException, exits: SideExits) -> bool:
        """Take note of a refusal inside one of these helpers, and tell whether it was one."""
        for statement, helper in exits.helpers:
            if statement in map(self.outline.at, statements_of(error)):
                inner = helper.finder
                if not isinstance(error, Unsupported) or not (inner.learn(error, helper.exits) or inner._take(error)):
                    self._given_up.add(statement)
                return True
        return False

    def _take(self, error: Unsupported) -> bool:
        culprit = next(filter(None, map(self.outline.at, statements_of(error))), None)
        if culprit is None or culprit in self._refusals:
            return False
        self.note(culprit, error)
        return True

    def may_call_helpers(self, loop: SourceStatement) -> bool:
        """Their exits are known only once Python has called them."""
        return self._may_have_exits(loop) and any(map(self._call_into, loop.blocks[0]))

    def of_loop(self, loop: SourceStatement) -> SideExits | None:
        """None if Python is needed in every turn."""
        return self._find(loop.blocks[0], self._partition.reasons, ast.Continue) if self._may_have_exits(loop) else None

    def _may_have_exits(self, loop: SourceStatement) -> bool:
        """A turn that is a nest pays for a call by itself, and is far quicker to compile alone."""
        inner = (statement for statement in walk(loop.blocks[0]) if isinstance(statement.node, LOOPS))
        holds_a_nest = any(statement.loop() is not loop for statement in inner)
        return not holds_a_nest and loop not in self._given_up and loop not in self._partition.reasons

    def _as_helper(self, error: Unsupported) -> Helper | None:
        outline, parameters = self.outline, analysis.signature(self.outline.definition.args).parameters
        is_simple = isinstance(outline.definition, ast.FunctionDef) and not analysis.is_generator(outline.definition)
        may_be_unbound = self._live.at_start.difference(parameters, outline.code.co_freevars)
        if not is_simple or may_be_unbound or outline.texts or outline.shared.difference(outline.code.co_freevars):
            return None
        self._take(error)
        exits = self._find(outline.body, self._refusals.keys() | self._partition.reasons.keys(), ast.Return)
        return Helper(self, exits) if exits else None

    def _call_into(self, statement: SourceStatement) -> ast.Call | None:
        """The call that a statement starts with, if its refusal arose in some function that it calls."""
        error = self._refusals.get(statement)
        if not error or statement in self._given_up or self.outline.at(statements_of(error)[0]) is statement:
            return None
        return first_call(statement.node, self.outline)

    def _find(
        self, body: list[SourceStatement], refused: Collection[SourceStatement], jump: type[ast.stmt]
    ) -> SideExits | None:
        helpers: dict[SourceStatement, Helper] = {}

        def exits(block: Sequence[SourceStatement]) -> Iterator[SourceStatement]:
            for statement in block:
                finder = self._finder_of(call) if (call := self._call_into(statement)) else None
                if finder and statement in refused and (helper := finder._as_helper(self._refusals[statement])):
                    helpers[statement] = helper
                elif isinstance(statement.node, ast.If) and statement not in refused:
                    for side in statement.blocks:
                        yield from exits(side)
                elif any(inner in refused for inner in walk([statement])):
                    yield statement
                    return

        def is_conditional(statement: SourceStatement) -> bool:
            earlier = walk(statement.siblings[: statement.siblings.index(statement)])
            return statement.siblings is not body or any(isinstance(other.node, jump) for other in earlier)

        found = frozenset(exits(body))
        is_possible = (found or helpers) and all(map(is_conditional, found))
        return SideExits(found, frozenset(helpers.items())) if is_possible else None

    def needed_from(self, next: int) -> list[str]:
        """A helper's own variables that are live at this place. `super()` reads the first without naming it."""
        code, statement = self.outline.code, self.outline.numbered(next)
        call = first_call(statement.node, self.outline) if next != statement.number else None
        live = self._live.after_operands(statement, (call,)) if call else self._live.before[statement]
        instance = code.co_varnames[:1] if "__class__" in code.co_freevars else ()
        return sorted(live.union(instance).difference(code.co_freevars))
