"""The stages, in order."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from polyjit import codegen
from polyjit.capture import Captured
from polyjit.codegen import Code
from polyjit.ir import tree
from polyjit.ir.directives import Directive
from polyjit.ir.graph import Graph
from polyjit.ir.interface import Interface
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, Procedure
from polyjit.ir.verify import verify_graph, verify_procedure
from polyjit.memory.plan import Plan, plan
from polyjit.transforms.complex_parts import remove_complex
from polyjit.transforms.counts import count_without_packing
from polyjit.transforms.dead_code import remove_dead_code
from polyjit.transforms.demand import compute_what_is_read
from polyjit.transforms.double_buffer import double_buffer
from polyjit.transforms.float16 import remove_float16
from polyjit.transforms.growth import reserve_ahead
from polyjit.transforms.in_place import reuse_in_place
from polyjit.transforms.markers import erase_markers
from polyjit.transforms.rerolling import reroll_stores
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
    graph = reserve_ahead(count_without_packing(reroll_stores(graph)))
    graph = reuse_in_place(double_buffer(compute_what_is_read(graph, captured.interface, captured.normal)))
    verify_graph(graph)
    return graph


@contextmanager
def without_collection() -> Iterator[None]:
    """Capture and the passes make millions of small objects, and looking for cycles takes a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Pass(NamedTuple):
    name: str
    opt: int  # the lowest at which it runs
    run: Callable[[Procedure], Procedure]


def _on_body(function: Callable[..., Block], *args: object) -> Callable[[Procedure], Procedure]:
    return lambda procedure: replace(procedure, body=function(procedure.body, *args))


def _tile_contractions(block: Block, machine: Machine) -> Block:
    """It has a quarter of all the code that a first call imports, and needs three loops."""
    if tree.depth(block) < 3:
        return block
    from polyjit.passes.cpu.gemm.blocking import tile_contractions

    return tile_contractions(block, machine)


