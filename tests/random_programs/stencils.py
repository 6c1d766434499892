"""Programs that sweep stencils over grids, mostly inside a time loop."""

from random import Random

from tests.random_programs import loops
from tests.random_programs.nests import indented
from tests.random_programs.program import Program

GRIDS = ["nm", "nm", "nm", "nm", "m", "nmn"]
TIME_LOOPS = {  # with their weights
    **{"plain": 6, "swap": 2, "rebind": 2.5, "pair": 1.5, "total": 1, "history": 1, "converge": 1},
    **{"once": 1, "pipeline": 3.5},
}


class _Sweeps:
    def __init__(self, rng: Random, dtype: str, axes: str) -> None:
        self.rng, self.axes = rng, axes
        self.is_float = dtype.startswith("float")
        self.grids = ["a", "b", "c"][: rng.choice([1, 2, 2, 2, 3])]
        # How far the stencils reach before and after a point, on each axis.
        self.reach = [rng.choice([(1, 1)] * 5 + [(1, 0), (0, 1), (2, 2), (2, 1), (0, 0)]) for _ in axes]
        self.centre = [0] * len(axes)

    def _offsets(self) -> list[int]:
        offsets = [self.rng.choice([-before, after, self.rng.randint(-before, after)]) for before, after in self.reach]
        if self.rng.random() < 0.6:  # a star, not a box
            axis = self.rng.randrange(len(offsets))
            return [offset * (other == axis) for other, offset in enumerate(offsets)]
        return offsets

    def _slice(self, grid: str, offsets: list[int]) -> str:
        ends = [(before + offset, offset - after) for (before, after), offset in zip(self.reach, offsets, strict=True)]
        items = [f"{start or ''}:{stop or ''}" for start, stop in ends]
        return f"{grid}[{', '.join(items)}]"

    def _element(self, grid: str, offsets: list[int]) -> str:
        items = [f"{index}{offset:+}" if offset else index for index, offset in zip("ijl", offsets, strict=False)]
        return f"{grid}[{', '.join(items)}]"

    def _rolled(self, grid: str, offsets: list[int]) -> str:
        for axis, offset in enumerate(offsets):
            grid = f"np.roll({grid}, {offset}, {axis})" if offset else grid
        return grid

    def _formula(self, source: str, access) -> str:
        """Values stay bounded or wrap around, so that an error in any step survives to the end."""
        rng = self.rng
        grids = [source if rng.random() < 0.8 else rng.choice(self.grids) for _ in range(rng.randint(2, 5))]
        text = access(grids[0], self._offsets())
        for grid in grids[1:]:
            text += f" {rng.choice('++-')} {access(grid, self._offsets())}"
        scale = rng.choice([f"/ {len(grids)}", "* 0.25", "* 0.3"]) if self.is_float else rng.choice(["* 3", "% 101"])
        return f"({text}) {scale}" + rng.choice(["", "", "", " + 1", " + step"])

    def on_slices(self, target: str, source: str) -> list[str]:
        update = self.rng.choice(["=", "=", "=", "-="])
        return [f"{self._slice(target, self.centre)} {update} {self._formula(source, self._slice)}"]

    def on_elements(self, target: str, source: str) -> list[str]:
        lines = [f"{self._element(target, self.centre)} = {self._formula(source, self._element)}"]
        nest = list(zip("ijl", self.axes, self.reach, strict=False))
        for index, size, (before, after) in nest if self.rng.random() < 0.2 else reversed(nest):
            indices = f"range({before}, {size} - {after})"
            lines = [
                f"for {index} in {indices if self.rng.random() < 0.85 else f'reversed({indices})'}:",
                *indented(lines),
            ]
        return lines

    def through_temporary(self, target: str, source: str) -> list[str]:
        inside, formula = self._slice(target, self.centre), self._formula(source, self._slice)
        old = self._slice("old", self.centre)
        return self.rng.choice(
            [
                [f"old = {source}.copy()", f"{inside} = {self._formula('old', self._slice)}"],
                [
                    f"old = np.zeros_like({source})",
                    f"{old} = {formula}",
                    f"{inside} = {self._formula('old', self._slice)}",
                ],
                [f"change = {formula}", f"{inside} = change - {self._slice(source, self._offsets())}"],
            ]
        )

    def periodic(self, target: str, source: str) -> list[str]:
        return [f"{target}[...] = {self._formula(source, self._rolled)}"]

    def boundary(self, target: str) -> list[str]:
        before = ":, " * self.rng.randrange(len(self.axes))
        edge, inner = self.rng.choice([(0, 1), (-1, -2), (0, -2), (-1, 1)])
        return [f"{target}[{before}{edge}] = {self.rng.choice([f'{target}[{before}{inner}]'] * 2 + ['1', 'step'])}"]

    def step(self) -> list[str]:
        rng, lines = self.rng, []
        kinds = [self.on_slices, self.on_elements, self.through_temporary, self.periodic]
        (usual,) = rng.choices(kinds, [5, 3, 2, 1])
        for number in range(rng.randint(1, len(self.grids) + 1)):
            target, source = (self.grids[(number + shift) % len(self.grids)] for shift in (1, 0))
            lines += (usual if rng.random() < 0.85 else rng.choice(kinds))(target, source)
            while rng.random() < 0.3:
                lines += self.boundary(target)
        if rng.random() < 0.15:
            at = rng.randrange(len(lines))
            if not lines[at].startswith((" ", "for", "old", "change")):
                lines[at : at + 1] = [f"if {rng.choice(['step % 2', 'step > 2', 'step < p'])}:", f"    {lines[at]}"]
        return lines

    def pipeline(self, result: str) -> list[str]:
        """Each stage is a new and smaller grid, and may also read the one before the last."""
        rng, lines = self.rng, ["step = p"]
        self.grids, older = ["a"], None
        for number in range(rng.randint(2, 4)):
            (source,), name = self.grids, f"stage{number}"
            formula = self._formula(source, self._slice)
            if rng.random() < 0.3:  # too dear to compute again for each neighbour
                formula = f"np.sqrt(abs({formula}))" if self.is_float else f"({formula}) % 11"
            if older and rng.random() < 0.4:
                formula += f" - {self._slice(self._slice(older, self._offsets()), self._offsets())}"
            lines.append(f"{name} = {formula}")
            self.grids, older = [name], source
        inside = f"b[{', '.join(f': {name}.shape[{axis}]' for axis in range(len(self.axes)))}]"
        last = [
            f"{result} = {name}",
            f"{result} = {name}.max(axis=-1)",
            f"{inside} += {name}",
            f"a{inside[1:]} = {name}",
        ]
        return [*lines, rng.choice(last)]

    def _rebinding(self, header: str, result: str) -> list[str]:
        rng = self.rng
        sweep = rng.choice([self.on_slices, self.on_slices, self.on_elements])
        body = [f"old = {result}", f"{result} = old.copy()", *sweep(result, "old")]
        while rng.random() < 0.3:
            body += self.boundary(rng.choice([result, result, "old"]))
        if rng.random() < 0.35:
            body += [f"if {rng.choice([f'abs({result} - old).max() < 3', 'step == p'])}:", "    break"]
        return [f"{result} = {rng.choice(['a.copy()', 'a.copy()', 'a'])}", header, *indented(body)]

    def _pair(self, header: str, result: str) -> list[str]:
        """Two grids in a list, which take turns."""
        now, turn = self.rng.choice([("step % 2", []), ("now", ["now = 1 - now"])])
        body = [*self.on_slices(f"pair[1 - {now}]", f"pair[{now}]"), *turn]
        grids = self.rng.choice(["a, b", "a.copy(), np.zeros_like(a)"])
        return [f"pair = [{grids}]", "now = 0", header, *indented(body), f"{result} = pair[now] + 1"]

    def time_loop(self, result: str) -> list[str]:
        rng = self.rng
        header = f"for step in {rng.choice(['range(k)'] * 5 + ['range(1, k)', 'range(p)', 'range(2)', 'range(12)'])}:"
        (ending,) = rng.choices(list(TIME_LOOPS), list(TIME_LOOPS.values()))
        match ending:
            case "swap":
                return [header, *indented([*self.step(), "a, b = b, a"]), f"{result} = a"]
            case "rebind":
                return self._rebinding(header, result)
            case "pair":
                return self._pair(header, result)
            case "history":
                item = rng.choice(["a.max()", "a[0].copy()", "step", "b + 1"])
                record = rng.choice([[f"seen.append({item})"], ["if a.max() > b.max():", f"    seen.append({item})"]])
                last = rng.choice(["np.array(seen)", "len(seen)", "seen[-1]"])
                return ["seen = []", header, *indented([*self.step(), *record]), f"{result} = {last}"]
            case "total":
                return [
                    f"{result} = np.zeros(k + 12, a.dtype)",
                    header,
                    *indented([*self.step(), f"{result}[step] = a.max()"]),
                ]
            case "converge":
                return [header, *indented([*self.step(), "if abs(a - b).max() < 3:", "    break"])]
            case "pipeline":
                return self.pipeline(result)
            case "once":
                return ["step = p", *self.step(), *self.step()]
        return [header, *indented(self.step())]


def generate(rng: Random) -> Program:
    dtype, axes = rng.choice(loops.DTYPES), rng.choice(GRIDS)
    builder = loops.start(rng, dtype, x="nm", a=axes, b=axes, c=axes)
    builder.add(lambda: "\n".join(_Sweeps(rng, dtype, axes).time_loop("t0")))
    return builder.finish()
