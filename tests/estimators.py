"""The estimators, the matrix and the comparisons that the shared tests use."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from bayesmf import (
    BayesianImputer,
    BayesianNMF,
    CountNMF,
    IncrementalNMF,
    IncrementalRobustMF,
    RobustMF,
)

FAMILIES = ["gaussian", "gaussian_mixture", "alamf", "asymmetric_laplace"]

_VARIANTS = {
    "robust": (RobustMF, {}),
    **{f"robust-{family}": (RobustMF, {"noise": family}) for family in FAMILIES},
    "robust-centered": (RobustMF, {"center": "both", "noise": "gaussian_mixture"}),
    "robust-scaled": (RobustMF, {"scale": "features", "noise": "gaussian_mixture"}),
    "robust-global": (RobustMF, {"scale": "global"}),
    "robust-scaled-both": (RobustMF, {"scale": "both"}),
    "robust-grid": (RobustMF, {"outlier_grid": "matrix", "noise": "gaussian_mixture"}),
    "nmf": (BayesianNMF, {}),
    **{f"nmf-{family}": (BayesianNMF, {"noise": family}) for family in ["auto", *FAMILIES[1:]]},
    "nmf-map": (BayesianNMF, {"inference": "map"}),
    "nmf-fractions": (BayesianNMF, {"fractions": True}),
    "nmf-scaled": (BayesianNMF, {"scale": "features"}),
    "nmf-scaled-both": (BayesianNMF, {"scale": "both"}),
    "nmf-scaled-auto": (BayesianNMF, {"scale": "auto"}),
    "counts": (CountNMF, {}),
    "stream": (IncrementalNMF, {"warm_up": 30}),
    "stream-posterior": (IncrementalNMF, {"warm_up": 30, "update": "posterior"}),
}
# Of the shared tests, only test_contract.py runs these.
CONTRACT_ONLY = {
    "online": (IncrementalRobustMF, {"warm_up": 30}),
    "robust-sparse": (RobustMF, {"sparse": True}),
    "robust-views": (RobustMF, {"views": [0, 1] * 12}),
    "robust-trimmed": (RobustMF, {"trim": 0.1}),
    "imputer": (BayesianImputer, {}),
}
DEFAULTS = ["robust", "nmf", "stream"]
VARIANTS = list(_VARIANTS)

each_estimator = pytest.mark.parametrize("name", [*DEFAULTS, "counts"])
each_batch_estimator = pytest.mark.parametrize("name", [*DEFAULTS[:2], "counts"])
each_variant = pytest.mark.parametrize("name", VARIANTS)
# For tests of signs, units or small Gaussian noise, which counts do not have. See test_counts.py.
each_continuous_estimator = pytest.mark.parametrize("name", DEFAULTS)
each_continuous_batch_estimator = pytest.mark.parametrize("name", DEFAULTS[:2])
each_continuous_variant = pytest.mark.parametrize("name", [n for n in VARIANTS if n != "counts"])

# Our own warnings are tested where they are meant. Any other is a failure.
no_stray_warnings = pytest.mark.filterwarnings(
    "error", "ignore::bayesmf.BayesMFWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

NOISE = 0.05


def variants_but(*left_out):
    return pytest.mark.parametrize("name", [name for name in VARIANTS if name not in left_out])


def make(name, **parameters):
    estimator, own = (_VARIANTS | CONTRACT_ONLY)[name]
    return estimator(**{"random_state": 0, **own, **parameters})


def planted(rows=40, columns=12, rank=3, seed=0):
    """Return (X, truth): non-negative factors of order one, plus Gaussian noise of size NOISE."""
    rng = np.random.default_rng(seed)
    components = 0.3 * rng.random((rank, columns))
    components[np.arange(columns) % rank, np.arange(columns)] += 1
    truth = rng.exponential(size=(rows, rank)) @ components
    return truth + NOISE * rng.standard_normal(truth.shape), truth


def planted_counts(rows=90, columns=30, rank=3, dispersion=0.0, level=10.0, seed=0):
    """Return (counts, means): rows whose depths span 30 times, and a mean count of `level`."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(rank, 0.5), rows) * 30 ** rng.random((rows, 1))
    means = shares @ rng.dirichlet(np.full(columns, 0.5), rank)
    means *= level / means.mean()
    rates = means * rng.gamma(1 / dispersion, dispersion, means.shape) if dispersion else means
    return rng.poisson(rates).astype(float), means


def with_missing(X, share=0.1, seed=1):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def relative_error(estimate, truth):
    return rms(estimate - truth) / rms(truth)


def outputs(model, X, **sides):
    """Return every number that a fitted model gives for X, by name."""
    found = {
        "components": model.components_,
        "components_std": model.components_std_,
        "explained_variance_ratio": model.explained_variance_ratio_,
        "lower_bound": model.lower_bound_,
        "noise_scales": model.noise_.scales,
        "noise_weights": model.noise_.weights,
        "noise_feature_scales": model.noise_.feature_scales,
        "noise_sample_scales": model.noise_.sample_scales,
        "imputed": model.impute(X, **sides),
        "outlier_probability": model.outlier_probability(X, **sides),
        "score": model.score(X, **sides),
    }
    found["scores"], found["scores_std"] = model.transform(X, return_std=True, **sides)
    found["low_rank"], found["low_rank_std"] = model.reconstruct(X, return_std=True, **sides)
    found["lower"], found["upper"] = model.predict_interval(X, **sides)
    found["inverse"] = model.inverse_transform(found["scores"])
    if hasattr(model, "scores_"):
        found["training"], found["training_std"] = model.reconstruct(return_std=True)
    return {key: np.asarray(value) for key, value in found.items()}


def assert_same(found, expected, tolerance=0.0):
    """Compare two results of `outputs`, relative to the largest number of each entry."""
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        size = 1.0 if key == "outlier_probability" else np.max(np.abs(value), initial=0)
        np.testing.assert_allclose(found[key], value, rtol=0, atol=tolerance * size, err_msg=key)


def assert_finite(model, X):
    found = outputs(model, X)
    probability = found.pop("outlier_probability")
    np.testing.assert_array_equal(np.isnan(probability), np.isnan(X))
    assert [key for key, value in found.items() if not np.isfinite(value).all()] == []
    assert found["low_rank"].shape == X.shape
    assert found["scores"].shape == (len(X), model.n_components_)
    assert (found["noise_scales"] > 0).all()


def run_python(script, *arguments, **environment):
    """Run a script in a new interpreter that can import these modules, and return its output."""
    folders = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders), **environment}
    finished = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
        env={key: value for key, value in environment.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout
