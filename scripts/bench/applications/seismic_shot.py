"""One shot of a seismic survey: acoustic waves through layered rock, recorded along the surface."""

import configparser
from pathlib import Path

import numpy as np
from scipy import ndimage, signal

SURVEY = """
[grid]
spacing = 10.0
dt = 0.001
[source]
frequency = 12.0
"""


def ricker(t, frequency):
    argument = (np.pi * frequency * (t - 1 / frequency)) ** 2
    return (1 - 2 * argument) * np.exp(-argument)


def velocity_model(nz, nx):
    speed = np.full((nz, nx), 1500.0, dtype=np.float32)
    for depth, value in [(0.3, 2200), (0.55, 2900), (0.8, 3600)]:
        speed[int(depth * nz) :] = value
    return ndimage.gaussian_filter(speed, 2)


def sponge(nz, nx, width=20):
    damping = np.ones((nz, nx), dtype=np.float32)
    for k in range(width):
        factor = np.exp(-((0.015 * (width - k)) ** 2))
        damping[:, k] *= factor
        damping[:, -1 - k] *= factor
        damping[-1 - k, :] *= factor
    return damping


class Propagator:
    def __init__(self, speed, spacing, dt):
        self.courant = (speed * dt / spacing) ** 2
        assert self.courant.max() < 0.37, "the time step is too long"
        self.damping = sponge(*speed.shape)
        self.previous, self.current = np.zeros_like(speed), np.zeros_like(speed)

    def step(self):
        p = self.current
        curvature = np.zeros_like(p)
        curvature[2:-2, 2:-2] = (
            -5 * p[2:-2, 2:-2]
            + 4 / 3 * (p[1:-3, 2:-2] + p[3:-1, 2:-2] + p[2:-2, 1:-3] + p[2:-2, 3:-1])
            - 1 / 12 * (p[:-4, 2:-2] + p[4:, 2:-2] + p[2:-2, :-4] + p[2:-2, 4:])
        )
        following = (2 * p - self.previous + self.courant * curvature) * self.damping
        self.previous, self.current = p * self.damping, following


def main(directory, scale):
    survey = configparser.ConfigParser()
    survey.read_string(SURVEY)
    dt, steps = survey.getfloat("grid", "dt"), int(2000 * scale)
    nz, nx = int(300 * scale**0.5), int(500 * scale**0.5)
    wave = Propagator(velocity_model(nz, nx), survey.getfloat("grid", "spacing"), dt)
    wavelet = ricker(np.arange(steps) * dt, survey.getfloat("source", "frequency"))

    gather = np.zeros((steps, len(range(0, nx, 4))), dtype=np.float32)
    for n in range(steps):
        wave.current[4, nx // 2] += wavelet[n]
        wave.step()
        gather[n] = wave.current[4, ::4]
        if n % 500 == 0:
            np.save(Path(directory) / f"snapshot_{n}.npy", wave.current)

    filtered = signal.sosfilt(signal.butter(4, 30, fs=1 / dt, output="sos"), gather, axis=0)
    np.savez(Path(directory) / "shot.npz", gather=filtered, dt=dt)
    return filtered
