"""A Plummer sphere under its own gravity, by direct summation and the leapfrog method."""

import time
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np


@dataclass
class Settings:
    stars: int = 300
    steps: int = 400
    dt: float = 0.005
    softening: float = 0.1
    checkpoint_every: int = 100
    seed: int = 7


class Cluster:
    def __init__(self, settings):
        rng = np.random.default_rng(settings.seed)
        n = settings.stars
        radius = 1 / np.sqrt(rng.uniform(0.02, 0.95, n) ** (-2 / 3) - 1)
        direction = rng.normal(size=(n, 3))
        self.position = radius[:, None] * direction / np.linalg.norm(direction, axis=1, keepdims=True)
        self.velocity = 0.3 * rng.normal(size=(n, 3))
        self.mass = np.full(n, 1 / n)
        self.softening = settings.softening
        self.time = 0.0

    def separations(self):
        offset = self.position[None, :, :] - self.position[:, None, :]
        return offset, np.sqrt(np.sum(offset**2, axis=2) + self.softening**2)

    def acceleration(self):
        offset, distance = self.separations()
        return np.sum(offset * (self.mass / distance**3)[:, :, None], axis=1)

    def energy(self):
        _, distance = self.separations()
        potential = -np.sum(np.triu(np.outer(self.mass, self.mass) / distance, 1))
        return potential + 0.5 * np.sum(self.mass * np.sum(self.velocity**2, axis=1))

    def step(self, dt):
        self.position += 0.5 * dt * self.velocity
        self.velocity += dt * self.acceleration()
        self.position += 0.5 * dt * self.velocity
        self.time += dt

    def save(self, path):
        np.savez(path, position=self.position, velocity=self.velocity, time=self.time)


def main(directory, scale):
    settings = Settings(stars=int(300 * scale**0.5), steps=int(400 * scale), checkpoint_every=int(100 * scale))
    directory = Path(directory)
    cluster = Cluster(settings)
    started, energies = time.time(), [cluster.energy()]
    for step in range(1, settings.steps + 1):
        cluster.step(settings.dt)
        if step % settings.checkpoint_every == 0:
            energies.append(cluster.energy())
            cluster.save(directory / f"cluster_{step:04d}.npz")
            print(f"t = {cluster.time:.2f}  E = {energies[-1]:.5f}")
    (directory / "timing.txt").write_text(f"{time.time() - started:.2f} s\n")

    figure, axes = plt.subplots(figsize=(3, 3))
    axes.scatter(cluster.position[:, 0], cluster.position[:, 1], s=2)
    figure.savefig(directory / "cluster.png", dpi=60)
    plt.close(figure)
    return cluster.position, np.array(energies)
