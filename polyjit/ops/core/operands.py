"""What the user's program may pass to an operation while it is captured: NumPy's own kinds, or their stand-ins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.scalars import PyScalar, SeveralTypes

Scalar: TypeAlias = complex | np.generic | PyScalar | SeveralTypes | Array  # an `Array` here has no axes
Integer: TypeAlias = int | np.integer | PyScalar | SeveralTypes | Array  # what `as_size` takes
Real: TypeAlias = float | PyScalar | SeveralTypes | Array  # a number that a definition computes with
Whole: TypeAlias = int | PyScalar | SeveralTypes | Array  # an integer that a definition computes with
Integers: TypeAlias = Integer | Sequence[Integer]  # a shape, or some axes
Flag: TypeAlias = bool | np.bool_ | Integer  # an option such as `keepdims`, of which only the truth counts
Operand: TypeAlias = "complex | np.generic | Symbolic | Sequence[Operand]"  # what `as_array` takes
DTypeOption: TypeAlias = DTypeLike | None
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
