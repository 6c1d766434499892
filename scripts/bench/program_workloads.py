"""Functions with random numbers, progress lines, objects that change, files and SciPy, beside plain Python."""

import io
import itertools
import json
import logging
import pickle
import time

import numpy as np
import scipy.linalg
import scipy.ndimage
import scipy.sparse

log = logging.getLogger("programs")


def metropolis(seed, side, flips):
    rng = np.random.default_rng(seed)
    spins = rng.choice([-1, 1], size=(side, side))
    for _ in range(flips):
        i, j = rng.integers(side), rng.integers(side)
        around = spins[i - 1, j] + spins[(i + 1) % side, j] + spins[i, j - 1] + spins[i, (j + 1) % side]
        cost = 2 * spins[i, j] * around
        if cost <= 0 or rng.random() < np.exp(-0.4 * cost):
            spins[i, j] *= -1
    return spins


def barrier_option(paths, steps):
    np.random.seed(3)
    price, alive = np.full(paths, 100.0), np.ones(paths, bool)
    for _ in range(steps):
        price = price * np.exp(-0.0002 + 0.02 * np.random.randn(paths))
        alive &= price > 80
    return np.mean(np.maximum(price - 100, 0) * alive)


def diffuse_with_progress(u, steps):
    u, started, history = u.copy(), time.perf_counter(), []
    for step in range(steps):
        u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        if step % 50 == 0:
            history.append({"step": step, "peak": float(u.max())})
            print(f"step {step:4d}  peak {u.max():.4f}  {time.perf_counter() - started:.1f} s")
    report = io.StringIO()
    json.dump(history, report)
    return u, len(history)


class Chain:
    def __init__(self, n):
        self.x, self.v, self.t, self.energies = np.sin(np.linspace(0, 9, n)), np.zeros(n), 0.0, []

    def force(self):
        stretch = np.roll(self.x, -1) - self.x
        pull = stretch + 0.25 * stretch**2
        return pull - np.roll(pull, 1)

    def step(self, dt):
        self.v = self.v + dt * self.force()
        self.x = self.x + dt * self.v
        self.t += dt

    def run(self, end):
        end += self.t
        while self.t < end:
            self.step(0.05)
            self.energies.append(0.5 * np.sum(self.v**2))
            log.debug("t = %.2f", self.t)
        return self.x


class Network:
    def __init__(self, sizes):
        rng = np.random.default_rng(0)
        self.weights = [rng.standard_normal(shape) * 0.3 for shape in itertools.pairwise(sizes)]
        self.rng = rng

    def forward(self, x):
        self.activations = [x]
        for w in self.weights:
            self.activations.append(np.tanh(self.activations[-1] @ w))
        return self.activations[-1]

    def backward(self, error):
        for k in reversed(range(len(self.weights))):
            error = error * (1 - self.activations[k + 1] ** 2)
            update, error = self.activations[k].T @ error, error @ self.weights[k].T
            self.weights[k] = self.weights[k] - 0.01 * update

    def fit(self, x, y, epochs):
        for epoch in range(epochs):
            order = self.rng.permutation(len(x))
            for start in range(0, len(x), 16):
                batch = order[start : start + 16]
                self.backward(self.forward(x[batch]) - y[batch])
            print("epoch", epoch, np.mean((self.forward(x) - y) ** 2))
        return self.weights[0]


class Tracker:
    def __init__(self):
        self.x, self.p = np.zeros(4), np.eye(4)
        self.f, self.h = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)

    def update(self, z):
        self.x = self.f @ self.x
        self.p = self.f @ self.p @ self.f.T + 0.01 * np.eye(4)
        s = self.h @ self.p @ self.h.T + 0.5 * np.eye(2)
        gain = scipy.linalg.solve(s, self.h @ self.p).T
        self.x = self.x + gain @ (z - self.h @ self.x)
        self.p = (np.eye(4) - gain @ self.h) @ self.p
        return self.x

    def track(self, readings):
        return np.array([self.update(z) for z in readings])


