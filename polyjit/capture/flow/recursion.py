"""Recursive functions. A short recursion is inlined. One that data steers becomes a `function` of the graph.

Its body is captured as a loop's is: on guesses, and again whenever one turns out wrong. The guesses are which
arguments differ from call to call, their types and the result's, and which older memory the body writes. At first the
result has no type, so a recursive call is taken not to return, and the base cases give the first one.
"""

from __future__ import annotations

import ast
import itertools
import re
import sys
import traceback
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from polyjit.capture.flow import branches
from polyjit.capture.flow.deferred import resolve
from polyjit.capture.flow.merging import Ending
from polyjit.capture.flow.passing import Boundary, Port
from polyjit.capture.flow.slots import Slots, unchanged
from polyjit.capture.state import MAX_CALL_DEPTH, RESULT, Frame, OpenLoop, OverBudget, Raised, Restart, current
from polyjit.capture.values.foreign import identical
from polyjit.capture.values.protocol import Movable, Value
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL
from polyjit.ir.interface import Apply
from polyjit.ir.sizes import Size, Symbol
from polyjit.ops.core import layout
from polyjit.ops.core.forks import Undecided
from polyjit.ops.core.scalars import PyNumber, int_size, python_int
from polyjit.ops.core.tracer import Aliased, Scope, Storage, facts, is_ours, tracer

# A recursion stops being inlined past so many calls, or so many inside each other under conditions on data, or once it
# has both many calls and many operations. A multigrid cycle is within all of these, and keeps its known sizes.
MAX_INLINED, MAX_STEERED = 200, 6
MANY_CALLS, MANY_OPERATIONS = 16, 2000
MAX_ATTEMPTS = 16

_DEPTH = "<depth>"  # a hidden argument: how many frames Python would have by now

Arguments = dict[str, Value]


@dataclass(eq=False)
class Activation:
    """A call that is being interpreted."""

    definition: ast.AST
    home: Frame  # where the function was defined
    arguments: Arguments
    scopes: int  # how many were open at the call
    operations: int  # how many had been captured
    inlined: int = 0  # recursive calls so far
    function: _Function | None = None


def call(definition: ast.AST, home: Frame, arguments: Arguments, run: Callable[[Arguments], Value]) -> Value:
    """`run` interprets the body on some arguments. The result may be deferred."""
    state = current()
    activation = Activation(definition, home, arguments, len(tracer().scopes), tracer().operations)
    choices = state.choices
    outer = [other for other in state.activations if other.definition is definition and _is_one(other.home, home)]
    if outer and outer[-1].function:
        return outer[-1].function.invoke(arguments)
    is_initialiser = getattr(definition, "name", None) == "__init__"  # the construction around it recurs instead
    may_stay = definition not in choices.unrolled and not tracer().world.taped and not is_initialiser
    is_peeled = not outer and _first_call(definition) in choices.conservative
    if may_stay and (definition, "<function>") in choices.conservative and not is_peeled:
        activation.function = _Function(activation, run)
    elif may_stay and outer:
        _count_inlined(outer, activation)
    state.activations.append(activation)
    try:
        return activation.function.capture() if activation.function else run(arguments)
    except (RecursionError, OverBudget) as error:
        if isinstance(error, RecursionError) and not outer and definition in choices.unrolled:
            raise choices.unrolled[definition] from None  # what kept it from being a function is the better reason
        choices.backtrack([(definition, "<function>")] * bool(activation.inlined))
        raise
    finally:
        state.activations.pop()


def stop_inlining(definition: ast.AST) -> None:
    current().choices.backtrack([(definition, "<function>")])


def when_a_call_may_write(storage: Storage, action: Callable[[], None]) -> None:
    """Run `action` at each recursive call that may write this memory, such as a list's length.

    The callee's body is captured only once, so code that tracks the writes as they are captured would miss these.
    """
    current().notes[_Function, storage] = action


def _is_one(a: Frame, b: Frame) -> bool:
    """Whether two functions with one definition see the same variables. Each call of an outside one has a new frame."""
    if a is b or a.local_names or b.local_names or a.parent or b.parent:
        return a is b
    first, second = (getattr(frame.outside, "__self__", frame) for frame in (a, b))
    return identical(first, second)


def _first_call(definition: ast.AST) -> Hashable:
    """The site to backtrack to, so that the outermost call is inlined. Then it is known whether its result is new."""
    return definition, "<first>"


