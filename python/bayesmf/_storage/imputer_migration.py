"""The imputer's part of the migration from format version 2."""

import numpy as np

from bayesmf._native.records import Record

_EXTREMES = ("columns.lowest", "columns.highest", "columns.fence")
PREDICTORS_2 = ("linear", "mixtures", "log_mixtures", "duplicates", "kriging", "smooth_kriging")


def _log_limits(model: Record) -> np.ndarray:
    """Each column's largest logarithm, rounded up so that it gives no value away."""
    sign = model["columns.log_sign"]
    furthest = np.where(sign > 0, model["columns.highest"], -model["columns.lowest"])
    distances = np.where(sign == 0, 1.0, furthest - model["columns.log_origin"])
    return np.ceil(8 * np.log(distances)) / 8


def imputer_to_version_3(model: Record) -> Record:
    """Version 2 had two kinds of kriging, no global predictor, and no blend without its rows."""
    linear, plain, logarithmic, duplicates, rough, smooth = model["weights"].T
    none = np.zeros_like(linear)
    upgraded = {key: value for key, value in model.items() if key not in _EXTREMES} | {
        "weights": np.column_stack([linear, none, plain, logarithmic, duplicates, rough + smooth]),
        "version_2_weights": model["weights"].mean(axis=0, keepdims=True),
        "columns.spread": model["columns.deviation"],
        "columns.log_limit": _log_limits(model),
        "time_odds": 1.0,
        "indicator_power": 0.5,
        "softmax_power": 0.5,
        "periods": np.empty((1, 0)),
        "softmax": np.empty((0, 0)),
        "schema": "{}",
    }
    if not model["donors.values"].size:
        return upgraded
    # The mixtures take over the share of the rows. No held-out cells are left to calibrate that, so
    # errors grow by up to a quarter, which is the most that the benchmarks' tables lose.
    of_rows = duplicates + rough + smooth
    blend = {key: value for key, value in upgraded.items() if key.startswith("calibration.")}
    blend |= {key: upgraded[key] for key in ("time_odds", "indicator_power", "softmax_power")}
    blend["held_out_error"] = model["held_out_error"] * (1 + of_rows / 4)
    blend["calibration.column_factors"] = model["calibration.column_factors"] * (1 + of_rows / 4)
    mixtures = plain + of_rows / 2, logarithmic + of_rows / 2
    blend["weights"] = np.column_stack([linear, none, *mixtures, none, none])
    return upgraded | {f"blend_without_donors.{key}": value for key, value in blend.items()}
