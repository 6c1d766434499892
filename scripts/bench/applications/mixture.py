"""A mixture of Gaussians by expectation-maximisation, written as a scikit-learn estimator is."""

import os
import pickle
import warnings

import numpy as np
from scipy.special import logsumexp


class GaussianMixture:
    def __init__(self, components, max_iter=60, tol=1e-7, verbose=False):
        self.components, self.max_iter, self.tol, self.verbose = components, max_iter, tol, verbose

    def _log_density(self, x):
        distance = ((x[:, None, :] - self.means_[None]) ** 2 / self.variances_[None]).sum(axis=2)
        return np.log(self.weights_) - 0.5 * (distance + np.log(2 * np.pi * self.variances_).sum(axis=1))

    def _expect(self, x):
        joint = self._log_density(x)
        total = logsumexp(joint, axis=1)
        return np.exp(joint - total[:, None]), total.mean()

    def _maximise(self, x, responsibility):
        counts = responsibility.sum(axis=0)
        self.weights_ = counts / len(x)
        self.means_ = responsibility.T @ x / counts[:, None]
        self.variances_ = responsibility.T @ x**2 / counts[:, None] - self.means_**2 + 1e-6

    def fit(self, x):
        if x.ndim != 2:
            raise ValueError(f"expected a table, and got {x.ndim} dimensions")
        self.means_ = x[np.random.RandomState(0).choice(len(x), self.components, replace=False)]
        self.variances_ = np.tile(x.var(axis=0), (self.components, 1))
        self.weights_ = np.full(self.components, 1 / self.components)
        self.history_ = []
        for iteration in range(self.max_iter):
            responsibility, score = self._expect(x)
            self._maximise(x, responsibility)
            self.history_.append(score)
            if self.verbose and iteration % 20 == 0:
                print(f"iteration {iteration}: {score:.4f}")
            if iteration > 0 and abs(self.history_[-1] - self.history_[-2]) < self.tol:
                break
        else:
            warnings.warn("the fit did not converge", stacklevel=1)
        return self

    def predict(self, x):
        return self._log_density(x).argmax(axis=1)


def main(directory, scale):
    rng = np.random.default_rng(5)
    centres = rng.uniform(-3, 3, (8, 6))
    x = np.vstack([centre + rng.normal(size=(int(2500 * scale), 6)) for centre in centres])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = GaussianMixture(components=8, verbose=True).fit(x)
    with open(os.path.join(directory, "model.pkl"), "wb") as file:
        pickle.dump(model, file)
    return model.means_, np.bincount(model.predict(x))
