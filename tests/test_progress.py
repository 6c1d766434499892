"""A long compile shows one line, and Ctrl-C during it leaves nothing behind."""

import io
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from sandbox import eventually

import polyjit
from polyjit import building, progress
from polyjit.runtime import compiler


class Terminal(io.StringIO):
    def isatty(self):
        return True


def slow_compile(monkeypatch, stream, wait):
    def library(*args, real=building.Library):
        wait()
        return real(*args)

    def doubled(x):
        return x * 2

    monkeypatch.setattr(progress, "PATIENCE", 0.01)
    monkeypatch.setattr(progress, "REFRESH", 0.01)
    monkeypatch.setattr(building, "Library", library)
    monkeypatch.setattr(sys, "stderr", stream)
    polyjit.jit(doubled, strict=True, opt=0)(np.ones(3))


def test_a_terminal_gets_one_line_that_is_cleared(monkeypatch):
    stream = Terminal()
    slow_compile(monkeypatch, stream, lambda: eventually(lambda: "doubled: C compiler" in stream.getvalue(), 10))
    text = stream.getvalue()
    assert "polyjit is compiling doubled: C compiler" in text and "\n" not in text
    *_, last, blank = filter(None, text.split("\r"))
    assert blank == " " * len(last.rstrip())


def test_the_line_is_cleared_after_ctrl_c(monkeypatch):
    def interrupt():
        eventually(stream.getvalue, 10)
        raise KeyboardInterrupt

    stream = Terminal()
    with pytest.raises(KeyboardInterrupt):
        slow_compile(monkeypatch, stream, interrupt)
    assert re.search(r"\r +\r$", stream.getvalue())


def test_a_pipe_gets_nothing(monkeypatch):
    slow_compile(monkeypatch, stream := io.StringIO(), lambda: time.sleep(0.1))
    assert stream.getvalue() == ""


def test_debug_gives_the_time_of_each_stage(monkeypatch, caplog, empty_cache):
    monkeypatch.setenv("POLYJIT_DEBUG", "1")
    polyjit.jit(lambda x: x + 1, opt=0)(np.ones(3))
    for stage in ("capture", "lowering and ISL", "loop passes", "printing C", "C compiler"):
        assert re.search(rf"{stage} \d+\.\d+", caplog.text)


def test_ctrl_c_during_a_compile_leaves_no_process_and_no_damage(sandbox):
    armed, started = sandbox.path / "armed", sandbox.path / "started"
    sandbox.compiler(f"if [ -e {armed} ]; then rm {armed}; sleep 100 & echo $! > {started}; wait; fi")
    process = sandbox.start(f"""
        import numpy as np, polyjit, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        toolchain.find()
        open({str(armed)!r}, "w").close()
        double = polyjit.jit(lambda x: x * 2, strict=True, opt=0)
        try:
            double(np.ones(2))
        except KeyboardInterrupt:
            print(double(np.ones(2)), double.cache_info().variants)
    """)
    assert eventually(lambda: started.exists() and started.read_text().strip())
    os.killpg(process.pid, signal.SIGINT)
    assert sandbox.finish(process) == "[2. 2.] 1"
    assert eventually(lambda: not is_running(int(started.read_text())), 10)
    assert not list(sandbox.temporary.iterdir())
    assert all(path.suffix == ".polyjit" for path in sandbox.cache.iterdir())


def test_ctrl_c_as_a_compiler_starts_still_stops_it(monkeypatch):
    real, started = subprocess.Popen, []

    def interrupted(*args, **kwargs):
        started.append(real(*args, **kwargs))
        signal.raise_signal(signal.SIGINT)
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            compiler.build(["sh", "-c", "sleep 100"], [], "")
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert started[0].wait(10) == -signal.SIGKILL


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().split()[2] != "Z"
    except FileNotFoundError:
        return False
