"""Builds a large program in several files side by side, and each distinct function of it once.

A function is known by its text, with its own names and its comments left out. So two that differ only in those are
compiled once, and one that an earlier program had is linked from that program's object file in the disk cache.
The subroutines are finished first, and are compiled while the passes are still at work on the kernels.
"""

from __future__ import annotations

import functools
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from polyjit.codegen import Code, KernelCode, Subroutines
from polyjit.runtime import cache, compiler, store
from polyjit.runtime.compiler import Toolchain

SHORT_UNIT = 4_000  # characters; fewer are not worth a compiler of their own
LONG_UNIT = 50_000  # length is a poor guide to time, so past this more compilers than processors even it out
MAX_UNITS = 8  # of each kind: subroutines, other functions that call none, and the rest
MAX_OBJECTS = 32  # that a piece may need, or every edit would add to those that are linked
MANY_PRODUCTS = 6  # from which on the code around their tiles is optimised less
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


class Build(ExitStack):
    """The compilers that are at work on one program. Leaving it stops them."""

    def __init__(self, toolchain: Toolchain) -> None:
        super().__init__()
        self._toolchain = toolchain
        self._objects: dict[str, bytes] = {}  # from the disk, by their homes there
        self._needs: dict[str, list[str]] = {}  # for each piece in hand, the homes of its object file and its callees'
        self._running: list[tuple[dict[str, list[_Piece]], Callable[[], list[bytes]]]] = []
        self._has_driver = False

    def start_subroutines(self, subroutines: Subroutines) -> tuple[dict[str, str], list[str]]:
        """Gives the key of each of their functions, and the declarations of all."""
        keys: dict[str, str] = {}
        pieces, declarations = _pieces(subroutines.functions, cache.key_of("", self._toolchain), keys)
        if missing := self._missing(pieces):
            units = _shared_out(missing, _processors())
            self._start([subroutines.prelude, *declarations], units)
        return keys, declarations

    def start(self, code: Code) -> None:
        if self._has_driver:
            return
        keys, shared = self.start_subroutines(code.subroutines)
        tokens = _tokens(_ONLY_MAKES_AVAILABLE.sub("", code.prelude))
        pieces, declarations = _pieces(code.own, cache.key_of(" ".join(tokens), self._toolchain), keys)
        missing = self._missing(pieces)
        leaves, callers = ([piece for piece in missing if piece.is_leaf == wanted] for wanted in (True, False))
        driver = [code.driver, code.entry.c]
        if _length(callers) < SHORT_PART:  # not worth a compiler or a place on disk
            driver, callers = [*(piece.c for piece in callers), *driver], []
        # Each file parses the headers anew, so the kinds divide the processors between them.
        shares = (
            (kind, math.ceil(_processors() * _length(kind) / _length(missing))) for kind in (leaves, callers) if kind
        )
        units = [unit for kind, share in shares for unit in _shared_out(kind, share)]
        self._start([code.prelude, *shared, *declarations], units, driver)
        self._has_driver = True

    def library(self, code: Code) -> bytes:
        """Waits for the compilers, and links."""
        self.start(code)
        results = [(units, wait()) for units, wait in self._running]
        objects = [*(contents for _, each in results for contents in each), *self._objects.values()]
        library = compiler.link(self._toolchain.command, self._toolchain.flags, objects)
        for units, each in results:
            for (home, unit), contents in zip(units.items(), each, strict=False):
                store.write(home, contents)
                for piece in unit if len(self._needs[unit[0].key]) <= MAX_OBJECTS else ():
                    store.write(piece.key, " ".join(self._needs[piece.key]).encode())
        return library

    def _missing(self, pieces: list[_Piece]) -> list[_Piece]:
        """Those that are neither being compiled nor on disk, where a piece's entry names the files that it needs."""
        read, missing = functools.cache(store.read), []
        for piece in (piece for piece in pieces if piece.key not in self._needs):
            homes = (store.read(piece.key) or b"").decode().split()
            if homes and len(found := {home: data for home in homes if (data := read(home))}) == len(homes):
                self._objects |= found
                self._needs[piece.key] = homes
            else:
                missing.append(piece)
        return missing

    def _start(self, head: list[str], units: list[list[_Piece]], *others: list[str]) -> None:
        """A compiler for each unit, and for each of the `others`, whose object files are not kept."""
        by_home = {store.make_key([piece.key for piece in unit]): unit for unit in units}
        everything = list(dict.fromkeys([*by_home, *(home for homes in self._needs.values() for home in homes)]))
        for home, unit in by_home.items():
            homes = [home] if all(piece.is_leaf for piece in unit) else everything
            self._needs |= dict.fromkeys((piece.key for piece in unit), homes)
        files = ["\n".join([*head, *text]) for text in (*([piece.c for piece in unit] for unit in units), *others)]
        compilers = compiler.start_objects(self._toolchain.command, self._toolchain.flags, files)
        self._running.append((by_home, self.enter_context(compilers)))


