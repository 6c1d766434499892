"""A number has the class that Python gave it on the path taken."""

import numpy as np
from compare import check
from structure import inspect, loops


def reals(*shape, dtype=float):
    """Sixteenths, so that sums are exact in any order."""
    return np.random.default_rng(shape).integers(-40, 40, shape).astype(dtype) / 16


def ints(high, *shape, dtype=np.int64):
    return np.random.default_rng([high, *shape]).integers(0, high, shape).astype(dtype)


def test_mean_of_no_hits_raises():
    """A total that is still Python's 0.0, divided by a count of 0, raises ZeroDivisionError."""

    def f(x, level):
        total, hits = 0.0, 0
        for v in x:
            if v > level:
                total += v
                hits += 1
        return total / hits

    check(f, (reals(50), 0.0), (reals(50), 99.0))


def test_default_gain_keeps_float32():
    """A gain that stayed Python's 1.0 does not widen a float32 array."""

    def f(x, peaks):
        gain = 1.0
        if peaks.max() > 10:
            gain = 10 / peaks.max()
        return x * gain

    check(f, (reals(9, dtype=np.float32), 20 + reals(5)), (reals(9, dtype=np.float32), reals(5)))


def test_zero_default_widens_byte_image():
    """An offset that stayed Python's 0 leaves a uint8 image uint8."""

    def f(image, marks):
        offset = 0
        if marks.any():
            offset = marks.sum()
        return image + offset + 200

    check(f, (ints(250, 9, dtype=np.uint8), np.zeros(3, bool)))


def test_flag_is_python_false():
    """A flag that no comparison replaced is the object False."""

    def f(x):
        rising = False
        for i in range(1, len(x)):
            if x[i] != x[i - 1]:
                rising = x[i] > x[i - 1]
        return 1 if rising is False else 2

    check(f, (np.zeros(20),), (np.arange(20.0)[::-1].copy(),))


def test_integer_default_beside_float_stays_exact():
    """A shift that stayed the int 0 is added exactly to a large int."""

    def f(x, base):
        shift = 0
        if x.max() > 10:
            shift = x.max()
        return int(base + shift)

    check(f, (reals(9), 2**60 + 1))


def test_untouched_total_keeps_its_type():
    """A total to which nothing was added is still the int 0."""

    def f(x):
        total = 0
        for v in x:
            if v > 99:
                total += v
        return total

    check(f, (reals(20),), (reals(0),))


def test_python_float_stays_one():
    """A result that is a Python float on the path taken is one."""

    def f(lo, hi):
        mid = lo
        for _ in range(40):
            if hi - lo < 1e-30:
                mid = np.sign(mid)
                break
            mid = (lo + hi) / 2
            if mid * mid < 2:
                lo = mid
            else:
                hi = mid
        return mid

    check(f, (0.0, 2.0))


def test_python_bools_add_as_integers():
    """Python's True + True is 2."""

    def f(x):
        n = 0
        for v in x:
            a = True if v > 0 else v < -1
            b = True if v > 1 else v < -2
            n += a + b
        return int(n)

    check(f, (np.full(20, 5.0),))


def test_clamp_then_increment():
    """min(255, v) is Python's 255 for a saturated byte, so one more is 256."""

    def f(x):
        total = 0
        for v in x:
            total += int(min(255, v) + 1)
        return total

    check(f, (np.array([3, 255] * 10, np.uint8),))


def test_clip_by_min_max_of_float32():
    """A float32 that was clipped to Python's bound goes on in double precision."""

    def f(x, epoch):
        out = np.empty(len(x))
        for i in range(len(x)):
            out[i] = epoch + min(x[i], 60.0)
        return out

    check(f, (np.array([90, 70] * 10, np.float32), 1_700_000_000.0))


def test_max_of_narrow_integer_and_python_int():
    """`max` gives one of its operands."""

    def f(x):
        out = np.zeros(len(x), np.int64)
        for i in range(len(x)):
            out[i] = max(x[i], i)
        return out

    check(f, (np.ones(300, np.uint8),))


def test_float_floor_in_a_comprehension():
    """A comprehension that mixes Python's 0.0 with float32 items makes a float64 array."""

    def f(x, how):
        if how == "max":
            return np.array([max(0.0, v) for v in x])
        if how == "if":
            return np.array([v if v > 0 else 0.0 for v in x])
        out = []
        for v in x:
            if v > 0:
                out.append(v)
            else:
                out.append(0.0)
        return np.array(out)

    x = reals(40, dtype=np.float32)
    check(f, (x, "max"), (x, "if"), (x, "append"), (x[:5], "max"))


def test_list_of_int_zeros_or_floats():
    """A list that got only the int 0 makes an integer array."""

    def f(x):
        out = []
        for v in x:
            if v > 0:
                out.append(v)
            else:
                out.append(0)
        return np.array(out)

    check(f, (reals(40),), (-abs(reals(40)),))


def test_helper_result_in_arithmetic():
    """A helper returns Python's 255 or a uint8, and one is added."""

    def threshold(v):
        if v > 128:
            return 255
        return v

    def f(x):
        out = np.empty(len(x), np.int64)
        for i in range(len(x)):
            out[i] = threshold(x[i]) + 1
        return out

    check(f, (ints(256, 40, dtype=np.uint8),))


def test_two_typed_variable_is_appended():
    """A variable that is Python's 0 or a uint8 is appended, and the list makes an int64 array."""

    def f(x):
        out = []
        for v in x:
            kept = v if v > 99 else 0
            out.append(kept)
        return np.array(out) * 2

    check(f, (ints(256, 40, dtype=np.uint8),))


def test_hot_loops_do_not_pay_for_the_class_of_a_total():
    def f(x, start):
        total = start
        for plane in x:
            for row in plane:
                for v in row:
                    if v > 0:
                        total += v
        return total

    x = reals(3, 4, 50)
    mixed, single = (inspect(f, x, start) for start in (0.0, np.float64(0)))
    assert "vector" in mixed.explain()
    assert len(mixed.kernels) == len(single.kernels) and loops(mixed) == loops(single)
    check(f, (x, 0.0), (-abs(x), 0.0))


def test_the_order_of_tuples_has_the_class_that_the_deciding_items_give():
    def f(x, k):
        return (int(k[0]), x[0]) < (1, 2.0), (x[0], 1) >= (x[1], int(k[0]))

    check(f, *[(np.array([1.0, second]), np.array([first])) for first, second in [(0, 1), (1, 3)]])
