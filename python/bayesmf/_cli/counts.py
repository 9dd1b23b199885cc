"""Checking whether the values of a file are counts."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ..io._matrix import Matrix, find_cells, is_sparse
from ..io._read import describe_cell
from ..io._wording import counted
from .console import Console

# Counts start near zero and have a long right tail. Ratings and pixels are whole numbers too, but
# their largest is under three times their mean, and scanners' intensities start higher.
_LARGEST_MINIMUM = 5
_LEAST_TAIL = 3


def _looks_like_counts(matrix: Matrix) -> bool:
    if matrix.image_shape is not None:
        return False
    blocks = []

    @np.errstate(invalid="ignore")  # R's NA is a signalling NaN
    def is_not_count(cells: np.ndarray) -> np.ndarray:
        positive = cells[cells > 0]
        least = 0 if (cells == 0).any() else positive.min(initial=np.inf)
        blocks.append((positive.size, positive.sum(dtype=float), least, positive.max(initial=0)))
        return (cells < 0) | (cells > np.floor(cells))

    if find_cells(matrix, is_not_count)[0]:
        return False
    sizes, totals, least, largest = np.array(blocks, dtype=float).T
    has_tail = largest.max() * sizes.sum() > _LEAST_TAIL * totals.sum()
    return bool(has_tail and (is_sparse(matrix) or least.min() <= _LARGEST_MINIMUM))


def check_values(matrix: Matrix, model: Any, floor: float | None, console: Console) -> None:
    """Refuse values that the model does not take, or point to a model that suits them better."""
    if get_tags(model).input_tags.positive_only:
        # The model would refuse these too, but it cannot name the sample and the feature.
        count, place = find_cells(matrix, lambda cells: cells < 0)
        if count and (floor is None or floor < 0):
            raise ValueError(
                f"Counts cannot be negative, but the file has {counted(count, 'negative value')}, "
                f"the first at {describe_cell(matrix, place)}. Give the raw counts, or pass "
                "--model nmf."
            )
    elif _looks_like_counts(matrix):
        console.note(
            "The values look like counts. --model counts (CountNMF) fits them as they are, with "
            "noise that grows with the count, and needs no logarithms or normalising."
        )
