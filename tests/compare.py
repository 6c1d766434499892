"""Holds a jitted function to what plain NumPy does."""

import copy
import ctypes
import itertools
import linecache
import types
import warnings

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

import polyjit


def assert_same(got, want, rtol=None, where="result"):
    """The same types, dtypes, shapes and values. Without `rtol`, even the signs of zeros agree."""
    assert type(got) is type(want), f"{where} is a {type(got).__name__}, not a {type(want).__name__}"
    if isinstance(want, np.ndarray | np.generic | float | complex):
        _assert_same_numbers(np.asarray(got), np.asarray(want), rtol, where)
    elif (parts := _parts(want)) is not None:
        assert list(_parts(got)) == list(parts), f"{where} has other items"
        for key, part in _parts(got).items():
            assert_same(part, parts[key], rtol, f"{where}[{key!r}]")
    else:
        assert got == want, f"{where} is {got!r}, not {want!r}"


def _assert_same_numbers(got, want, rtol, where):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (
        f"{where} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    )
    if want.dtype.kind in "fc" and rtol is not None:
        np.testing.assert_allclose(got, want, rtol=rtol, atol=0, err_msg=where)
        return
    if want.dtype.kind == "c":
        got, want = np.stack([got.real, got.imag]), np.stack([want.real, want.imag])
    np.testing.assert_array_equal(got, want, err_msg=where)
    if want.dtype.kind == "f":
        flipped = (np.signbit(got) != np.signbit(want)) & (want == 0)
        assert not flipped.any(), f"{where} has zeros of the wrong sign at {np.argwhere(flipped).tolist()}"


def _parts(value):
    """The items of a container or the attributes of an object, and None for anything else."""
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    opaque = isinstance(value, type | types.FunctionType | types.ModuleType | np.ufunc)
    return None if opaque or type(value).__module__ == "numpy" else getattr(value, "__dict__", None)


def _arrays(value):
    if isinstance(value, np.ndarray):
        return [value]
    return [array for part in (_parts(value) or {}).values() for array in _arrays(part)]


def _owner(array):
    owner = base = array
    while (base := getattr(base, "base", None)) is not None:
        owner = base if isinstance(base, np.ndarray) else owner
    return owner


def _clone(args):
    """A deep copy with the same strides, alignment, flags and overlaps, and the bytes behind it."""
    memo, blocks = {}, {}
    for array in _arrays(args):
        if type(array) is not np.ndarray or array.dtype.hasobject:
            continue
        low, high = byte_bounds(_owner(array))
        if low not in blocks:
            padded = np.zeros(high - low + 64, np.uint8)
            blocks[low] = padded[(low - padded.ctypes.data) % 64 :][: high - low]
            ctypes.memmove(blocks[low].ctypes.data, low, high - low)
        if array.size:
            twin = np.ndarray(array.shape, array.dtype, blocks[low], array.ctypes.data - low, array.strides)
        else:
            twin = array.copy()
        twin.flags.writeable = array.flags.writeable
        memo[id(array)] = twin
    return copy.deepcopy(args, memo), list(blocks.values())


def _outcome(function, args):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            return function(*args), None
        except polyjit.CompileError:
            raise
        except Exception as error:
            return None, error


def _sharing(result, args):
    """Which results are writeable, and which share memory with an argument or with each other."""
    results, arguments = list(enumerate(_arrays(result))), list(enumerate(_arrays(args)))
    return {
        "read-only": [k for k, array in results if not array.flags.writeable],
        "with an argument": [(j, k) for j, a in results for k, b in arguments if np.shares_memory(a, b)],
        "with a result": [(j, k) for (j, a), (k, b) in itertools.combinations(results, 2) if np.shares_memory(a, b)],
    }


def check(function, *calls, opt=2, rtol=None):
    """Compare each call, a tuple of arguments, on one strictly jitted function, and return that."""
    assert calls, "nothing to compare"
    jitted = polyjit.jit(function, strict=True, opt=opt)
    for number, call in enumerate(calls):
        assert isinstance(call, tuple), "a call is a tuple of arguments"
        _compare(function, jitted, call, rtol, f"call {number}")
    return jitted


def variants(function, *calls, **options):
    """How many it takes to get these calls right."""
    return check(function, *calls, opt=1, **options).cache_info().variants


def _compare(function, jitted, call, rtol, where):
    (plain_args, plain_memory), (args, memory) = _clone(call), _clone(call)
    (want, want_error), (got, got_error) = _outcome(function, plain_args), _outcome(jitted, args)
    if got_error is not None and want_error is None:
        raise got_error
    assert type(got_error) is type(want_error), f"{where} raised {got_error!r}, not {want_error!r}"
    if want_error is not None:
        return  # the writes before an error from data may be partly done
    assert_same(got, want, rtol, f"{where}: result")
    assert_same(args, plain_args, rtol, f"{where}: arguments")
    sharing, plain_sharing = _sharing(got, args), _sharing(want, plain_args)
    assert sharing == plain_sharing, f"{where}: memory is shared as {sharing}, not {plain_sharing}"
    # What lies between the elements of a view must be untouched as well.
    for array in _arrays((args, plain_args)):
        if type(array) is np.ndarray and array.dtype.kind in "biufc":
            array.flags.writeable = True
            array[...] = 0
    assert_same(memory, plain_memory, None, f"{where}: the memory around the arguments")


def _together(functions, arguments):
    return [function(*args) for function, args in zip(functions, arguments, strict=True)]


def _line(function):
    code = function.__code__
    return f"line {code.co_firstlineno}: {linecache.getline(code.co_filename, code.co_firstlineno).strip()}"


def check_all(functions, *calls, opt=2, rtol=None, writes=False):
    """Compare many small functions for the price of one compile. If they write, each gets its own arguments.

    Where NumPy raises, that function is compared alone. Each must have a call in which NumPy does not.
    """
    jitted, faults, compared = polyjit.jit(_together, strict=True, opt=opt), [], set()
    for number, call in enumerate(calls):
        valid = [function for function in functions if _outcome(function, _clone(call)[0])[1] is None]
        alone, shared_fault = [function for function in functions if function not in valid], None
        compared.update(valid)
        arguments = [_clone(call)[0] if writes else call for _ in valid]
        try:
            _compare(_together, jitted, (valid, arguments), rtol, "together")
        except Exception as error:
            alone, shared_fault = functions, error
        found = [fault for function in alone if (fault := _fault(function, call, opt, rtol))]
        if shared_fault and not found:
            raise shared_fault
        faults += [f"call {number}, {fault}" for fault in found]
    faults += [
        f"{_line(function)}\n    NumPy raises in every call" for function in functions if function not in compared
    ]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
    return jitted


def _fault(function, call, opt, rtol):
    try:
        check(function, call, opt=opt, rtol=rtol)
    except Exception as error:
        return f"{_line(function)}\n    {type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return None


def check_errors(functions, *args):
    """NumPy raises for each function, and so does its jitted form, with the same class."""
    faults = [f"{_line(f)}\n    NumPy accepts this" for f in functions if _outcome(f, _clone(args)[0])[1] is None]
    faults += [fault for function in functions if (fault := _fault(function, args, 1, None))]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


def sample(shape, dtype=np.float64, seed=0, low=-9, high=9):
    """Small whole numbers, or quarters for floats, so that sums and products are exact in any order."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        return (sample(shape, float, seed, low, high) + 1j * sample(shape, float, seed + 99, low, high)).astype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.integers(4 * low, 4 * high, shape, endpoint=True) / 4, dtype)
    low, high = (0, 1) if dtype.kind == "b" else (max(low, 0), high) if dtype.kind == "u" else (low, high)
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)
