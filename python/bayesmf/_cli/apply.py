"""``bayesmf apply``."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

import bayesmf

from .._results.residuals import has_std
from .._sources.labels import positions_of
from ..io._matrix import is_labelled
from ..io._options import ReadOptions
from ..io._wording import listed
from .annotations import sample_colors
from .console import Console
from .folder import OutputFolder
from .impute import result_names as imputed_names
from .impute import write_imputed
from .impute_source import Source
from .job import Job
from .knowledge import read_std, side_data, split_covariates
from .matching import check_images, fitted_features, match_features
from .model_notes import inherited_options, notes_of
from .preprocessing import Preprocessing
from .reading import announce, model_input
from .results import result_names, write_results
from .views import read_files


def _fill(
    model: Any, options: ReadOptions, folder: OutputFolder, arguments: Namespace, console: Console
) -> None:
    """Fill in the missing values of a file, and write what ``impute`` does."""
    if arguments.more_files:
        raise ValueError("The imputer fills one file at a time. Leave out the others.")
    if arguments.std is not None:
        raise ValueError("The imputer takes no --std. Leave it out.")
    arguments.time = (
        (arguments.time or notes_of(model).get("time") or True) if model.time_series else None
    )
    source = Source.read(arguments, options, console, model)
    folder.require_free(imputed_names(arguments, source, bool(model.categories_)))
    matrix = match_features(source.copy(), model, arguments, console)
    wanted, own = fitted_features(model), source.matrix.features
    positions = positions_of(wanted, own) if wanted and is_labelled(own) else np.arange(len(own))
    preprocessing = Preprocessing(**notes_of(model).get("preprocessing", {}))
    matrix = preprocessing.apply(matrix, None)
    X = source.model_input(matrix, preprocessing, hasattr(model, "feature_names_in_"))
    job = Job(arguments, console, options, model, matrix, X, preprocessing)
    write_imputed(job, source, positions, folder)


def _score(
    model: Any, options: ReadOptions, folder: OutputFolder, arguments: Namespace, console: Console
) -> None:
    """Find the scores of a file's samples, and write what ``fit`` does."""
    if arguments.draws or arguments.time:
        flag = "--draws" if arguments.draws else "--time"
        raise ValueError(f"{flag} needs the model of 'bayesmf impute'. Leave it out.")
    if has_std(model) and arguments.std is None:
        raise ValueError("The model was fitted with --std. Pass --std for these samples too.")
    model.set_params(verbose=0)
    design = model._fitted.design
    options = replace(options, covariates=tuple(design.columns) if design else ())
    matrix = read_files(arguments, options, console, model)
    if matrix.unstored == "missing":
        model.set_params(unstored="missing")
    matrix, covariates = split_covariates(matrix, options, console, design)
    std = read_std(arguments, matrix, options)
    announce(matrix, model.unstored, console)
    check_images(matrix, notes_of(model).get("image_shape"))
    if np.ndim(std):  # it is rearranged as the values are
        std = match_features(replace(matrix, values=std), model, arguments, Console(True)).values
    matrix = match_features(matrix, model, arguments, console)
    colors = sample_colors(matrix, arguments.color_by, options)
    preprocessing = Preprocessing(**notes_of(model).get("preprocessing", {}))
    matrix = preprocessing.apply(matrix, model.unstored)

    X = model_input(matrix, hasattr(model, "feature_names_in_"))
    sides = side_data(matrix, std, covariates, preprocessing)
    job = Job(arguments, console, options, model, matrix, X, preprocessing, colors, sides)
    folder.require_free(result_names(job))
    write_results(job, folder)


def run(arguments: Namespace) -> None:
    console = Console(arguments.quiet)
    model: Any = bayesmf.load(arguments.model_file).set_params(n_jobs=arguments.n_jobs)
    folder = OutputFolder.of(arguments)
    options = inherited_options(arguments, notes_of(model))
    if options.columns and not arguments.columns:
        console.note(f"--columns {listed(options.columns)} carries over from the fit.")
    write = _score if hasattr(model, "components_") else _fill
    write(model, options, folder, arguments, console)
