"""Run this once for each version of the model file, to add its fixtures. See docs/model-file.md.

An argument names another folder for them.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from estimators import outputs, planted, with_missing

from bayesmf import (
    BayesianImputer,
    BayesianNMF,
    CountNMF,
    IncrementalNMF,
    IncrementalRobustMF,
    RobustMF,
)
from bayesmf._storage import model_file

FIXTURES = Path(__file__).parent / "fixtures"


def fitted_models():
    """Yield (name, model, new rows). Between them, the models have every key of the format."""
    plain = with_missing(planted(70)[0])
    spiked = plain + 5 * np.isnan(with_missing(np.ones_like(plain), 0.04, seed=2))
    frame = pd.DataFrame(spiked[:60], [f"row {i}" for i in range(60)], list("abcdefghijkl"))
    yield (
        "robust",
        RobustMF(center="both", scale="features", random_state=0).fit(frame),
        spiked[60:],
    )
    yield "robust-scaled", RobustMF(scale="both", random_state=0).fit(spiked[:60]), spiked[60:]
    both = RobustMF(views=list("aaaaaaabbbbb"), sparse=True, center="features", random_state=0)
    yield "robust-views", both.fit(frame), spiked[60:]
    images = RobustMF(noise="asymmetric_laplace", outlier_grid=(3, 4), random_state=0)
    yield "robust-grid", images.fit(spiked[:60]), spiked[60:]
    guided = BayesianNMF(3, prior_precision=[1, 2, 3], random_state=0)
    yield "nmf", guided.fit(plain[:60].astype(np.float32)), plain[60:]
    known = pd.DataFrame(plain[:1], ["first"], frame.columns).fillna(1)
    options = {"known_components": known, "detection_limits": (None, 2.0), "missingness": "low"}
    yield "robust-known", RobustMF(**options, random_state=0).fit(frame), spiked[60:]
    yield (
        "nmf-fractions",
        BayesianNMF(3, fractions=True, random_state=0).fit(plain[:60]),
        plain[60:],
    )
    counts = np.round(20 * plain.clip(0))
    yield "counts", CountNMF(dispersion=0.05, random_state=0).fit(counts[:60]), counts[60:]
    stream = IncrementalNMF(warm_up=30, random_state=0)
    yield "stream", stream.partial_fit(plain[:40]).partial_fit(plain[40:60]), plain[60:]
    for name, options in (
        ("robust-stream", {"noise": "gaussian_mixture", "scale": "both"}),
        ("video-stream", {"outlier_grid": (3, 4)}),
    ):
        stream = IncrementalRobustMF(warm_up=30, random_state=0, **options)
        yield name, stream.partial_fit(spiked[:40]).partial_fit(spiked[40:60]), spiked[60:]


def fitted_imputer():
    """Return (model, new rows). Its columns are skewed and curved, so each predictor has a part."""
    rng = np.random.default_rng(0)
    X = with_missing(np.exp(np.sin(rng.normal(size=(130, 2)) @ rng.normal(size=(2, 4))) * 2))
    return BayesianImputer(random_state=0).fit(X[:120]), X[120:]


def imputer_outputs(model, X):
    lower, upper = model.predict_interval(X)
    errors = model.held_out_error_
    return {"filled": model.transform(X), "lower": lower, "upper": upper, "errors": errors}


def write_fixtures(folder):
    folder.mkdir(parents=True)  # fails rather than replace the files of a release
    for name, model, X in fitted_models():
        model.save(folder / f"{name}.npz", {"fixture": name}, keep_data=True)
        expected = {"X": X, **outputs(model, X)}
        if hasattr(model, "partial_fit"):
            expected["after_next_batch"] = model.partial_fit(X).reconstruct(X)
        np.savez_compressed(folder / f"{name}.expected.npz", **expected)
    model, X = fitted_imputer()
    model.save(folder / "imputer.npz", keep_data=True)
    np.savez_compressed(folder / "imputer.expected.npz", X=X, **imputer_outputs(model, X))


if __name__ == "__main__":
    write_fixtures(
        Path(sys.argv[1]) if sys.argv[1:] else FIXTURES / f"version-{model_file.VERSION}"
    )
