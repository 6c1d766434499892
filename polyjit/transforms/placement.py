"""Turns an index map round: where each element of a view lies in its base, as views and padding that can fuse."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from polyjit.ir import sizes
from polyjit.ir.graph import Node
from polyjit.ir.sizes import AXES, ONE, OPERANDS, ZERO, Compound, Shape, Size, Symbol, size
from polyjit.transforms.builder import Builder, Normal

MAX_DIGITS = 5


@dataclass(frozen=True)
class _Digit:
    """A position along an axis of the base is written in digits, each of which one axis of the view runs through."""

    axis: int | None  # of the view; None if the digit stays at `offset`
    length: Size
    backwards: bool
    step: Size
    offset: Size = ZERO
    radix: Size = ZERO

    @property
    def is_covered(self) -> bool:
        return sizes.nonnegative(-self.offset) and sizes.nonnegative(self.offset + self.length - self.radix)


@dataclass(frozen=True)
class _Run:
    """Neighbouring axes of the base that a reshape has joined, as one."""

    axes: tuple[int, ...]
    extent: Size
    position: Size


@dataclass(frozen=True)
class Placement:
    shape: Shape  # of the base
    repeats: bool  # the view has an axis along which it does not move
    _digits: list[_Digit]
    _index: Shape  # the digits of a position in the base

    @property
    def covers(self) -> bool:
        """Whether the view reaches every element."""
        return all(digit.is_covered for digit in self._digits)

    def spread(self, build: Builder, value: Node) -> Node:
        """At each element of the base, the sum of `value` over the places where the view shows it."""
        moving = [k for k, digit in enumerate(self._digits) if digit.axis is not None]
        node = build.sum(value, [digit.axis for digit in self._digits if digit.axis is not None])
        node = build.view(node, (size(AXES[k]) for k in moving), (digit.length for digit in self._digits))
        for k, digit in enumerate(self._digits):
            node = build.pad(build.flip(node, k) if digit.backwards else node, k, digit.offset, digit.radix)
        return build.view(node, self._index, self.shape)


def placement(index: Shape, view_shape: Shape, base_shape: Shape, normal: Normal) -> Placement | None:
    """None where only a scatter will do: for indices from data, and for diagonals and overlapping windows."""
    if not sizes.symbols_of(index).isdisjoint(OPERANDS):
        return None
    lengths, shape = tuple(map(normal, view_shape)), tuple(map(normal, base_shape))
    points = [Symbol("i", 0, length - 1) for length in lengths]
    at = [ZERO if length == 1 else size(point) for point, length in zip(points, lengths, strict=True)]
    digits: list[_Digit] = []
    result: list[Size] = []
    for run in _runs(sizes.apply_map(tuple(map(normal, index)), at), shape, frozenset(points)):
        found = _digits(run, points, lengths)
        if found is None:
            return None
        strides = sizes.contiguous_strides(tuple(shape[axis] for axis in run.axes))
        rest = sum((stride * AXES[axis] for stride, axis in zip(strides, run.axes, strict=True)), ZERO)
        inner: list[Size] = []
        for digit in reversed(found[1:]):
            rest, inner = rest // digit.radix, [rest % digit.radix, *inner]
        digits += found
        result += [rest, *inner]
    used = [digit.axis for digit in digits if digit.axis is not None]
    if len(set(used)) < len(used):
        return None
    repeats = any(length != 1 for axis, length in enumerate(lengths) if axis not in used)
    return Placement(shape, repeats, digits, tuple(result))


def _runs(index: Shape, shape: Shape, points: frozenset[Symbol]) -> list[_Run]:
    """Join axes wherever that undoes a division: `(k // m, k % m)` is plain `k`."""

    def divisions(*entries: Size) -> set[Compound]:
        return {atom for entry in entries for atom in entry.compounds() if not points.isdisjoint(atom.symbols)}

    runs: list[_Run] = []
    for axis, (entry, extent) in enumerate(zip(index, shape, strict=True)):
        if runs and divisions(runs[-1].position):
            last = runs[-1]
            remainders = (atom for atom in divisions(entry).intersection(entry.atoms) if atom.kind == "mod")
            spelt_out = entry.substitute(
                {atom: atom.left - atom.left // atom.right * atom.right for atom in remainders}
            )
            joined = last.position * extent + spelt_out
            if extent == 1 or len(divisions(joined)) < len(divisions(last.position, entry)):
                runs[-1] = _Run((*last.axes, axis), last.extent * extent, joined)
                continue
        runs.append(_Run((axis,), extent, entry))
    return runs


def _digits(run: _Run, points: list[Symbol], lengths: Shape) -> list[_Digit] | None:
    """The digits of a linear position, most significant first."""
    digits, start = [], run.position
    for axis, point in enumerate(points):
        if point in run.position.symbols:
            slope = run.position.slope(point)
            if slope is None or not slope.symbols.isdisjoint(points):
                return None
            backwards = not sizes.nonnegative(slope)
            step = -slope if backwards else slope
            # A step that could be zero must then leave the base empty.
            if not sizes.nonnegative(step) or not (step.constant or run.extent % step == 0):
                return None
            digits.append(_Digit(axis, lengths[axis], backwards, step))
            start = start.substitute({point: lengths[axis] - 1 if backwards else ZERO})
    if all(digit.step != 1 for digit in digits):
        digits.append(_Digit(None, ONE, False, ONE))
    if len(digits) > MAX_DIGITS:
        return None
    return next((fit for order in itertools.permutations(digits) for fit in _fitted(order, start, run.extent)), None)


def _fitted(digits: tuple[_Digit, ...], start: Size, extent: Size) -> Iterator[list[_Digit]]:
    """The digits with their offsets and radices, if in this order none ever carries into the one before."""
    first, *others = digits
    if not others:
        if first.step == 1:
            yield [replace(first, offset=start, radix=extent)]
        return
    if first.step % others[0].step != 0:
        return
    radix = extent // first.step if extent % first.step == 0 else sizes.ceil_div(extent, first.step)
    whole_steps = _evident_quotient(start, first.step)
    for offset, rest in ((whole_steps, start - whole_steps * first.step), (start // first.step, start % first.step)):
        for inner in _fitted(tuple(others), rest, first.step):
            top = inner[0]
            if sizes.nonnegative(top.offset) and sizes.nonnegative(top.radix - top.offset - top.length):
                yield [replace(first, offset=offset, radix=radix), *inner]


def _evident_quotient(value: Size, step: Size) -> Size:
    """Term by term, so that `5 * q + n` holds two steps of `2 * q`, whatever `q` and `n` are."""
    scale, quotient = step.terms[0][1], ZERO
    for monomial, factor in value.terms:
        unit = Size({monomial: scale})
        if unit % step == 0:
            quotient += unit // step * (factor // scale)
    return quotient
