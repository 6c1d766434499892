"""Compare random programs with NumPy, and print each one that fails as a script.

python scripts/fuzz.py --start 1000 --count 200 --family loops --shrink
"""

import argparse
import faulthandler
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # the threads may outnumber the cores
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from tests.random_programs import calls, families
from tests.random_programs.check import OPTS, Fault, Trial
from tests.random_programs.shrink import shrink

FAILURES = ("failed", "died", "hung")


def work(family: str, seed: int, options: argparse.Namespace, parent: Connection) -> None:
    """Sends pairs of a verdict and a report. The last one stands, however the process ends."""
    faulthandler.enable()
    parent.send(("died", "# while generating the program\n"))
    program = families.generate(family, seed)
    trial = Trial(program, options.opt, miniature=Random(seed).random() < 0.7)
    refusal = None
    for call in calls.choose(program, seed):
        parent.send(("died", str(Fault(program, call, max(options.opt), trial.miniature, "crashed or hung"))))
        for fault in trial.faults(call):
            if fault.kind == "refused":
                refusal = refusal or fault
                continue
            parent.send(("failed", str(fault)))
            for smaller in shrink(fault) if options.shrink else ():
                parent.send(("failed", str(smaller)))
            return
    if refusal:
        parent.send(("refused", str(refusal)))
    elif not trial.judged:
        parent.send(("not judged", ""))
    else:
        parent.send(("passed" if trial.scheduled_by_isl() else "passed in source order", ""))


def run(family: str, seed: int, options: argparse.Namespace) -> tuple[str, str]:
    """In a process of its own, so that a crash is one more verdict."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=work, args=(family, seed, options, sender))
    child.start()
    sender.close()
    verdict, report = "died", ""
    try:
        # Second by second, so that time spent suspended does not count.
        while any(receiver.poll(1) for _ in range(options.timeout)):
            verdict, report = receiver.recv()
        verdict = "hung" if verdict == "died" else verdict
    except EOFError:
        pass
    finally:
        child.kill()
        child.join()
    return verdict, report


def warm_up() -> None:
    """Find the compiler and finish the lazy imports once, for all the children."""
    program = families.generate("arrays", 0)
    list(Trial(program, [1], miniature=True).faults(calls.choose(program, 0)[0]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many programs")
    parser.add_argument("--family", nargs="+", choices=families.FAMILIES, default=list(families.FAMILIES))
    parser.add_argument("--opt", nargs="+", type=int, choices=OPTS, default=OPTS)
    parser.add_argument("--timeout", type=int, default=120, help="seconds for one call, with its compilations")
    parser.add_argument("--shrink", action="store_true", help="make failing programs smaller")
    options = parser.parse_args()

    verdicts = Counter()
    with tempfile.TemporaryDirectory(prefix="polyjit-fuzz-") as cache:
        os.environ.setdefault("POLYJIT_CACHE_DIR", cache)
        warm_up()
        for seed in range(options.start, options.start + options.count):
            family = options.family[seed % len(options.family)]
            verdict, report = run(family, seed, options)
            verdicts[verdict] += 1
            print(f"# --family {family} --start {seed}: {verdict}\n{report}", end="", flush=True)
    print("#", ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return int(any(verdicts[verdict] for verdict in FAILURES))


if __name__ == "__main__":
    sys.exit(main())
