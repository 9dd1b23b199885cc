"""Real-valued planted matrices, for tests that go on to spoil them."""

import numpy as np

from bayesmf import RobustMF

NOISE = 0.1


def signal(rows, columns, rank, noise=NOISE, seed=0):
    """Return (X, truth, the generator). `noise` is a deviation, and is broadcast against X."""
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns))
    return truth + noise * rng.standard_normal(truth.shape), truth, rng


def with_outliers(X, rng, share=0.05, size=10):
    return X + (rng.random(X.shape) < share) * rng.uniform(-size, size, X.shape)


def fit(X, n_components="auto", **parameters):
    return RobustMF(n_components, **{"random_state": 0, **parameters}).fit(X)


def covered(interval, X):
    lower, upper = interval
    return (lower <= X) & (upper >= X)
