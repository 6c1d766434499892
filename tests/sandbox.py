"""Fresh Python processes with a cache, a temporary directory and compilers of their own."""

import os
import shlex
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from polyjit.runtime import toolchain

ROOT = Path(__file__).resolve().parent.parent

PRELUDE = """
import os, cffi
from polyjit.runtime import cache, loader, toolchain

def load(source):
    ffi = cffi.FFI()
    ffi.cdef("int answer(void);")
    return cache.load(lambda path: ffi.dlopen(path, loader.FLAGS), source, toolchain.find())

def answer(value=42):
    library, from_disk = load("int answer(void) { return %d; }" % value)
    return library.answer(), from_disk
"""


class Sandbox:
    def __init__(self, path):
        self.path = path
        self.cache = path / "cache"
        self.temporary = path / "tmp"
        self.temporary.mkdir()
        self.environment = {
            **os.environ,
            "POLYJIT_CACHE_DIR": str(self.cache),
            "TMPDIR": str(self.temporary),
            "PYTHONPATH": str(ROOT),
            "OMP_NUM_THREADS": "2",
        }

    def compiler(self, before="", name="wrapped-cc"):
        """Use a shell script that runs `before` and then the real compiler."""
        script = self.path / name
        script.write_text(f'#!/bin/sh\n{before}\nexec {shlex.join(toolchain.find().command)} "$@"\n')
        script.chmod(0o755)
        self.environment["POLYJIT_CC"] = shlex.quote(str(script))
        return script

    def start(self, code, launcher=()):
        return self.python("-c", PRELUDE + textwrap.dedent(code), launcher=launcher)

    def run(self, code, launcher=()):
        """What the code prints. It has to succeed."""
        return self.finish(self.start(code, launcher))

    def script(self, *parts, arguments=()):
        """What a program prints. It is a file, so its functions have source, and it has NumPy and polyjit."""
        path = self.path / "script.py"
        path.write_text("\n".join(["import os, sys, numpy as np, polyjit", *map(textwrap.dedent, parts)]))
        return self.finish(self.python(path, *arguments))

    def command_line(self, *arguments, status=0):
        return self.finish(self.python("-m", "polyjit", *arguments), status)

    def finish(self, process, status=0):
        try:
            output, self.errors = process.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        assert process.returncode == status, self.errors
        return output.strip()

    def python(self, *arguments, launcher=()):
        return subprocess.Popen(
            [*launcher, sys.executable, *arguments],
            cwd=self.path,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()
