"""Spots from the Gray-Scott equations, on a periodic grid."""

import json
import os

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage

DEFAULTS = {"side": 200, "steps": 4000, "feed": 0.035, "kill": 0.065, "du": 0.16, "dv": 0.08, "frames": 4}


def laplacian(field):
    return (
        np.roll(field, 1, axis=0)
        + np.roll(field, -1, axis=0)
        + np.roll(field, 1, axis=1)
        + np.roll(field, -1, axis=1)
        - 4 * field
    )


def initial_state(side):
    np.random.seed(1)
    u, v = np.ones((side, side)), np.zeros((side, side))
    middle = slice(side * 2 // 5, side * 3 // 5)
    u[middle, middle], v[middle, middle] = 0.5, 0.25
    return u + 0.02 * np.random.rand(side, side), v + 0.02 * np.random.rand(side, side)


def advance(u, v, config):
    reaction = u * v * v
    u += config["du"] * laplacian(u) - reaction + config["feed"] * (1 - u)
    v += config["dv"] * laplacian(v) + reaction - (config["feed"] + config["kill"]) * v


def main(directory, scale):
    config = dict(DEFAULTS, side=int(200 * scale**0.5), steps=int(4000 * scale))
    with open(os.path.join(directory, "config.json"), "w") as file:
        json.dump(config, file, indent=2)

    u, v = initial_state(config["side"])
    spots = []
    for step in range(config["steps"]):
        advance(u, v, config)
        if (step + 1) % (config["steps"] // config["frames"]) == 0:
            _, count = ndimage.label(v > 0.2)
            spots.append(count)
            np.save(os.path.join(directory, f"v_{step + 1:05d}.npy"), v)
            print("step", step + 1, "spots", count)

    plt.imsave(os.path.join(directory, "pattern.png"), v, cmap="magma")
    return v, spots
