"""What the estimators that fit a whole matrix at once have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from bayesmf._base import Factorization, deviations, factor_of
from bayesmf._model_file import Fitted
from bayesmf._native import core
from bayesmf._progress import Progress, Reporter
from bayesmf._settings import Settings, draw_seed
from bayesmf._warnings import warn, warn_of_data, warn_of_units

_Self = TypeVar("_Self", bound="BatchFactorization")


class BatchFactorization(Factorization):
    """The base of RobustMF and BayesianNMF."""

    _core_name: ClassVar[str]

    scores_: np.ndarray
    scores_std_: np.ndarray

    def fit(
        self: _Self,
        X: ArrayLike,
        y: object = None,
        callback: Callable[[Progress], object] | None = None,
    ) -> _Self:
        """Fit the model. If that fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            NaN, None, ``pd.NA`` or a mask marks a missing cell.
        y : ignored
        callback : callable, optional
            Called with a `Progress` after each iteration. Returning True ends the fit with what it
            has.
        """
        settings = {**self._settings(), "seed": draw_seed(self.random_state)}
        table = self._table(X)
        rows, columns = table.shape
        reporter = Reporter(callback, bool(self.verbose), settings["tol"] * rows * columns)
        model = None
        try:
            fit = getattr(core, f"fit_{self._core_name}")
            model = fit(table.for_core(), settings, reporter.for_core())
        finally:
            reporter.close(finished=model is not None)
        labels = table.row_labels, table.column_labels
        self._adopt(Fitted(model, table.dtype.name, settings["seed"], *labels))
        self._warn(reporter.stopped)
        return self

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
        results = core.predict_entries(self._fitted.model, scores, rows.ravel(), columns.ravel())
        mean, std = (result.reshape(rows.shape).astype(self._fitted.dtype) for result in results)
        return (mean, std) if return_std else mean

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        scores, rank = factor_of(fitted.model, "scores"), int(fitted.model["n_components"])
        spread = deviations(scores, rank, fitted.model["variance_scale"])
        return {
            **super()._attributes(fitted),
            "scores_": scores["mean"][:, :rank].astype(fitted.dtype),
            "scores_std_": spread.astype(fitted.dtype),
        }

    def _warn(self, stopped: bool) -> None:
        warn_of_data(self._fitted.model)
        if self.scale == "global":
            warn_of_units(self._fitted.model)
        if stopped:
            return
        self._warn_of_rank()
        if not self.converged_:
            message = f"The bound was still rising after {self.n_iter_} iterations."
            warn(f"{message} Raise max_iter or tol.", ConvergenceWarning)


def _positions(name: str, given: ArrayLike, size: int) -> np.ndarray:
    positions = np.asarray(given)
    if positions.size and positions.dtype.kind not in "iu":
        raise ValueError(f"{name} must be integer positions, not of dtype {positions.dtype}.")
    positions = positions.astype(np.int64)
    return np.where((positions < 0) & (positions >= -size), positions + size, positions)
