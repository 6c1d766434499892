"""The conditions under which a transformation leaves a program's meaning as it is.

Each question gets a quick answer where there is one, from the `kind` of the loops or the form of the indices. Otherwise
ISL gives the pairs of iterations that touch one element, on their real domains. An index that is not affine, such as
one from data, may touch any element along its axis.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import islpy as isl

from polyjit.ir import expr, functions, masked, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import OPERANDS, Size
from polyjit.ir.tree import Assign, Block, Break, Call, Check, Declare, For, Grow, Kind, Let
from polyjit.polyhedral import references as refs
from polyjit.polyhedral.conflicts import evidently_apart, with_bounds
from polyjit.polyhedral.reassociation import adds_a_row, may_reassociate
from polyjit.polyhedral.references import Reference


@dataclass(frozen=True)
class Dependence:
    """Two accesses to one element, of which at least one writes it. The source must stay ahead of the sink."""

    buffer: Buffer
    source: Origin | None
    sink: Origin | None
    actions: tuple[str, str]  # what each does to the element: "read", "written" or "updated"
    loops: tuple[str, ...]
    distance: tuple[int, ...]  # along each of those loops, for the nearest such pair

    def __str__(self) -> str:
        first, then = (f" on line {origin.line}" if origin else "" for origin in (self.source, self.sink))
        distance, loops = (", ".join(map(str, entries)) for entries in (self.distance, self.loops))
        apart = f"{distance} in {loops}" if len(self.loops) == 1 else f"({distance}) in ({loops})"
        what = f"{'an element of ' * bool(self.buffer.shape)}`{self.buffer.name}`"
        return f"{what} is {self.actions[0]}{first} and then {self.actions[1]}{then}, at a distance of {apart}"


class Illegal(Exception):
    """A primitive's condition does not hold. Its text completes "That cannot be done, because"."""

    def __init__(self, reason: str, find: Callable[[], Dependence | None] = lambda: None) -> None:
        super().__init__(reason)
        self._find = find

    @cached_property
    def dependence(self) -> Dependence | None:
        """The one in the way. It is worked out only on request, since the passes just try something else."""
        return self._find()

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.dependence}" if self.dependence else str(self.args[0])


@dataclass(frozen=True)
class _Conflict:
    """A dependence, before its distance is known."""

    source: Reference
    sink: Reference
    pairs: isl.Map
    depth: int

    def described(self) -> Dependence:
        source, sink = self.source, self.sink
        loops = tuple(var.name for var in source.instances.iterators[: self.depth])
        distance = refs.nearest(refs.distances(self.pairs, self.depth))
        return Dependence(
            source.access.buffer, source.origin, sink.origin, (source.action, sink.action), loops, distance
        )


def _conflicts(
    candidates: Iterable[tuple[Reference, Reference]], depth: int, offending: Callable[[isl.Map], isl.Map]
) -> Iterator[_Conflict]:
    """Among the instances in which a source and a sink meet in different iterations, those that are `offending`."""
    for source, sink in candidates:
        if source.access.buffer is not sink.access.buffer or source.action == sink.action == "read":
            continue
        band = source.instances.iterators[:depth]
        inner = source.instances.unknown.union(source.instances.iterators[depth:], sink.instances.iterators[depth:])
        a, b = source.access, sink.access
        if all(evidently_apart(a, b, var, inner.union(band[k + 1 :])) for k, var in enumerate(band)):
            continue
        fixed = (k for k, var in enumerate(band) if evidently_apart(a, b, var, inner.union(band) - {var}))
        if not (pairs := offending(refs.agreeing(refs.meeting(source, sink), fixed))).is_empty():
            yield _Conflict(source, sink, pairs, depth)


def _refuse(reason: str, conflicts: Iterator[_Conflict]) -> None:
    if conflict := next(conflicts, None):
        raise Illegal(reason, conflict.described)


def _obstacle(loop: For, name: str = "") -> str:
    """What orders the iterations, besides the elements that they touch."""
    name = name or f"`{loop.var.name}`"
    if tree.breaks(loop.body):
        return f"{name} may end early"
    if tree.holds(loop.body, Call):
        return f"{name} has a library call"
    if tree.holds(loop.body, tree.Invoke):
        return f"{name} has a register tile"
    return f"{name} adds to a container" if tree.holds(loop.body, Grow) else ""


def require_no_effects(loop: For) -> None:
    """That only the elements which they touch order the iterations."""
    if obstacle := _obstacle(loop):
        raise Illegal(obstacle)


