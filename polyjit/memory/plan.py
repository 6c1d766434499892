"""Gives every temporary its memory, reusing what earlier ones no longer need.

A temporary holds a slot from its declaration to its last reference. The slots lie end to end in one block of the
arena, whose size is known on entry. A threaded loop has slots of its own, in a frame for each thread. A temporary
whose size comes from data gets a block of the arena to itself, once that size is known. So does a growable buffer,
and a temporary that may be far larger than any that the call goes on to use: one that grows with the index of a loop
which may end long before its stop, or that is larger than the arguments and lies in a branch on data.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from polyjit.ir import abi, expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Shape, Size, Symbol, size
from polyjit.ir.tree import (
    THREADS,
    Block,
    Check,
    Declare,
    For,
    Grow,
    If,
    Kernel,
    Let,
    Part,
    Procedure,
    Repeat,
    Reserved,
)

TOO_LARGE = abi.constant("PJ_TOO_LARGE")
ALIGNMENT = abi.constant("PJ_ALIGNMENT")
STACK_BYTES = 1024  # the most that one temporary takes of the stack


@dataclass(frozen=True)
class _Extent:
    """Where a slot lies in its frame."""

    end: Symbol
    start: Size
    temporaries: tuple[Shape, ...]
    renamed: Mapping[Symbol, Size] = field(default_factory=dict)  # in a repeat, what stands for the first's sizes

    def end_for(self, values: Mapping[Symbol, int]) -> int:
        if self.renamed:
            known = ((old, new) for old, new in self.renamed.items() if all(s in values for s in new.symbols))
            values = {**values, **{old: new.evaluate(values) for old, new in known}}
        largest = max(math.prod(max(factor.evaluate(values), 0) for factor in held) for held in self.temporaries)
        return self.start.evaluate(values) + largest + -largest % ALIGNMENT


@dataclass(eq=False)
class _First:
    """The layout of the first of some repeated kernels."""

    parameters: tuple[Symbol | Buffer, ...]
    lets: list[Let]
    layout: list[_Extent]
    copies: dict[Shape, tuple[Symbol, ...]] = field(default_factory=dict)  # the ends, by `sizes`

    @cached_property
    def sizes(self) -> frozenset[Symbol]:
        return frozenset().union(*(let.value.symbols for let in self.lets))


@dataclass(frozen=True, eq=False)
class Plan:
    procedure: Procedure
    output_blocks: Mapping[int, int]  # the outputs that are left in a block of the arena, as their size comes from data
    _layout: tuple[_Extent, ...]
    _total: Size

    def scratch_bytes(self, values: Mapping[Symbol, int]) -> int:
        """For these sizes and this value of `THREADS`, without the temporaries whose size comes from data."""
        known = dict(values)
        for extent in self._layout:
            known[extent.end] = extent.end_for(known)
        return self._total.evaluate(known)


@dataclass(eq=False)
class _Slot:
    offset: Symbol
    temporaries: list[Shape] = field(default_factory=list)  # the factors of each one's bytes

    def fits(self, factors: Shape) -> bool:
        symbols = sizes.symbols_of(factors)
        alike = (held for held in self.temporaries if symbols <= sizes.symbols_of(held))
        return any(sizes.nonnegative(sizes.product(held) - sizes.product(factors)) for held in alike)


@dataclass(eq=False)
class _Frame:
    """Slots that lie end to end."""

    memory: Buffer
    slots: list[_Slot] = field(default_factory=list)
    free: list[_Slot] = field(default_factory=list)
    stack: int = 0
    is_outermost: bool = False  # the others serve threads and repeated kernels, which may have no block of their own

    def acquire(self, factors: Shape) -> _Slot:
        # A free slot that is too small grows, which never takes more than a new one would.
        slot = next((slot for slot in self.free if slot.fits(factors)), None) or self._closest(factors)
        if slot is None:
            self.slots.append(slot := _Slot(Symbol(f"slot{len(self.slots)}", 0)))
        else:
            self.free.remove(slot)
        if not slot.fits(factors):
            slot.temporaries.append(factors)
        return slot

    def borrow(self, factors: Shape) -> _Slot:
        """For the length of one statement, which takes nothing else from this frame."""
        self.free.append(slot := self.acquire(factors))
        return slot

    def _closest(self, factors: Shape) -> _Slot | None:
        def rank(shape: Shape) -> int:
            return sum(factor.constant is None for factor in shape)

        return min(self.free, key=lambda slot: abs(max(map(rank, slot.temporaries)) - rank(factors)), default=None)


def plan(procedure: Procedure) -> Plan:
    planner = _Planner(procedure)
    frame = _Frame(_raw_memory("scratch"), is_outermost=True)
    body = planner.block(procedure.body, frame)
    total = planner.close(frame, "scratch_bytes")
    setup: Block = (*planner.lets, Declare(frame.memory, Reserved(0, expr.integer(total)))) if frame.slots else ()
    planned = replace(procedure, body=(*setup, *body))
    return Plan(planned, planner.output_blocks, tuple(planner.layout), total + frame.stack + planner.thread_stacks)


class _Planner:
    def __init__(self, procedure: Procedure) -> None:
        self.lets: list[Let] = []
        self.layout: list[_Extent] = []
        self.output_blocks: dict[int, int] = {}
        self.thread_stacks = ZERO
        self._outputs = procedure.outputs
        self._unknown = tree.defined_symbols(procedure.body)
        self._firsts: dict[Hashable, _First] = {}
        self._blocks: dict[Buffer, int] = {}  # of the arrays that are alive
        # The counters of the loops that may end early, by a jump or by an error.
        self._early = frozenset(loop.var for loop in tree.loops(procedure.body) if tree.breaks(loop.body))
        self._failing = frozenset(loop.var for loop in tree.loops(procedure.body) if tree.holds(loop.body, Check))
        branches = (part for part in tree.walk(procedure.body) if isinstance(part, If) and expr.loads(part.condition))
        self._conditional = {part.buffer for part in tree.walk(branches) if isinstance(part, Declare)}
        self._given = [sizes.product(buffer.shape) for buffer in procedure.inputs]

    def _bound(self, value: Size) -> Size | None:
        return tree.room_for(value, self._unknown)

    def block(self, block: Block, frame: _Frame) -> Block:
        used = [tree.used_buffers([statement]) for statement in block]
        references = Counter(buffer for buffers in used for buffer in buffers)
        held: dict[Buffer, _Slot | int] = {}
        result = []
        for statement, buffers in zip(block, used, strict=True):
            if isinstance(statement, Declare):
                statement = self._declare(statement, frame, held)
            elif isinstance(statement, Grow):
                statement = replace(statement, block=self._blocks[statement.start.buffer])
            elif isinstance(statement, For) and statement.mode == "threads":
                statement = self._threads(statement, frame)
            elif isinstance(statement, Kernel) and statement.repeat:
                *before, statement = self._repeat(statement, statement.repeat, frame)
                result += before
            else:
                statement = tree.map_blocks(statement, lambda inner: self.block(inner, frame))
            result.append(statement)
            references.subtract(buffers)
            for buffer in [buffer for buffer in held if not references[buffer]]:
                home = held.pop(buffer)
                if isinstance(home, _Slot):
                    frame.free.append(home)
                else:
                    del self._blocks[buffer]
        return tuple(result)

    def _declare(self, declare: Declare, frame: _Frame, held: dict[Buffer, _Slot | int]) -> Declare:
        buffer = declare.buffer
        if buffer.is_variable or buffer.role == "vector":
            return declare
        if (count := buffer.bytes.constant) is not None and count <= STACK_BYTES and buffer.role != "output":
            frame.stack += count
            return declare
        factors = [bound for bound in map(self._bound, buffer.shape) if bound is not None]
        is_bounded = len(factors) == len(buffer.shape) and not (frame.is_outermost and self._is_generous(buffer))
        if is_bounded and buffer.role not in ("output", "growable"):
            held[buffer] = slot = frame.acquire((*factors, size(buffer.dtype.itemsize)))
            return Declare(buffer, _part(frame, slot, ZERO))
        taken = set(self._blocks.values())
        block = self._blocks[buffer] = next(number for number in itertools.count(1) if number not in taken)
        if buffer.role == "output":
            self.output_blocks[self._outputs.index(buffer)] = block
        else:
            held[buffer] = block
        factors = [ZERO] if buffer.role == "growable" else [*buffer.shape, size(buffer.dtype.itemsize)]
        return Declare(buffer, Reserved(block, _bytes(tuple(factors))))

    def _is_generous(self, buffer: Buffer) -> bool:
        """Whether its bound is that of an iteration or a branch which the call may never reach."""
        if self._grows_with(buffer, self._early):
            return True
        if buffer not in self._conditional and not self._grows_with(buffer, self._failing):
            return False
        elements = sizes.product([self._bound(extent) or ZERO for extent in buffer.shape])
        return elements.constant is None and not any(sizes.nonnegative(given - elements) for given in self._given)

    def _grows_with(self, buffer: Buffer, counters: frozenset[Symbol]) -> bool:
        bounds = (tree.room_for(extent, self._unknown - counters) for extent in buffer.shape)
        return any(bound is not None and not bound.symbols.isdisjoint(counters) for bound in bounds)

    def _threads(self, loop: For, outer: _Frame) -> For:
        frame = _Frame(_raw_memory("own"))
        body = self.block(loop.body, frame)
        homes = (statement.memory for statement in tree.walk(body) if isinstance(statement, Declare))
        assert not any(isinstance(home, Reserved) for home in homes), "threads would share a block of the arena"
        workers = sizes.minimum(THREADS, self._bound(loop.stop) or THREADS)
        self.thread_stacks += workers * frame.stack
        if frame.slots:
            each = self.close(frame, "own_bytes")
            slot = outer.borrow((workers, each))
            worker = Symbol("thread", 0)
            own = Declare(frame.memory, _part(outer, slot, each * worker))
            body = (Let(worker, expr.runtime("thread", loop.stop)), own, *body)
        return replace(loop, body=body)

    def _repeat(self, kernel: Kernel, repeat: Repeat, outer: _Frame) -> Block:
        """Each repeat gets one slot, with a copy of the first one's layout inside it."""
        memory = _raw_memory("work")
        if repeat.parameters is None:
            ends = self._copy_layout(repeat)
        else:
            frame, start = _Frame(memory), len(self.lets)
            self._forget_copies(kernel)
            kernel = replace(kernel, body=self.block(kernel.body, frame))
            self._forget_copies(kernel)
            self.close(frame, "work_bytes")
            outer.stack += frame.stack
            self._firsts[repeat.form] = _First(repeat.parameters, self.lets[start:], self.layout[start:])
            own = tuple(let.symbol for let in self.lets[start:])
            del self.lets[start:], self.layout[start:]  # they are in terms of its parameters
            ends = self._copy_layout(repeat)
            repeat = replace(repeat, parameters=(*repeat.parameters, memory, *own))
        if not ends:
            return (kernel,)
        slot = outer.borrow((size(ends[-1]),))
        kernel = replace(kernel, repeat=replace(repeat, arguments=(*repeat.arguments, memory, *map(size, ends))))
        return Declare(memory, _part(outer, slot, ZERO)), kernel

    def _forget_copies(self, kernel: Kernel) -> None:
        """The layout of a layer is copied as a whole, so it shares nothing with what is outside."""
        for first in self._firsts.values() if kernel.is_layer else ():
            first.copies.clear()

    def _copy_layout(self, repeat: Repeat) -> tuple[Symbol, ...]:
        """Where the slots of a repeat end. Repeats whose temporaries have the same sizes share that."""
        first = self._firsts[repeat.form]
        pairs = zip(first.parameters, repeat.arguments, strict=True)
        renamed = {old: new for old, new in pairs if isinstance(old, Symbol) and isinstance(new, Size)}
        key = tuple(new for old, new in renamed.items() if old in first.sizes)
        if key not in first.copies:
            ends = {let.symbol: Symbol(let.symbol.name, 0) for let in first.lets}
            renamed |= {old: size(new) for old, new in ends.items()}
            substitute = expr.substituter(renamed)
            self.lets += [Let(ends[let.symbol], substitute(let.value)) for let in first.lets]
            for extent in first.layout:  # in a layer, that may be a copy already
                through = {old: new.substitute(renamed) for old, new in extent.renamed.items()}
                self.layout.append(replace(extent, end=ends[extent.end], renamed=renamed | through))
            first.copies[key] = tuple(ends.values())
        return first.copies[key]

    def close(self, frame: _Frame, name: str) -> Size:
        """Lay the slots out, and give the frame's size."""
        ends = [*(slot.offset for slot in frame.slots[1:]), Symbol(name, 0)]
        start = ZERO
        for slot, end in zip(frame.slots, ends, strict=False):
            count = reduce(lambda a, b: expr.call("maximum", a, b), map(_bytes, slot.temporaries))
            self.lets.append(Let(end, expr.runtime("after", start, count)))
            self.layout.append(_Extent(end, start, tuple(slot.temporaries)))
            start = size(end)
        return start


def _raw_memory(name: str) -> Buffer:
    return Buffer(name, np.dtype(np.uint8), (ZERO,), "bytes")


def _part(frame: _Frame, slot: _Slot, extra: Size) -> Part:
    number = frame.slots.index(slot)
    return Part(expr.load(frame.memory, ((size(slot.offset) if number else ZERO) + extra,)), number)


def _bytes(factors: Shape) -> Expr:
    """Their product, which in C stops at a size that no allocation can meet, and does not wrap."""
    constant = sizes.minimum(sizes.product(factor for factor in factors if factor.constant is not None), TOO_LARGE)
    varying = [factor for factor in factors if factor.constant is None]
    first = varying.pop(0) if constant == 1 and len(varying) > 1 else constant
    return reduce(lambda count, factor: expr.runtime("times", count, factor), varying, expr.integer(first))
