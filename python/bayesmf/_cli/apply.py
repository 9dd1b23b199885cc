"""``bayesmf apply``."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import bayesmf

from .._results.residuals import has_std
from .._sources.labels import positions_of
from ..io._matrix import Matrix, is_labelled, label_index, with_step
from ..io._options import ReadOptions
from ..io._read import find_format, read_with
from ..io._wording import counted, listed
from .console import Console
from .folder import IMPUTE_FILES, OutputFolder
from .impute import Source, write_imputed
from .job import Job
from .knowledge import read_std, side_data, split_covariates
from .prepare import Preprocessing, announce, file_identity, model_input, read_options
from .results import result_names, sample_colors, write_results


def _inherit(arguments: Namespace, notes: dict[str, Any]) -> ReadOptions:
    """The reading flags given now, completed by those of the fit that still make sense."""
    options, earlier = read_options(arguments), ReadOptions.of(notes.get("reading", {}))
    kind = find_format(arguments.file)[0]
    names: list[str] = []
    if notes.get("format") == kind:
        names = [
            "transpose",
            "header",
            "labels",
            "key",
            "long",
            "columns",
            "feature_type",
            "bands_first",
        ]
        if notes.get("file") == file_identity(arguments.file):
            names += ["drop", "sep", "decimal", "encoding", "skip_rows", "sheet"]
        elif earlier.transpose == (kind == "GCT"):  # the dropped columns were not samples
            names.append("drop")
    unset = [
        name for name in names if getattr(arguments, name) is None or getattr(arguments, name) == []
    ]
    optional = [earlier.labels] * ("labels" in unset) + list(earlier.drop) * ("drop" in unset)
    return replace(
        options,
        na_values=(*options.na_values, *earlier.na_values),
        optional_columns=tuple(name for name in optional if isinstance(name, str)),
        **{name: getattr(earlier, name) for name in unset},
    )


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


def _match_features(
    matrix: Matrix, model: Any, wanted: list[str] | None, arguments: Namespace, console: Console
) -> Matrix:
    """The matrix with the model's features, in the model's order."""
    n_features = model.n_features_in_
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
    # A long table lists no cell of a feature that was not measured.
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


def _check_images(matrix: Matrix, fitted_shape: list[int] | None) -> None:
    """Images with equally many pixels can still differ in shape."""
    image = matrix._image
    if image and fitted_shape:
        first = 0 if image.per_row else 1  # one image's rows are samples, and may be more or fewer
        if list(image.shape[first:]) != list(fitted_shape[first:]):
            raise ValueError(
                f"The model was fitted on images of shape {tuple(fitted_shape)}, but these have "
                f"{image.shape}. Convert them to the same size and colours."
            )


def _fill(
    model: Any,
    notes: dict[str, Any],
    source: Source,
    folder: OutputFolder,
    arguments: Namespace,
    console: Console,
) -> None:
    """Fill the holes of a file with a saved imputer."""
    if arguments.std is not None:
        raise ValueError("The imputer takes no --std. Leave it out.")
    names = getattr(model, "feature_names_in_", None)
    wanted = notes.get("features") if names is None else list(names)
    matrix = _match_features(source.copy(), model, wanted, arguments, console)
    own = source.matrix.features
    positions = positions_of(wanted, own) if wanted and is_labelled(own) else np.arange(len(own))
    preprocessing = Preprocessing(**notes.get("preprocessing", {}))
    matrix = preprocessing.apply(matrix, None)
    write_imputed(
        Job(arguments, console, model, matrix, matrix.values, preprocessing, None),
        source,
        positions,
        folder,
    )


def run(arguments: Namespace) -> None:
    console = Console(arguments.quiet)
    model_file = arguments.model_file
    if model_file.is_dir():
        model_file /= "model.npz"
    inputs = [model_file, arguments.file]
    model: Any = bayesmf.load(model_file).set_params(n_jobs=arguments.n_jobs)
    # A model saved from Python has no notes of ours.
    notes = model.notes_ if {"command", "reading"} <= set(model.notes_ or ()) else {}

    options = _inherit(arguments, notes)
    if options.columns and not arguments.columns:
        console.note(f"--columns {listed(options.columns)} carries over from the fit.")
    if isinstance(model, bayesmf.BayesianImputer):
        folder = OutputFolder(
            arguments.output, IMPUTE_FILES.keys() - {"model.npz"}, arguments.force, inputs
        )
        return _fill(
            model, notes, Source.read(arguments.file, options, console), folder, arguments, console
        )
    if arguments.draws:
        raise ValueError("--draws needs the model of 'bayesmf impute'. Leave it out.")
    folder = OutputFolder(arguments.output, result_names(arguments.file), arguments.force, inputs)
    model.set_params(verbose=0)
    matrix = read_with(arguments.file, options)
    if matrix.unstored == "missing":
        model.set_params(unstored="missing")
    design = model._fitted.design
    matrix, covariates = split_covariates(matrix, design.columns if design else [], console, design)
    std = read_std(arguments, matrix, options)
    announce(matrix, model.unstored, console)
    _check_images(matrix, notes.get("image_shape"))
    knows_names = hasattr(model, "feature_names_in_")
    wanted = list(model.feature_names_in_) if knows_names else notes.get("features")
    if np.ndim(std):  # it is rearranged as the values are
        quiet = Console(quiet=True)
        std = _match_features(replace(matrix, values=std), model, wanted, arguments, quiet).values
    matrix = _match_features(matrix, model, wanted, arguments, console)
    colors = sample_colors(matrix, arguments.color_by)
    preprocessing = Preprocessing(**notes.get("preprocessing", {}))
    matrix = preprocessing.apply(matrix, model.unstored)

    X = model_input(matrix, knows_names)
    sides = side_data(matrix, std, covariates, preprocessing)
    if has_std(model) and std is None:
        raise ValueError("The model was fitted with --std. Pass --std for these samples too.")
    write_results(Job(arguments, console, model, matrix, X, preprocessing, colors, sides), folder)
