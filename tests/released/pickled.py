"""Objects for the pickles of a release. To make those, run this file with that release of polyjit installed."""

import base64
import json
import linecache
import pickle
import sys
from pathlib import Path

import numpy as np

import polyjit


@polyjit.rule(lambda x: np.log(1 + np.exp(x)))
def softplus(x):
    return np.logaddexp(0, x)


def plain_elu(x):
    return np.where(x > 0, x, np.expm1(x))


def elu_slope(x):
    return np.where(x > 0, 1, np.exp(x))


def twice(x):
    return 2 * x


def twice_forward(x):
    return 2 * x, None


def twice_backward(_, g):
    return (3 * g,)


elu = polyjit.custom_op("x > 0 ? x : expm1(x)", plain_elu, elu_slope)
skewed = polyjit.custom_vjp(twice)
skewed.defvjp(twice_forward, twice_backward)


def loss(x):
    return (np.log(1 + np.exp(x)) + elu(x) + skewed(x)).sum()


@polyjit.jit(strict=True, opt=0)
def positive_total(x):
    total = 0.0
    for value in x:  # which needs the source
        if value > 0:
            total += value
    return total


class Model:
    def __init__(self, scale):
        self.scale = scale

    @polyjit.jit(strict=True, opt=0)
    def apply(self, x):
        return x * self.scale


def objects():
    return {
        "decorated": positive_total,
        "with a rule": polyjit.jit(loss, strict=True, opt=0, rules=[softplus]),
        "method": Model(3.0).apply,
        "gradient": polyjit.grad(loss),
        "jitted gradient": polyjit.jit(polyjit.value_and_grad(loss, (0,)), strict=True, opt=0),
        "custom operation": elu,
        "custom gradient": skewed,
        "rule": softplus,
    }


if __name__ == "__main__":
    import cloudpickle
    import pickled

    # As in a notebook, where the receiver cannot import the functions and has no file to read them from.
    text, cell = Path(__file__).read_text().partition("\n\nif __name__")[0], {"__name__": "__main__"}
    linecache.cache["<cell>"] = (len(text), None, text.splitlines(keepends=True), "<cell>")
    exec(compile(text, "<cell>", "exec"), cell)
    made = {"by name": pickle.dumps(pickled.objects()), "by value": cloudpickle.dumps(cell["objects"]())}
    record = {"python": sys.version_info[:2], **{how: base64.b64encode(data).decode() for how, data in made.items()}}
    Path(__file__).with_name(f"{polyjit.__version__}.json").write_text(json.dumps(record, indent=1) + "\n")
