"""What the estimators that fit a whole matrix at once have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from bayesmf._estimators.base import on_one_fit
from bayesmf._estimators.factorization import Factorization
from bayesmf._estimators.knowledge import known_components
from bayesmf._estimators.memory import explaining_fit
from bayesmf._estimators.progress import Progress, Reporter
from bayesmf._estimators.settings import Settings, draw_seed
from bayesmf._estimators.warnings import warn, warn_of_cost, warn_of_data
from bayesmf._native import core
from bayesmf._native.records import Factor, rows_of, with_factor
from bayesmf._results.factors import Fitted, score_deviations, score_means
from bayesmf._sources.memory import Table
from bayesmf._sources.protocol import Source, is_lazy, worker_thread_released
from bayesmf._sources.views import views_of
from bayesmf._storage.checkpoint import Checkpoint
from bayesmf._storage.model_file import Contents

_Self = TypeVar("_Self", bound="BatchFactorization")

_NO_SCORES = (
    "The model was saved with keep_scores=False, or by a command without --keep-data, so it has "
    "no results for its training rows. Pass the rows as X, or save it with keep_scores=True."
)
_NO_COVARIATES = (
    "The model was saved without the covariates of its training rows. Pass the rows as X, with "
    "their covariates, or save it with keep_data=True."
)


class BatchFactorization(Factorization):
    """The base of the factorizations that fit a whole matrix at once."""

    _core_name: ClassVar[str]

    scores_: np.ndarray
    scores_std_: np.ndarray

    def fit(
        self: _Self,
        X: ArrayLike,
        y: object = None,
        callback: Callable[[Progress], object] | None = None,
        *,
        std: Any = None,
        censored: Any = None,
        covariates: Any = None,
    ) -> _Self:
        """Fit the model. If that fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix, AnnData or io.Matrix of shape (n_samples, n_features)
            NaN, None, ``pd.NA`` or a mask marks a missing cell. A memory map, or an array of Zarr,
            h5py or a backed AnnData, is read block by block. A Dask array is fitted on the current
            scheduler, and `scores_` is then a Dask array too. A mapping of tables is joined by the
            labels of their rows, and its keys are RobustMF's views.
        y : ignored
        callback : callable, optional
            Called with a `Progress` after each iteration. Returning True ends the fit with what it
            has.
        std : array-like, optional
            Each cell's known standard deviation, broadcast against X. The noise model then
            describes the residuals over it. Infinity makes a cell missing.
        censored : array-like, optional
            -1 where the true value is below the number in X, 1 where it is above, and otherwise 0.
        covariates : array-like or DataFrame of shape (n_samples, n_covariates), optional
            For RobustMF: known scores, such as batch or age. Text and categories become indicators.
            For CountNMF: categories, such as batch, whose levels multiply each column's mean.

        These three are matched to X by label if both have labels, and otherwise by position.
        """
        matrix, design = self._with_sides(self._matrix(X), None, std, censored, covariates)
        _, names = known_components(self.known_components, matrix.column_labels)
        settings = {**self._settings(matrix), "seed": draw_seed(self.random_state)}
        views = views_of(self.views, X, matrix) if hasattr(self, "views") else None
        if views:
            settings["views"] = np.array([views.of_columns], np.float64)
        rows, columns = matrix.shape
        self._warn_of_cost(matrix)
        reporter = Reporter(callback, bool(self.verbose), settings["tol"] * rows * columns)
        fitted = None
        try:
            with explaining_fit(matrix.shape, settings), worker_thread_released(matrix) as in_task:
                fitted = self._fit(matrix, settings, reporter.for_core())
                if in_task:  # lazy scores could not be sent back as the task's result
                    fitted = fitted.gathered()
        finally:
            reporter.close(finished=fitted is not None)
        marked = censored is not None and bool(fitted.model["data.n_censored"])
        self._adopt(
            replace(fitted, known_names=names, design=design, had_censored=marked, views=views)
        )
        self._warn(reporter.stopped)
        return self

    @on_one_fit
    def predict_entries(self, rows: ArrayLike, columns: ArrayLike, return_std: bool = False) -> Any:
        """Return the low-rank part at chosen cells of the training matrix, without forming it.

        Parameters
        ----------
        rows, columns : array-like of int
            Positions, which are broadcast against each other. Negative ones count from the end.
        return_std : bool, default=False
            Whether to return the deviations too, which leave out the noise.
        """
        scores = self._training_scores()
        rows, columns = np.broadcast_arrays(
            _positions("rows", rows, self.n_samples_seen_),
            _positions("columns", columns, self.n_features_in_),
        )
        if is_lazy(scores["mean"]):
            scores, rows = _fetched(scores, rows)
        results = core.predict_entries(self._fitted.model, scores, rows.ravel(), columns.ravel())
        mean, std = (result.reshape(rows.shape).astype(self._fitted.dtype) for result in results)
        return (mean, std) if return_std else mean

    def _fit(self, matrix: Source, settings: Settings, progress: Any) -> Fitted:
        lazy_scores, unstored_missing = None, self._overrules_unstored(matrix)
        if isinstance(matrix, Table) and self.checkpoint is None:
            model = getattr(core, f"fit_{self._core_name}")(matrix.for_core(), settings, progress)
        else:
            checkpoint = None
            if self.checkpoint is not None:
                unstored = "missing" if unstored_missing else self.unstored
                options = {**settings, "model": self._saved_as, "unstored": unstored}
                any_seed = self.random_state is None
                checkpoint = Checkpoint(self.checkpoint, options, matrix.shape, any_seed, warn)
                settings = {**settings, "seed": checkpoint.seed}
            executor = matrix.executor(settings["threads"], self.n_jobs)
            if checkpoint:
                checkpoint.executor = executor
            fit = getattr(core, f"fit_{self._core_name}_blocks")
            model, rows = fit(executor, settings, progress, checkpoint)
            scores = executor.scores(rows)
            if is_lazy(scores["mean"]):
                lazy_scores = scores
            else:
                model = with_factor(model, "scores", scores)
        labels = matrix.row_labels, matrix.column_labels
        return Fitted(
            model, matrix.dtype.name, settings["seed"], *labels, lazy_scores, unstored_missing
        )

    def _settings(self, matrix: Source) -> Settings:
        raise NotImplementedError

    def _chosen_parameters(self) -> dict[str, Any]:
        """The parameters that hold a refit on some of the rows to the choices of this fit."""
        return {"n_components": self.n_components_}

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        of_rows = self._row_attributes(fitted) if fitted.has_scores else {}
        return super()._attributes(fitted) | of_rows

    def _row_attributes(self, fitted: Fitted) -> dict[str, Any]:
        """The attributes that have an entry for each training row."""
        return {
            "scores_": score_means(fitted.model, fitted.scores).astype(fitted.dtype),
            "scores_std_": score_deviations(fitted.model, fitted.scores).astype(fitted.dtype),
        }

    def __getattr__(self, name: str) -> Any:
        """Python calls this for an attribute that is absent. Say so if `save` left it out."""
        fitted = vars(self).get("_fitted")
        is_public = name.endswith("_") and not name.startswith("_")
        if is_public and fitted and not fitted.has_scores and name in self._row_attributes(fitted):
            raise AttributeError(f"There is no {name}. {_NO_SCORES}")
        return object.__getattribute__(self, name)

    def _training_scores(self) -> Factor:
        check_is_fitted(self)
        if not self._fitted.has_scores:
            raise ValueError(_NO_SCORES)
        if self._fitted.lacks_covariates:
            raise ValueError(_NO_COVARIATES)
        return self._fitted.scores

    def _scores_after_fit(self, X: Any) -> tuple[Any, Any]:
        return self.scores_, self.scores_std_

    def _without_data(self, contents: Contents) -> Contents:
        return replace(contents, fitted=contents.fitted.without_covariates())

    def _without_scores(self, contents: Contents) -> Contents:
        return replace(contents, fitted=contents.fitted.without_scores())

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_fitted" in state and state["_fitted"].lazy_scores:  # futures mean nothing elsewhere
            fitted = state["_fitted"].gathered()
            state.update(self._attributes(fitted), _fitted=fitted)
        return state

    def _bring_home(self, row_labels: Any, column_labels: Any) -> None:
        """Bring the scores of a fit on Dask or disk into memory, and give it these labels."""
        fitted = self._fitted.gathered()
        self._adopt(replace(fitted, row_labels=row_labels, column_labels=column_labels))

    def _warn_of_cost(self, matrix: Source) -> None:
        """Before a fit, warn if a sparse matrix will cost what a dense one would."""
        self._warn_of_stored_nan(matrix)

    def _warn_of_stored_nan(self, matrix: Source) -> bool:
        found = (
            isinstance(matrix, Table)
            and matrix.implicit_zeros
            and np.isnan(matrix.values.data).any()
        )
        if found:
            warn_of_cost(matrix.shape, "a NaN among unstored zeros", "Store no NaN to save that.")
        return bool(found)

    def _warn_of_values(self) -> None:
        """After a fit, warn if the values do not suit the noise model."""
        raise NotImplementedError

    def _warn(self, stopped: bool) -> None:
        warn_of_data(self._fitted.model)
        self._warn_of_values()
        if stopped:
            return
        self._warn_of_rank()
        if not self.converged_:
            message = f"The bound was still rising after {self.n_iter_} iterations."
            warn(f"{message} Raise max_iter or tol.", ConvergenceWarning)


def _fetched(scores: Factor, rows: np.ndarray) -> tuple[Factor, np.ndarray]:
    """Return the lazy scores of these rows alone, and the rows' places among them."""
    from bayesmf._sources.dask.lazy import computed

    outside = rows[(rows < 0) | (rows >= len(scores["mean"]))]
    if outside.size:
        raise ValueError(f"Row {outside[0]} lies outside the {len(scores['mean'])} training rows.")
    wanted, places = np.unique(rows, return_inverse=True)
    return computed(rows_of(scores, wanted)), places.reshape(rows.shape)


def _positions(name: str, given: ArrayLike, size: int) -> np.ndarray:
    positions = np.asarray(given)
    if positions.size and positions.dtype.kind not in "iu":
        raise ValueError(f"{name} must be integer positions, not of dtype {positions.dtype}.")
    if positions.dtype == np.uint64:
        positions = np.minimum(positions, np.uint64(2**63 - 1))  # or it would turn negative
    positions = positions.astype(np.int64)
    return np.where((positions < 0) & (positions >= -size), positions + size, positions)
