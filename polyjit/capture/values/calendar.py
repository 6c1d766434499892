"""Conversions between the units of `datetime64` and `timedelta64`, on int64 ticks that are not NaT."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ops.core.array import Array

ERA_DAYS, ERA_YEARS = 146_097, 400  # after which the Gregorian calendar repeats
_EPOCH = 719_468  # the days from 1 March of the year 0 to 1 January 1970
_MONTHS = {"Y": 12, "M": 1}
_SECONDS = {"W": 604_800, "D": 86_400, "h": 3600, "m": 60, "s": 1} | {
    unit: Fraction(1, 1000**power) for power, unit in enumerate(("ms", "us", "ns", "ps", "fs", "as"), 1)
}


def converted(ticks: Array, source: DType, target: DType) -> Array:
    """Rounds down, as NumPy does."""
    (old, old_count), (new, new_count) = np.datetime_data(source), np.datetime_data(target)
    if "generic" in (old, new):
        return ticks
    if source.kind == "m" or (old in _MONTHS) == (new in _MONTHS):
        return _scaled(ticks, _length(old) * old_count / (_length(new) * new_count))
    if old in _MONTHS:
        days = _first_day(_scaled(ticks, Fraction(_MONTHS[old] * old_count)))
        return _scaled(days, _length("D") / (_length(new) * new_count))
    days = _scaled(ticks, _length(old) * old_count / _length("D"))
    return _scaled(_month_of(days), Fraction(1, _MONTHS[new] * new_count))


def _length(unit: str) -> Fraction:
    """In seconds. As a duration, a month is the average one."""
    return Fraction(_MONTHS[unit] * ERA_DAYS * 86_400, 12 * ERA_YEARS) if unit in _MONTHS else Fraction(_SECONDS[unit])


def _scaled(ticks: Array, factor: Fraction) -> Array:
    if max(factor.numerator, factor.denominator) >= 2**63:
        raise Unsupported("two units of time are too far apart to convert in 64 bits; convert in two steps")
    longer = ticks if factor.numerator == 1 else ticks * factor.numerator
    return longer if factor.denominator == 1 else longer // factor.denominator


# Both count years from 1 March, which puts the leap day last. Five months from March on always have 153 days.


def _first_day(months: Array) -> Array:
    """From the months since January 1970 to the days since its first."""
    shifted = months + (1970 * 12 - 2)
    year, month = shifted // 12, shifted % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - _EPOCH


def _month_of(days: Array) -> Array:
    era, day = (days + _EPOCH) // ERA_DAYS, (days + _EPOCH) % ERA_DAYS
    year = (day - day // 1460 + day // 36_524 - day // (ERA_DAYS - 1)) // 365
    month = (5 * (day - (365 * year + year // 4 - year // 100)) + 2) // 153
    return 12 * (year + ERA_YEARS * era - 1970) + month + 2
