"""Scores as a brightness times fractions. The core holds their product. Arrays may be lazy."""

from typing import Any

import numpy as np

from bayesmf._native.records import Record


def has_fractions(model: Record) -> bool:
    return "score_prior.brightness.mean" in model


def fractions_of(products: Any) -> Any:
    """Divide each row of scores by its sum. A row of zeros gets equal fractions."""
    products = products + (products.sum(axis=1, keepdims=True) == 0)
    return products / products.sum(axis=1, keepdims=True)


def fraction_deviations(model: Record, products: Any, spread: Any) -> Any:
    """The fractions' deviations, from `spread`: that of each product if the others are fixed.

    Similar components can trade their shares, so `spread` is far too small. The inverse of the
    components' cosine matrix corrects that, and the delta method carries it to the fractions.
    """
    components = model["components.mean"] / model["likelihood.feature_units"].T
    components = components / np.abs(components).max(axis=0, initial=1e-300)
    components /= np.maximum(np.linalg.norm(components, axis=0), 1)
    cosines = components.T @ components
    np.fill_diagonal(cosines, 1 + 1e-10)
    inverse = np.linalg.inv(cosines)
    brightness, fractions = products.sum(axis=1, keepdims=True), fractions_of(products)
    spread = spread / (brightness + (brightness == 0))
    with_sum = spread * (spread @ inverse)
    variances = spread**2 * np.diag(inverse) - 2 * fractions * with_sum
    variances = variances + fractions**2 * with_sum.sum(axis=1, keepdims=True)
    return np.sqrt(np.clip(variances, 0, 0.25))  # no number between 0 and 1 varies more
