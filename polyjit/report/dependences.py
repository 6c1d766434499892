"""Which arrays are to blame when the compiler's own test finds that a loop's iterations depend on each other."""

from __future__ import annotations

from dataclasses import replace

from polyjit import building
from polyjit.ir import tree
from polyjit.ir.expr import Buffer
from polyjit.ir.tree import Declare, For


def carried_through(loop: For) -> list[Buffer]:
    """The test looks past what a loop declares, so declaring all arrays but one asks about that one."""
    from polyjit.polyhedral.conflicts import kind_of

    shared = tree.lasting_writes(loop.body)
    alone = {buffer: replace(loop, body=(*map(Declare, shared - {buffer}), *loop.body)) for buffer in shared}
    with building.passes:
        return [buffer for buffer in shared if kind_of(alone[buffer]) == "sequential"]


def crossing(first: For, second: For) -> list[Buffer]:
    """The arrays that forbid running two loops over one range as one."""
    body = tree.substitute(second.body, {second.var: first.var.size})
    return carried_through(replace(first, body=first.body + body, origin=first.origin or second.origin))
