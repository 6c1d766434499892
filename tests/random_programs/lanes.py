"""Loops that are not affine inside: a `while` or a `break` for each element, pairs, pivots, and running extremes."""

from random import Random

from tests.random_programs import loops
from tests.random_programs.nests import indented
from tests.random_programs.program import Program


def _diverging(rng: Random, dtype: str) -> list[str]:
    is_float = dtype.startswith("float")
    steps = ["v = v * 0.5 + w", "v, w = w, v - w", "v = abs(v) - 1", "w = w * 0.75"] if is_float else []
    steps = steps or ["v = v // 2 + w % 4", "v, w = w, v - w", "v = v // 3 if v % 2 else v + 3", "w = (w >> 1) - 1"]
    tests = ["v > w", "abs(v) < 1", "v == w", "v * w > 4", "count > p % 7", "v < 0 and w > 0", "not w < 3"]

    def statement(depth: int) -> list[str]:
        match rng.choices(range(7), [6, 2, 2, 1, 1, 1, depth < 2])[0]:
            case 1:
                return [f"if {rng.choice(tests)}:", *indented(block(depth + 1, 1)), "else:", f"    {rng.choice(steps)}"]
            case 2:
                found = rng.choice([[], ["y[i, j] = v"], ["y[i, j] += count"], ["hits += 1"]])
                return [f"if {rng.choice(tests)}:", *indented([*found, rng.choice(["break"] * 4 + ["continue"])])]
            case 3:
                return [rng.choice(["y[i, j] += w", "y[i, j] = x[i, j] - v", "v = v + x[i, 0]", "hits += count"])]
            case 4:
                return ["if v > 1000:", "    raise ValueError('too large')"]
            case 5:
                return [rng.choice(["w = w + x[rows[i], j]", f"w = w + np.{dtype}(j % 3)", "count += 1"])]
            case 6:
                return repeated(depth + 1)
        return [rng.choice(steps)]

    def block(depth: int, most: int) -> list[str]:
        return [line for _ in range(rng.randint(1, most)) for line in statement(depth)]

    def repeated(depth: int) -> list[str]:
        if rng.random() < 0.5:
            return [f"while count < 9 and {rng.choice(tests)}:", *indented(["count += 1", *block(depth, 3)])]
        head = f"for step{depth} in range({rng.choice(['6', 'min(k, 8)', 'p % 5'])}):"
        return [head, *indented([*block(depth, 3), f"if {rng.choice(tests)}:", "    break"])]

    last = rng.choice(["y[i, j] += v", "y[i, j] = count", "y[i, j] = x[i, count % m]", "hits += count", "pass"])
    body = ["v, w, count = x[i, j], y[i, j], 0", *repeated(0), last]
    return ["hits = 0", "for i in range(n):", "    for j in range(m):", *indented(indented(body)), "t0 = hits"]


def _pairs(rng: Random, dtype: str) -> list[str]:
    column, other = rng.choice([("{}, 0", "{}, 1"), ("{}, 1", "{}, 1"), ("{}, 0", "{}, 2")])
    term = rng.choice(["a[i, 0] - a[j, 0]", "a[i, 1] * a[j, 2]", "x[j, 0] + a[i, 0]", "abs(a[i, 2] - a[j, 1])"])
    updates = [f"b[{column.format('i')}] += d", f"b[{column.format('j')}] -= d"]
    updates += rng.sample(
        [f"b[{other.format('j')}] += 2 * d", "total += d", "c[i] += d", "c[j] -= d"], rng.randint(0, 3)
    )
    if rng.random() < 0.2:
        updates.append(rng.choice(["a[j, 0] += 1", "c[j] = d", "b[i, 0] += b[j, 1]"]))  # these order the pairs
    if rng.random() < 0.4:
        updates = [f"if {rng.choice(['d > 1', 'i != j', 'a[j, 0] < 0'])}:", *indented(updates)]
    if rng.random() < 0.2:
        updates = ["if d > 40:", "    raise ValueError('too far')", *updates]
    partners = rng.choice(["i", "i + 1, n", "i + 1", "n"])
    body = indented(indented([f"d = {term}", *updates]))
    return [f"total = np.{dtype}(0)", "for i in range(n):", f"    for j in range({partners}):", *body, "t0 = total"]


def _pivots(rng: Random, dtype: str) -> list[str]:
    value = rng.choice(
        ["min(y[i, j], y[i, h] + y[h, j])", "y[i, j] - y[h, j]", "y[i, h] - y[i, j]", "y[h, h] - x[i, j]"]
    )
    outer, inner = rng.sample(
        [f"for {index} in range({rng.choice(['', '1, ', 'h, '])}{n}):" for index, n in ("in", "jm")], 2
    )
    return ["for h in range(min(n, m, 5)):", f"    {outer}", f"        {inner}", f"            y[i, j] = {value}"]


def _residuals(rng: Random, dtype: str) -> list[str]:
    new = rng.choice(["x[i - 1, j] - x[i, j - 1]", "x[i + 1, j] - x[i, j]", "y[i, j + 1] - x[i - 1, j]"])
    size = rng.choice(["abs(new - x[i, j])", "abs(new)", "new * new", "new"])
    track = rng.choice([f"most = max(most, {size})", f"most = min(most, {size})", f"most += {size}"])
    sweep = [f"new = {new}", *rng.choice([[track], [f"if {size} > most:", f"    most = {size}"]])]
    sweep.append(f"{rng.choice('xy')}[i, j] = new")
    loop_lines = rng.sample(["for i in range(1, n - 1):", "for j in range(1, m - 1):"], 2)
    step = [loop_lines[0], f"    {loop_lines[1]}", *indented(indented(sweep))]
    step += rng.choice([[], ["x[1:-1] = y[1:-1]"]]) + rng.choice([[], ["c[t % n] = most"], ["x[0, 0] = most"]])
    start = f"most = {rng.choice([f'np.{dtype}(0)', 'x[0, 0]', '0.0' if dtype == 'float64' else 'y[0, 0]'])}"
    steps = ["for t in range(min(k, 7)):", *indented([start] * (rng.random() < 0.8) + step)]
    return [start, *steps, "t0 = most"]


def generate(rng: Random) -> Program:
    dtype = rng.choice(["float64", "float64", "float32", "int64", "int32", "int16"])
    builder = loops.start(rng, dtype, x="nm", y="nm", a="n3", b="n3", c="n")
    kind = rng.choice([_diverging, _diverging, _diverging, _pairs, _pairs, _pivots, _residuals, _residuals])
    builder.add(lambda: "\n".join(kind(rng, dtype)))
    return builder.finish()
