"""Comprehensions that make a list or are consumed at once, as in `sum(...)`, captured as the loops they mean.

Left to Python they would unroll, and so fix their length.
"""

from __future__ import annotations

import ast
import collections
from collections.abc import Callable
from functools import lru_cache, partial
from types import BuiltinMethodType, MethodType
from typing import Any, TypeGuard

import numpy as np

from polyjit.capture.containers import dicts, in_python, lists, promotion, sets
from polyjit.capture.containers.base import Collection
from polyjit.capture.containers.promotion import is_data, is_long
from polyjit.capture.containers.sequence import Sequence
from polyjit.capture.flow import slots
from polyjit.capture.flow.deferred import resolve
from polyjit.capture.flow.merging import Ending
from polyjit.capture.flow.rolling import Course
from polyjit.capture.state import RUNNING
from polyjit.capture.syntax import analysis, library, loops
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.syntax.operations import Operation
from polyjit.capture.values import sequences
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.ops.core import orders, primitives, registry
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.pieces import Pieces
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import Scope, facts, tracer
from polyjit.ops.numpy.attributes import tolist
from polyjit.ops.numpy.joining import JOINS

Comprehension = ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp

# The first value, and what each item does to it.
_FOLDS: dict[object, tuple[Value, str]] = {
    sum: (0, "{total} = {total} + {item}"),
    max: (None, "{total} = {item} if {total} is None else {function}({total}, {item})"),
    min: (None, "{total} = {item} if {total} is None else {function}({total}, {item})"),
    any: (False, "if {item}: {total} = True; break"),
    all: (True, "if not {item}: {total} = False; break"),
}
# By way of another variable, which holds a value only on the path that does not raise.
_REQUIRE_ITEMS = "{item} = {function}(()) if {total} is None else {total}; {total} = {item}"
_STACKS = (np.array, np.asarray, np.stack)
_WRITES_ITEM = "a comprehension writes to an array that is among its items; write it as a `for` loop"
_STEPS: dict[type, str] = {
    list: "{total}.append({item})",
    set: "{total}.add({item})",
    dict: "{total}[{item}[0]] = {item}[1]",
}
_UPDATES: dict[object, str] = {
    **dict.fromkeys((set, sets.Set), _STEPS[set]),
    **dict.fromkeys((dict, dicts.Dict, dicts.DefaultDict), _STEPS[dict]),
    dicts.Counter: "{total}[{item}] += 1",
}
_CONSUMERS = (list, set, dict, sorted, min, max, sum, collections.deque, collections.Counter)


def consumes(function: object, node: ast.Call) -> TypeGuard[library.Builtin]:
    """Whether a call is one of these with a single argument, or joins the items of a list comprehension."""
    if _is_join(function, node):
        return True
    if not isinstance(function, library.Builtin) or len(node.args) != 1 or node.keywords:
        return False
    if isinstance(node.args[0], ast.GeneratorExp | ast.ListComp):
        several = len(node.args[0].generators) > 1  # a `break` would leave only the innermost loop
        return function.function in (*_STACKS, *_FOLDS) and not (several and function.function in (any, all))
    return function.function in _FOLDS and not isinstance(node.args[0], ast.Starred)


def _is_join(function: Value, node: ast.Call) -> bool:
    """The other arguments must be literals, as they are evaluated before the items."""
    if not isinstance(function, library.Builtin) or function.function not in JOINS or not node.args:
        return False
    first, *others = *node.args, *(keyword.value for keyword in node.keywords)
    are_literals = all(isinstance(x.operand if isinstance(x, ast.UnaryOp) else x, ast.Constant) for x in others)
    return isinstance(first, ast.ListComp) and are_literals and (bool(others) or function.function not in _STACKS)


