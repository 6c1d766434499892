"""Changed copies of a block. None of these checks that the meaning stays: that is for `schedule`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from polyjit.ir import expr, sizes
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.records import replace
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree.nodes import (
    Assign,
    Block,
    Call,
    Check,
    Declare,
    For,
    Grow,
    Holder,
    If,
    Invoke,
    Kernel,
    Let,
    Prefetch,
    Statement,
    blocks,
    counter,
)
from polyjit.ir.tree.queries import assignments


def map_blocks(statement: Statement, change: Callable[[Block], Iterable[Statement]]) -> Statement:
    """The same statement if nothing in it changes, so that what is known about it is kept."""
    if not isinstance(statement, Holder) or (isinstance(statement, Kernel) and statement.is_repeated):
        return statement
    body = tuple(change(statement.body))
    if isinstance(statement, If):
        otherwise = tuple(change(statement.otherwise))
        return statement if (body, otherwise) == blocks(statement) else If(statement.condition, body, otherwise)
    return statement if body == statement.body else replace(statement, body=body)


def rewrite(block: Block, rule: Callable[[Statement], Iterable[Statement] | None]) -> Block:
    """Rebuild a block from the inside out, replacing each statement for which `rule` has an answer."""
    result: list[Statement] = []
    for statement in block:
        statement = map_blocks(statement, lambda inner: rewrite(inner, rule))
        replacement = rule(statement)
        result += [statement] if replacement is None else replacement
    return tuple(result)


def with_expressions(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    match statement:
        case Assign():
            target, value = change(statement.target), change(statement.value)
            is_same = target is statement.target and value is statement.value
            return statement if is_same else replace(statement, target=target, value=value)
        case Let():
            return replace(statement, value=change(statement.value))
        case Check():
            values = tuple(map(change, statement.values))
            return replace(statement, condition=change(statement.condition), values=values)
        case Grow():
            return replace(statement, start=change(statement.start), bytes=change(statement.bytes))
        case Invoke():
            work = expr.as_size(change(expr.integer(statement.work))) or statement.work
            return replace(statement, arguments=tuple(map(change, statement.arguments)), work=work)
        case Prefetch():
            return Prefetch(change(statement.start), change(statement.count))
        case If():
            return replace(statement, condition=change(statement.condition))
    return statement


def nested(nest: Iterable[For], body: Block) -> Block:
    """These loops, outermost first, around another body."""
    for outer in reversed(list(nest)):
        body = (replace(outer, body=body),)
    return body


def wrapped(nest: Sequence[For], body: Block) -> For:
    """The outermost of them."""
    return replace(nest[0], body=nested(nest[1:], body))


def map_expressions(block: Block, change: Callable[[Expr], Expr]) -> Block:
    return rewrite(block, lambda statement: [with_expressions(statement, change)])


def replace_accesses(block: Block, change: Callable[[Expr], Expr | None]) -> Block:
    """Pass every load, and the target of every assignment, through `change`."""
    return map_expressions(block, expr.rewriter(lambda part: change(part) if part.op == "load" else None))


def accesses_of(buffer: Buffer, block: Block) -> list[Expr]:
    found: dict[Expr, None] = {}
    move_accesses(buffer, block, found.setdefault)
    return list(found)


def move_accesses(buffer: Buffer, block: Block, move: Callable[[Expr], Expr | None]) -> Block:
    """`replace_accesses` for one buffer, which does not look where that is not used."""
    change = expr.rewriter(
        lambda part: move(part) if part.value is buffer else None, lambda part: buffer in part.buffers
    )

    def visit(statements: Block) -> Iterator[Statement]:
        for statement in statements:
            if isinstance(statement, Holder) and buffer in statement.buffers:
                statement = map_blocks(statement, visit)
            yield with_expressions(statement, change)

    return tuple(visit(block))


def substitute(block: Block, values: Mapping[Symbol, Size]) -> Block:
    """A copy with symbols replaced. What the block defines is made anew, so copies can stand side by side."""
    values = dict(values)
    buffers: dict[Buffer, Buffer] = {}
    move = expr.rewriter(
        lambda e: expr.load(buffers[e.buffer], e.index, e.args) if e.op == "load" and e.buffer in buffers else None,
        lambda e: not e.buffers.isdisjoint(buffers),
    )

    def renew(symbol: Symbol) -> Symbol:
        lower, upper = (b if b is None else b.substitute(values) for b in (symbol.lower, symbol.upper))
        fresh = Symbol(symbol.name, lower, upper)
        values[symbol] = sizes.size(fresh)
        return fresh

    def copy(statements: Block) -> Iterator[Statement]:
        for statement in statements:
            statement = with_expressions(statement, expr.substituter(values))
            if buffers:
                statement = with_expressions(statement, move)
            match statement:
                case Declare(buffer):
                    buffers[buffer] = buffer.reshaped(tuple(extent.substitute(values) for extent in buffer.shape))
                    statement = replace(statement, buffer=buffers[buffer])
                case Let():
                    statement = Let(renew(statement.symbol), statement.value)
                case Call(ports=ports, shapes=shapes):
                    numbers, *rest = (tuple(n.substitute(values) for n in s) for s in (statement.numbers, *shapes))
                    ports = tuple(buffers.get(port, port) for port in ports)
                    statement = replace(statement, ports=ports, shapes=tuple(rest), numbers=numbers)
                case For():
                    start, stop, step = (
                        s.substitute(values) for s in (statement.start, statement.stop, statement.step)
                    )
                    statement = replace(statement, var=renew(statement.var), start=start, stop=stop, step=step)
            yield map_blocks(statement, copy)

    return tuple(copy(block))


def with_range(loop: For, start: Size, stop: Size) -> For:
    """A copy of a loop over part of its range."""
    var = counter(loop.var.name, stop, start)
    body = substitute(loop.body, {loop.var: sizes.size(var)})
    return replace(loop, var=var, start=start, stop=stop, body=body)


def without_variables(block: Block, is_wanted: Callable[[Expr], bool] = lambda value: True) -> Block:
    """Puts values in the place of the block's variables that are assigned once, from what it does not write."""
    counts = Counter(assign.target.buffer for assign in assignments(block))
    once = {s.buffer for s in block if isinstance(s, Declare) and s.buffer.is_variable and counts[s.buffer] == 1}
    values: dict[Expr, Expr] = {}
    kept = []
    for statement in block:
        (statement,) = replace_accesses((statement,), values.get) if values else (statement,)
        match statement:
            case Assign(target, value, combine="") if (
                target.buffer in once and value.buffers.isdisjoint(counts) and is_wanted(value)
            ):
                values[target] = value
            case _:
                kept.append(statement)
    gone = {target.buffer for target in values}
    return tuple(s for s in kept if not (isinstance(s, Declare) and s.buffer in gone))
