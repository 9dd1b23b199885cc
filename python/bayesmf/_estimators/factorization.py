"""The questions that every factorization answers once it is fitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from bayesmf._estimators.base import on_one_fit
from bayesmf._estimators.factor_model import FactorModel
from bayesmf._estimators.memory import explaining_memory
from bayesmf._estimators.settings import check_level, n_jobs_of
from bayesmf._estimators.warnings import empty_rows_known, warn_of_empty
from bayesmf._results import features, rows
from bayesmf._results.factors import Fitted
from bayesmf._results.rows import Query
from bayesmf._sources.frames import in_kind_of, tables_in
from bayesmf._sources.labels import labelled
from bayesmf._sources.memory import float_type
from bayesmf._sources.protocol import Source, is_lazy
from bayesmf._sources.views import is_joined, parts_of

# For so few rows, the core keeps what it derives from the model, which takes most of the time.
FEW_ROWS = 32


class Factorization(ClassNamePrefixFeaturesOutMixin, FactorModel):
    """The base of the models ``X ~ scores @ components_``."""

    @on_one_fit
    def transform(
        self,
        X: ArrayLike,
        return_std: bool = False,
        *,
        std: Any = None,
        censored: Any = None,
        covariates: Any = None,
    ) -> Any:
        """Return the scores of these rows, as robust to outliers and missing values as the fit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            An array on disk is read block by block. A Dask array gives lazy Dask arrays.
        return_std : bool, default=False
            Whether to return the scores' deviations too.
        std, censored, covariates : optional
            As in `fit`, here and in every method that takes X. A model that was fitted with `std`
            or `covariates` needs them.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components_)
        std : ndarray of the same shape, if `return_std`
        """
        matrix = self._new_rows(X, std=std, censored=censored, covariates=covariates)
        query = self._query(rows.scores_and_deviations, 2 if return_std else 1, self.n_components_)
        results = self._answers(query, matrix)
        if return_std:
            return tuple(results)
        if tables_in(X) is not None and self._output_library() == "pandas":
            return labelled(results[0], matrix.row_labels, None)  # scikit-learn names the columns
        return results[0]

    def fit_transform(self, X: ArrayLike, y: object = None, **fit_params: Any) -> Any:
        """Return ``fit(X).transform(X)``."""
        self.fit(X, y, **fit_params)
        sides = {name: fit_params[name] for name in self._side_data if name in fit_params}
        with empty_rows_known():
            return self.transform(X, **sides)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names for the scores' columns. Known components keep their own."""
        names, known = super().get_feature_names_out(input_features), self._fitted.known_names or []
        names[: len(known)] = known
        return names

    @on_one_fit
    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return ``X @ components_`` for scores X, plus the features' offsets if there are any."""
        check_is_fitted(self)
        dtype = float_type(getattr(X, "dtype", None))
        scores: Any = X
        if not is_lazy(X) or np.ndim(X) != 2:
            scores = check_array(X, dtype=dtype, ensure_min_features=0)
        if scores.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {scores.shape[1]} columns, but scores have one for each of the model's "
                f"{self.n_components_} components."
            )
        cells = scores @ self.components_ + getattr(self, "feature_offsets_", 0)
        return cells.astype(dtype, copy=False)

    @on_one_fit
    def score(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        std: Any = None,
        censored: Any = None,
        covariates: Any = None,
    ) -> float:
        """Return the lower bound on the rows' log evidence, per observed cell. Higher is better."""
        bounds = self._summaries(rows.bound, X, std=std, censored=censored, covariates=covariates)
        total, observed = np.sum(bounds, axis=0)
        if observed == 0:
            raise ValueError("Every cell of X is missing, so there is nothing to score.")
        return float(total / observed)

    @on_one_fit
    def score_samples(
        self, X: ArrayLike, *, std: Any = None, censored: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return each row's log predictive density, wild cells included. Lower is more unusual.

        It is a sum over the observed cells. To compare rows with different missing values, use the
        `p_value` of `sample_diagnostics`.
        """
        sides = {"std": std, "censored": censored, "covariates": covariates}
        return np.concatenate(self._summaries(rows.densities, X, **sides)).ravel()

    @on_one_fit
    def sample_diagnostics(
        self,
        X: ArrayLike,
        level: float = 0.99,
        *,
        std: Any = None,
        censored: Any = None,
        covariates: Any = None,
    ) -> Any:
        """Return a DataFrame that says how unusual each row is, and in what way.

        Returns
        -------
        DataFrame
            `score_distance` is Hotelling's T^2: how far the scores are from those of the training
            rows. `residual_distance` is Q: the sum of the squared residuals, each in units of its
            noise. `n_outliers` counts the cells that are probably outliers, among `n_observed`.
            `p_value` is the share of ordinary rows that are at least as unusual in both distances
            together, and `is_outlier` says whether that is below ``1 - level``.
        """
        import pandas as pd

        check_level(level)
        sides = {"std": std, "censored": censored, "covariates": covariates}
        found = np.concatenate(self._summaries(rows.diagnostics, X, **sides))
        frame = pd.DataFrame(found, parts_of(X).row_labels, list(rows.DIAGNOSTICS))
        frame["is_outlier"] = frame["p_value"] < 1 - level
        return frame.astype({"n_observed": np.int64, "n_outliers": np.int64})

    def reconstruct(
        self,
        X: ArrayLike | None = None,
        return_std: bool = False,
        *,
        std: Any = None,
        censored: Any = None,
        covariates: Any = None,
    ) -> Any:
        """Return the low-rank part of these rows, or of the training rows if X is None.

        With `return_std`, also its deviation, which leaves out the noise. A DataFrame gives
        DataFrames.
        """
        results = self._for_cells(
            X,
            rows.low_rank,
            2 if return_std else 1,
            std=std,
            censored=censored,
            covariates=covariates,
        )
        return results if return_std else results[0]

    def predict_interval(
        self,
        X: ArrayLike | None = None,
        level: float = 0.95,
        *,
        std: Any = None,
        censored: Any = None,
        covariates: Any = None,
    ) -> tuple[Any, Any]:
        """Return (lower, upper): where a new observation of each cell falls, noise included.

        The cells are those of X, or of the training matrix if X is None. A model keeps no `std`, so
        without X each cell is given its column's typical one. The interval of a censored cell of X
        is for its unseen value.
        """
        check_level(level)  # here, because a lazy result would not fail until it is computed
        answer = partial(rows.interval, level=level)
        lower, upper = self._for_cells(
            X, answer, 2, X is not None, std=std, censored=censored, covariates=covariates
        )
        return lower, upper

    def impute(
        self, X: ArrayLike, *, std: Any = None, censored: Any = None, covariates: Any = None
    ) -> Any:
        """Return a dense X with its missing and censored cells filled, and the rest untouched."""
        return self._for_cells(
            X, rows.filled, 1, True, std=std, censored=censored, covariates=covariates
        )[0]

    def outlier_probability(
        self, X: ArrayLike, *, std: Any = None, censored: Any = None, covariates: Any = None
    ) -> Any:
        """Return each cell's probability of being an outlier, rather than ordinary noise.

        Missing cells get NaN.
        """
        return self._for_cells(
            X, rows.outlier_probability, 1, True, std=std, censored=censored, covariates=covariates
        )[0]

    def standardized_residuals(
        self, X: ArrayLike, *, std: Any = None, censored: Any = None, covariates: Any = None
    ) -> Any:
        """Return each cell's error when it is predicted from the rest of its row, as a z-score.

        That is the observed value less the predicted one, over the deviation of that difference.
        For counts it is the matching normal quantile. Missing cells get NaN.
        """
        sides = {"std": std, "censored": censored, "covariates": covariates}
        return self._for_cells(X, rows.standardized_residuals, 1, True, **sides)[0]

    @on_one_fit
    def top_features(self, n: int = 10, by: str = "weight", view: Any = None) -> Any:
        """Return a DataFrame of each component's leading features, with a row for each.

        Parameters
        ----------
        n : int, default=10
            How many for each component.
        by : {"weight", "specificity"}, default="weight"
            "weight" ranks by size, over any noise scale and typical `std` of the feature.
            "specificity" ranks what sets a component apart from the rest, as marker genes do.
        view : optional
            Rank only the features of this view.

        Returns
        -------
        DataFrame
            With `component` (its row of `components_`), `rank` (from 1), `feature` (its label, or
            else its position), `weight`, `std` and `specificity` (from 0 to 1). A model with
            views adds `view`, and a sparse one `inclusion_probability`.
        """
        check_is_fitted(self)
        return features.top_features(self, n, by, view)

    @on_one_fit
    def feature_r2(self, X: ArrayLike, **side: Any) -> Any:
        """Return the share of each column's variance that ``reconstruct(X)`` explains.

        Missing cells are left out. It is negative where the column's mean would fit better, 0 for
        a constant column, and NaN for one with no observed cell. Labelled columns give a Series.
        The keywords are the side arrays of `fit`, such as `std`.
        """
        check_is_fitted(self)
        r2, labels = features.feature_fit(self, X, **side).r2, parts_of(X).column_labels
        if labels is None:
            return r2
        import pandas as pd

        if is_joined(self._fitted.column_labels):  # X may lack views, or order them otherwise
            labels = self._fitted.column_labels
        return pd.Series(r2, labels, name="r2")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _scores_after_fit(self, X: Any) -> tuple[Any, Any]:
        """The scores of X, which has just been fitted, and their deviations."""
        return self.transform(X, return_std=True)

    def _query(self, answer: Any, count: int, width: int, needs_cells: bool = False) -> Query:
        return Query(self._fitted.model, n_jobs_of(self), answer, count, width, needs_cells)

    def _answers(self, query: Query, matrix: Source) -> list[Any]:
        if matrix.shape[0] <= FEW_ROWS and not is_lazy(getattr(matrix, "array", None)):
            query = replace(query, transformer=self._fitted.transformer)
        with _explaining_result(query, matrix.shape[0]):
            results, empty_rows = rows.answers_for_matrix(query, matrix)
        warn_of_empty(empty_rows)
        return results

    def _summaries(self, answer: Callable[..., Any], X: Any, **sides: Any) -> list[Any]:
        """Return how well each block of X fits the model, by the measure `answer`."""
        matrix = self._new_rows(X, **sides)
        if self._fitted.had_censored and matrix.sides.censored is None:
            raise ValueError(
                "The model was fitted with censored, and without it censored cells would be scored "
                "as exact. Pass censored, or censored=0 if these rows have none. In a search or "
                "cross-validation, enable scikit-learn's metadata routing to pass it on."
            )
        return rows.summaries(self._query(answer, 0, 0), matrix)

    @on_one_fit
    def _for_cells(
        self,
        X: Any,
        answer: Callable[..., Sequence[np.ndarray]],
        count: int,
        needs_cells: bool = False,
        **sides: Any,
    ) -> tuple[Any, ...]:
        """Return `count` results for each cell of X, or of the training matrix if X is None."""
        check_is_fitted(self)
        if X is None and (given := [name for name, side in sides.items() if side is not None]):
            raise ValueError(f"{given[0]} goes with X. Pass the rows as X too.")
        query = self._query(answer, count, self.n_features_in_, needs_cells)
        source: Fitted | Source
        if X is None and not needs_cells:
            source = self._fitted
            with _explaining_result(query, self.n_samples_seen_):
                results = rows.answers_for_scores(query, self._training_scores(), source.dtype)
        else:
            source = self._new_rows(X, **sides)
            results = self._answers(query, source)
        labels = source.row_labels, source.column_labels
        return tuple(in_kind_of(X, labelled(result, *labels)) for result in results)


def _explaining_result(query: Query, n_rows: int) -> AbstractContextManager[None]:
    return explaining_memory(
        f"The result for {n_rows} rows is dense, and takes",
        query.count * query.width * n_rows,
        "Pass fewer rows at a time as X, or a Dask array, whose result is lazy.",
    )
