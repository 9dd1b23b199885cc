"""The estimators as citizens of scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from estimators import (
    assert_same,
    each_continuous_estimator,
    each_estimator,
    make,
    no_stray_warnings,
    outputs,
    planted,
    with_missing,
)
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesmf import BayesianNMF, CountNMF, IncrementalNMF, RobustMF

X, TRUTH = planted(90)
INCOMPLETE = with_missing(X)


@pytest.mark.filterwarnings(
    "ignore::bayesmf.BayesMFWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
@parametrize_with_checks([RobustMF(), BayesianNMF(), CountNMF(), IncrementalNMF()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@no_stray_warnings
@each_continuous_estimator
def test_a_pipeline_classifies_rows_with_missing_values(name):
    classes = TRUTH[:, 0] > TRUTH[:, 1]
    pipeline = make_pipeline(make(name), LogisticRegression(C=100))
    assert cross_val_score(pipeline, INCOMPLETE, classes, cv=3).mean() > 0.9


@no_stray_warnings
@each_estimator
def test_a_grid_search_finds_the_rank_by_score(name):
    search = GridSearchCV(make(name), {"n_components": [1, 2, 3]}, cv=3, error_score="raise")
    assert search.fit(INCOMPLETE).best_params_ == {"n_components": 3}


@no_stray_warnings
@each_estimator
def test_set_output_gives_labelled_scores(name):
    frame = pd.DataFrame(X, index=np.arange(90) + 100, columns=list("abcdefghijkl"))
    model = make(name, n_components=3).set_output(transform="pandas")
    names = [f"{type(model).__name__.lower()}{k}" for k in range(3)]
    for scores in model.fit_transform(frame), model.transform(frame, return_std=True)[0]:
        assert list(scores.columns) == list(model.get_feature_names_out()) == names
        assert scores.index.equals(frame.index)
    np.testing.assert_allclose(model.inverse_transform(scores), model.reconstruct(frame))


@no_stray_warnings
@each_estimator
def test_a_clone_is_unfitted_and_fits_the_same(name):
    model = make(name, max_components=5).fit(X)
    twin = clone(model)
    assert twin.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        twin.transform(X)
    assert_same(outputs(twin.fit(X), X), outputs(model, X))
