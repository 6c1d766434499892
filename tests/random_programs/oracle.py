"""What a call has to give.

NumPy's outcome is the centre. The program then runs a few more times with each inexact operation pushed around
within its error bound. An element that never moves has to match bit for bit, and one that does gets a multiple
of its movement. If anything jumps, an inexact value has met a discontinuity, and the call proves nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from polyjit import CompileError
from tests.random_programs.audit import Audit, TooLarge
from tests.random_programs.inputs import Call
from tests.random_programs.latitude import Unspecified
from tests.random_programs.outcome import Outcome, observe
from tests.random_programs.program import Program

RANDOM_PUSHES = 4
RUNS_IF_INEXACT = RANDOM_PUSHES + 3
MARGIN = 8
JUMP = 1e-3


@dataclass(frozen=True)
class Expected:
    outcome: Outcome
    tolerances: dict[str, np.ndarray]  # NaN where even the sign of zero is settled
    may_overflow: bool = False  # a Python int passes int64, in a program that may have changed something by then
    has_computed_nan: bool = False  # its sign depends on the CPU, whereas that of a NaN which is only moved does not

    def difference(self, got: Outcome) -> str | None:
        want = self.outcome
        if isinstance(got.error, CompileError):
            return f"{'bug' if 'a bug in polyjit' in str(got.error) else 'refused'}: {got.error}"
        if self.may_overflow and type(got.error) is OverflowError:
            return None
        if type(got.error) is not type(want.error):
            return f"exception: {got.error!r}, expected {want.error!r}"
        for name, form in want.forms.items():
            if got.forms.get(name) != form:
                return f"form: {name} is {got.forms.get(name)}, expected {form}"
        for name, value in want.values.items():
            a, b = np.asarray(got.values[name]), np.asarray(value)
            wrong = ~_identical(a, b)
            if b.dtype.kind == "f" and not self.has_computed_nan:
                wrong |= np.signbit(a) != np.signbit(b)
            if name in self.tolerances:
                wrong &= ~(_distance(a, b) <= self.tolerances[name])
            if wrong.any():
                at = tuple(map(int, np.argwhere(wrong)[0]))
                return f"value: {name} at {at} is {a[at]}, expected {b[at]} ({wrong.sum()} of {b.size} differ)"
        for name, pages in got.written.items():
            if extra := pages - want.written[name]:
                return f"write: pages {sorted(extra)[:5]} of {name} are written, and Python leaves them alone"
        return None


def expect(program: Program, call: Call) -> Expected:
    """Raises `Unspecified` or `TooLarge` for a call that cannot be judged."""
    centre = Audit()
    audited = run_audited(centre, program, call)
    plain = observe(program.load(), program, call)
    if Expected(plain, {}, False, centre.has_computed_nan).difference(replace(audited, written={})):
        plain = replace(audited, written=plain.written)  # NumPy's depends on its traversal, so the contract defines it
    # NumPy skips `x[i] = x[j]` where the two rows turn out to be one. The audit reads first, and does assign them.
    plain = replace(
        plain, written={name: pages | plain.written.get(name, set()) for name, pages in audited.written.items()}
    )
    may_overflow = centre.outgrows and not program.is_pure
    if not centre.inexact:
        return Expected(plain, {}, may_overflow, centre.has_computed_nan)
    rng = np.random.default_rng(0)
    pushes = [
        np.ones,
        lambda shape: -np.ones(shape),
        *[lambda shape: rng.uniform(-1, 1, shape)] * RANDOM_PUSHES,
    ]
    others = [run_audited(Audit(push), program, call) for push in pushes]
    if any(other.forms != plain.forms or type(other.error) is not type(plain.error) for other in others):
        raise Unspecified("rounding decides a shape or an exception")  # within the contract's error bounds
    return Expected(
        plain,
        {name: _tolerance(value, [other.values[name] for other in others]) for name, value in plain.values.items()},
        may_overflow,
        centre.has_computed_nan,
    )


def run_audited(audit: Audit, program: Program, call: Call) -> Outcome:
    outcome = observe(audit.load(program.source), program, call)
    if isinstance(outcome.error, Unspecified | TooLarge):
        raise outcome.error
    return outcome


def _tolerance(value, others: list) -> np.ndarray:
    centre, others = np.asarray(value), np.asarray(others)
    moves = ~_identical(others, centre).all(axis=0)
    if not moves.any():
        return np.array(np.nan)
    movement = _distance(others, centre).max(axis=0)
    if centre.dtype.kind not in "fc" or not np.all(
        np.isfinite(movement) & (movement <= JUMP * (1 + abs(centre))) | ~moves
    ):
        raise Unspecified("an inexact value meets a discontinuity")  # within the contract's error bounds
    # A push that later rounding happened to absorb must not make an element look exact.
    with np.errstate(all="ignore"):
        rounding = MARGIN * np.spacing(abs(centre)) if movement.any() else 0
    return np.where(moves | ((centre != 0) & movement.any()), MARGIN * movement + rounding, np.nan)


def _identical(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if b.dtype.kind == "c":
        return _identical(a.real, b.real) & _identical(a.imag, b.imag)
    if b.dtype.kind != "f":
        return np.asarray(a == b)
    return np.asarray((a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b))


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(_identical(a, b), 0, abs(np.subtract(a, b, dtype=np.result_type(a, b, np.float64))))
