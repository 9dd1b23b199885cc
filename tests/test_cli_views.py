"""Several files as views, on the command line."""

import numpy as np
import pandas as pd
import pytest
from command_line import run, summary, table
from test_views import fitted, planted, tables

from bayesmf import plot


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, views = tmp_path_factory.mktemp("study"), tables(planted(zeros=0.5)[0].round(3))
    views["protein"] = views["protein"].iloc[:19:-1]
    for name, frame in views.items():
        more = {"purity": 0.5 + np.arange(len(frame)) % 7} if name == "protein" else {}
        frame.assign(**more).to_csv(folder / f"{name}.csv")
    files = [folder / f"{name}.csv" for name in views]
    flags = "--center", "features", "--sparse", "--drop", "purity"
    assert run("fit", *files, *flags, "-o", folder / "out") == 0
    return folder, views


def test_files_are_joined_as_tables_are(study):
    folder, views = study
    model, out = fitted(views, sparse=True), folder / "out"
    shares = table(out / "explained_variance_by_view.csv")
    pd.testing.assert_frame_equal(
        shares, model.explained_variance_by_view_, check_names=False, atol=1e-4
    )
    inclusion = table(out / "inclusion_probability.csv")
    np.testing.assert_allclose(inclusion, model.inclusion_probability_, atol=1e-3)
    assert inclusion.columns[60] == "protein:f60"
    assert any("40 features, and 100 of the 120 samples" in n for n in summary(out)["notes"])
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "Variance by view" in page
    assert page.count("Top features and signs") == model.n_components_
    assert [t.get_text() for t in plot.views(model).get_yticklabels()] == list(views)


@pytest.mark.parametrize("from_python", [False, True])
def test_apply_takes_some_views_under_other_names(study, tmp_path, from_python):
    folder, views = study
    model, saved = fitted(views, sparse=True), folder / "out" / "model.npz"
    if from_python:
        model.save(saved := tmp_path / "model.npz")
    views["lipid"].iloc[:, ::-1].to_csv(tmp_path / "new.csv")
    assert run("apply", saved, tmp_path / "new.csv", "-o", tmp_path / "out") == 0
    expected = model.transform({"lipid": views["lipid"]})
    np.testing.assert_allclose(table(tmp_path / "out" / "scores.csv"), expected, atol=1e-3)


def test_files_that_cannot_be_joined_are_refused(study, tmp_path, capsys):
    folder, views = study
    views["lipid"].rename(index=str.upper).to_csv(tmp_path / "other.csv")
    for more, message in [
        ([tmp_path / "other.csv"], "share no sample"),
        ([folder / "rna.csv"], "given twice"),
        ([folder / "protein.csv", "--drop", "puritty"], "none of the files"),
    ]:
        assert run("fit", folder / "rna.csv", *more, "-o", tmp_path / "out") == 2
        assert message in capsys.readouterr().err


def test_apply_tells_apart_views_whose_features_have_the_same_names(tmp_path):
    views = tables(planted()[0])
    views = {
        name: frame.set_axis(views["rna"].columns[: frame.shape[1]], axis=1)
        for name, frame in views.items()
    }
    model = fitted(views)
    model.save(tmp_path / "model.npz")
    part = views["rna"].iloc[:, :40]  # which has the very names of the proteins
    for name, frame in {"new": views["rna"], "rna_batch2": part}.items():
        frame.to_csv(path := tmp_path / f"{name}.csv")
        assert (
            run("apply", tmp_path / "model.npz", path, "--allow-absent", "-o", tmp_path / name) == 0
        )
        expected = model.transform({"rna": frame.reindex(columns=views["rna"].columns)})
        np.testing.assert_allclose(table(tmp_path / name / "scores.csv"), expected, atol=1e-3)
