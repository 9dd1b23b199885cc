"""Plots of the components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from .._results.features import (
    Z_95,
    is_supported,
    noise_units,
    ranked_features,
    relative_weights,
    specificity,
)
from .._sources.views import is_joined
from ._images import image, signed_shades
from ._order import mutation_classes
from ._style import (
    BLUE,
    GROUP_COLORS,
    INK,
    MANY_POINTS,
    NO_COMPONENTS,
    ORANGE,
    along,
    axes,
    component_name,
    heatmap,
    plain,
    require_length,
    say,
    start,
)

# The colours that catalogues of mutational signatures give the six substitutions.
_SUBSTITUTION_COLORS = {
    "C>A": "#1ebff0",
    "C>G": "#050708",
    "C>T": "#e62725",
    "T>A": "#cbcacb",
    "T>C": "#a1cf64",
    "T>G": "#edc8c5",
}


def weights_with_ends(model: Any, index: int, stability: Any = None) -> np.ndarray:
    """Three rows: a component's weights, and the lower and the upper ends of their intervals."""
    weights = model.components_[index]
    if stability is not None:
        if stability.components_low.shape != model.components_.shape:
            raise ValueError("stability is of another model. Pass bayesmf.stability(model, X).")
        return np.array(
            [weights, stability.components_low[index], stability.components_high[index]]
        )
    margins = Z_95 * model.components_std_[index]
    least = 0 if model._fitted.model["nonnegative"] else -np.inf
    return np.array([weights, np.maximum(weights - margins, least), weights + margins])


def weight_name(model: Any) -> str:
    """The name of weights that are made comparable across features."""
    return "Weight / noise scale" if np.any(noise_units(model) != 1) else "Weight"


def _names(model: Any, given: Any) -> pd.Index:
    if given is None:
        given = model._fitted.column_labels
        given = [f"{view}:{name}" for view, name in given] if is_joined(given) else given
    names = pd.RangeIndex(1, model.n_features_in_ + 1) if given is None else pd.Index(given)
    require_length("feature_names", names, model.n_features_in_, "features")
    return names


