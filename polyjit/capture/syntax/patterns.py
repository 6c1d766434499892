"""The patterns of `match`. Structure is matched when compiling, but for numbers and lengths that data decides."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from polyjit.capture.containers.base import Collection
from polyjit.capture.containers.lists import List
from polyjit.capture.flow import branches
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.deferred import resolve
from polyjit.capture.state import current
from polyjit.capture.syntax import analysis, inspection, library
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.syntax.comparisons import compare
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.containers import as_iterable
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ops.core.conversion import as_size
from polyjit.ops.core.scalars import python_int, truth

_SEQUENCE, _MAPPING = 1 << 5, 1 << 6  # flags of a class
_MATCH_THEMSELVES = (bool, int, float, str, bytes, tuple, list, dict, set, frozenset)  # as in `case int(n)`


def matches(interpreter: BlockRunner, pattern: ast.pattern, value: Any) -> Truth:
    """Whether a value fits a pattern. Assigns the names that the pattern binds."""

    def every(pairs: Iterable[tuple[ast.pattern, Value]], combine: Callable[..., Truth] = branches.both) -> Truth:
        tests = [partial(matches, interpreter, part, item) for part, item in pairs]
        neutral: Truth = combine is branches.both
        return reduce(lambda fits, test: combine(interpreter.frame, fits, test), tests, neutral)

    match pattern:
        case ast.MatchValue(constant):
            return truth(value == interpreter.evaluate(constant))
        case ast.MatchSingleton(constant):
            return truth(compare(ast.Is(), value, constant))
        case ast.MatchOr(options):
            return every(((option, value) for option in options), branches.either)
        case ast.MatchAs(inner, name) if inner is not None:
            return every([(inner, value), (ast.MatchAs(None, name), value)])
        case ast.MatchAs(name=name) | ast.MatchStar(name):
            if name is not None:
                interpreter.store(name, value)
            return True
        case ast.MatchSequence(parts) if isinstance(value, Collection) and _has_flag(value, _SEQUENCE):
            stars = [k for k, part in enumerate(parts) if isinstance(part, ast.MatchStar)]
            length = python_int(value._length)
            fits = truth(length >= len(parts) - 1 if stars else length == len(parts))
            return branches.both(
                interpreter.frame,
                fits,
                lambda: every(zip(parts, _steered_items(value, stars, len(parts)), strict=True)),
            )
        case ast.MatchSequence(parts):
            items = _items_for(parts, value)
            return items is not None and every(zip(parts, items, strict=True))
        case ast.MatchMapping(keys, parts, rest):
            wanted = list(map(interpreter.evaluate, keys))
            if not (_has_flag(value, _MAPPING) and all(key in value for key in wanted)):
                return False
            others = [(ast.MatchAs(None, rest), {k: value[k] for k in value if k not in wanted})] if rest else []
            return every([*zip(parts, (value[key] for key in wanted), strict=True), *others])
        case ast.MatchClass(kind, leading, names, parts):
            cls = interpreter.evaluate(kind)
            if not inspection.is_instance(value, cls):
                return False
            if isinstance(cls, type) and cls in _MATCH_THEMSELVES and len(leading) == 1 and not names:
                return every([(leading[0], value)])
            positional = list(as_iterable(inspection.attribute(cls, "__match_args__"))) if leading else []
            names = [*map(str, positional[: len(leading)]), *names]
            found = all(inspection.has_attribute(value, name) for name in names)
            return found and every(zip(leading + parts, (inspection.attribute(value, n) for n in names), strict=True))
    raise Unsupported(f"the pattern `{ast.unparse(pattern)}` is not supported")


def _has_flag(value: Value, flag: int) -> bool:
    """Whether the class is a sequence or a mapping. Registering it with the abstract class sets the flag."""
    kind = inspection.type_of(value)
    admission().classes.is_subclass(kind, Sequence if flag == _SEQUENCE else Mapping)
    return bool(kind.__flags__ & flag)


def _steered_items(items: Collection, stars: list[int], count: int) -> list[Value]:
    """Like `_items_for`, for a sequence whose length data decides and is known to fit."""
    if not stars:
        return list(map(resolve, items._unpacked(count)))
    whole = items if isinstance(items, List) else List._of(items, current().here("matched"))
    return list(map(resolve, whole._around(stars[0], count)))


def _items_for(parts: list[ast.pattern], value: Sequence[Value]) -> list[Value] | None:
    """An item for each part of a sequence pattern, if the value is a sequence of a length that fits."""
    if not _has_flag(value, _SEQUENCE):
        return None
    starred = [isinstance(part, ast.MatchStar) for part in parts]
    length = python_int(as_size(library.call(library.wrap(len), value)))
    if not (length >= len(parts) - 1 if any(starred) else length == len(parts)):
        return None
    return analysis.gathered([value[k] for k in range(length)], starred)
