"""Which arrays are to blame when the compiler's own test finds that a loop's iterations depend on each other."""

from __future__ import annotations

from dataclasses import replace

from polyjit import building
from polyjit.ir import tree
from polyjit.ir.expr import Buffer
from polyjit.ir.tree import For


def kind_of(loop: For) -> tree.Kind:
    from polyjit.polyhedral.legality import kind_for_threads

    with building.passes:
        return kind_for_threads(loop)


def carried_through(loop: For) -> list[Buffer]:
    from polyjit.polyhedral.legality import ordering_buffers

    with building.passes:
        return ordering_buffers(loop)


def crossing(first: For, second: For) -> list[Buffer]:
    """The arrays that forbid running two loops over one range as one."""
    body = tree.substitute(second.body, {second.var: first.var.size})
    return carried_through(replace(first, body=first.body + body, origin=first.origin or second.origin))
