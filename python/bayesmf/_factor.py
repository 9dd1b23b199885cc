"""The posteriors of one factor's rows, as the core gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# "mean", "covariance" and "form". A covariance of one row is shared by all rows. The arrays of a
# fit's scores may be Dask arrays.
Factor = dict[str, Any]
PARTS = ("mean", "covariance", "form")


def factor_of(record: dict[str, Any], name: str) -> Factor:
    return {part: record[f"{name}.{part}"] for part in PARTS}


def with_factor(record: dict[str, Any], name: str, factor: Factor) -> dict[str, Any]:
    return {**record, **{f"{name}.{part}": factor[part] for part in PARTS}}


def rows_of(factor: Factor, rows: slice | np.ndarray) -> Factor:
    shared = len(factor["covariance"]) <= 1
    covariance = factor["covariance"] if shared else factor["covariance"][rows]
    return {**factor, "mean": factor["mean"][rows], "covariance": covariance}


def is_shared(lengths: Sequence[int], runs: Sequence[slice]) -> bool:
    """Whether an array that has these lengths in these blocks is common to all rows."""
    return sum(lengths) < runs[-1].stop


def deviations(factor: Factor, rank: int, variance_scale: float) -> np.ndarray:
    """Return the calibrated deviations of a factor's first `rank` coordinates."""
    zeros = np.zeros_like(factor["mean"][:, :rank])
    if factor["form"] == "none" or rank == 0:
        return zeros
    k = np.arange(rank)
    variances = factor["covariance"][:, k * (k + 3) // 2 if factor["form"] == "full" else k]
    return np.sqrt(variance_scale * np.maximum(variances, zeros))
