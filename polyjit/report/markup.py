"""HTML from text. Whatever is not `Markup` is escaped, so the user's text cannot become a tag."""

from __future__ import annotations

import html
import keyword
import re
from collections.abc import Iterable


class Markup(str):
    pass


def join(parts: Iterable[str]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else html.escape(part) for part in parts))


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """In an attribute's name, a trailing underscore is dropped and the others become hyphens."""
    given = {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items() if value is not None}
    text = "".join(f' {key}="{html.escape(_attribute(value))}"' for key, value in given.items())
    return Markup(f"<{name}{text}>{join(children)}</{name}>")


def _attribute(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def svg(width: float, height: float, label: str, parts: Iterable[str]) -> Markup:
    return tag("div", tag("svg", *parts, width=width, height=height, role="img", aria_label=label), class_="scroll")


def hue(number: int) -> str:
    """A style that gives an element the colour `--c`. Neighbouring numbers get colours far apart."""
    return f"--c:hsl({(210 + 137 * number) % 360} 70% 52%)"


def _lexer(comment: str, keywords: Iterable[str], types: str) -> re.Pattern[str]:
    # Each group is named after the tag that shows it.
    number = r"\b\d[\w.]*(?:e[-+]\d+f?)?"
    return re.compile(
        rf"(?P<i>{comment})|\b(?P<b>{'|'.join(keywords)})\b|\b(?P<u>{types})\b|(?P<em>{number}|\".*?\"|'.*?')"
    )


C = _lexer(
    r"/\*.*?(?:\*/|$)|^\s*#.*",
    ["for", "if", "else", "return", "break", "static", "const", "restrict"],
    r"void|int|float|double|bool|u?int\d+_t|[fiu]\d+x\d+",
)
PYTHON = _lexer(r"#.*", keyword.kwlist, r"np|range|len")


def highlight(line: str, language: re.Pattern[str]) -> Markup:
    parts, done = [], 0
    for token in language.finditer(line):
        parts += [line[done : token.start()], tag(str(token.lastgroup), token.group())]
        done = token.end()
    return join([*parts, line[done:]])
