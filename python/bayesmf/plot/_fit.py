"""Plots of how well the model fits."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from .._results.description import component_shares, is_of_counts
from .._results.feature_fit import FeatureFit
from .._results.features import feature_fit
from .._results.residuals import ResidualSummary, residual_unit, summarize_residuals
from .._sources.views import parts_of
from ._images import image
from ._order import features_are_ordered
from ._style import (
    BLUE,
    GREY,
    MANY_POINTS,
    NO_COMPONENTS,
    ORANGE,
    along,
    legend_above,
    plain,
    say,
    start,
)

_MAX_TICK_LABELS = 40
MOST_R2_BARS = 60


def convergence(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the lower bound at each iteration. A fit that has converged ends flat."""
    ax = start(model, ax)
    bounds = np.asarray(getattr(model, "lower_bounds_", ()))
    if not bounds.size:
        return say(ax, "The model has no record of its iterations")
    ax.plot(np.arange(1, bounds.size + 1), bounds, color=BLUE, marker="." * (bounds.size < 50))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 12))
    ax.set(xlabel="Iteration", ylabel="Lower bound")
    return ax


def variance_explained(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the share of the variance that each component explains, and the running total.

    For a model of counts, it is each component's share of the counts.
    """
    ax = start(model, ax)
    if not model.n_components_:
        return say(ax, NO_COMPONENTS)
    shares = component_shares(model)
    quantity = "Share of the counts" if is_of_counts(model) else "Variance explained"
    numbers = np.arange(1, len(shares) + 1)
    ax.bar(numbers, shares, color=BLUE, label="Each component")
    ax.plot(numbers, np.cumsum(shares), color=ORANGE, marker=".", label="Running total")
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Component", ylabel=quantity, xlim=(0.4, len(shares) + 0.6))
    legend_above(ax)
    return ax


def feature_r2(
    model: Any,
    X: Any,
    *,
    image_shape: tuple[int, ...] | None = None,
    ax: Axes | None = None,
    **side: Any,
) -> Axes:
    """Plot the share of each feature's variance that the fit explains.

    Ordered features give a curve, a few give bars, and many a histogram. Constant ones are left
    out, and a negative share is drawn as 0. With `image_shape` it is an image. Other keywords are
    the side arrays of `fit`.
    """
    ax, labels = start(model, ax), parts_of(X).column_labels
    fit = feature_fit(model, X, **side)
    return draw_r2(ax, fit, labels, features_are_ordered(model, labels), image_shape)


def draw_r2(
    ax: Axes, fit: FeatureFit, labels: Any, is_ordered: bool, image_shape: tuple[int, ...] | None
) -> Axes:
    if not fit.varies.any():
        return say(ax, "The features do not vary")
    r2, quantity = fit.r2, "Variance explained (R\u00b2)"
    if fit.deviance:
        r2, quantity = fit.deviance.explained_by_feature, "Deviance explained"
    r2 = np.where(fit.varies, np.maximum(r2, 0), np.nan)
    if image_shape is not None:
        planes = r2.reshape(image_shape[2] if len(image_shape) == 3 else 1, -1)
        image(planes.mean(axis=0), image_shape[:2], limits=(0, 1), cmap="viridis", ax=ax)
        ax.figure.colorbar(ax.images[-1], ax=ax, label=quantity)
    elif is_ordered:
        x = along(ax, labels, len(r2), "feature")
        ax.plot(x, r2, color=BLUE, linewidth=1, rasterized=len(x) > MANY_POINTS)
        ax.set(ylabel=quantity, ylim=(0, 1.02))
    elif len(r2) <= MOST_R2_BARS:
        order = np.argsort(r2, kind="stable")[: fit.varies.sum()]
        names = order + 1 if labels is None else labels[order]
        ax.barh(np.arange(len(order)), r2[order], color=BLUE)
        ax.set_yticks(np.arange(len(order)), plain(names), size="small")
        ax.set(xlabel=quantity, xlim=(0, 1), ylim=(-0.6, len(order) - 0.4))
    else:
        ax.stairs(*np.histogram(r2[fit.varies], 40, range=(0, 1)), fill=True, color=BLUE)
        ax.set(xlabel=quantity, ylabel="Number of features", xlim=(0, 1))
    return ax


def noise(model: Any, X: Any, *, log: bool = True, ax: Axes | None = None, **sides: Any) -> Axes:
    """Plot the learned noise density over the histogram of the residuals of `X`.

    Parameters
    ----------
    model : fitted estimator
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Of a sparse matrix, only the stored cells are counted.
    log : bool
        Use a logarithmic density axis, on which the tails can be seen.
    ax : matplotlib.axes.Axes, optional
    **sides
        `std`, `censored` and `covariates`, as for the model's methods.
    """
    return draw_noise(start(model, ax), model, summarize_residuals(model, X, **sides), log)


def draw_noise(ax: Axes, model: Any, found: ResidualSummary, log: bool = True) -> Axes:
    residuals = found.sample
    low, high = (
        np.quantile(residuals, [0.002, 0.998], method="nearest") if residuals.size else (0, 0)
    )
    # A few wild cells must not squeeze the rest into one bar.
    reach = 60 * np.quantile(np.abs(residuals), 0.75) if residuals.size else 0
    low, high = max(low, -reach), min(high, reach)
    if not high - low > 1e-9 * abs(high):
        return say(ax, "The residuals do not vary")
    n_bins = int(np.clip(np.sqrt(residuals.size), 10, 80))
    counts, edges = np.histogram(residuals, n_bins, range=(low, high))
    one_cell = 1 / (residuals.size * (edges[1] - edges[0]))
    ax.stairs(counts * one_cell, edges, fill=True, color=GREY, label="Residuals")
    grid = np.linspace(low, high, 1001)
    density = model.noise_.pdf(grid)
    ax.plot(grid, np.maximum(density, one_cell / 1e3), color=ORANGE, label="Learned noise")
    top = np.clip(density.max(), counts.max() * one_cell, counts.max() * one_cell * 10)
    if log:
        ax.set(yscale="log", ylim=(one_cell / 2, top * 2))
        ax.yaxis.set_major_formatter("{x:g}")  # powers of ten would load the slow TeX parser
        ax.yaxis.set_minor_locator(NullLocator())
    ax.set_xlabel("Observed minus fitted" + residual_unit(model).replace(", ", ",\n"))
    ax.set_ylabel("Density")
    ax.locator_params(axis="x", nbins=6)
    legend_above(ax)
    return ax


def outliers(model: Any, X: Any, *, ax: Axes | None = None, **sides: Any) -> Axes:
    """Plot each value's outlier probability as an image, with missing values in grey.

    A matrix of more than 320 rows or 640 columns is shown as averages over neighbouring cells.
    The labels of a small DataFrame are put on the axes. `sides` are as for `noise`.
    """
    parts = parts_of(X)
    labels = parts.row_labels, parts.column_labels
    return draw_outliers(start(model, ax), summarize_residuals(model, X, **sides), *labels)


def draw_outliers(ax: Axes, found: ResidualSummary, samples: Any, features: Any) -> Axes:
    n_samples, n_features = found.shape
    probabilities = found.probabilities
    is_averaged = probabilities.shape != found.shape
    image = ax.imshow(
        probabilities,
        cmap=colormaps["Reds"].with_extremes(bad=GREY),
        vmin=0,
        vmax=np.nanmax(probabilities, initial=0.05) if is_averaged else 1,
        aspect="auto",
        interpolation="nearest" if max(found.shape) <= 250 else "antialiased",
        extent=(0.5, n_features + 0.5, n_samples + 0.5, 0.5),
    )
    label = "Mean outlier probability" if is_averaged else "Outlier probability"
    ax.figure.colorbar(image, ax=ax, label=label)
    for axis, labels, rotation in ((ax.yaxis, samples, 0), (ax.xaxis, features, 90)):
        if labels is not None and len(labels) <= _MAX_TICK_LABELS:
            ticks = np.arange(1, len(labels) + 1)
            axis.set_ticks(ticks, plain(labels, 18), rotation=rotation, fontsize="x-small")
        else:
            axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    ax.set(xlabel="Feature", ylabel="Sample")
    return ax
