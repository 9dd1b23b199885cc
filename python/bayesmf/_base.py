"""What every estimator can do once it is fitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from bayesmf import _model_file
from bayesmf._archive import FilePath
from bayesmf._input import Table, as_table, float_type, row_runs
from bayesmf._labels import check_same_columns, labelled
from bayesmf._model_file import Contents, Fitted
from bayesmf._native import core
from bayesmf._noise import Noise, noise_of
from bayesmf._settings import thread_count, word
from bayesmf._warnings import warn_of_empty, warn_of_rank

# The core's Factor: "mean", "covariance" and "form".
Factor = dict[str, Any]


def factor_of(record: dict[str, Any], name: str) -> Factor:
    return {part: record[f"{name}.{part}"] for part in ("mean", "covariance", "form")}


def rows_of(factor: Factor, rows: slice) -> Factor:
    shared = len(factor["covariance"]) <= 1
    covariance = factor["covariance"] if shared else factor["covariance"][rows]
    return {**factor, "mean": factor["mean"][rows], "covariance": covariance}


def deviations(factor: Factor, rank: int, variance_scale: float) -> np.ndarray:
    """Return the calibrated deviations of a factor's first `rank` coordinates."""
    shape = len(factor["mean"]), rank
    if factor["form"] == "none":
        return np.zeros(shape)
    k = np.arange(rank)
    variances = factor["covariance"][:, k * (k + 3) // 2 if factor["form"] == "full" else k]
    return np.broadcast_to(np.sqrt(variance_scale * np.maximum(variances, 0)), shape)


class Factorization(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The base of the estimators: ``X ~ scores @ components_``."""

    _saved_as: ClassVar[str]
    _fitted: Fitted

    # Declared for type checkers. `_attributes` gives the values.
    n_components_: int
    n_features_in_: int
    n_samples_seen_: int
    n_missing_: int
    components_: np.ndarray
    components_std_: np.ndarray
    explained_variance_ratio_: np.ndarray
    noise_: Noise
    lower_bound_: float
    lower_bounds_: np.ndarray
    n_iter_: int
    converged_: bool

    def transform(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the scores of these rows, as robust to outliers and holes as the fit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        return_std : bool, default=False
            Whether to return the scores' deviations too.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components_)
        std : ndarray of the same shape, if `return_std`
        """
        table = self._new_rows(X)
        scores = self._scores_of(table)
        means = scores["mean"][:, : self.n_components_].astype(table.dtype)
        if not return_std:
            return means
        scale = self._fitted.model["variance_scale"]
        return means, deviations(scores, self.n_components_, scale).astype(table.dtype)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return ``X @ components_`` for scores X, plus the features' offsets if there are any."""
        check_is_fitted(self)
        scores = check_array(X, dtype=float_type(getattr(X, "dtype", None)), ensure_min_features=0)
        if scores.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {scores.shape[1]} columns, but scores have one for each of the model's "
                f"{self.n_components_} components."
            )
        cells = scores @ self.components_ + getattr(self, "feature_offsets_", 0)
        return cells.astype(scores.dtype, copy=False)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the rows' lower bound for each observed cell. Higher is better."""
        table = self._new_rows(X)
        total, observed = core.row_bound(self._fitted.model, table.for_core(), thread_count(self))
        if observed == 0:
            raise ValueError("Every cell of X is missing, so there is nothing to score.")
        return float(total / observed)

    def reconstruct(self, X: ArrayLike | None = None, return_std: bool = False) -> Any:
        """Return the low-rank part of these rows, or of the training rows if X is None.

        With `return_std`, also its deviation, which leaves out the noise. A DataFrame gives
        DataFrames.
        """

        def low_rank(scores: Factor, _: Table | None) -> Sequence[np.ndarray]:
            return core.predict(self._fitted.model, scores, return_std, thread_count(self))

        results = self._for_cells(X, low_rank, 2 if return_std else 1)
        return results if return_std else results[0]

    def predict_interval(self, X: ArrayLike | None = None, level: float = 0.95) -> tuple[Any, Any]:
        """Return (lower, upper): where a new observation of each cell falls, noise included.

        The cells are those of X, or of the training matrix if X is None.
        """

        def interval(scores: Factor, _: Table | None) -> Sequence[np.ndarray]:
            return core.predict_interval(self._fitted.model, scores, level, thread_count(self))

        lower, upper = self._for_cells(X, interval, 2)
        return lower, upper

    def impute(self, X: ArrayLike) -> Any:
        """Return a dense X with its missing cells filled and the rest untouched."""

        def filled(scores: Factor, rows: Table) -> Sequence[np.ndarray]:
            cells = rows.dense()
            low_rank = core.predict(self._fitted.model, scores, False, thread_count(self))[0]
            return [np.where(np.isnan(cells), low_rank, cells)]

        return self._for_cells(X, filled, 1, needs_cells=True)[0]

    def outlier_probability(self, X: ArrayLike) -> Any:
        """Return each cell's probability of not being part of the bulk of the noise.

        Missing cells get NaN.
        """

        def probability(scores: Factor, rows: Table) -> Sequence[np.ndarray]:
            model, threads = self._fitted.model, thread_count(self)
            return [core.outlier_probability(model, scores, rows.for_core(), threads)]

        return self._for_cells(X, probability, 1, needs_cells=True)[0]

    def save(self, path: FilePath, notes: dict[str, Any] | None = None) -> None:
        """Write the model to an .npz file at exactly this path, whole or not at all.

        `notes` is anything that JSON can hold, and is the `notes_` of the loaded model. By default
        a loaded model keeps its own.
        """
        check_is_fitted(self)
        notes = getattr(self, "notes_", {}) if notes is None else notes
        parameters = self.get_params(deep=False)
        contents = Contents(self._saved_as, parameters, self._fitted, self._stream_record(), notes)
        _model_file.write(path, contents)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _stream_record(self) -> dict[str, Any]:
        return {}

    def _restore(self, contents: Contents) -> None:
        core.check_model(contents.fitted.model)
        self._adopt(contents.fitted)
        self.notes_ = contents.notes

    def _adopt(self, fitted: Fitted, **more: Any) -> None:
        """Take on a fit, with all its attributes at once."""
        attributes = self._attributes(fitted)
        for stale in "feature_names_in_", "notes_":
            vars(self).pop(stale, None)
        vars(self).update(attributes, _fitted=fitted, **more)

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        model, dtype = fitted.model, fitted.dtype
        rank = int(model["n_components"])
        components = factor_of(model, "components")
        spread = deviations(components, rank, model["variance_scale"])
        bounds = model["lower_bounds"][0].copy()
        attributes = {
            "n_components_": rank,
            "n_features_in_": len(components["mean"]),
            "n_samples_seen_": int(model["data.n_samples"]),
            "n_missing_": int(model["data.n_missing"]),
            "components_": np.array(components["mean"][:, :rank].T, dtype, order="C"),
            "components_std_": np.array(spread.T, dtype, order="C"),
            "explained_variance_ratio_": model["explained_variance_ratio"][0].astype(dtype),
            "noise_": noise_of(model),
            "lower_bound_": float(bounds[-1]),
            "lower_bounds_": bounds,
            "n_iter_": len(bounds),
            "converged_": bool(model["converged"]),
        }
        labels = fitted.column_labels
        if labels is not None and all(isinstance(label, str) for label in labels):
            attributes["feature_names_in_"] = np.array(labels, dtype=object)
        return attributes

    def _warn_of_rank(self) -> None:
        if self.n_components == "auto":
            most = min(self.n_samples_seen_, self.n_features_in_)
            warn_of_rank(self.n_components_, self.max_components, most)

    def _table(self, X: Any) -> Table:
        return as_table(X, word(self, "unstored", "zero", "missing"))

    def _new_rows(self, X: Any) -> Table:
        check_is_fitted(self)
        table = self._table(X)
        check_same_columns(table.column_labels, self._fitted.column_labels)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table

    def _scores_of(self, table: Table) -> Factor:
        scores, empty = core.transform(self._fitted.model, table.for_core(), thread_count(self))
        warn_of_empty(empty)
        return scores

    def _training_scores(self) -> Factor:
        check_is_fitted(self)
        scores = factor_of(self._fitted.model, "scores")
        if len(scores["mean"]) == 0:
            raise ValueError(f"{type(self).__name__} keeps no training rows. Pass the rows as X.")
        return scores

    def _for_cells(
        self,
        X: Any,
        function: Callable[[Factor, Any], Sequence[np.ndarray]],
        count: int,
        needs_cells: bool = False,
    ) -> tuple[Any, ...]:
        """Gather the first `count` results of function(scores, rows), a run of rows at a time."""
        table = None if X is None and not needs_cells else self._new_rows(X)
        scores = self._training_scores() if table is None else self._scores_of(table)
        source = self._fitted if table is None else table
        shape = len(scores["mean"]), self.n_features_in_
        results = [np.empty(shape, source.dtype) for _ in range(count)]
        one_image = self._fitted.model.get("frozen.outlier_grid.whole_matrix")
        for run in [slice(None)] if one_image else row_runs(shape):
            parts = function(rows_of(scores, run), table and table.rows(run))
            for result, part in zip(results, parts, strict=False):
                result[run] = part
        return tuple(labelled(r, source.row_labels, source.column_labels) for r in results)
