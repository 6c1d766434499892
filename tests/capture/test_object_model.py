"""Python's object model: identity, keys, classes that change, operators, functions as objects, private names."""

import collections
import collections.abc
import dataclasses
import enum
import functools

import numpy as np
import pytest
from compare import assert_same, check

import polyjit

X = np.array([0.25, -0.5, 2.0])


def agree(function, *calls):
    """Like `check`, on the very objects that are given. A callable among the calls runs between them."""
    jitted = polyjit.jit(function, strict=True, opt=0)
    for call in calls:
        if callable(call):
            call()
        else:
            assert_same(jitted(*call), function(*call))
    return jitted


def test_is_compares_the_callers_numbers_tuples_and_strings():
    default, name = (2, 3), "a long name"

    def f(p, shape=default, label=name):
        return p is np.inf, shape is default, label is name, p in (np.nan, 1.0), p is None

    same_text = " ".join(["a", "long", "name"])
    agree(f, (np.inf,), (float("inf"),), (np.nan,), (float("nan"),), (np.inf, (*default,), same_text), (np.inf,))


def test_is_refuses_numbers_that_come_from_data():
    def f(x):
        best = np.inf
        for value in x:
            best = min(best, float(value))
        return best is np.inf

    with pytest.raises(polyjit.CompileError, match="compare them with `==`"):
        polyjit.jit(f, strict=True)(X)


def test_equal_keys_of_another_type_are_another_variant():
    class Name(enum.StrEnum):
        A = "a"

    def f(terms):
        return [(key, key * 2) for key in terms]

    keys = [2, 2.0, np.int64(2), 1, True, 0.0, -0.0, (1, 2), (1.0, 2), "a", Name.A]
    agree(f, *(({key: None},) for key in keys))


def test_a_set_keeps_its_order():
    shrunk = set(range(40))
    shrunk -= set(range(40)) - {1, 16, 33}
    sets = [{0, 8}, {8, 0}, {8.0, 0}, frozenset([8, 0]), shrunk]
    assert list(sets[0]) != list(sets[1])
    agree(lambda items: (list(items), list(items | {5}), isinstance(items | {5}, frozenset)), *zip(sets))


def test_classes_that_are_patched_between_calls():
    class Base:
        def act(self, x):
            return x * 2

        def __add__(self, other):
            return 1

    class Middle(Base):
        pass

    class Leaf(Middle):
        def __init__(self):
            self.size = 3

        def act(self, x):
            return super().act(x) + 1

    def f(x, layer):
        made, total = Leaf(), layer
        total += 1
        return layer.act(x), bool(layer), layer == made, made.size, total, isinstance(layer, collections.abc.Hashable)

    def patch(name, value):
        return lambda: setattr(Middle, name, value)

    call = (3, Leaf())
    patches = [
        patch("act", lambda self, x: x * 100),
        patch("__len__", lambda self: 0),
        patch("__iadd__", lambda self, other: 7),
        patch("__eq__", lambda self, other: "equal"),
        patch("__hash__", None),
        patch("size", property(lambda self: 9, lambda self, value: None)),
        lambda: delattr(Middle, "act"),
    ]
    agree(f, call, *(step for change in patches for step in (change, call)))


class Base:
    def __init__(self, v):
        self.v = v

    def __add__(self, other):
        return self.v + other.v

    def __sub__(self, other):
        return NotImplemented

    def __lt__(self, other):
        return "Base.lt"

    def __eq__(self, other):
        return NotImplemented


class Derived(Base):
    def __radd__(self, other):
        return self.v * other.v

    def __gt__(self, other):
        return "Derived.gt"


class Other:
    def __rsub__(self, other):
        return "rsub"

    def __rmul__(self, other):
        return "rmul"

    def __eq__(self, other):
        return True


def test_operators_are_reflected_as_in_python():
    def f(x, given):
        a, b, c = Base(x), Derived(x), Other()
        return a + b, b + a, b + b, a + given, a - c, a * c, 2 * c, a < b, a > a, a == c, a != c, a == b, a == a

    agree(f, (X, Derived(X + 1)))
    with pytest.raises(TypeError):
        polyjit.jit(lambda x: Base(x) - Base(x), strict=True)(X)


