"""A matrix with its labels, as every reader returns it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ._on_disk import OnDisk
from ._resources import require_memory


@dataclass(frozen=True)
class ImageLayout:
    """How pixels were laid out as a matrix.

    Colour planes follow one another, so that a cell's neighbours are neighbouring pixels.
    """

    shape: tuple[int, ...]  # (height, width) or (height, width, 3)
    white: float | None  # the largest value of the pixel type; None for floating point
    per_row: bool  # each row is an image; otherwise the matrix is one image

    @property
    def n_planes(self) -> int:
        return self.shape[2] if len(self.shape) == 3 else 1

    def flatten(self, picture: np.ndarray) -> np.ndarray:
        """The row, or the whole matrix, that holds `picture`."""
        planes = np.moveaxis(np.atleast_3d(picture), 2, 0)
        return planes.ravel() if self.per_row else np.hstack(list(planes))

    def picture(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `flatten`."""
        planes = np.split(values, self.n_planes, axis=-1)
        return np.dstack([plane.reshape(self.shape[:2]) for plane in planes]).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a matrix's cells are in the table that it was read from."""

    lines: np.ndarray  # on which the rows of data begin; not titles, totals or footnotes
    columns: np.ndarray  # of the table's numbers, from 0
    sep: str = ","
    decimal: str = "."
    sheet: str | None = None  # of a workbook
    hidden: frozenset[int] = frozenset()  # the sheet's columns that `columns` does not count
    is_transposed: bool = False  # the matrix's samples are the table's columns
    names: tuple[str, ...] = ()  # of all the columns that `columns` counts


