"""The callables that we know: NumPy's, the built-ins, and a few pure ones from the standard library."""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from polyjit.capture.containers import joins, promotion
from polyjit.capture.containers.base import Collection
from polyjit.capture.containers.sequence import Sequence
from polyjit.capture.flow import text
from polyjit.capture.flow.deferred import Callee, resolve
from polyjit.capture.state import Raised, current
from polyjit.capture.syntax import checks, iterators, precomputed, stop_iteration
from polyjit.capture.values import overlays, sequences, series, strings, times
from polyjit.capture.values.admitter import admission, interpreted
from polyjit.capture.values.array_lists import STACKING, ArrayList
from polyjit.capture.values.foreign import Object, Refused
from polyjit.capture.values.protocol import Results, StandIn, Value, as_function
from polyjit.errors import Unsupported
from polyjit.ir.interface import Constant, Term
from polyjit.ops import lookup
from polyjit.ops.core import mixed, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import is_symbolic
from polyjit.ops.core.operands import Scalar
from polyjit.ops.numpy import byte_order
from polyjit.ops.python import builtin, special_math

_OPERATORS = [
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "neg", "getitem", "and_", "or_", "xor",
    "invert", "lt", "le", "gt", "ge", "eq", "ne", "index",
]  # fmt: skip
# Pure, and right on our values by way of their operators.
_NATIVE: set[object] = {
    *(abs, all, any, iter, functools.reduce),
    *(getattr(operator, name) for name in _OPERATORS),
    *(np.issubdtype, np.promote_types, np.can_cast, np.isdtype),
}
_NATIVE_TYPES: set[type] = {
    *(tuple, list, dict, set, frozenset, str, slice, map, filter, np.dtype, np.finfo, np.iinfo, operator.itemgetter),
    *(itertools.chain, itertools.pairwise, itertools.combinations, itertools.permutations, itertools.accumulate),
    *(itertools.repeat, itertools.cycle, itertools.starmap, itertools.zip_longest),
    *(itertools.combinations_with_replacement, itertools.takewhile, itertools.dropwhile, itertools.compress),
}
_HARMLESS_TYPES = {int, float, bool, range, zip, enumerate, reversed, np.ndarray, itertools.product, itertools.islice}
_UNWRAPPING = (np.asarray, np.array, np.ascontiguousarray, np.asfortranarray)  # these give a plain array for any object
_UFUNC_FACTS = ("nin", "nout", "nargs", "identity", "__name__")

D = TypeVar("D", bound=Callable[..., object])
_OWN: dict[object, Callable[..., Value]] = {}
_TAKE_DEFERRED: set[object] = set()


def defines(*functions: object, deferred: bool = False) -> Callable[[D], D]:
    """For the functions that have to know the interpreter's own stand-ins. NumPy's are in `polyjit.ops`.

    With `deferred`, an argument may be a `Split`, as in `print("up" if x > 0 else "down")`.
    """

    def register(definition: D) -> D:
        _TAKE_DEFERRED.update(functions if deferred else ())
        _OWN.update(dict.fromkeys(functions, definition))
        return definition

    return register


def takes_deferred(function: object) -> bool:
    function = function.func if type(function) is partial else function
    return isinstance(function, Builtin) and function.function in _TAKE_DEFERRED


def call(function: object, /, *args: Value, **kwargs: Value) -> Value:
    """Types stay themselves, because they are also dtypes and operands of `isinstance`. So calls come by here."""
    return resolve(call_lazily(function, *args, **kwargs))


def call_lazily(function: Value, /, *args: Value, **kwargs: Value) -> Value:
    """The result may be deferred."""
    if type(function) is partial:
        inner = (function.func, *function.args) if function.func is not call else function.args
        return call_lazily(*inner, *args, **function.keywords | kwargs)
    if function is registry.invoke or function is np.dtype:
        args, kwargs = _with_strings(args, kwargs)
    real = function.function if type(function) is Builtin else function
    if type(real) in (type, types.BuiltinFunctionType) and (as_loop := iterators.definition_of(real, args, kwargs)):
        return call_lazily(interpreted(as_loop), *args, **kwargs)
    if not isinstance(function, type):
        promotion.before_method(function, args)
        return (function._call_lazily if isinstance(function, Callee) else as_function(function))(*args, **kwargs)
    if function in (list, dict, set):
        return promotion.construct(function, *args, **kwargs)
    if function in (int, str) and len(args) == 1 and isinstance(args[0], strings.Snippet) and not kwargs:
        return args[0]._digit() if function is int else args[0]
    if function is str and len(args) == 1 and not kwargs:
        return text.converted(str, *args)
    if issubclass(function, BaseException):
        return _OWN[BaseException](function, *args, **kwargs)
    if function is tuple and len(args) == 1 and isinstance(args[0], Collection) and promotion.has_data_length(args[0]):
        return promotion.make_tuple(args[0])
    if function in _NATIVE_TYPES:
        if function in (map, filter, itertools.starmap) and args and args[0] is not None:
            args = (partial(call, args[0]), *args[1:])
        return function(*args, **kwargs)
    return _call_defined(function, *args, **kwargs)


