"""BayesianImputer: a scikit-learn imputer, with intervals and draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from bayesmf._estimators.base import Estimator, on_one_fit
from bayesmf._estimators.imputer_columns import Schema, place_of
from bayesmf._estimators.imputer_dask import is_dask, lazily, sampled_rows
from bayesmf._estimators.imputer_fit import fit_imputer, plain_parameters, warn_of_fit
from bayesmf._estimators.imputer_rows import Rows, in_library_of
from bayesmf._estimators.settings import draw_seed, n_jobs_of
from bayesmf._native import core, thread_count
from bayesmf._results.factors import Fitted
from bayesmf._sources.frames import in_kind_of, named
from bayesmf._sources.labels import check_same_columns, labelled
from bayesmf._sources.memory import in_block, row_runs
from bayesmf._storage.imputer_migration import PREDICTORS_2
from bayesmf._storage.model_file import Contents

_PREDICTORS = ("linear", "global", "mixtures", "log_mixtures", "duplicates", "kriging")


class BayesianImputer(Estimator):
    """Fill the missing values of a table, with intervals and draws. There is nothing to tune.

    It averages mixtures of local Gaussian models, and blends them with a low-rank fit and with
    the nearest rows by their errors on held-out cells. Those errors also calibrate the intervals.

    Parameters
    ----------
    categorical : "auto", list or None, default="auto"
        Text, category and boolean columns are categories, and are filled with a level. A list of
        labels or places adds other columns. Identifiers, free text, dates and codes pass through
        unfilled, with a warning. With None, every column is a number.
    time_series : bool, default=False
        Whether rows are consecutive equal steps, so that a fill also draws on earlier and later
        rows. A frame with a time index is taken in time order, and absent steps count as missing.
    period : "auto", int, list of int or None, default="auto"
        The lengths of a time series' cycles, in rows. "auto" finds them from the data.
    sample_posterior : bool, default=False
        Whether `transform` fills with a random draw, and not with the best guess.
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
        For a category, the share that was wrong, and that of its most common level. NaN for a
        column with too few cells.
    categories_, passthrough_ : dict
        Each category's levels, and what each column that passes through seems to hold. The keys are
        the columns' labels, or their places in an array.
    periods_ : tuple of int
        The cycles of a time series, in rows.
    weights_ : dict
        The share of each predictor in the blend, as a mean over the columns.
    n_observed_ : ndarray of shape (n_features_in_,)
        The number of cells of each column that were not NaN, or 0 if it passes through.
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
        categorical: Any = "auto",
        time_series: bool = False,
        period: Any = "auto",
        sample_posterior: bool = False,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        detection_limits: Any = None,
        missingness: str = "random",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.categorical = categorical
        self.time_series = time_series
        self.period = period
        self.sample_posterior = sample_posterior
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.detection_limits = detection_limits
        self.missingness = missingness
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, *, censored: Any = None) -> BayesianImputer:
        """Learn from a dense table with NaN or None where values are missing. `y` is ignored.

        `censored` is -1 where the true value is below the number in X, 1 where it is above, and 0
        where X is exact. A long Dask array or frame is learned from a sample of its rows.
        """
        seed = draw_seed(self.random_state)
        if self._is_dask(X, censored, self.time_series):
            X = sampled_rows(X, seed)
        fitted, rows = fit_imputer(self, X, censored, seed, self._threads())
        self._adopt(fitted)
        warn_of_fit(self, rows)
        return self

    @on_one_fit
    def transform(self, X: ArrayLike, *, censored: Any = None) -> Any:
        """Return X with its missing and censored cells filled, and the rest untouched.

        The result is an array, of objects if there is text, unless `set_output` asks for a frame.
        A Dask array or frame gives one of its own kind, which is filled lazily.
        """
        check_is_fitted(self)
        if self._is_dask(X, censored, self._is_series):
            return lazily(self._transform_block, X)
        library = self._output_library()
        if library == "default":
            return self._transformed(X, censored, as_frame=False)
        return in_library_of(X, self._transformed(X, censored, as_frame=True), library)

    def fit_transform(self, X: ArrayLike, y: object = None, *, censored: Any = None) -> Any:
        """Return ``fit(X).transform(X)``."""
        return self.fit(X, censored=censored).transform(X, censored=censored)

    @on_one_fit
    def predict_interval(
        self, X: ArrayLike, level: float = 0.95, *, censored: Any = None
    ) -> tuple[Any, Any]:
        """Return (lower, upper): where each missing value lies, with probability `level`.

        Both ends of an observed cell are that cell, and they are NaN in columns that are not
        numbers. The columns are those of `transform`, without indicators. A frame gives frames.
        """
        check_is_fitted(self)
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level is {level!r}, but must lie between 0 and 1, as 0.95 does.")
        if self._is_dask(X, censored, self._is_series):
            lower, upper = (lazily(partial(self._end_of_block, level, k), X) for k in (0, 1))
            return lower, upper
        rows = self._new_rows(X, censored)
        model, threads, kept = self._fitted.model, self._threads(), self._kept()
        labels = rows.table.column_labels
        columns = None if labels is None else labels[kept]
        lower, upper = (
            in_kind_of(X, labelled(end[:, kept], rows.table.row_labels, columns))
            for end in self._by_runs(
                rows, 2, lambda cells: core.impute_interval(model, cells, level, threads)
            )
        )
        return lower, upper

    @on_one_fit
    def level_probabilities(self, X: ArrayLike, column: Any, *, censored: Any = None) -> Any:
        """Return, for each row, the chance of each level of the category in this column.

        The levels are in the order of `categories_`, and head the columns if X is a frame. An
        observed level has a chance of 1.
        """
        check_is_fitted(self)
        place = place_of(column, self._fitted.column_labels, self.n_features_in_, "The call")
        if place not in self._schema.levels:
            raise ValueError(
                f"Column {column!r} is not a category. To make it one, list it in categorical."
            )
        if self._is_dask(X, censored, self._is_series):
            return lazily(partial(self.level_probabilities, column=column), X)
        rows = self._new_rows(X, censored)
        levels: Any = self._schema.levels[place]
        chances = np.empty((0, len(levels)))
        if rows.table.shape[0]:
            inner = place - sum(other < place for other in self._schema.passed)
            cells = rows.for_core.for_core()
            chances = core.impute_levels(self._fitted.model, cells, inner, self._threads())
        return in_kind_of(X, labelled(chances[rows.places], rows.table.row_labels, levels))

    @on_one_fit
    def sample(
        self, X: ArrayLike, n_draws: int = 20, *, censored: Any = None, random_state: Any = None
    ) -> Any:
        """Return completed copies of X for multiple imputation, to be pooled by Rubin's rules.

        An array gives an array of shape (n_draws, n_samples, n_features), and a frame or a Dask
        array gives a list. The columns are those of `transform`, without indicators. The draws are
        the same on every call, unless `random_state` differs.
        """
        check_is_fitted(self)
        if isinstance(n_draws, bool) or not isinstance(n_draws, Integral) or n_draws < 1:
            raise ValueError(f"n_draws is {n_draws!r}, but must be an integer of 1 or more.")
        seed = self._fitted.seed if random_state is None else draw_seed(random_state)
        if self._is_dask(X, censored, self._is_series):
            seeds = np.random.default_rng(seed).integers(2**32, size=int(n_draws)).tolist()
            return [lazily(partial(self._draw_of_block, own), X) for own in seeds]
        rows, kept = self._new_rows(X, censored), self._kept()
        draws = self._draws(rows, int(n_draws), seed)
        if rows.table.row_labels is None:
            return np.stack([rows.as_array(draw)[:, kept] for draw in draws])
        return [in_library_of(X, rows.as_frame(draw).iloc[:, kept]) for draw in draws]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the columns of `transform`."""
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        indicators = [f"missingindicator_{name}" for name in names[self._indicated()]]
        return np.array([*names[self._kept()], *indicators * bool(self.add_indicator)], object)

    def _contents(self, notes: dict[str, Any]) -> Contents:
        contents = super()._contents(notes)
        return replace(contents, parameters=contents.parameters | plain_parameters(self))

    def _without_data(self, contents: Contents) -> Contents:
        model = contents.fitted.model
        schema = self._schema.without_unique_text().to_json()
        own = {"n_samples": model["n_samples"], "schema": schema}
        model = core.imputer_without_data(model) | own
        return replace(contents, fitted=replace(contents.fitted, model=model))

    def _restore(self, contents: Contents) -> None:
        core.check_imputer(contents.fitted.model)
        self._adopt(contents.fitted)
        labels = contents.fitted.column_labels
        if labels is not None and len(labels) != self.n_features_in_:
            raise ValueError(f"it has {len(labels)} labels for {self.n_features_in_} columns")
        self.notes_ = contents.notes

    def _adopt(self, fitted: Fitted) -> None:
        model, labels = fitted.model, fitted.column_labels
        schema = Schema.from_json(model["schema"])
        modelled = np.ones(model["n_observed"].size + len(schema.passed), bool)
        modelled[list(schema.passed)] = False

        def by_column(name: str, otherwise: float) -> np.ndarray:
            values = np.full(len(modelled), otherwise)
            values[modelled] = model[name][0]
            return values

        for stale in "feature_names_in_", "notes_":
            self.__dict__.pop(stale, None)
        self._fitted, self._schema = fitted, schema
        self.n_features_in_ = len(modelled)
        self.n_samples_seen_ = int(model["n_samples"])
        self.n_observed_ = by_column("n_observed", 0)
        self.held_out_error_ = by_column("held_out_error", np.nan)
        self.held_out_error_of_mean_ = by_column("held_out_error_of_mean", np.nan)
        self.periods_ = tuple(int(period) for period in model["periods"][0])
        self.weights_ = dict(zip(_PREDICTORS, model["weights"].mean(axis=0).tolist(), strict=True))
        if "version_2_weights" in model:
            self.weights_ = dict(
                zip(PREDICTORS_2, model["version_2_weights"][0].tolist(), strict=True)
            )
        names = range(len(modelled)) if labels is None else labels
        self.categories_ = {names[place]: list(own) for place, own in schema.levels.items()}
        self.passthrough_ = {names[place]: kind for place, kind in schema.passed.items()}
        if labels is not None and all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, dtype=object)

    @property
    def _is_series(self) -> bool:
        return "groups.0.dynamics.precision" in self._fitted.model

    @staticmethod
    def _is_dask(X: Any, censored: Any, is_series: bool) -> bool:
        if is_dask(X) and is_series:
            raise TypeError("A time series is filled as a whole, in memory. Pass X.compute().")
        if is_dask(X) and censored is not None:
            raise TypeError("censored cannot go with Dask. Give detection_limits, or X.compute().")
        return is_dask(X)

    def _threads(self) -> int:
        return thread_count(n_jobs_of(self))

    def _passes(self) -> np.ndarray:
        return np.isin(np.arange(self.n_features_in_), list(self._schema.passed))

    def _kept(self) -> Any:
        """What selects the columns of a result."""
        is_kept = (self.n_observed_ > 0) | self._passes()
        return slice(None) if self.keep_empty_features or is_kept.all() else is_kept

    def _indicated(self) -> np.ndarray:
        return (self.n_observed_ < self.n_samples_seen_) & ~self._passes()

    def _new_rows(self, X: Any, censored: Any) -> Rows:
        parts = named(X)
        check_same_columns(parts.column_labels, self._fitted.column_labels)
        shape = getattr(parts.values, "shape", None) or np.asarray(parts.values, object).shape
        if len(shape) == 2 and shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return Rows.of(parts, censored, self._schema, self._is_series)

    def _transformed(self, X: Any, censored: Any, as_frame: bool) -> Any:
        rows = self._new_rows(X, censored)
        model, threads = self._fitted.model, self._threads()
        if self.sample_posterior:
            (filled,) = self._draws(rows, 1, self._fitted.seed)
        else:
            (filled,) = self._by_runs(
                rows, 1, lambda cells: [core.impute_fills(model, cells, threads)]
            )
        result: Any = (rows.as_frame(filled).iloc if as_frame else rows.as_array(filled))[
            :, self._kept()
        ]
        if not self.add_indicator:
            return result
        marks = np.isnan(rows.table.values[:, self._indicated()]).astype(filled.dtype)
        if not as_frame:
            return np.hstack([result, marks])
        names = self.get_feature_names_out()[result.shape[1] :]
        return result.assign(**dict(zip(names, marks.T, strict=True)))

    def _by_runs(
        self, rows: Rows, n_parts: int, answer: Callable[[Any], Sequence[np.ndarray]]
    ) -> list[np.ndarray]:
        """The core answers in float64, so a long table goes to it a run of rows at a time."""
        table = rows.for_core
        results = [np.empty(table.shape, table.dtype) for _ in range(n_parts)]
        for run in table.runs if self._is_series else row_runs(table.shape):
            with in_block(run.start):
                for result, part in zip(results, answer(table.rows(run).for_core()), strict=True):
                    result[run] = part
        return [rows.widened(result) for result in results]

    def _draws(self, rows: Rows, n_draws: int, seed: int) -> list[np.ndarray]:
        table = rows.for_core
        draws = table.values
        if table.shape[0]:
            draws = core.impute_draws(
                self._fitted.model, table.for_core(), n_draws, seed, self._threads()
            )
        draws = draws.astype(table.dtype, copy=False).reshape(n_draws, *table.shape)
        return [rows.widened(draw) for draw in draws]

    def _transform_block(self, block: Any) -> Any:
        return self._transformed(block, None, as_frame=hasattr(block, "columns"))

    def _end_of_block(self, level: float, end: int, block: Any) -> Any:
        return self.predict_interval(block, level)[end]

    def _draw_of_block(self, seed: int, block: Any) -> Any:
        return self.sample(block, 1, random_state=seed)[0]
