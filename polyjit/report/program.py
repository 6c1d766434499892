"""The result of `inspect`."""

from __future__ import annotations

from typing import Any, Literal

from polyjit.building import Variant
from polyjit.codegen import KernelCode
from polyjit.ir.graph_text import graph_text
from polyjit.ir.interface import Define
from polyjit.ir.sizes import size
from polyjit.ir.tree import THREADS
from polyjit.runtime import guards, openmp


class Text(str):
    """A string that a prompt or a notebook shows as it is."""

    __repr__ = str.__str__


class Program:
    """One compiled variant of a function, as it serves the arguments that were given to `inspect`."""

    def __init__(self, variant: Variant, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._variant = variant
        steps = variant.interface.steps
        symbols = [step.symbol for step in steps if isinstance(step, Define)]
        self._sizes = dict(zip(symbols, guards.evaluate(map(size, symbols), steps, args, kwargs), strict=True))
        self._sizes[THREADS] = openmp.threads(variant.toolchain)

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
        """The names of the steps that are left to NumPy."""
        return tuple(dict.fromkeys(call.routine.name for call in self._variant.executable.calls))

    @property
    def graph(self) -> str:
        return Text(graph_text(self._variant.graph))

    @property
    def schedule(self) -> str:
        schedules = self._variant.compiled.schedules
        return Text("\n\n".join(f"# scheduled by {record.by}\n{record.text}" for record in schedules))

    @property
    def scheduled_by(self) -> Literal["isl", "source order"]:
        """ISL, only if it scheduled every loop nest."""
        return "isl" if all(record.by == "isl" for record in self._variant.compiled.schedules) else "source order"

    @property
    def captured_by(self) -> Literal["source", "proxies"]:
        """Proxies, if the source of some function was not available."""
        return self._variant.captured_by

    @property
    def scratch_bytes(self) -> int:
        """Temporaries for these arguments, on all threads, stack buffers included."""
        return self._variant.compiled.plan.scratch_bytes(self._sizes)

    def __repr__(self) -> str:
        count = len(self.kernels)
        return f"<Program {self.name}: {count} kernel{'s' * (count != 1)}, {self.scratch_bytes} bytes of scratch>"
