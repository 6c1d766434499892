"""Whether compiled code pays for its call. That is judged from its graph and never from a clock, because Python and
compiled code may round differently, and the same arguments must give the same bits.

The unit is a tenth of a nanosecond. The figures are rough, which matters little: near the line, both ways cost alike.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

from polyjit.capture import Captured
from polyjit.ir import sizes
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Define, Guard, Term
from polyjit.ir.sizes import Size, size

NANOSECOND = 10
MICROSECOND = 1000 * NANOSECOND

# What compiled code saves.
SCALAR_OPERATION = 30 * NANOSECOND  # and so an iteration of a loop
ARRAY_OPERATION = 500 * NANOSECOND  # NumPy's dispatch and allocation
STEP = 7 * NANOSECOND  # of Python's, for each node of a syntax tree
BUILT_IN_STEP = 10 * NANOSECOND  # of a loop in Python's own C, as in `sum`
RECURSIVE_CALL = 300 * NANOSECOND
ELEMENT = 3  # by fusion, for each element that an operation makes
# What it costs.
CALL = 1500 * NANOSECOND
GUARD = 15 * NANOSECOND
ARRAY = 150 * NANOSECOND  # that goes in or comes out
RESULT_STEP = 350 * NANOSECOND  # in Python, to put a result together or to store to one of the caller's objects
GENERATORS = 2500 * NANOSECOND  # to take their locks, and to hand their states over
CONVERTED_ELEMENT = 30 * NANOSECOND  # of a list that goes in
COPIED_ELEMENT = 60 * NANOSECOND  # of a container whose items the program reads one by one
CALLBACK = 2000 * NANOSECOND  # into Python
WATCHING = 300 * NANOSECOND  # of a driver's stop at a statement

# What a region must gain to be compiled. One that runs once has to make up for more than its call.
WHERE_REPEATED = 500 * NANOSECOND
WHERE_RUN_ONCE = 20 * MICROSECOND
WHOLE_MAY_LOSE = 10 * MICROSECOND  # a function that compiles whole is left to Python only if it clearly loses more

ASSUMED_EXTENT = 1000  # where data decides it. Too high a guess loses one call, and too low a guess a whole loop.
FEW = 4
_COMPUTING = frozenset(["map", "reduce", "scan", "search", "store"])


@dataclass(frozen=True)
class Estimate:
    saved: Size  # by one call, in terms of the sizes that are known on entry
    cost: Size

    def guard(self, least: int, *, pays: bool) -> Guard:
        """Holds for the calls that gain at least so much, or for the others."""
        excess = self.saved - self.cost - least
        return Guard("nonnegative", excess if pays else -excess - 1, "it has enough work to pay for its call")


def estimate(captured: Captured, *, is_repeated: bool) -> Estimate:
    """For a region. A repeated one would copy the whole of a container each time, however little of it it uses."""
    if captured.copying or captured.effort.items:
        return _with_copying(captured, is_wary=is_repeated and bool(captured.copying))
    return Estimate(_saved(captured), sizes.total(_converted(captured)) * CONVERTED_ELEMENT + _crossing(captured))


def estimate_whole(captured: Captured) -> Estimate | None:
    """For a whole function, if it may lose: by copying the caller's containers, or by the work on many small objects.

    A list that becomes an array costs NumPy the same, and so does not count.
    """
    if captured.copying or captured.effort.items:
        return _with_copying(captured)
    cost = _crossing(captured)
    return Estimate(2 * _saved(captured), size(cost)) if cost > WHOLE_MAY_LOSE else None


def _with_copying(captured: Captured, *, is_wary: bool = False) -> Estimate:
    """One operation on a container is many nodes of the graph, so this goes by the steps that Python takes.

    A `while` loop or a recursion is taken to visit each item of the largest container. With `is_wary`, a loop
    whose length data decides is taken to be short.
    """
    work, steps = Counter[tuple[Size, ...]](), captured.effort.loops
    points = _on_entry(captured, FEW if is_wary else ASSUMED_EXTENT)
    lengths = _converted(captured) if captured.copying else [points([n]) for n in captured.effort.items.values()]
    longest = size(FEW) if is_wary else reduce(sizes.maximum, lengths, size(ASSUMED_EXTENT))

    def add(block: Iterable[Node], loops: tuple[Size, ...], *, in_branch: bool = False) -> None:
        """A loop of our own in a branch is for a rare case, such as a table that grows."""
        for node in block:
            is_counted = node.op == "loop" and len(node.index) > 1
            if node.op == "function" or node.symbol in steps or (is_counted and not in_branch):
                inner = (*loops, node.index[1] - node.index[0] if is_counted else longest)
                each = STEP * steps[node.symbol] if node.symbol in steps else BUILT_IN_STEP
                work[inner] += RECURSIVE_CALL if node.op == "function" else each
                add(node.regions[0].nodes, inner)
            elif node.op == "branch":
                add((inner for side in node.regions for inner in side.nodes), loops, in_branch=True)
            elif node.op == "call" or (node.op in _COMPUTING and node.shape and node.op != "store"):
                _add_work([node], loops, 1.0, work)

    add((node for node in captured.graph.nodes if node not in captured.copying), ())
    saved = sizes.total(points(extents) * amount for extents, amount in work.items())
    return Estimate(saved, sizes.total(lengths) * COPIED_ELEMENT * (1 + captured.copies_back) + _crossing(captured))


def _on_entry(captured: Captured, assumed: int = ASSUMED_EXTENT) -> Callable[[Iterable[Size]], Size]:
    """Gives the number of points in a box, in terms of the sizes that are known on entry."""
    known = {step.symbol for step in captured.interface.steps if isinstance(step, Define)}

    def most(extent: Size) -> Size:
        bound = sizes.bound_over(captured.normal(extent), lambda symbol: symbol not in known, largest=True)
        return size(assumed) if bound is None else sizes.maximum(bound, 0)

    return lambda extents: sizes.product(map(most, extents))


def _saved(captured: Captured) -> Size:
    work, points = Counter[tuple[Size, ...]](), _on_entry(captured)
    _add_work((node for node in captured.graph.nodes if node not in captured.copying), (), 1.0, work)
    return sizes.total(points(extents) * amount for extents, amount in work.items())


def _converted(captured: Captured) -> list[Size]:
    """The sizes of the arrays that each call makes of Python's containers."""
    arrays, points = captured.interface.arrays, _on_entry(captured)
    return [points(captured.graph.inputs[a.input].shape) for a in arrays if isinstance(a.source, Apply)]


