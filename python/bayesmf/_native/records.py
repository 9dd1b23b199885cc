"""The core's structs, as it gives them: flat maps of numbers, words and arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Record = dict[str, Any]

# The core's Factor, by the names of its fields. A covariance of one row is shared by all rows, and
# scales and groups are empty unless each row has its own. The arrays of a fit's scores may be lazy.
Factor = dict[str, Any]
ARRAYS = ("mean", "covariance", "noise_scales", "groups")
PARTS = (*ARRAYS, "form")


def factor_of(record: Record, name: str) -> Factor:
    return {part: record[f"{name}.{part}"] for part in PARTS}


def with_factor(record: Record, name: str, factor: Factor) -> Record:
    return {**record, **{f"{name}.{part}": factor[part] for part in PARTS}}


def rows_of(factor: Factor, rows: slice | np.ndarray) -> Factor:
    own = [part for part in ARRAYS if part == "mean" or len(factor[part]) > 1]
    return {**factor, **{part: factor[part][rows] for part in own}}


def is_shared(lengths: Sequence[int], runs: Sequence[slice]) -> bool:
    """Whether an array that has these lengths in these blocks is common to all rows."""
    return sum(lengths) < runs[-1].stop
