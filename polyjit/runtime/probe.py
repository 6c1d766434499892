"""Finding out by trial what a compiler can do on this machine."""

import contextlib
import ctypes
import itertools
import json
import platform
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path

from polyjit.ir.target import Target
from polyjit.runtime import cache, callback, compiler, identity, loader, openmp, store
from polyjit.runtime.compiler import Toolchain
from polyjit.version import VERSION

_FLAGS = (
    "-std=gnu11",
    "-O2",
    "-fwrapv",  # NumPy's integers wrap
    "-fno-strict-aliasing",  # an arena holds one type after another
    "-ffp-contract=off",  # FMAs change rounding, so the code generator places them itself
    "-fno-math-errno",
    "-shared",
    "-fPIC",
)


@dataclass(frozen=True)
class _Findings:
    native_flag: str
    vector_bytes: int
    registers: int
    fma: bool
    libmvec: int  # glibc's minor version, or 0 without libmvec
    gcc: bool
    openmp_flag: str = ""


def probe(command: tuple[str, ...], on_first_use: Callable[[], None]) -> Toolchain:
    """The best toolchain that `command` gives. Raises RuntimeError or OSError if it gives none."""
    key = store.make_key(VERSION, identity.of(command), "findings", [field.name for field in fields(_Findings)])
    if (saved := store.read(key)) is not None:
        with contextlib.suppress(RuntimeError):  # the OpenMP runtime may have been uninstalled
            return _try(command, _Findings(**json.loads(saved)))
    on_first_use()
    *ambitious, plainest = _candidates(command)
    holds_for_all = True
    for findings in ambitious:
        try:
            toolchain = _try(command, findings)
            break
        except loader.LoadError:
            holds_for_all = False  # what loads depends on this process's environment, and on what it has loaded
        except RuntimeError:
            pass
    else:
        findings, toolchain = plainest, _try(command, plainest)
    if holds_for_all:
        store.write(key, json.dumps(asdict(findings)).encode())
    return toolchain


def _candidates(command: tuple[str, ...]) -> list[_Findings]:
    """What might work, best first, so that the usual machine needs one attempt."""
    best = _ask_preprocessor(command)
    openmp_flags = ["-fopenmp-simd", ""] if "-fno-openmp" in command else ["-fopenmp", "-fopenmp-simd", ""]
    libmvecs = [best.libmvec, 0] if best.libmvec else [0]
    return [
        replace(best, openmp_flag=flag, libmvec=libmvec) for flag, libmvec in itertools.product(openmp_flags, libmvecs)
    ]


def _ask_preprocessor(command: tuple[str, ...]) -> _Findings:
    for flag in _native_flags(command):
        with contextlib.suppress(RuntimeError):
            return _read_macros(flag, _macros(command, flag))
    return _read_macros("", _macros(command))


def _native_flags(command: tuple[str, ...]) -> list[str]:
    if any(word.startswith(("-march=", "-mcpu=")) for word in command):
        return []  # ours would override the user's choice
    if platform.machine() == "x86_64":
        return ["-march=native"]  # here -mcpu only tunes
    return ["-mcpu=native", "-march=native"]


def _macros(command: tuple[str, ...], *flags: str) -> dict[str, str]:
    # Any header of the C library brings in its version.
    text = compiler.build(command, [*flags, "-dM", "-E"], "#include <limits.h>\n").decode(errors="replace")
    return dict(re.findall(r"^#define (\w+) (.*)$", text, re.MULTILINE))


def _read_macros(native_flag: str, macros: dict[str, str]) -> _Findings:
    avx512 = "__AVX512F__" in macros
    return _Findings(
        native_flag=native_flag,
        # AVX alone has no 32-byte integer operations, which masks and exp need.
        vector_bytes=64 if avx512 else 32 if "__AVX2__" in macros else 16,
        registers=32 if avx512 or "__aarch64__" in macros else 16,
        fma=avx512 or "__FMA__" in macros or "__ARM_FEATURE_FMA" in macros,
        # A function must exist both where we link and where we run.
        libmvec=min(int(macros.get("__GLIBC_MINOR__", 0)), identity.glibc_minor()),
        gcc="__clang__" not in macros,
    )


def _try(command: tuple[str, ...], findings: _Findings) -> Toolchain:
    # Building is not enough: some compilers accept -fopenmp and make a library that does not load.
    threaded = findings.openmp_flag == "-fopenmp"
    sanitized = any(word.startswith("-fsanitize=") and "address" in word for word in command)
    target = Target(findings.vector_bytes, findings.registers, findings.fma, threaded, sanitized)
    toolchain = Toolchain(command, _flags(findings), target, identity.of(command))
    source = Path(__file__).with_name("resident.c").read_text()
    # The first copy brings in the OpenMP runtime as any package would. The second binds to it as our kernels do.
    cache.load(openmp.open_library, source, toolchain)
    library, _ = cache.load(partial(ctypes.CDLL, mode=loader.FLAGS), source, toolchain)
    if target.openmp:
        if not hasattr(library, "pj_threads"):
            raise RuntimeError("the C compiler ignores -fopenmp")
        openmp.keep(toolchain, library)
    callback.connect(library)
    return toolchain


def _flags(findings: _Findings) -> tuple[str, ...]:
    flags = [
        *_FLAGS,
        findings.native_flag,
        findings.openmp_flag,
        f"-DPJ_VECTOR_BYTES={findings.vector_bytes}",
    ]
    if findings.gcc:
        # GCC 12 loads `c ? a : x[3 * i]` and its neighbours under one mask, and so gives wrong values.
        flags.append("-fno-tree-loop-if-convert")
        # It may write `x[n - i]` as an offset from a null pointer, take that for a fault, and drop the whole call.
        flags.append("-fno-delete-null-pointer-checks")
        flags.append("-fno-tree-sink")  # which would undo `pj_where`
        flags.append("-fno-tree-loop-distribute-patterns")  # which would call memmove for each row of a panel
        flags.append("-pipe")  # the assembler then runs beside the compiler
        flags.append("-ftrack-macro-expansion=0")  # it serves only diagnostics, and takes a tenth of a short compile
    if findings.vector_bytes == 64:
        flags.append("-mprefer-vector-width=512")
    if findings.libmvec:
        flags += [f"-DPJ_LIBMVEC={findings.libmvec}", "-lmvec"]
    return (*filter(None, flags), "-lm", f"-I{compiler.INCLUDE_DIR}")
