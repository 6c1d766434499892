"""Python's `is`. One object may have several stand-ins, and a stand-in may be a copy, so theirs says too little."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from polyjit.capture.state import current
from polyjit.capture.syntax.library import Builtin
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.containers import Record, Sealed
from polyjit.capture.values.foreign import identical
from polyjit.capture.values.limited import Limited
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply
from polyjit.ops.core import scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import Known, PyBool, PyScalar
from polyjit.ops.core.tracer import tracer

_BY_VALUE = (str, bytes, range, np.dtype)  # these stand for themselves, and for any equal object in a later call
_UNKNOWN = "`is` compares values whose identity is not known when compiling; compare them with `==`"


def is_same(a: Value, b: Value) -> bool:
    """`a is b`."""
    if isinstance(a, _BY_VALUE) and type(a) is type(b) and a == b:
        return _equal_objects(a, b)
    if a is b:
        return True
    first, second = _on_entry(a), _on_entry(b)
    if first and second:
        is_one = first.value is second.value
        if type(first.value) is type(second.value):  # which is guarded already
            tracer().guard("is", Apply(operator.is_, (first.term, second.term)), is_one)
        return is_one
    if _may_stand_for(a, b) or _may_stand_for(b, a):
        current().prefer_promoted(*(side for side in (a, b) if isinstance(side, Record)))
        raise Unsupported(_UNKNOWN)
    return a == b if isinstance(a, Builtin) and isinstance(b, Builtin) else identical(a, b)


def _equal_objects(a: Value, b: Value) -> bool:
    """Holds the variant to the very objects of this call."""
    origins = [admission().origins(side) for side in (a, b)]
    if a is not b and not all(origins) and not isinstance(a, np.dtype):
        raise Unsupported(_UNKNOWN)  # it depends on what Python interns
    for origin in origins[0] + origins[1]:
        tracer().guard("is", origin.term, origin.value)
    return a is b


def _on_entry(value: Value) -> Known | None:
    """The real object, if each call can find it or compute it before it starts."""
    if _number_type(value) and not isinstance(value, PyScalar | Array):
        return scalars.known(value)
    if isinstance(value, _BY_VALUE) or value is None:
        return None
    if origins := admission().origins(value):
        return origins[0]
    return scalars.known(value) if _number_type(value) else None


def _number_type(value: Value) -> type | None:
    if isinstance(value, np.generic) or (isinstance(value, Array) and value.scalar is not None):
        kind: type = value.dtype.type
        return kind
    return scalars.kind_of(value)


def _may_stand_for(a: Value, b: Value) -> bool:
    """Whether `a` may be `b` in Python, in some call or on some path."""
    if isinstance(a, PyBool) or _number_type(a):
        return _number_type(a) is _number_type(b)
    if isinstance(a, Array) and isinstance(b, Array):
        both_outside = a.storage.external and b.storage.external
        return both_outside or a.storage in b.storage.aliases or current().is_carried(a.storage)
    if isinstance(a, tuple):  # a loop or branch may have rebuilt it from its items
        return type(a) is type(b) and len(a) == len(b) and all(map(_may_be_same, a, b))
    if isinstance(a, Sealed | Limited) and not isinstance(a, Borrowed):
        return isinstance(b, a._type) or (isinstance(b, Limited) and b._type is a._type)
    if isinstance(a, Record):
        return a._sealed and isinstance(b, Record)
    return isinstance(a, partial) and isinstance(b, partial)


def _may_be_same(a: Value, b: Value) -> bool:
    return (
        a is b or _may_stand_for(a, b) or _may_stand_for(b, a) or (isinstance(a, Borrowed) and isinstance(b, Borrowed))
    )
