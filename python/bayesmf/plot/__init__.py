"""Plots of a fitted model. Each takes matplotlib axes as `ax`, or makes them, and returns them."""

from ._components import component, markers, views
from ._fit import convergence, feature_r2, noise, outliers, variance_explained
from ._images import image
from ._samples import by_group, scores, series, shares
from ._trust import ranks, stability
from ._unusual import outlier_map

__all__ = [
    "by_group",
    "component",
    "convergence",
    "feature_r2",
    "image",
    "markers",
    "noise",
    "outlier_map",
    "outliers",
    "ranks",
    "scores",
    "series",
    "shares",
    "stability",
    "variance_explained",
    "views",
]
