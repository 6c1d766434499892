"""Finds a pattern, which is a Python function, in a captured graph.

What a function captures to depends on the types and shapes of its arguments, so a match takes two steps. The
pattern's *outline*, captured on sample arrays and stripped of views, casts and constants, suggests what each
wildcard might be. The pattern is then captured on those very arrays, and must give the program's nodes exactly.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from polyjit.capture.syntax import library
from polyjit.errors import CompileError, Unsupported
from polyjit.extensions.windows import Window, Windows, beneath, is_transparent
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, DType, exact_text
from polyjit.ir.graph import PURE, Graph, Node, walk
from polyjit.ir.sizes import Shape
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.tracer import facts, tracer
from polyjit.transforms.match import Bindings, Pattern, matches
from polyjit.transforms.placement import Placement, placement
from polyjit.transforms.splice import live_blocks

Admit = Callable[[object], object]
Sample = tuple[DType, Shape]

MAX_TRIALS = 4096
SAMPLE_SIZE = 8
# What capturing a function raises when its arguments do not suit it.
_UNSUITABLE = (Unsupported, TypeError, ValueError, IndexError, ArithmeticError)


def place_of(function: Callable[..., object]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}: " if code else ""


def wildcard_names(pattern: Callable[..., object]) -> list[str]:
    if not callable(pattern):
        raise TypeError(f"a pattern is a function, not a value of type `{type(pattern).__name__}`")
    parameters = inspect.signature(pattern).parameters.values()
    positional = (p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
    if not (names := [p.name for p in positional if p.default is p.empty]):
        raise TypeError("a pattern needs one or more positional parameters, which are its wildcards")
    return names


@dataclass(frozen=True)
class Output:
    """One result of a pattern: an array that shows all of a node."""

    node: Node
    shape: Shape
    place: Placement


@dataclass(frozen=True, eq=False)
class Found:
    block: tuple[Node, ...]
    windows: tuple[Window, ...]  # for each wildcard
    outputs: tuple[Output, ...]
    nodes: tuple[Node, ...]  # all that the pattern accounts for


@dataclass(frozen=True, eq=False)
class _Outline:
    wildcards: list[Pattern]
    outputs: list[Pattern]
    roots: list[Node]


class Searcher:
    def __init__(
        self, pattern: Callable[..., object], when: Callable[..., object] | None, admit: Admit, windows: Windows
    ) -> None:
        self._where, self._names = place_of(pattern), wildcard_names(pattern)
        self._pattern, self._when = admit(pattern), when and admit(when)
        self._windows = windows
        self._outlines: dict[DType | None, _Outline | None] = {}
        self._failure: Exception | None = None

    def search(self, graph: Graph) -> Iterator[Found]:
        """No node is an output of two matches."""
        outlines, taken = self._outlines_for(graph), set[Node]()
        for block, live in live_blocks(graph):
            for outline in outlines:
                for roots, bound in self._suggestions(outline, live, (), {}):
                    if taken.isdisjoint(roots) and (found := self._confirmed(block, outline, roots, bound)):
                        taken.update(roots)
                        yield found

    def _error(self, reason: str) -> CompileError:
        return CompileError(f"{self._where}this pattern {reason}")

    def _capture(self, values: Iterable[object]) -> list[Output]:
        result = library.call(self._pattern, *values)
        outputs = []
        for array in result if isinstance(result, tuple | list) else [result]:
            if not isinstance(array, Array):
                raise TypeError("it must return arrays")
            node = array.scalar or tracer().version(array.storage)
            place = placement(array.index, array.sizes, node.shape, facts().normal)
            if place is None or place.repeats or not place.covers or array.lenses:
                raise ValueError("it must end in a computation, and not in a slice or another partial view")
            outputs.append(Output(node, array.sizes, place))
        return outputs

    def _outlines_for(self, graph: Graph) -> list[_Outline]:
        """One for each dtype, since some functions take another form in each. Failing that, one of mixed types."""
        cubes = [(sizes.size(SAMPLE_SIZE),) * rank for rank in (2, 1, 3, 0, 4)]
        nodes, count = [*graph.inputs, *walk(graph.nodes)], len(self._names)
        for dtype in dict.fromkeys(node.dtype for node in nodes if node.dtype not in self._outlines):
            shapes = dict.fromkeys([*cubes, *(_concrete(node.shape) for node in nodes if node.dtype == dtype)])
            self._outlines[dtype] = self._first_outline([(dtype, shape)] * count for shape in shapes)
        if not any(self._outlines.values()):
            pools = ([(FLOAT64, cube) for cube in cubes], [(d, c) for c in cubes for d in (FLOAT64, INT64, BOOL)])
            mixed = (itertools.islice(itertools.product(pool, repeat=count), MAX_TRIALS) for pool in pools)
            self._outlines[None] = self._first_outline(itertools.chain.from_iterable(mixed))
        if not any(self._outlines.values()):
            raise self._error(f"fits none of the arrays that were tried: {self._failure}")
        return [outline for outline in self._outlines.values() if outline]

    def _first_outline(self, choices: Iterable[Sequence[Sample]]) -> _Outline | None:
        for samples in choices:
            with tracer().aside():
                leaves = [tracer().node("param", (), dtype, shape) for dtype, shape in samples]
                try:
                    roots = [output.node for output in self._capture(map(from_node, leaves))]
                    return self._outline(leaves, roots)
                except _UNSUITABLE as error:
                    self._failure = self._failure or error
        return None

    def _outline(self, leaves: list[Node], roots: list[Node]) -> _Outline:
        parts: dict[Node, Pattern | None] = {}  # None for what depends on no wildcard

        def part(node: Node) -> Pattern | None:
            if (node := beneath(node)) not in parts:
                if node.op not in PURE | {"input"} and node not in leaves:
                    raise ValueError("it may not assign to arrays, loop, branch or call what is left to NumPy")
                args = [part(arg) for arg in node.args]
                inner = Pattern(node.op, node.function, tuple(arg or Pattern() for arg in args))
                parts[node] = Pattern() if node in leaves else inner if any(args) else None
            return parts[node]

        outputs = [pattern for root in roots if root not in leaves and (pattern := part(root))]
        if len(outputs) < len(roots) or not roots:
            raise self._error("must compute each of its results from its parameters")
        wildcards = [parts.get(leaf) for leaf in leaves]
        if None in wildcards:
            raise self._error(f"does not use the values of its parameter `{self._names[wildcards.index(None)]}`")
        return _Outline([wildcard for wildcard in wildcards if wildcard], outputs, roots)

    def _suggestions(
        self, outline: _Outline, live: list[Node], roots: tuple[Node, ...], bound: Bindings
    ) -> Iterator[tuple[tuple[Node, ...], Bindings]]:
        if len(roots) == len(outline.roots):
            yield roots, bound
            return
        pattern, model = outline.outputs[len(roots)], outline.roots[len(roots)]
        for node in live:
            is_alike = node.op == model.op and is_transparent(node) == is_transparent(model)
            if is_alike and node not in roots:
                for more in matches(pattern, beneath(node), bound, beneath):
                    yield from self._suggestions(outline, live, (*roots, node), more)

    def _confirmed(
        self, block: tuple[Node, ...], outline: _Outline, roots: tuple[Node, ...], bound: Bindings
    ) -> Found | None:
        operands = [arg for pattern, node in bound.items() if pattern.args for arg in node.args]
        operands += [root.args[0] for root in roots if is_transparent(root)]

        def candidates(wildcard: Pattern) -> list[Window]:
            uses = (operand for operand in operands if beneath(operand) is bound[wildcard])
            return _distinct(window for use in uses for window in self._windows.leading_to(use))

        for windows in itertools.islice(itertools.product(*map(candidates, outline.wildcards)), MAX_TRIALS):
            if (found := self._exactly(block, windows, roots)) and self._is_wanted(windows):
                return found
        return None

    def _exactly(self, block: tuple[Node, ...], windows: tuple[Window, ...], roots: tuple[Node, ...]) -> Found | None:
        with tracer().aside() as made:
            try:
                outputs = self._capture(window.value() for window in windows)
            except _UNSUITABLE:
                return None
        parts: dict[Node, Pattern] = {}
        for node in made:
            args = (parts.setdefault(arg, Pattern(when=partial(_is, arg))) for arg in node.args)
            parts[node] = Pattern(node.op, node.function, tuple(args), partial(_is_like, node))
        if len(outputs) != len(roots) or not all(output.node in made for output in outputs):
            return None
        together = Node("map", roots, BOOL, (), roots[0].origin)
        bound = next(matches(Pattern(args=tuple(parts[output.node] for output in outputs)), together), None)
        if bound is None:
            return None
        nodes = tuple(bound[parts[node]] for node in made if parts[node] in bound)
        found = tuple(Output(root, output.shape, output.place) for root, output in zip(roots, outputs, strict=True))
        return Found(block, windows, found, nodes)

    def _is_wanted(self, windows: tuple[Window, ...]) -> bool:
        if self._when is None:
            return True
        with tracer().aside():
            try:
                return bool(library.call(self._when, *(window.value() for window in windows)))
            except Exception as error:
                raise self._error(f"has a condition that cannot be decided when compiling: {error!r}") from error


def _distinct(windows: Iterable[Window]) -> list[Window]:
    return list({(window.node, id(window.through)): window for window in windows}.values())


def _concrete(shape: Shape) -> Shape:
    """Constants, so that samples add no guard."""
    return tuple(sizes.size(facts().value(n) if facts().known(n) else SAMPLE_SIZE) for n in shape)


def _is(a: Node, b: Node) -> bool:
    return a is b


def _is_like(a: Node, b: Node) -> bool:
    def attributes(node: Node) -> tuple[object, ...]:
        normal = [tuple(map(facts().normal, part)) for part in (node.shape, node.index)]
        return node.dtype, node.axes, tuple(map(exact_text, (node.value, *node.contents))), normal

    return attributes(a) == attributes(b)
