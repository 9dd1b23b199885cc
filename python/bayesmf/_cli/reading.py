"""Reading the data file as the flags say, and telling the user what was read."""

from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ..io._matrix import (
    Matrix,
    find_cells,
    is_sparse,
)
from ..io._options import ReadOptions
from ..io._wording import counted
from .console import Console


def read_options(arguments: Namespace) -> ReadOptions:
    """The reading flags, which are named as the options are."""
    given = {f.name: getattr(arguments, f.name, None) for f in fields(ReadOptions)}
    return replace(ReadOptions.of(given), on_disk=arguments.on_disk, censored=True)


def count_missing(matrix: Matrix, unstored: str | None) -> int:
    """Cells that hold NaN, or that a sparse file leaves out where that means missing."""
    if is_sparse(matrix) and unstored == "missing":
        observed, _ = find_cells(matrix, lambda cells: ~np.isnan(cells))
        return matrix.shape[0] * matrix.shape[1] - observed
    return find_cells(matrix, np.isnan)[0]


def announce(matrix: Matrix, unstored: str | None, console: Console) -> None:
    """Print the shape as read, which is how a user notices a matrix the wrong way round."""
    n_samples, n_features = matrix.shape
    missing = counted(count_missing(matrix, unstored), "value")
    kind = " (sparse)" if is_sparse(matrix) else ""
    console.say(f"Read {n_samples} samples x {n_features} features{kind}, {missing} missing")
    for note in matrix.notes:
        console.note(note)


def model_input(matrix: Matrix, with_labels: bool) -> Any:
    """The values, in a DataFrame if the model is to know the labels."""
    is_dense = isinstance(matrix.values, np.ndarray)
    return matrix.to_frame() if with_labels and is_dense else matrix.values
