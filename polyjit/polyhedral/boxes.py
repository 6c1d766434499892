"""What a permutable band does within a rectangle of its places, whose sides are parameters.

All answers are code or conditions in terms of `BOX`, so one of them serves tiles of every size and position. The most
useful is which terms of an update are *ready*: those that every place of the box has, and whose operands nothing in
the box writes before they are read. They form a full matrix product, which can run ahead of the rest of the box.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import islpy as isl
import numpy as np

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.records import record
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Block, For
from polyjit.polyhedral import generate, legality, relations
from polyjit.polyhedral.bands import Member, Relations
from polyjit.polyhedral.legality import Illegal
from polyjit.polyhedral.reassociation import may_reassociate
from polyjit.polyhedral.relations import CONTEXT, Instances
from polyjit.polyhedral.scop import NestStatement
from polyjit.polyhedral.updates import Update, slopes


class Box(NamedTuple):
    """The rows from `top` up to `bottom`, and the columns from `left` up to `right`."""

    top: Size
    bottom: Size
    left: Size
    right: Size


_SIDES = tuple(map(Symbol, Box._fields))
BOX = Box(*(side.size for side in _SIDES))
_PLACE = Instances("", (Symbol("row"), Symbol("column")))
_FAR = 1 << 60  # where an empty range of terms lies, if it must be on one side of them all
_SET, _IN, _OUT = isl.dim_type.set, isl.dim_type.in_, isl.dim_type.out


def at(box: Box) -> dict[Symbol, Size]:
    return dict(zip(_SIDES, box, strict=True))


@record
class Ready:
    """An update's terms from `first` up to `stop` are ready. Those of a smaller box include those of a larger."""

    update: Update
    first: Expr
    stop: Expr
    has_before: bool  # whether any box has terms ahead of those
    has_after: bool
    extent: tuple[Expr, ...]  # the sides of the least box around its places in the box
    values: dict[Symbol, Size]  # of its first two iterators at `place`
    place: tuple[Symbol, ...] = _PLACE.iterators


class Hoisted(NamedTuple):
    """Ready terms that were summed ahead. `fold` gives the code that adds them in, for a place."""

    ready: Ready
    first: Size
    stop: Size
    fold: Callable[[Size, Size], Block]


