"""HTML from text. Whatever is not `Markup` is escaped, so the user's text cannot become a tag.

Jupyter removes style sheets and SVG from a notebook that is not trusted, but keeps plain `style` attributes. Those
carry what the page cannot be read without.
"""

from __future__ import annotations

import colorsys
import html
import keyword
import re
from collections.abc import Iterable
from pathlib import Path


class Markup(str):
    pass


def join(parts: Iterable[str]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else html.escape(part) for part in parts))


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """In an attribute's name, a trailing underscore is dropped and the others become hyphens."""
    given = {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items() if value is not None}
    text = "".join(f' {key}="{html.escape(_attribute(value))}"' for key, value in given.items())
    return Markup(f"<{name}{text}>{join(children)}</{name}>")


def void(name: str, /, **attributes: object) -> Markup:
    """An element that has no end tag."""
    return Markup(tag(name, **attributes).removesuffix(f"></{name}>") + "/>")


def document(*parts: str, style: str = "") -> str:
    """Self-contained, and in ASCII, so that a saved page needs no charset."""
    sheet = Path(__file__).with_name("page.css").read_text(encoding="utf-8") + style
    whole = tag("div", tag("style", Markup(sheet)), *parts, class_="polyjit mathjax_ignore")
    return whole.encode("ascii", "xmlcharrefreplace").decode()


def _attribute(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def svg(width: float, height: float, label: str, parts: Iterable[str]) -> Markup:
    return if_styled(tag("svg", *parts, width=width, height=height, role="img", aria_label=label))


def if_styled(*parts: str) -> Markup:
    """Hidden until the style sheet shows it. Without one, only the labels of a picture would be left."""
    return tag("div", *parts, class_="picture", style="display:none")


def listing(lines: Iterable[Markup], *, wrap: bool = False) -> Markup:
    spaces = "pre-wrap" if wrap else "pre"
    style = f"white-space:{spaces};word-break:normal;overflow:auto;max-height:36em;margin:0 0 0.5em"
    return tag("pre", *lines, class_="wrap" if wrap else None, style=style)


def line(*parts: str, **attributes: object) -> Markup:
    return tag("span", *parts, "\n", **attributes)


def side_by_side(left: Markup, right: Markup) -> Markup:
    """One above the other where there is no room."""
    first = tag("div", left, style="flex:2 1 300px;min-width:0;margin-right:8px")
    second = tag("div", right, style="flex:3 1 450px;min-width:0")
    return tag("div", first, second, class_="pair", style="display:flex;flex-wrap:wrap")


def hue(number: int) -> str:
    """A style that gives an element the colour `--c`. Neighbouring numbers get colours far apart."""
    return f"--c:rgb({_colour(number)})"


def tint(number: int) -> str:
    """The same, and a faint background of that colour."""
    return f"{hue(number)};background-color:rgba({_colour(number)},0.15)"


def _colour(number: int) -> str:
    return ",".join(str(round(255 * part)) for part in colorsys.hls_to_rgb((210 + 137 * number) / 360 % 1, 0.52, 0.7))


def _lexer(comment: str, keywords: Iterable[str], types: str) -> re.Pattern[str]:
    # Each group is named after the tag that shows it.
    number = r"\b\d[\w.]*(?:e[-+]\d+f?)?"
    return re.compile(
        rf"(?P<i>{comment})|\b(?P<b>{'|'.join(keywords)})\b|\b(?P<samp>{types})\b|(?P<data>{number}|\".*?\"|'.*?')"
    )


C = _lexer(
    r"/\*.*?(?:\*/|$)|^\s*#.*",
    ["for", "if", "else", "return", "break", "static", "const", "restrict"],
    r"void|int|float|double|bool|u?int\d+_t|[fiu]\d+x\d+",
)
PYTHON = _lexer(r"#.*", keyword.kwlist, r"np|range|len")


def highlight(text: str, language: re.Pattern[str]) -> Markup:
    parts, done = [], 0
    for token in language.finditer(text):
        parts += [text[done : token.start()], tag(str(token.lastgroup), token.group())]
        done = token.end()
    return join([*parts, text[done:]])
