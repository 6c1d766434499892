"""Numbers, lists, source lines and tables as text."""

import os
import re
from collections.abc import Container, Iterable, Sequence

Line = tuple[str, int]  # a file, and a number in it


class Text(str):
    """A string that a prompt or a notebook shows as it is."""

    __repr__ = str.__str__


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listed(items: Iterable[str], most: int = 6) -> str:
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "us")
    return f"{seconds * scale:.3g} {unit}"


def memory(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"


def table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """Lines with the columns aligned, those in `right` at their right edge."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.rjust(widths[k]) if k in right else cell.ljust(widths[k]) for k, cell in enumerate(row)).rstrip()
        for row in rows
    ]


def _short(file: str) -> str:
    """Jupyter keeps each cell in a file that is named after a hash of its text."""
    cell = re.search(r"ipykernel_\d+/(\d{1,4})\d*\.py$", file)
    return f"cell-{cell[1]}" if cell else os.path.basename(file)


def places(lines: Iterable[Line]) -> str:
    """As in `model.py:3-5, 9; layers.py:12`."""
    runs: dict[str, list[list[int]]] = {}
    for file, line in sorted(set(lines)):
        own = runs.setdefault(file, [])
        if own and own[-1][1] == line - 1:
            own[-1][1] = line
        else:
            own.append([line, line])
    return "; ".join(
        f"{_short(file)}:" + ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in own) for file, own in runs.items()
    )
