"""Records operations as graph nodes, and tracks the current version of every array's memory."""

from __future__ import annotations

import enum
import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polyjit.errors import Unsupported
from polyjit.ir import dtypes
from polyjit.ir.dtypes import BOOL, DType
from polyjit.ir.graph import PURE, Node, Op, Region
from polyjit.ir.interface import Guard, Term
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Shape, Symbol
from polyjit.ops.core.facts import Facts

MAX_NODES = 50_000
_PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"


class TooLong(Unsupported):
    """The program is past a limit on its size."""


class Aliased(Unsupported):
    """A copy stands for an array, and the program could tell them apart. `sites` are the choices that made it."""

    def __init__(self, sites: frozenset[Hashable]) -> None:
        super().__init__("an array is written or returned, and which others share its memory depends on data")
        self.sites = sites


class Doubt(enum.Enum):
    """Why no guard can tell whether two arrays share memory in NumPy."""

    COPY = enum.auto()  # a copy stands for what may be a view
    ORDER = enum.auto()  # the axes of one of them may lie in another order there


@dataclass(eq=False)
class Storage:
    """The memory behind an array and all its views."""

    dtype: DType
    shape: Shape
    external: bool = False  # it belongs to the caller
    written: bool = False
    swapped: bool = False  # the caller's bytes are in the other order, so NumPy copies it to give any native dtype
    hides_gaps: bool = False  # it is a copy that stands for an array which may not be contiguous
    # Other storage that may be the same memory in NumPy, as after a reshape, with the guard that decides it if
    # there is one. That matters only once it can be seen.
    sharing: list[tuple[Guard | Doubt, Storage]] = field(default_factory=list)
    # Other storage that is the same memory in NumPy on some paths through a loop or branch, with the sites that
    # made it so. A write to one makes its twins stale, and stale storage may not be used.
    twins: dict[Storage, frozenset[Hashable]] = field(default_factory=dict)
    stale: frozenset[Hashable] = frozenset()

    def link(self, other: Storage, sites: frozenset[Hashable]) -> None:
        if other is not self:
            self.twins[other] = other.twins[self] = sites | self.twins.get(other, frozenset())

    def stand_for(self, original: Storage, site: Hashable) -> None:
        """Two arrays may be one in Python, and are two here. That is right as long as a write to one goes unseen."""
        self.sharing += [entry for entry in original.sharing if entry not in self.sharing]
        for other, sites in [(original, frozenset()), *original.twins.items()]:
            self.link(other, sites | {site})

    def may_share(self, other: Storage, question: Guard | Doubt) -> None:
        self.sharing.append((question, other))
        other.sharing.append((question, self))

    def outdate(self, sites: frozenset[Hashable]) -> None:
        if self.external:
            raise Aliased(sites)
        self.stale |= sites


@dataclass(eq=False)
class Scope:
    """The function's body, or a region while it is being captured."""

    nodes: list[Node] = field(default_factory=list)
    versions: dict[Storage, Node] = field(default_factory=dict)
    params: dict[Storage, Node] = field(default_factory=dict)
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def changes(self, storage: Storage) -> bool:
        return storage in self.params and self.versions[storage] is not self.params[storage]


@dataclass(eq=False)
class World:
    """Everything outside the program's data, as far as `effects` has to track it."""

    depth: int = 0  # of the scope in which its count of effects starts
    storage: Storage | None = None  # of that count
    taped: int = 0  # how many gradients are being taken of the current code


