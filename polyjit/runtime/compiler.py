"""Running the C compiler."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from polyjit.errors import Unsupported
from polyjit.ir.target import Target

INCLUDE_DIR = Path(__file__).resolve().parent.parent / "codegen" / "include"
TIMEOUT_SECONDS = 120.0
_LONG_SOURCE = 250_000  # characters; past this the timeout grows in proportion
_MESSAGE_LENGTH = 3000

# A fork in the middle of starting the compiler would inherit the write ends of its pipes, and we
# would wait on them until that child exits. It is reentrant because gevent starts the compiler with `os.fork`.
_starting = threading.RLock()
os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)


@dataclass(frozen=True)
class Toolchain:
    """A working compiler: `[*command, "a.c", "-o", "a.so", *flags]` builds a library for `target`."""

    command: tuple[str, ...]
    flags: tuple[str, ...]
    target: Target
    identity: str  # changes with the installed compiler, the C library and the CPU


def build(command: Sequence[str], flags: Sequence[str], source: str) -> bytes:
    """Run the compiler and return the file that it writes."""
    with _side_by_side(command, flags, [source]) as wait:
        return wait()[0]


def start_objects(
    command: Sequence[str], flags: Sequence[str], sources: Sequence[str]
) -> contextlib.AbstractContextManager[Callable[[], list[bytes]]]:
    """Starts a compiler for each source, and gives a function that waits for the object files. Leaving stops them."""
    kept = (flag for flag in flags if flag != "-shared" and not flag.startswith("-l"))
    return _side_by_side(command, ["-c", *kept], sources)


def link(command: Sequence[str], flags: Sequence[str], objects: Sequence[bytes]) -> bytes:
    with scratch_directory() as directory:
        paths, output = [directory / f"unit{k}.o" for k in range(len(objects))], directory / "program.so"
        for path, contents in zip(paths, objects, strict=True):
            path.write_bytes(contents)
        with _started([*command, *map(str, paths), "-o", str(output), *flags], directory) as process:
            _wait([process], TIMEOUT_SECONDS)
        return output.read_bytes()


@contextlib.contextmanager
def _side_by_side(
    command: Sequence[str], flags: Sequence[str], sources: Sequence[str]
) -> Iterator[Callable[[], list[bytes]]]:
    timeout = TIMEOUT_SECONDS * max(1, sum(map(len, sources)) / _LONG_SOURCE)
    with scratch_directory() as directory, contextlib.ExitStack() as stack:
        inputs = [directory / f"unit{k}.c" for k in range(len(sources))]
        outputs = [path.with_suffix(".o" if "-c" in flags else ".so") for path in inputs]
        for path, source in zip(inputs, sources, strict=True):
            path.write_text(source, encoding="utf-8", errors="backslashreplace")
        pairs = zip(inputs, outputs, strict=True)
        commands = ([*command, str(path), "-o", str(output), *flags] for path, output in pairs)
        processes = [stack.enter_context(_started(arguments, directory)) for arguments in commands]

        def wait() -> list[bytes]:
            _wait(processes, timeout)
            return [output.read_bytes() for output in outputs]

        yield wait


@contextlib.contextmanager
def scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    # Not TemporaryDirectory: a child forked meanwhile would delete it on exit, under our feet.
    path = Path(tempfile.mkdtemp(prefix="polyjit-", dir=parent))
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _wait(processes: Sequence[subprocess.Popen[str]], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for process in processes:
        try:
            output, _ = process.communicate(timeout=max(deadline - time.monotonic(), 1))
        except subprocess.TimeoutExpired:
            raise Unsupported(f"the C compiler took more than {timeout:.0f} s") from None
        if process.returncode != 0:
            arguments = shlex.join(cast(list[str], process.args))
            raise RuntimeError(
                f"the C compiler failed with status {process.returncode}:\n{arguments}\n{output[:_MESSAGE_LENGTH]}"
            )


@contextlib.contextmanager
def _started(arguments: list[str], directory: Path) -> Iterator[subprocess.Popen[str]]:
    # Intermediate files go where we clean up. Zig refuses to run without a home.
    here = str(directory)
    environment = {"HOME": here, **os.environ, "TMPDIR": here, "ZIG_LOCAL_CACHE_DIR": here}
    with contextlib.ExitStack() as stack:
        with _starting, _ctrl_c_deferred():
            process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment,
                errors="replace",
                process_group=0,
            )
            stack.enter_context(process)
            stack.callback(_stop, process)
        yield process


def _stop(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)  # the whole group, because the driver's children do the work


@contextlib.contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """An interrupt inside `Popen` would leave a process whose number we never learn."""
    arrived: list[int] = []
    replaced = None
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        with contextlib.suppress(ValueError):  # only the main thread is interrupted
            replaced = signal.signal(signal.SIGINT, lambda number, frame: arrived.append(number))
    try:
        yield
    finally:
        if replaced:
            signal.signal(signal.SIGINT, replaced)
        if arrived:
            raise KeyboardInterrupt
