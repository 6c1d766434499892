"""The disk cache gives the right code whatever happens to it."""

import dataclasses
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import cffi
import pytest
from sandbox import eventually

from polyjit.runtime import cache, compiler, identity, store, toolchain

SOURCE = "int answer(void) { return 42; }"
COMPILED, FROM_DISK = (42, False), (42, True)


@pytest.fixture
def directory(tmp_path, monkeypatch):
    toolchain.find()  # first, to keep the probe's entries out of the way
    path = tmp_path / "mes données" / "cache"
    monkeypatch.setenv("POLYJIT_CACHE_DIR", str(path))
    return path


def load(source=SOURCE, tools=None):
    ffi = cffi.FFI()
    ffi.cdef("int answer(void);")
    return cache.load(ffi.dlopen, source, tools or toolchain.find())


def answer(source=SOURCE, tools=None):
    library, from_disk = load(source, tools)
    return library.answer(), from_disk


def with_tmpfs(path, options):
    """A launcher for a process that alone sees a tmpfs at `path`."""
    path.mkdir(exist_ok=True)
    launcher = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {options} tmpfs "$0" && exec "$@"', path]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    return launcher


def test_second_load_comes_from_disk(directory):
    assert [answer(), answer()] == [COMPILED, FROM_DISK]


def test_key_covers_the_source(directory):
    answer()
    assert answer(SOURCE.replace("42", "7")) == (7, False)


def test_key_covers_the_flags(directory):
    found = toolchain.find()
    for value in (1, 2):
        tools = dataclasses.replace(found, flags=(*found.flags, f"-DVALUE={value}"))
        assert answer("int answer(void) { return VALUE; }", tools) == (value, False)


def test_key_covers_the_headers(directory, tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "INCLUDE_DIR", tmp_path)
    header = tmp_path / "value.h"
    for value in (1, 2):
        header.write_text(f"#define VALUE {value}\n")
        assert answer(f'#include "{header}"\nint answer(void) {{ return VALUE; }}') == (value, False)


def test_key_covers_the_version(directory, monkeypatch):
    answer()
    monkeypatch.setattr(cache, "VERSION", "another")
    assert answer() == COMPILED


def test_key_covers_the_cpu(sandbox):
    another_cpu = "from polyjit.runtime import identity; identity.cpu = lambda: {'flags': 'other'}\n"
    assert sandbox.run("print(answer())") == str(COMPILED)
    assert sandbox.run(another_cpu + "print(answer())") == str(COMPILED)
    assert sandbox.run("print(answer())") == str(FROM_DISK)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_cpu_is_known_by_its_features():
    assert identity.cpu().keys() & {"flags", "Features"}


def test_key_covers_the_compiler(sandbox):
    sandbox.compiler()
    sandbox.run("answer()")
    sandbox.compiler("# upgraded in place")
    assert sandbox.run("print(answer())") == str(COMPILED)


