"""Loading a built library so that it binds to the libraries that it was linked with."""

import contextlib
import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from polyjit.errors import Unsupported
from polyjit.runtime import compiler, store

Library = TypeVar("Library")

# A package may have loaded its own OpenMP runtime for the whole process, which we could not stop before a fork. With
# glibc's RTLD_DEEPBIND, a library's own dependencies come first. The sanitizers forbid it.
_BINDS_DEEPLY = hasattr(os, "RTLD_DEEPBIND") and not hasattr(ctypes.CDLL(None), "__sanitizer_set_report_path")
FLAGS = os.RTLD_NOW | (os.RTLD_DEEPBIND if _BINDS_DEEPLY else 0)

# The C library as our libraries see it. Its `free` is not that of an allocator in LD_PRELOAD.
libc = ctypes.CDLL("libc.so.6" if _BINDS_DEEPLY else None)


class LoadError(RuntimeError):
    """A library was built, and does not load in this process."""


def load(dlopen: Callable[[str], Library], binary: bytes) -> Library:
    """Map a private copy of `binary`, so that what runs is what was verified, whatever happens to the cache later."""
    with compiler.scratch_directory() as directory:
        if not _forbids_code(directory):
            return _load_from(directory, dlopen, binary)
    with contextlib.suppress(OSError):
        store.directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        with compiler.scratch_directory(store.directory()) as in_cache:
            if not _forbids_code(in_cache):
                return _load_from(in_cache, dlopen, binary)
    raise Unsupported(
        f"compiled code cannot be loaded, because the temporary directory {directory.parent} is mounted noexec and "
        f"the cache {store.directory()} is noexec or read-only. Set TMPDIR or POLYJIT_CACHE_DIR to a directory from "
        "which programs may run"
    )


def _forbids_code(directory: Path) -> bool:
    return bool(os.statvfs(directory).f_flag & getattr(os, "ST_NOEXEC", 0))


def _load_from(directory: Path, dlopen: Callable[[str], Library], binary: bytes) -> Library:
    try:
        (path := directory / "program.so").write_bytes(binary)
        return dlopen(str(path))
    except OSError as error:
        raise LoadError(f"the compiled library does not load: {error}") from None
