"""Strip-mining, tiling, index-set splitting and versioning: the ways to cut up a loop's iterations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from polyjit.ir import expr, sizes, trace, tree
from polyjit.ir.expr import Expr
from polyjit.ir.remarks import remarked, standing_for
from polyjit.ir.sizes import ZERO, Size, SizeLike, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, If, Let, Statement
from polyjit.polyhedral import legality


@dataclass(frozen=True)
class Strips:
    """A strip-mined loop in parts, so that a caller can transform what is inside a strip before it is put together."""

    outer: For  # its body only defines `first` and `count`
    first: Size
    count: Size

    def within(self, loop: For) -> For:
        """This strip's iterations of the loop that was split, or of another over that range, counted from zero."""
        var = tree.counter(loop.var.name, self.count)
        body = tree.substitute(loop.body, {loop.var: self.first + var})
        return replace(loop, var=var, start=ZERO, stop=self.count, body=body, origin=None, note="")

    def around(self, body: Iterable[Statement]) -> For:
        return replace(self.outer, body=(*self.outer.body, *body))


def split(
    loop: For, width: SizeLike, reason: str, *, most: SizeLike | None = None, strips: Size | None = None, note: str = ""
) -> Strips:
    """Strip-mining. The order of the iterations stays, so no dependence can forbid it.

        for i in range(a, b):          for i_strip in range(ceil((b - a) / width)):
            S(i)                 =>        i0 = a + i_strip * width
                                           for i in range(min(b - i0, width)):
                                               S(i0 + i)

    `most` is a bound on a strip's length that is known earlier than `width`. A caller that has already worked out the
    number of `strips` may give it; those past the end are empty.
    """
    legality.require_counted(loop)
    name, width = loop.var.name, size(width)
    trips = sizes.ceil_div(loop.trips, width) if strips is None else strips
    number = tree.counter(f"{name}_strip", trips)
    first = tree.let(f"{name}0", loop.start + width * number, loop.start, loop.stop - 1 if strips is None else None)
    length = sizes.minimum(loop.stop - first.symbol, width)
    length, least = (length, 1) if strips is None else (sizes.maximum(length, 0), 0)
    count = tree.let(f"{name}_count", length, least, width if most is None else most)
    outer = replace(loop, var=number, start=ZERO, stop=trips, body=(first, count), is_blocked=True, note=note)
    outer = trace.record(outer, "split", [loop], reason, f"into strips of {width}")
    return Strips(outer, first.symbol.size, count.symbol.size)


def tile(nest: Sequence[For], widths: Sequence[int], reason: str, *, note: str = "") -> For:
    """Splits each loop of a perfect nest, and moves the loops over the strips outside all those within them.

    The nest must be a permutable band: no dependence may point backwards along any of its loops. Where the bounds of
    one loop depend on another, as in a triangle, the tiles cover the box around it and each is clipped.
    """
    legality.require_permutable(nest)
    indices = {loop.var for loop in nest}
    boxes = [_enclosing(loop, indices) for loop in nest]
    parts = [split(box, width, reason) for box, width in zip(boxes, widths, strict=True)]
    points: list[For] = []
    values: dict[Symbol, Size] = {}
    for loop, box, part in zip(nest, boxes, parts, strict=True):
        low, high = (end.substitute(values) - part.first for end in (loop.start, loop.stop))
        start = ZERO if loop.start == box.start else sizes.maximum(low, 0)
        stop = part.count if loop.stop == box.stop else sizes.minimum(high, part.count)
        points.append(replace(loop, var=tree.counter(loop.var.name, stop, start), start=start, stop=stop, origin=None))
        values[loop.var] = part.first + points[-1].var
    body = tree.nested(points, tree.substitute(nest[-1].body, values))
    body = (*(let for part in parts for let in part.outer.body), *body)
    for part in reversed(parts):
        whole = remarked(replace(part.outer, body=body), steps=())
        if any(loop.kind != "parallel" for loop in nest):  # it may carry what a loop further out used to
            whole = legality.classified(whole)
        body = (whole,)
    whole = standing_for(replace(whole, note=note), nest, "tiled")
    return trace.record(whole, "tile", nest, reason, f"in tiles of {' x '.join(map(str, widths))}")


