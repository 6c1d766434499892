"""The result of `inspect`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from polyjit.capture import Captured
from polyjit.codegen import KernelCode
from polyjit.ir.graph_text import graph_text
from polyjit.ir.sizes import Symbol
from polyjit.pipeline import Compiled


class Text(str):
    """A string that a prompt or a notebook shows as it is."""

    __repr__ = str.__str__


@dataclass(frozen=True, repr=False)
class Program:
    """One compiled variant of a function."""

    name: str
    c: str  # the C that runs
    kernels: tuple[KernelCode, ...]
    graph: str
    schedule: str
    scheduled_by: Literal["isl", "source order"]  # "isl" only if it scheduled every loop nest
    captured_by: str  # "source", or "proxies" if some function's source was not available
    scratch_bytes: int
    library_calls: tuple[str, ...] = field(default=())

    def __repr__(self) -> str:
        count = len(self.kernels)
        return f"<Program {self.name}: {count} kernel{'s' * (count != 1)}, {self.scratch_bytes} bytes of scratch>"


def describe(captured: Captured, compiled: Compiled, sizes: Mapping[Symbol, int]) -> Program:
    return Program(
        name=captured.graph.name,
        c=compiled.code.c,
        kernels=compiled.code.kernels,
        graph=Text(graph_text(captured.graph)),
        schedule=Text("\n\n".join(f"# scheduled by {record.by}\n{record.text}" for record in compiled.schedules)),
        scheduled_by="isl" if all(record.by == "isl" for record in compiled.schedules) else "source order",
        captured_by=captured.path,
        scratch_bytes=compiled.plan.scratch_bytes(sizes),
    )
