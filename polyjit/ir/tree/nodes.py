"""The statements of the loop tree, how to build them, and what each holds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import field
from typing import Any, Literal, NamedTuple

from polyjit.ir import expr, sizes
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.lazy import lazy
from polyjit.ir.origin import Failure, Origin, Routine
from polyjit.ir.records import record
from polyjit.ir.sizes import Size, SizeLike, Symbol

# What the iterations of a loop have in common: nothing, accumulators, or more than that.
Kind = Literal["parallel", "reduction", "sequential"]
# `vector` is one step of SIMD with an iteration in each lane; `simd` is left to the C compiler. A `batch` of
# lookups is one call. A `plain` loop may still be given another mode, and a `scalar` one is to stay as it is.
Mode = Literal["plain", "scalar", "unrolled", "vector", "simd", "batch", "threads"]
# What the user's plan asks of a loop. The passes restructure no nest that holds such a loop.
Directive = Literal["", "kept", "threads", "vectors"]


@record
class Assign:
    """`target = value`, or with `combine`, `target = combine(target, value)`."""

    target: Expr
    value: Expr
    origin: Origin | None = None
    combine: str = ""
    of_reduction: bool = False  # a step of an array reduction such as `np.sum`, and not an update that the user wrote


@record
class Part:
    """Memory that starts at this element of a buffer of bytes."""

    start: Expr
    slot: int


@record
class Reserved:
    """One of the arena's blocks, grown to this many bytes."""

    block: int
    bytes: Expr


@record
class Declare:
    """Brings a buffer into scope for the rest of the block. By default it is on the stack, and undefined."""

    buffer: Buffer
    memory: Part | Reserved | None = None
    fill: Expr | None = None  # a constant for every lane of a vector buffer


@record
class Grow:
    """Enlarges the growable buffer that starts at this element. It keeps its contents, and may move."""

    start: Expr
    bytes: Expr
    block: int = 0  # of the arena, once memory is planned


@record
class Let:
    """Gives a symbol its value for the rest of the block."""

    symbol: Symbol
    value: Expr


@record
class Check:
    condition: Expr
    failure: Failure
    values: tuple[Expr, ...]
    origin: Origin


@record
class Call:
    """Runs a library routine on whole ports, and puts its result in the last of them."""

    routine: Routine
    ports: tuple[Buffer, ...]
    shapes: tuple[sizes.Shape, ...]  # as NumPy sees them
    origin: Origin
    numbers: sizes.Shape = ()  # of a pure routine; the first two multiply to its work


@record
class Subroutine:
    """Finished code that is printed once, however often it is invoked. It writes only its first parameter."""

    name: str
    about: str
    parameters: tuple[Symbol | Buffer, ...]
    body: Block


@record
class Invoke:
    subroutine: Subroutine
    arguments: tuple[Expr, ...]  # for an array, the element at which it starts
    work: Size
    origin: Origin | None = None


@record
class Poll:
    """A place where a signal can stop the program, passed once for this much work."""

    work: Expr


@record
class Prefetch:
    """A hint that this many elements, from this one on, will soon be used."""

    start: Expr
    count: Expr


@record
class Break:
    pass


class Holder:
    """A statement with blocks."""

    @lazy
    def inside(self: Any) -> list[Statement]:
        return walk(statement for block in blocks(self) for statement in block)

    @lazy
    def buffers(self: Any) -> frozenset[Buffer]:
        return frozenset().union(*(root.buffers for root in expressions(self)), *map(used_buffers, blocks(self)))


@record
class If(Holder):
    condition: Expr
    body: Block
    otherwise: Block = ()


class Step(NamedTuple):
    """One use of a primitive of `schedule`. `trace` records and collects them."""

    serial: int  # later steps have higher ones
    primitive: str
    loops: tuple[str, ...]  # the names of those that it was applied to
    detail: str  # such as "by 4"
    reason: str  # completes "..., because"


# A reason in parts, so that a report can give arrays and sizes the names that they have in the C. Any other part is
# text, or turns into text when it is asked, as a dependence does.
Reason = tuple[object, ...]


class Remarks(NamedTuple):
    """What the passes tell `explain` about a loop. A copy of the loop keeps them; `remarks` hands them on."""

    runs: frozenset[int] = frozenset()  # the loops of its kernel's `plain` form that it stands for, by number
    became: str = ""  # a word for what was done to all of those, such as "tiled"
    kind_for_threads: str = ""  # of one that is sequential only for its calls, which may run on any thread
    # Each of these completes "..., because".
    apart: Reason = ()  # why it was not fused with the loop before it
    sequential: Reason = ()
    no_threads: str = ""
    no_vectors: str = ""
    steps: tuple[Step, ...] = ()  # what was done to it, and to the loops that it was made of


