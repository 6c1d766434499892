"""Lets two buffers take turns in a loop such as `u = step(u)`, which would copy each new array back over the old one.

The body then holds two iterations. The first builds its array in a spare buffer, and the second in the loop's own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL
from polyjit.ir.graph import ELEMENTWISE, PURE, Graph, Node, Region, walk
from polyjit.ir.machine import current_machine
from polyjit.ir.sizes import AXES, ZERO, Size, Symbol, size
from polyjit.transforms.builder import Builder, broadcasts
from polyjit.transforms.copying import Copier, first_version, reads
from polyjit.transforms.simplify import simplify

MAX_BODY = 200  # nodes; beside more work than that, the copy costs less than compiling it all twice


def double_buffer(graph: Graph) -> Graph:
    """Takes a simplified graph, and gives one."""
    if not any(node.op == "loop" and _rebuilt_buffers(node) for node in walk(graph.nodes)):
        return graph
    doubler = _Doubler(rename=False)
    nodes = doubler.block(graph.nodes)
    graph = replace(graph, nodes=nodes, outputs=doubler.each(graph.outputs), updates=doubler.each(graph.updates))
    return simplify(graph, _as_it_is)


def _as_it_is(value: Size) -> Size:
    return value


class _Doubler(Copier):
    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        block: list[Node] = []
        results: dict[Node, list[Node]] = {}
        for node in nodes:
            if node.op == "result" and node.args[0] in results:
                self.new[node] = results[node.args[0]][int(node.value)]
                continue
            copy = self.copy(node)
            if copy.op == "loop" and (origins := _rebuilt_buffers(copy)):
                build = Builder(_as_it_is, node.origin)
                results[node] = _Turns(copy, origins).emit(build)
                block += build.nodes
            else:
                block.append(copy)
        return tuple(block)


def _rebuilt_buffers(loop: Node) -> dict[int, Node]:
    """For each buffer that is worth a spare, the node with which the body starts its next contents."""
    (region,), origins = loop.regions, dict[int, Node]()
    for k, last in enumerate(region.yields):
        if not (last.op == "store" and last.shape and _overwrites_all(last)):
            continue
        origin, elements = first_version(last.args[1]), sizes.product(last.shape).constant
        is_new = origin in region.nodes and origin not in origins.values() and origin.dtype == last.dtype
        needs_memory = origin.op == "mutable" or _reads_neighbours(origin, region.params[k])
        is_large = elements is None or elements >= current_machine().double_buffer_elements
        if is_new and needs_memory and is_large and _is_light(region, last):
            origins[k] = origin
    return origins


def _overwrites_all(store: Node) -> bool:
    in_order = store.index == sizes.identity_map(len(store.shape))
    is_plain = not store.function and len(store.args) == 2  # a further operand is a mask
    return in_order and is_plain and store.args[1].shape == store.shape


def _reads_neighbours(value: Node, buffer: Node) -> bool:
    """Whether an elementwise value reads a buffer at other places than its own, so that it cannot overwrite it."""
    pending, seen = [(value, False)], set()
    while pending:
        node, moved = item = pending.pop()
        if moved and first_version(node) is buffer:
            return True
        if item not in seen and node.op in ELEMENTWISE and not broadcasts(node):
            seen.add(item)
            pending += [(arg, moved or node.op == "view") for arg in node.args]
    return False


def _is_light(body: Region, array: Node) -> bool:
    """Whether a pass over the array is a fair part of the body's work."""
    nodes = list(walk(body.nodes))
    is_ours = all(node.op != "call" for node in nodes)
    return is_ours and len(nodes) <= MAX_BODY and _depth(body.nodes) <= _depth([array])


def _depth(nodes: Iterable[Node]) -> int:
    """How deeply their long loops will nest."""
    depths = [0]
    for node in nodes:
        depths.append(sum(extent.constant is None or extent.constant > 16 for extent in node.shape))
        depths += [(node.op == "loop") + _depth(region.nodes) for region in node.regions]
    return max(depths)


