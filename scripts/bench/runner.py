"""Timing one workload under several engines, each in a process of its own.

A machine's speed drifts, so the engines first compile and then take short turns. All but the one
being timed are stopped, which keeps their idle threads from spinning on its cores.
"""

import contextlib
import json
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ROUNDS = 7
TURN_SECONDS = 0.1
TIMEOUT_SECONDS = 60

SCRIPTS = Path(__file__).resolve().parent.parent


@dataclass
class Result:
    turns: list[float] = field(default_factory=list)  # seconds a call
    first_call: float = 0.0
    warm_first_call: float = 0.0  # in a new process, with the cache that the first one left
    kernels: int = 0
    scratch_bytes: int = 0
    failure: str = ""  # a word for the table
    detail: str = ""

    @property
    def seconds(self):
        return statistics.median(self.turns)


class Worker:
    """The process that runs `bench.worker`."""

    def __init__(self, engine, name, directory, *options):
        # OPENBLAS_* could tie NumPy to one thread or to a slow kernel.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
        environment["POLYJIT_CACHE_DIR"] = str(directory / "cache")
        environment.pop("POLYJIT_DISABLE", None)
        self.result = Result()
        self._log = directory / f"{engine}.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "bench.worker", engine, name, *options],
                cwd=SCRIPTS,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                process_group=0,
            )

    def wait_until_ready(self):
        self.result = Result(**self._reply())

    def take_turn(self):
        self._process.stdin.write(f"{TURN_SECONDS}\n".encode())
        self._signal(signal.SIGCONT)
        reply = self._reply()
        if "failure" in reply:
            self.result = Result(**reply)
        else:
            self.result.turns.append(reply["seconds"])

    def close(self):
        with self._process:
            self._signal(signal.SIGKILL)

    def _reply(self):
        answered, _, _ = select.select([self._process.stdout], [], [], TIMEOUT_SECONDS)
        line = self._process.stdout.readline() if answered else b""
        self._signal(signal.SIGSTOP)
        if line:
            return json.loads(line)
        if answered:
            return {"failure": "crash", "detail": self._log.read_text().strip().rpartition("\n")[2]}
        return {"failure": "timeout", "detail": f"no answer in {TIMEOUT_SECONDS} s"}

    def _signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)


def measure(name, engines):
    """Return engine -> Result."""
    workers = {}
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as cleanup:
        # The peers compile side by side to save time. Our first call is reported, so it runs alone.
        for group in ([e for e in engines if e != "polyjit"], [e for e in engines if e == "polyjit"]):
            for engine in group:
                workers[engine] = Worker(engine, name, Path(directory))
                cleanup.callback(workers[engine].close)
            for engine in group:
                workers[engine].wait_until_ready()
        for _ in range(ROUNDS):
            for worker in workers.values():
                if not worker.result.failure:
                    worker.take_turn()
        if "polyjit" in workers and not workers["polyjit"].result.failure:
            again = Worker("polyjit", name, Path(directory), "--unchecked")
            cleanup.callback(again.close)
            again.wait_until_ready()
            workers["polyjit"].result.warm_first_call = again.result.first_call
    return {engine: worker.result for engine, worker in workers.items()}
