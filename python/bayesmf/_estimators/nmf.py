"""Non-negative factors under any noise."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmf._estimators.continuous import ContinuousFactorization
from bayesmf._estimators.docstrings import documented
from bayesmf._estimators.settings import Settings, prior_settings, switch, word
from bayesmf._results.factors import Fitted
from bayesmf._results.fractions import has_fractions
from bayesmf._sources.protocol import Source
from bayesmf._storage.archive import FilePath
from bayesmf._storage.model_file import Contents


@documented
class BayesianNMF(ContinuousFactorization):
    """Non-negative factorization with truncated Gaussian priors.

    Missing and negative cells are welcome. Components that have priors of their own keep their
    places, instead of being ordered by explained variance.

    None for `noise` and `scale` means "auto", or with ``inference="map"`` "gaussian" and "global",
    which is PMF. With `fractions` and no known components it means those too, but with the
    screen. TG-NMF as published is ``noise="gaussian", scale="global"``.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {batch_attributes}
    brightness_ : ndarray of shape (n_samples,)
        With `fractions`: the reconstruction is ``brightness_[:, None] * (scores_ @ components_)``.
        Its mean is about 1, unless known components set the unit.

    Examples
    --------
    >>> from bayesmf import BayesianNMF
    >>> from bayesmf.datasets import make_nonnegative
    >>> X = make_nonnegative(200, 100, 4, random_state=0).X
    >>> BayesianNMF(random_state=0).fit_transform(X).shape
    (200, 4)
    """

    _saved_as = "BayesianNMF"
    _core_name = "nmf"
    _side_data = ("std", "censored")

    brightness_: np.ndarray

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int | None = None,
        noise: str | None = None,
        asymmetry: float | str = "auto",
        scale: str | None = None,
        screen: bool | str = "auto",
        unstored: str = "zero",
        inference: str = "variational",
        prior_mean: ArrayLike = 0.0,
        prior_precision: ArrayLike | str = "auto",
        score_prior_mean: ArrayLike = 0.0,
        score_prior_precision: ArrayLike | str = "auto",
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
        fractions: bool = False,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.noise = noise
        self.asymmetry = asymmetry
        self.scale = scale
        self.screen = screen
        self.unstored = unstored
        self.inference = inference
        self.prior_mean = prior_mean
        self.prior_precision = prior_precision
        self.score_prior_mean = score_prior_mean
        self.score_prior_precision = score_prior_precision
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
        self.fractions = fractions

    def _settings(self, matrix: Source) -> Settings:
        inference = word(self, "inference", "variational", "map")
        settings = super()._settings(matrix)
        if settings["screen"] == "auto" and self.noise is None and inference != "map":
            settings["screen"] = "on"
        return {
            **settings,
            **prior_settings(self, matrix),
            "inference": inference,
            "fractions": switch("fractions", self.fractions),
        }

    def _noise(self, *unset: None) -> str:
        named = super()._noise(None)
        return named if self.noise else "gaussian" if self._has_plain_noise() else "auto"

    def _scale(self, *unset: None) -> str:
        named = super()._scale(None)
        return named if self.scale else "global" if self._has_plain_noise() else "auto"

    def _has_plain_noise(self) -> bool:
        """What a few spectra leave of a scene is no noise. Scales would bend those learned."""
        learns_spectra = switch("fractions", self.fractions) and self.known_components is None
        return self.inference == "map" or learns_spectra

    def _without_scores(self, contents: Contents) -> Contents:
        """A prior with a row for each training row is replaced by its average."""
        parameters = dict(contents.parameters)
        for name in parameters.keys() & {"score_prior_mean", "score_prior_precision"}:
            if np.ndim(parameters[name]) == 2:
                parameters[name] = np.asarray(parameters[name], np.float64).mean(axis=0)
        return super()._without_scores(replace(contents, parameters=parameters))

    def _row_attributes(self, fitted: Fitted) -> dict[str, Any]:
        attributes = super()._row_attributes(fitted)
        if has_fractions(fitted.model):
            attributes["brightness_"] = fitted.scores["mean"].sum(axis=1).astype(fitted.dtype)
        return attributes
