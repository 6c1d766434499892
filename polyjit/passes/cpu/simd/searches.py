"""Loops that look for something rare first test, in vectors, whether it is there at all.

    for i:                                           for block:
        at = min(at, i if x[i] == top else LAST) =>      if any(x[i] == top for i in block):
                                                             for i in block: at = min(at, ...)
                                                             break

A search for the first position where something holds, as in `argmax`, tests a block at a time, in the data's own
width, and stops at the first match. A loop of checks runs only if one of them is going to fail.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from polyjit import schedule
from polyjit.ir import expr, functions, sizes, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Assign, Block, Break, Check, Declare, For, If
from polyjit.passes.visiting import inside_out


def stop_searches(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.mode != "plain" or loop.step != 1 or loop.kind == "sequential":
            return None
        is_short = sizes.nonnegative(machine.search_block - loop.trips)
        return None if is_short else _search(loop, machine.search_block) or _checks(loop)

    return inside_out(block, rule)


def _if_anywhere(loop: For, condition: Expr, then: Block) -> Block:
    found = expr.load(Buffer("found", BOOL, ()))
    test = replace(loop, body=(Assign(found, condition, combine="bitwise_or"),), kind="reduction", origin=None)
    start = Declare(found.buffer), Assign(found, expr.const(False, BOOL))
    return *start, tree.with_range(test, loop.start, loop.stop), If(found, then)


def _checks(loop: For) -> Block | None:
    checks = [statement for statement in loop.body if isinstance(statement, Check)]
    if not checks or len(checks) < len(loop.body):
        return None
    # What the first check reads is known to be in range. Anything else may be so only because that one has passed.
    safe = expr.loads(checks[0].condition)
    holds = reduce(partial(expr.call, "bitwise_and"), (check.condition for check in checks))
    if not safe or expr.loads(holds) != safe or any(load.stride(loop.var) not in (0, 1) for load in safe):
        return None
    if any(functions.Custom.parse(part.op) or part.op in functions.TRANSCENDENTAL for part in expr.walk(holds)):
        return None  # the first may trap past a failed check, and the second has other bits in vectors
    return _if_anywhere(loop, expr.call("invert", holds), (loop,))


def _search(loop: For, width: int) -> Block | None:
    if _sought(loop) is None:
        return None
    blocks = schedule.split(loop, width, "a search can stop early", note="a search, which ends at the first match")
    part = blocks.within(loop)
    condition = _sought(part)
    return (
        (replace(blocks.around(_if_anywhere(part, condition, (part, Break()))), kind="sequential"),)
        if condition
        else None
    )


def _sought(loop: For) -> Expr | None:
    """The condition, if the loop only takes the least of the positions where one holds, and they grow."""
    match loop.body:
        case (Assign(target, Expr(op="where", args=(condition, position, otherwise)), combine="minimum"),):
            index = expr.as_size(position)
            slope = index and index.slope(loop.var)
            is_idle = otherwise is expr.const(functions.identity("minimum", otherwise.dtype), otherwise.dtype)
            if is_idle and slope and sizes.nonnegative(slope) and loop.var not in target.symbols:
                return condition
    return None
