"""No element of the caller's is written that Python leaves alone, not even with the value that it has."""

import os
import subprocess
import sys

import numpy as np
import pytest
import structure
from compare import assert_same, check, sample
from watched import PAGE, watched, written_pages

import polyjit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="private maps follow their file only on Linux")


def together(functions, arrays, mask):
    for function, array in zip(functions, arrays, strict=True):
        function(array, mask)


def assert_writes_as_python(functions, contents, mask, *, opt=2, **layout):
    """Each function gets the mask and a copy of its contents."""
    plain, ours = ([watched(array, **layout) for array in contents] for _ in range(2))
    together(functions, plain, mask)
    polyjit.jit(together, strict=True, opt=opt)(functions, ours, mask)
    for function, got, want in zip(functions, ours, plain, strict=True):
        assert_same(got, want, where=function.__name__)
        assert written_pages(got) <= written_pages(want), (function.__name__, got.dtype)
        assert written_pages(want)


def striped(length, width, density):
    """True only in every other stripe. In an array that starts `SHIFT` elements into a page, a stripe is a page."""
    chosen = np.random.default_rng(0).random(length) < density
    return chosen & ((np.arange(length) + SHIFT) // width % 2 == 0)


SHIFT = 3  # elements, so that pages start in the middle of vectors


def constant(x, mask):
    x[mask] = 1


def scaled(x, mask):
    x[mask] *= 2


def ufunc_where(x, mask):
    np.add(x, x, out=x, where=mask)


def copied(x, mask):
    np.copyto(x, x[::-1], where=mask)


def put(x, mask):
    np.putmask(x, mask, x + 1)


def in_a_loop(x, mask):
    for i in range(len(x)):
        if mask[i]:
            x[i] = x[i] - 1


def updated_in_a_loop(x, mask):
    for i in range(len(x)):
        if mask[i]:
            x[i] += 3


def nested(x, mask):
    for i in range(len(x)):
        if x[i] > 0:
            if mask[i]:
                x[i] = 7
        elif mask[i] & (x[i] < -2):
            x[i] = -7


def recurrence(x, mask):
    for i in range(1, len(x)):
        if mask[i]:
            x[i] = x[i - 1]


def read_back(x, mask):
    total = 0.0
    for i in range(len(x)):
        if mask[i]:
            x[i] = 5
        total = total * 0.5 + x[i]
    x[0] = total > 0


def clamped(x, mask):
    limit = np.where(mask, 0, 99).astype(x.dtype)
    x[x > limit] = limit[x > limit]


def without_nan(x, mask):
    x[mask] = np.nan
    np.nan_to_num(x, copy=False)


def in_steps(x, mask):
    for _ in range(int(mask.sum()) % 2 + 3):
        np.copyto(x, np.roll(x, 1), where=mask)


FORMS = [constant, scaled, ufunc_where, copied, put, in_a_loop, updated_in_a_loop, nested, recurrence, read_back]


@pytest.mark.parametrize(("dtype", "opt"), [(np.float64, 2), (np.int32, 0)])
def test_each_form_of_conditional_store(dtype, opt):
    size = np.dtype(dtype).itemsize
    forms = [*FORMS, clamped, in_steps, *[without_nan] * (dtype is np.float64)]
    x = sample(4 * PAGE // size + 2, dtype)
    assert_writes_as_python(forms, [x] * len(forms), striped(len(x), PAGE // size, 0.5), opt=opt, offset=SHIFT * size)


@pytest.mark.parametrize("dtypes", ["?bB", "he", "fi", "F"])
def test_each_width_of_lane(dtypes):
    size = np.dtype(dtypes[0]).itemsize
    contents = [sample(3 * PAGE // size + 6, dtype) for dtype in dtypes for _ in range(2)]
    for density in (0.01, 0.5, 1):
        mask = striped(len(contents[0]), PAGE // size, density)
        assert_writes_as_python([constant, ufunc_where] * len(dtypes), contents, mask, offset=SHIFT * size)


def test_strided_lanes():
    def heavy(x, mask):
        np.copyto(x, np.sqrt(np.abs(x)) / (x * x + 1), where=mask)

    mask = np.random.default_rng(0).random(37) < 0.5
    assert_writes_as_python([heavy, constant, in_a_loop], [sample(37)] * 3, mask, strides=(PAGE,))


def test_totals_of_which_python_skips_every_term():
    def rows(out, mask):
        for i in range(mask.shape[0]):
            for j in range(mask.shape[1]):
                if mask[i, j]:
                    out[i] += j

    def weighted(out, mask):
        weights = np.arange(mask.shape[1]) % 3.0
        for i in range(mask.shape[0]):
            for j in range(mask.shape[1]):
                if mask[i, j]:
                    out[i] += weights[j] * weights[j]

    def columns(out, mask):
        for j in range(mask.shape[1]):
            for i in range(mask.shape[0]):
                if mask[i, j]:
                    out[i] = max(out[i], j)

    def one_element(out, mask):
        out[1] = 0
        for j in range(mask.shape[1]):
            if mask[0, j]:
                out[0] += 1

    mask = np.random.default_rng(0).random((9, 40_000)) < 0.5
    mask[::2] = False
    functions = [rows, weighted, columns, one_element]
    assert_writes_as_python(functions, [np.full(9, -0.0)] * 4, mask, strides=(PAGE,))


def test_one_part_of_a_complex_number():
    def imaginary(z, mask):
        z.imag = 1

    plain = watched(sample(3, complex), (2 * PAGE,), PAGE - 8)  # each real part ends a page
    polyjit.jit(imaginary, strict=True)(plain, None)
    assert written_pages(plain) == {1, 3, 5} and (plain.imag == 1).all()


def test_a_sparse_file_stays_sparse(tmp_path):
    @polyjit.jit(strict=True)
    def clamp(m):
        m[m > 1] = 1

    m = np.memmap(tmp_path / "sparse", "f8", "w+", shape=(2 * 10**6,))
    m[5] = 3
    clamp(m)
    m.flush()
    assert m[5] == 1 and os.stat(m.filename).st_blocks * 512 < m.nbytes / 2


def test_what_python_writes_anyway_is_blended_and_the_rest_is_vectorised():
    def blends(x, y):
        t = y * 2
        t[t > 1] = 0
        for i in range(len(x)):
            if y[i] > 0:
                x[i], y[i] = t[i], 1
            else:
                x[i], y[i] = 0, t[i]

    def relu(x, y):
        for i in range(len(x)):
            x[i] += y[i]
            if x[i] < 0:
                x[i] = 0

    for function in (blends, relu):
        assert "pj_masked.h" not in structure.inspect(function, sample(50), sample(50)).c
    assert "pj_store_masked(" in structure.inspect(constant, sample(50), sample(50, bool)).c


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="these are x86 targets")
@pytest.mark.parametrize("march", ["x86-64", "haswell", "skylake-avx512"])
def test_each_instruction_set_builds_and_runs_where_it_can(march, tmp_path):
    """Lanes that straddle the start of a page which may not be written."""
    source = r"""
    #include <string.h>
    #include <sys/mman.h>
    #include <unistd.h>
    #include "pj_masked.h"
    #define TRY(T, BYTES) {                                                         \
      typedef T V __attribute__((vector_size(BYTES)));                              \
      enum { L = BYTES / sizeof(T) };                                               \
      T *p = (T *)end - L / 2;                                                      \
      V v, mask;                                                                    \
      for (int k = 0; k < L; k++) v[k] = k + 1, mask[k] = -(k < L / 2 && k != 1);   \
      memset(end - 64, 0, 64);                                                      \
      pj_store_masked(mask, p, sizeof(T), v, L);                                    \
      for (int k = 0; k < L; k++) if (p[k] != (v[k] & mask[k])) return 1;           \
    }
    #define SIZES(T) TRY(T, 16) TRY(T, 32) TRY(T, 64)
    static __attribute__((noinline)) int run(char *end) {
      uint16_t pj_mixed = 0;
      SIZES(int8_t) SIZES(int16_t) SIZES(int32_t) SIZES(int64_t) TRY(int8_t, 4) TRY(int32_t, 8)
      return 0;
    }
    int main(void) {
      if (!__builtin_cpu_supports(FEATURE)) return 0;
      char *start = mmap(0, 2 * getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      mprotect(start + getpagesize(), getpagesize(), PROT_READ);
      return run(start + getpagesize());
    }
    """
    feature = {"x86-64": "sse2", "haswell": "avx2", "skylake-avx512": "avx512bw"}[march]
    flags = [f"-march={march}", f'-DFEATURE="{feature}"', f"-I{polyjit.runtime.compiler.INCLUDE_DIR}"]
    command = [os.environ.get("POLYJIT_CC", "cc").split()[0], "-O2", "-Wall", "-Wextra", "-Werror", *flags]
    subprocess.run([*command, "-xc", "-", "-o", tmp_path / "try"], input=source, text=True, check=True)
    assert subprocess.run([tmp_path / "try"], check=False).returncode == 0


def test_a_view_that_is_assigned_to_itself_is_not_written():
    def copy(x, y, picks, k):
        x[...] = y
        x[k:] = x[: len(x) - k]
        np.copyto(x[0], x[k])
        for i in range(len(x)):
            x[i] = x[picks[i]]

    for function in (copy, polyjit.jit(copy, strict=True)):
        x = watched(np.arange(3 * PAGE // 8, dtype=float).reshape(3, -1))
        function(x, x, np.array([0, 2, 2]), 0)
        assert written_pages(x) == {1} and x[1, 0] == x[2, 0]


def test_a_slow_function_of_a_selection_is_skipped_where_nothing_is_selected():
    def update(x, mask):
        x[mask] = np.exp(x[mask])

    def total(x, mask):
        return np.exp(x[mask]).sum()

    calls = [(sample(1003), sample(1003, seed=1) > least) for least in (8.8, 0, 9, -10)]
    for function in (update, total):
        assert "if (pj_any_" in structure.code(check(function, *calls, rtol=1e-13).inspect(*calls[0]))


def test_a_library_function_of_a_selection_gets_only_what_is_selected():
    special = pytest.importorskip("scipy.special")

    def update(x, mask):
        x[mask] = special.gammaln(x[mask])

    args = sample(1003), sample(1003, seed=1) > 8
    assert "pj_store_masked" not in check(update, args).inspect(*args).c


def test_rows_that_a_mask_leaves_out_are_skipped():
    def clear(x, rows):
        x[rows] = 0

    calls = [(sample((n, m)), sample(n, bool)) for n, m in [(50, 301), (3, 0), (0, 40)]]
    assert "pj_store_masked" not in check(clear, *calls).inspect(*calls[0]).c


@pytest.mark.parametrize("rearrange", [lambda x: x.sort(axis=0), lambda x: x.partition(0, axis=0)])
def test_rows_of_one_element_are_not_rearranged(rearrange):
    plain, ours = (watched(sample((1, 9))) for _ in range(2))
    rearrange(plain)
    polyjit.jit(rearrange, strict=True)(ours)
    assert written_pages(ours) == written_pages(plain) == set()