def require_counted(loop: For) -> None:
    """That the loop runs through the whole of a range, by ones."""
    if loop.stop == tree.FOREVER or tree.breaks(loop.body):
        raise Illegal(f"`{loop.var.name}` may end early")
    if loop.step != 1:
        raise Illegal(f"`{loop.var.name}` already takes several iterations at a time")


# What one loop carries.


def classify_loops(block: Block) -> Block:
    return tree.rewrite(block, lambda statement: [classified(statement)] if isinstance(statement, For) else None)


def classified(loop: For, *, independent: Container[Buffer] = ()) -> For:
    """With its `kind`, and the reason if that is sequential. The `independent` buffers are known to carry nothing."""
    if obstacle := _obstacle(loop, "it"):
        return replace(loop, kind="sequential", remarks=loop.remarks._replace(sequential=(obstacle,)))
    kind, reason = _kind_by_accesses(loop, independent)
    return replace(loop, kind=kind, remarks=loop.remarks._replace(sequential=reason))


def kind_of(loop: For) -> Kind:
    return classified(loop).kind


def kind_for_threads(loop: For) -> Kind:
    """A call takes whole arrays, so to the passes that rearrange a loop, one around a call is always sequential.

    Threads only deal out the iterations, and pure calls do not keep them from that.
    """
    calls = [statement for statement in tree.walk(loop.body) if isinstance(statement, Call)]
    if not calls or not all(call.routine.is_pure for call in calls):
        return loop.kind
    shared = tree.written_buffers(loop.body).difference(tree.declared_buffers(loop.body))
    if tree.breaks(loop.body) or tree.holds(loop.body, Grow) or any(shared.intersection(call.ports) for call in calls):
        return "sequential"
    return _kind_by_accesses(loop)[0]


def _kind_by_accesses(loop: For, independent: Container[Buffer] = ()) -> tuple[Kind, tree.Reason]:
    kind: Kind = "parallel"
    for buffer in _maybe_carried(loop, independent):
        if _is_carried(loop, buffer):
            if not _accumulates(loop, buffer):
                return "sequential", ("iterations may depend on each other through ", buffer)
            kind = "reduction"
    return kind, ()


def ordering_buffers(loop: For) -> list[Buffer]:
    """The arrays and variables through which an iteration may depend on an earlier one, other than as a reduction."""
    return [buffer for buffer in _maybe_carried(loop) if _is_carried(loop, buffer) and not _accumulates(loop, buffer)]


def carried_by(loop: For) -> Dependence | None:
    """A dependence that keeps the loop sequential."""
    found = refs.references(loop, ordering_buffers(loop))
    conflict = next(_conflicts(_flow_first(found), 1, lambda pairs: refs.forwards(pairs, [0])), None)
    return conflict.described() if conflict else None


def only_reads_ahead(loop: For) -> bool:
    """Whether it is one store, ordered only by reading what later iterations overwrite, as in `a[:-1] = a[1:]`.

    Any run of its iterations may then do all their reads first.
    """
    match loop.body:
        case (Assign(target, value, combine=""),) if loop.stop != tree.FOREVER and target.index and not target.args:
            step, reads = target.stride(loop.var), [read for read in expr.loads(value) if read.buffer is target.buffer]
            if step not in (1, -1) or any(read.args or not read.buffer.encoding.is_plain for read in reads):
                return False
            leads = [((read.offset - target.offset) * step).constant for read in reads]
            return any(leads) and all(lead is not None and lead >= 0 for lead in leads)
    return False


def require_independent(loop: For) -> None:
    """That the iterations may run in any order, or at once. The terms of a reduction may."""
    if loop.kind == "sequential":
        reason = _obstacle(loop) or f"the iterations of `{loop.var.name}` may depend on each other"
        raise Illegal(reason, lambda: carried_by(loop))


def require_row_sums(loop: For) -> None:
    """That only products of a vector and a matrix order the iterations, as `y[j] += w[i] * a[i, j]` does."""
    require_no_effects(loop)
    for buffer in ordering_buffers(loop):
        updates = (assign for assign in tree.assignments(loop.body) if assign.target.buffer is buffer)
        if not all(adds_a_row(update, loop) for update in updates) or not _accumulates(loop, buffer, in_rows=True):
            raise Illegal(f"the updates of `{buffer.name}` must stay in order", lambda: carried_by(loop))


