"""The report's plots, each as the address of an embedded image."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from .. import plot
from .._diagnostics.refit import Data
from .._results.description import is_of_counts, sample_positions
from .._results.feature_fit import FeatureFit
from .._results.features import is_nonnegative
from .._results.residuals import Margin, blocks
from ..io._matrix import ImageLayout
from ..plot import _order as order
from ..plot._fit import MOST_R2_BARS, draw_r2
from ..plot._style import plain
from .job import Job

# In inches. A page has room for two of the first side by side, or for one of the second.
_HALF, _WHOLE = 4.6, 9.4
_MOST_MARKERS = 50  # in all, unless there are more components than that


@dataclass(frozen=True)
class Layout:
    """What the features and the samples are, which decides how they are drawn."""

    feature_image: tuple[int, ...] | None  # each sample is an image of this shape
    sample_image: tuple[int, int] | None  # the samples are the pixels of one
    ordered_features: bool
    ordered_samples: bool
    groups: pd.Series | None

    @classmethod
    def of(cls, job: Job, scores: np.ndarray) -> "Layout":
        model, matrix, image = job.model, job.matrix, job.matrix._image
        is_measured = (
            job.colors is not None and job.colors.dtype.kind in "iuf" and job.colors.nunique() > 10
        )
        groups = None if is_measured else job.colors
        if image is not None and not image.per_row:  # its rows and its columns are both in order
            return cls(None, None, True, True, None)
        feature_image = image.shape if image else None
        if image is None and order.is_counter(matrix.features):
            # Judge by the first component only. In a still camera's video, the others are noise.
            feature_image = order.image_shape_of(order.leading_weights(model)[:1])
        sample_image = _cube_shape(job)
        if sample_image is None and feature_image is None and order.is_counter(matrix.samples):
            sample_image = order.image_shape_of(scores[:, :5].T.astype(np.float64))
        return cls(
            feature_image,
            sample_image,
            feature_image is None
            and not model._fitted.views
            and order.features_are_ordered(model, matrix.features),
            sample_image is None and order.samples_are_ordered(scores, matrix.samples, groups),
            groups,
        )


def _cube_shape(job: Job) -> tuple[int, int] | None:
    """The height and the width of the cube that the samples were read from, if they were."""
    y, x = (job.matrix.sample_annotations.get(name) for name in "yx")
    if y is None or x is None or y.dtype.kind != "i" or x.dtype.kind != "i":
        return None
    is_grid = np.array_equal((y - 1) * x[-1] + x - 1, np.arange(y[-1] * x[-1]))
    return (int(y[-1]), int(x[-1])) if is_grid else None


def figure(
    draw: Callable[..., object],
    size: tuple[float, float] = (_HALF, 3.3),
    margins: tuple[float, float, float, float] | None = None,
) -> str:
    """Call draw(ax=...), and embed the plot as SVG, whose text the browser sets in any alphabet.

    `margins` are the left, bottom, right and top ones in inches. Giving them saves time.
    """
    settings = {"svg.fonttype": "none", "svg.hashsalt": "bayesmf", "axes.titlesize": "medium"}
    image = io.BytesIO()
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # glyphs that only matplotlib's font lacks
        canvas = Figure(figsize=size, dpi=72)
        FigureCanvasSVG(canvas)
        if margins:
            left, bottom, right, top = np.divide(margins, size * 2)
            canvas.subplots_adjust(left, bottom, 1 - right, 1 - top)
        ax = canvas.add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax=ax)
        if not margins:  # measure the labels once, where a layout engine would do it three times
            TightLayoutEngine(pad=0.8).execute(canvas)
        canvas.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _untitled(draw: Callable[..., Axes], ax: Axes) -> None:
    """For a plot that stands under a heading of the page."""
    draw(ax=ax).set_title("", loc="left")
    if ax.get_ylabel():  # long numbers would push it off the picture
        ax.ticklabel_format(axis="y", scilimits=(-3, 5))


def _image_height(shape: tuple[int, ...], width: float) -> float:
    return float(np.clip(width * shape[0] / shape[1], 0.8, 2.6))


def of_samples(job: Job, layout: Layout, scores: np.ndarray) -> dict[str, Any]:
    model, rank, groups = job.model, job.model.n_components_, layout.groups
    pairs = [(0, 1), (2, 3) if rank > 3 else (1, 2)][: 1 + (rank > 2)]
    names = None if layout.sample_image else job.matrix.samples
    points, quantity = sample_positions(model, scores)
    scatter = partial(plot.scores, model, scores=points, color=job.colors, sample_names=names)

    def draw_pair(pair: tuple[int, int], ax: Axes) -> None:
        legend = scatter(components=pair, ax=ax).get_legend()
        if legend and pair != pairs[-1]:  # the two plots share one legend
            legend.remove()

    found: dict[str, Any] = {"pairs": [figure(partial(draw_pair, pair)) for pair in pairs]}
    found["quantity"] = quantity
    if is_nonnegative(model) and rank > 1:
        sort = groups is not None or not layout.ordered_samples
        draw = partial(plot.shares, model, scores=scores, groups=groups, sort=sort)
        found["shares"] = figure(draw, (_WHOLE, 3.0 if groups is None else 4.0))
    if groups is not None:
        size = _WHOLE, 1.6 + 0.2 * min(groups.nunique(), 21)
        found["groups"] = figure(partial(plot.by_group, model, groups, scores=scores), size)
    return found


def of_component(job: Job, layout: Layout, scores: np.ndarray, index: int) -> dict[str, str]:
    """A component's weights, and its scores if the samples have an order."""
    names = job.matrix.features
    if views := job.model._fitted.views:  # the view goes last, where a long name is cut short
        pairs = zip(map(str, names), views.labels, strict=True)
        names = pd.Index([f"{name.removeprefix(f'{view}:')} ({view})" for name, view in pairs])
    draw = partial(plot.component, job.model, index, feature_names=names, stability=job.stability)
    has_scores = layout.ordered_samples or layout.sample_image is not None
    if layout.feature_image:
        width = _HALF if has_scores else 2.2
        size, margins = (width, _image_height(layout.feature_image, width)), (0.0, 0.0, 0.0, 0.0)
        draw = partial(draw, image_shape=layout.feature_image)
    elif layout.ordered_features:
        size, margins, draw = (_HALF, 2.4), (0.8, 0.5, 0.15, 0.2), partial(draw, top=None)
        margins = (
            (0.8, 0.7, 0.15, 0.2) if len(set(order.mutation_classes(names) or ())) > 10 else margins
        )
    else:
        longest = min(max(len(str(name)) for name in names), 24)
        size, margins = (_HALF, 2.8), (0.3 + 0.085 * longest, 0.5, 0.25, 0.05)
        has_markers = is_of_counts(job.model) and job.model.n_components_ > 1
        draw = partial(draw, top=12, by="specificity" if has_markers else "weight")
    found = {"weights": figure(partial(_untitled, draw), size, margins)}
    if has_scores:
        draw = partial(
            plot.series,
            job.model,
            index,
            scores=scores,
            sample_names=job.matrix.samples,
            image_shape=layout.sample_image,
        )
        margins = (0.1, 0.1, 0.6, 0.2) if layout.sample_image else (0.8, 0.5, 0.15, 0.2)
        found["scores"] = figure(partial(_untitled, draw), (_HALF, max(size[1], 2.0)), margins)
    return found


