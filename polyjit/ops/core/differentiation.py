"""Whether a derivative will be taken of the code that is being captured, and the rules that it then needs.

Most derivatives follow from the graph's primitives. A library call has none, and the formula of a complex function has
special cases whose slopes are wrong. Those are captured by a rule instead, which ties them to their derivative.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

import numpy as np

from polyjit.ir.dtypes import DType
from polyjit.ops.core.dispatch import Definition

# These find a rule, which takes a definition of the function and then the function's arguments.
FunctionRules = Callable[[object], Definition | None]
KernelRules = Callable[[np.ufunc, DType], Definition | None]  # the arguments have been promoted to that dtype


class _State(NamedTuple):
    order: int
    of_functions: FunctionRules
    of_kernels: KernelRules


_state: ContextVar[_State | None] = ContextVar("differentiation", default=None)


def is_differentiating() -> bool:
    state = _state.get()
    return state is not None and state.order > 0


@contextmanager
def differentiating(times: int, of_functions: FunctionRules, of_kernels: KernelRules) -> Iterator[None]:
    """The code that is captured meanwhile will be differentiated so many more times."""
    outer = _state.get()
    with _entered(_State((outer.order if outer else 0) + times, of_functions, of_kernels)):
        yield


@contextmanager
def one_order_lower() -> Iterator[None]:
    """For the two halves of a rule, which only a higher derivative looks into."""
    state = _state.get()
    assert state
    with _entered(state._replace(order=state.order - 1)):
        yield


@contextmanager
def _entered(state: _State) -> Iterator[None]:
    token = _state.set(state)
    try:
        yield
    finally:
        _state.reset(token)


def definition(function: object, usual: Definition) -> Definition:
    """What stands for a library's function at this point of the capture."""
    return _with_rule(lambda state: state.of_functions(function), usual)


def kernel(ufunc: np.ufunc, dtype: DType, usual: Definition) -> Definition:
    return _with_rule(lambda state: state.of_kernels(ufunc, dtype), usual)


def _with_rule(find: Callable[[_State], Definition | None], usual: Definition) -> Definition:
    """A rule calls the function one order lower. So it finds itself again for each higher derivative, then `usual`."""
    state = _state.get()
    rule = find(state) if state and state.order > 0 else None
    return partial(rule, lambda *args, **kwargs: _with_rule(find, usual)(*args, **kwargs)) if rule else usual
