"""From an estimator's parameters to the core's options.

Kinds and words are checked here. The core checks ranges and shapes, for C++ callers too.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from bayesmf._native import thread_count
from bayesmf._sources.frames import as_pandas
from bayesmf._sources.labels import is_frame, matched

Settings = dict[str, Any]

SCALES = ("global", "features", "samples", "both")


def word(estimator: Any, name: str, *choices: str | None) -> str:
    value = getattr(estimator, name)
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(
            f"{name} is {value!r}, but must be one of {', '.join(map(repr, choices))}."
        )
    return value or "none"


def number(estimator: Any, name: str, kind: type = Real, *unset: str | None) -> float | None:
    """Return the parameter, or None if it is one of the words `unset`."""
    value = getattr(estimator, name)
    if (value is None or isinstance(value, str)) and value in unset:
        return None
    if isinstance(value, bool) or not isinstance(value, kind):
        wanted = ["an integer" if kind is Integral else "a number", *map(repr, unset)]
        raise ValueError(f"{name} is {value!r}, but must be {' or '.join(wanted)}.")
    return float(value)  # type: ignore[arg-type]


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} is {value!r}, but must be True or False.")
    return bool(value)


def screen_setting(estimator: Any) -> str:
    value = estimator.screen
    if isinstance(value, bool | np.bool_):
        return "on" if value else "off"
    if not (isinstance(value, str) and value == "auto"):
        raise ValueError(f"screen is {value!r}, but must be 'auto', True or False.")
    return value


def grid_settings(grid: Any, n_features: int) -> Settings:
    """The core tells a colour image by its number of cells, so that is checked here."""
    if grid is None:
        return {}
    whole = isinstance(grid, str) and grid == "matrix"
    sizes = np.array((0, 0) if whole else grid, dtype=object)
    if sizes.shape not in ((2,), (3,)) or not all(isinstance(size, Integral) for size in sizes):
        raise ValueError(
            f"outlier_grid is {grid!r}, but must be None, (height, width), (3, height, width) "
            "or 'matrix'."
        )
    if len(sizes) == 3 and sizes[0] not in (1, 3):
        raise ValueError(
            f"outlier_grid is {grid!r}, but a colour image is (3, height, width), one plane after "
            "another. For frames whose last axis is the colour, use np.moveaxis(frames, -1, 1)."
        )
    if not whole and sizes.prod() != n_features:
        raise ValueError(
            f"outlier_grid is {' x '.join(map(str, sizes))}, but each row has {n_features} cells. "
            "Give the height and the width of the image that a row holds, after a 3 for colour."
        )
    return {
        "outlier_grid.whole_matrix": whole,
        "outlier_grid.height": int(sizes[-2]),
        "outlier_grid.width": int(sizes[-1]),
    }


def check_level(level: Any) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level is {level!r}, but must lie between 0 and 1, as 0.95 does.")


def n_jobs_of(estimator: Any) -> int | None:
    if number(estimator, "n_jobs", Integral, None) == 0:
        raise ValueError("n_jobs is 0. Give a number of threads, -1 for all cores, or None.")
    return estimator.n_jobs and int(estimator.n_jobs)


def draw_seed(random_state: Any) -> int:
    """An integer is the seed itself, so that a C++ caller can get the same fit."""
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if not (random_state is None or isinstance(random_state, np.random.RandomState)):
        raise ValueError(
            f"random_state is {random_state!r}, but must be an integer from 0 to 2**32 - 1, "
            "a NumPy generator or None."
        )
    return int(check_random_state(random_state).randint(2**32, dtype=np.uint32))


def common_settings(estimator: Any) -> Settings:
    return {
        "n_components": number(estimator, "n_components", Integral, "auto"),
        "max_components": number(estimator, "max_components", Integral, None),
        "threads": thread_count(n_jobs_of(estimator)),
        **{name: number(estimator, name, Integral) for name in ("n_init", "max_iter")},
        **{name: number(estimator, name) for name in ("tol", "a0", "b0", "a1", "b1")},
    }


def matched_priors(estimator: Any, data: Any) -> dict[str, Any]:
    """The priors, with any that are frames in the order of the labels that `data` has."""
    priors = {}
    for name in "prior_mean", "prior_precision", "score_prior_mean", "score_prior_precision":
        if hasattr(estimator, name):
            value = as_pandas(getattr(estimator, name))
            labels, axis = (data.row_labels, 0) if "score" in name else (data.column_labels, 1)
            priors[name] = matched(value, labels, axis, name) if is_frame(value) else value
    return priors


def prior_settings(estimator: Any, data: Any) -> Settings:
    """The core wants a row for each feature, where `components_` has a column."""
    priors = matched_priors(estimator, data)
    return {
        "component_prior.mean": _prior(priors, "prior_mean", transposed=True),
        "component_prior.precision": _prior(priors, "prior_precision", transposed=True),
        "score_prior.mean": _prior(priors, "score_prior_mean"),
        "score_prior.precision": _prior(priors, "score_prior_precision"),
    }


def _prior(priors: dict[str, Any], name: str, transposed: bool = False) -> np.ndarray:
    value = priors[name]
    if name.endswith("precision") and isinstance(value, str) and value == "auto":
        return np.empty((0, 0))
    shape = "(n_components, n_features)" if transposed else "(n_samples, n_components)"
    wanted = f"{name} must be a number, one for each component, or an array of shape {shape}"
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{wanted}, not {value!r}.") from None
    if array.ndim > 2 or array.size == 0:
        raise ValueError(f"{wanted}, not of shape {array.shape}.")
    return np.atleast_2d(array.T if transposed else array)
