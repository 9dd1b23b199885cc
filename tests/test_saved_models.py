"""Models saved by every release still open, and the format is the documented one."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from estimators import NOISE, assert_same, no_stray_warnings, outputs, rms
from saved_models import FIXTURES, fitted_imputer, fitted_models, imputer_outputs

import bayesmf
from bayesmf._storage import model_file

pytestmark = no_stray_warnings
IMPUTERS = sorted(FIXTURES.glob("version-*/imputer.npz"))
SAVED = sorted(
    {*FIXTURES.glob("version-*/*.npz")} - {*FIXTURES.glob("*/*.expected.npz"), *IMPUTERS}
)
CURRENT = [path for path in SAVED if path.parent.name == f"version-{model_file.VERSION}"]
STORED = "components components_std explained_variance_ratio lower_bound"


def keys_of(paths):
    keys = set()
    for path in paths:
        with np.load(path) as file:
            header = json.loads(file["header"].tobytes())
            keys |= {*header, *(name for name in file if not name.startswith("parameters."))}
        keys |= {f"{record}.{key}" for record in ("model", "stream") for key in header[record]}
    return {re.sub(r"\.\d+\.", ".K.", key) for key in keys}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_model_gives_the_outputs_that_it_gave(path):
    with np.load(path.with_suffix(".expected.npz")) as file:
        expected = dict(file)
    X, after_next_batch = expected.pop("X"), expected.pop("after_next_batch", None)
    model = bayesmf.load(path)
    assert model.notes_ == {"fixture": path.stem}
    found = {key: value for key, value in outputs(model, X).items() if key in expected}
    stored = [
        key for key in expected if key in STORED.split() or key.startswith(("training", "noise"))
    ]
    assert_same(*({key: of[key] for key in stored} for of in (found, expected)), 1e-6)

    # New rows are solved by iteration, whose path and stopping point a release may change.
    assert rms(found["low_rank"] - expected["low_rank"]) < 0.1 * NOISE
    # Since format 3 a cell is judged by its leave-one-out error, which moves small probabilities.
    if "outlier_probability" in expected:
        now, then = (of.pop("outlier_probability") for of in (found, expected))
        np.testing.assert_array_equal(now > 0.5, then > 0.5)
        assert np.nanmean(abs(now - then)) < 0.01
    assert_same(found, expected, 0.05)
    if after_next_batch is not None:
        assert rms(model.partial_fit(X).reconstruct(X) - after_next_batch) < 0.1 * NOISE


@pytest.mark.parametrize("path", IMPUTERS, ids=lambda path: path.parent.name)
def test_a_saved_imputer_fills_as_it_did(path):
    with np.load(path.with_suffix(".expected.npz")) as file:
        expected = dict(file)
    X = expected.pop("X")
    assert_same(imputer_outputs(bayesmf.load(path), X), expected, 0.01)


@pytest.mark.skipif("BAYESMF_MORE_MODELS" not in os.environ, reason=".ci/platforms runs this")
@pytest.mark.parametrize("name", [path.name for path in [*CURRENT, IMPUTERS[-1]]])
def test_a_model_that_was_saved_elsewhere_opens(name):
    paths = list(Path(os.environ["BAYESMF_MORE_MODELS"]).glob(f"*/{name}"))
    assert len(paths) > 1
    for path in paths:
        if name == "imputer.npz":
            test_a_saved_imputer_fills_as_it_did(path)
        else:
            test_a_saved_model_gives_the_outputs_that_it_gave(path)


def test_the_keys_change_only_with_the_version(tmp_path):
    for name, model, _ in fitted_models():
        model.save(tmp_path / name, keep_data=True)
    assert keys_of(tmp_path.iterdir()) == keys_of(CURRENT)
    fitted_imputer()[0].save(tmp_path / "imputer", keep_data=True)
    assert keys_of([tmp_path / "imputer"]) == keys_of(IMPUTERS[-1:])


def test_the_manual_names_every_key():
    page = (Path(__file__).parents[1] / "docs" / "model-file.md").read_text(encoding="utf-8")
    keys = {re.sub(r"^(model|stream)\.", "", key) for key in keys_of(CURRENT)}
    keys = {re.sub(r"^(total|of_held|of_latest)\.", "E.", key) for key in keys}
    assert "version" in keys
    assert sorted(key for key in keys if f"`{key}`" not in page) == []
