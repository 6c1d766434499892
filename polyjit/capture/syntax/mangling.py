"""Private names. Inside `class Layer`, Python compiles `self.__gain` as `self._Layer__gain`."""

from __future__ import annotations

import ast

from polyjit.capture.syntax.analysis import children

# The fields that hold a name which Python mangles. It leaves the keywords of a call alone.
_NAMES: dict[type[ast.AST], str] = {
    ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.alias: "asname", ast.ExceptHandler: "name",
    ast.MatchAs: "name", ast.MatchStar: "name", ast.MatchMapping: "rest",
}  # fmt: skip


def mangle(node: ast.AST, class_name: str = "") -> None:
    """Rewrite the private names in a tree, in place. Methods keep their names, by which their code is found."""
    if field := _NAMES.get(type(node)):
        setattr(node, field, _mangled(getattr(node, field), class_name))
    elif isinstance(node, ast.Global | ast.Nonlocal):
        node.names = [_mangled(name, class_name) or name for name in node.names]
    for child in children(node):
        if not class_name and isinstance(child, ast.expr):  # no class can be defined in it
            continue
        is_inside = isinstance(node, ast.ClassDef) and child in node.body
        mangle(child, node.name if isinstance(node, ast.ClassDef) and is_inside else class_name)


def _mangled(name: str | None, class_name: str) -> str | None:
    prefix = class_name.lstrip("_")
    is_private = prefix and name and name.startswith("__") and not name.endswith("__")
    return f"_{prefix}{name}" if is_private else name
