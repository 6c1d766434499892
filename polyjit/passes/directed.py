"""Applies a user's plan, through the same checked primitives that the other passes choose from.

    for i:                                                for i_strip, j_strip:
        for j: S(i, j)     tile(i=32, j=64)      =>           for i, j: S(i0 + i, j0 + j)

A directive on several loops first makes their nest perfect, by distributing what lies between them. It then holds for
every copy of a loop that earlier directives have made. `parallel` and `vectorise` go last, wherever they stand, so
that they are checked on the final nest. The other passes restructure no nest that a plan has touched.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from polyjit import schedule
from polyjit.errors import ScheduleError
from polyjit.ir import directives, sizes, tree
from polyjit.ir.directives import Directive
from polyjit.ir.remarks import remarked
from polyjit.ir.tree import Assign, Block, Check, Declare, For, Let, Statement
from polyjit.polyhedral import legality
from polyjit.schedule import Illegal
from polyjit.text import words

ASKED = "the plan asks for it"
VECTOR_STRIP = 64  # iterations of an outer loop that move inside together
MAX_STATEMENTS = 4000  # that unrolling may make
MAX_LISTED = 40  # loops, in a message

Path = tuple[For, ...]  # a loop, after those around it


def keep_named_loops(block: Block, plan: Sequence[Directive]) -> Block:
    """Stops automatic fusion from taking away a loop of the user's that the plan singles out."""
    if not plan:
        return block
    written, named = [loop for loop in tree.loops(block) if loop.origin], set[For]()
    for name in (name for directive in plan for name in directive.loops):
        found = directives.loops_named(name, written)
        named.update(found if len(found) == 1 else ())
    origins = {loop.origin for loop in named}
    return tree.rewrite(block, lambda s: [_kept(s)] if isinstance(s, For) and s.origin in origins else None)


def apply_plan(block: Block, plan: Sequence[Directive], function: str) -> Block:
    if not plan:
        return block
    # Copies of a loop keep its number, which tells them from other loops of that name.
    numbers = itertools.count()
    block = tree.rewrite(
        block, lambda s: [remarked(s, runs=frozenset([next(numbers)]))] if isinstance(s, For) else None
    )
    for directive in sorted(plan, key=lambda each: {"parallel": 1, "vectorise": 2}.get(each.verb, 0)):
        try:
            block = _fuse(block, directive) if directive.verb == "fuse" else _transform(block, directive)
        except Illegal as error:
            raise ScheduleError(f"cannot apply `{directive}` to `{function}`: {error}") from None
    return block


def _transform(block: Block, directive: Directive) -> Block:
    for path, named in _find(block, directive.loops):
        first = min(named, key=path.index)
        if directive.verb == "parallel":
            block = _parallel(block, path)
        else:
            made = _TRANSFORMS[directive.verb](path[path.index(first) :], named, directive.numbers)
            block = _replaced(block, first, made)
    return block


# Finding loops.


def _paths(block: Block, around: Path = ()) -> Iterator[Path]:
    for statement in block:
        inside = (*around, statement) if isinstance(statement, For) else around
        if isinstance(statement, For):
            yield inside
        for inner in tree.blocks(statement):
            yield from _paths(inner, inside)


def _find(block: Block, names: Sequence[str]) -> list[tuple[Path, list[For]]]:
    """For each copy of the nest that has a loop of each name: the path to the innermost, and the loops by name."""
    loops = tree.loops(block)
    labels = directives.labels(loops)
    meant = [directives.loops_named(name, loops) for name in names]
    for name, found in zip(names, meant, strict=True):
        if not found:
            known = f"Its loops are {words.listed(labels.values(), MAX_LISTED)}" if loops else "It has no loops"
            raise Illegal(f"there is no loop `{name}`. {known}")
    nests: dict[tuple[frozenset[int], ...], list[tuple[Path, list[For]]]] = {}
    for path in _paths(block):
        for named in itertools.product(*([loop for loop in path if loop in found] for found in meant)):
            if path[-1] in named and len(set(named)) == len(named):
                nests.setdefault(tuple(loop.remarks.runs for loop in named), []).append((path, list(named)))
    if not nests:
        raise Illegal(f"{words.listed(f'`{name}`' for name in names)} are not nested in one another")
    ranks = {key: min(sum(map(directives.rank, named)) for _, named in copies) for key, copies in nests.items()}
    best = [copies for key, copies in nests.items() if ranks[key] == min(ranks.values())]
    outermost = [min(named, key=path.index) for path, named in best[0]]
    if len(best) > 1 or len(set(outermost)) < len(outermost):
        options = (", ".join(labels[loop] for loop in named) for copies in best for _, named in copies)
        listed = " or ".join(f"`{option}`" for option in itertools.islice(options, MAX_LISTED))
        raise Illegal(f"that could mean {listed}. Name one of those")
    return best[0]


