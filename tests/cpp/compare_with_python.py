"""C++ programs and Python get the same fits, and open each other's model files.

.ci/cpp runs this with pytest. $BAYESMF_PROGRAMS lists the folders of `exchange` and the examples.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from estimators import make, planted, planted_counts, with_missing
from saved_models import FIXTURES, fitted_imputer, fitted_models
from sklearn.base import clone

import bayesmf
from bayesmf.datasets import make_nonnegative

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BATCHES = np.tile(np.eye(2), (30, 1))
SAVES = {"with-data": (True, True), "default": (False, True), "without-scores": (True, False)}


def run(program, *arguments, status=0):
    found = shutil.which(program, path=os.environ["BAYESMF_PROGRAMS"])
    finished = subprocess.run([found, *map(str, arguments)], capture_output=True, text=True)
    assert finished.returncode == status, finished.stderr
    return finished.stderr if status else finished.stdout


def assert_close(found, expected, tolerance=1e-8):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.nanmax(abs(expected)))


def answers(model, X, **sides):
    filled = model.impute(X, **sides) if hasattr(model, "impute") else model.transform(X)
    return np.vstack([filled, *model.predict_interval(X, **sides)])


def contents(path):
    """All that a file holds. A key of the header that is null may as well be absent."""
    with np.load(path) as file:
        arrays = {name: file[name] for name in file}
    header = json.loads(arrays.pop("header").tobytes())
    header["model"]["schema"] = json.loads(header["model"].get("schema", "null"))
    return header, {name: (array.shape, array.round(12)) for name, array in arrays.items()}


@cache
def python_models():
    """(model, new rows, covariates) of every estimator, with every key that a file can have."""
    models = {name: (model, X, None) for name, model, X in fitted_models()}
    models["imputer"] = (*fitted_imputer(), None)
    X, covariates = planted(60)[0], np.random.default_rng(0).normal(size=(60, 2))
    models["covariates"] = make("robust-gaussian").fit(X, covariates=covariates), X, covariates
    priors = {
        "prior_mean": np.ones((3, 12)),
        "score_prior_mean": np.asfortranarray(X[:, :3].clip(0)),
    }
    models["priors"] = make("nmf-map", n_components=3, **priors).fit(X), X, None
    return models


def assert_saved_alike(model, folder):
    for name, (keep_data, keep_scores) in SAVES.items():
        model.save(folder / "own.npz", keep_data=keep_data, keep_scores=keep_scores)
        np.testing.assert_equal(contents(folder / f"{name}.npz"), contents(folder / "own.npz"))


@pytest.mark.parametrize("name", python_models())
def test_cpp_answers_with_a_model_of_python_and_saves_it_as_python_does(name, tmp_path):
    model, X, covariates = python_models()[name]
    model.save(tmp_path / "model.npz", {"note": ["µ", 1, 0.1]}, keep_data=True)
    model, sides = bayesmf.load(tmp_path / "model.npz"), {}
    np.savetxt(tmp_path / "X.txt", X)
    if covariates is not None:
        np.savetxt(tmp_path / "covariates.txt", sides.setdefault("covariates", covariates))
    run("exchange", "use", tmp_path)
    assert_close(np.loadtxt(tmp_path / "answers.txt"), answers(model, X, **sides), 1e-6)
    assert_saved_alike(model, tmp_path)
    if hasattr(model, "partial_fit"):
        continued = bayesmf.load(tmp_path / "continued.npz")
        assert_close(answers(continued, X), answers(model.partial_fit(X), X))


def test_text_that_one_row_has_stays_out_of_an_imputers_file(tmp_path):
    X = with_missing(planted(60, 4)[0])
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(kind=["x", "y"] * 29 + ["x", "Ada"])
    model = make("imputer").fit(frame)
    model.save(tmp_path / "model.npz", keep_data=True)
    np.savetxt(tmp_path / "X.txt", np.column_stack([X, np.zeros(60)]))
    run("exchange", "use", tmp_path)
    assert_saved_alike(model, tmp_path)
    assert b"Ada" in (tmp_path / "with-data.npz").read_bytes()
    assert b"Ada" not in (tmp_path / "default.npz").read_bytes()


@pytest.fixture(scope="module")
def cpp_fits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits")
    np.savetxt(folder / "X.txt", with_missing(planted_counts(60, 12)[0], 0.05))
    np.savetxt(folder / "covariates.txt", BATCHES)
    run("exchange", "fit", folder)
    return folder


@pytest.mark.parametrize("name", ["robust", "nmf", "counts", "stream", "video", "imputer"])
def test_python_answers_with_a_model_of_cpp_and_can_fit_it_again(name, cpp_fits):
    model, X = bayesmf.load(cpp_fits / f"{name}.npz"), np.loadtxt(cpp_fits / "X.txt")
    sides = {"covariates": BATCHES} if name in ("robust", "counts") else {}
    expected = np.loadtxt(cpp_fits / f"{name}.txt")
    assert_close(answers(model, X, **sides), expected)
    if name == "robust":
        assert model.feature_names_in_[1] == "µ1"
        assert model.explained_variance_by_view_.shape[1] == 2
    if name == "counts":  # whose covariates Python would code in its own way
        assert (model.dispersion, model.known_components.shape) == (0.05, (1, 12))
    else:
        again = getattr(clone(model), "partial_fit" if name in ("stream", "video") else "fit")
        assert_close(answers(again(X, **sides), X, **sides), expected)


def test_cpp_opens_a_file_that_was_packed_again_and_refuses_an_old_one(tmp_path):
    np.savetxt(tmp_path / "X.txt", planted()[0])
    current = FIXTURES / f"version-{bayesmf._storage.model_file.VERSION}" / "robust.npz"
    with zipfile.ZipFile(current) as old, zipfile.ZipFile(tmp_path / "packed.npz", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name), zipfile.ZIP_DEFLATED)
    rows = tmp_path / "X.txt"
    assert run("score", tmp_path / "packed.npz", rows) == run("score", current, rows)
    assert "Convert it in Python" in run("score", FIXTURES / "version-2/robust.npz", rows, status=1)
    assert "not a bayesmf model" in run(
        "score", FIXTURES / "releases/0.2.0/fit.checkpoint", rows, status=1
    )


def test_the_example_scores_rows_under_a_model_of_python(tmp_path):
    script = Path(__file__).parents[2] / "cpp" / "example" / "train.py"
    subprocess.run([sys.executable, script, tmp_path], check=True)
    found = np.loadtxt(run("score", tmp_path / "model.npz", tmp_path / "rows.txt").splitlines())
    model, X = bayesmf.load(tmp_path / "model.npz"), np.loadtxt(tmp_path / "rows.txt")
    assert_close(found[:, 1:], model.transform(X), 1e-5)
    assert_close(found[:, 0], model.sample_diagnostics(X).p_value, 1e-5)
    assert found[-1, 0] < 1e-3 < found[:-1, 0].min()


def test_the_example_gets_the_fits_of_python(tmp_path):
    X = make_nonnegative(250, 20, 3, spikes=0.01, missing=0.1, random_state=0).X
    np.savetxt(tmp_path / "X.txt", X)
    run("factorize", tmp_path / "X.txt", tmp_path, 7)
    stream = bayesmf.IncrementalNMF(random_state=7)
    for first in range(0, len(X), 100):
        stream.partial_fit(X[first : first + 100])
    for name, expected in {
        "robust": make("robust", random_state=7).fit(X).reconstruct(),
        "nmf": make("nmf-gaussian_mixture", random_state=7).fit(X).reconstruct(),
        "stream": stream.reconstruct(X),
    }.items():
        assert_close(np.loadtxt(tmp_path / f"{name}.txt"), expected)
