"""The result of `inspect`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from polyjit import building, pipeline
from polyjit.building import Variant
from polyjit.codegen import KernelCode
from polyjit.errors import CompileError
from polyjit.extensions.rules import Match
from polyjit.ir.graph import walk
from polyjit.ir.graph_text import graph_text
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import THREADS
from polyjit.report import explain, export, page, profile
from polyjit.report.overview import Overview
from polyjit.report.passes import Passes
from polyjit.report.profile import Profile
from polyjit.runtime import guards, openmp
from polyjit.text import words
from polyjit.text.words import Text
from polyjit.transforms.dead_code import remove_dead_code
from polyjit.variants import Args, Kwargs, Variants

MAX_LISTED = 12  # steps in the repr


class _Inspected(NamedTuple):
    variants: Variants
    args: Args
    kwargs: Kwargs


class Program:
    """One compiled variant of a function, as it serves the arguments that were given to `inspect`, or of a region."""

    def __init__(self, variant: Variant, sizes: Mapping[Symbol, int], call: _Inspected | None = None) -> None:
        self._variant, self._call = variant, call
        self._sizes = {**sizes, THREADS: openmp.threads(variant.toolchain)}

    def _inspected(self, purpose: str) -> _Inspected:
        if self._call is None:
            raise CompileError(
                f"cannot {purpose} a program from `regions()`, which keeps no arguments; "
                "put its lines in a function, and use that function's `inspect`"
            )
        return self._call

    @cached_property
    def _overview(self) -> Overview:
        return Overview(self._variant, self._sizes)

    @property
    def name(self) -> str:
        return self._variant.graph.name

    @property
    def c(self) -> str:
        """The C that runs."""
        return self._variant.executable.code.c

    @property
    def kernels(self) -> tuple[KernelCode, ...]:
        """Each has a `name` and its `c`. Index checks and the driver are not kernels."""
        return self._variant.executable.code.kernels

    @property
    def library_calls(self) -> tuple[str, ...]:
        """The names of the steps that are left to NumPy or SciPy."""
        routines = (node.routine for node in walk(self._variant.graph.nodes) if node.routine)
        return tuple(dict.fromkeys(routine.name for routine in routines if routine.needs_library))

    @property
    def graph(self) -> str:
        return Text(graph_text(self._variant.graph))

    @property
    def schedule(self) -> str:
        return Text(explain.schedule(self._overview))

    @cached_property
    def passes(self) -> Passes:
        """The steps of the pipeline. Each has a `name`, the `tree` of loops after it as text, and its `diff`."""
        return Passes.of(self._variant)

    @property
    def scheduled_by(self) -> Literal["isl", "source order"]:
        """Source order, if ISL gave up on any of what it was given. `schedule` names the loops that it was not."""
        return "isl" if all(record.by == "isl" for record in self._variant.compiled.schedules) else "source order"

    @property
    def captured_by(self) -> Literal["source", "proxies"]:
        """Proxies, if the source of some function was not available."""
        return self._variant.captured_by

    @property
    def scratch_bytes(self) -> int:
        """Temporaries for these arguments, on all threads, stack buffers included."""
        return self._variant.compiled.plan.scratch_bytes(self._sizes)

    def explain(self) -> str:
        """In plain words: the kernels and their loops, the temporaries, the guards and the compile time."""
        return Text(explain.explain(self._overview))

    def profile(self) -> Profile:
        """Time each kernel on the inspected arguments. Arrays that the function writes to are copied first."""
        _, args, kwargs = self._inspected("profile")
        return profile.profile(self._variant, self._overview.steps, self._sizes, args, kwargs)

    def find(self, pattern: Callable[..., object], when: Callable[..., object] | None = None) -> list[Match]:
        """Where a pattern, as `polyjit.rule` takes it, occurs. Each match has its `bindings` and source `lines`."""
        variants, args, kwargs = self._inspected("search")
        return variants.find(args, kwargs, pattern, when)

    def export(self, directory: str | os.PathLike[str]) -> tuple[Path, ...]:
        """Write `<name>.c`, `<name>.h` and the headers that they include, and return their paths."""
        variant, machine = self._variant, self._variant.machine
        variants, args, kwargs = self._inspected("export")
        if not variant.admits(args, kwargs):
            raise CompileError(f"cannot export `{self.name}`: something that it reads has changed since `inspect`")
        with building.passes:
            captured = pipeline.narrow_dtypes(variants.for_any_size(args, kwargs))
            captured = replace(captured, graph=remove_dead_code(captured.graph, reports=False))
            compiled = pipeline.compile_graph(
                pipeline.simplify_captured(captured), captured.interface, variant.opt, machine, variant.directives
            )
            return export.export(captured, compiled, machine, Path(directory))

    def __repr__(self) -> str:
        overview = self._overview
        rows = [[step.name, words.places(step.lines), overview.flow(step)] for step in overview.steps]
        lines = words.table(rows[:MAX_LISTED]) + [f"and {len(rows) - MAX_LISTED} more"] * (len(rows) > MAX_LISTED)
        return "\n  ".join([f"<Program {self.name}: {overview.headline}", *lines]) + ">"

    def _repr_html_(self) -> str:
        return page.page(self._overview, self.passes)


def program_for(variants: Variants, args: Args, kwargs: Kwargs) -> Program:
    variant = variants.get(args, kwargs)
    return Program(variant, guards.sizes_of(variant.interface.steps, args, kwargs), _Inspected(variants, args, kwargs))