@record
class For(Holder):
    var: Symbol
    start: Size
    stop: Size
    body: Block
    step: Size = sizes.ONE
    kind: Kind = "sequential"
    mode: Mode = "plain"
    lanes: int = 1  # of a vector loop, which has at least one iteration and at most this many
    origin: Origin | None = None  # set where the user wrote the loop
    is_blocked: bool = False  # it runs over strips or tiles that were sized for it, and is not to be cut again
    directive: Directive = ""
    note: str = ""  # what a pass made this loop for, as a comment in the C
    remarks: Remarks = field(default_factory=Remarks)

    @lazy
    def trips(self) -> Size:
        return sizes.ceil_div(self.stop - self.start, self.step)


@record
class Repeat:
    """Marks kernels that differ only in their arrays and sizes. The first is optimised, and the others call it."""

    form: Hashable  # the same for all of them
    arguments: tuple[Size | Buffer, ...]  # what each takes from outside
    parameters: tuple[Symbol | Buffer, ...] | None = None  # of the first: what stands for those in its body

    @property
    def is_first(self) -> bool:
        return self.parameters is not None

    @property
    def arrays(self) -> dict[Buffer, Buffer]:
        """What the first is given, for each array that its body names."""
        pairs = zip(self.parameters or (), self.arguments, strict=False)
        return {own: given for own, given in pairs if isinstance(own, Buffer) and isinstance(given, Buffer)}


@record
class Kernel(Holder):
    """A block that becomes a C function. One that only checks indices is not counted as a kernel."""

    body: Block
    computes: bool = True
    plain: Block = ()  # the body as it was scheduled, before tiles, threads and vectors; for reports
    repeat: Repeat | None = None
    is_layer: bool = False  # it is a stretch of the driver that is repeated, and holds kernels of its own

    @lazy
    def buffers(self) -> frozenset[Buffer]:
        return used_buffers(self.body).union(self.repeat.arrays.values() if self.repeat else ())

    @property
    def is_repeated(self) -> bool:
        """Whether it runs an earlier kernel's code. Its body then says what it does, and no pass changes it."""
        return self.repeat is not None and not self.repeat.is_first


Statement = Assign | Declare | Grow | Let | Check | Call | Invoke | Poll | Prefetch | Break | If | For | Kernel
Block = tuple[Statement, ...]

FOREVER = sizes.size(2**63 - 1)  # where a `while` loop stops
THREADS = Symbol("threads", 1)  # how many a parallel loop may use in this call


@record
class Procedure:
    name: str
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    body: Block


def arguments(things: Iterable[Symbol | Buffer]) -> tuple[Size | Buffer, ...]:
    return tuple(thing.size if isinstance(thing, Symbol) else thing for thing in things)


def counter(name: str, stop: Size, start: Size = sizes.ZERO) -> Symbol:
    return Symbol(name, start, stop - 1)


def let(name: str, value: SizeLike | Expr, lower: SizeLike | None = None, upper: SizeLike | None = None) -> Let:
    return Let(Symbol(name, lower, upper), value if isinstance(value, Expr) else expr.integer(value))


def loop(name: str, stop: SizeLike, body: Callable[[Size], Iterable[Statement]], mode: Mode = "plain") -> For:
    """A parallel loop from zero around the statements that `body` makes for its index."""
    var = counter(name, sizes.size(stop))
    return For(var, sizes.ZERO, sizes.size(stop), tuple(body(sizes.size(var))), kind="parallel", mode=mode)


def blocks(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, If):
        return statement.body, statement.otherwise
    return (statement.body,) if isinstance(statement, Holder) else ()


def walk(block: Iterable[Statement]) -> list[Statement]:
    statements = []
    for statement in block:
        statements.append(statement)
        if isinstance(statement, Holder):
            statements += statement.inside
    return statements


def expressions(statement: Statement) -> tuple[Expr, ...]:
    """The expressions of the statement itself, without those of its blocks."""
    match statement:
        case Assign():
            return statement.value, statement.target
        case Let():
            return (statement.value,)
        case Check():
            return statement.condition, *statement.values
        case If():
            return (statement.condition,)
        case Prefetch():
            return statement.start, statement.count
        case Grow():
            return statement.start, statement.bytes
        case Poll():
            return (statement.work,)
        case Invoke():
            return statement.arguments
        case Call():
            starts = (expr.load(port, [0] * len(port.shape)) for port in statement.ports)
            return *starts, *(
                expr.integer(extent) for shape in (*statement.shapes, statement.numbers) for extent in shape
            )
        case Declare(memory=Part(start)):
            return (start,)
        case Declare(memory=Reserved(bytes=count)):
            return (count,)
    return ()


def used_buffers(block: Iterable[Statement]) -> frozenset[Buffer]:
    found: frozenset[Buffer] = frozenset()
    parts = [part.buffers for s in block for part in ((s,) if isinstance(s, Holder) else expressions(s))]
    return parts[0] if len(parts) == 1 else found.union(*parts)
