"""What a program prints, logs, warns of and raises, in order."""

import contextlib
import io
import logging
import warnings
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

KEPT_ELEMENTS = 16  # of each array, from its two ends

LOG = logging.Logger("random programs", logging.INFO)


class Stop(Exception):
    """What the programs raise."""


def opaque(place, *values):
    """No compiler can follow this."""
    eval("LOG.info(str(place), *values)")
    return values[0] if values else None


class Transcript(logging.Handler):
    """The numbers are kept apart from the text, so that they can be compared within a tolerance."""

    def __init__(self) -> None:
        super().__init__()
        self.text = io.StringIO()
        self._numbers: dict[str, list[np.ndarray]] = defaultdict(list)

    def emit(self, record: logging.LogRecord) -> None:
        self.add(record.msg, *record.args)

    def add(self, *values: object) -> None:
        for value in values:
            if isinstance(value, str):
                print(value, end=" ", file=self.text)
                continue
            array = np.asarray(value)
            print(type(value).__name__, array.dtype.name, array.shape, end=" ", file=self.text)
            ends = [array.flat[: KEPT_ELEMENTS // 2], array.flat[-KEPT_ELEMENTS // 2 :]]
            self._numbers[array.dtype.name] += ends
        print(file=self.text)

    @property
    def numbers(self) -> dict[str, np.ndarray]:
        return {f"{name} in the output": np.concatenate(parts) for name, parts in self._numbers.items()}


@contextlib.contextmanager
def recording() -> Iterator[Transcript]:
    transcript = Transcript()
    LOG.addHandler(transcript)
    try:
        with contextlib.redirect_stdout(transcript.text), warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("always", r"\d", UserWarning)
            warnings.showwarning = lambda message, *place: transcript.add(str(message))
            yield transcript
    finally:
        LOG.removeHandler(transcript)
