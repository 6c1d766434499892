"""Whether a region pays for its call. That is judged from its graph and never from a clock, because Python and
compiled code may round differently, and the same arguments must give the same bits.

The unit is a tenth of a nanosecond. The figures are rough, which matters little: near the line, both ways cost alike.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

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
ELEMENT = 3  # by fusion, for each element that an operation makes
# What it costs.
CALL = 1500 * NANOSECOND
GUARD = 15 * NANOSECOND
ARRAY = 150 * NANOSECOND  # that goes in or comes out
RESULT_STEP = 350 * NANOSECOND  # in Python, to put a result together or to store to one of the caller's objects
GENERATORS = 2500 * NANOSECOND  # to take their locks, and to hand their states over
CONVERTED_ELEMENT = 30 * NANOSECOND  # of a list that goes in
CALLBACK = 2000 * NANOSECOND  # into Python
WATCHING = 300 * NANOSECOND  # of a driver's stop at a statement

# What a region must gain to be compiled. One that runs once has to make up for more than its call.
WHERE_REPEATED = 500 * NANOSECOND
WHERE_RUN_ONCE = 20 * MICROSECOND

ASSUMED_EXTENT = 1000  # where data decides it. Too high a guess loses one call, and too low a guess a whole loop.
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
    """A region that is repeated would copy the whole of a container each time, however little of it it uses."""
    graph, interface = captured.graph, captured.interface
    known = {step.symbol for step in interface.steps if isinstance(step, Define)}

    def on_entry(extent: Size) -> Size:
        most = sizes.bound_over(captured.normal(extent), lambda symbol: symbol not in known, largest=True)
        return size(ASSUMED_EXTENT) if most is None else sizes.maximum(most, 0)

    work: Counter[tuple[Size, ...]] = Counter()
    if not (is_repeated and captured.copying):
        _add_work((node for node in graph.nodes if node not in captured.copying), (), 1.0, work)
    saved = sum((sizes.product(map(on_entry, extents)) * amount for extents, amount in work.items()), size(0))
    lists = (graph.inputs[array.input] for array in interface.arrays if isinstance(array.source, Apply))
    converted = sum((sizes.product(map(on_entry, node.shape)) for node in lists), size(0))
    crossing = CALL + GUARD * len(interface.steps) + ARRAY * (len(interface.arrays) + len(graph.outputs))
    crossing += RESULT_STEP * _steps_of(interface.result) + GENERATORS * (interface.locks is not None)
    return Estimate(saved, converted * CONVERTED_ELEMENT + crossing)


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
