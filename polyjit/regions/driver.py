"""A function -> its driver: the same Python, in which compiled code can take over at any statement.

    for step in range(n):        for next, item in loops[2](cells, range(n)):
                                     if next == UNWATCHED: ...the original body...
                                     step = item
        u = diffuse(u)               if next <= 5 and (next := sites[4](cells)) == 4:
                                         u = callees[0](diffuse)(u)
        save(u)                      if next <= 7 and (next := sites[6](cells)) == 6:
                                         callees[1](save)(u)

A site gives the number of the next statement for Python to run: its own, unless a region has run from there. The
variables are cells, which is how regions read and assign them. What is compiled is all in the three tables, so it can
change while the driver runs, and the first call of a long `main()` is already fast.

Python runs each statement of its own in the one frame, with the user's file and lines. So tracebacks, closures,
`super()`, `try`, `with` and `yield` need nothing from us.
"""

from __future__ import annotations
import __future__

import ast
import copy
from collections.abc import Callable, Collection, Mapping
from types import CellType, CodeType, FunctionType
from typing import cast

from polyjit.capture.syntax import analysis, source
from polyjit.regions import trees
from polyjit.regions.operands import first_call
from polyjit.regions.outline import (
    BREAK,
    CALLED,
    FROM_THE_TOP,
    LOOPS,
    RAISE,
    RETURN,
    UNWATCHED,
    Outline,
    SourceStatement,
    walk,
)
from polyjit.regions.trees import expression, template

Cells = tuple[CellType, ...]

TABLES = ("<callees>", "<clock>", "<lazily>", "<loops>", "<sites>")  # free variables of a driver
PASSED = "<passed>"  # a list in which a region leaves a statement's operands, the last first, or a value to return
RESUME = "<resume>"  # a keyword argument, which fills the cells and gives the place to start from

_PROLOGUE = """
_passed = None
_cells = (lambda: VARIABLES).__closure__
_next = START
_outer = _clock.enter(IS_GENERATOR)
try:
    BODY
finally:
    _clock.leave(_outer)
"""
_STATEMENT = """
if _next < END:
    if _next > K or (_site := _sites[K]) is None or K <= (_next := _site(_cells)) <= READY:
        STATEMENT
    elif _next < 0:
        JUMPS
"""
_BODY = """
if _next == UNWATCHED:
    BIND
    ORIGINAL
else:
    if _next == TOP:
        BIND
    elif _next == RAISE:
        raise _passed.pop()
    elif _next < 0:
        JUMPS
    WATCHED
"""


class Driver:
    def __init__(self, code: CodeType, tables: Mapping[str, object]) -> None:
        self._code = code
        # Free variables are in alphabetical order, so these come before the function's own.
        self._tables = tuple(CellType(tables[name]) for name in code.co_freevars if name in TABLES)

    def like(self, function: FunctionType) -> FunctionType:
        """A function with the globals, the closure and the defaults of one that has the original code."""
        closure = self._tables + (function.__closure__ or ())
        result = FunctionType(self._code, function.__globals__, None, function.__defaults__, closure)
        result.__kwdefaults__ = function.__kwdefaults__
        return result


def cell_names(outline: Outline) -> list[str]:
    """What a driver passes as `cells`, in order."""
    return sorted([*outline.variables, PASSED])


def driver(
    outline: Outline,
    calls: Mapping[ast.Call, int],
    operands: Mapping[SourceStatement, tuple[ast.expr, ...]],
    *,
    resumes: bool = False,
) -> CodeType:
    """`calls` are those that may lead to a function of the user's, with their places in the table of callees."""
    line = outline.code.co_firstlineno
    pieces: dict[str, trees.Piece] = {
        "VARIABLES": trees.tuple_of((trees.name(name, line) for name in cell_names(outline)), line),
        "START": expression("_resume(_cells)", line) if resumes else FROM_THE_TOP,
        "IS_GENERATOR": any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(outline)),
        "BODY": _Rewriter(outline, calls, operands).block(outline.body),
    }
    return _compile(outline, template(_PROLOGUE, line, **pieces), [RESUME] * resumes)


