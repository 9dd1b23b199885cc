"""``bayesmf impute``, and ``bayesmf apply`` with its model."""

import warnings
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import bayesmf

from .._sources.dense import dense_table
from ..io._cells import cells_of
from ..io._matrix import Matrix, is_labelled, is_sparse
from ..io._options import ReadOptions
from ..io._read import read_with
from ..io._resources import require_dense
from ..io._wording import counted, listed
from .console import Console
from .filled_table import FilledTable
from .folder import OutputFolder
from .job import Job
from .knowledge import read_limits
from .manifest import MODEL, REPORT, SUMMARY
from .model_notes import save_model
from .page import render_page
from .preprocessing import Preprocessing
from .reading import announce, read_options
from .summary import common_summary, plain_json, write_summary
from .tables import write_table

_BYTES_FOR_CELL = 120  # the table's cells as Python's strings, and the results


@dataclass(frozen=True)
class Source:
    """The dense matrix in a file, and the table to write it back into."""

    matrix: Matrix
    table: FilledTable

    @classmethod
    def read(
        cls, arguments: Namespace, options: ReadOptions, folder: OutputFolder, console: Console
    ) -> "Source":
        """Read the file, and check that the folder has room for its filled copies."""
        path = arguments.file
        if options.on_disk:
            raise ValueError("The imputer works in memory. Leave out --on-disk.")
        matrix = read_with(path, replace(options, on_disk=False))
        if is_sparse(matrix) and matrix.unstored != "missing":
            raise ValueError(
                f"{path} is sparse, but the imputer needs a dense table. If its absent "
                "cells are missing, use 'bayesmf fit --unstored missing'."
            )
        require_dense(matrix.shape, bytes_per_cell=_BYTES_FOR_CELL)
        if is_sparse(matrix):
            marks = None if matrix.censored is None else matrix.censored.toarray()
            matrix = replace(matrix, values=dense_table(matrix).values, censored=marks)
        announce(matrix, None, console)
        table = FilledTable(*cells_of(path, options, matrix), matrix.values)
        names = [name + table.suffix for name in ("imputed", "lower", "upper")]
        names += ["features.csv", REPORT, SUMMARY] + ["draws"] * bool(arguments.draws)
        folder.require_free(names + [MODEL] * (arguments.command == "impute"))
        return cls(matrix, table)

    def copy(self) -> Matrix:
        """The matrix, with values that preprocessing may change."""
        return replace(self.matrix, values=self.matrix.values.copy())


def run(arguments: Namespace) -> None:
    console = Console(arguments.quiet)
    folder, options = OutputFolder.of(arguments), read_options(arguments)
    source = Source.read(arguments, options, folder, console)
    preprocessing = Preprocessing(log=arguments.log)
    matrix = preprocessing.apply(source.copy(), None)
    limits = arguments.detection_limits
    model = bayesmf.BayesianImputer(
        keep_empty_features=True,
        detection_limits=limits and read_limits(limits, matrix, options, preprocessing),
        missingness=arguments.missingness or "random",
        n_jobs=arguments.n_jobs,
        random_state=arguments.random_state or 0,
    )
    X = matrix.to_frame() if is_labelled(matrix.features) else matrix.values
    console.progress("Fitting")
    with console.listening_to_model():
        # Empty columns stay empty here, and `write_imputed` says so.
        warnings.filterwarnings("ignore", ".* wholly missing", bayesmf.BayesMFWarning)
        model.fit(X, censored=matrix.censored)
    job = Job(arguments, console, options, model, matrix, matrix.values, preprocessing)
    write_imputed(job, source, np.arange(matrix.shape[1]), folder)


def write_imputed(job: Job, source: Source, positions: np.ndarray, folder: OutputFolder) -> None:
    """`positions` says where each of the model's features is in the source, or is -1."""
    arguments, console, model, table = job.arguments, job.console, job.model, source.table
    model.set_params(keep_empty_features=True, add_indicator=False, sample_posterior=False)
    X, marks = job.matrix.values, job.matrix.censored
    if not (known := model.n_observed_ > 0).all():
        empty = listed(job.matrix.features[~known])
        console.warnings.append(f"Left empty, as the model has seen no value of them: {empty}.")
    is_written = known & (positions >= 0)

    def is_changed(result: np.ndarray) -> np.ndarray:
        return ((result != X) | (False if marks is None else marks != 0)) & is_written

    def write(name: Path, result: np.ndarray) -> None:
        values = np.full(source.matrix.shape, np.nan)
        changes = np.where(is_changed(result), job.preprocessing.undo(result), np.nan)
        values[:, positions[is_written]] = changes[:, is_written]
        table.write(name.with_suffix(table.suffix), values)

    console.progress("Filling")
    with folder.writing() as out, console.listening_to_model():
        write(out / "imputed", filled := model.transform(X, censored=marks))
        lower, upper = model.predict_interval(X, arguments.level, censored=marks)
        write(out / "lower", lower)
        write(out / "upper", upper)
        if arguments.draws:
            (out / "draws").mkdir()
            for k, draw in enumerate(model.sample(X, arguments.draws, censored=marks), 1):
                write(out / "draws" / f"draw_{k:0{len(str(arguments.draws))}}", draw)
        if arguments.command == "impute":
            save_model(job, out / MODEL)
        summary = _write_report(out, job, (is_changed(lower) | is_changed(filled)).sum(axis=0))
    console.progress("")
    console.say(f"Filled: {counted(summary['n_filled'], 'cell')}")
    if (ratio := summary["median_error_ratio"]) is not None:
        console.say(f"Held-out error: {ratio:.2f} times that of the column's mean (median column)")
    console.print_warnings()
    console.say(
        f"Wrote {arguments.output / ('imputed' + table.suffix)}, its intervals and report.html"
    )


def _write_report(out: Path, job: Job, n_filled: np.ndarray) -> dict[str, Any]:
    """Write the errors by column, the page and the summary, and return the summary."""
    model, features = job.model, job.matrix.features
    errors, of_mean = model.held_out_error_, model.held_out_error_of_mean_
    ratios = errors / np.where(of_mean > 0, of_mean, np.nan)
    columns = {
        "filled": n_filled,
        "held_out_error": errors,
        "held_out_error_of_mean": of_mean,
        "error_ratio": ratios,
    }
    numbers = np.column_stack(list(columns.values()))
    write_table(out / "features.csv", [("feature", features)], columns, numbers)
    summary = plain_json(
        {
            **common_summary(job, out),
            "n_filled": n_filled.sum(),
            "level": job.arguments.level,
            "median_error_ratio": np.nanmedian(ratios) if np.isfinite(ratios).any() else None,
            "weights": model.weights_,
        }
    )
    rows = list(zip(features, plain_json(numbers), strict=True))
    page = render_page("imputed.html", job=job, summary=summary, rows=rows)
    (out / REPORT).write_text(page, encoding="utf-8", errors="replace")
    write_summary(out, summary)
    return summary
