"""Arrays that tell which of their pages were written, even with the values that they had.

They lie in a private map of a file. The first write to a page copies it, and it then stops following the file.
"""

import mmap
import tempfile

import numpy as np

PAGE = mmap.PAGESIZE


class Watched:
    def __init__(self, contents, strides=None, offset=0):
        """The strides, none of them negative, and the offset from the start of a page are in bytes."""
        strides = np.ascontiguousarray(contents).strides[: contents.ndim] if strides is None else strides
        reach = sum(stride * max(n - 1, 0) for stride, n in zip(strides, contents.shape, strict=True))
        self._size = ((offset + reach + contents.itemsize) // PAGE + 1) * PAGE
        with tempfile.TemporaryFile() as file:
            file.truncate(self._size)
            self._shared = mmap.mmap(file.fileno(), self._size)
            self._private = mmap.mmap(file.fileno(), self._size, access=mmap.ACCESS_COPY)
        np.ndarray(contents.shape, contents.dtype, self._shared, offset, strides)[...] = contents
        self.array = np.ndarray(contents.shape, contents.dtype, self._private, offset, strides)

    def written_pages(self):
        in_file, seen = (np.frombuffer(memory, np.uint8)[::PAGE] for memory in (self._shared, self._private))
        before = seen.copy()
        in_file ^= 1
        written = np.flatnonzero(seen == before)
        in_file ^= 1
        return set(written.tolist())