def bare_driver(outline: Outline, calls: Mapping[ast.Call, int]) -> CodeType:
    """One with no sites, in which only these calls are redirected."""
    rewriter = _Rewriter(outline, calls, {})
    return _compile(outline, [rewriter.redirected(statement.node) for statement in outline.body])


def _own_nodes(outline: Outline) -> list[ast.AST]:
    return list(analysis.own_nodes(statement.node for statement in outline.body))


def _compile(outline: Outline, body: list[ast.stmt], keywords: Collection[str] = ()) -> CodeType:
    original, line = outline.code, outline.code.co_firstlineno

    def undeclared(node: ast.AST) -> ast.AST | None:
        """A declaration must come before all uses, and a loop's body is here twice. So they move to the top."""
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.copy_location(ast.Pass(), node)
        return node if isinstance(node, trees.SCOPES) else None

    def bare(node: ast.AST) -> ast.AST | None:
        return trees.located(ast.arg(node.arg), line) if isinstance(node, ast.arg) else None

    # Under its qualified name, and declared global, it gives the right `__qualname__` to what is defined in it.
    outer, function = (trees.located(ast.parse("def f(): pass").body[0], line) for _ in range(2))
    assert isinstance(outer, ast.FunctionDef) and isinstance(function, ast.FunctionDef)
    function.name, function.body = f"{original.co_qualname}.", body
    function = trees.mapped(function, undeclared)
    function.body[:0] = [trees.located(node, line) for node in _own_nodes(outline) for node in _declaration(node)]
    function.args = trees.mapped(outline.definition.args, bare)
    function.args.kwonlyargs += [trees.located(ast.arg(name), line) for name in keywords]
    function.args.defaults, function.args.kw_defaults = [], [None] * len(function.args.kwonlyargs)
    outer.args.args = [trees.located(ast.arg(name), line) for name in (*TABLES, *original.co_freevars)]
    outer.body = [trees.located(ast.Global([function.name]), line), function]
    flags = original.co_flags & __future__.annotations.compiler_flag
    module = compile(ast.Module([outer], []), original.co_filename, "exec", flags, dont_inherit=True)
    code = _inner(_inner(module))
    assert code.co_freevars[len(code.co_freevars) - len(original.co_freevars) :] == original.co_freevars
    source.register_nested(code, outline.definition)
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname)


def _declaration(node: ast.AST) -> list[ast.stmt]:
    return [copy.copy(node)] if isinstance(node, ast.Global | ast.Nonlocal) else []


