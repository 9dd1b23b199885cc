"""The report's plots, each as the address of an embedded image."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import plot
from .._results.residuals import Margin, blocks
from ..plot._factors import draw_scores
from ..plot._style import plain
from .job import Job

_N_PLOTTED = 8  # components; the rest are only listed


def figure(draw: Callable[..., object], size: tuple[float, float] = (4.6, 3.3)) -> str:
    """Call draw(ax=...), and embed the plot as SVG, whose text the browser sets in any alphabet."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "bayesmf", "axes.titlesize": "medium"}
    image = io.BytesIO()
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # glyphs that only matplotlib's font lacks
        canvas = Figure(figsize=size, layout="constrained")
        ax = canvas.add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax=ax)
        canvas.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _draw_samples(job: Job, scores: np.ndarray, pair: tuple[int, int], ax: Axes) -> None:
    """The scores, with the names of the samples that lie furthest out on each side."""
    draw_scores(ax, job.model, scores, job.colors, pair)
    x = scores[:, pair[0]] if scores.shape[1] > 1 else np.arange(1, len(scores) + 1)
    y = scores[:, pair[1] if scores.shape[1] > 1 else 0]
    ax.margins(y=0.1)
    heights: list[float] = []
    for row in map(int, (y.argmax(), y.argmin(), x.argmax(), x.argmin())):
        if all(abs(y[row] - height) > 0.08 * np.ptp(y) for height in heights):
            heights.append(y[row])
            ax.annotate(
                plain([job.matrix.samples[row]])[0],
                (x[row], y[row]),
                xytext=(0, 4),
                textcoords="offset points",
                ha="right" if x[row] > (x.min() + x.max()) / 2 else "left",
                fontsize="x-small",
                in_layout=False,
            )


def of_samples(job: Job, scores: np.ndarray) -> list[str]:
    rank = job.model.n_components_
    pairs = [(0, 1), (2, 3) if rank > 3 else (1, 2)][: 1 + (rank > 2)]
    return [figure(partial(_draw_samples, job, scores, pair)) for pair in pairs]


def of_components(job: Job) -> list[str]:
    image = job.matrix._image
    shape = image.shape if image and image.per_row else None
    top, names = None if image else 12, job.matrix.features
    draw = partial(plot.component, job.model, top=top, feature_names=names, image_shape=shape)
    size = (2.2, 0.4 + 2 * min(shape[0] / shape[1], 2)) if shape else (4.6, 3.1)
    count = min(job.model.n_components_, 3 * _N_PLOTTED if shape else _N_PLOTTED)
    return [figure(partial(draw, index), size) for index in range(count)]


def of_worst_image(job: Job, samples: Margin) -> list[tuple[str, str]]:
    """The image with the most outliers, beside its reconstruction, each with its title."""
    image = job.matrix._image
    if image is None:
        return []
    row = int(samples.outliers.argmax())
    observed = job.matrix.values[row : row + 1] if image.per_row else job.matrix.values
    X = job.X.iloc[row : row + 1] if isinstance(job.X, pd.DataFrame) else observed
    fitted = np.vstack([block.reconstruction() for block in blocks(job.model, X)])
    pictures = [image.picture(job.preprocessing.undo(values)) for values in (observed, fitted)]
    black, white = (0, image.white) if image.white == 255 else np.nanquantile(pictures[1], [0, 1])

    def draw(title: str, picture: np.ndarray, ax: Axes) -> None:
        shades = np.clip((picture - black) / (white - black or 1), 0, 1)
        ax.imshow(shades, cmap="gray", vmin=0, vmax=1)
        ax.set_title(title, loc="left")
        ax.set_axis_off()

    titles = plain([job.matrix.samples[row] if image.per_row else "Input", "Reconstruction"])
    size = 4.6, 0.4 + min(4.4 * image.shape[0] / image.shape[1], 3.2)
    pairs = zip(titles, pictures, strict=True)
    return [(title, figure(partial(draw, title, picture), size)) for title, picture in pairs]