def _maybe_carried(loop: For, independent: Container[Buffer] = ()) -> Iterator[Buffer]:
    """What the loop writes, unless the form of the indices shows that each iteration has elements of its own."""
    inner, private = tree.defined_symbols(loop.body), set(tree.declared_buffers(loop.body))
    writes: dict[Buffer, dict[Expr, None]] = {}
    for assign in tree.assignments(loop.body):
        if assign.target.buffer not in private and assign.target.buffer not in independent:
            writes.setdefault(assign.target.buffer, {})[assign.target] = None
    accesses = tree.accesses(loop.body)
    for buffer, targets in writes.items():
        pairs = itertools.product(targets, (access for access in accesses if access.buffer is buffer))
        if not all(evidently_apart(write, other, loop.var, inner) for write, other in pairs):
            yield buffer


def _is_carried(loop: For, buffer: Buffer) -> bool:
    if not buffer.shape:
        return True
    found, counters = refs.references(loop, [buffer]), {inner.var for inner in tree.loops([loop])}
    writes = [reference for reference in found if reference.action != "read"]
    if any(loop.var not in with_bounds(write.access.symbols, counters) for write in writes):
        return True  # even with one trip: to later passes, a write that stands still is an accumulator
    return any(_conflicts(itertools.product(writes, found), 1, refs.differing))


def _accumulates(loop: For, buffer: Buffer, *, in_rows: bool = False) -> bool:
    """Whether the loop only ever combines values into elements of the buffer that do not depend on its index."""
    updates = [assign for assign in tree.assignments(loop.body) if assign.target.buffer is buffer]
    if not may_reassociate(updates, loop):
        return False
    # The user's own `y += ...` on whole arrays keeps its order: that is elementwise arithmetic, which is exact.
    moving = {loop.var} if in_rows or all(assign.of_reduction for assign in updates) else tree.defined_symbols([loop])
    if any(assign.target.args or not assign.target.symbols.isdisjoint(moving) for assign in updates):
        return False
    found = refs.references(loop, [buffer])
    pairs = [(a, b) for a, b in itertools.product(found, repeat=2) if (a.action, b.action) == ("updated", "read")]
    return not pairs or (bool(buffer.shape) and all(refs.meeting(a, b).is_empty() for a, b in pairs))


def _flow_first(found: list[Reference]) -> list[tuple[Reference, Reference]]:
    """Every pair, and first those from a write to a read, which tell a user the most."""
    return sorted(
        itertools.product(found, found), key=lambda pair: (pair[0].action == "read", pair[1].action != "read")
    )


# Another order of a nest's iterations.


def require_order(nest: Sequence[For], order: Sequence[For], *, exact: bool = False) -> None:
    """That every dependence of a perfect nest still runs forwards if its loops are nested in this order.

    Unless the result must be `exact`, the terms of a sum may come in another order.
    """
    levels = [nest.index(loop) for loop in order]
    reason = f"nesting the loops as {', '.join(loop.var.name for loop in order)} would reverse a dependence"
    _refuse(reason, _band_conflicts(nest, lambda pairs: refs.backwards(pairs, levels), exact=exact))


def require_permutable(nest: Sequence[For]) -> None:
    """That no dependence of a perfect nest points backwards along any of its loops, which allows tiling."""

    def offending(pairs: isl.Map) -> isl.Map:
        return reduce(isl.Map.union, (refs.backwards(pairs, [level]) for level in range(len(nest))))

    names = ", ".join(loop.var.name for loop in nest)
    _refuse(f"a dependence points backwards along one of {names}", _band_conflicts(nest, offending, exact=False))


def _band_conflicts(
    nest: Sequence[For], offending: Callable[[isl.Map], isl.Map], *, exact: bool
) -> Iterator[_Conflict]:
    if all(loop.kind == "parallel" for loop in nest[:-1]) and not _obstacle(nest[-1]):
        return iter(())  # only the last carries anything
    if all(loop.kind != "sequential" for loop in nest) and not exact:
        return iter(())
    for loop in nest:
        require_no_effects(loop)
    whole, levels = tree.wrapped(nest, nest[-1].body), range(len(nest))
    shared = tree.lasting_writes(whole.body)
    assigns = tree.assignments(whole.body)
    updates = {buffer: [assign for assign in assigns if assign.target.buffer is buffer] for buffer in shared}
    rounded = {a.target.buffer for a in assigns if exact and a.combine == "add" and a.target.dtype.kind == "f"}
    sums = {buffer for buffer in shared - rounded if may_reassociate(updates[buffer], whole)}
    pairs = _flow_first(refs.references(whole, shared))
    ordered = ((a, b) for a, b in pairs if not (a.action == b.action == "updated" and a.access.buffer in sums))
    return _conflicts(ordered, len(nest), lambda meeting: offending(refs.forwards(meeting, levels)))


