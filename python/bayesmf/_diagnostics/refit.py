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
from bayesmf._sources.frames import Named, as_pandas
from bayesmf._sources.labels import is_frame, matched
from bayesmf._sources.memory import Table
from bayesmf._sources.protocol import Source

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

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
    """A matrix, with the keywords of `fit` and the priors that have a row for each of its rows."""

    matrix: Source
    fit_params: dict[str, Any]
    priors: dict[str, Any]

    @classmethod
    def of(cls, model: Any, matrix: Source, fit_params: dict[str, Any]) -> Data:
        """Put whatever has labels in the order of the matrix, so that positions can pick rows."""
        ordered = {}
        for name, value in fit_params.items():
            value = as_pandas(value)
            if name == "covariates" and np.ndim(value) == 1:
                value = value.to_frame() if hasattr(value, "to_frame") else np.c_[value]
            ordered[name] = matched(value, matrix.row_labels, 0, name) if is_frame(value) else value
        return cls(matrix, ordered, matched_priors(model, matrix))

    @property
    def most_rows(self) -> int:
        """How many rows one refit may hold."""
        rows, columns = self.matrix.shape
        return rows if isinstance(self.matrix, Table) else min(rows, max(_MOST_CELLS // columns, 2))

    def rows(self, chosen: np.ndarray) -> Data:
        """These rows, which must be in increasing order, in memory."""
        n_rows, parts = self.matrix.shape[0], []
        for run, table in zip(self.matrix.runs, self.matrix.tables(), strict=True):
            first, last = np.searchsorted(chosen, [run.start, run.stop])
            parts.append(table.values[chosen[first:last] - run.start])
        stack = sparse.vstack if self.matrix.is_sparse else np.vstack
        values = stack(parts) if len(parts) > 1 else parts[0]

        def picked(value: Any) -> Any:
            if np.ndim(value) != 2 or np.shape(value)[0] != n_rows:
                return value  # the same for all rows
            if is_frame(value):
                return value.iloc[chosen]
            if sparse.issparse(value):
                return sparse.csr_array(value)[chosen]
            return (value if hasattr(value, "shape") else np.asarray(value))[chosen]

        return Data(
            Table(values, table.unstored_missing, None, self.matrix.column_labels),
            {name: picked(value) for name, value in self.fit_params.items()},
            {name: picked(v) if "score" in name else v for name, v in self.priors.items()},
        )

    def with_values(self, values: Any) -> Data:
        assert isinstance(self.matrix, Table)
        return replace(self, matrix=replace(self.matrix, values=values))

    @property
    def X(self) -> Named:
        table = self.matrix
        assert isinstance(table, Table)
        return Named(table.values, None, table.column_labels, table.unstored_missing)


def refit(model: Any, data: Data, cancelled: Event, **changes: Any) -> Any:
    """A new estimator like `model`, with these changes, fitted quietly on one thread."""
    parameters = model.get_params(deep=False)
    changes = {"n_jobs": 1, "verbose": 0, "checkpoint": None, **data.priors, **changes}
    other = type(model)(**{name: changes.get(name, value) for name, value in parameters.items()})

    def check(_: object) -> None:
        if cancelled.is_set():
            raise CancelledError

    with silenced():
        return other.fit(data.X, **{"callback": check, **data.fit_params})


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
