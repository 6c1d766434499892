"""What can be read off a syntax tree without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from inspect import Parameter, Signature

_NEW_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that belong to this scope: not those inside nested functions, nor a comprehension's targets."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, _NEW_SCOPES):
            yield from own_nodes(ast.iter_child_nodes(node))


def assigned_names(nodes: Iterable[ast.AST]) -> list[str]:
    names = []
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.append(node.name)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
    return list(dict.fromkeys(names))


def body_of(definition: ast.FunctionDef | ast.Lambda) -> list[ast.stmt]:
    """The statements, ending in a `return` on every path."""
    if isinstance(definition, ast.Lambda):
        return [ast.copy_location(ast.Return(definition.body), definition.body)]
    return [*definition.body, ast.copy_location(ast.Return(None), definition.body[-1])]


def local_names(definition: ast.FunctionDef | ast.Lambda) -> frozenset[str]:
    body = body_of(definition)
    declared = {name for node in own_nodes(body) if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return frozenset([*signature(definition.args).parameters, *assigned_names(body)]) - declared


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


def always_jumps(block: list[ast.stmt]) -> bool:
    return bool(block) and isinstance(block[-1], ast.Return | ast.Break | ast.Continue | ast.Raise)


def breaks_out(block: Iterable[ast.AST]) -> bool:
    """Whether a loop's body holds a `break` of its own."""
    return any(
        isinstance(node, ast.Break)
        or breaks_out(node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node))
        for node in block
    )
