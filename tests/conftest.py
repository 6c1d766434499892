import pytest
from sandbox import Sandbox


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
