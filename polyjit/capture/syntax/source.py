"""The syntax tree of a function, proved to be the code that Python runs.

The file may have been edited since it was imported, and one line may hold several lambdas. So the text is
compiled again, and a definition is accepted only if it gives the same bytecode.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import inspect
import linecache
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from polyjit.capture.syntax.mangling import mangle
from polyjit.capture.syntax.stop_iteration import mark_generators
from polyjit.ops.core.tracer import TooLong

Definition = ast.FunctionDef | ast.Lambda

MAX_LINES = 10_000

_found: WeakKeyDictionary[CodeType, Definition] = WeakKeyDictionary()


def definition_of(code: CodeType, namespace: dict[str, object]) -> Definition | None:
    if code not in _found:
        if count_lines(code) > MAX_LINES:  # even parsing it would take seconds
            raise TooLong(
                f"`{code.co_name}` has more than {MAX_LINES} lines of code; use loops, or compile it in parts"
            )
        found = _search(code, namespace)
        if found is None:
            linecache.checkcache(code.co_filename)  # the module may have been reloaded
            found = _search(code, namespace)
        if found is None:
            return None
        if any(inner.co_flags & inspect.CO_GENERATOR for inner in _nested(code)):
            mark_generators(found)
        _found[code] = found
    return _found[code]


def count_lines(code: CodeType) -> int:
    """Those that have code."""
    return len({line for _, _, line in code.co_lines()})


def register(code: CodeType, definition: Definition) -> None:
    """For code that was made from a syntax tree, and so has no text."""
    _found[code] = definition


def register_nested(code: CodeType, definition: Definition) -> None:
    """For the functions that are defined inside code that was made by rewriting this definition."""
    tree = ast.Module(
        [definition if isinstance(definition, ast.stmt) else ast.copy_location(ast.Expr(definition), definition)], []
    )
    for inner in list(_nested(code))[1:]:
        if node := _node_of(inner, tree):
            register(inner, node)


def lines_of(code: CodeType, namespace: dict[str, object]) -> list[str]:
    """The text that `code` may have come from. Newer Pythons keep that of `-c` and the prompt apart from files."""
    interactive: Callable[[CodeType], list[str]] = getattr(linecache, "_getlines_from_code", lambda code: [])
    return linecache.getlines(code.co_filename, namespace) or interactive(code)


def _search(code: CodeType, namespace: dict[str, object]) -> Definition | None:
    text = "".join(lines_of(code, namespace))
    flags = code.co_flags & __future__.annotations.compiler_flag
    rewritten = any(name.startswith("@py") for inner in _nested(code) for name in inner.co_names + inner.co_varnames)
    # A file is compiled whole, and a notebook's cell one statement at a time. That changes the bytecode.
    for line in (None, code.co_firstlineno):
        try:
            tree, module = _compile(text, code.co_filename, flags, line, rewritten)
        except (SyntaxError, ValueError):
            return None
        for candidate in _nested(module):
            if candidate.co_firstlineno == code.co_firstlineno and _fingerprint(candidate) == _fingerprint(code):
                return _node_of(candidate, tree)
    return _compiled_alone(code, _compile(text, code.co_filename, flags, None, rewritten)[0])


def _compiled_alone(code: CodeType, tree: ast.Module) -> Definition | None:
    """IPython's `%autoreload` compiles an edited function or method by itself, and so on other lines."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            text = ast.unparse(node)
            with contextlib.suppress(SyntaxError):
                alone = f"class Reloaded:\n{textwrap.indent(text, ' ')}" if "." in code.co_qualname else text
                candidates = _nested(_compile(alone, code.co_filename, 0, None, False)[1])
                if any(
                    candidate.co_name == code.co_name and _fingerprint(candidate) == _fingerprint(code)
                    for candidate in candidates
                ):
                    return node
    return None


@lru_cache(maxsize=16)
def _compile(text: str, file: str, flags: int, line: int | None, rewritten: bool) -> tuple[ast.Module, CodeType]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the user has seen these on import
        tree = ast.parse(text, file)
        if line is not None:
            tree.body = _around(line, tree)
        runs = tree
        if rewritten and (pytest := sys.modules.get("_pytest.assertion.rewrite")):
            pytest.rewrite_asserts(runs := copy.deepcopy(tree), text.encode(), file)
        code = compile(runs, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    mangle(tree)
    return tree, code


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _fingerprint(code: CodeType) -> tuple[object, ...]:
    constants = [
        _fingerprint(c) if isinstance(c, CodeType) else c if isinstance(c, frozenset) else repr(c)
        for c in code.co_consts
    ]
    arguments = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & 0x2C)
    names = (code.co_name, code.co_names, code.co_varnames, code.co_freevars)
    return code.co_code, code.co_exceptiontable, constants, names, arguments


def _first_line(node: ast.stmt | ast.expr) -> int:
    return int(min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]))


def _around(line: int, tree: ast.Module) -> list[ast.stmt]:
    return [node for node in tree.body if _first_line(node) <= line <= (node.end_lineno or line)]


def _node_of(code: CodeType, tree: ast.Module) -> Definition | None:
    candidates = [
        node
        for statement in _around(code.co_firstlineno, tree)
        for node in ast.walk(statement)
        if isinstance(node, Definition)
        and getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
    ]
    if len(candidates) > 1:
        # The innermost lambda whose body holds every instruction that has a place.
        spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and c is not None and d]
        candidates = [node for node in candidates if spans and all(_holds(node.body, span) for span in spans)]
    return candidates[-1] if candidates else None


def _holds(node: Any, span: tuple[tuple[int, int], tuple[int, int]]) -> bool:
    return bool((node.lineno, node.col_offset) <= span[0] and span[1] <= (node.end_lineno, node.end_col_offset))


def constant_set(node: ast.Set, codes: Iterable[CodeType]) -> frozenset[object] | None:
    """The constant that Python's compiler has made of a display such as `{1, 9, 17}`. Its order is that of the set."""
    if any(isinstance(part, ast.Name) for part in ast.walk(node)) or len(node.elts) < 3:
        return None
    try:
        members = set(map(repr, ast.literal_eval(node)))
    except (ValueError, TypeError):
        return None
    pending: list[object] = list(codes)
    while pending:
        if isinstance(constant := pending.pop(), CodeType):
            pending += constant.co_consts
        elif isinstance(constant, frozenset) and set(map(repr, constant)) == members:
            return constant
    return None
