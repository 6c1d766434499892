"""A function's statements, numbered in source order, and how its variables are used."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType

from polyjit.capture.syntax import analysis
from polyjit.capture.syntax.source import Definition
from polyjit.errors import Position
from polyjit.regions import trees

# A driver keeps its place in one integer. That is one of these, or the number of a statement.
RAISE, RETURN, BREAK, CONTINUE = -4, -3, -2, -1
FROM_THE_TOP = 0  # of a loop's body
UNWATCHED = 1  # likewise, in the copy of the body that has no sites
# One is added to that number if a region has computed the statement's operands, or if the statement is a loop that has
# run to its end. `CALLED` is added if the call that it starts with has been made.
CALLED = 2
_FIRST, _STEP = 4, 4

LOOPS = (ast.For, ast.While)
_CONSUMERS = {"sum", "min", "max", "any", "all", "list", "tuple", "set", "dict", "sorted", "join", "fsum", "prod"}
_READ_THE_FRAME = {"eval", "exec", "query", "evaluate", "breakpoint", "set_trace", "embed", "_getframe", "currentframe"}


@dataclass(eq=False)
class SourceStatement:
    node: ast.stmt
    number: int
    parent: SourceStatement | None
    siblings: list[SourceStatement]  # the block that it is in
    blocks: list[list[SourceStatement]] = field(default_factory=list)
    end: int = 0  # the number after those of the statements in it

    @property
    def header(self) -> list[ast.AST]:
        """Its parts that are not in a block."""
        children = [child for child in ast.iter_child_nodes(self.node) if not isinstance(child, ast.stmt)]
        if not self.blocks:
            return [self.node]
        clauses = (ast.ExceptHandler, ast.match_case)
        inner = (ast.iter_child_nodes(child) if isinstance(child, clauses) else [child] for child in children)
        return [part for parts in inner for part in parts if not isinstance(part, ast.stmt)]

    @property
    def lines(self) -> range:
        return range(self.node.lineno, (self.node.end_lineno or self.node.lineno) + 1)

    @property
    def own_lines(self) -> range:
        """Without those of its blocks."""
        if not self.blocks:
            return self.lines
        ends = (getattr(node, "end_lineno", 0) for part in self.header for node in ast.walk(part))
        first_inside = self.blocks[0][0].node.lineno
        return range(self.node.lineno, max([self.node.lineno, *(end for end in ends if end < first_inside)]) + 1)

    @property
    def onward(self) -> list[SourceStatement]:
        """It and those after it in its block."""
        return self.siblings[self.siblings.index(self) :]

    def with_blocks(
        self,
        block: Callable[[list[SourceStatement]], list[ast.stmt]],
        header: Callable[[ast.AST], ast.AST] = lambda node: node,
    ) -> ast.stmt:
        """A copy of a compound statement, with what these functions give for each block and each part of its header."""
        blocks, parts = {each[0].node: block(each) for each in self.blocks if each}, self.header

        def change(part: ast.AST) -> ast.AST | list[ast.stmt] | None:
            if isinstance(part, ast.stmt):
                return blocks.get(part, [])  # the first statement of a block gives the whole new block
            return header(part) if part in parts else None

        return trees.mapped(self.node, change)

    def ancestors(self) -> Iterator[SourceStatement]:
        """From the innermost."""
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()

    def loop(self) -> SourceStatement | None:
        """The loop that a `break` here would leave."""
        if self.parent is None:
            return None
        is_body = isinstance(self.parent.node, LOOPS) and self.siblings is self.parent.blocks[0]
        return self.parent if is_body else self.parent.loop()


def walk(block: Iterable[SourceStatement]) -> Iterator[SourceStatement]:
    for statement in block:
        yield statement
        for inner in statement.blocks:
            yield from walk(inner)


def blocks_of(node: ast.stmt) -> list[list[ast.stmt]]:
    match node:
        case ast.If() | ast.For() | ast.While():
            return [node.body, node.orelse]
        case ast.With():
            return [node.body]
        case ast.Try() | ast.TryStar():
            return [node.body, *(handler.body for handler in node.handlers), node.orelse, node.finalbody]
        case ast.Match():
            return [case.body for case in node.cases]
    return []


class Outline:
    def __init__(self, definition: Definition, code: CodeType) -> None:
        self.definition, self.code = definition, code
        nodes = analysis.body_of(definition) if isinstance(definition, ast.Lambda) else definition.body
        self.size = _FIRST
        self.body = self._number(nodes, None)
        self.statements = list(walk(self.body))
        self._at = {Position(code.co_filename, s.node.lineno, s.node.col_offset): s for s in self.statements}

        own = list(analysis.own_nodes(nodes))
        self.globals = {name for node in own if isinstance(node, ast.Global) for name in node.names}
        everything = {*analysis.signature(definition.args).parameters, *trees.writes(nodes), *code.co_freevars}
        # Another function can see these, or change them, at any time.
        self.shared = everything & trees.reads(_lasting_scopes(own)) | set(code.co_freevars)
        # CPython appends to a string in place only if it is in a plain variable, so these must not become cells.
        self.texts = set(_appended_strings(own)) - self.shared
        self.variables = sorted(everything - self.globals - self.texts)

    def _number(self, nodes: list[ast.stmt], parent: SourceStatement | None) -> list[SourceStatement]:
        block: list[SourceStatement] = []
        for node in nodes:
            block.append(statement := SourceStatement(node, self.size, parent, block))
            self.size += _STEP
            statement.blocks = [self._number(inner, statement) for inner in blocks_of(node)]
            statement.end = self.size
        return block

    def fresh(self, name: str) -> str:
        """An identifier like this one that the function does not use."""
        taken = {*self.variables, *self.texts, *trees.reads([statement.node for statement in self.body]), *self.globals}
        return next(name + "_" * k for k in itertools.count() if name + "_" * k not in taken)

    def numbered(self, next: int) -> SourceStatement:
        return self.statements[(next - _FIRST) // _STEP]

    def at(self, position: Position) -> SourceStatement | None:
        return self._at.get(position)

    def reads(self, nodes: list[ast.AST], without: tuple[ast.expr, ...] = ()) -> set[str]:
        """The variables that these nodes may read. Some libraries find them by name, as in `frame.query("a < @b")`."""
        names = trees.reads(nodes, without)
        for call in trees.calls(nodes):
            if _last_name(call) in _READ_THE_FRAME:
                return set(self.variables)
            texts = (node.value for node in ast.walk(call) if isinstance(node, ast.Constant))
            formulas = (text for text in texts if isinstance(text, str) and re.search("[~@]", text))
            names.update(word for formula in formulas for word in re.findall(r"\w+", formula))
        return names.intersection(self.variables)

    def lists_its_variables(self) -> bool:
        """Whether it calls `locals()`, which would show a driver's own."""
        calls = trees.calls(statement.node for statement in self.body)
        return any(trees.root(call.func) in ("locals", "vars", "dir") and not call.args for call in calls)


def _last_name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else trees.root(call.func) or ""


def _lasting_scopes(nodes: list[ast.AST]) -> list[ast.AST]:
    """The nested functions, and the generator expressions that are not used up at once as in `sum(...)`."""
    used_up = {
        node.args[0] for node in nodes if isinstance(node, ast.Call) and node.args if _last_name(node) in _CONSUMERS
    }
    return [n for n in nodes if isinstance(n, trees.SCOPES) or (isinstance(n, ast.GeneratorExp) and n not in used_up)]


def _appended_strings(nodes: list[ast.AST]) -> Iterator[str]:
    def is_text(node: ast.expr) -> bool:
        return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))

    texts = (node.targets[0] for node in nodes if isinstance(node, ast.Assign) and is_text(node.value))
    assigned = {target.id for target in texts if isinstance(target, ast.Name)}
    for node in nodes:
        match node:
            case ast.AugAssign(ast.Name(name), ast.Add(), value) if name in assigned or is_text(value):
                yield name
            case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(left), ast.Add())) if name == left in assigned:
                yield name
