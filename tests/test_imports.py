"""Data flows one way between the packages."""

import ast
import graphlib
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
    "schedule": {"polyhedral"},
    "passes": {"schedule", "polyhedral", "text"},
    "memory": set(),
    "codegen": {"text"},
    "runtime": {"codegen"},
    "regions": {"capture", "runtime", "text"},
}
LAYERS_OF_CAPTURE = ["state", "values", "flow", "containers", "syntax"]
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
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


@pytest.mark.parametrize("layer", LAYERS_OF_CAPTURE)
def test_a_layer_of_capture_imports_only_those_below_it(layer):
    paths = [path for name, path in MODULES.items() if name.split(".")[1:3] == ["capture", layer]]
    names = [name.split(".") for path in paths for name in imports(path)]
    used = {parts[2] for parts in names if parts[:2] == ["polyjit", "capture"]}
    assert paths and used <= set(LAYERS_OF_CAPTURE[: LAYERS_OF_CAPTURE.index(layer) + 1])


def test_no_module_imports_itself_by_way_of_others():
    def module(name):
        return name if name in MODULES else name.rpartition(".")[0]

    uses = {name: {module(other) for other in imports(path)} - {name} for name, path in MODULES.items()}
    graphlib.TopologicalSorter(uses).prepare()  # raises, and names the circle


def test_only_the_polyhedral_package_imports_isl():
    users = {path.parent.name for path in ROOT.rglob("*.py") if any(n.startswith("islpy") for n in imports(path))}
    assert users == {"polyhedral"}
