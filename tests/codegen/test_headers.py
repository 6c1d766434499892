"""The C helper headers, compiled on their own and compared with NumPy."""

import functools
import itertools
import math
import mmap
import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

import cffi
import numpy as np
import pytest
from math_accuracy import ulp_errors

from polyjit.codegen.entry import OBJECT_LAYOUT
from polyjit.runtime import compiler, toolchain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INCLUDE = Path(__file__).parents[2] / "polyjit" / "codegen" / "include"
CC = [*shlex.split(os.environ.get("POLYJIT_CC", "cc")), f"-I{INCLUDE}", "-std=gnu11"]
FLAGS = shlex.split(
    "-O2 -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math"
    " -Wall -Wextra -Werror -Wno-unused-parameter -shared -fPIC"
)
DTYPES = {f"{d.kind}{8 * d.itemsize}": d for d in map(np.dtype, "fdbhiqBHIQ")}
FLOATS = ["f32", "f64"]
INTEGERS = [element for element in DTYPES if element not in FLOATS]

INTEGER_OPS = shlex.split("abs max min floor_divide remainder fmod power left_shift right_shift gcd")
EXACT_OPS = shlex.split("abs sqrt floor ceil trunc rint copysign floor_divide remainder fmod nextafter")
INLINE_OPS = ["exp", "log", "tanh", "sin", "cos"]
LIBRARY_OPS = shlex.split(
    "power exp2 expm1 log2 log10 log1p tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh"
    " arctan2 hypot cbrt erf erfc"
)
STRIDES = [-3, -1, 1, 2, 3, 4, 5]
UFUNCS = {
    "max": np.maximum,
    "min": np.minimum,
    "erf": np.frompyfunc(math.erf, 1, 1),
    "erfc": np.frompyfunc(math.erfc, 1, 1),
}

ffi = cffi.FFI()
ffi.cdef("int mprotect(void *, size_t, int);")


def ufunc(op):
    return UFUNCS.get(op) or getattr(np, op)


def c_type(element):
    return {"f32": "float", "f64": "double"}.get(element, f"{DTYPES[element].name}_t")


def preprocess(source, *flags):
    command = [*CC, *flags, "-E", "-xc", "-"]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=True).stdout


@functools.cache
def machine(name):
    """The vector size and flags for this machine, or for the oldest of its family without libmvec."""
    if name == "baseline":
        return 16, []
    macros = preprocess("", "-march=native", "-dM")
    flags = ["-march=native"]
    libc, version = platform.libc_ver()
    if libc == "glibc" and platform.machine() == "x86_64":
        flags += [f"-DPJ_LIBMVEC={version.split('.')[1]}", "-lmvec"]
    return 64 if "__AVX512F__" in macros else 32 if "__AVX2__" in macros else 16, flags


