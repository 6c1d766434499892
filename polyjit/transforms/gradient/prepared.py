"""The form of the code that both modes walk: no buffer grows, and every running update has a rule or is a loop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from polyjit.ir.graph import Node, walk
from polyjit.ir.growth import is_growable
from polyjit.transforms.builder import Builder
from polyjit.transforms.copying import Copier, reads
from polyjit.transforms.gradient import expansion
from polyjit.transforms.gradient.activity import active_nodes
from polyjit.transforms.gradient.errors import NotDifferentiable
from polyjit.transforms.gradient.extremes import EXTREMES
from polyjit.transforms.gradient.sizing import Sized


class Prepared:
    """A copy of the nodes that were computed after the inputs. It gives way to the original wherever there is one."""

    def __init__(self, build: Builder, nodes: Sequence[Node], inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        sized, expander = Sized(build, nodes), _Expander(build)
        self.nodes = expander.block(sized.nodes)
        self.outputs = expander.each(sized[output] for output in outputs)
        self.active = active_nodes(self.nodes, inputs, self.outputs)
        self._build = build
        self._originals = {expander[node]: original for node, original in sized.originals.items()}
        if older := next((node for node in walk(self.nodes) if node in self.active and is_growable(node.shape)), None):
            reason = "a differentiated value goes into a container that was made outside the differentiated function"
            raise NotDifferentiable(f"{reason}; make it inside, or use `stop_gradient`", older.origin)

    def emit(self, derivative: Sequence[Node], results: Sequence[Node]) -> list[Node]:
        """Add the nodes that compute a derivative from the copy, and give what stands for these results of theirs."""
        copier = Copier(self._originals, rename=False)
        own = _read_by(derivative, [node for node in self.nodes if node not in self._originals])
        self._build.nodes += copier.block([*own, *derivative])
        return list(copier.each(results))


class _Expander(Copier):
    """Leaves only operations that have a rule."""

    def __init__(self, build: Builder) -> None:
        super().__init__(rename=False)
        self._build = build

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        build = self._build.inner()
        for node in nodes:
            copy, build.origin = self.copy(node), node.origin
            lacks_rule = node.dtype.kind == "f" and node.function not in ("", "add", "subtract", *EXTREMES)
            if lacks_rule and node.op == "scan":
                self.new[node] = expansion.scan_as_loop(build, copy)
            elif lacks_rule and node.op == "store":
                self.new[node] = expansion.update_as_loops(build, copy)
            else:
                build.add(copy)
        return tuple(build.nodes)


def needed_for(results: Sequence[Node], nodes: Sequence[Node]) -> list[Node]:
    """The nodes without those that no result, size or check depends on. Unlike dead code, these may be calls."""
    return _reached({*results, *(node for node in nodes if node.op in ("bind", "check"))}, nodes)


def _read_by(users: Sequence[Node], candidates: Sequence[Node]) -> list[Node]:
    return _reached({read for node in users for read in reads(node)}, candidates)


def _reached(needed: set[Node], candidates: Sequence[Node]) -> list[Node]:
    """The candidates that are needed, directly or by other candidates."""
    for node in reversed(candidates):
        if node in needed:
            needed.update(reads(node))
    return [node for node in candidates if node in needed]
