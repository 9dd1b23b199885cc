"""What the plots share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from .._results.description import component_shares
from ._order import coordinates

# Okabe and Ito's colours, which people with colour blindness can tell apart.
BLUE, ORANGE = "#0072b2", "#d55e00"
GROUP_COLORS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY, INK = "#b8c2cc", "#222222"
NO_COMPONENTS = "The model has no components"
# Times with a gap of this share of their span, as between campaigns, are spaced evenly instead.
_LONGEST_GAP = 0.2
MANY_POINTS = 2000  # more than this are drawn as pixels, to keep a vector file small


def start(model: Any, ax: Axes | None) -> Axes:
    """Check that `model` is fitted, and return the axes to draw on."""
    check_is_fitted(model)
    return axes(ax)


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # picks a backend, so only when it is needed

        _, ax = pyplot.subplots(layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def say(ax: Axes, message: str) -> Axes:
    """Put a sentence in place of a plot that has nothing to show."""
    ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax


def legend_above(ax: Axes, *handles_and_labels: Any, ncols: int = 2) -> None:
    """Put the legend above the axes, where it hides no data."""
    ax.legend(
        *handles_and_labels, frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=ncols
    )


def plain(labels: Iterable[object], limit: int = 24) -> list[str]:
    """Users' labels, shortened, and escaped so that matplotlib does not read them as TeX."""
    texts = ("".join(c if c.isprintable() else " " for c in str(label)) for label in labels)
    short = (text if len(text) <= limit else text[: limit - 1] + "\u2026" for text in texts)
    return [text.replace("$", r"\$") for text in short]


def _is_named(model: Any, index: int) -> bool:
    return index < len(model._fitted.known_names or ())


def component_title(model: Any, index: int) -> str:
    return (
        str(model.component_names_[index]) if _is_named(model, index) else f"Component {index + 1}"
    )


def component_name(model: Any, index: int) -> str:
    """``Component 1 (42.0%)``. People count from 1."""
    if not 0 <= index < model.n_components_:
        raise ValueError(
            f"There is no component at index {index}: "
            f"the model has {model.n_components_}, and indices start at 0."
        )
    title = plain([component_title(model, index)])[0]
    return f"{title} ({percent(component_shares(model)[index])})"


def percent(share: float) -> str:
    """A percentage. A tiny one gets more digits, so that it does not read as 0.0%."""
    return f"{share:.3%}" if 5e-6 < share < 5e-4 else f"{share:.1%}"


def short_names(model: Any) -> list[str]:
    """The components' names where there is little room."""
    return plain(
        (name if _is_named(model, k) else k + 1 for k, name in enumerate(model.component_names_)),
        14,
    )


def require_length(name: str, values: Any, expected: int, things: str) -> None:
    if len(values) != expected:
        raise ValueError(f"{name} has {len(values)} entries, but there are {expected} {things}.")


def along(ax: Axes, labels: Any, count: int, thing: str) -> np.ndarray:
    """Set up the x axis for samples or features in their own order, and return their places."""
    if labels is not None:
        require_length(f"{thing}_names", labels, count, f"{thing}s")
    found = None if labels is None else coordinates(labels)
    ax.margins(x=0.01)
    ax.set_xlabel(thing.capitalize())
    if found is None:
        return np.arange(1, count + 1)
    if found.dtype.kind == "M":
        days = dates.date2num(found)
        if np.abs(np.diff(days)).max(initial=0) > _LONGEST_GAP * np.ptp(days):
            places = np.unique(np.linspace(0, count - 1, 5).round().astype(int))[:-1]
            ax.set_xticks(places + 1, [str(found[i].date()) for i in places], size="small")
            return np.arange(1, count + 1)
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        ax.set_xlabel("")
        return days
    ax.set_xlabel(str(found.name or thing.capitalize()))
    ax.xaxis.set_inverted(found[0] > found[-1])
    return found.to_numpy(np.float64)


def heatmap(
    ax: Axes, model: Any, values: np.ndarray, rows: Iterable[object], quantity: str
) -> Axes:
    """A table of colours, with a column for each component."""
    top, signed = np.abs(values).max() or 1, values.min() < 0
    shown = ax.imshow(
        values,
        cmap="RdBu_r" if signed else "Blues",
        vmin=-top * signed,
        vmax=top,
        aspect="auto",
        interpolation="none",
    )
    names = short_names(model)
    is_crowded = sum(map(len, names)) > 50
    ax.set_xticks(
        range(len(names)),
        names,
        size="x-small" if is_crowded else "small",
        rotation=90 * is_crowded,
    )
    ax.set_yticks(range(len(values)), plain(rows, 30), size="small")
    ax.set_xlabel("Component")
    ax.figure.colorbar(shown, ax=ax, label=quantity, aspect=max(20, len(values)))
    return ax
