"""Decides whether an innermost loop stays scalar, is left to the C compiler's vectoriser, or gets our own vectors."""

from __future__ import annotations

from polyjit.ir import cost, functions, sizes, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Expr
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Check, For, If
from polyjit.passes.cpu.simd.lanes import Lanes

_ALWAYS = functions.COMPARISONS | {"load", "index", "cast", "bitcast", "add", "subtract", "multiply", "negative"}
_BRANCH_FREE = {  # by whether the result is a float
    True: _ALWAYS | {"absolute", "divide", "sqrt", "fma"},
    False: _ALWAYS | {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "maximum", "minimum"},
}
_INTERLEAVED = {2, 3, 4}  # strides


def why_scalar(loop: For, machine: Machine) -> str:
    """What completes "it is not vectorised, because", or nothing."""
    if tree.holds(loop.body, Check):
        return "it checks an index or a value"
    if not tree.is_straight(loop.body):
        return "it branches" if tree.holds(loop.body, If) else "each iteration has sizes or indices of its own"
    lanes = Lanes(loop)
    if any(map(lanes.is_irregular, lanes.stores)):
        return "it writes at irregular positions"
    written = tree.written_buffers(loop.body)  # lanes are gathered before the step stores anything
    if any(part.buffers & written for part in lanes.irregular):
        return "it makes an irregular read that depends on what it writes"
    if loop.directive != "vectors" and any(part.op == "gcd" and lanes.varies(part) for part in lanes.values):
        return "each greatest common divisor takes a loop of its own"
    if lanes.updates or lanes.is_transcendental or loop.directive == "vectors":
        return ""
    if lanes.irregular and not _pays_for_gathers(lanes, machine):
        return "it reads at irregular positions, and computes too little to pay for that"
    strides = [store.stride(loop.var) for store in lanes.stores if store.index]
    scatters = any(stride is None or stride.constant is None or abs(stride.constant) > 4 for stride in strides)
    if scatters and cost.operations(loop.body) <= 6 * len(strides):
        return "it writes with a long stride, and computes too little to pay for that"
    return ""


def _pays_for_gathers(lanes: Lanes, machine: Machine) -> bool:
    """Each lane is loaded by itself, with its own index. What is then done in vectors must outweigh that."""
    in_vectors = (part for part in lanes.values if lanes.varies(part) and functions.exists(part.op))
    return sum(functions.cost(part.op) for part in in_vectors) >= machine.gather_cost * len(lanes.irregular)


def suits_the_c_compiler(loop: For, machine: Machine) -> bool:
    """Its vectoriser mixes widths and interleaves stores, which ours does not.

    It is kept from if-conversion, which GCC gets wrong, so a loop with any choice in it stays with ours.
    """
    lanes = Lanes(loop)
    varying = [part for part in lanes.values if lanes.varies(part)]
    operations = [(part.op, part.dtype) for part in varying if not _is_constant_shift(part)]
    operations += [(a.combine, a.target.dtype) for a in tree.assignments(loop.body) if a.combine]
    if lanes.updates or lanes.is_transcendental or lanes.irregular:
        return False
    if any(op not in _BRANCH_FREE[dtype.kind == "f"] for op, dtype in operations) or _widens_channels(loop, lanes):
        return False
    if machine.vector_bytes == 32 and _compares_wide(lanes):
        return False
    if lanes.stays_narrow() and _INTERLEAVED.isdisjoint(lanes.strides):
        return _only_copies(loop, lanes)
    if 0 < 4 * sum(part.dtype.itemsize == 8 for part in varying) < len(varying):
        return True  # we would halve the lanes of all for the sake of a few
    widths = {value.dtype.itemsize for value in lanes.in_registers if value.dtype != BOOL or value.op == "load"}
    return min(widths, default=1) < 4 or not _INTERLEAVED.isdisjoint(lanes.strides) or _only_copies(loop, lanes)


def _compares_wide(lanes: Lanes) -> bool:
    """Whether it only makes booleans of 64-bit numbers, where the C compiler spends most of its time narrowing."""
    loads = [part for part in lanes.values if part.op == "load" and part.index]
    is_wide = bool(loads) and all(load.dtype.itemsize == 8 for load in loads) and lanes.strides <= {0, 1}
    return is_wide and all(store.dtype == BOOL for store in lanes.stores if store.index)


def _is_constant_shift(value: Expr) -> bool:
    return value.op in ("left_shift", "right_shift") and value.args[1].op == "const"


def _widens_channels(loop: For, lanes: Lanes) -> bool:
    """Whether it makes floats of interleaved narrow integers, where the C compiler runs out of registers."""
    if any(store.index and store.stride(loop.var) != 1 for store in lanes.stores):
        return False
    channels = (access for access in lanes.accesses if (access.stride(loop.var) or sizes.ONE).constant in _INTERLEAVED)
    return any(access.dtype.itemsize < 4 for access in channels) and any(v.dtype.kind == "f" for v in lanes.values)


def _only_copies(loop: For, lanes: Lanes) -> bool:
    """Such a loop is best read as it is. The short ones that fill a panel are not left to a scalar remainder."""
    is_long = not sizes.nonnegative(64 - loop.trips)
    return is_long and lanes.strides <= {0, 1} and all(part.op in ("load", "const", "cast") for part in lanes.values)
