"""A run of statements -> a function of its live variables, for capture to interpret.

    y = x * 2              def region(x, limit):
    if y.max() > limit:        y = x * 2
        break                  if y.max() > limit:
    z = y + 1                      return 0, y       # the first way out: `break`, with what is live after the loop
                               z = y + 1
                               return 1, y, z

A variable that something else may see meanwhile, such as a closure or an `except` block, stays the driver's own cell.
"""

from __future__ import annotations

import ast
import enum
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import CodeType

from polyjit.capture.syntax import analysis, source
from polyjit.regions import trees
from polyjit.regions.liveness import Liveness, Names, Onward
from polyjit.regions.operands import first_call, without_rebinding
from polyjit.regions.outline import BREAK, CALLED, CONTINUE, RETURN, Outline, SourceStatement
from polyjit.regions.partition import Run
from polyjit.regions.side_exits import SideExits
from polyjit.regions.trees import constant, template

POSITION = "<position>"  # how many iterations a loop with side exits has begun

_serial = itertools.count()


class Unassigned(enum.Enum):
    """What a region gives for a variable that it has left as it was."""

    VALUE = enum.auto()


@dataclass(frozen=True)
class Exit:
    """A way out. The region returns its index, then `passed` values for the driver, and then the variables."""

    next: int
    passed: int
    variables: tuple[str, ...]


@dataclass(frozen=True)
class Extract:
    code: CodeType
    inputs: tuple[str, ...]  # the variables that are passed by value, after any parameters of the loop's own
    unbound: tuple[str, ...]  # those that would be, if they had one
    exits: tuple[Exit, ...]
    # If it uses cells, they are the free variables of this code, and `code` takes a function of it and calls that.
    closure: CodeType | None


@dataclass(frozen=True)
class Resumption:
    """How a loop goes on from `POSITION`, and where it leaves the compiled code."""

    parameters: tuple[str, ...]
    stop: ast.expr | None = None  # of a `for` loop
    item: ast.expr | None = None  # at `POSITION`
    side_exits: SideExits = field(default_factory=SideExits)


def extract(outline: Outline, live: Liveness, run: Run, unbound: Names) -> Extract:
    """`unbound` has the variables that have no value on entry."""
    builder = _Builder(outline, live, run.statements, unbound, run.following, run.operands)
    body = builder.block(run.statements)
    if run.following:
        names = live.after_operands(run.following, run.operands)
        line = run.following.node.lineno
        computed = [trees.name(f"<operand {k}>", line) for k in range(len(run.operands))]
        targets = trees.tuple_of((trees.name(name.id, line, store=True) for name in computed), line)
        values, check = trees.tuple_of(map(builder.plain, run.operands), line), constant(without_rebinding, line)
        body += template("TARGETS = CHECK(lambda: VALUES)", line, TARGETS=targets, CHECK=check, VALUES=values)
        body += builder.leave(run.following.number + 1, names, run.following, computed)
    else:
        last = run.statements[-1]
        body += builder.leave(last.end, live.onward[last].after, last)
    return builder.finish(body, ())


def extract_loop(outline: Outline, live: Liveness, loop: SourceStatement, how: Resumption, unbound: Names) -> Extract:
    """The iterations that remain, up to the first side exit. The loop's `else` block is left to the driver."""
    node, line, (inside, otherwise) = loop.node, loop.node.lineno, loop.blocks
    builder = _Builder(outline, live, [loop], unbound, resumed=how)
    body, position = builder.block(inside), trees.name(POSITION, line, store=True)
    start = trees.name(outline.fresh("start"), line)
    if isinstance(node, ast.For):
        assert how.stop and how.item
        index = trees.name(analysis.index_name(node) + " ", line, store=True)  # named like the target, for the C
        text = "for INDEX in RANGE(START, STOP):\n  _position = AT\n  TARGET = ITEM\n  BODY"
        pieces = {"INDEX": index, "AT": trees.name(index.id, line), "STOP": how.stop, "ITEM": how.item}
        new = template(text, line, RANGE=constant(range, line), START=start, TARGET=node.target, BODY=body, **pieces)
    else:
        assert isinstance(node, ast.While)
        text = "POSITION = START - 1\nwhile TEST:\n  POSITION += 1\n  BODY"
        new = template(text, line, START=start, POSITION=position, TEST=builder.plain(node.test), BODY=body)
    ast.copy_location(new[-1], node)
    after = live.before[otherwise[0]] if otherwise else live.onward[loop].after
    return builder.finish(new + builder.leave(loop.number + 1, after, loop), (start.id, *how.parameters))


