"""The array graph: whole-array operations in program order.

Every array is laid out with its last axis innermost; capture expresses other layouts as transposed views.

| op      | args                    | meaning                                                              |
| ------- | ----------------------- | -------------------------------------------------------------------- |
| input   |                         | an array of the caller's, with its strides in `index`                |
| scalar  |                         | a number that is passed by value                                     |
| const   |                         | the scalar `value`                                                   |
| table   |                         | a constant array, with its elements in `contents`                    |
| index   |                         | `index[0]` at each position, as int64                                |
| map     | operands                | `function` of each element; scalar operands broadcast                |
| view    | base, index operands    | the base at `index`                                                  |
| choose  | a, b                    | `a` where `index[0] >= 0`, else `b`; the other one is not read       |
| reduce  | operand                 | `function` over `axes`, accumulated in the node's dtype              |
| scan    | operand                 | the running `function` along `axes[0]`                               |
| lookup  | tables, keys            | `function` of whole vectors and each key; `ir.lookups` lists them    |
| mutable | first contents, if any  | the first version of a new buffer                                    |
| store   | old, value, operands    | the next version: `value` put at `index`, or combined by `function`  |
| reserve | old                     | the next version of a growable buffer, with at least `index[0]` rows |
| capacity| version                 | how many rows a growable buffer has, as int64                        |
| check   | condition, integers     | raises `failure` where the condition is false                        |
| call    | operands                | what `routine` gives, as the first version of a new buffer           |
| bind    | int64 scalar            | gives `symbol` its value                                             |
| loop    | versions                | `regions[0]` for `symbol` from `index[0]`, below `index[1]` if given |
| branch  | condition, versions     | `regions[0]` if the condition holds, else `regions[1]`               |
| function| versions                | `regions[0]`, which the `invoke`s with the same `value` enter again  |
| invoke  | versions                | runs the function around it; it may read and write these versions    |
| param   |                         | a version on entry to a region                                       |
| result  | one of those four       | version number `value` after it                                      |
| adjoint | values, operands        | the values, through `result`s, with `regions[0]` for their gradient  |

A `call` is never dead, and checks and stores to the caller's arrays keep their side of it, since it may be an effect.
A `store` to the caller's memory may have a mask as a last operand. Its value already repeats the old elements where
the mask is false, so a transform can ignore it, and lowering does not write those.

Each activation of a `function` has its own values and buffers. Arguments and results pass through older buffers.

`ir.growth` describes growable buffers.
By the end of `transforms` no `adjoint` is left, and no version is read after the store or region that consumes it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Literal, TypedDict

from polyjit.ir.dtypes import DType, Number, exact_text
from polyjit.ir.encoding import PLAIN, Encoding
from polyjit.ir.origin import Failure, Origin, Routine
from polyjit.ir.records import record
from polyjit.ir.sizes import Shape, Symbol

Op = Literal[
    "input", "scalar", "const", "table", "index", "map", "view", "choose", "reduce", "scan", "lookup",
    "mutable", "store", "reserve", "capacity", "check", "call", "bind", "loop", "branch", "param", "result", "adjoint",
    "function", "invoke",
]  # fmt: skip

ELEMENTWISE = frozenset(["const", "index", "map", "view", "choose"])
PURE = ELEMENTWISE | {"scalar", "table", "reduce", "scan", "lookup"}


@record
class Node:
    op: Op
    args: tuple[Node, ...]
    dtype: DType
    shape: Shape
    origin: Origin
    function: str = ""
    index: Shape = ()
    axes: tuple[int, ...] = ()
    value: Number = 0
    contents: tuple[Number, ...] = ()
    symbol: Symbol | None = None
    failure: Failure | None = None
    routine: Routine | None = None
    regions: tuple[Region, ...] = ()
    encoding: Encoding = PLAIN  # of an input

    @property
    def key(self) -> Hashable:
        """Equal for pure nodes that have the same value."""
        constants = tuple(map(exact_text, (self.value, *self.contents)))
        return self.op, self.args, self.dtype.num, self.shape, self.function, self.index, self.axes, constants

    @property
    def consumed(self) -> tuple[Node, ...]:
        """The versions that this node overwrites."""
        match self.op:
            case "store" | "reserve":
                return self.args[:1]
            case "loop" | "function" | "invoke":
                return self.args
            case "branch":
                return self.args[1:]
        return ()


class NodeFields(TypedDict, total=False):
    """The optional fields of a `Node`, for the functions that make one."""

    function: str
    index: Shape
    axes: tuple[int, ...]
    value: Number
    contents: tuple[Number, ...]
    symbol: Symbol | None
    failure: Failure | None
    routine: Routine | None
    regions: tuple[Region, ...]
    encoding: Encoding


@record
class Region:
    """A block that takes one version of each buffer that it may write, and yields the last."""

    params: tuple[Node, ...]
    nodes: tuple[Node, ...]
    yields: tuple[Node, ...]
    proceed: Node | None = None  # a loop ends after an iteration in which this is false


@record
class Graph:
    name: str
    inputs: tuple[Node, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Node, ...]  # each gets memory of its own
    updates: tuple[Node, ...] = ()  # the last version of each input that is written


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """Every node in program order, a region's own nodes after the node that holds it."""
    for node in nodes:
        yield node
        for region in node.regions:
            yield from region.params
            yield from walk(region.nodes)
