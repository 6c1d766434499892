"""Integers that come from data, as variables in the place of symbols."""

from __future__ import annotations

from functools import partial, reduce

from polyjit.ir import expr, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import Atom, Size, Symbol
from polyjit.ir.tree import Assign, Block, Declare, Let

_FUNCTIONS = {"div": "floor_divide", "mod": "remainder", "min": "minimum", "max": "maximum"}


def as_variables(block: Block) -> Block:
    """Each symbol from data becomes a variable, unless an index, a range or a shape needs it."""
    block = tuple(tree.map_blocks(statement, as_variables) for statement in block)
    for k in reversed(range(len(block))):
        if isinstance(let := block[k], Let) and let.value.buffers and let.value.dtype == INT64:
            variable = expr.load(Buffer(let.symbol.name, INT64, ()))
            later = tree.map_expressions(block[k + 1 :], expr.rewriter(partial(_computed, let.symbol, variable)))
            if let.symbol not in tree.used_symbols(later) and not _bounds_any(let.symbol, later):
                block = (*block[:k], Declare(variable.buffer), Assign(variable, let.value), *later)
    return block


def _bounds_any(symbol: Symbol, block: Block) -> bool:
    bounds = (bound for other in tree.defined_symbols(block) for bound in (other.lower, other.upper))
    return any(bound is not None and symbol in bound.symbols for bound in bounds)


def _computed(symbol: Symbol, variable: Expr, part: Expr) -> Expr | None:
    def atom(value: Atom) -> Expr:
        if isinstance(value, Symbol):
            return variable if value is symbol else expr.integer(value)
        return expr.call(_FUNCTIONS[value.kind], polynomial(value.left), polynomial(value.right))

    def polynomial(value: Size) -> Expr:
        if symbol not in value.symbols:
            return expr.integer(value)
        terms = ([*map(atom, monomial), *[expr.integer(n)] * (n != 1 or not monomial)] for monomial, n in value.terms)
        return reduce(partial(expr.call, "add"), (reduce(partial(expr.call, "multiply"), term) for term in terms))

    return polynomial(part.index[0]) if part.op == "index" and not part.args and symbol in part.symbols else None
