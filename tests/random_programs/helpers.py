"""Programs that call another random program as a helper, on two sets of arguments, so that its kernels repeat."""

from dataclasses import replace
from random import Random

from tests.random_programs import array_code, indexing, loops, products, stencils, stores
from tests.random_programs.program import Program

BODIES = [array_code.generate, stores.generate, indexing.generate, loops.generate, stencils.generate]
BODIES += [products.generate] * 2


def generate(rng: Random) -> Program:
    helper = rng.choice(BODIES)(rng)
    sizes = str.maketrans("nmk", rng.choice(["nmk", "mkn", "knm", "nnn"]))
    twins = tuple(
        replace(p, name=f"{p.name}2", axes=p.axes.translate(sizes), indexes=p.indexes.translate(sizes))
        for p in helper.used
    )
    lines, results = helper.source.replace("def program", "def helper").splitlines(), []
    for parameters in rng.sample([helper.used, twins, twins], rng.randint(2, 3)):
        names = [f"t{100 + len(results) + k}" for k in range(len(helper.results))]
        call = f"helper({', '.join(parameter.name for parameter in parameters)})"
        lines.append(f"{', '.join(names)} = {call}" if names else call)
        results += names
    return Program(helper.used + twins, tuple(lines), tuple(results))
