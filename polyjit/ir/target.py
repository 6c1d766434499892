"""What the optimiser may assume about the machine."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    vector_bytes: int
    registers: int  # vector registers
    fma: bool
    openmp: bool
    sanitized: bool = False  # built with AddressSanitizer
