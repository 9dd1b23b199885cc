"""``report.html``, for someone who knows the data and not the method. Its text is in templates/."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import plot
from .._results.residuals import ResidualSummary, residual_unit
from ..io._wording import counted
from ..plot._factors import comparable_weights, top_features
from ..plot._fit import draw_noise, draw_outliers
from . import figures
from .figures import figure
from .folder import RESULT_FILES
from .job import Job
from .summary import NOISE_NAMES, outlier_share


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def _descriptions(job: Job) -> np.ndarray | None:
    """What the file says the features are, as a GCT does beside its probes' identifiers."""
    annotations = job.matrix.feature_annotations.items()
    named = (texts for name, texts in annotations if re.search("descr|symbol|name", name.lower()))
    return next((texts for texts in named if len(set(texts)) > 1), None)


def write_report(
    path: Path, job: Job, residuals: ResidualSummary, scores: np.ndarray, summary: dict[str, Any]
) -> None:
    model, samples, features = job.model, job.matrix.samples, job.matrix.features
    plots: dict[str, Any] = {
        "worst_image": figures.of_worst_image(job, residuals.samples),
        "outliers": figure(
            partial(draw_outliers, found=residuals, samples=samples, features=features), (5.2, 4.9)
        ),
        "noise": figure(partial(draw_noise, model=model, found=residuals)),
        "convergence": figure(partial(plot.convergence, model)),
    }
    if model.n_components_:
        plots["samples"] = figures.of_samples(job, scores)
        plots["variance"] = figure(partial(plot.variance_explained, model), (4.6, 2.8))
        plots["components"] = figures.of_components(job)
    environment = Environment(
        loader=PackageLoader("bayesmf._cli"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, thousands="{:,}".format, counted=counted)
    page = environment.get_template("report.html").render(
        job=job,
        summary=summary,
        residuals=residuals,
        plots=plots,
        descriptions=_descriptions(job),
        weights_of=partial(comparable_weights, model),
        top_features=top_features,
        residual_unit=residual_unit(model),
        has_gaps=np.isnan(residuals.outlier_map).any(),
        outlier_share=outlier_share(summary),
        noise_names=NOISE_NAMES,
        result_files=RESULT_FILES,
    )
    path.write_text(page, encoding="utf-8", errors="replace")