def require_distributable(loop: For, groups: Sequence[Block]) -> None:
    """That no dependence runs from a group of the loop's statements back to an earlier group."""
    if loop.kind != "sequential" or len(groups) < 2:
        return
    require_no_effects(loop)
    pairs = ((late, early) for early, late in _across(loop, groups))
    conflicts = _conflicts(pairs, 1, lambda meeting: refs.forwards(meeting, [0]))
    _refuse(f"an earlier part of `{loop.var.name}` depends on a later part", conflicts)


def require_fusable(fused: For, groups: Sequence[Block]) -> None:
    """That a loop whose body is these groups means what a loop for each of them does."""
    require_no_effects(fused)
    if any(tree.holds(group, Check) for group in groups[:-1]):
        raise Illegal("the first loop checks an index or a value, and must finish before anything relies on that")
    if fused.kind == "sequential":
        conflicts = _conflicts(_across(fused, groups), 1, lambda meeting: refs.backwards(meeting, [0]))
        _refuse("the second loop depends on a later iteration of the first", conflicts)


def _across(loop: For, groups: Sequence[Block]) -> Iterator[tuple[Reference, Reference]]:
    """Each reference of a group with each of a later group."""
    shared, lets, found = tree.lasting_writes(loop.body), list[Let](), []
    for group in groups:
        found.append(refs.references(replace(loop, body=(*lets, *group)), shared))
        lets += [statement for statement in group if isinstance(statement, Let)]
    return (pair for early, late in itertools.combinations(found, 2) for pair in itertools.product(early, late))


def are_independent(first: Sequence[tree.Statement], second: Sequence[tree.Statement]) -> bool:
    """Bernstein's conditions, on whole arrays: neither writes one that the other uses."""
    pairs = ((first, second), (second, first))
    return all(tree.written_buffers(a).isdisjoint(tree.used_buffers(b)) for a, b in pairs)


def commute(statements: Block, loop: For) -> bool:
    """Whether straight code and declarations may as well run before a loop as after it."""
    is_plain = all(isinstance(statement, Declare) or tree.is_straight([statement]) for statement in statements)
    return is_plain and are_independent(statements, [loop])


def require_invariant(buffer: Buffer, loop: For) -> None:
    """That the array is there before the loop, and is the same after it."""
    if buffer in tree.written_buffers([loop]) or buffer in tree.declared_buffers([loop]):
        raise Illegal(f"`{loop.var.name}` changes `{buffer.name}`")


def is_invariant(value: Expr, loop: For) -> bool:
    changing = {*tree.written_buffers(loop.body), *tree.declared_buffers(loop.body)}
    return value.symbols.isdisjoint(tree.defined_symbols([loop])) and value.buffers.isdisjoint(changing)


def require_known_extent(buffer: Buffer) -> None:
    """That it can be copied by its shape. Arguments that overlap are given as one array of length 1."""
    if buffer.role == "input" and buffer.shape[:1] == (sizes.ONE,):
        raise Illegal(f"the extent of `{buffer.name}` is not known")


def is_only_summed(loop: For, buffer: Buffer) -> bool:
    """Whether the loop never reads the array, and only combines terms into it that may come in any order."""
    updates = [assign for assign in tree.assignments(loop.body) if assign.target.buffer is buffer]
    is_read = any(buffer in root.buffers for statement in tree.walk(loop.body) for root in tree.reads(statement))
    return bool(updates) and not is_read and may_reassociate(updates, loop)


# Single accesses.


def may_alias(loop: For, a: Expr, b: Expr) -> bool:
    """Whether two accesses in a loop's body may be to one element, in the same iteration or in any two."""
    if a.buffer is not b.buffer:
        return False
    varying = tree.defined_symbols([loop]).union(OPERANDS)
    if any((i - j).constant and varying.isdisjoint(i.symbols) for i, j in zip(a.index, b.index, strict=True)):
        return False
    (first, *_), (second, *_) = (refs.references(replace(loop, body=(Assign(e, e),)), [a.buffer]) for e in (a, b))
    return not varying.isdisjoint((a.symbols | b.symbols) - {loop.var}) or not refs.meeting(first, second).is_empty()


def require_distinct(elements: Iterable[Expr], body: Block) -> None:
    """That within one iteration no other access of the body is to one of these elements, which can then be copies."""
    for element, other in itertools.product(elements, tree.accesses(body)):
        if other.buffer is not element.buffer or other is element:
            continue
        if element.args or not any((i - j).constant for i, j in zip(element.index, other.index, strict=True)):
            raise Illegal(f"two accesses to `{element.buffer.name}` may be to one element")


