"""Our estimators as every benchmark builds them, seeded and on one thread, and shared measures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import bayesmf

Matrix = NDArray[Any]

FAMILIES = ("gaussian", "gaussian_mixture", "alamf", "asymmetric_laplace")
_COMMON: dict[str, Any] = {"n_jobs": 1, "random_state": 0}


def robust_mf(rank: int | str = "auto", **options: Any) -> Any:
    return bayesmf.RobustMF(rank, **_COMMON | options)


def bayesian_nmf(rank: int | str = "auto", **options: Any) -> Any:
    return bayesmf.BayesianNMF(rank, **_COMMON | options)


def tg_nmf(rank: int | str = "auto") -> Any:
    """As published: with one noise scale, and no screen."""
    return bayesian_nmf(rank, noise="gaussian", scale="global")


def incremental_nmf(rank: int | str = "auto", **options: Any) -> Any:
    return bayesmf.IncrementalNMF(rank, **_COMMON | options)


def stream(model: Any, X: Matrix, batch_size: int = 100) -> Any:
    """Make one pass of `partial_fit` over the rows, and return the model."""
    for start in range(0, len(X), batch_size):
        model.partial_fit(X[start : start + batch_size])
    return model


def relative_error(estimate: Matrix, truth: Matrix) -> float:
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def mean(values: Any) -> float:
    return float(np.mean(values))


def describe_fit(model: Any) -> str:
    ending = "" if model.converged_ else ", not converged"
    sides = {"column": model.noise_.feature_scales, "row": model.noise_.sample_scales}
    scales = "".join(f", {side} scales" for side, own in sides.items() if np.any(own != 1))
    noise = model.noise_.family + scales
    return f"{noise}, rank {model.n_components_}, {model.n_iter_} iterations{ending}"