@dataclass(frozen=True, eq=False)
class Matrix:
    """A matrix read from a file, with samples in rows.

    Attributes
    ----------
    values : ndarray or CSR array of shape (n_samples, n_features)
        NaN marks a missing cell. A sparse file stays sparse.
    samples, features : pandas.Index
        The labels as typed. Where the file has none, a ``RangeIndex`` that counts from 1.
    sample_annotations, feature_annotations : dict of str to ndarray
        Columns that describe the samples or the features and are not part of the matrix.
    notes : tuple of str
        What the reader left out or decided, in sentences for the user.
    unstored : {"zero", "missing"}
        What a cell is that sparse `values` do not store: "missing" for a long table.
    censored : ndarray or CSR array of the same shape, or None
        -1 where a cell was typed as ``<0.01``, 1 where as ``>100``, and otherwise 0.
    """

    values: Any
    samples: pd.Index
    features: pd.Index
    sample_annotations: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    feature_annotations: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()
    unstored: str = field(default="zero", kw_only=True)
    censored: Any = field(default=None, kw_only=True, repr=False)
    _image: ImageLayout | None = field(default=None, kw_only=True, repr=False)
    _origin: Origin | None = field(default=None, kw_only=True, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """``(n_samples, n_features)``."""
        return len(self.samples), len(self.features)

    @property
    def image_shape(self) -> tuple[int, ...] | None:
        """``(height, width)`` or ``(height, width, 3)`` if the file held images, else None."""
        return self._image.shape if self._image else None

    def to_frame(self) -> pd.DataFrame:
        """The values and labels as a DataFrame, which shares the values' memory."""
        if sparse.issparse(self.values):
            raise ValueError("This matrix is sparse. Pass it to the model as it is.")
        return pd.DataFrame(self.values, index=self.samples, columns=self.features, copy=False)


def label_index(labels: Any, count: int) -> pd.Index:
    """Labels as text, or the numbers from 1 where there are none."""
    if labels is None:
        return pd.RangeIndex(1, count + 1)
    return pd.Index(list(map(str, labels)))


def natural_order(path: Path) -> list[str | int]:
    """A key that puts frame2 before frame10."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def is_labelled(index: pd.Index) -> bool:
    """Whether the labels came from the file."""
    return not isinstance(index, pd.RangeIndex)


def labelled(values: Any, samples: Any = None, features: Any = None, **more: Any) -> Matrix:
    """Wrap a two-dimensional array of real numbers."""
    if values.ndim != 2:
        raise ValueError(
            f"The array has shape {values.shape}, but a matrix has two dimensions. "
            "Reshape it to samples x features."
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(f"The array holds {values.dtype}. Save it as real numbers.")
    if sparse.issparse(values):
        values = sparse.csr_array(values)
        values.check_format()
        values.sum_duplicates()
    n_samples, n_features = values.shape
    return Matrix(
        values, label_index(samples, n_samples), label_index(features, n_features), **more
    )


def as_annotations(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    return {str(name): column.to_numpy() for name, column in frame.items()}


def transposed(matrix: Matrix) -> Matrix:
    """Swap samples and features."""

    def turned(values: Any) -> Any:
        return values.T.tocsr() if sparse.issparse(values) else values.T

    origin = matrix._origin
    return replace(
        matrix,
        values=turned(matrix.values),
        _origin=origin and replace(origin, is_transposed=not origin.is_transposed),
        censored=None if matrix.censored is None else turned(matrix.censored),
        samples=matrix.features,
        features=matrix.samples,
        sample_annotations=matrix.feature_annotations,
        feature_annotations=matrix.sample_annotations,
        _image=None,
    )


def with_notes(matrix: Matrix, *notes: str) -> Matrix:
    """The same matrix, with more to tell the user."""
    return replace(matrix, notes=(*matrix.notes, *notes))


def is_sparse(matrix: Matrix) -> bool:
    """Whether only some cells are stored, in memory or on disk."""
    values = matrix.values
    return values.is_sparse if isinstance(values, OnDisk) else sparse.issparse(values)


def with_step(values: Any, step: Callable[[Any], Any], n_columns: int | None = None) -> Any:
    """``step(values)``, which for values on disk is delayed until a block is read.

    The step may change its argument. It must treat each row separately, and be picklable.
    """
    if isinstance(values, OnDisk):
        return values.then(step, values.shape[1] if n_columns is None else n_columns)
    return step(values)


def _columns(kept: np.ndarray, values: Any) -> Any:
    return values[:, kept]


def keep_features(matrix: Matrix, positions: Iterable[int]) -> Matrix:
    """The matrix with only the features at these positions."""
    kept, origin = np.array(sorted(positions), dtype=np.intp), matrix._origin
    if matrix._image:
        raise ValueError("--drop and --columns have no meaning for images. Leave them out.")
    if not isinstance(matrix.values, OnDisk):
        require_memory(2.0 * matrix.values.size * matrix.values.dtype.itemsize, "Dropping columns")
    if origin:
        axis = "lines" if origin.is_transposed else "columns"
        origin = replace(origin, **{axis: getattr(origin, axis)[kept]})
    return replace(
        matrix,
        values=with_step(matrix.values, partial(_columns, kept), len(kept)),
        censored=None if matrix.censored is None else matrix.censored[:, kept],
        features=matrix.features[kept].map(str),
        _origin=origin,
        feature_annotations={k: v[kept] for k, v in matrix.feature_annotations.items()},
    )


def stored_cells(values: Any) -> np.ndarray:
    """The numbers that an array or a sparse matrix holds, not as a copy."""
    return values.data if sparse.issparse(values) else values


def find_cells(matrix: Matrix, test: Any) -> tuple[int, tuple[int, int]]:
    """How many stored cells pass the elementwise `test`, and the position of the first."""
    values = matrix.values
    count, first = 0, (0, 0)
    step = values.block_length if isinstance(values, OnDisk) else max(1, 2**22 // values.shape[1])
    step = values.shape[0] if sparse.issparse(values) else step
    for start in range(0, values.shape[0], step):
        block = values if sparse.issparse(values) else values[start : start + step]
        passed = test(stored_cells(block))
        if not count and passed.any():
            place = int(passed.argmax())
            if sparse.issparse(block):
                row = int(np.searchsorted(block.indptr, place, side="right")) - 1
                first = start + row, int(block.indices[place])
            else:
                first = start + place // block.shape[1], place % block.shape[1]
        count += int(np.count_nonzero(passed))
    return count, first


def value_at(matrix: Matrix, position: tuple[int, int]) -> float:
    """The number in one cell."""
    row, column = position
    return float(matrix.values[row : row + 1][0, column])
