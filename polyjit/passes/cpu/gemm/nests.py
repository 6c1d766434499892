"""Tiles the user's static-control nests, and gives most of their arithmetic to the micro-kernel.

    for i:                                    for wave: for tile in wave:  # on threads
        for j in range(i):                        p = product of the terms that are ready for the whole tile
            for k in range(j):          =>        for box in tile:
                a[i, j] -= a[i, k] * a[j, k]          p += product of the terms that have become ready for the box
            a[i, j] /= a[j, j]                        for i, j in box:
                                                          a[i, j] += p[i, j]
                                                          for k in the few that are left: a[i, j] -= ...
                                                          a[i, j] /= a[j, j]

ISL finds the permutable band (`polyhedral/bands.py`), and tells which terms are ready (`polyhedral/boxes.py`). A tile
is cut into boxes only along the axes where that makes more terms ready. Tiles have a constant size, so the grouping of
a sum does not depend on the number of threads. A small problem runs in source order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from polyjit import schedule
from polyjit.ir import cost, expr, functions, sizes, trace, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.ir.tree import THREADS, Assign, Block, Declare, For, If, Let, Prefetch, Statement
from polyjit.passes.cpu.gemm.contractions import Contraction, operands_of
from polyjit.passes.cpu.gemm.microkernel import panel_width
from polyjit.passes.cpu.gemm.tiles import Tiling, tile_height
from polyjit.polyhedral import legality
from polyjit.polyhedral.boxes import Band, Box, Hoisted, Ready, at
from polyjit.polyhedral.nest_schedule import NestSchedule, left_in_order
from polyjit.polyhedral.relations import OverBudget
from polyjit.schedule import Illegal


def tile_nest(loop: For, machine: Machine, *, may_share: bool) -> Block | None:
    """Unless it `may_share`, the threads belong to a loop further out."""
    if loop.origin is None or tree.depth([loop]) != 3 or sizes.nonnegative(machine.nest_work - cost.work((loop,))):
        return None
    try:
        with NestSchedule.of(loop) as nest:
            return _Nest(loop, nest, machine, may_share).build()
    except OverBudget:
        return (left_in_order(loop),)


class _Nest:
    def __init__(self, loop: For, nest: NestSchedule, machine: Machine, may_share: bool) -> None:
        self._loop, self._nest, self._machine, self._may_share = loop, nest, machine, may_share
        self._expanded: dict[Buffer, tuple[Buffer, list[int]]] = {}  # the final array, and the order of its axes
        self._sides: dict[Band, int] = {}  # of its tiles

    def build(self) -> Block:
        loop, machine = self._loop, self._machine
        lets, declarations = self._expand()
        body: list[Statement] = []
        for part in self._nest.parts:
            if isinstance(part, Band):
                body += self._over_tiles(part)
            else:
                body += legality.classify_loops(tree.replace_accesses(part, self._stored))
        first = tree.loops(body)[0]
        recorded = self._nest.recorded(first, self._sides)
        marked = tree.rewrite(tuple(body), lambda statement: [recorded] if statement is first else None)
        extents = (self._nest.extents(update) for update in self._nest.updates)
        tests = [_any([_all([expr.call("less", expr.integer(machine.nest_least - 1), n) for n in e]) for e in extents])]
        # A temporary of a banded algorithm, expanded over all rows and columns, could dwarf the problem.
        arrays = tree.used_buffers([loop]).difference(tree.declared_buffers([loop]))
        room = 4 * sum((array.bytes for array in arrays if array.role != "growable"), ZERO)
        tests += [expr.less(declare.buffer.bytes, room) for declare in declarations]
        reason = "a small nest is in the cache anyway"
        return *lets, *schedule.specialise(_all(tests), (*declarations, *marked), (loop,), reason)

    def _expand(self) -> tuple[list[Let], list[Declare]]:
        """The temporaries that pass between places. They get their memory only if the tiles run."""
        lets: list[Let] = []
        for temporary in self._nest.shared_temporaries:
            if len(temporary.shape) > 2 or (len(temporary.shape) > 1 and not self._may_share):
                raise Illegal(f"the copies of `{temporary.name}` would take too much memory")
            axes = self._nest.best_axes(temporary)
            shape = tuple(temporary.shape[axis] for axis in axes)
            if len(shape) > 1:
                lets += [tree.let("copies", extent, 0) for extent in shape]
                shape = tuple(let.symbol.size for let in lets[-2:])
            self._expanded[temporary] = temporary.reshaped(shape), axes
        return lets, [Declare(buffer) for buffer, _ in self._expanded.values()]

    def _stored(self, access: Expr) -> Expr | None:
        if access.op != "load" or access.buffer not in self._expanded:
            return None
        buffer, axes = self._expanded[access.buffer]
        return expr.load(buffer, (access.index[axis] for axis in axes), access.args)

    def _over_tiles(self, band: Band) -> Block:
        machine, originals = self._machine, tree.loops([self._loop])
        tile = _Tile(band, self._nest, machine, self._stored)
        # An update that is no product goes through whole columns, of which fewer stay in the cache.
        side = self._sides[band] = machine.nest_tile // (1 if tile.hoists_all else 2)
        # Neighbours that write their edges again and again would fight over those cache lines.
        loops, independent = band.over_tiles(side, tile.build, apart=1 if tile.hoists_all else 2)
        is_wavefront, is_free = band.carries(0) and band.carries(1), not (band.carries(0) or band.carries(1))
        how = "a wavefront of tiles" if is_wavefront else "tiles"
        note = f"{how} of {side} x {side}{', with register tiles' * bool(tile.products)}"
        outermost, detail = tree.loops(loops)[0].var, f"in tiles of {side} x {side}"

        def finish(loop: Statement) -> Block | None:
            if not isinstance(loop, For) or loop.var not in (independent, outermost):
                return None
            loop = replace(loop, is_blocked=True)
            if loop.var is outermost:
                loop = standing_for(replace(loop, note=note), originals, "tiled")
                loop = trace.record(loop, "tile", originals, "ISL found a permutable band", detail)
            if loop.var is not independent or not self._may_share:
                return (replace(loop, kind="sequential"),)
            if is_free and (inner := tree.loops(loop.body)[0]).var.name == "tile_column":
                return _dealt_out(loop, inner, machine)
            parts = tree.let("parts", expr.runtime("parts", loop.trips, loop.trips), 1)
            return parts, *schedule.parallelise([loop], parts.symbol, "no dependence joins these tiles")

        return tree.rewrite(loops, finish)


def _dealt_out(rows: For, columns: For, machine: Machine) -> Block:
    """Independent tiles go to the threads by anti-diagonals, which evens out the rows of a triangle."""
    count = tree.let("parts", size(THREADS) * machine.uneven_parts, 1)

    def share(part: Size) -> Block:
        is_mine = expr.call("equal", expr.integer((rows.var.size + columns.var) % count.symbol), expr.integer(part))
        guarded = replace(columns, body=(If(is_mine, columns.body),))
        return tree.rewrite((replace(rows, kind="sequential"),), lambda s: [guarded] if s is columns else None)

    threaded = tree.loop("part", count.symbol, share, "threads")
    return count, trace.record(threaded, "parallelise", [rows], "no dependence joins these tiles")


@dataclass(frozen=True, eq=False)
class _Product:
    """The ready terms of one update, and the array in which a tile collects their sums.

    The terms of a selection must stay in order. Those that turn up ahead of the others then have a second array.
    """

    ready: Ready
    sums: Buffer
    terms: list[Expr]  # that add up to the update's own, at `ready.place`


class _Tile:
    def __init__(self, band: Band, nest: NestSchedule, machine: Machine, stored: Callable[[Expr], Expr | None]) -> None:
        self._band, self._machine, self._stored = band, machine, stored
        self._locals = nest.local_temporaries(band)
        found = (band.ready(update) for update in nest.updates if update.statement in band.statements)
        self.products = [product for ready in found if ready and (product := self._product(ready))]
        self.hoists_all = len(self.products) == sum(update.statement in band.statements for update in nest.updates)

    def _product(self, ready: Ready) -> _Product | None:
        update, side = ready.update, size(self._machine.nest_tile)
        term = expr.substituter(ready.values)(expr.rewriter(self._stored)(update.assign.value))
        if not term.buffers.isdisjoint(self._locals):
            return None
        terms = _summands(term, ready.place) if update.assign.combine == "add" else [term]
        if not all(operands_of([each], {ready.place[0]}, {ready.place[1]}) for each in terms):
            return None
        arrays = size(2 if update.is_selection and ready.has_before else 1)
        return _Product(ready, Buffer("ready_sums", term.dtype, (arrays, side, side)), terms)

    def build(self, tile: Box) -> Block:
        machine, side = self._machine, int((tile.bottom - tile.top).constant or 0)
        if not self.products:
            return self._leaves(tile, [])
        body: list[Statement] = []
        outer = []
        for product in self.products:
            outer.append(_ready_in(tile, product.ready, body))
            body += [Declare(product.sums), *self._cleared(product, tile)]
        widths = (panel_width(term, machine) for product in self.products for term in product.terms)
        shortest = machine.nest_box[0], min(max(widths), machine.nest_box[1])
        steps = []
        for axis, name in enumerate(("box_height", "box_width")):
            divides = self._band.is_worth_dividing(axis, (product.ready.update for product in self.products))
            step = expr.call("where", divides, expr.integer(min(shortest[axis], side)), expr.integer(side))
            steps.append(_named(name, expr.substituter(at(tile))(step), body, 1, side))

        top, left = Symbol("box_top"), Symbol("box_left")
        inside: list[Statement] = []
        bottom = _named("box_bottom", expr.integer(sizes.minimum(steps[0] + top, tile.bottom)), inside)
        right = _named("box_right", expr.integer(sizes.minimum(steps[1] + left, tile.right)), inside)
        box = Box(top.size, bottom, left.size, right)
        hoisted = []
        for product, done in zip(self.products, outer, strict=True):
            ready = _ready_in(box, product.ready, inside)
            inside += self._pieces(product, tile, box, done, ready)
            hoisted.append(Hoisted(product.ready, *ready, partial(self._fold, product, tile)))
        across = For(left, tile.left, tile.right, (*inside, *self._leaves(box, hoisted)), steps[1])
        down = For(top, tile.top, tile.bottom, (replace(across, mode="scalar", is_blocked=True),), steps[0])
        return *body, replace(down, mode="scalar", is_blocked=True)

    def _cleared(self, product: _Product, tile: Box) -> Block:
        lets: list[Statement] = []
        box, sums = _extent_in(tile, product.ready, lets), product.sums
        neutral = expr.const(functions.neutral(product.ready.update.assign.combine, sums.dtype), sums.dtype)

        def row(array: Size, i: Size) -> Block:
            at_row = (array, box.top - tile.top + i)
            return (tree.loop("j", sums.shape[2], lambda j: [Assign(expr.load(sums, (*at_row, j)), neutral)]),)

        rows = (tree.loop("i", box.bottom - box.top, partial(row, size(k))) for k in range(sums.shape[0].constant or 1))
        return *lets, *(replace(loop, kind="sequential", mode="scalar") for loop in rows)

    def _pieces(self, product: _Product, tile: Box, box: Box, done: Sequence[Size], ready: Sequence[Size]) -> Block:
        """The tile's own terms with its first box. Then those that the box gains, after and before them.

        All three are one loop, so that the product is printed once.
        """
        piece, side = Symbol("piece", 0, 2), self._machine.nest_tile

        def by_piece(*values: Size) -> Expr:
            first, *others = map(expr.integer, values)
            for number, value in enumerate(others):
                first = expr.call("where", expr.less(number, piece), value, first)
            return first

        ahead: list[Statement] = []
        has_done = expr.less(*done)
        low, high = (
            _named(name, expr.call("where", has_done, expr.integer(end), expr.integer(ready[0])), ahead)
            for name, end in zip(("done_first", "done_stop"), done, strict=True)
        )
        is_later = expr.call("bitwise_or", expr.less(tile.top, box.top), expr.less(tile.left, box.left))
        start = _named("first_piece", expr.cast(is_later, INT64), ahead, 0, 1)
        # A box without places of this update has no ready terms.
        stop = _named("pieces", expr.call("where", expr.less(*ready), expr.integer(3), expr.integer(1)), ahead, 1, 3)

        outside: list[Statement] = []
        first = _named("first_term", by_piece(done[0], high, ready[0]), outside)
        count = _named("terms", by_piece(done[1] - done[0], ready[1] - high, low - ready[0]), outside)
        inside: list[Statement] = []
        sides = (_named(name, by_piece(t, b), inside) for name, t, b in zip(Box._fields, tile, box, strict=True))
        extent = _extent_in(Box(*sides), product.ready, inside)
        height = _named("height", expr.integer(extent.bottom - extent.top), inside, 1, side)
        width = _named("width", expr.integer(extent.right - extent.left), inside, 1, side)
        some = _named("terms", expr.integer(count), inside, 1)
        i, j, k = (tree.loop(name, n, lambda _: ()) for name, n in zip("ijk", (height, width, some), strict=True))
        update, row, column = product.ready.update, extent.top + i.var, extent.left + j.var
        indices = *product.ready.place, update.statement.iterators[2]
        there = expr.substituter(dict(zip(indices, (row, column, first + k.var), strict=True)))
        array = piece.size // 2 * (product.sums.shape[0] - 1)
        target = expr.load(product.sums, (array, row - tile.top, column - tile.left))
        for term in map(there, product.terms):
            sides_of_term = operands_of([term], {i.var}, {j.var})
            assert sides_of_term is not None
            step = replace(update.assign, target=target, value=term)
            it = Contraction([], [i], [j], [k], [step], *sides_of_term, (), (), is_selection=update.is_selection)
            inside += Tiling.in_one_block(it, self._machine)
        return *ahead, For(piece, start, stop, (*outside, If(expr.less(0, count), tuple(inside))), is_blocked=True)

    def _fold(self, product: _Product, tile: Box, row: Size, column: Size) -> Block:
        ready, place = product.ready, (row - tile.top, column - tile.left)
        arrays = reversed(range(product.sums.shape[0].constant or 1))
        point = dict(zip(ready.place, (row, column), strict=True))
        values = {iterator: value.substitute(point) for iterator, value in ready.values.items()}
        return tree.substitute(
            tuple(ready.update.with_term(expr.load(product.sums, (k, *place))) for k in arrays), values
        )

    def _leaves(self, box: Box, hoisted: Sequence[Hoisted]) -> Block:
        """What is left of a box, in vectors if its dependences allow."""
        needs_order = expr.substituter(at(box))(self._band.needs_order())

        def in_order() -> Block:
            """A few rows at a time, which are enough to overlap each other's waits."""
            top, step = Symbol("rows_top"), tile_height(self._machine)
            lets: list[Statement] = []
            bottom = _named("rows_bottom", expr.integer(sizes.minimum(step + top.size, box.bottom)), lets)
            leaf = self._leaf(Box(top.size, bottom, box.left, box.right), hoisted, in_vectors=False)
            return (For(top, box.top, box.bottom, (*lets, *leaf), size(step), mode="scalar", is_blocked=True),)

        if self._band.has_long_rows([each.ready.update for each in hoisted]):
            return in_order()
        if needs_order.op == "const":
            return in_order() if needs_order.value else self._leaf(box, hoisted, in_vectors=True)
        return (If(needs_order, in_order(), self._leaf(box, hoisted, in_vectors=True)),)

    def _leaf(self, box: Box, hoisted: Sequence[Hoisted], *, in_vectors: bool) -> Block:
        lanes = (size(self._machine.nest_tile),) * in_vectors
        own = {buffer: buffer.reshaped(buffer.shape[copies:] + lanes) for buffer, copies in self._locals.items()}

        def place(code: Block, column: Size) -> Block:
            def stored(access: Expr) -> Expr | None:
                if access.buffer not in own:
                    return self._stored(access)
                index = access.index[self._locals[access.buffer] :] + (column - box.left,) * in_vectors
                return expr.load(own[access.buffer], index, access.args)

            return tree.replace_accesses(code, stored)

        code = tree.substitute(self._band.leaf(hoisted, place, in_vectors=in_vectors), at(box))
        return *map(Declare, own.values()), *tree.rewrite(code, lambda rows: _with_prefetches(rows, self._machine))


