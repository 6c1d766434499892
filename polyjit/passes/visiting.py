"""How a pass goes over the loops."""

from __future__ import annotations

from collections.abc import Callable

from polyjit.ir import tree
from polyjit.ir.tree import Block, For, Statement
from polyjit.schedule import Illegal

Rule = Callable[[For], Block | None]  # what takes a loop's place, if anything does


def is_directed(statement: Statement) -> bool:
    """Whether the user's plan has shaped it, or a loop inside it. No pass restructures such a nest."""
    return any(loop.directive for loop in tree.loops([statement]))


def attempt(rule: Rule, statement: Statement, *, restructures: bool = True) -> Block | None:
    """What the rule makes of a loop that is the compiler's to change. None too if a primitive refuses."""
    if not isinstance(statement, For) or (restructures and is_directed(statement)):
        return None
    try:
        return rule(statement)
    except Illegal:
        return None


def inside_out(block: Block, rule: Rule, *, restructures: bool = True) -> Block:
    """Attempts the rule on every loop, after those that it holds. One that `restructures` none gets them all."""
    return tree.rewrite(block, lambda statement: attempt(rule, statement, restructures=restructures))


def outside_in(block: Block, rule: Rule) -> Block:
    """Attempts the rule on the outermost loops, and goes inside those that it leaves."""

    def visit(statement: Statement) -> Block:
        changed = attempt(rule, statement)
        return (tree.map_blocks(statement, lambda inner: outside_in(inner, rule)),) if changed is None else changed

    return tuple(result for statement in block for result in visit(statement))
