"""Walks the graph in order: each stored value becomes a statement, and each run of statements is scheduled."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

from polyjit.ir import expr, functions, lookups, masked, sizes, tree
from polyjit.ir.encoding import PLAIN
from polyjit.ir.expr import Buffer, Expr, Role
from polyjit.ir.graph import Graph, Node, Region, walk
from polyjit.ir.growth import is_growable
from polyjit.ir.origin import Origin
from polyjit.ir.records import record
from polyjit.ir.remarks import remarked
from polyjit.ir.sizes import Shape, Symbol
from polyjit.ir.tree import Assign, Block, Break, Call, Check, Declare, For, If, Let, Procedure
from polyjit.lowering import call_stack, inline, layers, stores
from polyjit.lowering.growable import Growables
from polyjit.lowering.values import Elements, Place, Space
from polyjit.polyhedral.clusters import clusters
from polyjit.polyhedral.reassociation import as_update
from polyjit.polyhedral.schedule import Schedule, Scheduler
from polyjit.polyhedral.statement import ArrayStatement, extent, with_own_start, without_tiny_axes
from polyjit.text.nouns import noun


@record
class Lowered:
    procedure: Procedure
    schedules: tuple[Schedule, ...]


def lower(graph: Graph, *, opt: int, use_isl: bool = True, least_layer: int = 0) -> Lowered:
    """With `least_layer`, repeated stretches of that many statements are lowered once."""
    return _Lowering(graph, opt, use_isl and opt > 0).run(least_layer)


@dataclass
class _Block:
    done: list[tree.Statement] = field(default_factory=list)
    pending: list[ArrayStatement] = field(default_factory=list)
    taken: frozenset[str] = frozenset()  # names that the user has given to the loops around it, or to arrays


class _Lowering:
    def __init__(self, graph: Graph, opt: int, use_isl: bool) -> None:
        self._graph, self._opt = graph, opt
        self._stored = inline.stored_values(graph, fuse=opt > 0)
        self._from_data = {node.symbol for node in walk(graph.nodes) if node.op == "bind"}
        self._places: dict[Node, Place] = {}
        self._block = _Block(taken=frozenset(node.origin.name or "" for node in walk((*graph.inputs, *graph.nodes))))
        self._scheduler = Scheduler(use_isl=use_isl)
        # A result is computed straight into its output, unless two outputs are one value.
        self._output_of = {_first_version(node): k for k, node in reversed(list(enumerate(graph.outputs)))}
        self._outputs: dict[int, Buffer] = {}
        # So is the operand of a pure call into its port.
        calls = (node for node in walk(graph.nodes) if node.routine and node.routine.is_pure)
        self._operands = {_first_version(arg) for call in calls for arg in call.args}
        self._growables = Growables()
        self._layers: dict[Hashable, layers.First] = {}

    def run(self, least_layer: int) -> Lowered:
        inputs = []
        for node in self._graph.inputs:
            strides = node.index if node.op == "input" else None
            name = node.origin.name or "x"
            inputs.append(Buffer(name, node.dtype, node.shape, "input", strides, encoding=node.encoding))
            self._places[node] = Place.whole(inputs[-1])
        nodes = tuple(filter(self._stored.__contains__, self._graph.nodes))
        found = {layer[0]: layer for layer in layers.find(nodes, least_layer)} if least_layer else {}
        position = 0
        while position < len(nodes):
            layer = found.get(nodes[position])
            if layer:
                self._layer(layer)
            else:
                self._nodes(nodes[position : position + 1])
            position += len(layer) if layer else 1
        for position, node in enumerate(self._graph.outputs):
            if position not in self._outputs:
                copy = Node("map", (node,), node.dtype, node.shape, node.origin, function="copy")
                self._output_of[copy] = position
                self._value(copy)
        self._flush()
        outputs = tuple(buffer for _, buffer in sorted(self._outputs.items()))
        body = tuple(self._block.done)
        return Lowered(Procedure(self._graph.name, tuple(inputs), outputs, body), tuple(self._scheduler.records))

    def _nodes(self, nodes: tuple[Node, ...]) -> None:
        for node in filter(self._stored.__contains__, nodes):
            if node.op in ("mutable", "map") and is_growable(node.shape):
                self._growable(node)
            else:  # each operation has a method of its name, except for the elementwise ones
                getattr(self, f"_{node.op}", self._value)(node)

    @cached_property
    def _times(self) -> tuple[dict[Node, int], dict[Node, int]]:
        return layers.last_uses(self._graph, self._stored)

    def _layer(self, layer: layers.Layer) -> None:
        made, last_use = self._times
        lasting = [k for k, node in enumerate(layer) if last_use.get(node, 0) > made[layer[-1]]]
        form = layers.Form(layer, self._places, lambda node: (node in self._output_of, node in self._operands))
        if any(
            thing in self._from_data or (isinstance(thing, Buffer) and thing.role == "growable") for thing in form.free
        ):
            self._nodes(layer)  # its memory could not be set aside on entry
            return
        self._flush()
        if first := self._layers.get(key := (form.key, tuple(lasting))):
            self._block.done.append(first.repeated(layer, form, self._places, self._allocate))
            return
        outer, self._block = self._block, _Block(taken=self._block.taken)
        self._nodes(layer)
        self._flush()
        body, self._block = tuple(self._block.done), outer
        self._layers[key] = first = layers.First(layer, form, lasting, self._places, body)
        self._block.done += first.statements

    def _flush(self) -> None:
        for cluster, reason in clusters(self._block.pending, tile=self._opt > 1):
            self._block.done += _with_reason(self._scheduler.loops(cluster, self._block.taken), reason)
        self._block.pending = []

    def _scalar(self, node: Node) -> Expr:
        return Elements(self._places).get(node, ())

    def _unrolled(self, statement: ArrayStatement) -> ArrayStatement:
        return without_tiny_axes(statement) if self._opt > 1 else statement

    def _add(self, iterators: tuple[Symbol, ...], assign: Assign) -> None:
        self._block.pending.append(self._unrolled(ArrayStatement(iterators, (assign,))))

    def _allocate(self, node: Node, shape: Shape) -> Buffer:
        position = self._output_of.get(node)
        if position is None:
            role: Role = "port" if node in self._operands and shape else "temporary"
            buffer = Buffer(node.origin.name or noun(node), node.dtype, shape, role)
        else:
            buffer = self._outputs[position] = Buffer(node.origin.name or "out", node.dtype, shape, "output")
        if position is None or not self._from_data.isdisjoint(sizes.symbols_of(shape)):
            self._block.done.append(Declare(buffer))
        return buffer

    def _target(self, node: Node, space: Space, axes: list[int]) -> Expr:
        shape, index, mapping = space.layout(axes)
        self._places[node] = Place(self._allocate(node, shape), mapping)
        return expr.load(self._places[node].buffer, index)

    def _value(self, node: Node) -> None:
        space, elements = Space(node.shape), Elements(self._places)
        position = space.position
        (value,) = space.factor(
            elements.get(node.args[0], position) if node.op == "mutable" else elements.compute(node, position)
        )
        target = self._target(node, space, list(range(len(node.shape))))
        self._add(space.iterators, Assign(target, value, node.origin))

    def _mutable(self, node: Node) -> None:
        if node.args:
            self._value(node)
        else:
            self._places[node] = Place.whole(self._allocate(node, node.shape))

    def _growable(self, node: Node) -> None:
        """A new growable buffer, which is empty or a copy of another."""
        buffer, declarations = self._growables.declare(node.origin.name or "items", node.dtype, node.shape)
        self._places[node] = Place.whole(buffer)
        self._block.done += declarations
        if node.args:
            source = node.args[0]
            while source not in self._places:
                (source,) = source.args
            self._flush()
            self._block.done += self._growables.copy(self._places[source].buffer, buffer)

    def _reserve(self, node: Node) -> None:
        place = self._places[node] = self._places[node.args[0]]
        self._flush()
        self._block.done += self._growables.reserve(place.buffer, node.index[0])

    def _capacity(self, node: Node) -> None:
        rows = self._growables.capacities[self._places[node.args[0]].buffer]
        self._flush()
        self._block.done.append(Assign(self._target(node, Space(()), []), rows))

    def _table(self, node: Node) -> None:
        buffer = Buffer(node.origin.name or "table", node.dtype, node.shape, "table", contents=node.contents)
        self._places[node] = Place.whole(buffer)

    def _reduce(self, node: Node) -> None:
        (operand,) = node.args
        space = Space(operand.shape)
        (value,) = space.factor(Elements(self._places).get(operand, space.position))
        kept = [axis for axis in range(len(operand.shape)) if axis not in node.axes]
        target = self._target(node, space, kept)
        reduced = frozenset(iterator for axis in node.axes for iterator in space.axes[axis])
        update = Assign(target, value, node.origin, node.function, of_reduction=True)
        statement = ArrayStatement(space.iterators, (update,), reduced)
        if not functions.may_reorder(node.function, node.dtype):
            self._block.pending.append(self._unrolled(statement.initialisation()))
            self._add(space.iterators, update)  # with no iterator marked as reduced, it runs in C order
            return
        statement = self._unrolled(statement)
        if any(extent(iterator) == 0 for iterator in statement.reduced):
            statement = statement.initialisation()
        elif not statement.reduced:
            statement = with_own_start(statement)
        self._block.pending.append(statement)

    def _scan(self, node: Node) -> None:
        space = Space(node.shape)
        position, axis = space.position, node.axes[0]
        value = Elements(self._places).get(node.args[0], position)
        buffer = self._allocate(node, node.shape)
        self._places[node] = Place.whole(buffer)
        before = expr.load(buffer, (entry - int(k == axis) for k, entry in enumerate(position)))
        value = expr.choose(position[axis] - 1, expr.call(node.function, before, value), value)
        self._block.pending.append(
            ArrayStatement(space.iterators, (Assign(expr.load(buffer, position), value, node.origin),))
        )

    def _lookup(self, node: Node) -> None:
        """A table is read where it lies, unless a pointer cannot walk along it."""
        *tables, keys = node.args
        for k, table in enumerate(tables):
            if not lookups.is_addressable(Elements(self._places).any_element(table)):
                tables[k] = self._flat_copy(table)
        direct = replace(node, args=(*tables, keys))
        if node in self._output_of:
            self._output_of[direct] = self._output_of[node]
        self._value(direct)
        self._places[node] = self._places[direct]

    def _flat_copy(self, vector: Node) -> Node:
        copy = Node("map", (vector,), vector.dtype, vector.shape, Origin(*vector.origin.place), function="copy")
        self._places[copy] = Place.whole(self._allocate(copy, vector.shape))
        self._copy_into(self._places[copy].buffer, vector, vector.origin)
        return copy

    def _copy_into(self, buffer: Buffer, node: Node, origin: Origin) -> None:
        """For a buffer of the node's own shape."""
        space = Space(node.shape)
        (value,) = space.factor(Elements(self._places).get(node, space.position))
        self._add(space.iterators, Assign(expr.load(buffer, space.position), value, origin))

    def _store(self, node: Node) -> None:
        old, new, *operands = node.args
        place = self._places[node] = self._places[old]
        space, elements = Space(new.shape), Elements(self._places)
        target = elements.load(place, elements.mapped(node.index, space.position, tuple(operands)))
        value = elements.get(new, space.position)
        if operands and operands[-1].dtype.kind == "b" and place.buffer.role == "input":
            mask = elements.get(operands[-1], space.position)
            chosen = value.args[1] if value.op == "where" and value.args[0] is mask else value
            value = masked.selection(mask, chosen, target)
        target, value = space.factor(target, value)

        def spill(part: Expr) -> Expr:
            if masked.is_marked(part):
                return masked.selection(spill(part.args[0]), spill(part.args[1]), part.args[2])
            iterators = tuple(iterator for iterator in space.iterators if iterator in part.symbols)
            buffer = Buffer(f"{place.buffer.name}_copy", part.dtype, tuple(map(extent, iterators)))
            self._block.done.append(Declare(buffer))
            copy = expr.load(buffer, iterators)
            self._add(iterators, Assign(copy, part, node.origin))
            return copy

        target, value = stores.safe_operands(space.iterators, target, value, spill)
        if node.function == "bitwise_or" and value.op == "const":  # which would fold to a plain store
            self._add(space.iterators, Assign(target, expr.cast(value, target.dtype), node.origin, node.function))
            return
        if node.function:
            value = expr.cast(expr.call(node.function, expr.cast(target, value.dtype), value), target.dtype)
        self._add(space.iterators, as_update(Assign(target, value, node.origin)))

    def _check(self, node: Node) -> None:
        space, elements = Space(node.shape), Elements(self._places)
        condition, *values = space.factor(*(elements.get(arg, space.position) for arg in node.args))
        assert node.failure
        check = ArrayStatement(space.iterators, (Check(condition, node.failure, tuple(values), node.origin),))
        # As early as it can go without being seen to, so that it does not stand between statements that fuse.
        pending, at = self._block.pending, len(self._block.pending)
        while at and _may_overtake(check, pending[at - 1]):
            at -= 1
        pending.insert(at, check)

    def _call(self, node: Node) -> None:
        assert node.routine
        args = node.args[:-1] if node.routine.overwrites else node.args
        is_plain = node.routine.is_pure or node.routine.only_reads
        ports = [self._in_place(arg) if is_plain else None for arg in args]
        operands = [port or self._copy_to_port(arg, node) for port, arg in zip(ports, args, strict=True)]
        self._flush()
        if store := self._store_in_place(node):
            self._stored.remove(store)
            self._places[store] = self._places[node.args[-1]]
            result = self._places[store].buffer
        elif is_plain and node.shape and node in self._output_of:
            result = self._allocate(node, node.shape)
        else:
            result = Buffer(node.origin.name or "result", node.dtype, node.shape, "port")
            self._block.done.append(Declare(result))
        if node.routine.overwrites and not store:
            self._copy_into(result, node.args[-1], node.origin)
            self._flush()
        self._places[node] = Place.whole(result)
        shapes = tuple(part.shape for part in (*args, node))
        self._block.done.append(Call(node.routine, (*operands, result), shapes, node.origin, node.index))

    def _in_place(self, operand: Node) -> Buffer | None:
        """The memory that already holds it in C order, if no pass will move that or write it behind the call's back."""
        if not operand.shape or operand not in self._places:
            return None
        buffer = self._places[operand].buffer
        if buffer.role == "port" and _first_version(operand).op != "param":
            return buffer
        updated = (self._places[_first_version(version)].buffer for version in self._graph.updates)
        return buffer if _is_dense_input(buffer) and buffer not in updated else None

    def _store_in_place(self, call: Node) -> Node | None:
        """The store of `x[...] = sort(x)`, if the routine can work in the caller's array instead.

        That is only outside loops, since the passes on a loop do not know which elements a call touches.
        """
        if not (call.routine and call.routine.overwrites):
            return None
        nodes, operand = filter(self._stored.__contains__, self._graph.nodes), call.args[-1]
        store = next((later for earlier, later in itertools.pairwise(nodes) if earlier is call), None)
        if store is None or store.op != "store" or store.args != (operand, call) or store.function:
            return None
        users = [node for node in walk(self._graph.nodes) if call in node.args]
        is_whole = store.index == sizes.identity_map(len(call.shape)) and _is_dense_input(self._places[operand].buffer)
        return store if is_whole and users == [store] and call not in self._graph.outputs else None

    def _copy_to_port(self, operand: Node, call: Node) -> Buffer:
        space = Space(operand.shape)
        (value,) = space.factor(Elements(self._places).get(operand, space.position))
        shape, index, _ = space.layout(list(range(len(operand.shape))))
        port = Buffer(operand.origin.name or "operand", operand.dtype, shape, "port")
        self._block.done.append(Declare(port))
        self._add(space.iterators, Assign(expr.load(port, index), value, call.origin))
        return port

    def _bind(self, node: Node) -> None:
        assert node.symbol
        self._flush()
        self._block.done.append(Let(node.symbol, self._scalar(node.args[0])))

    def _region(self, node: Node, region: Region) -> Block:
        outer = self._block
        self._block = _Block(taken=outer.taken.union([node.symbol.name] if node.symbol else []))
        self._places.update(zip(region.params, (self._places[version] for version in node.consumed), strict=True))
        self._nodes(region.nodes)
        self._flush()
        if region.proceed:
            self._block.done.append(If(expr.call("invert", self._scalar(region.proceed)), (Break(),)))
        inner, self._block = self._block, outer
        return tuple(inner.done)

    def _loop(self, node: Node) -> None:
        assert node.symbol
        self._flush()
        start, stop = (*node.index, tree.FOREVER)[:2]
        self._block.done.append(For(node.symbol, start, stop, self._region(node, node.regions[0]), origin=node.origin))

    def _branch(self, node: Node) -> None:
        self._flush()
        then, otherwise = (self._region(node, region) for region in node.regions)
        self._block.done.append(If(self._scalar(node.args[0]), then, otherwise))

    def _function(self, node: Node) -> None:
        self._flush()
        body = self._region(node, node.regions[0])
        self._block.done += call_stack.as_loop(body, int(node.value), node.origin, self._growables)

    def _invoke(self, node: Node) -> None:
        self._flush()
        self._block.done.append(call_stack.invoke(int(node.value)))

    def _result(self, node: Node) -> None:
        self._places[node] = self._places[node.args[0].consumed[int(node.value)]]


def _with_reason(block: Block, reason: str) -> Block:
    """The first loop records why it is apart from the one before."""
    for k, statement in enumerate(block):
        if isinstance(statement, For):
            return *block[:k], remarked(statement, apart=(reason,) if reason else ()), *block[k + 1 :]
    return block


def _may_overtake(check: ArrayStatement, earlier: ArrayStatement) -> bool:
    """Not another check, nor a write that this one reads or that the caller would see."""
    is_seen = any(buffer in check.touched or buffer.role == "input" for buffer in earlier.written)
    return bool(earlier.written) and not is_seen


def _is_dense_input(buffer: Buffer) -> bool:
    is_dense = buffer.given_strides == sizes.contiguous_strides(buffer.shape)
    return buffer.role == "input" and is_dense and buffer.encoding == PLAIN


def _first_version(node: Node) -> Node:
    while node.op in ("store", "result"):
        node = node.args[0] if node.op == "store" else node.args[0].consumed[int(node.value)]
    return node
