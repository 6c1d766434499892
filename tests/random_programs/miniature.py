"""Lowers the compiler's thresholds, so that sizes that Python loops can afford reach its threads, strips and blocks."""

import contextlib
from collections.abc import Iterator
from unittest import mock

THRESHOLDS = {
    "polyjit.loops.threads.PART_WORK": 64,
    "polyjit.loops.threads.ROWS_PER_ACCUMULATOR": 4,
    "polyjit.loops.order.STRIP": 32,
}


@contextlib.contextmanager
def lowered_thresholds() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, value in THRESHOLDS.items():
            stack.enter_context(mock.patch(name, value))
        yield
