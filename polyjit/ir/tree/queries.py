"""Questions about a block: what it holds, reads, writes and defines."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from polyjit.ir import expr, sizes
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree.nodes import (
    Assign,
    Block,
    Break,
    Call,
    Check,
    Declare,
    For,
    Grow,
    Invoke,
    Kernel,
    Let,
    Statement,
    blocks,
    expressions,
    walk,
)


def distinct(block: Block) -> list[Statement]:
    """Every statement that becomes C, which those of a repeated kernel do not."""
    repeated = set(walk(s for s in walk(block) if isinstance(s, Kernel) and s.is_repeated))
    return [statement for statement in walk(block) if statement not in repeated]


def reads(statement: Statement) -> tuple[Expr, ...]:
    """Its expressions, without the element that it assigns or updates."""
    return (statement.value, *statement.target.args) if isinstance(statement, Assign) else expressions(statement)


def perfect_nest(outer: For) -> list[For]:
    """The loop, and those of its kind that are all there is inside it and that span a box with it."""
    nest = [outer]
    if has_several_errors(outer.body):
        return nest
    while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], For):
        if (inner.kind, inner.mode == "scalar") != (outer.kind, outer.mode == "scalar"):
            break
        if not (inner.start.symbols | inner.stop.symbols).isdisjoint(n.var for n in nest):
            break
        nest.append(inner)
    return nest


def all_expressions(block: Iterable[Statement]) -> list[Expr]:
    return [root for statement in walk(block) for root in expressions(statement)]


def accesses(block: Iterable[Statement]) -> list[Expr]:
    """Every distinct element that is read or written."""
    return expr.loads(*all_expressions(block))


def assignments(block: Iterable[Statement]) -> list[Assign]:
    return [statement for statement in walk(block) if isinstance(statement, Assign)]


def loops(block: Iterable[Statement]) -> list[For]:
    return [statement for statement in walk(block) if isinstance(statement, For)]


def used_symbols(block: Block) -> frozenset[Symbol]:
    ranges = (end for loop in loops(block) for end in (loop.start, loop.stop, loop.step))
    extents = (extent for buffer in declared_buffers(block) for extent in buffer.shape)
    return sizes.symbols_of([*ranges, *extents]).union(*(root.symbols for root in all_expressions(block)))


def written_buffers(block: Iterable[Statement]) -> frozenset[Buffer]:
    statements = walk(block)
    written = frozenset(_written(s) for s in statements if isinstance(s, Assign | Grow | Call | Invoke))
    given = (pair for s in statements if isinstance(s, Kernel) and s.repeat for pair in s.repeat.arrays.items())
    return written.union([array for own, array in given if own in written])


def _written(statement: Assign | Grow | Call | Invoke) -> Buffer:
    if isinstance(statement, Invoke):
        return statement.arguments[0].buffer
    if isinstance(statement, Call):
        return statement.ports[-1]
    return (statement.target if isinstance(statement, Assign) else statement.start).buffer


def holds(block: Iterable[Statement], *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in walk(block))


def has_several_errors(block: Block) -> bool:
    """Whether another order of its iterations could raise another class of exception."""
    return len({statement.failure.error for statement in walk(block) if isinstance(statement, Check)}) > 1


def breaks(block: Block) -> bool:
    """Whether a loop with this body can end early."""
    return any(isinstance(s, Break) or (not isinstance(s, For) and any(map(breaks, blocks(s)))) for s in block)


def declared_buffers(block: Iterable[Statement]) -> list[Buffer]:
    return [statement.buffer for statement in walk(block) if isinstance(statement, Declare)]


def lasting_writes(block: Sequence[Statement]) -> frozenset[Buffer]:
    """The buffers that it writes and that outlive it."""
    return written_buffers(block).difference(declared_buffers(block))


def defined_symbols(block: Iterable[Statement]) -> frozenset[Symbol]:
    return frozenset(s.var if isinstance(s, For) else s.symbol for s in walk(block) if isinstance(s, For | Let))


def is_straight(block: Iterable[Statement]) -> bool:
    """Whether this is only assignments, and declarations of scalars."""
    return all(isinstance(s, Assign) or (isinstance(s, Declare) and not s.buffer.shape) for s in block)


def depth(block: Iterable[Statement]) -> int:
    """How deeply its loops nest."""
    return max((isinstance(s, For) + depth(inner) for s in block for inner in blocks(s)), default=0)
