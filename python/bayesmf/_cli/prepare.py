"""From the flags to the matrix that a model sees."""

from argparse import Namespace
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._sources.labels import matched
from ..io._matrix import (
    Matrix,
    find_cells,
    is_labelled,
    is_sparse,
    stored_cells,
    transposed,
    value_at,
    with_step,
)
from ..io._options import ReadOptions
from ..io._read import describe_cell, find_format, read_with
from ..io._wording import counted
from .console import Console


def read_options(arguments: Namespace) -> ReadOptions:
    """The reading flags, which are named as the options are."""
    given = {f.name: getattr(arguments, f.name, None) for f in fields(ReadOptions)}
    return replace(ReadOptions.of(given), on_disk=arguments.on_disk, censored=True)


def read_beside(path: Path, matrix: Matrix, axis: int, options: ReadOptions) -> pd.DataFrame:
    """A file that goes with the data, with `axis` in the order of their samples or features.

    It may lie either way round, if its labels show which.
    """
    # Spectra in columns are likely to have their axis under the heading that the data's has.
    heading = options.labels if options.transpose and isinstance(options.labels, str) else ""
    if heading and not heading.isdecimal() and find_format(path)[0] in ("text", "workbook"):
        side = read_with(path, ReadOptions(labels=heading, optional_columns=(heading,)))
    else:
        side = read_with(path, ReadOptions())
    wanted = (matrix.samples, matrix.features)[axis]
    if is_sparse(side):
        side = replace(side, values=side.values.toarray())
    if not is_labelled(wanted):
        return side.to_frame()
    axes = side.samples, side.features
    shared = [wanted.isin(labels).sum() if is_labelled(labels) else 0 for labels in axes]
    if shared[1 - axis] > shared[axis]:
        side = transposed(side)
    if not is_labelled((side.samples, side.features)[axis]):
        return side.to_frame()
    return matched(side.to_frame(), wanted, axis, str(path))


def file_identity(path: Path) -> list[str | int]:
    """Enough to recognise the fitted file when ``apply`` is given it again."""
    return [path.name, path.stat().st_size]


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


def _in_place(function: np.ufunc, operands: tuple[float, ...], values: Any) -> Any:
    function(stored_cells(values), *operands, out=stored_cells(values))
    return values


def _changed(matrix: Matrix, function: np.ufunc, *operands: float) -> Matrix:
    return replace(matrix, values=with_step(matrix.values, partial(_in_place, function, operands)))


@dataclass(frozen=True)
class Preprocessing:
    """What is done to the values before the fit, and again by ``apply``."""

    floor: float | None = None
    log: bool = False

    def apply(self, matrix: Matrix, unstored: str | None) -> Matrix:
        """The changed matrix. Values in memory are changed in place."""
        if self.floor is not None:
            if is_sparse(matrix) and self.floor > 0 and unstored != "missing":
                raise ValueError("A --floor above 0 would fill a sparse matrix. Leave it out.")
            matrix = _changed(matrix, np.maximum, self.floor)
        if self.log:
            count, first = find_cells(matrix, lambda values: values < 0)
            if count:
                raise ValueError(
                    f"--log needs values of 0 or more, but found negative ones in "
                    f"{counted(count, 'cell')}, first {value_at(matrix, first):g} at "
                    f"{describe_cell(matrix, first)}. Fit with --floor 0 (or higher) to raise "
                    "them, or without --log if the data are logarithms already."
                )
            matrix = _changed(matrix, np.log1p)
        return matrix

    def undo(self, values: np.ndarray) -> np.ndarray:
        """Fitted values in the units of the file."""
        with np.errstate(over="ignore"):
            return np.expm1(values) if self.log else values