def only_row_touched(loop: For) -> Expr | None:
    """The index from data, if there is one, that picks the only row which an iteration writes or reads back.

    Iterations with different values of it are then independent.
    """
    if not all(isinstance(statement, Assign | Declare | For) for statement in tree.walk(loop.body)):
        return None
    shared = tree.lasting_writes(loop.body)
    accesses = [access for access in tree.accesses(loop.body) if access.buffer in shared]
    if not accesses or any(access.index[:1] != (OPERANDS[0].size,) for access in accesses):
        return None
    row = accesses[0].args[0]
    is_fixed = row.buffers.isdisjoint(tree.written_buffers(loop.body))
    if not is_fixed or not row.symbols.isdisjoint(tree.defined_symbols(loop.body)):
        return None
    return row if all(access.args[0] is row for access in accesses) else None


def may_speculate(value: Expr, block: Block = (), *, writes: bool = False) -> bool:
    """Whether `value` may be read, or written, wherever `block` runs, even if the block itself would not get to it.

    An index is known to be in range only where the program uses it. This `y[i - 1]` must not leave the inner loop,
    which has no iterations when `i` is 0:

        for i in range(n):
            for j in range(i):
                y[i - 1] += x[j]

    A read may move if the block is certain to make it, or if the ranges of the symbols prove it inside its array. That
    is not enough for a write, even of the value that was there, because another thread may own the element.
    """
    if writes:
        is_private = value.buffer.role != "input" and not value.symbols and _is_in_range(value)
        return is_private or any(_starts_or_writes(update, value, block) for update in tree.assignments(block))
    certain = {part for s in _certain(block) for root in tree.expressions(s) for part in _always_evaluated(root)}
    parts = (part for part in expr.walk(value) if part not in certain)
    return value in certain or all(map(_cannot_trap, parts))


def margins(access: Expr, loop: For) -> list[Size] | None:
    """Sizes that are all nonnegative if the access is in range in every iteration, whatever the conditions on it."""
    varies = tree.defined_symbols([loop]).union(OPERANDS).__contains__
    gaps = (gap for k, extent in zip(access.index, access.buffer.shape, strict=True) for gap in (k, extent - 1 - k))
    least = [sizes.bound_over(gap, varies, largest=False) for gap in gaps]
    return None if None in least or access.buffer.role == "growable" else [gap for gap in least if gap is not None]


def may_read_ahead(lets: Iterable[Let], loop: For) -> bool:
    """Whether these definitions of the loop's body may be worked out for a later iteration.

    Without a check or a branch the loop is certain to get there, so whatever that iteration may read may be read now.
    """
    is_plain = all(isinstance(statement, Assign | Declare | Let | For) for statement in tree.walk(loop.body))
    written = tree.written_buffers(loop.body)
    return is_plain and loop.stop != tree.FOREVER and all(let.value.buffers.isdisjoint(written) for let in lets)


def may_precompute(value: Expr, loop: For) -> bool:
    """Whether a value in a loop's body may be computed for all the iterations before the first of them runs."""
    changing = tree.written_buffers(loop.body).union(tree.declared_buffers(loop.body))
    is_ready = value.buffers.isdisjoint(changing) and value.symbols.isdisjoint(tree.defined_symbols(loop.body))
    return is_ready and not _obstacle(loop) and may_speculate(value, loop.body)


def _starts_or_writes(update: Assign, element: Expr, block: Block) -> bool:
    """An array reduction has always given its accumulators their first value."""
    return update.target is element and (
        update.of_reduction or (not masked.is_masked(update) and update in _certain(block))
    )


def _cannot_trap(part: Expr) -> bool:
    return _is_in_range(part) if part.op == "load" else functions.Custom.parse(part.op) is None


def _is_in_range(access: Expr) -> bool:
    axes = zip(access.index, access.buffer.shape, strict=True)
    return all(sizes.nonnegative(entry) and sizes.nonnegative(extent - 1 - entry) for entry, extent in axes)


def _certain(block: Block) -> Iterator[tree.Statement]:
    """The statements that run at least once whenever the block does."""
    for statement in block:
        yield statement
        if isinstance(statement, For) and sizes.nonnegative(statement.stop - statement.start - 1):
            yield from _certain(statement.body)
        if tree.holds([statement], Check, Call, Break):
            return


def _always_evaluated(root: Expr) -> set[Expr]:
    """Its parts, without the two sides of a choice."""
    found, pending = set[Expr](), [root]
    while pending:
        if (part := pending.pop()) not in found:
            found.add(part)
            pending += part.args[:1] if part.op == "choose" else part.args
    return found
