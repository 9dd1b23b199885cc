"""Deviations, limits, known components and covariates, from files."""

import numpy as np
import pandas as pd
import pytest
from command_line import run, summary, table

import bayesmf
from bayesmf import BayesianNMF, RobustMF
from bayesmf.io import read


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    known = pd.DataFrame(rng.exponential(size=(2, 10)), ["soot", "salt"]).add_prefix("g")
    truth = rng.exponential(size=(60, 2)) @ known + 1
    truth.index = [f"s{i}" for i in range(60)]
    std = (0.01 + 0.03 * truth).round(4)
    data = (truth + std * rng.normal(size=std.shape)).round(4)
    data.to_csv("data.csv")
    return data, std, known


@pytest.mark.parametrize("turned", [False, True])
def test_std_is_matched_by_label_and_gives_q(samples, tmp_path, turned, capsys):
    data, std, _ = samples
    for name, frame in ("data.csv", data), ("std.csv", std.iloc[::-1, ::-1]):
        (frame.T if turned else frame).to_csv(name)
    flags = ["--transpose"] * turned
    assert (
        run(
            "fit",
            "data.csv",
            "--std",
            "std.csv",
            "--model",
            "nmf",
            "--rank",
            3,
            "-o",
            "out",
            *flags,
        )
        == 0
    )
    model = BayesianNMF(3, random_state=0).fit(data, std=std)
    squares = ((data - model.reconstruct()) / std) ** 2
    q = summary(tmp_path / "out")["q"]
    assert q["value"] == pytest.approx(squares.to_numpy().sum())
    assert q["ratio"] == pytest.approx(q["value"] / (600 - 3 * 70))
    np.testing.assert_allclose(
        table("out/features.csv")["rms_scaled_residual"], squares.mean() ** 0.5
    )
    assert "times its expected value" in capsys.readouterr().out
    assert "times its expected value" in (tmp_path / "out/report.html").read_text()

    assert run("apply", "out", "data.csv", "-o", "new") != 0
    assert "Pass --std" in capsys.readouterr().err
    assert run("apply", "out", "data.csv", "--std", "std.csv", "-o", "new") == 0
    np.testing.assert_allclose(table("new/scores.csv"), model.transform(data, std=std), atol=1e-6)


def test_log_converts_deviations_and_limits(samples):
    data, std, _ = samples
    std.to_csv("std.csv")
    flags = ["--std", "std.csv", "--detection-limits", "none", "6", "--log", "--rank", "2"]
    assert run("fit", "data.csv", "-o", "out", *flags) == 0
    model = RobustMF(2, detection_limits=(None, np.log(7)), random_state=0)
    model.fit(np.log1p(data), std=std / (1 + data))
    np.testing.assert_allclose(table("out/components.csv"), model.components_, atol=1e-6)


def test_typed_limits_are_censored_cells(samples, capsys):
    data = samples[0]
    marks = (data > 7).astype(int) - (data < 1.5)
    typed = data.astype(str).mask(marks < 0, "<1.5").mask(marks > 0, "> 7")
    typed["age"] = ["<40", "old"] * 30
    typed.to_csv("typed.csv")
    matrix = read("typed.csv", censored=True)
    np.testing.assert_array_equal(matrix.censored, marks)
    np.testing.assert_array_equal(matrix.values, data.clip(1.5, 7))
    assert list(matrix.sample_annotations) == ["age"]
    np.testing.assert_array_equal(
        read("typed.csv", censored=True, transpose=True).censored, marks.T
    )
    assert (read("typed.csv", censored=True, na_values="<1.5").censored >= 0).all()
    with pytest.raises(ValueError, match="censored=True"):
        read("typed.csv")

    expected = RobustMF(detection_limits=(1.5, 7), random_state=0).fit(data).components_
    np.testing.assert_allclose(RobustMF(random_state=0).fit(matrix).components_, expected)
    assert run("fit", "typed.csv", "-o", "out") == 0
    assert "Read as censored" in "".join(capsys.readouterr())
    np.testing.assert_allclose(table("out/components.csv"), expected, atol=1e-6)
    assert run("apply", "out", "typed.csv", "-o", "new") == 0
    assert run("fit", "typed.csv", "-o", "stream", "--model", "incremental") != 0

    typed.drop(columns="age").stack().to_csv("long.csv", header=False)
    long = read("long.csv", long=(1, 2, 3), censored=True)
    np.testing.assert_array_equal(long.censored.toarray(), marks)
    np.testing.assert_allclose(RobustMF(random_state=0).fit(long).components_, expected, atol=1e-6)


@pytest.mark.parametrize("turned", [False, True])
def test_known_components_keep_their_names(samples, turned):
    known = samples[2]
    (known.T if turned else known).iloc[::-1, ::-1].to_csv("known.csv")
    assert run("fit", "data.csv", "--known", "known.csv", "--model", "nmf", "-o", "out") == 0
    assert list(table("out/scores.csv"))[:2] == ["salt", "soot"]
    np.testing.assert_allclose(table("out/components.csv").loc[known.index], known)


def test_covariates_are_columns_of_the_file(samples, capsys):
    data = samples[0]
    Z = pd.DataFrame({"batch": ["x", "y"] * 30, "age": np.linspace(20, 79, 60)}, data.index)
    data.join(Z).to_csv("data.csv")
    flags = ["--covariates", "batch", "age", "--center", "features"]
    assert run("fit", "data.csv", "-o", "out", *flags) == 0
    model = RobustMF(center="features", random_state=0).fit(data, covariates=Z)
    effects = table("out/covariate_effects.csv")
    assert (
        list(effects.index) == ["batch=y", "age"] == bayesmf.load("out/model.npz").covariate_names_
    )
    np.testing.assert_allclose(effects, model.covariate_effects_, atol=1e-6)
    assert run("apply", "out", "data.csv", "-o", "new") == 0
    np.testing.assert_allclose(
        table("new/scores.csv"), model.transform(data, covariates=Z), atol=1e-6
    )
    assert run("fit", "data.csv", "-o", "other", "--covariates", "sex") != 0
    assert "no column 'sex'" in capsys.readouterr().err
