"""Replaces float16 by its bits in a uint16. Arithmetic is done in float32 and rounded at once, as NumPy does it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polyjit.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, DType, Number
from polyjit.ir.graph import Graph, Node
from polyjit.ir.interface import Interface
from polyjit.transforms.retype import Retyper

UINT16, UINT32 = np.dtype(np.uint16), np.dtype(np.uint32)

DROPPED_BITS = 23 - 10  # of a float32's fraction
REBIAS = (127 - 15) << 23  # between the two exponent fields, where a float32 has its own
SMALLEST_NORMAL, LARGEST = 2.0**-14, 65504.0


def remove_float16(graph: Graph, interface: Interface) -> tuple[Graph, Interface]:
    return _Float16().run(graph, interface)


def _bits(value: float) -> int:
    return int(np.float16(value).view(UINT16))


class _Float16(Retyper):
    def __init__(self) -> None:
        super().__init__()
        self._rounded: dict[Node, Node] = {}  # a computed value as a float32, so that a chain skips the bits

    def replaces(self, dtype: DType) -> bool:
        return dtype == FLOAT16

    def array_input(self, node: Node) -> Node:
        return replace(node, dtype=UINT16)

    def scalar_input(self, node: Node) -> list[tuple[Node, Callable[[Any], Number]]]:
        return [(replace(node, dtype=UINT16), _bits)]

    def output(self, node: Node) -> Node:
        return self.one(node)

    def rewrite(self, node: Node) -> tuple[Node, ...]:
        if node.op == "const":
            return (self.constant(_bits(node.value), UINT16),)
        if node.op == "table":
            return (self.emit(replace(node, dtype=UINT16, contents=tuple(map(_bits, node.contents)))),)
        if node.function in ("", "where", "copy", "bitcast", "byteswap"):  # the bits are only moved
            dtype = UINT16 if node.dtype == FLOAT16 else node.dtype
            function = "cast" if node.function == "bitcast" else node.function
            return (self.emit(replace(node, args=tuple(map(self.one, node.args)), dtype=dtype, function=function)),)
        assert node.op != "store", "an update in float16 is captured as a read and a store"
        args = tuple(self._widened(arg) if arg.dtype == FLOAT16 else self.one(arg) for arg in node.args)
        if node.dtype != FLOAT16:
            return (self.emit(replace(node, args=args)),)
        wide = FLOAT64 if args[0].dtype == FLOAT64 else FLOAT32  # going through float32 would round twice
        self._rounded[node] = self._round(self.emit(replace(node, args=args, dtype=wide, origin=self.origin())))
        return (self._pack(self._rounded[node]),)

    def _widened(self, node: Node) -> Node:
        if node.op == "const":
            return self.constant(node.value, FLOAT32)
        return self._rounded.get(node) or self._unpack(self.one(node))

    def _round(self, x: Node) -> Node:
        """The nearest float16, as a float32. Adding a large enough power of two pushes the spare digits out."""
        apply, whole = self.apply, np.dtype(f"u{x.dtype.itemsize}")
        infinity, least, most = np.array([np.inf, SMALLEST_NORMAL, 2**15], x.dtype).view(whole).tolist()
        exponent = apply("bitwise_and", apply("bitcast", x, dtype=whole), infinity)
        power = apply("bitcast", apply("minimum", apply("maximum", exponent, least), most), dtype=x.dtype)
        large = apply("multiply", power, 2.0 ** (np.finfo(x.dtype).nmant - 10))
        size = apply("subtract", apply("add", apply("absolute", x), large), large)
        size = apply("where", apply("greater", size, LARGEST), np.inf, size)
        return apply("cast", apply("copysign", size, x), dtype=FLOAT32)

    def _pack(self, x: Node) -> Node:
        """The bits of a float32 that is exactly a float16."""
        apply = self.apply
        size = apply("absolute", x)
        bits = apply("bitcast", size, dtype=UINT32)
        finite = apply("where", apply("less_equal", size, LARGEST), apply("subtract", bits, REBIAS), bits)
        subnormal = apply("bitcast", apply("add", size, 0.5), dtype=UINT32)  # the last place of 0.5 is 2**-24
        half = apply(
            "where", apply("less", size, SMALLEST_NORMAL), subnormal, apply("right_shift", finite, DROPPED_BITS)
        )
        sign = apply("bitwise_and", apply("right_shift", apply("bitcast", x, dtype=UINT32), 16), 0x8000)
        return apply("cast", apply("bitwise_or", apply("bitwise_and", half, 0x7FFF), sign), dtype=UINT16)

    def _unpack(self, half: Node) -> Node:
        apply = self.apply
        wide = apply("cast", half, dtype=UINT32)
        size = apply("bitwise_and", wide, 0x7FFF)
        normal = apply("add", apply("left_shift", size, DROPPED_BITS), REBIAS)
        normal = apply("where", apply("greater_equal", size, 0x7C00), apply("add", normal, REBIAS), normal)
        above_half = apply("bitcast", apply("bitwise_or", size, 0x3F000000), dtype=FLOAT32)
        subnormal = apply("bitcast", apply("subtract", above_half, 0.5), dtype=UINT32)
        bits = apply("where", apply("less", size, 0x0400), subnormal, normal)
        sign = apply("left_shift", apply("bitwise_and", wide, 0x8000), 16)
        return apply("bitcast", apply("bitwise_or", bits, sign), dtype=FLOAT32)
