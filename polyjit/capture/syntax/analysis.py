"""What can be read off a syntax tree without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache
from inspect import Parameter, Signature
from typing import TypeVar

T = TypeVar("T")

_NEW_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NAMED = (ast.FunctionDef, ast.MatchAs, ast.MatchStar, ast.ExceptHandler)


def children(node: ast.AST) -> list[ast.AST]:
    """`ast.iter_child_nodes`, in a third of its time. A generated function has 100,000 nodes."""
    found: list[ast.AST] = []
    for field in node._fields:
        if isinstance(value := getattr(node, field, None), ast.AST):
            found.append(value)
        elif type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
    return found


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that belong to this scope: not those inside nested functions, nor a comprehension's targets."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += reversed([node.iter, *node.ifs])
        elif node._fields and not isinstance(node, _NEW_SCOPES):
            pending += reversed(children(node))


def assigned_names(nodes: Iterable[ast.AST]) -> list[str]:
    return _assigned(own_nodes(nodes))


def _assigned(nodes: Iterable[ast.AST]) -> list[str]:
    names = []
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, _NAMED) and node.name:
            names.append(node.name)
        elif isinstance(node, ast.MatchMapping) and node.rest:
            names.append(node.rest)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
    return list(dict.fromkeys(names))


@lru_cache(maxsize=4096)
def read_names(node: ast.AST) -> tuple[str, ...]:
    """Every name that a statement or an expression may read, also from the functions that it defines."""
    nodes = [node]
    for inner in nodes:
        nodes += children(inner)
    updated = {inner.target for inner in nodes if isinstance(inner, ast.AugAssign)}
    names = (n for n in nodes if isinstance(n, ast.Name) and (isinstance(n.ctx, ast.Load) or n in updated))
    return tuple(dict.fromkeys(name.id for name in names))


@lru_cache(maxsize=1024)
def loop_names(loop: ast.For | ast.While) -> tuple[list[str], set[str]]:
    """The names that a loop assigns, and those that an iteration may read before it has assigned them."""
    exposed: set[str] = set()
    if isinstance(loop, ast.For):
        _scan([ast.Assign([loop.target], ast.Constant(None)), *loop.body], set(), exposed)
        return assigned_names([loop.target, *loop.body]), exposed
    _scan([*loop.body, ast.Expr(loop.test)], set(), exposed)
    return assigned_names([loop.test, *loop.body]), exposed


def _scan(block: list[ast.stmt], assigned: set[str], exposed: set[str]) -> set[str]:
    """Collect the names that are read while not `assigned`, and give those that are surely assigned at the end."""
    for node in block:
        match node:
            case ast.If():
                exposed.update(set(read_names(node.test)) - assigned)
                ends = [_scan(side, assigned, exposed) for side in (node.body, node.orelse)]
                assigned = ends[always_jumps(node.body)] & ends[not always_jumps(node.orelse)]
            case ast.For() | ast.While():
                head = node.iter if isinstance(node, ast.For) else node.test
                exposed.update(loop_names(node)[1].union(read_names(head)) - assigned)
                _scan(node.orelse, assigned, exposed)
            case ast.Try():
                exposed.update(set(read_names(node)) - assigned)  # any of its assignments may be skipped
            case _:
                exposed.update(set(read_names(node)) - assigned)
                assigned = assigned.union(assigned_names([node]))
    return assigned


def index_name(loop: ast.For | ast.While) -> str:
    target = loop.target if isinstance(loop, ast.For) else None
    first = target.elts[0] if isinstance(target, ast.Tuple) and target.elts else target
    return first.id.lstrip("<").partition(" ")[0] if isinstance(first, ast.Name) and first.id != "_" else "step"


@lru_cache(maxsize=1024)
def body_of(definition: ast.FunctionDef | ast.Lambda) -> list[ast.stmt]:
    """The statements, ending in a `return` on every path."""
    if isinstance(definition, ast.Lambda):
        return [ast.copy_location(ast.Return(definition.body), definition.body)]
    return [*definition.body, ast.copy_location(ast.Return(None), definition.body[-1])]


@lru_cache(maxsize=8)
def _scope(definition: ast.FunctionDef | ast.Lambda) -> list[ast.AST]:
    return list(own_nodes(body_of(definition)))


@lru_cache(maxsize=1024)
def local_names(definition: ast.FunctionDef | ast.Lambda) -> frozenset[str]:
    nodes = _scope(definition)
    declared = {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
    return frozenset([*signature(definition.args).parameters, *_assigned(nodes)]) - declared


@lru_cache(maxsize=1024)
def signature(arguments: ast.arguments) -> Signature:
    """A default is given as its position in `__defaults__`, or as its key in `__kwdefaults__`."""
    positional = [*arguments.posonlyargs, *arguments.args]
    required = len(positional) - len(arguments.defaults)
    parameters = [
        Parameter(
            arg.arg,
            Parameter.POSITIONAL_ONLY if k < len(arguments.posonlyargs) else Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if k < required else k - required,
        )
        for k, arg in enumerate(positional)
    ]
    if arguments.vararg:
        parameters.append(Parameter(arguments.vararg.arg, Parameter.VAR_POSITIONAL))
    for arg, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        parameters.append(Parameter(arg.arg, Parameter.KEYWORD_ONLY, default=arg.arg if default else Parameter.empty))
    if arguments.kwarg:
        parameters.append(Parameter(arguments.kwarg.arg, Parameter.VAR_KEYWORD))
    return Signature(parameters)


def has_literal_default(arguments: ast.arguments, key: int | str) -> bool:
    named = {arg.arg: default for arg, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)}
    default = arguments.defaults[key] if isinstance(key, int) else named[key]
    return default is not None and not read_names(default)


def yields(block: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(block))


@lru_cache(maxsize=1024)
def is_generator(definition: ast.FunctionDef | ast.Lambda) -> bool:
    return not {ast.Yield, ast.YieldFrom}.isdisjoint(map(type, _scope(definition)))


def gathered(items: list[T], starred: list[bool]) -> list[T | list[T]]:
    """The items for the targets of an unpacking. If there are enough, a starred target gets a list of its share."""
    if True not in starred or len(items) < len(starred) - 1:
        return list(items)
    start = starred.index(True)
    end = len(items) - (len(starred) - 1 - start)
    return [*items[:start], items[start:end], *items[end:]]


def always_jumps(block: list[ast.stmt]) -> bool:
    return bool(block) and isinstance(block[-1], ast.Return | ast.Break | ast.Continue)


def breaks_out(block: Iterable[ast.AST]) -> bool:
    """Whether a loop's body holds a `break` of its own."""
    return any(
        isinstance(node, ast.Break)
        or breaks_out(node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node))
        for node in block
    )
