"""The user's names and paths stay text, in ISL and in C."""

import runpy

import numpy as np
import pytest
from compare import assert_same

import polyjit

NAMES = """
    int restrict min max données データ floor mod exists rat infty NaN S0 i j n m x_s0 parts part threads
    arena status scratch own pj_exp PJ_OK f32x8 int64_t INFINITY NULL exp expf memcpy y0 j1 gamma _ __x
    f_k0 f_run pj_entry bool I FILE unix count out alignof __asm__ aligned_alloc size_t EOF
"""


def test_variables_with_awkward_names(tmp_path):
    """Each name is an array, a Python int that enters ISL, or a local, by turns."""
    for turn in range(3):
        arrays, integers, variables = (NAMES.split()[(turn + k) % 3 :: 3] for k in range(3))
        lines = [f"def f({', '.join(arrays + integers)}):", f"    total = {' + '.join(arrays)}"]
        for name in variables:
            lines += [f"    {name} = total * 0.5", f"    total = {name} + {name}"]
        lines += [f"    kept = np.exp(total[{' + '.join(integers)} :] / 99)", "    return kept / kept.sum()"]
        path = tmp_path / f"turn{turn}.py"
        path.write_text("\n".join(["import numpy as np", *lines]), encoding="utf-8")
        function = runpy.run_path(path)["f"]
        args = [np.arange(70.0) / k for k, _ in enumerate(arrays, 1)] + [1] * len(integers)
        assert_same(polyjit.jit(function, strict=True)(*args), function(*args), rtol=1e-12)


@pytest.mark.parametrize("text", ["a*/b \"c\" 'd' {0}\n#error e\\", "??/ /* \udcff", "int", "exp", "pj_entry"])
def test_function_names_paths_and_keys(text):
    namespace = {"np": np, "KEY": text}
    exec(compile("def f(d, index):\n    return np.exp(d[KEY][index])", f"/{text}/{text}.py", "exec"), namespace)
    function = namespace["f"]
    function.__name__ = function.__qualname__ = text
    jitted, args = polyjit.jit(function, strict=True, opt=1), {text: np.zeros(3)}
    assert_same(jitted(args, np.arange(2)), np.ones(2))
    with pytest.raises(IndexError) as caught:
        jitted(args, np.arange(4))
    assert text in str(caught.value)


def test_greek_names_are_spelled_out():
    x = np.ones(3)
    text = polyjit.jit(lambda μ, Δt, größe: μ * Δt + größe, opt=1).inspect(x, x.copy(), x.copy()).c
    assert "mu[i] * Deltat[i] + grosse[i]" in text


def test_an_array_is_put_down_to_the_line_that_makes_it():
    def running_sum(x):
        y = x.copy()
        for i in range(1, len(y)):
            y[i] += y[i - 1]
        return y

    line = running_sum.__code__.co_firstlineno + 1
    assert f"y[i] = x[i];  /* test_names.py:{line} */" in polyjit.jit(running_sum, opt=1).inspect(np.ones(3)).c
