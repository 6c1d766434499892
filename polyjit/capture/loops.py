"""Python's loops. One that can be is captured once, with a symbol for its index; the others unroll."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from polyjit.capture import branches, cells, reachable, sequences, syntax
from polyjit.capture.branches import HALTED, LEAVING, NOTHING, RESULT, RETURNED, Unusable
from polyjit.capture.cells import Cell, Type
from polyjit.capture.state import Deferred, Frame, Restart, resolve
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.ops.array import MAX_UNROLLED, Array
from polyjit.ops.scalars import negate, to_array
from polyjit.ops.tracer import Scope, Storage, TooLong, facts, tracer

if TYPE_CHECKING:
    from polyjit.capture.statements import Interpreter

SHORT_LOOP = 8  # a constant number of iterations up to this unrolls, so that they fuse


def run_for(interpreter: Interpreter, node: ast.For) -> None:
    frame, iterable = interpreter.frame, interpreter.evaluate(node.iter)

    def iteration(item: Any) -> None:
        interpreter.assign(node.target, item)
        _run_body(interpreter, node)

    items = None if node in frame.state.choices.unrolled else sequences.indexed(iterable)
    trips = None if items is None else facts().normal(items.stop - items.start)
    if items is None or trips is None or (trips.constant is not None and trips.constant <= SHORT_LOOP):
        _unroll(frame, iterable if items is None else items, iteration)
    elif not facts().known(trips) or facts().value(trips) > 0 or facts().at_least(trips, 1):
        _roll_or_restart(frame, node, lambda: _roll_for(frame, node, items, iteration), can_unroll=facts().known(trips))
    _finish(interpreter, node)


def run_while(interpreter: Interpreter, node: ast.While) -> None:
    frame = interpreter.frame

    def iteration(_: Any) -> Any:
        _run_body(interpreter, node)
        return branches.choose(frame, frame.variables[LEAVING], lambda: False, lambda: interpreter.condition(node.test))

    def while_true() -> Iterable[None]:
        while not frame.variables[LEAVING] and interpreter.evaluate(node.test):
            yield None

    def roll() -> None:
        _Loop(frame, node, ZERO, None, iteration).capture()

    if node in frame.state.choices.unrolled:
        _unroll(frame, while_true(), lambda _: _run_body(interpreter, node))
    else:
        # Tested first and then at the end of each iteration, so that the body is no branch.
        entered = interpreter.condition(node.test)
        branches.choose(frame, entered, lambda: _roll_or_restart(frame, node, roll, entered is True), lambda: None)
        if isinstance(node.test, ast.Constant) and entered and not syntax.breaks_out(node.body):
            frame.variables[RETURNED] = True  # there is no other way out
    _finish(interpreter, node)


def _run_body(interpreter: Interpreter, node: ast.For | ast.While) -> None:
    interpreter.frame.loop_depth += 1
    interpreter.run(node.body)
    interpreter.frame.loop_depth -= 1
    interpreter.frame.variables[HALTED] = False


def _finish(interpreter: Interpreter, node: ast.For | ast.While) -> None:
    variables = interpreter.frame.variables
    left, returned = variables[LEAVING], variables[RETURNED]
    variables.update({HALTED: returned, LEAVING: returned})
    if node.orelse:
        branches.choose(interpreter.frame, left, lambda: None, lambda: interpreter.run(node.orelse))


def _unroll(frame: Frame, items: Iterable[Any], iteration: Callable[[Any], Any]) -> None:
    for count, item in enumerate(items):
        if count == MAX_UNROLLED:
            raise TooLong(f"this loop cannot stay a loop, and runs more than {MAX_UNROLLED} times")
        frame.loop_depth += 1
        branches.unless(frame, LEAVING, lambda item=item: iteration(item))  # type: ignore[misc]
        frame.loop_depth -= 1
        if frame.variables[LEAVING] is True:
            break


def _roll_or_restart(frame: Frame, node: ast.AST, roll: Callable[[], None], can_unroll: bool) -> None:
    choices = frame.state.choices
    try:
        roll()
    except Unsupported as error:
        if not can_unroll:
            raise
        error.where = error.where or tracer().where
        choices.unrolled[node] = error
        raise Restart from None


class _Swapped(Exception):
    """The body exchanges arrays between variables."""


def _roll_for(frame: Frame, node: ast.For, items: sequences.Indexed, iteration: Callable[[Any], None]) -> None:
    def once(index: Size) -> Any:
        iteration(items.item(index))
        return negate(frame.variables[LEAVING])

    def twice(pair: Size) -> Any:
        for half in range(2):
            iteration(items.at(2 * pair + half))
            if frame.variables[LEAVING] is not False:
                raise Unsupported("a loop that swaps arrays also leaves early")
        return True

    trips = items.stop - items.start
    try:
        _Loop(frame, node, items.start, items.stop, once).capture()
    except _Swapped as swap:
        # After two iterations each array is back under its first name, so nothing needs to move.
        facts().at_least(trips, 0)
        _Loop(frame, node, ZERO, trips // 2, twice, pinned=swap.args).capture()
        if facts().equal(trips % 2, 1):
            iteration(items.item(items.stop - 1))


class _Carried(Deferred):
    """A variable at the start of an iteration."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.read = cell, False

    def get(self) -> Any:
        self.read = True
        return self.cell.get()


