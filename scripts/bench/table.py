"""The results as Markdown, with the machine and the versions that they came from."""

import contextlib
import importlib.metadata
import os
import platform
import re
import statistics
import subprocess
from pathlib import Path

from polyjit.runtime import openmp, toolchain
from polyjit.version import VERSION


def marked(section):
    """The part of the page that holds one table."""
    return re.compile(rf"(?<=<!-- {section} -->).*?(?=<!-- /{section} -->)", re.DOTALL)


def render(results, engines):
    """`results` is workload -> engine -> Result."""
    ours = "polyjit" in engines
    header = ["Workload", *(f"{engine} ms" for engine in engines)]
    header += ["Ratio", "First call s", "Warm ms", "Kernels", "Scratch KiB"] if ours else []
    rows = [
        [name, *(time_cell(row.get(engine)) for engine in engines), *(_our_cells(row) if ours else [])]
        for name, row in results.items()
    ]
    text = _markdown(header, rows)
    if ratios := [value for value in map(ratio, results.values()) if value]:
        mean = statistics.geometric_mean(ratios)
        text += (
            f"\n\nRatio is the fastest peer's time over polyjit's. Geometric mean over {len(ratios)} of "
            f"{len(results)} workloads: **{mean:.2f}**, lowest {min(ratios):.2f}."
        )
    if runs := [row["polyjit"] for row in results.values() if ours and not row["polyjit"].failure]:
        cold, warm = [run.first_call for run in runs], [run.warm_first_call for run in runs]
        text += (
            f"\n\nFirst calls: median {statistics.median(cold):.2f} s and at most {max(cold):.2f} s, "
            f"or with a warm cache a median of {statistics.median(warm) * 1e3:.0f} ms."
        )
    return text


def ratio(row):
    times = {engine: result.seconds for engine, result in row.items() if not result.failure}
    ours = times.pop("polyjit", None)
    return min(times.values()) / ours if ours and times else None


def time_cell(result):
    if result is None:
        return ""
    # Three significant digits, without an exponent.
    return result.failure or f"{float(f'{result.seconds * 1e3:.3g}'):g}"


def describe_machine(packages):
    found = toolchain.find()
    compiler = subprocess.run([*found.command, "--version"], capture_output=True, text=True, check=True)
    versions = [f"polyjit {VERSION}", f"Python {platform.python_version()}"]
    versions += [f"{name} {importlib.metadata.version(name)}" for name in sorted(packages - {"polyjit"})]
    return (
        f"- CPU: {_cpu_name()}, {os.cpu_count()} logical cores, {found.target.vector_bytes}-byte vectors\n"
        f"- Threads: {openmp.threads(found)}\n"
        f"- Compiler: {compiler.stdout.splitlines()[0]}\n"
        f"- Versions: {', '.join(versions)}"
    )


def write(page, section, text):
    page.write_text(marked(section).sub(lambda _: f"\n{text}\n", page.read_text("utf-8"), count=1), "utf-8")


def _our_cells(row):
    ours, value = row["polyjit"], ratio(row)
    if ours.failure:
        return [""] * 5
    scratch = f"{ours.scratch_bytes / 1024:,.1f}"
    firsts = f"{ours.first_call:.2f}", f"{ours.warm_first_call * 1e3:.0f}"
    return [f"{value:.2f}" if value else "", *firsts, str(ours.kernels), scratch]


def _markdown(header, rows):
    """A table that also lines up in a terminal."""
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    rule = ["-" * first, *(":".rjust(width, "-") for width in widths)]
    lines = [[name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in (header, rule, *rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cpu_name():
    with contextlib.suppress(OSError):
        if match := re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return match[1]
    return platform.machine()