def _join(interpreter: BlockRunner, function: library.Builtin, node: ast.Call) -> Value:
    """Each item goes straight to its place in the result, if that place is known beforehand."""
    argument, choices = node.args[0], interpreter.frame.state.choices
    assert isinstance(argument, ast.ListComp)
    items = interpreter.evaluate(argument.generators[0].iter)
    args, kwargs = map(ast.literal_eval, node.args[1:]), {str(k.arg): ast.literal_eval(k.value) for k in node.keywords}
    if node in choices.conservative or not (is_data(items) and _can_stack(argument, items)):
        operation = Operation(node)  # so that the items are not computed again, should the call need a branch
        operation.note(argument, items := _collected(interpreter, argument, items))
        return interpreter.perform(partial(library.call_lazily, function, items, *args, **kwargs), operation)
    try:
        with loops.own_ends(interpreter.frame):
            return library.call(function, _pieces(interpreter, argument, items), *args, **kwargs)
    except (Unsupported, ValueError, TypeError):
        choices.backtrack([node])
        raise


def _pieces(interpreter: BlockRunner, node: ast.ListComp, iterable: Value) -> Pieces:
    target, items = node.generators[0].target, sequences.indexed(iterable)
    assert items is not None
    inner = _inner(interpreter, analysis.assigned_names([target]))

    def item(number: Size) -> Array:
        with slots.unchanged(inner.frame):
            inner.assign(target, items.at(number))
            piece = as_array(inner.evaluate(node.elt))
        if tracer().scopes[-1].changes(piece.storage):
            raise Unsupported(_WRITES_ITEM)
        return piece

    def repeat(count: Size, step: Callable[[Size], None]) -> None:
        def iteration(number: Size) -> bool:
            step(number)
            return True

        inner.frame.reset(RUNNING)
        loops.capture(inner.frame, _header(node), Course(iteration, ZERO, count))

    return Pieces(items.length, item, repeat)


def call(interpreter: BlockRunner, function: library.Builtin, node: ast.Call) -> Value:
    if _is_join(function, node):
        return _join(interpreter, function, node)
    (argument,) = node.args
    state, decides = interpreter.frame.state, function.function in (any, all)
    source = argument.generators[0].iter if isinstance(argument, ast.GeneratorExp | ast.ListComp) else argument
    items = interpreter.evaluate(source)
    if isinstance(items, sets.Set) and source is argument and (function.function is not sum or items._holds_integers()):
        items = sets.in_any_order(items)
    if node not in state.choices.conservative:
        state.speculated.add(node)
        if function.function in _STACKS:
            if _can_stack(argument, items):
                with loops.own_ends(interpreter.frame):
                    return _stack(interpreter, argument, items, keeps_order=function.function is np.stack)
        elif (
            is_long(items)
            or argument in state.choices.filtered
            or (decides and isinstance(items, list | tuple | range | sequences.Indexed | sequences.Streamed))
            or (decides and isinstance(items, Array) and items.ndim == 1)
        ):
            return _fold(interpreter, function, node, items)
        state.speculated.remove(node)
    if isinstance(argument, ast.ListComp):
        items = _collected(interpreter, argument, items)
    elif isinstance(argument, ast.GeneratorExp):
        items = interpreter.comprehend(argument, items)
    operation = Operation(node)  # so that the items are not computed again, should the call need a branch
    operation.note(argument, items)
    return interpreter.perform(partial(library.call_lazily, function, items), operation)


