"""Write the results of ``fit`` and ``apply``, in one pass over blocks of rows."""

import json
import shlex
from argparse import Namespace
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from .._estimators.warnings import warn_of_empty
from .._results.factors import score_deviations, score_means
from .._results.fractions import has_fractions
from .._results.residuals import (
    Margin,
    ResidualSummary,
    blocks,
    has_feature_scales,
    has_sample_scales,
    has_std,
    row_slices,
)
from ..io._matrix import Matrix
from ..io._read import find_format
from ..io._wording import listed, quoted
from .arguments import MAX_RECONSTRUCTION_CELLS
from .folder import RESULT_FILES, OutputFolder
from .job import Job
from .pictures import Pictures
from .report import write_report
from .summary import closing_lines, summarize
from .tables import CsvFile, write_table

_STABILITY_RESULTS = ("stability.csv", "components_low.csv", "components_high.csv")
_FRAME_RESULTS = ("reconstruction", "outliers", "components")
_IMAGE_RESULTS = {
    "image": ("reconstruction.png", "reconstruction.tif", "outliers.png", *_FRAME_RESULTS),
    "image folder": _FRAME_RESULTS,
    "video": _FRAME_RESULTS,
}


def result_names(source: Path, with_stability: bool = False) -> list[str]:
    """What may be written for this input, besides the model."""
    common = [name for name in RESULT_FILES if name.endswith((".csv", ".json", ".html"))]
    common = [name for name in common if with_stability or name not in _STABILITY_RESULTS]
    return [*common, *_IMAGE_RESULTS.get(find_format(source)[0], ())]


def sample_colors(matrix: Matrix, name: str | None) -> pd.Series | None:
    """The annotation that colours the samples: the one named, or the first with groups."""
    annotations = matrix.sample_annotations
    if name is None:
        columns = (pd.Series(values, name=key) for key, values in annotations.items())
        return next((c for c in columns if 1 < c.nunique() <= min(10, len(c) / 2)), None)
    if name not in annotations:
        known = f"The samples' annotations are {listed(annotations, 10)}. " if annotations else ""
        raise ValueError(
            f"--color-by: there is no annotation {quoted(name)}. {known}"
            "A column of numbers becomes one with --drop."
        )
    column = pd.Series(annotations[name], name=name)
    with suppress(ValueError, TypeError):
        if column.nunique() > 10:
            return pd.to_numeric(column)
    return column


def _wants_reconstruction(job: Job) -> bool:
    arguments: Namespace = job.arguments
    n_cells = job.matrix.shape[0] * job.matrix.shape[1]
    size = f"about {n_cells * 12 / 1e9:,.1f} GB"
    if arguments.reconstruction == "always" and n_cells > MAX_RECONSTRUCTION_CELLS:
        job.console.say(f"Writing reconstruction.csv, which has every value and takes {size}.")
    if arguments.reconstruction != "auto" or n_cells <= MAX_RECONSTRUCTION_CELLS:
        return arguments.reconstruction != "never"
    if job.is_fit:
        paths = arguments.output / "model.npz", arguments.file
        cure = f"run: bayesmf apply {shlex.join(map(str, paths))} -o DIR --reconstruction always"
    else:
        cure = "add --reconstruction always"
    job.console.note(f"reconstruction.csv is skipped, as it would take {size}. To get it, {cure}")
    return False


