"""``--floor`` and ``--log``."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..io._matrix import (
    Matrix,
    find_cells,
    is_sparse,
    stored_cells,
    value_at,
    with_step,
)
from ..io._read import describe_cell
from ..io._wording import counted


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
