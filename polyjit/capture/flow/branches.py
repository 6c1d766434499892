"""Branches on data: both sides are captured, and the variables that differ afterwards are merged."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

from polyjit.capture.flow import deferred, reachable
from polyjit.capture.flow.conditions import Condition, Truth, claims, negated
from polyjit.capture.flow.deferred import UNBOUND, Split, Unusable, resolve
from polyjit.capture.flow.merging import Ending, Merger
from polyjit.capture.flow.slots import Changed, Slots, unchanged
from polyjit.capture.state import FLAGS, LEAVING, NOTHING, RESULT, RETURNED, RUNNING, VALUE, Frame, Raised
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.foreign import AttributeOfNone, NoAttribute
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL
from polyjit.ir.graph import Node
from polyjit.ops.core import layout
from polyjit.ops.core.primitives import apply
from polyjit.ops.core.scalars import PyBool, to_array, truth
from polyjit.ops.core.tracer import Aliased, Scope, tracer

Body = Callable[[], Value]


# An error that is certain on one path is an error only if that path is taken.
ERRORS_OF_A_PATH: tuple[type[Exception], ...] = (Raised, LookupError, ValueError, ArithmeticError, UnboundLocalError)
# These more often mean that a stand-in has met code that does not know it.
ERRORS_OF_TYPE: tuple[type[Exception], ...] = (TypeError, AttributeError, NameError)


def certain(error: Exception) -> type[BaseException]:
    """The class of an error that becomes part of the program. It must then be raised in every call of the variant."""
    if isinstance(error, ValueError):
        admission().arrays.guard_read_only()
    if isinstance(error, NoAttribute):
        return AttributeError
    return error.error if isinstance(error, Raised) else type(error)


def check(condition: Truth, error: Raised) -> None:
    """Raise this in the compiled code, unless the condition holds."""
    holds = to_array(condition, BOOL).read()
    if error.check:
        error.check(holds)
    else:
        layout.check(holds, error.error, str(error).replace("{", "{{").replace("}", "}}"))


@dataclass(eq=False)
class _Side:
    ending: Ending
    variables: dict[str, Value] | None  # None if it raises
    raised: Raised | None

    def value(self, name: str) -> Value:
        if self.variables is None or (self._is_over and name.isidentifier()):
            return NOTHING
        return self.variables.get(name, UNBOUND)

    @cached_property
    def _is_over(self) -> bool:
        """Whether the function has returned, and nothing can read its variables any more."""
        if self.variables is None or self.variables.get(RETURNED) is not True:
            return False
        return not reachable.holds_closure(self.variables[RESULT])


def choose(frame: Frame, condition: Truth, then: Body, otherwise: Body = lambda: None) -> Value:
    """Run one of two functions, which may assign the frame's variables, and give its value. That may be deferred."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    slots = Slots(frame)
    sides = [partial(slots.inside, _with_its_check, body) for body in (then, otherwise)]
    return slots.around_branch(partial(fork, frame, condition, *sides))


def _with_its_check(body: Body) -> Value:
    """An error that is certain gets its check here, while the caller's objects still hold what the body has stored."""
    try:
        return body()
    except ERRORS_OF_A_PATH as error:
        raise _checked(error) from None
    except AttributeOfNone as error:
        raise _checked(error) from None


def _checked(error: Exception) -> Raised:
    """Emits the check, and gives the same error without one."""
    raised = error if isinstance(error, Raised) else Raised(certain(error), str(error))
    check(False, raised)
    return Raised(raised.error, str(raised), check=lambda _: None)


