"""Flow past a cylinder by the lattice Boltzmann method, with observers that are called as it runs."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

VELOCITIES = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def equilibrium(density, ux, uy):
    along = 3 * (VELOCITIES[:, 0, None, None] * ux + VELOCITIES[:, 1, None, None] * uy)
    return WEIGHTS[:, None, None] * density * (1 + along + 0.5 * along**2 - 1.5 * (ux**2 + uy**2))


def moments(f):
    density = f.sum(axis=0)
    ux = (f * VELOCITIES[:, 0, None, None]).sum(axis=0) / density
    uy = (f * VELOCITIES[:, 1, None, None]).sum(axis=0) / density
    return density, ux, uy


def simulate(options, observers):
    x, y = np.meshgrid(np.arange(options.nx), np.arange(options.ny), indexing="ij")
    solid = (x - options.nx / 4) ** 2 + (y - options.ny / 2 - 1) ** 2 < (options.ny / 8) ** 2
    f = equilibrium(np.ones(x.shape), np.full(x.shape, 0.08), np.zeros(x.shape))
    for step in range(options.steps):
        density, ux, uy = moments(f)
        after = f + (equilibrium(density, ux, uy) - f) / options.tau
        after = np.where(solid, f[OPPOSITE], after)
        for k, (cx, cy) in enumerate(VELOCITIES):
            f[k] = np.roll(after[k], (cx, cy), axis=(0, 1))
        if step % options.every == 0:
            for observer in observers:
                observer(step, ux, uy)
    return moments(f)


def main(directory, scale):
    parser = argparse.ArgumentParser()
    for name, default in [("nx", 240), ("ny", 80), ("steps", 600), ("every", 200), ("tau", 0.6)]:
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args(["--steps", str(int(600 * scale)), "--nx", str(int(240 * scale**0.5))])
    lift = []

    def plot_vorticity(step, ux, uy):
        vorticity = np.gradient(uy, axis=0) - np.gradient(ux, axis=1)
        plt.imsave(Path(directory) / f"wake_{step:05d}.png", vorticity.T, cmap="RdBu")

    def probe(step, ux, uy):
        lift.append(float(uy[options.nx // 2, options.ny // 2]))

    density, ux, _ = simulate(options, [plot_vorticity, probe])
    print(f"mean density {density.mean():.6f}")
    return ux, lift
