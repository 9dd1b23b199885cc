"""Plots of the samples' scores."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from .._results.features import is_nonnegative, lengths, weights_in_noise_units
from .._sources.views import parts_of
from ._images import image
from ._style import (
    BLUE,
    GREY,
    GROUP_COLORS,
    MANY_POINTS,
    NO_COMPONENTS,
    along,
    component_name,
    heatmap,
    plain,
    require_length,
    say,
    short_names,
    start,
)

_MARKERS = "os^"
_MAX_GROUPS = len(GROUP_COLORS) * len(_MARKERS)
_MOST_BARS = 500  # more samples than this are averaged with their neighbours
# After our own colours come matplotlib's paler ones. The components beyond those share grey.
_STACK_COLORS = [
    *GROUP_COLORS[:6],
    "#f0e442",
    "#332288",
    "#882255",
    "#999933",
    "#000000",
    *(colormaps["tab20"](k) for k in (1, 3, 5, 7, 8, 9, 10, 11, 13)),
]


def _scores_of(model: Any, X: Any, given: Any) -> np.ndarray:
    if given is not None:
        given = np.asarray(given)
        if X is not None or given.shape[1:] != (model.n_components_,):
            raise ValueError(
                f"Give either X, or scores with a column for each of the {model.n_components_} "
                "components."
            )
        return given
    if X is None and not hasattr(model, "scores_"):
        model._training_scores()  # raises the error that says why there are none
    return np.asarray(model.scores_ if X is None else model.transform(X))


def scores(
    model: Any,
    X: Any = None,
    *,
    color: Any = None,
    components: tuple[int, int] = (0, 1),
    sample_names: Sequence[object] | pd.Index | None = None,
    scores: Any = None,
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
    sample_names : sequence, optional
        If given, the samples that lie furthest out are named.
    scores : array-like of shape (n_samples, n_components_), optional
        Scores that `transform` has already given, in place of X.
    ax : matplotlib.axes.Axes, optional
    """
    ax = start(model, ax)
    values = _scores_of(model, X, scores)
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
    if sample_names is not None:
        name_extremes(ax, x, y, sample_names)
    size = float(np.clip(6000 / len(x), 2, 30))
    style: dict[str, Any] = {
        "s": size,
        "linewidths": 0,
        "alpha": 0.85,
        "rasterized": len(x) > MANY_POINTS,
    }
    if color is None:
        ax.scatter(x, y, color=BLUE, **style)
        return ax
    require_length("color", color, len(x), "samples")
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


def name_extremes(ax: Axes, x: np.ndarray, y: np.ndarray, names: Any) -> None:
    """Name the samples that lie furthest out on each side, where the names do not collide."""
    require_length("sample_names", names, len(x), "samples")
    ax.margins(y=0.1)
    heights: list[float] = []
    for values, row in ((v, int(pick(v))) for v in (y, x) for pick in (np.argmax, np.argmin)):
        if abs(values[row] - np.median(values)) < 0.25 * np.ptp(values):
            continue  # it lies in the crowd, where a name would hide others
        if all(abs(y[row] - height) > 0.08 * np.ptp(y) for height in heights):
            heights.append(y[row])
            ax.annotate(
                plain([pd.Index(names)[row]])[0],
                (x[row], y[row]),
                xytext=(0, 4),
                textcoords="offset points",
                ha="right" if x[row] > (x.min() + x.max()) / 2 else "left",
                fontsize="x-small",
                in_layout=False,
            )


