"""From a seed to a program."""

from random import Random

from tests.random_programs import array_code
from tests.random_programs.program import Program

FAMILIES = {"arrays": array_code.generate}


def generate(family: str, seed: int) -> Program:
    return FAMILIES[family](Random(f"{family} {seed}"))
