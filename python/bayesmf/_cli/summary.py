"""The main figures of a result: ``summary.json``, and the closing lines."""

from dataclasses import asdict
from typing import Any

import numpy as np

import bayesmf

from .._diagnostics.stability import STABLE
from .._results.residuals import ResidualSummary, has_std, scale_owners
from ..io._matrix import is_sparse
from ..io._wording import counted
from .job import Job
from .prepare import count_missing

NOISE_NAMES = {
    "gaussian": "Gaussian",
    "gaussian_mixture": "Gaussian mixture",
    "alamf": "skewed mixture (ALAMF)",
    "asymmetric_laplace": "asymmetric Laplace mixture",
    "poisson": "Poisson",
    "negative_binomial": "negative binomial",
}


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
    model, features = job.model, residuals.features
    record, (n_samples, n_features) = model._fitted.model, job.matrix.shape
    offsets = ("none", "features", "both").index(record["frozen.center"])
    fitted = n_samples * (model.n_components_ + (offsets > 1))
    if job.is_fit:
        learned = model.n_components_ - record["n_known"]
        fitted += n_features * (learned + (offsets > 0) + len(record["covariate_effects"]))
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


def is_lopsided(summary: dict[str, Any]) -> bool:
    """Whether the share of the total variance says little of a typical feature."""
    typical = summary["median_feature_r2"]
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


def summarize(job: Job, residuals: ResidualSummary, files: list[str]) -> dict[str, Any]:
    model, matrix, noise = job.model, job.matrix, job.model.noise_
    parameters = {
        name: f"array of shape {value.shape}"
        if hasattr(value, "shape") and np.ndim(value)
        else value
        for name, value in model.get_params().items()
    }
    summary = {
        "version": bayesmf.__version__,
        "command": job.arguments.command_line,
        "model": type(model).__name__,
        "n_samples": matrix.shape[0],
        "n_features": matrix.shape[1],
        "n_missing": count_missing(matrix, model.unstored),
        "sparse": is_sparse(matrix),
        "n_components": model.n_components_,
        "component_names": model.component_names_,
        "explained_variance_ratio": model.explained_variance_ratio_,
        "median_feature_r2": _median_r2(residuals),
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
        "preprocessing": asdict(job.preprocessing),
        "parameters": parameters,
        "notes": job.console.notes,
        "warnings": job.console.warnings,
        "files": files,
    }
    return plain_json(summary)


def outlier_share(summary: dict[str, Any]) -> str:
    """``12 of 480 observed values (2.5%)``."""
    count, total = summary["n_outliers"], summary["n_compared"]
    kind = "stored" if summary["sparse"] else "observed"
    return f"{count:,} of {total:,} {kind} values ({100 * count / max(total, 1):.3g}%)"


def closing_lines(job: Job, summary: dict[str, Any]) -> list[str]:
    """Rank, noise, outliers and variance explained."""
    noise, shares = summary["noise"], summary["explained_variance_ratio"]
    how = "found from the data" if summary["parameters"]["n_components"] == "auto" else "as given"
    how = how if job.is_fit else "of the saved model, as are the noise and the variance"
    each = ", ".join(f"{share:.1%}" for share in shares[:5]) + ", ..." * (len(shares) > 5)
    scale = " on the log scale" if summary["preprocessing"]["log"] else ""
    if owners := " and ".join(f"each {owner}'s" for owner in scale_owners(job.model)):
        scale = f" times {owners} own scale{scale}"
    q_lines = []
    if q := summary["q"]:
        scale = f" times each value's std{scale}"
        worst = list(q["rms_scaled_residuals"].items())[:3]
        q_lines = [
            f"Q: {q['value']:,.0f}, which is {q['ratio']:.3g} times its expected value",
            "Largest scaled residuals (RMS): "
            + ", ".join(f"{n} {rms or 0:.3g}" for n, rms in worst),
        ]
    spread = f"standard deviation {noise['std']:.3g}{scale}"
    if any(noise["is_outlier"]):
        bulk = ~np.array(noise["is_outlier"])
        scales, weights = np.array(noise["scales"])[bulk], np.array(noise["weights"])[bulk]
        typical = np.hypot.reduce(scales * np.sqrt(weights / weights.sum()))
        spread += f" (about {typical:.3g} without the outliers)"
    if noise["dispersion"] is not None:
        spread = (
            "variance m"
            + (f" + {noise['dispersion']:.3g} m^2" if noise["dispersion"] else "")
            + " for a count of mean m"
        )
    explained = f"{sum(shares):.1%}" + (f" ({each})" if len(shares) > 1 else "")
    if shares and (median := summary["median_feature_r2"]) is not None:
        explained += f" of the total, {'but' if is_lopsided(summary) else 'and'} "
        explained += f"{max(median, 0):.1%} of the median feature's"
    return [
        f"Rank: {summary['n_components']} ({how})",
        f"Noise: {NOISE_NAMES[noise['family']]}, {spread}",
        *q_lines,
        f"Outliers: {outlier_share(summary)}",
        f"Variance explained: {explained}",
        *_stability_lines(job),
    ]
