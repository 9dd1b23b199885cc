"""Categories, and the columns that BayesianImputer must not fill."""

import numpy as np
import pandas as pd
import pytest
from imputation import imputer

import bayesmf
from bayesmf import BayesMFWarning

pytestmark = pytest.mark.filterwarnings("error")
KINDS = np.array(["elm", "ash", "oak"], object)


def trees(n=400, seed=0):
    """A frame of every type, and the true chances of its kinds given the height."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=n)
    height = 10 + 2.0 * kind + rng.normal(size=n)
    chances = np.exp(-((height[:, None] - [10, 12, 14]) ** 2) / 2)
    age = rng.normal(size=n)
    frame = {
        "kind": KINDS[kind],
        "height": height,
        "size": pd.cut(age, [-9, -0.5, 0.5, 9], labels=["small", "medium", "large"]),
        "girth": (age + rng.normal(0, 0.2, n)).astype(np.float32),
        "old": pd.array(age > 0.5, "boolean"),
        "rings": pd.array(np.round(40 + 10 * age), "Int64"),
    }
    chances = pd.DataFrame(chances / chances.sum(axis=1, keepdims=True), columns=KINDS)
    return pd.DataFrame(frame), chances


TRUTH = trees()[0]
FRAME = TRUTH.mask(np.random.default_rng(1).random(TRUTH.shape) < 0.15)
MISSING = FRAME.isna()


@pytest.fixture(scope="module")
def model():
    return imputer().set_output(transform="pandas").fit(FRAME)


def test_each_column_is_filled_and_keeps_its_type(model):
    for result in model.transform(FRAME), *model.sample(FRAME, 2):
        assert result.dtypes.equals(FRAME.dtypes)
        assert result.notna().all(axis=None)
        pd.testing.assert_frame_equal(result.mask(MISSING), FRAME)
    wrong = (model.transform(FRAME) != TRUTH)[MISSING].mean()
    assert wrong["kind"] < 0.4
    assert max(wrong["size"], wrong["old"]) < 0.15
    assert model.held_out_error_[0] == pytest.approx(wrong["kind"], abs=0.12)
    assert model.held_out_error_of_mean_[0] == pytest.approx(2 / 3, abs=0.12)
    assert model.categories_["size"] == ["small", "medium", "large"]


def test_arrays_of_objects_go_in_and_come_out(model):
    cells = FRAME.astype(object).where(~MISSING, None).to_numpy()
    filled = imputer().fit_transform(FRAME)
    assert filled.dtype == object
    np.testing.assert_array_equal(filled[:, 0], model.transform(FRAME)["kind"])
    assert np.mean(imputer().fit_transform(cells.tolist())[:, 0] == filled[:, 0]) > 0.97


def test_level_probabilities_are_the_true_ones(model):
    new, chances = trees(500, seed=2)
    found = model.level_probabilities(new.assign(kind=None), "kind")
    assert list(found) == ["ash", "elm", "oak"]
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert (found - chances).abs().mean(axis=None) < 0.06
    np.testing.assert_array_equal(model.level_probabilities(new, 0), pd.get_dummies(new["kind"]))
    lower, upper = model.predict_interval(FRAME)
    assert lower["kind"].isna().all()
    assert (lower["height"] < upper["height"]).equals(MISSING["height"])


def test_a_row_is_drawn_as_a_whole(model):
    draws = pd.concat(model.sample(FRAME.iloc[[0] * 200].mask(np.ones((200, 6), bool)), 3))
    assert draws["kind"].value_counts(normalize=True).between(0.23, 0.43).all()
    means = draws.groupby("kind")["height"].mean()
    np.testing.assert_allclose(means[KINDS], [10, 12, 14], atol=0.5)
    assert (draws["old"] == (draws["size"] == "large")).mean() > 0.88


def test_a_new_level_is_kept_and_counts_as_unknown(model):
    new = FRAME.head(20).assign(kind="yew", height=np.nan)
    filled = model.transform(new)
    assert (filled["kind"] == "yew").all()
    np.testing.assert_array_equal(
        filled["height"], model.transform(new.assign(kind=np.nan))["height"]
    )


def test_listed_numbers_are_levels_to_which_no_limit_applies():
    rng = np.random.default_rng(0)
    clinic = rng.choice([1, 2, 9], 200)
    X = np.column_stack([clinic, 10 + 3 * (clinic == 2) + rng.normal(size=200)])
    X[:40, 0] = np.nan
    filled = imputer(categorical=[0], detection_limits=(5, None)).fit_transform(X)
    assert filled.dtype == float
    assert set(filled[:, 0]) == {1, 2, 9}
    np.testing.assert_array_equal(filled[40:], X[40:])
    assert np.mean((filled[:40, 0] == 2) == (clinic[:40] == 2)) > 0.85


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("sample", [f"S{i}" for i in range(400)], "identifiers"),
        ("remark", [f"seen on walk {i}" for i in range(400)], "free text"),
        ("seen", pd.Timestamp("2020") + pd.to_timedelta(np.arange(400) % 7, "D"), "dates"),
        ("seen", ["2020-01-05", "2021-11-30"] * 200, "dates"),
        ("seen", [20200105, 20211130, 20220101, 20220102] * 100, "dates"),
        ("area", ["02134", "10115"] * 200, "codes"),
        ("postcode", 2100 + np.arange(400) % 50, "codes"),
        ("PatientID", np.arange(400) // 4, "codes"),
    ],
)
def test_what_only_names_a_row_passes_through(model, name, cells, kind):
    frame = FRAME.copy()
    frame.insert(1, name, pd.Series(cells).mask(MISSING["girth"]))
    with pytest.warns(BayesMFWarning, match=f"'{name}' .{kind}"):
        other = imputer().set_output(transform="pandas").fit(frame)
    filled = other.transform(frame)
    pd.testing.assert_series_equal(filled[name], frame[name])
    pd.testing.assert_frame_equal(filled.drop(columns=name), model.transform(FRAME))
    assert other.level_probabilities(frame, "old").equals(model.level_probabilities(FRAME, "old"))


@pytest.mark.parametrize(("word", "advice"), [("ND", "limit"), ("<LOD", "limit"), ("oops", "NaN")])
def test_a_word_among_numbers_gets_advice(word, advice):
    with pytest.raises(ValueError, match=f"'height'.*{word}.*{advice}"):
        imputer().fit(FRAME.assign(height=[word] * 9 + list(TRUTH["height"][9:])))


def test_bad_columns_are_refused(model):
    with pytest.raises(ValueError, match="'hue', which X does not have"):
        imputer(categorical=["hue"]).fit(FRAME)
    with pytest.raises(ValueError, match="categorical is 'kind'"):
        imputer(categorical="kind").fit(FRAME)
    with pytest.raises(ValueError, match="'height' is not a category"):
        model.level_probabilities(FRAME, "height")
    with pytest.raises(ValueError, match="'kind' of X is not numeric"):
        imputer(categorical=None).fit(FRAME)


def test_a_category_with_one_level_or_none():
    frame = FRAME.assign(site=np.where(MISSING["old"], None, "park"), hue=None)
    with pytest.warns(BayesMFWarning, match="wholly missing, first 'hue'"):
        model = imputer().fit(frame)
    assert set(model.transform(frame)[:, -1]) == set(model.sample(frame, 1)[0]["site"]) == {"park"}


def test_a_saved_model_keeps_its_levels(tmp_path):
    model = imputer(categorical=("rings",)).fit(FRAME)
    model.save(tmp_path / "model", keep_data=True)
    loaded = bayesmf.load(tmp_path / "model")
    assert (loaded.categorical, loaded.categories_) == (["rings"], model.categories_)
    np.testing.assert_array_equal(loaded.transform(FRAME), model.transform(FRAME))


def test_a_polars_frame_keeps_its_types():
    pl = pytest.importorskip("polars")
    frame = pl.from_pandas(FRAME[["kind", "height", "size", "old"]])
    frame = frame.with_columns(pl.col("size").cast(pl.Enum(["small", "medium", "large"])))
    model = imputer().set_output(transform="polars").fit(frame)
    for result in model.transform(frame), *model.sample(frame, 1):
        assert result.schema == frame.schema
        assert result.null_count().sum_horizontal().item() == 0


def test_a_dask_frame_is_filled_lazily(model):
    dd = pytest.importorskip("dask.dataframe")
    lazy = dd.from_pandas(FRAME, npartitions=3)
    filled = imputer().fit(lazy).transform(lazy)
    assert isinstance(filled, dd.DataFrame)
    expected = model.transform(FRAME)
    pd.testing.assert_frame_equal(filled.compute().astype(expected.dtypes), expected)
    assert model.level_probabilities(lazy, "kind").compute().shape == (400, 3)


def test_text_that_only_one_row_has_is_saved_only_if_asked(tmp_path):
    frame = pd.DataFrame({"kind": ["elm", "ash"] * 30, "height": np.sin(np.arange(60))})
    frame.loc[7, "kind"] = "Quercus robur"
    model = imputer().fit(frame)
    for keep_data in True, False:
        model.save(tmp_path / "model.npz", keep_data=keep_data)
        loaded = bayesmf.load(tmp_path / "model.npz")
        assert ("Quercus" in loaded._fitted.model["schema"]) == keep_data
        assert len(loaded.level_probabilities(frame, "kind").columns) == 3
