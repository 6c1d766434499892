"""The facts that the text and the HTML both show."""

from __future__ import annotations

import contextlib
import itertools
import linecache
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from polyjit.building import Variant
from polyjit.ir import sizes, tree, words
from polyjit.ir.expr import Buffer
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Declare, Kernel, Part, Reserved
from polyjit.ir.words import Line
from polyjit.report.steps import Step, steps_of


@dataclass(frozen=True)
class Temporary:
    """An array that has memory of its own for a while."""

    name: str
    kind: str  # its dtype and shape
    home: str  # such as "slot 2"
    amount: str  # of memory, at most
    first: int  # the positions of the steps that use it
    last: int


class Overview:
    def __init__(self, variant: Variant, values: Mapping[Symbol, int]) -> None:
        self.variant, self.values = variant, values
        self.compiled = variant.compiled
        self.procedure = self.compiled.plan.procedure
        assert self.compiled.code.outline
        self._names: Mapping[Hashable, str] = self.compiled.code.outline.names

    @cached_property
    def steps(self) -> list[Step]:
        return steps_of(self.variant.graph, self.compiled)

    @cached_property
    def stored(self) -> dict[Origin | None, Buffer]:
        """Where the kernels put the value of each node that they do not inline."""
        kernels = [step.statement for step in self.steps if isinstance(step.statement, Kernel)]
        return {assign.origin: assign.target.buffer for k in kernels for assign in tree.assignments(k.plain)}

    @cached_property
    def headline(self) -> str:
        executable = self.variant.executable
        parts = [words.count(len(executable.code.kernels), "kernel")]
        parts += [words.count(len(executable.calls), "library call")] * bool(executable.calls)
        scratch = words.memory(self.compiled.plan.scratch_bytes(self.values))
        return f"{', '.join(parts)}, {scratch} of scratch, opt={self.variant.opt}"

    def name(self, thing: Buffer | Symbol) -> str:
        """As in the C."""
        return self._names.get(thing, thing.name)

    def names(self, buffers: Iterable[Buffer]) -> str:
        return words.listed(sorted(map(self.name, buffers)))

    def size(self, value: Size) -> str:
        return sizes.python_text(value, self.name)

    def flow(self, step: Step) -> str:
        reads = step.reads - {buffer for buffer in step.writes if buffer.role != "input"}
        parts = [
            f"{verb} {self.names(buffers)}" for verb, buffers in (("reads", reads), ("writes", step.writes)) if buffers
        ]
        return "; ".join(parts)

    @cached_property
    def temporaries(self) -> list[Temporary]:
        used = [_used(step) for step in self.steps]
        defined = tree.defined_symbols(self.procedure.body)
        found = []
        for declare in tree.distinct(self.procedure.body):
            if isinstance(declare, Declare) and declare.buffer.role in ("temporary", "port"):
                buffer = declare.buffer
                users = [k for k, buffers in enumerate(used) if buffer in buffers]
                if users and not buffer.is_variable:
                    kind, most = self._kind(buffer, defined), self._amount(buffer, defined)
                    found.append(Temporary(self.name(buffer), kind, _home(declare), most, users[0], users[-1]))
        return list(dict.fromkeys(found))

    def _kind(self, buffer: Buffer, defined: frozenset[Symbol]) -> str:
        if any(extent.symbols & defined or any(extent.compounds()) for extent in buffer.shape):
            return str(buffer.dtype)  # the formula for the size of a tile would tell the reader nothing
        return f"{buffer.dtype} ({', '.join(map(self.size, buffer.shape))})"

    def _amount(self, buffer: Buffer, defined: frozenset[Symbol]) -> str:
        total = buffer.dtype.itemsize
        for extent in buffer.shape:
            if (bound := tree.room_for(extent, defined)) is None:
                return "sized by the data"
            total *= max(bound.evaluate(self.values), 0)
        return words.memory(total)


def _used(step: Step) -> frozenset[Buffer]:
    return tree.used_buffers(step.statement.body) if isinstance(step.statement, Kernel) else step.reads | step.writes


def _home(declare: Declare) -> str:
    match declare.memory:
        case Part(start, slot):
            return f"slot {slot}" + " of each thread" * (start.buffer.name != "scratch")
        case Reserved(block):
            return f"block {block}"
    return "the stack"


def source_lines(lines: Iterable[Line]) -> list[tuple[Line, str]]:
    """The text of those that can be found, without the indentation that they share in each file."""
    found = []
    for _, group in itertools.groupby(lines, key=lambda line: line[0]):
        texts = [(line, text) for line in group if (text := _text(line))]
        margin = min((len(text) - len(text.lstrip()) for _, text in texts), default=0)
        found += [(line, text[margin:]) for line, text in texts]
    return found


def _text(line: Line) -> str:
    with contextlib.suppress(ValueError):  # a name that no file can have
        return linecache.getline(*line).rstrip()
    return ""
