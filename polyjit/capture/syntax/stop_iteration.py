"""A `StopIteration` that leaves a generator becomes a `RuntimeError`.

A generator is spliced into the code that consumes it, so no frame shows that one is running. Instead, its calls and
its `raise` statements are marked in the syntax tree, apart from those in a `try`, whose handlers come first.
"""

from __future__ import annotations

import ast

from polyjit.capture.state import Raised, current
from polyjit.capture.syntax import analysis
from polyjit.errors import Unsupported

_MARK = "in_generator"


def mark_generators(node: ast.AST, is_inside: bool = False) -> None:
    if is_inside and isinstance(node, ast.Call | ast.Raise):
        vars(node)[_MARK] = True
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        is_inside = analysis.is_generator(node)
    if isinstance(node, ast.GeneratorExp):  # its first iterable is evaluated before it starts
        first, *others = node.generators
        mark_generators(first.iter, is_inside)
        parts, is_inside = [node.elt, *first.ifs, *others], True
    else:
        parts = list(ast.iter_child_nodes(node))
    for part in parts:
        mark_generators(part, is_inside and not (isinstance(node, ast.Try) and part in node.body))


def as_it_arrives(error: Raised, *nodes: ast.AST) -> Raised:
    """What the code outside sees of an exception that is raised here, by these nodes."""
    state = current()
    if not issubclass(error.error, StopIteration) or not any(_MARK in vars(node) for node in (*state.nodes, *nodes)):
        return error
    if state.open_tries:
        raise Unsupported("`StopIteration` may be raised inside both a generator and a `try`; give `next` a default")
    return Raised(RuntimeError, "generator raised StopIteration")


def exhausted() -> Raised:
    """For `next` where no item is left. As itself, the exception would end some loop of the interpreter's."""
    return as_it_arrives(Raised(StopIteration, ""))
