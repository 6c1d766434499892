"""Turns a recursive function into one loop over a stack in the arena, so that no depth can overflow the C stack.

    def f(n):                   for (;;):
        if n < 2: return n        if state == ENTRY:  if n < 2: result = n; state = RETURN
        a = f(n - 1)                                  else: push(1, n); n -= 1; state = ENTRY
        return a + f(n - 2)       if state == 1:      pop(n); a = result; push(2, a); n -= 2; state = ENTRY
                                  if state == 2:      pop(a); result += a; state = RETURN
                                  if state == RETURN: state = the label on the stack, or leave

Only the statements that hold a call are cut into states. The loops between calls stay whole, and the result has a plain
sequential meaning, so the passes need not know about functions. A call saves the scalars that are live across it. An
array that outlasts a state lies in a stack of its own, above those of the callers, and is never copied.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import cast

from polyjit.ir import expr, growth, sizes, tree
from polyjit.ir.dtypes import INT64, DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.origin import Origin
from polyjit.ir.records import record
from polyjit.ir.sizes import ZERO, Shape, Symbol, size
from polyjit.ir.tree import Assign, Block, Break, Call, Declare, For, Grow, If, Let, Statement
from polyjit.lowering.growable import Growables

ENTRY, RETURN, DONE = 0, -1, -2

Local = Symbol | Buffer


@record
class _Invoke:
    """Marks a call in the body of a function, until that is converted."""

    function: int


def invoke(function: int) -> Statement:
    return cast(Statement, _Invoke(function))


def as_loop(body: Block, function: int, origin: Origin, growables: Growables) -> Block:
    return _Machine(function, growables).build(body, origin)


@dataclass(frozen=True)
class _Context:
    """Where a block lies in the function."""

    after: int  # the state that follows it
    leave: int | None = None  # the state that follows a `Break`
    scope: tuple[Local, ...] = ()  # what is defined so far, in order
    written: frozenset[Buffer] = frozenset()  # what may have a value so far
    later: frozenset[Local] = frozenset()  # what may be used after it


@dataclass(eq=False)
class _Stacked:
    """An array of which each activation has its own. Its first `flattened` axes lie end to end in the rows."""

    memory: Buffer
    base: Let  # the first row of the current activation's
    flattened: int

    @property
    def start(self) -> Expr:
        return self.base.value


@dataclass(eq=False)
class _Site:
    """A call, whose statements are filled in once all states are known."""

    resume: int
    live: list[Local]


def _variable(name: str) -> Expr:
    return expr.load(Buffer(name, INT64, ()))


def _with_bounds(symbols: frozenset[Symbol]) -> frozenset[Symbol]:
    bounds = sizes.symbols_of(end for symbol in symbols for end in (symbol.lower, symbol.upper) if end is not None)
    return symbols if bounds <= symbols else _with_bounds(symbols | bounds)


def _defined(block: Block) -> Iterator[Local]:
    yield from (s.symbol if isinstance(s, Let) else s.buffer for s in block if isinstance(s, Let | Declare))


class _Machine:
    def __init__(self, function: int, growables: Growables) -> None:
        self._function, self._growables = function, growables
        self._state, self._top = _variable("state"), _variable("calls")
        self._states: dict[int, Block] = {}
        self._inherited: dict[int, list[Local]] = {}  # what each state uses, and an earlier one defines
        self._sites: dict[Statement, _Site] = {}
        self._counters: list[Buffer] = []
        self._kept: dict[Symbol, Expr] = {}  # the variable that holds a symbol from one state to the next
        self._stacked: dict[Buffer, _Stacked] = {}
        self._frames: dict[DType, Buffer] = {}

    # Cutting the body into states.

    def _has_call(self, statement: Statement) -> bool:
        return any(isinstance(s, _Invoke) and s.function == self._function for s in tree.walk([statement]))

    def _mentioned(self, block: Block) -> frozenset[Local]:
        """With all that it takes to address those arrays."""
        buffers = tree.used_buffers(block)
        capacities = (self._growables.capacities[b].buffer for b in buffers if b.role == "growable")
        symbols = tree.used_symbols(block) | sizes.symbols_of(extent for b in buffers for extent in b.shape)
        return frozenset([*buffers, *capacities, *_with_bounds(symbols)])

    def _jump(self, state: int) -> Assign:
        return Assign(self._state, expr.integer(state))

    def _reserve_state(self) -> int:
        self._states[len(self._states)] = ()
        return len(self._states) - 1

    def _define(self, state: int, block: Block, scope: tuple[Local, ...]) -> None:
        mentioned = self._mentioned(block)
        self._states[state], self._inherited[state] = block, [local for local in scope if local in mentioned]

    def _cut(self, block: Block, context: _Context) -> Block:
        """The statements up to the first call on each path. Every path ends by naming the next state."""
        k = next((k for k, s in enumerate(block) if self._has_call(s) or tree.breaks((s,))), None)
        if k is None:
            return *block, self._jump(context.after)
        before, statement, rest = block[:k], block[k], block[k + 1 :]
        if isinstance(statement, Break):
            assert context.leave is not None
            return *before, self._jump(context.leave)
        written = context.written | tree.written_buffers(before)
        context = replace(context, scope=(*context.scope, *_defined(before)), written=written)
        is_call = isinstance(statement, _Invoke)
        inner = replace(context, later=context.later | self._mentioned(rest))
        if is_call:
            inner = replace(inner, after=self._reserve_state())
            self._sites[statement] = self._site(inner)
        elif rest:
            inner = replace(inner, after=self._reserve_state())
        if isinstance(statement, If):
            cut: Block = (
                If(statement.condition, self._cut(statement.body, inner), self._cut(statement.otherwise, inner)),
            )
        else:
            cut = self._cut_loop(statement, inner) if isinstance(statement, For) else (statement,)
        if is_call or rest:
            following = replace(context, written=written | tree.written_buffers([statement]))
            self._define(inner.after, self._cut(rest, following), context.scope)
        return *before, *cut

    def _site(self, context: _Context) -> _Site:
        live = [local for local in context.scope if local in context.later]
        unset = [b for b in live if isinstance(b, Buffer) and b.is_variable and b not in context.written]
        return _Site(context.after, [local for local in live if local not in unset])

    def _cut_loop(self, loop: For, context: _Context) -> Block:
        head, counter = self._reserve_state(), _variable(f"next_{loop.var.name}")
        self._counters.append(counter.buffer)
        inside = {loop.var, *tree.declared_buffers(loop.body), *tree.defined_symbols(loop.body)}
        inner = _Context(
            after=head,
            leave=context.after,
            scope=(*context.scope, counter.buffer),
            written=context.written | tree.lasting_writes(loop.body) | {counter.buffer},
            later=context.later | (self._mentioned((loop,)) - inside) | {counter.buffer},
        )
        step = Assign(counter, expr.integer(size(loop.var) + loop.step))
        block = self._cut((Let(loop.var, counter), step, *loop.body), inner)
        if loop.stop != tree.FOREVER:
            block = (If(expr.call("less", counter, expr.integer(loop.stop)), block, (self._jump(context.after),)),)
        self._define(head, block, context.scope)
        return Assign(counter, expr.integer(loop.start)), self._jump(head)

    # Giving memory to what outlasts a state.

    def build(self, body: Block, origin: Origin) -> Block:
        self._define(self._reserve_state(), (), ())
        self._define(ENTRY, self._cut(body, _Context(RETURN)), ())
        lasting = list(dict.fromkeys(local for locals in self._inherited.values() for local in locals))
        lasting += [local for site in self._sites.values() for local in site.live if local not in lasting]
        self._kept = {local: _variable(f"kept_{local.name}") for local in lasting if isinstance(local, Symbol)}
        arrays = [local for local in lasting if isinstance(local, Buffer) and not local.is_variable]
        local_symbols = tree.defined_symbols(body)
        setup = [statement for array in arrays for statement in self._stack(array, local_symbols)]
        variables = [local for local in (*lasting, *self._counters) if isinstance(local, Buffer) and local.is_variable]
        variables = list(dict.fromkeys([*variables, *(kept.buffer for kept in self._kept.values())]))
        setup += self._allocate_frames()
        states = [If(self._is(state), self._finish(state, set(variables))) for state in self._states]
        leave = If(self._is(DONE), (Break(),))
        loop = For(Symbol("call", 0), ZERO, tree.FOREVER, (*states, self._return(), leave), origin=origin)
        first = (self._jump(ENTRY), Assign(self._top, expr.integer(0)))
        return *map(Declare, [self._state.buffer, self._top.buffer, *variables]), *setup, *first, loop

    def _is(self, state: int) -> Expr:
        return expr.call("equal", self._state, expr.integer(state))

    def _growable(self, name: str, dtype: DType, row: Shape) -> tuple[Buffer, Block]:
        return self._growables.declare(name, dtype, (size(growth.Capacity()), *row))

    def _stack(self, array: Buffer, local: frozenset[Symbol]) -> Block:
        varying = [axis + 1 for axis, extent in enumerate(array.shape) if not local.isdisjoint(extent.symbols)]
        flattened = max([*varying, min(len(array.shape), 1)])
        memory, declarations = self._growable(array.name, array.dtype, array.shape[flattened:])
        start = _variable(f"{array.name}_base")
        self._stacked[array] = _Stacked(memory, tree.let(f"{array.name}_at", start, lower=0), flattened)
        return *declarations, Declare(start.buffer), Assign(start, expr.integer(0))

    def _rows(self, array: Buffer) -> Expr:
        """How many the current activation has of a stack."""
        count = self._stacked[array].flattened
        if array.role != "growable":
            return expr.integer(sizes.product(sizes.maximum(extent, 0) for extent in array.shape[:count]))
        return expr.call(
            "multiply", self._growables.capacities[array], expr.integer(sizes.product(array.shape[1:count]))
        )

    def _saved(self, site: _Site) -> Iterator[tuple[Expr, DType, int]]:
        """Each variable that a call saves, with the dtype of its frame and its place there. The label comes first."""
        columns: dict[DType, int] = defaultdict(int, {INT64: 1})
        arrays = [local for local in site.live if local in self._stacked]
        scalars = [self._kept[x] if isinstance(x, Symbol) else expr.load(x) for x in site.live if x not in arrays]
        for variable in (*scalars, *(self._stacked[array].start for array in arrays)):
            dtype = variable.dtype if variable.dtype.kind == "f" else INT64
            yield variable, dtype, columns[dtype]
            columns[dtype] += 1

    def _allocate_frames(self) -> Iterator[Statement]:
        widths = {INT64: 1}
        for site in self._sites.values():
            for _, dtype, column in self._saved(site):
                widths[dtype] = max(widths.get(dtype, 0), column + 1)
        for dtype, width in widths.items():
            self._frames[dtype], declarations = self._growable(f"frames_{dtype}", dtype, (size(width),))
            yield from declarations

    def _push(self, site: _Site) -> Iterator[Statement]:
        yield (top := tree.let("frame", self._top, lower=0))
        row, saved = size(top.symbol), list(self._saved(site))
        for dtype in dict.fromkeys([INT64, *(dtype for _, dtype, _ in saved)]):
            yield from self._growables.reserve(self._frames[dtype], row + 1)
        yield Assign(expr.load(self._frames[INT64], (row, 0)), expr.integer(site.resume))
        for variable, dtype, column in saved:
            yield Assign(expr.load(self._frames[dtype], (row, column)), expr.cast(variable, dtype))
        for array in (local for local in site.live if isinstance(local, Buffer) and local in self._stacked):
            yield Assign(self._stacked[array].start, self._rows(array), combine="add")
        yield from (Assign(self._top, expr.integer(row + 1)), self._jump(ENTRY))

    def _pop(self, site: _Site) -> Iterator[Statement]:
        yield (top := tree.let("frame", self._top, lower=0))
        for variable, dtype, column in self._saved(site):
            yield Assign(variable, expr.cast(expr.load(self._frames[dtype], (top.symbol, column)), variable.dtype))

    def _return(self) -> If:
        top = tree.let("frame", expr.call("subtract", self._top, expr.integer(1)), lower=0)
        label = expr.load(self._frames[INT64], (top.symbol, 0))
        resume = (top, Assign(self._top, expr.integer(top.symbol)), Assign(self._state, label))
        is_last = expr.call("equal", self._top, expr.integer(0))
        return If(self._is(RETURN), (If(is_last, (self._jump(DONE),), resume),))

    def _finish(self, state: int, hoisted: set[Buffer]) -> Block:
        def rule(statement: Statement) -> Iterable[Statement] | None:
            match statement:
                case _ if statement in self._sites:
                    return self._push(self._sites[statement])
                case Let(symbol) if symbol in self._kept:
                    return statement, Assign(self._kept[symbol], expr.integer(symbol))
                case Declare(buffer) if buffer in hoisted:
                    return ()
                case Declare(buffer) if buffer in self._stacked:
                    return [statement] * (buffer.role == "port") + (
                        [] if buffer.role == "growable" else self._room(buffer)
                    )
                case Grow(start) if start.buffer in self._stacked:
                    return self._room(start.buffer)
                case Call(ports=(*_, result)) if result in self._stacked:
                    return statement, *self._copy_out(result)
            return None

        def move(statement: Statement) -> list[Statement]:
            is_special = isinstance(statement, Grow) or statement in self._sites
            return [statement if is_special else tree.with_expressions(statement, in_stacks)]

        in_stacks = expr.rewriter(lambda part: self._in_stack(part) if part.op == "load" else None)
        moved = tree.rewrite(self._states[state], move)
        popped = [s for site in self._sites.values() if site.resume == state for s in self._pop(site)]
        block = tree.rewrite(moved, rule)
        mentioned = self._mentioned(block)
        symbols = [Let(symbol, kept) for symbol, kept in self._kept.items() if symbol in mentioned]
        own = tree.defined_symbols(block)
        lets = [let for let in (*symbols, *(s.base for s in self._stacked.values())) if let.symbol in mentioned - own]
        return tree.substitute((*popped, *lets, *block), {})  # each state gets symbols of its own

    def _in_stack(self, access: Expr) -> Expr | None:
        if (stacked := self._stacked.get(access.buffer)) is None:
            return None
        count = stacked.flattened
        steps = zip(access.index, sizes.contiguous_strides(access.buffer.shape[:count]), strict=False)
        row = sum((position * stride for position, stride in steps), size(stacked.base.symbol))
        return expr.load(stacked.memory, (row, *access.index[count:]), access.args)

    def _room(self, array: Buffer) -> list[Statement]:
        stacked = self._stacked[array]
        end = tree.let("end", expr.call("add", stacked.start, self._rows(array)), lower=0)
        return [end, *self._growables.reserve(stacked.memory, size(end.symbol))]

    def _copy_out(self, port: Buffer) -> Block:
        """A routine needs its result at the start of a buffer."""
        counters = [tree.counter("i", extent) for extent in port.shape]
        element = expr.load(port, counters)
        loops = (For(counter, ZERO, extent, ()) for counter, extent in zip(counters, port.shape, strict=True))
        return tree.nested(loops, (Assign(self._in_stack(element) or element, element),))
