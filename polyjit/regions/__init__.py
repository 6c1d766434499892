"""A function that does not compile whole -> a Python driver around compiled regions.

| Module | Job |
| --- | --- |
| `outline`, `liveness`, `operands`, `trees` | analysis of the user's syntax tree |
| `driver`, `extraction` | the two things made from it: the Python that runs, and the regions for capture |
| `partition` | which statements stay in Python, and so where regions start and end |
| `side_exits` | where a compiled loop leaves for Python, in its helpers too |
| `benefit` | whether compiled code pays for its call |
| `entry`, `plan` | the decorated function; one function's driver, with the tables that it consults |
| `sites`, `region`, `loops`, `sequences`, `callees` | the entries of those tables |
| `parts`, `context` | counts and times, warnings, and what the plans under one decorator share |
"""

from polyjit.regions.callees import MayRunInParts
from polyjit.regions.context import Context, Screen
from polyjit.regions.entry import Entry
from polyjit.regions.parts import Part
from polyjit.regions.region import Unprofitable, require_gain

__all__ = ["Context", "Entry", "MayRunInParts", "Part", "Screen", "Unprofitable", "require_gain"]
