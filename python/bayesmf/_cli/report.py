"""``report.html``, for someone who knows the data and not the method. Its text is in templates/."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import plot
from .._diagnostics.stability import STABLE
from .._results.description import NOISE_FAMILIES, component_shares, is_of_counts, known_count
from .._results.features import (
    is_nonnegative,
    is_supported,
    noise_units,
    ranked_features,
    specificity,
)
from .._results.residuals import ResidualSummary, residual_unit
from .._results.unusual import LEVEL, Unusual
from ..plot._components import weight_name, weights_with_ends
from ..plot._fit import draw_noise, draw_outliers
from ..plot._style import component_title, percent
from ..plot._unusual import draw_flagged, draw_outlier_map
from . import figures
from .annotations import feature_descriptions
from .figures import Layout, figure
from .job import Job
from .page import render_page
from .summary import is_r2_misleading, outlier_share

_N_LISTED = 15  # features for each component, by weight and again by specificity
_N_IN_VIEW = 6  # and in each view that it is in
# For that, it explains this share of the view, or moves one feature by so many of its noise scales.
_LEAST_SHARE, _LEAST_EFFECT = 0.01, 0.5


def _features_by_view(model: Any, scores: np.ndarray) -> list[list[tuple[Any, float, np.ndarray]]]:
    """For each component, the views that it is in, each with its share and its top features."""
    found: list[list[Any]] = [[] for _ in range(model.n_components_)]
    if not model._fitted.views:
        return found
    effects = np.abs(model.components_) * scores.std(axis=0)[:, None]
    is_clear = effects > _LEAST_EFFECT * model.noise_.std * model.noise_.feature_scales
    for view, shares in model.explained_variance_by_view_.items():
        for k, top in enumerate(ranked_features(model, _N_IN_VIEW, "weight", view)):
            listed = top if shares.iloc[k] >= _LEAST_SHARE else top[is_clear[k, top]]
            if len(listed):
                found[k].append((view, shares.iloc[k], listed))
    return found


def _components(job: Job, layout: Layout, scores: np.ndarray) -> list[dict[str, Any]]:
    """What the page says of each component."""
    model, specific = job.model, specificity(job.model)
    heaviest, markers = (ranked_features(model, _N_LISTED, by) for by in ("weight", "specificity"))
    shares = component_shares(model)
    by_view = _features_by_view(model, scores)
    return [
        {
            "views": by_view[k],
            "weights": model.components_[k],
            "inclusion": model.inclusion_probability_[k]
            if getattr(model, "sparse", False)
            else None,
            "title": component_title(model, k),
            "share": percent(shares[k]),
            "is_supported": supported,
            "is_known": k < known_count(model),
            "stability": job.stability and job.stability.table.iloc[k].to_dict(),
            "plots": figures.of_component(job, layout, scores, k),
            "heaviest": zip(
                heaviest[k],
                (weights_with_ends(model, k, job.stability) / noise_units(model)).T[heaviest[k]],
                strict=True,
            ),
            "markers": [(j, specific[k, j]) for j in markers[k] if specific[k, j] > 0],
        }
        for k, supported in enumerate(is_supported(model))
    ]


def write_report(
    path: Path,
    job: Job,
    residuals: ResidualSummary,
    unusual: Unusual,
    scores: np.ndarray,
    summary: dict[str, Any],
) -> None:
    model, samples, features = job.model, job.matrix.samples, job.matrix.features
    layout = Layout.of(job, scores)
    plots: dict[str, Any] = {
        "worst_image": figures.of_worst_image(job, layout, residuals.samples),
        "outliers": figure(
            partial(draw_outliers, found=residuals, samples=samples, features=features), (5.2, 4.9)
        ),
        "noise": figure(partial(draw_noise, model=model, found=residuals)),
        "convergence": figure(partial(plot.convergence, model)),
        "outlier_map": figure(
            partial(draw_outlier_map, model=model, found=unusual.diagnostics, labels=samples),
            (4.6, 4.0),
        ),
    }
    if unusual.flagged.size and not (job.matrix._image or layout.feature_image):
        draw = partial(draw_flagged, found=unusual, samples=samples, features=features)
        plots["flagged"] = figure(draw, (9.4, 2 + 0.14 * len(unusual.ranked)))
    if model.n_components_:
        plots["samples"] = figures.of_samples(job, layout, scores)
        plots["variance"] = figure(partial(plot.variance_explained, model), (4.6, 2.8))
        plots["feature_fit"] = figures.of_feature_fit(job, layout, residuals.feature_fit)
    if model.n_components_ and (views := model._fitted.views):
        plots["views"] = figure(partial(plot.views, model), (9.4, 1.3 + 0.35 * len(views.names)))
    if model.n_components_ and job.stability:
        plots["stability"] = figure(partial(plot.stability, job.stability), (4.6, 2.8))
    if model.n_components_ > 1 and not (layout.feature_image or layout.ordered_features):
        plots["markers"] = figures.of_markers(job)
    page = render_page(
        "report.html",
        job=job,
        summary=summary,
        residuals=residuals,
        unusual=unusual,
        level=LEVEL,
        plots=plots,
        descriptions=feature_descriptions(job.matrix, job.options),
        layout=layout,
        components=_components(job, layout, scores),
        weight_name=weight_name(model),
        is_nonnegative=is_nonnegative(model),
        is_r2_misleading=is_r2_misleading(summary),
        is_of_counts=is_of_counts(model),
        stable=STABLE,
        residual_unit=residual_unit(model),
        has_gaps=np.isnan(residuals.probabilities).any(),
        outlier_share=outlier_share(summary),
        noise=NOISE_FAMILIES[model.noise_.family],
    )
    path.write_text(page, encoding="utf-8", errors="replace")
