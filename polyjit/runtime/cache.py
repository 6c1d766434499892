"""From C source to a loaded library, compiling only what is not on disk."""

import contextlib
import hashlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from polyjit.runtime import compiler, loader, store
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
        with contextlib.suppress(loader.LoadError):  # a library that it links to may have been replaced
            return loader.load(dlopen, binary), True
    binary = compiler.build(toolchain.command, toolchain.flags, *(units or [source]))
    library = loader.load(dlopen, binary)
    store.write(key, binary)
    return library, False
