"""The domains and accesses of statements, in ISL's notation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from polyjit.ir import sizes
from polyjit.ir.expr import Expr
from polyjit.ir.names import Names
from polyjit.ir.sizes import OPERANDS, Size, Symbol
from polyjit.report.overview import Overview

if TYPE_CHECKING:
    from polyjit.polyhedral.statement import ArrayStatement


def relations(statements: Sequence[ArrayStatement], overview: Overview) -> Iterator[str]:
    # An array that is still there has the name that it has in the C. The others must not be mistaken for it.
    buffers = dict.fromkeys(access.buffer for each in statements for access in (*each.writes, *each.reads))
    arrays = Names()
    for buffer in sorted(buffers, key=lambda buffer: not overview.is_in_c(buffer)):
        arrays.get(buffer, overview.name(buffer))
    for number, statement in enumerate(statements):
        names = {iterator: f"i{k}" for k, iterator in enumerate(statement.iterators)}
        instance = f"S{number}[{', '.join(names.values())}]"
        bounds = (f"0 <= {name} < {overview.size(it.upper + 1)}" for it, name in names.items() if it.upper)
        yield f"domain  {{ {' : '.join(filter(None, [instance, ' and '.join(bounds)]))} }}"
        for verb, accesses in (("writes", statement.writes), ("reads", statement.reads)):
            for access in accesses:
                element = f"{arrays.given[access.buffer]}[{_index(access, names, overview)}]"
                yield f"  {verb:6}  {{ {instance} -> {element} }}"


def _index(access: Expr, names: Mapping[Symbol, str], overview: Overview) -> str:
    def entry(value: Size) -> str:
        from_data = not value.symbols.isdisjoint(OPERANDS)
        return "any" if from_data else sizes.python_text(value, lambda s: names.get(s) or overview.name(s))

    return ", ".join(map(entry, access.index))
