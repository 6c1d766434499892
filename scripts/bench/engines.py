"""How each engine runs a workload.

An engine takes a workload's name and a list of its arguments, and returns a call without parameters.
After that call the list holds the updated arguments. Imports are local because the peers are
optional, and so that no process holds another engine's threads.
"""

import functools
import importlib
import types

from bench import training, workloads
from bench.rivals import EXPERT_PACKAGE
from bench.suites import SUITES, WORKLOADS


def with_numpy(name, args):
    return functools.partial(training.NUMPY_FORMS.get(name, WORKLOADS[name][0]), *args)


def with_jax(name, args):
    """The same source with `np` rebound, or a functional form. Inputs are already on the device."""
    import jax

    from bench.rivals.jax_forms import FORMS

    jax.config.update("jax_enable_x64", True)
    workloads.np = WORKLOADS[name][0].__globals__["np"] = jax.numpy
    if name == "training_step":
        return _jax_training(args)
    form, replaced = FORMS.get(name, (WORKLOADS[name][0], ()))
    compiled = jax.jit(form, donate_argnums=replaced)
    args[:] = map(jax.numpy.array, args)

    def call():
        return jax.block_until_ready(compiled(*args))

    def update():
        for position, value in zip(replaced, call(), strict=True):
            args[position] = value

    return update if replaced else call


def _jax_training(args):
    import jax

    step = jax.jit(training.jax_training_step, donate_argnums=(0, 1, 2))
    args[:] = jax.tree.map(jax.numpy.array, args)

    def call():
        loss, args[:3] = jax.block_until_ready(step(*args))
        return loss

    return call


def with_torch(name, args):
    import torch

    return functools.partial(torch.compile(WORKLOADS[name][0], fullgraph=True), *args)


def with_numba(name, args, parallel=True):
    import numba.extending

    function = WORKLOADS[name][0]
    for helper in list(function.__globals__.values()):
        if isinstance(helper, types.FunctionType) and helper is not function:
            numba.extending.register_jitable(helper)
    return functools.partial(numba.njit(function, parallel=parallel), *args)


def with_expert(name, args):
    forms = importlib.import_module(f"bench.rivals.{EXPERT_PACKAGE[name]}_forms")
    return functools.partial(getattr(forms, name), *args)


def with_typed_containers(name, args):
    from bench.rivals import typed_forms

    return functools.partial(getattr(typed_forms, name), *args)


def with_polyjit(name, args):
    import polyjit

    strict = all(suite.strict for suite in SUITES.values() if name in suite.workloads)
    return functools.partial(polyjit.jit(WORKLOADS[name][0], strict=strict), *args)


ENGINES = {
    "numpy": with_numpy,
    "jax": with_jax,
    "torch": with_torch,
    "numba": with_numba,
    "njit": functools.partial(with_numba, parallel=False),
    "expert": with_expert,
    "typed": with_typed_containers,
    "polyjit": with_polyjit,
}


def package(engine, name):
    """The package that `engine` needs for this workload, or None if it does not take part."""
    if name in training.WORKLOADS and engine not in ("polyjit", "numpy" if name in training.NUMPY_FORMS else "jax"):
        return None
    return EXPERT_PACKAGE.get(name) if engine == "expert" else "numba" if engine in ("njit", "typed") else engine
