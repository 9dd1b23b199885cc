"""Write the results of ``fit`` and ``apply``, in one pass over blocks of rows."""

import shlex
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from .._estimators.warnings import warn_of_empty
from .._results.description import feature_properties, is_of_counts, sample_properties
from .._results.factors import score_deviations, score_means
from .._results.residuals import (
    CELL,
    Margin,
    ResidualSummary,
    blocks,
    has_std,
    row_slices,
)
from .._results.unusual import LEVEL, Unusual, p_values
from .arguments import MAX_RECONSTRUCTION_CELLS
from .folder import OutputFolder
from .job import Job
from .manifest import MODEL, REPORT, SUMMARY
from .model_notes import save_model, unsaved_flags
from .pictures import Pictures, picture_names
from .report import write_report
from .summary import closing_lines, summarize, write_summary
from .tables import BYTES_FOR_NUMBER, CsvFile, write_table

_CELLS_AT_ONCE = 2**17


def result_names(job: Job) -> list[str]:
    """The files and folders that a job will write."""
    arguments, image = job.arguments, job.matrix._image
    tables = ["scores", "scores_std", "components", "components_std"]
    tables += ["outliers", "samples", "features"]
    if _wants_reconstruction(job):
        tables.append("reconstruction")
    if "covariates" in job.sides:
        tables += ["covariate_effects", "covariate_effects_std"]
    if getattr(job.model, "sparse", False):
        tables.append("inclusion_probability")
    if job.is_fit and getattr(job.model, "views", None) is not None:
        tables.append("explained_variance_by_view")
    if job.is_fit and arguments.stability:
        tables += ["stability", "components_low", "components_high"]
    names = [REPORT, SUMMARY, *(f"{table}.csv" for table in tables)]
    return names + [MODEL] * job.is_fit + (picture_names(image) if image else [])


def _wants_reconstruction(job: Job) -> bool:
    choice, (n_samples, n_features) = job.arguments.reconstruction, job.matrix.shape
    is_small = n_samples * n_features <= MAX_RECONSTRUCTION_CELLS
    return choice == "always" or (choice == "auto" and is_small)


def _tell_of_large_reconstruction(job: Job) -> None:
    arguments, n_cells = job.arguments, job.matrix.shape[0] * job.matrix.shape[1]
    if n_cells <= MAX_RECONSTRUCTION_CELLS or arguments.reconstruction == "never":
        return
    size = f"about {n_cells * BYTES_FOR_NUMBER / 1e9:,.1f} GB"
    if arguments.reconstruction == "always":
        return job.console.say(f"Writing reconstruction.csv, which takes {size}.")
    cure = "add --reconstruction always"
    if job.is_fit:
        words = [str(arguments.output / MODEL), *map(str, job.files), *unsaved_flags(job)]
        cure = f"run: bayesmf apply {shlex.join(words)} -o DIR --reconstruction always"
    job.console.note(f"reconstruction.csv is skipped, as it would take {size}. To get it, {cure}")


def _write_rows(
    job: Job, folder: Path, listed: IO[bytes]
) -> tuple[ResidualSummary, Unusual, np.ndarray]:
    """Write whatever has a line for each sample or cell. Also return the scores.

    `listed` is an empty file in which the outliers can wait.
    """
    matrix, undo, names = job.matrix, job.preprocessing.undo, job.component_names
    samples, features = matrix.samples, matrix.features
    record, rank = job.model._fitted.model, len(names)
    scores = CsvFile(folder / "scores.csv", ["sample", *names], samples)
    scores_std = CsvFile(folder / "scores_std.csv", ["sample", *names], samples)
    _tell_of_large_reconstruction(job)
    reconstruction = None
    if _wants_reconstruction(job):
        reconstruction = CsvFile(folder / "reconstruction.csv", ["sample", *features], samples)
    pictures = Pictures(folder, matrix, matrix._image) if matrix._image else None

    residuals = ResidualSummary(
        matrix.shape, job.arguments.outlier_threshold, is_of_counts(job.model)
    )
    unusual = Unusual(len(samples))
    all_scores = np.empty((len(samples), rank), job.model.components_.dtype)
    properties = []
    bar = tqdm(
        desc="Writing results",
        total=len(samples),
        leave=False,
        disable=not job.console.shows_progress,
    )
    for block in blocks(job.model, job.X, training=job.is_fit, **job.sides):
        labels = samples[block.rows]
        means = score_means(record, block.scores).astype(block.table.dtype)
        spread = score_deviations(record, block.scores)
        scores.append([labels], means)
        scores_std.append([labels], spread.astype(block.table.dtype))
        cells = block.cells[block.cells["probability"] > residuals.threshold]
        listed.write(cells.tobytes())
        unusual.add(block, cells)
        if reconstruction:
            for part in row_slices(len(labels), len(features)):
                reconstruction.append([labels[part]], undo(block.reconstruction(part)))
        if pictures:
            pictures.add(block, undo(block.reconstruction()))
        residuals.add(block)
        bar.update(len(labels))
        all_scores[block.rows] = means
        properties.append(sample_properties(job.model, block.scores))
    bar.close()
    _write_outliers(folder / "outliers.csv", job, listed, unusual)
    if pictures:
        pictures.add_components(names, job.model.components_)
    own = {name: np.concatenate([part[name] for part in properties]) for name in properties[0]}
    for name in "score_distance", "residual_distance", "p_value":
        own[name] = unusual.diagnostics[name]
    own["is_outlier"] = own["p_value"] < 1 - LEVEL
    _write_margin(
        folder / "samples.csv", samples, matrix.sample_annotations, residuals.samples, own
    )
    return residuals, unusual, all_scores


