"""`print`, text streams, `logging`, `warnings.warn` and the clocks, as effects."""

from __future__ import annotations

import io
import itertools
import logging
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.flow import performing, text
from polyjit.capture.flow.computed import Opaque
from polyjit.capture.flow.deferred import Callee, Unusable, resolve
from polyjit.capture.flow.frames import Stack
from polyjit.capture.state import current
from polyjit.capture.syntax import library
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.containers import as_iterable
from polyjit.capture.values.foreign import Object, Outsider
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import FLOAT64, INT64
from polyjit.ir.interface import Apply, Constant, Source
from polyjit.ir.origin import Kept
from polyjit.ir.sizes import size
from polyjit.ops.core import scalars
from polyjit.ops.core.tracer import is_ours, tracer

_WRITE_ERRORS = (OSError, UnicodeError)
_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "critical": logging.CRITICAL,
    "fatal": logging.CRITICAL,
}
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")


def is_stream(value: object) -> bool:
    return isinstance(value, io.TextIOBase) or (value is not None and (value is sys.stdout or value is sys.stderr))


class Stream(Opaque):
    """A text stream of the caller's. One variant serves any, as tests and notebooks replace `sys.stdout`."""

    def __init__(self, value: object, source: Source | Constant) -> None:
        self._source, self._label, self._class = source, source.label, type(value)
        tracer().guard("is", Apply(is_stream, (source,)), True)

    @property
    def _type(self) -> type:  # type: ignore[override]
        tracer().guard("type", self._source, self._class)
        return self._class

    def __getattr__(self, name: str) -> Value:
        if name not in ("write", "writelines", "flush"):
            raise Unsupported(f"`{self._label}.{name}` is not supported; a stream can be written to and flushed")
        return _StreamMethod(self, name)


class _StreamMethod(Callee):
    def __init__(self, stream: Stream, name: str) -> None:
        self._stream, self._name = stream, name

    def _call_lazily(self, /, *args: Value, **kwargs: Value) -> Value:
        name = self._name
        if kwargs:
            raise TypeError(f"{name}() takes no keyword arguments")
        if name == "writelines":
            args = tuple(list(as_iterable(lines)) for lines in args)
        performing.call(
            name, lambda stream, *args: getattr(stream, name)(*args), (self._stream, *args), {}, _WRITE_ERRORS
        )
        return Unusable("the count that `write` returns is used; drop it") if name == "write" else None


@library.defines(print, deferred=True)
def _print(*values: Value, sep: Value = None, end: Value = None, file: Value = None, flush: Value = False) -> None:
    if file is not None and not isinstance(file, Stream):
        raise Unsupported("`print` writes to something that is not a text file; derive its class from `io.TextIOBase`")
    options = {"sep": sep, "end": end, "file": file, "flush": flush}
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    performing.call("print", print, list(map(_as_text, values)), given, _WRITE_ERRORS)


def _as_text(value: Value) -> Value:
    """An object's own `__str__` is interpreted, so that it sees the object as it is at this point."""
    return text.converted(str, value) if isinstance(value, Object) else value


@library.defines(logging.getLogger)
def _get_logger(name: str | text.Text | None = None) -> Outsider:
    logger = logging.getLogger(
        None if name is None else text.fixed(name)
    )  # the same one for as long as the process lives
    stand_in = admission().admit(logger, admission().root(logger, f"the logger {logger.name}"))
    assert isinstance(stand_in, Outsider)
    return stand_in


def _is_enabled(logger: Value, level: Value) -> bool:
    """A guard decides it, so a message that is off leaves no code, and neither do the values in it."""
    if not isinstance(logger, Outsider):
        raise Unsupported("a logger is created; use `logging.getLogger`")
    level = scalars.fixed(level)
    is_on = bool(logger._value.isEnabledFor(level))
    _guard_once(logger, level, Apply(logger._type.isEnabledFor, (logger._source, Constant(level))), is_on)  # type: ignore[attr-defined]
    return is_on


def _guard_once(logger: Outsider, key: object, question: Apply, answer: bool) -> None:
    if (logger._source, key) not in current().asked:
        current().asked.add((logger._source, key))
        tracer().guard("equals", question, answer)


def _log(method: Callable[..., None], logger: Value, level: Value, /, *args: Value, **options: Value) -> None:
    if _is_enabled(logger, level):
        _report(method, (logger, level, *_message(*args)), options)


