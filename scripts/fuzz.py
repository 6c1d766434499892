"""Compare random programs with NumPy, and print each one that fails as a script.

python scripts/fuzz.py --start 1000 --count 200 --family loops --shrink
python scripts/fuzz.py --quick --count 20000 --jobs 2

Each program is compiled at every `opt` and called with eleven sets of sizes and layouts. With --quick, its seed picks
one `opt` and one variant, with a few sizes, and most programs are built without the C compiler's optimiser.
"""

import argparse
import contextlib
import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # the threads may outnumber the cores
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import polyjit
from tests.random_programs import calls, families, stateful
from tests.random_programs.check import OPTS, Fault, Trial
from tests.random_programs.miniature import unoptimised_c, wide_vectors
from tests.random_programs.shrink import shrink

FAMILIES = [*families.FAMILIES, *stateful.FAMILIES]
FAILURES = ("failed", "died", "hung")
# The weights of the levels. These families test NumPy's surface and Python's, and the others mostly the loop passes.
SURFACE = ("arrays", "indexing", "breadth", "variables", "stores", "filters")
SURFACE_OPTS, LOOP_OPTS = (1, 4, 5), (1, 3, 16)
OPTIMISED_SHARE = 1 / 12
PROGRAMS_PER_WORKER = 60  # it collects no garbage, and so never unloads a library
PATIENCE = 10  # times the timeout, for a worker that uses no CPU: on a busy machine it may only be waiting its turn


@dataclass(frozen=True)
class Verdict:
    name: str
    report: str = ""
    final: bool = False  # if not, it stands only if the worker dies or hangs


def judge(seed: int, options: argparse.Namespace) -> Iterator[Verdict]:
    yield Verdict("died", "# while generating the program\n")
    family = family_of(seed, options)
    is_optimised = not options.quick or Random(f"C {seed}").random() < OPTIMISED_SHARE
    with contextlib.nullcontext() if is_optimised else unoptimised_c():
        yield from judge_state(family, seed) if family in stateful.FAMILIES else judge_arrays(family, seed, options)


def judge_state(family: str, seed: int) -> Iterator[Verdict]:
    """A program that is refused as a whole is compared again, in regions."""
    for strict in (True, False):
        yield Verdict("died", stateful.script(family, seed, "crashed or hung", strict=strict))
        try:
            stateful.compare(family, seed, strict=strict)
        except (AssertionError, polyjit.CompileError) as error:
            if isinstance(error, polyjit.CompileError) and "a bug in polyjit" not in str(error):
                continue
            yield Verdict("failed", stateful.script(family, seed, str(error), strict=strict))
        else:
            yield Verdict("passed" if strict else "passed in regions")
        return


def judge_arrays(family: str, seed: int, options: argparse.Namespace) -> Iterator[Verdict]:
    rng = Random(seed)
    program = families.generate(family, seed)
    miniature = rng.random() < 0.7
    opts = options.opt or (
        rng.choices(OPTS, SURFACE_OPTS if family in SURFACE else LOOP_OPTS) if options.quick else OPTS
    )
    chosen = calls.choose_few(program, seed) if options.quick else calls.choose(program, seed)
    trial = Trial(program, opts, miniature)
    refusal = None
    for call in chosen:
        if options.quick and trial.judged and trial.would_recompile(call):
            continue
        yield Verdict("died", str(Fault(program, call, max(opts), miniature, "crashed or hung")))
        for fault in trial.faults(call):
            if fault.kind == "refused":
                refusal = refusal or fault
                continue
            yield Verdict("failed", str(fault))
            for smaller in shrink(fault) if options.shrink else ():
                yield Verdict("failed", str(smaller))
            return
        if refusal and options.quick:
            break
    if refusal:
        yield Verdict("refused", str(refusal))
    elif not trial.judged:
        yield Verdict("passed by raising" if trial.raised else "not judged")
    else:
        yield Verdict("passed" if max(opts) == 0 or trial.scheduled_by_isl() else "passed in source order")


