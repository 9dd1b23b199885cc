"""Top features, and the variance explained in each feature."""

import numpy as np
import pandas as pd
import pytest
from estimators import (
    each_continuous_estimator,
    make,
    no_stray_warnings,
    planted,
    with_missing,
)
from numpy.testing import assert_allclose
from scipy import sparse

from bayesmf._results import residuals

pytestmark = no_stray_warnings
X = planted()[0]


def direct_r2(cells, fitted):
    return 1 - np.nanmean((cells - fitted) ** 2, axis=0) / np.nanvar(cells, axis=0)


@each_continuous_estimator
@pytest.mark.parametrize("form", ["holes", "level", "huge", "zeros", "unstored holes"])
def test_r2_is_that_of_the_reconstruction(name, form, monkeypatch):
    monkeypatch.setattr(residuals, "_BLOCK_CELLS", 100)
    cells = {"level": 1e6 + X, "huge": 1e150 * X}.get(form, with_missing(X))
    given = cells
    if form in ("zeros", "unstored holes"):
        given = sparse.csr_array(np.where(X < 0.5, 0, cells))
        cells = np.where(X < 0.5, 0 if form == "zeros" else np.nan, cells)
    model = make(name, unstored="missing" if form == "unstored holes" else "zero").fit(given)
    expected = direct_r2(cells, model.reconstruct(given))
    assert_allclose(model.feature_r2(given), expected, rtol=1e-6, atol=1e-7)


def test_r2_is_labelled_and_says_nothing_of_columns_without_variance():
    frame = pd.DataFrame(X).rename(columns="g{}".format).assign(flat=0.1, empty=np.nan)
    r2 = make("robust").fit(frame).feature_r2(frame)
    assert r2["g3"] > 0.99
    assert r2["flat"] == 0
    assert np.isnan(r2["empty"])


def test_weight_finds_the_common_feature_and_specificity_the_markers():
    rng = np.random.default_rng(0)
    components = np.c_[np.full(3, 9.0), np.eye(3), np.full((3, 4), 0.5)]
    scores = rng.exponential(size=(200, 3)) * (rng.random((200, 3)) < 0.6) * [3, 2, 1]
    frame = pd.DataFrame(rng.normal(scores @ components, 0.02), columns=list("hABCwxyz"))
    model = make("nmf", n_components=3, scale="global").fit(frame)
    heaviest, markers = model.top_features(1), model.top_features(1, by="specificity")
    assert list(heaviest["feature"]) == ["h"] * 3
    assert list(heaviest["weight"]) == list(model.components_[:, 0])
    assert list(markers["feature"]) == list("ABC")
    assert markers["specificity"].min() > 0.7 > heaviest["specificity"].max()


@each_continuous_estimator
def test_top_features_are_positions_by_size_and_at_most_all(name):
    model = make(name).fit(X)
    table = model.top_features(99)
    assert len(table) == 3 * 12
    second = table[table["component"] == 1]
    assert list(second["feature"]) == list(np.argsort(-np.abs(model.components_[1])))
    assert list(second["rank"]) == list(range(1, 13))
    with pytest.raises(ValueError, match="'weight' or 'specificity'"):
        model.top_features(by="size")
    with pytest.raises(ValueError, match="at least 1"):
        model.top_features(0)


def test_rank_zero_has_no_top_features():
    model = make("robust").fit(np.zeros((9, 4)))
    assert model.top_features(by="specificity").empty
