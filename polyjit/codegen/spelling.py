"""How C spells types, constants, names and comments."""

from __future__ import annotations

import math
import re
import unicodedata

import numpy as np

from polyjit.ir.dtypes import BOOL, DType, Number

_KEYWORDS = """alignas alignof asm auto bool break case char const constexpr continue default do double else enum
extern false float for goto if inline int long nullptr register restrict return short signed sizeof static struct
switch true typedef typeof union unsigned void volatile while linux unix errno offsetof isnan isinf isfinite signbit
isnormal fpclassify math_errhandling arena status fuel team spans main free"""
# The type-generic macros expand to these, so a variable must not hide one.
_LIBRARY = """fabs sqrt cbrt floor ceil trunc rint exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh
cosh tanh asinh acosh atanh atan2 hypot erf erfc pow fmod fma copysign nextafter"""
RESERVED = frozenset([*_KEYWORDS.split(), *(name + suffix for name in _LIBRARY.split() for suffix in ("", "f"))])

_TAKEN = re.compile(r"^(pj_|PJ_|omp_|M_|\d)|_t$|^[fiu](8|16|32|64)(x\d+)?$|^[A-Z][A-Z_0-9]{2,}$")


def identifier(name: str) -> str:
    """The nearest name that no header or keyword can have a use for."""
    plain = "".join(map(_in_ascii, unicodedata.normalize("NFKD", name)))
    plain = re.sub(r"\W+", "_", plain).strip("_")[:40] or "v"
    if _TAKEN.search(plain):
        return f"v_{plain}" + "_" * plain.endswith("_t")
    return f"{plain}_" if plain in RESERVED else plain


def _in_ascii(character: str) -> str:
    """Greek letters are spelled out."""
    words = unicodedata.name(character, "?").split()
    if words[0] == "GREEK":
        return words[-1].title() if character.isupper() else words[-1].lower()
    return character if character.isascii() else character.casefold().encode("ascii", "ignore").decode()


def comment(text: str) -> str:
    """Text that cannot end or nest a comment, or continue a line."""
    return "".join(c if c.isprintable() and c not in "*\\?" else "_" for c in text)


def scalar_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return f"{'int' if dtype.kind == 'i' else 'uint'}{8 * dtype.itemsize}_t"


def element(dtype: DType) -> str:
    """As in the names of the helpers."""
    return f"{'u' if dtype == BOOL else dtype.kind}{8 * dtype.itemsize}"


def literal(value: Number, dtype: DType) -> str:
    if dtype.kind != "f":
        if dtype.kind == "i" and int(value) in (-(2**63), 2**63 - 1):
            return "INT64_MIN" if value < 0 else "INT64_MAX"
        return str(int(value)) + {("u", 4): "u", ("u", 8): "ull"}.get((dtype.kind, dtype.itemsize), "")
    if not math.isfinite(value):
        text = "-" * (math.copysign(1, value) < 0) + ("NAN" if math.isnan(value) else "INFINITY")
        return text if dtype.itemsize == 4 else f"(double){text}"
    # The shortest digits that read back as this very value.
    return f"{np.float32(value)!s}f" if dtype.itemsize == 4 else repr(float(value))
