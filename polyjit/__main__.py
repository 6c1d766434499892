"""`python -m polyjit`: report the compiler, vector width, threads and cache, or clear the cache."""

import argparse
import platform
import shlex
import sys
from importlib import metadata

from polyjit.errors import Unsupported
from polyjit.runtime import openmp, store, toolchain
from polyjit.version import VERSION


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m polyjit", description="Report the compiler, vector width, threads and cache."
    )
    parser.add_argument("--clear-cache", action="store_true", help="remove all compiled code from the disk")
    return _clear_cache() if parser.parse_args().clear_cache else _report()


def _clear_cache() -> int:
    try:
        count = store.clear()
    except OSError as error:
        print(f"Cannot clear the cache: {error}", file=sys.stderr)
        return 1
    print(f"Removed {count} entries from {store.directory()}")
    return 0


def _report() -> int:
    print(f"polyjit   {VERSION}")
    print(f"python    {platform.python_version()} on {platform.platform()}")
    print(f"packages  {', '.join(f'{name} {metadata.version(name)}' for name in ('numpy', 'islpy', 'cffi'))}")
    works = _report_toolchain()
    sizes = [status.st_size for status in store.entries().values()]
    usage = f"{len(sizes)} entries, {sum(sizes) / 2**20:.1f} of {store.LIMIT_BYTES // 2**20} MiB"
    print(f"cache     {store.directory()} ({usage})")
    return 0 if works else 1


def _report_toolchain() -> bool:
    try:
        found = toolchain.find()
    except Unsupported as error:
        print(f"compiler  {error.reason}")
        return False
    target = found.target
    print(f"compiler  {shlex.join(found.command)}")
    print(f"flags     {shlex.join(found.flags)}")
    print(f"vectors   {target.vector_bytes} bytes, {target.registers} registers")
    print(f"fma       {'yes' if target.fma else 'no'}")
    print(f"threads   {openmp.threads(found)}{'' if target.openmp else ' (no OpenMP)'}")
    return True


if __name__ == "__main__":
    sys.exit(main())
