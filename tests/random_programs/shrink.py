"""Makes a failing program smaller."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace

from tests.random_programs.check import Fault, Trial
from tests.random_programs.inputs import Call
from tests.random_programs.oracle import expect
from tests.random_programs.program import Program


def shrink(fault: Fault) -> Fault:
    while smaller := next(_smaller_faults(fault), None):
        fault = smaller
    return fault


def _smaller_faults(fault: Fault) -> Iterator[Fault]:
    candidates = [(program, fault.call) for program in _smaller_programs(fault.program)]
    candidates += [(fault.program, call) for call in _plainer_calls(fault.call)]
    error = type(expect(fault.program, fault.call).outcome.error)
    for program, call in candidates:
        # A cut may leave a block empty or a name unbound.
        with contextlib.suppress(SyntaxError):
            for found in Trial(program, [fault.opt]).faults([call]):
                same_kind = found.difference[:5] == fault.difference[:5]
                if same_kind and type(expect(program, call).outcome.error) is error:
                    yield found


def _smaller_programs(program: Program) -> Iterator[Program]:
    lines = program.lines
    for start in reversed(range(len(lines))):
        end = start + 1
        while end < len(lines) and _depth(lines[end]) > _depth(lines[start]):
            end += 1
        rest = lines[:start] + lines[end:]
        assigned = re.findall(r"^(t\d+) =", "\n".join(rest), re.MULTILINE)
        results = [name for name in assigned if name in program.results or name in lines[start]]
        smaller = replace(program, lines=rest, results=tuple(dict.fromkeys(results)))
        if set(re.findall(r"\bt\d+\b", smaller.body)) <= set(assigned):
            yield smaller
    for name in program.results:
        yield replace(program, results=tuple(other for other in program.results if other != name))


def _plainer_calls(call: Call) -> Iterator[Call]:
    for plainer in (replace(call, layouts={}), replace(call, overlap=False), replace(call, extremes=False)):
        if plainer != call:
            yield plainer


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