def _enclosing(loop: For, indices: set[Symbol]) -> For:
    """The loop over every value that its index takes, whatever those of the others are."""
    start = sizes.bound_over(loop.start, indices.__contains__, largest=False)
    stop = sizes.bound_over(loop.stop, indices.__contains__, largest=True)
    if start is None or stop is None:
        raise legality.Illegal(f"the range of `{loop.var.name}` has no bound that is free of the loops around it")
    return replace(loop, start=start, stop=stop)


def split_outside(outer: For, inner: Sequence[For], width: Size, reason: str, *, note: str = "") -> For:
    """Splits parallel loops over one range, and moves the loop over their strips outside a loop around them all.

        for t:                             for strip:
            for i: A(t, i)           =>        for t:
            for i: B(t, i)                         for i in strip: A(t, i)
                                                   for i in strip: B(t, i)

    No dependence may join two different values of `i`. What is in none of those loops runs again for each strip.
    """
    first = inner[0]
    ranges = {(loop.start, loop.stop, loop.step, loop.kind) for loop in inner}
    is_fixed = tree.defined_symbols([outer]).isdisjoint(first.start.symbols | first.stop.symbols)
    if len(ranges) > 1 or first.kind != "parallel" or not is_fixed:
        raise legality.Illegal(f"the loops in `{outer.var.name}` are not parallel over one range")

    def replacing(change: Callable[[For], Block]) -> Block:
        def visit(block: Block) -> Iterator[Statement]:
            for each in block:
                yield from change(each) if isinstance(each, For) and each in inner else [tree.map_blocks(each, visit)]

        return tuple(visit((outer,)))

    is_plain = all(isinstance(statement, Assign | Declare | For) for statement in tree.walk(outer.body))
    if not is_plain or not all(buffer.is_variable for buffer in tree.declared_buffers(replacing(lambda loop: ()))):
        raise legality.Illegal(f"`{outer.var.name}` has branches, checks or arrays of its own")
    one_index = replacing(lambda loop: tree.substitute(loop.body, {loop.var: first.var.size}))
    if legality.kind_of(replace(first, body=one_index)) != "parallel":
        raise legality.Illegal(f"`{outer.var.name}` passes values from one `{first.var.name}` to another")
    strips = split(replace(first, origin=None), width, reason, note=note)
    whole = standing_for(strips.around(replacing(lambda loop: (strips.within(loop),))), inner)
    return trace.record(whole, "reorder", [outer, *inner], reason, "with the strips outermost")


def cut(loop: For, points: Sequence[Size], reason: str) -> list[For]:
    """Index-set splitting: a loop for the iterations before each point, and one for the rest.

        for i in range(n):             for i in range(min(p, n)): S(i)
            S(i)                 =>    for i in range(max(p, 0), n): S(i)

    The order of the iterations stays. A point that is not past those before it gives an empty loop.
    """
    legality.require_counted(loop)
    loop = trace.record(loop, "cut", [loop], reason, f"at {', '.join(map(str, points))}")
    pieces, start = [], loop.start
    for point in points:
        pieces.append(replace(loop, start=start, stop=sizes.minimum(point, loop.stop)))
        start = sizes.maximum(start, point)
    return [*pieces, replace(loop, start=start)]


def whole_steps(name: str, start: Size, stop: Size, step: int) -> tuple[tuple[Let, ...], Size]:
    """Where the remainder begins if a range is taken `step` iterations at a time, and what works that out."""
    if (stop - start) % step == 0:
        return (), stop
    rest = tree.let(f"{name}_rest", expr.runtime("rest", start, stop, step), start)
    return (rest,), rest.symbol.size


def specialise(condition: Expr, special: Block, general: Block, reason: str) -> Block:
    """Versioning: `special` where the condition holds, and otherwise `general`. Both must then mean the same."""
    if condition.op == "const":
        return special if condition.value else general
    if condition.buffers:
        raise legality.Illegal("a version can be chosen only by sizes")
    if first := next((statement for statement in special if isinstance(statement, For)), None):
        marked = trace.record(first, "specialise", [first], reason)
        special = tuple(marked if statement is first else statement for statement in special)
    return (If(condition, special, tree.substitute(general, {})),)