def _log_to_root(level: Value, /, *args: Value, **options: Value) -> None:
    """The functions of the module give the root logger a handler if it has none, even for a level that is off."""
    root = _get_logger()
    if not _is_enabled(root, level):
        has_handler = logging.root.hasHandlers()
        _guard_once(root, "handlers", Apply(logging.root.hasHandlers, ()), has_handler)
        if has_handler:
            return
    _report(logging.log, (level, *_message(*args)), options)


def _message(*parts: Value) -> tuple[Value, ...]:
    """A message and its arguments. An object that has its own `__str__` is formatted now, as it may change later."""
    if not parts or text.has_own_text(parts[0]):
        return (*map(_as_text, parts[:1]), *parts[1:])
    return parts[0], *text.for_template(parts[0], parts[1:])


def _report(function: Callable[..., None], args: tuple[Value, ...], options: dict[str, Value]) -> None:
    if resolve(options.get("exc_info")) not in (None, False):
        raise Unsupported(
            "`exc_info` is given to a logger, and compiled code handles no exception; "
            "log the exception where the function is called"
        )
    _call_from_user("logging", function, args, options, ())


def _call_from_user(
    name: str,
    function: Callable[..., None],
    args: tuple[Value, ...],
    options: dict[str, Value],
    raises: performing.Errors,
) -> None:
    """For a function that takes a `stacklevel`, which may lead past the jitted function to its caller."""
    stack = Stack()

    def action(kept: Kept, args: tuple[object, ...], options: dict[str, Any]) -> None:
        if options.get("stacklevel", 1) > len(stack):
            files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
            options["stacklevel"] += 1 + sum(1 for _ in itertools.takewhile(is_ours, files))  # and `Stack.call`
        stack.call(function, *args, **options)

    performing.perform(name, action, (args, options), raises=raises)


def _at_level(log: Callable[..., None], level: int) -> Callable[..., None]:
    return lambda logger, /, *args, **options: _log(log, logger, level, *args, **options)


for _class in (logging.Logger, logging.LoggerAdapter):
    library.defines(_class.isEnabledFor)(_is_enabled)
    library.defines(_class.log, deferred=True)(partial(_log, _class.log))
    for _name in _LEVELS.keys() & vars(_class).keys():
        library.defines(getattr(_class, _name), deferred=True)(_at_level(_class.log, _LEVELS[_name]))
library.defines(logging.log, deferred=True)(_log_to_root)
for _name, _level in _LEVELS.items():
    library.defines(getattr(logging, _name), deferred=True)(partial(_log_to_root, _level))


@library.defines(warnings.warn)
def _warn(message: Value, category: Value = None, stacklevel: Value = 1, source: Value = None) -> None:
    _call_from_user("warnings.warn", warnings.warn, (message, category), {"stacklevel": stacklevel}, (Warning,))


def _clock(function: Callable[[], float]) -> Value:
    dtype = INT64 if function.__name__.endswith("_ns") else FLOAT64
    now = performing.perform(
        f"time.{function.__name__}", lambda kept: function(), dtype=dtype, raises=(), is_private=True
    )
    return scalars.from_array(now)


for _name in (*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS)):
    library.defines(getattr(time, _name))(partial(_clock, getattr(time, _name)))


@library.defines(time.sleep)
def _sleep(seconds: Value, /) -> None:
    performing.call("time.sleep", time.sleep, (seconds,), {}, (ValueError, TypeError, OverflowError, KeyboardInterrupt))


def _date(function: Callable[..., str], *formats: str | text.Text) -> Value:
    """The time of day as text, which compiled code holds as its UTF-8 bytes."""
    if len(formats) > (function is time.strftime):
        raise Unsupported(
            f"`time.{function.__name__}` is supported only for the present time; "
            "format other times outside the function"
        )
    pattern = [text.fixed(part) for part in formats]
    room = 128 * max(map(len, pattern), default=1)  # far more than any directive gives for each of its characters

    def read(kept: Kept) -> np.ndarray:
        return np.frombuffer(function(*pattern).encode(errors="surrogatepass").ljust(room, b"\xff"), np.uint8)

    codes = performing.perform(f"time.{function.__name__}", read, dtype=np.dtype(np.uint8), shape=(size(room),))
    return text.formatted(_decoded, codes)


def _decoded(codes: np.ndarray) -> str:
    return codes.tobytes().rstrip(b"\xff").decode(errors="surrogatepass")


for _function in (time.strftime, time.ctime, time.asctime):
    library.defines(_function)(partial(_date, _function))
