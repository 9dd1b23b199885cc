"""The core's structs, as it gives them: flat maps of numbers, words and arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Record = dict[str, Any]

# "mean", "covariance" and "form". A covariance of one row is shared by all rows. The arrays of a
# fit's scores may be Dask arrays.
Factor = dict[str, Any]
PARTS = ("mean", "covariance", "form")


def factor_of(record: Record, name: str) -> Factor:
    return {part: record[f"{name}.{part}"] for part in PARTS}


def with_factor(record: Record, name: str, factor: Factor) -> Record:
    return {**record, **{f"{name}.{part}": factor[part] for part in PARTS}}


def rows_of(factor: Factor, rows: slice | np.ndarray) -> Factor:
    shared = len(factor["covariance"]) <= 1
    covariance = factor["covariance"] if shared else factor["covariance"][rows]
    return {**factor, "mean": factor["mean"][rows], "covariance": covariance}


def is_shared(lengths: Sequence[int], runs: Sequence[slice]) -> bool:
    """Whether an array that has these lengths in these blocks is common to all rows."""
    return sum(lengths) < runs[-1].stop