def _crossing(captured: Captured) -> int:
    interface = captured.interface
    cost = CALL + GUARD * len(interface.steps) + ARRAY * (len(interface.arrays) + len(captured.graph.outputs))
    return cost + RESULT_STEP * _steps_of(interface.result) + GENERATORS * (interface.locks is not None)


def _steps_of(result: Term) -> int:
    """The calls in it, apart from the tuple that every region returns."""
    found: set[Apply] = set()
    waiting = [result]
    while waiting:
        if isinstance(term := waiting.pop(), Apply) and term not in found:
            found.add(term)
            waiting += term.args
    return max(len(found) - 1, 0)


def _add_work(
    nodes: Iterable[Node], loops: tuple[Size, ...], likelihood: float, work: Counter[tuple[Size, ...]]
) -> None:
    """`work` has what is saved for each point of a box with these extents."""

    def add(extents: tuple[Size, ...], amount: int) -> None:
        work[extents] += round(amount * likelihood)

    for node in nodes:
        if node.op == "loop":
            trips = node.index[1] - node.index[0] if len(node.index) > 1 else size(ASSUMED_EXTENT)
            add((*loops, trips), SCALAR_OPERATION)
            _add_work(node.regions[0].nodes, (*loops, trips), likelihood, work)
        elif node.op == "function":
            _add_work(node.regions[0].nodes, (*loops, size(ASSUMED_EXTENT)), likelihood, work)
        elif node.op == "branch":
            for side in node.regions:
                _add_work(side.nodes, loops, likelihood / 2, work)
        elif node.routine and node.routine.native:
            add(loops, ARRAY_OPERATION)
        elif node.op == "call":
            # What goes back to Python under a condition, such as a report or an error, is seldom on the usual path.
            add(loops, -CALLBACK if likelihood == 1 else 0)
        elif node.op in _COMPUTING:
            made = node.args[1].shape if node.op == "store" else node.shape
            if made or node.op == "reduce":
                add(loops, ARRAY_OPERATION)
                add((*loops, *made), 0 if _is_product(node) else ELEMENT)
            else:
                add(loops, SCALAR_OPERATION)
        elif node.op == "view":
            add(loops, SCALAR_OPERATION)


def _is_product(node: Node) -> bool:
    """The terms of a matrix product, which NumPy does not make either: each factor repeats along some axis."""

    def repeats(factor: Node) -> bool:
        return factor.op == "view" and len(factor.args[0].shape) < len(factor.shape)

    return node.function == "multiply" and len(node.shape) > 2 and all(map(repeats, node.args))