def fork(frame: Frame, condition: Truth, then: Body, otherwise: Body) -> Value:
    """Like `choose`, but it leaves the items that the sides replace to the region around it."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    first = _capture(frame, condition, True, then)
    return _join(frame, condition, [first, _capture(frame, condition, False, otherwise)])


def both(frame: Frame, first: Truth, second: Callable[[], Truth]) -> Truth:
    """`first and second()`."""
    if isinstance(first, bool):
        return first and second()
    try:
        side = _capture(frame, first, True, second)
    except Changed:
        return truth(resolve(choose(frame, first, second, lambda: False)))
    other = None if side.variables is None else truth(side.variables[VALUE])
    if (
        side.variables
        and other is not None
        and _assigns_nothing(frame, side.variables)
        and _is_harmless(side.ending.scope)
    ):
        # With no branch, a comparison of indices stays one.
        tracer().scopes[-1].nodes += side.ending.scope.nodes
        if isinstance(other, bool):
            return other and first
        result: Truth = PyBool(apply("bitwise_and", first.value, other.value))
    else:
        result = truth(resolve(_join(frame, first, [side, _capture(frame, first, False, lambda: False)])))
    if isinstance(result, bool) or other is None:
        return result
    return Condition(result.value, claims(first, True) + claims(other, True), ())


def _assigns_nothing(frame: Frame, variables: dict[str, Value]) -> bool:
    return all(name == VALUE or frame.variables.get(name, NOTHING) is value for name, value in variables.items())


def _is_harmless(scope: Scope) -> bool:
    """Whether a scope reads no memory and cannot fail, so that it may as well run on every path."""

    def is_harmless(node: Node) -> bool:
        divisors = [atom.right for entry in node.index for atom in entry.compounds() if atom.kind in ("div", "mod")]
        return node.op in ("const", "index", "map") and not node.shape and all(d.constant for d in divisors)

    return not scope.params and all(map(is_harmless, scope.nodes))


def unless(frame: Frame, jumped: Truth, body: Body) -> None:
    """Run `body` on the paths where a jump has not happened. On those, no other has."""
    variables = frame.variables

    def proceed() -> None:
        variables.update(RUNNING)
        body()

    def skip() -> None:
        variables.update({name: True for name in FLAGS if variables[name] is jumped})

    choose(frame, jumped, skip, proceed)


def decide(frame: Frame, names: Iterable[str], body: Body) -> Value:
    """Run `body` once for each alternative that these variables may hold."""
    split = next(filter(None, (deferred.undecided(frame.variables.get(name)) for name in names)), None)
    return body() if split is None else follow(frame, split, lambda _: decide(frame, names, body))


def follow(frame: Frame, split: Split, body: Callable[[bool], Value]) -> Value:
    """Run `body` on each side of a split, with the variables that depend on the same test narrowed to that side."""

    def side(holds: bool) -> Value:
        whole = dict(frame.variables)
        narrowed = {name: deferred.narrow(value, split.test, holds) for name, value in whole.items()}
        frame.variables.update(narrowed)
        try:
            result = body(holds)
        except ERRORS_OF_TYPE as error:
            if split.side(holds) is not None:
                raise
            raise Raised(certain(error), "a value is None here") from None
        kept = [name for name, value in narrowed.items() if frame.variables.get(name, NOTHING) is value]
        frame.variables.update({name: whole[name] for name in kept})
        return result

    return choose(frame, split.condition, lambda: side(True), lambda: side(False))


def _capture(frame: Frame, condition: PyBool, holds: bool, body: Body) -> _Side:
    """Capture one side, and leave the frame as it was."""
    before, where = dict(frame.variables), tracer().where
    assumed = claims(condition, holds)
    variables = raised = None
    with unchanged(frame), tracer().inside(Scope(runs_once=True), assumed) as scope:
        try:
            frame.variables[VALUE] = body()
            variables = dict(frame.variables)
        except ERRORS_OF_A_PATH as error:
            raised = _checked(error)
        except ERRORS_OF_TYPE as error:
            raise Unsupported(f"one side of a branch on data raises {error!r}") from error
    frame.reset(before)
    tracer().where = where
    return _Side(Ending(frame, scope, assumed), variables, raised)


def _join(frame: Frame, condition: PyBool, sides: list[_Side]) -> Value:
    frame.state.branches += 1
    merger = Merger(frame.state.choices, tracer().where)
    endings = [side.ending for side in sides]
    leaving = [side.value(LEAVING) is True for side in sides]
    onward = leaving[1] if leaving[0] != leaving[1] else None

    def merge(name: str) -> Value:
        values, label = [side.value(name) for side in sides], name.strip("<>")
        before = frame.variables.get(name, UNBOUND)
        if all(value is before or value is NOTHING for value in values):
            return before
        try:
            number = not name.startswith("<") and merger.merge_number(endings, values, before, label)
            return number or merger.merge(condition, endings, values, label, onward)
        except Aliased:
            raise
        except Unsupported as error:
            return Unusable(f"`{label}` cannot be kept: {error.reason}")

    ends, start = [side.variables for side in sides if side.variables is not None], frame.variables
    merged = {name: value for end in ends for name, value in end.items()}
    assigned = {name for end in ends for name in merged if end.get(name, NOTHING) is not start.get(name, UNBOUND)}
    merged |= {name: merge(name) for name in filter(assigned.__contains__, merged)}
    tracer().emit_branch(condition.value.read(), *(ending.scope for ending in endings))
    merger.finish()
    if sides[0].raised and sides[1].raised:
        raise sides[0].raised
    frame.reset(merged | {flag: resolve(merged[flag]) for flag in FLAGS if flag in merged})
    return frame.variables.pop(VALUE)


def either(frame: Frame, first: Truth, second: Callable[[], Truth]) -> Truth:
    """`first or second()`."""
    return negated(both(frame, negated(first), lambda: negated(second())))
