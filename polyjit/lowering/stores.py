"""A store reads all of its right side before it writes. This keeps to that with as little copying as it can."""

from __future__ import annotations

from collections.abc import Callable

from polyjit.ir import expr, sizes
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Symbol
from polyjit.polyhedral import conflicts
from polyjit.polyhedral.statement import extent

Spill = Callable[[Expr], Expr]  # computes a value into a temporary first, and gives the load of that


def safe_operands(iterators: tuple[Symbol, ...], target: Expr, value: Expr, spill: Spill) -> tuple[Expr, Expr]:
    """The target and the value, such that no instance in C order reads what an earlier one wrote."""

    def hazards(*roots: Expr) -> dict[Expr, tuple[bool, bool]]:
        reads = [read for read in expr.loads(*roots) if read.buffer is target.buffer]
        return {read: met for read in reads if any(met := conflicts.meetings(iterators, target, read))}

    target = expr.with_args(target, tuple(spill(arg) if hazards(arg) else arg for arg in target.args))
    found = hazards(value)
    if found and not any(part.op == "choose" for part in expr.walk(value)):  # those reads may be out of range
        # A broadcast row or column is small, and a copy of it leaves every loop parallel.
        small = {read: spill(read) for read in found if not read.symbols.issuperset(iterators) and not read.args}
        value = expr.rewriter(small.get)(value)
        found = hazards(value)
    if not any(earlier for earlier, _ in found.values()):
        return target, value
    if not any(later for _, later in found.values()) and not any(conflicts.meetings(iterators, target, target)):
        backwards = expr.substituter({i: extent(i) - 1 - sizes.size(i) for i in iterators})
        return backwards(target), backwards(value)
    return target, spill(value)
