"""Single loop, single kernel: each outermost loop, with the scalar code around it, becomes one function.

    s = 0                           kernel: s = 0; for i: s += x[i]
    for i: s += x[i]         =>     kernel: for i: y[i] = x[i] / s
    for i: y[i] = x[i] / s

Declarations that other kernels need stay outside.
"""

from __future__ import annotations

import itertools
from collections import Counter

from polyjit.ir import tree
from polyjit.ir.remarks import remarked
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Kernel, Statement


def form_kernels(block: Block) -> Block:
    groups: list[list[Statement]] = [[]]
    for statement in block:
        belongs = isinstance(statement, Assign | Declare | For)
        if not belongs or (isinstance(statement, For) and _has_loop(groups[-1])):
            # What was declared just now is for the next loop.
            trailing: list[Statement] = []
            while belongs and _prepares(groups[-1][-1], statement):
                trailing.insert(0, groups[-1].pop())
            groups.append(trailing)
        groups[-1].append(tree.map_blocks(statement, form_kernels) if isinstance(statement, If | Kernel) else statement)
        if not belongs:
            groups.append([])

    users = Counter(buffer for group in groups for buffer in tree.used_buffers(group))
    result: list[Statement] = []
    for group in groups:
        if not _has_loop(group):
            result += group
            continue
        used = tree.used_buffers(group)
        shared = [
            s
            for s in group
            if isinstance(s, Declare) and (users[s.buffer] > (s.buffer in used) or s.buffer.role == "output")
        ]
        outside = set(shared)
        body = _numbered(tuple(statement for statement in group if statement not in outside))
        only_checks = all(not isinstance(s, Assign) for loop in tree.loops(body) for s in loop.body)
        result += [*shared, Kernel(body, computes=not (only_checks and tree.holds(body, Check)), plain=body)]
    return tuple(result)


def _numbered(body: Block) -> Block:
    """So that a report can find each loop again, whatever the passes make of it."""
    numbers = itertools.count()
    return tree.rewrite(body, lambda s: [remarked(s, runs=frozenset([next(numbers)]))] if isinstance(s, For) else None)


def _has_loop(group: list[Statement]) -> bool:
    return any(isinstance(statement, For) for statement in group)


def _prepares(statement: Statement, loop: Statement) -> bool:
    return isinstance(statement, Declare) or (
        isinstance(statement, Assign)
        and not statement.value.buffers
        and statement.target.buffer in tree.used_buffers([loop])
    )
