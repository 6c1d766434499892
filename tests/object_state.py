"""Holds a jitted function to what Python leaves in the caller's objects, their identities included."""

import copy
import random
from collections import deque

import numpy as np

import polyjit
from tests.compare import assert_same
from tests.generators import plain


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def _objects(value, found):
    """Every array, container and object in a value, in a fixed order and with repeats."""
    is_mutable = isinstance(value, np.ndarray | list | dict | set | deque) or hasattr(value, "__dict__")
    is_new = not any(value is other for other in found)
    found += [value] * is_mutable
    if is_new and not isinstance(value, np.ndarray):
        parts = value if isinstance(value, list | tuple | dict) else getattr(value, "__dict__", ())
        for part in parts.values() if isinstance(parts, dict) else parts:
            _objects(part, found)
    return found


def _states(value):
    """Objects as their attributes, and generators as their states."""
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        return plain(value)
    if isinstance(value, dict):
        return type(value), [(key, _states(item)) for key, item in value.items()]
    if isinstance(value, set):
        return set, list(value)
    if isinstance(value, list | tuple | deque):
        return type(value), list(map(_states, value))
    return (type(value), _states(vars(value))) if isinstance(value, Box) else value


def _history(function, args, calls):
    """What some calls leave, with the objects of before the first and which of them all are one."""
    before, outcomes = _objects(args, []), []
    np.random.seed(0)
    for _ in range(calls):
        try:
            outcomes.append(function(*args))
        except polyjit.CompileError:
            raise
        except Exception as error:
            outcomes.append(type(error).__name__)
    everything = _objects([before, outcomes, args], [])
    identities = [next(k for k, other in enumerate(everything) if other is one) for one in everything]
    arrays = [one for one in everything if isinstance(one, np.ndarray)]
    left = _states((outcomes, args, before, np.random.mtrand._rand))
    return left, identities, [[np.shares_memory(a, b) for a in arrays] for b in arrays]


def same(function, *cases, calls=2, variants=None, rtol=None, opt=1, strict=True):
    """Call the function several times on each tuple of arguments, and compare all that it leaves with Python."""
    jitted = polyjit.jit(function, strict=strict, opt=opt)
    for args in cases:
        with np.errstate(all="ignore"):
            assert_same(*(_history(f, copy.deepcopy(args), calls) for f in (jitted, function)), rtol)
    assert variants in (None, jitted.cache_info().variants)
    return jitted
