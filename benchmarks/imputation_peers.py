"""The ordinary imputers, each at its best setting on the hidden cells."""

import warnings
from typing import Any

import numpy as np
from joblib import Memory
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from benchmarks import peers
from benchmarks.harness import Run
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
