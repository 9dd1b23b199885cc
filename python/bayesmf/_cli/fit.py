"""``bayesmf fit``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import bayesmf

from ..io._matrix import Matrix, is_labelled, is_sparse
from ..io._on_disk import OnDisk
from ..io._options import ReadOptions
from ..io._read import find_format
from ..io._resources import require_memory
from .annotations import sample_colors
from .cluster import connected, spread
from .console import Console
from .counts import check_values
from .folder import OutputFolder
from .job import Job
from .knowledge import read_beside, read_known, read_limits, read_std, side_data, split_covariates
from .model_flags import MODEL_FLAGS, MODELS, REFUSED_FLAGS
from .pictures import image_grid
from .preprocessing import Preprocessing
from .reading import announce, model_input, read_options
from .results import result_names, write_results
from .video import can_stream, fit_video
from .views import read_files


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
    if arguments.outlier_grid == "none":
        model.set_params(outlier_grid=None)
    for name, reason in REFUSED_FLAGS.get(arguments.model, {}).items():
        if getattr(arguments, name):
            raise ValueError(f"Leave out --{name}: --model {arguments.model} {reason}.")
    if arguments.long:
        if arguments.unstored == "zero":
            raise ValueError(
                "The cells that a --long table lacks are missing. Leave out --unstored."
            )
        model.set_params(unstored="missing")
    return model


def _is_video_with_objects(arguments: Namespace, model: Any, matrix: Matrix) -> bool:
    """Whether the input gets an outlier grid that was not asked for."""
    can_have = hasattr(model, "outlier_grid") and model.noise != "gaussian" and matrix._image
    return bool(
        can_have and not arguments.outlier_grid and find_format(arguments.file)[0] == "video"
    )


def _require_room_to_fit(matrix: Matrix, rank: object) -> None:
    """Refuse at once if the data, the factors and their deviations alone are too large."""
    rank = min(rank if isinstance(rank, int) else 10, *matrix.shape)
    values = matrix.values
    data = 0 if isinstance(values, OnDisk) else values.size * values.dtype.itemsize
    what = f"Fitting {matrix.shape[0]} x {matrix.shape[1]} with {rank} components"
    require_memory(1.5 * data + 32.0 * sum(matrix.shape) * rank, what)


def _stability(job: Job) -> Any:
    """The result of --stability, or None and a warning if the data cannot be resampled."""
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


def _read_parameter_files(model: Any, matrix: Matrix, options: ReadOptions) -> None:
    """Replace the paths of known components and of priors by what those files hold."""
    for name, path in model.get_params().items():
        if isinstance(path, Path) and name == "known_components":
            model.set_params(known_components=read_known(path, matrix, options))
        elif isinstance(path, Path) and "prior" in name:
            axis = 0 if name.startswith("score") else 1
            model.set_params(**{name: read_beside(path, matrix, axis, options).to_numpy()})


def run(arguments: Namespace) -> None:
    console = Console(arguments.quiet)
    options = read_options(arguments)
    model = _build_model(arguments)
    folder = OutputFolder.of(arguments)
    if not arguments.more_files and can_stream(arguments, options):
        return fit_video(model, arguments, options, console, folder)

    console.progress(f"Reading {arguments.file.name}")
    matrix = read_files(arguments, options, console)
    console.progress("")
    matrix, covariates = split_covariates(matrix, options, console)
    announce(matrix, model.unstored, console)
    _read_parameter_files(model, matrix, options)
    if arguments.more_files and hasattr(model, "views"):
        model.set_params(views=matrix.feature_annotations["view"])
    _require_room_to_fit(matrix, arguments.n_components)
    colors = sample_colors(matrix, arguments.color_by, options)
    check_values(matrix, model, arguments.floor, console)
    preprocessing = Preprocessing(arguments.floor, arguments.log)
    matrix = preprocessing.apply(matrix, model.unstored)
    sides = side_data(matrix, read_std(arguments, matrix, options), covariates, preprocessing)
    model._check_takes(**sides)
    if given := arguments.detection_limits:
        model.set_params(detection_limits=read_limits(given, matrix, options, preprocessing))
    if arguments.outlier_grid == "image" or _is_video_with_objects(arguments, model, matrix):
        model.set_params(outlier_grid=image_grid(matrix))

    X = model_input(matrix, is_labelled(matrix.features))
    job = Job(arguments, console, options, model, matrix, X, preprocessing, colors, sides)
    folder.require_free(result_names(job))
    with connected(arguments, console) as client, console.listening_to_model():
        console.progress("Fitting")
        model.set_params(verbose=int(console.shows_progress))
        model.fit(X if client is None else spread(matrix.values, client), **sides)
        if (client or isinstance(X, OnDisk)) and hasattr(model, "scores_"):
            is_table = is_labelled(matrix.features) and not is_sparse(matrix)
            model._bring_home(*((matrix.samples, matrix.features) if is_table else (None, None)))
    model.set_params(verbose=0)
    if arguments.stability:
        job.stability = _stability(job)
    write_results(job, folder)
