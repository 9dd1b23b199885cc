"""Plots of the components and the scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._results.residuals import has_feature_scales
from ..io._matrix import ImageLayout
from ._style import BLUE, GROUP_COLORS, NO_COMPONENTS, ORANGE, component_name, plain, say, start

_Z_95 = 1.96
_MARKERS = "os^"
_MAX_GROUPS = len(GROUP_COLORS) * len(_MARKERS)


def _require_length(name: str, values: Any, expected: int, things: str) -> None:
    if len(values) != expected:
        raise ValueError(f"{name} has {len(values)} entries, but there are {expected} {things}.")


def comparable_weights(model: Any, index: int) -> tuple[np.ndarray, np.ndarray, str]:
    """A component's weights, their 95% margins, and their name.

    Where features are in different units, the one with the largest numbers would always lead, so
    each weight is divided by its feature's noise scale.
    """
    scales = model.noise_.feature_scales
    name = "Weight / noise scale" if has_feature_scales(model) else "Weight"
    return model.components_[index] / scales, _Z_95 * model.components_std_[index] / scales, name


def top_features(weights: np.ndarray, count: int) -> np.ndarray:
    """The positions of the weights that are largest in size, the largest first."""
    return np.argsort(-np.abs(weights), kind="stable")[:count]


def component(
    model: Any,
    index: int = 0,
    *,
    top: int | None = 15,
    feature_names: Sequence[object] | pd.Index | None = None,
    image_shape: tuple[int, ...] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one component's weights with their 95% intervals, or as an image.

    Parameters
    ----------
    model : fitted estimator
    index : int
        The row of ``components_``. The title counts from 1.
    top : int or None
        Show this many features, those with the largest weights, as bars. None shows them all in
        their own order as a curve, which suits spectra.
    feature_names : sequence, optional
        By default, the columns that the model was fitted on.
    image_shape : tuple, optional
        Draw an image of ``(height, width)``, or of ``(height, width, 3)`` for features that hold
        the red, green and blue planes in turn, as :func:`bayesmf.io.read` gives them.
    ax : matplotlib.axes.Axes, optional
    """
    ax = start(model, ax)
    if not model.n_components_:
        return say(ax, NO_COMPONENTS)
    ax.set_title(component_name(model, index), loc="left")
    weights, margins, quantity = comparable_weights(model, index)
    positions = np.arange(1, len(weights) + 1)
    if image_shape is not None:
        return _draw_image(ax, model.components_[index], tuple(image_shape))
    if top is None:
        ax.fill_between(
            positions, weights - margins, weights + margins, color=BLUE, alpha=0.25, lw=0
        )
        ax.plot(positions, weights, color=BLUE, linewidth=1)
        ax.set(xlabel="Feature", ylabel=quantity)
        return ax
    names = (
        getattr(model, "feature_names_in_", positions) if feature_names is None else feature_names
    )
    _require_length("feature_names", names, len(weights), "features")
    chosen = top_features(weights, top)
    chosen = chosen[np.argsort(weights[chosen], kind="stable")]
    ax.barh(
        np.arange(len(chosen)),
        weights[chosen],
        xerr=margins[chosen],
        color=np.where(weights[chosen] < 0, BLUE, ORANGE),
        error_kw={"linewidth": 1, "ecolor": "#222222"},
    )
    ax.set_yticks(np.arange(len(chosen)), plain(np.asarray(names, dtype=object)[chosen]))
    ax.axvline(0, color="#222222", linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.margins(y=0.02)
    ax.set_xlabel(quantity)
    return ax


def signed_shades(weights: np.ndarray) -> np.ndarray:
    """Weights on a scale from 0 to 1, where zero is mid-grey if any weight is negative."""
    shades = weights / (np.abs(weights).max() or 1)
    return (shades + 1) / 2 if weights.min() < 0 else shades


def _draw_image(ax: Axes, weights: np.ndarray, shape: tuple[int, ...]) -> Axes:
    if np.prod(shape) != len(weights) or len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise ValueError(
            f"image_shape must be (height, width) or (height, width, 3) with {len(weights)} "
            f"values in all, but is {shape}."
        )
    picture = ImageLayout(shape, None, per_row=True).picture(signed_shades(weights))
    ax.imshow(picture, cmap="RdBu_r" if weights.min() < 0 else "gray", vmin=0, vmax=1)
    ax.set_axis_off()
    return ax


def scores(
    model: Any,
    X: Any = None,
    *,
    color: Any = None,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Plot the samples by their scores on two components.

    With a model of one component, its scores are plotted against the samples' order.

    Parameters
    ----------
    model : fitted estimator
    X : array-like or sparse matrix, optional
        The rows to show. By default the training rows, which `IncrementalNMF` does not keep.
    color : array-like of shape (n_samples,), optional
        A label for each sample. Groups get a legend, and measurements a colour bar.
    components : pair of int
        The rows of ``components_`` for the two axes.
    ax : matplotlib.axes.Axes, optional
    """
    ax = start(model, ax)
    if X is None and not hasattr(model, "scores_"):
        raise ValueError(f"{type(model).__name__} keeps no training rows. Pass the rows as X.")
    values = model.scores_ if X is None else np.asarray(model.transform(X))
    return draw_scores(ax, model, values, color, components)


def draw_scores(
    ax: Axes, model: Any, values: np.ndarray, color: Any, components: tuple[int, int] = (0, 1)
) -> Axes:
    if not model.n_components_:
        return say(ax, NO_COMPONENTS)
    if model.n_components_ == 1:
        ax.set(xlabel="Sample", ylabel=component_name(model, 0))
        x, y = np.arange(1, len(values) + 1), values[:, 0]
    else:
        first, second = components
        ax.set(xlabel=component_name(model, first), ylabel=component_name(model, second))
        x, y = values[:, first], values[:, second]
    ax.locator_params(nbins=6)
    size = float(np.clip(6000 / len(x), 2, 30))
    style: dict[str, Any] = {"s": size, "linewidths": 0, "alpha": 0.85, "rasterized": len(x) > 2000}
    if color is None:
        ax.scatter(x, y, color=BLUE, **style)
        return ax
    _require_length("color", color, len(x), "samples")
    labels = pd.Series(color)
    title = plain([labels.name])[0] if labels.name is not None else None
    if labels.dtype.kind in "iuf" and labels.nunique() > 10:
        points = ax.scatter(x, y, c=labels.astype(float), plotnonfinite=True, **style)
        points.set_cmap(points.get_cmap().with_extremes(bad="grey"))
        ax.figure.colorbar(points, ax=ax, label=title)
        return ax
    groups = _groups(labels)
    handles = [
        ax.scatter(
            x[members],
            y[members],
            color=GROUP_COLORS[k % len(GROUP_COLORS)],
            marker=_MARKERS[k // len(GROUP_COLORS)],
            **style,
        )
        for k, (_, members) in enumerate(groups)
    ]
    ax.legend(
        handles,
        plain((name for name, _ in groups), 18),
        title=title,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize="small",
        handletextpad=0.1,
        markerscale=(30 / size) ** 0.5,
    )
    return ax


def _groups(labels: pd.Series) -> list[tuple[object, np.ndarray]]:
    """Each group's name and members. The rarest are merged when the symbols run out."""
    codes, names = pd.factorize(labels, sort=True, use_na_sentinel=False)
    largest = np.argsort(-np.bincount(codes), kind="stable")
    shown = np.sort(largest if len(names) <= _MAX_GROUPS else largest[: _MAX_GROUPS - 1])
    groups: list[tuple[object, np.ndarray]] = [
        ("(none)" if pd.isna(names[k]) or names[k] == "" else names[k], codes == k) for k in shown
    ]
    if len(shown) < len(names):
        groups.append(("(others)", ~np.isin(codes, shown)))
    return groups
