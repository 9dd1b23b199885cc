"""The rows of a time series: their places on a regular grid, and whether a table looks like one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

# A step is a clock and a number of its ticks. Local days and months vary in length, so each has a
# clock of its own.
Step = tuple[str, int]
_MOST_STEPS_FOR_ROW = 100
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?")


def as_times(labels: Any) -> Any:
    """Return an index or a column as an index of times, or None if it does not plainly hold any."""
    if labels is None or labels.dtype.kind in "biuf":
        return None
    import pandas as pd

    labels = pd.Index(labels)
    if labels.dtype.kind in "mM" or labels.dtype.name.startswith("period"):
        return labels
    texts = [str(label) for label in labels.to_numpy()[~pd.isna(labels.to_numpy())]]
    if not texts or not all(map(_ISO_DATE.fullmatch, texts)):
        return None
    has_zone = pd.Timestamp(texts[0]).tz is not None
    return pd.to_datetime(labels, format="ISO8601", utc=has_zone)


def _clocks(times: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each clock that can tell these times, with its ticks."""
    import pandas as pd

    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    times = (pd.TimedeltaIndex if times.dtype.kind == "m" else pd.DatetimeIndex)(times)
    if isinstance(times, pd.DatetimeIndex):
        local = times.tz_localize(None)
        if local.day.nunique() == 1 or local.is_month_end.all():
            yield "months", np.asarray(12 * local.year + local.month, np.int64)
        if (local - local.normalize()).nunique() == 1:
            yield "days", local.to_numpy("datetime64[D]").astype(np.int64)
    yield "microseconds", (times - times.min()).to_numpy("timedelta64[us]").astype(np.int64)


def grid_places(times: Any, step: Step | None = None) -> tuple[np.ndarray, Step]:
    """Return each row's number of steps from the first, and the step: by default the usual one."""
    if times.hasnans:
        raise ValueError("Some rows of X have no time. Give them one, or drop them.")
    if times.has_duplicates:
        raise ValueError(
            f"X has several rows for the time {times[times.duplicated()][0]}. Put each series in "
            "columns of its own, or average the rows with X.groupby(level=0).mean()."
        )
    for clock, ticks in _clocks(times):
        ticks = ticks - ticks.min()
        sizes, counts = np.unique(np.diff(np.sort(ticks)), return_counts=True)
        own = step or (clock, int(sizes[counts.argmax()]) if len(sizes) else 1)
        if own[0] != clock or 0 in sizes or (ticks % own[1]).any():
            continue
        if ticks.max() // own[1] > _MOST_STEPS_FOR_ROW * len(times):
            raise ValueError(
                f"The times of X run from {times.min()} to {times.max()}, and nearly all steps "
                "between are absent. Correct a stray time, or resample to a longer step."
            )
        return ticks // own[1], own
    raise ValueError(
        f"The times of X do not fit {'the grid of the fit' if step else 'a regular grid'}. "
        'Resample them to equal steps first, as X.resample("1h").mean() does for hours.'
    )


def on_grid(values: np.ndarray, places: np.ndarray, absent: float) -> np.ndarray:
    """Return the rows in time order, with `absent` in the rows of the steps that X lacks."""
    spread = np.full((places.max() + 1, values.shape[1]), absent, values.dtype)
    spread[places] = values
    return spread


def looks_ordered(values: np.ndarray) -> bool:
    """Whether in most columns, a row is much nearer to the next than to the sixth next.

    Rows that are only sorted by a class differ equally at both distances.
    """
    values = values[-2000:, :100].astype(np.float64)
    if len(values) < 50:
        return False
    with np.errstate(all="ignore"):
        steps = [np.abs(values[lag:] - values[:-lag]) for lag in (1, 6)]
        near, far = (np.nansum(step, axis=0) / np.isfinite(step).sum(axis=0) for step in steps)
    return bool(np.mean(near < 0.6 * far) > 0.5)