def family_of(seed: int, options: argparse.Namespace) -> str:
    return options.family[seed % len(options.family)]


def serve(parent: Connection, options: argparse.Namespace) -> None:
    faulthandler.enable()
    gc.disable()  # the process ends soon enough
    while True:
        for verdict in judge(parent.recv(), options):
            parent.send(verdict)
            signal.setitimer(signal.ITIMER_PROF, options.timeout)  # which ends the process
        parent.send(Verdict(verdict.name, verdict.report, final=True))


class Worker:
    """Judges programs in a process of its own, so that a crash is one more verdict."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, self.options), daemon=True)
        self.process.start()
        theirs.close()
        self.programs = 0

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def give(self, seed: int) -> None:
        if self.programs >= PROGRAMS_PER_WORKER or (self.programs and self.verdict.name in FAILURES):
            self.stop()
            self.start()
        self.seed, self.verdict, self.silent_seconds = seed, Verdict("died"), 0
        self.programs += 1
        self.pipe.send(seed)

    def is_done(self, waited_seconds: int) -> bool:
        try:
            while self.pipe.poll():
                self.verdict, self.silent_seconds = self.pipe.recv(), 0
        except (EOFError, ConnectionError):
            self.process.join()
            if self.process.exitcode != -signal.SIGPROF:
                return True
        else:
            self.silent_seconds += waited_seconds
            if self.verdict.final or self.silent_seconds < PATIENCE * self.options.timeout:
                return self.verdict.final
        if self.verdict.name == "died":
            self.verdict = Verdict("hung", self.verdict.report)
        return True


def run(seeds: list[int], options: argparse.Namespace) -> Iterator[tuple[int, Verdict]]:
    workers = [Worker(options) for _ in seeds[: options.jobs]]
    pending = iter(seeds)
    for worker in workers:
        worker.give(next(pending))
    while workers:
        # Second by second, so that time spent suspended does not count.
        waited_seconds = 0 if wait([worker.pipe for worker in workers], timeout=1) else 1
        for worker in [worker for worker in workers if worker.is_done(waited_seconds)]:
            yield worker.seed, worker.verdict
            if (seed := next(pending, None)) is not None:
                worker.give(seed)
            else:
                worker.stop()
                workers.remove(worker)


def warm_up() -> None:
    """Find the compiler and finish the lazy imports once, for all the workers."""
    program = families.generate("arrays", 0)
    list(Trial(program, [1], miniature=True).faults(calls.choose_few(program, 0)[0]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many programs")
    parser.add_argument("--seeds", nargs="+", type=int, help="these, in place of --start and --count")
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--opt", nargs="+", type=int, choices=OPTS)
    parser.add_argument("--quick", action="store_true", help="about a seventh of the work for each program")
    parser.add_argument("--jobs", type=int, default=1, help="how many programs at a time")
    parser.add_argument("--timeout", type=int, default=60, help="CPU seconds for one call, with its compilation")
    parser.add_argument("--shrink", action="store_true", help="make failing programs smaller")
    parser.add_argument("--wide", action="store_true", help="generate code as for AVX-512, on any machine")
    options = parser.parse_args()

    counts, target = Counter(), wide_vectors() if options.wide else contextlib.nullcontext()
    with tempfile.TemporaryDirectory(prefix="polyjit-fuzz-") as cache, target:
        os.environ["POLYJIT_CACHE_DIR"] = cache
        warm_up()
        for seed, verdict in run(options.seeds or list(range(options.start, options.start + options.count)), options):
            counts[verdict.name] += 1
            print(f"# --family {family_of(seed, options)} --seeds {seed}: {verdict.name}")
            print(verdict.report, end="", flush=True)
    print("#", ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    return int(any(counts[name] for name in FAILURES))


if __name__ == "__main__":
    sys.exit(main())
