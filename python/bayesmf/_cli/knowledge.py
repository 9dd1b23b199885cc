"""What the user knows besides the data: deviations, covariates, components and limits."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._sources.design import Design
from .._sources.labels import matched
from .._sources.sides import aligned
from ..io._matrix import Matrix, is_labelled, is_sparse, transposed
from ..io._numbers import NumberStyle, find_decimal, is_number, missing_words
from ..io._options import ReadOptions
from ..io._read import find_format, keep_features, read_with
from ..io._wording import listed, quoted
from .console import Console
from .preprocessing import Preprocessing


def split_covariates(
    matrix: Matrix, options: ReadOptions, console: Console, design: Design | None = None
) -> tuple[Matrix, pd.DataFrame | None]:
    """The matrix without the covariates, which become annotations, and a table of them."""
    names = options.covariates
    if not names:
        return matrix, None
    annotations, features = dict(matrix.sample_annotations), list(map(str, matrix.features))
    among_data = [name for name in names if name not in annotations]
    for name in among_data:
        if name not in features:
            raise ValueError(
                f"--covariates: there is no column {quoted(name)}. The columns are "
                f"{listed([*annotations, *features], 8)}. If it was taken for the samples' labels, "
                "pass --no-labels."
            )
        column = keep_features(matrix, [features.index(name)]).values[:]
        annotations[name] = (column.toarray() if sparse.issparse(column) else column)[:, 0]
    if among_data:
        matrix = keep_features(matrix, (j for j, f in enumerate(features) if f not in among_data))
    as_text = (
        [n for n, own in zip(design.columns, design.levels, strict=True) if own] if design else []
    )
    table = pd.DataFrame(
        {name: _typed(annotations[name], name in as_text, options) for name in names}
    )
    for name in table.columns:
        column = table[name]
        if design is None and column.dtype.kind == "f" and 2 < column.nunique() <= 12:
            console.note(
                f"The covariate {quoted(name)} is taken as a quantity. If its numbers are only "
                "names, put a letter before each."
            )
    table.index = matrix.samples
    return replace(matrix, sample_annotations=annotations), table


def _typed(values: np.ndarray, as_text: bool, options: ReadOptions) -> Any:
    """Numbers if every cell that is not missing is one, and otherwise text."""
    if values.dtype.kind in "biuf":
        return [f"{value:.15g}" for value in values] if as_text else values.astype(np.float64)
    missing = missing_words(options.na_values)
    cells = [None if str(value).strip().lower() in missing else str(value) for value in values]
    present = [cell for cell in cells if cell is not None]
    if as_text or not all(map(is_number, present)):
        return pd.Categorical(cells)
    decimal, certain = (
        (options.decimal, True)
        if options.decimal
        else find_decimal([list(enumerate(present, 1))], None)
    )
    style = NumberStyle(decimal, missing, certain)
    return np.array([style.parse(cell or "") for cell in cells], np.float64)


def _read_oriented(path: Path, matrix: Matrix, axis: int, options: ReadOptions) -> pd.DataFrame:
    """A file that goes with the data, transposed if its labels show that it lies the other way."""
    # If the data has spectra in columns, this file probably has their axis under the same heading.
    heading = options.labels if options.transpose and isinstance(options.labels, str) else ""
    if heading and not heading.isdecimal() and find_format(path)[0] in ("text", "workbook"):
        side = read_with(path, ReadOptions(labels=heading, optional_columns=(heading,)))
    else:
        side = read_with(path, ReadOptions())
    wanted = (matrix.samples, matrix.features)[axis]
    if is_sparse(side):
        side = replace(side, values=side.values.toarray())
    axes = side.samples, side.features
    shared = [wanted.isin(own).sum() if is_labelled(own) else 0 for own in axes]
    return (transposed(side) if shared[1 - axis] > shared[axis] else side).to_frame()


def _in_order(side: pd.DataFrame, matrix: Matrix, axis: int, path: Path) -> pd.DataFrame:
    wanted = (matrix.samples, matrix.features)[axis]
    have_labels = is_labelled(wanted) and is_labelled(side.axes[axis])
    return matched(side, wanted, axis, str(path)) if have_labels else side


def read_beside(path: Path, matrix: Matrix, axis: int, options: ReadOptions) -> pd.DataFrame:
    """A file that goes with the data, with `axis` in the order of their samples or features."""
    return _in_order(_read_oriented(path, matrix, axis, options), matrix, axis, path)


def read_std(arguments: Namespace, matrix: Matrix, options: ReadOptions) -> Any:
    """``--std`` for each cell, in the file's units. A file is laid out as the data's is."""
    given = arguments.std
    if not isinstance(given, Path):
        return given
    own = ReadOptions(transpose=options.transpose)
    if find_format(given)[0] == find_format(arguments.file)[0]:
        named = (options.labels, *options.drop)
        optional = tuple(name for name in named if isinstance(name, str))
        own = replace(options, columns=(), optional_columns=optional, sheet=None, key=None)
    side = read_with(given, replace(own, censored=False, on_disk=False, infinite=True))
    wanted = [axis if is_labelled(axis) else None for axis in (matrix.samples, matrix.features)]
    if (
        wanted[1] is not None
        and wanted[1].isin(side.samples).sum() > wanted[1].isin(side.features).sum()
    ):
        side = transposed(side)
    return aligned(side, str(given), matrix.shape, *wanted)


def side_data(
    matrix: Matrix, std: Any, covariates: pd.DataFrame | None, preprocessing: Preprocessing
) -> dict[str, Any]:
    """The keywords that go with the preprocessed `matrix`."""
    if std is not None and preprocessing.log:
        # The slope of y = log(1 + x) is exp(-y).
        if is_sparse(matrix):
            raise ValueError("--std with --log needs a dense table. Take logarithms beforehand.")
        std = std * np.exp(-np.nan_to_num(matrix.values[:]))
    sides = {"std": std, "censored": matrix.censored, "covariates": covariates}
    return {name: side for name, side in sides.items() if side is not None}


def read_known(path: Path, matrix: Matrix, options: ReadOptions) -> pd.DataFrame:
    """``--known``, with a row for each component under its name."""
    known = read_beside(path, matrix, 1, options)
    n_features = matrix.shape[1]
    return known.T if known.shape[1] != n_features == len(known) else known


def _limits_in(path: Path, matrix: Matrix, options: ReadOptions) -> np.ndarray:
    """A limit for each feature. If the file names only some, the others get NaN, for none."""
    side = _read_oriented(path, matrix, 1, options)
    if is_labelled(side.columns) and side.columns.isin(matrix.features).all():
        side = side.reindex(columns=side.columns.union(matrix.features, sort=False))
    if side.size == 1 < matrix.shape[1]:
        raise ValueError(
            f"{path} has one limit, and does not name one of the features. Correct its label, or "
            "give --detection-limits a number for all features."
        )
    return _in_order(side, matrix, 1, path).to_numpy().ravel()


def read_limits(
    given: list[Any], matrix: Matrix, options: ReadOptions, preprocessing: Preprocessing
) -> tuple[Any, ...]:
    """``--detection-limits``, in the units that the model sees."""
    if len(given) > 2:
        raise ValueError("--detection-limits takes LOW, or LOW and HIGH. Give a file for more.")
    limits = []
    for limit in [*given, "none"][:2]:
        if isinstance(limit, Path):
            limit = _limits_in(limit, matrix, options)
        is_absent = isinstance(limit, str)
        limits.append(None if is_absent else np.log1p(limit) if preprocessing.log else limit)
    return tuple(limits)
