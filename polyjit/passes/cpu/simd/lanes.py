"""Which values of a straight loop become vectors when its iterations are the lanes, and how many lanes fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from polyjit.ir import expr, functions, tree
from polyjit.ir.expr import Expr
from polyjit.ir.target import Target
from polyjit.ir.tree import For

MOST_LANES = 32
# What the hardware does on 8 and 16 bits without widening them.
_NARROW = functions.COMPARISONS | {
    *("load", "const", "cast", "bitcast", "where", "choose", "add", "subtract", "multiply", "negative", "absolute"),
    *("maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "byteswap"),
}


def lanes_for(values: Iterable[Expr], target: Target) -> int:
    """As many as let the widest type fit a register, where narrow integers count as 32 bits."""
    return target.vector_bytes // max([4, *(value.dtype.itemsize for value in values)])


class Lanes:
    def __init__(self, loop: For) -> None:
        self._var = loop.var
        self._private = frozenset(tree.declared_buffers(loop.body))
        assigns = tree.assignments(loop.body)
        shared = (assign for assign in assigns if assign.target.buffer not in self._private)
        self.updates = {assign.target: assign for assign in shared if loop.var not in assign.target.symbols}
        self.stores = [assign.target for assign in assigns if assign.target not in self.updates]
        self.values = list(dict.fromkeys(part for assign in assigns for part in self._parts(assign.value)))
        self.irregular = [part for part in self.values if self.is_irregular(part)]
        # A sum that is wider than its terms is updated half a vector at a time, and so takes no lanes away.
        widened = {assign.target for assign in assigns if assign.value.dtype != assign.target.dtype}
        self.in_registers = [*self.values, *(store for store in self.stores if store not in widened)]

    @property
    def is_transcendental(self) -> bool:
        return any(part.op in functions.TRANSCENDENTAL for part in self.values)

    @property
    def accesses(self) -> list[Expr]:
        return [part for part in (*self.values, *self.stores) if part.op == "load" and part.buffer.shape]

    @property
    def strides(self) -> set[int | None]:
        """Of the accesses, with None for those that are not constant."""
        strides = (access.stride(self._var) for access in self.accesses)
        return {None if stride is None else stride.constant for stride in strides}

    def count(self, target: Target) -> int:
        if not self.stays_narrow():
            return lanes_for(self.in_registers, target)
        return min(target.vector_bytes // max(value.dtype.itemsize for value in self.in_registers), MOST_LANES)

    def stays_narrow(self) -> bool:
        """Whether it has only integers of 8 and 16 bits, and does nothing to them that needs 32."""

        def is_narrow(part: Expr) -> bool:
            return part.op in _NARROW or (part.op in functions.QUICK_BY_SCALAR and not self.varies(part.args[1]))

        if any(value.dtype.itemsize > 2 for value in self.in_registers):
            return False
        if self.irregular or not self.strides <= {0, 1, 2, 3, 4}:
            return False
        if any(store.index and store.stride(self._var) != 1 for store in self.stores):
            return False
        return all(is_narrow(part) for part in self.values if self.varies(part))

    def varies(self, value: Expr) -> bool:
        return self._var in value.symbols or not self._private.isdisjoint(value.buffers)

    def is_irregular(self, value: Expr) -> bool:
        """Whether it has no vector form, and must be put together lane by lane."""
        if value.op == "choose":  # lanes are gathered ahead of the step, and so would be for the side not chosen
            return self.varies(value.args[0]) or any(map(self.is_irregular, expr.walk(*value.args[1:])))
        if value.op not in ("load", "index") or not self.varies(value):
            return value.op == "lookup" and self.varies(value)
        linear = value.offset if value.op == "load" else value.index[0]
        return any(map(self.varies, value.args)) or linear.slope(self._var) is None

    def _counts_narrowly(self, value: Expr) -> bool:
        return expr.is_narrowed_index(value) and not self.is_irregular(value.args[0])

    def _parts(self, value: Expr) -> Iterator[Expr]:
        seen: set[Expr] = set()
        pending = [value]
        while pending:
            if (part := pending.pop()) not in seen:
                seen.add(part)
                yield part
                is_leaf = part.op in ("load", "index") or self.is_irregular(part) or self._counts_narrowly(part)
                if self.varies(part) and not is_leaf:
                    pending += part.args[1:] if part.op == "choose" else part.args
