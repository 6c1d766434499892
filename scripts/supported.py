"""Rewrites the tables of docs/supported.md from the definitions in polyjit/ops."""

import inspect
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from polyjit.ops import lookup
from polyjit.ops.core import registry
from polyjit.ops.numpy import ufuncs
from polyjit.ops.python import special_math
from polyjit.ops.scipy import fft, lapack, linalg, special

PAGE = Path(__file__).parents[1] / "docs" / "supported.md"

# By the module that defines a function.
TOPICS = {
    "Making arrays": ("creation", "grids", "index_arrays", "spectra"),
    "Shapes and views": ("attributes", "views", "reshape", "strides", "bits", "byte_order", "flags"),
    "Joining and rearranging": ("joining", "padding", "arranging"),
    "Indexing and searching": ("indexing", "scatter", "masks", "searching", "membership", "extremes"),
    "Sorting and counting": ("sorting", "unique", "quantiles", "histograms"),
    "Elementwise functions": ("elementwise", "selection"),
    "Reductions and statistics": ("reductions", "extremes", "statistics"),
    "Products and norms": ("products", "einsum", "linalg"),
    "Differences, convolutions and polynomials": ("calculus", "polynomials"),
}
LIBRARY = ("routines", "factorisations", "fourier")
SUBSCRIPTED = {
    type(np.mgrid).__getitem__: ["mgrid[]", "ogrid[]"],
    type(np.r_).__getitem__: ["r_[]", "c_[]"],
    type(np.s_).__getitem__: ["s_[]"],
}


def names_of(function):
    if function in SUBSCRIPTED:
        return SUBSCRIPTED[function]
    package = getattr(function, "__module__", "numpy").partition(".")[2]
    return [".".join(filter(None, [package, function.__name__]))]


def module_of(definition):
    while isinstance(definition, partial):
        definition = definition.func
    return definition.__module__.rpartition(".")[2]


def options_of(definition):
    parameters = inspect.signature(definition).parameters.values()
    return ", ".join(parameter.name for parameter in parameters if parameter.default is not parameter.empty)


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(set(names), key=lambda name: (name.startswith("."), name)))


def table(entries):
    """One row for each set of optional arguments."""
    rows = defaultdict(list)
    for name, definition in entries:
        rows[options_of(definition)].append(name)
    lines = sorted(f"| {listed(names)} | {options or 'none'} |" for options, names in rows.items())
    return "\n".join(["| Functions | Optional arguments |", "| --- | --- |", *lines])


def sections():
    scalar_types = [f for f in registry.FUNCTIONS if isinstance(f, type) and issubclass(f, np.generic)]
    elementwise = [f for f in ufuncs.KERNELS if f in registry.FUNCTIONS]
    python = [f for f, definition in registry.FUNCTIONS.items() if module_of(definition) in ("builtin", "special_math")]
    own = [f for f in registry.FUNCTIONS if getattr(f, "__module__", "").startswith("polyjit")]
    functions = {f: d for f, d in registry.FUNCTIONS.items() if f not in {*scalar_types, *elementwise, *python, *own}}
    entries = [(name, definition) for function, definition in functions.items() for name in names_of(function)]
    entries += [
        (f".{name}()", d) for name, d in registry.METHODS.items() if name in vars(np.ndarray) and name[0] != "_"
    ]

    def defined_in(*modules):
        return [(name, definition) for name, definition in entries if module_of(definition) in modules]

    missing = set(entries) - set(defined_in(*LIBRARY, *sum(TOPICS.values(), ())))
    assert not missing, f"no topic has {missing}"
    return {
        "ufuncs": listed(f.__name__ for f in elementwise),
        "methods": table((f"ufunc.{name}", partial(d, np.add)) for name, d in lookup.UFUNC_METHODS.items()),
        "functions": "\n\n".join(f"### {topic}\n\n{table(defined_in(*modules))}" for topic, modules in TOPICS.items()),
        "attributes": listed([*registry.ATTRIBUTES, "dtype", "ndim"]),
        "math": listed(f.__name__ for f in python if f.__module__ == "math"),
        "on entry": listed(f.__name__ for f in special_math.ON_ENTRY),
        "special": f"The ufuncs {listed(special.KERNELS)}, and:\n\n{table(special.FORMULAS.items())}",
        "special routines": table(special.ROUTINES.items()),
        "scipy.linalg": table(linalg.FUNCTIONS.items()),
        "lapack": listed(lapack.ROUTINES),
        "scipy.fft": table(fft.FUNCTIONS.items()),
        "routines": table(defined_in(*LIBRARY)),
    }


def current_page():
    page = PAGE.read_text()
    for name, text in sections().items():
        page, count = re.subn(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{text}\n\g<2>", page)
        assert count == 1, f"the page has no place for {name}"
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page())