def _with_prefetches(rows: Statement, machine: Machine) -> Block | None:
    """A box has a short piece of each of many rows, which no processor sees coming."""
    match rows:
        case For(kind="parallel", mode="plain", body=(For(mode="plain") as along,)):
            ahead = expr.substituter({rows.var: rows.var.size + machine.nest_rows_ahead, along.var: along.start})
            strides = {access: access.stride(rows.var) for access in tree.accesses(along.body) if not access.args}
            far = (access for access, stride in strides.items() if stride is not None and stride.constant is None)
            counts = {ahead(access): along.trips if along.var in access.symbols else 1 for access in far}
            hints = (Prefetch(start, expr.integer(count)) for start, count in counts.items())
            return (replace(rows, body=(*hints, along)),)
    return None


def _summands(term: Expr, place: Sequence[Symbol]) -> list[Expr]:
    """A sum of products, as in a rank-2k update, is several contractions. Each needs fewer registers."""
    if term.op == "negative":
        parts = _summands(term.args[0], place)
        return [part.args[0] if part.op == "negative" else expr.call("negative", part) for part in parts]
    if term.op in ("add", "subtract") and all(a.op == "multiply" and a.symbols.issuperset(place) for a in term.args):
        first, second = term.args
        return [first, second if term.op == "add" else expr.call("negative", second)]
    return [term]


def _named(name: str, value: Expr, block: list[Statement], lower: int | None = None, upper: int | None = None) -> Size:
    if value.op == "const":
        return size(int(value.value))
    block.append(let := tree.let(name, value, lower, upper))
    return let.symbol.size


def _ready_in(box: Box, ready: Ready, block: list[Statement]) -> tuple[Size, Size]:
    there = expr.substituter(at(box))
    return _named("ready_first", there(ready.first), block), _named("ready_stop", there(ready.stop), block)


def _extent_in(box: Box, ready: Ready, block: list[Statement]) -> Box:
    there, names = expr.substituter(at(box)), ("first_row", "stop_row", "first_column", "stop_column")
    return Box(*(_named(name, there(side), block) for name, side in zip(names, ready.extent, strict=True)))


def _all(conditions: list[Expr]) -> Expr:
    return reduce(partial(expr.call, "bitwise_and"), conditions)


def _any(conditions: list[Expr]) -> Expr:
    return reduce(partial(expr.call, "bitwise_or"), conditions)
