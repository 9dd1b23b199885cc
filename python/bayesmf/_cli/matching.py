"""Lining up the features of a new file with those of a saved model."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._sources.labels import positions_of
from .._sources.views import is_joined
from ..io._matrix import Matrix, is_labelled, label_index, with_step
from ..io._wording import counted, listed
from .console import Console
from .model_notes import notes_of


def _select(values: Any, positions: np.ndarray, unstored: str) -> Any:
    """The columns at `positions`, with missing cells in those at -1."""
    absent = positions < 0
    if not sparse.issparse(values):
        selected = values[:, positions]
        selected[:, absent] = np.nan
        return selected
    stored = values[:, positions[~absent]].tocoo()
    data, rows, columns = stored.data, stored.row, np.flatnonzero(~absent)[stored.col]
    if unstored == "zero":
        more_rows, more_columns = np.meshgrid(np.arange(values.shape[0]), np.flatnonzero(absent))
        data = np.append(data, np.full(more_rows.size, np.nan, dtype=data.dtype))
        rows, columns = np.append(rows, more_rows), np.append(columns, more_columns)
    return sparse.csr_array((data, (rows, columns)), shape=(values.shape[0], len(positions)))


def fitted_features(model: Any) -> list[str] | None:
    """The labels of the model's features. For a sparse file, only its notes have them."""
    if is_joined(pairs := model._fitted.column_labels):
        return [f"{view}:{name}" for view, name in pairs]
    names = getattr(model, "feature_names_in_", None)
    return notes_of(model).get("features") if names is None else list(names)


def match_features(matrix: Matrix, model: Any, arguments: Namespace, console: Console) -> Matrix:
    """The matrix with the model's features, in the model's order."""
    wanted, n_features = fitted_features(model), model.n_features_in_
    turn = "Its samples may be on the other axis: try --transpose or --no-transpose."
    if wanted is None or not is_labelled(matrix.features):
        if matrix.shape[1] != n_features:
            raise ValueError(
                f"The model has {n_features} features and {arguments.file} has {matrix.shape[1]}. "
                + (turn if matrix.shape[0] == n_features else "Give it the fitted features.")
            )
        if wanted is None and not is_labelled(matrix.features):
            return matrix
        console.note("Only one of the model and the file names its features: matched by position.")
        return replace(matrix, features=label_index(wanted, n_features)) if wanted else matrix

    positions = positions_of(wanted, list(matrix.features))
    absent = [label for label, position in zip(wanted, positions, strict=True) if position < 0]
    if len(absent) == n_features:
        raise ValueError(
            f"{arguments.file} has none of the model's features, {listed(wanted, 3)}; it has "
            f"{listed(matrix.features, 3)}. "
            + (turn if set(wanted) & set(matrix.samples) else "Give it the fitted labels.")
        )
    extra = matrix.features.delete(positions[positions >= 0])
    # A long table has no way to list a feature that was not measured.
    if absent and not (arguments.allow_absent or matrix.unstored == "missing"):
        raise ValueError(
            f"{arguments.file} lacks the model's features {listed(absent)}"
            + (f", and has the unknown {listed(extra)}" if len(extra) else "")
            + ". Correct the labels, or pass --allow-absent to treat those features as missing."
        )
    if absent:
        console.note(f"Treated as missing, as the file lacks them: {listed(absent)}.")
    if len(extra):
        console.note(
            f"Left out {counted(len(extra), 'feature')} new to the model: {listed(extra)}."
        )
    is_in_order = np.array_equal(positions, np.arange(matrix.shape[1]))
    select = partial(_select, positions=positions, unstored=getattr(model, "unstored", "zero"))
    return replace(
        matrix,
        values=matrix.values if is_in_order else with_step(matrix.values, select, n_features),
        censored=None if matrix.censored is None else select(matrix.censored.astype(np.float32)),
        features=label_index(wanted, n_features),
        feature_annotations=matrix.feature_annotations if is_in_order else {},
    )


def check_images(matrix: Matrix, fitted_shape: list[int] | None) -> None:
    """Images with equally many pixels can still differ in shape."""
    image = matrix._image
    if image and fitted_shape:
        first = 0 if image.per_row else 1  # one image's rows are samples, and may be more or fewer
        if list(image.shape[first:]) != list(fitted_shape[first:]):
            raise ValueError(
                f"The model was fitted on images of shape {tuple(fitted_shape)}, but these have "
                f"{image.shape}. Convert them to the same size and colours."
            )
