"""Which updates the contract lets run in another order."""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import expr, functions, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.tree import Assign, For, If, Let


def as_update(assign: Assign) -> Assign:
    """An assignment as an update where it has that form, so that a loop around it can be a reduction.

    This is the one spelling that the passes see: `s = x + s` is `s += x`, and `s -= x` is `s += -x`, which is exact.
    """
    target, value = assign.target, assign.value
    if assign.combine or value.args.count(target) != 1:
        return assign
    if value.op in functions.REDUCERS:
        return replace(assign, value=value.args[1 - value.args.index(target)], combine=value.op)
    if value.op == "subtract" and value.args[0] is target:
        return replace(assign, value=expr.call("negative", value.args[1]), combine="add")
    return assign


def as_selection(assign: Assign) -> Assign | None:
    """`if y < x: x = y`, which is also what Python's `min(x, y)` does, as an update by a minimum. Likewise a maximum.

    Unlike `np.minimum` it passes over a NaN, and of two zeros it keeps the first. So its terms may be grouped in any
    way, but they must stay in order and be combined by `selected`.
    """
    target, value = assign.target, assign.value
    if assign.combine or value.op != "where" or value.args[2] is not target:
        return None
    test, term = value.args[:2]
    if test.op not in ("less", "greater") or test.args not in ((term, target), (target, term)):
        return None
    return replace(
        assign, value=term, combine="minimum" if (test.op == "less") == (test.args[0] is term) else "maximum"
    )


def selected(combine: str, best: Expr, term: Expr) -> Expr:
    """The term if it is strictly better."""
    return expr.call("where", expr.call("less" if combine == "minimum" else "greater", term, best), term, best)


def may_reassociate(updates: list[Assign], loop: For) -> bool:
    """Whether the terms that these updates of one array take from the loop's iterations may be combined in any order.

    Integers, maxima and minima give one result in every order. Of floats, only a sum of data may be reordered. A
    product could overflow on the way, and a clock such as `t += dt` depends on the rounding of each step.
    """
    combine, dtype = updates[0].combine, updates[0].target.dtype
    if not combine or any(update.combine != combine for update in updates):
        return False
    if not functions.may_reorder(combine, dtype):
        return False
    if combine != "add" or dtype.kind != "f" or all(update.of_reduction for update in updates):
        return True
    terms = _Terms(loop)
    steps = [step for update in updates for step in terms.alternatives(update.value)]
    if any(map(terms.varies, steps)):
        return True
    # `if x[i] > 0: count += 1.0` is a sum of ones and zeros that come from the data.
    is_conditional = len(steps) > len(updates) or tree.holds(loop.body, If)
    return is_conditional and all(step.op == "const" and float(step.value).is_integer() for step in steps)


def adds_a_row(update: Assign, loop: For) -> bool:
    """Whether it is a term of a vector times a matrix: it adds a multiple of the row that the loop's index picks."""
    term = update.value.args[0] if update.value.op == "negative" else update.value
    along = update.target.symbols & tree.defined_symbols(loop.body)
    if (update.combine, term.op) != ("add", "multiply") or len(along) != 1:
        return False
    axes = ([entry.symbols & {loop.var, *along} for entry in read.index] for read in expr.loads(term))
    return any(along in each and {loop.var} in each for each in axes)


class _Terms:
    """Looks through the variables of a loop's body, to the values that they stand for."""

    def __init__(self, loop: For) -> None:
        private = {buffer for buffer in tree.declared_buffers(loop.body) if buffer.is_variable}
        assigns = tree.assignments(loop.body)
        self._values: dict[Buffer, list[Expr]] = {buffer: [] for buffer in private}
        for assign in assigns:
            self._values.get(assign.target.buffer, []).append(assign.value)
        self._symbols = {inner.var for inner in tree.loops([loop])}
        self._buffers = set(tree.written_buffers(loop.body) - private)
        count = -1
        while count < (count := len(self._symbols) + len(self._buffers)):
            self._symbols |= {s.symbol for s in tree.walk(loop.body) if isinstance(s, Let) and self.varies(s.value)}
            self._buffers |= {assign.target.buffer for assign in assigns if self.varies(assign.value)}

    def varies(self, value: Expr) -> bool:
        return not (value.symbols.isdisjoint(self._symbols) and value.buffers.isdisjoint(self._buffers))

    def alternatives(self, value: Expr) -> set[Expr]:
        """The values among which conditions select."""
        seen, found, pending = set[Expr](), set[Expr](), [value]
        while pending:
            if (part := pending.pop()) in seen:
                continue
            seen.add(part)
            if part.op in ("where", "choose"):
                pending += part.args[1:]
            elif part.op == "negative" or (part.op == "cast" and part.args[0].dtype.kind == "f"):
                pending += part.args
            elif part.op == "load" and part.buffer in self._values:
                pending += self._values[part.buffer]
            else:
                found.add(part)
        return found
