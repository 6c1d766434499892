"""Holds a jitted function to the numbers that Python draws, and to the state in which it leaves every generator."""

import copy
import pickle
import random

import numpy as np

import polyjit
from tests.compare import assert_same


def plain(value):
    """With the state of each generator in its place."""
    if isinstance(value, np.random.RandomState):
        return repr(value.get_state(legacy=False)), pickle.dumps(value.get_state(legacy=False))
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state), pickle.dumps(value.bit_generator.state)
    if isinstance(value, random.Random):
        return pickle.dumps(value.getstate())
    if isinstance(value, tuple | list):
        return type(value)(map(plain, value))
    return plain(list(vars(value).items())) if hasattr(value, "__dict__") else value


def outcome(function, args):
    """The result or the class of the exception, the arguments afterwards, and the global generators."""
    np.random.seed(1)
    random.seed(1)
    args = copy.deepcopy(args)
    try:
        with np.errstate(all="ignore"):
            result = function(*args)
    except (ValueError, ArithmeticError, IndexError) as error:
        result = type(error).__name__
    return plain((result, args, np.random.mtrand._rand, random._inst))


def check(function, *calls, opt=1):
    jitted = polyjit.jit(function, strict=True, opt=opt)
    for number, args in enumerate(calls):
        assert_same(outcome(jitted, args), outcome(function, args), where=f"call {number}")
    return jitted


def calls_python(jitted, *args):
    return "arena->python" in jitted.inspect(*args).c
