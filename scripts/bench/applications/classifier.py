"""A small neural network with Adam, minibatches, early stopping and checkpoints."""

import copy
import os
import pickle

import numpy as np


class Dense:
    def __init__(self, inputs, outputs, rng):
        self.params = {"w": rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)), "b": np.zeros(outputs)}
        self.grads = {}

    def forward(self, x):
        self.x = x
        return x @ self.params["w"] + self.params["b"]

    def backward(self, error):
        self.grads = {"w": self.x.T @ error, "b": error.sum(axis=0)}
        return error @ self.params["w"].T


class ReLU:
    def __init__(self):
        self.params = {}

    def forward(self, x):
        self.mask = x > 0
        return x * self.mask

    def backward(self, error):
        return error * self.mask


class Adam:
    def __init__(self, layers, rate=0.003):
        self.layers, self.rate, self.t = layers, rate, 0
        self.m = [{name: np.zeros_like(p) for name, p in layer.params.items()} for layer in layers]
        self.v = copy.deepcopy(self.m)

    def step(self):
        self.t += 1
        for layer, m, v in zip(self.layers, self.m, self.v, strict=True):
            for name, parameter in layer.params.items():
                m[name] = 0.9 * m[name] + 0.1 * layer.grads[name]
                v[name] = 0.999 * v[name] + 0.001 * layer.grads[name] ** 2
                parameter -= self.rate * m[name] / (1 - 0.9**self.t) / (np.sqrt(v[name] / (1 - 0.999**self.t)) + 1e-8)


def predict(layers, x):
    for layer in layers:
        x = layer.forward(x)
    odds = np.exp(x - x.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def spirals(count, rng):
    label = rng.integers(0, 3, count)
    radius = rng.random(count)
    angle = 2.1 * label + 4 * radius + rng.normal(0, 0.2, count)
    return np.column_stack([radius * np.sin(angle), radius * np.cos(angle)]), label


def main(directory, scale):
    rng = np.random.default_rng(0)
    (x, y), (x_test, y_test) = spirals(int(16_000 * scale), rng), spirals(1000, rng)
    layers = [Dense(2, 32, rng), ReLU(), Dense(32, 3, rng)]
    optimiser = Adam(layers)
    best, patience = np.inf, 0
    try:
        for epoch in range(20):
            order = rng.permutation(len(x))
            for start in range(0, len(x), 32):
                batch = order[start : start + 32]
                error = predict(layers, x[batch])
                error[np.arange(len(batch)), y[batch]] -= 1
                error /= len(batch)
                for layer in reversed(layers):
                    error = layer.backward(error)
                optimiser.step()
            loss = -np.mean(np.log(predict(layers, x_test)[np.arange(len(x_test)), y_test]))
            print(f"epoch {epoch:2d}  loss {loss:.3f}")
            if loss < best:
                best, patience = loss, 0
                with open(os.path.join(directory, "best.pkl"), "wb") as file:
                    pickle.dump([layer.params for layer in layers], file)
            elif (patience := patience + 1) == 8:
                break
    except KeyboardInterrupt:
        print("stopped early")
    return best, layers[0].params
