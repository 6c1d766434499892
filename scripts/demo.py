"""Compile a softmax, show its C, check it against NumPy and time both."""

import statistics
import time

import numpy as np

import polyjit


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def seconds(function, x):
    start = time.perf_counter()
    function(x)
    return time.perf_counter() - start


def main():
    x = np.random.default_rng(0).standard_normal((4096, 1024), dtype=np.float32)

    print("Softmax at opt=1, fused but scalar:\n")
    print(polyjit.jit(softmax, strict=True, opt=1).inspect(x).c)

    compiled = polyjit.jit(softmax, strict=True)
    first_call = seconds(compiled, x)
    np.testing.assert_allclose(compiled(x), softmax(x), rtol=1e-5, strict=True)
    print(f"At the default opt=2, with vectors and threads, on {x.dtype} {x.shape}:\n")
    print("  result      matches NumPy")
    print(f"  first call  {first_call:.2f} s")

    # In turns, so that both see the same machine.
    turns = [(seconds(softmax, x), seconds(compiled, x)) for _ in range(30)]
    plain, fast = (statistics.median(times) for times in zip(*turns, strict=True))
    print(f"  NumPy       {plain * 1e3:.2f} ms")
    print(f"  polyjit     {fast * 1e3:.2f} ms ({plain / fast:.1f} times NumPy's speed)")


if __name__ == "__main__":
    main()
