"""Loop distribution, and fusion, which undoes it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from polyjit.ir import sizes, trace, tree
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Assign, Block, Declare, For, Kind, Let, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule import storage


def distribute(
    loop: For, groups: Sequence[Block], reason: str, *, room: Size | None = None, leading: bool = False
) -> Block:
    """Gives each of the consecutive `groups` of the loop's body a loop of its own.

        for i in range(n):             t = empty(n)
            t = f(i)             =>    for i in range(n): t[i] = f(i)
            S(i, t)                    for i in range(n): S(i, t[i])

    No dependence may run from a later group back to an earlier one. A temporary that passes from one group to another
    is expanded, with `room` for each iteration, along a new last axis or a `leading` one.
    """
    legality.require_distributable(loop, groups)
    used = [tree.used_buffers(group) for group in groups]
    shared = [
        statement
        for k, group in enumerate(groups)
        for statement in group
        if isinstance(statement, Declare) and any(statement.buffer in later for later in used[k + 1 :])
    ]
    wide, move = storage.expand([declare.buffer for declare in shared], loop, room, leading=leading)
    loop = trace.record(loop, "distribute", [loop], reason)
    result: list[Statement] = []
    lets: list[Let] = []
    for group in groups:
        result += [Declare(wide[declare.buffer]) for declare in shared if declare in group]
        body = tree.replace_accesses(tuple(statement for statement in group if statement not in shared), move)
        if not all(isinstance(statement, Declare | Let) for statement in body):
            part = tree.with_range(replace(loop, body=(*_needed(lets, body), *body)), loop.start, loop.stop)
            result.append(replace(part, kind=_kind_of_part(part, loop)))
        lets += [statement for statement in body if isinstance(statement, Let)]
    return tuple(result)


def _needed(lets: list[Let], body: Block) -> list[Let]:
    """The definitions from earlier groups that this one repeats."""
    symbols, needed = set(tree.used_symbols(body)), list[Let]()
    for let in reversed(lets):
        if let.symbol in symbols:
            if let.value.buffers:
                raise Illegal(f"`{let.symbol.name}` comes from data, and several of the parts need it as an index")
            needed.insert(0, let)
            symbols |= let.value.symbols
    return needed


def _kind_of_part(part: For, whole: For) -> Kind:
    if whole.kind == "sequential" or tree.holds(part.body, Let):
        return "parallel" if whole.kind == "parallel" else legality.kind_of(part)
    private = tree.declared_buffers(part.body)
    targets = (assign.target for assign in tree.assignments(part.body) if assign.target.buffer not in private)
    return whole.kind if any(part.var not in target.symbols for target in targets) else "parallel"


def can_sink(loop: For) -> bool:
    """Whether its body is only assignments and loops, of which neither a range nor a temporary follows its index."""
    for statement in tree.walk(loop.body):
        if isinstance(statement, For):
            if loop.var in statement.start.symbols | statement.stop.symbols or tree.breaks(statement.body):
                return False
        elif not isinstance(statement, Assign | Declare):
            return False
    return all(loop.var not in sizes.symbols_of(buffer.shape) for buffer in tree.declared_buffers(loop.body))


def sink(loop: For, reason: str, *, room: Size | None = None) -> Block:
    """Moves a loop inside all the loops that it holds: distribution, and then interchange, level by level.

        for i in range(n):                 s = empty(n)
            s = 0                          for i in range(n): s[i] = 0
            for j in range(m):       =>    for j in range(m):
                s += a[j, i]                   for i in range(n): s[i] += a[j, i]
            y[i] = s                       for i in range(n): y[i] = s[i]

    The loop must carry no dependence but those of a reduction.
    """
    legality.require_independent(loop)
    if not can_sink(loop):
        raise Illegal(f"`{loop.var.name}` holds a branch, a check, or a loop whose range follows it")
    return _sunk(trace.record(loop, "sink", [loop], reason), room)


def _sunk(loop: For, room: Size | None) -> Block:
    result: list[Statement] = []
    for part in distribute(loop, statement_groups(loop.body), "", room=room):
        match part:
            case For(body=(For() as inner,)):
                inside = replace(part, body=inner.body, remarks=loop.remarks)
                result.append(replace(inner, body=_sunk(inside, room)))
            case _:
                result.append(replace(part, remarks=loop.remarks) if isinstance(part, For) else part)
    return tuple(result)


def statement_groups(body: Block) -> list[Block]:
    """Each loop by itself, and the runs of other statements between them."""
    groups: list[Block] = []
    for statement in body:
        if isinstance(statement, For) or not groups or isinstance(groups[-1][0], For):
            groups.append(())
        groups[-1] += (statement,)
    return groups


def fuse(loops: Sequence[For], reason: str, *, keep_parallel: bool = False) -> For:
    """Runs neighbouring loops over one range as one.

        for i in range(n): A(i)    =>    for i in range(n):
        for j in range(n): B(j)              A(i); B(i)

    No iteration of a later loop may depend on a later iteration of an earlier loop. With `keep_parallel`, the fused
    loop may carry no dependence at all, except those of a reduction.
    """
    first = loops[0]
    for loop in loops:
        if (loop.start, loop.stop, loop.step) != (first.start, first.stop, first.step):
            raise Illegal(f"`{first.var.name}` and `{loop.var.name}` run over different ranges")
    named = next((loop for loop in loops if loop.origin), first)  # a loop of the user's keeps its name
    groups = [tree.substitute(loop.body, {loop.var: named.var.size}) for loop in loops]
    # What only one parallel loop touches needs no second test, which would make a long run of fusions quadratic.
    users = Counter(buffer for loop in loops for buffer in tree.used_buffers([loop]))
    alone = {b for loop in loops if loop.kind == "parallel" for b in tree.used_buffers([loop]) if users[b] == 1}
    joined = replace(first, var=named.var, body=sum(groups, ()), origin=named.origin)
    fused = legality.classified(joined, independent=alone)
    if keep_parallel:
        legality.require_independent(fused)
    legality.require_fusable(fused, groups)
    return trace.record(fused, "fuse", loops, reason)