class _Builder:
    def __init__(
        self,
        outline: Outline,
        live: Liveness,
        statements: Sequence[SourceStatement],
        unbound: Names,
        following: SourceStatement | None = None,
        operands: tuple[ast.expr, ...] = (),
        resumed: Resumption | None = None,
    ) -> None:
        self._outline, self._live, self._unbound = outline, live, unbound
        self._first = Run(tuple(statements), following).first
        self._loop = self._first if resumed else self._first.loop()  # the one that the region can jump out of
        self._resumed, self._side_exits = resumed, resumed.side_exits if resumed else SideExits()
        self._exits: list[Exit] = []
        self._read: set[str] = set()
        self._assigned = trees.writes(list(self._kept(statements))).intersection(outline.variables)
        # What it may read before it has assigned it.
        self._exposed = Liveness(outline, list(statements), Onward(frozenset(trees.reads(operands)))).at_start
        # It may or may not assign these, and nobody will know which.
        optional = self._assigned & live.before[self._first]
        # One that may be read while it has no value can neither be passed in nor start as `Unassigned`.
        may_stay_unbound = optional & unbound & self._exposed & self._live_outside(statements, following)
        self._in_cells = outline.shared | (self._assigned & live.onward[self._first].on_error) | may_stay_unbound
        self._optional = optional - self._in_cells

    def _kept(self, block: Sequence[SourceStatement]) -> Iterator[ast.AST]:
        """The parts of these statements that come before any side exit."""
        for statement in block:
            if statement in self._side_exits.statements:
                return
            yield from statement.header
            for inner in statement.blocks:
                yield from self._kept(inner)

    def _live_outside(self, statements: Sequence[SourceStatement], following: SourceStatement | None) -> Names:
        """On any way out but an exception."""
        if following or not statements:
            return self._live.before[following or self._first].union(*vars(self._live.onward[self._first]).values())
        inside = [*self._side_exits.statements, *(statement for statement, _ in self._side_exits.helpers)]
        onward = (names for each in (statements[-1], *inside) for names in vars(self._live.onward[each]).values())
        return frozenset().union(*onward, *(self._live.before[statement] for statement in inside))

    def block(self, block: Sequence[SourceStatement]) -> list[ast.stmt]:
        nodes: list[ast.stmt] = []
        for statement in block:
            if statement in self._side_exits.statements:
                position = trees.name(POSITION, statement.node.lineno)
                return nodes + self.leave(statement.number, self._live.before[statement], statement, [position])
            node, helper = statement.node, self._side_exits.helper_at(statement)
            if helper and (call := first_call(node, self._outline)):
                first, test, node = helper.called_by(statement, call, partial(self._leave_in, statement, call))
                nodes += [self.plain(first), test]
            nodes += self._statement(statement, node)
        return nodes

    def _leave_in(self, statement: SourceStatement, call: ast.Call, state: list[ast.expr]) -> list[ast.stmt]:
        live, position = self._live.after_operands(statement, (call,)), trees.name(POSITION, call.lineno)
        return self.leave(statement.number + CALLED, live, statement, [position, *state])

    def _statement(self, statement: SourceStatement, node: ast.stmt) -> list[ast.stmt]:
        onward = self._live.onward[statement]
        is_ours = statement.loop() is self._loop
        match node:
            case ast.Return(value):
                value = self.plain(value) if value else constant(None, node.lineno)
                return [ast.copy_location(self.leave(RETURN, onward.on_return, statement, [value])[0], node)]
            case ast.Break() if is_ours and (not self._resumed or (self._loop and self._loop.blocks[1])):
                return self.leave(BREAK, onward.on_break, statement)
            case ast.Continue() if is_ours and not self._resumed:
                return self.leave(CONTINUE, onward.on_continue, statement)
            case ast.Global() | ast.Nonlocal():
                return template("pass", node.lineno)
        return [statement.with_blocks(self.block, self.plain) if statement.blocks else self.plain(node)]

    def plain(self, tree: trees.N) -> trees.N:
        """With the arguments of `super()` written out, since the region's first parameter is not the method's."""
        parameters = list(analysis.signature(self._outline.definition.args).parameters)

        def change(node: ast.AST) -> ast.AST | None:
            match node:
                case ast.Call(ast.Name("super"), []) if parameters and "__class__" in self._outline.variables:
                    own_class, instance = (trees.name(name, node.lineno) for name in ("__class__", parameters[0]))
                    self._exposed |= {instance.id}
                    return ast.copy_location(ast.Call(node.func, [own_class, instance], []), node)
            return node if isinstance(node, trees.SCOPES) else None

        result = trees.mapped(tree, change)
        self._read |= trees.reads([result])
        return result

    def leave(self, next: int, live: Names, at: SourceStatement, passed: Sequence[ast.expr] = ()) -> list[ast.stmt]:
        own, line = self._assigned - self._in_cells, at.node.lineno
        exit = Exit(next, len(passed), tuple(sorted(own & live)))
        self._exits.append(exit)
        values = [constant(len(self._exits) - 1, line), *passed, *(trees.name(name, line) for name in exit.variables)]
        return template("return VALUES", line, VALUES=trees.tuple_of(values, line))

    def finish(self, body: list[ast.stmt], leading: tuple[str, ...]) -> Extract:
        outline, line = self._outline, self._first.node.lineno
        needed = sorted(self._exposed.intersection(self._read | self._assigned, outline.variables) - self._in_cells)
        inputs = tuple(name for name in needed if name not in self._unbound)
        unbound = tuple(name for name in needed if name in self._unbound)
        cells = sorted((self._read | self._assigned) & self._in_cells)

        prologue: list[ast.stmt] = [trees.located(ast.Nonlocal(cells), line)] * bool(cells)
        prologue += [trees.located(ast.Global(sorted(outline.globals)), line)] * bool(outline.globals)
        for name in sorted(self._optional - self._exposed):
            target, nothing = trees.name(name, line, store=True), constant(Unassigned.VALUE, line)
            prologue += template("NAME = NOTHING", line, NAME=target, NOTHING=nothing)
        if unbound:  # they are locals nonetheless, and not globals
            targets = trees.tuple_of((trees.name(name, line, store=True) for name in unbound), line)
            body += template("NAMES = None", line, NAMES=targets)

        parameters = (*leading, *inputs)
        code = _register(outline, line, parameters, cells, prologue + body)
        if not cells:
            return Extract(code, inputs, unbound, tuple(self._exits), None)
        inner = outline.fresh("region")
        arguments = trees.tuple_of((trees.name(name, line) for name in parameters), line)
        call = template("return F(*ARGUMENTS)", line, F=trees.name(inner, line), ARGUMENTS=arguments)
        return Extract(
            _register(outline, line, (inner, *parameters), [], call), inputs, unbound, tuple(self._exits), code
        )


def _register(
    outline: Outline, line: int, parameters: Sequence[str], free: Sequence[str], body: list[ast.stmt]
) -> CodeType:
    """Code that stands for this body. Python never runs it, so it has only the right signature and free variables."""
    stub = (lambda: None).__code__
    definition = trees.located(ast.parse("def region(): pass").body[0], line)
    assert isinstance(definition, ast.FunctionDef)
    definition.name, definition.body = outline.code.co_name, body
    definition.args.args = [trees.located(ast.arg(name), line) for name in parameters]
    code = stub.replace(
        co_name=outline.code.co_name,
        co_filename=outline.code.co_filename,
        co_firstlineno=line,
        co_argcount=len(parameters),
        co_nlocals=len(parameters),
        co_varnames=tuple(parameters),
        co_freevars=tuple(free),
        co_consts=(*stub.co_consts, next(_serial)),  # or it would equal the code of another region
    )
    source.register(code, definition)
    return code
