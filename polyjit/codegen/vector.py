"""One step of a vector loop as C. What is the same in every lane stays scalar, and booleans are masks."""

from __future__ import annotations

import numpy as np

from polyjit.codegen import custom, spelling
from polyjit.codegen.scalar import (
    BITWISE,
    CONDITIONAL,
    HELPERS,
    INFIX,
    PRIMARY,
    SUM,
    ScalarPrinter,
    Text,
    call,
    infix,
    prefix,
)
from polyjit.ir import expr, functions, masked, tree
from polyjit.ir.dtypes import BOOL, INT64, DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.functions import Custom
from polyjit.ir.tree import Assign, For

_BYTE = np.dtype(np.uint8)  # a boolean in memory
_EXTREMA = {"maximum": "larger", "minimum": "smaller"}  # single instructions, which keep a NaN in their second operand


def _is_in_memory(access: Expr) -> bool:
    return not access.buffer.is_variable and access.buffer.role != "vector"


class VectorTypes:
    """Names the vector types, and remembers which the program must ask the header for."""

    def __init__(self, vector_bytes: int) -> None:
        self.used: set[str] = set()
        self.custom: dict[str, None] = {}  # the C of the user's operations on them
        self._bytes = vector_bytes

    def mask(self, lanes: int) -> DType:
        return np.dtype(f"i{min(self._bytes // lanes, 8)}")

    def name(self, dtype: DType, lanes: int) -> str:
        name = f"{spelling.element(self.mask(lanes) if dtype == BOOL else dtype)}x{lanes}"
        self.used.add(name)
        return name


