"""BayesianImputer as one of scikit-learn's imputers, and as a file."""

import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from imputation import curved, gaussian, holed, imputer
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesmf
from bayesmf import BayesianImputer, BayesMFWarning
from bayesmf._native import core

X = holed(curved(300))
HOLES = np.isnan(X)
FRAME = pd.DataFrame(X, index=[f"r{i}" for i in range(len(X))], columns=list("abcdefgh"))


@pytest.fixture(scope="module")
def model():
    return imputer().fit(X)


@parametrize_with_checks([BayesianImputer()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_docstrings_example_runs():
    example = doctest.DocTestParser().get_doctest(BayesianImputer.__doc__, {}, "", None, None)
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 6)


def test_it_stands_in_a_pipeline():
    table = gaussian(200, 6, 0.9)[0]
    pipeline = make_pipeline(imputer(add_indicator=True), Ridge())
    assert cross_val_score(pipeline, holed(table[:, 1:]), table[:, 0], cv=2).mean() > 0.8


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_observed_cells_and_the_input_are_untouched(model, dtype):
    table = X.astype(dtype)
    for result in model.transform(table), *model.predict_interval(table), *model.sample(table, 2):
        assert result.dtype == dtype
        assert np.isfinite(result).all()
        np.testing.assert_array_equal(result[~HOLES], table[~HOLES])
    np.testing.assert_array_equal(table, X.astype(dtype))


@pytest.mark.parametrize("sample_posterior", [False, True])
def test_a_row_does_not_depend_on_its_company_or_on_threads(sample_posterior):
    model = imputer(sample_posterior=sample_posterior)
    whole = model.fit_transform(X)
    for rows in [7], np.random.default_rng(0).permutation(len(X))[:100]:
        np.testing.assert_allclose(model.transform(X[rows]), whole[rows], rtol=1e-9)
    np.testing.assert_allclose(model.set_params(n_jobs=2).fit_transform(X), whole, rtol=1e-6)


def test_draws_differ_from_each_other_and_follow_the_seed(model):
    draws = model.sample(X, 2)
    assert draws.shape == (2, *X.shape)
    assert np.mean((draws[0] != draws[1])[HOLES]) > 0.99
    np.testing.assert_array_equal(model.sample(X, 60)[:2], draws)
    assert np.mean((model.sample(X, 1, random_state=1)[0] != draws[0])[HOLES]) > 0.99
    np.testing.assert_array_equal(imputer(sample_posterior=True).fit_transform(X), draws[0])


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("keep_empty_features", [False, True])
@pytest.mark.parametrize("add_indicator", [False, True])
def test_its_columns_are_those_of_simple_imputer(add_indicator, keep_empty_features):
    frame = FRAME.assign(b=np.nan, c=FRAME.c.fillna(1.0))
    settings = {"add_indicator": add_indicator, "keep_empty_features": keep_empty_features}
    with pytest.warns(BayesMFWarning, match="wholly missing, first 'b'"):
        model = imputer(**settings).set_output(transform="pandas").fit(frame)
    ours = model.transform(frame)
    theirs = SimpleImputer(**settings).set_output(transform="pandas").fit_transform(frame)
    filled = list("adefgh")
    pd.testing.assert_frame_equal(ours.drop(columns=filled), theirs.drop(columns=filled))
    assert list(ours) == list(theirs)
    names = [name for name in ours if "indicator" not in name]
    for result in *model.predict_interval(frame), *model.sample(frame, 2):
        assert list(result) == names
        assert result.index.equals(frame.index)


def test_any_spelling_of_a_hole_gives_the_same_fills(model):
    for table in np.ma.masked_array(np.nan_to_num(X, nan=1e9), HOLES), FRAME.astype("Float64"):
        np.testing.assert_array_equal(imputer().fit_transform(table), model.transform(X))


def test_a_saved_or_pickled_model_gives_the_same_results(tmp_path):
    limits = pd.Series({name: -1.5 if name == "a" else np.nan for name in reversed(list(FRAME))})
    model = imputer(add_indicator=True, detection_limits=(limits, None)).fit(FRAME)
    assert np.all(model.transform(FRAME)[X[:, 0] <= -1.5, 0] < -1.5)
    model.save(tmp_path / "model.npz", notes={"site": 3}, keep_data=True)
    loaded = bayesmf.load(tmp_path / "model.npz")
    assert loaded.notes_ == {"site": 3}
    assert loaded.weights_ == model.weights_
    for other in loaded, pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(other.transform(FRAME), model.transform(FRAME))
        np.testing.assert_array_equal(other.predict_interval(FRAME), model.predict_interval(FRAME))
        np.testing.assert_array_equal(other.sample(FRAME, 2), model.sample(FRAME, 2))
        with pytest.raises(ValueError, match="same order"):
            other.transform(FRAME.iloc[:, ::-1])


def test_a_model_with_any_array_cut_short_is_refused(model):
    record = model._fitted.model
    arrays = [name for name, value in record.items() if np.size(value) > 1]
    assert len(arrays) > 50
    for name in arrays:
        if not name.startswith("linear."):  # which RobustMF's own tests cover
            with pytest.raises(ValueError, match=r"(?i)imputer|mixture|group|donors|curve"):
                core.check_imputer(record | {name: record[name][:0]})


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda m: m.fit(sparse.csr_array(np.eye(3))), TypeError, r"sparse.*toarray"),
        (lambda m: m.fit(np.full((3, 2), np.nan)), ValueError, "Every cell"),
        (lambda m: m.transform(np.where(X > 1e5, np.inf, X)), ValueError, "infinite.*column 5"),
        (lambda m: m.transform(X[:, 1:]), ValueError, "7 features"),
        (lambda m: m.transform(X, censored=HOLES), ValueError, "booleans"),
        (lambda m: m.transform(X, censored=2), ValueError, "censored is 2"),
        (lambda m: m.predict_interval(X, 95), ValueError, "level"),
        (lambda m: m.sample(X, 0), ValueError, "n_draws"),
        (lambda _: imputer(missingness="high").fit(X), ValueError, "missingness"),
        (lambda _: imputer(add_indicator="no").fit(X), ValueError, "add_indicator"),
        (lambda _: imputer(detection_limits=(2, 1)).fit(X), ValueError, "cross"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_model_intact(model, call, kind, words):
    before = model.transform(X[:5])
    with pytest.raises(kind, match=words):
        call(model)
    np.testing.assert_array_equal(model.transform(X[:5]), before)
