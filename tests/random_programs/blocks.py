"""Random nests of branches, loops and jumps around a family's own statements."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from tests.random_programs.nests import indented


@dataclass(frozen=True)
class Blocks:
    statements: list[str]
    loop: Callable[[Random, int], list[str]]
    longest: int
    weights: tuple[float, float, float]  # of a statement, a branch and a loop, where a jump has 1
    share_with_else: float
    jumps: tuple[str, ...]

    def draw(self, rng: Random, depth: int, in_loop: bool) -> list[str]:
        """Templates, one for each line."""
        plain, branch, loop = self.weights
        weights, lines = [plain, branch * (depth < 3), loop * (depth < 2), in_loop], []
        for _ in range(rng.randint(1, self.longest)):
            (kind,) = rng.choices(["plain", "if", "loop", "leave"], weights)
            if kind == "if":
                lines += ["if {test}:", *indented(self.draw(rng, depth + 1, in_loop))]
                otherwise = ["else:", *indented(self.draw(rng, depth + 1, in_loop))]
                lines += otherwise * (rng.random() < self.share_with_else)
            elif kind == "leave":
                lines += ["if {test}:", f"    {rng.choice(self.jumps)}"]
            else:
                lines += self.loop(rng, depth) if kind == "loop" else [rng.choice(self.statements)]
        return lines
