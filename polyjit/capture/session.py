"""One capture from start to finish."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, Literal, TypeVar

import numpy as np

from polyjit.capture.admission import Admission
from polyjit.capture.flow import branches, write_back
from polyjit.capture.flow.provenance import Provenance
from polyjit.capture.state import IDENTITY, Choices, Effort, OverBudget, Raised, Restart, State, capturing
from polyjit.capture.syntax import library
from polyjit.capture.values import reruns
from polyjit.capture.values.admitter import admitting
from polyjit.capture.values.arrays import Arrays
from polyjit.capture.values.protocol import StandIn, Value
from polyjit.errors import Unavailable, Unsupported, note_statement, statements_of
from polyjit.ir.graph import Graph, Node, walk
from polyjit.ir.interface import Constant, Define, Guard, Interface, Source
from polyjit.ir.sizes import Size
from polyjit.ops.core import error_modes
from polyjit.ops.core.conversion import is_symbolic
from polyjit.ops.core.tracer import Aliased, MayAlias, TooLong, Tracer, tracing
from polyjit.ops.numpy.products import rule_out_few_rows
from polyjit.ops.random.session import locks_for
from polyjit.ops.random.stream import expose_draws

E = TypeVar("E", bound=BaseException)
# Changes the graph while more can still be captured. Its second argument admits a function to capture.
Rewrite = Callable[[Graph, Callable[[object], Value]], Graph]


@dataclass(frozen=True, eq=False)
class Captured:
    graph: Graph
    interface: Interface
    normal: Callable[[Size], Size]  # applies the equalities between sizes that the guards establish
    path: Literal["source", "proxies"]
    copying: frozenset[Node]  # the nodes that only copy the caller's containers into buffers
    copies_back: bool  # the program changes some of those
    effort: Effort


@dataclass(frozen=True, eq=False)
class Refusal:
    """Why a call cannot be compiled, and the guards that recognise calls like it."""

    error: Unsupported
    steps: tuple[Guard | Define, ...]


class _History:
    can_rerun = staticmethod(reruns.can_rerun)

    def is_never_negative(self, node: Node) -> bool:
        return Provenance().is_never_negative(node)


def capture(
    function: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    *,
    tiny_axes: bool,
    floats_are_data: bool = False,
    is_strict: bool = True,
    is_region: bool = False,
    rewrite: Rewrite | None = None,
) -> Captured | Refusal:
    """Has no effect on the user's data. An exception other than `Unsupported` is one that NumPy should raise too."""
    choices = Choices(floats_are_data=floats_are_data, is_strict=is_strict, is_region=is_region)
    modes = error_modes.guard()
    if not error_modes.are_quiet():
        return Refusal(Unavailable(error_modes.refusal("set to report them in the caller")), (modes,))
    certain: Exception | None = None  # what an attempt with containers in buffers raised, should plain ones not do
    while True:
        state = State(choices)
        admitter = Admission(state, Arrays(choices))
        with tracing() as tracer, capturing(state), admitting(admitter), np.errstate(all="ignore"):
            tracer.tiny_axes, tracer.follows_numpy_order = tiny_axes, MayAlias.ORDER in choices.conservative
            tracer.facts.arguments = {"args": args, "kwargs": kwargs}
            tracer.facts.steps.append(modes)
            try:
                return _attempt(tracer, admitter, function, args, kwargs, rewrite)
            except Restart:
                continue
            except RecursionError as error:
                return _refusal(_instead_of(error, "the program nests too deeply"), tracer)
            except OverBudget as error:
                if choices.try_last_resorts():
                    state.steps = 0
                    continue
                too_long = _instead_of(error, "it is too much plain Python to follow while compiling")
                return _refusal(next(iter(choices.unrolled.values()), too_long), tracer)
            except Exception as error:
                # The `KeyError` of a plain dict may hold a stand-in, which cannot be printed once capture is over.
                error.args = tuple(arg for arg in error.args if not (is_symbolic(arg) or isinstance(arg, StandIn)))
                suspects = error.sites if isinstance(error, Aliased) else frozenset()
                last = {IDENTITY} - choices.conservative if suspects else set()
                if isinstance(error, Unsupported) and suspects <= choices.conservative and choices.try_last_resorts():
                    continue
                if untried := (suspects - choices.conservative) or (state.speculated - choices.conservative) or last:
                    choices.conservative |= untried
                    continue
                if untried := state.buffered - choices.conservative:
                    choices.conservative |= untried
                    if isinstance(error, Unsupported):
                        error.where = error.where or tracer.where
                        choices.reasons = dict.fromkeys(untried, error) | choices.reasons
                    certain = certain or _certain(error, tracer)
                    continue
                if certain and isinstance(error, Unsupported):
                    raise certain from None
                if isinstance(error, Raised):
                    raise _at_statements_of(error, _real(error, tracer)) from None
                if not isinstance(error, Unsupported):
                    raise
                # Where unrolling was only the second choice, what stopped the first is the better reason.
                first = next(iter(choices.unrolled.values()), error) if isinstance(error, TooLong) else error
                return _refusal(first, tracer)
            finally:
                choices.steps += state.steps


