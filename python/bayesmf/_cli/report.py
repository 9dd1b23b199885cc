"""``report.html``, written for someone who knows the data and not the method."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .. import plot
from .._results.residuals import Tally, blocks
from ..io._wording import counted
from ..plot._factors import comparable_weights, draw_scores, top_features
from ..plot._fit import draw_noise, draw_outliers
from ..plot._style import plain
from .folder import RESULT_FILES
from .job import Findings, Job
from .page import Html, document, figure, join, table, tag
from .summary import NOISE_NAMES, outlier_share

_N_PLOTTED = 8  # components; the rest are only listed
_N_LISTED = 10
_NOISE_MEANINGS = {
    "gaussian": "one bell curve, which gives every cell the same trust",
    "gaussian_mixture": "narrow and wide bell curves, so that extreme cells count for little",
    "alamf": "it can lean to one side, and extreme cells count for little",
    "asymmetric_laplace": "a sharp peak with long tails that can differ on the two sides",
}

Summary = dict[str, Any]


def _grid(*parts: Html, small: bool = False) -> Html:
    return tag("div", *parts, class_="grid small" if small else "grid")


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def _overview(job: Job, summary: Summary) -> Html:
    rank, shares = summary["n_components"], summary["explained_variance_ratio"]
    cards = [
        (f"{summary['n_samples']:,} \u00d7 {summary['n_features']:,}", "samples \u00d7 features"),
        (rank, "component" if rank == 1 else "components"),
        (f"{sum(shares):.1%}", "of the variance explained" + " in the fit" * (not job.is_fit)),
        (f"{summary['n_outliers']:,}", "outlying cells"),
        (f"{summary['n_missing']:,}", "missing cells"),
    ]
    text = (
        "The model describes each sample as a mix of a few shared patterns, called components, "
        "plus noise. A component gives each feature a weight. A sample's score says how strongly "
        "it shows that component."
        if rank
        else "No pattern that the samples share stands out from the noise, so the model has no "
        "components."
    )
    if not job.is_fit:
        text += " The components and the noise come from the saved model; the scores are new."
    if (floor := job.preprocessing.floor) is not None:
        text += f" Values below {floor:g} were first raised to {floor:g}."
    if job.preprocessing.log:
        text += " The model was given log(1+x) of each value x."
    return join(
        tag("div", *(tag("div", tag("b", value), name) for value, name in cards), class_="cards"),
        *(tag("p", tag("b", "Warning: "), text, class_="warning") for text in summary["warnings"]),
        tag("p", text),
        tag("ul", *(tag("li", note) for note in summary["notes"])) if summary["notes"] else "",
    )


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


def _samples(job: Job, found: Findings) -> Html:
    pairs = [(0, 1), (2, 3) if job.model.n_components_ > 3 else (1, 2)]
    plots = [
        figure(partial(_draw_samples, job, found.leading_scores, pair), "The samples' scores")
        for pair in pairs[: 1 + (job.model.n_components_ > 2)]
    ]
    text = "Each point is a sample. Samples that lie close together are alike in these components."
    return join(tag("p", text), _grid(*plots))


def _descriptions(job: Job) -> np.ndarray | None:
    """What the file says the features are, as a GCT does beside its probes' identifiers."""
    annotations = job.matrix.feature_annotations.items()
    named = (texts for name, texts in annotations if re.search("descr|symbol|name", name.lower()))
    return next((texts for texts in named if len(set(texts)) > 1), None)


def _top_features(job: Job, index: int) -> Html:
    """A component's largest weights as text, which can be searched and copied."""
    weights, margins, quantity = comparable_weights(job.model, index)
    descriptions = _descriptions(job)
    rows = [
        (
            join(
                job.matrix.features[int(j)],
                "" if descriptions is None else tag("small", descriptions[j]),
            ),
            f"{_number(weights[j])} \u00b1 {_number(float(f'{margins[j]:.2g}'))}",
        )
        for j in top_features(weights, 2 * _N_LISTED)
    ]
    title = tag("summary", f"List the top features of component {index + 1}")
    return tag("details", title, table(["Feature", quantity], rows, 1))


def _components(job: Job) -> Html:
    model, image = job.model, job.matrix._image
    shape = image.shape if image and image.per_row else None

    def draw(index: int, ax: Axes) -> None:
        top = None if image else 12
        names = job.matrix.features
        plot.component(model, index, top=top, feature_names=names, image_shape=shape, ax=ax)

    size = (2.2, 0.4 + 2 * min(shape[0] / shape[1], 2)) if shape else (4.6, 3.1)
    plots = [
        figure(partial(draw, index), f"The weights of component {index + 1}", size)
        for index in range(min(model.n_components_, 3 * _N_PLOTTED if shape else _N_PLOTTED))
    ]
    text = "The components are ordered by the share of the variance that they explain."
    if not getattr(model, "center", None):
        text += " The data were not centred, so the first often reflects the overall level."
        if hasattr(model, "center") and not image:
            text += " Fitting with --center features takes that level out."
    parts = [
        tag("p", text),
        figure(lambda ax: plot.variance_explained(model, ax=ax), "Variance explained", (4.6, 2.8)),
        tag("h3", "Weights" if image else "The features that weigh most"),
    ]
    if image:
        return join(*parts, _grid(*plots, small=bool(shape)))
    text = "The black lines are 95% intervals."
    if model.components_.min() < 0:
        text += " Features on the same side of zero rise together, and opposite ones fall."
    lists = [_top_features(job, index) for index in range(model.n_components_)]
    plotted = [tag("div", *pair) for pair in zip(plots, lists, strict=False)]
    return join(*parts, tag("p", text), _grid(*plotted), *lists[len(plots) :])


