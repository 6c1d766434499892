"""A Python function and its arguments -> the array graph, and the guards under which it holds.

The package is in layers, and each imports only those before it:

- `state` is what the parts share: the call stack, and what earlier attempts have learnt.
- `values` has the stand-ins for Python's objects. Those for arrays and numbers are in `polyjit.ops`.
- `flow` takes values through the loops and branches that run in compiled code, and out to Python.
- `containers` has the lists, dicts and sets that data steers.
- `syntax` is the interpreter, which runs the function's syntax tree on stand-ins.
- `admission` makes a stand-in for each value from outside, and `session` runs one capture from start to finish.
"""

from polyjit.capture.session import Captured, Refusal, Rewrite, capture
from polyjit.capture.syntax import collections, copying, memoising  # noqa: F401  # they register their definitions
from polyjit.capture.syntax.functions import Intrinsic
from polyjit.capture.values.protocol import names_stand_in
from polyjit.capture.values.wrappers import Wrapper

__all__ = ["Captured", "Intrinsic", "Refusal", "Rewrite", "Wrapper", "capture", "names_stand_in"]
