"""Splices a generator function into the `for` loop that consumes it, so that the generator's loops stay loops.

    def spans(n):                               for start in range(0, n, 4):
        for start in range(0, n, 4):                lo, hi = start, start + 4
            yield start, start + 4        ->        total += x[lo:hi].max()
    for lo, hi in spans(len(x)):
        total += x[lo:hi].max()

The generator's variables get names that no program has, and its globals are read through its own frame. A jump that
has to leave several loops sets a flag, which each of them tests.
"""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from polyjit.capture.syntax import analysis

MAX_YIELDS = 8  # each gets a copy of the consumer's body

_OWN_SCOPES = (
    ast.FunctionDef,
    ast.Lambda,
    ast.ClassDef,
    ast.Nonlocal,
    ast.Global,
    ast.Import,
    ast.ImportFrom,
    ast.Match,
)
_SHOW_THEIR_CALLER = ("debug", "info", "warning", "error", "critical", "warn", "super")
_serials = itertools.count(1)


@dataclass(frozen=True)
class Spliced:
    block: list[ast.stmt]
    suffix: str  # of each of the generator's variables
    outside: str  # the variable for a function that reads one of the generator's other names
    names: list[str]  # all the variables that the block adds


@lru_cache(maxsize=1024)
def splice(loop: ast.For, definition: ast.FunctionDef, is_same_file: bool) -> Spliced | None:
    """None for a generator that has to run by itself."""
    if not _can_splice(definition):
        return None
    splicer = _Splicer(loop, definition)
    body = [splicer.visit(copy.deepcopy(statement)) for statement in definition.body]
    for node in () if is_same_file else (node for statement in body for node in ast.walk(statement)):
        ast.copy_location(node, loop.iter)
    block = splicer.whole(body)
    return Spliced(block, splicer.suffix, splicer.name("outside"), splicer.names)


def _can_splice(definition: ast.FunctionDef) -> bool:
    nodes = [node for statement in definition.body for node in ast.walk(statement) if not _is_closed(node)]
    yields = [node for node in nodes if isinstance(node, ast.Yield | ast.YieldFrom)]
    statements = [node.value for node in nodes if isinstance(node, ast.Expr)]
    guarded = [node for node in nodes if isinstance(node, ast.Try | ast.With)]
    names = [getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes]
    return not (
        len(yields) > MAX_YIELDS
        or any(node not in statements for node in yields)
        or any(isinstance(node, _OWN_SCOPES) or getattr(node, "name", None) for node in nodes)
        or any(
            isinstance(inner, ast.Yield | ast.YieldFrom | ast.Return) for node in guarded for inner in ast.walk(node)
        )
        or any(
            isinstance(part, ast.GeneratorExp) for node in yields if type(node) is ast.Yield for part in ast.walk(node)
        )
        or any(name in _SHOW_THEIR_CALLER for name in names)
    )


def _is_closed(node: ast.AST) -> bool:
    """Whether it is a lambda that reads only its own parameters, and so means the same anywhere."""
    if not isinstance(node, ast.Lambda) or node.args.defaults or any(node.args.kw_defaults):
        return False
    return set(analysis.read_names(node)) <= set(analysis.signature(node.args).parameters)


def _jumps(block: Iterable[ast.AST]) -> bool:
    """Whether a loop's body holds a `break` or a `continue` of its own."""
    return any(
        isinstance(node, ast.Break | ast.Continue)
        or _jumps(node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node))
        for node in block
    )


def _ends_in_yield(block: list[ast.stmt]) -> bool:
    """Whether its only `yield` is the last thing that it does."""
    *others, last = block
    if analysis.yields(others) or not isinstance(last, ast.If):
        return not analysis.yields(others) and isinstance(last, ast.Expr) and isinstance(last.value, ast.Yield)
    return not last.orelse and _ends_in_yield(last.body)


