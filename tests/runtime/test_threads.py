"""Python threads, forks, and sharing the machine with other libraries."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compare import assert_same
from threadpoolctl import threadpool_limits

import polyjit
from polyjit.runtime import compiler, toolchain

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def openmp():
    if not toolchain.find().target.openmp:
        pytest.skip("needs OpenMP")


WORK = """
    @polyjit.jit(strict=True)
    def work(x):
        return np.exp(x).sum(axis=1)

    def is_right():
        x = np.linspace(0, 1, 1_000_000).reshape(1000, 1000)
        return np.allclose(work(x), work.__wrapped__(x))

    def new_threads():
        before = len(os.listdir("/proc/self/task"))
        assert is_right()
        time.sleep(0.1)
        return len(os.listdir("/proc/self/task")) - before

    def in_child(function):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(function())
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    import signal, threading, time
"""


def with_temporary(x):
    y = x * x
    y[1:] = y[1:] + y[::-1][1:]
    return y[::-1] - y.max()


def test_many_threads_compile_once_and_keep_their_scratch_apart(empty_cache, monkeypatch):
    toolchain.find()
    builds = []
    for name in ("build", "link"):  # in one piece, or in several
        real = getattr(compiler, name)
        monkeypatch.setattr(compiler, name, lambda *args, real=real: builds.append(1) or real(*args))
    jitted, start = polyjit.jit(with_temporary, strict=True), threading.Barrier(8)

    def hammer(seed):
        x = np.random.default_rng(seed).integers(0, 100, 20_000 + seed)
        want = with_temporary(x)
        start.wait()
        return all(np.array_equal(jitted(x), want) for _ in range(100))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(hammer, range(8)))
    assert jitted.inspect(np.arange(20_000)).scratch_bytes > 0
    assert (len(builds), jitted.cache_info().variants) == (1, 1)


def test_threads_compile_different_functions_at_once(empty_cache):
    def run(function):
        assert_same(polyjit.jit(function, strict=True, opt=1)(x), function(x))

    x = np.arange(12).reshape(3, 4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, [lambda x: x.sum(0), lambda x: x - x.max(), lambda x: x.T * 2, lambda x: x @ x.T]))


def test_python_runs_during_a_kernel():
    @polyjit.jit(strict=True, opt=1)
    def settle(x):
        for _ in range(30):
            x[...] = np.sin(x)

    x, seen = np.ones(300_000), set()
    thread = threading.Thread(target=settle, args=(x,))
    thread.start()
    while thread.is_alive():
        seen.add((x[0], x[-1]))
        time.sleep(0.001)
    assert seen - {(1, 1), (x[0], x[-1])}


def test_fork_during_a_compile_of_the_same_function_and_after_a_threaded_call(sandbox):
    sandbox.compiler(
        'if grep -qs pj_entry "$1" && [ ! -e started ]; then\n'
        "touch started; while [ ! -e resume ]; do sleep 0.02; done; fi"
    )
    code = """
        thread = threading.Thread(target=is_right)
        thread.start()
        while not os.path.exists("started"):
            time.sleep(0.01)
        print(in_child(is_right))
        open("resume", "w").close()
        thread.join()
        print(is_right(), in_child(is_right), is_right())
    """
    assert sandbox.script(WORK, code).split() == ["1", "True", "1", "True"]


def test_fork_while_another_thread_is_in_our_passes(sandbox):
    code = """
        from polyjit import pipeline
        real, inside = pipeline.compile_graph, threading.Event()
        pipeline.compile_graph = lambda *args: (inside.set(), time.sleep(0.2), real(*args))[-1]
        threading.Thread(target=is_right).start()
        inside.wait()
        other = polyjit.jit(lambda x: x + 1, strict=True, opt=0)
        print(in_child(lambda: is_right() and other(np.ones(2)).tolist() == [2, 2]))
    """
    assert sandbox.script(WORK, code) == "1"


@linux_only
def test_threadpoolctl_limits_even_the_first_call(sandbox, openmp):
    code = """
        from threadpoolctl import threadpool_limits
        with threadpool_limits(1, "openmp"):
            print(new_threads())
        with threadpool_limits(3, "openmp"):
            print(new_threads())
    """
    assert sandbox.script(WORK, code).split() == ["0", "2"]


@linux_only
def test_default_follows_the_affinity(sandbox, openmp):
    del sandbox.environment["OMP_NUM_THREADS"]
    pinned = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    assert sandbox.script(pinned, WORK, "print(new_threads())") == "0"


def test_idle_threads_soon_leave_the_cores_to_others(sandbox, openmp):
    sandbox.environment["OPENBLAS_NUM_THREADS"] = "1"
    code = """
        x, burnt = np.ones((1000, 1000)), []
        for _ in range(9):
            work(x)
            before = time.process_time()
            time.sleep(0.03)
            burnt.append(time.process_time() - before)
        print(np.median(burnt), os.system('test -z "$GOMP_SPINCOUNT$KMP_BLOCKTIME"'))
    """
    seconds, leaked = sandbox.script(WORK, code).split()
    assert float(seconds) < 0.002
    assert leaked == "0"


def test_same_bits_on_any_number_of_threads(openmp):
    @polyjit.jit(strict=True)
    def sums(x, w):
        return x.sum(), x.mean(axis=0), x.var(axis=1), x @ w, x[0] @ x.T

    random = np.random.default_rng(0)
    for rows, columns in [(701, 1003), (5, 150_001), (150_001, 5)]:
        x, w = random.standard_normal((rows, columns), np.float32), random.standard_normal((columns, 37), np.float32)
        results = []
        for threads in (1, 2, 3):
            with threadpool_limits(threads, "openmp"):
                results.append(sums(x, w))
        assert_same(results[1:], results[:1] * 2)


def test_floating_point_state_is_untouched(sandbox):
    code = """
        import ctypes
        def state():
            tiny = np.float64(sys.float_info.min)
            return ctypes.CDLL(None).fegetround(), tiny / 2 > 0, tiny / 2 * 2 == tiny, np.geterr()
        before = state()
        subnormal = np.full((1000, 1000), 1e-40, np.float32)
        halved = polyjit.jit(lambda x: (x / 2, np.rint(x), np.log(x - 1)), strict=True)(subnormal)[0]
        with np.errstate(all="raise"):
            np.ones(3) + 1  # would raise if our NaNs had left a flag that NumPy sees
        print(state() == before, before[1:3] == (True, True), np.array_equal(halved, subnormal / 2))
    """
    assert sandbox.script(code) == "True True True"
