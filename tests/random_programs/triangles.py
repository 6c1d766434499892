"""Three loops over a triangle or a box, in any order and direction, around an update like a matrix product's.

Some come out as factorisations, solves or interval dynamic programs, and others have dependences that allow no tiles.
"""

from random import Random

from tests.random_programs import loops
from tests.random_programs.nests import indented
from tests.random_programs.program import Program

# Each pair (p, q) says that p lies below q. The operands that suit a domain come with it.
SHAPES = [
    (["kj", "ji"], ["a[i, k]", "a[j, k]"]),
    (["kj", "ji"], ["a[i, k]", "a[k, j]"]),
    (["ki", "kj"], ["a[i, k]", "a[k, j]"]),
    (["ki"], ["b[i, k]", "a[k, j]"]),
    (["kj"], ["a[i, k]", "b[k, j]"]),
    (["ik"], ["b[k, i]", "a[k, j]"]),
    (["ji"], ["b[i, k]", "c[j, k]"]),
    (["jk", "ki"], ["b[i, k]", "a[k, j]"]),
    (["ik", "kj"], ["a[i, k]", "a[k, j]"]),
    ([], ["a[i, k]", "b[k, j]"]),
]
TERMS = ["{} * {}"] * 5 + ["{} + {}", "{} + {}", "abs({} - {})", "{} * {} * b[k, k]", "{0} * {1} + {1} * c[i, k]"]
UPDATES = ["{0} += {1}", "{0} -= {1}", "{0} -= {1}", "{0} = min({0}, {1})", "{0} = np.maximum({0}, {1})"]
UPDATES += ["if {1} > {0}:\n    {0} = {1}"]
DTYPES = ["int64", "int64", "int32", "int16", "uint32", "float64", "float32"]


class _Nest:
    def __init__(self, rng: Random, dtype: str) -> None:
        self.rng, self.dtype = rng, dtype
        below, self.operands = rng.choice(SHAPES)
        self.gaps = {pair: rng.choice([1, 1, 1, 1, 0, 2]) for pair in below}
        if rng.random() < 0.15:
            self.operands = [rng.choice("aabc") + rng.choice([f"[{p}, k]", f"[k, {p}]"]) for p in "ij"]
        self.order = rng.choice(["ijk", "ijk", "jik", "jik", "ikj", "jki", "kij", "kji"])
        # Loops that run away from the summed index find their operands finished.
        self.falls = {index: (f"{index}k" in below) != (rng.random() < 0.07) for index in "ijk"}
        self.width = rng.choice([None] * 6 + [4, 9])  # of a band

    def range(self, level: int) -> tuple[str, str]:
        index, outer = self.order[level], self.order[:level]
        lows = [f"{p} + {gap}" for (p, q), gap in self.gaps.items() if q == index and p in outer]
        highs = [f"{q} + {1 - gap}" for (p, q), gap in self.gaps.items() if p == index and q in outer]
        if self.width and len(lows) + len(highs) == 1:
            (highs if lows else lows).append(f"min(n, {lows[0]} + {self.width})" if lows else f"max(0, {highs[0]} - 4)")
        low, high = (
            f"{pick}({', '.join(ends)})" if len(ends) > 1 else (ends or [otherwise])[0]
            for pick, ends, otherwise in (("max", lows, "0"), ("min", highs, "n"))
        )
        return low, high

    def loop(self, level: int, body: list[str]) -> list[str]:
        index, (low, high) = self.order[level], self.range(level)
        values = f"{high} - 1, {low} - 1, -1" if self.falls[index] else f"{low}, {high}"
        return [f"for {index} in range({values}):", *indented(body)]

    def extra(self, level: int, chance: float) -> list[str]:
        """A statement beside a loop, on elements that the loops around it can name."""
        rng, known = self.rng, sorted(self.order[:level])
        if rng.random() > chance:
            return []
        own = {"ij": "i, j", "ik": "i, k", "jk": "k, j"}.get("".join(known), f"{known[0]}, {known[0]}")
        p, q = rng.choice(known), rng.choice(known)
        line = rng.choice([f"a[{own}] += a[{p}, {p}]"] * 2 + [f"a[{own}] *= 2", f"c[{own}] = a[{own}] - b[{p}, {q}]"])
        if len(known) == 2 and rng.random() < 0.25:
            test = rng.choice([f"{known[0]} == {known[1]}", f"{known[0]} > {known[1]} + 2", f"a[{own}] > 1"])
            return [f"if {test}:", f"    {line}", "else:", f"    a[{own}] -= 1"]
        return [line]

    def innermost(self) -> list[str]:
        rng, last = self.rng, self.order[2]
        term, update, first = rng.choice(TERMS), rng.choice(UPDATES), list[str]()
        if self.dtype.startswith("float") and "a[" in "".join(self.operands) and "*" in term:
            term, update = "{} + {}", rng.choice(UPDATES[3:])  # products of results would soon be inexact
        operands, steady = list(self.operands), int(last == "i")
        if last != "k" and rng.random() < 0.4:
            first, operands[steady] = [f"f = {operands[steady]}{rng.choice(['', ' // 2', ' + a[k, k]'])}"], "f"
        term = term.format(*operands)
        if rng.random() < 0.25 and "[k, k]" not in term and update[:3] == "{0}" and "min(" not in update:
            span = ":".join(self.range(2))
            target, term = (
                text.replace(f"[{last},", f"[{span},").replace(f" {last}]", f" {span}]") for text in ("a[i, j]", term)
            )
            if last != "k":
                return [*first, update.format(target, term)]
            if "maximum" not in update:
                return [update.format(target, f"np.sum({term}, dtype=np.{self.dtype})")]
            return ["a[i, j] += 1"]
        if last == "k" and rng.random() < 0.5:
            start, end = rng.choice(
                [("a[i, j]", "total"), (f"np.{self.dtype}(0)", "a[i, j] - total"), ("b[i, j]", "total")]
            )
            return [f"total = {start}", *self.loop(2, update.format("total", term).split("\n")), f"a[i, j] = {end}"]
        return [*first, *self.loop(2, update.format("a[i, j]", term).split("\n"))]

    def text(self) -> str:
        lines = self.innermost()
        for level, chance in ((2, 0.35), (1, 0.15)):
            lines = self.loop(level - 1, [*self.extra(level, chance), *lines, *self.extra(level, chance)])
        return "\n".join(lines)


def generate(rng: Random) -> Program:
    dtype = rng.choice(DTYPES)
    builder = loops.start(rng, dtype, x="nm", a="nn", b="nn", c="nn")
    builder.add(lambda: _Nest(rng, dtype).text())
    return builder.finish()