def test_functions_and_partials_have_their_attributes():
    act = functools.partial(np.multiply, 2.0)
    act.gain = 3.0

    def helper(x):
        """Twice."""

    helper.order = 2
    jitted = polyjit.jit(helper)
    jitted.extra = 5

    def f(x, layer):
        inner = functools.partial(helper, 4, k=1)
        method = layer.__init__
        names = helper.__name__, helper.__doc__, method.__name__, type(layer).__name__, act.func.__name__
        found = (
            hasattr(act, "bias"),
            hasattr(method, "func"),
            hasattr(inner, "gain"),
            isinstance(act, functools.partial),
        )
        numbers = getattr(act, "gain", 1.0), act.args, helper.order, jitted.extra, inner.args, inner.keywords["k"]
        return act(x), names, found, numbers, jitted is helper, method == layer.__init__, method.__self__ is layer

    call = (X, Base(X))
    agree(f, call, lambda: setattr(act, "bias", 1), call)


def test_singledispatch_sees_later_registrations():
    @functools.singledispatch
    def bump(x):
        return "other"

    @bump.register
    def _(x: np.ndarray):
        return x + 1

    class Scaler:
        @functools.singledispatchmethod
        def scale(self, x):
            return "any"

        @scale.register
        def _(self, x: int):
            return x * 3

    def f(x, n, scaler):
        return bump(x), bump(n), bump(x[0]), scaler.scale(n), Scaler().scale(x)

    call = (X, 2, Scaler())
    agree(f, call, lambda: bump.register(float, lambda x: -x), call)


def test_private_names_are_mangled():
    class Layer:
        __rate = 2.0

        def __init__(self, x):
            self.__gain = x

        def __twice(self, __x):
            return __x * self.__rate

        def apply(self, x):
            __y = self.__twice(x)
            return [__y * self.__gain for _ in range(2)]

    class _Child(Layer):
        def __init__(self, x):
            super().__init__(x)
            self.__gain = -x

    check(lambda layer, x: (layer.apply(x), _Child(x).apply(x), _Child(x)), (Layer(X), X), opt=0)


def test_match_takes_any_sequence_and_positional_patterns():
    @dataclasses.dataclass
    class Point:
        x: float
        y: float

    class Pair(collections.abc.Sequence):
        def __len__(self):
            return 2

        def __getitem__(self, k):
            return (5, 6)[k]

    def f(p):
        match p:
            case [a, b]:
                return a + b
            case Point(a, y=b):
                return a * b
            case int(n):
                return -n
            case {"a": a, **rest}:
                return a, rest
        return "nothing"

    subjects = [Pair(), Point(2.0, 4.0), 3, "ab", X[:2]]
    agree(f, *zip([*subjects, {"b": 1, "a": 2}, range(2), [1.0] * 5000]))


def test_descriptors_and_attribute_hooks():
    class Doubled:
        def __get__(self, instance, owner):
            return "class" if instance is None else instance.raw * 2

        def __set__(self, instance, value):
            instance.raw = value + 1

    class Hooked:
        value = Doubled()

        def __init__(self, x):
            self.value = x

        def __getattr__(self, name):
            return getattr(self.raw, name)

        def __setattr__(self, name, value):
            super().__setattr__(name, -value)

    @dataclasses.dataclass(frozen=True, slots=True)
    class Frozen:
        x: np.ndarray

        def __post_init__(self):
            object.__setattr__(self, "x", self.x + 1)

    def f(x, given):
        made = Hooked(x)
        return made.value, made.sum(), given.value, given.shape, Hooked.value, hasattr(given, "none"), Frozen(x).x

    agree(f, (X, Hooked(X)))


def test_nan_and_its_negative_are_two_constants():
    def f(x):
        signs = np.copysign(x, np.nan), np.copysign(x, -np.nan), np.signbit(np.array([np.nan, -np.nan]))
        return signs, np.signbit(np.array([-np.nan, np.nan])), np.copysign(x, float(np.float32(-np.nan)))

    check(f, (X,))
