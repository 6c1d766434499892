"""Grows a program by trial: a statement stays if NumPy runs it and the oracle can judge it.

So a template needs no rules for shapes or dtypes. The sizes of the trials all differ, which rejects what fits
only by coincidence.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from random import Random

import numpy as np

from tests.random_programs.audit import Audit, TooLarge
from tests.random_programs.inputs import Call
from tests.random_programs.latitude import Unspecified
from tests.random_programs.oracle import expect, run_audited
from tests.random_programs.outcome import Outcome
from tests.random_programs.program import Parameter, Program

TRIALS = (Call({"n": 5, "m": 7, "k": 4}), Call({"n": 9, "m": 6, "k": 11}, seed=1))
ATTEMPTS = 12
MAX_RANK = 4
MAX_SIZE = 8000  # in a trial; the next statement may take its outer product
WRITTEN = r"(^\s*|out=|(at|copyto|put\w*|place|fill_diagonal)\()"  # what comes before the name of a target

# A hole is filled by a choice from a list of templates, or by a function of the `Filler`.
Holes = Mapping[str, list[str] | Callable[["Filler"], str]]


class Builder:
    def __init__(self, rng: Random, parameters: list[Parameter]) -> None:
        self.rng = rng
        variables = tuple(parameter.name for parameter in parameters if not parameter.indexes)
        self.program = Program(tuple(parameters), (), variables)
        self.values = self._try(self.program)  # of every variable, in the first trial

    def add(self, propose: Callable[[], str]) -> bool:
        """Append the first proposal that works. Names such as `t3` that it assigns become variables."""
        for _ in range(ATTEMPTS):
            text = propose()
            names = dict.fromkeys([*self.program.results, *re.findall(r"\bt\d+\b", text)])
            longer = replace(self.program, lines=(*self.program.lines, *text.split("\n")), results=tuple(names))
            if (values := self._try(longer)) is not None:
                self.program, self.values = longer, values
                return True
        return False

    def add_template(self, template: str, holes: Holes) -> bool:
        return self.add(lambda: Filler(self, holes).fill(template))

    def grow(self, length: int, template: Callable[[], str], holes: Holes) -> None:
        while len(self.program.lines) < length:
            self.add_template(template(), holes)

    def finish(self) -> Program:
        """Return what nothing reads, and little else, which leaves the rest free to fuse."""

        def is_result(name: str) -> bool:
            last = next(line for line in reversed(self.program.lines) if re.search(rf"\b{name}\b", line))
            return bool(re.search(rf"{WRITTEN}{name}\b", last)) or self.rng.random() < 0.2

        results = [name for name in self.program.results if re.fullmatch(r"t\d+", name) and is_result(name)]
        return replace(self.program, results=tuple(results))

    def _try(self, program: Program) -> dict[str, object] | None:
        first, second = TRIALS
        try:
            if not _is_usable(run_audited(Audit(), program, second)):
                return None
            outcome = expect(program, first).outcome
        except (Unspecified, TooLarge):
            return None
        return {name: outcome.values[name] for name in program.results} if _is_usable(outcome) else None


def _is_usable(outcome: Outcome) -> bool:
    values = outcome.values.values()
    return not outcome.error and all(np.ndim(value) <= MAX_RANK and np.size(value) <= MAX_SIZE for value in values)


class Filler:
    """Fills the `{holes}` of one template. A repeated hole repeats its text; `{b2}` is a second draw of `{b}`."""

    def __init__(self, builder: Builder, holes: Holes) -> None:
        self.rng, self.values = builder.rng, builder.values
        self._holes = holes
        self._filled: dict[str, str] = {}
        self._names = len(builder.values)

    def fill(self, template: str) -> str:
        return template.format_map(self)

    def __getitem__(self, key: str) -> str:
        if key not in self._filled:
            self._filled[key] = self.draw(key.rstrip("0123456789"))
        return self._filled[key]

    def draw(self, hole: str) -> str:
        source = self._holes[hole]
        return source(self) if callable(source) else self.fill(self.rng.choice(source))

    def new_name(self) -> str:
        self._names += 1
        return f"t{self._names - 1}"

    def variable(self, suits: Callable[[np.ndarray], bool] = lambda value: True) -> str:
        """An array or a NumPy scalar: a suitable one if there is any, and by preference a recent one."""
        arrays = [name for name, value in self.values.items() if isinstance(value, np.ndarray | np.generic)]
        names = [name for name in arrays if suits(self.values[name])] or arrays
        return names[-1] if self.rng.random() < 0.35 else self.rng.choice(names)

    def shape(self, hole: str) -> tuple[int, ...]:
        return np.shape(self.values[self[hole]])