class Library:
    """Functions `name(out, a, b, n)` compiled from their bodies, with every type of one lane count."""

    def __init__(self, target, widest):
        self.size, self.flags = machine(target)
        self.lanes = min(self.size // widest, 32)
        self.elements = [element for element in DTYPES if DTYPES[element].itemsize <= widest]
        self.source = "".join(f"#define PJ_USE_{element}x{self.lanes}\n" for element in self.elements)
        self.source += '#include "pj_vector.h"\n'
        self.ffi = cffi.FFI()

    def define(self, name, element, body, result=None):
        """In the body, `@` stands for the vector type."""
        out, operand = c_type(result or element), c_type(element)
        self.source += f"void {name}_{element}({out} *out, {operand} *a, {operand} *b, int64_t n) {{\n"
        self.source += body.replace("@", f"{element}x{self.lanes}") + "\n}\n"
        self.ffi.cdef(f"void {name}_{element}(void *, void *, void *, int64_t);")

    def define_map(self, name, element, expression, result=None):
        store = f"pj_store_{result or element}x{self.lanes}(out + i, {expression})"
        expanded = store.replace("$a", "pj_load_@(a + i)").replace("$b", "pj_load_@(b + i)")
        self.define(name, element, f"for (int64_t i = 0; i < n; i += {self.lanes}) {expanded};", result)

    def compile(self):
        with tempfile.TemporaryDirectory() as directory:
            path = f"{directory}/library.so"
            command = [*CC, *FLAGS, f"-DPJ_VECTOR_BYTES={self.size}", "-xc", "-", "-o", path]
            subprocess.run([*command, *self.flags, "-lm"], input=self.source, text=True, check=True)
            self.handle = self.ffi.dlopen(path)

    def call(self, name, element, out, a, b=None, n=0):
        pointers = [self.ffi.cast("void *", x.ctypes.data) for x in (out, a, a if b is None else b)]
        getattr(self.handle, f"{name}_{element}")(*pointers, n)
        return out

    def map(self, name, element, *operands, result=None):
        n = len(operands[0])
        padded = [np.pad(x, (0, -n % self.lanes)) for x in operands]
        out = np.empty(len(padded[0]), DTYPES[result or element])
        return self.call(name, element, out, *padded, n=len(out))[:n]


def folds(element):
    bitwise = ["bitwise_and", "bitwise_or", "bitwise_xor"] if element in INTEGERS else []
    return ["add", "multiply", "max", "min", *bitwise]


def define_arithmetic(library, element, scalars):
    is_float = element in FLOATS
    for op in [*EXACT_OPS, "max", "min", *INLINE_OPS, *LIBRARY_OPS] if is_float else INTEGER_OPS:
        names = "ab"[: ufunc(op).nin]
        library.define_map(op, element, f"pj_{op}_@({', '.join(f'${x}' for x in names)})")
        if scalars:
            call = f"pj_{op}{'' if is_float else '_' + element}({', '.join(f'{x}[i]' for x in names)})"
            library.define(f"scalar_{op}", element, f"for (int64_t i = 0; i < n; i++) out[i] = {call};")
    for op in folds(element):
        library.define(f"fold_{op}", element, f"*out = pj_fold_{op}_@(pj_load_@(a));")
    for result in library.elements:
        convert = f"PJ_CONVERT({result}x{library.lanes}, @, $a)"
        library.define_map(f"to_{result}", element, convert, result)
    if is_float:
        library.define_map("fma", element, "pj_fma_@($a, $a, $b)")
    else:
        library.define_map("iota", element, "pj_iota_@()")
        for op in ("left_shift", "right_shift"):
            library.define_map(f"{op}_by", element, f"pj_{op}_by_@($a, *b)")
        for op in ("floor_divide", "remainder"):
            for name, divisor in (("any", "*b"), ("7", "7"), ("8", "8")):
                library.define_map(f"{op}_by_{name}", element, f"pj_{op}_by_@($a, {divisor})")


def define_movement(library, element):
    mask = f"i{element[1:]}x{library.lanes}"
    library.define_map("where", element, f"pj_where_@(({mask})($a < $b), $a, $b)")
    library.define_map("splat", element, "pj_splat_@(*a)")
    bodies = {
        "keep_first": "pj_store_@(out, pj_keep_first_@(pj_load_@(a), n, 99));",
        "load_first": "pj_store_@(out, pj_load_first_@(a, n));",
        "store_first": "pj_store_first_@(out, pj_load_@(a), n);",
        "load_strided": "pj_store_@(out, pj_load_strided_@(a, *(int64_t *)b, n));",
        "store_strided": "pj_store_strided_@(out, *(int64_t *)b, pj_load_@(a), n);",
    }
    for name in ["load_strided", "store_strided"]:
        cases = (bodies[name].replace("*(int64_t *)b", str(stride)) for stride in STRIDES)
        body = "".join(f"if (*(int64_t *)b == {s}) {{ {c} }}\n" for s, c in zip(STRIDES, cases, strict=True))
        bodies[f"constant_{name}"] = f"n = {library.lanes};\n{body}"
    for name, body in bodies.items():
        library.define(name, element, body)


@functools.cache
def build(target, widest):
    library = Library(target, widest)
    for element in library.elements:
        define_arithmetic(library, element, scalars=widest == 8)
        define_movement(library, element)
    if widest >= 4:
        library.define("accumulate", "f32", "pj_accumulate_@(out, pj_load_@(a), n);", "f64")
    library.compile()
    return library


@pytest.fixture(params=["native", "baseline"])
def target(request):
    return request.param


def libraries(target, element):
    widths = (1, 2, 4, 8) if target == "native" else (4, 8)  # packed types have no code of their own for a target
    return [build(target, widest) for widest in widths if DTYPES[element].itemsize <= widest]


def results(target, op, element, operands):
    """What the scalar helper gives, then each vector type of the element."""
    yield build(target, 8).map(f"scalar_{op}", element, *operands)
    for library in libraries(target, element):
        yield library.map(op, element, *operands)


def edge_values(element):
    dtype = DTYPES[element]
    if element in INTEGERS:
        info = np.iinfo(dtype)
        small = [0, 1, 2, 3, 7, 8, 9, 15, 16, 31, 32, 33, 63, 64, 65, info.max - 1, info.max]
        values = np.array([*small, info.min], dtype)
    else:
        info = np.finfo(dtype)
        extremes = [info.smallest_subnormal, info.tiny, info.max, 1 / info.eps, np.inf, np.nan]
        values = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, *extremes], dtype)
    return np.concatenate([values, -values])


