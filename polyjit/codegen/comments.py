"""The comments that tie the C to the user's program."""

from __future__ import annotations

from collections.abc import Callable

from polyjit.codegen import spelling
from polyjit.ir import tree
from polyjit.ir.expr import Buffer
from polyjit.ir.tree import Assign, Check, Kernel
from polyjit.text import words


def comment(text: str) -> str:
    return f"/* {spelling.comment(text)} */"


def about(kernel: Kernel, buffers: list[Buffer], name: Callable[[Buffer], str]) -> str:
    """One line on what a kernel does to the buffers that it is passed."""
    changed = tree.written_buffers(kernel.body)
    buffers = [buffer for buffer in buffers if buffer.role != "bytes"]
    reads = words.listed(sorted(name(buffer) for buffer in buffers if buffer not in changed))
    writes = words.listed(sorted(name(buffer) for buffer in buffers if buffer in changed))
    origins = [s.origin for s in tree.walk(kernel.body) if isinstance(s, Assign | Check | tree.Invoke) and s.origin]
    if not origins:
        return comment(f"Sets {writes} to the start of a reduction.")
    if writes:
        verb = "Updates" if any(buffer.role == "input" for buffer in changed) else "Computes"
        text = f"{verb} {writes} from {reads}" if reads else f"{verb} {writes}"
    else:
        text = f"Checks {reads or 'the sizes'}"
    return comment(f"{text} ({words.places((origin.file, origin.line) for origin in origins)}).")
