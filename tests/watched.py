"""Arrays that tell which of their pages were written, even with the values that they had.

They lie in a private map of a file. The first write to a page copies it, and it then stops following the file.
"""

import mmap
import tempfile

import numpy as np

PAGE = mmap.PAGESIZE


class _Private(mmap.mmap):
    shared: mmap.mmap


def written_pages(array):
    """None for an array that is not watched."""
    if not isinstance(array.base, _Private):
        return None
    in_file, seen = (np.frombuffer(memory, np.uint8)[::PAGE] for memory in (array.base.shared, array.base))
    before = seen.copy()
    in_file ^= 1
    written = np.flatnonzero(seen == before)
    in_file ^= 1
    return set(written.tolist())


def watched(contents, strides=None, offset=0):
    """A copy. The strides, none of them negative, and the offset from the start of a page are in bytes."""
    strides = np.ascontiguousarray(contents).strides[: contents.ndim] if strides is None else strides
    reach = sum(stride * max(n - 1, 0) for stride, n in zip(strides, contents.shape, strict=True))
    size = ((offset + reach + contents.itemsize) // PAGE + 1) * PAGE
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        private = _Private(file.fileno(), size, access=mmap.ACCESS_COPY)
        private.shared = mmap.mmap(file.fileno(), size)
    np.ndarray(contents.shape, contents.dtype, private.shared, offset, strides)[...] = contents
    return np.ndarray(contents.shape, contents.dtype, private, offset, strides)
