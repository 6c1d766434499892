"""A Python function and its arguments -> the array graph, and the guards under which it holds."""

from polyjit.capture.functions import Intrinsic, Wrapper
from polyjit.capture.session import Captured, Refusal, Rewrite, capture

__all__ = ["Captured", "Intrinsic", "Refusal", "Rewrite", "Wrapper", "capture"]
