"""A sample of generated C under AddressSanitizer and UBSan. `scripts/sanitize` runs the whole suite that way."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def has_sanitizers():
    if sys.platform != "linux" or not shutil.which("gcc"):
        return False
    found = [
        subprocess.check_output(["gcc", f"-print-file-name=lib{name}.so"], text=True) for name in ("asan", "stdc++")
    ]
    return all(os.path.isfile(path.strip()) for path in found)


pytestmark = pytest.mark.skipif(not has_sanitizers(), reason="needs GCC with its sanitizers, on Linux")


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sanitized")
    environment = {**os.environ, "POLYJIT_CC": "gcc", "POLYJIT_CACHE_DIR": str(directory), "PYTHONPATH": str(ROOT)}

    def run(code, mode="--run"):
        script = directory / "script.py"
        script.write_text("import numpy as np\nimport polyjit\n" + textwrap.dedent(code))
        command = [ROOT / "scripts" / "sanitize", mode, sys.executable, script]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)

    return run


def test_generated_code_is_clean(sanitized):
    process = sanitized("""
        from tests.compare import check
        from tests.random_programs.miniature import lowered_thresholds

        def program(x, rows):
            y = np.pad(x, 1)[:-2, 2:] @ x.T
            y[1:] = y[:-1] - y.max(axis=0)
            np.add.at(y, rows, y[rows[::-1]])
            for i in range(1, len(y)):
                y[i, :i] -= y[i - 1, :i]
            return y.sum(axis=1), rows << rows

        def call(n, m):
            return np.arange(n * m, dtype=np.float32).reshape(n, m) % 3, np.arange(-n, n, 3)

        with lowered_thresholds():
            jitted = check(program, call(7, 9), call(33, 17), call(16, 65), call(70, 5))
        assert "pj_fence(" in jitted.inspect(*call(7, 9)).c
        print("compared")
    """)
    assert (process.returncode, process.stdout, process.stderr) == (0, "compared\n", "")


def test_containers_leak_nothing_and_a_leak_is_caught(sanitized):
    process = sanitized(
        """
        import contextlib, ctypes
        from polyjit.runtime import cache, toolchain
        from tests.random_programs.miniature import unoptimised_c

        @polyjit.jit(strict=True, opt=1)
        def groups(keys, wanted):
            found = {}
            for key in keys:
                found.setdefault(key % 7, []).append(key)
            return found[wanted]

        with unoptimised_c():
            for n in (50, 5000, 3):
                with contextlib.suppress(KeyError):
                    groups(np.arange(n), 5)
            polyjit.release_scratch()
            source = "void *malloc(unsigned long); void lose(void) { for (int k = 9; k--;) malloc(1001); }"
            library, _ = cache.load(ctypes.CDLL, source, toolchain.find())
            library.lose()
        """,
        "--leaks",
    )
    (sizes,) = re.findall(r"SUMMARY: AddressSanitizer: (\d+) byte\(s\) leaked in (\d+)", process.stderr)
    assert int(sizes[0]) == 1001 * int(sizes[1]), process.stderr


def test_a_read_past_an_argument_is_caught(sanitized):
    process = sanitized("""
        one_too_long = np.lib.stride_tricks.as_strided(np.ones(1000), (1001,))
        polyjit.jit(lambda x: x + 1, strict=True, opt=1)(one_too_long)
    """)
    assert process.returncode != 0
    assert "heap-buffer-overflow" in process.stderr
    assert "READ of size 8" in process.stderr


def test_a_write_past_a_temporary_inside_the_arena_is_caught(sanitized):
    process = sanitized(r"""
        import re
        from polyjit.runtime import compiler

        def build_with_short_temporaries(command, flags, source, build=compiler.build):
            return build(command, flags, re.sub(r"(pj_fence\(.*)\);", r"\1 - 8);", source))

        compiler.build = build_with_short_temporaries
        polyjit.jit(lambda x: np.sqrt(x).sum() + 1, strict=True, opt=0)(np.ones(1003))
    """)
    assert process.returncode != 0
    assert "use-after-poison" in process.stderr
    assert "WRITE of size 8" in process.stderr


def test_undefined_behaviour_is_caught(sanitized):
    process = sanitized("""
        import ctypes
        from polyjit.runtime import cache, toolchain

        library, _ = cache.load(ctypes.CDLL, "int shift(int n) { return 1 << n; }", toolchain.find())
        library.shift(40)
    """)
    assert process.returncode != 0
    assert "shift exponent 40 is too large" in process.stderr
