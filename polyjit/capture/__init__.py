"""A Python function and its arguments -> the array graph, and the guards under which it holds.

A staged interpreter (`statements`, `expressions`, `loops`) runs the syntax tree (`source`) on stand-ins, which record
array operations through `polyjit.ops`. Every outside value enters by `admission`, every call goes by `library`, and
`flow` handles control that depends on data. `series` and `growing` keep the lengths of lists symbolic. `session` runs
one capture from start to finish.
"""

from polyjit.capture.session import Captured, Refusal, Rewrite, capture
from polyjit.capture.syntax.functions import Intrinsic, Wrapper

__all__ = ["Captured", "Intrinsic", "Refusal", "Rewrite", "Wrapper", "capture"]
