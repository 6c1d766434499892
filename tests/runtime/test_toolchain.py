"""Finding, probing and running the compiler, and living with its OpenMP runtime."""

import platform
import shlex
import shutil
import subprocess
import sys

import cffi
import pytest
from sandbox import eventually

from polyjit.errors import Unsupported
from polyjit.ir.target import Target
from polyjit.runtime import cache, compiler, probe, toolchain

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86 flags")

TEAM_SIZE = '''
TEAM_SIZE = """
int answer(void) {
  int threads = 0;
#pragma omp parallel reduction(+ : threads)
  threads++;
  return threads;
}"""
'''


@pytest.fixture(params=["gcc", "clang"])
def installed(request):
    if not shutil.which(request.param):
        pytest.skip(f"needs {request.param}")
    return request.param


@pytest.fixture
def find(tmp_path, monkeypatch):
    """`toolchain.find` for a value of POLYJIT_CC, as if for the first time."""
    toolchain.find()

    def find(setting):
        monkeypatch.setattr(toolchain, "_found", {})
        monkeypatch.setenv("POLYJIT_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("POLYJIT_CC", str(setting))
        return toolchain.find()

    return find


@pytest.fixture
def threaded(sandbox, installed):
    sandbox.environment["POLYJIT_CC"] = installed
    if sandbox.run("print(toolchain.find().target.openmp)") != "True":
        pytest.skip(f"{installed} has no OpenMP")
    return sandbox


def refusing(*flags):
    """Shell code that fails on any of these arguments."""
    return f'for word; do case "$word" in {"|".join(flags)}) exit 1;; esac; done'


def load(source, tools, declarations=""):
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    return cache.load(ffi.dlopen, source, tools)[0]


def test_arithmetic_is_numpys(find, installed):
    source = """
        int wraps(int x) { return x + 1 < x; }
        double multiply_add(double a, double b, double c) { return a * b + c; }
        int is_nan(double x) { return x != x; }
        int vector_bytes(void) { return PJ_VECTOR_BYTES; }
    """
    declarations = """
        int wraps(int); double multiply_add(double, double, double);
        int is_nan(double); int vector_bytes(void);
    """
    tools = find(installed)
    library = load(source, tools, declarations)
    assert library.wraps(2**31 - 1)
    assert library.multiply_add(0.1, 10.0, -1.0) == 0  # an FMA gives 5.6e-17
    assert library.is_nan(float("nan"))
    assert library.vector_bytes() == tools.target.vector_bytes
    assert sys.float_info.min / 2 > 0


def test_found_once_for_each_setting(find, installed, monkeypatch):
    first = find(installed)
    monkeypatch.setenv("POLYJIT_CC", f"{installed} -g")
    assert toolchain.find().command == (installed, "-g")
    monkeypatch.setenv("POLYJIT_CC", installed)
    assert toolchain.find() is first


@x86_only
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-march=x86-64", (16, 16, False)),
        ("-mno-avx", (16, 16, False)),
        ("-march=haswell", (32, 16, True)),
        ("-march=haswell -mno-avx2", (16, 16, True)),
    ],
)
def test_arguments_limit_the_target(find, installed, arguments, expected):
    target = find(f"{installed} {arguments}").target
    assert (target.vector_bytes, target.registers, target.fma) == expected


@x86_only
def test_avx512_gets_full_width(installed):
    # Without loading anything, since this CPU may lack it.
    findings = probe._ask_preprocessor((installed, "-march=skylake-avx512"))
    assert (findings.vector_bytes, findings.registers, findings.fma) == (64, 32, True)
    assert "-mprefer-vector-width=512" in probe._flags(findings)


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
def test_arm_is_read_from_its_macros():
    findings = probe._ask_preprocessor(("clang", "--target=aarch64-none-elf", "-ffreestanding", "-march=armv8-a"))
    assert (findings.vector_bytes, findings.registers, findings.fma, findings.libmvec) == (16, 32, True, 0)


def test_compiler_without_any_extras(find, sandbox):
    tools = find(sandbox.compiler(refusing("*=native", "-fopenmp*", "-lmvec")))
    assert not [flag for flag in tools.flags if "native" in flag or "openmp" in flag or "mvec" in flag.lower()]
    assert load("int one(void) { return 1; }", tools, "int one(void);").one() == 1


def test_losing_libmvec_keeps_openmp(find, sandbox):
    plain, without = sandbox.compiler(name="plain"), sandbox.compiler(refusing("-lmvec"))
    usual, tools = find(plain).target, find(without)
    assert not [flag for flag in tools.flags if "mvec" in flag.lower()]
    assert tools.target == usual


def test_openmp_that_builds_but_does_not_load(find, sandbox, caplog):
    unresolved = "-Domp_get_max_threads=not_in_any_library"
    plain, script = sandbox.compiler(name="plain"), sandbox.compiler(f'set -- "$@" {unresolved}')
    usual = find(plain).target
    caplog.clear()
    tools = find(script)
    toolchain.find()
    assert tools.target == Target(usual.vector_bytes, usual.registers, usual.fma, openmp=False)
    assert "-fopenmp-simd" in tools.flags
    assert caplog.text.count("one thread") == 1


def test_openmp_can_be_switched_off(find, installed):
    assert not find(f"{installed} -fno-openmp").target.openmp