def of_markers(job: Job) -> str:
    rank = job.model.n_components_
    each = int(np.clip(_MOST_MARKERS // rank, 1, 5))
    draw = partial(plot.markers, job.model, each, feature_names=job.matrix.features)
    return figure(draw, (_WHOLE, 1.2 + 0.16 * min(each * rank, job.matrix.shape[1])))


def of_feature_fit(job: Job, layout: Layout, fit: FeatureFit) -> str:
    names = job.matrix.features
    has_bars = not (layout.ordered_features or layout.feature_image) and len(names) <= MOST_R2_BARS
    draw = partial(
        draw_r2,
        fit=fit,
        labels=names,
        is_ordered=layout.ordered_features,
        image_shape=layout.feature_image,
    )
    return figure(draw, (_HALF, max(2.8, has_bars * (0.7 + 0.15 * len(names)))))


def of_worst_image(job: Job, layout: Layout, samples: Margin) -> list[tuple[str, str]]:
    """The image with the most outliers, beside its reconstruction, each with its title."""
    image = job.matrix._image
    if image is None and layout.feature_image and isinstance(job.matrix.values, np.ndarray):
        image = ImageLayout(layout.feature_image, None, per_row=True)
    if image is None:
        return []
    row = int(samples.outliers.argmax())
    observed = job.matrix.values[row : row + 1] if image.per_row else job.matrix.values
    X = job.X.iloc[row : row + 1] if isinstance(job.X, pd.DataFrame) else observed
    sides = job.sides
    if image.per_row:
        own = Data.of(job.model, job.model._matrix(job.X), sides)
        sides = own.rows(np.array([row])).keywords if sides else {}
    fitted = np.vstack([block.reconstruction() for block in blocks(job.model, X, **sides)])
    pictures = [job.preprocessing.undo(values) for values in (observed, fitted)]
    limits = (0, 255) if image.white == 255 else tuple(np.nanquantile(pictures[1], [0, 1]))
    titles = plain(
        [f"Sample {job.matrix.samples[row]}" if image.per_row else "Input", "Reconstruction"], 36
    )
    return of_images(dict(zip(titles, pictures, strict=True)), image, limits)


def of_images(
    pictures: dict[str, np.ndarray], image: ImageLayout, limits: Any
) -> list[tuple[str, str]]:
    """A figure of each picture, with its title."""

    def draw(title: str, values: np.ndarray, ax: Axes) -> None:
        planes = np.hsplit(values, image.n_planes)
        plot.image(np.array(planes), image.shape, limits=limits, ax=ax).set_title(title, loc="left")
        ax.set_axis_on()  # for a border, without which a picture may merge with the page
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(True)

    size = _HALF, 0.4 + min(4.4 * image.shape[0] / image.shape[1], 3.2)
    pairs = pictures.items()
    return [(title, figure(partial(draw, title, picture), size)) for title, picture in pairs]
