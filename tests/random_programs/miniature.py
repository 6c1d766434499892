"""Lowers the compiler's thresholds, so that sizes that Python loops can afford reach its threads, strips and blocks."""

import contextlib
import os
from collections.abc import Iterator
from unittest import mock

from polyjit.runtime import store

THRESHOLDS = {
    "polyjit.ir.cost.PART_WORK": 64,
    "polyjit.loops.threads.ROWS_PER_ACCUMULATOR": 4,
    "polyjit.loops.order.STRIP": 32,
}


@contextlib.contextmanager
def lowered_thresholds() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # The cache does not know about thresholds, and would answer with code from the other setting.
        cache = store.directory() / f"miniature-{store.make_key(THRESHOLDS)[:8]}"
        stack.enter_context(mock.patch.dict(os.environ, POLYJIT_CACHE_DIR=str(cache)))
        for name, value in THRESHOLDS.items():
            stack.enter_context(mock.patch(name, value))
        yield
