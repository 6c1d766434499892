"""Lets a call be run again as Python only for as long as it has changed nothing that the caller can see.

A check that fails with `NeedsPython` promises that. Where a change may come before one, a flag records whether it has:

    for i in range(n):                      changed = False
        check(fits, NeedsPython)     =>     for i in range(n):
        if x[i] > 0:                            if not fits:
            out[i] = ...                            check(not changed, OverflowError)
                                                    check(False, NeedsPython)
                                                if x[i] > 0:
                                                    changed = True
                                                    out[i] = ...

A store to an array that the program never reads is no change, as Python will simply make it again. A loop that has
threads or vectors counts as one change, from its start. This runs after every pass that reorders.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit.errors import NeedsPython
from polyjit.ir import expr, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.tree import Assign, Block, Call, Check, Declare, For, If, Kernel, Statement

_TOO_LATE = (
    ", and the call cannot be run again as Python, as it has changed an argument or had an effect. "
    "Reduce the value sooner, or compute it outside the jitted function"
)


def track_changes(block: Block) -> Block:
    if not any(map(_needs_python, tree.walk(block))):
        return block
    read = _read_inputs(block)
    if not _may_follow_change(block, read):
        return block
    changed = expr.load(Buffer("changed", BOOL, ()), ())
    return (Declare(changed.buffer), Assign(changed, expr.const(False, BOOL)), *_tracked(block, changed, read))


def _read_inputs(block: Block) -> frozenset[Buffer]:
    found = set[Buffer]()
    for statement in tree.walk(block):
        found.update(*(root.buffers for root in tree.reads(statement)))
        if isinstance(statement, Assign) and statement.combine:
            found.add(statement.target.buffer)
        if isinstance(statement, Kernel) and statement.repeat:
            found.update(statement.repeat.arrays, statement.repeat.arrays.values())
    return frozenset(buffer for buffer in found if buffer.role == "input")


def _may_follow_change(block: Block, read: frozenset[Buffer]) -> bool:
    """Whether a change may come before one of the checks."""
    is_changed = False
    for statement in tree.walk(block):
        if is_changed and _needs_python(statement):
            return True
        if isinstance(statement, For) or not tree.blocks(statement):  # a later iteration follows all of a loop
            is_changed = is_changed or _changes_something(statement, read)
    return False


def _tracked(block: Block, changed: Expr, read: frozenset[Buffer]) -> Iterator[Statement]:
    for statement in block:
        has_check = any(map(_needs_python, tree.walk([statement])))
        if isinstance(statement, Check) and has_check:
            late = _too_late(replace(statement, condition=expr.call("invert", changed)))
            early = replace(statement, condition=expr.const(False, BOOL))
            yield If(expr.call("invert", statement.condition), (late, early))
        elif isinstance(statement, If) or (has_check and _runs_in_order(statement, read)):
            yield tree.map_blocks(statement, lambda inner: _tracked(inner, changed, read))
        else:
            if _changes_something(statement, read):
                yield Assign(changed, expr.const(True, BOOL))
            yield from tree.rewrite((statement,), lambda s: [_too_late(s)] if _needs_python(s) else None)


def _runs_in_order(statement: Statement, read: frozenset[Buffer]) -> bool:
    """Whether the flag can be used inside it. Kernels that share their code cannot be given another parameter."""
    if isinstance(statement, Kernel):
        return statement.repeat is None
    return isinstance(statement, For) and (
        statement.mode in ("plain", "scalar") or not _changes_something(statement, read)
    )


def _too_late(check: Statement) -> Check:
    assert isinstance(check, Check)
    return replace(
        check, failure=replace(check.failure, error=OverflowError, message=check.failure.message + _TOO_LATE)
    )


def _needs_python(statement: Statement) -> bool:
    return isinstance(statement, Check) and statement.failure.error is NeedsPython


def _changes_something(statement: Statement, read: frozenset[Buffer]) -> bool:
    """Whether a second run could tell that it has run. Stores to the caller's objects wait until the call ends."""
    routines = (part.routine for part in tree.walk([statement]) if isinstance(part, Call))
    has_effect = any(routine.is_effect and not (routine.only_reports or routine.is_private) for routine in routines)
    return has_effect or not read.isdisjoint(tree.written_buffers([statement]))
