"""What the parts of the interpreter share: the call stack, and what earlier attempts have learnt."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from polyjit.errors import Unsupported
from polyjit.ir.graph import Node
from polyjit.ir.sizes import Size, Symbol
from polyjit.ops.core.scalars import PyBool, truth
from polyjit.ops.core.tracer import Storage, TooLong, tracer

MAX_CALL_DEPTH = 48
# A step interprets one node of a syntax tree. An attempt gets some for nothing, and more for each operation that it
# records, so that plain Python such as a recursion on integers is soon given up.
FREE_STEPS, STEPS_PER_OPERATION = 25_000, 25
FREE_REGION_STEPS = 4000  # far fewer, as Python can run those statements and leave the rest compiled
MAX_STEPS = 150_000  # in all attempts together

# A frame's hidden variables. A jump may depend on data, so it sets flags that merge like any other variable.
HALTED = "<halted>"  # skip the statements that follow
LEAVING = "<leaving>"  # and end the innermost loop
RETURNED = "<returned>"  # and the function
RESULT = "<result>"
VALUE = "<value>"  # of a conditional expression
FLAGS = (HALTED, LEAVING, RETURNED)

# The last site to backtrack to: a loop notes whether a variable is an array of the caller's, instead of copying that.
IDENTITY = "<identity>"
PROMOTED = "<promoted>"  # with the site of an expression: the container that it makes is in growable buffers

NOTHING: object = object()  # the value on a path that has no use for one
RUNNING = {HALTED: False, LEAVING: False, RETURNED: False, RESULT: NOTHING}


class Restart(BaseException):
    """Capture has learnt something that changes what it already did. It has no effects, so it starts again."""


class OverBudget(BaseException):
    """Capture has taken too many steps. Unlike `Unsupported`, this makes nothing try another way."""


class Raised(Exception):
    """An exception that the plain function surely raises at this point.

    One from the user's `raise` has a `value`, the stand-in for the exception, and `check`, which emits the code that
    raises it where a condition is false. Both belong to the scope in which it was raised.
    """

    def __init__(
        self, error: type[BaseException], message: str, value: Any = None, check: Callable[[Node], None] | None = None
    ) -> None:
        super().__init__(message)
        self.error, self.value, self.check = error, value, check


class ShapeChanges(Unsupported):
    """An array that a loop carries is another kind of array after an iteration."""


@dataclass
class Effort:
    """What tells whether a call gains by compiled code, and the graph does not show."""

    steps: int = 0  # nodes of the user's syntax tree that have been interpreted, outside the loops that are finished
    loops: dict[Symbol, int] = field(default_factory=dict)  # by its counter, those of one iteration of a user's loop
    items: dict[Hashable, Size] = field(default_factory=dict)  # of each list that is converted, where NumPy would not


@dataclass
class Choices:
    """What earlier attempts at this capture have learnt.

    Capture speculates and backtracks. A *site* is any key for a place where it has a choice, such as the syntax node of
    a loop. There it first takes the way that gives the best code, such as keeping a list's length symbolic. If that
    fails, it starts again with the site in `conservative`, and takes the way that always works.
    """

    unrolled: dict[ast.AST, Unsupported] = field(default_factory=dict)  # loops that could not stay rolled, and why
    resizing: set[ast.AST] = field(default_factory=set)  # those that could not unroll either, and resize their arrays
    kept: set[tuple[ast.AST, str]] = field(default_factory=set)  # variables that are read after their iteration
    conservative: set[Hashable] = field(default_factory=set)  # the sites where speculation has failed
    filtered: set[ast.AST] = field(default_factory=set)  # comprehensions in which data decides which items stay
    texts: set[int] = field(default_factory=set)  # the strings that are data, by identity
    periods: dict[ast.AST, int] = field(default_factory=dict)  # loops whose body is repeated, so that `t % 2` is fixed
    schemas: dict[Hashable, Any] = field(default_factory=dict)  # of the containers in buffers, by site and class
    labels: dict[tuple[type, object], int] = field(default_factory=dict)  # numbers for the constants that those hold
    layouts: dict[int, Any] = field(default_factory=dict)  # of the caller's containers, by identity
    # Why a site's containers could not be in buffers.
    reasons: dict[Hashable, Unsupported] = field(default_factory=dict)
    last_resorts: set[Hashable] = field(default_factory=set)  # sites to backtrack to once all else has failed
    overlaps: list[Overlap] = field(default_factory=list)
    floats_are_data: bool = False  # a test of the caller's floats is compiled, where it would be guarded
    is_strict: bool = True  # if not, Python can run the header of a loop, with only its body compiled
    is_region: bool = False  # and it runs other statements of this function already
    steps: int = 0  # that the earlier attempts took

    def is_promoted(self, site: Hashable) -> bool:
        return (site, PROMOTED) in self.conservative and site not in self.conservative

    def promote(self, sites: list[Hashable]) -> None:
        """Start again with the containers from these sites in growable buffers. If that has failed, say why."""
        self.backtrack((site, PROMOTED) for site in sites)
        for site in filter(self.reasons.__contains__, sites):
            raise self.reasons[site]

    def try_last_resorts(self) -> bool:
        untried = self.last_resorts - self.conservative
        if untried:
            self.conservative |= untried
            self.unrolled.clear()
            self.steps = 0
        return bool(untried)

    def try_resizing(self, loop: ast.AST, error: Unsupported | None) -> None:
        """Start again with a loop that does not unroll, if all that kept it from being one was a change of shape."""
        if isinstance(error, ShapeChanges) and loop not in self.resizing:
            self.resizing.add(loop)
            self.unrolled.pop(loop, None)
            raise Restart

    def backtrack(self, sites: Iterable[Hashable]) -> None:
        """Start again, and take the conservative way at these sites, unless that has been tried."""
        if not self.conservative.issuperset(sites := set(sites)):
            self.conservative |= sites
            raise Restart


@dataclass(frozen=True)
class Overlap:
    """Arrays that share memory, by their place in the order in which capture meets them."""

    members: tuple[int, ...]
    identical: bool


# For some memory, all that may be the same array in some iteration of a loop, and whether the loop writes to each.
Aliases = Callable[[Storage], dict[Storage, bool]]


@dataclass(frozen=True, eq=False)
class OpenLoop:
    """A loop that stays one, while its body is being captured."""

    node: ast.AST
    index: Symbol
    depth: int  # of its body among the tracer's scopes
    memories: set[Storage]  # of the cells that carry its arrays
    ends: list[Callable[[Aliases], None]] = field(default_factory=list)  # each is called once it has been emitted


@dataclass
class State:
    """The state of one attempt at a capture. A `Restart` begins a new one, which keeps only the `Choices`."""

    choices: Choices
    frames: list[Frame] = field(default_factory=list)
    loops: list[OpenLoop] = field(default_factory=list)  # outermost first
    spliced: list[ast.AST] = field(default_factory=list)  # the generators whose loops are around the current statement
    activations: list[Any] = field(default_factory=list)  # of `flow.recursion`, outermost first
    recursion_limit: Size | None = None
    is_probing: bool = False  # a recursive function is captured only to learn what its base cases return
    last_checks: list[Callable[[], None]] = field(default_factory=list)  # run once the function has ended
    nodes: list[ast.AST] = field(default_factory=list)  # those that are being interpreted, outermost first
    # The plain containers that the program has made, by identity, each with its site.
    containers: dict[int, tuple[object, Hashable]] = field(default_factory=dict)
    buffered: set[Hashable] = field(default_factory=set)  # the sites of those in buffers; backtracked to last
    notes: dict[Hashable, Any] = field(default_factory=dict)  # what this attempt has relied on of the schemas
    elements: set[Node] = field(default_factory=set)  # read from arrays as scalars, for which NumPy makes new objects
    replaced_places: dict[Hashable, list[Any]] = field(default_factory=dict)  # of the heap, by the branch that does so
    branches: int = 0  # how many on data have been captured
    iterations: int = 0  # how many have been unrolled
    forks: int = 0  # how many of those only choose the form of one operation
    effort: Effort = field(default_factory=Effort)
    held_by_pools: list[object] = field(default_factory=list)  # attributes that all the objects of a class share
    open_tries: int = 0  # how many `try` statements are around the current one
    copies: int = 1  # how many times the short loops around the current statement repeat it
    speculated: set[Hashable] = field(default_factory=set)  # sites to backtrack to if capture fails for any reason
    strings: set[int] = field(default_factory=set)  # those of the caller's that were admitted by value
    is_raising: bool = False  # the operand of a `raise` is being evaluated, so the program is about to stop
    has_text: bool = False  # some string is left for Python to format
    skips_filters: bool = False  # the `catch_warnings` block around the current statement leaves no code
    asked: set[Hashable] = field(default_factory=set)  # questions about loggers that have their guards
    loop_ends: list[Callable[[bool | PyBool], None]] = field(
        default_factory=list
    )  # each is told if its loop was left early
    at_yield: Callable[[object], None] | None = None  # the `with` block for the generator function that is called next
    numba_options: dict[str, object] | None = None  # of the innermost function that is under Numba's decorator
    ran_natively: bool = False
    has_tuple_methods: bool = False
    steps: int = 0

    def take_step(self, operations: int) -> None:
        self.steps += 1
        free = FREE_REGION_STEPS if self.choices.is_region else FREE_STEPS
        if self.steps > min(free + STEPS_PER_OPERATION * operations, MAX_STEPS - self.choices.steps):
            raise OverBudget

    def here(self, role: str = "") -> Hashable:
        """The site of the current expression. A function has other sites for each place that calls it."""
        return *(node for node in self.nodes[:-1] if isinstance(node, ast.Call)), *self.nodes[-1:], role

    @property
    def target(self) -> str:
        """The variable that the current statement assigns, as a name for the C."""
        statement = next((node for node in reversed(self.nodes) if isinstance(node, ast.stmt)), None)
        target = statement.targets[0] if isinstance(statement, ast.Assign) else None
        if (
            isinstance(target, ast.Tuple)
            and isinstance(statement, ast.Assign)
            and isinstance(statement.value, ast.Tuple)
        ):
            pairs = zip(target.elts, statement.value.elts, strict=False)
            target = next((name for name, value in pairs if value in self.nodes), None)
        return target.id if isinstance(target, ast.Name) else ""

    def _sites_of(self, values: Iterable[object]) -> list[Hashable]:
        return [self.containers[id(value)][1] for value in values if id(value) in self.containers]

    def promote(self, *values: object) -> None:
        """Start again with those of these that are plain containers in growable buffers."""
        self.choices.promote(self._sites_of(values))

    def prefer_promoted(self, *values: object) -> None:
        """Like `promote`, where they may do as they are."""
        self.choices.backtrack((site, PROMOTED) for site in self._sites_of(values))

    def promote_at_last(self, *values: object) -> None:
        self.choices.last_resorts.update((site, PROMOTED) for site in self._sites_of(values))

    def note(self, *, ran_natively: bool = False, has_tuple_methods: bool = False) -> None:
        """These two exclude each other: Python would call a named tuple's methods itself, with the real globals."""
        self.ran_natively |= ran_natively
        self.has_tuple_methods |= has_tuple_methods
        if self.ran_natively and self.has_tuple_methods:
            raise Unsupported(
                "a function whose source is not available may call the methods of a named tuple; "
                "define the function in a file or a notebook"
            )

    def is_carried(self, storage: Storage) -> bool:
        """Whether this memory stands for another array in each iteration of a loop that is being captured."""
        return any(not loop.memories.isdisjoint([storage, *storage.aliases]) for loop in self.loops)

    @contextmanager
    def looping(self, loop: OpenLoop) -> Iterator[None]:
        self.loops.append(loop)
        try:
            yield
        finally:
            self.loops.pop()


