"""A piece of a concatenation may be read only where it is chosen."""

import numpy as np
from compare import check


def test_an_inner_choice_is_never_computed_by_itself():
    # Over the whole result, the choice between `b` and `c` would read before the start of `b`.
    args = np.arange(3.0), np.arange(2.0), np.arange(4.0)
    jitted = check(lambda a, b, c: np.concatenate([a, b, c]), args, opt=0)
    assert len(jitted.inspect(*args).kernels) == 1


def test_what_is_tiled_is_computed_once():
    def wave(x, repeats):
        return np.tile(np.sin(x), repeats)

    args = np.arange(7.0), 50
    assert "= sine[" in check(wave, args, rtol=1e-15).inspect(*args).c
