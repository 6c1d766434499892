"""The caller's arrays and numbers, as inputs of the graph."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.lib.array_utils import byte_bounds

from polyjit.capture.state import Choices, Overlap, Restart
from polyjit.capture.values import maps
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import DType
from polyjit.ir.encoding import PLAIN, Encoding
from polyjit.ir.graph import Node, Op
from polyjit.ir.interface import Apply, ArrayArgument, Constant, ScalarArgument, Source, Term
from polyjit.ir.machine import current_machine
from polyjit.ir.sizes import AXES, ONE, Compound, Shape, Size, size
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.scalars import Known
from polyjit.ops.core.tracer import Storage, facts, tracer


@dataclass(eq=False)
class _Admitted:
    real: np.ndarray
    source: Term
    array: Array
    argument: ArrayArgument


class Arrays:
    def __init__(self, choices: Choices) -> None:
        self.inputs: list[Node] = []
        self.scalars: list[ScalarArgument] = []
        self.unchanging: dict[Node, Term] = {}  # the inputs that nothing can write: numbers, and converted vectors
        self._admitted: list[_Admitted] = []
        self._choices = choices

    def _input(
        self, op: Op, name: str, dtype: DType, shape: Shape = (), strides: Shape = (), encoding: Encoding = PLAIN
    ) -> Node:
        node = tracer().node(op, (), dtype, shape, index=strides, encoding=encoding)
        node.origin.name = name
        self.inputs.append(node)
        return node

    def scalar(self, dtype: DType, source: Term, name: str) -> Array:
        self.scalars.append(ScalarArgument(source, len(self.inputs)))
        self.unchanging[node := self._input("scalar", name, dtype)] = source
        return from_node(node)

    def converted(self, entry: Known, name: str, length: Size) -> Array:
        """A vector that each call makes anew from something that is no array. Nothing may write to it."""
        tracer().guard("type", entry.term, np.ndarray)  # so that an error in making it counts as a miss
        dtype = entry.value.dtype
        argument = ArrayArgument(entry.term, dtype, (0,), (ONE,), written=False, input=len(self.inputs), flat=False)
        self.unchanging[node := self._input("input", name, dtype, (length,), (ONE,))] = entry.term
        storage = tracer().storage(node, external=True)
        array = Array(storage, sizes.identity_map(1), (length,), (ONE,), writeable=False)
        self._admitted.append(_Admitted(entry.value, entry.term, array, argument))
        return array

    def array(self, real: np.ndarray, source: Source | Constant) -> Array:
        name, dtype, order = variable_name(source), real.dtype.newbyteorder("="), _memory_order(real)
        encoding = _encoding(real, source)
        shape = self._shape(real, source, order)
        strides = _strides(real, source, name, order, encoding.unit(real.itemsize))
        tiny = real.ndim > 1 and shape[order[-1]].constant
        if tiny and real.strides[order[-2]] == real.strides[order[-1]] * real.shape[order[-1]]:
            facts().specialise(strides[order[-2]])  # rows of a tiny axis lie side by side
        in_order = tuple(strides[axis] for axis in order)
        overlap = next((o for o in self._choices.overlaps if len(self._admitted) in o.members), None)
        first = self._admitted[overlap.members[0]] if overlap and overlap.members[0] < len(self._admitted) else None
        flat = overlap is not None and not overlap.identical

        index = tuple(size(AXES[axis]) for axis in order)
        if first is not None:
            position, storage = first.argument.input, first.array.storage
        else:
            layout = ((ONE,), (ONE,)) if flat else (tuple(shape[axis] for axis in order), in_order)
            position = len(self.inputs)
            storage = tracer().storage(self._input("input", name, dtype, *layout, encoding), external=True)
            storage.swapped, storage.unaligned = encoding.swapped, not encoding.aligned
        if flat:
            index = (sum(map(operator.mul, sizes.identity_map(real.ndim), strides), _offset(real, source, first)),)
        elif first is not None:
            shape = tuple(
                have if facts().equal(have, want) else want for have, want in zip(first.array.sizes, shape, strict=True)
            )
        steps = _in_elements(strides, real, order) if encoding.in_bytes else strides
        array = Array(storage, index, shape, steps, base=source, writeable=real.flags.writeable)
        argument = ArrayArgument(
            source, dtype, order, in_order, written=False, input=position, flat=flat, encoding=encoding
        )
        self._admitted.append(_Admitted(real, source, array, argument))
        return array

    def _shape(self, real: np.ndarray, source: Source | Constant, order: tuple[int, ...]) -> Shape:
        names = ["b"] * (real.ndim - 2) + ["n", "m"][: real.ndim]
        shape = [
            facts().define(names[axis], n, source.attribute("shape").item(axis), lower=0, typical=n + 16)
            for axis, n in enumerate(real.shape)
        ]
        # An axis of length one gets no loop, so the one before it is then the last.
        for k in reversed(range(1, real.ndim if tracer().tiny_axes else 0)):
            rows = sizes.product(shape[axis] for axis in order[:k])
            shape[order[k]] = _last_axis(shape[order[k]], rows, real.itemsize, source.label)
            if shape[order[k]] != 1:
                break
        return tuple(shape)

    def identical(self, a: Array, b: Array) -> bool | None:
        """`a is b`, if each stands for an array just as the caller has it."""
        first, second = (next((known for known in self._admitted if known.array is x), None) for x in (a, b))
        if first is None or second is None:
            return None
        tracer().guard("is", Apply(operator.is_, (first.source, second.source)), first.real is second.real)
        return first.real is second.real

    def written(self) -> list[Known]:
        """The caller's arrays that the program has written."""
        return [Known(one.real, one.source) for one in self._admitted if one.array.storage.written]

    def guard_read_only(self) -> None:
        """A variant is otherwise free to serve a writeable array in the place of a read-only one."""
        for admitted in self._admitted:
            if not admitted.real.flags.writeable:
                tracer().guard("is", Apply(_is_writeable, (admitted.source,)), False)

    def finish(self) -> tuple[tuple[ArrayArgument, ...], tuple[Node, ...]]:
        """The arguments, and the last version of each input that is written."""
        written = tuple(admitted.array.storage.written for admitted in self._admitted)
        overlaps = find_overlaps(written, *(admitted.real for admitted in self._admitted))
        self._check_maps(written)
        if overlaps != self._choices.overlaps:
            if any(len({self._admitted[k].real.dtype for k in o.members}) > 1 for o in overlaps):
                self._guard_overlaps(written, overlaps)
                raise Unsupported("arguments of different dtypes overlap, and one of them is written")
            self._choices.overlaps = overlaps
            raise Restart
        if overlaps:
            self._guard_overlaps(written, overlaps)
        if any(not self._admitted[k].argument.encoding.aligned for o in overlaps if not o.identical for k in o.members):
            raise Unsupported("an unaligned array overlaps part of an argument that is written; pass a copy of one")
        arguments = []
        for admitted, is_written in zip(self._admitted, written, strict=True):
            # Through a read-only view of memory that is written, nothing was: capture would have raised.
            arguments.append(replace(admitted.argument, written=is_written and admitted.array.writeable))
        storages: list[Storage] = list(dict.fromkeys(admitted.array.storage for admitted in self._admitted))
        return tuple(arguments), tuple(tracer().unread_version(storage) for storage in storages if storage.written)

    def _check_maps(self, written: tuple[bool, ...]) -> None:
        """Only a variant for written maps pays for comparing files."""
        if len(written) < 2:
            return
        targets = list(itertools.compress(self._admitted, written))
        if not any(maps.is_mapped(target.real) for target in targets):
            for target in targets:
                tracer().guard("is", Apply(maps.is_mapped, (target.source,)), False)
            return
        aliased = maps.alias(written, *(admitted.real for admitted in self._admitted))
        terms = (admitted.source for admitted in self._admitted)
        tracer().guard("is", Apply(maps.alias, (Constant(written), *terms)), aliased)
        if aliased:
            raise Unsupported(
                "two arguments are maps of the same part of a file, and one is written; pass views of a single map"
            )

    def _guard_overlaps(self, written: tuple[bool, ...], overlaps: list[Overlap]) -> None:
        """The compiled code checks only that separate inputs are apart."""
        terms = (admitted.source for admitted in self._admitted)
        tracer().guard("equals", Apply(find_overlaps, (Constant(written), *terms)), overlaps)


