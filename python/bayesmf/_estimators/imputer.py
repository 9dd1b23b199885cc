"""BayesianImputer: a scikit-learn imputer, with intervals and draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from bayesmf._estimators.base import Estimator, on_one_fit
from bayesmf._estimators.knowledge import detection_limits
from bayesmf._estimators.settings import draw_seed, n_jobs_of, word
from bayesmf._estimators.warnings import warn
from bayesmf._native import core, thread_count
from bayesmf._results.factors import Fitted
from bayesmf._sources.dense import dense_table
from bayesmf._sources.frames import in_kind_of
from bayesmf._sources.labels import check_same_columns, labelled, plain
from bayesmf._sources.memory import Table, in_block, row_runs
from bayesmf._storage.model_file import Contents

_PREDICTORS = ("linear", "mixtures", "log_mixtures", "duplicates", "kriging", "smooth_kriging")
_SWITCHES = ("sample_posterior", "add_indicator", "keep_empty_features")


class BayesianImputer(Estimator):
    """Fill the holes of a numeric table, with intervals and draws. There is nothing to tune.

    It averages mixtures of local Gaussian models, and blends them with a low-rank fit and with
    the nearest rows by their errors on held-out cells. Those errors also calibrate the intervals.

    Parameters
    ----------
    sample_posterior : bool, default=False
        Whether `transform` fills holes with a random draw, and not with the best guess.
    add_indicator : bool, default=False
        Whether `transform` appends a column for each feature that had NaN in the fit, which is 1
        where the cell was NaN.
    keep_empty_features : bool, default=False
        Whether a column that was wholly missing in the fit is kept and filled with 0, or dropped.
    detection_limits : (low, high) or None
        A cell at or beyond a limit is censored there, and is filled too. Each is None, a number,
        or one for each column.
    missingness : {"random", "low"}
        With "low", a NaN is the more likely the smaller the value, by a curve that is learned.
    n_jobs : int or None
        The number of threads. None uses all cores. It does not change the result beyond rounding.
    random_state : int, NumPy generator or None
        Seeds the fit, and the draws.

    Attributes
    ----------
    held_out_error_, held_out_error_of_mean_ : ndarray of shape (n_features_in_,)
        Each column's root mean square error on held-out cells, and that of filling in its mean.
        NaN for a column with too few cells.
    weights_ : dict
        The share of each predictor in the blend, as a mean over the columns.
    n_observed_ : ndarray of shape (n_features_in_,)
        The number of cells of each column that were not NaN.
    n_features_in_, n_samples_seen_ : int
    feature_names_in_ : ndarray, if X has column names that are all text

    Examples
    --------
    >>> import numpy as np
    >>> from bayesmf import BayesianImputer
    >>> X = np.random.default_rng(0).normal(size=(200, 1)) * [1, 2, 3]
    >>> X[0, 2] = np.nan
    >>> filled = BayesianImputer(random_state=0).fit_transform(X)
    >>> bool(abs(filled[0, 2] - 3 * X[0, 0]) < 0.05)
    True
    """

    _saved_as = "BayesianImputer"

    def __init__(
        self,
        *,
        sample_posterior: bool = False,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        detection_limits: Any = None,
        missingness: str = "random",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.sample_posterior = sample_posterior
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.detection_limits = detection_limits
        self.missingness = missingness
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, *, censored: Any = None) -> BayesianImputer:
        """Learn from a dense table whose holes are NaN. `y` is ignored.

        `censored` is -1 where the true value is below the number in X, 1 where it is above, and 0
        where X is exact.
        """
        for name in _SWITCHES:
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} is {value!r}, but must be True or False.")
        table = dense_table(X, censored)
        low, high = detection_limits(self.detection_limits, table.shape[1], table.column_labels)
        seed = draw_seed(self.random_state)
        settings = {
            "threads": self._threads(),
            "seed": seed,
            "detection_limits.low": low,
            "detection_limits.high": high,
            "missingness": word(self, "missingness", "random", "low"),
        }
        model = core.fit_imputer(table.for_core(), settings) | {"n_samples": float(table.shape[0])}
        self._adopt(Fitted(model, table.dtype.name, seed, None, table.column_labels))
        self._warn_of_empty_columns()
        return self

    @on_one_fit
    def transform(self, X: ArrayLike, *, censored: Any = None) -> Any:
        """Return X with its missing and censored cells filled, and the rest untouched."""
        table = self._new_rows(X, censored)
        model, threads = self._fitted.model, self._threads()
        if self.sample_posterior:
            filled = self._draws(table, 1, self._fitted.seed)[0]
        else:
            (filled,) = self._by_runs(table, lambda rows: [core.impute_fills(model, rows, threads)])
        if not self.add_indicator:
            return filled
        return np.hstack([filled, np.isnan(table.values[:, self._indicated()])])

    def fit_transform(self, X: ArrayLike, y: object = None, *, censored: Any = None) -> Any:
        """Return ``fit(X).transform(X)``."""
        return self.fit(X, censored=censored).transform(X, censored=censored)

    @on_one_fit
    def predict_interval(
        self, X: ArrayLike, level: float = 0.95, *, censored: Any = None
    ) -> tuple[Any, Any]:
        """Return (lower, upper): where the value of each hole lies, with probability `level`.

        Both ends of an observed cell are that cell. The columns are those of `transform`, without
        indicators. A DataFrame gives DataFrames.
        """
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level is {level!r}, but must lie between 0 and 1, as 0.95 does.")
        table = self._new_rows(X, censored)
        model, threads = self._fitted.model, self._threads()
        ends = self._by_runs(table, lambda rows: core.impute_interval(model, rows, level, threads))
        return self._like(X, table, ends[0]), self._like(X, table, ends[1])

    @on_one_fit
    def sample(
        self, X: ArrayLike, n_draws: int = 20, *, censored: Any = None, random_state: Any = None
    ) -> Any:
        """Return completed copies of X for multiple imputation, to be pooled by Rubin's rules.

        An array gives an array of shape (n_draws, n_samples, n_features), and a DataFrame a list of
        DataFrames. The columns are those of `transform`, without indicators. The draws are the
        same on every call, unless `random_state` differs.
        """
        if isinstance(n_draws, bool) or not isinstance(n_draws, Integral) or n_draws < 1:
            raise ValueError(f"n_draws is {n_draws!r}, but must be an integer of 1 or more.")
        table = self._new_rows(X, censored)
        seed = self._fitted.seed if random_state is None else draw_seed(random_state)
        draws = self._draws(table, int(n_draws), seed)
        return draws if table.row_labels is None else [self._like(X, table, d) for d in draws]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the columns of `transform`."""
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        indicators = [f"missingindicator_{name}" for name in names[self._indicated()]]
        return np.array([*names[self._kept()], *indicators * bool(self.add_indicator)], object)

    def _without_data(self, contents: Contents) -> Contents:
        return contents

    def _restore(self, contents: Contents) -> None:
        core.check_imputer(contents.fitted.model)
        self._adopt(contents.fitted)
        labels = contents.fitted.column_labels
        if labels is not None and len(labels) != self.n_features_in_:
            raise ValueError(f"it has {len(labels)} labels for {self.n_features_in_} columns")
        self.notes_ = contents.notes

    def _adopt(self, fitted: Fitted) -> None:
        model, labels = fitted.model, fitted.column_labels
        for stale in "feature_names_in_", "notes_":
            self.__dict__.pop(stale, None)
        self._fitted = fitted
        self.n_observed_ = model["n_observed"][0].astype(np.int64)
        self.n_features_in_ = len(self.n_observed_)
        self.n_samples_seen_ = int(model["n_samples"])
        self.held_out_error_ = model["held_out_error"][0].copy()
        self.held_out_error_of_mean_ = model["held_out_error_of_mean"][0].copy()
        self.weights_ = dict(zip(_PREDICTORS, model["weights"].mean(axis=0).tolist(), strict=True))
        if labels is not None and all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, dtype=object)

    def _warn_of_empty_columns(self) -> None:
        empty, labels = np.flatnonzero(self.n_observed_ == 0), self._fitted.column_labels
        if len(empty):
            first = plain(empty[0] if labels is None else labels[empty[0]])
            fate = "dropped. Pass keep_empty_features=True to have them filled with 0"
            warn(
                f"{len(empty)} column(s) of X are wholly missing, first {first!r}, and will be "
                f"{'filled with 0' if self.keep_empty_features else fate}."
            )

    def _threads(self) -> int:
        return thread_count(n_jobs_of(self))

    def _kept(self) -> Any:
        """What selects the columns of a result."""
        keeps_all = self.keep_empty_features or self.n_observed_.all()
        return slice(None) if keeps_all else self.n_observed_ > 0

    def _indicated(self) -> np.ndarray:
        return self.n_observed_ < self.n_samples_seen_

    def _new_rows(self, X: Any, censored: Any) -> Table:
        check_is_fitted(self)
        table = dense_table(X, censored)
        check_same_columns(table.column_labels, self._fitted.column_labels)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table

    def _by_runs(
        self, table: Table, answer: Callable[[Any], Sequence[np.ndarray]]
    ) -> list[np.ndarray]:
        """The core answers in float64, so a long table goes to it a run of rows at a time."""
        results: list[np.ndarray] = []
        for rows in row_runs(table.shape):
            with in_block(rows.start):
                parts = [part[:, self._kept()] for part in answer(table.rows(rows).for_core())]
            shape = table.shape[0], parts[0].shape[1]
            results = results or [np.empty(shape, table.dtype) for _ in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return results

    def _draws(self, table: Table, n_draws: int, seed: int) -> np.ndarray:
        model = self._fitted.model
        draws = core.impute_draws(model, table.for_core(), n_draws, seed, self._threads())
        return draws.reshape(n_draws, *table.shape)[..., self._kept()].astype(
            table.dtype, copy=False
        )

    def _like(self, X: Any, table: Table, values: np.ndarray) -> Any:
        """The values as a frame of X's kind, if X is one."""
        columns = None if table.column_labels is None else table.column_labels[self._kept()]
        return in_kind_of(X, labelled(values, table.row_labels, columns))
