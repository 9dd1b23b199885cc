"""Non-negative factors of counts."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import kl_div

from bayesmf._estimators.batch import BatchFactorization
from bayesmf._estimators.docstrings import documented
from bayesmf._estimators.knowledge import known_components
from bayesmf._estimators.settings import Settings, n_jobs_of, number, screen_setting
from bayesmf._estimators.warnings import warn
from bayesmf._native import thread_count
from bayesmf._results.factors import Fitted
from bayesmf._sources.design import Design
from bayesmf._sources.protocol import Source
from bayesmf._storage.archive import FilePath
from bayesmf._storage.model_file import Contents

# Logarithms of counts stay below this: it is log2 of a thousand million.
_LARGEST_LOGARITHM = 30
# Rows whose totals differ by less than this share of their mean have been normalised.
_EQUAL_DEPTHS = 1e-3


@documented
class CountNMF(BatchFactorization):
    """Non-negative factorization of counts, with Poisson or negative binomial noise.

    Give it raw counts: rows of very different depth need no normalising. Each learned row of
    `components_` sums to 1, so the scores are in counts. Time and memory follow the cells that are
    not zero. Here `tol` is per non-zero cell, and a component's explained variance is in
    proportion to its share of the counts.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {batch_attributes}
    dispersion_ : float
        The typical d in variance = m + d m^2.
    feature_dispersions_ : ndarray of shape (n_features,)
        Each column's own d, shrunk toward that of columns with a similar mean.
    covariate_effects_, covariate_effects_std_ : ndarray of shape (n_levels, n_features)
        The logarithm of the factor by which each level of a covariate multiplies each column's
        mean. The scores and components are those of the average level.
    covariate_names_ : list of str
        The levels, such as ``"batch=A"``.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesmf import CountNMF
    >>> rng = np.random.default_rng(0)
    >>> X = rng.poisson(rng.gamma(1, 2, (200, 3)) @ rng.gamma(1, 2, (3, 50)))
    >>> CountNMF(random_state=0).fit_transform(X).shape
    (200, 3)
    """

    _saved_as = "CountNMF"
    _core_name = "counts"
    _side_data = ("covariates",)
    _components_sum_to_one = True
    _comparable_unit = "scaled to the noise of an average count"

    dispersion_: float
    feature_dispersions_: np.ndarray
    covariate_effects_: np.ndarray
    covariate_effects_std_: np.ndarray
    covariate_names_: list[str]

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        known_components: Any = None,
        dispersion: float | str = "auto",
        screen: bool | str = "auto",
        max_components: int | None = None,
        unstored: str = "zero",
        n_init: int = 1,
        max_iter: int = 500,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: FilePath | None = None,
    ) -> None:
        self.n_components = n_components
        self.known_components = known_components
        self.dispersion = dispersion
        self.screen = screen
        self.max_components = max_components
        self.unstored = unstored
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _settings(self, matrix: Source) -> Settings:
        return {
            "n_components": number(self, "n_components", Integral, "auto"),
            "max_components": number(self, "max_components", Integral, None),
            "threads": thread_count(n_jobs_of(self)),
            **{name: number(self, name, Integral) for name in ("n_init", "max_iter")},
            "tol": number(self, "tol"),
            "screen": screen_setting(self),
            **dict.fromkeys(("a0", "b0", "a1", "b1"), 1.0),
            "dispersion": number(self, "dispersion", Real, "auto"),
            "known_components": known_components(self.known_components, matrix.column_labels)[0],
        }

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        attributes = super()._attributes(fitted)
        dispersion = float(fitted.model["counts.dispersion"])
        family = "negative_binomial" if dispersion > 0 else "poisson"
        noise = replace(attributes["noise_"], family=family)
        return {
            **attributes,
            **fitted.covariate_attributes(),
            "noise_": noise,
            "dispersion_": dispersion,
            "feature_dispersions_": fitted.model["counts.dispersions"][0].astype(fitted.dtype),
        }

    def _design(self, covariates: Any) -> Design:
        return Design.of_categories(covariates)

    def _without_data(self, contents: Contents) -> Contents:
        model = contents.fitted.model | {"counts.largest_count": 0.0}  # a cell; only a fit uses it
        return super()._without_data(
            replace(contents, fitted=replace(contents.fitted, model=model))
        )

    def _comparable(self, residuals: np.ndarray, fitted: np.ndarray, columns: Any) -> np.ndarray:
        # A count's variance grows with its mean. Without the floor, every 1 would look wild.
        variance = np.maximum(fitted + self.feature_dispersions_[columns] * fitted**2, 1.0)
        return residuals * self.noise_.std / np.sqrt(variance)

    def _cell_errors(self, observed: np.ndarray, fitted: np.ndarray, std: np.ndarray) -> np.ndarray:
        """The Poisson deviance, with a floor under the means that keeps it finite."""
        return 2 * kl_div(observed, np.maximum(fitted, 1e-12))

    def _variance_law(self) -> str:
        excess = f" + {self.dispersion_:.3g} m^2" if self.dispersion_ else ""
        return f"variance m{excess} for a count of mean m"

    def _noise_summary(self) -> dict[str, Any]:
        return {**super()._noise_summary(), "dispersion": self.dispersion_}

    def _warn_of_values(self) -> None:
        model = self._fitted.model
        if model["counts.fractional_share"] < 0.5:
            return
        if self.n_samples_seen_ > 1 and model["counts.depth_spread"] < _EQUAL_DEPTHS:
            sign = "every row has the same total, so they look normalised"
        elif model["counts.largest_count"] < _LARGEST_LOGARITHM:
            sign = f"none is above {_LARGEST_LOGARITHM}, so they look logged or normalised"
        else:
            return
        warn(
            f"Most values of X are not whole numbers, and {sign}. CountNMF takes the noise from "
            "the size of a count, so give it the raw counts, or use BayesianNMF."
        )
