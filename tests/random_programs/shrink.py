"""Makes a failing program smaller."""

import ast
import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from tests.random_programs.audit import TooLarge
from tests.random_programs.check import Fault, Trial
from tests.random_programs.inputs import Call
from tests.random_programs.latitude import Unspecified
from tests.random_programs.oracle import expect
from tests.random_programs.program import Program


def shrink(fault: Fault) -> Iterator[Fault]:
    """Ever smaller faults of the same kind. Each trial costs a compilation, so no pass goes back to its start."""
    error = type(expect(fault.program, fault.call).outcome.error)
    passes: list[Callable[[Fault], Iterator[Fault]]] = [
        _fewer_lines,
        _plainer_calls,
        _simpler_expressions,
        _fewer_lines,
    ]
    for candidates in passes:
        position = 0
        while position < len(options := list(candidates(fault))):
            if smaller := _still_fails(options[position], error):
                yield (fault := smaller)
            else:
                position += 1


def _still_fails(fault: Fault, error: type) -> Fault | None:
    # A cut may leave a block empty or a name unbound.
    with contextlib.suppress(SyntaxError, Unspecified, TooLarge):
        if type(expect(fault.program, fault.call).outcome.error) is error:
            faults = Trial(fault.program, [fault.opt], fault.miniature).faults(fault.call)
            return next((found for found in faults if found.kind == fault.kind), None)
    return None


def _fewer_lines(fault: Fault) -> Iterator[Fault]:
    program, lines = fault.program, fault.program.lines
    for start in reversed(range(len(lines))):
        end = start + 1
        while end < len(lines) and _depth(lines[end]) > _depth(lines[start]):
            end += 1
        choices = [()]
        if end > start + 1:
            indent = _depth(lines[start + 1]) - _depth(lines[start])
            choices.append(tuple(line[indent:] for line in lines[start + 1 : end]))
        for kept in choices:
            if smaller := _with_lines(program, lines[:start] + kept + lines[end:], lines[start]):
                yield replace(fault, program=smaller)
    for name in program.results:
        yield replace(fault, program=replace(program, results=tuple(n for n in program.results if n != name)))


def _with_lines(program: Program, lines: tuple[str, ...], removed: str) -> Program | None:
    """What the removed line read becomes a result, so that it stays alive."""
    assigned = re.findall(r"^(t\d+) =", "\n".join(lines), re.MULTILINE)
    results = [name for name in assigned if name in program.results or re.search(rf"\b{name}\b", removed)]
    smaller = replace(program, lines=lines, results=tuple(dict.fromkeys(results)))
    return smaller if set(re.findall(r"\bt\d+\b", smaller.body)) <= set(assigned) else None


def _simpler_expressions(fault: Fault) -> Iterator[Fault]:
    """Each has one operation replaced by an operand."""
    lines = fault.program.lines
    for node in ast.walk(ast.parse("\n".join(lines))):
        match node:
            case ast.BinOp(left, _, right) | ast.BoolOp(_, [left, right]) | ast.IfExp(_, left, right):
                operands = [left, right]
            case ast.Call(ast.Attribute(ast.Name("np")), [first, *_]):
                operands = [first]
            case _:
                continue
        row = node.lineno - 1
        for operand in operands:
            text = ast.unparse(operand)
            text = text if isinstance(operand, ast.Name | ast.Subscript | ast.Call | ast.Constant) else f"({text})"
            line = lines[row][: node.col_offset] + text + lines[row][node.end_col_offset :]
            yield replace(fault, program=replace(fault.program, lines=(*lines[:row], line, *lines[row + 1 :])))


def _plainer_calls(fault: Fault) -> Iterator[Fault]:
    call = fault.call
    calls: list[Call] = [replace(call, layouts={}), replace(call, overlap=False), replace(call, extremes=False)]
    calls += [replace(call, sizes=call.sizes | {name: size // 2}) for name, size in call.sizes.items() if size > 5]
    if fault.miniature:
        yield replace(fault, miniature=False)
    yield from (replace(fault, call=plainer) for plainer in calls if plainer != call)


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