def _call_defined(function: Any, /, *args: Value, **kwargs: Value) -> Value:
    definition = _definition(function)
    if function not in _OWN:
        args, kwargs = _with_strings(args, kwargs)
    is_library_call = definition is None or lookup.is_left_to_scipy(function)
    may_precompute = is_library_call and precomputed.is_pure(function)
    if may_precompute and (result := precomputed.call_pure(function, args, kwargs)) is not None:
        return result
    if _is_numpys(function) and (special := overlays.definition_of(function, args, kwargs)):
        return registry.invoke(_name(function), special, *args, **kwargs)
    if definition is None:
        module, _, last = (name := _name(function)).rpartition(".")
        what = f"making this object of `{module}`" if last == "__init__" else f"`{name}`"
        raise Unsupported(f"{what} is not supported{_remedy(function)}")
    if args and isinstance(args[0], ArrayList) and function in STACKING:
        args = (args[0]._stacked(), *args[1:])
    if function in _UNWRAPPING and args and isinstance(args[0], StandIn) and not kwargs.get("subok"):
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        args = (args[0]._as_ndarray(dtype, kwargs.get("copy", function is np.array or None)), *args[1:])
    if _on_constants(function, args, kwargs):
        return function(*args, **kwargs)
    if args and isinstance(args[0], Sequence) and function in joins.CONVERSIONS:
        return joins.converted(function, args[0], *args[1:], **kwargs)
    if _name(function).startswith(("np.", "scipy.")):
        return byte_order.call(function, definition, _name(function), *args, **kwargs)
    return registry.invoke(_name(function), definition, *args, **kwargs)


def _remedy(function: object) -> str:
    if _name(function).startswith("logging."):
        return "; set up logging before the call"
    # Otherwise Python makes the call between two regions, which is as quick as making it outside.
    return "; call it outside the function, and pass in what it gives" * current().choices.is_strict


def _is_numpys(function: object) -> bool:
    return function not in _OWN and (isinstance(function, np.ufunc) or getattr(function, "__module__", "") == "numpy")


def _with_strings(args: tuple[Value, ...], kwargs: dict[str, Value]) -> tuple[tuple[Value, ...], dict[str, Value]]:
    """NumPy needs the characters of a string, such as a dtype's name or the subscripts of `einsum`."""
    return tuple(map(text.fixed, args)), {name: text.fixed(value) for name, value in kwargs.items()}


def _on_constants(function: object, args: tuple[Value, ...], kwargs: dict[str, Value]) -> bool:
    """Whether this is scalar arithmetic that NumPy itself can do now, such as `np.sqrt(2 / np.pi)`."""
    scalar_function = isinstance(function, np.ufunc) or (
        isinstance(function, type) and issubclass(function, np.generic)
    )
    return (
        scalar_function
        and function not in _OWN
        and not kwargs
        and all(isinstance(arg, int | float | str | np.generic) for arg in args)
    )


def _definition(function: object) -> Callable[..., object] | None:
    return _OWN.get(function) or lookup.definition_of(function) or checks.definition_of(function)


def _name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"np.{owner.__name__}.{function.__name__}"
    module = getattr(function, "__module__", None) or getattr(type(owner), "__module__", "builtins")
    module = module.partition("._")[0]  # users know it by its public name
    return f"{module}.{function.__name__}".removeprefix("builtins.").replace("numpy.", "np.", 1)


def is_builtin_type(kind: type) -> bool:
    """Types whose attributes cannot change, and exceptions, which are only ever raised."""
    known = kind in _NATIVE_TYPES or kind in _OWN or kind.__module__ in ("builtins", "numpy", "numbers")
    return known or issubclass(kind, BaseException)


