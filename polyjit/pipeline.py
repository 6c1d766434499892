"""The stages, in order."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from polyjit import codegen
from polyjit.capture import Captured
from polyjit.codegen import Code
from polyjit.ir.graph import Graph
from polyjit.ir.interface import Interface
from polyjit.ir.target import Target
from polyjit.ir.verify import verify_graph, verify_procedure
from polyjit.memory.plan import Plan, plan
from polyjit.transforms.complex_parts import remove_complex
from polyjit.transforms.dead_code import remove_dead_code
from polyjit.transforms.demand import compute_what_is_read
from polyjit.transforms.double_buffer import double_buffer
from polyjit.transforms.float16 import remove_float16
from polyjit.transforms.growth import reserve_ahead
from polyjit.transforms.in_place import reuse_in_place
from polyjit.transforms.markers import erase_markers
from polyjit.transforms.simplify import simplify

if TYPE_CHECKING:
    from polyjit.polyhedral.schedule import Schedule


@dataclass(frozen=True, eq=False)
class Compiled:
    schedules: tuple[Schedule, ...]
    plan: Plan
    code: Code


def narrow_dtypes(captured: Captured) -> Captured:
    """From here on there are only booleans, integers, float32 and float64."""
    graph, interface = remove_float16(*remove_complex(erase_markers(captured.graph), captured.interface))
    return replace(captured, graph=graph, interface=interface)


def simplify_captured(captured: Captured) -> Graph:
    graph = remove_dead_code(simplify(captured.graph, captured.normal))
    graph = reserve_ahead(graph)
    graph = reuse_in_place(double_buffer(compute_what_is_read(graph, captured.interface, captured.normal)))
    verify_graph(graph)
    return graph


@contextmanager
def _without_collection() -> Iterator[None]:
    """The passes make millions of small objects, and looking for cycles among them takes a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def compile_graph(graph: Graph, interface: Interface, opt: int, target: Target) -> Compiled:
    """Depends on its arguments alone, because the disk cache stands in for it when they are the same."""
    # Importing ISL takes longer than a whole call from a warm cache.
    from polyjit.lowering.lower import lower
    from polyjit.passes.branches import select_branches
    from polyjit.passes.byte_order import swap_bytes
    from polyjit.passes.contract import contract
    from polyjit.passes.copies import remove_copies
    from polyjit.passes.cpu.flatten import flatten
    from polyjit.passes.cpu.gathers import hoist_indices, prefetch_rows
    from polyjit.passes.cpu.gemm.blocking import tile_contractions
    from polyjit.passes.cpu.interleave import interleave_rows
    from polyjit.passes.cpu.jam import jam_reductions
    from polyjit.passes.cpu.order import unit_stride_innermost
    from polyjit.passes.cpu.recurrences import carry_recurrences
    from polyjit.passes.cpu.rings import ring_buffers
    from polyjit.passes.cpu.simd.searches import stop_searches
    from polyjit.passes.cpu.simd.transposes import transpose_in_registers
    from polyjit.passes.cpu.simd.vectorise import vectorise
    from polyjit.passes.cpu.stages import stage_rows
    from polyjit.passes.cpu.sweeps import block_sweeps
    from polyjit.passes.cpu.threads.sharing import share_out
    from polyjit.passes.cpu.wavefront import tile_in_time
    from polyjit.passes.fusion import fuse_loops
    from polyjit.passes.interrupts import add_polls
    from polyjit.passes.kernels import form_kernels
    from polyjit.passes.masked_stores import settle_masked_stores
    from polyjit.passes.pieces import split_pieces
    from polyjit.passes.repeats import mark_repeats
    from polyjit.passes.variables import name_values
    from polyjit.passes.zeros import leave_zeros_untouched
    from polyjit.polyhedral.legality import classify_loops

    lowered = lower(graph, opt=opt)
    body = lowered.procedure.body
    if opt > 0:
        body = select_branches(body)
    body = classify_loops(body)
    procedure = replace(lowered.procedure, body=body)
    if opt > 0:
        procedure = contract(replace(procedure, body=fuse_loops(body)))

    body = ring_buffers(procedure.body) if opt > 1 else procedure.body
    body = mark_repeats(form_kernels(leave_zeros_untouched(body)))
    if opt > 1:
        body = tile_contractions(body, target)
    if opt > 0:
        body = split_pieces(body)
    if opt > 1:
        body = tile_in_time(block_sweeps(body))
        body = unit_stride_innermost(body)
        body = flatten(body)
        body = share_out(body)
        body = stop_searches(body)
        body = jam_reductions(stage_rows(body), target)
        body = carry_recurrences(interleave_rows(body))
        body = transpose_in_registers(body, target)
    if opt > 0:
        body = hoist_indices(body)
    if opt > 1:
        body = vectorise(prefetch_rows(body), target)
    body = remove_copies(name_values(add_polls(swap_bytes(settle_masked_stores(body)))))

    memory = plan(replace(procedure, body=body))
    verify_procedure(memory.procedure)
    code = codegen.render(memory.procedure, interface, target)
    return Compiled(lowered.schedules, memory, code)
