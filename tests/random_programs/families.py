"""From a seed to a program."""

from random import Random

from tests.random_programs import (
    array_code,
    breadth,
    drivers,
    effects,
    filters,
    helpers,
    indexing,
    lanes,
    layers,
    loops,
    masks,
    numbers,
    phasors,
    plans,
    products,
    routines,
    rows,
    segments,
    selections,
    stencils,
    stores,
    triangles,
    variables,
)
from tests.random_programs.program import Program

FAMILIES = {
    "arrays": array_code.generate,
    "stores": stores.generate,
    "indexing": indexing.generate,
    "loops": loops.generate,
    "branches": loops.generate_branches,
    "stencils": stencils.generate,
    "variables": variables.generate,
    "products": products.generate,
    "triangles": triangles.generate,
    "lanes": lanes.generate,
    "phasors": phasors.generate,
    "rows": rows.generate,
    "segments": segments.generate,
    "breadth": breadth.generate,
    "helpers": helpers.generate,
    "filters": filters.generate,
    "masks": masks.generate,
    "layers": layers.generate,
    "routines": routines.generate,
    "drivers": drivers.generate,
    "classes": numbers.generate_classes,
    "integers": numbers.generate_integers,
    "selections": selections.generate,
}
_PLAIN = [
    FAMILIES[name]
    for name in ("arrays", "stores", "loops", "branches", "stencils", "variables", "helpers", "filters", "masks")
]
FAMILIES |= {"effects": effects.generator(_PLAIN, opaque=False), "opaque": effects.generator(_PLAIN, opaque=True)}
FAMILIES["plans"] = plans.generator([FAMILIES[name] for name in ("loops", "loops", "loops", "branches", "stencils")])


def generate(family: str, seed: int) -> Program:
    return FAMILIES[family](Random(f"{family} {seed}"))
