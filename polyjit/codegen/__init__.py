"""Loop tree -> C. The helpers that it calls are in `include/`."""

from polyjit.codegen.program import Code, KernelCode, render

__all__ = ["Code", "KernelCode", "render"]
