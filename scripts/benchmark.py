"""Time polyjit beside its peers on the same NumPy source, checking every result against NumPy's.

`torch` is torch.compile, `numba` is njit(parallel=True), and `expert` is explicit Numba loops or
PyTorch's fused kernel. The peers come with the `bench` extra.
"""

import argparse
import importlib.util
import sys
from pathlib import Path

from bench import runner, table
from bench.engines import ENGINES, package
from bench.workloads import WORKLOADS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Workloads: {', '.join(WORKLOADS)}")
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="default: all")
    parser.add_argument("--engines", default=",".join(ENGINES), help="default: %(default)s")
    parser.add_argument("--write", action="store_true", help="put the table into docs/performance.md")
    options = parser.parse_intermixed_args()
    options.names = options.names or list(WORKLOADS)
    options.engines = list(dict.fromkeys(options.engines.split(",")))
    for chosen, known in ((options.names, WORKLOADS), (options.engines, ENGINES)):
        if unknown := [name for name in chosen if name not in known]:
            parser.error(f"unknown {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.write and not (PAGE.exists() and table.MARKED.search(PAGE.read_text("utf-8"))):
        parser.error(f"{PAGE} needs the markers <!-- table --> and <!-- /table -->")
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


def main():
    options = parse_options()
    packages = installed_packages(options.names, options.engines)
    machine = table.describe_machine(packages | {"numpy", "islpy"})
    results = measure_all(options.names, options.engines, packages)
    engines = [engine for engine in options.engines if any(engine in row for row in results.values())]
    text = f"{table.render(results, engines)}\n\n{machine}"
    print(text)
    if options.write:
        table.write(PAGE, text)
    return any(row["polyjit"].failure for row in results.values() if "polyjit" in row)


if __name__ == "__main__":
    sys.exit(main())
