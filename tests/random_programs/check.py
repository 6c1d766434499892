"""Compares a program under polyjit with the same program under NumPy."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import threadpoolctl

import polyjit
from polyjit.runtime import toolchain
from tests.random_programs import plans
from tests.random_programs.audit import TooLarge
from tests.random_programs.inputs import Call, arguments
from tests.random_programs.latitude import Unspecified
from tests.random_programs.miniature import always_hot, every_region_pays, lowered_thresholds
from tests.random_programs.oracle import Expected, expect
from tests.random_programs.outcome import Outcome, observe
from tests.random_programs.program import Program

OPTS = (0, 1, 2)
THREADS, OTHER_THREADS = 3, (1, 2, 4)  # an odd number leaves remainders; no number may change a bit
# What polyjit declines to compile, and the generator cannot cheaply avoid.
KNOWN_LIMITS = (
    "an array is written or returned, and",
    "values, as data decides",
    "a single boolean is used as an index",
    "an `out=` array of",
)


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
            "from tests.random_programs.program import Directive, Parameter, Program\n\n"
            f'body = """\n{chr(10).join(self.program.lines)}\n"""\n'
            f"parameters = {self.program.used}\n"
            f"program = Program(parameters, tuple(body.strip().splitlines()), results={self.program.results},"
            f" is_pure={self.program.is_pure}, plan={self.program.plan})\n"
            f"replay(program, {self.call}, opt={self.opt}, miniature={self.miniature})\n"
        )


class Trial:
    """One program, compiled at each level."""

    def __init__(self, program: Program, opts: Sequence[int] = OPTS, miniature: bool = False) -> None:
        self.program, self.miniature = program, miniature
        self.jitted = {opt: self._jit(opt) for opt in opts}
        self.judged: list[Call] = []  # the calls that return, and were found right
        self.raised: list[Call] = []  # those that raise, and were found right

    def _jit(self, opt: int) -> Callable:
        program, plan = self.program, plans.plan_of(self.program.plan)
        return polyjit.jit(program.load(), strict=program.compiles_whole, opt=opt, schedule=plan)

    def faults(self, call: Call) -> Iterator[Fault]:
        try:
            expected = expect(self.program, call)
        except (Unspecified, TooLarge):
            return
        for opt, function in self.jitted.items():
            while isinstance((outcome := self._observe(function, call, THREADS)).error, polyjit.ScheduleError):
                self.program = plans.without_refused(self.program, outcome.error)
                self.jitted.update({level: self._jit(level) for level in self.jitted})
                function = self.jitted[opt]
            difference = expected.difference(outcome)
            if opt == 2 and not difference:
                threads = OTHER_THREADS[call.seed % len(OTHER_THREADS)]
                change = Expected(outcome, {}).difference(self._observe(function, call, threads))
                difference = change and f"threads: on {threads} and not {THREADS}, {change}"
            if difference:
                yield Fault(self.program, call, opt, self.miniature, difference)
            elif opt == max(self.jitted):
                (self.raised if outcome.error else self.judged).append(call)

    def _observe(self, function: Callable, call: Call, threads: int) -> Outcome:
        thresholds = lowered_thresholds() if self.miniature else contextlib.nullcontext()
        with thresholds, always_hot(), every_region_pays(), _openmp().limit(limits=threads):
            return observe(function, self.program, call)

    def would_recompile(self, call: Call) -> bool:
        variants = self.jitted[max(self.jitted)]._dispatcher.variants.compiled
        args, _ = arguments(self.program.used, call)
        return bool(variants) and not any(variant.admits(tuple(args), {}) for variant in variants)

    def scheduled_by_isl(self) -> bool:
        if not self.program.compiles_whole:
            return True
        args, _ = arguments(self.program.used, self.judged[0])
        return self.jitted[max(self.jitted)].inspect(*args).scheduled_by == "isl"


@functools.cache
def _openmp() -> threadpoolctl.ThreadpoolController:
    toolchain.find()  # loads the runtime
    return threadpoolctl.ThreadpoolController().select(user_api="openmp")


def replay(program: Program, call: Call, opt: int, miniature: bool = False) -> None:
    for fault in Trial(program, [opt], miniature).faults(call):
        raise AssertionError(fault.difference)
