"""Wrong cells and unusual samples in the commands' flags, tables and report."""

import numpy as np
import pandas as pd
import pytest
from command_line import SPIKE, planted, run, summary, table
from matrices import NOISE, signal
from numpy.testing import assert_allclose
from scipy import sparse, stats

import bayesmf

DATA = planted()[0]
DIAGNOSTICS = ["score_distance", "residual_distance", "p_value", "is_outlier"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("flags", "is_screened"),
    [
        ([], True),
        (["--model", "nmf"], True),
        (["--noise", "gaussian"], False),
        (["--noise", "gaussian", "--screen", "on"], True),
        (["--screen", "off"], False),
    ],
)
def test_the_screen_is_as_the_flags_say(flags, is_screened):
    assert run("fit", "data.csv", "-o", "out", *flags) == 0
    assert bayesmf.load("out/model.npz")._fitted.model["screens"] == is_screened


def test_trim_and_sample_scales_reach_the_model(folder, capsys):
    assert run("fit", "data.csv", "-o", "out", "--trim", 0.2, "--scale", "samples") == 0
    assert summary(folder / "out")["parameters"]["trim"] == 0.2
    assert summary(folder / "out")["noise"]["own_scales"] == ["samples"]
    assert run("fit", "data.csv", "-o", "bad", "--trim", 0.7) == 2
    assert "--trim is 0.7" in capsys.readouterr().err


@pytest.mark.parametrize("threshold", [0, 0.5])
def test_q_values_are_among_all_cells(monkeypatch, threshold):
    monkeypatch.setattr("bayesmf._results.residuals._BLOCK_CELLS", 500)
    monkeypatch.setattr("bayesmf._cli.results._CELLS_AT_ONCE", 7)
    X = signal(80, 30, 2, NOISE)[0]
    X[np.arange(30), np.arange(30)] += NOISE * np.linspace(-12, 12, 30)
    X[40:, 3] = np.nan
    np.save("X.npy", X)
    assert run("fit", "X.npy", "-o", "out", "--outlier-threshold", threshold) == 0
    z = bayesmf.load("out/model.npz").standardized_residuals(X)
    p, q = 2 * stats.norm.sf(np.abs(z)), np.full(z.shape, np.nan)
    q[~np.isnan(z)] = stats.false_discovery_control(p[~np.isnan(z)])
    listed = pd.read_csv("out/outliers.csv")
    assert len(listed) >= 10
    places = listed["sample"] - 1, listed["feature"] - 1
    for name, expected in {"z": z, "p_value": p, "q_value": q}.items():
        assert_allclose(listed[name], expected[places], rtol=0.005)


@pytest.mark.parametrize("model", ["robust", "nmf", "incremental"])
def test_samples_have_their_diagnostics_after_fit_and_apply(monkeypatch, model):
    monkeypatch.setattr("bayesmf._results.residuals._BLOCK_CELLS", 100)
    assert run("fit", "data.csv", "-o", "fit", "--model", model) == 0
    assert run("apply", "fit", "data.csv", "-o", "apply") == 0
    expected = bayesmf.load("fit/model.npz").sample_diagnostics(DATA)[DIAGNOSTICS].astype(float)
    for name in "fit", "apply":
        assert_allclose(table(f"{name}/samples.csv")[DIAGNOSTICS], expected, rtol=1e-3, atol=1e-9)


def test_the_report_ranks_a_foreign_sample_first(folder):
    clean = planted()[1] + np.random.default_rng(1).normal(0, 0.02, DATA.shape)
    clean.to_csv("clean.csv")
    clean.loc["s30"] *= 40  # it follows the components, so no cell of it is wrong
    clean.to_csv("new.csv")
    assert run("fit", "clean.csv", "-o", "fit", "--scale", "global") == 0
    assert run("apply", "fit", "new.csv", "-o", "out") == 0
    page = (folder / "out" / "report.html").read_text("utf-8")
    assert page.split("p-value</th>")[1].split("<td>")[1].startswith("s30<")


@pytest.mark.parametrize("is_sparse", [False, True])
def test_shares_of_variance_leave_out_the_flagged_cells(is_sparse):
    X = DATA.fillna(0).to_numpy()
    X[DATA.index.get_loc(SPIKE[0]), DATA.columns.get_loc(SPIKE[1])] = 1e4
    sparse.save_npz("X.npz", sparse.csr_array(X)) if is_sparse else np.savez("X.npz", X=X)
    assert run("fit", "X.npz", "-o", "out") == 0
    listed = pd.read_csv("out/outliers.csv")
    assert 1e4 in listed["observed"].to_numpy()
    X[listed["sample"] - 1, listed["feature"] - 1] = np.nan
    errors = np.nanmean((X - table("out/reconstruction.csv").to_numpy()) ** 2, axis=0)
    assert_allclose(table("out/features.csv")["r2"], 1 - errors / np.nanvar(X, axis=0), atol=1e-6)


def test_sample_offsets_are_in_the_unit_of_the_data():
    offsets = np.linspace(-3, 3, 80)
    X = signal(80, 30, 2, NOISE * np.geomspace(0.2, 5, 30))[0] + offsets[:, None]
    np.save("X.npy", X)
    flags = "--center", "both", "--scale", "features", "--keep-data"
    assert run("fit", "X.npy", "-o", "out", *flags) == 0
    model, written = bayesmf.load("out/model.npz"), table("out/samples.csv")["offset"].to_numpy()
    assert_allclose(written, model.sample_offsets_, atol=1e-9)
    parts = model.scores_ @ model.components_ + model.feature_offsets_ + written[:, None]
    assert_allclose(parts, table("out/reconstruction.csv"), atol=1e-8)


@pytest.mark.parametrize("keep", [[], ["--keep-data"]])
def test_as_data_carries_over_but_a_samples_label_only_with_the_data(folder, keep):
    data = DATA.rename(index={"s5": "chow mean"}, columns={"g11": "cage_id"})
    data.loc["s9", "g0"] = -999
    data.to_csv("data.csv")
    assert run("fit", "data.csv", "-o", "refused") == 2
    assert (
        run("fit", "data.csv", "-o", "fit", "--as-data", -999, "cage_id", "chow mean", *keep) == 0
    )
    assert (b"chow" in (folder / "fit" / "model.npz").read_bytes()) == bool(keep)
    again = [] if keep else ["--as-data", "chow mean"]
    assert run("apply", "fit", "data.csv", "-o", "apply", *again) == 0
    for name in "fit", "apply":
        found = summary(folder / name)
        assert (found["n_samples"], found["n_features"], found["n_missing"]) == (40, 12, 1)
