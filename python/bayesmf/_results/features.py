"""Which features make up a component, and how well each feature is fitted."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmf._native.records import factor_of
from bayesmf._results.factors import deviations
from bayesmf._results.feature_fit import FeatureFit
from bayesmf._results.residuals import blocks, has_std
from bayesmf._sources.views import is_joined

if TYPE_CHECKING:
    import pandas as pd

Z_95 = 1.96

# A non-negative component that the data do not support is its half normal prior, whose mean holds
# 2 / pi = 0.64 of its second moment. The core drops components by the same limit.
_LEAST_CERTAINTY = 0.72

# Added to the denominator of the specificity, as a share of a typical weight. Without it, a tiny
# weight would count as specific wherever the other components' weights are tinier still.
_NEGLIGIBLE_WEIGHT = 0.1


def is_nonnegative(model: Any) -> bool:
    return bool(model._fitted.model["nonnegative"])


def noise_units(model: Any) -> np.ndarray:
    """Each feature's noise scale, times its typical `std` if the fit was given those."""
    scales = model.noise_.feature_scales.astype(np.float64)
    if not has_std(model):
        return scales
    return scales * model._fitted.model["likelihood.typical_deviations"][0]


def conditional_deviations(model: Any) -> np.ndarray:
    """`components_std_` without the rotations: with the scores and the other components fixed."""
    record = model._fitted.model
    components = factor_of(record, "components")
    return deviations(components, model.n_components_, record["variance_scale"]).T


def weights_in_noise_units(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """The components and their deviations, over each feature's noise unit.

    Where features are in different units, the one with the largest numbers would rank first.
    """
    units = noise_units(model)
    return model.components_ / units, conditional_deviations(model) / units


def lengths(vectors: np.ndarray) -> np.ndarray:
    """Euclidean lengths along the last axis, which is kept. A length of 0 becomes 1."""
    peaks = np.abs(vectors).max(axis=-1, keepdims=True, initial=0)
    scaled = vectors / np.where(peaks > 0, peaks, 1)  # squares of the raw values may overflow
    return np.where(peaks > 0, peaks * np.sqrt((scaled**2).sum(axis=-1, keepdims=True)), 1)


def is_supported(model: Any) -> np.ndarray:
    """For each component, whether the data have moved it away from its prior."""
    weights, spread = weights_in_noise_units(model)
    certainty = (lengths(weights) / lengths(np.hstack([weights, spread])))[:, 0] ** 2
    return weights.any(axis=1) & (certainty > _LEAST_CERTAINTY * is_nonnegative(model))


def relative_weights(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """The weights and their deviations in noise units, over each component's typical weight."""
    weights, spread = weights_in_noise_units(model)
    sizes = np.abs(weights).mean(axis=1, keepdims=True)
    sizes[sizes == 0] = 1
    return weights / sizes, spread / sizes


def specificity(model: Any) -> np.ndarray:
    """How far each feature belongs to each component alone, from 0 to 1.

    With all components at one size, it is the feature's weight over the sum of that and its largest
    weight elsewhere. Each is taken at the unfavourable end of its 95% interval, so that a rare and
    uncertain feature does not rank first by chance.
    """
    weights, spread = relative_weights(model)
    weights = np.abs(weights)
    own = np.maximum(weights - Z_95 * spread, 0)
    others = (weights + Z_95 * spread) * is_supported(model)[:, None]
    second, first = np.sort(np.vstack([others, np.zeros((2, others.shape[1]))]), axis=0)[-2:]
    return own / (own + np.where(others == first, second, first) + _NEGLIGIBLE_WEIGHT)


def ranked_features(model: Any, n: int, by: str, view: Any = None) -> np.ndarray:
    """The positions of the first `n` features, with a row for each component."""
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise ValueError(f"The number of features is {n!r}, but must be an integer of at least 1.")
    if by not in ("weight", "specificity"):
        raise ValueError(f"by is {by!r}, but must be 'weight' or 'specificity'.")
    keys = [-np.abs(weights_in_noise_units(model)[0])]
    if by == "specificity":
        keys.append(-specificity(model))
    if view is None:
        return np.lexsort(keys)[:, :n]
    views = model._fitted.views
    if not views or view not in views.names:
        raise ValueError(f"view is {view!r}, but the model's views are {views and views.names}.")
    own = np.flatnonzero(np.equal(views.of_columns, views.names.index(view)))
    return own[np.lexsort([key[:, own] for key in keys])[:, :n]]


def top_features(model: Any, n: int, by: str, view: Any = None) -> pd.DataFrame:
    import pandas as pd

    chosen, labels = ranked_features(model, n, by, view), model._fitted.column_labels
    if labels is not None and is_joined(labels):
        labels = labels.get_level_values("feature")
    components, places = (index.ravel() for index in np.indices(chosen.shape))
    features = chosen.ravel()
    table = pd.DataFrame(
        {
            "component": components,
            "rank": places + 1,
            "feature": features if labels is None else labels[features].to_flat_index(),
            "weight": model.components_[components, features],
            "std": model.components_std_[components, features],
            "specificity": specificity(model)[components, features],
        }
    )
    if views := model._fitted.views:
        table.insert(2, "view", np.array(views.labels, dtype=object)[features])
    if hasattr(model, "inclusion_probability_"):
        table["inclusion_probability"] = model.inclusion_probability_[components, features]
    return table


def feature_fit(model: Any, X: Any, **side: Any) -> FeatureFit:
    """Compare all of `X` with the model."""
    fit = FeatureFit(model.n_features_in_)
    for block in blocks(model, X, **side):
        fit.add(block)
    return fit
