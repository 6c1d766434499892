"""A wheel holds everything that polyjit reads at run time."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from polyjit.version import VERSION

ROOT = Path(__file__).resolve().parent.parent


def test_wheel_holds_the_whole_package(tmp_path):
    # A copy, because building litters the tree and picks up earlier litter.
    shutil.copytree(ROOT / "polyjit", tmp_path / "polyjit", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    files = {str(path.relative_to(tmp_path)) for path in (tmp_path / "polyjit").rglob("*") if path.is_file()}

    # This builds the wheel from the source archive, so it checks both.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=tmp_path, check=True)

    with zipfile.ZipFile(tmp_path / "dist" / f"polyjit-{VERSION}-py3-none-any.whl") as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert shipped == files
    assert "polyjit/py.typed" in shipped
    assert any(Path(name).match("polyjit/codegen/include/*.h") for name in shipped)
