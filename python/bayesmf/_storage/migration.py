"""From the records of any earlier release to this one's, for model files and pickles alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesmf._native.records import Record
from bayesmf._storage.imputer_migration import imputer_to_version_3

# The parameters that each estimator has gained since it was first released, with the values under
# which it behaves as it did without them. These need not be today's defaults.
_NO_KNOWLEDGE = {"known_components": None, "detection_limits": None, "missingness": "random"}
LATER_PARAMETERS: dict[str, dict[str, Any]] = {
    "RobustMF": {**_NO_KNOWLEDGE, "screen": False, "trim": 0.0, "views": None, "sparse": False},
    "BayesianNMF": {**_NO_KNOWLEDGE, "fractions": False, "screen": False},
    "CountNMF": {"screen": False},
    "IncrementalNMF": {"noise": "gaussian", "scale": "global", "screen": False},
    "BayesianImputer": {"categorical": None, "time_series": False, "period": "auto"},
}

_EMPTY_BEFORE_2 = (
    "covariate_effect_deviations",
    "covariate_effects",
    "frozen.detection_limits.high",
    "frozen.detection_limits.low",
    "frozen.deviation_units",
    "frozen.missing_curve.thresholds",
    "frozen.missing_curve.widths",
    "frozen.mixing_axes",
    "frozen.mixing_variances",
    "frozen.typical_deviations",
)
_ZERO_BEFORE_2 = (
    "data.censored_columns",
    "data.disconnected",
    "data.n_censored",
    "frozen.missing_curve.random_share",
    "n_known",
)
_EMPTY_BEFORE_3 = (
    "components.groups",
    "explained_variance_by_view",
    "inclusion_probability",
    "likelihood.tie_slack",
    "marginals.means",
    "marginals.variances",
    "rotation_variances",
    "row_quantiles",
    "scores.groups",
)
_PARTS_SINCE_3 = {
    "nonnegative": "nonnegative",
    "center": "center",
    "mixing_": "mixing.",
    "prior_": "score_prior.",
    "score_units": "score_prior.units",
    "brightness": "score_prior.brightness",
    "": "likelihood.",
}


def _to_version_2(estimator: str, model: Record, stream: Record) -> tuple[Record, Record]:
    """Version 1 had no scales for rows, and stored working terms that follow from the noise."""
    derived = ("noise_terms", "bulk_variance", "first_corner", "feature_weights")
    kept = {key: model[key] for key in model if key.removeprefix("frozen.") not in derived}
    if model["frozen.feature_weights"].size:
        kept["frozen.feature_units"] = (
            model["frozen.feature_units"] / model["frozen.feature_weights"]
        )
    empty = np.empty((0, 0))
    added = {
        "scores.noise_scales": empty,
        "components.noise_scales": empty,
        "noise.sample_scales": np.ones((1, len(model["scores.mean"]))),
        "frozen.feature_floors": empty,
        "frozen.prior_axes": empty,
        **dict.fromkeys(_EMPTY_BEFORE_2, empty),
        **dict.fromkeys(_ZERO_BEFORE_2, 0.0),
    }
    return kept | added, stream and stream | {"components.noise_scales": empty, "converged": 1.0}


def _name_in_parts(key: str) -> str:
    for old, new in _PARTS_SINCE_3.items():
        key = key.replace(f"frozen.{old}", new)
    return key


def _stream_to_version_3(old: Record) -> Record:
    """Version 2 had non-negative factors, Gaussian noise, one unit, and always its kept rows."""
    ones = np.ones((1, len(old["components.mean"])))
    empty = "components.groups origins floors slack recent frames row_quantiles error_quantiles"
    gone = ["unit", "sample.pairs"]
    # A sample of the rows was as long as the warm-up had been. After that, fewer rows are held now.
    warm_rows = float(np.sum(old["sample.pairs"][:, 0] == -1))
    if warm_rows < old["rows_seen"]:
        gone += [key for key in old if key.startswith("of_held.")]
        old = {**old, "held.pairs": np.empty((0, 2)), "suspects": 0.0, "suspects_needed": 1.0}
    cells = {key: ones * old[key] / ones.size for key in ("total.cells", "of_held.cells")}
    return {
        **{key: value for key, value in {**old, **cells}.items() if key not in gone},
        **dict.fromkeys(empty.split(), np.empty((0, 0))),
        **dict.fromkeys(("screens", "column_scales", "watchful"), 0.0),
        **dict.fromkeys(("nonnegative", "usual_error"), 1.0),
        "warm_rows": warm_rows,
        "units": ones * old["unit"],
        "score_unit": float(np.sqrt(old["unit"])),
    }


def _to_version_3(estimator: str, model: Record, stream: Record) -> tuple[Record, Record]:
    """Version 2 had the model's parts under one name, with placeholders in a model of counts."""
    if estimator == "BayesianImputer":
        own = {key: value for key, value in model.items() if not key.startswith("linear.")}
        linear = {key.removeprefix("linear."): model[key] for key in model if key not in own}
        linear = linear and _to_version_3("RobustMF", linear, {})[0]
        return imputer_to_version_3(own) | {f"linear.{key}": linear[key] for key in linear}, stream
    model = {_name_in_parts(key): value for key, value in model.items()}
    model |= dict.fromkeys(_EMPTY_BEFORE_3, np.empty((0, 0))) | {"screens": 0.0}
    if estimator == "CountNMF":
        placeholders = ("likelihood.", "score_prior.")
        model = {key: value for key, value in model.items() if not key.startswith(placeholders)}
        ones = np.ones_like(model["counts.shares"])  # all columns had the same dispersion
        model["counts.dispersions"] = ones * model["counts.dispersion"]
        model["counts.weight_dispersions"] = ones * model.pop("counts.weight_dispersion")
    return model, stream and _stream_to_version_3(stream)


# Step k takes the `model` and `stream` records of version k + 1, and returns those of the next.
# `stream` is empty unless the estimator is one. A step does not change what it is given.
_STEPS: list[Callable[[str, Record, Record], tuple[Record, Record]]] = [
    _to_version_2,
    _to_version_3,
]

VERSION = len(_STEPS) + 1


def unmarked_version(estimator: str) -> int:
    """Return the format version of a pickle that does not state one."""
    return 2 if estimator == "BayesianImputer" else 1


def with_later_parameters(estimator: str, saved: dict[str, Any]) -> dict[str, Any]:
    """Add the parameters that did not exist when these were saved."""
    return LATER_PARAMETERS.get(estimator, {}) | saved


def upgraded(version: int, estimator: str, model: Record, stream: Record) -> tuple[Record, Record]:
    """Return the records of this format version as they are in the present one."""
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"The model has format version {version}, and this release reads 1 to {VERSION}. "
            "Upgrade bayesmf to open it."
        )
    for step in _STEPS[version - 1 :]:
        model, stream = step(estimator, model, stream)
    return model, stream
