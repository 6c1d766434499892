"""Changes to the shape of a perfect nest: interchange, skewing and coalescing."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from polyjit.ir import expr, sizes, trace, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.remarks import remarked, standing_for
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, Let
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.polyhedral.relations import inequalities


def band(outer: For, depth: int | None = None) -> list[For]:
    """The loop and those that are all there is inside it, up to `depth` of them: a perfect nest.

    Sizes that are named between two of the loops are replaced by their definitions.
    """
    match outer.body:
        case (*lets, For() as inner) if depth != 1:
            values: dict[Symbol, Size] = {}
            for let in lets:
                if not isinstance(let, Let) or (value := expr.as_size(let.value)) is None:
                    return [outer]
                values[let.symbol] = value.substitute(values)
            rest = band(tree.loops(tree.substitute((inner,), values))[0] if values else inner, depth and depth - 1)
            return [replace(outer, body=(rest[0],)), *rest]
    return [outer]


def reorder(nest: Sequence[For], order: Sequence[For], reason: str) -> For:
    """Interchange: nests the loops of a perfect nest in another order.

        for i in range(n):                 for j in range(n - 1):
            for j in range(i):       =>        for i in range(j + 1, n):
                S(i, j)                            S(i, j)

    Every dependence must still run forwards.
    """
    if list(order) == list(nest):
        return nest[0]
    legality.require_order(nest, order)
    indices = {loop.var for loop in nest}
    is_box = all(indices.isdisjoint(loop.start.symbols | loop.stop.symbols) for loop in nest)
    body = tree.nested(order, nest[-1].body) if is_box else _with_new_bounds(order, nest[-1].body)
    loops = tree.loops(body)[: len(nest)]
    if any(loop.kind != "parallel" for loop in nest) and (not is_box or {loop.kind for loop in nest} != {"reduction"}):
        loops = [legality.classified(loop) for loop in loops]
    detail = f"as {', '.join(loop.var.name for loop in order)}"
    return trace.record(tree.wrapped(loops, loops[-1].body), "reorder", nest, reason, detail)


def _with_new_bounds(order: Sequence[For], body: Block) -> Block:
    """Fourier-Motzkin elimination. Each inequality of the domain becomes a bound of the innermost loop in it."""
    for loop in order:
        legality.require_counted(loop)
    free = {loop.var: Symbol(loop.var.name).size for loop in order}  # with no ranges for `minimum` to rely on
    ends = (gap for loop in order for gap in (loop.var.size - loop.start, loop.stop - 1 - loop.var))
    facts = [fact.substitute(free) for gap in ends for fact in inequalities(gap)]
    bounds: dict[For, tuple[list[Size], list[Size]]] = {}
    for loop in reversed(order):
        (var,) = free[loop.var].symbols
        own = [(fact.slope(var), fact.split(var)[1]) for fact in dict.fromkeys(facts) if var in fact.symbols]
        rising = [(slope, rest) for slope, rest in own if slope and (slope.constant or 0) > 0]
        falling = [(-slope, rest) for slope, rest in own if slope and (slope.constant or 0) < 0]
        if not rising or not falling or len(rising) + len(falling) < len(own):
            raise Illegal(f"the bounds of the nest are not affine in `{loop.var.name}`")
        bounds[loop] = [sizes.ceil_div(-rest, a) for a, rest in rising], [rest // b + 1 for b, rest in falling]
        facts = [fact for fact in facts if var not in fact.symbols]
        facts += [low * b + high * a for (a, low), (b, high) in itertools.product(rising, falling)]
    loops, values = [], dict[Symbol, Size]()
    for loop in order:
        starts, stops = ([end.substitute(values) for end in side] for side in bounds[loop])
        start, stop = reduce(sizes.maximum, starts), reduce(sizes.minimum, stops)
        loops.append(replace(loop, var=tree.counter(loop.var.name, stop, start), start=start, stop=stop))
        values |= dict.fromkeys([loop.var, *free[loop.var].symbols], loops[-1].var.size)
    return tree.nested(loops, tree.substitute(body, values))


def skew(loop: For, by: For, factor: int, reason: str) -> For:
    """Shifts the index of `loop` by a multiple of that of `by`, which is around it.

        for i in range(n):                 for i in range(n):
            for j in range(m):       =>        for j in range(i, i + m):
                S(i, j)                            S(i, j - i)

    The order of the iterations stays. A dependence at distance (1, -1) becomes (1, 0), which allows an interchange.
    """
    legality.require_counted(loop)
    if all(inner.var is not loop.var for inner in tree.loops(by.body)):
        raise Illegal(f"`{loop.var.name}` is not inside `{by.var.name}`")
    shift = by.var.size * factor
    var = tree.counter(loop.var.name, loop.stop + shift, loop.start + shift)
    body = tree.substitute(loop.body, {loop.var: var.size - shift})
    skewed = replace(loop, var=var, start=loop.start + shift, stop=loop.stop + shift, body=body)
    return trace.record(skewed, "skew", [loop], reason, f"by {factor} for each {by.var.name}")


def coalesce(nest: Sequence[For], reason: str, *, name: str = "") -> For:
    """Runs a perfect nest over a box as one loop. The order of the iterations stays.

        for i in range(n):                 for k in range(n * m):
            for j in range(m):       =>        i, j = k // m, k % m
                S(i, j)                        S(i, j)

    No division is needed if the nest `is_linear`.
    """
    indices = {loop.var for loop in nest}
    for loop in nest:
        legality.require_counted(loop)
        if not indices.isdisjoint(loop.start.symbols | loop.stop.symbols):
            raise Illegal(f"the range of `{loop.var.name}` depends on a loop around it")
    *outer, last = nest
    counted = [replace(loop, stop=sizes.maximum(loop.trips, 0)) for loop in nest]
    stop = sizes.product(loop.stop for loop in counted)
    is_plain, start = is_linear(nest, last.body), ZERO
    if is_plain and nest[0].start != 0:
        start = nest[0].start * sizes.product(loop.stop for loop in counted[1:])
    var = tree.counter(name or last.var.name, start + stop, start)
    if is_plain:
        body = tree.substitute(last.body, {loop.var: ZERO for loop in outer} | {last.var: var.size})
    else:
        lets, at = unravel(counted, var.size)
        body = (*lets, *tree.substitute(last.body, {loop.var: at[loop.var] + loop.start for loop in nest}))
    kind = last.kind if all(loop.kind == last.kind for loop in outer) else "sequential"
    joined = replace(last, var=var, start=start, stop=start + stop, body=body, kind=kind)
    return trace.record(standing_for(joined, nest, "joined into one loop"), "coalesce", nest, reason)


def coalesce_if_dense(nest: Sequence[For], reason: str) -> tuple[list[Let], For]:
    """Coalesces a nest in those calls in which the arguments' rows lie end to end. First comes what must go before it.

    The same loops serve both cases: if the strides fit, the innermost takes all the iterations.
    """
    if not (needed := _dense_strides(nest)):
        return [], coalesce(nest, reason)
    tests = (expr.call("equal", expr.integer(stride), expr.integer(step)) for stride, step in needed)
    flat = tree.let("flat", expr.cast(reduce(partial(expr.call, "bitwise_and"), tests), INT64), 0, 1)
    is_flat = expr.call("not_equal", expr.integer(flat.symbol), expr.const(0, INT64))
    total = sizes.product(loop.stop for loop in nest)
    counts: list[Let] = []
    body = nest[-1].body
    for loop in reversed(nest):
        count = expr.call("where", is_flat, expr.integer(total if loop is nest[-1] else 1), expr.integer(loop.stop))
        counts.insert(0, tree.let(f"{loop.var.name}_count", count, 0))
        joined = tree.with_range(replace(loop, body=body), ZERO, size(counts[0].symbol))
        joined = remarked(joined, became="joined into one loop if the rows lie end to end")
        body = (joined,)
    return [flat, *counts], trace.record(joined, "coalesce", nest, reason, "if the rows lie end to end")


def _dense_strides(nest: Sequence[For]) -> list[tuple[Size, Size]]:
    """What the arguments' strides must be for every access to run through memory element by element."""
    body, indices = nest[-1].body, {loop.var for loop in nest}
    is_box = all(loop.start == 0 and loop.step == 1 and sizes.nonnegative(loop.stop) for loop in nest)
    if not is_box or not all(isinstance(statement, Assign | Declare) for statement in body):
        raise Illegal("the nest is not plain assignments over a box")
    steps = sizes.contiguous_strides(tuple(loop.stop for loop in nest))
    needed = []
    for part in expr.walk(*tree.all_expressions(body)):
        if sizes.symbols_of(part.index).isdisjoint(indices):
            continue
        if part.op != "load" or any(entry.symbol is None for entry in part.index if entry.symbols & indices):
            raise Illegal("the nest computes with its indices")
        free = sizes.symbols_of(part.buffer.given_strides or ())
        for loop, step in zip(nest, steps, strict=True):
            if (stride := part.stride(loop.var)) == step:
                continue
            if stride is None or stride.symbol not in free or step == 1:
                raise Illegal(f"the nest jumps through `{part.buffer.name}`")
            needed.append((stride, step))
    return list(dict.fromkeys(needed))


def is_linear(nest: Sequence[For], body: Block) -> bool:
    """Whether every access and index runs through the nest without a jump, so the last loop could simply go on."""
    if any(loop.start != 0 for loop in nest[1:]) or not all(isinstance(s, Assign | Declare) for s in body):
        return False
    steps = sizes.contiguous_strides(tuple(loop.stop for loop in nest))
    for part in expr.walk(*tree.all_expressions(body)):
        if part.op in ("load", "index"):
            position = part.offset if part.op == "load" else part.index[0]
            slopes = [position.slope(loop.var) for loop in nest]
            if slopes[-1] is None or slopes != [slopes[-1] * step for step in steps]:
                return False
    return True


def unravel(loops: Sequence[For], position: Size) -> tuple[list[Let], dict[Symbol, Size]]:
    """The indices of several loops from zero that are counted through as one, and what defines them."""
    if len(loops) == 1:
        return [], {loops[0].var: position}
    lets: dict[Symbol, Let] = {}
    for k, loop in enumerate(loops):
        value = position // sizes.product(inner.stop for inner in loops[k + 1 :])
        lets[loop.var] = tree.let(loop.var.name, value % loop.stop if k else value, 0)
    return list(lets.values()), {var: size(let.symbol) for var, let in lets.items()}
