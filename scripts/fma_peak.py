"""Time a 1024 x 1024 x 1024 float32 product in turns with a loop of nothing but FMAs, and print its share of that."""

import ctypes
import os

os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin through the others' turns

import numpy as np
from time_runtime import seconds

import polyjit
from polyjit.runtime import cache, openmp, toolchain

N, CHAINS, STEPS, TURNS = 1024, 12, 5_000_000, 100
SOURCE = """
#define PJ_USE_{vector}
#include "pj_vector.h"

float spin(float seed) {{
  float total = 0;
  #pragma omp parallel reduction(+ : total)
  {{
    {vector} factor = pj_splat_{vector}(seed), sums[{chains}];
    PJ_UNROLL for (int k = 0; k < {chains}; k++) sums[k] = pj_splat_{vector}(k);
    for (int step = 0; step < {steps}; step++)
      PJ_UNROLL for (int k = 0; k < {chains}; k++) sums[k] = pj_fma_{vector}(factor, factor, sums[k]);
    PJ_UNROLL for (int k = 0; k < {chains}; k++) total += pj_fold_add_{vector}(sums[k]);
  }}
  return total;
}}
"""


def main():
    found = toolchain.find()
    lanes = found.target.vector_bytes // 4
    library, _ = cache.load(ctypes.CDLL, SOURCE.format(vector=f"f32x{lanes}", chains=CHAINS, steps=STEPS), found)
    matmul, a = polyjit.jit(lambda a, b: a @ b, strict=True), np.random.default_rng(0).random((N, N), np.float32)
    b = a.copy()
    matmul(a, b)
    flops = {"FMA peak": 2 * lanes * CHAINS * STEPS * openmp.threads(found), "polyjit": 2 * N**3, "NumPy": 2 * N**3}
    runs = [(library.spin, ctypes.c_float(0.5)), (matmul, a, b), (np.matmul, a, b)]
    turns = [[seconds(*run) for run in runs] for _ in range(TURNS)]
    rates = {
        name: work / np.array(times) / 1e9
        for (name, work), times in zip(flops.items(), zip(*turns, strict=True), strict=True)
    }
    print("| Loop | Best GFLOP/s | Of the peak | Median GFLOP/s | Of the peak |\n| --- | ---: | ---: | ---: | ---: |")
    for name, rate in rates.items():
        cells = (f"{pick(rate):.0f} | {pick(rate) / pick(rates['FMA peak']):.0%}" for pick in (np.max, np.median))
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