def _pieces(functions: Sequence[KernelCode], context: str, keys: dict[str, str]) -> tuple[list[_Piece], list[str]]:
    """The distinct ones, and what lets any file call each by its name in this program. It adds to the `keys`."""
    short: dict[str, _Piece] = {}
    pieces: dict[str, _Piece] = {}
    declarations = []
    definitions = [each for function in functions for each in function.definitions]
    has_many = sum(each.only_directs and not each.only_launches for each in definitions) >= MANY_PRODUCTS
    for function in functions:
        for definition in function.definitions:
            name, tokens = definition.head.partition("(")[0].split()[-1], _tokens(definition.c)
            callees = [token for token in dict.fromkeys(tokens) if token in keys]
            key = store.make_key(context, _anonymous(name, tokens, keys))
            keys[name] = key
            inside = {callee: short[callee] for callee in callees if callee in short}
            is_leaf = len(inside) == len(callees) and all(part.is_leaf for part in inside.values())
            before = "".join(_each_once(inside))
            # A short part may be called often, which is cheaper if the compiler sees both sides.
            if name != function.name and len(definition.c) < SHORT_PART:
                short[name] = _Piece(key, before + definition.c, is_leaf)
                continue
            is_light = definition.only_launches or (definition.only_directs and has_many)
            head = _HIDDEN + "PJ_LIGHT " * is_light + definition.head
            declarations.append(f"#define {name} pj_code_{key[:32]}\n{head};")
            text = definition.c.replace(f"static {definition.head}", _WEAK + head)
            pieces.setdefault(key, _Piece(key, before + text, is_leaf))
    return list(pieces.values()), declarations


def _each_once(parts: dict[str, _Piece]) -> Iterator[str]:
    """The text of these short parts, in which one that repeats another is only a name for it."""
    firsts: dict[str, str] = {}
    for name, part in parts.items():
        first = firsts.setdefault(part.key, name)
        yield f"{part.c}\n" if first == name else f"#define {name} {first}\n"


def _tokens(c: str) -> list[str]:
    return [token for token in _TOKEN.findall(c) if not token.startswith("/*")]


def _anonymous(name: str, tokens: list[str], callees: dict[str, str]) -> str:
    """Its text, with a number for each name that it declares, and the key of each function of ours that it calls."""
    own = {name, *_DECLARED.findall(" ".join(tokens).replace("* ", "*"))}
    numbers = {token: f"@{k}" for k, token in enumerate(filter(own.__contains__, dict.fromkeys(tokens)))}
    return " ".join(numbers.get(token) or callees.get(token, token) for token in tokens)


def _length(pieces: list[_Piece]) -> int:
    return sum(len(piece.c) for piece in pieces)


def _shared_out(pieces: list[_Piece], processors: int) -> list[list[_Piece]]:
    """In files of about equal length."""
    length = _length(pieces)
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
