"""Small loop trees, built at random and run by an interpreter, so that a primitive is tested without a C compiler."""

import operator
from collections import defaultdict

from polyjit.ir import expr, sizes, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Buffer
from polyjit.ir.origin import Origin
from polyjit.ir.tree import Assign, Declare, For, If, Let
from polyjit.polyhedral.legality import classify_loops

N, M = sizes.Symbol("n", 0), sizes.Symbol("m", 0)
A, B = (Buffer(name, INT64, (sizes.size(1000), sizes.size(1000)), "input") for name in "ab")
TOTAL = Buffer("total", INT64, (), "input", ())
FUNCTIONS = {
    "add": operator.add,
    "multiply": operator.mul,
    "less": operator.lt,
    "not_equal": operator.ne,
    "rest": lambda start, stop, step: start + max(stop - start, 0) // step * step,
    "even_parts": lambda trips, parts: parts,
    "boundary": lambda trips, part, parts, grain: max(trips, 0) * part // parts,
}


def loop(name, start, stop, body):
    start, stop = sizes.size(start), sizes.size(stop)
    var = tree.counter(name, stop, start)
    return For(var, start, stop, tuple(body(var.size)))


def assign(target, value, line=1, combine=""):
    return Assign(target, value, Origin("nest.py", line), combine)


def classified(outer):
    return classify_loops((outer,))[0]


def random_nest(rng):
    """Two or three deep, perfect or not, over a box or a triangle."""

    def element(indices):
        picks = rng.sample(indices, 2) if len(indices) > 1 and rng.random() < 0.3 else (indices * 2)[-2:]
        return expr.load(rng.choice([A, B]), [k + rng.choice([0, 0, 0, 0, 1, -1]) for k in picks])

    def statements(indices):
        value = expr.call("add", element(indices), expr.integer(sum(indices, sizes.ONE)))
        match rng.randrange(6):
            case 0:
                return [assign(expr.load(TOTAL), value, combine="add")]
            case 1:
                t = expr.load(Buffer("t", INT64, ()))
                return [Declare(t.buffer), assign(t, value), assign(element(indices), t)]
        return [assign(element(indices), expr.call("multiply", value, expr.integer(3)))]

    def nest(indices, depth):
        start = rng.choice([0, 0, 1, *indices[-1:]])
        stop = rng.choice([N, N, M, M, *(k + 2 for k in indices[-1:])])

        def body(index):
            inside = [*indices, index]
            if depth == 1:
                return [s for _ in range(rng.choice([1, 1, 2])) for s in statements(inside)]
            before = statements(inside) if rng.random() < 0.2 else []
            return [*before, *(nest(inside, depth - 1) for _ in range(rng.choice([1, 1, 1, 2])))]

        return loop("ijk"[len(indices)], start, stop, body)

    return classified(nest([], rng.choice([2, 2, 3])))


def run(block, values):
    """Every element that is written. A loop that is not sequential runs backwards, which tests its `kind`."""
    memory, values = defaultdict(dict), dict(values)

    def index_of(access):
        return tuple(entry.evaluate(values) for entry in access.index)

    def evaluate(value):
        if value.op == "load":
            given = hash((ord(value.buffer.name[0]), *index_of(value))) % 997 if value.buffer in (A, B, TOTAL) else None
            return memory[value.buffer].get(index_of(value), given)
        if value.op in ("const", "index"):
            return value.value if value.op == "const" else value.index[0].evaluate(values)
        return FUNCTIONS[value.value if value.op == "runtime" else value.op](*map(evaluate, value.args))

    def execute(statements):
        for statement in statements:
            match statement:
                case Assign(target, value, combine=combine):
                    result = FUNCTIONS[combine](evaluate(target), evaluate(value)) if combine else evaluate(value)
                    memory[target.buffer][index_of(target)] = result
                case Declare(buffer):
                    memory[buffer] = {}
                case Let(symbol, value):
                    values[symbol] = evaluate(value)
                case If(condition, body, otherwise):
                    execute(body if evaluate(condition) else otherwise)
                case For():
                    points = range(*(end.evaluate(values) for end in (statement.start, statement.stop, statement.step)))
                    for point in points if statement.kind == "sequential" else reversed(points):
                        values[statement.var] = point
                        execute(statement.body)

    execute(block)
    return [memory[buffer] for buffer in (A, B, TOTAL)]
