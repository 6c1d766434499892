"""From C source to a loaded library, compiling only what is not on disk."""

import contextlib
import hashlib
from collections.abc import Callable
from typing import TypeVar

from polyjit.runtime import compiler, loader, store
from polyjit.runtime.compiler import Toolchain
from polyjit.version import VERSION

Library = TypeVar("Library")


def key_of(source: str, toolchain: Toolchain) -> str:
    """All that the machine code for `source` depends on."""
    headers = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(compiler.INCLUDE_DIR.glob("*.h"))))
    return store.make_key(VERSION, toolchain, headers.hexdigest(), source)


def load(
    dlopen: Callable[[str], Library], source: str, toolchain: Toolchain, build: Callable[[], bytes] | None = None
) -> tuple[Library, bool]:
    """The library built from `source`, and whether it came from disk. `build` may know a quicker way to make it."""
    key = key_of(source, toolchain)
    if (binary := store.read(key)) is not None:
        with contextlib.suppress(loader.LoadError):  # a library that it links to may have been replaced
            return loader.load(dlopen, binary), True
    binary = build() if build else compiler.build(toolchain.command, toolchain.flags, source)
    library = loader.load(dlopen, binary)
    store.write(key, binary)
    return library, False
