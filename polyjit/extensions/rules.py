"""The user's rewrite rules, and `Program.find`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from polyjit import capture, pickling
from polyjit.capture.syntax import library
from polyjit.errors import CompileError
from polyjit.extensions.leaves import builder, shape_text
from polyjit.extensions.patterns import Admit, Found, Output, Searcher, place_of, wildcard_names
from polyjit.extensions.windows import Window, Windows, beneath
from polyjit.ir.dtypes import DType, Number
from polyjit.ir.graph import Graph, Node, Region, walk
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.scalars import kind_of
from polyjit.ops.core.tracer import facts, tracer
from polyjit.transforms.copying import free_nodes
from polyjit.transforms.splice import Splice, splice_in, spliced

Function = Callable[..., Any]

MAX_ROUNDS = 100
REWRITES_PER_NODE = 20


class Rule(capture.Wrapper):
    """Calling it calls the replacement."""

    __name__: str
    __qualname__: str

    def __init__(self, pattern: Function, when: Function | None, replacement: Function) -> None:
        if not callable(replacement):
            raise TypeError(f"a rule decorates a function, not a value of type `{type(replacement).__name__}`")
        self.__name__ = self.__qualname__ = "replacement"
        functools.update_wrapper(self, replacement, updated=())
        self.pattern, self.when = pattern, when

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __reduce__(self) -> str | tuple[object, ...]:
        importable = self.__module__ != "__main__" and pickling.look_up(self.__module__, self.__qualname__) is self
        return self.__qualname__ if importable else (Rule, (self.pattern, self.when, self.__wrapped__))


def rule(pattern: Function, when: Function | None = None) -> Callable[[Function], Rule]:
    """Decorates what replaces `pattern` under `jit(..., rules=[...])`. The parameters of the pattern are wildcards.

    The replacement and `when` take what they matched. `when` may look at shapes, dtypes and literal constants.
    """
    wildcard_names(pattern)
    return functools.partial(Rule, pattern, when)


def checked(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    listed = tuple(rules) if isinstance(rules, Iterable) else None
    if listed is None or not all(isinstance(item, Rule) for item in listed):
        raise TypeError("`rules` takes a list of functions that are decorated with `polyjit.rule(pattern)`")
    return listed


def rewriter(rules: Sequence[Rule]) -> capture.Rewrite | None:
    return functools.partial(_rewrite, rules) if rules else None


def _rewrite(rules: Sequence[Rule], graph: Graph, admit: Admit) -> Graph:
    """Each round applies the first rule that matches, everywhere that it does."""
    graph, windows = spliced(graph, [], facts().normal), Windows()
    searchers = [Searcher(rule.pattern, rule.when, admit, windows) for rule in rules]
    budget = MAX_ROUNDS + REWRITES_PER_NODE * sum(1 for _ in walk(graph.nodes))
    applied: list[Rule] = []
    while len(applied) < MAX_ROUNDS and budget > 0:
        for rule, searcher in zip(rules, searchers, strict=True):
            splices = [splice for found in searcher.search(graph) if (splice := _replacement(rule, found, admit))]
            if splices:
                graph, budget = spliced(graph, splices, facts().normal), budget - len(splices)
                applied.append(rule)
                break
        else:
            return graph
    culprits = list(dict.fromkeys(applied[len(applied) // 2 :]))
    names = " and ".join(f"`{rule.__name__}`" for rule in culprits)
    raise CompileError(f"{place_of(culprits[0])}the rules never settle: {names} still matched in round {len(applied)}")


def _replacement(rule: Rule, found: Found, admit: Admit) -> Splice | None:
    origin = found.outputs[0].node.origin
    subject = f"{place_of(rule)}the rule `{rule.__name__}`, which matched at {origin.file}:{origin.line},"
    versions = {storage: node for storage, node in tracer().scopes[0].versions.items() if storage.external}
    with tracer().aside() as nodes:
        try:
            result = library.call(admit(rule), *(window.value() for window in found.windows))
            values = list(result) if isinstance(result, tuple | list) else [result]
            if len(values) != len(found.outputs):
                raise ValueError(f"it gives {len(values)} results in place of {len(found.outputs)}")
            replaced = {old.node: _fitted(new, old) for old, new in zip(found.outputs, values, strict=True)}
        except Exception as error:
            raise CompileError(f"{subject} cannot be applied: {error}") from error
    given = {window.node for window in found.windows}
    outside = [node for node in free_nodes(Region((), tuple(nodes), tuple(replaced.values()))) if node not in given]
    now = tracer().scopes[0].versions
    writes = any(now[storage] is not versions.get(storage) for storage in now if storage.external and storage.written)
    if writes or any(node.op not in ("input", "scalar") for node in outside):
        raise CompileError(f"{subject} uses an array from outside that it or the function writes")
    return splice_in(found.block, nodes, replaced)


def _fitted(value: object, old: Output) -> Node:
    """The new value, laid out like the node that it replaces."""
    array = as_array(value, old.node.dtype if kind_of(value) is float and old.node.dtype.kind == "f" else None)
    pairs = zip(array.sizes, old.shape, strict=False)
    fits = array.ndim == len(old.shape) and all(facts().same(a, b) or facts().equal(a, b) for a, b in pairs)
    if not fits or array.dtype != old.node.dtype:
        have, want = f"{array.dtype}{shape_text(array.sizes)}", f"{old.node.dtype}{shape_text(old.shape)}"
        raise ValueError(f"it gives {have} in place of {want}")
    return old.place.spread(builder(), array.read())


@dataclass(frozen=True)
class Binding:
    """What a wildcard matched."""

    name: str | None  # of the first variable that held it, or the array that it is a view of
    dtype: DType
    shape: tuple[int | None, ...]  # None where the size depends on data or on a loop index
    value: Number | None  # of a literal constant


@dataclass(frozen=True)
class Match:
    file: str
    line: int  # where its first result is computed
    lines: tuple[tuple[str, int], ...]  # the file and line of every part
    bindings: dict[str, Binding]


def find(
    function: Function,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    rules: Sequence[Rule],
    pattern: Function,
    when: Function | None,
) -> list[Match]:
    """The matches that are left after the rules. It captures the call anew, since trying a pattern may add guards."""
    names, result = wildcard_names(pattern), list[Match]()

    def search(graph: Graph, admit: Admit) -> Graph:
        rewritten = _rewrite(rules, graph, admit)
        result[:] = (_match(found, names) for found in Searcher(pattern, when, admit, Windows()).search(rewritten))
        return rewritten

    captured = capture.capture(function, args, kwargs, tiny_axes=False, rewrite=search)
    if isinstance(captured, capture.Refusal):
        raise CompileError(f"{place_of(pattern)}cannot search for this pattern: {captured.error.reason}")
    return result


def _match(found: Found, names: list[str]) -> Match:
    origin = found.outputs[0].node.origin
    # Equal constants and views are one node, whose line is that of its first use anywhere.
    parts = [node for node in found.nodes if node.op not in ("const", "index", "view")]
    lines = sorted({node.origin.place for node in parts})
    return Match(origin.file, origin.line, tuple(lines), dict(zip(names, map(_binding, found.windows), strict=True)))


def _binding(window: Window) -> Binding:
    node = window.node
    extents = node.shape if window.through is None else window.through.sizes
    shape = tuple(facts().value(n) if facts().known(n) else None for n in extents)
    name = node.origin.name or beneath(node).origin.name
    return Binding(name, node.dtype, shape, node.value if node.op == "const" else None)
