"""Programs over lists, dicts, sets, deques and heaps, which they make or are passed, in loops and branches."""

import collections
import functools
import re
from random import Random

import numpy as np

from tests.random_programs.program import Parameter, Program
from tests.random_programs.templates import fill, indented

# How each container starts, if it is not passed in.
STARTS = {
    "a": ["[]", "[1, 2]", "[0] * n", "k.tolist()", "list(range(n))", "list(x)", "[v for v in k if v > 2]"],
    "b": ["[]", "[0.5]", "[3] * 4", "x.tolist()", "[int(v) % 3 for v in k]"],
    "pairs": ["[]", "[(0, 1.0)]", "list(zip(k, x))", "[(int(v), 0.5) for v in k]"],
    "table": ["[[] for _ in range(4)]", "[[0] * 2 for _ in range(n + 4)]", "[[1]] * 4", "[[1], [], [2, 3], []]"],
    "d": ["{}", "{1: 2}", "dict(zip(k, x))", "collections.Counter(k)", "collections.defaultdict(int)"],
    "groups": ["{}", "collections.defaultdict(list)", "{0: [1]}"],
    "s": ["set()", "{1, 2}", "set(k.tolist())"],
    "q": ["collections.deque()", "collections.deque(k)", "collections.deque(maxlen=3)"],
    "heap": ["[]", "[(1.0, 0)]"],
    "parts": ["[]", "[x[:2] + 1]"],
}
HOLES = {
    "list": ["a", "a", "b", "table[{small}]"],
    "named": ["a", "b"],
    "other": ["a", "b", "table[{small}]"],
    "small": ["k[{i} % len(k)] % 4", "{i} % 4", "0", "int(total) % 4"],
    "key": ["k[{i} % len(k)]", "int(k[{i} % len(k)])", "{i} % 5", "1", "x[{i} % len(x)]", "{i} * 1024"],
    "value": ["{key}", "{key}", "len({other})", "0", "0.5", "float(x[{i} % len(x)])", "({i} > 2)"],
    "test": ["{key} > 2", "{i} % 3 == 1", "{key} in {searched}", "len({other}) > 3", "{other}", "not q", "total % 2"],
    "searched": ["{other}", "d", "s", "q", "groups"],
    "walked": ["{other}[:5]", "d", "d.values()", "list(q)", "sorted(s)", "groups.get({key}, [])", "reversed({other})"],
    "made": ["[]", "[{value}]", "{other}[1:]", "{other}[-3:] + [{value}]", "sorted({other})",
             "[v + 1 for v in {other}]", "{other}[::-2]", "list(d)",
             "[{value}] * ({small})", "{other}.copy()", "{other}", "list(itertools.accumulate({other}, max))",
             "list(itertools.takewhile(lambda v: v < 5, {other}))", "list(itertools.chain({other}[:2], [{value}]))"],
}  # fmt: skip
SIMPLE = [
    *["{list}.append({value})"] * 4, "if {list}: total += {list}.pop()", "if {list}: total += {list}.pop(0)",
    "if {list}: {list}[{small} % len({list})] = {value}", "if {list}: {list}[-1] += 1", "total += {list}[{small}]",
    "{list}.insert({small} - 1, {value})", "{list}.extend({other}[:2])", "{list}.sort()", "{list}.reverse()",
    "{list}.sort(key=lambda v: v % 3, reverse=True)", "del {list}[{small} : 3]", "{list}[1:2] = [{value}, 7]",
    "if {key} in {list}: {list}.remove({key})", "total += {list}.count({key})", "total += sum({list})",
    "total += max({list}, default=0)", "{list}.clear()", "{named} = {made}", "{named} = {made}", "a, b = b, a",
    "table[{small}] = {made}", "table.append({made})", "table[0], table[{small}] = table[{small}], table[0]",
    "bisect.insort({list}, {value})", "total += {list} == {other}", "total += np.array({list}, float).sum()",
    "pairs.append(({key}, {value}))", "if pairs: total += pairs.pop()[1]", "pairs.sort()",
    "total += ({key}, 0.5) in pairs", "total += {list} < {other}", "parts.append(x)",
    *["d[{key}] = d.get({key}, 0) + 1"] * 2, "d[{key}] = {value}", "total += d.pop({key}, 1)", "total += d[{key}]",
    "total += d.setdefault({key}, {value})", "if d: total += d.popitem()[0]", "d = dict(d)", "d.update({{key}: 1})",
    "groups.setdefault({key}, []).append({value})", "groups[{key}] = {made}", "groups.pop({key}, None)",
    *["s.add({key})"] * 2, "s.discard({key})", "s |= set({other})", "s = s - {{key}}", "total += len(s & set({other}))",
    "q.append({value})", "q.appendleft({value})", "if q: total += q.popleft()", "if q: total += q.pop()",
    "q.rotate({small})",
    *["heapq.heappush(heap, ({value}, {i}))"] * 2, "if heap: total += heapq.heappop(heap)[1]",
    "total += heapq.heappushpop(heap, ({value}, 1))[0]",
    "parts.append(x[x > {key}])", "parts.append(x[:2] * {small})", "if parts: total += parts.pop().sum()",
    "if parts: total += np.concatenate(parts).sum()",
    "total += next((v for v in {other} if v > {key}), 0)", "total += math.fsum({list})",
    "total += sum(v < w for v, w in itertools.pairwise({other}))", "total += functools.reduce(max, {other}, 0)",
]  # fmt: skip


