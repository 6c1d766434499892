"""Captures a function that has no usable source, by letting Python run it on our stand-ins.

Its loops unroll and its branches are decided by guards, so it specialises more than an interpreted one.
"""

from __future__ import annotations

import dis
import types
from collections.abc import Callable, Iterator

from polyjit.capture.state import current
from polyjit.capture.syntax import library
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import tracer

# With these the function could change something outside, hide an error of ours, or see through a stand-in.
_REFUSED = {
    **dict.fromkeys(["STORE_GLOBAL", "DELETE_GLOBAL"], "assigns a global"),
    **dict.fromkeys(["IMPORT_NAME"], "imports a module"),
    **dict.fromkeys(["PUSH_EXC_INFO"], "handles exceptions"),
    **dict.fromkeys(["LOAD_BUILD_CLASS", "MATCH_CLASS"], "defines or matches a class"),
}
# Python 3.14 compiles `all(generator)` with a test of whether `all` is the built-in, which is a "common constant".
_CONSTANTS = ("LOAD_CONST", "LOAD_COMMON_CONSTANT")
_INTERNAL = {*vars(Array), *Array.__dataclass_fields__, "tofile", "dump"} - {"dtype", "ndim", "index"}


def run(
    function: types.FunctionType,
    outside: Callable[[str], Value],
    default: Callable[[int | str, str], Value],
    args: tuple[Value, ...],
    kwargs: dict[str, Value],
) -> Value:
    code = function.__code__
    caller, tracer().where = tracer().where, (code.co_filename, code.co_firstlineno)
    namespace = {name: _screened(outside(name), name) for name in _globals_used(code, code.co_freevars)}
    cells = tuple(types.CellType(_screened(outside(name), name)) for name in code.co_freevars)
    defaults = tuple(default(k, f"default{k}") for k in range(len(function.__defaults__ or ())))
    clone = types.FunctionType(code, namespace | {"__builtins__": {}}, argdefs=defaults, closure=cells)
    clone.__kwdefaults__ = {name: default(name, name) for name in function.__kwdefaults__ or ()}
    current().note(ran_natively=True)
    result = clone(*args, **kwargs)
    tracer().where = caller
    return result


def _screened(value: object, name: str) -> Value:
    """Python calls a type without asking us, so it must be one that is harmless to call."""
    if isinstance(value, type) and not library.is_harmless(value):
        raise Unsupported(f"a function whose source is not available uses `{name}`; define it in a file or a notebook")
    return value


def _globals_used(code: types.CodeType, borrowed_cells: tuple[str, ...]) -> Iterator[str]:
    previous = None
    for instruction in dis.get_instructions(code):
        operation, operand = instruction.opname, instruction.argval
        reason = _REFUSED.get(operation)
        if operation in ("STORE_DEREF", "DELETE_DEREF") and operand in borrowed_cells:
            reason = "assigns a variable of an enclosing function"
        if operation == "IS_OP" and not (previous and previous.opname in _CONSTANTS):
            reason = "compares identities"
        if operation in ("LOAD_ATTR", "LOAD_METHOD") and (operand.startswith("_") or operand in _INTERNAL):
            reason = f"reads the attribute `{operand}`"
        if reason:
            raise Unsupported(f"a function whose source is not available {reason}; define it in a file or a notebook")
        if operation == "LOAD_GLOBAL":
            yield operand
        previous = instruction
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _globals_used(constant, borrowed_cells)
