"""The patterns of `match`. Structure is matched when compiling; a number may be compared in compiled code."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

from polyjit.capture.flow import branches
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.syntax import analysis, inspection
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.errors import Unsupported
from polyjit.ops.core.scalars import PyBool, truth


def matches(interpreter: BlockRunner, pattern: ast.pattern, value: Any) -> Truth:
    """Whether a value fits a pattern. Assigns the names that the pattern binds."""

    def every(pairs: Iterable[tuple[ast.pattern, Any]], combine: Callable[..., Truth] = branches.both) -> Truth:
        tests = [partial(matches, interpreter, part, item) for part, item in pairs]
        neutral: Truth = combine is branches.both
        return reduce(lambda fits, test: combine(interpreter.frame, fits, test), tests, neutral)

    match pattern:
        case ast.MatchValue(constant):
            return truth(value == interpreter.evaluate(constant))
        case ast.MatchSingleton(constant) if not isinstance(value, PyBool):
            return value is constant
        case ast.MatchOr(options):
            return every(((option, value) for option in options), branches.either)
        case ast.MatchAs(inner, name) if inner is not None:
            return every([(inner, value), (ast.MatchAs(None, name), value)])
        case ast.MatchAs(name=name) | ast.MatchStar(name):
            if name is not None:
                interpreter.store(name, value)
            return True
        case ast.MatchSequence(parts):
            items = _items_for(parts, value)
            return items is not None and every(zip(parts, items, strict=True))
        case ast.MatchMapping(keys, parts, None):
            names = list(map(interpreter.evaluate, keys))
            found = inspection.is_instance(value, dict) and all(name in value for name in names)
            return found and every(zip(parts, (value[name] for name in names), strict=True))
        case ast.MatchClass(kind, [], names, parts):
            found = inspection.is_instance(value, interpreter.evaluate(kind))
            found = found and all(inspection.has_attribute(value, name) for name in names)
            return found and every(zip(parts, (inspection.attribute(value, name) for name in names), strict=True))
    raise Unsupported(f"the pattern `{ast.unparse(pattern)}` is not supported")


def _items_for(parts: list[ast.pattern], value: Any) -> list[Any] | None:
    """An item for each part of a sequence pattern, if the value is a sequence of a length that fits."""
    if not inspection.is_instance(value, (list, tuple, range)):
        return None
    items = analysis.gathered(list(value), [isinstance(part, ast.MatchStar) for part in parts])
    return items if len(items) == len(parts) else None
