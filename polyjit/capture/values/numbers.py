"""The types of numbers."""

from __future__ import annotations

from dataclasses import dataclass

from polyjit.ir.dtypes import DType


@dataclass(frozen=True)
class ScalarType:
    dtype: DType
    python: bool
    # What is known of a Python number:
    short: bool = False  # 32 bits hold it exactly
    small: bool = False
    nonnegative: bool = False
