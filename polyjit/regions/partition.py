"""Which statements of a function stay in Python. The regions are the longest runs of the others.

A statement that holds one that stays is *mixed*: Python runs its header, and its blocks are divided in turn.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from polyjit.capture.syntax import analysis
from polyjit.errors import statements_of
from polyjit.regions import trees
from polyjit.regions.outline import Outline, SourceStatement, walk

Operands = tuple[ast.expr, ...]


@dataclass(frozen=True)
class Run:
    """What a region covers."""

    statements: tuple[SourceStatement, ...]
    following: SourceStatement | None = None  # a statement that stays in Python, and whose `operands` are computed too
    operands: Operands = ()

    @property
    def first(self) -> SourceStatement:
        first = self.statements[0] if self.statements else self.following
        assert first
        return first


@dataclass
class Partition:
    outline: Outline
    operands: dict[SourceStatement, Operands]  # those that are not known to be refused
    reasons: dict[SourceStatement, str] = field(default_factory=dict)  # of the statements that stay in Python
    _cuts: set[SourceStatement] = field(default_factory=set)  # a run starts at each, during a search by bisection
    _mixed: set[SourceStatement] = field(default_factory=set)

    def __post_init__(self) -> None:
        for statement in self.outline.statements:
            if reason := _needs_the_frame(statement, self.outline):
                self.leave_to_python(statement, reason)

    def leave_to_python(self, statement: SourceStatement, reason: str) -> None:
        self.reasons.setdefault(statement, reason)
        self._mixed.update([statement, *statement.ancestors()])
        self._cuts.clear()

    def take_back(self, statement: SourceStatement) -> None:
        self.reasons.pop(statement, None)
        self._mixed = {outer for inner in self.reasons for outer in (inner, *inner.ancestors())}

    def is_clean(self, statement: SourceStatement) -> bool:
        return statement not in self._mixed

    def runs(self, block: Sequence[SourceStatement]) -> Iterator[Run]:
        """Those of this block itself."""
        clean: list[SourceStatement] = []
        for statement in block:
            if not self.is_clean(statement):
                operands = self.operands.get(statement, ())
                if clean or operands:
                    yield Run(tuple(clean), statement if operands else None, operands)
                clean = []
            elif statement in self._cuts and clean:
                yield Run(tuple(clean))
                clean = [statement]
            else:
                clean.append(statement)
        if clean:
            yield Run(tuple(clean))

    def culprit(self, error: BaseException, among: Sequence[SourceStatement]) -> SourceStatement | None:
        """The innermost of these statements, or of those in them, that capture was at."""
        inside = set(walk(among)) - self.reasons.keys()
        return next((s for s in map(self.outline.at, statements_of(error)) if s in inside), None)

    def mentioning(self, text: str, among: Sequence[SourceStatement]) -> list[SourceStatement]:
        """Those that name the most of the variables and attributes in a text."""
        words = set(re.findall(r"\w+", text)) - vars(builtins).keys()

        def score(statement: SourceStatement) -> int:
            nodes = analysis.own_nodes(statement.header)
            return len(words & {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes})

        scores = {statement: score(statement) for statement in walk(among) if statement not in self.reasons}
        best = max(scores.values(), default=0)
        return [statement for statement, count in scores.items() if count == best > 0]

    def narrow(self, run: Run) -> SourceStatement | None:
        """Take a step in the search for the cause of a refusal that names no statement, and give it once found."""
        if run.following:
            self.operands.pop(run.following, None)
        elif len(run.statements) > 1:
            self._cuts.add(run.statements[len(run.statements) // 2])
        else:
            return run.first
        return None


def _needs_the_frame(statement: SourceStatement, outline: Outline) -> str | None:
    """Why a statement belongs in the driver, although capture might take it. None of these is worth a warning."""
    match statement.node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Assign(value=ast.Lambda()):
            return "it is a definition"
        case ast.Import() | ast.ImportFrom():
            return "it is an import"
        case ast.Delete(targets) if not all(isinstance(target, ast.Subscript | ast.Attribute) for target in targets):
            return "it deletes a variable"
    header = statement.header
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in analysis.own_nodes(header)):
        return "it yields to Python"
    if not outline.texts.isdisjoint(trees.reads(header) | trees.writes(header)):
        return "it builds a string"
    return None