_state: ContextVar[State] = ContextVar("state")


def current() -> State:
    return _state.get()


@contextmanager
def capturing(state: State) -> Iterator[None]:
    token = _state.set(state)
    try:
        yield
    finally:
        _state.reset(token)


@dataclass(eq=False)
class Frame:
    """The variables of one call, or of one comprehension. Their values may be `Deferred`."""

    state: State
    file: str
    local_names: frozenset[str]
    parent: Frame | None  # the enclosing function's, if we interpreted that too
    outside: Callable[[str], object]  # looks up a global or a closure's cell
    assign_outside: Callable[[str, object], None]
    namespace: dict[str, object]  # the real globals of its module
    variables: dict[str, object] = field(default_factory=dict)
    function: str = "<module>"
    called_at: int = 0  # the line in the frame before it

    def owner(self, name: str) -> Frame | None:
        frame: Frame | None = self
        while frame is not None and name not in frame.local_names:
            frame = frame.parent
        return frame

    def flag(self, name: str) -> bool | PyBool:
        """The value of one of the `FLAGS`."""
        return truth(self.variables[name])

    def load(self, name: str) -> object:
        owner = self.owner(name)
        if owner is None:
            return self.outside(name)
        if name not in owner.variables:
            raise UnboundLocalError(f"cannot access local variable `{name}` where it is not associated with a value")
        return owner.variables[name]

    @contextmanager
    def running(self) -> Iterator[None]:
        if len(self.state.frames) >= MAX_CALL_DEPTH:
            raise TooLong(f"calls nest more than {MAX_CALL_DEPTH} deep; write the recursion as a loop")
        self.state.frames.append(self)
        tracer().changes += 1
        try:
            yield
        finally:
            self.state.frames.pop()

    def reset(self, variables: dict[str, object]) -> None:
        self.variables.clear()
        self.variables.update(variables)

    def child(self, local_names: frozenset[str]) -> Frame:
        return Frame(self.state, self.file, local_names, self, self.outside, self.assign_outside, self.namespace)