class Band:
    def __init__(self, nest: Relations, statements: list[NestStatement], members: tuple[Member, Member]) -> None:
        self._nest, self.statements, self.members = nest, statements, members
        self._place = nest.mapping(statements, members)
        self._dependences = nest.among(statements)
        row, column = (iterator.size for iterator in _PLACE.iterators)
        sides = [(BOX.top - 1, row), (row, BOX.bottom), (BOX.left - 1, column), (column, BOX.right)]
        self._box = nest.notation.where(_PLACE, [expr.less(*pair) for pair in sides])
        self._context = self._box.params()
        self._inside = self._place.intersect_range(isl.UnionSet.from_set(self._box)).domain()
        self._inner = {statement: self._inner_loops(statement) for statement in statements}
        if not self._backwards(self._leaf_order(in_vectors=False)).is_empty():
            raise Illegal("a statement must keep the order of its instances")

    # The loops over tiles.

    def carries(self, axis: int) -> bool:
        place = self._nest.mapping(self.statements, [self.members[axis]])
        return not self._dependences.intersect(place.lex_lt_union_map(place)).is_empty()

    def over_tiles(self, side: int, body: Callable[[Box], Block], *, apart: int) -> tuple[Block, Symbol | None]:
        """The loops over square tiles, and the index of the one whose iterations are independent.

        If both axes carry dependences, that is the loop along each wave, whose tiles are `apart` columns apart.
        """
        down, across = (self.carries(axis) for axis in range(2))
        order, names, level = ("r, c", ("tile_row", "tile_column"), 0)
        if down:
            order, names, level = (f"{apart}r + c, r", ("wave", "tile"), 1) if across else ("c, r", names[::-1], 0)
        tiles = self._places(self.statements).apply(_map(f"[i, j] -> T[floor(i/{side}), floor(j/{side})]"))
        times = _map(f"T[r, c] -> [{order}]").intersect_domain(tiles.remove_divs().coalesce())
        independent: list[Symbol] = []

        def finish(loop: For, depth: int) -> For:
            independent.extend([loop.var] * (depth == level))
            return replace(loop, kind="parallel" if depth == level else "sequential")

        def tile(_: str, point: Sequence[Size]) -> Block:
            top, left = (tree.let(name, entry * side) for name, entry in zip(("top", "left"), point, strict=True))
            return (
                top,
                left,
                *body(Box(top.symbol.size, side + top.symbol.size, left.symbol.size, side + left.symbol.size)),
            )

        loops = self._code(relations.union([times]), 2, isl.Set("{ : }", CONTEXT), names.__getitem__, tile, finish)
        return loops, independent[0] if len(independent) == 1 else None

    def schedule(self, side: int) -> isl.Schedule:
        """As a tree, for reports: tiles, places, and the statements at a place."""
        nest = self._nest

        def statement(each: NestStatement) -> isl.Schedule:
            own = isl.Schedule.from_domain(nest.instances([each]))
            inner = self._inner[each]
            return own.insert_partial_schedule(_band(relations.union([nest.function(each, inner)]))) if inner else own

        whole = reduce(isl.Schedule.sequence, map(statement, self.statements))
        places = self._place.gist_domain(nest.instances(self.statements))
        node = whole.insert_partial_schedule(_band(places)).get_root().child(0).band_set_permutable(1)
        for axis in range(2):
            node = node.band_member_set_coincident(axis, int(not self.carries(axis)))
        return node.band_tile(isl.MultiVal(f"{{ [{side}, {side}] }}", CONTEXT)).get_schedule()

    # Ready terms.

    def ready(self, update: Update) -> Ready | None:
        """None unless its rows and columns are the band's, and the ready terms of every box form one range."""
        statement = update.statement
        values = {}
        for member, place in zip(self.members, _PLACE.iterators, strict=True):
            for iterator in statement.iterators[:2]:
                sign, shift = member[statement].split(iterator)
                if sign in (1, -1) and shift.symbols.isdisjoint(statement.iterators):
                    values[iterator] = (place.size - shift) * sign
        if len(values) != 2:
            return None
        terms = self._terms(update)
        places = terms.domain()
        missing = isl.Map.from_domain(places).add_dims(_OUT, 1).subtract(terms).range()
        waiting = self._sources(update).domain().apply(self._term_of(update))
        ready = terms.range().subtract(missing.union(waiting.extract_set(missing.get_space()))).coalesce()
        has_area = places.apply(_map("[i, j] -> [i + 2, j + 2]")).intersect(places).params()
        if ready.intersect_params(has_area).is_empty():
            return None  # a single row or column has nothing to reuse
        lowest, highest = isl.Set.from_pw_aff(ready.dim_min(0)), isl.Set.from_pw_aff(ready.dim_max(0))
        space = ready.get_space()
        before = isl.Set.universe(space).lex_lt_set(lowest).domain()
        after = isl.Set.universe(space).lex_gt_set(highest).domain()
        if not ready.is_equal(isl.Set.universe(space).intersect_params(ready.params()).subtract(before.union(after))):
            return None
        has_before, has_after = (not terms.range().is_disjoint(side) for side in (before, after))
        first, stop = self._range(ready, 0, empty=0 if has_before and has_after else _FAR if has_before else -_FAR)
        extent = (*self._range(places, 0), *self._range(places, 1))
        return Ready(update, first, stop, has_before, has_after or not has_before, extent, values)

    def is_worth_dividing(self, axis: int, updates: Iterable[Update]) -> Expr:
        """Whether more terms may be ready in parts of the box that are shorter along this axis."""
        place = self._nest.mapping(self.statements, [self.members[axis]])
        neighbour = _map("[i, j] -> [k, l] : " + ("l = j and -1 <= k - i <= 1", "k = i and -1 <= l - j <= 1")[axis])
        found = isl.Set.empty(self._context.get_space())
        for update in updates:
            terms = self._terms(update)
            beside = neighbour.intersect_domain(terms.domain()).apply_range(terms)
            apart = self._sources(update).intersect(place.lex_gt_union_map(place))
            found = found.union(beside.subtract(terms).params()).union(apart.params())
        return self._condition(found)

    def extents(self, update: Update) -> list[Expr]:
        """How many rows, columns and terms an update spans in all."""
        domain, plain = self._nest.domains[update.statement], isl.Set("{ : }", CONTEXT)
        ranges = (self._range(domain, axis, context=plain) for axis in range(3))
        return [expr.call("subtract", stop, first) for first, stop in ranges]

    def _term_of(self, update: Update) -> isl.UnionMap:
        statement = update.statement
        return relations.union([self._nest.function(statement, [statement.iterators[2].size])])

    def _place_of(self, statement: NestStatement) -> isl.Map:
        return self._nest.function(statement, (member[statement] for member in self.members))

    def _terms(self, update: Update) -> isl.Map:
        """From each place in the box to its terms."""
        statement = update.statement
        term = self._nest.function(statement, [statement.iterators[2].size])
        return self._place_of(statement).intersect_range(self._box).reverse().apply_range(term)

    def _sources(self, update: Update) -> isl.UnionMap:
        """From terms in the box to the instances in it that have written their operands."""
        found = self._nest.sources(update.statement, expr.loads(update.assign.value))
        return found.intersect_domain(self._inside).intersect_range(self._inside)

    # The rest of a box.

    def is_local(self, temporary: Buffer, copies: int) -> bool:
        """Whether each place has one copy of an expanded temporary, which no other place uses."""
        uses = [(s, a) for s in self._nest.statements for a in tree.accesses(s.body) if a.buffer is temporary]
        if any(statement not in self.statements for statement, _ in uses):
            return False
        copy = relations.union(self._nest.function(statement, access.index[:copies]) for statement, access in uses)
        return self._place.reverse().apply_range(copy).is_bijective()

    def needs_order(self) -> Expr:
        """Whether the box has a dependence that `leaf` would break with `in_vectors`."""
        broken = self._backwards(self._leaf_order(in_vectors=True), columns=False)
        found = broken.intersect_domain(self._inside).intersect_range(self._inside).params()
        # Those that are one column wide do not count.
        deepest = max(self.statements, key=lambda statement: len(statement.iterators))
        places = self._places([deepest]).intersect(self._box)
        wide = places.apply(_map("[i, j] -> [i, j + 3]")).intersect(places).params()
        return expr.const(True, np.dtype(bool)) if wide.is_subset(found) else self._condition(found)

    def has_long_rows(self, hoisted: Sequence[Update]) -> bool:
        """Whether most of the work that stays in a box is in loops of its own, and those have unit stride."""
        rest = [s for s in self.statements if len(s.iterators) == 3 and all(s is not u.statement for u in hoisted)]
        ends = [(s, iterator) for s in rest for inner in self._inner[s][-1:] for iterator in inner.symbols]
        arrays = ((a, iterator) for s, iterator in ends for a in tree.accesses(s.body))
        return bool(ends) and all(a.buffer in self._nest.expanded or a.stride(k) in (0, 1) for a, k in arrays)

    def leaf(self, hoisted: Sequence[Hoisted], place: Callable[[Block, Size], Block], *, in_vectors: bool) -> Block:
        """All instances in the box but the hoisted terms. `place` finishes the code of one, given its column.

        Either each place runs to its end, column by column. Or the loops over columns are innermost, and parallel.
        """
        nest, by_statement = self._nest, {each.ready.update.statement: each for each in hoisted}
        times, code = [], dict[str, Callable[[Sequence[Size]], Block]]()
        for statement, time in self._leaf_order(in_vectors=in_vectors).items():
            slot = 1 if in_vectors else 2

            def body(point: Sequence[Size], statement: NestStatement = statement) -> Block:
                values = dict(zip(statement.iterators, point, strict=True))
                return place(tree.substitute(statement.body, values), self.members[1][statement].substitute(values))

            inside = self._place_of(statement).intersect_range(self._box).domain()
            if (ahead := by_statement.get(statement)) is None:
                times.append(nest.function(statement, time).intersect_domain(inside))
                code[statement.name] = body
                continue

            def fold(point: Sequence[Size], ahead: Hoisted = ahead) -> Block:
                return place(ahead.fold(*point), point[1])

            term = statement.iterators[2]
            sides = [(-1, expr.less(term, ahead.first))] * ahead.ready.has_before
            sides += [(1, expr.less(ahead.stop - 1, term))] * ahead.ready.has_after
            for offset, condition in sides:
                moved = [*time[:slot], time[slot] + offset, *time[slot + 1 :]]
                part = inside.intersect(nest.notation.where(statement.space, [condition]))
                name = f"{statement.name}_{offset + 1}"
                times.append(nest.function(statement, moved).intersect_domain(part).set_tuple_name(_IN, name))
                code[name] = body
            at_place = [entry.substitute({**ahead.ready.values, term: sizes.ZERO}) for entry in time]
            places = inside.apply(self._place_of(statement))
            name = f"{statement.name}_1"
            times.append(nest.notation.function(_PLACE, at_place).intersect_domain(places).set_tuple_name(_IN, name))
            code[name] = fold

        last, shared = times[0].dim(_OUT) - 1, 1 if in_vectors else 2
        names = {0: "row", last: "column"} if in_vectors else {0: "column", 1: "row"}

        def finish(loop: For, level: int) -> For:
            if in_vectors and level == last:
                return replace(loop, kind="parallel")
            if level >= shared and tree.depth(loop.body) == in_vectors and not _is_short(loop, hoisted):
                return replace(loop, kind="reduction") if self._runs_terms(loop) else legality.classified(loop)
            return replace(loop, mode="scalar", is_blocked=True)

        return self._code(
            relations.union(times),
            shared,
            self._context,
            lambda level: names.get(level, "k"),
            lambda name, point: code[name](point),
            finish,
        )

    def _runs_terms(self, loop: For) -> bool:
        """Whether it only runs over the terms of one update, which does not read what it writes."""
        match tree.assignments(loop.body):
            case [assign] if assign.combine and loop.var not in assign.target.symbols:
                is_known = any(assign.origin is update.assign.origin for update in self._nest.updates)
                return is_known and assign.target.buffer not in assign.value.buffers and may_reassociate([assign], loop)
        return False

    def _inner_loops(self, statement: NestStatement) -> list[Size]:
        """The outermost of its iterators that, with the place, tell its instances apart."""
        rows = [slopes(member[statement], statement.iterators) or () for member in self.members]
        chosen = []
        for iterator, unit in zip(statement.iterators, np.eye(len(statement.iterators), dtype=int), strict=True):
            if np.linalg.matrix_rank([*rows, tuple(unit)]) > np.linalg.matrix_rank(rows):
                rows.append(tuple(unit))
                chosen.append(iterator.size)
        return chosen

    def _leaf_order(self, *, in_vectors: bool) -> dict[NestStatement, list[Size]]:
        depth, times = max(map(len, self._inner.values())), {}
        for position, statement in enumerate(self.statements):
            row, column = (member[statement] for member in self.members)
            inner = self._inner[statement]
            inside = [sizes.size(3 * position), *inner, *[sizes.ZERO] * (depth - len(inner))]
            times[statement] = [row, *inside, column] if in_vectors else [column, row, *inside]
        return times

    def _backwards(self, times: Mapping[NestStatement, list[Size]], *, columns: bool = True) -> isl.UnionMap:
        """The dependences that this order breaks. Without `columns`, its last entry is taken to order nothing."""
        order = relations.union(self._nest.function(s, time if columns else time[:-1]) for s, time in times.items())
        return self._dependences.intersect(order.lex_ge_union_map(order))

    # From ISL's objects to ours.

    def _places(self, statements: Iterable[NestStatement]) -> isl.Set:
        return reduce(isl.Set.union, (self._place_of(statement).range() for statement in statements)).coalesce()

    def _range(self, points: isl.Set, axis: int, *, empty: int = 0, context: isl.Set | None = None) -> list[Expr]:
        """Its first index along an axis, and one past its last."""
        context = self._context if context is None else context
        otherwise = isl.PwAff.val_on_domain(context.subtract(points.params()), isl.Val(str(empty), CONTEXT))
        ends = points.dim_min(axis), points.dim_max(axis).add_constant_val(isl.Val.one(CONTEXT))
        found = []
        for end in (end.union_add(otherwise).coalesce() for end in ends):
            build = isl.AstBuild.from_context(context.align_params(end.get_space()))
            found.append(generate.integer(build.expr_from_pw_aff(end), self._nest.notation.parameters))
        return found

    def _condition(self, parameters: isl.Set) -> Expr:
        build = isl.AstBuild.from_context(self._context.align_params(parameters.get_space()))
        simple = parameters.compute_divs().coalesce().gist(self._context)
        return generate.condition(build.expr_from_set(simple), self._nest.notation.parameters)

    def _code(
        self,
        times: isl.UnionMap,
        shared: int,
        context: isl.Set,
        counter: Callable[[int], str],
        instance: Callable[[str, Sequence[Size]], Block],
        finish: Callable[[For, int], For],
    ) -> Block:
        """The first `shared` loops are not split where the statements in them change, which keeps the code short."""
        node = isl.Schedule.from_domain(times.domain()).insert_partial_schedule(_band(times)).get_root().child(0)
        for level in range(shared):
            node = node.band_member_set_ast_loop_type(level, isl.ast_loop_type.atomic)
        root = isl.AstBuild.from_context(context).node_from_schedule(node.get_schedule())
        return generate.block(root, self._nest.notation.parameters, counter, instance, finish)


def _is_short(loop: For, hoisted: Sequence[Hoisted]) -> bool:
    """Whether it runs the few terms that are left beside the hoisted ones."""
    ends = sizes.symbols_of(end for each in hoisted for end in (each.first, each.stop))
    return not ends.isdisjoint(loop.start.symbols | loop.stop.symbols)


def in_source_order(nest: Relations, statements: list[NestStatement]) -> Block:
    by_name = {statement.name: statement for statement in statements}
    times = nest.source_order.intersect_domain(nest.instances(statements))
    root = isl.AstBuild.from_context(isl.Set("{ : }", CONTEXT)).node_from_schedule_map(times)

    def instance(name: str, point: Sequence[Size]) -> Block:
        return tree.substitute(by_name[name].body, dict(zip(by_name[name].iterators, point, strict=True)))

    return generate.block(root, nest.notation.parameters, lambda level: "ijk"[level // 2 % 3], instance)


def _map(text: str) -> isl.Map:
    return isl.Map(f"{{ {text} }}", CONTEXT)


def _band(times: isl.UnionMap) -> isl.MultiUnionPwAff:
    return isl.MultiUnionPwAff.from_union_map(times)
