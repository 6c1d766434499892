"""The decorator: runs the variant that admits a call, or falls back to the plain function."""

from __future__ import annotations

import functools
import inspect
import types
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from polyjit import pickling
from polyjit.building import Options
from polyjit.capture import Wrapper
from polyjit.errors import CompileError, FallbackWarning, Unsupported
from polyjit.extensions.plans import Plan, recorded
from polyjit.extensions.rules import Rule, checked
from polyjit.report.program import Program
from polyjit.runtime import toolchain
from polyjit.runtime.call import Call
from polyjit.runtime.guards import MISS
from polyjit.variants import Args, Kwargs, Variants, WouldRaise, is_set, our_fault

P = ParamSpec("P")
R = TypeVar("R")


class CacheInfo(NamedTuple):
    variants: int  # compiled forms held
    disk_hits: int  # those of them that came from the disk cache
    fallbacks: int  # calls that ran as plain Python because they could not be compiled


class Jitted(Wrapper, Generic[P, R]):
    __qualname__: str

    def __init__(self, function: Callable[P, R], options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._options = options
        self._variants = Variants(function, options)
        self._newest: Call = _no_variant
        self._older: tuple[Call, ...] = ()
        self._warned: set[tuple[str, int]] = set()
        self._fallbacks = 0
        if not is_set("POLYJIT_DISABLE"):
            toolchain.preload_openmp()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R
        variant = self._newest  # apart from the rest, as even a loop shows in the time of a tiny call
        if (result := variant(args, kwargs)) is not MISS:
            return result
        for variant in self._older:
            if (result := variant(args, kwargs)) is not MISS:
                return result
        result = self._call_slowly(args, kwargs)
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        if pickling.look_up(self.__module__, getattr(self, "__qualname__", "")) is self:
            return _received, (self._envelope.address,), self._envelope.unpack
        return _received, (None,), pickling.Contents(self.__wrapped__, self._options)

    def __setstate__(self, state: pickling.Contents | Callable[[], pickling.Contents]) -> None:
        if not vars(self):  # it came by value
            contents = state() if callable(state) else state
            Jitted.__init__(self, contents.function, contents.options)

    @functools.cached_property
    def _envelope(self) -> pickling.Envelope:
        return pickling.Envelope(self, self.__wrapped__, self._options)

    def __repr__(self) -> str:
        return f"polyjit.jit({self.__wrapped__!r})"

    def cache_info(self) -> CacheInfo:
        compiled = self._variants.compiled
        return CacheInfo(len(compiled), sum(variant.from_disk for variant in compiled), self._fallbacks)

    def inspect(self, /, *args: P.args, **kwargs: P.kwargs) -> Program:
        """What is compiled for these arguments. Runs nothing, and changes no argument."""
        try:
            return Program(self._variants, args, kwargs)
        except Unsupported as error:
            raise CompileError(self._message(error)) from error.__cause__
        except WouldRaise as error:
            raise error.__cause__ or error from None

    def _call_slowly(self, args: Args, kwargs: Kwargs) -> Any:
        if is_set("POLYJIT_DISABLE"):
            return self.__wrapped__(*args, **kwargs)
        # The plain function runs outside the handlers, so that its exceptions are not chained to ours.
        surprise = None
        try:
            variant = self._variants.get(args, kwargs)
        except Unsupported as error:
            self._fall_back(error)
        except WouldRaise as error:
            surprise = error.__cause__
        else:
            calls = tuple(known.call for known in reversed(self._variants.compiled))
            self._newest, self._older = calls[0], calls[1:]
            if (result := variant.call(args, kwargs)) is not MISS:
                return result
            # It misses only if another thread has just changed what the function reads.
        try:
            result = self.__wrapped__(*args, **kwargs)  # may raise, with NumPy's own message and traceback
            if surprise is not None:
                self._fall_back(our_fault(surprise, args, kwargs))
            return result
        finally:
            surprise = None  # its traceback holds this frame, and so the arguments

    def _where(self, error: Unsupported) -> tuple[str, int]:
        code = getattr(inspect.unwrap(self.__wrapped__), "__code__", None)
        return error.where or ((code.co_filename, code.co_firstlineno) if code else ("<unknown>", 0))

    def _message(self, error: Unsupported) -> str:
        file, line = self._where(error)
        return f"{file}:{line}: cannot compile `{getattr(self, '__name__', 'the function')}`: {error.reason}"

    def _fall_back(self, error: Unsupported) -> None:
        if self._options.strict:
            raise CompileError(self._message(error)) from error.__cause__
        self._fallbacks += 1
        if (where := self._where(error)) not in self._warned:
            self._warned.add(where)
            warnings.warn_explicit(f"{self._message(error)}. It runs as plain Python.", FallbackWarning, *where)


def _no_variant(args: Args, kwargs: Kwargs) -> Any:
    return MISS


def _received(address: Callable[[], None] | None) -> Any:
    return (address and pickling.addressee(address)) or Jitted.__new__(Jitted)


class _Method(Wrapper):
    """A jitted function that is bound to an object."""

    def __init__(self, function: Jitted[..., Any], instance: Any) -> None:
        self.__func__, self.__self__ = function, instance
        self.__wrapped__ = types.MethodType(function.__wrapped__, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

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

    Code that cannot be compiled runs as plain Python after a `FallbackWarning`, or with `strict=True` raises a
    `CompileError`. `opt` is 0 for one loop nest per operation, 1 for fused scalar loops, and 2 to add vectors,
    tiles and threads. `rules` are rewrites made with `polyjit.rule`. `schedule` is a function that gives a
    `polyjit.Schedule` directives for the loops.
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
