"""Running the C compiler."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from polyjit.errors import Unsupported
from polyjit.ir.target import Target

INCLUDE_DIR = Path(__file__).resolve().parent.parent / "codegen" / "include"
TIMEOUT_SECONDS = 120.0

# A fork in the middle of starting the compiler would inherit the write ends of its pipes, and we
# would wait on them until that child exits.
_starting = threading.Lock()
os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)


@dataclass(frozen=True)
class Toolchain:
    """A working compiler: `[*command, "a.c", "-o", "a.so", *flags]` builds a library for `target`."""

    command: tuple[str, ...]
    flags: tuple[str, ...]
    target: Target
    identity: str  # changes with the installed compiler, the C library and the CPU


def build(command: Sequence[str], flags: Sequence[str], source: str) -> bytes:
    """Run the compiler on `source` and return the file that it writes."""
    with scratch_directory() as directory:
        source_path, output_path = directory / "program.c", directory / "program.so"
        source_path.write_text(source, encoding="utf-8", errors="backslashreplace")
        _run([*command, str(source_path), "-o", str(output_path), *flags], directory)
        return output_path.read_bytes()


@contextlib.contextmanager
def scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    # Not TemporaryDirectory: a child forked meanwhile would delete it on exit, under our feet.
    path = Path(tempfile.mkdtemp(prefix="polyjit-", dir=parent))
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _run(arguments: list[str], directory: Path) -> None:
    # Intermediate files go where we clean up. Zig refuses to run without a home.
    here = str(directory)
    environment = {"HOME": here, **os.environ, "TMPDIR": here, "ZIG_LOCAL_CACHE_DIR": here}
    with _starting:
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            errors="replace",
            process_group=0,
        )
    with process:
        try:
            output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise Unsupported(f"the C compiler took more than {TIMEOUT_SECONDS:g} s") from None
        finally:
            if process.poll() is None:
                # The whole group, because the driver's children do the work.
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode != 0:
        raise RuntimeError(
            f"the C compiler failed with status {process.returncode}:\n{shlex.join(arguments)}\n{output}"
        )