def comprehension(interpreter: BlockRunner, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Value:
    kind = list if isinstance(node, ast.ListComp) else set if isinstance(node, ast.SetComp) else dict
    return _collected(interpreter, node, interpreter.evaluate(node.generators[0].iter), kind)


def _collected(interpreter: BlockRunner, node: Comprehension, items: Value, kind: type = list) -> Value:
    state = interpreter.frame.state
    site = state.here("items")
    if promotion.is_promoted(site, unless_refused=node in state.choices.filtered or is_data(items)):
        return _run(interpreter, node, _STEPS[kind], total=promotion.make(kind, site), items=items)
    with promotion.making(site):
        return promotion.made(kind(interpreter.comprehend(node, items)), site)


def fills_container(function: object, node: ast.Call) -> bool:
    """Whether a call takes all the items of a generator expression, as `sorted(...)` or `items.extend(...)` does."""
    if not (node.args and isinstance(node.args[0], ast.GeneratorExp)):
        return False
    real = function.function if isinstance(function, library.Builtin) else function
    return any(real is consumer for consumer in _CONSUMERS) or (len(node.args) == 1 and bool(_step_of(function)))


def _step_of(method: Value) -> str | None:
    if not isinstance(method, BuiltinMethodType | MethodType):
        return None
    owner = method.__self__
    if (type(owner) is list or isinstance(owner, Sequence)) and method.__name__ == "extend":
        return _STEPS[list]
    return _UPDATES.get(type(owner)) if method.__name__ == "update" else None


def fill_container(interpreter: BlockRunner, function: Any, node: ast.Call) -> Value:
    argument = node.args[0]
    assert isinstance(argument, ast.GeneratorExp)
    items, operation = interpreter.evaluate(argument.generators[0].iter), Operation(node)
    is_loop = argument in interpreter.frame.state.choices.filtered or is_data(items)
    # A container in buffers takes its items in interpreted code, where a Python generator cannot be followed.
    real = function.function if isinstance(function, library.Builtin) else getattr(function, "__self__", function)
    is_loop |= isinstance(real, Collection) or real is collections.deque or real is collections.Counter
    if is_loop and (step := _step_of(function)):
        _run(interpreter, argument, step, total=function.__self__, items=items)
        return None
    # Python evaluates the other arguments before it takes an item.
    others = [
        arg.value if isinstance(arg, ast.Starred | ast.keyword) else arg for arg in (*node.args[1:], *node.keywords)
    ]
    operation.known.update({other: interpreter.evaluate(other) for other in others})
    if is_loop and isinstance(function, library.Builtin) and function.function in (min, max) and node.keywords:
        operation.known[argument] = items
        extreme = partial(_extreme_by_key, interpreter, function, argument)
        return interpreter.perform(partial(interpreter.apply, extreme, node), operation)
    operation.known[argument] = (_collected if is_loop else type(interpreter).comprehend)(interpreter, argument, items)
    return interpreter.perform(partial(interpreter.apply, function, node), operation)


def _extreme_by_key(
    interpreter: BlockRunner, extreme: Value, node: ast.expr, items: Value, /, *, key: Value = None, **others: Value
) -> Value:
    """Each key is computed before the next item is, since either may draw or print."""
    step = "{total}.append(({item}, {item}))" if key is None else "{total}.append(({function}({item}), {item}))"
    empty = promotion.make(list, interpreter.frame.state.here("pairs"))
    pairs = _run(interpreter, node, step, total=empty, items=items, function=key)
    defaults = {name: (None, value) for name, value in others.items()}
    return library.call_lazily(interpreted(_best_item), extreme, pairs, defaults)


def _best_item(extreme: Callable[..., tuple[Value, Value]], pairs: Value, defaults: dict[str, Value]) -> Value:
    return extreme(pairs, key=lambda pair: pair[0], **defaults)[1]


def lists_items(function: object, node: ast.Call) -> bool:
    """Whether a call is `list(items)` or an array's `tolist()`."""
    if function is list:
        return (
            len(node.args) == 1 and not node.keywords and not isinstance(node.args[0], ast.Starred | ast.GeneratorExp)
        )
    is_method = isinstance(function, partial) and function.func is registry.invoke and function.args[1] is tolist
    return is_method and not (node.args or node.keywords)


def list_items(interpreter: BlockRunner, function: Any, node: ast.Call) -> Value:
    python = function is not list
    items: Any = function.args[2] if python else interpreter.evaluate(node.args[0])
    # Not every `uint64` fits the `int64` that holds a Python int.
    is_vector = isinstance(items, Array) and items.ndim == 1 and items.dtype.kind != "c" and items.dtype != np.uint64
    if is_vector and promotion.is_promoted(unless_refused=is_data(items)):
        return lists.from_vector(items, interpreter.frame.state.here(), python=python)
    if python and items.ndim > 1 and items.dtype.kind != "c" and promotion.is_promoted(unless_refused=is_data(items)):
        return interpreted(in_python.nested_list)(items)
    return promotion.made(function()) if python else library.call_lazily(list, items)


def _inner(interpreter: BlockRunner, names: list[str]) -> BlockRunner:
    inner = type(interpreter)(interpreter.frame.child(frozenset(names)))
    inner.frame.variables.update(RUNNING)
    return inner


def _fold(interpreter: BlockRunner, function: library.Builtin, node: ast.Call, items: Value) -> Value:
    first, step = _FOLDS[function.function]
    if isinstance(source := node.args[0], ast.ListComp):
        step = step.removesuffix("; break")  # a list has all its items computed
    last = _REQUIRE_ITEMS if first is None else ""
    return resolve(
        _run(
            interpreter,
            node if isinstance(source, ast.SetComp | ast.DictComp) else source,
            step,
            last,
            total=first,
            items=items,
            function=function,
        )
    )


def _run(interpreter: BlockRunner, node: ast.expr, step: str, last: str = "", **hidden: Value) -> Value:
    """The total, after a step for each item."""
    statements, names = _as_loop(node, step, last)
    targets = [clause.target for clause in node.generators] if isinstance(node, Comprehension) else []
    inner = _inner(interpreter, [*analysis.assigned_names(targets), *names.values()])  # `:=` assigns outside
    inner.frame.variables.update({names[role]: value for role, value in hidden.items()})
    inner.run(statements)
    return inner.frame.load(names["total"])


@lru_cache(maxsize=1024)
def _as_loop(node: ast.expr, step: str, last: str) -> tuple[list[ast.stmt], dict[str, str]]:
    """The loop over a comprehension or any other iterable, what follows it, and the names of the hidden variables."""
    taken = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    names = {role: _unused(role, taken) for role in ("total", "item", "items", "function")}
    items, item = ast.Name(names["items"], ast.Load()), ast.Name(names["item"], ast.Store())
    body, after = (ast.increment_lineno(ast.parse(text.format(**names)), node.lineno - 1).body for text in (step, last))
    clauses = [ast.comprehension(item, items, [], 0)]
    if isinstance(node, Comprehension):
        element = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
        body, clauses = [ast.Assign([item], element), *body], node.generators
    for clause in reversed(clauses):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        body = [ast.For(clause.target, items if clause is clauses[0] else clause.iter, body, [])]
    vars(body[0])["is_built_in"] = not isinstance(node, Comprehension)  # Python runs this loop in C
    return [ast.fix_missing_locations(ast.copy_location(body[0], node)), *after], names


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _can_stack(node: ast.expr, items: Value) -> TypeGuard[ast.ListComp]:
    if not isinstance(node, ast.ListComp) or len(node.generators) > 1 or node.generators[0].ifs or not is_long(items):
        return False
    return facts().always_at_least(sequences.length_of(items) or ZERO, 1)  # no items would mean another shape


def _stack(interpreter: BlockRunner, node: ast.ListComp, iterable: Value, *, keeps_order: bool = False) -> Array:
    """An array with a row for each item."""
    target, items = node.generators[0].target, sequences.indexed(iterable)
    assert items is not None
    inner = _inner(interpreter, analysis.assigned_names([target]))

    def row(index: Size) -> Array:
        inner.assign(target, items.item(index))
        if not isinstance(node.elt, ast.ListComp):
            return as_array(inner.evaluate(node.elt))
        nested = inner.evaluate(node.elt.generators[0].iter)
        return (
            _stack(inner, node.elt, nested)
            if _can_stack(node.elt, nested)
            else as_array([*inner.comprehend(node.elt, nested)])
        )

    sample = _sample(inner, row, Symbol("i", items.start, items.stop - 1))
    rows = primitives.empty((items.length, *sample.sizes), sample.dtype)

    def iteration(index: Size) -> bool:
        rows[python_int(index - items.start)] = row(index)
        return True

    loops.capture(inner.frame, _header(node), Course(iteration, items.start, items.stop))
    return orders.as_from(rows, lambda item: np.stack([item, item]), sample) if keeps_order else rows


def _sample(inner: BlockRunner, row: Callable[[Size], Array], index: Symbol) -> Array:
    """A row that is good only for its dtype and shape. What computes it is thrown away."""
    with slots.unchanged(inner.frame), tracer().inside(Scope()) as scope:
        sample = row(size(index))
    if not Ending(inner.frame, scope, index=index).outlives(list(map(python_int, sample.sizes))):
        raise Unsupported("the items of a comprehension differ in shape; keep them in a list, or pad them")
    if scope.changes(sample.storage):
        raise Unsupported(_WRITES_ITEM)
    inner.frame.reset(RUNNING)
    return sample


@lru_cache(maxsize=1024)
def _header(node: ast.ListComp) -> ast.For:
    return ast.For(node.generators[0].target, node.generators[0].iter, [], [])
