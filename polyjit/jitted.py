"""The decorator, and what it gives: an object that behaves as the function, and can show what was compiled."""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from polyjit import pickling
from polyjit.building import Options
from polyjit.dispatch import Dispatcher
from polyjit.errors import CompileError, Unsupported, WouldRaise
from polyjit.extensions.plans import Plan, recorded
from polyjit.extensions.rules import Rule, checked
from polyjit.regions import MayRunInParts
from polyjit.report.program import Program, program_for
from polyjit.report.regions import Regions
from polyjit.runtime import toolchain
from polyjit.variants import is_set

P = ParamSpec("P")
R = TypeVar("R")


class CacheInfo(NamedTuple):
    variants: int  # compiled forms held
    disk_hits: int  # those of them that came from the disk cache
    fallbacks: int  # calls that could not be compiled whole


class Jitted(MayRunInParts, Generic[P, R]):
    """It has the attributes of the function that it wraps, and passes on changes to them."""

    __slots__ = ("__wrapped__", "_options", "__call__", "_dispatcher", "_sealed")  # noqa: RUF023
    __qualname__: str
    __call__: Callable[P, R]

    def __init__(self, function: Callable[P, R], options: Options) -> None:
        self.__wrapped__, self._options = function, options
        self._sealed: pickling.Envelope | None = None
        self._start()
        if not is_set("POLYJIT_DISABLE"):
            toolchain.preload_openmp()

    def _start(self) -> None:
        owner, code = weakref.ref(self), getattr(self.__wrapped__, "__code__", None)

        def enter_by(function: Callable[..., Any]) -> None:
            if (jitted := owner()) is not None and getattr(jitted.__wrapped__, "__code__", None) is code:
                jitted.__call__ = function

        self._dispatcher = Dispatcher(self.__wrapped__, self._options, enter_by)
        self.__call__ = self._dispatcher.call  # in a slot, since a method that passed it on would show in a tiny call
        for name in functools.WRAPPER_ASSIGNMENTS:  # the class has some of these, which would hide the function's
            if hasattr(self.__wrapped__, name):
                object.__setattr__(self, name, getattr(self.__wrapped__, name))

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
        return self._dispatcher.fallback.calls > 0 and not self._options.strict

    def __repr__(self) -> str:
        return f"polyjit.jit({self.__wrapped__!r})"

    def cache_info(self) -> CacheInfo:
        compiled, fallback = self._dispatcher.variants.compiled, self._dispatcher.fallback
        return CacheInfo(len(compiled), sum(variant.from_disk for variant in compiled), fallback.all_calls)

    def inspect(self, /, *args: P.args, **kwargs: P.kwargs) -> Program:
        """What is compiled for these arguments. Runs nothing, and changes no argument."""
        try:
            return program_for(self._dispatcher.variants, args, kwargs)
        except Unsupported as error:
            raise CompileError(self._dispatcher.fallback.context.message(error)) from error.__cause__
        except WouldRaise as error:
            raise error.__cause__ or error from None

    def regions(self) -> Regions:
        """The parts that have run so far, in order, each with its lines, its calls and its seconds."""
        return Regions.of(self._dispatcher.parts())


def _received(address: Callable[[], None] | None) -> Any:
    return (address and pickling.addressee(address)) or Jitted.__new__(Jitted)


class _Method(MayRunInParts):
    """A jitted function that is bound to an object."""

    def __init__(self, function: Jitted[..., Any], instance: Any) -> None:
        self.__func__, self.__self__ = function, instance
        self.__doc__, self.__module__ = function.__doc__, function.__module__

    @property
    def __wrapped__(self) -> types.MethodType:
        return types.MethodType(self.__func__.__wrapped__, self.__self__)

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
