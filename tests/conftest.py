from pathlib import Path

import pytest
from sandbox import Sandbox

from tests.random_programs.miniature import unoptimised_c

# What these test is settled before any C is printed, and the C compiler's optimiser would take half of their time.
FRONT_END = (
    *("capture/", "extensions/", "regions/", "report/", "transforms/"),
    *(f"ops/test_{name}" for name in ("breadth", "joining", "less_common", "mixed_numbers", "orders", "versions")),
    *(f"ops/test_{name}" for name in ("native_routines", "routines", "scipy")),
)


def pytest_addoption(parser):
    parser.addoption("--optimise-all", action="store_true", help="also optimise the C in the tests of the front end")


@pytest.fixture(autouse=True)
def _quick_c_for_the_front_end(request, monkeypatch, tmp_path_factory):
    path = request.path.relative_to(Path(__file__).parent).as_posix()
    if not path.startswith(FRONT_END) or request.config.getoption("optimise_all"):
        yield
        return
    # In a cache of its own, whose keys do not tell it from optimised code.
    monkeypatch.setenv("POLYJIT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "unoptimised"))
    with unoptimised_c():
        yield


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """For tests that count compiles, or that patch a pass: the cache would answer in its place."""
    monkeypatch.setenv("POLYJIT_CACHE_DIR", str(tmp_path / "empty cache"))
    return tmp_path / "empty cache"


def pytest_collection_modifyitems(items):
    """The longest test starts first, or one worker would still be at it when the others are done."""
    items.sort(key=lambda item: not item.name.startswith("test_random_programs_match_numpy"))
