"""Plots of a fitted model. Each takes matplotlib axes as `ax`, or makes them, and returns them."""

from ._factors import component, scores
from ._fit import convergence, noise, outliers, variance_explained

__all__ = ["component", "convergence", "noise", "outliers", "scores", "variance_explained"]
