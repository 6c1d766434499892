"""The decorator: runs the variant that admits a call, or falls back to Python with compiled regions."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from polyjit import pickling
from polyjit.building import Options, Variant
from polyjit.errors import CompileError, NeedsPython, Unsupported, WouldRaise
from polyjit.extensions.plans import Plan, recorded
from polyjit.extensions.rules import Rule, checked
from polyjit.fallback import Fallback
from polyjit.regions import MayRunInParts, Part
from polyjit.report.program import Program
from polyjit.report.regions import Regions
from polyjit.runtime import guards, toolchain
from polyjit.runtime.call import Call
from polyjit.runtime.guards import MISS
from polyjit.variants import Args, Kwargs, Variants, is_set, our_fault

P = ParamSpec("P")
R = TypeVar("R")


class CacheInfo(NamedTuple):
    variants: int  # compiled forms held
    disk_hits: int  # those of them that came from the disk cache
    fallbacks: int  # calls that could not be compiled whole


@dataclass(eq=False, slots=True)
class _Whole(Part):
    """A variant, with its record."""

    call: Call = lambda args, kwargs: MISS


_NO_VARIANT = _Whole("", ())


class Jitted(MayRunInParts, Generic[P, R]):
    """It has the attributes of the function that it wraps, and passes on changes to them."""

    __slots__ = ("__wrapped__", "_options", "_variants", "_newest", "_older", "_fallback", "_sealed")  # noqa: RUF023
    __qualname__: str

    def __init__(self, function: Callable[P, R], options: Options) -> None:
        self.__wrapped__, self._options = function, options
        self._sealed: pickling.Envelope | None = None
        self._start()
        if not is_set("POLYJIT_DISABLE"):
            toolchain.preload_openmp()

    def _start(self) -> None:
        self._variants = Variants(self.__wrapped__, self._options)
        self._newest = _NO_VARIANT
        self._older: tuple[_Whole, ...] = ()
        self._fallback = Fallback(self.__wrapped__, self._options)
        for name in functools.WRAPPER_ASSIGNMENTS:  # the class has some of these, which would hide the function's
            if hasattr(self.__wrapped__, name):
                object.__setattr__(self, name, getattr(self.__wrapped__, name))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R
        variant, started = self._newest, perf_counter()
        try:
            # The newest is apart from the rest, as even a loop shows in the time of a tiny call.
            if (result := variant.call(args, kwargs)) is MISS:
                for variant in self._older:
                    if (result := variant.call(args, kwargs)) is not MISS:
                        break
        except NeedsPython:
            pass
        else:
            if result is not MISS:
                variant.calls += 1
                variant.seconds += perf_counter() - started
                return result
            fallback = self._fallback
            for first_failing, entry in fallback.known:
                if first_failing(args, kwargs) is None:
                    fallback.calls += 1
                    result = entry.run(args, kwargs)
                    return result
            result = self._call_slowly(args, kwargs)
            return result
        result = self._rerun(args, kwargs)
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name in Jitted.__slots__:  # it is being unpickled
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Jitted.__slots__ or not isinstance(self.__wrapped__, types.FunctionType):
            return object.__setattr__(self, name, value)
        setattr(self.__wrapped__, name, value)
        if name == "__code__":  # as `%autoreload` does it
            self._start()
        elif name in functools.WRAPPER_ASSIGNMENTS:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if isinstance(self.__wrapped__, types.FunctionType):
            return delattr(self.__wrapped__, name)
        object.__delattr__(self, name)

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return vars(self.__wrapped__) if isinstance(self.__wrapped__, types.FunctionType) else {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`%autoreload` updates only what it takes for a function. Others must not, or cloudpickle would unwrap it."""
        is_reloading = sys._getframe(1).f_globals.get("__name__") == "IPython.extensions.autoreload"
        return type(self.__wrapped__) if is_reloading else Jitted

    def __reduce__(self) -> tuple[Any, ...]:
        if pickling.look_up(self.__module__, getattr(self, "__qualname__", "")) is self:
            return _received, (self._envelope.address,), self._envelope.unpack
        return _received, (None,), pickling.Contents(self.__wrapped__, self._options)

    def __setstate__(self, state: pickling.Contents | Callable[[], pickling.Contents]) -> None:
        if not hasattr(self, "__wrapped__"):  # it came by value
            contents = state() if callable(state) else state
            Jitted.__init__(self, contents.function, contents.options)

    @property
    def _envelope(self) -> pickling.Envelope:
        self._sealed = self._sealed or pickling.Envelope(self, self.__wrapped__, self._options)
        return self._sealed

    @property
    def _runs_in_parts(self) -> bool:
        return self._fallback.calls > 0 and not self._options.strict

    def __repr__(self) -> str:
        return f"polyjit.jit({self.__wrapped__!r})"

    def cache_info(self) -> CacheInfo:
        compiled = self._variants.compiled
        return CacheInfo(len(compiled), sum(variant.from_disk for variant in compiled), self._fallback.calls)

    def inspect(self, /, *args: P.args, **kwargs: P.kwargs) -> Program:
        """What is compiled for these arguments. Runs nothing, and changes no argument."""
        try:
            return Program.for_call(self._variants, args, kwargs)
        except Unsupported as error:
            raise CompileError(self._fallback.context.message(error)) from error.__cause__
        except WouldRaise as error:
            raise error.__cause__ or error from None

    def regions(self) -> Regions:
        """The parts that have run so far, in order, each with its lines, its calls and its seconds."""
        whole = (variant for variant in (*reversed(self._older), self._newest) if variant is not _NO_VARIANT)
        return Regions.of([*whole, *self._fallback.parts()])

    def _rerun(self, args: Args, kwargs: Kwargs) -> Any:
        self._fallback.calls += 1
        return self.__wrapped__(*args, **kwargs)

    def _call_slowly(self, args: Args, kwargs: Kwargs) -> Any:
        fallback = self._fallback
        if is_set("POLYJIT_DISABLE"):
            return self.__wrapped__(*args, **kwargs)
        # Python runs outside the handlers, so that its exceptions are not chained to ours.
        if not (entry := fallback.settled_entry(args, kwargs)):
            surprise = None
            try:
                variant = self._variants.get(args, kwargs)
            except Unsupported as error:
                if self._options.strict:
                    raise CompileError(fallback.context.message(error)) from error.__cause__
                entry = fallback.refused(error, self._variants.recogniser(args, kwargs), args, kwargs)
            except WouldRaise as error:
                surprise = error
            else:
                return self._first_call(variant, args, kwargs)
            if surprise:
                try:
                    return self._call_to_raise(surprise, args, kwargs)
                finally:
                    surprise = None  # its traceback holds this frame, and so the arguments
        assert entry
        fallback.calls += 1
        return entry.run(args, kwargs)

    def _first_call(self, variant: Variant, args: Args, kwargs: Kwargs) -> Any:
        known = (self._newest, *self._older)
        if not (whole := next((each for each in known if each.variant is variant), None)):
            sizes = guards.sizes_of(variant.interface.steps, args, kwargs)
            whole = _Whole(*self._fallback.context.extent, None, variant, sizes, call=variant.call)
            self._newest, self._older = whole, tuple(each for each in known if each is not _NO_VARIANT)
        started = perf_counter()
        with contextlib.suppress(NeedsPython):
            # It misses only if another thread has just changed what the function reads.
            if (result := variant.call(args, kwargs)) is not MISS:
                whole.calls, whole.seconds = whole.calls + 1, whole.seconds + perf_counter() - started
                return result
        return self._rerun(args, kwargs)

    def _call_to_raise(self, surprise: WouldRaise, args: Args, kwargs: Kwargs) -> Any:
        """Python raises it, with NumPy's own message and traceback."""
        if not self._options.strict:
            return self._fallback.run_to_raise(surprise, args, kwargs)
        self.__wrapped__(*args, **kwargs)
        fault = our_fault(surprise.__cause__ or surprise, args, kwargs)
        raise CompileError(self._fallback.context.message(fault)) from fault.__cause__


