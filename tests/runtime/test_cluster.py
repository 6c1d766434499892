"""Jitted functions in other processes: pickle, cloudpickle, multiprocessing and Dask."""

import copy
import pickle

import cloudpickle
import numpy as np
import pytest
from compare import assert_same

import polyjit


@polyjit.jit(strict=True, opt=1)
def double(x):
    return x * 2


def plain(x):
    return x * 2


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @polyjit.jit(strict=True, opt=1)
    def apply(self, x):
        return x * self.factor


@pytest.mark.parametrize("module", [pickle, cloudpickle])
def test_importable_function_goes_by_name(module):
    assert pickle.loads(module.dumps(double)) is double
    assert pickle.loads(module.dumps(Scaler.apply)) is Scaler.apply
    assert copy.deepcopy(double) is double


def test_wrapper_without_a_name_of_its_own_keeps_its_options():
    received = pickle.loads(pickle.dumps(polyjit.jit(plain, strict=True, opt=0)))
    assert received.__wrapped__ is plain
    assert "#pragma omp" not in received.inspect(np.ones(3)).c
    with pytest.raises(polyjit.CompileError):
        received(np.ones(3, object))


def test_bound_method():
    assert_same(pickle.loads(pickle.dumps(Scaler(3).apply))(np.arange(3)), np.arange(3) * 3)


def test_closure_that_calls_itself():
    @polyjit.jit(strict=True, opt=1)
    def power(x, times=(1, 1)):
        return power(x, times[1:]) * x if times else x

    power(np.arange(3))
    received = pickle.loads(cloudpickle.dumps(power))
    assert received.cache_info().variants == 0
    assert_same(received(np.arange(3)), np.arange(3) ** 3)


def test_function_from_a_notebook_cell_arrives_with_its_source(sandbox):
    sender = """
        import cloudpickle, linecache
        CELLS = {
            "<cell 1>": "def halve(x):\\n    while x.max() > limit:\\n        x /= 2\\n    return x\\n",
            "<cell 2>": "@polyjit.jit(strict=True, opt=1)\\ndef f(x, again=True):\\n"
                        "    return f(x, False) if again else halve(x)\\n",
        }
        for name, text in CELLS.items():
            linecache.cache[name] = (len(text), None, text.splitlines(True), name)
            exec(compile(text, name, "exec"))
        for limit in (4, 1):
            open(f"f{limit}.pickle", "wb").write(cloudpickle.dumps(f))
    """
    receiver = """
        import pickle
        for limit in (4, 1):
            f = pickle.load(open(f"f{limit}.pickle", "rb"))
            print(f(np.array([8.0, 16.0])).tolist(), f.inspect(np.ones(2)).captured_by)
    """
    sandbox.script(sender)
    assert sandbox.script(receiver).splitlines() == ["[2.0, 4.0] source", "[0.5, 1.0] source"]


def test_multiprocessing_with_fork_and_spawn(sandbox):
    code = """
        import multiprocessing, pickle

        @polyjit.jit(strict=True)
        def norms(x):
            return np.sqrt((x * x).sum(axis=1))

        if __name__ == "__main__":
            assert pickle.loads(pickle.dumps(norms)) is norms
            chunks = [np.full((rows, 900), 2.0) for rows in (900, 7, 1200)]
            norms(chunks[0])  # starts the threads that a fork loses
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(set(np.concatenate(pool.map_async(norms, chunks).get(100)).tolist()))
    """
    assert sandbox.script(code).split() == ["{60.0}", "{60.0}"]


def test_dask_cluster_with_ragged_chunks(sandbox):
    code = """
        import dask.array as da
        from distributed import Client, LocalCluster

        @polyjit.jit(strict=True)
        def centred(x):
            return x - x.max(axis=1, keepdims=True)

        @polyjit.jit(strict=True)
        def smooth(x):
            out = x.copy()
            out[1:-1] = (x[:-2] + x[1:-1] + x[2:]) / 3
            return out

        if __name__ == "__main__":
            x = np.random.default_rng(0).random((100, 30))
            chunked = da.from_array(x, chunks=((37, 5, 41, 17), (30,)))
            settings = dict(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0")
            with LocalCluster(**settings) as cluster, Client(cluster):
                blocks = chunked.map_blocks(centred, meta=x[:0, :0]).compute()
                overlaps = chunked.map_overlap(smooth, depth={0: 1}, boundary="none", meta=x[:0, :0]).compute()
            print(np.array_equal(blocks, centred.__wrapped__(x)), np.array_equal(overlaps, smooth.__wrapped__(x)))
            print(centred.cache_info().variants, len(os.listdir("cache")) > 2)
    """
    assert sandbox.script(code).splitlines() == ["True True", "0 True"]


def test_gradient_of_a_local_function_arrives_with_its_source():
    def energy(x):
        return (x * x).sum()

    received = pickle.loads(cloudpickle.dumps(polyjit.jit(polyjit.grad(energy), strict=True, opt=1)))
    assert_same(received(np.arange(3.0)), np.arange(3.0) * 2)
    assert received.inspect(np.ones(3)).captured_by == "source"
