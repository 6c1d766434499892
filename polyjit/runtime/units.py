"""Builds a large program in several files side by side, and each distinct function of it once.

A function is known by its text, with its own names and its comments left out. So two that differ only in those are
compiled once, and one that an earlier program had is linked from that program's object file in the disk cache.
"""

from __future__ import annotations

import functools
import os
import re
from dataclasses import dataclass

from polyjit.codegen import Code
from polyjit.runtime import cache, compiler, store
from polyjit.runtime.compiler import Toolchain

SHORT_UNIT = 4_000  # characters; fewer are not worth a compiler of their own
LONG_UNIT = 50_000  # length is a poor guide to time, so past this more compilers than processors even it out
MAX_UNITS = 8  # of each kind: those that call no other, and the rest
MAX_OBJECTS = 32  # that a piece may need, or every edit would add to those that are linked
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
    is_leaf: bool  # it calls no other piece, so its object file needs no other


def build(code: Code, toolchain: Toolchain) -> bytes:
    """The shared library."""
    tokens = _tokens(_ONLY_MAKES_AVAILABLE.sub("", code.prelude))
    pieces, declarations = _pieces(code, cache.key_of(" ".join(tokens), toolchain))
    saved, missing = _saved(pieces)
    leaves, others = (_shared_out([piece for piece in missing if piece.is_leaf == wanted]) for wanted in (True, False))
    units = {store.make_key([piece.key for piece in unit]): unit for unit in (*leaves, *others)}
    texts = [*([piece.c for piece in unit] for unit in units.values()), [code.driver, code.entry.c]]
    files = ["\n".join([code.prelude, *declarations, *text]) for text in texts]
    objects = compiler.build_objects(toolchain.command, toolchain.flags, files)
    library = compiler.link(toolchain.command, toolchain.flags, [*objects, *saved.values()])
    for (home, unit), contents in zip(units.items(), objects, strict=False):
        store.write(home, contents)
        needed = [home] if unit[0].is_leaf else [*units, *saved]
        for piece in unit if len(needed) <= MAX_OBJECTS else ():
            store.write(piece.key, " ".join(needed).encode())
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
            text = definition.c.replace(f"static {definition.head}", _WEAK + head)
            pieces.setdefault(key, _Piece(key, before + text, is_leaf))
    return list(pieces.values()), declarations


def _tokens(c: str) -> list[str]:
    return [token for token in _TOKEN.findall(c) if not token.startswith("/*")]


def _anonymous(name: str, tokens: list[str], callees: dict[str, str]) -> str:
    """Its text, with a number for each name that it declares, and the key of each function of ours that it calls."""
    own = {name, *_DECLARED.findall(" ".join(tokens).replace("* ", "*"))}
    numbers = {token: f"@{k}" for k, token in enumerate(filter(own.__contains__, dict.fromkeys(tokens)))}
    return " ".join(numbers.get(token) or callees.get(token, token) for token in tokens)


def _saved(pieces: list[_Piece]) -> tuple[dict[str, bytes], list[_Piece]]:
    """The object files on disk that give some of them, and the rest. A piece's entry names the files that it needs."""
    read = functools.cache(store.read)
    objects: dict[str, bytes] = {}
    missing = []
    for piece in pieces:
        homes = (store.read(piece.key) or b"").decode().split()
        if homes and len(found := {home: data for home in homes if (data := read(home))}) == len(homes):
            objects |= found
        else:
            missing.append(piece)
    return objects, missing


def _shared_out(pieces: list[_Piece]) -> list[list[_Piece]]:
    """In files of about equal length."""
    length = sum(len(piece.c) for piece in pieces)
    count = min(max(_processors(), length // LONG_UNIT), MAX_UNITS, len(pieces), max(length // SHORT_UNIT, 1))
    units: list[list[_Piece]] = [[] for _ in range(count)]
    loads = [0] * count
    for piece in sorted(pieces, key=lambda each: -len(each.c)):
        lightest = loads.index(min(loads))
        units[lightest].append(piece)
        loads[lightest] += len(piece.c)
    return units


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