def variable_name(source: Source | Constant) -> str:
    if source.label.isidentifier() or isinstance(source, Constant) or not isinstance(source.parent, Source | Constant):
        return source.label
    return source.key if isinstance(source.key, str) else f"{variable_name(source.parent)}{source.key}"


def _is_writeable(array: np.ndarray) -> bool:
    return array.flags.writeable


def _last_axis(length: Size, rows: Size, itemsize: int, name: str) -> Size:
    """Tells the back end of rows that are too short for vectors, or too few for threads. One guard rules out all."""
    machine = current_machine()
    most = min(machine.short_row, machine.short_row_bytes // itemsize)
    tiny = (machine.tiny_axis - length, length - 1, rows - machine.tiny_rows)
    short = (most - length, length - machine.tiny_axis - 1, rows - machine.many_short_rows)
    long = (length - machine.long_axis, machine.few_long_rows - rows)
    claim = _as_written("max", [_as_written("min", claims) for claims in (tiny, short, long)])
    holds = facts().value(claim) >= 0
    in_words = f"{name} {'has' if holds else 'does not have'} many very short rows or a few very long ones"
    tracer().guard("nonnegative", claim if holds else -claim - 1, in_words)
    if not holds:
        return length
    if facts().at_least(machine.tiny_axis, length):
        return size(facts().specialise(length))
    if facts().at_least(most, length):
        return facts().bounded("m", length, machine.tiny_axis + 1, most)
    return facts().bounded("m", length, machine.long_axis, None)


def _as_written(kind: Literal["min", "max"], sides: Sequence[Size]) -> Size:
    """Of new symbols nothing can be proved, and trying would take most of the time that admitting an array does."""
    return functools.reduce(lambda a, b: size(Compound(kind, *sorted((a, b), key=lambda side: side.key))), sides)


def _encoding(real: np.ndarray, source: Term) -> Encoding:
    """The guard on its dtype covers the byte order, and the compiled code tests for alignment itself."""
    in_bytes = any(odd := _odd_axes(real))
    aligned = real.flags.aligned and not in_bytes
    if not aligned:
        tracer().guard("equals", Apply(_odd_axes, (source,)), odd)
    return Encoding(not real.dtype.isnative, aligned, in_bytes)


def _odd_axes(array: np.ndarray) -> tuple[bool, ...]:
    """Which of them have a stride that is no whole number of elements, as a field of packed records does."""
    return tuple(n > 1 and stride % array.itemsize != 0 for stride, n in zip(array.strides, array.shape, strict=True))


def _in_elements(strides: Shape, real: np.ndarray, order: tuple[int, ...]) -> Shape:
    """Capture only compares strides, to tell what is contiguous. From the innermost odd axis out, bytes do for that."""
    odd = _odd_axes(real)
    inner = set(itertools.takewhile(lambda axis: not odd[axis], reversed(order)))
    return tuple(stride // real.itemsize if axis in inner else stride for axis, stride in enumerate(strides))


def _memory_order(real: np.ndarray) -> tuple[int, ...]:
    """Axes by falling stride. Those that go nowhere stay in place. `pj_in_order` is the test that goes with it."""
    moving = [axis for axis in range(real.ndim) if real.size and real.shape[axis] > 1 and real.strides[axis]]
    by_stride = iter(sorted(moving, key=lambda axis: -abs(real.strides[axis])))
    return tuple(next(by_stride) if axis in moving else axis for axis in range(real.ndim))


def _strides(real: np.ndarray, term: Term, name: str, order: tuple[int, ...], unit: int) -> Shape:
    """In units of this many bytes."""
    typical = real.itemsize // unit
    strides = [size(typical)] * real.ndim
    for axis in reversed(order):
        stride = real.strides[axis]
        if axis != order[-1] or not (stride == real.itemsize or real.shape[axis] == 1 or real.size == 0):
            value = Apply(_stride, (term, Constant(axis), Constant(unit)))
            strides[axis] = facts().define(f"{name}_s{axis}", stride // unit, value, typical=typical)
        typical *= real.shape[axis] + 16
    return tuple(strides)


def _stride(array: np.ndarray, axis: int, unit: int) -> int:
    return array.strides[axis] // unit


def _offset(real: np.ndarray, term: Term, first: _Admitted | None) -> sizes.Size:
    if first is None:
        return sizes.ZERO
    return facts().define("offset", _distance(first.real, real), Apply(_distance, (first.argument.source, term)))


def _distance(start: np.ndarray, array: np.ndarray) -> int:
    return int(array.ctypes.data - start.ctypes.data) // array.itemsize


def find_overlaps(written: tuple[bool, ...], *arrays: np.ndarray) -> list[Overlap]:
    """The groups of arrays that may see each other's writes, by the same tests as `pj_overlap` and `pj_repeats`."""
    bounds = {k: byte_bounds(array) for k, array in enumerate(arrays) if array.size and any(written)}
    groups = {k: frozenset([k]) for k in bounds}
    for a, b in itertools.combinations(bounds, 2):
        if bounds[a][0] < bounds[b][1] and bounds[b][0] < bounds[a][1] and not _interleave(arrays[a], arrays[b]):
            joined = groups[a] | groups[b]
            groups.update(dict.fromkeys(joined, joined))
    overlaps = []
    for members in sorted({tuple(sorted(group)) for group in groups.values() if any(written[k] for k in group)}):
        repeats = any(_repeats(arrays[k]) for k in members)
        if len(members) > 1 or repeats:
            layouts = {(arrays[k].ctypes.data, arrays[k].shape, arrays[k].strides) for k in members}
            overlaps.append(Overlap(members, identical=len(layouts) == 1 and not repeats))
    return overlaps


def _comb(array: np.ndarray) -> tuple[int, int]:
    """Its bytes lie in runs of some width, which start at multiples of a period. That is 0 for a single run."""
    width, period = array.itemsize, 0
    for step, n in sorted((abs(stride), n) for stride, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if step <= width:
            width += step * (n - 1)
        else:
            period = math.gcd(period, step)
    return width, period


def _interleave(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether each lies in the gaps of the other, as two fields of a structured array do."""
    (a_width, a_period), (b_width, b_period) = _comb(a), _comb(b)
    period = math.gcd(a_period, b_period)
    return period > 0 and a_width <= (byte_bounds(b)[0] - byte_bounds(a)[0]) % period <= period - b_width


def _repeats(array: np.ndarray) -> bool:
    """Whether two positions may be one element."""
    span = array.itemsize
    for axis in reversed(_memory_order(array)):
        if array.shape[axis] > 1 and abs(array.strides[axis]) < span:
            return True
        span += abs(array.strides[axis]) * (array.shape[axis] - 1)
    return False
