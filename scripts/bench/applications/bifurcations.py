"""The route to chaos of the Rössler system: the maxima of x for each value of a parameter."""

import os

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import find_peaks


def rossler(state, a, b, c):
    x, y, z = state
    return np.array([-y - z, x + a * y, b + z * (x - c)])


def rk4(rate, state, dt, *parameters):
    k1 = rate(state, *parameters)
    k2 = rate(state + dt / 2 * k1, *parameters)
    k3 = rate(state + dt / 2 * k2, *parameters)
    k4 = rate(state + dt * k3, *parameters)
    return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def trajectory(start, steps, dt, c):
    states = [np.asarray(start, dtype=float)]
    for _ in range(steps):
        states.append(rk4(rossler, states[-1], dt, 0.1, 0.1, c))
    return np.array(states)


def sweep(values, steps, dt):
    """Each run starts where the one before ended, so that it settles soon."""
    state = [1.0, 1.0, 0.0]
    for c in values:
        states = trajectory(state, steps, dt, c)
        state = states[-1]
        settled = states[steps // 2 :, 0]
        peaks, _ = find_peaks(settled)
        yield c, settled[peaks]


def main(directory, scale):
    values = np.linspace(4, 8.5, max(int(24 * scale), 3))
    diagram = {}
    for c, maxima in sweep(values, steps=5000, dt=0.03):
        diagram[round(float(c), 3)] = maxima
        print(f"c = {c:.2f}: {len(np.unique(maxima.round(1)))} levels")

    figure, axes = plt.subplots(figsize=(4, 3))
    for c, maxima in diagram.items():
        axes.plot(np.full_like(maxima, c), maxima, "k,")
    figure.savefig(os.path.join(directory, "bifurcations.png"), dpi=60)
    plt.close(figure)
    return diagram
