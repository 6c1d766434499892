"""Data flows one way between the packages."""

import ast
from pathlib import Path

import pytest

import polyjit

ROOT = Path(polyjit.__file__).parent
ANYWHERE = {"ir", "errors", "version"}
ALLOWED = {
    "ir": set(),
    "ops": set(),
    "capture": {"ops"},
    "transforms": set(),
    "text": set(),
    "polyhedral": set(),
    "lowering": {"polyhedral", "text"},
    "passes": {"polyhedral", "text"},
    "memory": set(),
    "codegen": {"text"},
    "runtime": {"codegen"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ALLOWED)
def test_a_stage_imports_only_the_ir_and_what_it_builds_on(package):
    names = [name.split(".") for path in (ROOT / package).rglob("*.py") for name in imports(path)]
    used = {parts[1] for parts in names if parts[0] == "polyjit"}
    assert used - ANYWHERE - {package} <= ALLOWED[package]


def test_only_the_polyhedral_package_imports_isl():
    users = {path.parent.name for path in ROOT.rglob("*.py") if any(n.startswith("islpy") for n in imports(path))}
    assert users == {"polyhedral"}
