"""The ordinary imputers, each at its best setting on the hidden cells."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from benchmarks import peers
from benchmarks.harness import Run, Skipped
from benchmarks.models import Matrix
from benchmarks.suite import Task

MOST_COLUMNS = 64  # for the peers that fit a model to each column


def trees() -> Any:
    """As missForest."""
    forest = ExtraTreesRegressor(40, max_features=0.4, random_state=0)
    return IterativeImputer(forest, max_iter=3, random_state=0)


def filled_by(imputer: Any, task: Task) -> Matrix:
    """The imputer sees centred columns, which are also standardised if they are a table's."""
    means, deviations = np.nanmean(task.train, axis=0), np.nanstd(task.train, axis=0)
    units = np.where(task.is_table & (deviations > 0), deviations, 1.0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return means + units * imputer.fit_transform((task.train - means) / units)


def _errors(task: Task) -> dict[str, float]:
    fills = {
        "softImpute": peers.soft_impute_path(task.train, task.is_table),
        "KNNImputer": (
            filled_by(KNNImputer(n_neighbors=k, weights="distance"), task) for k in (4, 10)
        ),
    }
    if task.X.shape[1] <= MOST_COLUMNS:
        fills["IterativeImputer"] = iter([filled_by(IterativeImputer(random_state=0), task)])
        fills["extra trees"] = iter([filled_by(trees(), task)])
    return {name: float(min(task.errors(fill)[1] for fill in own)) for name, own in fills.items()}


def best_peer(run: Run, task: Task) -> tuple[str, float]:
    """The peer with the least RMSE, and that. The errors are kept in the output folder."""
    errors = Memory(run.output / "peers", verbose=0).cache(_errors)(task)
    return min(errors.items(), key=lambda item: item[1])


def miss_forest(frame: pd.DataFrame, n_trees: int = 30, most_rounds: int = 5) -> pd.DataFrame:
    """Stekhoven and Buehlmann's missForest, which stops when its fills change more than before."""
    is_text = (frame.dtypes.map(pd.api.types.is_numeric_dtype) == 0).to_numpy()
    levels = {j: frame.iloc[:, j].factorize() for j in np.flatnonzero(is_text)}
    missing = frame.isna().to_numpy()
    X = np.empty(frame.shape)
    for j, (_, column) in enumerate(frame.items()):
        X[:, j] = levels[j][0] if is_text[j] else column
        seen = X[~missing[:, j], j]
        X[missing[:, j], j] = np.bincount(seen.astype(int)).argmax() if is_text[j] else seen.mean()
    changes = np.array([np.inf, np.inf])
    for _ in range(most_rounds):
        before = X.copy()
        for j in np.argsort(missing.sum(axis=0)):
            if (rows := missing[:, j]).any():
                kind = RandomForestClassifier if is_text[j] else RandomForestRegressor
                others = np.delete(X, j, axis=1)
                forest = kind(n_trees, max_features="sqrt", random_state=0)
                X[rows, j] = forest.fit(others[~rows], X[~rows, j]).predict(others[rows])
        now = np.array([(before != X)[:, is_text].sum(), ((X - before)[:, ~is_text] ** 2).sum()])
        if (now >= changes).all():
            X = before
            break
        changes = now
    columns = {
        j: levels[j][1][X[:, j].astype(int)] if is_text[j] else X[:, j] for j in range(X.shape[1])
    }
    return pd.DataFrame(columns, frame.index).set_axis(frame.columns, axis=1)


def dynamic_factors(X: Matrix) -> Matrix:
    """statsmodels' DynamicFactorMQ: 3 factors, and an autoregression for each column's own part.
    A fill is the smoothed value of both.
    """
    try:
        from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ
    except ImportError:
        raise Skipped("needs statsmodels") from None
    means, deviations = np.nanmean(X, axis=0), np.nanstd(X, axis=0)
    model = DynamicFactorMQ((X - means) / deviations, factors=3, standardize=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that EM stopped at its limit
        smoothed = model.fit(maxiter=30, disp=False).smoother_results.smoothed_forecasts
    return means + deviations * smoothed.T
