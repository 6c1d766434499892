"""`y.shape = n` and `y.flags.writeable = False`, which change the array object and not its elements.

Stand-ins for arrays never change. So the variable gets a new view, which is the same if nothing else holds the array.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from polyjit.capture.flow import reachable, slots
from polyjit.capture.flow.deferred import resolve
from polyjit.capture.state import Frame
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ops.core.array import Array
from polyjit.ops.core.registry import xp
from polyjit.ops.numpy import flags


def assign(frame: Frame, target: ast.Attribute, value: Value) -> bool:
    """Whether the target is one of these."""
    match target:
        case ast.Attribute(ast.Name(name), "shape"):
            return _rebind(frame, name, lambda array: _reshaped(array, value), f"`{name} = {name}.reshape(...)`")
        case ast.Attribute(ast.Attribute(ast.Name(name), "flags"), "writeable") if value is False:
            return _rebind(frame, name, flags.read_only, "it outside the function")
    return False


def _reshaped(array: Array, shape: Value) -> Array:
    if not flags.Flags(array).c_contiguous:
        raise Unsupported("`shape` is assigned of an array that is not contiguous; use `reshape`")
    return xp.reshape(array, shape)


def _rebind(frame: Frame, name: str, change: Callable[[Array], Array], remedy: str) -> bool:
    array, owner = resolve(frame.load(name)), frame.owner(name)
    if not isinstance(array, Array) or array.scalar:
        return False
    holders = sum(part is array for holder in slots.all_objects(frame) for part in reachable.parts(holder))
    if owner is None or holders != 1 or array.storage.aliases or (array.base is not None and not array.steps):
        raise Unsupported(f"an attribute of `{name}` is assigned, and others hold that array too; write {remedy}")
    owner.variables[name] = change(array)
    return True