def _count_inlined(outer: list[Activation], inner: Activation) -> None:
    state, first, site = current(), outer[0], (inner.definition, "<function>")
    first.inlined += 1
    is_steered = inner.scopes > first.scopes
    is_deep = len(state.frames) >= MAX_CALL_DEPTH - 4 or (is_steered and len(outer) >= MAX_STEERED)
    is_large = first.inlined > MANY_CALLS and inner.operations - first.operations > MANY_OPERATIONS
    has_data = any(
        isinstance(value, Movable) and value is not first.arguments[k] for k, value in inner.arguments.items()
    )
    if is_deep or is_large or has_data or first.inlined > MAX_INLINED:
        state.choices.backtrack([site, *_differences(first, inner.arguments)])
    if is_steered:
        state.speculated.add(site)


def _differences(first: Activation, arguments: Arguments) -> list[Hashable]:
    """The sites of the parameters that have other values than in the first call."""
    return [(first.definition, name) for name, value in arguments.items() if not _is_same(value, first.arguments[name])]


def _is_same(a: Value, b: Value) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple and type(b) is tuple:  # such as `*args`, which each call packs anew
        return len(a) == len(b) and all(map(_is_same, a, b))
    return a == b == {} if type(a) is dict else type(a) in (int, float, str) and repr(a) == repr(b)


