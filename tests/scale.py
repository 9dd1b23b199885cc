"""What the tests of blocks, Dask and checkpoints share."""

import dask.array as da
import numpy as np

from bayesmf.datasets import make_low_rank

PROBLEM = make_low_rank(600, 80, 4, noise="outliers", missing=0.2, random_state=0)
UNEVEN = (250, 1, 149, 37, 163)


def chunked(X, rows=UNEVEN, columns=-1):
    return da.from_array(X, chunks=(rows, columns), asarray=False)


def error(model, truth=PROBLEM.truth):
    return np.sqrt(np.mean((np.asarray(model.reconstruct()) - truth) ** 2))


def assert_same_fit(model, expected, tolerance=1e-6):
    assert model.n_components_ == expected.n_components_
    assert model.noise_.family == expected.noise_.family
    assert model.n_iter_ == expected.n_iter_
    np.testing.assert_allclose(model.lower_bounds_, expected.lower_bounds_, rtol=tolerance)
    for name in "components_", "components_std_", "scores_", "scores_std_":
        found = np.asarray(getattr(model, name))
        assert found.dtype == getattr(expected, name).dtype
        np.testing.assert_allclose(found, getattr(expected, name), rtol=0, atol=tolerance)


def at_iteration(iteration, action):
    """Return a callback that returns action() at this iteration of the main loop."""
    return lambda progress: (progress.stage, progress.iteration) == ("fit", iteration) and action()


def noting(seen):
    """Return a callback that lists the stages and iterations."""
    return lambda progress: seen.append((progress.stage, progress.iteration))
