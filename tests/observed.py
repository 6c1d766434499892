"""Holds a jitted function to all that can be seen of the plain one: output, log records, warnings and exceptions."""

import contextlib
import copy
import io
import logging
import warnings

import numpy as np
from compare import assert_same

import polyjit

LOG = logging.getLogger("observed")


class _Handler(logging.Handler):
    def emit(self, record):
        print("log", record.levelname, record.filename, record.lineno, record.funcName, record.getMessage())


def _show_warning(message, category, filename, lineno, file=None, line=None):
    print("warning", category.__name__, filename, lineno, message)


def described(error):
    """Its class, arguments and attributes, and those of the exceptions behind it."""
    if error is None:
        return None
    behind = described(error.__cause__), error.__suppress_context__, described(error.__context__)
    return type(error), repr(error.args), repr(vars(error)), *behind


def observe(function, args, level=logging.INFO):
    """The result, the exception, and one text with everything that was written, in order."""
    result = error = None
    handler = _Handler()
    LOG.addHandler(handler)
    LOG.setLevel(level)
    with contextlib.redirect_stdout(io.StringIO()) as out, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", polyjit.FallbackWarning)
        warnings.showwarning, filters = _show_warning, list(warnings.filters)
        try:
            result = function(*args)
        except polyjit.CompileError:
            raise
        except (Exception, SystemExit) as raised:
            error = raised
        finally:
            LOG.removeHandler(handler)
        print(np.geterr(), warnings.filters == filters)
    return result, error, out.getvalue()


def check_effects(function, *calls, level=logging.INFO, rtol=None, opt=2):
    """Compare each call on one strictly jitted function, and return that."""
    jitted = polyjit.jit(function, strict=True, opt=opt)
    for call in calls:
        seen = [observe(each, copy.deepcopy(call), level) for each in (function, jitted)]
        (want, want_error, want_text), (got, got_error, got_text) = seen
        assert type(got_error) is type(want_error), f"raised {got_error!r}, not {want_error!r}"
        if not isinstance(want_error, IndexError):  # an error from data has a message of ours
            assert described(got_error) == described(want_error)
        assert got_text == want_text
        assert_same(got, want, rtol)
    assert jitted.cache_info().variants, "every call raised before anything was compiled"
    return jitted