def random_values(element, rng, n=5000):
    dtype = DTYPES[element]
    any_bits = np.frombuffer(rng.bytes(n * dtype.itemsize), dtype)
    if element in INTEGERS:
        return np.concatenate([any_bits, rng.integers(-70, 70, n).astype(dtype)])
    ranges = [rng.uniform(-limit, limit, n) for limit in (1, 4, 110, 760, 1e5)]
    near_zeros_of_sine = np.arange(n) * (np.pi / 2)
    any_bits = np.where(np.isnan(any_bits), np.nan, any_bits)  # no signalling NaNs
    return np.concatenate([any_bits, *ranges, near_zeros_of_sine]).astype(dtype)


def samples(element, arity):
    rng = np.random.default_rng(0)
    edges = np.meshgrid(*[edge_values(element)] * arity)
    return [np.concatenate([x.ravel(), rng.permutation(random_values(element, rng))]) for x in edges]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@functools.cache
def reference(op, element):
    operands = samples(element, ufunc(op).nin)
    wide = np.float64 if element == "f32" else np.longdouble
    return operands, ufunc(op)(*[x.astype(wide) for x in operands]).astype(np.longdouble)


def guarded(dtype, n, at_end):
    """An array of n elements that starts or ends at an unreadable page."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for offset in (0, 2 * page):
        assert ffi.dlopen(None).mprotect(ffi.cast("void *", memory.ctypes.data + offset), page, 0) == 0
    usable = memory[page : 2 * page].view(dtype)
    array = usable[-n:] if at_end else usable[:n]
    array[:] = np.arange(1, n + 1)
    return array


@pytest.mark.parametrize("element", INTEGERS)
def test_integer_operations_are_exact(target, element):
    for op in INTEGER_OPS:
        operands = samples(element, ufunc(op).nin)
        if op == "power":
            list(results(target, op, element, operands))  # NumPy refuses negative powers; these only end
            operands[1] = np.maximum(operands[1], 0)
        for actual in results(target, op, element, operands):
            np.testing.assert_array_equal(actual, ufunc(op)(*operands), err_msg=op)
    (x,) = samples(element, 1)
    for library in libraries(target, element):
        assert library.map("iota", element, x)[: library.lanes].tolist() == list(range(library.lanes))
        for op, amount in itertools.product(("left_shift", "right_shift"), edge_values(element)):
            assert_same(library.map(f"{op}_by", element, x, np.full_like(x, amount)), ufunc(op)(x, amount))


@pytest.mark.parametrize("element", INTEGERS)
@pytest.mark.parametrize("op", ["floor_divide", "remainder"])
def test_division_is_exact_by_one_divisor_and_beside_each_multiple(target, op, element):
    rng, dtype = np.random.default_rng(0), DTYPES[element]
    (x,) = samples(element, 1)
    of_every_length = random_values(element, rng)[:4096] >> np.repeat(np.arange(64) % (8 * dtype.itemsize), 64).astype(
        dtype
    )
    below = np.minimum(of_every_length, rng.permutation(of_every_length.reshape(64, 64)).ravel()) | 1
    multiples = [of_every_length // below * below + step for step in np.array([-1, 0, 1]).astype(dtype)]
    for library in libraries(target, element):
        for a in multiples:
            assert_same(library.map(op, element, a, below), ufunc(op)(a, below))
        for divisor in (7, 8):
            assert_same(library.map(f"{op}_by_{divisor}", element, x), ufunc(op)(x, divisor))
        for divisor in (*edge_values(element), *of_every_length[::64]):
            a = np.concatenate([x, x // divisor * divisor, x // divisor * divisor - 1])
            assert_same(library.map(f"{op}_by_any", element, a, np.full_like(a, divisor)), ufunc(op)(a, divisor))


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("op", EXACT_OPS)
def test_float_operations_are_exact(target, op, element):
    operands = samples(element, ufunc(op).nin)
    for actual in results(target, op, element, operands):
        assert_same(actual, ufunc(op)(*operands))


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("op", ["max", "min"])
def test_max_and_min_propagate_nan(target, op, element):
    operands = samples(element, 2)
    for actual in results(target, op, element, operands):
        np.testing.assert_array_equal(actual, ufunc(op)(*operands))


@pytest.mark.parametrize("element", FLOATS)
def test_fma_rounds_once_where_the_hardware_can(target, element):
    step = np.finfo(DTYPES[element]).eps
    a, b = np.array([1 + step]), np.array([-1 - 2 * step])
    fused = "PJ_HAS_FMA 1" in preprocess('#include "pj_scalar.h"', "-dM", *machine(target)[1][:1])
    for library in libraries(target, element):
        assert library.map("fma", element, a, b)[0] == (step * step if fused else 0)


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("op", INLINE_OPS + LIBRARY_OPS)
def test_math_is_accurate(target, op, element):
    operands, exact = reference(op, element)
    for actual in results(target, op, element, operands):
        errors = ulp_errors(actual, exact)
        assert errors.max() <= (3 if op in INLINE_OPS else 4), [x[errors.argmax()] for x in operands]


@pytest.mark.parametrize("element", FLOATS)
def test_math_ignores_neighbouring_lanes(target, element):
    for op, library in itertools.product(INLINE_OPS + LIBRARY_OPS, libraries(target, element)):
        operands, _ = reference(op, element)
        order = np.argsort(operands[0])
        in_order = library.map(op, element, *[x[order] for x in operands])
        np.testing.assert_array_equal(in_order, library.map(op, element, *operands)[order], err_msg=op)


@pytest.mark.parametrize("element", FLOATS)
def test_math_hits_the_values_that_programs_compare_with(target, element):
    cases = [("exp", 0, 1), ("exp", -np.inf, 0), ("log", 1, 0), ("cos", 0, 1), ("sin", np.pi / 2, 1)]
    cases += [("tanh", 30, 1), ("cosh", 0, 1)]
    k = np.arange(-10, 11) if element == "f32" else np.arange(-22, 23)
    cases += [("log10", [float(f"1e{power}") for power in k], k), ("cbrt", (11 * k) ** 3, 11 * k)]
    cases += [("log2", 2.0**k, k), ("exp2", k, 2.0**k)]
    for op, x, expected in cases:
        for actual in results(target, op, element, [np.array(x, DTYPES[element], ndmin=1)]):
            np.testing.assert_array_equal(actual, expected, op)


@pytest.mark.parametrize("element", FLOATS)
def test_a_power_that_fits_the_mantissa_is_exact(target, element):
    dtype = DTYPES[element]
    pairs = [(x, y) for x in range(-40, 41) for y in range(54) if abs(x**y) < 2 ** np.finfo(dtype).nmant]
    cases = [(x, y, x**y) for x, y in pairs] + [(x * x, 1.5, x**3) for x in range(200)]
    cases += [(2, y, 2.0**y) for y in range(np.finfo(dtype).minexp - 5, np.finfo(dtype).maxexp)]
    x, y, expected = np.array(cases, dtype).T
    for actual in results(target, "power", element, [x, y]):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("element", FLOATS)
def test_a_power_is_accurate_up_to_overflow(target, element):
    """There the exponent magnifies the error of the logarithm most, and more so for a base near 1."""
    rng, dtype = np.random.default_rng(0), DTYPES[element]
    x = np.exp(rng.normal(size=20_000) * 2.0 ** rng.integers(-9, 3, 20_000)).astype(dtype)
    y = (rng.uniform(-1.06, 1.01, len(x)) * np.log(np.finfo(dtype).max) / np.log(x)).astype(dtype)
    exact = x.astype(np.longdouble) ** y.astype(np.longdouble)
    for actual in results(target, "power", element, [x, y]):
        assert ulp_errors(actual, exact).max() <= 3


@pytest.mark.parametrize("element", DTYPES)
def test_conversions(target, element):
    (values,) = samples(element, 1)
    for library in libraries(target, element):
        for result in library.elements:
            x = values
            if element in FLOATS and result in INTEGERS:
                info = np.iinfo(DTYPES[result])
                x = x[(x > info.min - 1) & (x < info.max)]
            assert_same(library.map(f"to_{result}", element, x, result=result), x.astype(DTYPES[result]))


@pytest.mark.parametrize("element", DTYPES)
def test_folds(target, element):
    dtype = DTYPES[element]
    rng = np.random.default_rng(0)
    for library, op in itertools.product(libraries(target, element), folds(element)):
        rows = rng.choice([-3, -1, 1, 2, 4], (40, library.lanes)).astype(dtype)
        if element in FLOATS:
            np.fill_diagonal(rows, np.nan)
        actual = [library.call(f"fold_{op}", element, np.empty(1, dtype), row)[0] for row in rows]
        np.testing.assert_array_equal(actual, ufunc(op).reduce(rows, axis=1, dtype=dtype), err_msg=op)


@pytest.mark.parametrize("element", DTYPES)
def test_selection(target, element):
    a, b = samples(element, 2)
    for library in libraries(target, element):
        assert_same(library.map("where", element, a, b), np.where(a < b, a, b))
        zeros = -np.zeros(library.lanes, a.dtype)
        assert_same(library.map("splat", element, zeros), zeros)
        for n in range(1, library.lanes + 1):
            kept = library.call("keep_first", element, np.empty_like(zeros), a, n=n)
            assert_same(kept, np.where(np.arange(library.lanes) < n, a[: library.lanes], 99))


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("at_end", [False, True])
def test_loads_and_stores_stay_in_their_span(target, element, at_end):
    dtype = DTYPES[element]
    for library in libraries(target, element):
        lanes = library.lanes
        cases = [("{}_first", 1, n) for n in range(1, lanes + 1)]
        cases += [("{}_strided", stride, n) for stride in STRIDES for n in range(1, lanes + 1)]
        cases += [("constant_{}_strided", stride, lanes) for stride in STRIDES]
        for name, stride, n in cases:
            span = guarded(dtype, (n - 1) * abs(stride) + 1, at_end)
            step = np.array([stride], np.int64)
            loaded = library.call(name.format("load"), element, np.ones(lanes, dtype), span[::stride], step, n)
            assert loaded.tolist() == span[::stride].tolist() + [0] * (lanes - n)

            expected = span.copy()
            values = np.arange(100, 100 + lanes, dtype=dtype)
            expected[::stride] = values[:n]
            library.call(name.format("store"), element, span[::stride], values, step, n)
            assert span.tolist() == expected.tolist()


def test_accumulate_adds_in_double(target):
    for library in libraries(target, "f32"):
        values = np.arange(1, library.lanes + 1, dtype=np.float32) / 2**30
        for n in range(1, library.lanes + 1):
            sums = guarded(np.float64, n, at_end=True)
            expected = sums + values[:n]
            assert_same(library.call("accumulate", "f32", sums, values, n=n), expected)


def test_nested_scalar_calls_expand_linearly():
    def size(depth):
        return len(preprocess(f'#include "pj_scalar.h"\n{"pj_exp(pj_max(x, " * depth}x{"))" * depth}'))

    assert size(30) - size(20) == size(20) - size(10)


@pytest.mark.parametrize("step", [1, -1])
def test_any_headers_can_be_in_one_program(step):
    """The first of two names that clash may be a macro, so they are included in both orders."""
    everywhere = ("pj_runtime.h", "pj_vector.h", "pj_random.h")  # which others build on
    apart = ("pj_export.h", "pj_fast_path.h")  # which no program includes
    paths = sorted(INCLUDE.glob("*.h"))[::step]
    names = [path.name for path in paths if path.name not in apart and "Template" not in path.read_text()]
    includes = "".join(f'#include "{name}"\n' for name in (*everywhere, *names))
    found = toolchain.find()
    assert compiler.build(found.command, found.flags, f"{OBJECT_LAYOUT}{includes}")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 targets")
@pytest.mark.parametrize(
    ("march", "size"), [("x86-64", 16), ("sandybridge", 16), ("haswell", 32), ("skylake-avx512", 64)]
)
def test_every_type_builds_for_each_instruction_set(march, size, tmp_path):
    """Not only for the one that this machine has. Headers that may meet in a program must not clash either."""
    names = [
        f"{element}x{lanes}"
        for element, lanes in itertools.product(DTYPES, (2, 4, 8, 16, 32))
        if DTYPES[element].itemsize * lanes <= size
    ]
    source = "".join(f"#define PJ_USE_{name}\n" for name in names)
    headers = ("vector", "masked", "encoding", "lookups", "sorting", "solve", "random_legacy")
    source += "".join(f'#include "pj_{name}.h"\n' for name in headers)
    flags = [f"-march={march}", f"-DPJ_VECTOR_BYTES={size}", "-DPJ_LIBMVEC=35", "-fopenmp-simd"]
    command = [*CC, *FLAGS, *flags, "-xc", "-", "-o", tmp_path / "empty.so"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