def _replaced(block: Block, old: For, new: Block) -> Block:
    new = tree.rewrite(new, lambda statement: [_kept(statement)] if isinstance(statement, For) else None)
    return tree.rewrite(block, lambda statement: new if statement is old else None)


def _kept(loop: For) -> For:
    return loop if loop.directive else replace(loop, directive="kept")


# Making a nest perfect.


def _perfect(path: Path) -> tuple[Block, list[For], Block]:
    """The loops of a path as a perfect nest, and what has been distributed out of it, ahead and behind."""
    outer = path[0]
    if len(path) == 1:
        return (), [outer], ()
    if path[1] not in outer.body:
        raise Illegal(f"`{path[1].var.name}` is inside a branch")
    before, (inner, *_), after = _perfect(path[1:])
    at = outer.body.index(path[1])
    before, after = (*outer.body[:at], *before), (*after, *outer.body[at + 1 :])
    whole = replace(outer, body=(*before, inner, *after))
    parts: Block = (whole,)
    if after or not all(isinstance(statement, Let) for statement in before):
        groups = [group for group in (before, (inner,), after) if group]
        room = sizes.bound_over(outer.trips, lambda symbol: bool(symbol.upper), largest=True)
        try:
            parts = schedule.distribute(whole, groups, "the plan needs a perfect nest", room=room, leading=True)
        except Illegal as error:
            raise Illegal(
                f"`{outer.var.name}` holds more than the loop `{inner.var.name}`, and cannot be split there, as {error}"
            ) from None
    loops = [part for part in parts if isinstance(part, For)]
    main = loops[-2] if not all(isinstance(statement, Declare | Let) for statement in after) else loops[-1]
    if len(nest := schedule.band(main, len(path))) < len(path):
        raise Illegal(f"the range of a loop inside `{outer.var.name}` comes from data")
    return parts[: parts.index(main)], nest, parts[parts.index(main) + 1 :]


# The directives. Each takes the path from the outermost of the named loops to the innermost.


def _tile(path: Path, named: list[For], widths: Sequence[int]) -> Block:
    """Loops between the named ones move inside while those are tiled, and then go back."""
    before, nest, after = _perfect(path)
    levels = sorted(map(path.index, named))
    order = levels + [level for level in range(len(path)) if level not in levels]
    band = schedule.band(schedule.reorder(nest, [nest[level] for level in order], ASKED), len(levels))
    tiled = schedule.tile(band, [widths[named.index(path[level])] for level in levels], ASKED)
    first = tree.loops([tiled])[len(levels)]
    points = schedule.band(first, len(path))
    # They are still the loops that the user wrote, under their names.
    origins = (path[level].origin for level in order)
    points = tree.loops(
        tree.nested((replace(loop, origin=o) for loop, o in zip(points, origins, strict=True)), points[-1].body)
    )[: len(path)]
    inside = schedule.reorder(points, [points[order.index(level)] for level in range(len(path))], ASKED)
    return *before, *_replaced((tiled,), first, (inside,)), *after


def _reorder(path: Path, named: list[For], _: Sequence[int]) -> Block:
    before, nest, after = _perfect(path)
    wanted = iter(named)
    order = [nest[path.index(next(wanted) if loop in named else loop)] for loop in path]
    return *before, schedule.reorder(nest, order, ASKED), *after


def _skew(path: Path, named: list[For], factors: Sequence[int]) -> Block:
    loop, by = named
    skewed = schedule.skew(loop, by, factors[0], ASKED)
    return _replaced((by,), loop, (skewed,))


def _distribute(path: Path, named: list[For], _: Sequence[int]) -> Block:
    (loop,) = named
    return schedule.distribute(loop, _groups(loop.body), ASKED)


