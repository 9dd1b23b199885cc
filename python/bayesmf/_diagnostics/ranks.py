"""Held-out error and stability, rank by rank."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from threading import Event
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmf._diagnostics.refit import Data, refit, require_batch, run_all
from bayesmf._diagnostics.stability import STABLE, check_resamples, resampled, threads_of
from bayesmf._estimators.knowledge import detection_limits
from bayesmf._estimators.settings import draw_seed

_HIDDEN_SHARE = 0.1
# Enough to tell ranks apart. More would only fill up a large sparse matrix.
_MOST_HIDDEN = 200_000


@dataclass(frozen=True)
class _Split:
    """The data with some cells hidden, and those cells."""

    training: Data
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    std: np.ndarray


def compare_ranks(
    model: Any,
    X: Any,
    ranks: Iterable[int],
    *,
    n_resamples: int = 10,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: bool | None = None,
    **fit_params: Any,
) -> pd.DataFrame:
    """Fit a model at each rank, and return its held-out error and its components' stability.

    A good rank is the smallest whose error is near the least, and whose components are all stable.
    :func:`bayesmf.plot.ranks` draws the result.

    Parameters
    ----------
    model : batch estimator
        It need not be fitted, and is not changed. All its other parameters are kept.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The same tenth of its cells is hidden from every fit.
    ranks : iterable of int
    n_resamples : int, default=10
        For the stability at each rank.
    random_state : int, RandomState, Generator or None
        None follows the model's.
    n_jobs, verbose, **fit_params
        As for :func:`bayesmf.stability`.

    Returns
    -------
    DataFrame with a row for each rank, which is its index
        ``held_out_error`` is the mean absolute error, over `std` if that is given, and over
        each column's noise scale at the highest rank. For counts it is the mean Poisson deviance.
        ``standard_error`` is that of its difference from the least. ``stability`` and
        ``least_stability`` are the mean and the least over the components, and
        ``n_stable`` counts those that come back 80% of the time.

    Examples
    --------
    >>> from bayesmf import BayesianNMF, compare_ranks
    >>> from bayesmf.datasets import make_nonnegative
    >>> X = make_nonnegative(200, 100, 3, random_state=0).X
    >>> compare_ranks(BayesianNMF(random_state=0), X, [2, 3, 4])["n_stable"].loc[3:].tolist()
    [3, 3]
    """
    require_batch(model, "compare_ranks")
    check_resamples(n_resamples)
    ranks, threads = _checked(ranks), threads_of(model, n_jobs)
    seed = draw_seed(model.random_state if random_state is None else random_state)
    rng = np.random.default_rng(seed)
    data = Data.of(model, model._matrix(X), fit_params)
    data = data.rows(np.sort(rng.choice(data.matrix.shape[0], data.most_rows, replace=False)))
    split = _split(model, data, rng)

    def judge(rank: int, cancelled: Event) -> tuple[Any, pd.Series]:
        fitted = refit(model, split.training, cancelled, n_components=rank, random_state=seed)
        found = resampled(fitted, split.training, n_resamples, 0.95, seed, 1, False, cancelled)
        return fitted, found.table["stability"]

    verbose = bool(model.verbose) or None if verbose is None else verbose
    # The highest rank goes first: it takes longest, and fails at once if it is impossible.
    results = run_all(judge, ranks[::-1], threads, "Comparing ranks", verbose)[::-1]
    fits, shares = zip(*results, strict=True)
    errors = _errors(fits, split)
    excess = errors - errors[errors.mean(axis=1).argmin()]
    columns = {
        "held_out_error": errors.mean(axis=1),
        "standard_error": excess.std(axis=1) / np.sqrt(errors.shape[1]),
        "stability": [share.mean() for share in shares],
        "least_stability": [share.min() for share in shares],
        "n_stable": [int((share >= STABLE).sum()) for share in shares],
    }
    return pd.DataFrame(columns, pd.Index(ranks, name="rank"))


def _checked(ranks: Any) -> list[int]:
    listed = list(ranks) if isinstance(ranks, Iterable) else []
    if not listed or not all(isinstance(r, Integral) and int(r) > 0 for r in listed):
        raise ValueError(f"ranks is {ranks!r}, but must list integers above 0, like range(2, 9).")
    return sorted(set(map(int, listed)))


def _split(model: Any, data: Data, rng: np.random.Generator) -> _Split:
    values, shape = data.X.values, data.matrix.shape
    given = getattr(model, "detection_limits", None)
    limits = [
        limit[0] if limit.size else np.full(shape[1], np.nan)
        for limit in detection_limits(given, shape[1], data.matrix.column_labels)
    ]
    only_stored = sparse.issparse(values) and data.X.unstored_missing
    size = values.nnz if only_stored else shape[0] * shape[1]
    chosen = rng.choice(size, min(int(np.ceil(_HIDDEN_SHARE * size)), _MOST_HIDDEN), replace=False)
    if only_stored:
        rows, columns = np.searchsorted(values.indptr, chosen, "right") - 1, values.indices[chosen]
    else:
        rows, columns = np.divmod(chosen, shape[1])
    cells = np.asarray(values[rows, columns], dtype=np.float64).ravel()
    std, censored = (
        np.full(len(cells), absent) if side is None else np.asarray(side[rows, columns]).ravel()
        for side, absent in zip(data.matrix.sides.arrays(), (1.0, 0.0), strict=False)
    )
    # Censored cells have no known value, so they cannot test a prediction.
    known = ~np.isnan(cells) & np.isfinite(std) & (censored == 0)
    known &= ~(cells <= limits[0][columns]) & ~(cells >= limits[1][columns])
    rows, columns, cells, std = rows[known], columns[known], cells[known], std[known]
    if not cells.size:
        raise ValueError("X has too few observed cells to hide any. Ranks cannot be compared.")
    if sparse.issparse(values):
        stored = values.tocoo()  # adding two matrices would drop the zeros that they store
        places = np.r_[stored.row, rows], np.r_[stored.col, columns]
        missing = np.full(len(rows), np.nan, values.dtype)
        training = sparse.csr_array((np.r_[stored.data, missing], places), shape)
    else:
        training = values.copy()
        training[rows, columns] = np.nan
    return _Split(data.with_values(training), rows, columns, cells, std)


def _errors(fits: tuple[Any, ...], split: _Split) -> np.ndarray:
    """The error at each hidden cell, with a row for each fit."""
    predicted = np.array([fit.predict_entries(split.rows, split.columns) for fit in fits])
    std = fits[-1].noise_.feature_scales[split.columns] * split.std
    return fits[-1]._cell_errors(split.values, predicted, std)
