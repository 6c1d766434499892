"""Replaces each complex value by two real ones. The caller's arrays, where they alternate, get a last axis of two.

Capture has already written complex arithmetic in terms of the functions `real`, `imag` and `complex`. What is left
for this pass does the same to both parts: it moves, adds or converts them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, DType, Number, part_of
from polyjit.ir.graph import Graph, Node
from polyjit.ir.interface import Interface
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import ONE, Shape, size
from polyjit.transforms.retype import Retyper

PARTS = ("real", "imag")
_ALIKE = ("", "where", "copy", "byteswap", "cast", "add", "subtract", "negative")


def remove_complex(graph: Graph, interface: Interface) -> tuple[Graph, Interface]:
    return _Complex().run(graph, interface)


def _part(node: Node, k: int, **fields: Any) -> Node:
    origin = node.origin
    named = Origin(origin.file, origin.line, origin.name and f"{origin.name}_{PARTS[k][:2]}")
    return replace(node, dtype=part_of(node.dtype), origin=named, **fields)


class _Complex(Retyper):
    def replaces(self, dtype: DType) -> bool:
        return dtype.kind == "c"

    def array_input(self, node: Node) -> Node:
        part = size(part_of(node.dtype).itemsize)
        strides = (*node.index, part) if node.encoding.in_bytes else (*(stride * 2 for stride in node.index), ONE)
        return replace(node, dtype=part_of(node.dtype), shape=(*node.shape, size(2)), index=strides)

    def scalar_input(self, node: Node) -> list[tuple[Node, Callable[[Any], Number]]]:
        return [(_part(node, 0), np.real), (_part(node, 1), np.imag)]

    def output(self, node: Node) -> Node:
        if node.op == "call":
            return self.one(node)
        origin = Origin(node.origin.file, node.origin.line, node.origin.name)
        memory = self.emit(Node("mutable", (), part_of(node.dtype), (*node.shape, size(2)), origin))
        return self._store(memory, sizes.identity_map(len(node.shape)), self._parts(node), (), "")

    def rewrite(self, node: Node) -> tuple[Node, ...]:
        if node.op in ("const", "table"):
            return tuple(self._literal(node, k) for k in range(2))
        if node.op == "call":  # a routine takes and gives alternating parts
            operands = [self.output(arg) if len(self.new[arg]) == 2 else self.one(arg) for arg in node.args]
            if self.replaces(node.dtype):
                node = replace(node, dtype=part_of(node.dtype), shape=(*node.shape, size(2)))
            return (self.emit(replace(node, args=tuple(operands))),)
        if node.op == "view" and self._alternates(node.args[0]):
            sources = tuple(map(self.one, node.args))
            return tuple(self.emit(_part(node, k, args=sources, index=(*node.index, size(k)))) for k in range(2))
        if node.op == "store" and self._alternates(node.args[0]):
            old, value, *operands = node.args
            indices = tuple(map(self.one, operands))
            return (self._store(self.one(old), node.index, self._parts(value), indices, node.function),)
        args = [self._parts(arg) for arg in node.args]
        # These are copies because an operand may be memory that is about to be overwritten.
        if node.function in PARTS:
            return (self.apply("copy", args[0][PARTS.index(node.function)]),)
        if node.function == "complex":
            return tuple(self.apply("copy", self._spread(arg[0], node.shape)) for arg in args)
        if node.function == "cast" and node.dtype.kind != node.args[0].dtype.kind:
            return self._convert(node, *args[0])
        assert node.function in _ALIKE, f"`{node.function}` mixes the parts of a complex number"
        return tuple(self.emit(_part(node, k, args=tuple(arg[k] for arg in args))) for k in range(2))

    def _alternates(self, node: Node) -> bool:
        return self.replaces(node.dtype) and len(self.new[node]) == 1

    def _parts(self, node: Node) -> tuple[Node, ...]:
        """What stands for an operand in the real part of a computation, and in the imaginary part."""
        if not self._alternates(node):
            return self.new[node] if self.replaces(node.dtype) else self.new[node] * 2
        memory, whole = self.one(node), sizes.identity_map(len(node.shape))
        return tuple(
            self.emit(Node("view", (memory,), memory.dtype, node.shape, self.origin(), index=(*whole, size(k))))
            for k in range(2)
        )

    def _literal(self, node: Node, k: int) -> Node:
        value, *contents = (getattr(number, PARTS[k]) for number in (node.value, *node.contents))
        return self.emit(_part(node, k, value=value, contents=tuple(contents)))

    def _spread(self, node: Node, shape: Shape) -> Node:
        if len(node.shape) == len(shape):
            return node
        return self.emit(Node("view", (node,), node.dtype, shape, self.origin()))

    def _convert(self, node: Node, real: Node, imag: Node) -> tuple[Node, ...]:
        if node.dtype == BOOL:
            return (self.apply("bitwise_or", self.apply("not_equal", real, 0), self.apply("not_equal", imag, 0)),)
        if node.dtype.kind != "c":
            return (self.apply("cast", real, dtype=node.dtype),)
        part = part_of(node.dtype)
        zeros = self.apply("copy", self._spread(self.constant(0, part), node.shape))
        return self.apply("cast", real, dtype=part), zeros

    def _store(
        self, memory: Node, index: Shape, parts: tuple[Node, ...], operands: tuple[Node, ...], function: str
    ) -> Node:
        old = memory
        for k, part in enumerate(parts):
            args, place = (memory, part, *operands), (*index, size(k))
            if function or not _is_element(part, old, place, operands):  # `z.imag = v` leaves the real part alone
                memory = self.emit(Node("store", args, memory.dtype, memory.shape, self.origin(), function, place))
        return memory


def _is_element(value: Node, memory: Node, index: Shape, operands: tuple[Node, ...]) -> bool:
    while value.function == "copy":
        (value,) = value.args
    return value.op == "view" and value.args == (memory, *operands) and value.index == index
