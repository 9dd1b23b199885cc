"""Write the results of ``fit`` and ``apply``, in one pass over blocks of rows."""

import json
import shlex
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._results.residuals import (
    Margin,
    ResidualSummary,
    ScoredRows,
    blocks,
    feature_offsets,
    has_feature_scales,
    offset_units,
    row_slices,
)
from ..io._matrix import Matrix
from ..io._read import find_format
from ..io._wording import listed, quoted
from .arguments import MAX_RECONSTRUCTION_CELLS
from .folder import RESULT_FILES, OutputFolder
from .job import Findings, Job
from .pictures import Pictures
from .report import write_report
from .summary import closing_lines, summarize
from .tables import CsvFile, write_table

_IMAGE_RESULTS = {
    "image": ("reconstruction.png", "reconstruction.tif", "outliers.png"),
    "image folder": ("reconstruction", "outliers", "components"),
}


def result_names(source: Path) -> list[str]:
    """What may be written for this input, besides the model."""
    common = [name for name in RESULT_FILES if name.endswith((".csv", ".json", ".html"))]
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
        job.console.say(f"Writing reconstruction.csv, which has every cell and takes {size}.")
    if arguments.reconstruction != "auto" or n_cells <= MAX_RECONSTRUCTION_CELLS:
        return arguments.reconstruction != "never"
    if job.is_fit:
        paths = arguments.output / "model.npz", arguments.file
        cure = f"run: bayesmf apply {shlex.join(map(str, paths))} -o DIR --reconstruction always"
    else:
        cure = "add --reconstruction always"
    job.console.note(f"reconstruction.csv is skipped, as it would take {size}. To get it, {cure}")
    return False


def _blocks_with_progress(job: Job) -> Iterator[ScoredRows]:
    job.console.progress("")
    with job.console.bar(desc="Writing results", total=job.matrix.shape[0], unit=" samples") as bar:
        for block in blocks(job.model, job.X, training=job.is_fit):
            yield block
            bar.update(len(block.scores))


def _write_rows(job: Job, folder: Path) -> Findings:
    """Write whatever has a line for each sample or cell."""
    matrix, undo, names = job.matrix, job.preprocessing.undo, job.component_names
    samples, features = matrix.samples, matrix.features
    scores = CsvFile(folder / "scores.csv", ["sample", *names], samples)
    scores_std = CsvFile(folder / "scores_std.csv", ["sample", *names], samples)
    header = ["sample", "feature", "observed", "fitted", "residual", "probability"]
    outliers = CsvFile(folder / "outliers.csv", header, chain(samples, features))
    reconstruction = None
    if _wants_reconstruction(job):
        reconstruction = CsvFile(folder / "reconstruction.csv", ["sample", *features], samples)
    pictures = Pictures(folder, matrix, matrix._image) if matrix._image else None

    residuals = ResidualSummary(matrix.shape, job.arguments.outlier_threshold)
    found = Findings(
        residuals, np.empty((len(samples), min(len(names), 4))), np.empty(len(samples))
    )
    for block in _blocks_with_progress(job):
        labels = samples[block.rows]
        scores.append([labels], block.scores)
        scores_std.append([labels], block.scores_std)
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
        residuals.add(block.cells)
        found.leading_scores[block.rows] = block.scores[:, :4]
        if block.offsets is not None:
            found.sample_offsets[block.rows] = block.offsets * offset_units(job.model).mean()
    if pictures:
        pictures.add_components(names, job.model.components_)
    return found


def _write_margin(
    path: Path,
    labels: pd.Index,
    annotations: dict[str, np.ndarray],
    margin: Margin,
    **more: np.ndarray,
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


def _write_columns(job: Job, found: Findings, folder: Path) -> None:
    model, matrix, names = job.model, job.matrix, job.component_names
    for file, values in (
        ("components", model.components_),
        ("components_std", model.components_std_),
    ):
        write_table(folder / f"{file}.csv", [("component", names)], matrix.features, values)
    center = getattr(model, "center", None)
    of_samples = {"offset": found.sample_offsets} if center == "both" else {}
    of_features = {"offset": feature_offsets(model)} if center else {}
    if getattr(model, "scale", None) == "features" or has_feature_scales(model):
        of_features["noise_scale"] = model.noise_.feature_scales
    of_features |= dict(zip(names, model.components_, strict=True))
    _write_margin(
        folder / "samples.csv",
        matrix.samples,
        matrix.sample_annotations,
        found.residuals.samples,
        **of_samples,
    )
    _write_margin(
        folder / "features.csv",
        matrix.features,
        matrix.feature_annotations,
        found.residuals.features,
        **of_features,
    )


def write_results(
    job: Job, output: OutputFolder, model_notes: dict[str, Any] | None = None
) -> None:
    """Write every file, and the model if given `model_notes`. Then print the closing lines."""
    console = job.console
    with output.writing() as folder:
        with console.listening_to_model():
            if job.is_fit:  # the fit has already warned about these rows
                warnings.simplefilter("ignore", UserWarning)
            found = _write_rows(job, folder)
        _write_columns(job, found, folder)
        if model_notes is not None:
            job.model.save(folder / "model.npz", notes=model_notes)
        written = {"report.html", "summary.json", *(path.name for path in folder.iterdir())}
        summary = summarize(
            job, found.residuals, [name for name in RESULT_FILES if name in written]
        )
        console.progress("Drawing the report")
        write_report(folder / "report.html", job, found, summary)
        (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    console.progress("")
    for line in closing_lines(job, summary):
        console.say(line)
    console.print_warnings()
    console.say(f"Saved the results. Open {output.path / 'report.html'}")
