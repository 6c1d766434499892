"""Holds a function that cannot compile whole to the plain one, and reads its regions as text."""

import contextvars
import copy
import linecache
import warnings

from compare import assert_same
from observed import described, observe

import polyjit

# `opaque(f, *args)` calls anything, in a way that capture can never follow.
opaque = contextvars.Context().run


def check_parts(function, *calls, rtol=None):
    """Compare results, arguments, output and exceptions of each call on one jitted function, and return that."""
    jitted = polyjit.jit(function, opt=1)
    for call in calls:
        plain_args, args = copy.deepcopy(call), copy.deepcopy(call)
        (want, want_error, want_text), (got, got_error, got_text) = observe(function, plain_args), observe(jitted, args)
        assert type(got_error) is type(want_error), f"raised {got_error!r}, not {want_error!r}"
        if not isinstance(want_error, IndexError | ZeroDivisionError):  # an error from data has a message of ours
            assert described(got_error) == described(want_error)
        assert got_text == want_text
        assert_same([got, args], [want, plain_args], rtol)
    assert not [region.reason for region in jitted.regions() if "bug in polyjit" in (region.reason or "")]
    return jitted


def texts(region):
    return [linecache.getline(*line).strip() for line in region.lines]


def compiled(jitted):
    """The text of the lines in compiled regions."""
    return {text for region in jitted.regions() if region.program for text in texts(region)}


def region_of(jitted, start):
    """The smallest of those with a line that starts so."""
    found = [region for region in jitted.regions() if any(text.startswith(start) for text in texts(region))]
    return min(found, key=lambda region: len(region.lines))


def warned(jitted, *args):
    """The line and the message of each warning in a call."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        jitted(*args)
    return [(linecache.getline(w.filename, w.lineno).strip(), str(w.message)) for w in caught]
