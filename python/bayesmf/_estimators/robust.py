"""Real-valued factors under any noise."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmf._estimators.continuous import ContinuousFactorization
from bayesmf._estimators.docstrings import documented
from bayesmf._estimators.settings import Settings, grid_settings, number, switch, word
from bayesmf._results.factors import Fitted
from bayesmf._sources.protocol import Source
from bayesmf._storage.archive import FilePath
from bayesmf._storage.model_file import Contents


@documented
class RobustMF(ContinuousFactorization):
    """Bayesian low-rank factorization that learns the rank and the noise.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {batch_attributes}
    feature_offsets_, sample_offsets_ : ndarray of shape (n_features,) and (n_samples,)
        Zeros unless `center` asks for them.
    covariate_effects_, covariate_effects_std_ : ndarray of shape (n_covariates, n_features)
        What a unit of each covariate adds to each feature. They have no rows without covariates.
    covariate_names_ : list of str
        Of those rows, such as "age" and "batch=b".
    explained_variance_by_view_ : DataFrame of shape (n_components_, n_views)
        With views: the share, from 0 to 1, of the variance of the view's standardised columns.
    n_samples_by_view_ : Series
        With views, of a dense X in memory: how many samples have a value in each.
    inclusion_probability_ : ndarray of shape (n_components_, n_features)
        With `sparse`: the chance that each loading is not zero.

    Examples
    --------
    >>> from bayesmf import RobustMF
    >>> from bayesmf.datasets import make_low_rank
    >>> X = make_low_rank(200, 100, 3, noise="outliers", missing=0.2, random_state=0).X
    >>> model = RobustMF(random_state=0).fit(X)
    >>> model.n_components_, model.noise_.family
    (3, 'gaussian_mixture')
    """

    _saved_as = "RobustMF"
    _core_name = "robust"
    _side_data = ("std", "censored", "covariates")

    feature_offsets_: np.ndarray
    sample_offsets_: np.ndarray
    covariate_effects_: np.ndarray
    covariate_effects_std_: np.ndarray
    covariate_names_: list[str]
    explained_variance_by_view_: Any
    n_samples_by_view_: Any
    inclusion_probability_: np.ndarray

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int | None = None,
        noise: str = "auto",
        asymmetry: float | str = "auto",
        center: str | None = None,
        scale: str = "auto",
        screen: bool | str = "auto",
        trim: float = 0.0,
        views: Any = None,
        sparse: bool = False,
        outlier_grid: tuple[int, ...] | str | None = None,
        unstored: str = "zero",
        n_noise_components: int = 4,
        a0: float = 1e-4,
        b0: float = 1e-10,
        a1: float = 1e-3,
        b1: float = 1e-6,
        alpha: float = 1.0,
        n_init: int = 1,
        max_iter: int = 500,
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: FilePath | None = None,
        known_components: Any = None,
        detection_limits: tuple[Any, Any] | None = None,
        missingness: str = "random",
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.noise = noise
        self.asymmetry = asymmetry
        self.center = center
        self.scale = scale
        self.screen = screen
        self.trim = trim
        self.views = views
        self.sparse = sparse
        self.outlier_grid = outlier_grid
        self.unstored = unstored
        self.n_noise_components = n_noise_components
        self.a0 = a0
        self.b0 = b0
        self.a1 = a1
        self.b1 = b1
        self.alpha = alpha
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint
        self.known_components = known_components
        self.detection_limits = detection_limits
        self.missingness = missingness

    def _settings(self, matrix: Source) -> Settings:
        center = word(self, "center", None, "features", "both")
        return {
            **super()._settings(matrix),
            "center": center,
            "trim": number(self, "trim"),
            "views": np.empty((1, 0)),  # which `fit` fills in
            "sparse": switch("sparse", self.sparse),
            **grid_settings(self.outlier_grid, matrix.shape[1]),
        }

    @property
    def _outlier_grid(self) -> Any:
        return self.outlier_grid

    @property
    def _has_offsets(self) -> bool:
        return self.center is not None

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        attributes, loadings = super()._attributes(fitted), fitted.model["components.mean"]
        return {
            **attributes,
            "feature_offsets_": _offsets(fitted, loadings, 0),
            **fitted.covariate_attributes(),
            **_prior_attributes(fitted, attributes["component_names_"]),
        }

    def _contents(self, notes: dict[str, Any]) -> Contents:
        contents, views = super()._contents(notes), self._fitted.views
        labels = views.labels if views and self.views is not None else None
        return replace(contents, parameters=contents.parameters | {"views": labels})

    def _row_attributes(self, fitted: Fitted) -> dict[str, Any]:
        offsets = _offsets(fitted, fitted.scores["mean"], 1)
        return {**super()._row_attributes(fitted), "sample_offsets_": offsets}


def _prior_attributes(fitted: Fitted, names: list[str]) -> dict[str, Any]:
    """Return what only a model with views or sparse loadings has."""
    attributes = {}
    inclusion = fitted.model["inclusion_probability"]
    if inclusion.shape[1]:
        attributes["inclusion_probability_"] = inclusion.astype(fitted.dtype)
    if views := fitted.views:
        import pandas as pd

        shares = fitted.model["explained_variance_by_view"].reshape(len(names), len(views.names))
        attributes["explained_variance_by_view_"] = pd.DataFrame(shares.copy(), names, views.names)
        if views.n_samples:
            attributes["n_samples_by_view_"] = pd.Series(views.n_samples, views.names)
    return attributes


def _offsets(fitted: Fitted, means: Any, place: int) -> Any:
    """Return the offsets at this place after the components, or zeros if the model has none."""
    rank = int(fitted.model["n_components"])
    count = ("none", "features", "both").index(fitted.model["center"])
    return means[:, rank + place : rank + min(place + 1, count)].sum(axis=1).astype(fitted.dtype)
