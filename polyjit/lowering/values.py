"""The scalar expression for one element of a node, and the loops to compute it over."""

from __future__ import annotations

from dataclasses import dataclass

from polyjit.ir import expr, lookups, sizes, tree
from polyjit.ir.dtypes import FLOAT64, INT32, INT64, UINT32, UINT64, DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.graph import Node
from polyjit.ir.sizes import AXES, OPERANDS, ZERO, Shape, Size, Symbol, size
from polyjit.polyhedral.statement import extent


@dataclass(frozen=True)
class Place:
    """Where a node's elements are."""

    buffer: Buffer
    index: Shape

    @staticmethod
    def whole(buffer: Buffer) -> Place:
        return Place(buffer, sizes.identity_map(len(buffer.shape)))


class Elements:
    """Builds the expressions of one statement."""

    def __init__(self, places: dict[Node, Place]) -> None:
        self._places = places
        self._built: dict[tuple[Node, Shape], Expr] = {}
        self._data: dict[Symbol, Expr] = {}  # indices that come from data, while they pass through index maps

    def get(self, node: Node, position: Shape) -> Expr:
        key = (node, position if node.shape else ())
        if key not in self._built:
            self._built[key] = self.load(self._places[node], key[1]) if node in self._places else self.compute(*key)
        return self._built[key]

    def compute(self, node: Node, position: Shape) -> Expr:
        if node.op == "const":
            return expr.const(node.value, node.dtype)
        if node.op == "view":
            return self.get(node.args[0], self.mapped(node.index, position, node.args[1:]))
        if node.op == "index":
            return self._integer(sizes.apply_map(node.index, position)[0])
        if node.op == "lookup":
            tables = (lookups.table(self.any_element(table), table.shape[0]) for table in node.args[:-1])
            return expr.make("lookup", node.dtype, (*tables, self.get(node.args[-1], position)), value=node.function)
        args = tuple(self.get(arg, position) for arg in node.args)
        if node.op == "choose":
            return expr.make("choose", node.dtype, (self._integer(sizes.apply_map(node.index, position)[0]), *args))
        if node.function == "copy":
            return args[0]
        if node.function == "cast" and args[0].dtype.kind == "f" and node.dtype.kind in "iu":
            args = (_for_wrapping(args[0], node.dtype),)
        return expr.make(node.function, node.dtype, args, origin=node.origin if node.origin.name else None)

    def any_element(self, table: Node) -> Expr:
        return self.get(table, (self.as_size(lookups.ANYWHERE),))

    def mapped(self, index: Shape, position: Shape, operands: tuple[Node, ...]) -> Shape:
        return sizes.apply_map(index, position, (self.as_size(self.get(operand, position)) for operand in operands))

    def load(self, place: Place, position: Shape) -> Expr:
        index, operands = self._with_operands(sizes.apply_map(place.index, position))
        return expr.load(place.buffer, index, operands)

    def as_size(self, value: Expr) -> Size:
        if (plain := expr.as_size(value)) is not None:
            return plain
        symbol = next((s for s, known in self._data.items() if known is value), None) or Symbol("data")
        self._data[symbol] = value
        return size(symbol)

    def _with_operands(self, index: Shape) -> tuple[Shape, tuple[Expr, ...]]:
        used = [symbol for symbol in sizes.in_order(sizes.symbols_of(index)) if symbol in self._data]
        renamed = {symbol: size(operand) for symbol, operand in zip(used, OPERANDS, strict=False)}
        return tuple(entry.substitute(renamed) for entry in index), tuple(self._data[symbol] for symbol in used)

    def _integer(self, value: Size) -> Expr:
        index, operands = self._with_operands((value,))
        return expr.make("index", INT64, operands, index)


class Space:
    """The iterators of a statement: none for an axis of length one, and several for one that a reshape has merged."""

    def __init__(self, shape: Shape) -> None:
        self.axes = [[] if n == 1 else [tree.counter("i", n)] for n in shape]

    @property
    def iterators(self) -> tuple[Symbol, ...]:
        return tuple(iterator for axis in self.axes for iterator in axis)

    @property
    def position(self) -> Shape:
        return tuple(_flat(axis) for axis in self.axes)

    def factor(self, *roots: Expr) -> tuple[Expr, ...]:
        """Split iterators until no access divides one. `k // m` and `k % m` become two loops."""
        while found := self._divided(roots):
            iterator, inner = found
            parts = [tree.counter("i", n) for n in (extent(iterator) // inner, inner) if n != 1]
            for axis in self.axes:
                if iterator in axis:
                    axis[axis.index(iterator) : axis.index(iterator) + 1] = parts
            roots = tuple(map(expr.substituter({iterator: _flat(parts)}), roots))
        return roots

    def _divided(self, roots: tuple[Expr, ...]) -> tuple[Symbol, Size] | None:
        atoms = (atom for part in expr.walk(*roots) for entry in part.index for atom in entry.compounds())
        for atom in atoms:
            iterator, divisor = atom.left.symbol, atom.right
            if atom.kind not in ("div", "mod") or iterator is None or iterator not in self.iterators:
                continue
            if divisor.symbols.isdisjoint(self.iterators) and extent(iterator) % divisor == 0:
                return iterator, divisor
        return None

    def layout(self, axes: list[int]) -> tuple[Shape, Shape, Shape]:
        """For a buffer over these axes: its shape, the index of this instance, and the map from a node's position."""
        shape: list[Size] = []
        index: list[Size] = []
        mapping: list[Size] = []
        for k, axis in enumerate(self.axes[a] for a in axes):
            extents = tuple(map(extent, axis)) or (sizes.ONE,)
            shape += extents
            index += map(size, axis) if axis else [ZERO]
            rest, digits = size(AXES[k]), list[Size]()
            for n in reversed(extents[1:]):
                rest, digits = rest // n, [rest % n, *digits]
            mapping += [rest if axis else ZERO, *digits]
        return tuple(shape), tuple(index), tuple(mapping)


def _flat(iterators: list[Symbol]) -> Size:
    strides = sizes.contiguous_strides(tuple(map(extent, iterators)))
    return sum((stride * iterator for stride, iterator in zip(strides, iterators, strict=True)), ZERO)


def _for_wrapping(value: Expr, dtype: DType) -> Expr:
    """What to convert in place of a float, so that -1.0 wraps as in NumPy. C leaves that to the instruction set."""
    if dtype == UINT64:
        is_high = expr.call("greater_equal", value, expr.const(2.0**63, value.dtype))
        value = expr.call("where", is_high, expr.call("subtract", value, expr.const(2.0**64, value.dtype)), value)
    if dtype == UINT32:  # modulo 2**32 first, since AVX2 has no conversion to 64 bits
        half, span, per_span = (expr.const(number, FLOAT64) for number in (0.5, 2.0**32, 2.0**-32))
        whole = expr.call("trunc", expr.cast(value, FLOAT64))
        turns = expr.call("floor", expr.call("add", expr.call("multiply", whole, per_span), half))
        value = expr.call("subtract", whole, expr.call("multiply", turns, span))
    if dtype.itemsize < 4 or dtype == UINT32:
        return expr.cast(value, INT32)
    return expr.cast(value, INT64) if dtype.kind == "u" else value
