"""Compare random programs with NumPy, and print each one that fails as a script.

python scripts/fuzz.py --start 1000 --count 200 --family loops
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

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.random_programs import calls, families
from tests.random_programs.check import OPTS, Fault, Trial
from tests.random_programs.shrink import shrink


def work(family: str, seed: int, options: argparse.Namespace, parent: Connection) -> None:
    """Sends pairs of a verdict and a report. The last one stands, however the process ends."""
    faulthandler.enable()
    parent.send(("died", "# while generating the program\n"))
    program = families.generate(family, seed)
    trials = {opt: Trial(program, [opt]) for opt in options.opt}
    for call in calls.choose(program, seed):
        for opt, trial in trials.items():
            parent.send(("died", str(Fault(program, call, opt, "crashed or hung"))))
            for fault in trial.faults([call]):
                parent.send(("failed", str(fault)))
                if options.shrink:
                    parent.send(("failed", str(shrink(fault))))
                return
    if not trial.judged:
        parent.send(("not judged", ""))
    else:
        parent.send(("passed" if trial.scheduled_by_isl() else "passed in source order", ""))


def run(family: str, seed: int, options: argparse.Namespace) -> tuple[str, str]:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=work, args=(family, seed, options, sender))
    child.start()
    sender.close()
    verdict, report = "died", ""
    try:
        while receiver.poll(options.timeout):
            verdict, report = receiver.recv()
        verdict = "hung" if verdict == "died" else verdict
    except EOFError:
        pass
    finally:
        child.kill()
        child.join()
    return verdict, report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many programs")
    parser.add_argument("--family", nargs="+", choices=families.FAMILIES, default=list(families.FAMILIES))
    parser.add_argument("--opt", nargs="+", type=int, choices=OPTS, default=OPTS)
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one call, with its compilation")
    parser.add_argument("--shrink", action="store_true", help="make failing programs smaller")
    options = parser.parse_args()

    verdicts = Counter()
    with tempfile.TemporaryDirectory(prefix="polyjit-fuzz-") as cache:
        os.environ.setdefault("POLYJIT_CACHE_DIR", cache)
        for seed in range(options.start, options.start + options.count):
            family = options.family[seed % len(options.family)]
            verdict, report = run(family, seed, options)
            verdicts[verdict] += 1
            print(f"# --family {family} --start {seed}: {verdict}\n{report}", end="", flush=True)
    print("#", ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return int(any(verdicts[verdict] for verdict in ("failed", "died", "hung")))


if __name__ == "__main__":
    sys.exit(main())
