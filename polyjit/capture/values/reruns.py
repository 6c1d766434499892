"""Values for which only Python has the answer, such as a NaN that is a key.

Compiled code stops at one, and the call is run again as Python. That is right only if the first run has done nothing
that the second would notice or repeat. It may have written to an array that it never reads, as those writes are
simply made again.
"""

from __future__ import annotations

from polyjit.capture.state import current
from polyjit.errors import NeedsPython, SafeToRerun, Unsupported
from polyjit.ir.dtypes import BOOL
from polyjit.ir.graph import walk
from polyjit.ops.core import primitives, scalars
from polyjit.ops.core.mixed import Flag
from polyjit.ops.core.tracer import tracer


def can_rerun() -> bool:
    """Whether the call can surely start again as Python from this point."""
    state = current()
    site = state.here("after a change")
    if state.loops and site not in state.choices.conservative:  # the rest of the body comes before the next iteration
        state.last_checks.append(lambda: state.choices.backtrack([site] * _has_changed()))
    return site not in state.choices.conservative and not _has_changed()


def _has_changed() -> bool:
    scopes = tracer().scopes
    routines = (node.routine for scope in scopes for node in walk(scope.nodes) if node.routine)
    has_effect = any(routine.is_effect and not routine.only_reports for routine in routines)
    return has_effect or any(storage.external and storage.written and storage.is_read for storage in scopes[0].versions)


def rerun_or_refuse(where: Flag, reason: str) -> None:
    """Leave the call to Python where a condition holds. If it may be too late for that, refuse the code."""
    if where is not False and not can_rerun():
        raise Unsupported(f"{reason}, after an argument is updated or an effect; do that later, or in another function")
    _stop(where, SafeToRerun, reason)


def rerun_or_raise(where: Flag, reason: str) -> None:
    """The same for code that is too common to refuse. If it is too late, the call raises (`passes/reruns.py`)."""
    _stop(where, NeedsPython, reason)


def _stop(where: Flag, error: type[NeedsPython], reason: str) -> None:
    if where is not False:
        scalars.require(primitives.constant(False, BOOL) if where is True else ~where, error, reason)