class VectorPrinter:
    def __init__(self, loop: For, scalars: ScalarPrinter, types: VectorTypes) -> None:
        self._loop, self._scalars, self._types = loop, scalars, types
        self._partial = loop.stop != loop.lanes
        self._mask = types.mask(loop.lanes)
        self.varying: set[Buffer] = set()  # the variables that differ between lanes
        private = set(tree.declared_buffers(loop.body))
        assigns = [assign for assign in tree.assignments(loop.body) if assign.target.buffer in private]
        count = -1
        while count < (count := len(self.varying)):
            for assign in assigns:  # in order, so that one round follows a whole chain
                if self._varies(assign.value):
                    self.varying.add(assign.target.buffer)

    def _varies(self, value: Expr) -> bool:
        return self._loop.var in value.symbols or not self.varying.isdisjoint(value.buffers)

    def type(self, dtype: DType) -> str:
        return self._types.name(dtype, self._loop.lanes)

    def _helper(self, name: str, dtype: DType, *args: Text | str) -> Text:
        return call(f"pj_{name}_{self.type(dtype)}", *args)

    def _convert(self, value: Text, source: DType, target: DType) -> Text:
        same = self.type(source) == self.type(target)
        return value if same else call("PJ_CONVERT", self.type(target), self.type(source), value)

    @property
    def _count(self) -> str:
        return self._scalars.size(self._loop.stop).code

    def print(self, value: Expr) -> Text:
        dtype = value.dtype
        if not self._varies(value):
            scalar = self._scalars.print(value)
            return self._helper("splat", dtype, prefix("-", scalar) if dtype == BOOL else scalar)
        if value.op == "load":
            return self._load(value)
        if value.op == "index" or expr.is_narrowed_index(value):
            return self._ramp(value)
        if value.op == "choose":
            test, a, b = self._scalars.print(value.args[0]), *map(self.print, value.args[1:])
            return Text(f"{test.at(SUM)} >= 0 ? {a.at(BITWISE)} : {b.at(BITWISE)}", CONDITIONAL)
        if value.op == "cast":
            return self._cast(value.args[0], dtype)
        if value.op == "bitcast":
            return prefix(f"({self.type(dtype)})", self.print(value.args[0]))
        if value.op == "invert" and dtype == BOOL and value.args[0].op == "load" and _is_in_memory(value.args[0]):
            return self._compared_with_zero("equal", value.args[0])
        if value.op in INFIX:
            left, right = map(self._operand, value.args)
            result = infix(value.op, left, right)
            return self._as_mask(result, value.args[0].dtype) if value.op in functions.COMPARISONS else result
        if value.op in functions.QUICK_BY_SCALAR and dtype.kind in "iu" and not self._varies(value.args[1]):
            return self._helper(f"{value.op}_by", dtype, self.print(value.args[0]), self._scalars.print(value.args[1]))
        if value.op in _EXTREMA and dtype.kind == "f" and any(map(_is_plain_limit, value.args)):
            limit, other = value.args if _is_plain_limit(value.args[0]) else reversed(value.args)
            return self._helper(_EXTREMA[value.op], dtype, self.print(limit), self.print(other))
        args = [self.print(arg) for arg in value.args]
        if operation := Custom.parse(value.op):
            self._types.custom[custom.vector(operation, dtype, self.type(dtype))] = None
            return call(custom.name(operation, self.type(dtype)), *args, self._count)
        if value.op in ("negative", "invert"):
            return prefix("-" if value.op == "negative" else "~", args[0])
        if value.op == "in_pairs":
            return self._helper(value.op, dtype, *args, *map(str, value.value))
        if value.op == "byteswap":
            return call("pj_byteswap_lanes", self.type(dtype), *args)
        if value.op == "where":
            args[0] = self._convert(args[0], BOOL, self._mask_for(dtype))
        return self._helper(HELPERS.get(value.op, value.op), dtype, *args)

    def _ramp(self, value: Expr) -> Text:
        """An index, which grows by one step from lane to lane."""
        index = value if value.op == "index" else value.args[0]
        slope, first = index.index[0].split(self._loop.var)
        step, start = (
            expr.cast(expr.make("index", INT64, index.args, (part,)), value.dtype) for part in (slope, first)
        )
        ramp = self._helper("iota", value.dtype)
        if slope != 1:
            ramp = infix("multiply", ramp, self._scalars.print(step))
        return infix("add", ramp, self._scalars.print(start))

    def _operand(self, value: Expr) -> Text:
        """C's operators broadcast a float of the vector's own element type."""
        return self._scalars.print(value) if value.dtype.kind == "f" and not self._varies(value) else self.print(value)

    def _mask_for(self, dtype: DType) -> DType:
        return self._mask if dtype == BOOL else np.dtype(f"i{dtype.itemsize}")

    def _as_mask(self, comparison: Text, operands: DType) -> Text:
        mask = self._mask_for(operands)
        return self._convert(prefix(f"({self.type(mask)})", comparison), mask, BOOL)

    def _cast(self, operand: Expr, dtype: DType) -> Text:
        text = self.print(operand)
        if dtype == BOOL:
            return self._as_mask(infix("not_equal", text, Text("0", PRIMARY)), operand.dtype)
        if operand.dtype != BOOL:
            return self._convert(text, operand.dtype, dtype)
        one, zero = (self._helper("splat", dtype, spelling.literal(k, dtype)) for k in (1, 0))
        return self._helper("where", dtype, self._convert(text, BOOL, self._mask_for(dtype)), one, zero)

    def _register(self, access: Expr) -> str:
        return self._scalars.name(access.buffer) + "".join(f"[{self._scalars.size(e).code}]" for e in access.index[:-1])

    def _memory(self, verb: str, access: Expr, *value: Text) -> Text:
        stride = access.offset.slope(self._loop.var)
        assert stride is not None, "a vector access must move evenly"
        address = self._scalars.address(access, self._loop.var)
        dtype = _BYTE if access.dtype == BOOL else access.dtype
        if not access.buffer.encoding.aligned:
            return call(f"pj_{verb}_unaligned", self.type(dtype), address, self._byte_step(access), *value, self._count)
        if stride != 1:
            step = self._scalars.size(stride, access.args)
            return self._helper(f"{verb}_strided", dtype, address, step, *value, self._count)
        if self._partial:
            return self._helper(f"{verb}_first", dtype, address, *value, self._count)
        return self._helper(verb, dtype, address, *value)

    def _byte_step(self, access: Expr) -> Text:
        stride = access.offset.slope(self._loop.var)
        assert stride is not None, "a vector access must move evenly"
        return self._scalars.size(stride * access.buffer.encoding.unit(access.dtype.itemsize), access.args)

    def _load(self, access: Expr) -> Text:
        buffer = access.buffer
        if buffer.role == "vector" and self._loop.var not in access.index[-1].symbols:
            return self._helper("column", access.dtype, self._scalars.name(buffer), self._scalars.size(access.index[1]))
        if not _is_in_memory(access):
            return Text(self._register(access), PRIMARY)
        return self._compared_with_zero("not_equal", access) if access.dtype == BOOL else self._memory("load", access)

    def _compared_with_zero(self, comparison: str, boolean: Expr) -> Text:
        widened = self._convert(self._memory("load", boolean), _BYTE, BOOL)
        return self._as_mask(infix(comparison, widened, Text("0", PRIMARY)), BOOL)

    def statement(self, assign: Assign) -> str | None:
        """None for an assignment to a variable that is the same in every lane."""
        target, value, buffer = assign.target, assign.value, assign.target.buffer
        if buffer.is_variable and buffer not in self.varying:
            return None
        if buffer.role == "vector" and assign.combine:
            return self._update(assign)
        if masked.is_masked(assign):
            return self._masked_store(target, *value.args[:2])
        if value.dtype != target.dtype and target.stride(self._loop.var) == 1:
            address = self._scalars.address(target, self._loop.var)
            return f"{self._helper('accumulate', value.dtype, address, self.print(value), self._count).code};"
        text = self.print(
            expr.call(assign.combine, target, expr.cast(value, target.dtype)) if assign.combine else value
        )
        if buffer.is_variable and not assign.combine and self._is_plain_load(value):
            text = self._helper("in_register", value.dtype, text)
        if buffer.is_variable or buffer.role == "vector":
            return f"{self._register(target)} = {text.code};"
        return f"{self._memory('store', target, self._as_stored(text, target.dtype)).code};"

    def _is_plain_load(self, value: Expr) -> bool:
        """Whether it is a whole vector of floats, which an instruction could take straight from memory."""
        is_whole = value.op == "load" and _is_in_memory(value) and not self._partial
        return is_whole and value.dtype.kind == "f" and value.stride(self._loop.var) == 1

    def _as_stored(self, text: Text, dtype: DType) -> Text:
        if dtype == BOOL and self.type(BOOL) == "i64x4":
            return self._helper("flags", BOOL, text)
        return self._convert(prefix("-", text), BOOL, _BYTE) if dtype == BOOL else text

    def _masked_store(self, target: Expr, mask: Expr, value: Expr) -> str:
        chosen = self._convert(self.print(mask), BOOL, np.dtype(f"i{target.dtype.itemsize}"))
        address, step = self._scalars.address(target, self._loop.var), self._byte_step(target)
        lanes = self._as_stored(self.print(value), target.dtype)
        return f"{call('pj_store_masked', chosen, address, step, lanes, self._count).code};"

    def _update(self, assign: Assign) -> str:
        """Of a vector of accumulators, which idle lanes leave as it is."""
        dtype, combine = assign.target.dtype, assign.combine
        name, value = self._register(assign.target), self.print(assign.value)
        if self._partial:
            neutral = functions.neutral(combine, dtype)
            idle = spelling.literal(-int(neutral), INT64) if dtype == BOOL else spelling.literal(neutral, dtype)
            value = self._helper("keep_first", dtype, value, self._count, idle)
        if combine in INFIX:
            return f"{name} {INFIX[combine][0]}= {value.code};"
        return f"{name} = {self._helper(HELPERS[combine], dtype, name, value).code};"


def _is_plain_limit(value: Expr) -> bool:
    """Whether it is a constant that is no NaN, and no zero, which would tie with the zero of the other sign."""
    return value.op == "const" and abs(value.value) > 0