def _worst(kind: str, labels: pd.Index, tally: Tally) -> Html:
    rows = [
        (
            labels[i],
            f"{tally.outliers[i]:,} of {tally.compared[i]:,}",
            _number(tally.mean_residual[i]),
        )
        for i in tally.worst(_N_LISTED)
    ]
    heading = tag("h3", f"The {kind.lower()}s that fit worst")
    return tag("div", heading, table([kind, "Outliers", "Mean misfit"], rows, 1))


def _worst_image(job: Job, samples: Tally) -> Html:
    """The image with the most outliers, beside its reconstruction."""
    image = job.matrix._image
    if image is None:
        return join()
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
    return _grid(*(figure(partial(draw, *pair), pair[0], size) for pair in pairs))


def _outliers(job: Job, found: Findings, summary: Summary) -> Html:
    survey, samples, features = found.survey, job.matrix.samples, job.matrix.features
    undo = job.preprocessing.undo
    cells = [
        (
            samples[cell["row"]],
            features[cell["column"]],
            _number(float(undo(cell["observed"]))),
            _number(float(undo(cell["fitted"]))),
            f"{cell['probability']:.0%}",
        )
        for cell in survey.worst_cells[:15]
    ]
    text = (
        "An outlier is a cell that is further from its fitted value than the ordinary noise would "
        "put it. It may be an error, or a real effect that few samples share. "
        f"{outlier_share(summary)} have an outlier probability above {survey.threshold:.0%}. "
        "The misfit is the distance between the observed and the fitted value"
        + " on the log scale" * job.preprocessing.log
        + ", over the feature's noise scale" * (getattr(job.model, "scale", "") == "features")
        + "."
    )
    if np.isnan(survey.outlier_map).any():
        text += f" Grey marks cells that are {'not stored' if summary['sparse'] else 'missing'}."
    draw = partial(draw_outliers, found=survey, samples=samples, features=features)
    return join(
        tag("p", text),
        _worst_image(job, survey.samples),
        figure(draw, "Map of outliers", (5.2, 4.9)),
        tag("h3", "The cells that fit worst"),
        table(["Sample", "Feature", "Observed", "Fitted", "Outlier"], cells, 2),
        _grid(
            _worst("Sample", samples, survey.samples),
            _worst("Feature", features, survey.features),
        ),
    )


def _checks(job: Job, found: Findings, summary: Summary) -> Html:
    model, family = job.model, summary["noise"]["family"]
    noise = (
        f"The noise is modelled as {NOISE_NAMES[family]}: {_NOISE_MEANINGS[family]}. "
        "If the model suits the data, the line follows the grey bars."
    )
    if summary["sparse"] and model.unstored == "zero":
        noise += " Here the bars leave out the zeros, so they lie to the right of the line."
    histogram = figure(partial(draw_noise, model=model, found=found.survey), "Residuals and noise")
    progress = "The model was learned in one pass over the samples."
    if summary["model"] != "IncrementalNMF":
        ending = "settled after" if summary["converged"] else "had not yet settled after"
        progress = (
            f"The fit {ending} {counted(summary['n_iter'], 'iteration')}. The lower bound "
            "measures how well the model accounts for the data, and should end flat."
        )
    bounds = figure(lambda ax: plot.convergence(model, ax=ax), "Convergence")
    return _grid(tag("div", tag("p", noise), histogram), tag("div", tag("p", progress), bounds))


def _provenance(summary: Summary) -> Html:
    settings = table(["Setting", "Value"], summary["parameters"].items(), 2)
    return join(
        table(["File", "Holds"], ((name, RESULT_FILES[name]) for name in summary["files"]), 2),
        tag("p", f"Made by bayesmf {summary['version']} with the command:"),
        tag("pre", summary["command"]),
        tag("details", tag("summary", f"All settings of {summary['model']}"), settings),
    )


def write_report(path: Path, job: Job, found: Findings, summary: Summary) -> None:
    sections = {}
    if job.model.n_components_:
        sections = {"Samples": _samples(job, found), "Components": _components(job)}
    sections |= {
        "Outliers": _outliers(job, found, summary),
        "Checks": _checks(job, found, summary),
        "Files": _provenance(summary),
    }
    title = f"Patterns in {job.arguments.file.resolve().name}"
    page = document(
        title,
        tag("h1", title),
        tag("nav", *(tag("a", name, href=f"#{name.lower()}") for name in sections)),
        _overview(job, summary),
        *(join(tag("h2", name, id=name.lower()), body) for name, body in sections.items()),
    )
    path.write_text(page, encoding="utf-8", errors="replace")
