"""Lookups: functions of whole one-dimensional tables and one key, which `pj_lookups.h` has in C.

| name         | tables       | key    | result                                                  |
| ------------ | ------------ | ------ | ------------------------------------------------------- |
| pack         | flags        | w      | flags 64 w to 64 w + 63 as the bits of a word           |
| pack_big     | flags        | k      | flags k to k + 7 as a byte; likewise `pack_little`      |
| unpack_big   | bytes        | k      | bit number k; likewise `unpack_little`                  |
| count_bits   |              | a word | how many of its bits are set                            |
| select       | words, ranks | j      | where set bit number j is; `ranks` is the running count |
| search_left  | sorted       | any    | how many elements are less than the key                 |
| search_right | sorted       | any    | how many are no greater                                 |

So `x[mask]` is `x[select(words, ranks, j)]`, an ordinary gather that fuses, threads and differentiates like any other.
A pass later takes the lookups of a loop a batch at a time, which is what makes them quick.

In an expression, a table is its length and a load whose index is `ANYWHERE`. To dependence analysis that is an index
from data, so a lookup may read every element.
"""

from __future__ import annotations

from polyjit.ir import expr
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import OPERANDS, ZERO, Size

SEARCHES = frozenset(["search_left", "search_right"])
# For the others that have batches: by how much the key grows from one result to the next.
STEPS = {"pack": 1, "pack_big": 8, "pack_little": 8, "unpack_big": 1, "unpack_little": 1, "select": 1}
COSTS = {"pack": 12, "select": 3, **dict.fromkeys(SEARCHES, 32)}  # in additions, in a batch; the others take about one

ANYWHERE = expr.make("anywhere", INT64)


def table(element: Expr, length: Size) -> Expr:
    return expr.make("table", element.dtype, (element, expr.integer(length)))


def start_and_step(element: Expr, position: Expr = ANYWHERE) -> tuple[Expr, Size] | None:
    """Where a load is when `position` is 0, and how far it moves with that, if C can walk it with a pointer."""
    if element.op != "load" or element.args != (position,) or not element.buffer.encoding.is_plain:
        return None
    step = element.offset.slope(OPERANDS[0])
    start = expr.load(element.buffer, (entry.substitute({OPERANDS[0]: ZERO}) for entry in element.index))
    if start.op == "const":  # an element of a constant array, which has no address once it is folded
        start = expr.with_args(element, (expr.integer(0),))
    return None if step is None else (start, step)


def is_addressable(element: Expr) -> bool:
    """Whether a table with this element needs no copy. One value may stand for all of them."""
    return ANYWHERE not in expr.walk(element) or start_and_step(element) is not None


def selection_in(value: Expr) -> Expr | None:
    """The `select`, if this is a load of evenly spaced elements at its result."""
    if value.op != "load" or len(value.args) != 1 or value.args[0].op != "lookup" or value.args[0].value != "select":
        return None
    return value.args[0] if start_and_step(value, value.args[0]) else None