def _groups(body: Block) -> list[Block]:
    """Each inner loop or branch, and each line. What only prepares a statement stays with it."""
    groups: list[Block] = []
    pending: list[Statement] = []
    line = None
    for statement in body:
        pending.append(statement)
        if isinstance(statement, Declare | Let | Check):
            continue
        here = statement.origin.place if isinstance(statement, Assign) and statement.origin else None
        if here is None or here != line:
            groups.append(())
        groups[-1] += tuple(pending)
        pending, line = [], here
    return [*groups[:-1], (*(groups[-1] if groups else ()), *pending)]


def _unroll(path: Path, named: list[For], factors: Sequence[int]) -> Block:
    (loop,), (factor,) = named, factors
    if len(tree.walk(loop.body)) * factor > MAX_STATEMENTS:
        raise Illegal(f"the loop would have more than {MAX_STATEMENTS} statements")
    return schedule.unroll_and_jam(loop, factor, ASKED) if factor > 1 else (loop,)


def _vectorise(path: Path, named: list[For], _: Sequence[int]) -> Block:
    (loop,) = named
    if loop.step != 1:
        raise Illegal(f"`{loop.var.name}` is unrolled. Leave that out, since vectors unroll a loop as far as it pays")
    if not tree.loops(loop.body):
        return (schedule.request(loop, "vectors", ASKED),)
    strips = schedule.split(loop, VECTOR_STRIP, ASKED)
    inside = schedule.sink(replace(strips.within(loop), directive=""), ASKED, room=sizes.size(VECTOR_STRIP))

    def request(statement: Statement) -> Block | None:
        is_lanes = isinstance(statement, For) and statement.remarks.runs == loop.remarks.runs
        return (schedule.request(statement, "vectors", ASKED),) if isinstance(statement, For) and is_lanes else None

    return (strips.around(tree.rewrite(inside, request)),)


_TRANSFORMS: dict[str, Callable[[Path, list[For], Sequence[int]], Block]] = {
    "tile": _tile,
    "reorder": _reorder,
    "skew": _skew,
    "distribute": _distribute,
    "unroll": _unroll,
    "vectorise": _vectorise,
}


def _parallel(block: Block, path: Path) -> Block:
    """The tiles of the loop if they are independent, which they need not be where its iterations are."""
    strips = f"{path[-1].var.name}_strip"
    loop = next((outer for outer in path if outer.var.name.startswith(strips) and outer.kind != "sequential"), path[-1])
    return _replaced(block, loop, (schedule.request(loop, "threads", ASKED),))


def _fuse(block: Block, directive: Directive) -> Block:
    paths = []
    for name in directive.loops:
        (path, _), *copies = _find(block, [name])
        if copies:
            labels = directives.labels(tree.loops(block))
            raise Illegal(
                f"`{name}` is now several loops: {words.listed(labels[p[-1]] for p, _ in [(path, _), *copies])}"
            )
        paths.append(path)
    loops = list(dict.fromkeys(path[-1] for path in paths))
    blocks = (block, *(inner for statement in tree.walk(block) for inner in tree.blocks(statement)))
    if (home := next((inner for inner in blocks if all(loop in inner for loop in loops)), None)) is None:
        raise Illegal("they are not side by side in one block")
    loops.sort(key=home.index)
    between = [s for s in home[home.index(loops[0]) : home.index(loops[-1])] if s not in loops]
    for statement in between:
        if not _may_go_first(statement, [loop for loop in loops if home.index(loop) < home.index(statement)]):
            raise Illegal("something between them must run after the first and before the next")
    fused = schedule.fuse(loops, ASKED) if len(loops) > 1 else loops[0]
    rest = tree.rewrite(block, lambda statement: () if statement in between or statement in loops[1:] else None)
    return _replaced(rest, loops[0], (*between, fused))


def _may_go_first(statement: Statement, earlier: list[For]) -> bool:
    """Whether it only prepares memory of our own that the earlier loops have nothing to do with."""
    if not all(isinstance(part, Assign | Declare | Let | For) for part in tree.walk([statement])):
        return False
    if any(buffer.role == "input" for buffer in tree.written_buffers([statement])):
        return False
    passes_no_check = isinstance(statement, Declare) or not tree.holds(earlier, Check)
    return passes_no_check and legality.are_independent([statement], earlier)
