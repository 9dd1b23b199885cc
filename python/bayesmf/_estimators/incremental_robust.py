"""Real-valued factors from a stream of rows."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesmf._estimators.docstrings import documented
from bayesmf._estimators.incremental import StreamFactorization
from bayesmf._estimators.settings import Settings, grid_settings, number
from bayesmf._results.factors import Fitted


@documented
class IncrementalRobustMF(StreamFactorization):
    """Robust low-rank factorization of a stream, such as a video or a feed of sensors.

    Each column has its own level and noise scale. Wild cells are left out, the rank follows the
    data, and a lasting change is learned. Batches can have any size and missing values, and the
    model can be used after each. Memory does not grow with the stream. See docs/streams.md.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    feature_offsets_ : ndarray of shape (n_features,)
        Each column's level. For a video, that is the mean background.
    n_samples_seen_ : int
    lower_bound_ : float
        Of the latest batch's rows, under the model that scored them.

    Examples
    --------
    >>> from bayesmf import IncrementalRobustMF
    >>> from bayesmf.datasets import make_low_rank
    >>> X = make_low_rank(600, 40, 3, noise="outliers", missing=0.2, random_state=0).X
    >>> model = IncrementalRobustMF(random_state=0)
    >>> for first in range(0, 600, 200):
    ...     model = model.partial_fit(X[first : first + 200])
    >>> model.n_components_
    3
    """

    _saved_as = "IncrementalRobustMF"

    feature_offsets_: np.ndarray

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int | None = None,
        outlier_grid: tuple[int, ...] | None = None,
        forgetting: float | str = "auto",
        warm_up: int | str = "auto",
        noise: str = "auto",
        scale: str = "features",
        screen: bool | str = "auto",
        unstored: str = "zero",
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
        self.outlier_grid = outlier_grid
        self.forgetting = forgetting
        self.warm_up = warm_up
        self.noise = noise
        self.scale = scale
        self.screen = screen
        self.unstored = unstored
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

    @property
    def _outlier_grid(self) -> Any:
        return self.outlier_grid

    def _settings(self, before: Fitted, n_features: int) -> Settings:
        forgetting = number(self, "forgetting", Real, "auto")
        warm_up = number(self, "warm_up", Integral, "auto")
        priors = (f"{side}_prior.{part}" for side in ("component", "score") for part in _PARTS)
        return {
            **dict.fromkeys(priors, np.empty((0, 0))),
            **grid_settings(self.outlier_grid, n_features),
            "nonnegative": False,
            "update": "statistics",
            "forgetting": 1.0 if forgetting is None else forgetting,
            "fades": forgetting is None,
            "warm_up": 1 if warm_up is None else warm_up,
            "warm_up_by_size": warm_up is None,
        }

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        offsets = fitted.model["components.mean"][:, -1].astype(fitted.dtype)
        return {**super()._attributes(fitted), "feature_offsets_": offsets}

    def _warn_of_rank(self) -> None:
        if self.outlier_grid is None:  # a still background needs no factors
            super()._warn_of_rank()


_PARTS = ("mean", "precision")
