"""Time a 1024 x 1024 x 1024 float32 product in turns with a loop of nothing but FMAs, and print its share of that."""

import ctypes
import statistics
import time

import numpy as np

import polyjit
from polyjit.runtime import cache, openmp, toolchain

N, CHAINS, STEPS = 1024, 12, 2_000_000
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


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def main():
    found = toolchain.find()
    lanes = found.target.vector_bytes // 4
    library, _ = cache.load(ctypes.CDLL, SOURCE.format(vector=f"f32x{lanes}", chains=CHAINS, steps=STEPS), found)
    matmul, a = polyjit.jit(lambda a, b: a @ b, strict=True), np.random.default_rng(0).random((N, N), np.float32)
    b = a.copy()
    matmul(a, b)
    turns = [(seconds(library.spin, ctypes.c_float(0.5)), seconds(matmul, a, b)) for _ in range(60)]
    spun, multiplied = map(statistics.median, zip(*turns, strict=True))
    peak, ours = 2 * lanes * CHAINS * STEPS * openmp.threads(found) / spun / 1e9, 2 * N**3 / multiplied / 1e9
    print(f"FMA peak {peak:.0f} GFLOP/s, matmul {ours:.0f} GFLOP/s: {ours / peak:.0%}")


if __name__ == "__main__":
    main()
