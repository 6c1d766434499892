"""Which variables are live at each statement: those whose value may be read before it is replaced."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace

from polyjit.regions import trees
from polyjit.regions.outline import Outline, SourceStatement

Names = frozenset[str]


@dataclass(frozen=True)
class Onward:
    """What is live on each way out of a statement."""

    after: Names = frozenset()
    on_break: Names = frozenset()
    on_continue: Names = frozenset()
    on_return: Names = frozenset()
    on_error: Names = frozenset()

    def through(self, cleanup: Names) -> Onward:
        """With a `finally` block on every way."""
        return Onward(*(names | cleanup for names in vars(self).values()))


class Liveness:
    """The usual backward analysis. With nothing live after `block`, `at_start` is what the block itself needs."""

    def __init__(self, outline: Outline, block: list[SourceStatement], onward: Onward | None = None) -> None:
        self._outline = outline
        self._reads: dict[SourceStatement, Names] = {}
        self.before: dict[SourceStatement, Names] = {}
        self.onward: dict[SourceStatement, Onward] = {}
        self.at_start = self._block(block, onward or Onward())

    def after_operands(self, statement: SourceStatement, operands: tuple[ast.expr, ...]) -> Names:
        """What is live in a simple statement once these expressions have been evaluated."""
        onward = self.onward[statement]
        return self._simple(statement.node, onward) | self._outline.reads([statement.node], operands) | onward.on_error

    def deletes_a_live_variable(self, statement: SourceStatement) -> bool:
        """As `except ... as e` does to another `e`."""
        live = self._outline.shared.union(*vars(self.onward[statement]).values())
        return not live.isdisjoint(_caught_as(statement))

    def _block(self, block: list[SourceStatement], onward: Onward) -> Names:
        for statement in reversed(block):
            if statement not in self._reads:
                self._reads[statement] = frozenset(self._outline.reads(statement.header))
            self.onward[statement] = onward
            self.before[statement] = self._statement(statement, onward) | self._reads[statement] | onward.on_error
            onward = replace(onward, after=self.before[statement])
        return onward.after

    def _statement(self, statement: SourceStatement, onward: Onward) -> Names:
        node, blocks = statement.node, statement.blocks
        match node:
            case ast.If():
                return self._block(blocks[0], onward) | self._block(blocks[1], onward)
            case ast.Match():
                return onward.after.union(*(self._block(block, onward) for block in blocks))
            case ast.For() | ast.While():
                return self._loop(statement, onward)
            case ast.With():
                # The context manager may swallow an exception.
                inside = self._block(blocks[0], replace(onward, on_error=onward.on_error | onward.after))
                return inside - _bound(*(item.optional_vars for item in node.items))
            case ast.Try() | ast.TryStar():
                return self._try(statement, onward)
        return self._simple(node, onward)

    def _simple(self, node: ast.stmt, onward: Onward) -> Names:
        match node:
            case ast.Break():
                return onward.on_break
            case ast.Continue():
                return onward.on_continue
            case ast.Return():
                return onward.on_return
            case ast.Raise():
                return onward.on_error
            case ast.Assign(targets):
                return onward.after - _bound(*targets)
            case ast.AnnAssign(target, value=ast.expr()):
                return onward.after - _bound(target)
            case ast.FunctionDef() | ast.ClassDef() | ast.Import() | ast.ImportFrom():
                return onward.after - trees.writes([node])
        return onward.after

    def _loop(self, statement: SourceStatement, onward: Onward) -> Names:
        node, (body, otherwise) = statement.node, statement.blocks
        target = node.target if isinstance(node, ast.For) else None
        each_time = self._reads[statement] if target is None else self._outline.reads([target])
        at_head = self._block(otherwise, onward) | each_time
        while True:
            inside = self._block(body, replace(onward, after=at_head, on_continue=at_head, on_break=onward.after))
            if inside - _bound(target) <= at_head:
                return at_head
            at_head |= inside - _bound(target)

    def _try(self, statement: SourceStatement, onward: Onward) -> Names:
        body, *handlers, otherwise, final = statement.blocks
        if final:
            anywhere = frozenset().union(*vars(onward).values())
            onward = onward.through(self._block(final, replace(onward, after=anywhere)))
        handling = (
            self._block(block, onward) - {name} for block, name in zip(handlers, _caught_as(statement), strict=True)
        )
        caught = onward.on_error.union(self._reads[statement], *handling)
        return self._block(body, replace(onward, after=self._block(otherwise, onward), on_error=caught))


def _caught_as(statement: SourceStatement) -> list[str | None]:
    node = statement.node
    return [handler.name for handler in node.handlers] if isinstance(node, ast.Try | ast.TryStar) else []


def _bound(*targets: ast.expr | None) -> set[str]:
    """The names that an assignment to these targets surely binds."""
    names: set[str] = set()
    for target in targets:
        match target:
            case ast.Name(name):
                names.add(name)
            case ast.Tuple(parts) | ast.List(parts):
                names |= _bound(*parts)
            case ast.Starred(inner):
                names |= _bound(inner)
    return names
