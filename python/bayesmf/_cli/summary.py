"""The main figures of a result: ``summary.json``, and the closing lines."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import bayesmf

from .._diagnostics.stability import STABLE
from .._results.description import fitted_count, noise_in_words
from .._results.residuals import ResidualSummary, has_std, scale_owners
from ..io._matrix import is_sparse
from ..io._wording import counted
from .job import Job
from .manifest import SUMMARY, digest_of, files_in, listing_of
from .reading import count_missing

_N_FEATURES_LISTED = 100  # features.csv has them all


def plain_json(value: Any) -> Any:
    """`value` in JSON's types, with null for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _q_figures(job: Job, residuals: ResidualSummary) -> dict[str, Any]:
    """Q is the sum of (residual / std)^2. Each fitted number is expected to take 1 from it."""
    features = residuals.features
    fitted = fitted_count(job.model, job.matrix.shape[0], with_components=job.is_fit)
    expected = max(features.compared.sum() - fitted, 1)
    worst = np.argsort(-np.nan_to_num(features.rms_scaled), kind="stable")[:_N_FEATURES_LISTED]
    return {
        "value": features.q.sum(),
        "expected": expected,
        "ratio": features.q.sum() / expected,
        "rms_scaled_residuals": {
            str(job.matrix.features[j]): features.rms_scaled[j] for j in worst
        },
    }


def _median_r2(residuals: ResidualSummary) -> float | None:
    fit = residuals.feature_fit
    return float(np.median(fit.r2[fit.varies])) if fit.varies.any() else None


def is_r2_misleading(summary: dict[str, Any]) -> bool:
    """Whether the share of the total variance says little of a typical feature."""
    typical = summary["median_feature_r2"] if summary["deviance_explained"] is None else None
    return typical is not None and typical < sum(summary["explained_variance_ratio"]) / 2


def _stability_lines(job: Job) -> list[str]:
    if job.stability is None or job.stability.table.empty:
        return []
    shares = job.stability.table["stability"].to_numpy()
    line = (
        f"Stability: {(shares >= STABLE).sum()} of {counted(len(shares), 'component')} came back "
        f"in at least {STABLE:.0%} of {job.stability.n_resamples} refits"
    )
    others = ", ".join(str(k + 1) for k in np.flatnonzero(shares < STABLE))
    return [f"{line} (not {others})" if others else line]


def common_summary(job: Job, folder: Path) -> dict[str, Any]:
    """What every command's summary has. `folder` must hold the other files by now."""
    parameters = {
        name: f"array of shape {value.shape}" if getattr(value, "ndim", 0) else value
        for name, value in job.model.get_params().items()
    }
    if parameters.get("views") is not None:  # features.csv has each feature's
        parameters["views"] = job.model._fitted.views.names
    return {
        "version": bayesmf.__version__,
        "command": job.arguments.command_line,
        "model": type(job.model).__name__,
        "n_samples": job.matrix.shape[0],
        "n_features": job.matrix.shape[1],
        "preprocessing": asdict(job.preprocessing),
        "parameters": parameters,
        "notes": job.console.notes,
        "warnings": job.console.warnings,
        "files": listing_of(folder),
    }


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    """Write it last. Its digests tell a later run which files the user has changed."""
    summary = {**summary, "sha256": {name: digest_of(folder / name) for name in files_in(folder)}}
    (folder / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def summarize(job: Job, residuals: ResidualSummary, folder: Path) -> dict[str, Any]:
    """The summary of a factorization's result."""
    model, matrix, noise = job.model, job.matrix, job.model.noise_
    deviance = residuals.feature_fit.deviance
    summary = {
        **common_summary(job, folder),
        "n_missing": count_missing(matrix, model.unstored),
        "sparse": is_sparse(matrix),
        "n_components": model.n_components_,
        "component_names": model.component_names_,
        "explained_variance_ratio": model.explained_variance_ratio_,
        "median_feature_r2": _median_r2(residuals),
        "deviance_explained": deviance and deviance.explained,
        "stability": job.stability and job.stability.table["stability"].to_numpy(),
        "noise": {
            "family": noise.family,
            "std": noise.std,
            "dispersion": getattr(model, "dispersion_", None),
            "weights": noise.weights,
            "scales": noise.scales,
            "asymmetries": noise.asymmetries,
            "is_outlier": noise.is_outlier,
            "own_scales": [f"{owner}s" for owner in scale_owners(model)],
        },
        "n_compared": residuals.samples.compared.sum(),
        "n_outliers": residuals.samples.outliers.sum(),
        "outlier_threshold": residuals.threshold,
        "q": _q_figures(job, residuals) if has_std(model) else None,
        "converged": getattr(model, "converged_", None),
        "n_iter": getattr(model, "n_iter_", None),
        "lower_bound": getattr(model, "lower_bound_", None),
    }
    return plain_json(summary)


def outlier_share(summary: dict[str, Any]) -> str:
    """``12 of 480 observed values (2.5%)``."""
    count, total = summary["n_outliers"], summary["n_compared"]
    kind = "stored" if summary["sparse"] else "observed"
    return f"{count:,} of {total:,} {kind} values ({100 * count / max(total, 1):.3g}%)"


def closing_lines(job: Job, summary: dict[str, Any]) -> list[str]:
    """Rank, noise, outliers and variance explained."""
    shares = summary["explained_variance_ratio"]
    how = "found from the data" if summary["parameters"]["n_components"] == "auto" else "as given"
    how = how if job.is_fit else "from the saved model, like the noise and the variance explained"
    each = ", ".join(f"{share:.1%}" for share in shares[:5]) + ", ..." * (len(shares) > 5)
    scale = ", on the log scale" if summary["preprocessing"]["log"] else ""
    q_lines = []
    if q := summary["q"]:
        worst = list(q["rms_scaled_residuals"].items())[:3]
        q_lines = [
            f"Q: {q['value']:,.0f}, which is {q['ratio']:.3g} times its expected value",
            "Largest scaled residuals (RMS): "
            + ", ".join(f"{n} {rms or 0:.3g}" for n, rms in worst),
        ]
    explained = f"{sum(shares):.1%}" + (f" ({each})" if len(shares) > 1 else "")
    if shares and (median := summary["median_feature_r2"]) is not None:
        explained += f" of the total, {'but' if is_r2_misleading(summary) else 'and'} "
        explained += f"{max(median, 0):.1%} of the median feature's"
    explained = f"Variance explained: {explained}"
    if (share := summary["deviance_explained"]) is not None:
        explained = f"Deviance explained: {max(share, 0):.1%}, beyond rows' and columns' totals"
    return [
        f"Rank: {summary['n_components']} ({how})",
        f"Noise: {noise_in_words(job.model)}{scale}",
        *q_lines,
        f"Outliers: {outlier_share(summary)}",
        explained,
        *_stability_lines(job),
    ]
