"""Indents lines of C, and breaks the long ones."""

from __future__ import annotations

import re
from collections.abc import Iterable

WIDTH = 116

_TOKEN = re.compile(r"[(\[{]|[)\]}]|(?:,| (?:\|\||&&|[?:|^&+*/-]))(?= )")
_LOOSENESS = {",": 0, "?": 1, ":": 1, "||": 2, "&&": 3, "|": 4, "^": 4, "&": 4, "+": 5, "-": 5, "*": 6, "/": 6}


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def folded(line: str, width: int = WIDTH) -> str:
    """Broken after the commas and operators that are least deep in brackets. A comment at its end does not count."""
    code = line.partition("/*")[0].rstrip()
    if len(code) <= width or code.lstrip().startswith("#"):
        return line
    ranks = _ranked_breaks(code)
    margin = " " * (len(code) - len(code.lstrip()) + 4)
    pieces, start, room = [], 0, width
    while len(code) - start > room:
        fitting = [at for at in range(start + room, start + room // 4, -1) if at in ranks]
        if not fitting:
            break
        end = min(fitting, key=ranks.__getitem__)
        pieces.append(line[start:end])
        start, room = end + 1, max(width - len(margin), width // 2)
    return f"\n{margin}".join([*pieces, line[start:]])


def _ranked_breaks(code: str) -> dict[int, tuple[int, int]]:
    ranks, depth = {}, 0
    for token in _TOKEN.finditer(code):
        if (text := token.group().strip()) in _LOOSENESS:
            ranks[token.end()] = depth, _LOOSENESS[text]
        else:
            depth += 1 if text in "([{" else -1
    return ranks


def braced(head: str, body: Iterable[str]) -> str:
    """A definition, such as a function's, as text."""
    return "\n".join([f"{head} {{", *map(folded, indented(body)), "}\n"])
