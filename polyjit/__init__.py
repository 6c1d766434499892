"""A polyhedral JIT for NumPy: put `@polyjit.jit` on the function you already have."""

from polyjit import random
from polyjit.errors import CompileError, FallbackWarning, ScheduleError
from polyjit.extensions.custom_op import custom_op
from polyjit.extensions.custom_vjp import custom_vjp
from polyjit.extensions.gradients import grad, stop_gradient, value_and_grad, vjp
from polyjit.extensions.jacobians import hessian, jacobian, jvp
from polyjit.extensions.plans import Schedule
from polyjit.extensions.rules import rule
from polyjit.jitted import jit
from polyjit.runtime.arena import release_scratch, scratch_bytes
from polyjit.version import VERSION

__version__ = VERSION
__all__ = [
    "CompileError",
    "FallbackWarning",
    "Schedule",
    "ScheduleError",
    "custom_op",
    "custom_vjp",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "random",
    "release_scratch",
    "rule",
    "scratch_bytes",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]
