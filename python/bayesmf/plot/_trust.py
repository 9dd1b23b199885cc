"""Plots of how far the components can be believed."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .._diagnostics.stability import STABLE
from ._style import BLUE, GREY, INK, NO_COMPONENTS, ORANGE, axes, legend_above, say


def stability(result: Any, *, ax: Axes | None = None) -> Axes:
    """Plot how often each component came back, from a result of :func:`bayesmf.stability`."""
    ax, table = axes(ax), result.table
    if table.empty:
        return say(ax, NO_COMPONENTS)
    numbers, shares = np.arange(1, len(table) + 1), table["stability"].to_numpy()
    ax.bar(numbers, shares, color=np.where(shares >= STABLE, BLUE, GREY))
    (dots,) = ax.plot(numbers, table["similarity"].to_numpy(), ".", color=ORANGE, clip_on=False)
    ax.axhline(STABLE, color=INK, linewidth=0.6, linestyle=":")
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Component", ylabel="Stability", xlim=(0.4, len(table) + 0.6), ylim=(0, 1))
    labels = ["Came back", "Mean similarity"]
    legend_above(ax, [Patch(color=BLUE), dots], labels)
    return ax


def ranks(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot held-out error and stability by rank, from a result of :func:`bayesmf.compare_ranks`."""
    ax = axes(ax)
    errors = ax.errorbar(
        table.index, table["held_out_error"], table["standard_error"], color=BLUE, marker="o"
    )
    ax.set_xlabel("Rank")
    ax.set_ylabel("Held-out error", color=BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    right = ax.twinx()
    (mean,) = right.plot(table.index, table["stability"], color=ORANGE, marker="s")
    (least,) = right.plot(table.index, table["least_stability"], ":.", color=ORANGE)
    right.spines["top"].set_visible(False)
    right.set_ylim(-0.03, 1.03)
    right.set_ylabel("Stability", color=ORANGE)
    labels = ["Error", "Mean stability", "Least"]
    legend_above(ax, [errors, mean, least], labels, ncols=3)
    return ax
