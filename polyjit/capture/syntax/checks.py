"""What argument checks and debugging code call, from modules that polyjit does not import."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from polyjit.capture.flow import performing
from polyjit.capture.values.protocol import StandIn, Value
from polyjit.capture.values.series import AnyLength
from polyjit.errors import Unsupported

_OF_CLASSES = {"numpy.ma": ("isMaskedArray", "isMA", "is_masked"), "scipy": ("issparse", "isspmatrix")}
_ASSERTIONS = (
    "assert_", "assert_allclose", "assert_almost_equal", "assert_approx_equal", "assert_array_almost_equal",
    "assert_array_equal", "assert_array_less", "assert_equal",
)  # fmt: skip


def definition_of(function: Any) -> Callable[..., Value] | None:
    module, name = f"{getattr(function, '__module__', '')}.", getattr(function, "__name__", "")
    if any(module.startswith(f"{package}.") and name in names for package, names in _OF_CLASSES.items()):
        return partial(_is_special_array, name)
    if (module.startswith("numpy.testing.") and name in _ASSERTIONS) or (
        module == "pprint." and name in ("pp", "pprint")
    ):
        return lambda *args, **kwargs: performing.call(name, function, args, kwargs)
    return None


def _is_special_array(name: str, value: Value, /) -> bool:
    if isinstance(value, StandIn) and not isinstance(value, AnyLength | list | dict):
        raise Unsupported(f"`{name}` is asked of an object; ask before the call")
    return False