def _write_outliers(path: Path, job: Job, listed: IO[bytes], unusual: Unusual) -> None:
    """A q-value depends on all cells, so the outliers have waited in `listed`, as CELL's bytes."""
    samples, features, undo = job.matrix.samples, job.matrix.features, job.preprocessing.undo
    header = ["sample", "feature", "observed", "fitted", "residual", "probability"]
    table = CsvFile(path, [*header, "z", "p_value", "q_value"], chain(samples, features))
    q_values = unusual.q_value_function()
    listed.seek(0)
    while (cells := np.frombuffer(listed.read(_CELLS_AT_ONCE * CELL.itemsize), CELL)).size:
        observed, fitted, z = undo(cells["observed"]), undo(cells["fitted"]), cells["z"]
        numbers = [observed, fitted, observed - fitted, cells["probability"]]
        numbers += [z, p_values(z), q_values(z)]
        table.append(
            [samples[cells["row"]], features[cells["column"]]],
            np.column_stack(numbers).astype(job.matrix.values.dtype),
        )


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
    if hasattr(model, "inclusion_probability_"):
        tables["inclusion_probability"] = model.inclusion_probability_
    if job.is_fit and model._fitted.views:
        shares = model.explained_variance_by_view_
        path = folder / "explained_variance_by_view.csv"
        write_table(path, [("component", names)], shares.columns, shares.to_numpy())
    for file, values in tables.items():
        write_table(folder / f"{file}.csv", [("component", names)], matrix.features, values)
    if covariates := getattr(model, "covariate_names_", None):
        for file in "covariate_effects", "covariate_effects_std":
            values = getattr(model, f"{file}_")
            write_table(
                folder / f"{file}.csv", [("covariate", covariates)], matrix.features, values
            )
    own = feature_properties(model)
    if has_std(model):
        own |= {"q": margin.q, "rms_scaled_residual": margin.rms_scaled}
    own |= dict(zip(names, model.components_, strict=True))
    own["r2"] = residuals.feature_fit.r2
    if deviance := residuals.feature_fit.deviance:
        own["deviance_explained"] = deviance.explained_by_feature
    _write_margin(folder / "features.csv", matrix.features, matrix.feature_annotations, margin, own)


def write_results(job: Job, output: OutputFolder) -> None:
    """Write every file, and print the closing lines."""
    console = job.console
    with output.writing() as folder:
        with console.listening_to_model(), TemporaryFile(dir=folder) as listed:
            residuals, unusual, all_scores = _write_rows(job, folder, listed)
            if not job.is_fit:  # a fit has already warned about these rows
                warn_of_empty(residuals.empty_rows)
        _write_columns(job, residuals, folder)
        if job.is_fit:
            save_model(job, folder / MODEL)
        summary = summarize(job, residuals, folder)
        console.progress("Drawing the report")
        write_report(folder / REPORT, job, residuals, unusual, all_scores, summary)
        write_summary(folder, summary)
    console.progress("")
    for line in closing_lines(job, summary):
        console.say(line)
    console.print_warnings()
    console.say(f"Saved the results. Open {output.path / REPORT}")
