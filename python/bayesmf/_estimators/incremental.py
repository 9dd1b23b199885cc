"""What all streams share, and non-negative factors from a stream of rows."""

from __future__ import annotations

import sys
from dataclasses import replace
from numbers import Integral
from threading import RLock
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from bayesmf._estimators.docstrings import documented
from bayesmf._estimators.factorization import Factorization
from bayesmf._estimators.memory import explaining_fit
from bayesmf._estimators.settings import (
    SCALES,
    Settings,
    common_settings,
    draw_seed,
    number,
    prior_settings,
    screen_setting,
    word,
)
from bayesmf._estimators.warnings import warn_of_data
from bayesmf._native import core
from bayesmf._results.factors import Fitted
from bayesmf._sources.memory import in_block
from bayesmf._sources.protocol import Source
from bayesmf._storage.model_file import Contents

# Each estimator's lock for learning, which as an attribute could be neither copied nor pickled.
_LOCKS: WeakKeyDictionary[StreamFactorization, RLock] = WeakKeyDictionary()

_FEWEST_ROWS_IN_SUMS = 20  # as in the shortest warm-up

_Stream = TypeVar("_Stream", bound="StreamFactorization")


class StreamFactorization(Factorization):
    """The base of the models that learn one batch of rows after another."""

    def _settings(self, before: Fitted, n_features: int) -> Settings:
        """The core's settings that are not those of every stream."""
        raise NotImplementedError

    def fit(self: _Stream, X: ArrayLike, y: object = None) -> _Stream:
        """Start a new stream with X as its first batch.

        A batch may be an array on disk or a Dask array, whose blocks are read in turn.
        """
        with _LOCKS.setdefault(self, RLock()):
            self._begin(self._matrix(X))
            warn_of_data(self._fitted.model)
            self._warn_of_rank()
        return self

    def partial_fit(self: _Stream, X: ArrayLike, y: object = None) -> _Stream:
        """Learn from one more batch. If that fails or is interrupted, the model stays as it was.

        Batches from several threads are learned one after another.
        """
        with _LOCKS.setdefault(self, RLock()):
            seen = getattr(self, "n_samples_seen_", 0)
            if seen == 0:
                self._begin(self._matrix(X))
            else:
                kept = {"notes_": self.notes_} if hasattr(self, "notes_") else {}
                self._learn(self._stream, self._new_rows(X), self._fitted, **kept)
            warn_of_data(self._fitted.model, whole=False)
            warm_up = int(self.warm_up) if isinstance(self.warm_up, Integral) else 0
            if seen < warm_up <= self.n_samples_seen_:
                self._warn_of_rank()
        return self

    def _begin(self, batch: Source) -> None:
        unfitted = Fitted(
            {}, batch.dtype.name, draw_seed(self.random_state), None, batch.column_labels
        )
        self._learn(core.Stream(), batch, unfitted)

    def _learn(self, stream: Any, batch: Source, before: Fitted, **kept: Any) -> None:
        settings = {
            **common_settings(self),
            **self._settings(before, batch.shape[1]),
            "noise": None if self.noise is None else word(self, "noise", *core.noise_families()),
            "scale": None if self.scale is None else word(self, "scale", "auto", *SCALES),
            "screen": screen_setting(self),
            "seed": before.seed,
        }
        if self._overrules_unstored(batch):
            before = replace(before, unstored_missing=True)
        model: dict[str, Any] = {}
        for run, table in zip(batch.runs, batch.tables(), strict=True):
            with in_block(run.start), explaining_fit(table.shape, settings):
                stream = stream.after(table.for_core(), settings)
            model = _with_earlier_blocks(stream.model(), model, run)
            settings["forgetting"] = 1.0  # the blocks are one batch
        self._adopt(replace(before, model=model), _stream=stream, **kept)
        if self.verbose:
            print(f"{self.n_samples_seen_} rows, rank {self.n_components_}", file=sys.stderr)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {**state, "_stream": state["_stream"].memory()} if "_stream" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(memory := vars(self).get("_stream"), dict):
            self._stream = core.Stream(self._fitted.model, memory)

    def _contents(self, notes: dict[str, Any]) -> Contents:
        return replace(super()._contents(notes), stream=self._stream.memory())

    def _without_data(self, contents: Contents) -> Contents:
        """The sums over the held rows go too, and any others that are over only a few."""
        few = contents.stream.get("of_latest.rows", 0) < _FEWEST_ROWS_IN_SUMS
        private = ("of_held.", "of_latest.") if few else "of_held."
        memory = {k: value for k, value in contents.stream.items() if not k.startswith(private)}
        memory |= {"frames": np.empty((0, 0)), "held.pairs": np.empty((0, 2))}
        return replace(contents, stream=memory)

    def _restore(self, contents: Contents) -> None:
        super()._restore(contents)
        self._stream = core.Stream(contents.fitted.model, contents.stream)