def _received(address: Callable[[], None] | None) -> Any:
    return (address and pickling.addressee(address)) or Jitted.__new__(Jitted)


class _Method(MayRunInParts):
    """A jitted function that is bound to an object."""

    def __init__(self, function: Jitted[..., Any], instance: Any) -> None:
        self.__func__, self.__self__ = function, instance
        self.__wrapped__ = types.MethodType(function.__wrapped__, instance)
        self.__doc__, self.__module__ = function.__doc__, function.__module__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Method):
            return NotImplemented
        return self.__func__ is other.__func__ and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((id(self.__func__), id(self.__self__)))

    @property
    def _runs_in_parts(self) -> bool:
        return self.__func__._runs_in_parts

    def inspect(self, /, *args: Any, **kwargs: Any) -> Program:
        return self.__func__.inspect(self.__self__, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Method, (self.__func__, self.__self__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)


@overload
def jit(
    function: Callable[P, R],
    /,
    strict: bool = False,
    opt: int = 2,
    rules: Iterable[Rule] = (),
    schedule: Plan | None = None,
) -> Jitted[P, R]: ...
@overload
def jit(
    *, strict: bool = False, opt: int = 2, rules: Iterable[Rule] = (), schedule: Plan | None = None
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...


def jit(
    function: Any = None,
    /,
    strict: bool = False,
    opt: int = 2,
    rules: Iterable[Rule] = (),
    schedule: Plan | None = None,
) -> Any:
    """Compile a NumPy function to C on its first call. Use it as `@jit`, `@jit(...)` or `jit(function)`.

    A line that cannot be compiled runs as Python after a `FallbackWarning`, with the code around it compiled. With
    `strict=True` it raises a `CompileError`. `opt` is 0 for one loop nest per operation, 1 for fused scalar loops,
    and 2 to add vectors, tiles and threads. `rules` are rewrites made with `polyjit.rule`. `schedule` is a function
    that gives a `polyjit.Schedule` directives for the loops.
    """
    if opt not in (0, 1, 2):
        raise ValueError(f"opt must be 0, 1 or 2, not {opt!r}")
    rules = checked(rules)
    if function is None:
        return functools.partial(jit, strict=strict, opt=opt, rules=rules, schedule=schedule)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(jit(function.__func__, strict=strict, opt=opt, rules=rules, schedule=schedule))
    if not callable(function):
        raise TypeError(f"jit takes a function, not a value of type `{type(function).__name__}`")
    return Jitted(function, Options(strict, opt, rules, recorded(schedule)))
