"""The imputer's fit: its parameters, the call of the core, and what the caller is told."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from bayesmf._estimators.imputer_columns import Schema, schema_of
from bayesmf._estimators.imputer_rows import Rows, frame_of
from bayesmf._estimators.imputer_time import looks_ordered
from bayesmf._estimators.knowledge import detection_limits
from bayesmf._estimators.settings import switch, word
from bayesmf._estimators.warnings import warn
from bayesmf._native import core
from bayesmf._results.factors import Fitted
from bayesmf._sources.frames import named
from bayesmf._sources.labels import plain

_SWITCHES = ("time_series", "sample_posterior", "add_indicator", "keep_empty_features")


def plain_parameters(imputer: Any) -> dict[str, Any]:
    """Check `categorical` and `period`, and return them as JSON can hold them."""
    categorical, period = imputer.categorical, imputer.period
    if np.iterable(categorical) and not isinstance(categorical, str):
        categorical = [plain(column) for column in categorical]
    elif categorical not in ("auto", None):
        raise ValueError(
            f'categorical is {categorical!r}, but must be "auto", None, or a list of columns.'
        )
    if period is not None and not (isinstance(period, str) and period == "auto"):
        lengths = list(period) if np.iterable(period) else [period]
        if not all(isinstance(length, Integral) and int(length) > 1 for length in lengths):
            raise ValueError(
                f'period is {period!r}, but must be "auto", None, or one or several whole numbers '
                "of rows, each at least 2."
            )
        period = [int(length) for length in lengths] if np.iterable(period) else int(period)
    return {"categorical": categorical, "period": period}


def fit_imputer(
    imputer: Any, X: Any, censored: Any, seed: int, threads: int
) -> tuple[Fitted, Rows]:
    """Return the fit, and the table as it was understood."""
    for name in _SWITCHES:
        switch(name, getattr(imputer, name))
    categorical, period = plain_parameters(imputer).values()
    X = named(X)
    frame = None if categorical is None else frame_of(X, isinstance(categorical, list))
    schema = Schema() if frame is None else schema_of(frame, categorical)
    if frame is not None and 0 < len(schema.passed) == frame.shape[1]:
        raise ValueError(
            "X has only identifiers, free text, dates or codes, which are never filled. List its "
            "categories in categorical, or pass categorical=None if its columns are numbers."
        )
    rows = Rows.of(X, censored, schema, imputer.time_series)
    table, passed = rows.table, list(schema.passed)
    low, high = (
        np.delete(limit, passed, axis=1) if limit.size else limit
        for limit in detection_limits(imputer.detection_limits, table.shape[1], table.column_labels)
    )
    places = [place - sum(other < place for other in passed) for place in schema.levels]
    settings = {
        "threads": threads,
        "seed": seed,
        "detection_limits.low": low,
        "detection_limits.high": high,
        "missingness": word(imputer, "missingness", "random", "low"),
        "categorical": np.array([places], float),
        "time_series": float(imputer.time_series),
        "periods": None if period == "auto" else np.array(period or [], float).reshape(1, -1),
    }
    model = core.fit_imputer(rows.for_core.for_core(), settings)
    model["n_samples"] = float(table.shape[0])
    model["schema"] = replace(schema, time_step=rows.time_step).to_json()
    return Fitted(model, table.dtype.name, seed, None, table.column_labels), rows


def warn_of_fit(imputer: Any, rows: Rows) -> None:
    """Name the columns that cannot be filled well, and an option that the table seems to need."""
    table, model = rows.table, imputer._fitted.model
    labels = range(table.shape[1]) if table.column_labels is None else table.column_labels
    is_number = ~np.isin(np.arange(table.shape[1]), [*rows.schema.passed, *rows.schema.levels])

    def wholly(what: str, marks: np.ndarray) -> str:
        first = plain(labels[int(marks.argmax())])
        return f"{marks.sum()} column(s) of X are wholly {what}, first {first!r}"

    if imputer.passthrough_:
        kinds = (f"{plain(label)!r} ({kind})" for label, kind in imputer.passthrough_.items())
        warn(
            f"These columns pass through unfilled: {', '.join(kinds)}. To have one filled "
            "with values that it already holds, list it in categorical."
        )
    if (empty := is_number & (imputer.n_observed_ == 0)).any():
        fate = "dropped. Pass keep_empty_features=True to have them filled with 0"
        fate = "filled with 0" if imputer.keep_empty_features else fate
        warn(f"{wholly('missing', empty)}, and will be {fate}.")
    widths = [max(len(rows.schema.levels.get(j, ())) - 1, 1) for j in range(table.shape[1])]
    widths = [0 if j in rows.schema.passed else width for j, width in enumerate(widths)]
    n_exact = np.append(model["n_learned"][0], 0)[np.cumsum(widths) - widths]
    if (bounded := is_number & ~empty & (n_exact == 0)).any():
        warn(
            f"{wholly('censored', bounded)}, so the data give only a bound for them. "
            "Their fills and intervals are guesses; consider leaving them out."
        )
    is_incomplete = (is_number & (imputer.n_observed_ < table.shape[0])).any()
    if not imputer.time_series and is_incomplete and looks_ordered(table.values[-2000:, is_number]):
        warn(
            "Each row of X resembles the next, as in a time series. If the rows are equal steps in "
            "time, pass time_series=True, which fills gaps far better."
        )
