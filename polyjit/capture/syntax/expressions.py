"""Evaluates Python expressions. Our values overload the operators, so most nodes just apply one."""

from __future__ import annotations

import ast
import operator
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from types import CodeType
from typing import Any

from polyjit.capture.containers import promotion
from polyjit.capture.containers.base import Collection
from polyjit.capture.containers.lists import List
from polyjit.capture.flow import branches, deferred, subscripts, text
from polyjit.capture.flow.conditions import Truth, negated
from polyjit.capture.flow.deferred import Packed, Split, narrow, resolve
from polyjit.capture.state import Frame, Restart
from polyjit.capture.syntax import analysis, array_attributes, inspection, library, numba_code, source
from polyjit.capture.syntax.comparisons import compare
from polyjit.capture.syntax.operations import Operation
from polyjit.capture.values.containers import as_iterable, sequence_form
from polyjit.capture.values.protocol import Value, as_function
from polyjit.errors import Unsupported
from polyjit.ops.core.array import Array
from polyjit.ops.core.facts import NotConstant
from polyjit.ops.core.forks import Undecided
from polyjit.ops.core.scalars import PyBool, PyFloat, truth
from polyjit.ops.core.tracer import TooLong, is_ours, tracer

MAX_COMPREHENSION = 8192

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip


class Evaluator:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self._operation: Operation | None = None  # the innermost node that is being visited

    def visit(self, node: ast.AST) -> Value:
        """The value of an expression, which may be deferred. Also runs statements, which a subclass adds."""
        parent = self._operation
        if parent and node in parent.known:
            return parent.known[node]
        method, trace = getattr(self, f"on_{type(node).__name__}", None), tracer()
        outer, trace.where = trace.where, (self.frame.file, getattr(node, "lineno", 0))
        self.frame.state.take_step(trace.operations)
        self.frame.state.effort.steps += not is_ours(self.frame.file)
        if method is None:
            raise Unsupported(f"Python's `{type(node).__name__.lower()}` is not supported; move it out of the function")
        operation, nodes = Operation(node), self.frame.state.nodes
        nodes.append(node)
        try:
            value = self.perform(partial(method, node), operation)
        except NotConstant as error:
            promotion.after_failure(operation.subjects())
            raise Unsupported(f"in `{textwrap.shorten(ast.unparse(node).splitlines()[0], 60)}`, {error}") from None
        finally:
            nodes.pop()
        trace.where = outer  # an exception leaves it at the line that raised
        if parent:
            parent.note(node, value)
        return value

    def perform(self, method: Callable[[], Value], operation: Operation) -> Value:
        parent, self._operation = self._operation, operation
        try:
            return method()
        except Undecided as error:
            return operation.fork(self.frame, error, partial(self.perform, method))
        finally:
            self._operation = parent

    def evaluate(self, node: ast.AST) -> Value:
        return resolve(self.visit(node))

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.store(target.id, value)
        elif (
            isinstance(value, Packed)
            and issubclass(value.form.kind, tuple | list)
            and isinstance(target, ast.Tuple | ast.List)
        ):
            starred = any(isinstance(part, ast.Starred) for part in target.elts)
            self._unpack(target.elts, list(as_iterable(value.get()) if starred else value.items))
        elif split := deferred.undecided(value):
            branches.follow(self.frame, split, lambda holds: self.assign(target, narrow(value, split.test, holds)))
        else:
            self._assign_value(target, resolve(value))

    def _assign_value(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Subscript(container, key):
                self.write_to(
                    container, lambda items: subscripts.set_item(items, text.fixed(self.evaluate(key)), value)
                )
            case ast.Attribute(owner, name):
                if not array_attributes.assign(self.frame, target, value):
                    self._set_on_each_path(self.visit(owner), name, value)
            case ast.Tuple(parts) | ast.List(parts):
                starred = [isinstance(part, ast.Starred) for part in parts]
                if isinstance(value, Collection) and not any(starred):
                    self._unpack(parts, value._unpacked(len(parts)))
                elif isinstance(value, List):
                    for part, item in zip(parts, value._around(starred.index(True), len(parts)), strict=True):
                        self.assign(part.value if isinstance(part, ast.Starred) else part, item)
                else:
                    self._unpack(parts, list(as_iterable(value)))

    def write_to(self, node: ast.expr, write: Callable[[Value], None]) -> None:
        """Where data picks an array from a list, as in `buffers[current][1:] = 0`, each is written on its own path."""

        def write_each(value: Value) -> None:
            if isinstance(value, Split):
                branches.follow(self.frame, value, lambda holds: write_each(value.side(holds)))
            else:
                write(resolve(value))

        write_each(self.visit(node) if isinstance(node, ast.Subscript) else self.evaluate(node))

    def _unpack(self, parts: list[ast.expr], items: list[Value]) -> None:
        items = analysis.gathered(items, [isinstance(part, ast.Starred) for part in parts])
        for part, item in zip(parts, items, strict=True):
            self.assign(part.value if isinstance(part, ast.Starred) else part, item)

    def store(self, name: str, value: Value) -> None:
        owner = self.frame.owner(name)
        if owner is not None:
            owner.variables[name] = value
            _name_after(value, name)
        else:
            self.frame.assign_outside(name, resolve(value))

    def _set_on_each_path(self, owner: Value, name: str, value: Value) -> None:
        if (split := deferred.undecided(owner)) is None:
            self.set_attribute(resolve(owner), name, value)
        else:
            sides = {holds: narrow(owner, split.test, holds) for holds in (True, False)}
            branches.follow(self.frame, split, lambda holds: self._set_on_each_path(sides[holds], name, value))

    def set_attribute(self, owner: object, name: str, value: Value) -> None:
        if isinstance(owner, Array) and not owner.scalar and owner.dtype.kind == "c" and name in ("real", "imag"):
            getattr(owner, name)[...] = value
        else:
            inspection.set_attribute(owner, name, value)

    def _items(self, nodes: list[ast.expr], *, undecided: bool = False) -> list[Value]:
        items, evaluate = list[Value](), self._undecided if undecided else self.evaluate
        for node in nodes:
            items += list(as_iterable(self.evaluate(node.value))) if isinstance(node, ast.Starred) else [evaluate(node)]
        return items

    def _undecided(self, node: ast.expr) -> Value:
        """The value, or the split between values that no one stand-in can hold, which Python can decide later."""
        value = self.visit(node)
        return value if deferred.undecided(value) else resolve(value)

    def on_Constant(self, node: ast.Constant) -> Value:
        return node.value

    def on_Name(self, node: ast.Name) -> Value:
        value = self.frame.load(node.id)
        value = deferred.defined(value) if isinstance(value, Split) else value
        return value if isinstance(value, Split | Packed) else resolve(value)

    def on_NamedExpr(self, node: ast.NamedExpr) -> Value:
        self.assign(node.target, value := self.visit(node.value))
        return value

    def on_Attribute(self, node: ast.Attribute) -> Value:
        return inspection.attribute(self.evaluate(node.value), node.attr)

    def on_Subscript(self, node: ast.Subscript) -> Value:
        container, key = self.evaluate(node.value), self.evaluate(node.slice)
        item = subscripts.item(container, key, node)
        return promotion.made(item) if isinstance(container, list) and isinstance(key, slice) else item

    def on_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def on_Tuple(self, node: ast.Tuple) -> Value:
        if any(isinstance(item, ast.Starred) for item in node.elts):
            return tuple(self._items(node.elts))
        return deferred.pack(sequence_form(tuple, len(node.elts)), list(map(self.visit, node.elts)))

    def on_List(self, node: ast.List) -> Value:
        return self._display(list, node.elts)

    def on_Set(self, node: ast.Set) -> Value:
        if (constant := source.constant_set(node, self.frame.state.notes.get(CodeType, ()))) is None:
            return self._display(set, node.elts)
        walkers = ast.walk(self.frame.state.nodes[-2])
        is_walked = any(isinstance(part, ast.For | ast.comprehension) and part.iter is node for part in walkers)
        return constant if is_walked else promotion.construct(set, constant)

    def _display(self, kind: type, nodes: list[ast.expr]) -> Value:
        run: list[Value] = []
        parts: list[Iterable[Value]] = [run]  # runs of single items, and between them the iterables that are starred
        for node in nodes:
            if isinstance(node, ast.Starred):
                parts += [promotion.starred(self.evaluate(node.value)), run := []]
            else:
                run.append(self.evaluate(node))
        return promotion.display(kind, parts)

    def on_Dict(self, node: ast.Dict) -> Value:
        parts: list[Iterable[Value]] = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                parts.append(promotion.double_starred(self.evaluate(value)))
            else:
                parts.append([(text.fixed(self.evaluate(key)), self.evaluate(value))])
        return promotion.display(dict, parts)

    def on_JoinedStr(self, node: ast.JoinedStr) -> Value:
        return text.joined(list(map(self.evaluate, node.values)))

    def on_FormattedValue(self, node: ast.FormattedValue) -> Value:
        value = self._undecided(node.value)
        if node.conversion >= 0:
            value = text.converted(text.CONVERSIONS[chr(node.conversion)], value)
        return text.with_spec(value, self.evaluate(node.format_spec) if node.format_spec else "")

    def on_BinOp(self, node: ast.BinOp) -> Value:
        left = self.evaluate(node.left)
        is_format = isinstance(left, str) and isinstance(node.op, ast.Mod)
        right = self._undecided(node.right) if is_format else self.evaluate(node.right)
        if (string := _string_operation(node.op, left, right)) is not None:
            return string
        left, right = numba_code.operands(node.op, left, right)
        if isinstance(node.op, ast.Add | ast.Mult):
            return (promotion.added if isinstance(node.op, ast.Add) else promotion.multiplied)(left, right)
        result = _operator(node.op)(left, right)
        return promotion.made(result) if type(left) in (dict, set) else result

    def updated(self, op: ast.operator, old: Value, operand: Value) -> Value:
        """The value that `old += operand` and the like assign."""
        if (string := _string_operation(op, old, operand)) is not None:
            return string
        update = getattr(operator, f"__i{OPERATORS[type(op)]}__")
        return promotion.in_place(update, *numba_code.operands(op, old, operand))

    def on_UnaryOp(self, node: ast.UnaryOp) -> Value:
        value = self.evaluate(node.operand)
        return negated(truth(value)) if isinstance(node.op, ast.Not) else _operator(node.op)(value)

    def on_BoolOp(self, node: ast.BoolOp) -> Value:
        return self._short_circuit(isinstance(node.op, ast.And), node.values)

    def _short_circuit(self, conjunction: bool, nodes: list[ast.expr]) -> Value:
        if len(nodes) == 1:
            return self.visit(nodes[0])
        first, rest = self.evaluate(nodes[0]), partial(self._short_circuit, conjunction, nodes[1:])
        goes_on = truth(first) if conjunction else negated(truth(first))
        settled = (not conjunction) if isinstance(first, PyBool) else first
        return branches.choose(self.frame, goes_on, rest, lambda: settled)

    def condition(self, node: ast.expr) -> Truth:
        """The truth of an expression. Unlike its value, that has one type whichever operand decides."""
        return truth(resolve(branches.decide(self.frame, analysis.read_names(node), partial(self._truth, node))))

    def _truth(self, node: ast.expr) -> Truth:
        match node:
            case ast.BoolOp(op, operands):
                combine = branches.both if isinstance(op, ast.And) else branches.either
                return self._combine(combine, [partial(self._truth, operand) for operand in operands])
            case ast.UnaryOp(ast.Not(), operand):
                return negated(self._truth(operand))
            case ast.Compare(left, [_, _, *_]):
                values = [self.evaluate(left)]

                def link(comparison: ast.cmpop, right: ast.expr) -> Truth:
                    values.append(self.evaluate(right))
                    return truth(compare(comparison, *values[-2:]))

                return self._combine(branches.both, list(map(partial(partial, link), node.ops, node.comparators)))
        return truth(self.evaluate(node))

    def _combine(self, combine: Callable[..., Truth], tests: list[Callable[[], Truth]]) -> Truth:
        """From the left, so that the comparisons of indices, which tend to come first, stay together."""
        return reduce(partial(combine, self.frame), tests[1:], tests[0]())

    def on_IfExp(self, node: ast.IfExp) -> Value:
        sides = (partial(self.visit, side) for side in (node.body, node.orelse))
        return branches.choose(self.frame, self.condition(node.test), *sides)

    def on_Compare(self, node: ast.Compare) -> Value:
        def chain(left: Value, k: int) -> Value:
            right = self.evaluate(node.comparators[k])
            result = compare(node.ops[k], left, right)
            if k + 1 == len(node.ops):
                return result
            failed = False if isinstance(result, PyBool) else result
            return branches.choose(self.frame, truth(result), partial(chain, right, k + 1), lambda: failed)

        return chain(self.evaluate(node.left), 0)

    def apply(self, function: object, node: ast.Call) -> Value:
        args = self._items(node.args, undecided=library.takes_deferred(function))
        kwargs: dict[str, Value] = {}
        for keyword in node.keywords:
            value: Any = self.evaluate(keyword.value)  # after `**`, Python checks that it is a mapping
            kwargs = dict(**kwargs, **(value if keyword.arg is None else {keyword.arg: value}))
        return library.call_lazily(function, *args, **kwargs)

    def comprehend(
        self, node: ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp, items: Value
    ) -> Iterator[Value]:
        """The elements of a comprehension, given its first iterable."""
        clauses = node.generators
        inner = type(self)(self.frame.child(frozenset(analysis.assigned_names(clause.target for clause in clauses))))

        def become_loop() -> None:
            if node not in (filtered := self.frame.state.choices.filtered):
                filtered.add(node)  # `folds` then makes it a loop, however short it is
                raise Restart

        def passes(test: ast.expr) -> bool:
            if isinstance(holds := truth(inner.evaluate(test)), PyBool):
                become_loop()
            return bool(holds)

        def later_items(clause: ast.comprehension) -> Iterator[Value]:
            if promotion.is_data(items := inner.evaluate(clause.iter)):
                become_loop()
            return _iterate(items)

        def run(depth: int, items: Iterator[Value]) -> Iterator[Value]:
            for item in items:
                inner.assign(clauses[depth].target, item)
                if not all(map(passes, clauses[depth].ifs)):
                    continue
                if depth + 1 < len(clauses):
                    yield from run(depth + 1, later_items(clauses[depth + 1]))
                elif isinstance(node, ast.DictComp):
                    yield text.fixed(inner.evaluate(node.key)), inner.evaluate(node.value)
                else:
                    yield inner.evaluate(node.elt)

        return run(0, _iterate(items))


def _iterate(items: Value) -> Iterator[Value]:
    iterator = iter(as_iterable(items))
    if (count := operator.length_hint(iterator)) > MAX_COMPREHENSION:
        raise TooLong(f"a comprehension would unroll over {count} items; the limit is {MAX_COMPREHENSION}")
    return iterator


def _string_operation(op: ast.operator, left: Value, right: Value) -> Value:
    """`%` and `*` of a plain string, which does not know our stand-ins. None for any other operation."""
    if isinstance(op, ast.Mod) and isinstance(left, str):
        return text.percent(left, right)
    if isinstance(op, ast.Mult) and (isinstance(left, str) or isinstance(right, str)):
        return text.formatted(operator.mul, left, right)
    return None


def _operator(node: ast.AST) -> Callable[..., Value]:
    return as_function(getattr(operator, f"__{OPERATORS[type(node)]}__"))


def _name_after(value: Value, name: str) -> None:
    """Let the C use the first variable that held a value."""
    if isinstance(value, PyFloat | PyBool):
        value = value.value
    if isinstance(value, Array) and (value.scalar or (tracer().owns(value.storage) and not value.storage.stale)):
        origin = (value.scalar or tracer().unread_version(value.storage)).origin
        origin.name = origin.name or name