def conjugate_gradient(matrix, b, limit):
    x, r = np.zeros_like(b), b.copy()
    p, old = r.copy(), r @ r
    for _ in range(limit):
        product = matrix @ p
        alpha = old / (p @ product)
        x, r = x + alpha * p, r - alpha * product
        new = r @ r
        if new < 1e-20:
            break
        p, old = r + new / old * p, new
    return x


def count_spots(frames):
    counts = []
    for frame in frames:
        level = np.log1p(np.abs(frame - frame.mean()) ** 1.5) / frame.std()
        edges = np.hypot(level[2:, 1:-1] - level[:-2, 1:-1], level[1:-1, 2:] - level[1:-1, :-2])
        _, count = scipy.ndimage.label(np.tanh(edges) > 0.95)
        counts.append(count)
    return np.array(counts)


def accumulate_with_alarms(readings, limit):
    level, alarms = 0.0, io.BytesIO()
    for i in range(len(readings)):
        level = 0.99 * level + readings[i]
        if abs(level) > limit:
            pickle.dump((i, float(level)), alarms)
            level = 0.0
    return level, len(alarms.getvalue())


class Particle:
    def __init__(self, rng, dimensions):
        self.position, self.velocity = rng.uniform(-5, 5, dimensions), np.zeros(dimensions)
        self.best, self.least = self.position.copy(), np.inf


def particle_swarm(count, dimensions, steps):
    rng = np.random.default_rng(0)
    swarm = [Particle(rng, dimensions) for _ in range(count)]
    best, least = None, np.inf
    for _ in range(steps):
        for particle in swarm:
            cost = np.sum((particle.position - 1) ** 2)
            if cost < particle.least:
                particle.best, particle.least = particle.position.copy(), cost
            if cost < least:
                best, least = particle.position.copy(), cost
        for particle in swarm:
            pull = rng.random() * (particle.best - particle.position) + rng.random() * (best - particle.position)
            particle.velocity = 0.5 * particle.velocity + 1.5 * pull
            particle.position = particle.position + particle.velocity
    return best


class Person:
    def __init__(self, town):
        self.town, self.state, self.days = town, "ill" if town.rng.random() < 0.01 else "well", 0

    def step(self):
        if self.state == "ill":
            self.days += 1
            other = self.town.people[self.town.rng.integers(len(self.town.people))]
            if other.state == "well" and self.town.rng.random() < 0.3:
                other.state = "ill"
            if self.days > 10:
                self.state = "immune"


class Town:
    def __init__(self, size):
        self.rng = np.random.default_rng(0)
        self.people = [Person(self) for _ in range(size)]

    def run(self, days):
        ill = []
        for _ in range(days):
            for person in self.people:
                person.step()
            ill.append(sum(person.state == "ill" for person in self.people))
        return np.array(ill)


def contagion(size, days):
    return Town(size).run(days)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def banded(n):
    return scipy.sparse.diags([-1.0, -1.0, 4.1, -1.0, -1.0], [-50, -1, 0, 1, 50], shape=(n, n), format="csr")


WORKLOADS = {
    "metropolis": (metropolis, lambda: (1, 64, 50_000)),
    "barrier_option": (barrier_option, lambda: (500, 4000)),
    "diffuse_with_progress": (diffuse_with_progress, lambda: (normal(301, 303), 400)),
    "chain": (Chain.run, lambda: (Chain(501), 200.0)),
    "network": (Network.fit, lambda: (Network([8, 24, 24, 2]), normal(4001, 8), np.tanh(normal(4001, 2)), 5)),
    "tracker": (Tracker.track, lambda: (Tracker(), normal(3001, 2))),
    "conjugate_gradient": (conjugate_gradient, lambda: (banded(20_001), normal(20_001), 500)),
    "accumulate_with_alarms": (accumulate_with_alarms, lambda: (normal(1_000_003), 27.0)),
    "particle_swarm": (particle_swarm, lambda: (60, 10, 150)),
    "contagion": (contagion, lambda: (5000, 200)),
    "count_spots": (count_spots, lambda: (normal(12, 601, 603),)),
}