def series(
    model: Any,
    index: int = 0,
    X: Any = None,
    *,
    sample_names: Sequence[object] | pd.Index | None = None,
    image_shape: tuple[int, int] | None = None,
    scores: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one component's scores in the samples' order, or as a map if the samples are pixels.

    Parameters
    ----------
    model, X, scores, ax
        As for :func:`scores`.
    index : int
        The row of ``components_``.
    sample_names : sequence, optional
        Dates or rising numbers become the axis. By default, the rows' labels.
    image_shape : (height, width), optional
    """
    ax = start(model, ax)
    if not model.n_components_:
        return say(ax, NO_COMPONENTS)
    title, values = component_name(model, index), _scores_of(model, X, scores)[:, index]
    quantity = "Fraction" if getattr(model, "fractions", False) else "Score"
    ax.set_title(title, loc="left")
    if image_shape is not None:
        image(values, image_shape, cmap="viridis", ax=ax)
        ax.figure.colorbar(ax.images[-1], ax=ax, label=quantity)
        return ax
    if sample_names is None and scores is None:
        sample_names = model._fitted.row_labels if X is None else parts_of(X).row_labels
    x = along(ax, sample_names, len(values), "sample")
    ax.plot(x, values, color=BLUE, linewidth=0.8, rasterized=len(x) > MANY_POINTS)
    ax.set_ylabel(quantity)
    return ax


def _shares_of(model: Any, values: np.ndarray) -> np.ndarray:
    """Each component's part of each sample's fitted total."""
    if not getattr(model, "fractions", False):
        values = values * weights_in_noise_units(model)[0].sum(axis=1)
    totals = values.sum(axis=1, keepdims=True)
    return values / np.where(totals > 0, totals, 1)


def by_group(
    model: Any, groups: Any, X: Any = None, *, scores: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot how strongly each group of samples shows each component.

    That is its mean share under a non-negative model, and otherwise its mean standardised score.

    Parameters
    ----------
    model, X, scores, ax
        As for :func:`scores`.
    groups : array-like of shape (n_samples,)
        A label for each sample.
    """
    ax = start(model, ax)
    if not model.n_components_:
        return say(ax, NO_COMPONENTS)
    values = _scores_of(model, X, scores).astype(np.float64)
    require_length("groups", groups, len(values), "samples")
    if is_nonnegative(model):
        values, quantity = _shares_of(model, values), "Mean share"
    else:
        values = values - values.mean(axis=0)
        values *= np.sqrt(len(values)) / lengths(values.T).T
        quantity = "Mean score, in deviations"
    found = _groups(pd.Series(groups))
    means = np.array([values[members].mean(axis=0) for _, members in found])
    return heatmap(ax, model, means, [name for name, _ in found], quantity)


def shares(
    model: Any,
    X: Any = None,
    *,
    groups: Any = None,
    sort: bool = True,
    scores: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each sample as a bar, divided among the components of a non-negative model.

    Parameters
    ----------
    model, X, scores, ax
        As for :func:`scores`.
    groups : array-like of shape (n_samples,), optional
        A label for each sample. The groups stand side by side.
    sort : bool
        Whether to sort the samples by their main component. False keeps their own order.
    """
    ax = start(model, ax)
    if not is_nonnegative(model):
        raise ValueError("Only non-negative scores are shares. Fit BayesianNMF, or use by_group.")
    if not model.n_components_:
        return say(ax, NO_COMPONENTS)
    parts = _shares_of(model, _scores_of(model, X, scores))
    found: list[tuple[object, np.ndarray]] = [("", np.ones(len(parts), dtype=bool))]
    if groups is not None:
        require_length("groups", groups, len(parts), "samples")
        found = _groups(pd.Series(groups))
    bars, edges, ends = [], [np.zeros(1)], [0]
    for _, members in found:
        own = parts[members]
        if sort:
            own = own[np.lexsort((-own.max(axis=1), own.argmax(axis=1)))]
        firsts = np.arange(0, len(own), -(-len(parts) // _MOST_BARS))
        lasts = np.r_[firsts[1:], len(own)]
        bars.append(np.add.reduceat(own, firsts) / (lasts - firsts)[:, None])
        edges.append(ends[-1] + lasts)
        ends.append(ends[-1] + len(own))
    _stack(ax, np.vstack(bars), np.concatenate(edges), short_names(model))
    if groups is None:
        ax.set_xlabel("Samples, sorted by their main component" if sort else "Sample")
        return ax
    ax.vlines(ends[1:-1], 0, 1, color="white", linewidth=1.5)
    middles, names = [(a + b) / 2 for a, b in pairwise(ends)], plain(name for name, _ in found)
    ax.set_xticks(middles, names, rotation=40, ha="right", rotation_mode="anchor", size="small")
    return ax


def _stack(ax: Axes, bars: np.ndarray, edges: np.ndarray, names: list[str]) -> None:
    colors = _STACK_COLORS[: len(names)]
    if len(names) > len(colors):
        bars = np.c_[bars[:, : len(colors)], bars[:, len(colors) :].sum(axis=1)]
        names, colors = [*names[: len(colors)], "others"], [*colors, GREY]
    tops = np.cumsum(bars, axis=1)
    layers = [
        ax.stairs(tops[:, k], edges, baseline=tops[:, k] - bars[:, k], fill=True, color=color, lw=0)
        for k, color in enumerate(colors)
    ]
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, edges[-1]), ylim=(0, 1), ylabel="Share of the sample")
    ax.legend(
        layers,
        names,
        title="Component",
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize="small",
        handlelength=1,
        ncols=1 + len(names) // 11,
    )
