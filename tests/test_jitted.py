"""A jitted function behaves as a function."""

import functools
import inspect
import os
import subprocess
import sys
import weakref

import pytest
from in_parts import opaque

import polyjit

pytestmark = pytest.mark.filterwarnings("ignore::polyjit.FallbackWarning")

RELOADING = """
import os, sys, time
from IPython.core.interactiveshell import InteractiveShell

def save(k):
    path = os.path.join(os.path.dirname(__file__), "model.py")
    with open(path, "w") as file:
        file.write(f"import polyjit{sys.argv[1] * k}\\n@polyjit.jit(strict=True)\\ndef f(x): return x + {k}\\n")
    os.utime(path, (time.time() + 10 * k,) * 2)

save(1)
shell = InteractiveShell.instance()
for cell in ("%load_ext autoreload\\n%autoreload 2", "from model import f", "print(f(1.0))"):
    shell.run_cell(cell)
save(5)
shell.run_cell("print(f(1.0), f.inspect(1.0).captured_by)")
"""


@pytest.mark.parametrize("statement", ["", "; polyjit.jit"], ids=["the function alone", "the whole module"])
def test_autoreload_updates_an_imported_function(tmp_path, statement):
    (tmp_path / "main.py").write_text(RELOADING)
    env = os.environ | {"IPYTHONDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, tmp_path / "main.py", statement], capture_output=True, text=True, env=env, check=True
    )
    assert done.stdout.split() == ["2.0", "6.0", "source"], done.stderr


def test_attributes_are_the_functions_own():
    def step(x, scale=2):
        """One step."""
        return x * scale * step.order

    step.order = 2
    jitted = polyjit.jit(step, strict=True)
    assert (jitted.order, jitted.__doc__, jitted.__name__, jitted(1.0)) == (2, "One step.", "step", 4.0)
    jitted.order, jitted.__defaults__ = 3, (5,)
    assert jitted(1.0) == step(1.0) == 15.0
    assert inspect.signature(jitted) == inspect.signature(step)
    assert functools.wraps(jitted)(lambda: None).order == 3
    del jitted.order
    assert not hasattr(step, "order")


def test_bound_methods_compare_equal():
    class Model:
        @polyjit.jit
        def step(self, x):
            """One step."""
            return x

    model = Model()
    assert model.step == model.step != Model().step and len({model.step, model.step}) == 1
    assert model.step.__doc__ == "One step." and weakref.WeakMethod(model.step)() == model.step


@polyjit.jit
def down(n):
    opaque(abs, n)
    return 0 if n == 0 else 1 + across(n - 1)


@polyjit.jit
def across(n):
    opaque(abs, n)
    return 0 if n == 0 else 1 + down(n - 1)


def test_recursion_in_python_keeps_its_depth():
    depth = sys.getrecursionlimit() - len(inspect.stack(0)) - 50
    assert [down(depth) for _ in range(5)] == [depth] * 5


def test_capture_gives_up_on_a_long_computation_in_plain_python():
    def spell(n):
        return "a" if n < 2 else spell(n - 1) + spell(n - 2)[:1]

    with pytest.raises(polyjit.CompileError):
        polyjit.jit(lambda: spell(40), strict=True)()