def _write_rows(job: Job, folder: Path) -> tuple[ResidualSummary, np.ndarray]:
    """Write whatever has a line for each sample or cell. Also return the scores."""
    matrix, undo, names = job.matrix, job.preprocessing.undo, job.component_names
    samples, features = matrix.samples, matrix.features
    record, rank = job.model._fitted.model, len(names)
    scores = CsvFile(folder / "scores.csv", ["sample", *names], samples)
    scores_std = CsvFile(folder / "scores_std.csv", ["sample", *names], samples)
    header = ["sample", "feature", "observed", "fitted", "residual", "probability"]
    outliers = CsvFile(folder / "outliers.csv", header, chain(samples, features))
    reconstruction = None
    if _wants_reconstruction(job):
        reconstruction = CsvFile(folder / "reconstruction.csv", ["sample", *features], samples)
    pictures = Pictures(folder, matrix, matrix._image) if matrix._image else None

    residuals = ResidualSummary(matrix.shape, job.arguments.outlier_threshold)
    all_scores = np.empty((len(samples), rank), job.model.components_.dtype)
    offsets, brightness = np.empty((2, len(samples)))
    noise_scales = np.ones(len(samples))
    bar = tqdm(
        desc="Writing results",
        total=len(samples),
        leave=False,
        disable=not job.console.shows_progress,
    )
    for block in blocks(job.model, job.X, training=job.is_fit, **job.sides):
        labels = samples[block.rows]
        means = score_means(record, block.scores).astype(block.dtype)
        spread = score_deviations(record, block.scores)
        scores.append([labels], means)
        scores_std.append([labels], spread.astype(block.dtype))
        cells = block.cells[block.cells["probability"] > residuals.threshold]
        observed, fitted = undo(cells["observed"]), undo(cells["fitted"])
        numbers = np.column_stack([observed, fitted, observed - fitted, cells["probability"]])
        outliers.append(
            [samples[cells["row"]], features[cells["column"]]], numbers.astype(matrix.values.dtype)
        )
        if reconstruction:
            for part in row_slices(len(labels), len(features)):
                reconstruction.append([labels[part]], undo(block.reconstruction(part)))
        if pictures:
            pictures.add(block, undo(block.reconstruction()))
        residuals.add(block)
        bar.update(len(labels))
        all_scores[block.rows] = means
        brightness[block.rows] = block.scores["mean"].sum(axis=1)
        # The rows' offsets, if there are any, are the coordinate after the features' offsets.
        units = record["components.mean"][:, rank + 1 : rank + 2].mean(axis=0)
        offsets[block.rows] = block.scores["mean"][:, rank + 1 : rank + 2] @ units
        if has_sample_scales(job.model):
            noise_scales[block.rows] = np.asarray(block.scores["noise_scales"])[:, 0]
    bar.close()
    if pictures:
        pictures.add_components(names, job.model.components_)
    own = {"offset": offsets} if getattr(job.model, "center", None) == "both" else {}
    if has_fractions(record):
        own["brightness"] = brightness
    if has_sample_scales(job.model):
        own["noise_scale"] = noise_scales
    _write_margin(
        folder / "samples.csv", samples, matrix.sample_annotations, residuals.samples, own
    )
    return residuals, all_scores


def _write_margin(
    path: Path,
    labels: pd.Index,
    annotations: dict[str, np.ndarray],
    margin: Margin,
    more: dict[str, np.ndarray],
) -> None:
    """Write the table that has a row for each sample, or for each feature."""
    numbers = {
        "n_observed": margin.compared,
        "n_outliers": margin.outliers,
        "mean_absolute_residual": margin.mean_residual,
        **more,
    }
    texts: list[tuple[str, Any]] = [(path.stem.removesuffix("s"), labels), *annotations.items()]
    write_table(path, texts, numbers, np.column_stack(list(numbers.values())))


def _write_columns(job: Job, residuals: ResidualSummary, folder: Path) -> None:
    model, matrix, names = job.model, job.matrix, job.component_names
    margin = residuals.features
    tables = {"components": model.components_, "components_std": model.components_std_}
    if found := job.stability:
        tables |= {"components_low": found.components_low, "components_high": found.components_high}
        write_table(
            folder / "stability.csv", [("component", names)], found.table, found.table.to_numpy()
        )
    for file, values in tables.items():
        write_table(folder / f"{file}.csv", [("component", names)], matrix.features, values)
    if covariates := getattr(model, "covariate_names_", None):
        for file in "covariate_effects", "covariate_effects_std":
            values = getattr(model, f"{file}_")
            write_table(
                folder / f"{file}.csv", [("covariate", covariates)], matrix.features, values
            )
    own = {"offset": model.feature_offsets_} if getattr(model, "center", None) else {}
    if getattr(model, "scale", None) == "features" or has_feature_scales(model):
        own["noise_scale"] = model.noise_.feature_scales
    if has_std(model):
        own |= {"q": margin.q, "rms_scaled_residual": margin.rms_scaled}
    own |= dict(zip(names, model.components_, strict=True))
    own["r2"] = residuals.feature_fit.r2
    _write_margin(folder / "features.csv", matrix.features, matrix.feature_annotations, margin, own)


def write_results(
    job: Job, output: OutputFolder, model_notes: dict[str, Any] | None = None
) -> None:
    """Write every file, and the model if given `model_notes`. Then print the closing lines."""
    console = job.console
    with output.writing() as folder:
        with console.listening_to_model():
            residuals, all_scores = _write_rows(job, folder)
            if not job.is_fit:  # a fit has already warned about these rows
                warn_of_empty(residuals.empty_rows)
        _write_columns(job, residuals, folder)
        if model_notes is not None:
            job.model.save(folder / "model.npz", notes=model_notes)
        written = {"report.html", "summary.json", *(path.name for path in folder.iterdir())}
        summary = summarize(job, residuals, [name for name in RESULT_FILES if name in written])
        console.progress("Drawing the report")
        write_report(folder / "report.html", job, residuals, all_scores, summary)
        (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    console.progress("")
    for line in closing_lines(job, summary):
        console.say(line)
    console.print_warnings()
    console.say(f"Saved the results. Open {output.path / 'report.html'}")
