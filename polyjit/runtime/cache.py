"""From C source to a loaded library, compiling only what is not on disk."""

import contextlib
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from polyjit.runtime import compiler, store
from polyjit.runtime.compiler import Toolchain
from polyjit.version import VERSION

Library = TypeVar("Library")


def load(
    dlopen: Callable[[str], Library], source: str, toolchain: Toolchain, units: Sequence[str] = ()
) -> tuple[Library, bool]:
    """The library built from `source`, and whether it came from disk. `units` are the same program in pieces."""
    headers = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(compiler.INCLUDE_DIR.glob("*.h"))))
    key = store.make_key(VERSION, toolchain, headers.hexdigest(), source)
    if (binary := store.read(key)) is not None:
        with contextlib.suppress(OSError):  # a library that it links to may have been replaced
            return _open(dlopen, binary), True
    binary = compiler.build(toolchain.command, toolchain.flags, *(units or [source]))
    try:
        library = _open(dlopen, binary)
    except OSError as error:
        raise RuntimeError(f"the compiled library does not load: {error}") from None
    store.write(key, binary)
    return library, False


def _open(dlopen: Callable[[str], Library], binary: bytes) -> Library:
    try:
        return _open_copy(dlopen, binary, None)
    except OSError as error:
        # Hardened systems mount the temporary directory noexec.
        with contextlib.suppress(OSError):
            store.directory().mkdir(mode=0o700, parents=True, exist_ok=True)
            return _open_copy(dlopen, binary, store.directory())
        raise error


def _open_copy(dlopen: Callable[[str], Library], binary: bytes, parent: Path | None) -> Library:
    # We map a private copy, so what runs is what was verified, whatever happens to the entry later.
    with compiler.scratch_directory(parent) as directory:
        path = directory / "program.so"
        path.write_bytes(binary)
        return dlopen(str(path))