_fill = functools.partial(fill, HOLES)


def generate(rng: Random) -> Program:
    # A few statements that recur meet each other more often than any of all would.
    statements = rng.sample(SIMPLE, 5)
    body = ["for i in range(n):", *indented(_block(rng, statements, 3, ["i"])), *_block(rng, statements, 2, [])]
    used = [name for name in STARTS if re.search(rf"\b{name}\b", "\n".join(body))]
    # Only Python knows the order of a set after a loop has applied an operator to it.
    unordered = ["s"] * bool(re.search(r"\bs (\|=|= s)", "\n".join(body)))
    passed = [name for name in used if name not in ("parts", *unordered) and rng.random() < 0.25]
    starts = [f"{name} = {rng.choice(STARTS[name])}" for name in used if name not in passed]
    parameters = tuple(Parameter(name, "object") for name in ("x", "k", "n", *passed))
    results = [f"sorted({name})" if name in unordered else name for name in used]
    return Program(parameters, ("total = 0", *starts, *body), ("total", *results))


def _block(rng: Random, statements: list[str], length: int, indices: list[str], depth: int = 0) -> list[str]:
    def inner(indices: list[str]) -> list[str]:
        return indented(_block(rng, statements, rng.randint(1, 2), indices, depth + 1))

    lines = []
    for _ in range(length):
        kind, name = rng.random() + 0.3 * depth, f"j{len(indices)}"
        if kind < 0.08:
            lines += [_fill(rng, f"for {name} in range({{small}}):", indices), *inner([*indices, name])]
        elif kind < 0.16:
            lines += [_fill(rng, "for item in {walked}:", indices), "    total += item", *inner(indices)]
            lines += ["    if total > 99: break"]
        elif kind < 0.4:
            lines += [_fill(rng, "if {test}:", indices), *inner(indices)]
            lines += ["else:", *inner(indices)] if rng.random() < 0.3 else []
        elif indices and rng.random() < 0.08:
            lines.append(_fill(rng, f"if {{test}}: {rng.choice(['break', 'continue', 'return ...'])}", indices))
        else:
            lines.append(_fill(rng, rng.choice(statements), indices))
    return lines


def _arguments(rng: np.random.Generator, n: int) -> dict[str, object]:
    def numbers(count: int = n) -> list[int]:
        return rng.integers(0, 6, count).tolist()

    row = numbers(2)
    return {
        "x": rng.integers(0, 12, n + 3) / 2,
        "k": rng.integers(0, 7, n + 2),
        "n": n,
        "a": numbers(),
        "b": [v / 2 for v in numbers()],
        "pairs": [(v, v / 4) for v in numbers()],
        "table": [row, numbers(1), row, *(numbers(v) for v in numbers(n + 1))],
        "d": dict(enumerate(numbers())),
        "groups": {3 * v: numbers(v) for v in numbers()},
        "s": set(range(0, 2 * n, 2)),
        "q": collections.deque(numbers()),
        "heap": sorted((float(v), v) for v in numbers()),
    }


def cases(rng: np.random.Generator) -> list[dict[str, object]]:
    return [_arguments(rng, n) for n in rng.permutation([40, 45, 9]).tolist()]
