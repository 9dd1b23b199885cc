"""Descriptions of a fitted model of any kind, for the command line's messages and tables."""

from typing import Any, NamedTuple

import numpy as np

from bayesmf._native.records import Factor
from bayesmf._results.fractions import has_fractions
from bayesmf._results.residuals import has_feature_scales, has_sample_scales, has_std, scale_owners


class Family(NamedTuple):
    name: str
    meaning: str


NOISE_FAMILIES = {
    "gaussian": Family("Gaussian", "one bell curve, so every value is trusted equally"),
    "gaussian_mixture": Family(
        "Gaussian mixture", "narrow and wide bell curves, so that extreme values count for little"
    ),
    "alamf": Family(
        "skewed mixture (ALAMF)", "it can lean to one side, and extreme values count for little"
    ),
    "asymmetric_laplace": Family(
        "asymmetric Laplace mixture",
        "a sharp peak with long tails that can differ on the two sides",
    ),
    "poisson": Family("Poisson", "the chance variation of counting, which grows with the count"),
    "negative_binomial": Family(
        "negative binomial", "the chance variation of counting, and more in proportion to the count"
    ),
}


def noise_in_words(model: Any) -> str:
    """The family and the size of the noise, such as ``Gaussian, standard deviation 0.1``."""
    noise = model.noise_
    name = NOISE_FAMILIES[noise.family].name
    if law := model._variance_law():
        return f"{name}, {law}"
    text = f"{name}, standard deviation {noise.std:.3g}"
    if noise.is_outlier.any():
        scales, weights = noise.scales[~noise.is_outlier], noise.weights[~noise.is_outlier]
        typical = np.hypot.reduce(scales * np.sqrt(weights / weights.sum()))
        text += f" (about {typical:.3g} without the outliers)"
    if has_std(model):
        text += " times each value's std"
    if owners := " and ".join(f"each {owner}'s" for owner in scale_owners(model)):
        text += f" times {owners} own scale"
    return text


def known_count(model: Any) -> int:
    """How many of the components were given, and not learned. They come first."""
    return int(model._fitted.model["n_known"])


def fitted_count(model: Any, n_samples: int, with_components: bool) -> int:
    """How many numbers were fitted to these samples: their scores, and perhaps the components."""
    record = model._fitted.model
    center, n_effects = record["center"], len(record["covariate_effects"])
    for_sample = model.n_components_ + (center == "both")
    for_feature = model.n_components_ - known_count(model) + (center != "none") + n_effects
    return int(n_samples * for_sample + with_components * model.n_features_in_ * for_feature)


def sample_properties(model: Any, scores: Factor) -> dict[str, np.ndarray]:
    """What the model knows of each of these rows besides its scores on the components."""
    record, rank, found = model._fitted.model, model.n_components_, {}
    if record["center"] == "both":
        # The rows' offsets are the coordinate after the features' offsets.
        found["offset"] = scores["mean"][:, rank + 1]
    if has_fractions(record):
        found["brightness"] = scores["mean"].sum(axis=1)
    if has_sample_scales(model):
        found["noise_scale"] = np.array(scores["noise_scales"])[:, 0]
    return found


def feature_properties(model: Any) -> dict[str, np.ndarray]:
    """What the model knows of each feature besides its weights."""
    found = {"offset": model.feature_offsets_} if model._has_offsets else {}
    if has_feature_scales(model) or getattr(model, "scale", None) == "features":
        found["noise_scale"] = model.noise_.feature_scales
    if is_of_counts(model):
        found["dispersion"] = model.feature_dispersions_
    return found


def is_of_counts(model: Any) -> bool:
    """Whether to judge the fit by its deviance, and to show a component by its markers.

    Most of the variance of counts is noise, and the same abundant features lead every component.
    """
    return bool(model._components_sum_to_one)


def component_shares(model: Any) -> np.ndarray:
    """Each component's share of the variance or, in a model of counts, of the counts."""
    shares = model.explained_variance_ratio_
    # The components divide the variance as they do the counts.
    return shares / (shares.sum() or 1) if is_of_counts(model) else shares


def sample_positions(model: Any, scores: np.ndarray) -> tuple[np.ndarray, str]:
    """Where to draw the samples so that similar ones lie together, and what that quantity is."""
    if not model._components_sum_to_one:
        return scores, "scores"
    # A sample's total count would otherwise move it along every axis.
    totals = scores.sum(axis=1, keepdims=True)
    return scores / np.where(totals > 0, totals, 1), "shares of counts"
