"""What the plots share."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

# Okabe and Ito's colours, which people with colour blindness can tell apart.
BLUE, ORANGE = "#0072b2", "#d55e00"
GROUP_COLORS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#b8c2cc"
NO_COMPONENTS = "The model has no components"


def start(model: Any, ax: Axes | None) -> Axes:
    """Check that `model` is fitted, and return the axes to draw on."""
    check_is_fitted(model)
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


def plain(labels: Iterable[object], limit: int = 24) -> list[str]:
    """Users' labels, shortened, and escaped so that matplotlib does not read them as TeX."""
    texts = ("".join(c if c.isprintable() else " " for c in str(label)) for label in labels)
    short = (text if len(text) <= limit else text[: limit - 1] + "\u2026" for text in texts)
    return [text.replace("$", r"\$") for text in short]


def component_name(model: Any, index: int) -> str:
    """``Component 1 (42.0%)``. People count from 1."""
    if not 0 <= index < model.n_components_:
        raise ValueError(
            f"There is no component at index {index}: "
            f"the model has {model.n_components_}, and indices start at 0."
        )
    return f"Component {index + 1} ({model.explained_variance_ratio_[index]:.1%})"