def is_harmless(kind: type) -> bool:
    """Whether Python may call this type on our stand-ins, with the right result and no effect."""
    return kind in _NATIVE_TYPES or kind in _HARMLESS_TYPES or issubclass(kind, np.generic | BaseException)


def provides(value: Value) -> bool:
    """Whether this is a library's function, which we either define or refuse by name, and never look into."""
    if isinstance(value, np.ufunc | types.BuiltinFunctionType):
        return True
    if isinstance(value, types.FunctionType) and (
        value in registry.FUNCTIONS or value in _OWN or checks.definition_of(value)
    ):
        return True
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return callable(value) and hasattr(value, "__name__") and package in ("numpy", "scipy", "random", "logging")


@dataclass(frozen=True)
class Builtin(Callee, StandIn):
    function: Any

    @property
    def _type(self) -> type:  # type: ignore[override]
        return type(self.function)

    def _result(self, results: Results) -> Term:
        return Constant(self.function)

    def _call_lazily(self, /, *args: Value, **kwargs: Value) -> Value:
        if self.function in _NATIVE:
            return self.function(*args, **kwargs)
        return _call_defined(self.function, *args, **kwargs)

    def __getattr__(self, name: str) -> Value:
        if name in _UFUNC_FACTS:
            return getattr(self.function, name)
        if name not in lookup.UFUNC_METHODS or not isinstance(self.function, np.ufunc):
            raise Unsupported(f"`{_name(self.function)}.{name}` is not supported")
        return wrap(getattr(self.function, name))


def wrap(function: object) -> Builtin:
    """One stand-in for each function that we define, so that `f is np.exp` works."""
    return _wrap_once(function) if function in _NATIVE or _definition(function) else Builtin(function)


_wrap_once = cache(Builtin)


@defines(len)
def _length(value: Value, /) -> Value:
    series.prefer_symbolic(value)
    if isinstance(value, series.AnyLength):
        return scalars.python_int(value._length)
    if isinstance(value, strings.Snippet):
        return value._count()
    if value is None or mixed.is_number(value) or (isinstance(value, Array) and not value.ndim):
        raise Raised(TypeError, "len() of unsized object")
    return value._special("__len__") if isinstance(value, Object | Refused) else builtin.length(value)


@defines(next)
def _next(iterator: Iterator[Value], /, *default: Value) -> Value:
    if isinstance(iterator, Object | Refused):
        raise Unsupported("`next` is called on an iterator that was made outside compiled code; index a list instead")
    try:
        return next(iterator, *default)
    except StopIteration:
        raise stop_iteration.exhausted() from None


@defines(partial)
def _partial(function: object, /, *args: Value, **kwargs: Value) -> Value:
    return partial(call, function, *args, **kwargs)


def _on_entry(function: Callable[..., Scalar], /, *args: Scalar) -> Value:
    """The result is an input like any other number, so a new value needs no new variant."""
    are_numbers = all(scalars.kind_of(arg) or isinstance(arg, Array | np.generic) for arg in args)
    entry = scalars.evaluate_on_entry(function, *args) if are_numbers and is_symbolic(args) else None
    if entry is None:
        return special_math.compute(function, *args)
    return admission().number(entry.value, entry.term, function.__name__)


for _function in special_math.ON_ENTRY:
    defines(_function)(partial(_on_entry, _function))


defines(format, deferred=True)(text.with_spec)
defines(repr)(partial(text.converted, repr))
defines(ascii)(partial(text.converted, ascii))
for _formatter in (
    *(bin, oct, hex),
    np.array2string,
    np.array_str,
    np.array_repr,
    np.format_float_positional,
    np.format_float_scientific,
):
    defines(_formatter)(partial(text.formatted, _formatter))
for _kind in (np.datetime64, np.timedelta64):
    defines(_kind)(partial(times.scalar, _kind))
defines(ord)(strings.code_of)
defines(chr)(strings.character_of)
defines(range)(sequences.make_range)
defines(itertools.product)(sequences.product)
defines(np.ndindex)(sequences.ndindex)
defines(np.ndenumerate)(sequences.ndenumerate)
defines(enumerate)(sequences.enumerated)
defines(itertools.islice)(sequences.sliced)
defines(zip)(sequences.zipped)
defines(reversed)(sequences.backwards)