def component(
    model: Any,
    index: int = 0,
    *,
    top: int | None = 15,
    by: str = "weight",
    feature_names: Sequence[object] | pd.Index | None = None,
    image_shape: tuple[int, ...] | None = None,
    stability: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one component's weights with their intervals, or as an image.

    Parameters
    ----------
    model : fitted estimator
    index : int
        The row of ``components_``. The title counts from 1.
    top : int or None
        Show this many features as bars. None shows them all in their own order: as a curve, which
        suits spectra, or as bars if they are mutation channels such as ``A[C>T]G``.
    by : {"weight", "specificity"}
        How the `top` features are chosen, as in `top_features`.
    feature_names : sequence, optional
        By default, the columns that the model was fitted on. Numbers become the axis of a curve.
    image_shape : tuple, optional
        Draw an image of this shape, as :func:`image` does.
    stability : result of :func:`bayesmf.stability`, optional
        Draw its intervals. The default 95% ones, from `components_std_`, allow only for noise.
    ax : matplotlib.axes.Axes, optional
    """
    ax = start(model, ax)
    if not model.n_components_:
        return say(ax, NO_COMPONENTS)
    ax.set_title(component_name(model, index), loc="left")
    if image_shape is not None:
        weights = model.components_[index]
        colours = "RdBu_r" if weights.min() < 0 else "gray"
        return image(signed_shades(weights), image_shape, limits=(0, 1), cmap=colours, ax=ax)
    ends, names = weights_with_ends(model, index, stability), _names(model, feature_names)
    if top is not None:
        chosen = ranked_features(model, top, by)[index]
        ax.set_xlabel(weight_name(model))
        return _draw_top(ax, (ends / noise_units(model))[:, chosen], names[chosen])
    ax.set_ylabel("Weight")
    if classes := mutation_classes(names):
        return _draw_channels(ax, ends, classes)
    x, many = along(ax, names, len(names), "feature"), len(names) > MANY_POINTS
    ax.fill_between(x, ends[1], ends[2], color=BLUE, alpha=0.25, lw=0, rasterized=many)
    ax.plot(x, ends[0], color=BLUE, linewidth=1, rasterized=many)
    return ax


def _draw_top(ax: Axes, ends: np.ndarray, names: pd.Index) -> Axes:
    order, places = np.argsort(ends[0], kind="stable"), np.arange(len(names))
    weights, low, high = ends[:, order]
    ax.barh(
        places,
        weights,
        xerr=np.maximum([weights - low, high - weights], 0),
        color=np.where(weights < 0, BLUE, ORANGE),
        error_kw={"linewidth": 1, "ecolor": INK},
    )
    ax.set_yticks(places, plain(names[order]))
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.margins(y=0.02)
    return ax


def _draw_channels(ax: Axes, ends: np.ndarray, classes: list[str]) -> Axes:
    """Bars in the channels' order, with those of a class together if the file interleaves them."""
    codes, kinds = pd.factorize(np.array(classes))
    order, places = np.argsort(codes, kind="stable"), np.arange(len(codes))
    (weights, low, high), codes = ends[:, order], codes[order]
    colors = [
        _SUBSTITUTION_COLORS.get(kind, GROUP_COLORS[k % len(GROUP_COLORS)])
        for k, kind in enumerate(kinds)
    ]
    # One collection is drawn several times faster than a patch for each bar.
    corners = np.dstack([places[:, None] + [-0.4, -0.4, 0.4, 0.4], np.outer(weights, [0, 1, 1, 0])])
    ax.add_collection(PolyCollection(list(corners), facecolors=[colors[code] for code in codes]))
    ax.vlines(places, low, high, color="#666666", linewidth=0.5)
    middles = [places[codes == k].mean() for k in range(len(kinds))]
    ax.set_xticks(middles, kinds, rotation=90 * (len(kinds) > 10), size="small")
    ax.tick_params(axis="x", length=0)
    ax.set_xlim(-1, len(places))
    if low.min() >= 0:
        ax.set_ylim(bottom=0)
    return ax


def markers(
    model: Any,
    n: int = 3,
    *,
    feature_names: Sequence[object] | pd.Index | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot up to `n` features that most set each component apart, across all components.

    They are those of ``top_features(n, by="specificity")``. The components are scaled to equal
    size, and each feature's weights are shown as shares of its largest.
    """
    ax = start(model, ax)
    supported = is_supported(model)
    if not supported.any():
        return say(ax, NO_COMPONENTS)
    ranked = ranked_features(model, n, "specificity")
    # Each component gets its best marker. Further ones need a clearly larger weight there than
    # in any other component.
    is_marker = (np.take_along_axis(specificity(model), ranked, axis=1) > 0.5) | (
        ranked == ranked[:, :1]
    )
    chosen = pd.unique(ranked[is_marker & supported[:, None]])
    weights = relative_weights(model)[0][:, chosen].T * supported
    peaks = np.abs(weights).max(axis=1, keepdims=True)
    names = _names(model, feature_names)[chosen]
    return heatmap(ax, model, weights / np.where(peaks > 0, peaks, 1), names, "Relative weight")


def views(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot `explained_variance_by_view_`, in percent. Shares below 1% are not written out."""
    check_is_fitted(model)
    if not model._fitted.views:
        raise ValueError(
            "The model has no views. Fit RobustMF with views, or on a mapping of tables."
        )
    ax, shares = axes(ax), 100 * model.explained_variance_by_view_.T
    if not model.n_components_:
        return say(ax, NO_COMPONENTS)
    values = shares.to_numpy()
    for row, column in np.argwhere(values >= 1):
        color = "white" if values[row, column] > 0.6 * values.max() else INK
        text = f"{values[row, column]:.0f}"
        ax.text(column, row, text, ha="center", va="center", color=color, size="small")
    return heatmap(ax, model, values, shares.index, "% of variance")
