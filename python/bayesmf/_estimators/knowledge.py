"""The parameters that say what the user knows: known components and detection limits."""

from typing import Any

import numpy as np

from bayesmf._sources.frames import as_pandas
from bayesmf._sources.labels import is_counter, is_frame, matched, positions_of
from bayesmf._sources.sides import aligned, is_series


def known_components(given: Any, column_labels: Any) -> tuple[np.ndarray, list[str] | None]:
    """Return them with a row for each, in the order of these columns, and their names if any."""
    if given is None:
        return np.empty((0, 0)), None
    given, names = given.to_frame().T if is_series(given) else as_pandas(given), None
    if is_frame(given):
        given = matched(given, column_labels, 1, "known_components")
        names = None if is_counter(given.index) else list(map(str, given.index))
        if names and len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"known_components names {repeated!r} twice. Give each its own name.")
    wanted = "known_components must be numbers, with a row for each component"
    try:
        values = np.array(given.toarray() if hasattr(given, "toarray") else given, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{wanted} ({error}).") from None
    if values.ndim not in (1, 2):
        raise ValueError(f"{wanted}, not of shape {values.shape}.")
    return np.ascontiguousarray(np.atleast_2d(values)), names


def detection_limits(given: Any, n_columns: int, column_labels: Any) -> list[np.ndarray]:
    """Return the low and the high limits, each empty or of shape (1, n_columns)."""
    given = (None, None) if given is None else given
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ValueError(
            f"detection_limits is {given!r}, but must be a pair (low, high). Each is None, a "
            "number, or one for each column."
        )
    return [_limit(limit, n_columns, column_labels) for limit in given]


def _limit(given: Any, n_columns: int, labels: Any) -> np.ndarray:
    if given is None:
        return np.empty((0, 0))
    given = given.to_frame().T if is_series(given) else given
    if is_frame(given) and labels is not None and not is_counter(given.columns):
        places = positions_of(labels, given.columns)
        if (places >= 0).sum() == given.shape[1]:  # all are columns of X; the rest have no limit
            given = given.set_axis(range(given.shape[1]), axis=1).reindex(columns=places)
            given = given.set_axis(labels, axis=1)
    if not is_frame(given) and np.size(given) not in (1, n_columns):
        raise ValueError(
            f"detection_limits has {np.size(given)} values, but X has {n_columns} columns. Give "
            "one limit, or one for each column."
        )
    return np.array(aligned(given, "detection_limits", (1, n_columns), None, labels), np.float64)


def saved_knowledge(parameters: dict[str, Any], n_columns: int, labels: Any) -> dict[str, Any]:
    """Return the known components and detection limits as plain numbers, in the columns' order."""
    saved: dict[str, Any] = {}
    if parameters.get("known_components") is not None:
        saved["known_components"] = known_components(parameters["known_components"], labels)[0]
    if (given := parameters.get("detection_limits")) is not None:
        saved["detection_limits"] = tuple(
            None if own is None else float(own) if np.ndim(own) == 0 else limit[0].tolist()
            for own, limit in zip(given, detection_limits(given, n_columns, labels), strict=True)
        )
    return saved
