"""Several files as the views of one matrix, whose features are named like ``rna:TP53``."""

import re
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._sources.dispatch import as_matrix
from .._sources.labels import positions_of
from .._sources.views import LEVELS, joined, views_of
from ..io._matrix import Matrix
from ..io._options import ReadOptions
from ..io._read import read_with
from ..io._wording import counted, listed, quoted
from .console import Console
from .matching import fitted_features


def _view_names(paths: list[Path]) -> list[str]:
    """The files' names without their endings, or else as much more as tells them apart."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    for names in stems, [path.resolve().parent.name for path in paths], list(map(str, paths)):
        if len(set(names)) == len(paths):
            return names
    raise ValueError("A file is given twice. Give each view once.")


def _fitted_columns(model: Any) -> pd.MultiIndex | None:
    """The model's features as pairs of a view and a name, if it was fitted on several tables."""
    views, features = model._fitted.views, fitted_features(model)
    if not views or not features:
        return None
    pairs = list(zip(map(str, views.labels), features, strict=True))
    if not all(feature.startswith(f"{view}:") for view, feature in pairs):
        return None
    return pd.MultiIndex.from_tuples([(v, f[len(v) + 1 :]) for v, f in pairs], names=LEVELS)


def _fitted_view(name: str, matrix: Matrix, columns: pd.MultiIndex) -> str:
    """The view that a new file holds: the one in its name, or else the one with its features."""
    views, features = (columns.get_level_values(level) for level in LEVELS)
    named = [view for view in views.unique() if view in (name, *re.split(r"[\W_]+", name))]
    if name in named or len(named) == 1:
        return name if name in named else named[0]
    # The share of the features of either that both have.
    shared = pd.Series(features.isin(matrix.features.astype(str))).groupby(views)
    shares = shared.sum() / (shared.size() + len(matrix.features) - shared.sum())
    best = shares.index[shares == shares.max()]
    if len(best) > 1 or not shares.max():
        raise ValueError(
            f"The features of {quoted(name)} do not show which of the model's views it is: "
            f"{listed(shares.index)}. Name the file after its view."
        )
    return str(best[0])


def _side_by_side(
    parts: dict[str, Matrix], columns: Any, options: ReadOptions, console: Console
) -> Matrix:
    whole = joined(parts, columns)
    if columns is None:
        views_of(None, parts, as_matrix(whole, "zero"))  # which refuses views that share no sample
    samples: Any = whole.row_labels
    pairs: Any = whole.column_labels
    annotations: dict[str, np.ndarray] = {}
    for name, part in parts.items():
        console.note(
            f"The view {quoted(name)} has {counted(part.shape[1], 'feature')}, and "
            f"{part.shape[0]} of the {counted(len(samples), 'sample')}."
        )
        for title, own in part.sample_annotations.items():
            blank = (
                np.full(len(samples), np.nan)
                if own.dtype.kind in "iuf"
                else np.full(len(samples), "", object)
            )
            merged = annotations.get(title, blank).astype(
                np.result_type(blank, annotations.get(title, blank))
            )
            merged[positions_of(part.samples, samples)] = own
            annotations[title] = merged
    if not options.transpose:
        for name in set(options.drop) - {*annotations, *options.optional_columns}:
            if not name.isdecimal():
                raise ValueError(f"--drop: none of the files has a column {quoted(name)}.")
    return Matrix(
        whole.values,
        samples,
        pd.Index(
            [name if name in options.covariates else f"{view}:{name}" for view, name in pairs]
        ),
        annotations,
        {"view": np.array(pairs.get_level_values("view"), dtype=object)},
        tuple(f"{name}: {note}" for name, part in parts.items() for note in part.notes),
        censored=whole.censored,
    )


def read_files(
    arguments: Namespace, options: ReadOptions, console: Console, model: Any = None
) -> Matrix:
    """The matrix of one file, or of several side by side. `model` is the one to be applied."""
    paths, columns = [arguments.file, *arguments.more_files], model and _fitted_columns(model)
    if len(paths) == 1 and columns is None:
        return read_with(paths[0], options)
    each = replace(
        options, on_disk=False, optional_columns=(*options.optional_columns, *options.drop)
    )
    parts: dict[str, Matrix] = {}
    for name, path in zip(_view_names(paths), paths, strict=True):
        try:
            matrix = read_with(path, each)
        except ValueError as error:
            raise ValueError(
                str(error) if path.name in str(error) else f"{path}: {error}"
            ) from None
        if (
            columns is not None
            and len(paths) == 1
            and matrix.features.isin(fitted_features(model) or []).any()
        ):
            return matrix  # it has all views, as reconstruction.csv does
        view = name if columns is None else _fitted_view(name, matrix, columns)
        if view in parts:
            raise ValueError(
                f"Two of the files hold the view {quoted(view)}. Apply the model to each."
            )
        parts[view] = matrix
    return _side_by_side(parts, columns, options, console)