def _inner(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


class _Rewriter:
    def __init__(
        self, outline: Outline, calls: Mapping[ast.Call, int], operands: Mapping[SourceStatement, tuple[ast.expr, ...]]
    ) -> None:
        self._outline, self._calls, self._operands = outline, calls, operands

    def block(self, block: list[SourceStatement]) -> list[ast.stmt]:
        return [
            node
            for each in block
            for node in template(
                _STATEMENT,
                each.node.lineno,
                K=each.number,
                READY=each.number + 1,
                END=each.end,
                STATEMENT=self._statement(each),
                JUMPS=_jumps(each.node.lineno, in_loop=each.loop() is not None, returns=_returns(each.onward)),
            )
        ]

    def redirected(self, tree: trees.N, passed: Mapping[ast.expr, int] | None = None) -> trees.N:
        """With its calls going by the table of callees. At the places in `passed`, those values are already at hand."""

        def change(node: ast.AST) -> ast.AST | None:
            new = node if isinstance(node, trees.SCOPES) else trees.mapped(node, change)
            if isinstance(new, ast.Call) and isinstance(node, ast.Call) and node in self._calls:
                new.func = expression("_callees[N](F)", node.lineno, N=self._calls[node], F=new.func)
            if passed and isinstance(node, ast.expr) and node in passed:
                return expression("_passed.pop() if _next == PLACE else OWN", node.lineno, PLACE=passed[node], OWN=new)
            return new

        return cast(trees.N, change(tree))

    def _statement(self, statement: SourceStatement) -> list[ast.stmt]:
        line = statement.node.lineno
        if not statement.blocks:
            node = statement.node
            passed = dict.fromkeys(self._operands.get(statement, ()), statement.number + 1)
            if call := first_call(node, self._outline):
                passed.setdefault(call, statement.number + CALLED)
            return [self.redirected(node, passed)]
        new = statement.with_blocks(self.block, self.redirected)
        if isinstance(new, ast.If):
            # After a side exit, Python goes on at a statement inside, whose conditions are known to hold.
            inside = "TEST if _next <= K else _next < END"
            new.test = expression(inside, line, TEST=new.test, K=statement.number, END=statement.blocks[0][-1].end)
        return _loop(statement, new, self.redirected) if isinstance(new, LOOPS) else [new]


def _loop(
    statement: SourceStatement, loop: ast.For | ast.While, redirected: Callable[[ast.expr], ast.expr]
) -> list[ast.stmt]:
    node, number, line = statement.node, statement.number, statement.node.lineno
    assert isinstance(node, LOOPS)
    bind = template("TARGET = _item", line, TARGET=loop.target) if isinstance(loop, ast.For) else template("pass", line)
    jumps = _jumps(line, in_loop=True, returns=_returns(statement.blocks[0]))
    loop.body = template(
        _BODY,
        line,
        RAISE=RAISE,
        UNWATCHED=UNWATCHED,
        TOP=FROM_THE_TOP,
        BIND=bind,
        JUMPS=jumps,
        ORIGINAL=node.body,
        WATCHED=loop.body,
    )
    if isinstance(loop, ast.For):
        assert isinstance(node, ast.For)
        loop.target = trees.located(
            ast.Tuple([trees.name(n, line, store=True) for n in ("<next>", "<item>")], ast.Store()), line
        )
        loop.iter = expression("_loops[K](_cells, ITEMS)", line, K=number, ITEMS=_lazily(node.iter, redirected))
        return [loop]
    turn = f"<turn {number}>"
    test = "TEST if TOP <= (_next := TURN()) <= UNWATCHED else _next != DONE"
    loop.test = expression(
        test, line, TEST=loop.test, TURN=trees.name(turn, line), TOP=FROM_THE_TOP, UNWATCHED=UNWATCHED, DONE=number + 1
    )
    return [*template("TURN = _loops[K](_cells)", line, TURN=trees.name(turn, line, store=True), K=number), loop]


def _lazily(items: ast.expr, redirected: Callable[[ast.expr], ast.expr]) -> ast.expr:
    """A loop over `enumerate(x)` or `zip(x, y)` can be compiled from any position only if it knows `x` and `y`."""
    match items:
        case ast.Call(ast.Name("enumerate" | "zip"), arguments, keywords):
            call = copy.copy(items)
            call.func = trees.name("<lazily>", items.lineno)
            call.args = [items.func, *(_lazily(argument, redirected) for argument in arguments)]
            call.keywords = [
                trees.mapped(keyword, lambda value: redirected(cast(ast.expr, value))) for keyword in keywords
            ]
            return call
    return redirected(items)


def _returns(block: list[SourceStatement]) -> bool:
    return any(isinstance(statement.node, ast.Return) for statement in walk(block))


def _jumps(line: int, *, in_loop: bool, returns: bool) -> list[ast.stmt]:
    """Does what a region has found that it must."""
    lines = [f"if _next == {RETURN}: return _passed.pop()"] * returns
    lines += [f"if _next == {BREAK}: break", "continue"] * in_loop
    return template("\n".join(lines) or "pass", line)
