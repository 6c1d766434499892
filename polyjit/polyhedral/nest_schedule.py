"""The schedule of one of the user's loop nests: its bands, what they ask of its temporaries, and its record."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from functools import cached_property

from polyjit.ir import trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.tree import Block, For
from polyjit.polyhedral import boxes, scop
from polyjit.polyhedral.bands import Relations, find_parts
from polyjit.polyhedral.boxes import Band
from polyjit.polyhedral.legality import Illegal
from polyjit.polyhedral.relations import NotAffine, budget
from polyjit.polyhedral.schedule import Schedule, as_text
from polyjit.polyhedral.updates import Update, slopes

MAX_OPERATIONS = 20_000_000  # for all that is asked about one nest: a few seconds
_SCHEDULED, _UNSCHEDULED = "schedule", "keep the order of"  # as the trace names them


class NestSchedule:
    @staticmethod
    @contextlib.contextmanager
    def of(root: For) -> Iterator[NestSchedule]:
        """All questions are to be asked in here. They may raise `Illegal` or `OverBudget`."""
        try:
            with budget(MAX_OPERATIONS):
                yield NestSchedule(root)
        except NotAffine as error:
            raise Illegal(f"{error} is not affine") from None

    def __init__(self, root: For) -> None:
        found = scop.extract(root)
        self._root, self._relations = root, (nest := Relations(found))
        self._found = find_parts(nest)
        # Each runs to its end before the next. What has no band keeps the loops of the source.
        self.parts: list[Band | Block] = [
            Band(nest, part.statements, part.members) if part.members else boxes.in_source_order(nest, part.statements)
            for part in self._found
        ]
        self._bands = [part for part in self.parts if isinstance(part, Band)]
        self._band_of = {statement: band for band in self._bands for statement in band.statements}
        self.updates = [update for update in nest.updates if update.statement in self._band_of]
        self._expanded = {buffer: copies for buffer, copies in found.expanded.items() if buffer in nest.written}

    def extents(self, update: Update) -> list[Expr]:
        return self._band_of[update.statement].extents(update)

    @cached_property
    def _homes(self) -> dict[Buffer, Band | None]:
        pairs = self._expanded.items()
        return {temporary: next((b for b in self._bands if b.is_local(temporary, n)), None) for temporary, n in pairs}

    def local_temporaries(self, band: Band) -> dict[Buffer, int]:
        """Those that can lose the axes which they gained, and how many those are."""
        return {temporary: self._expanded[temporary] for temporary, home in self._homes.items() if home is band}

    @property
    def shared_temporaries(self) -> list[Buffer]:
        return [temporary for temporary, home in self._homes.items() if home is None]

    def best_axes(self, temporary: Buffer) -> list[int]:
        """Its axes, with any that follows a band's rows first, and any that follows its columns last."""
        rank = dict.fromkeys(range(len(temporary.shape)), 0)
        for statement in sorted(self._band_of, key=lambda statement: len(statement.iterators)):
            members = self._band_of[statement].members
            rows, columns = (slopes(member[statement], statement.iterators) for member in members)
            for access in tree.accesses(statement.body):
                for axis, entry in enumerate(access.index if access.buffer is temporary else ()):
                    direction = slopes(entry, statement.iterators)
                    rank[axis] = (direction == columns) - (direction == rows)
        return sorted(rank, key=rank.__getitem__)

    def recorded(self, result: For, sides: Mapping[Band, int]) -> For:
        """The first loop that was made of the nest, with the schedule in its trace."""
        nest = self._relations
        lines = [f"# {name} = {value}" for name, value in nest.notation.parameters.items() if not value.symbol]
        for statement in nest.statements:
            assigns = [assign for assign in tree.assignments(statement.body) if assign.target.buffer in nest.written]
            names = ", ".join(dict.fromkeys(repr(assign.target.buffer.name) for assign in assigns))
            where = next((f" on line {assign.origin.line}" for assign in assigns if assign.origin), "")
            lines.append(f"# {statement.name} {f'writes {names}' if names else 'checks'}{where}")
        for found, part in zip(self._found, self.parts, strict=True):
            names = ", ".join(statement.name for statement in found.statements)
            lines.append(
                as_text(part.schedule(sides[part])) if isinstance(part, Band) else f"# {names}: in source order"
            )
        return trace.record(result, _SCHEDULED, [self._root], "its control is static", "\n".join(lines))


def left_in_order(root: For) -> For:
    return trace.record(root, _UNSCHEDULED, [root], "ISL ran out of its budget for this nest")


def nest_schedules(block: Block) -> tuple[Schedule, ...]:
    """Of the user's nests that were given to ISL."""
    steps = (step for step in trace.steps(block) if step.primitive in (_SCHEDULED, _UNSCHEDULED))
    return tuple(
        Schedule("isl", step.detail, ()) if step.detail else Schedule("source order", f"# {step.reason}", ())
        for step in steps
    )
