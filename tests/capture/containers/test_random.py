"""A few of the random programs over containers."""

import pytest

from tests.random_programs import containers


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_random_program_matches_python(seed):
    assert containers.compare(seed) == "matches"
