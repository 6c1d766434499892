"""The loop tree: loops and scalar statements, close to the C that they become.

The tree always has a plain sequential meaning. A loop's `mode` says how to run it, never what it computes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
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


class _Holder:
    """A statement with blocks."""

    @lazy
    def inside(self: Any) -> list[Statement]:
        return walk(statement for block in blocks(self) for statement in block)

    @lazy
    def buffers(self: Any) -> frozenset[Buffer]:
        return frozenset().union(*(root.buffers for root in expressions(self)), *map(used_buffers, blocks(self)))


@record
class If(_Holder):
    condition: Expr
    body: Block
    otherwise: Block = ()


class Step(NamedTuple):
    """One use of a primitive of `schedule`. `trace` records and collects them."""

    serial: int  # later steps have higher ones
    primitive: str
    loops: tuple[str, ...]  # the names of those that it was applied to
    runs: frozenset[int]  # the same loops, as `Remarks.runs` numbers them
    detail: str  # such as "by 4"
    reason: str  # completes "..., because"


class Remarks(NamedTuple):
    """What the passes tell `explain` about a loop. A copy of the loop keeps them; `remarks` hands them on."""

    runs: frozenset[int] = frozenset()  # the loops of its kernel's `plain` form that it stands for, by number
    became: str = ""  # a word for what was done to all of those, such as "tiled"
    # Each of these completes "..., because".
    apart: str = ""  # why it was not scheduled with the loop before it
    no_threads: str = ""
    no_vectors: str = ""
    steps: tuple[Step, ...] = ()  # what was done to it, and to the loops that it was made of


@record
class For(_Holder):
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
class Kernel(_Holder):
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
LOOSE_BOUND = 1 << 14  # a constant bound this large is likely a dtype's range or a limit on iterations, and not met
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
    return (statement.body,) if isinstance(statement, _Holder) else ()


def map_blocks(statement: Statement, change: Callable[[Block], Iterable[Statement]]) -> Statement:
    """The same statement if nothing in it changes, so that what is known about it is kept."""
    if not isinstance(statement, _Holder) or (isinstance(statement, Kernel) and statement.is_repeated):
        return statement
    body = tuple(change(statement.body))
    if isinstance(statement, If):
        otherwise = tuple(change(statement.otherwise))
        return statement if (body, otherwise) == blocks(statement) else If(statement.condition, body, otherwise)
    return statement if body == statement.body else replace(statement, body=body)


def walk(block: Iterable[Statement]) -> list[Statement]:
    statements = []
    for statement in block:
        statements.append(statement)
        if isinstance(statement, _Holder):
            statements += statement.inside
    return statements


def distinct(block: Block) -> list[Statement]:
    """Every statement that becomes C, which those of a repeated kernel do not."""
    repeated = set(walk(s for s in walk(block) if isinstance(s, Kernel) and s.is_repeated))
    return [statement for statement in walk(block) if statement not in repeated]


def rewrite(block: Block, rule: Callable[[Statement], Iterable[Statement] | None]) -> Block:
    """Rebuild a block from the inside out, replacing each statement for which `rule` has an answer."""
    result: list[Statement] = []
    for statement in block:
        statement = map_blocks(statement, lambda inner: rewrite(inner, rule))
        replacement = rule(statement)
        result += [statement] if replacement is None else replacement
    return tuple(result)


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


def reads(statement: Statement) -> tuple[Expr, ...]:
    """Its expressions, without the element that it assigns or updates."""
    return (statement.value, *statement.target.args) if isinstance(statement, Assign) else expressions(statement)


def with_expressions(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    match statement:
        case Assign():
            target, value = change(statement.target), change(statement.value)
            is_same = target is statement.target and value is statement.value
            return statement if is_same else replace(statement, target=target, value=value)
        case Let():
            return replace(statement, value=change(statement.value))
        case Check():
            values = tuple(map(change, statement.values))
            return replace(statement, condition=change(statement.condition), values=values)
        case Grow():
            return replace(statement, start=change(statement.start), bytes=change(statement.bytes))
        case Invoke():
            work = expr.as_size(change(expr.integer(statement.work))) or statement.work
            return replace(statement, arguments=tuple(map(change, statement.arguments)), work=work)
        case Prefetch():
            return Prefetch(change(statement.start), change(statement.count))
        case If():
            return replace(statement, condition=change(statement.condition))
    return statement


def perfect_nest(outer: For) -> list[For]:
    """The loop, and those of its kind that are all there is inside it and that span a box with it."""
    nest = [outer]
    if has_several_errors(outer.body):
        return nest
    while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], For):
        if (inner.kind, inner.mode == "scalar") != (outer.kind, outer.mode == "scalar"):
            break
        if not (inner.start.symbols | inner.stop.symbols).isdisjoint(n.var for n in nest):
            break
        nest.append(inner)
    return nest


def nested(nest: Iterable[For], body: Block) -> Block:
    """These loops, outermost first, around another body."""
    for outer in reversed(list(nest)):
        body = (replace(outer, body=body),)
    return body


def wrapped(nest: Sequence[For], body: Block) -> For:
    """The outermost of them."""
    return replace(nest[0], body=nested(nest[1:], body))


def all_expressions(block: Iterable[Statement]) -> list[Expr]:
    return [root for statement in walk(block) for root in expressions(statement)]


def accesses(block: Iterable[Statement]) -> list[Expr]:
    """Every distinct element that is read or written."""
    return expr.loads(*all_expressions(block))


def assignments(block: Iterable[Statement]) -> list[Assign]:
    return [statement for statement in walk(block) if isinstance(statement, Assign)]


def loops(block: Iterable[Statement]) -> list[For]:
    return [statement for statement in walk(block) if isinstance(statement, For)]


def used_buffers(block: Iterable[Statement]) -> frozenset[Buffer]:
    found: frozenset[Buffer] = frozenset()
    parts = [part.buffers for s in block for part in ((s,) if isinstance(s, _Holder) else expressions(s))]
    return parts[0] if len(parts) == 1 else found.union(*parts)


def used_symbols(block: Block) -> frozenset[Symbol]:
    ranges = (end for loop in loops(block) for end in (loop.start, loop.stop, loop.step))
    extents = (extent for buffer in declared_buffers(block) for extent in buffer.shape)
    return sizes.symbols_of([*ranges, *extents]).union(*(root.symbols for root in all_expressions(block)))


def written_buffers(block: Iterable[Statement]) -> frozenset[Buffer]:
    statements = walk(block)
    written = frozenset(_written(s) for s in statements if isinstance(s, Assign | Grow | Call | Invoke))
    given = (pair for s in statements if isinstance(s, Kernel) and s.repeat for pair in s.repeat.arrays.items())
    return written.union([array for own, array in given if own in written])


def _written(statement: Assign | Grow | Call | Invoke) -> Buffer:
    if isinstance(statement, Invoke):
        return statement.arguments[0].buffer
    if isinstance(statement, Call):
        return statement.ports[-1]
    return (statement.target if isinstance(statement, Assign) else statement.start).buffer


def holds(block: Iterable[Statement], *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in walk(block))


def has_several_errors(block: Block) -> bool:
    """Whether another order of its iterations could raise another class of exception."""
    return len({statement.failure.error for statement in walk(block) if isinstance(statement, Check)}) > 1


def breaks(block: Block) -> bool:
    """Whether a loop with this body can end early."""
    return any(isinstance(s, Break) or (not isinstance(s, For) and any(map(breaks, blocks(s)))) for s in block)


def declared_buffers(block: Iterable[Statement]) -> list[Buffer]:
    return [statement.buffer for statement in walk(block) if isinstance(statement, Declare)]


def lasting_writes(block: Sequence[Statement]) -> frozenset[Buffer]:
    """The buffers that it writes and that outlive it."""
    return written_buffers(block).difference(declared_buffers(block))


def defined_symbols(block: Iterable[Statement]) -> frozenset[Symbol]:
    return frozenset(s.var if isinstance(s, For) else s.symbol for s in walk(block) if isinstance(s, For | Let))


def is_straight(block: Iterable[Statement]) -> bool:
    """Whether this is only assignments, and declarations of scalars."""
    return all(isinstance(s, Assign) or (isinstance(s, Declare) and not s.buffer.shape) for s in block)


def depth(block: Iterable[Statement]) -> int:
    """How deeply its loops nest."""
    return max((isinstance(s, For) + depth(inner) for s in block for inner in blocks(s)), default=0)


def room_for(extent: Size, unknown: frozenset[Symbol]) -> Size | None:
    """How much of an axis to set aside before the `unknown` symbols have values, or None if that must wait for them."""
    if extent.symbols.isdisjoint(unknown):
        return extent
    bound = sizes.bound_over(extent, unknown.__contains__, largest=True)
    return None if bound is None or is_loose(bound) else bound


def is_loose(bound: Size) -> bool:
    """Whether it comes from the range of an integer type, and so says nothing about memory."""
    sides = ((atom.kind, atom.left, atom.right) for atom in bound.atoms if isinstance(atom, sizes.Compound))
    inside = any((all if kind == "min" else any)(map(is_loose, pair)) for kind, *pair in sides)
    return inside or any(factor >= LOOSE_BOUND for _, factor in bound.terms)


def has_bounded_temporaries(block: Block, unknown: frozenset[Symbol]) -> bool:
    """Whether threads can run it, as their memory is set aside before the `unknown` symbols have values."""
    buffers = declared_buffers(block)
    extents = (extent for buffer in buffers for extent in buffer.shape)
    return all(b.role != "growable" for b in buffers) and all(room_for(n, unknown) is not None for n in extents)


def map_expressions(block: Block, change: Callable[[Expr], Expr]) -> Block:
    return rewrite(block, lambda statement: [with_expressions(statement, change)])


def replace_accesses(block: Block, change: Callable[[Expr], Expr | None]) -> Block:
    """Pass every load, and the target of every assignment, through `change`."""
    return map_expressions(block, expr.rewriter(lambda part: change(part) if part.op == "load" else None))


def accesses_of(buffer: Buffer, block: Block) -> list[Expr]:
    found: dict[Expr, None] = {}
    move_accesses(buffer, block, found.setdefault)
    return list(found)


def move_accesses(buffer: Buffer, block: Block, move: Callable[[Expr], Expr | None]) -> Block:
    """`replace_accesses` for one buffer, which does not look where that is not used."""
    change = expr.rewriter(
        lambda part: move(part) if part.value is buffer else None, lambda part: buffer in part.buffers
    )

    def visit(statements: Block) -> Iterator[Statement]:
        for statement in statements:
            if isinstance(statement, _Holder) and buffer in statement.buffers:
                statement = map_blocks(statement, visit)
            yield with_expressions(statement, change)

    return tuple(visit(block))


def substitute(block: Block, values: Mapping[Symbol, Size]) -> Block:
    """A copy with symbols replaced. What the block defines is made anew, so copies can stand side by side."""
    values = dict(values)
    buffers: dict[Buffer, Buffer] = {}
    move = expr.rewriter(
        lambda e: expr.load(buffers[e.buffer], e.index, e.args) if e.op == "load" and e.buffer in buffers else None,
        lambda e: not e.buffers.isdisjoint(buffers),
    )

    def renew(symbol: Symbol) -> Symbol:
        lower, upper = (b if b is None else b.substitute(values) for b in (symbol.lower, symbol.upper))
        fresh = Symbol(symbol.name, lower, upper)
        values[symbol] = sizes.size(fresh)
        return fresh

    def copy(statements: Block) -> Iterator[Statement]:
        for statement in statements:
            statement = with_expressions(statement, expr.substituter(values))
            if buffers:
                statement = with_expressions(statement, move)
            match statement:
                case Declare(buffer):
                    buffers[buffer] = buffer.reshaped(tuple(extent.substitute(values) for extent in buffer.shape))
                    statement = replace(statement, buffer=buffers[buffer])
                case Let():
                    statement = Let(renew(statement.symbol), statement.value)
                case Call(ports=ports, shapes=shapes):
                    numbers, *rest = (tuple(n.substitute(values) for n in s) for s in (statement.numbers, *shapes))
                    ports = tuple(buffers.get(port, port) for port in ports)
                    statement = replace(statement, ports=ports, shapes=tuple(rest), numbers=numbers)
                case For():
                    start, stop, step = (
                        s.substitute(values) for s in (statement.start, statement.stop, statement.step)
                    )
                    statement = replace(statement, var=renew(statement.var), start=start, stop=stop, step=step)
            yield map_blocks(statement, copy)

    return tuple(copy(block))


def with_range(loop: For, start: Size, stop: Size) -> For:
    """A copy of a loop over part of its range."""
    var = counter(loop.var.name, stop, start)
    body = substitute(loop.body, {loop.var: sizes.size(var)})
    return replace(loop, var=var, start=start, stop=stop, body=body)


def without_variables(block: Block, is_wanted: Callable[[Expr], bool] = lambda value: True) -> Block:
    """Puts values in the place of the block's variables that are assigned once, from what it does not write."""
    counts = Counter(assign.target.buffer for assign in assignments(block))
    once = {s.buffer for s in block if isinstance(s, Declare) and s.buffer.is_variable and counts[s.buffer] == 1}
    values: dict[Expr, Expr] = {}
    kept = []
    for statement in block:
        (statement,) = replace_accesses((statement,), values.get) if values else (statement,)
        match statement:
            case Assign(target, value, combine="") if (
                target.buffer in once and value.buffers.isdisjoint(counts) and is_wanted(value)
            ):
                values[target] = value
            case _:
                kept.append(statement)
    gone = {target.buffer for target in values}
    return tuple(s for s in kept if not (isinstance(s, Declare) and s.buffer in gone))
