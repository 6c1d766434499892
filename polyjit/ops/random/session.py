"""The generators that one call of a compiled function draws from.

Compiled code knows a generator by its *handle*, which is an address: that of a NumPy object, or of the `Mirror` of a
`random.Random`. Two names for one generator have one handle, so they need no guard.
"""

from __future__ import annotations

import ctypes
import os
import random
import threading
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from polyjit.ir.interface import Apply, Define, Guard, Term
from polyjit.ops.random.layouts import PYTHON_STATE, Paired


class Mirror:
    """What C needs of a `random.Random`: where its words are, and a copy of its attribute `gauss_next`."""

    def __init__(self, source: random.Random) -> None:
        self.paired = Paired(id(source) + PYTHON_STATE)
        self.address = ctypes.addressof(self.paired)
        self.lock = threading.RLock()  # Python relies on the GIL, which compiled code does not hold

    def load(self, source: Any) -> None:
        spare = source.gauss_next
        self.paired.has_spare, self.paired.spare = (0, 0.0) if spare is None else (1, spare)

    def store(self, source: Any) -> None:
        source.gauss_next = self.paired.spare if self.paired.has_spare else None


_mirrors: WeakKeyDictionary[random.Random, Mirror] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_mirrors.clear)  # the threads that held their locks are gone


class Session:
    """Keeps the generators alive, and is the `locks` of the call's interface."""

    __slots__ = ("_is_held", "_locks", "_made", "_mirrored", "_objects")

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}
        self._locks: list[Any] = []
        self._mirrored: list[tuple[Mirror, random.Random]] = []
        self._made: dict[int, Mirror] = {}
        self._is_held = False

    def borrow(self, source: object, bits: Any) -> int:
        """The handle of an object of the caller's. `bits` is its bit generator, if it has one."""
        handle, lock = id(source), bits and bits.lock
        if type(source) is random.Random:
            mirror = _mirrors.get(source) or _mirrors.setdefault(source, Mirror(source))
            handle, lock = mirror.address, mirror.lock
            self._mirrored.append((mirror, source))
        if lock and lock not in self._locks:
            self._locks.append(lock)
            self._locks.sort(key=id)  # in one order in all threads, so that none waits for another in a circle
        self._objects[handle] = source
        return handle

    def adopt(self, source: object) -> int:
        """The handle of an object that the program has made, and that no other thread can see."""
        handle = id(source)
        if type(source) is random.Random:
            mirror = Mirror(source)
            self._made[handle := mirror.address] = mirror
        self._objects[handle] = source
        return handle

    def generator(self, handle: int) -> Any:
        """For Python to use while the locks are released. If it draws, it calls `changed` afterwards."""
        source = self._objects[handle := int(handle)]
        if mirror := self._made.get(handle):
            mirror.store(source)
        return source

    def result(self, handle: int) -> object:
        """For a generator that is returned or stored. On a path that did not make it, the handle means nothing."""
        return self.generator(handle) if int(handle) in self._objects else None

    def changed(self, handle: int) -> None:
        if mirror := self._made.get(handle):
            mirror.load(self._objects[handle])

    def acquire(self) -> None:
        for k, lock in enumerate(self._locks):
            try:
                lock.acquire()
            except BaseException:  # Ctrl-C while it waits
                for taken in self._locks[:k]:
                    taken.release()
                raise
        for mirror, source in self._mirrored:
            mirror.load(source)
        self._is_held = True

    def release(self) -> None:
        if not self._is_held:
            return
        self._is_held = False
        for mirror, source in self._mirrored:
            mirror.store(source)
        for lock in self._locks:
            lock.release()


SESSION = Apply(Session, ())


def locks_for(steps: Iterable[Guard | Define]) -> Term | None:
    """The session, if a call borrows a generator."""
    terms = (step.value for step in steps if isinstance(step, Define))
    return SESSION if any(isinstance(term, Apply) and term.function is Session.borrow for term in terms) else None
