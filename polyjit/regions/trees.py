"""Reading and building Python syntax trees. The user's tree is shared with capture, so nothing here changes it."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar, cast

from polyjit.capture.syntax import analysis

N = TypeVar("N", bound=ast.AST)
Piece = ast.AST | list[ast.stmt] | int

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def mapped(node: N, change: Callable[[ast.AST], ast.AST | list[ast.stmt] | None]) -> N:
    """A copy in which each child is what `change` gives for it. Where that is None, the child is mapped in turn."""

    def child(value: object) -> object:
        if not isinstance(value, ast.AST):
            return value
        return mapped(value, change) if (new := change(value)) is None else new

    result = copy.copy(node)
    for field, value in ast.iter_fields(node):
        if isinstance(value, list):
            items = (new if isinstance(new := child(item), list) else [new] for item in value)
            setattr(result, field, [part for item in items for part in item])
        else:
            setattr(result, field, child(value))
    return result


def template(text: str, line: int, /, **pieces: Piece) -> list[ast.stmt]:
    """Statements on one line of the user's, with pieces in place of the names in `text`.

    A name such as `_next` becomes `<next>`, which no variable of the user's can be called.
    """

    def fill(node: ast.AST) -> ast.AST | list[ast.stmt] | None:
        match node:
            case ast.Expr(ast.Name(name)) if isinstance(block := pieces.get(name), list):
                return block
            case ast.Name(name) if name in pieces:
                piece = pieces[name]
                return located(ast.Constant(piece), line) if isinstance(piece, int) else piece
            case ast.Name(name, context) if name.startswith("_"):
                return located(ast.Name(f"<{name[1:]}>", context), line)
        return None

    return mapped(located(ast.parse(text), line), fill).body


def expression(text: str, line: int, /, **pieces: Piece) -> ast.expr:
    return cast(ast.Expr, template(f"({text})", line, **pieces)[0]).value


def located(tree: N, line: int) -> N:
    """Put a new tree on a line, at no column. A refusal that arises in it then blames no statement of the user's."""
    for node in ast.walk(tree):
        vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    return tree


def name(identifier: str, line: int, *, store: bool = False) -> ast.Name:
    return located(ast.Name(identifier, ast.Store() if store else ast.Load()), line)


def constant(value: object, line: int) -> ast.expr:
    """For a tree that only capture runs, which takes any object as a constant."""
    return located(ast.Constant(value), line)  # type: ignore[arg-type]


def tuple_of(items: Iterable[ast.expr], line: int) -> ast.Tuple:
    result = located(ast.Tuple([], ast.Load()), line)
    result.elts = list(items)
    return result


def root(node: ast.expr) -> str | None:
    """The `a` of `a.b.c`, and None for any other kind of expression."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def reads(nodes: Iterable[ast.AST], without: Collection[ast.AST] = ()) -> set[str]:
    """The names that need a value for these nodes to run, or for the functions that they define to run later."""
    names: set[str] = set()
    for node in nodes:
        if node in without:
            continue
        match node:
            case ast.Name(identifier, ast.Load() | ast.Del()):
                names.add(identifier)
            case ast.AugAssign(ast.Name(identifier), _, value):
                names |= {identifier} | reads([value], without)
            case ast.Nonlocal(declared):
                names.update(declared)
            case ast.FunctionDef() | ast.Lambda():
                inside = reads(analysis.body_of(node)) - analysis.local_names(node)
                names |= inside | reads([node.args, *getattr(node, "decorator_list", [])])
            case _ if isinstance(node, COMPREHENSIONS):
                own = analysis.assigned_names(clause.target for clause in node.generators)
                names |= reads(ast.iter_child_nodes(node)).difference(own) | reads([node.generators[0].iter])
            case _:
                names |= reads(ast.iter_child_nodes(node), without)
    return names


def writes(nodes: Collection[ast.AST]) -> set[str]:
    """The names that these nodes may assign or delete."""
    classes = (node for node in analysis.own_nodes(nodes) if isinstance(node, ast.ClassDef | ast.AsyncFunctionDef))
    return {*analysis.assigned_names(nodes), *(node.name for node in classes)}


def calls(nodes: Iterable[ast.AST]) -> Iterator[ast.Call]:
    return (node for node in analysis.own_nodes(nodes) if isinstance(node, ast.Call))
