"""Loop tree -> C. The helpers that it calls are in `include/`."""

from polyjit.codegen.entry import Entry
from polyjit.codegen.functions import Definition, KernelCode
from polyjit.codegen.program import Code, Subroutines, render, render_subroutines

__all__ = ["Code", "Definition", "Entry", "KernelCode", "Subroutines", "render", "render_subroutines"]
