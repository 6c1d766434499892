"""Compares a program under polyjit with the same program under NumPy."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polyjit
from tests.random_programs.audit import TooLarge
from tests.random_programs.inputs import Call, arguments
from tests.random_programs.latitude import Unspecified
from tests.random_programs.miniature import lowered_thresholds
from tests.random_programs.oracle import expect
from tests.random_programs.outcome import observe
from tests.random_programs.program import Program

OPTS = (0, 1, 2)
# What polyjit declines to compile, and the generator cannot cheaply avoid.
KNOWN_LIMITS = ("which others share its memory depends on data or on a loop", "a single boolean is used as an index")


@dataclass(frozen=True)
class Fault:
    program: Program
    call: Call
    opt: int
    miniature: bool
    difference: str  # opens with its kind and a colon

    @property
    def kind(self) -> str:
        return self.difference.partition(":")[0]

    @property
    def is_known_limit(self) -> bool:
        return self.kind == "refused" and any(reason in self.difference for reason in KNOWN_LIMITS)

    def __str__(self) -> str:
        """A script that fails in the same way, to run from the root of the checkout."""
        comment = self.difference.replace("\n", "\n# ")
        return (
            f"# {comment}\n"
            "from tests.random_programs.check import Call, replay\n"
            "from tests.random_programs.program import Parameter, Program\n\n"
            f'body = """\n{chr(10).join(self.program.lines)}\n"""\n'
            f"parameters = {self.program.used}\n"
            f"program = Program(parameters, tuple(body.strip().splitlines()), results={self.program.results})\n"
            f"replay(program, {self.call}, opt={self.opt}, miniature={self.miniature})\n"
        )


class Trial:
    """One program, compiled at each level."""

    def __init__(self, program: Program, opts: Sequence[int] = OPTS, miniature: bool = False) -> None:
        self.program, self.miniature = program, miniature
        self.jitted = {opt: polyjit.jit(program.load(), strict=True, opt=opt) for opt in opts}
        self.judged: list[Call] = []  # the calls that return, and were found right

    def faults(self, call: Call) -> Iterator[Fault]:
        try:
            expected = expect(self.program, call)
        except (Unspecified, TooLarge):
            return
        for opt, function in self.jitted.items():
            with lowered_thresholds() if self.miniature else contextlib.nullcontext():
                outcome = observe(function, self.program, call)
            if difference := expected.difference(outcome):
                yield Fault(self.program, call, opt, self.miniature, difference)
            elif outcome.error is None and opt == max(self.jitted):
                self.judged.append(call)

    def scheduled_by_isl(self) -> bool:
        args, _ = arguments(self.program.used, self.judged[0])
        return self.jitted[max(self.jitted)].inspect(*args).scheduled_by == "isl"


def replay(program: Program, call: Call, opt: int, miniature: bool = False) -> None:
    for fault in Trial(program, [opt], miniature).faults(call):
        raise AssertionError(fault.difference)
