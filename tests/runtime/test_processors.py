"""The default number of threads in a container."""

import os
import subprocess
import sys

import pytest

from polyjit.runtime import processors, toolchain


@pytest.mark.parametrize(
    ("membership", "files", "want"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [1.5]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "400000 100000"}, [4]),
        (
            "4:memory:/\n3:cpu,cpuacct:/docker/x",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            [0.5],
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
        ("0::/", {"cpu.max": "1 0"}, []),
        ("nonsense", {}, []),
    ],
)
def test_quotas(tmp_path, membership, files, want):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(processors.quotas(tmp_path / "membership", tmp_path)) == want


@pytest.mark.parametrize(("setting", "want"), [({}, "1"), ({"OMP_NUM_THREADS": "3"}, "3")])
def test_the_quota_is_only_a_default(setting, want):
    if not toolchain.find().target.openmp:
        pytest.skip("no OpenMP")
    code = """
import os
from polyjit.runtime import openmp, processors, toolchain
processors.quotas = lambda *paths: [0.5]
print(openmp.threads(toolchain.find()), os.system("exit ${OMP_NUM_THREADS:-0}") >> 8)
"""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | setting
    threads, inherited = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()
    assert (threads, inherited) == (want, setting.get("OMP_NUM_THREADS", "0"))
