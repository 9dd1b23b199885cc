"""``bayesmf impute``, and ``bayesmf apply`` with its model."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesmf

from ..io._matrix import is_labelled
from ..io._wording import counted, listed
from .console import Console
from .folder import OutputFolder
from .impute_source import Source
from .job import Job
from .knowledge import read_limits
from .manifest import MODEL, REPORT, SUMMARY
from .model_notes import save_model
from .page import render_page
from .preprocessing import Preprocessing
from .reading import read_options
from .summary import common_summary, plain_json, write_summary
from .tables import write_table

_LEVELS = "levels.csv"


def result_names(arguments: Namespace, source: Source, has_categories: bool) -> list[str]:
    names = [name + source.table.suffix for name in ("imputed", "lower", "upper")]
    names += ["features.csv", REPORT, SUMMARY] + ["draws"] * bool(arguments.draws)
    return names + [_LEVELS] * has_categories + [MODEL] * (arguments.command == "impute")


def _period(arguments: Namespace) -> Any:
    if arguments.period and not arguments.time:
        raise ValueError("--period is for a time series. Add --time.")
    return None if arguments.period == ["none"] else arguments.period or "auto"


def run(arguments: Namespace) -> None:
    console = Console(arguments.quiet)
    folder, options = OutputFolder.of(arguments), read_options(arguments)
    source = Source.read(arguments, options, console)
    folder.require_free(result_names(arguments, source, bool(source.levels or source.listed)))
    preprocessing = Preprocessing(log=arguments.log)
    matrix = preprocessing.apply(source.copy(), None)
    limits = arguments.detection_limits
    model = bayesmf.BayesianImputer(
        categorical=source.listed or "auto",
        time_series=bool(arguments.time),
        period=_period(arguments),
        keep_empty_features=True,
        detection_limits=limits and read_limits(limits, matrix, options, preprocessing),
        missingness=arguments.missingness or "random",
        n_jobs=arguments.n_jobs,
        random_state=arguments.random_state or 0,
    )
    X = source.model_input(matrix, preprocessing, is_labelled(matrix.features))
    console.progress("Fitting")
    with console.listening_to_model():
        # Such columns stay as they are here, and `write_imputed` says so.
        warnings.filterwarnings(
            "ignore", ".* (wholly missing|pass through)", bayesmf.BayesMFWarning
        )
        model.fit(X, censored=matrix.censored)
    console.warnings = [text.replace("time_series=True", "--time") for text in console.warnings]
    if model.periods_ and not arguments.period:
        console.note(f"Cycles found, in rows: {listed(model.periods_)}. --period sets others.")
    job = Job(arguments, console, options, model, matrix, X, preprocessing)
    write_imputed(job, source, np.arange(matrix.shape[1]), folder)


def _written_features(job: Job, positions: np.ndarray) -> np.ndarray:
    """Which features are filled. The user is told of the others."""
    model, features = job.model, job.matrix.features
    passes = np.array([key in model.passthrough_ for key in _keys(job)])
    if passes.any():
        job.console.note(
            f"Left unfilled, as dates or codes: {listed(features[passes], 8)}. To fill one with "
            "values that it already holds, pass --categorical."
        )
    if (empty := (model.n_observed_ == 0) & ~passes).any():
        names = listed(features[empty])
        job.console.warnings.append(f"Left empty, as the model has seen no value of them: {names}.")
    return ~passes & ~empty & (positions >= 0)


def _keys(job: Job) -> list[Any]:
    """The features as the model's attributes name them."""
    return list(getattr(job.X, "columns", range(job.matrix.shape[1])))


def write_imputed(job: Job, source: Source, positions: np.ndarray, folder: OutputFolder) -> None:
    """`positions` says where each of the model's features is in the source, or is -1."""
    arguments, console, model, table = job.arguments, job.console, job.model, source.table
    model.set_params(keep_empty_features=True, add_indicator=False, sample_posterior=False)
    X, marks, features = job.X, job.matrix.censored, job.matrix.features
    is_written = _written_features(job, positions)
    is_category = np.array([key in model.categories_ for key in _keys(job)])
    is_open = np.isnan(job.matrix.values) | (
        False if marks is None else (marks != 0) & ~is_category
    )
    is_text = features.isin(list(source.levels))

    def write(name: Path, result: Any) -> np.ndarray:
        """Return which cells have changed."""
        result = np.asarray(result)
        numbers = np.where(is_written & ~is_text, result, np.nan).astype(np.float64)
        is_changed = is_written & (is_open | (~is_text & (numbers != job.matrix.values)))
        cells = np.where(is_text, result, job.preprocessing.undo(numbers))
        values = np.full(source.matrix.shape, np.nan, cells.dtype)
        values[:, positions[is_written]] = np.where(is_changed, cells, np.nan)[:, is_written]
        table.write(name.with_suffix(table.suffix), values)
        return is_changed

    console.progress("Filling")
    with folder.writing() as out, console.listening_to_model():
        is_filled = write(out / "imputed", model.transform(X, censored=marks))
        lower, upper = model.predict_interval(X, arguments.level, censored=marks)
        write(out / "lower", lower)
        write(out / "upper", upper)
        if model.categories_:
            _write_levels(out / _LEVELS, job, is_filled)
        if arguments.draws:
            (out / "draws").mkdir()
            for k, draw in enumerate(model.sample(X, arguments.draws, censored=marks), 1):
                write(out / "draws" / f"draw_{k:0{len(str(arguments.draws))}}", draw)
        if arguments.command == "impute":
            save_model(job, out / MODEL)
        summary = _write_report(out, job, is_filled.sum(axis=0))
    console.progress("")
    console.say(f"Filled: {counted(summary['n_filled'], 'cell')}")
    if (ratio := summary["median_error_ratio"]) is not None:
        console.say(f"Held-out error: {ratio:.2f} times that of the column's mean (median column)")
    console.print_warnings()
    console.say(
        f"Wrote {arguments.output / ('imputed' + table.suffix)}, its intervals and report.html"
    )


def _write_levels(path: Path, job: Job, is_filled: np.ndarray) -> None:
    """Write the chance of each level, for each filled cell of a category."""
    keys: list[tuple[int, Any, Any]] = []
    chances: list[float] = []
    for place, key in enumerate(_keys(job)):
        rows = np.flatnonzero(is_filled[:, place])
        if key in job.model.categories_ and len(rows):
            levels, feature = job.model.categories_[key], job.matrix.features[place]
            keys += [(int(row) + 1, feature, level) for row in rows for level in levels]
            own = job.model.level_probabilities(job.X, key, censored=job.matrix.censored)
            chances += list(np.asarray(own)[rows].ravel())
    labels = pd.DataFrame(keys, columns=["row", "feature", "level"])
    columns = [(name, pd.Index(labels[name])) for name in labels.columns]
    write_table(path, columns, ["probability"], np.reshape(chances, (-1, 1)))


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
            "categories": [
                name
                for name, key in zip(features, _keys(job), strict=True)
                if key in model.categories_
            ],
            "periods": model.periods_,
        }
    )
    rows = list(zip(features, plain_json(numbers), strict=True))
    page = render_page("imputed.html", job=job, summary=summary, rows=rows)
    (out / REPORT).write_text(page, encoding="utf-8", errors="replace")
    write_summary(out, summary)
    return summary
