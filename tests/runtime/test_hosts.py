"""Processes that are hardened, patched, forked from C, or that hold another OpenMP runtime."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from compare import check, sample

import polyjit
from polyjit.errors import Unsupported
from polyjit.runtime import store, toolchain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's loader and system calls")

WORK = """
    import ctypes, signal

    @polyjit.jit(strict=True, opt=2)
    def work(x):
        return (x + 1).sum(axis=1)

    def is_right():
        return bool((work(np.ones((1000, 1000))) == 2000).all())

    def is_right_in_child(fork):
        if (child := fork()) == 0:
            signal.alarm(20)
            os._exit(is_right())
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
"""


@pytest.fixture
def warm(sandbox):
    """A sandbox with the usual cache, for tests that are not about compiling."""
    sandbox.environment["POLYJIT_CACHE_DIR"] = str(store.directory())
    return sandbox


def test_first_compile_under_gevent(sandbox):
    pytest.importorskip("gevent")
    code = """
from gevent import monkey
monkey.patch_all()
import gevent, numpy as np, polyjit
gevent.spawn(gevent.sleep, 100)
jobs = [gevent.spawn(polyjit.jit(f, strict=True, opt=0), np.ones(3)) for f in (lambda a: a + 1, lambda a: a * 3)]
print([job.get().sum().item() for job in jobs])
"""
    (sandbox.path / "patched.py").write_text(code)
    assert sandbox.finish(sandbox.python("patched.py")) == "[6.0, 9.0]"


def test_fork_from_c(warm):
    code = "print(is_right(), is_right_in_child(ctypes.PyDLL(None).fork), is_right())"
    assert warm.script(WORK, code) == "True True True"


def test_another_openmp_runtime_in_the_global_scope(warm):
    """It stands for the libgomp of a wheel, which is too old to be stopped before a fork."""
    (warm.path / "other.c").write_text("void _exit(int); void GOMP_parallel(void) { _exit(3); }")
    subprocess.run(
        [*toolchain.find().command, "-shared", "-fPIC", "other.c", "-o", "other.so"], cwd=warm.path, check=True
    )
    code = """
        if not hasattr(ctypes.CDLL(None), "__asan_init"):  # under which the loader cannot be told
            ctypes.CDLL("./other.so", os.RTLD_GLOBAL)
        print(is_right(), is_right_in_child(os.fork))
    """
    assert warm.script(WORK, code) == "True True"


def test_memory_may_not_be_made_executable(warm):
    code = """
        import ctypes
        PR_SET_MDWE = 65
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (1, 0, 0, 0))):
            print("skip")
        else:
            print(polyjit.jit(lambda x: np.unique(x) + 1, strict=True, opt=0)(np.array([2, 1, 2])))
    """
    if (output := warm.script(code)) == "skip":
        pytest.skip("needs Linux 6.3")
    assert output == "[2 3]"


def test_openmp_that_does_not_load_in_one_process_is_tried_by_the_next(sandbox):
    if not toolchain.find().target.openmp:
        pytest.skip("needs OpenMP")
    code = """
        from polyjit.runtime import openmp
        real = openmp.open_library
        def without_openmp(path):
            if hasattr(library := real(path), "pj_threads"):
                raise OSError("cannot allocate memory in static TLS block")
            return library
        openmp.open_library = without_openmp
    """
    report = "\n        print(toolchain.find().target.openmp)"
    assert (sandbox.run(code + report), sandbox.run(report)) == ("False", "True")


def test_nowhere_to_load_code_from(monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda path: SimpleNamespace(f_flag=os.ST_NOEXEC))
    with pytest.raises(polyjit.CompileError, match=r"mounted noexec.*Set TMPDIR or POLYJIT_CACHE_DIR"):
        polyjit.jit(lambda x: x + 1, strict=True, opt=0)(np.ones(3))
    monkeypatch.setattr(toolchain, "_found", {})
    with pytest.raises(Unsupported, match=r"^compiled code cannot be loaded"):
        toolchain.find()


@pytest.mark.skipif(not shutil.which("gcc-11"), reason="needs gcc-11")
def test_gcc_11_shuffles_to_other_widths(monkeypatch):
    def narrow(b, h, x, d):
        return b.sum(), h * h, x.astype(np.uint8), x.astype(np.int16), b[::3] * d[:30], np.tan(x) * d

    monkeypatch.setenv("POLYJIT_CC", "gcc-11")
    x = sample(90, np.float32, low=0)
    check(narrow, (sample(90, np.uint8), sample(90, np.float16), x, sample(90)), rtol=1e-6)
