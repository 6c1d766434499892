"""The cache directory: a bounded store of byte strings that many processes share without locks.

An entry is its content followed by a checksum of key and content. Anything wrong with an entry or
with the directory is a miss, never an error.
"""

import contextlib
import functools
import hashlib
import logging
import os
import re
import stat
import sys
import tempfile
from pathlib import Path

LIMIT_BYTES = 128 * 2**20

_CHECKSUM_BYTES = 32
# Entries, and those that a killed process left half written. The directory may hold other files.
_OUR_NAMES = re.compile(r"[0-9a-f]{64}\.polyjit(\.\w+)?")
_unchecked: dict[Path, int] = {}  # bytes written since the last eviction


def directory() -> Path:
    if chosen := os.environ.get("POLYJIT_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    if not os.path.isabs(base):  # a user without a home
        return Path(tempfile.gettempdir(), f"polyjit-{os.geteuid()}")
    return Path(base, "polyjit")


def make_key(*parts: object) -> str:
    """A key for values whose `repr` is the same in every process."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def read(key: str) -> bytes | None:
    path = _path(key)
    try:
        with path.open("rb") as file:
            if not _only_we_can_write(os.fstat(file.fileno())):
                return None
            entry = file.read()
    except OSError:
        return None
    content, checksum = entry[:-_CHECKSUM_BYTES], entry[-_CHECKSUM_BYTES:]
    if checksum != _checksum(key, content):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return content


def has(key: str) -> bool:
    """Only a hint, since the entry may be damaged or go."""
    return os.path.exists(_path(key))


def write(key: str, content: bytes) -> None:
    path = _path(key)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _replace(path, content + _checksum(key, content))
        _make_room(path.parent, len(content))
    except OSError as error:
        _warn_once(path.parent, error.strerror)


def entries() -> dict[str, os.stat_result]:
    """Our files, by path."""
    found = {}
    with contextlib.suppress(OSError), os.scandir(directory()) as listing:
        for item in listing:
            if _OUR_NAMES.fullmatch(item.name):
                with contextlib.suppress(FileNotFoundError):
                    found[item.path] = item.stat()
    return found


def clear() -> int:
    """Remove every entry, and return how many there were."""
    paths = entries()
    for path in paths:
        Path(path).unlink(missing_ok=True)
    return len(paths)


def _path(key: str) -> Path:
    return directory() / f"{key}.polyjit"


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _only_we_can_write(status: os.stat_result) -> bool:
    # Entries are code that we run, and POLYJIT_CACHE_DIR may name a shared directory.
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _replace(path: Path, content: bytes) -> None:
    # No fsync: the checksum catches what a power cut tears.
    descriptor, partial = tempfile.mkstemp(prefix=f"{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _make_room(parent: Path, written: int) -> None:
    """Listing a full directory takes longer than a warm start, so a process does it only now and then."""
    _unchecked[parent] = _unchecked.get(parent, LIMIT_BYTES) + written
    if _unchecked[parent] < LIMIT_BYTES // 64:
        return
    _unchecked[parent] = 0
    total = 0
    for path, status in sorted(entries().items(), key=lambda entry: -entry[1].st_mtime_ns):
        total += status.st_size
        if total > LIMIT_BYTES:
            Path(path).unlink(missing_ok=True)


@functools.cache
def _warn_once(path: Path, reason: str | None) -> None:
    # Logged, because a warning filter could turn a slow start into an exception.
    logging.getLogger("polyjit").warning(
        "polyjit cannot write to its cache in %s (%s), so each process compiles afresh. "
        "Set POLYJIT_CACHE_DIR to a writable directory.",
        path,
        reason,
    )