DAMAGE = {
    "emptied": lambda entry: b"",
    "truncated": lambda entry: entry[: len(entry) // 2],
    "scrambled": lambda entry: entry[:1024] + entry[:1023:-1],
    "one bit": lambda entry: entry[:2000] + bytes([entry[2000] ^ 1]) + entry[2001:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damaged_entry_is_rebuilt_and_spares_loaded_code(directory, damage):
    answer()
    library, _ = load()
    (entry,) = directory.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert library.answer() == 42
    assert [answer(), answer()] == [COMPILED, FROM_DISK]


def test_entry_under_the_wrong_name_is_rebuilt(directory):
    answer()
    (entry,) = directory.iterdir()
    answer(SOURCE.replace("42", "7"))
    (other,) = set(directory.iterdir()) - {entry}
    other.replace(entry)
    assert answer() == COMPILED


def test_intact_entry_that_does_not_load_is_rebuilt(directory):
    answer()
    (entry,) = directory.iterdir()
    store.write(entry.stem, b"not a library")
    assert answer() == COMPILED


def test_eight_processes_race_on_an_empty_cache(sandbox):
    # Every compiler waits for the eighth, so all processes miss and all write.
    sandbox.compiler(
        'if grep -qs answer "$1"; then touch ready.$$\nwhile [ $(ls ready.* | wc -l) -lt 8 ]; do sleep 0.05; done; fi'
    )
    processes = [sandbox.start("print(answer())") for _ in range(8)]
    assert [sandbox.finish(process) for process in processes] == [str(COMPILED)] * 8
    assert sandbox.run("print(answer())") == str(FROM_DISK)
    assert {entry.suffix for entry in sandbox.cache.iterdir()} == {".polyjit"}
    assert not list(sandbox.temporary.iterdir())


def test_kill_in_mid_compile(sandbox):
    sandbox.compiler(
        'if grep -qs answer "$1" && [ ! -e pid ]; then\n'
        'echo half > "$3"; echo $$ > pid.new; mv pid.new pid; exec sleep 60; fi'
    )
    process = sandbox.start("answer()")
    assert eventually((sandbox.path / "pid").exists)
    process.kill()
    os.kill(int((sandbox.path / "pid").read_text()), signal.SIGKILL)
    sandbox.finish(process, -signal.SIGKILL)
    assert sandbox.run("print(answer())") == str(COMPILED)


def test_kill_in_mid_write(sandbox):
    process = sandbox.start("toolchain.find(); os.replace = lambda *_: os.kill(os.getpid(), 9); answer()")
    sandbox.finish(process, -signal.SIGKILL)
    assert sandbox.run("print(answer())") == str(COMPILED)
    sandbox.command_line("--clear-cache")
    assert not list(sandbox.cache.iterdir())


def test_cache_deleted_in_mid_run(directory):
    library, _ = load()
    shutil.rmtree(directory.parent)
    assert library.answer() == 42
    assert [answer(), answer()] == [COMPILED, FROM_DISK]


def test_cache_deleted_in_mid_compile(sandbox):
    sandbox.compiler("rm -rf cache")
    assert sandbox.run("print([answer(), answer()])") == str([COMPILED, FROM_DISK])


def test_unusable_directory_is_reported_once(directory, caplog):
    directory.parent.write_text("a file where the directory should be")
    assert [answer(), answer()] == [COMPILED, COMPILED]
    assert caplog.text.count("POLYJIT_CACHE_DIR") == 1


@pytest.mark.parametrize(("options", "reason"), [("size=4k", "No space left"), ("ro", "Read-only")])
def test_full_or_read_only_directory(sandbox, options, reason):
    code = "print(answer(), [name for name in os.listdir('cache') if not name.endswith('.polyjit')])"
    assert sandbox.run(code, with_tmpfs(sandbox.cache, options)) == f"{COMPILED} []"
    assert sandbox.errors.count(reason) == 1


@pytest.mark.parametrize("place", ["cache", "temporary"])
def test_noexec_directory(sandbox, place):
    launcher = with_tmpfs(getattr(sandbox, place), "noexec")
    assert sandbox.run("print([answer(), answer()])", launcher) == str([COMPILED, FROM_DISK])


def test_user_without_a_home(sandbox):
    for name in ("HOME", "XDG_CACHE_HOME", "POLYJIT_CACHE_DIR"):
        sandbox.environment.pop(name, None)
    code = "import pwd; pwd.getpwuid = {}.__getitem__; print([answer(), answer()])"
    assert sandbox.run(code) == str([COMPILED, FROM_DISK])
    assert [path.name for path in sandbox.temporary.iterdir()] == [f"polyjit-{os.geteuid()}"]


@pytest.mark.parametrize(
    ("system", "xdg", "expected"),
    [
        ("linux", "", "/home/ada/.cache/polyjit"),
        ("linux", "relative", "/home/ada/.cache/polyjit"),
        ("linux", "/var/cache/ada", "/var/cache/ada/polyjit"),
        ("darwin", "", "/home/ada/Library/Caches/polyjit"),
    ],
)
def test_default_directory_follows_the_platform(monkeypatch, system, xdg, expected):
    monkeypatch.delenv("POLYJIT_CACHE_DIR", raising=False)
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("XDG_CACHE_HOME", xdg)
    monkeypatch.setattr(sys, "platform", system)
    assert store.directory() == Path(expected)


def test_cache_is_private_whatever_the_umask(sandbox):
    sandbox.run("os.umask(0); answer()")
    assert stat.S_IMODE(sandbox.cache.stat().st_mode) == 0o700
    assert {stat.S_IMODE(entry.stat().st_mode) for entry in sandbox.cache.iterdir()} == {0o600}


def test_entry_that_others_can_write_is_not_run(directory):
    answer()
    (entry,) = directory.iterdir()
    entry.chmod(0o666)
    assert [answer(), answer()] == [COMPILED, FROM_DISK]


def test_entry_of_another_user_is_not_run(directory, monkeypatch):
    answer()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert answer() == COMPILED


def test_least_recently_used_entry_is_evicted(directory, monkeypatch):
    monkeypatch.setattr(store, "LIMIT_BYTES", 3500)
    keys = [store.make_key(number) for number in range(4)]
    for age, key in enumerate(keys[:3]):
        store.write(key, bytes(1000))
        os.utime(directory / f"{key}.polyjit", (age, age))
    store.read(keys[0])
    store.write(keys[3], bytes(1000))
    assert [store.read(key) is not None for key in keys] == [True, False, True, True]


def test_other_files_survive_eviction_and_clearing(directory, monkeypatch):
    answer()
    notes = directory / "notes.polyjit"
    notes.write_text("mine")
    assert store.clear() == 1
    monkeypatch.setattr(store, "LIMIT_BYTES", 0)
    assert answer() == COMPILED
    assert list(directory.iterdir()) == [notes]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_dropped_libraries_leave_nothing_behind(sandbox):
    code = """
        import gc
        def held():
            gc.collect()
            return len(os.listdir("/proc/self/fd")), open("/proc/self/maps").read().count("program.so")
        answer()
        before = held()
        for _ in range(50):
            answer()
        print(held() == before)
    """
    assert sandbox.run(code) == "True"
    assert not list(sandbox.temporary.iterdir())