class _Splicer(ast.NodeTransformer):
    """As a transformer, it renames. `whole` then replaces each `yield` and `return`."""

    def __init__(self, loop: ast.For, definition: ast.FunctionDef) -> None:
        self._loop, self.suffix = loop, f"·{next(_serials)}"
        self._locals = analysis.local_names(definition)
        self._bound = [set(self._locals)]
        self.names = [name + self.suffix for name in sorted(self._locals)]
        self.names += map(self.name, ("outside", "once", "item", "stop", "broke"))
        *before, last = definition.body
        returns = any(isinstance(node, ast.Return) for node in analysis.own_nodes(definition.body))
        # Then a `break` or a `continue` of the consumer's means the same in the generator's loop.
        is_direct = isinstance(last, ast.For | ast.While) and not last.orelse and _ends_in_yield(last.body)
        is_direct = is_direct and not (analysis.yields(before) or loop.orelse or returns)
        self._has_jumps = _jumps(loop.body) and not is_direct
        self._may_stop = returns or (self._has_jumps and analysis.breaks_out(loop.body))

    def name(self, role: str) -> str:
        return f"{role}·{self.suffix}"

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if any(node.id in names for names in self._bound):
            return ast.copy_location(ast.Name(node.id + self.suffix, node.ctx), node)
        read = ast.Call(ast.Name(self.name("outside"), ast.Load()), [ast.Constant(node.id)], [])
        return ast.fix_missing_locations(ast.copy_location(read, node))

    def visit_Lambda(self, node: ast.Lambda) -> ast.Lambda:
        return node

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> ast.AST:
        first = node.generators[0]
        items, first.iter = self.visit(first.iter), ast.Constant(None)  # that is evaluated outside
        self._bound.append(set(analysis.assigned_names(clause.target for clause in node.generators)))
        self.generic_visit(node)
        self._bound.pop()
        first.iter = items
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def _parsed(self, text: str, like: ast.AST) -> list[ast.stmt]:
        block = ast.parse(text.format(**{role: self.name(role) for role in ("once", "item", "stop", "broke")})).body
        for node in (node for statement in block for node in ast.walk(statement)):
            ast.copy_location(node, like)
        return block

    def _once(self, body: list[ast.stmt], otherwise: list[ast.stmt]) -> ast.stmt:
        """A loop of one iteration, which is something for a jump to leave."""
        (loop,) = self._parsed("for {once} in (0,): pass", self._loop)
        assert isinstance(loop, ast.For)
        loop.body, loop.orelse = body, otherwise
        return loop

    def whole(self, body: list[ast.stmt]) -> list[ast.stmt]:
        block, loop = self._block(body), self._loop
        if not self._may_stop:
            return block + loop.orelse
        block = [*self._parsed("{stop} = {broke} = False", loop), self._once(block, [])]
        if loop.orelse:
            (ending,) = self._parsed("if not {broke}: pass", loop)
            assert isinstance(ending, ast.If)
            ending.body = loop.orelse
            block.append(ending)
        return block

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        return [new for statement in block for new in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Expr(ast.Yield(value)):
                return self._consumer(value or ast.copy_location(ast.Constant(None), node), node)
            case ast.Expr(ast.YieldFrom(items)):
                (loop,) = self._parsed("for {item} in (): yield {item}", node)
                assert isinstance(loop, ast.For)
                loop.iter = items
                return self._statement(loop)
            case ast.Return(value):
                last = [ast.copy_location(ast.Expr(value), node)] if value else []
                return [*last, *self._parsed("{stop} = True; break", node)]
            case ast.If() | ast.For() | ast.While():
                may_stop = any(isinstance(part, ast.Yield | ast.YieldFrom | ast.Return) for part in ast.walk(node))
                node.body, node.orelse = self._block(node.body), self._block(node.orelse)
                if may_stop and self._may_stop and not isinstance(node, ast.If):
                    return [node, *self._parsed("if {stop}: break", node)]
        return [node]

    def _consumer(self, value: ast.expr, like: ast.stmt) -> list[ast.stmt]:
        loop = self._loop
        assign = ast.copy_location(ast.Assign([loop.target], value), like)
        if not self._has_jumps:
            return [assign, *loop.body]
        if not analysis.breaks_out(loop.body):
            return [assign, self._once(loop.body, [])]
        body = self._once(loop.body, self._parsed("{broke} = False", loop))
        return [
            assign,
            *self._parsed("{broke} = True", loop),
            body,
            *self._parsed("if {broke}: {stop} = True; break", loop),
        ]
