"""What became of each loop of a kernel, from the trace and the remarks that the passes left on their work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from polyjit.ir import sizes, trace, tree
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Assign, Block, Call, Check, For, If, Kernel
from polyjit.report.folding import grouped, likeness, more
from polyjit.report.overview import Overview
from polyjit.text import words

Texts = dict[str, None]  # in order, and each once

_TOLD_ELSEWHERE = ("contract", "parallelise", "schedule", "specialise", "vectorise")  # in their own places


@dataclass
class Fate:
    """Of one loop as it was scheduled. Passes may have made several of it, which need not all fare alike."""

    is_threaded: bool = False
    kind_for_threads: str = ""
    in_vectors: set[Origin] = field(default_factory=set)  # of the assignments that have its iterations in their lanes
    changes: Texts = field(default_factory=dict)
    notes: Texts = field(default_factory=dict)
    vectors: Texts = field(default_factory=dict)
    no_threads: Texts = field(default_factory=dict)
    no_vectors: Texts = field(default_factory=dict)


def fates(kernel: Kernel) -> dict[For, Fate]:
    found = {loop: Fate() for loop in tree.loops(kernel.plain)}

    def originals(loop: For) -> list[Fate]:
        """Outermost first. A copy that only packs an operand or adds up partial results does not count."""
        same = (plain for plain in found if plain.remarks.runs <= loop.remarks.runs)
        return [found[plain] for plain in same if _does_users_work(loop) or not _does_users_work(plain)]

    def visit(block: Block, tile: Fate | None) -> None:
        """What stands for no loop of its own inside a `tile` is part of that tile."""
        for statement in block:
            inside = tile
            if isinstance(statement, For):
                if statement.mode == "threads":
                    shared = [tile] if tile else [fate for loop in tree.loops([statement]) for fate in originals(loop)]
                    for fate in shared[:1]:
                        fate.is_threaded = True
                if own := originals(statement):
                    _record(statement, own)
                    inside = own[0] if statement.remarks.became == "tiled" else tile
                elif tile and not tile.notes:
                    _add(tile.notes, statement.note)
            for inner in tree.blocks(statement):
                visit(inner, inside)

    visit(_main_version(kernel), None)
    return found


def _main_version(kernel: Kernel) -> Block:
    return tree.rewrite(kernel.body, lambda statement: next(iter(versions(statement)), None))


def _does_users_work(loop: For) -> bool:
    return any(isinstance(s, Assign | Check | Call | tree.Invoke) and s.origin for s in tree.walk(loop.body))


def _record(loop: For, own: list[Fate]) -> None:
    remarks = loop.remarks
    own[0].kind_for_threads = own[0].kind_for_threads or remarks.kind_for_threads
    for fate in own:
        _add(fate.changes, remarks.became)
    _add(own[0].notes, loop.note)
    _add(own[0].no_threads, remarks.no_threads)
    _add(own[-1].no_vectors, remarks.no_vectors)
    how = {"vector": f"in {loop.lanes} lanes", "simd": "by the C compiler", "batch": "as a batch of lookups"}
    if loop.mode in how:
        _add(own[-1].vectors, how[loop.mode])
        own[-1].in_vectors |= _origins(loop.body)


def _origins(block: Iterable[tree.Statement]) -> set[Origin]:
    return {assign.origin for assign in tree.assignments(block) if assign.origin}


def _add(texts: Texts, text: str) -> None:
    if text:
        texts[text] = None


def versions(statement: tree.Statement) -> list[Block]:
    """Where a pass left two of the same loops, to be chosen by size: first the one that it worked harder on."""
    if not isinstance(statement, If) or _runs(statement.body).isdisjoint(_runs(statement.otherwise)):
        return []
    return sorted(
        tree.blocks(statement), key=lambda block: (not tree.holds(block, tree.Invoke), -len(tree.loops(block)))
    )


def _runs(block: Block) -> frozenset[int]:
    return frozenset().union(*(loop.remarks.runs for loop in tree.loops(block)))


def describe_loops(kernel: Kernel, overview: Overview) -> Iterator[str]:
    """A line for each loop as it was scheduled, indented by its depth, and then one for each step of the trace."""
    yield from _Outline(fates(kernel), overview).block(kernel.plain, ())
    yield from (f"- {step}" for step in applied(kernel))
    if any(map(versions, tree.walk(kernel.body))):
        reasons = dict.fromkeys(step.reason for step in trace.steps(kernel.body) if step.primitive == "specialise")
        yield f"It also has another version of the same loops{', because ' * bool(reasons)}{words.listed(reasons)}."


def applied(kernel: Kernel) -> list[str]:
    """Each transformation of its loops, in order, with the reason."""
    steps = (step for step in trace.steps(_main_version(kernel)) if step.reason)
    told = (
        f"{step.primitive} {', '.join(step.loops)} {step.detail}".rstrip() + f", because {step.reason}"
        for step in steps
        if step.primitive not in _TOLD_ELSEWHERE
    )
    return list(dict.fromkeys(told))


def _outermost(block: Block) -> Iterator[For]:
    for statement in block:
        if isinstance(statement, For):
            yield statement
        else:
            yield from (loop for inner in tree.blocks(statement) for loop in _outermost(inner))


class _Outline:
    def __init__(self, found: dict[For, Fate], overview: Overview) -> None:
        self._fates, self._overview = found, overview

    def block(self, block: Block, around: tuple[For, ...]) -> Iterator[str]:
        for group in grouped(_outermost(block), self._likeness):
            loop = group[0]
            facts = [self._kind(loop), *self._fate(loop, around)]
            yield "  " * len(around) + f"{self._head(loop, around)}: {'; '.join(facts)}{more(group)}"
            yield from self.block(loop.body, (*around, loop))

    def _likeness(self, loop: For) -> Hashable:
        """Within one line, loops that compute different things are told apart."""
        written = frozenset(buffer.name for buffer in tree.written_buffers([loop]))
        return likeness((loop,)), written, loop.start, loop.stop, tuple(self._fate(loop, ()))

    def _size(self, value: Size, around: tuple[For, ...]) -> str:
        counts = Counter(loop.var.name for loop in around)
        labels = self._overview.labels
        indices = {loop.var: labels[loop] if counts[loop.var.name] > 1 else loop.var.name for loop in around}
        return sizes.python_text(value, lambda symbol: indices.get(symbol) or self._overview.name(symbol))

    def _head(self, loop: For, around: tuple[For, ...]) -> str:
        bounds = [self._size(end, around) for end in (loop.start, loop.stop)]
        head = f"for {self._overview.labels[loop]} in range({', '.join(bounds).removeprefix('0, ')})"
        if loop.stop == tree.FOREVER:
            head = "while ..."
        if tree.loops(loop.body) or not (written := tree.written_buffers(loop.body)):
            return head
        return f"{head}, computing {self._overview.names(tree.lasting_writes(loop.body) or written)}"

    def _kind(self, loop: For) -> str:
        if (kind := self._fates[loop].kind_for_threads or loop.kind) != "sequential":
            return "parallel" if kind == "parallel" else "a reduction"
        reason = self._overview.reason(loop.remarks.sequential)
        return f"sequential, as {reason}" if reason else "sequential"

    def _fate(self, loop: For, around: tuple[For, ...]) -> Iterator[str]:
        fate = self._fates[loop]
        changes, notes = words.listed(fate.changes), "; ".join(fate.notes)
        if changes or notes:
            yield f"{changes} ({notes})" if changes and notes else changes or notes
        if not any(self._fates[outer].is_threaded for outer in around):
            yield from self._threads(loop, fate)
        if fate.vectors:
            vectorised, inner = f"vectorised {words.listed(fate.vectors)}", tree.loops(loop.body)
            if not inner:
                yield vectorised
            elif fate.in_vectors.isdisjoint(_origins(inner)):
                yield f"{vectorised} outside its inner loops"
            else:
                yield f"moved innermost and {vectorised}"
        if fate.no_vectors:
            yield f"{'in part ' * bool(fate.vectors)}not vectorised, as {words.listed(fate.no_vectors)}"

    def _threads(self, loop: For, fate: Fate) -> Iterator[str]:
        if fate.is_threaded:
            has_threads = self._overview.variant.toolchain.target.openmp
            yield "on threads if there is enough work" if has_threads else "on one thread, as there is no OpenMP"
        elif fate.no_threads and loop.kind != "sequential":
            yield f"on one thread, as {words.listed(fate.no_threads)}"
