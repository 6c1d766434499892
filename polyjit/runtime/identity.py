"""What built code depends on besides its source and flags, found without running any program."""

import importlib.util
import os
import platform
import shutil
from collections.abc import Sequence

from polyjit.runtime import store

# The lines of /proc/cpuinfo that decide what "native" means. Others, like the clock rate, drift.
_X86_FIELDS = {"vendor_id", "cpu family", "model", "flags"}
_ARM_FIELDS = {"CPU implementer", "CPU part", "Features"}


def of(command: Sequence[str]) -> str:
    """A digest of the compiler, the C library and the CPU."""
    return store.make_key(tuple(command), _programs(command), glibc_minor(), platform.machine(), cpu())


def cpu() -> dict[str, str]:
    """The CPU's model and features, or failing that the name of the machine."""
    fields = {}
    try:
        with open("/proc/cpuinfo") as file:
            for line in file:
                if line.isspace():  # the first core is enough
                    break
                name, _, value = (part.strip() for part in line.partition(":"))
                if name in _X86_FIELDS | _ARM_FIELDS:
                    fields[name] = value
    except OSError:
        pass
    return fields or {"host": platform.node()}


def glibc_minor() -> int:
    """The 36 of the running glibc 2.36, or 0 for another C library."""
    try:
        version = os.confstr("CS_GNU_LIBC_VERSION")
    except (ValueError, OSError):
        return 0
    return int(version.split(".")[1]) if version else 0


def _programs(command: Sequence[str]) -> list[tuple[str, int, int]]:
    # Any word may be a program, as in "ccache gcc".
    paths = [shutil.which(word) for word in command]
    if "ziglang" in command and (package := importlib.util.find_spec("ziglang")):
        paths.append(package.origin)
    return [(os.path.realpath(p), os.stat(p).st_size, os.stat(p).st_mtime_ns) for p in paths if p]
