"""A nest of the user's loops as a static control part: statements on their real domains, in source order.

    for i in range(n):                  S0(i):     s[i] = 0           0 <= i < n
        s = 0
        for k in range(i):       =>     S1(i, k):  s[i] += a[i, k]    0 <= k < i < n
            s += a[i, k]
        y[i] = s                        S2(i):     y[i] = s[i]        0 <= i < n

Bounds, and the indices of whatever the nest writes, must be affine. A branch on indices becomes part of a domain, and
one on data stays inside a statement. A temporary that passes from one statement to another is expanded, so that only
the flow of its values orders them.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from polyjit.ir import cost, expr, functions, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.records import record
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.symbols import as_variables
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Let, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.polyhedral.reassociation import as_update
from polyjit.polyhedral.relations import Instances, NotAffine, Notation

MAX_STATEMENTS = 16


@record
class NestStatement:
    """Code without loops, which runs at each point of a domain."""

    name: str
    iterators: tuple[Symbol, ...]
    conditions: tuple[Expr, ...]  # that define the domain
    time: tuple[Size, ...]  # the source runs all instances of all statements in the order of this
    body: Block
    loops: tuple[For, ...]  # those around it in the source

    @property
    def space(self) -> Instances:
        return Instances(self.name, self.iterators)

    def in_terms_of(self, iterators: Sequence[Symbol], old: Sequence[Size]) -> NestStatement:
        """In other coordinates, in which its own iterators have the values `old`."""
        values = dict(zip(self.iterators, old, strict=True))
        return replace(
            self,
            iterators=tuple(iterators),
            conditions=tuple(map(expr.substituter(values), self.conditions)),
            time=tuple(entry.substitute(values) for entry in self.time),
            body=tree.substitute(self.body, values),
        )


@record
class Scop:
    statements: tuple[NestStatement, ...]
    expanded: dict[Buffer, int]  # each such temporary, and how many leading axes it has gained


def extract(root: For) -> Scop:
    legality.require_no_effects(root)
    for loop in tree.loops([root]):
        legality.require_counted(loop)
    if any(not buffer.shape for buffer in tree.lasting_writes([root])):
        raise Illegal(f"a variable passes from one iteration of `{root.var.name}` to the next")
    checks = [statement for statement in tree.walk(root.body) if isinstance(statement, Check)]
    if any(check.failure.error is IndexError or not check.condition.buffers for check in checks):
        raise Illegal("no dependence would keep the check of an index ahead of the access that it protects")
    if tree.has_several_errors(root.body):
        raise Illegal("another order could raise another class of exception")
    extractor = _Extractor()
    statements = tuple(
        extractor.statements((replace(root, body=_forwarded(as_variables(root.body), root)),), _Context())
    )
    if len(statements) > MAX_STATEMENTS:
        raise Illegal(f"it has more than {MAX_STATEMENTS} statements")
    return Scop(statements, extractor.expanded)


def _forwarded(block: Block, loop: For) -> Block:
    """With values in the place of the variables that only name them, so that updates show their whole term.

    `loop` is the innermost around the block.
    """
    counts = Counter(assign.target.buffer for assign in tree.assignments(block))
    once = {s.buffer for s in block if isinstance(s, Declare) and s.buffer.is_variable and counts[s.buffer] == 1}
    pending, done = list(block), list[Statement]()
    while pending:
        match statement := pending.pop(0):
            case Assign(target, value, combine="") if target.buffer in once and _may_move(statement, pending, loop):
                pending = list(tree.replace_accesses(tuple(pending), {target: value}.get))
            case Let(symbol, value) if (known := expr.as_size(value)) is not None:
                pending = list(tree.substitute(tuple(pending), {symbol: known}))
                # The copy has declared its variables anew.
                return (*done, *_forwarded(tuple(pending), loop))
            case Assign():
                done.append(as_update(statement))
            case _:
                innermost = statement if isinstance(statement, For) else loop
                done.append(tree.map_blocks(statement, partial(_forwarded, loop=innermost)))
    used = tree.used_buffers(done)
    return tuple(s for s in done if not isinstance(s, Declare) or s.buffer in used)


def _may_move(definition: Assign, later: Sequence[Statement], loop: For) -> bool:
    """Whether its value is the same wherever it is used, and is cheap to compute there."""
    users = [k for k, statement in enumerate(later) if definition.target.buffer in tree.used_buffers([statement])]
    if not users:
        return True
    span = later[: users[-1] + (not isinstance(later[users[-1]], Assign))]
    if not definition.value.buffers.isdisjoint(tree.written_buffers(span)):
        pairs = itertools.product(expr.loads(definition.value), (a.target for a in tree.assignments(span)))
        if tree.loops(loop.body) or any(legality.may_alias(loop, read, target) for read, target in pairs):
            return False
    parts = expr.walk(definition.value)
    if any(functions.Custom.parse(part.op) for part in parts):
        return False
    if any(tree.loops([later[k]]) for k in users):
        return cost.operations([Let(Symbol(""), definition.value)]) <= 4  # a load or so
    return len(users) == 1 or all(functions.cost(part.op) == 1 for part in parts if functions.exists(part.op))


@dataclass(frozen=True)
class _Context:
    loops: tuple[For, ...] = ()
    conditions: tuple[Expr, ...] = ()
    time: tuple[Size, ...] = ()
    iterators: tuple[Symbol, ...] = ()  # for each loop, a symbol without bounds, so that nothing is simplified away

    @property
    def values(self) -> dict[Symbol, Size]:
        return {loop.var: iterator.size for loop, iterator in zip(self.loops, self.iterators, strict=True)}

    def inside(self, loop: For) -> _Context:
        iterator = Symbol(loop.var.name)
        start, stop = (end.substitute(self.values) for end in (loop.start, loop.stop))
        conditions = (*self.conditions, expr.less(start - 1, iterator), expr.less(iterator, stop))
        return _Context((*self.loops, loop), conditions, (*self.time, iterator.size), (*self.iterators, iterator))

    def given(self, condition: Expr) -> _Context:
        return replace(self, conditions=(*self.conditions, expr.substituter(self.values)(condition)))

    def at(self, position: int) -> _Context:
        return replace(self, time=(*self.time, sizes.size(position)))


class _Extractor:
    def __init__(self) -> None:
        self.expanded: dict[Buffer, int] = {}
        self._count = 0

    def statements(self, block: Block, context: _Context) -> Iterator[NestStatement]:
        groups = _groups(block, context)
        for declare in [group[0] for group in groups if len(group) == 1 and isinstance(group[0], Declare)]:
            expansion = self._expansion(declare.buffer, context.loops)
            groups = [tree.replace_accesses(group, expansion) for group in groups]
        for position, group in enumerate(groups):
            here = context.at(position)
            match group:
                case (Declare(),):
                    pass
                case (For() as loop,):
                    yield from self.statements(loop.body, here.inside(loop))
                case (If(condition, then, otherwise),) if _is_affine(condition, context):
                    yield from self.statements(then, here.given(condition).at(0))
                    yield from self.statements(otherwise, here.given(expr.call("invert", condition)).at(1))
                case _ if tree.holds(group, For, Let):
                    raise Illegal("a loop or an index in it depends on data")
                case _:
                    name, body = f"S{self._count}", tree.substitute(group, here.values)
                    self._count += 1
                    yield NestStatement(name, here.iterators, here.conditions, here.time, body, here.loops)

    def _expansion(self, temporary: Buffer, loops: Sequence[For]) -> Callable[[Expr], Expr | None]:
        """What gives each iteration of these loops its own copy of a temporary."""
        counters = {loop.var for loop in loops}

        def bound(value: Size, *, largest: bool) -> Size:
            if (found := sizes.bound_over(value, counters.__contains__, largest=largest)) is None:
                raise Illegal(f"no bound was found for the copies of `{temporary.name}`")
            return found

        firsts = [bound(loop.var.size, largest=False) for loop in loops]
        firsts = [sizes.ZERO if first.constant in (1, 2) else first for first in firsts]  # keeps subscripts in step
        extents = [bound(loop.var.size, largest=True) + 1 - first for loop, first in zip(loops, firsts, strict=True)]
        extents += [bound(extent, largest=True) for extent in temporary.shape]
        copies = replace(temporary.reshaped(tuple(sizes.maximum(extent, 0) for extent in extents)), role="temporary")
        self.expanded[copies] = len(loops)
        place = [loop.var.size - first for loop, first in zip(loops, firsts, strict=True)]
        return lambda e: expr.load(copies, [*place, *e.index], e.args) if e.buffer is temporary else None


def _groups(block: Block, context: _Context) -> list[Block]:
    """The statements, one to a group, except that a variable which no loop or domain divides joins its users."""
    users = [tree.used_buffers([statement]) for statement in block]
    divides = [isinstance(s, For) or (isinstance(s, If) and _is_affine(s.condition, context)) for s in block]
    joined: set[int] = set()  # the positions that belong with the one before
    for start, statement in enumerate(block):
        if isinstance(statement, Declare) and statement.buffer.is_variable:
            last = max((k for k, used in enumerate(users) if statement.buffer in used), default=start)
            if not any(divides[start : last + 1]):
                joined.update(range(start + 1, last + 1))
    groups: list[Block] = []
    for k, statement in enumerate(block):
        if k not in joined:
            groups.append(())
        groups[-1] += (statement,)
    # What is declared in the midst of a group may outlive it.
    for group in list(groups):
        outside = tree.used_buffers(s for other in groups if other is not group for s in other)
        if len(group) > 1 and (lasting := [s for s in group if isinstance(s, Declare) and s.buffer in outside]):
            at = groups.index(group)
            groups[at : at + 1] = [*((s,) for s in lasting), tuple(s for s in group if s not in lasting)]
    return groups


def _is_affine(condition: Expr, context: _Context) -> bool:
    try:
        Notation(piecewise=True).where(Instances("S", tuple(loop.var for loop in context.loops)), [condition])
    except NotAffine:
        return False
    return True