class _Dropped(Unusable):
    """A variable that the loop did not keep, because nothing seemed to read it."""

    def __init__(self, frame: Frame, loop: ast.AST, name: str) -> None:
        super().__init__(f"`{name}` is read after a loop that may not have assigned it")
        self._kept, self._key = frame.state.choices.kept, (loop, name)

    def get(self) -> Any:
        if self._key in self._kept:
            return super().get()
        self._kept.add(self._key)
        raise Restart


class _Loop:
    """Captures the body until the types of the variables that it carries have settled."""

    def __init__(
        self,
        frame: Frame,
        node: ast.For | ast.While,
        start: Size,
        stop: Size | None,
        iteration: Callable[[Size], Any],
        pinned: tuple[str, ...] = (),
    ) -> None:
        self._frame, self._node, self._start, self._stop, self._iteration = (
            frame,
            node,
            start,
            stop,
            iteration,
        )
        self._before, self._where = dict(frame.variables), tracer().where
        self._pinned = pinned
        names = syntax.assigned_names([*([node.target] if isinstance(node, ast.For) else [node.test]), *node.body])
        self._names = [name for name in names if name in frame.local_names and name not in pinned]
        self._initial = {n: resolve(self._before[n]) for n in self._names if self._has_value(n)}
        self._types = {name: cells.type_of(value) for name, value in self._initial.items()}

    def _has_value(self, name: str) -> bool:
        return name in self._before and not isinstance(self._before[name], Unusable)

    def capture(self) -> None:
        try:
            for _ in range(8):
                if self._attempt():
                    return
        except _Swapped:
            self._restore()
            raise
        raise Unsupported("the type of a variable keeps changing from one iteration to the next")

    def _restore(self) -> None:
        self._frame.variables.clear()
        self._frame.variables.update(self._before)
        tracer().where = self._where

    def _attempt(self) -> bool:
        frame, variables = self._frame, self._frame.variables
        self._restore()
        carried = {name: _Carried(Cell(kind, name)) for name, kind in self._types.items()}
        variables.update(carried)
        target = self._node.target if isinstance(self._node, ast.For) else None
        upper = None if self._stop is None else self._stop - 1
        symbol = Symbol(target.id if isinstance(target, ast.Name) and target.id != "_" else "step", self._start, upper)
        with (
            reachable.unchanged(frame),
            tracer().inside(Scope(), () if upper is None else (upper - self._start,)) as body,
        ):
            try:
                proceed = self._iteration(size(symbol))
            except branches.Raised as error:
                raise Unsupported("a loop raises in every iteration") from error
            tracer().where = self._where
            if any(variables.get(name) is not self._before[name] for name in self._pinned):
                raise Unsupported("arrays change places in a cycle that is longer than two iterations")
            final = self._final_values(carried)
            self._detect_swap(carried, final)
            if not self._settle_types(final, symbol, body):
                return False
        # What only leaves the loop needs no first value, and so no second look at the body.
        flags = {
            name: variables[name] for name in (LEAVING, RETURNED, RESULT) if variables[name] is not self._before[name]
        }
        kept = {name: carried[name].cell for name in final} | {
            name: self._flag_cell(name, flags[name], symbol, body) for name in flags
        }
        for name, cell in kept.items():
            first = self._initial.get(name, NOTHING) if name in final else resolve(self._before[name])
            if first is not NOTHING:
                cell.set(first)
        self._entangle(kept, final, body)
        with tracer().inside(body):
            values = final | {name: resolve(value) for name, value in flags.items()}
            for cell, prepared in [(kept[name], kept[name].prepare(value)) for name, value in values.items()]:
                cell.put(prepared)
            condition = None if proceed is True else to_array(proceed, BOOL).read()
        tracer().emit_loop(body, symbol, (self._start,) if self._stop is None else (self._start, self._stop), condition)
        self._restore()
        variables.update({name: _Dropped(frame, self._node, name) for name in self._names})
        variables.update({name: cell.get() for name, cell in kept.items()})
        return True

    def _final_values(self, carried: dict[str, _Carried]) -> dict[str, Any]:
        """The variables that the next iteration or later code reads, as the body leaves them."""
        final: dict[str, Any] = {}
        variables, kept = self._frame.variables, self._frame.state.choices.kept

        def is_needed(name: str) -> bool:
            return (name in carried and carried[name].read) or ((self._node, name) in kept and name in variables)

        while name := next((name for name in self._names if name not in final and is_needed(name)), None):
            final[name] = resolve(variables.get(name, Unusable(f"`{name}` is deleted in a loop")))
        return final

    def _detect_swap(self, carried: dict[str, _Carried], final: dict[str, Any]) -> None:
        """Arrays that are updated in place, or that only change names, are not copied into cells."""
        arrays = {name: carried[name].cell.get() for name in final if isinstance(self._initial.get(name), Array)}
        arrays = {name: array for name, array in arrays.items() if not array.scalar}
        if unmoved := [name for name in arrays if final[name] is arrays[name]]:
            self._pinned += tuple(unmoved)
            self._names = [name for name in self._names if name not in unmoved]
            self._types = {name: kind for name, kind in self._types.items() if name not in unmoved}
            self._stale = True
        swapped = [a for a in arrays for b in arrays if a != b and final[a] is arrays[b] and final[b] is arrays[a]]
        if swapped and not self._stale and self._stop is not None and facts().known(self._stop - self._start):
            raise _Swapped(*swapped, *self._pinned)

    _stale = False

    def _settle_types(self, final: dict[str, Any], symbol: Symbol, body: Scope) -> bool:
        settled, self._stale = not self._stale, False
        for name, value in final.items():
            if name in self._pinned:
                continue
            kind = cells.type_of(value)
            joined = cells.common(self._types.get(name, kind), kind)
            if joined is None or not self._fits_outside(joined, symbol, body):
                raise Unsupported(f"the type or shape of `{name}` changes from one iteration to the next")
            if joined != self._types.get(name):
                self._types[name], settled = joined, False
            if joined != cells.type_of(self._initial.get(name)) or isinstance(joined, cells.ArrayType):
                self._require_an_iteration(name)
        return settled

    def _fits_outside(self, kind: Type, symbol: Symbol, body: Scope) -> bool:
        if isinstance(kind, cells.ArrayType) and any(symbol in extent.symbols for extent in kind.shape):
            return False
        return (isinstance(kind, cells.Fixed) and kind in self._types.values()) or cells.fits_outside(kind, [body])

    def _require_an_iteration(self, name: str) -> None:
        """Without one the variable keeps its old type or identity. That is another variant, where we can tell."""
        if self._stop is None or facts().always_at_least(self._stop - self._start, 1):
            return
        if name not in self._initial:
            raise Unsupported(f"`{name}` is read after a loop that may not have assigned it")

    def _flag_cell(self, name: str, value: Any, symbol: Symbol, body: Scope) -> Cell:
        with tracer().inside(body):
            kind: Type | None = cells.type_of(resolve(value))
        if kind is not None and self._before[name] is not NOTHING:
            kind = cells.common(cells.type_of(resolve(self._before[name])), kind)
        if kind is None or not self._fits_outside(kind, symbol, body):
            raise Unsupported("the type or shape of the result depends on where a loop returns")
        return Cell(kind, name.strip("<>"))

    def _entangle(self, kept: dict[str, Cell], final: dict[str, Any], body: Scope) -> None:
        """A carried array is a copy. Refuse where a write would show that."""
        pairs: list[tuple[Storage, Storage]] = []
        fresh: dict[Storage, Storage] = {}
        for name, value in final.items():
            for copy, original in kept[name].copies(value):
                if original in body.params:
                    pairs.append((copy, original))
                elif fresh.setdefault(original, copy) is not copy:
                    pairs.append((copy, fresh[original]))
        for pair in pairs:
            cells.entangle(*pair)
        self._restore()
        for name in final.keys() & self._initial.keys():
            for copy, original in kept[name].copies(self._initial[name]):
                if original.external or reachable.references(self._frame, original) > 1:
                    pairs.append((copy, original))
                    if self._stop is not None and not facts().always_at_least(self._stop - self._start, 1):
                        cells.entangle(copy, original)
        if any(body.changes(storage) for pair in pairs for storage in pair):
            raise Unsupported("a loop both rebinds an array and writes to it, while another name may refer to it")
