"""Cuts a run of statements into the clusters that are scheduled together."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from polyjit.ir import tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import OPERANDS, Atom, Compound, Size, Symbol, in_order, size
from polyjit.ir.tree import Check
from polyjit.polyhedral.statement import ArrayStatement, extent, masks_row_ends

MAX_CLUSTER = 16  # ISL's time grows much faster than the number of statements


def clusters(statements: list[ArrayStatement], *, tile: bool) -> Iterator[tuple[list[ArrayStatement], str]]:
    """Consecutive statements to schedule together, and why they are apart from those before.

    A check stands alone, as it must finish before anything relies on it. A contraction that will be `tile`d
    takes only the elementwise statements that follow it, which become the epilogue of its register tile.
    """
    current: list[ArrayStatement] = []
    reason = ""
    for statement in statements:
        if tile and current and (pair := _paired(current, statement)):
            current[0] = pair
            continue
        if current and (obstacle := _keeps_out(current, statement, tile)):
            yield current, reason
            current, reason = [], obstacle
        current.append(statement)
        if len(current) > MAX_CLUSTER:
            cut = min(range(MAX_CLUSTER, MAX_CLUSTER // 2, -1), key=lambda k: _crossing(current[:k], current[k:]))
            yield current[:cut], reason
            current, reason = current[cut:], f"ISL is given at most {MAX_CLUSTER} statements at a time"
    if current:
        yield current, reason


def _paired(cluster: list[ArrayStatement], second: ArrayStatement) -> ArrayStatement | None:
    """The cluster's contraction and another of the same operands as one, such as the parts of a complex product."""
    first = cluster[0]
    boxes = [[(extent(iterator), iterator in s.reduced) for iterator in s.iterators] for s in (first, second)]
    if not first.is_contraction or len(first.body + second.body) != 2 or boxes[0] != boxes[1]:
        return None
    if len({(update.combine, update.value.dtype) for update in tree.assignments(first.body + second.body)}) != 1:
        return None
    renamed = dict(zip(second.iterators, map(size, first.iterators), strict=True))
    second = replace(first, body=tree.substitute(second.body, renamed))
    if set(first.reads) != set(second.reads):
        return None
    if any(member.touched & second.written or member.written & second.touched for member in cluster):
        return None
    return replace(first, body=first.body + second.body)


def _keeps_out(cluster: list[ArrayStatement], statement: ArrayStatement, tile: bool) -> str | None:
    if any(isinstance(member.body[0], Check) for member in (cluster[0], statement)):
        return "a check must pass before anything relies on it"
    if tile and statement.is_contraction:
        return "a contraction gets loops of its own, to be tiled"
    if tile and cluster[0].is_contraction and not _is_epilogue(cluster, statement):
        return "only elementwise work on a contraction's result goes into its tiles"
    if tile and cluster[0].is_contraction and len(statement.iterators) > 1:
        written = frozenset().union(*(member.written for member in cluster))
        if masks_row_ends(tree.all_expressions(statement.body), written, *statement.iterators[-2:]):
            return "a mask that is apart from a contraction can shorten it"
    return None


def _is_epilogue(cluster: list[ArrayStatement], statement: ArrayStatement) -> bool:
    written = frozenset().union(*(member.written for member in cluster))
    results = [read for read in statement.reads if read.buffer in written]
    aligned = all(tuple(entry.symbol for entry in read.index if entry != 0) == statement.iterators for read in results)
    same_box = list(map(extent, statement.iterators)) == list(map(extent, cluster[0].kept))
    untouched = statement.written.isdisjoint(cluster[0].touched)
    return bool(results) and aligned and same_box and untouched and not statement.reduced


def _crossing(before: list[ArrayStatement], after: list[ArrayStatement]) -> int:
    return sum(
        len(buffer.shape) for early in before for buffer in early.written if any(buffer in s.touched for s in after)
    )


def form(cluster: list[ArrayStatement]) -> Hashable:
    """All that its dependences and its schedule follow from, with a number for each array and symbol."""
    numbers: dict[Symbol | Buffer, int] = {}

    def of_atom(atom: Atom) -> Hashable:
        if isinstance(atom, Compound):
            return atom.kind, of_size(atom.left), of_size(atom.right)
        if atom in OPERANDS:
            return atom
        if atom in numbers:
            return numbers[atom]
        numbers[atom] = len(numbers)
        return of_size(atom.lower), of_size(atom.upper)

    def of_size(value: Size | None) -> Hashable:
        return value and tuple((tuple(map(of_atom, monomial)), factor) for monomial, factor in value.terms)

    def of_access(access: Expr) -> Hashable:
        index, ranges = tuple(map(of_size, access.index)), tuple(map(of_atom, in_order(access.symbols)))
        return numbers.setdefault(access.buffer, len(numbers)), index, ranges

    def of_statement(statement: ArrayStatement) -> Hashable:
        loops = tuple((of_atom(iterator), iterator in statement.reduced) for iterator in statement.iterators)
        return loops, tuple(map(of_access, statement.writes)), tuple(map(of_access, statement.reads))

    return tuple(map(of_statement, cluster))
