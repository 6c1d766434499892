"""From a captured call to code that is loaded and ready, doing only what the disk cache does not hold."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from polyjit import codegen, pipeline
from polyjit.capture import Captured
from polyjit.extensions.rules import Rule
from polyjit.ir import sizes
from polyjit.ir.directives import Directive
from polyjit.ir.graph import Graph
from polyjit.ir.interface import Interface
from polyjit.ir.machine import current_machine
from polyjit.ir.tree import Procedure
from polyjit.progress import Stopwatch
from polyjit.runtime import call, fingerprint, store, toolchain
from polyjit.runtime.executable import Executable, Library, begin, begin_subroutines
from polyjit.runtime.toolchain import Toolchain
from polyjit.runtime.units import Build

if TYPE_CHECKING:
    from polyjit.runtime import fast_path

# ISL's context and the interned expressions are shared, so our passes run one at a time, and a fork waits for the
# one in progress. The C compiler runs outside the lock.
passes = threading.RLock()
os.register_at_fork(before=passes.acquire, after_in_parent=passes.release, after_in_child=passes.release)


@dataclass(frozen=True)
class Options:
    """The arguments of `jit`."""

    strict: bool
    opt: int
    rules: tuple[Rule, ...] = ()
    directives: tuple[Directive, ...] = ()  # of `schedule`


class Variant:
    """One compiled form of a function."""

    def __init__(self, captured: Captured, options: Options, seconds: Stopwatch) -> None:
        captured = pipeline.narrow_dtypes(captured)
        self.interface: Interface = captured.interface
        self.captured_by, self.opt, self.seconds = captured.path, options.opt, seconds
        self.directives = options.directives
        seconds.begin("finding the C compiler")
        self.toolchain: Toolchain = toolchain.find(on_first_use=_import_isl_meanwhile)
        self.machine = current_machine().on(self.toolchain.target)
        with Build(self.toolchain) as build:
            with passes, pipeline.without_collection():
                seconds.begin("graph rewrites")
                self.graph: Graph = pipeline.simplify_captured(captured)
                self.executable = self._executable(build)
                seconds.begin("C compiler")
                begin(build, self.executable.code, self.toolchain)  # they run while we tidy up
                sizes.forget()
                gc.collect(1)  # left to itself, it would go over the survivors again once the C is ready
            self._library = library = Library(self.executable.code, self.toolchain, build)
        seconds.begin("guards")
        self.from_disk = library.from_disk
        if self.from_disk:
            seconds["disk cache"] += seconds.pop("C compiler")
        # The transforms take `np.longlong` for `np.int64`, and the user does not.
        pairs = zip(self.graph.outputs, captured.graph.outputs, strict=True)
        self._outputs = [replace(output, dtype=original.dtype) for output, original in pairs]
        bound = call.bind(self.executable, library, self.interface, self._outputs)
        seconds.begin("")
        self.call, self.admits = bound.call, bound.admits

    @cached_property
    def compiled(self) -> pipeline.Compiled:
        """The schedules and the loop tree. After a hit on disk, they are made only if someone asks to see them."""
        with passes:
            return pipeline.compile_graph(self.graph, self.interface, self.opt, self.machine, self.directives)

    def fast_call(self, otherwise: Callable[..., object]) -> Callable[..., object]:
        """Its fast path by itself, in front of a function for the calls that this declines."""
        from polyjit.runtime import fast_path

        return fast_path.function(list(filter(None, [self.fast_program()])), otherwise, self.toolchain)

    def fast_program(self) -> fast_path.Program | None:
        from polyjit.runtime import fast_path

        return fast_path.assemble(self.executable, self._library, self.interface, self._outputs)

    def _executable(self, build: Build) -> Executable:
        self.seconds.begin("disk cache")
        program = fingerprint.Fingerprint(self.graph, self.interface, self.opt, self.directives)
        key = store.make_key(fingerprint.of_polyjit(), self.toolchain, self.machine, program.key)
        if (saved := store.read(key)) is not None:
            executable: Executable = program.loads(saved)
            return executable

        def after(step: str, procedure: Procedure) -> None:
            self.seconds.begin("printing C" if step == "memory planning" else "loop passes")
            if step == "matrix products":
                begin_subroutines(build, codegen.render_subroutines(procedure.body, self.machine))

        self.seconds.begin("lowering and ISL")
        self.compiled = pipeline.compile_graph(
            self.graph, self.interface, self.opt, self.machine, self.directives, after
        )
        self.seconds.begin("disk cache")
        executable = Executable.of(self.compiled.code, self.compiled.plan.output_blocks, self.graph)
        store.write(key, program.dumps(executable))
        return executable


def _import_isl_meanwhile() -> None:
    """The cache is empty, so ISL and the passes will be needed. They are imported while the compiler is tried out."""

    def load() -> None:
        with passes, contextlib.suppress(ImportError):  # the pipeline will report it
            importlib.import_module("polyjit.lowering.lower")
            pipeline.loop_passes("", current_machine(), ())  # which imports them

    with contextlib.suppress(RuntimeError):  # no new threads while Python shuts down
        threading.Thread(target=load, name="polyjit-import").start()
