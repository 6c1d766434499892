"""Time polyjit beside its peers on the same NumPy source, checking every result against NumPy's.

`torch` is torch.compile, `numba` is njit(parallel=True), `njit` is plain njit, and `expert` is explicit
Numba loops or PyTorch's fused kernel. The peers come with the `bench` extra.
"""

import argparse
import importlib.util
import sys
from pathlib import Path

from bench import chart, runner, table
from bench.engines import ENGINES, package
from bench.suites import SUITES, WORKLOADS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Workloads: {', '.join(WORKLOADS)}")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"workloads, or suites: {', '.join(SUITES)} (default)")
    parser.add_argument("--engines", default=",".join(ENGINES), help="default: every peer of each suite")
    parser.add_argument("--write", action="store_true", help="put each suite's table into docs/performance.md")
    options = parser.parse_intermixed_args()
    options.names = options.names or list(SUITES)
    options.engines = options.engines.split(",")
    for chosen, known in ((options.names, [*SUITES, *WORKLOADS]), (options.engines, ENGINES)):
        if unknown := [name for name in chosen if name not in known]:
            parser.error(f"unknown {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.write and (not set(options.names) <= set(SUITES) or set(options.engines) != set(ENGINES)):
        parser.error("--write takes whole suites, with all their peers")
    return options


def note(text, end="\n"):
    print(text, end=end, file=sys.stderr, flush=True)


def installed_packages(names, engines):
    wanted = {package(engine, name) for engine in engines for name in names} - {None}
    installed = set(filter(importlib.util.find_spec, wanted))
    for missing in sorted(wanted - installed):
        note(f"Skipping {missing}, which is not installed: pip install '.[bench]'")
    return installed


def measure_all(names, engines, packages):
    results = {}
    for number, name in enumerate(names, 1):
        note(f"[{number}/{len(names)}] {name}: ", end="")
        row = results[name] = runner.measure(name, [e for e in engines if package(e, name) in packages])
        note(", ".join(f"{engine} {table.time_cell(result)}" for engine, result in row.items()))
        for engine, result in row.items():
            if result.failure:
                note(f"    {engine}: {result.detail}")
    return results


def run_suite(title, names, engines, write):
    """Print its table, and return whether polyjit got every result right."""
    packages = installed_packages(names, engines)
    machine = table.describe_machine(packages | {"numpy", "islpy"})
    results = measure_all(names, engines, packages)
    engines = [engine for engine in engines if any(engine in row for row in results.values())]
    text = f"{table.render(results, engines)}\n\n{machine}"
    print(text, end="\n\n", flush=True)
    if write:
        table.write(PAGE, title, text)
    if write and title == "arrays":
        ratios = {name: table.ratio(row) for name, row in results.items() if table.ratio(row)}
        PAGE.with_name("performance.svg").write_text(chart.bars(ratios), "utf-8")
    return not any(row["polyjit"].failure for row in results.values() if "polyjit" in row)


def main():
    options = parse_options()
    passed = True
    for title, suite in SUITES.items():
        names = [name for name in suite.workloads if title in options.names or name in options.names]
        engines = [engine for engine in (*suite.peers, "polyjit") if engine in options.engines]
        passed &= not names or run_suite(title, names, engines, options.write)
    return not passed


if __name__ == "__main__":
    sys.exit(main())
