"""``bayesmf fit``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import bayesmf

from ..io._matrix import Matrix, is_labelled, is_sparse
from ..io._on_disk import OnDisk
from ..io._read import read_with
from ..io._resources import require_memory
from .arguments import MODEL_FLAGS, MODELS
from .cluster import connected, spread
from .console import Console
from .counts import check_counts, note_counts
from .folder import OutputFolder
from .job import Job, notes_for_apply
from .knowledge import read_known, read_limits, read_std, side_data, split_covariates
from .prepare import (
    Preprocessing,
    announce,
    model_input,
    read_beside,
    read_options,
)
from .results import result_names, sample_colors, write_results


def _build_model(arguments: Namespace) -> Any:
    model = getattr(bayesmf, MODELS[arguments.model])(random_state=0)
    for name, (flag, _, _) in MODEL_FLAGS.items():
        value = getattr(arguments, name)
        if value is None:
            continue
        if name not in model.get_params():
            owners = [
                key for key, kind in MODELS.items() if name in getattr(bayesmf, kind)().get_params()
            ]
            raise ValueError(
                f"{flag} is not an option of --model {arguments.model}. "
                f"Leave it out, or pass --model {' or '.join(owners)}."
            )
        model.set_params(**{name: value})
    if arguments.stability and arguments.model == "incremental":
        raise ValueError("--stability refits a whole matrix. Pass --model nmf, or leave it out.")
    if arguments.log and arguments.model == "counts":
        raise ValueError("--model counts needs the counts themselves. Leave out --log.")
    if arguments.long:
        if arguments.unstored == "zero":
            raise ValueError(
                "The cells that a --long table lacks are missing. Leave out --unstored."
            )
        model.set_params(unstored="missing")
    return model


def _image_grid(matrix: Matrix) -> str | tuple[int, int]:
    image = matrix._image
    if image is None:
        raise ValueError("--outlier-grid image needs images. For a table, give HxW or 'matrix'.")
    return (image.n_planes * image.shape[0], image.shape[1]) if image.per_row else "matrix"


def _require_room_to_fit(matrix: Matrix, rank: object) -> None:
    """Refuse at once if the data, the factors and their deviations alone are too large."""
    rank = min(rank if isinstance(rank, int) else 10, *matrix.shape)
    values = matrix.values
    data = 0 if isinstance(values, OnDisk) else values.size * values.dtype.itemsize
    what = f"Fitting {matrix.shape[0]} x {matrix.shape[1]} with {rank} components"
    require_memory(1.5 * data + 32.0 * sum(matrix.shape) * rank, what)


def _stability(job: Job) -> Any:
    """The result of --stability. Data that cannot be resampled must not cost the fit."""
    model, console = job.model, job.console
    console.progress("")
    try:
        return bayesmf.stability(
            model,
            job.X,
            n_resamples=job.arguments.stability,
            random_state=model.random_state,
            verbose=console.shows_progress,
            **job.sides,
        )
    except ValueError as error:
        console.warnings.append(f"--stability was skipped. {error}")
        return None


def run(arguments: Namespace) -> None:
    console = Console(arguments.quiet)
    options = read_options(arguments)
    names = [*result_names(arguments.file, bool(arguments.stability)), "model.npz"]
    model = _build_model(arguments)
    beside = {name: path for name, path in model.get_params().items() if isinstance(path, Path)}
    others = [arguments.std, *(arguments.detection_limits or ())]
    inputs = [arguments.file, *beside.values(), *(p for p in others if isinstance(p, Path))]
    folder = OutputFolder(arguments.output, names, arguments.force, inputs)

    console.progress(f"Reading {arguments.file.name}")
    matrix = read_with(arguments.file, options)
    console.progress("")
    matrix, covariates = split_covariates(matrix, arguments.covariates, console)
    announce(matrix, model.unstored, console)
    if arguments.model != "counts":
        note_counts(matrix, console)
    if known := beside.pop("known_components", None):
        model.set_params(known_components=read_known(known, matrix, options))
    for name, path in beside.items():  # priors for each element
        axis = 0 if name.startswith("score") else 1
        model.set_params(**{name: read_beside(path, matrix, axis, options).to_numpy()})
    _require_room_to_fit(matrix, arguments.n_components)
    colors = sample_colors(matrix, arguments.color_by)
    preprocessing = Preprocessing(arguments.floor, arguments.log)
    matrix = preprocessing.apply(matrix, model.unstored)
    if arguments.model == "counts":
        check_counts(matrix)
    sides = side_data(matrix, read_std(arguments, matrix, options), covariates, preprocessing)
    model._check_takes(**sides)
    if given := arguments.detection_limits:
        model.set_params(detection_limits=read_limits(given, matrix, options, preprocessing))
    if arguments.outlier_grid == "image":
        model.set_params(outlier_grid=_image_grid(matrix))

    X = model_input(matrix, is_labelled(matrix.features))
    with connected(arguments, console) as client, console.listening_to_model():
        console.progress("Fitting")
        model.set_params(verbose=int(console.shows_progress))
        model.fit(X if client is None else spread(matrix.values, client), **sides)
        if client or isinstance(X, OnDisk):
            is_table = is_labelled(matrix.features) and not is_sparse(matrix)
            model._bring_home(*((matrix.samples, matrix.features) if is_table else (None, None)))
    model.set_params(verbose=0)

    job = Job(arguments, console, model, matrix, X, preprocessing, colors, sides)
    if arguments.stability:
        job.stability = _stability(job)
    write_results(job, folder, notes_for_apply(job, options))