def _certain(error: Exception, tracer: Tracer) -> Exception | None:
    if isinstance(error, Raised):
        return _at_statements_of(error, _real(error, tracer))
    return error if isinstance(error, branches.ERRORS_OF_A_PATH) else None


def _real(error: Raised, tracer: Tracer) -> Exception:
    """For a call that surely raises. The plain function runs instead, where there is one."""
    kind = error.error if issubclass(error.error, Exception) else RuntimeError
    has_own_code = isinstance(inspect.getattr_static(kind, "__init__"), FunctionType)
    if kind is error.error and error.value and not error.value._leaves and not has_own_code:
        real: Exception = tracer.facts.evaluate(error.value._term)
        return real
    return kind.__new__(kind, "{} ({}:{})".format(error, *tracer.where).lstrip())


def _at_statements_of(original: BaseException, error: E) -> E:
    for position in statements_of(original):
        note_statement(error, position)
    return error


def _instead_of(original: BaseException, reason: str) -> Unsupported:
    return _at_statements_of(original, Unsupported(reason))


def _refusal(error: Unsupported, tracer: Tracer) -> Refusal:
    error.where = error.where or tracer.where
    return Refusal(error, tuple(tracer.facts.steps))


def _attempt(
    tracer: Tracer,
    admitter: Admission,
    function: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    rewrite: Rewrite | None,
) -> Captured:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is not None:
        tracer.where = (code.co_filename, code.co_firstlineno)
    admit, arrays = admitter.admit, admitter.arrays
    admitter.start()
    tracer.unwinder = write_back.Unwinder(admitter.heap)
    tracer.history = _History()
    callee = admit(function, Constant(function, "the function"))

    positional, named = Source("args", label="the arguments"), Source("kwargs", label="the keyword arguments")
    tracer.guard("length", positional, len(args))
    tracer.guard("keys", named, tuple(kwargs))
    names = _parameter_names(function)
    try:
        value = library.call_lazily(
            callee,
            *(admit(arg, positional.item(k, names[k] if k < len(names) else f"arg{k}")) for k, arg in enumerate(args)),
            **{name: admit(arg, named.item(name, name)) for name, arg in kwargs.items()},
        )
    except Raised as error:
        # A long run that ends in `sys.exit` is worth compiling. A failed check of the arguments is not.
        if not (error.check and any(node.op in ("loop", "call") for node in walk(tracer.scopes[0].nodes))):
            raise
        branches.check(False, error)
        value = None

    admitter.heap.is_closed = True
    returned = write_back.describe(admitter.heap, value)
    admitter.heap.guard_aliases()
    arguments, updates = arrays.finish()
    name = getattr(function, "__name__", type(function).__name__)
    graph = Graph(name, tuple(arrays.inputs), tuple(tracer.scopes[0].nodes), returned.outputs, updates)
    if rewrite:
        graph = rewrite(graph, lambda part: admit(part, admitter.root(part, "a rule")))
        graph, (arguments, _) = replace(graph, inputs=tuple(arrays.inputs)), arrays.finish()  # rules read globals too
    for check in admitter.state.last_checks:
        check()
    rule_out_few_rows()
    steps = tuple(tracer.facts.steps)
    if (locks := locks_for(steps)) is not None:
        expose_draws(graph.nodes)
    interface = Interface(steps, arguments, tuple(arrays.scalars), returned.reported, returned.term, locks)

    path: Literal["source", "proxies"] = "proxies" if admitter.state.ran_natively else "source"
    heap, effort = admitter.heap, admitter.state.effort
    return Captured(graph, interface, tracer.facts.normal, path, frozenset(heap.copying), bool(heap.containers), effort)


def _parameter_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