class _Function:
    def __init__(self, activation: Activation, run: Callable[[Arguments], Value]) -> None:
        self._first, self._run, self._state = activation, run, current()
        definition, conservative = activation.definition, self._state.choices.conservative
        self._varying = [name for name in activation.arguments if (definition, name) in conservative]
        self._frame = activation.home.child(frozenset())  # holds the slots, and keeps the arguments reachable
        self._frame.variables["<arguments>"] = tuple(activation.arguments.values())
        self._slots, self._where = Slots(self._frame), tracer().where
        self._number = len(self._state.activations)  # differs from those of the functions around it
        self._frames = _counted_frames()
        self._boundary = Boundary(activation.scopes, self._outlives, _first_call(definition))
        self._inward = Port(self._boundary, (definition, "<in>"), is_inward=True)
        self._outward = Port(self._boundary, (definition, "<out>"), is_inward=False)
        self._shared: dict[Storage, None] = {}  # the older memory that the body writes, with that of the ports
        # One for each call. It goes stale if an argument that was copied is written afterwards, which the callee may
        # have kept in a container.
        self._witnesses: list[Storage] = []
        self._depth: PyNumber = 0
        self._has_result = False  # the outward port was allocated with types for all of its values

    def _outlives(self, value: Value) -> bool:
        return all(Ending(self._frame, scope).outlives(value) for scope in tracer().scopes[self._first.scopes :])

    def capture(self) -> Value:
        choices = self._state.choices
        try:
            return self._slots.around(self._until_settled)
        except Undecided:
            raise
        except Unsupported as error:
            if isinstance(error, Aliased):
                choices.backtrack(error.sites)
            error.where = error.where or tracer().where
            choices.unrolled[self._first.definition] = error
            raise Restart from None

    def _until_settled(self) -> Value:
        usable = [storage for scope in tracer().scopes for storage in scope.versions if not storage.stale]
        variables = self._frame.variables
        entry = {name: self._first.arguments[name] for name in self._varying} | {_DEPTH: 1}
        entry |= {name: variables[name] for name in self._slots.names}
        self._boundary.has_learnt = True  # so that nothing is emitted
        self._inward.send(entry)
        for _ in range(MAX_ATTEMPTS):
            if self._boundary.has_learnt:
                self._allocate(set(usable))
            body = self._attempt()
            written = [storage for storage in body.params if body.changes(storage) and storage not in self._shared]
            self._shared |= dict.fromkeys(written)
            if not (written or self._boundary.has_learnt):
                break
            for storage in usable:
                storage.stale = frozenset()  # the writes that invalidated it were never emitted
        else:
            raise Unsupported(
                "the type of an argument or of the result keeps changing from one recursive call to the next"
            )
        originals, copies = self._boundary.originals, self._boundary.arguments
        kept = (alias for copy in copies for alias in copy.aliases if alias not in originals)
        is_outdated = any(witness.stale for witness in self._witnesses) and any(map(self._boundary.is_older, kept))
        if (
            is_outdated
            or any(s.stale or s in self._shared for s in originals)
            or any(s.stale or s.written for s in copies)
        ):
            raise Aliased(frozenset(self._boundary.exact_sites or [self._boundary.site]))
        sent = self._inward.send(entry)
        tracer().emit_function(body, self._number)
        results = self._outward.receive(sent)
        variables.update({name: results[name] for name in self._slots.names})
        return results[RESULT]

    def _allocate(self, older: set[Storage]) -> None:
        outer = tracer().scopes[-1]
        tracer().where, before = self._where, set(outer.versions)
        self._has_result = {RESULT, *self._slots.names} <= self._outward.types.keys()
        self._inward.allocate()
        self._outward.allocate()
        ports = [s for s, version in outer.versions.items() if s not in before and version.op in ("mutable", "store")]
        self._shared = dict.fromkeys([*ports, *filter(older.__contains__, self._shared)])

    def _attempt(self) -> Scope:
        state, self._boundary.has_learnt, self._boundary.arguments = self._state, False, []
        self._witnesses = []
        loop = OpenLoop(self._first.definition, Symbol("call", 0), self._first.scopes, set())
        was_probing, state.is_probing = state.is_probing, state.is_probing or not self._has_result
        try:
            with tracer().inside(Scope()) as body, state.looping(loop), unchanged(self._frame):
                self._body()
        except branches.ERRORS_OF_A_PATH + branches.ERRORS_OF_TYPE as error:
            raise Unsupported(f"a recursive function raises {error!r} on every path") from error
        finally:
            state.is_probing, tracer().where = was_probing, self._where
        for end in loop.ends:
            end(lambda storage: {storage: body.changes(storage)})
        return body

    def _body(self) -> None:
        given, variables = self._inward.receive([]), self._frame.variables
        self._depth = python_int(int_size(resolve(given[_DEPTH])))
        variables.update({name: given[name] for name in self._slots.names})
        types = dict(self._inward.types)
        try:
            result = self._slots.inside(
                self._run, self._first.arguments | {name: given[name] for name in self._varying}
            )
        except Raised:
            if self._has_result:
                raise
            if self._inward.types != types:
                return  # the base case may be for an argument of the new type, such as the None below a leaf
            result = None  # no path returns before a recursive call does, as in a loop over a node's children
        tracer().where = self._where
        self._outward.send({RESULT: result} | {name: variables[name] for name in self._slots.names})

    def invoke(self, arguments: Arguments) -> Value:
        self._state.choices.backtrack(_differences(self._first, arguments))
        depth = self._depth + _counted_frames() - self._frames
        above = self._frames - self._state.choices.is_region  # a region's frame is the driver's
        within = layout.compare_sizes("greater_equal", _recursion_limit(), int_size(depth) + above)
        layout.check(within, RecursionError, "maximum recursion depth exceeded")
        sent = self._inward.send(
            {name: arguments[name] for name in self._varying} | {_DEPTH: depth} | self._slots.values()
        )
        self._witnesses.append(witness := Storage(BOOL, ()))
        for storage in sent:
            witness.link(storage, frozenset([self._boundary.site]))
        if not self._has_result:
            self._boundary.has_learnt = True
            raise Raised(RecursionError, "no result so far")
        for storage in self._shared:
            self._state.notes.get((_Function, storage), lambda: None)()
        tracer().emit_invoke(list(self._shared), self._number)
        results = self._outward.receive(sent)
        self._slots.assign(results)
        return results[RESULT]


def _counted_frames() -> int:
    """Those of our own code stand for calls of C, such as the wrapper of `lru_cache`, which count only in 3.11."""
    return sum(sys.version_info < (3, 12) or not is_ours(frame.file) for frame in current().frames)


def _recursion_limit() -> Size:
    state = current()
    if state.recursion_limit is None:
        state.recursion_limit = facts().define("recursion_limit", _frames_left(), Apply(_frames_left, ()), 0)
    return state.recursion_limit


def _frames_left() -> int:
    """How many frames Python would allow the plain function, if that were called in the place of the jitted one."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = sum(1 for _ in itertools.takewhile(lambda frame: is_ours(frame.f_code.co_filename), frames))
    return max(sys.getrecursionlimit() - _depth() + ours + 1, 0)


def _depth() -> int:
    """Python's own count, which in 3.11 includes calls of C. Only this error tells it, and the call always fails."""
    try:
        sys.setrecursionlimit(1)
    except RecursionError as error:
        return int(re.findall(r"\d+", str(error))[-1])
    raise AssertionError