def loop_passes(name: str, machine: Machine, directives: Sequence[Directive]) -> list[Pass]:
    """Between lowering and the planning of memory."""
    # These import ISL, which takes longer than a whole call from a warm cache.
    from polyjit.passes import (
        array_contraction,
        byte_order,
        copies,
        directed,
        extrema,
        fusion,
        if_conversion,
        index_checks,
        index_sets,
        interrupts,
        kernels,
        masked_stores,
        pivots,
        repeats,
        reruns,
        unswitching,
        variables,
        zeros,
    )
    from polyjit.passes.cpu import (
        batches,
        channels,
        filters,
        flatten,
        gathers,
        interleave,
        jam,
        order,
        pairs,
        planes,
        probes,
        recurrences,
        rings,
        row_sums,
        scatters,
        slow_functions,
        stages,
        sweeps,
        threads,
        wavefront,
    )
    from polyjit.passes.cpu.simd import masked_lanes, reversals, searches, transposes, vectorise
    from polyjit.polyhedral import legality

    return [
        Pass("if-conversion", 1, _on_body(if_conversion.select_branches, machine)),
        Pass("running extrema", 2, _on_body(extrema.reduce_extrema)),
        Pass("dependence analysis", 0, _on_body(legality.classify_loops)),
        Pass("named loops", 1, _on_body(directed.keep_named_loops, directives)),
        Pass("filters", 2, _on_body(filters.sink_taps)),
        Pass("fusion", 1, _on_body(fusion.fuse_loops, machine)),
        Pass("array contraction", 1, array_contraction.contract_arrays),
        Pass("the plan", 0, _on_body(directed.apply_plan, directives, name)),
        Pass("ring buffers", 2, _on_body(rings.ring_buffers, machine)),
        Pass("fused checks", 2, _on_body(scatters.fuse_checks, machine)),
        Pass("untouched zeros", 0, _on_body(zeros.leave_zeros_untouched, machine)),
        Pass("kernels", 0, _on_body(kernels.form_kernels)),
        Pass("repeated kernels", 0, _on_body(repeats.mark_repeats, machine)),
        Pass("matrix products", 2, _on_body(_tile_contractions, machine)),
        Pass("pairs", 2, _on_body(pairs.privatise_pairs, machine)),
        Pass("sums of rows", 2, _on_body(row_sums.regroup_row_sums, machine)),
        Pass("pivots", 2, _on_body(pivots.split_at_pivots, machine)),
        Pass("recurrences along rows", 2, _on_body(order.follow_rows, machine)),
        Pass("index-set splitting", 1, _on_body(index_sets.split_index_sets, machine.statement_copies)),
        Pass("blocks of rows", 2, _on_body(sweeps.block_sweeps, machine)),
        Pass("time tiling", 2, _on_body(wavefront.tile_in_time, machine)),
        Pass("channels of sums", 2, _on_body(partial(channels.join_channels, only_reductions=True))),
        Pass("interchange", 2, _on_body(order.unit_stride_innermost, machine)),
        Pass("planes", 2, _on_body(planes.split_into_planes, machine)),
        Pass("interleaved sums", 2, _on_body(channels.interleave_sums)),
        Pass("coalescing", 2, _on_body(flatten.flatten)),
        Pass("rounds of a search", 2, _on_body(searches.search_in_rounds, machine)),
        Pass("histograms", 2, _on_body(scatters.share_histograms, machine)),
        Pass("threads", 2, _on_body(threads.share_out, machine)),
        Pass("staged scatters", 2, _on_body(scatters.stage_scatters, machine)),
        Pass("batches", 0, _on_body(batches.batch_lookups, machine)),
        Pass("unswitching", 2, _on_body(unswitching.unswitch_loops)),
        Pass("searches", 2, _on_body(searches.stop_searches, machine)),
        Pass("masked lanes", 2, _on_body(masked_lanes.mask_lanes, machine)),
        Pass("slow functions", 2, _on_body(slow_functions.precompute_slow_functions, machine)),
        Pass("rows in stages", 2, _on_body(stages.stage_rows, machine)),
        Pass("unroll and jam", 2, _on_body(jam.jam_reductions, machine)),
        Pass("interleaved rows", 2, _on_body(interleave.interleave_rows, machine)),
        Pass("index checks", 2, _on_body(index_checks.lift_checks)),
        Pass("scalar replacement", 2, _on_body(recurrences.carry_recurrences)),
        Pass("reversed pixels", 2, _on_body(reversals.stage_reversals, machine)),
        Pass("transposes", 2, _on_body(transposes.transpose_in_registers, machine)),
        Pass("index hoisting", 1, _on_body(gathers.hoist_indices)),
        Pass("prefetching", 2, _on_body(gathers.prefetch_rows, machine)),
        Pass("prefetched probes", 2, _on_body(probes.prefetch_probes, machine)),
        Pass("channels in lanes", 2, _on_body(channels.channels_in_lanes, machine)),
        Pass("vectorisation", 2, _on_body(vectorise.vectorise, machine)),
        Pass("selections", 2, _on_body(extrema.select_in_scalar_loops)),
        Pass("masked stores", 0, _on_body(masked_stores.settle_masked_stores)),
        Pass("byte order", 0, _on_body(byte_order.swap_bytes)),
        Pass("reruns", 0, _on_body(reruns.track_changes)),
        Pass("interrupts", 0, _on_body(interrupts.add_polls)),
        Pass("common subexpressions", 0, _on_body(variables.name_values)),
        Pass("copy propagation", 0, _on_body(copies.remove_copies)),
    ]


@without_collection()
def compile_graph(
    graph: Graph,
    interface: Interface,
    opt: int,
    machine: Machine,
    directives: Sequence[Directive] = (),
    watch: Callable[[str, Procedure], None] = lambda name, procedure: None,
) -> Compiled:
    """Depends on its arguments alone, because the disk cache stands in for it when they are the same.

    `watch` sees the name of each step, and the loops after it.
    """
    from polyjit.lowering.lower import lower

    # A plan may name the loops of any one layer.
    lowered = lower(graph, opt=opt, least_layer=0 if directives or not opt else machine.layer_statements)
    watch("lowering", procedure := lowered.procedure)
    for step in loop_passes(graph.name, machine, directives):
        if opt >= step.opt:
            watch(step.name, procedure := step.run(procedure))
    memory = plan(procedure)
    watch("memory planning", memory.procedure)
    verify_procedure(memory.procedure)
    schedules = lowered.schedules
    if any(loop.origin for loop in tree.loops(lowered.procedure.body)):
        from polyjit.polyhedral.nest_schedule import nest_schedules

        schedules += nest_schedules(procedure.body)
    return Compiled(schedules, memory, codegen.render(memory.procedure, interface, machine))
