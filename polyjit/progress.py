"""The stages of a compile: how long each took, and one line that shows a long compile in a terminal or a notebook."""

from __future__ import annotations

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

PATIENCE = 2.0  # seconds before the line appears
REFRESH = 0.25


class Stopwatch(dict[str, float]):
    """Seconds for each stage."""

    current = ""
    _started = 0.0

    def begin(self, name: str) -> None:
        """Ends the current stage, and begins this one if it has a name."""
        now = time.perf_counter()
        if self.current:
            self[self.current] = self.get(self.current, 0) + now - self._started
        self.current, self._started = name, now


@contextlib.contextmanager
def shown(function: str, stages: Stopwatch) -> Iterator[None]:
    """Nothing is written to a pipe or a file, and the line is cleared however the compile ends."""
    show, finished = _display(), threading.Event()
    if show is None:
        yield
        return
    started, name = time.monotonic(), "".join(filter(str.isprintable, function))

    def report() -> None:
        if finished.wait(PATIENCE):
            return
        with contextlib.suppress(OSError, ValueError):  # the stream was closed
            while not finished.is_set():
                if stage := stages.current:  # there is none once the last has ended
                    show(f"polyjit is compiling {name}: {stage} ({time.monotonic() - started:.0f} s)")
                finished.wait(REFRESH)
            show("")

    thread = threading.Thread(target=report, name="polyjit-progress", daemon=True)
    with contextlib.suppress(RuntimeError):  # no new threads while Python shuts down
        thread.start()
    try:
        yield
    finally:
        finished.set()
        if thread.is_alive():
            thread.join()


def _display() -> Callable[[str], None] | None:
    """What puts one text in the place of the last."""
    if type(sys.stderr).__module__.startswith("ipykernel") and "IPython.display" in sys.modules:
        return _Notebook()
    with contextlib.suppress(AttributeError, ValueError):
        if sys.stderr.isatty():
            return _Terminal()
    return None


class _Terminal:
    def __init__(self) -> None:
        self._stream, self._length = sys.stderr, 0

    def __call__(self, text: str) -> None:
        text = text[: shutil.get_terminal_size().columns - 1]  # a line that wraps cannot be taken back
        self._stream.write(f"\r{text:{self._length}}\r")
        self._stream.flush()
        self._length = len(text)


class _Notebook:
    def __init__(self) -> None:
        self._update: Callable[..., None] | None = None

    def __call__(self, text: str) -> None:
        data = {"text/plain": text}
        if self._update:
            self._update(data, raw=True)
        else:
            self._update = sys.modules["IPython.display"].display(data, raw=True, display_id=True).update
