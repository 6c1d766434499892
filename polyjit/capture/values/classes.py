"""What the user's classes define. A class can be patched between two calls, so each answer is guarded."""

from __future__ import annotations

import types
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

from polyjit.ir.interface import Apply, Constant, GuardTest, Source, Term
from polyjit.ops.core.tracer import tracer

_IMMUTABLE_TYPE = 1 << 8  # a flag of the classes that are written in C and cannot be patched
HEAP_TYPE = 1 << 9  # and that of those which a `class` statement makes


class _SAMPLE(NamedTuple):
    field: int


_FIELD = type(vars(_SAMPLE)["field"])
# Descriptors that only fetch what an object holds.
PLAIN_DESCRIPTORS = (types.MemberDescriptorType, _FIELD)


@dataclass(frozen=True)
class Member:
    """An entry in the namespace of a class, before any descriptor is applied."""

    owner: type
    value: Any
    path: Source


class Classes:
    """The questions of one capture. Each is guarded once, by a lookup in a class's own namespace."""

    def __init__(self) -> None:
        self._namespaces: dict[type, Constant] = {}
        self._guarded: set[Hashable] = set()

    def order(self, kind: type) -> tuple[type, ...]:
        """The method resolution order."""
        if not kind.__flags__ & _IMMUTABLE_TYPE:
            self._guard(("order", kind), "is", Constant(kind, kind.__name__).attribute("__mro__"), kind.__mro__)
        return kind.__mro__

    def find(self, kind: type, name: str, after: type | None = None) -> Member | None:
        """What a class defines or inherits. `super()` searches only `after` the class that it is written in."""
        order = self.order(kind)
        for owner in order[order.index(after) + 1 :] if after else order:
            namespace = self._namespaces.setdefault(owner, Constant(vars(owner), f"the class {owner.__name__}"))
            can_change = not owner.__flags__ & _IMMUTABLE_TYPE
            if name in vars(owner):
                member = Member(owner, vars(owner)[name], namespace.item(name, f"{owner.__name__}.{name}"))
                if can_change and hasattr(type(member.value), "__get__"):
                    self._guard((owner, name), "type", member.path, type(member.value))
                elif can_change:
                    self._guard((owner, name), "is", Apply(_is_data, (member.path,)), True)
                return member
            if can_change:
                self._guard((owner, name), "lacks", namespace, name)
        return None

    def overrides(self, kind: type, name: str) -> bool:
        """Whether a class has this attribute, and not from `object`."""
        member = self.find(kind, name)
        return member is not None and member.owner is not object

    def is_subclass(self, kind: type, base: Any) -> bool:
        answer = issubclass(kind, base)
        self.order(kind)
        if isinstance(base, type) and type(base) is not type:  # an abstract class may have others registered later
            self._guard((kind, base), "is", Apply(issubclass, (Constant(kind), Constant(base))), answer)
        return answer

    def _guard(self, question: Hashable, test: GuardTest, subject: Term, expected: object) -> None:
        if question not in self._guarded:
            self._guarded.add(question)
            tracer().guard(test, subject, expected)


def _is_data(value: object) -> bool:
    return not hasattr(type(value), "__get__")


def class_attribute(kind: type, name: str) -> Any:
    """Unguarded, for where the guards repeat Python's own lookup."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def is_method(value: object) -> bool:
    """A function, or a decorator's object that binds like one."""
    wraps = hasattr(value, "__wrapped__") and not isinstance(value, staticmethod | classmethod)
    return isinstance(value, types.FunctionType) or wraps


def is_generated(method: object) -> TypeGuard[types.FunctionType]:
    """Whether `dataclasses` has written it."""
    return isinstance(method, types.FunctionType) and method.__code__.co_qualname.startswith("__create_fn__")


def is_data_descriptor(value: object) -> bool:
    """Whether an attribute of a class goes before those of its instances, as a property does."""
    return hasattr(type(value), "__set__") or hasattr(type(value), "__delete__")


def is_named_tuple(kind: type) -> bool:
    """A named tuple that changes none of a tuple's operators, so that its instances are plain data."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return False
    return not any(name.startswith("__") for name in additions(kind))


def additions(kind: Any) -> list[str]:
    """The names of the methods and attributes that a named tuple has besides its fields."""
    added = (name for name in vars(kind) if name not in vars(_SAMPLE) and name not in kind._fields)
    return [name for name in added if not name.startswith("__") or callable(vars(kind)[name])]
