"""Gives a variable to each value that is used twice, or that the user named.

    y[i] = exp(x[i]) / (1 + exp(x[i]))      =>      e = exp(x[i]); y[i] = e / (1 + e)

Expressions are trees after this.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from polyjit.ir import expr, masked, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.origin import Origin
from polyjit.ir.tree import Assign, Block, Call, Declare, For, If, Invoke, Prefetch, Statement
from polyjit.text import nouns

MOST_COPIES = 4  # of the average operation, where the sides of a choice are printed as they are


def name_values(block: Block) -> Block:
    def inside(statement: Statement) -> Statement:
        is_one_call = isinstance(statement, For) and statement.mode == "batch"
        return statement if is_one_call else tree.map_blocks(statement, name_values)

    result: list[Statement] = []
    for nested, run in groupby(block, key=lambda s: bool(tree.blocks(s)) or isinstance(s, Call | Invoke)):
        if nested:
            result += [part for s in run for part in _Run((inside(s),)).statements()]
        else:
            result += _Run(tuple(run)).statements()
    return tuple(result)


def _operands(value: Expr) -> tuple[Expr, ...]:
    """Those that are always evaluated, and so may be evaluated earlier."""
    return () if value.op in ("fold", "table") else value.args[:1] if value.op == "choose" else value.args


class _Run:
    """Statements that follow each other with no loop or branch between them."""

    def __init__(self, run: Block) -> None:
        self._run = run
        self._uses: Counter[Expr] = Counter()
        self._held: dict[Expr, Expr] = {}
        self._made_from: defaultdict[Buffer, list[Expr]] = defaultdict(list)  # the held values that read each buffer
        self._variables: set[Buffer] = set()  # that hold them
        self._last_read: dict[Expr, int] = {}  # for each element, the position of a statement
        self._emitted: list[Statement] = []
        for position, statement in enumerate(run):
            self._last_read.update(dict.fromkeys(expr.loads(*self._reads(statement)), position))
            for root in self._reads(statement):
                self._count(root)

    def _reads(self, statement: Statement) -> tuple[Expr, ...]:
        if isinstance(statement, Assign):
            mask, value = masked.parts(statement)
            return *filter(None, [mask]), value, *statement.target.args
        return () if isinstance(statement, Declare | Call | Invoke | Prefetch) else tree.expressions(statement)

    def _count(self, value: Expr) -> None:
        self._uses[value] += 1
        if self._uses[value] == 1:
            for operand in _operands(value):
                self._count(operand)

    def statements(self) -> Iterator[Statement]:
        for k, statement in enumerate(self._run):
            if isinstance(statement, Assign):
                self._assign(statement, reread=self._last_read.get(statement.target, 0) > k)
            elif isinstance(statement, Invoke):  # its arguments are addresses, variables and sizes
                self._emitted.append(statement)
            else:
                self._emitted.append(tree.with_expressions(statement, self._visit))
        return _declared_late(self._emitted)

    def _assign(self, assign: Assign, *, reread: bool) -> None:
        target, buffer = assign.target, assign.target.buffer
        # A value that is stored and read straight back stays in a variable.
        forwarded = reread and not assign.combine and not buffer.is_variable and buffer.role != "vector"
        mask, value = masked.parts(assign)
        if mask:
            if forwarded:  # what is read back is the old element wherever the mask is false
                self._uses[mask] += 1
                value = expr.call("where", mask, value, target)
            mask = self._visit(mask)
            if mask.op == "const" and not mask.value:  # an earlier statement has stored that
                return
        value = self._visit(value, named=not buffer.is_variable and value.origin is not assign.origin)
        if forwarded and value.op != "const" and not (value.op == "load" and value.buffer in self._variables):
            value = self._variable(value, assign.value.origin, f"{nouns.label(buffer)}_value")
        place = expr.with_args(target, tuple(map(self._visit, target.args)))
        self._emitted.append(
            replace(assign, target=place, value=masked.selection(mask, value, place) if mask else value)
        )
        for outdated in self._made_from.pop(buffer, ()):
            self._held.pop(outdated, None)
        if forwarded and all(buffer not in operand.buffers for operand in target.args):  # or it has moved the place
            self._hold(target, value)

    def _hold(self, value: Expr, holder: Expr) -> Expr:
        self._held[value] = holder
        for buffer in value.buffers:
            self._made_from[buffer].append(value)
        return holder

    def _visit(self, value: Expr, *, named: bool = True) -> Expr:
        if value in self._held:
            return self._held[value]
        operands = tuple(map(self._visit, _operands(value)))
        new = expr.with_args(value, operands + value.args[len(operands) :])
        if value.op == "choose" and _repeats_itself(*value.args[1:]):
            return self._hold(value, self._in_branches(new, value.origin))
        if _is_simple(value) or not (self._uses[value] > 1 or (named and value.origin)):
            return new
        noun = f"{nouns.label(value.buffer)}_value" if value.op == "load" else nouns.result_of(value.op)
        return self._hold(value, self._variable(new, value.origin, noun))

    def _variable(self, value: Expr, origin: Origin | None, otherwise: str) -> Expr:
        variable = expr.load(Buffer((origin and origin.name) or otherwise, value.dtype, ()))
        self._variables.add(variable.buffer)
        self._emitted += [Declare(variable.buffer), Assign(variable, value, origin)]
        return variable

    def _in_branches(self, choice: Expr, origin: Origin | None) -> Expr:
        """Nothing may be taken out of a side of a choice. As a branch, each side can have variables of its own."""
        variable = expr.load(Buffer("chosen", choice.dtype, ()))
        self._variables.add(variable.buffer)
        sides = (name_values((Assign(variable, side, origin),)) for side in choice.args[1:])
        test = expr.call("greater_equal", choice.args[0], expr.integer(0))
        self._emitted += [Declare(variable.buffer), If(test, *sides)]
        return variable


def _repeats_itself(*roots: Expr) -> bool:
    """Whether they are far larger as trees, which can double with each shared value."""
    operations: dict[Expr, int] = {}
    for part in expr.walk(*roots):
        operations[part] = (not _is_simple(part)) + sum(operations[arg] for arg in part.args)
    return sum(operations[root] for root in roots) > MOST_COPIES * len(operations)


def _is_simple(value: Expr) -> bool:
    if value.op == "cast":
        return value.args[0].op == "index"
    if value.op == "load":
        return value.buffer.is_variable or value.buffer.role == "vector"
    return value.op in ("const", "index", "table")


def _declared_late(statements: list[Statement]) -> Iterator[Statement]:
    """Each variable's declaration next to its first assignment, so that C can have them on one line."""
    waiting: dict[Buffer, int] = {}  # the position of each declaration
    for position, statement in enumerate(statements):
        if isinstance(statement, Declare) and statement.buffer.is_variable:
            waiting[statement.buffer] = position
            continue
        due = [waiting.pop(buffer) for buffer in tree.used_buffers([statement]) if buffer in waiting]
        yield from (statements[k] for k in sorted(due))
        yield statement
    yield from (statements[k] for k in waiting.values())