def test_warm_process_runs_no_compiler(sandbox):
    sandbox.compiler("touch ran")
    cold = sandbox.run("answer(); print(toolchain.find())")
    (sandbox.path / "ran").unlink()
    assert sandbox.run("answer(); print(toolchain.find())") == cold
    assert not (sandbox.path / "ran").exists()


def test_threads_share_one_probe(sandbox):
    sandbox.compiler('case "$*" in *-dM*) echo >> probes;; esac')
    code = """
        from concurrent.futures import ThreadPoolExecutor
        print([value for value, _ in ThreadPoolExecutor(8).map(answer, range(8))])
    """
    assert sandbox.run(code) == str(list(range(8)))
    assert (sandbox.path / "probes").read_text() == "\n"


def test_no_compiler_says_how_to_get_one(find, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(Unsupported, match=r"apt install gcc.*dnf install gcc.*xcode-select.*`cc` extra"):
        find("")


def test_broken_compiler_is_passed_over_for_ziglang(find, sandbox, monkeypatch):
    # The real compiler may itself be ziglang, and must not find the stand-in.
    real = sandbox.compiler(f"unset PYTHONPATH; PATH={shlex.quote(sandbox.environment['PATH'])}")
    package = sandbox.path / "ziglang"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text(f"import os, sys; os.execv({str(real)!r}, sys.argv[1:])")
    sandbox.compiler("exit 1", name="cc")
    monkeypatch.syspath_prepend(sandbox.path)
    monkeypatch.setenv("PYTHONPATH", str(sandbox.path))
    monkeypatch.setenv("PATH", str(sandbox.path))
    assert find("").command == (sys.executable, "-m", "ziglang", "cc")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("no-such-compiler -O1", "no C compiler was found at POLYJIT_CC"),
        ("false", "`false` does not work"),
        ("true", "`true` does not work"),
        ("cc 'unclosed", "is not a command"),
        ("cc -ffast-math", "changes floating-point results"),
    ],
)
def test_bad_setting_is_refused(find, setting, message):
    with pytest.raises(Unsupported, match=message):
        find(setting)


def test_failing_compile_shows_the_compilers_output():
    with pytest.raises(RuntimeError, match=r"error.*undeclared_name"):
        load("int f(void) { return undeclared_name; }", toolchain.find())


def test_missing_symbol_is_an_error_before_any_call():
    with pytest.raises(RuntimeError, match="not_in_any_library"):
        load("int not_in_any_library(void); int f(void) { return not_in_any_library(); }", toolchain.find())


@pytest.mark.skipif(not shutil.which("ps"), reason="needs ps")
def test_timeout_ends_the_compiler_and_its_children(find, sandbox, monkeypatch):
    pid = sandbox.path / "pid"
    tools = find(sandbox.compiler(f'if grep -qs slow "$1"; then sleep 100 & echo $! > "{pid}"; wait; fi'))
    monkeypatch.setattr(compiler, "TIMEOUT_SECONDS", 1)
    with pytest.raises(Unsupported, match="more than 1 s"):
        load("int slow;", tools)

    def ended():
        ps = subprocess.run(["ps", "-o", "stat=", "-p", pid.read_text().strip()], capture_output=True)
        return ps.stdout.strip()[:1] in (b"", b"Z")

    assert eventually(ended, seconds=10)


def test_openmp_outlives_the_last_library(threaded):
    code = """
import gc
for _ in range(20):
    library, _ = load(TEAM_SIZE)
    threads = library.answer()
    del library
    gc.collect()
print(threads)
"""
    assert threaded.run(TEAM_SIZE + code) == "2"


def test_fork_after_a_threaded_call(threaded):
    code = """
import signal
library, _ = load(TEAM_SIZE)
for _ in range(3):
    before = library.answer()
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(library.answer())
    print(before, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), library.answer())
"""
    assert threaded.run(TEAM_SIZE + code).splitlines() == ["2 2 2"] * 3


@pytest.mark.parametrize("stage", ["limits.h", "answer"], ids=["probe", "compile"])
def test_fork_while_another_thread_compiles(sandbox, stage):
    sandbox.compiler(
        f'if grep -qs {stage} "$1" && [ ! -e started ]; then\n'
        "touch started; while [ ! -e resume ]; do sleep 0.02; done; fi"
    )
    code = """
        import signal, sys, threading, time
        results = []
        thread = threading.Thread(target=lambda: results.append(answer(1)[0]))
        thread.start()
        while not os.path.exists("started"):
            time.sleep(0.01)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            sys.exit(answer(2)[0])  # runs the exit handlers, which must spare the parent's files
        results.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        open("resume", "w").close()
        thread.join()
        print(results)
    """
    assert sandbox.run(code) == "[2, 1]"


def test_command_line_reports_and_clears(sandbox):
    found = toolchain.find()
    sandbox.environment["OMP_NUM_THREADS"] = "3"
    report = dict(line.split(maxsplit=1) for line in sandbox.command_line().splitlines())
    assert report["compiler"] == shlex.join(found.command)
    assert report["vectors"].startswith(f"{found.target.vector_bytes} bytes")
    assert report["threads"] == ("3" if found.target.openmp else "1 (no OpenMP)")
    assert report["cache"].startswith(f"{sandbox.cache} (2 entries")
    assert sandbox.command_line("--clear-cache").startswith("Removed 2 entries")
    assert not list(sandbox.cache.iterdir())


def test_command_line_without_a_compiler(sandbox):
    sandbox.environment["POLYJIT_CC"] = "no-such-compiler"
    assert "apt install gcc" in sandbox.command_line(status=1)
