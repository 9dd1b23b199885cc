"""Fitting a model again, to some rows of its data, many times at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from bayesmf._estimators.batch import BatchFactorization
from bayesmf._estimators.progress import Bar
from bayesmf._estimators.settings import matched_priors
from bayesmf._estimators.warnings import silenced
from bayesmf._sources.design import first_dependent
from bayesmf._sources.frames import Named
from bayesmf._sources.memory import Table
from bayesmf._sources.protocol import Source
from bayesmf._sources.sides import Sides

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

SIDES = ("std", "censored", "covariates")

# Of a matrix that is not in memory, a refit gets at most this many cells: 256 MB in float64.
_MOST_CELLS = 2**25


def require_batch(model: Any, function: str) -> None:
    if not isinstance(model, BatchFactorization):
        raise TypeError(
            f"{function} needs one of the estimators that fit a whole matrix, such as BayesianNMF "
            f"or RobustMF, but was given {type(model).__name__}."
        )


@dataclass(frozen=True)
class Data:
    """A matrix with its side arrays, and all else that may have a row for each of its rows."""

    matrix: Source
    priors: dict[str, Any]
    other_keywords: dict[str, Any]  # of `fit`

    @classmethod
    def of(cls, model: Any, matrix: Source, fit_params: dict[str, Any]) -> Data:
        """Put whatever has labels in the order of the matrix, so that positions can pick rows."""
        others = dict(fit_params)
        sides = {name: others.pop(name, None) for name in SIDES}
        matrix = model._with_sides(matrix, None, **sides)[0]
        return cls(matrix, matched_priors(model, matrix), others)

    @property
    def most_rows(self) -> int:
        """How many rows one refit may hold."""
        rows, columns = self.matrix.shape
        return rows if isinstance(self.matrix, Table) else min(rows, max(_MOST_CELLS // columns, 2))

    def rows(self, chosen: np.ndarray) -> Data:
        """These rows, which must be in increasing order, in memory."""
        parts = []
        for run, table in zip(self.matrix.runs, self.matrix.tables(), strict=True):
            first, last = np.searchsorted(chosen, [run.start, run.stop])
            arrays, own = (table.values, *table.sides.arrays()), chosen[first:last]
            parts.append([_rows_of(array, own - run.start) for array in arrays])
        values, *sides = map(_stacked, zip(*parts, strict=True))
        priors = {
            name: np.asarray(prior)[chosen] if "score" in name and _is_table(prior) else prior
            for name, prior in self.priors.items()
        }
        labels = self.matrix.column_labels
        matrix = Table(values, table.unstored_missing, None, labels, Sides(*sides))
        return Data(matrix, priors, self.other_keywords)

    def with_independent_covariates(self, has_offsets: bool) -> Data:
        """In part of the rows, a covariate may be constant or follow from others. Leave it out."""
        coded = self.matrix.sides.covariates
        if coded is None:
            return self
        while (place := first_dependent(coded, has_offsets)) is not None:
            coded = np.delete(coded, place, axis=1)
        sides = replace(self.matrix.sides, covariates=coded if coded.size else None)
        return replace(self, matrix=self.matrix.with_sides(sides))

    @property
    def keywords(self) -> dict[str, Any]:
        """The keyword arguments of `fit` that go with `X`."""
        sides = zip(SIDES, self.matrix.sides.arrays(), strict=True)
        return {name: side for name, side in sides if side is not None} | self.other_keywords

    def with_values(self, values: Any) -> Data:
        assert isinstance(self.matrix, Table)
        return replace(self, matrix=replace(self.matrix, values=values))

    @property
    def X(self) -> Named:
        table = self.matrix
        assert isinstance(table, Table)
        return Named(table.values, None, table.column_labels, table.unstored_missing)


def _is_table(prior: Any) -> bool:
    return np.ndim(prior) == 2 and len(prior) > 1


def _rows_of(array: Any, rows: np.ndarray) -> Any:
    if array is None:
        return None
    return (array if sparse.issparse(array) else np.asarray(array))[rows]


def _stacked(parts: Sequence[Any]) -> Any:
    if len(parts) == 1 or parts[0] is None:
        return parts[0]
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)


def refit(model: Any, data: Data, cancelled: Event, **changes: Any) -> Any:
    """A new estimator like `model`, with these changes, fitted quietly on one thread."""
    parameters = model.get_params(deep=False)
    changes = {"n_jobs": 1, "verbose": 0, "checkpoint": None, **data.priors, **changes}
    other = type(model)(**{name: changes.get(name, value) for name, value in parameters.items()})

    def check(_: object) -> None:
        if cancelled.is_set():
            raise CancelledError

    with silenced():
        return other.fit(data.X, **{"callback": check, **data.keywords})


def run_all(
    work: Callable[[_Task, Event], _Result],
    tasks: Sequence[_Task],
    threads: int,
    title: str,
    verbose: bool | None,
    cancelled: Event | None = None,
) -> list[_Result]:
    """Call `work` on each task. Threads are enough, since a fit releases the GIL.

    The event tells fits that are under way to end, after an error or Ctrl-C.
    """
    event = cancelled or Event()
    # With None, tqdm draws only on a terminal.
    hidden = None if verbose is None else not verbose
    with Bar(total=len(tasks), desc=title, leave=bool(verbose), disable=hidden) as bar:

        def counted(task: _Task) -> _Result:
            result = work(task, event)
            with bar.get_lock():
                bar.update()
            return result

        try:
            parallel = Parallel(min(threads, len(tasks)), require="sharedmem", batch_size=1)
            return list(parallel(delayed(counted)(task) for task in tasks))
        except BaseException:
            event.set()
            raise
