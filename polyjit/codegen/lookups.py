"""Lookups as calls of the functions in `pj_lookups.h`: one at a time, or for a whole loop."""

from __future__ import annotations

from typing import Protocol

from polyjit.codegen import spelling
from polyjit.ir import expr, lookups, tree
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Block, For


class Printer(Protocol):
    def code(self, value: Expr | Size) -> str: ...

    def address(self, access: Expr) -> str: ...


def single(lookup: Expr, printer: Printer) -> str:
    return f"{_name(lookup)}({', '.join([*_tables(lookup, printer), printer.code(lookup.args[-1])])})"


def batch(loop: For, printer: Printer) -> str:
    """A loop whose mode is "batch", as one call."""
    (assign,) = tree.assignments(loop.body)
    first = expr.substituter({loop.var: loop.start})
    value, passed = first(assign.value), [printer.address(first(assign.target)), printer.code(loop.trips)]
    if lookup := lookups.selection_in(value):
        name = f"pj_compress_{value.dtype.itemsize}"
        passed.append(_table(value, "0", printer, lookup))
    else:
        name, lookup = f"{_name(value)}_batch", value
    key = lookup.args[-1]
    keys = printer.code(key) if lookup.value in lookups.STEPS else printer.address(key)
    return f"{name}({', '.join([*passed, *_tables(lookup, printer), keys])});"


def definitions(body: Block) -> list[str]:
    """What the code needs before its functions: nothing, or the header and a search for each pair of types."""
    used = [part for part in expr.walk(*tree.all_expressions(body)) if part.op == "lookup"]
    searches = {_name(part): part for part in used if part.value in lookups.SEARCHES}
    lines = ['#include "pj_lookups.h"'] * bool(used)
    for name, search in sorted(searches.items()):
        types = ", ".join(spelling.scalar_type(arg.dtype) for arg in search.args)
        lines.append(f"PJ_DEFINE_SEARCH({name}, {search.value.removeprefix('search_')}, {types})")
    return lines


def _name(lookup: Expr) -> str:
    types = (spelling.element(arg.dtype) for arg in lookup.args if lookup.value in lookups.SEARCHES)
    return "_".join(["pj", lookup.value, *types])


def _tables(lookup: Expr, printer: Printer) -> list[str]:
    return [_table(table.args[0], printer.code(table.args[1]), printer) for table in lookup.args[:-1]]


def _table(element: Expr, length: str, printer: Printer, position: Expr = lookups.ANYWHERE) -> str:
    kind = spelling.scalar_type(element.dtype)
    if walk := lookups.start_and_step(element, position):
        return f"PJ_TABLE({kind}, {printer.address(walk[0])}, {printer.code(walk[1])}, {length})"
    return f"PJ_TABLE({kind}, &({kind}){{{printer.code(element)}}}, 0, {length})"
