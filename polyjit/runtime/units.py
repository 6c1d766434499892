"""Builds a large program in several files side by side, and each distinct function of it once.

A function is known by its text, with its own names and its comments left out. So two that differ only in those are
compiled once, and one that an earlier program had is linked from that program's object file in the disk cache.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from polyjit.codegen import Code
from polyjit.runtime import cache, compiler, store
from polyjit.runtime.compiler import Toolchain

SHORT_UNIT = 3_000  # characters; fewer are not worth a compiler of their own
LONG_UNIT = 50_000  # length is a poor guide to time, so past this more compilers than processors even it out
MAX_UNITS = 16
SHORT_PART = 2_000  # characters of C

_TOKEN = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"|(?:\.|->)?\w+|\S', re.DOTALL)  # a member keeps its dot
_DECLARED = re.compile(r"\b(?:u?int\d+_t|float|double|bool|[a-z]\d+x\d+) \**(?:restrict )?(\w+)")
_ONLY_MAKES_AVAILABLE = re.compile(r"^#(?:include |define PJ_USE_).*", re.MULTILINE)
_HIDDEN = '__attribute__((visibility("hidden"))) '
_WEAK = "__attribute__((weak)) "  # object files from different programs may have a function in common


@dataclass(frozen=True)
class _Piece:
    """A function that other files can call, after the short parts that only it calls."""

    key: str
    c: str
    is_leaf: bool  # it calls no other piece, so its object file is of use to any program


def build(code: Code, toolchain: Toolchain) -> bytes:
    """The shared library."""
    tokens = _tokens(_ONLY_MAKES_AVAILABLE.sub("", code.prelude))
    pieces, declarations = _pieces(code, cache.key_of(" ".join(tokens), toolchain))
    saved, missing = _saved(piece for piece in pieces if piece.is_leaf)
    leaves = _shared_out(missing, _processors())
    others = _shared_out([piece for piece in pieces if not piece.is_leaf], 1) or [[]]
    files = [[code.prelude, *declarations, *(piece.c for piece in unit)] for unit in (*leaves, *others)]
    files[-1] += [code.driver, code.entry.c]
    objects = compiler.build_objects(toolchain.command, toolchain.flags, ["\n".join(file) for file in files])
    library = compiler.link(toolchain.command, toolchain.flags, [*objects, *saved])
    for unit, contents in zip(leaves, objects, strict=False):
        store.write(home := store.make_key([piece.key for piece in unit]), contents)
        for piece in unit:
            store.write(piece.key, home.encode())
    return library


def _pieces(code: Code, context: str) -> tuple[list[_Piece], list[str]]:
    """The distinct ones, and what lets any file call each by the name that it has in this program."""
    keys: dict[str, str] = {}
    short: dict[str, _Piece] = {}
    pieces: dict[str, _Piece] = {}
    declarations = []
    for function in code.functions:
        for definition in function.definitions:
            name, tokens = definition.head.partition("(")[0].split()[-1], _tokens(definition.c)
            callees = [token for token in dict.fromkeys(tokens) if token in keys]
            key = store.make_key(context, _anonymous(name, tokens, keys))
            keys[name] = key
            inside = [short[callee] for callee in callees if callee in short]
            is_leaf = len(inside) == len(callees) and all(part.is_leaf for part in inside)
            before = "".join(f"{part.c}\n" for part in inside)
            # A short part may be called often, which is cheaper if the compiler sees both sides.
            if name != function.name and len(definition.c) < SHORT_PART:
                short[name] = _Piece(key, before + definition.c, is_leaf)
                continue
            head = _HIDDEN + definition.head
            declarations.append(f"#define {name} pj_code_{key[:32]}\n{head};")
            text = definition.c.replace(f"static {definition.head}", _WEAK * is_leaf + head)
            pieces.setdefault(key, _Piece(key, before + text, is_leaf))
    return list(pieces.values()), declarations


def _tokens(c: str) -> list[str]:
    return [token for token in _TOKEN.findall(c) if not token.startswith("/*")]


def _anonymous(name: str, tokens: list[str], callees: dict[str, str]) -> str:
    """Its text, with a number for each name that it declares, and the key of each function of ours that it calls."""
    own = {name, *_DECLARED.findall(" ".join(tokens).replace("* ", "*"))}
    numbers = {token: f"@{k}" for k, token in enumerate(filter(own.__contains__, dict.fromkeys(tokens)))}
    return " ".join(numbers.get(token) or callees.get(token, token) for token in tokens)


def _saved(pieces: Iterable[_Piece]) -> tuple[list[bytes], list[_Piece]]:
    """The object files on disk that hold some of them, and the rest."""
    objects: dict[bytes, bytes | None] = {}
    missing = []
    for piece in pieces:
        if (home := store.read(piece.key)) and home not in objects:
            objects[home] = store.read(home.decode())
        if not home or objects[home] is None:
            missing.append(piece)
    return [contents for contents in objects.values() if contents], missing


def _shared_out(pieces: list[_Piece], processors: int) -> list[list[_Piece]]:
    """In files of about equal length."""
    length = sum(len(piece.c) for piece in pieces)
    count = min(max(processors, length // LONG_UNIT), MAX_UNITS, len(pieces), max(length // SHORT_UNIT, 1))
    units: list[list[_Piece]] = [[] for _ in range(count)]
    loads = [0] * count
    for piece in sorted(pieces, key=lambda each: -len(each.c)):
        lightest = loads.index(min(loads))
        units[lightest].append(piece)
        loads[lightest] += len(piece.c)
    return units


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