class Tracer:
    def __init__(self) -> None:
        self.facts = Facts()
        self.tiny_axes = False  # whether an axis of a few elements may be made a constant, at the price of a variant
        self.follows_numpy_order = self.has_own_order = False  # see `orders`
        self.scopes = [Scope()]
        self._where = ("<unknown>", 0)
        self.views: list[tuple[Any, Any]] = []  # each `Array` and a view that was taken of it, for patterns
        self.blends = 0  # how often a number got one dtype, although in Python the data decides between two
        self.world = World()
        self.error_modes: dict[str, str] = {}  # set by the `np.errstate` blocks around the current statement
        self.operations = 0  # how many nodes have been made

    @property
    def where(self) -> tuple[str, int]:
        """The file and line that new nodes and errors belong to."""
        return self._where

    @where.setter
    def where(self, place: tuple[str, int]) -> None:
        # Some of our own Python is captured too, such as `polyjit.random`. The user's line says more than ours.
        if not place[0].startswith(_PACKAGE) or self._where[0].startswith((_PACKAGE, "<unknown>")):
            self._where = place

    def node(self, op: Op, args: tuple[Node, ...], dtype: DType, shape: Shape, **fields: Any) -> Node:
        if not dtypes.supported(dtype):
            raise Unsupported(f"the dtype {dtype} is not supported")
        self.operations += 1
        if self.operations > MAX_NODES:
            raise TooLong(f"the program has more than {MAX_NODES} operations")
        return Node(op, args, dtype, shape, Origin(*self.where), **fields)

    def emit(self, op: Op, args: tuple[Node, ...], dtype: DType, shape: Shape, **fields: Any) -> Node:
        node = self.node(op, args, dtype, shape, **fields)
        if op in PURE:
            if (earlier := self.recall(node.key)) is not None:
                assert isinstance(earlier, Node)
                return earlier
            self.remember(node.key, node)
        self.scopes[-1].nodes.append(node)
        return node

    def remember(self, key: Hashable, value: Any) -> None:
        """Keep a value for as long as the nodes of the current scope can be used."""
        self.scopes[-1].memo[key] = value

    def recall(self, key: Hashable) -> Any:
        return next((scope.memo[key] for scope in reversed(self.scopes) if key in scope.memo), None)

    def guard(self, test: Any, subject: Term, expected: Any = None) -> None:
        self.facts.steps.append(Guard(test, subject, expected))

    def storage(self, contents: Node, *, external: bool = False) -> Storage:
        storage = Storage(contents.dtype, contents.shape, external)
        self.scopes[0 if external else -1].versions[storage] = contents
        return storage

    def owns(self, storage: Storage) -> bool:
        """Whether the current scope made this storage."""
        scope = self.scopes[-1]
        return not storage.external and storage in scope.versions and storage not in scope.params

    def version(self, storage: Storage) -> Node:
        if storage.stale:
            raise Aliased(storage.stale)
        scope = self.scopes[-1]
        if storage not in scope.versions:
            if not any(storage in outer.versions for outer in self.scopes):
                raise Unsupported("an array made inside a loop or branch is used after it")
            # A later statement of a loop may write it, so each region starts from a version of its own.
            scope.params[storage] = scope.versions[storage] = self.node("param", (), storage.dtype, storage.shape)
        return scope.versions[storage]

    def writable_version(self, storage: Storage) -> Node:
        node = self.version(storage)
        if node.op in PURE:
            contents, node = node, self.emit("mutable", (node,), node.dtype, node.shape)
            (node.origin.file, node.origin.line), node.origin.name = contents.origin.place, contents.origin.name
        return node

    def update(self, storage: Storage, version: Node) -> None:
        storage.written = True
        self.scopes[-1].versions[storage] = version
        self.settle_sharing(storage, list(storage.sharing))
        for twin, sites in storage.twins.items():
            twin.outdate(sites)

    def settle_sharing(self, storage: Storage, entries: list[tuple[Guard | Doubt, Storage]]) -> None:
        for entry in entries:
            guard, _ = entry
            if guard is Doubt.ORDER:
                raise Aliased(frozenset([guard]))
            if guard is Doubt.COPY:
                raise Unsupported(
                    "an array is written or returned, and it may share memory with a copy that stands for a view"
                )
            if guard not in self.facts.steps:
                self.facts.steps.append(guard)
            storage.sharing.remove(entry)

    @contextmanager
    def inside(self, scope: Scope, assumed: Shape = ()) -> Iterator[Scope]:
        depth = len(self.facts.assumed)
        self.scopes.append(scope)
        self.facts.assumed += assumed
        try:
            yield scope
        finally:
            self.scopes.pop()
            del self.facts.assumed[depth:]

    @contextmanager
    def aside(self) -> Iterator[list[Node]]:
        """Capture some more after the function has ended, into a list that shares no node with its body."""
        (scope,) = self.scopes
        saved = scope.nodes, scope.memo, self.views, self.where, self.operations, self.world
        scope.nodes, scope.memo, self.views, self.world = [], {}, [], World()
        try:
            yield scope.nodes
        finally:
            scope.nodes, scope.memo, self.views, self.where, self.operations, self.world = saved

    def emit_loop(self, body: Scope, symbol: Symbol, bounds: Shape, proceed: Node | None) -> None:
        self._emit_regions("loop", (), [body], proceed, symbol=symbol, index=bounds)

    def emit_branch(self, condition: Node, then: Scope, otherwise: Scope) -> None:
        self._emit_regions("branch", (condition,), [then, otherwise], None)

    def _emit_regions(
        self, op: Op, leading: tuple[Node, ...], scopes: list[Scope], proceed: Node | None, **fields: Any
    ) -> None:
        used = list(dict.fromkeys(storage for scope in scopes for storage in scope.params))
        changed = {storage for storage in used if any(scope.changes(storage) for scope in scopes)}
        args = tuple(self.writable_version(s) if s in changed else self.version(s) for s in used)
        regions = []
        for scope in scopes:
            with self.inside(scope):
                yields = tuple(map(self.version, used))
            regions.append(Region(tuple(scope.params[s] for s in used), tuple(scope.nodes), yields, proceed))
        node = self.emit(op, leading + args, BOOL, (), regions=tuple(regions), **fields)
        for position, storage in enumerate(used):
            if storage in changed:
                self.update(storage, self.emit("result", (node,), storage.dtype, storage.shape, value=position))


_current: ContextVar[Tracer] = ContextVar("tracer")


def tracer() -> Tracer:
    return _current.get()


def facts() -> Facts:
    return _current.get().facts


@contextmanager
def tracing() -> Iterator[Tracer]:
    token = _current.set(Tracer())
    try:
        yield tracer()
    finally:
        _current.reset(token)
