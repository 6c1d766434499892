"""A damped oscillation, fitted to measurements in a CSV file by Markov chain Monte Carlo."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

LABELS = ["amplitude", "rate", "frequency", "offset"]


def model(theta, t):
    amplitude, rate, frequency, offset = theta
    return amplitude * np.exp(-rate * t) * np.cos(frequency * t) + offset


def log_posterior(theta, t, y, sigma):
    if theta[0] <= 0 or theta[1] <= 0:
        return -np.inf
    return -0.5 * np.sum(((y - model(theta, t)) / sigma) ** 2)


class Sampler:
    def __init__(self, target, start, widths, seed):
        self.target, self.widths = target, np.asarray(widths)
        self.theta = np.array(start)
        self.rng = np.random.default_rng(seed)
        self.accepted = 0

    def run(self, draws):
        chain = np.empty((draws, len(self.theta)))
        current = self.target(self.theta)
        for k in range(draws):
            proposal = self.theta + self.widths * self.rng.standard_normal(len(self.theta))
            candidate = self.target(proposal)
            if np.log(self.rng.random()) < candidate - current:
                self.theta, current = proposal, candidate
                self.accepted += 1
            chain[k] = self.theta
        return chain


def write_measurements(path):
    t = np.linspace(0, 10, 120)
    y = model([2.0, 0.3, 3.0, 0.5], t) + np.random.default_rng(0).normal(0, 0.1, t.size)
    pd.DataFrame({"t": t, "y": y, "sigma": 0.1}).to_csv(path, index=False)


def main(directory, scale):
    directory = Path(directory)
    write_measurements(directory / "data.csv")
    data = pd.read_csv(directory / "data.csv")
    t, y, sigma = data["t"].to_numpy(), data["y"].to_numpy(), data["sigma"].to_numpy()

    draws = int(100_000 * scale)
    sampler = Sampler(lambda theta: log_posterior(theta, t, y, sigma), [1.8, 0.25, 2.95, 0.4], [0.02] * 4, seed=1)
    chain = sampler.run(draws)[draws // 5 :]
    print(f"acceptance {sampler.accepted / draws:.1%}")

    result = {label: [chain[:, k].mean(), chain[:, k].std()] for k, label in enumerate(LABELS)}
    (directory / "fit.json").write_text(json.dumps(result))
    plt.figure(figsize=(3, 2))
    plt.hist(chain[:, 1], bins=20)
    plt.savefig(directory / "rate.png", dpi=60)
    plt.close()
    return result
