"""The real-data suite: matrices with a fifth of their cells hidden."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.harness import Run
from benchmarks.models import Matrix, mean

HIDDEN_SHARE = 0.2
OTHER_MATRICES = ("gdsc_ic50", "leukemia_brunet38", "srbct_khan", "samson")
CELL_TABLES = ("cells_bus", "cells_college", "cells_glass", "cells_philips", "cells_topgear")


@dataclass(frozen=True)
class Task:
    """A matrix, and the cells that a method must fill."""

    name: str
    X: Matrix
    hidden: Matrix
    is_table: bool  # its columns are in different units

    @property
    def train(self) -> Matrix:
        return np.where(self.hidden, np.nan, self.X)

    @property
    def units(self) -> Matrix:
        """What each column's errors are divided by."""
        deviations = np.nanstd(self.X, axis=0)
        return np.where(self.is_table & (deviations > 0), deviations, 1.0)

    def errors(self, estimate: Matrix) -> Matrix:
        """Return the mean absolute error and the RMSE on the hidden cells."""
        residuals = ((estimate - self.X) / self.units)[self.hidden]
        return np.array([mean(abs(residuals)), np.sqrt(mean(residuals**2))])


def subsample(X: Matrix, most_cells: int, rng: np.random.Generator) -> Matrix:
    """Keep a random part of the longer side."""
    kept = rng.permutation(max(X.shape))[: most_cells // min(X.shape)]
    return X.take(np.sort(kept), axis=int(np.argmax(X.shape))).astype(float)


def task_of(name: str, X: Matrix, most_cells: int, is_table: bool = False, seed: int = 0) -> Task:
    rng = np.random.default_rng(seed)
    X = subsample(X, most_cells, rng)
    return Task(name, X, np.isfinite(X) & (rng.random(X.shape) < HIDDEN_SHARE), is_table)


def tasks(run: Run, seed: int = 0) -> Iterator[Task]:
    most_cells = run.size(120_000, quick=3000)
    for name, X in run.load("tables").items():
        yield task_of(name, X, most_cells, is_table=True, seed=seed)
    yield task_of("digits", load_digits().data, most_cells, seed=seed)
    for name in OTHER_MATRICES:
        yield task_of(name, run.load(name)["X"], most_cells, seed=seed)


def all_tasks(run: Run, seed: int = 0) -> Iterator[Task]:
    """The fifteen, the four `wide_matrices`, and the `cells_*` tables as published."""
    yield from tasks(run, seed)
    most_cells = run.size(120_000, quick=3000)
    for name, X in run.load("wide_matrices").items():
        yield task_of(name, X, most_cells, seed=seed)
    for name in CELL_TABLES:
        yield task_of(name, run.load(name)["X"], most_cells, is_table=True, seed=seed)
