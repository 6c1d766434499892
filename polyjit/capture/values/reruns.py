"""Values for which only Python has the answer, such as a NaN that is a key.

Compiled code stops at one, and the call is run again as Python. That is right only if the first run has done nothing
that the second would notice or repeat. It may have written to an array that it never reads, as those writes are
simply made again.
"""

from __future__ import annotations

from polyjit.capture.state import current
from polyjit.errors import SafeToRerun, Unsupported
from polyjit.ir.dtypes import BOOL
from polyjit.ops.core import primitives, scalars
from polyjit.ops.core.mixed import Flag
from polyjit.ops.core.tracer import tracer


def can_rerun() -> bool:
    """Whether the call can surely start again as Python from this point."""
    state = current()
    site = state.here("after a change")
    if _has_changed() or site in state.choices.conservative:
        return False
    # In a loop or a recursion, the rest of the body comes before the next visit.
    if body := next((scope for scope in tracer().scopes[1:] if not scope.runs_once), None):
        if not (sites := state.notes.setdefault((body, can_rerun), [])):
            body.at_end.append(lambda: state.choices.backtrack(sites * _has_changed()))
        sites.append(site)
    return True


def _has_changed() -> bool:
    trace = tracer()
    is_updated = (storage.external and storage.written and storage.is_read for storage in trace.scopes[0].versions)
    return trace.has_effects or any(is_updated)


def rerun_or_refuse(where: Flag, reason: str) -> None:
    """Leave the call to Python where a condition holds. If it may be too late for that, refuse the code."""
    if where is not False and not can_rerun():
        raise Unsupported(f"{reason}, after an argument is updated or an effect; do that later, or in another function")
    if where is not False:
        scalars.require(primitives.constant(False, BOOL) if where is True else ~where, SafeToRerun, reason)
