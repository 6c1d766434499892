"""The user's own operations as C functions, for one element and for each lane of a vector."""

from __future__ import annotations

import hashlib

from polyjit.codegen import spelling
from polyjit.ir import expr, tree
from polyjit.ir.dtypes import DType
from polyjit.ir.functions import Custom
from polyjit.ir.tree import Block

FILE = "expression"


def name(operation: Custom, type_name: str) -> str:
    digest = hashlib.sha256(operation.function.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"pj_{spelling.identifier(operation.name)}_{digest}_{type_name}"


def scalar(operation: Custom, dtype: DType, before: str = "") -> str:
    kind = spelling.scalar_type(dtype)
    parameters = ", ".join(f"{kind} {parameter}" for parameter in operation.parameters)
    head = f"static inline {kind} {name(operation, spelling.element(dtype))}({parameters})"
    return f"{head} {{\n  return (\n{before}{operation.expression}\n  );\n}}\n"


def scalars(body: Block) -> list[str]:
    """A definition of each operation that this code uses."""
    parts = expr.walk(*tree.all_expressions(body))
    return list(dict.fromkeys(scalar(operation, part.dtype) for part in parts if (operation := Custom.parse(part.op))))


def vector(operation: Custom, dtype: DType, vector_type: str) -> str:
    """Only `count` lanes, since the expression may trap on what the others hold."""
    names = [f"x{k}" for k in range(len(operation.parameters))]
    parameters = "".join(f"{vector_type} {x}, " for x in names)
    element = f"{name(operation, spelling.element(dtype))}({', '.join(f'{x}[k]' for x in names)})"
    lines = [
        f"static inline {vector_type} {name(operation, vector_type)}({parameters}int64_t count) {{",
        "  for (int64_t k = 0; k < count; k++)",
        f"    x0[k] = {element};",
        "  return x0;",
    ]
    return "\n".join([*lines, "}\n"])


def trial(operation: Custom, dtype: DType) -> str:
    """A file that holds only this operation. A compiler's messages give lines and columns of the expression."""
    strict = '#pragma GCC diagnostic error "-Wimplicit-function-declaration"'
    return f'#include "pj_scalar.h"\n{strict}\n' + scalar(operation, dtype, f'#line 1 "{FILE}"\n')