@dataclass(frozen=True)
class _Turns:
    """The new loop carries the old one's buffers, then the spares. If it ends on data, it also carries `odd`."""

    loop: Node
    origins: dict[int, Node]

    def emit(self, build: Builder) -> list[Node]:
        """The last version of each of the old loop's buffers."""
        loop, ends_on_data = self.loop, self.loop.regions[0].proceed is not None
        first = [*loop.args, *(self._spare(build, k) for k in self.origins)]
        first += [build.const(False, BOOL)] * ends_on_data
        trips = loop.index[1] - loop.index[0] if len(loop.index) > 1 else None
        final = None if trips is None else (trips - 1) // 2
        bounds = (ZERO,) if final is None else (ZERO, final + 1)
        assert loop.symbol
        pair = Symbol(loop.symbol.name, 0, final)
        body = self._pair(build.inner(), build.params(first), loop.index[0] + 2 * size(pair))
        last = build.results(replace(loop, args=tuple(first), index=bounds, symbol=pair, regions=(body,)))

        if trips is None or ends_on_data:
            odd = last[-1] if ends_on_data else build.const(False, BOOL)
        else:
            odd = _holds(build, sizes.maximum(trips, 0) % 2 - 1)
        results = last[: len(loop.args)]
        for k, spare in zip(self.origins, last[len(loop.args) :], strict=False):
            copy_back, (own,) = build.inner(), build.params([spare])
            restored = copy_back.store(own, spare, sizes.identity_map(len(spare.shape)))
            (results[k],) = _only_if(build, odd, [results[k]], Region((own,), tuple(copy_back.nodes), (restored,)))
        return results

    def _spare(self, build: Builder, k: int) -> Node:
        spare = build.emit("mutable", (), self.loop.args[k].dtype, self.loop.args[k].shape)
        spare.origin.name = self.origins[k].origin.name
        return spare

    def _pair(self, body: Builder, params: tuple[Node, ...], index: Size) -> Region:
        count = len(self.loop.args) + len(self.origins)
        middle, proceed = self._iteration(body, params[:count], index)
        flags = [body.const(True, BOOL), proceed] if proceed else []  # `odd`, and whether to go on
        goes_on = proceed or body.const(True, BOOL)
        if len(self.loop.index) > 1:
            remains = _holds(body, self.loop.index[1] - index - 2)
            goes_on = body.apply("bitwise_and", remains, proceed) if proceed else remains

        second, own = body.inner(), body.params([*middle, *flags])
        last, proceed = self._iteration(second, self._swapped(own[:count]), index + 1)
        yields = (*self._swapped(last), *([second.const(False, BOOL), proceed] if proceed else []))
        results = _only_if(body, goes_on, [*middle, *flags], Region(own, tuple(second.nodes), yields))
        proceed = proceed and body.apply("copy", results.pop())
        return Region(params, tuple(body.nodes), tuple(results), proceed)

    def _swapped(self, versions: Sequence[Node]) -> list[Node]:
        swapped = list(versions)
        for spare, k in enumerate(self.origins, len(self.loop.args)):
            swapped[k], swapped[spare] = swapped[spare], swapped[k]
        return swapped

    def _iteration(self, build: Builder, versions: Sequence[Node], index: Size) -> tuple[list[Node], Node | None]:
        """One copy of the body, which leaves each new array in the spare."""
        (region,), count = self.loop.regions, len(self.loop.args)
        copier = Copier(dict(zip(region.params, versions, strict=False)))
        assert self.loop.symbol
        copier.symbols[self.loop.symbol] = index
        spares = dict(zip(self.origins.values(), versions[count:], strict=True))
        copies_back = [region.yields[k] for k in self.origins]
        for node in region.nodes:
            build.origin = node.origin
            if node in copies_back:
                copier.new[node] = copier[node.args[1]]
            elif node not in spares:
                build.add(copier.copy(node))
            elif node.op in PURE:
                whole = sizes.identity_map(len(node.shape))
                copier.new[node] = build.store(spares[node], build.add(copier.copy(node)), whole)
            elif node.args:
                copier.new[node] = _fill(build, spares[node], copier[node.args[0]], _next_store(node, region))
            else:
                copier.new[node] = spares[node]
        own = [last.args[0] if last in copies_back else last for last in region.yields]
        return list(copier.each([*own, *copies_back])), region.proceed and copier[region.proceed]


def _holds(build: Builder, claim: Size) -> Node:
    return build.apply("greater_equal", build.positions(claim), build.positions(ZERO))


def _only_if(build: Builder, condition: Node, versions: list[Node], then: Region) -> list[Node]:
    untouched = build.params(versions)
    regions = (then, Region(untouched, (), untouched))
    return build.results(build.node("branch", (condition, *versions), BOOL, (), regions=regions))


def _next_store(version: Node, region: Region) -> Node | None:
    """The assignment that is all that is done with a version, if there is one."""
    users = [node for node in region.nodes for read in reads(node) if read is version]
    is_assignment = len(users) == 1 and users[0].op == "store" and not users[0].function
    return users[0] if is_assignment and users[0].args[0] is version else None


def _fill(build: Builder, buffer: Node, contents: Node, next_store: Node | None) -> Node:
    """Give a buffer its first contents. If its interior is assigned next, only the margins need them."""
    whole = sizes.identity_map(len(buffer.shape))
    if next_store is None or (margins := _margins(next_store)) is None:
        return build.store(buffer, contents, whole)
    # In the order of memory. The first and last rows side by side would fuse, and that loop would stop tiles in time.
    slabs = [(axis, ZERO, before) for axis, (before, _) in enumerate(margins)]
    slabs += reversed([(axis, buffer.shape[axis] - after, after) for axis, (_, after) in enumerate(margins)])
    for axis, start, width in slabs:
        if width:
            at = start + AXES[axis]
            index = (*whole[:axis], at, *whole[axis + 1 :])
            buffer = build.store(buffer, build.along(contents, axis, at, size(width)), index)
    return buffer


def _margins(store: Node) -> list[tuple[int, int]] | None:
    """For a store to a box, how many elements it leaves at each end of each axis, if those are constants."""
    box = store.args[1].shape
    if len(box) != len(store.shape):
        return None
    margins = []
    for axis, (position, length, extent) in enumerate(zip(store.index, box, store.shape, strict=True)):
        before = (position - AXES[axis]).constant
        after = None if before is None else (extent - length - before).constant
        if before is None or after is None:
            return None
        margins.append((before, after))
    return margins
