"""Reads the structure of a compiled program off its C."""

import re

import numpy as np

import polyjit


def inspect(function, *args, opt=2):
    return polyjit.jit(function, strict=True, opt=opt).inspect(*args)


def code(program):
    return "\n".join(kernel.c for kernel in program.kernels)


def loops(program):
    return len(re.findall(r"\bfor \(", code(program)))


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def positive(*shape, dtype=np.float64, seed=0):
    """Nothing cancels in their sums, so a relative tolerance holds."""
    return (0.5 + np.random.default_rng(seed).random(shape)).astype(dtype)
