"""Runs the recurrences of several rows side by side, so that each step need not wait for the one before it.

This is unroll and jam of a loop around a sequential one. It is legal if no dependence points back along the inner loop.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.tree import Block, For, Let, Statement
from polyjit.polyhedral import skew

ROWS = 4  # side by side
MAX_COST = 40  # a longer body hides the wait by itself


def interleave_rows(block: Block) -> Block:
    return tree.rewrite(block, _interleave)


def _interleave(outer: Statement) -> Block | None:
    if not isinstance(outer, For) or outer.mode != "plain" or outer.step != 1 or not outer.body:
        return None
    *lets, inner = outer.body
    if not isinstance(inner, For) or inner.kind != "sequential" or inner.step != 1 or not tree.is_straight(inner.body):
        return None
    bounds = inner.start.symbols | inner.stop.symbols
    if outer.var in bounds or not all(isinstance(let, Let) and _is_fixed(let, outer) for let in lets):
        return None
    if outer.stop == tree.FOREVER or cost.operations(inner.body) > MAX_COST or not _is_permutable(outer, inner):
        return None
    if not _waits(inner):
        return None
    copies = (tree.substitute(inner.body, {outer.var: sizes.size(outer.var) + row}) for row in range(ROWS))
    together = replace(inner, body=tuple(statement for copy in copies for statement in copy))
    rest = tree.let(f"{outer.var.name}_rest", expr.runtime("rest", outer.start, outer.stop, ROWS), outer.start)
    end = sizes.size(rest.symbol)
    jammed = replace(outer, stop=end, step=sizes.size(ROWS), body=(together,), note=f"{ROWS} rows side by side")
    return *lets, rest, jammed, tree.with_range(replace(outer, body=(inner,)), end, outer.stop)


def _waits(loop: For) -> bool:
    """Whether an iteration may need an earlier one's result. A loop that another pass keeps scalar need not."""
    assigns, written = tree.assignments(loop.body), tree.written_buffers(loop.body)
    return any(assign.combine or any(read.buffers & written for read in tree.reads(assign)) for assign in assigns)


def _is_fixed(let: Let, loop: For) -> bool:
    return loop.var not in let.value.symbols and not let.value.buffers


def _is_permutable(outer: For, inner: For) -> bool:
    if outer.kind == "parallel":
        return True
    found = skew.find(outer.var, (inner,))
    return found is not None and found.slope == 0 and outer.var not in found.slices[0].position.symbols
