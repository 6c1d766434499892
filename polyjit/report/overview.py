"""The facts that the text and the HTML both show."""

from __future__ import annotations

import contextlib
import itertools
import linecache
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property

from polyjit.building import Variant, passes
from polyjit.ir import directives, sizes, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.graph import walk
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import For, Kernel
from polyjit.report.steps import Step, steps_of
from polyjit.text import nouns, words
from polyjit.text.words import Line


class Overview:
    def __init__(self, variant: Variant, values: Mapping[Symbol, int]) -> None:
        self.variant, self.values = variant, dict(values)
        self.compiled = variant.compiled
        self.procedure = self.compiled.plan.procedure
        for kernel in tree.walk(self.procedure.body):  # what a shared kernel's parameters are in its first use
            if isinstance(kernel, Kernel) and kernel.repeat:
                for own, given in zip(kernel.repeat.parameters or (), kernel.repeat.arguments, strict=False):
                    if isinstance(own, Symbol) and isinstance(given, Size) and given.symbols <= self.values.keys():
                        self.values[own] = given.evaluate(self.values)
        assert self.compiled.code.outline
        self._names: dict[Hashable, str] = dict(self.compiled.code.outline.names)
        # The loops are described as they were scheduled, and later passes reshape their arrays.
        for thing, name in self.compiled.code.outline.names.items():
            for form in thing.forms() if isinstance(thing, Buffer) else ():
                self._names.setdefault(form, name)

    @cached_property
    def steps(self) -> list[Step]:
        return steps_of(self.variant.graph, self.compiled)

    @cached_property
    def labels(self) -> dict[For, str]:
        """The name by which a plan can refer to each loop."""
        kernels = (step.statement for step in self.steps if isinstance(step.statement, Kernel))
        return directives.labels([loop for kernel in kernels for loop in tree.loops(kernel.plain)])

    @cached_property
    def layers(self) -> list[tuple[list[Step], int]]:
        """The steps of each stretch that is compiled once, and how often that runs."""
        layers = [s for s in self.procedure.body if isinstance(s, Kernel) and s.is_layer]
        counts = Counter(layer.repeat.form for layer in layers if layer.repeat)
        firsts = (
            (set(layer.inside), counts[layer.repeat.form]) for layer in layers if layer.repeat and layer.repeat.is_first
        )
        return [([step for step in self.steps if step.statement in inside], count) for inside, count in firsts]

    @cached_property
    def following(self) -> dict[Step, Step]:
        return dict(itertools.pairwise(self.steps))

    @cached_property
    def stored(self) -> dict[Origin | None, Buffer]:
        """Where the kernels put the value of each node that they do not inline."""
        kernels = [step.statement for step in self.steps if isinstance(step.statement, Kernel)]
        return {assign.origin: assign.target.buffer for k in kernels for assign in tree.assignments(k.plain)}

    @cached_property
    def headline(self) -> str:
        executable = self.variant.executable
        parts = [words.count(len(executable.code.kernels), "kernel")]
        if repeats := sum(step.is_repeated for step in self.steps):
            parts[0] += f" and {words.count(repeats, 'repeat')} of them"
        if calls := sum(bool(node.routine and node.routine.needs_library) for node in walk(self.variant.graph.nodes)):
            parts.append(words.count(calls, "library call"))
        scratch = words.memory(self.compiled.plan.scratch_bytes(self.values))
        return f"{', '.join(parts)}, {scratch} of scratch, opt={self.variant.opt}"

    def is_in_c(self, buffer: Buffer) -> bool:
        return buffer in self._names

    def name(self, thing: Buffer | Symbol) -> str:
        """As in the C."""
        return self._names.get(thing) or (nouns.label(thing) if isinstance(thing, Buffer) else thing.name)

    def names(self, buffers: Iterable[Buffer]) -> str:
        return words.listed(sorted(map(self.name, buffers)))

    def size(self, value: Size) -> str:
        return sizes.python_text(value, self.name)

    def reason(self, parts: tree.Reason) -> str:
        def text(part: object) -> str:
            if isinstance(part, Buffer):
                return self.name(part)
            return self.size(part) if isinstance(part, Size) else str(part)

        with passes:  # a dependence gets its distance from ISL
            return "".join(map(text, parts))

    @cached_property
    def _first_writer(self) -> dict[Buffer, Step]:
        return {buffer: step for step in reversed(self.steps) for buffer in step.writes}

    def flow(self, step: Step) -> str:
        both = step.reads & step.writes
        updated = {buffer for buffer in both if buffer.role == "input" or self._first_writer[buffer] is not step}
        verbs = {"reads": step.reads - both, "writes": step.writes - updated, "updates": updated}
        return "; ".join(f"{verb} {self.names(buffers)}" for verb, buffers in verbs.items() if buffers)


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
