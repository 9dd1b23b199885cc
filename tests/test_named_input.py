"""Any frame, AnnData and a Matrix go where a pandas frame does; priors are matched by label."""

import anndata
import dask.dataframe
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import xarray
from command_line import planted, run, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayesmf
from bayesmf import BayesianNMF, IncrementalNMF, RobustMF, plot
from bayesmf.io import Matrix

DATA, TRUTH = planted()
KINDS = {
    "polars": lambda frame: polars.DataFrame(frame.to_dict("list")).fill_nan(None),
    "Arrow": lambda frame: pyarrow.Table.from_pandas(frame.set_axis(frame.index.map(hash))),
    "Dask": lambda frame: dask.dataframe.from_pandas(frame, npartitions=2, sort=False),
    "AnnData": anndata.AnnData,
    "Matrix": lambda frame: Matrix(frame.to_numpy(), frame.index, frame.columns),
    "one sparse column": lambda frame: frame.astype({"g1": "Sparse[float]"}),
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("estimator", [RobustMF, BayesianNMF, IncrementalNMF])
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_the_same_fit_with_the_same_names(estimator, kind):
    model, expected = (estimator(2, random_state=0).fit(X) for X in (kind(DATA), DATA))
    assert_array_equal(model.components_, expected.components_)
    assert list(model.feature_names_in_) == list(DATA)
    filled = model.impute(kind(DATA))
    assert_array_equal(np.asarray(filled)[:, : DATA.shape[1]], expected.impute(DATA))
    assert_array_equal(np.asarray(filled["g5"]), expected.impute(DATA)["g5"])
    for method in model.transform, lambda X: plot.noise(model, X):
        with pytest.raises(ValueError, match="'g11' where 'g0' was"):
            method(kind(DATA.iloc[:, ::-1]))


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_plots_show_the_names(kind):
    ax = plot.outliers(RobustMF(2, random_state=0).fit(DATA), kind(DATA))
    assert "g3" in [label.get_text() for label in ax.get_xticklabels()]


def test_a_column_of_text_is_named():
    with pytest.raises(ValueError, match="Column 'cage'"):
        RobustMF(1).fit(polars.DataFrame({"cage": ["a", "b"], "mass": [1, 2]}))


@pytest.mark.parametrize("backed", [None, "r"])
def test_sparse_and_backed_anndata_keep_their_names(backed):
    data = anndata.AnnData(TRUTH)
    data.X = sparse.csr_matrix(data.X)
    data.write_h5ad("a.h5ad")
    model = BayesianNMF(2, random_state=0).fit(anndata.read_h5ad("a.h5ad", backed=backed))
    assert list(model.feature_names_in_) == list(TRUTH)


def test_fit_anndata_names_the_chosen_variables():
    chosen = pd.Series(np.arange(12) < 5, DATA.columns)
    model = bayesmf.fit_anndata(anndata.AnnData(DATA), RobustMF(2), mask_var=chosen[::-1])
    assert list(model.feature_names_in_) == list(DATA)[:5]


@pytest.mark.parametrize("mistake", [{"key_added": "a/b"}, {"key_added": 3}, {"model": RobustMF}])
def test_fit_anndata_refuses_before_it_fits(mistake):
    model = RobustMF(2)
    with pytest.raises((TypeError, ValueError), match=next(iter(mistake))):
        bayesmf.fit_anndata(anndata.AnnData(DATA), **{"model": model, **mistake})
    assert not hasattr(model, "components_")


SPECTRA = TRUTH.iloc[[0, 9]].round(3)


@pytest.mark.parametrize("estimator", [BayesianNMF, IncrementalNMF])
def test_a_prior_is_matched_by_label_and_saved_in_order(estimator):
    def fit(prior):
        return estimator(2, prior_mean=prior, prior_precision=100.0, random_state=0).fit(DATA)

    model = fit(SPECTRA.iloc[:, ::-1].assign(extra=1))
    assert_array_equal(model.components_, fit(SPECTRA.to_numpy()).components_)
    assert_array_equal(model.components_, fit(pd.DataFrame(SPECTRA.to_numpy())).components_)
    model.save("model.npz")
    assert_array_equal(bayesmf.load("model.npz").prior_mean, SPECTRA)
    with pytest.raises(ValueError, match=r"prior_mean .* lacks 1 .*'g4'"):
        fit(SPECTRA.drop(columns="g4"))


def test_files_beside_the_data_are_matched_by_label(capsys):
    shifts = pd.Index(400 + 2.5 * np.arange(12), name="shift")
    spectra = SPECTRA.set_axis(shifts, axis=1)
    DATA.set_axis(shifts, axis=1).T.to_csv("data.csv")
    scores = pd.DataFrame(np.abs(TRUTH.to_numpy()[:, :2]).round(3), TRUTH.index, ["p", "q"])
    np.save("spectra.npy", spectra)
    np.save("scores.npy", scores)
    spectra.iloc[:, ::-1].to_csv("reversed.csv", index_label="name")
    spectra.T[::-1].to_csv("in columns.csv")
    scores[::-1].to_csv("scores.csv")

    def fit(components, scores):
        flags = "--transpose", "--labels", "shift", "--model", "nmf", "--rank", 2, "--force"
        priors = "--prior-mean", components, "--score-prior-mean", scores
        status = run("fit", "data.csv", "-o", "out", "--max-iter", 20, *flags, *priors)
        return status or table("out/components.csv")

    expected = fit("spectra.npy", "scores.npy")
    for name in "reversed.csv", "in columns.csv":
        assert_allclose(fit(name, "scores.csv"), expected)
    scores.rename({"s3": "S3"}).to_csv("scores.csv")
    assert fit("spectra.npy", "scores.csv") == 2
    assert "first 's3'" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [pyarrow.Table, pyarrow.RecordBatch])
def test_an_arrow_result_has_the_identifiers_in_their_place(kind):
    given = kind.from_pandas(DATA.rename_axis("id")).select(["id", *DATA])
    filled = RobustMF(2, random_state=0).fit(given).impute(given)
    assert (type(filled), filled.schema.names) == (kind, given.schema.names)
    assert filled["id"].to_pylist() == list(DATA.index)


def test_the_columns_of_an_xarray_are_checked():
    model = RobustMF(2, random_state=0).fit(xarray.DataArray(DATA))
    assert_array_equal(model.transform(xarray.DataArray(DATA)), model.transform(DATA))
    with pytest.raises(ValueError, match="same order"):
        model.transform(xarray.DataArray(DATA.iloc[:, ::-1]))
