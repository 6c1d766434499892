"""Choosing the C compiler."""

import contextlib
import functools
import importlib.util
import logging
import os
import shlex
import shutil
import sys
import threading
from collections.abc import Callable

from polyjit.errors import Unavailable
from polyjit.runtime import openmp
from polyjit.runtime.compiler import Toolchain
from polyjit.runtime.probe import probe

__all__ = ["Toolchain", "find", "preload_openmp"]

_HOW_TO_GET_ONE = (
    "Install one with `apt install gcc` (Debian, Ubuntu), `dnf install gcc` (Fedora) or "
    "`xcode-select --install` (macOS), or install polyjit with its `cc` extra, which needs no root. "
    "POLYJIT_CC names a compiler that is not on the PATH."
)
# These break NaNs and rounding, and merely loading such a library can switch off subnormals.
_UNSAFE_FLAGS = {"-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-ffinite-math-only"}

_found: dict[str, Toolchain] = {}
_lock = threading.Lock()


def find(on_first_use: Callable[[], None] = lambda: None) -> Toolchain:
    """The compiler named by POLYJIT_CC, or else the first of the usual ones that works.

    `on_first_use` is called just before the wait for a compiler that the disk cache knows nothing about.
    """
    setting = os.environ.get("POLYJIT_CC", "").strip()
    with _lock:
        if setting not in _found:
            _found[setting] = _first_working([_parse(setting)] if setting else _installed(), on_first_use)
            if not _found[setting].target.openmp:
                _report_single_thread(_found[setting])
        return _found[setting]


@functools.cache
def preload_openmp() -> None:
    """Load the runtime that the compiler will probably use, without running anything.

    threadpoolctl limits only what is loaded, so a limit around the very first call would otherwise miss us.
    """
    setting = os.environ.get("POLYJIT_CC", "").strip()
    with contextlib.suppress(Unavailable, OSError, IndexError):
        command = _parse(setting) if setting else _installed()[0]
        if "ziglang" not in command and "-fno-openmp" not in command:
            programs = [os.path.realpath(path) for path in map(shutil.which, command) if path]
            is_clang = any("clang" in os.path.basename(program) for program in programs)
            openmp.open_library("libomp.so.5" if is_clang else "libgomp.so.1")


def _parse(setting: str) -> tuple[str, ...]:
    try:
        command = tuple(shlex.split(setting))
    except ValueError as error:
        raise Unavailable(f"POLYJIT_CC={setting!r} is not a command: {error}") from None
    if unsafe := _UNSAFE_FLAGS.intersection(command):
        raise Unavailable(f"POLYJIT_CC holds {min(unsafe)}, which changes floating-point results")
    if shutil.which(command[0]) is None:
        raise Unavailable(f"no C compiler was found at POLYJIT_CC={setting!r}. {_HOW_TO_GET_ONE}")
    return command


def _installed() -> list[tuple[str, ...]]:
    commands: list[tuple[str, ...]] = [(name,) for name in ("cc", "gcc", "clang") if shutil.which(name)]
    if importlib.util.find_spec("ziglang"):
        commands.append((sys.executable, "-m", "ziglang", "cc"))
    return commands


def _first_working(commands: list[tuple[str, ...]], on_first_use: Callable[[], None]) -> Toolchain:
    # Being there is not enough: macOS has a `cc` that only offers to install one.
    failures = []
    for command in commands:
        try:
            return probe(command, on_first_use)
        except (RuntimeError, OSError) as error:
            failures.append(f"\n`{shlex.join(command)}` does not work: {error}")
    raise Unavailable(f"no working C compiler was found. {_HOW_TO_GET_ONE}{''.join(failures)}")


def _report_single_thread(toolchain: Toolchain) -> None:
    logging.getLogger("polyjit").warning(
        "polyjit runs on one thread, because `%s` has no working OpenMP. For threads, install GCC or "
        "Clang's libomp, then run `python -m polyjit --clear-cache`.",
        shlex.join(toolchain.command),
    )


def _reset_lock() -> None:
    # The thread that held it does not exist in the child.
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_reset_lock)
