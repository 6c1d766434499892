"""A Python function and its arguments -> the array graph, and the guards under which it holds."""

from polyjit.capture.functions import Wrapper
from polyjit.capture.session import Captured, Refusal, capture

__all__ = ["Captured", "Refusal", "Wrapper", "capture"]
