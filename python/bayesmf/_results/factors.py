"""The factors that a fit learned."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmf._native import core
from bayesmf._native.records import ARRAYS, Factor, Record, factor_of, with_factor
from bayesmf._results.fractions import fraction_deviations, fractions_of, has_fractions

if TYPE_CHECKING:
    import pandas as pd

    from bayesmf._sources.design import Design
    from bayesmf._sources.views import Views


@dataclass(frozen=True)
class Fitted:
    """All that an estimator has learned. It is replaced whole, so a failure changes nothing."""

    model: Record  # the core's Posterior, as a record
    dtype: str
    seed: int
    row_labels: pd.Index | None = None
    column_labels: pd.Index | None = None
    lazy_scores: Factor | None = None  # of a Dask array. The model's own are then empty.
    unstored_missing: bool = False  # X was a long table, which overrules unstored="zero"
    known_names: list[str] | None = None
    design: Design | None = None  # of the covariates
    had_censored: bool = False  # whether the argument `censored` of `fit` marked any cell
    views: Views | None = None

    @cached_property
    def transformer(self) -> Any:
        return core.Transformer(self.model)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "transformer"}

    @property
    def scores(self) -> Factor:
        return self.lazy_scores or factor_of(self.model, "scores")

    @property
    def has_scores(self) -> bool:
        return len(self.scores["mean"]) > 0

    @property
    def has_std(self) -> bool:
        """Whether the cells came with known deviations."""
        return np.size(self.model.get("likelihood.deviation_units", ())) > 0

    @property
    def lacks_covariates(self) -> bool:
        """Whether `without_covariates` has removed any."""
        return bool(self.design and np.isnan(self.model["scores.mean"][:1]).any())

    def covariate_attributes(self) -> dict[str, Any]:
        """Return the attributes of an estimator that takes covariates."""
        effects, deviations = (
            self.model[name].reshape(-1, len(self.model["components.mean"])).astype(self.dtype)
            for name in ("covariate_effects", "covariate_effect_deviations")
        )
        return {
            "covariate_effects_": effects,
            "covariate_effects_std_": deviations,
            "covariate_names_": self.design.names if self.design else [],
        }

    def without_covariates(self) -> Fitted:
        """Return the fit with NaN for the covariates, which are the scores' last coordinates."""
        means = self.model["scores.mean"].copy()
        means[:, means.shape[1] - len(self.model["covariate_effects"]) :] = np.nan
        return replace(self, model=self.model | {"scores.mean": means})

    def without_scores(self) -> Fitted:
        """Return the fit without the scores, noise scales and labels of its training rows."""
        nothing = {f"scores.{part}": self.model[f"scores.{part}"][:0] for part in ARRAYS}
        nothing["noise.sample_scales"] = np.empty((1, 0))
        return replace(self, model=self.model | nothing, row_labels=None)

    def gathered(self) -> Fitted:
        """Return the same fit with its scores in this process."""
        if self.lazy_scores is None:
            return self
        from bayesmf._sources.dask.lazy import computed

        model = with_factor(self.model, "scores", computed(self.lazy_scores))
        return replace(self, model=model, lazy_scores=None)


def deviations(factor: Factor, rank: int, variance_scale: float) -> np.ndarray:
    """Return the calibrated deviations of a factor's first `rank` coordinates."""
    zeros = np.zeros_like(factor["mean"][:, :rank])
    if factor["form"] == "none" or rank == 0:
        return zeros
    k = np.arange(rank)
    variances = factor["covariance"][:, k * (k + 3) // 2 if factor["form"] == "full" else k]
    return np.sqrt(variance_scale * np.maximum(variances, zeros))


def score_means(model: Record, scores: Factor) -> np.ndarray:
    """Return the components' scores, as users get them."""
    means = scores["mean"][:, : int(model["n_components"])]
    return fractions_of(means) if has_fractions(model) else means


def score_deviations(model: Record, scores: Factor) -> np.ndarray:
    """Return the deviations of the components' scores. The scores may be lazy."""
    rank, axes = int(model["n_components"]), model["mixing.axes"]
    spread = deviations(scores, rank, model["variance_scale"])
    if has_fractions(model) and rank:
        return fraction_deviations(model, scores["mean"], spread)
    if axes.size == 0:
        return spread
    return np.sqrt(spread**2 + (scores["mean"][:, :rank] @ axes) ** 2 @ model["mixing.variances"])
