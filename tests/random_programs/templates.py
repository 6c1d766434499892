"""Lines of a program from templates with holes, such as `{list}.append({value})`."""

import re
from random import Random


def fill(holes: dict[str, list[str]], rng: Random, template: str, indices: list[str]) -> str:
    """`{i}` is one of the `indices`, or else `n`. A hole that is repeated in one template gets the same text."""
    texts = {"i": rng.choice(indices or ["n"])}

    def text(hole: re.Match) -> str:
        if hole[1] not in texts:
            texts[hole[1]] = fill(holes, rng, rng.choice(holes[hole[1]]), indices)
        return texts[hole[1]]

    return re.sub(r"\{(\w+)\}", text, template)


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
