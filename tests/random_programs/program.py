"""A program as text."""

import bisect
import collections
import copy
import functools
import hashlib
import heapq
import itertools
import linecache
import math
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

import numpy as np
import scipy.linalg
import scipy.special

from polyjit.ir.directives import Directive
from tests.random_programs import creatures, transcript

NAMESPACE = {"np": np, "math": math, "special": scipy.special, "linalg": scipy.linalg, "warnings": warnings}
NAMESPACE |= {"bisect": bisect, "collections": collections, "functools": functools, "heapq": heapq}
NAMESPACE |= {"copy": copy, "itertools": itertools, "Ant": creatures.Ant, "Queen": creatures.Queen}
NAMESPACE |= {"LOG": transcript.LOG, "Stop": transcript.Stop, "opaque": transcript.opaque}


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str  # a NumPy dtype, or "int" or "float" for a Python scalar
    axes: str = ""  # a character each: n, m or k for a size that varies, or a digit. An "int" with one is that size.
    indexes: str = ""  # for an array of indices, the size that they stay within


@dataclass(frozen=True)
class Program:
    parameters: tuple[Parameter, ...]
    lines: tuple[str, ...] = ()  # `return ...` in them returns the results early
    results: tuple[str, ...] = ()
    is_pure: bool = False  # it is known to write no argument and to have no effect
    plan: tuple[Directive, ...] = ()

    @cached_property
    def body(self) -> str:
        text = "".join(f"    {line}\n" for line in (*self.lines, "return ..."))
        return text.replace("return ...", f"return {', '.join(self.results)}".strip())

    @cached_property
    def used(self) -> tuple[Parameter, ...]:
        words = set(re.findall(r"\w+", self.body))
        return tuple(parameter for parameter in self.parameters if parameter.name in words)

    @cached_property
    def source(self) -> str:
        return f"def program({', '.join(parameter.name for parameter in self.used)}):\n{self.body}"

    @property
    def compiles_whole(self) -> bool:
        return "opaque(" not in self.body

    @cached_property
    def _code(self) -> CodeType:
        source = self.source
        file = f"<random program {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        return compile(source, file, "exec")

    def load(self) -> Callable:
        namespace = dict(NAMESPACE)
        exec(self._code, namespace)
        return namespace["program"]
