"""The stages, in order."""

from __future__ import annotations

from dataclasses import dataclass, replace

from polyjit import codegen, polyhedral
from polyjit.capture import Captured
from polyjit.codegen import Code
from polyjit.ir.graph import Graph
from polyjit.ir.interface import Interface
from polyjit.ir.target import Target
from polyjit.ir.verify import verify_graph, verify_procedure
from polyjit.loops.contract import contract
from polyjit.loops.flatten import flatten
from polyjit.loops.kernels import form_kernels
from polyjit.loops.order import unit_stride_innermost
from polyjit.loops.pieces import split_pieces
from polyjit.loops.threads import share_out
from polyjit.loops.tiles import tile_contractions
from polyjit.loops.variables import name_values
from polyjit.loops.vectorise import vectorise
from polyjit.memory.plan import Plan, plan
from polyjit.polyhedral.schedule import Schedule
from polyjit.transforms.dead_code import remove_dead_code
from polyjit.transforms.simplify import simplify


@dataclass(frozen=True, eq=False)
class Compiled:
    interface: Interface
    path: str
    graph: Graph
    schedules: tuple[Schedule, ...]
    plan: Plan
    code: Code


def compile_captured(captured: Captured, opt: int, target: Target) -> Compiled:
    graph = remove_dead_code(simplify(captured.graph, captured.normal))
    verify_graph(graph)

    lowered = polyhedral.lower(graph, opt=opt)
    procedure = contract(lowered.procedure) if opt > 0 else lowered.procedure

    body = form_kernels(procedure.body)
    if opt > 0:
        body = split_pieces(body)
    if opt > 1:
        body = tile_contractions(body, target)
        body = unit_stride_innermost(body)
        body = flatten(body)
        body = share_out(body)
        body = vectorise(body, target)
    body = name_values(body)

    memory = plan(replace(procedure, body=body))
    verify_procedure(memory.procedure)
    code = codegen.render(memory.procedure, captured.interface, target)
    return Compiled(captured.interface, captured.path, graph, lowered.schedules, memory, code)
