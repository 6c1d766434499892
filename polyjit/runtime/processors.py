"""How many processors this process can keep busy."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def visible() -> int:
    """Those that it may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable() -> int:
    """No more than its CPU quota pays for. A container sees all the host's, and is stopped when its time is spent."""
    return min([visible(), *map(math.ceil, quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")))])


def quotas(membership: Path, mount: Path) -> Iterator[float]:
    """In processors, of each control group around this process that has one.

    A line of `membership` is `0::/path` for version 2 of the groups, and `3:cpu,cpuacct:/path` for version 1. In a
    container the mount may start at the process's own group, so a directory of that path need not exist.
    """
    with contextlib.suppress(OSError, ValueError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == "" or "cpu" in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                root = mount / "cpu" if controllers else mount
                yield from filter(None, (_quota(root / level) for level in (group, *group.parents)))


def _quota(group: Path) -> float | None:
    for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
        with contextlib.suppress(OSError, ValueError):  # no limit is "max" in version 2, and -1 in version 1
            quota, period = (int(word) for name in names for word in (group / name).read_text().split())
            return quota / period if quota > 0 and period > 0 else None
    return None
