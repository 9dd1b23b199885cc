"""Plots of the unusual samples."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._results.unusual import LEVEL, Unusual, distance_limits
from .._sources.views import parts_of
from ._samples import name_extremes
from ._style import BLUE, GREY, MANY_POINTS, ORANGE, plain, say, start

_MOST_FEATURES = 40
_DARKEST_Z = 12


def outlier_map(
    model: Any, X: Any, *, level: float = LEVEL, ax: Axes | None = None, **sides: Any
) -> Axes:
    """Plot each sample's residual distance against its score distance, as in ROBPCA.

    Right of the vertical limit, a sample follows the components but goes far along them. Above the
    horizontal one, it does not follow them. The samples that `sample_diagnostics` calls outliers at
    this `level` are orange. `sides` are as for `noise`.
    """
    ax, found = start(model, ax), model.sample_diagnostics(X, level, **sides)
    return draw_outlier_map(ax, model, found, parts_of(X).row_labels, level)


def draw_outlier_map(ax: Axes, model: Any, found: Any, labels: Any, level: float = LEVEL) -> Axes:
    seen = np.asarray(found["n_observed"]) > 0
    if not seen.any():
        return say(ax, "Every value is missing")
    names = "score_distance", "residual_distance", "n_observed", "p_value"
    x, y, n_observed, p = (np.asarray(found[name])[seen] for name in names)
    colors, size = np.where(p < 1 - level, ORANGE, BLUE), np.clip(6000 / len(x), 4, 30)
    ax.scatter(x, y, size, colors, linewidths=0, alpha=0.85, rasterized=len(x) > MANY_POINTS)
    limits = distance_limits(model, float(np.median(n_observed)), level)
    ax.axvline(limits[0], color=GREY, linestyle="--", zorder=0)
    ax.axhline(limits[1], color=GREY, linestyle="--", zorder=0)
    for name, values, limit in zip("xy", (x, y), limits, strict=True):
        if values.max() > 10 * limit > 0:  # a wild sample must not squeeze the rest into a corner
            linear_part = 10 ** np.floor(np.log10(np.clip(np.median(values), 1, max(limit, 1))))
            getattr(ax, f"set_{name}scale")("symlog", linthresh=linear_part)
            getattr(ax, f"{name}axis").set_major_formatter("{x:g}")
    if labels is not None:
        name_extremes(ax, x, y, labels[seen])
    ax.set(xlabel="Score distance (T\u00b2)", ylabel="Residual distance (Q)")
    return ax


def draw_flagged(ax: Axes, found: Unusual, samples: Any, features: Any) -> None:
    """The flagged cells of the most unusual samples, in the features that have most of them."""
    cells = found.flagged
    columns = np.sort(
        np.argsort(-np.bincount(cells["column"], minlength=len(features)))[:_MOST_FEATURES]
    )
    cells = cells[np.isin(cells["column"], columns)]
    z = np.zeros((len(found.ranked), len(columns)))
    rows = (cells["row"][:, None] == found.ranked).argmax(axis=1)
    z[rows, np.searchsorted(columns, cells["column"])] = cells["z"]
    shown = ax.pcolormesh(
        z, cmap="RdBu_r", vmin=-_DARKEST_Z, vmax=_DARKEST_Z, ec="white", lw=0.5, rasterized=True
    )
    ax.set_xticks(np.arange(z.shape[1]) + 0.5, plain(features[columns], 18), rotation=90)
    ax.set_yticks(np.arange(z.shape[0]) + 0.5, plain(samples[found.ranked], 18))
    ax.tick_params(labelsize="x-small")
    ax.invert_yaxis()
    ax.figure.colorbar(shown, ax=ax, label="Error in deviations (z)", extend="both")