@documented
class IncrementalNMF(StreamFactorization):
    """Bayesian non-negative factorization of a stream, which leaves out wild cells.

    Batches can have any size and missing values, and the model can be used after each. Memory does
    not grow with the stream. `n_init`, `max_iter` and `tol` are for its fits to the rows it keeps.
    With ``update="posterior"`` it is TG-INMF as published.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    n_samples_seen_ : int
    lower_bound_ : float
        Of the latest batch's rows, under the model that scored them.

    Examples
    --------
    >>> from bayesmf import IncrementalNMF
    >>> from bayesmf.datasets import make_nonnegative
    >>> X = make_nonnegative(1000, 50, 3, random_state=0).X
    >>> model = IncrementalNMF(random_state=0)
    >>> for first in range(0, 1000, 100):
    ...     model = model.partial_fit(X[first : first + 100])
    >>> model.n_components_, model.n_samples_seen_
    (3, 1000)
    """

    _saved_as = "IncrementalNMF"

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int | None = None,
        update: str = "statistics",
        forgetting: float = 1.0,
        warm_up: int = 1000,
        noise: str | None = None,
        scale: str | None = None,
        screen: bool | str = "auto",
        unstored: str = "zero",
        prior_mean: ArrayLike = 0.0,
        prior_precision: ArrayLike | str = "auto",
        score_prior_mean: ArrayLike = 0.0,
        score_prior_precision: ArrayLike | str = "auto",
        a0: float = 1e-4,
        b0: float = 1e-10,
        a1: float = 1e-3,
        b1: float = 1e-6,
        n_init: int = 1,
        max_iter: int = 500,
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.update = update
        self.forgetting = forgetting
        self.warm_up = warm_up
        self.noise = noise
        self.scale = scale
        self.screen = screen
        self.unstored = unstored
        self.prior_mean = prior_mean
        self.prior_precision = prior_precision
        self.score_prior_mean = score_prior_mean
        self.score_prior_precision = score_prior_precision
        self.a0 = a0
        self.b0 = b0
        self.a1 = a1
        self.b1 = b1
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _settings(self, before: Fitted, n_features: int) -> Settings:
        return {
            **prior_settings(self, before),
            "nonnegative": True,
            "update": word(self, "update", "statistics", "posterior"),
            "forgetting": number(self, "forgetting"),
            "fades": False,
            "warm_up": number(self, "warm_up", Integral),
            "warm_up_by_size": False,
        }


def _with_earlier_blocks(
    model: dict[str, Any], earlier: dict[str, Any], run: slice
) -> dict[str, Any]:
    """The core's statistics cover only the latest block, `run`. Add the batch's earlier blocks."""
    if not earlier:
        return model
    totals = {name: model[name] + earlier[name] for name in ("lower_bounds", "data.empty_rows")}
    share, weight = "data.negative_share", run.start / run.stop
    return {**model, **totals, share: weight * earlier[share] + (1 - weight) * model[share]}
