"""What the model file and the report give away, as they are made to be passed on."""

import numpy as np
import pytest
from command_line import planted, run, table
from numpy.testing import assert_allclose

import bayesmf

DATA = planted()[0].rename(index="patient_{}".format)


def arrays_by_row(path):
    """The names of a model file's arrays that have an entry for each sample."""
    with np.load(path) as file:
        return [name for name in file if len(DATA) in file[name].shape and "bounds" not in name]


@pytest.mark.parametrize(
    "command",
    [
        ["impute"],
        ["fit", "--covariates", "g0", "--scale", "both"],
        ["fit", "--model", "incremental"],
        ["fit", "--model", "nmf", "--rank", 2, "--score-prior-mean", "prior.csv"],
    ],
)
def test_the_model_holds_samples_only_with_keep_data(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv")
    DATA[["g0", "g1"]].to_csv("prior.csv")
    name, *flags = command
    assert run(name, "data.csv", "-o", "bare", *flags) == 0
    assert b"patient_" not in (tmp_path / "bare" / "model.npz").read_bytes()
    assert arrays_by_row("bare/model.npz") == []
    assert run("apply", "bare", "data.csv", "-o", "again") == 0
    assert run(name, "data.csv", "-o", "whole", *flags, "--keep-data") == 0
    assert bayesmf.load("whole/model.npz").notes_["samples"] == list(DATA.index)


@pytest.mark.parametrize("flags", [["--drop", DATA.index[3]], ["--columns", *DATA.index[:30]]])
def test_flags_that_name_samples_are_not_saved(tmp_path, monkeypatch, capsys, flags):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayesmf._cli.results.MAX_RECONSTRUCTION_CELLS", 100)
    DATA.T.to_csv("data.csv")
    assert run("fit", "data.csv", "-o", "out", "--transpose", *flags) == 0
    assert b"patient_" not in (tmp_path / "out" / "model.npz").read_bytes()
    advice = capsys.readouterr().out.split("run: bayesmf ")[1].splitlines()[0]
    assert run(*advice.split()) == 0
    assert_allclose(table("DIR/scores.csv"), table("out/scores.csv"), atol=0.05)


@pytest.mark.parametrize(
    ("flags", "is_shown"),
    [
        ([], True),
        (["--drop", "hiv"], False),
        (["--drop", "g1,hiv"], False),
        (["--drop", 14], False),
        (["--columns", "g*"], False),
        (["--drop", "hiv", "--color-by", "hiv"], True),
    ],
)
def test_a_dropped_column_is_in_the_report_only_if_a_flag_names_it(tmp_path, flags, is_shown):
    DATA.assign(hiv=["yes", "no"] * 20).to_csv(tmp_path / "data.csv")
    assert run("fit", tmp_path / "data.csv", "-o", tmp_path, "--noise", "gaussian", *flags) == 0
    assert ("Components by hiv" in (tmp_path / "report.html").read_text("utf-8")) == is_shown


@pytest.mark.parametrize("flags", [[], ["--drop", "name"]])
def test_a_dropped_column_does_not_describe_the_features(tmp_path, flags):
    DATA.T.assign(name=[f"Secret {j}" for j in range(12)]).to_csv(tmp_path / "data.csv")
    assert run("fit", tmp_path / "data.csv", "-o", tmp_path, "--transpose", *flags) == 0
    assert ("Secret" in (tmp_path / "report.html").read_text("utf-8")) == (not flags)
