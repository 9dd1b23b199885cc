"""``bayesmf apply``: features are matched by label, and the fit's preprocessing is repeated."""

import numpy as np
import pytest
from command_line import planted, run, summary, table
from numpy.testing import assert_allclose
from scipy import sparse

import bayesmf
from bayesmf._cli.matching import _select

DATA, TRUTH = planted()
RAW = np.expm1(DATA)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    RAW.assign(batch=1).to_csv(folder / "data.csv", na_rep="?")
    flags = ["--log", "--floor", 0.5, "--drop", "batch", "--na-values", "?", "--center", "both"]
    assert run("fit", folder / "data.csv", "-o", folder, *flags) == 0
    return folder


def apply(fitted, folder, frame, *flags):
    frame.to_csv(folder / "new.csv", sep=";", decimal=",", na_rep="?")
    return run("apply", fitted / "model.npz", folder / "new.csv", "-o", folder / "out", *flags)


def test_reordered_and_extra_columns(fitted, tmp_path):
    assert apply(fitted, tmp_path, RAW.iloc[:9, ::-1].assign(other=2.5)) == 0
    model = bayesmf.load(fitted / "model.npz")
    prepared = np.log1p(RAW.iloc[:9].clip(lower=0.5))
    scores = table(tmp_path / "out" / "scores.csv")
    assert list(scores.index) == list(RAW.index[:9])
    assert_allclose(scores, model.transform(prepared), atol=1e-6)
    expected = np.expm1(model.reconstruct(prepared))
    assert_allclose(table(tmp_path / "out" / "reconstruction.csv"), expected, rtol=1e-6)
    assert "'other'" in summary(tmp_path / "out")["notes"][0]


def test_absent_features_are_named_or_filled(fitted, tmp_path, capsys):
    renamed = RAW.rename(columns={"g4": "G4"})
    assert apply(fitted, tmp_path, renamed) == 2
    assert "features 'g4', and has the unknown 'G4'" in capsys.readouterr().err
    assert apply(fitted, tmp_path, renamed, "--allow-absent") == 0
    filled = np.log1p(table(tmp_path / "out" / "reconstruction.csv")["g4"])
    assert np.median(np.abs(filled - TRUTH["g4"])) < 0.1


def test_file_the_other_way_round(fitted, tmp_path, capsys):
    assert apply(fitted, tmp_path, RAW.T) == 2
    assert "--transpose" in capsys.readouterr().err
    assert apply(fitted, tmp_path, RAW.T, "--transpose") == 0


def test_repeated_labels_are_not_guessed(fitted, tmp_path, capsys):
    assert apply(fitted, tmp_path, RAW[[*RAW.columns, "g1"]]) == 2
    assert "'g1' are repeated" in capsys.readouterr().err


def test_model_saved_from_python(tmp_path, capsys):
    model = bayesmf.BayesianNMF(2, random_state=0).fit(DATA.to_numpy())
    model.save(tmp_path / "model.npz")
    assert apply(tmp_path, tmp_path, DATA.iloc[:, 1:], "--na-values", "?") == 2
    assert "has 12 features" in capsys.readouterr().err
    assert apply(tmp_path, tmp_path, DATA, "--na-values", "?") == 0
    assert_allclose(table(tmp_path / "out" / "scores.csv"), model.transform(DATA.to_numpy()), 1e-6)


def test_arguments_in_the_wrong_order(fitted, tmp_path, capsys):
    assert run("apply", fitted / "data.csv", fitted / "model.npz", "-o", tmp_path) == 2
    assert "data.csv" in capsys.readouterr().err


@pytest.mark.parametrize(("unstored", "absent"), [("zero", np.nan), ("missing", 0)])
def test_absent_columns_of_a_sparse_matrix_are_missing(unstored, absent):
    selected = _select(sparse.csr_array([[1.0, 2], [0, 3]]), np.array([1, -1, 0]), unstored)
    assert_allclose(selected.toarray(), [[2, absent, 1], [3, absent, 0]])
