"""What became of each loop of a kernel, found by following its statements from the plain tree to the final one."""

from __future__ import annotations

from collections.abc import Iterator

from polyjit.ir import tree, words
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import Assign, Block, Check, For, If, Kernel
from polyjit.report.overview import Overview

Nest = tuple[For, ...]


def describe_loops(kernel: Kernel, overview: Overview) -> Iterator[str]:
    """A line for each loop as it was scheduled, indented by its depth, and then what the passes noted."""
    final = tree.rewrite(kernel.body, _main_version)
    yield from _Loops(kernel.plain, final, overview).block(kernel.plain, ())
    notes = dict.fromkeys(loop.note for loop in tree.loops(final) if loop.note)
    yield from (f"{note[0].upper()}{note[1:]}." for note in notes)
    if len(tree.loops(final)) < len(tree.loops(kernel.body)):
        yield "A second version of these loops serves the sizes that this one does not suit."


def _main_version(statement: tree.Statement) -> Block | None:
    """Where a pass left two versions of the same loops, to be chosen by size, the one that it worked harder on."""
    if not isinstance(statement, If) or not (tree.loops(statement.body) and tree.loops(statement.otherwise)):
        return None
    first, second = ({assign.origin for assign, _ in _statements(branch)} for branch in tree.blocks(statement))
    return None if first.isdisjoint(second) else max(tree.blocks(statement), key=lambda b: len(tree.loops(b)))


def _statements(block: Block, around: Nest = ()) -> Iterator[tuple[Assign | Check, Nest]]:
    for statement in block:
        if isinstance(statement, Assign | Check) and statement.origin:
            yield statement, around
        for inner in tree.blocks(statement):
            yield from _statements(inner, (*around, statement) if isinstance(statement, For) else around)


def _target(statement: Assign | Check) -> str:
    return statement.target.buffer.name if isinstance(statement, Assign) else ""


def _axes(statement: tree.Statement, index: Symbol) -> set[tuple[str, int]]:
    """The axes that a loop runs along, counted from the last, by which it is known again after any pass."""
    accesses = (access for access in tree.accesses([statement]) if access.buffer.role != "vector")
    return {(a.buffer.name, k - len(a.index)) for a in accesses for k, e in enumerate(a.index) if index in e.symbols}


class _Loops:
    def __init__(self, plain: Block, final: Block, overview: Overview) -> None:
        self._overview = overview
        self._threaded: set[For] = set()
        self._vectors: dict[For, str] = {}
        nests: dict[Origin | None, dict[str, Nest]] = {}
        for statement, nest in _statements(plain):
            nests.setdefault(statement.origin, {})[_target(statement)] = nest
        for statement, around in _statements(final):
            # A store shares its origin with the copies of its operands. A pass may have renamed its target.
            if own := nests.get(statement.origin):
                nest = own.get(_target(statement), max(own.values(), key=len))
                self._follow(nest, around if nest else ())

    def _follow(self, nest: Nest, final: Nest) -> None:
        for depth, loop in enumerate(final):
            if loop.mode == "threads":
                # The loop that is cut into parts keeps the name of its index.
                names = [inner.var.name for inner in final[depth + 1 : depth + 2]]
                self._threaded.add(next((outer for outer in nest if outer.var.name in names), nest[0]))
            elif loop.mode in ("vector", "simd"):
                along = [outer for outer in nest if _axes(nest[-1], outer.var) & _axes(loop, loop.var)]
                if not along and any(outer.note for outer in final):  # a tile reads packed copies of its operands
                    along = [outer for outer in nest if outer.kind == "parallel"]
                if loop.mode == "vector":
                    self._vectors[(along or nest)[-1]] = f"vectorised, {loop.lanes} lanes"
                else:
                    self._vectors.setdefault((along or nest)[-1], "vectorised by the C compiler")

    def block(self, block: Block, around: Nest) -> Iterator[str]:
        for statement in block:
            if isinstance(statement, For):
                yield "  " * len(around) + f"{self._head(statement)}: {'; '.join(self._facts(statement, around))}"
                yield from self.block(statement.body, (*around, statement))
            else:
                for inner in tree.blocks(statement):
                    yield from self.block(inner, around)

    def _head(self, loop: For) -> str:
        size = self._overview.size
        bounds = [loop.start, loop.stop][loop.start == 0 :]
        head = (
            "while ..."
            if loop.stop == tree.FOREVER
            else f"for {loop.var.name} in range({', '.join(map(size, bounds))})"
        )
        if tree.loops(loop.body) or not (written := tree.written_buffers(loop.body)):
            return head
        return f"{head}, computing {self._overview.names(written)}"

    def _facts(self, loop: For, around: Nest) -> Iterator[str]:
        if loop.kind == "sequential":
            carried = tree.written_buffers(loop.body).difference(tree.declared_buffers(loop.body))
            through = f", as iterations may depend on each other through {self._overview.names(carried)}"
            yield "sequential" + through * bool(carried)
        else:
            yield "parallel" if loop.kind == "parallel" else "a reduction"
        if self._overview.variant.opt < 2:
            return
        if loop in self._threaded and self._threaded.isdisjoint(around):
            has_threads = self._overview.variant.toolchain.target.openmp
            yield "on threads if there is enough work" if has_threads else "on one thread, as there is no OpenMP"
        elif not around and loop.kind != "sequential" and self._threaded.isdisjoint(tree.loops(loop.body)):
            yield "on one thread" + ", as it is short" * (loop.trips.constant is not None)
        if loop in self._vectors:
            yield self._vectors[loop]
        elif not tree.loops(loop.body) and loop.kind != "sequential" and self._vectors.keys().isdisjoint(around):
            yield "not vectorised" + _obstacle(loop)


def _obstacle(loop: For) -> str:
    found = []
    if tree.holds(loop.body, Check):
        found.append("checks an index or a value")
    if tree.holds(loop.body, If):
        found.append("branches")
    targets = {assign.target for assign in tree.assignments(loop.body)}
    for access in tree.accesses(loop.body):
        verb, stride = "writes" if access in targets else "reads", access.stride(loop.var)
        if stride is None:
            found.append(f"{verb} {access.buffer.name} at {'indices from data' if access.args else 'uneven steps'}")
        elif stride.constant not in (-1, 0, 1):
            found.append(f"{verb} {access.buffer.name} with a stride")
    return f", as it {words.listed(found)}" if found else ""
