"""Rows of a matrix, as the pictures that they are."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..io._matrix import ImageLayout
from ._style import axes


def signed_shades(weights: np.ndarray) -> np.ndarray:
    """Weights on a scale from 0 to 1, where zero is mid-grey if any weight is negative."""
    shades = weights / (np.abs(weights).max() or 1)
    return (shades + 1) / 2 if weights.min() < 0 else shades


def image(
    values: Any,
    image_shape: tuple[int, ...],
    *,
    limits: tuple[float, float] | None = None,
    cmap: str = "gray",
    ax: Axes | None = None,
) -> Axes:
    """Draw a sample, its reconstruction, or any other vector of pixels.

    Parameters
    ----------
    values : array-like
    image_shape : tuple
        ``(height, width)``, or ``(height, width, 3)`` for values that hold the red, green and blue
        planes in turn, as :func:`bayesmf.io.read` gives them.
    limits : (black, white), optional
        By default the colours begin at zero. Values of both signs are then red and blue.
    cmap : str
    ax : matplotlib.axes.Axes, optional
    """
    ax, values, shape = axes(ax), np.ravel(values), tuple(image_shape)
    if np.prod(shape) != len(values) or len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise ValueError(
            f"image_shape must be (height, width) or (height, width, 3) with {len(values)} "
            f"values in all, but is {shape}."
        )
    if limits is None:
        top = float(np.nanmax(np.abs(values), initial=0)) or 1.0
        limits, cmap = ((-top, top), "RdBu_r") if (values < 0).any() else ((0, top), cmap)
    low, high = limits[0], limits[1] if limits[1] > limits[0] else limits[0] + 1
    picture = ImageLayout(shape, None, per_row=True).picture(values)
    if len(shape) == 3:
        picture = np.clip((picture - low) / (high - low), 0, 1)
    ax.imshow(picture, cmap=cmap, vmin=low, vmax=high)
    ax.set_axis_off()
    return ax
