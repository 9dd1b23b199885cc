"""Recognising counts, and what cannot be counts."""

import numpy as np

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

    def is_no_count(cells: np.ndarray) -> np.ndarray:
        positive = cells[cells > 0]
        least = 0 if (cells == 0).any() else positive.min(initial=np.inf)
        blocks.append((positive.size, positive.sum(dtype=float), least, positive.max(initial=0)))
        return (cells < 0) | (cells > np.floor(cells))

    if find_cells(matrix, is_no_count)[0]:
        return False
    sizes, totals, least, largest = np.array(blocks, dtype=float).T
    has_tail = largest.max() * sizes.sum() > _LEAST_TAIL * totals.sum()
    return bool(has_tail and (is_sparse(matrix) or least.min() <= _LARGEST_MINIMUM))


def note_counts(matrix: Matrix, console: Console) -> None:
    """Tell a user of another model of the one that is made for their data."""
    if _looks_like_counts(matrix):
        console.note(
            "The values look like counts. --model counts (CountNMF) fits them as they are, with "
            "noise that grows with the count, and needs no logarithms or normalising."
        )


def check_counts(matrix: Matrix) -> None:
    """The model would refuse these too, but knows no labels."""
    count, place = find_cells(matrix, lambda cells: cells < 0)
    if count:
        raise ValueError(
            f"Counts cannot be negative, but the file has {counted(count, 'negative value')}, the "
            f"first at {describe_cell(matrix, place)}. Give the raw counts, or pass --model nmf."
        )
