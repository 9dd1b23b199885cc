"""Which components are found again in fits to other rows and from other starts."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from threading import Event
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayesmf._diagnostics.intervals import Rotations, intervals
from bayesmf._diagnostics.matching import Match, match
from bayesmf._diagnostics.refit import SIDES, Data, refit, require_batch, run_all
from bayesmf._estimators.settings import check_level, draw_seed, n_jobs_of
from bayesmf._native import thread_count
from bayesmf._results.factors import deviations
from bayesmf._results.features import is_nonnegative
from bayesmf._sources.protocol import worker_thread_released

# A component is found again in a refit if its match there is at least this similar to it.
_SIMILAR = 0.8
# It is called stable if it is found again in this share of the refits.
STABLE = 0.8
# Half of the rows are too few for a refit if that leaves fewer than this for each component.
_LEAST_ROWS_PER_COMPONENT = 3
# Rotations that are drawn in all. Each resample draws its share.
_N_ROTATIONS = 120


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """What :func:`bayesmf.stability` found.

    Attributes
    ----------
    table : DataFrame with a row for each row of ``components_``
        ``stability`` is the share of the refits in which the component came back, whatever its
        size. ``similarity`` is its mean similarity to its match, from 0 to 1.
        Non-negative models have ``rotation``: the angle in degrees by which the component can turn
        while the fit stays as good. Signed factors can turn freely, so they are compared in the
        model's own axes, and ``axis_similarity`` tells whether the refits chose that axis too.
        Known components are not in doubt, and have a stability of 1.
    components_low, components_high : ndarray of shape (n_components_, n_features)
        The ends of the intervals, for components of the same length as the model's, or with the
        same sum if they are of counts.
    level : float
    n_resamples : int
    """

    table: pd.DataFrame
    components_low: np.ndarray
    components_high: np.ndarray
    level: float
    n_resamples: int

    def __repr__(self) -> str:
        return f"Stability over {self.n_resamples} resamples:\n{self.table.round(2)}"


def stability(
    model: Any,
    X: Any,
    *,
    n_resamples: int = 20,
    level: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: bool | None = None,
    **fit_params: Any,
) -> Stability:
    """Measure how often refits find each component, and give intervals that allow for rotations.

    `components_std_` comes from one fit, and trusts its model. Here the model is fitted
    again, to random halves of the rows and from new starts, at the rank and with the kind of noise
    that it has. The intervals add every rotation that keeps non-negative factors non-negative.

    Parameters
    ----------
    model : fitted batch estimator
        It is not changed.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The data that it was fitted on, with its rows in any order.
    n_resamples : int, default=20
    level : float, default=0.95
        Of the intervals.
    random_state : int, RandomState, Generator or None
        The same integer gives the same result, with any `n_jobs`.
    n_jobs : int or None
        How many refits run at once. None follows the model's `n_jobs`.
    verbose : bool or None
        Whether to show a progress bar. None shows one on a terminal, or if the model is verbose.
    **fit_params
        What `fit` was given, such as `std`. Each row keeps its own.

    Returns
    -------
    Stability
        With `table`, `components_low` and `components_high`.

    Examples
    --------
    >>> from bayesmf import BayesianNMF, stability
    >>> from bayesmf.datasets import make_nonnegative
    >>> X = make_nonnegative(200, 100, 3, random_state=0).X
    >>> model = BayesianNMF(4, random_state=0).fit(X)
    >>> stability(model, X, random_state=0).table["stability"].tolist()
    [1.0, 1.0, 1.0, 0.0]
    """
    require_batch(model, "stability")
    check_is_fitted(model)
    check_resamples(n_resamples)
    check_level(level)
    threads = threads_of(model, n_jobs)
    matrix = model._new_rows(X, **{name: fit_params.get(name) for name in SIDES})
    if matrix.shape[0] != model.n_samples_seen_:
        raise ValueError(
            f"X has {matrix.shape[0]} rows, but the model was fitted on {model.n_samples_seen_}. "
            "Pass the data that it was fitted on."
        )
    data, seed = Data.of(model, matrix, fit_params), draw_seed(random_state)
    verbose = bool(model.verbose) or None if verbose is None else verbose
    with worker_thread_released(matrix):
        return resampled(model, data, int(n_resamples), level, seed, threads, verbose)


def check_resamples(n_resamples: object) -> None:
    if not isinstance(n_resamples, Integral) or n_resamples < 2:
        raise ValueError(f"n_resamples is {n_resamples!r}, but must be an integer of at least 2.")


def threads_of(model: Any, n_jobs: int | None) -> int:
    return thread_count(n_jobs_of(model if n_jobs is None else SimpleNamespace(n_jobs=n_jobs)))


def _scores_of(model: Any, data: Data) -> tuple[np.ndarray, np.ndarray]:
    """Score the rows anew, as they need not be in the order of the fit. Also give deviations."""
    query, rank = model._query(None, 0, 0), model.n_components_
    blocks = [query.scores_of(table)[0] for table in data.matrix.tables()]
    spread = [deviations(block, rank, query.model["variance_scale"]) for block in blocks]
    return np.vstack([block["mean"][:, :rank] for block in blocks]), np.vstack(spread)


def _sample_size(data: Data, rank: int) -> int:
    """Use half the rows: such fits differ from the full fit as much as it does from the truth.

    Bootstrap fits do too, but their repeated rows make noise look like structure.
    """
    n_rows = data.matrix.shape[0]
    size = min(max(n_rows // 2, _LEAST_ROWS_PER_COMPONENT * rank), n_rows * 4 // 5, data.most_rows)
    if size < max(rank, 1):
        raise ValueError(
            f"X has {n_rows} row(s), too few to leave some out and still fit {rank} component(s). "
            "Fit fewer components, or add samples."
        )
    return size


def resampled(
    model: Any,
    data: Data,
    n_resamples: int,
    level: float,
    seed: int,
    threads: int,
    verbose: bool | None,
    cancelled: Event | None = None,
) -> Stability:
    """`stability`, of arguments that have been checked."""
    rank, n_rows, record = model.n_components_, data.matrix.shape[0], model._fitted.model
    last = "rotation" if is_nonnegative(model) else "axis_similarity"
    table = pd.DataFrame(
        0.0, pd.RangeIndex(rank, name="component"), ["stability", "similarity", last]
    )
    if rank == 0:
        return Stability(table, model.components_, model.components_, level, n_resamples)
    n_known = int(record["n_known"])
    size, choices = _sample_size(data, rank - n_known), model._chosen_parameters()
    scores, spread = _scores_of(model, data)
    rotations = Rotations(model, scores, spread, n_known)

    def resample(number: int, cancelled: Event) -> tuple[Match, np.ndarray]:
        rng = np.random.default_rng([seed, number])
        rows, start = np.sort(rng.choice(n_rows, size, replace=False)), draw_seed(rng)
        part = data.rows(rows).with_independent_covariates(model._has_offsets)
        other = refit(model, part, cancelled, **choices, random_state=start)
        maps = rotations.draw(-(-_N_ROTATIONS // n_resamples), start)
        return match(model, scores[rows], other), maps

    matches, maps = zip(
        *run_all(resample, range(n_resamples), threads, "Resampling", verbose, cancelled),
        strict=True,
    )
    refits = np.array([found.components for found in matches])
    # The variance of the delete-d jackknife (Shao and Wu 1989).
    sampling_factor = np.sqrt(size / (n_rows - size))
    low, high, angles = intervals(model, refits, np.concatenate(maps), level, sampling_factor)
    low[:n_known] = high[:n_known] = model.components_[:n_known]
    similarity = np.minimum([found.similarity for found in matches], 1)
    similarity[:, :n_known] = 1
    table["stability"], table["similarity"] = (similarity >= _SIMILAR).mean(0), similarity.mean(0)
    unrotated = np.mean([found.unrotated_similarity for found in matches], axis=0)
    table[last] = angles if is_nonnegative(model) else np.minimum(unrotated, 1)
    dtype = model.components_.dtype
    return Stability(table, low.astype(dtype), high.astype(dtype), level, n_resamples)
