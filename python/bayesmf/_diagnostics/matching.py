"""Finding a fit's components again in another fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayesmf._results.features import (
    conditional_deviations,
    is_nonnegative,
    lengths,
    noise_units,
    weights_in_noise_units,
)

# Any two positive vectors have a high cosine, so most of each one's mean is taken off first. A
# little is left, or a flat component, such as a baseline, would not even resemble itself.
_MEAN_REMOVED = 0.8
# A component's length includes its deviations, times this. It is below 1 because a weak component's
# noise already lowers its similarity, which would otherwise be counted twice.
_DOUBT = 0.4


@dataclass(frozen=True)
class Match:
    """What another fit has in place of each component, in the first fit's noise units."""

    components: np.ndarray  # each of length 1, or zeros
    similarity: np.ndarray  # of these to the first fit's
    unrotated_similarity: np.ndarray  # of the other fit's components as it gave them


def _shapes(weights: np.ndarray, spread: np.ndarray, nonnegative: bool) -> np.ndarray:
    """Vectors whose inner products are similarities.

    A component that the data do not support equals its prior in every fit, and so would seem
    stable. Counting a non-negative component's deviations in its length makes it match nothing.
    """
    if not nonnegative:
        return weights / lengths(weights)
    centred = weights - _MEAN_REMOVED * weights.mean(axis=1, keepdims=True)
    return centred / lengths(np.hstack([centred, _DOUBT * spread]))


def match(model: Any, scores: np.ndarray, other: Any) -> Match:
    """Pair the components of `other` with the model's. `scores` are the model's, of its rows."""
    nonnegative, scales = is_nonnegative(model), noise_units(model)
    own = _shapes(*weights_in_noise_units(model), nonnegative)
    found = other.components_ / scales
    similarities = own @ _shapes(found, conditional_deviations(other) / scales, nonnegative).T
    similarities = np.maximum(similarities, 0) if nonnegative else np.abs(similarities)
    n_known = int(model._fitted.model["n_known"])
    similarities[:n_known], similarities[:, :n_known] = 0, 0
    similarities[range(n_known), range(n_known)] = 1
    # A high power makes one close pair worth more than two loose ones.
    pairs = linear_sum_assignment(similarities**4, maximize=True)
    if nonnegative:
        found = found[pairs[1]]
        return Match(found / lengths(found), similarities[pairs], similarities[pairs])

    # Signed factors fit equally well in any axes, and those of similar size swap at random. So the
    # other fit is put in the axes in which its scores are nearest to the model's.
    size = lengths(scores.T)
    turn = np.linalg.lstsq(scores / size.T, other.scores_.astype(np.float64), rcond=None)[0]
    turned = turn @ found * own.any(axis=1, keepdims=True)
    turned /= lengths(turned)
    return Match(turned, np.maximum((own * turned).sum(axis=1), 0), similarities[pairs])
