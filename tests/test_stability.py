"""Stability and the comparison of ranks, against planted truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from estimators import (
    each_batch_estimator,
    each_continuous_batch_estimator,
    make,
    no_stray_warnings,
    planted,
    with_missing,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import NotFittedError

from bayesmf import BayesianNMF, CountNMF, IncrementalNMF, RobustMF, compare_ranks, stability
from bayesmf._diagnostics import refit
from bayesmf._native import core

pytestmark = no_stray_warnings
X = planted(60, 15)[0]


def with_zeros(rng, shape):
    return rng.exponential(size=shape) * (rng.random(shape) < 0.5)


def positive(rng, shape):
    return rng.uniform(0.2, 1.2, shape)


def problem(draw, rank, seed=0):
    rng = np.random.default_rng(seed)
    scores, components = draw(rng, (200, rank)), draw(rng, (rank, 50))
    truth = scores @ components
    return rng.normal(truth, 0.05 * truth.std()), scores, components


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def coverage(low, high, model, components):
    order = linear_sum_assignment(-unit(model.components_) @ unit(components).T)[1]
    truth = unit(components)[order] * np.linalg.norm(model.components_, axis=1, keepdims=True)
    return np.mean((low <= truth) & (truth <= high))


def test_intervals_of_unique_factors_cover_and_stay_narrow():
    data, _, components = problem(with_zeros, 3)
    model = BayesianNMF(3, random_state=0).fit(data)
    found = stability(model, data, random_state=0)
    assert coverage(found.components_low, found.components_high, model, components) > 0.88
    assert np.mean(found.components_high - found.components_low) < 8 * model.components_std_.mean()
    assert found.table["rotation"].max() < 3


def test_intervals_and_deviations_of_positive_factors_cover_their_rotations():
    data, _, components = problem(positive, 3)
    model = BayesianNMF(3, random_state=0).fit(data)
    found, margin = stability(model, data, random_state=0), 1.96 * model.components_std_
    assert coverage(model.components_ - margin, model.components_ + margin, model, components) > 0.8
    assert coverage(found.components_low, found.components_high, model, components) > 0.88
    assert found.table["rotation"].min() > 5


def test_drawn_rotations_are_feasible_and_nearly_span_the_exact_range():
    _, scores, components = problem(positive, 2)
    u, v = ({"values": a.copy(), "slack": np.zeros(a.shape)} for a in (scores.T, components))
    maps = core.feasible_rotations(u, v, 0, 100, 0).reshape(100, 2, 2)
    assert (maps @ components).min() >= 0
    assert (scores @ np.linalg.inv(maps)).min() >= 0
    least, most = -min(components[0] / components[1]), min(scores[:, 1] / scores[:, 0])
    mixed = maps[:, 0, 1] / maps[:, 0, 0]
    assert 0.5 < np.ptp(mixed) / (most - least) <= 1
    held = core.feasible_rotations(u, v, 1, 5, 0).reshape(5, 2, 2)
    assert_array_equal(held[:, 0], [[1, 0]] * 5)


@each_continuous_batch_estimator
def test_true_components_come_back_and_spare_ones_do_not(name):
    data = problem(with_zeros, 5)[0]
    model = make(name, n_components=8, noise="gaussian", scale="global").fit(data)
    shares = stability(model, data, n_resamples=10, random_state=0).table["stability"]
    assert shares[:5].min() > 0.8
    assert shares[5:].max() < 0.5


def test_counts():
    _, scores, components = problem(with_zeros, 3)
    data = np.random.default_rng(0).poisson(5 * scores @ components)
    model = CountNMF(5, random_state=0).fit(data)
    found = stability(model, data, n_resamples=10, random_state=0)
    assert found.table["stability"][:3].min() > 0.8
    assert found.table["stability"][3:].max() < 0.5
    truth = components / components.sum(axis=1, keepdims=True)
    truth = truth[linear_sum_assignment(-model.components_[:3] @ truth.T)[1]]
    low, high = found.components_low[:3], found.components_high[:3]
    assert np.mean((low <= truth) & (truth <= high)) > 0.88
    errors = compare_ranks(model, sparse.csr_array(data), [2, 3], n_resamples=2)["held_out_error"]
    assert errors[3] < 1.3 < errors[2]


def test_a_small_or_a_flat_component_is_as_stable_as_any():
    rng = np.random.default_rng(0)
    components = np.vstack([with_zeros(rng, (2, 50)) * [[100], [1]], np.ones(50)])
    data = rng.normal(with_zeros(rng, (200, 3)) @ components, 0.02)
    model = BayesianNMF(3, random_state=0).fit(data)
    assert stability(model, data, n_resamples=6, random_state=0).table["stability"].min() > 0.8


def test_signed_factors_of_one_size_are_stable_though_their_axes_are_not():
    rng = np.random.default_rng(0)
    scores, components = (np.linalg.qr(rng.normal(size=(n, 4)))[0] for n in (200, 30))
    data = rng.normal(scores @ components.T, 0.002)
    table = stability(RobustMF(random_state=0).fit(data), data, random_state=0).table
    assert list(table["stability"]) == [1] * 4
    assert table["axis_similarity"].mean() < 0.9


@each_batch_estimator
def test_the_seed_alone_decides_and_the_model_is_untouched(name):
    data = with_missing(X)
    model = make(name).fit(data)
    before = pickle.dumps(model)
    one, two = (stability(model, data, n_resamples=4, random_state=1, n_jobs=n) for n in (1, 2))
    assert_array_equal(one.components_high, two.components_high)
    assert one.table.equals(two.table)
    assert pickle.dumps(model) == before
    assert (one.components_low <= model.components_).all()
    narrow = stability(model, data, n_resamples=4, random_state=1, level=0.5)
    assert (narrow.components_high < one.components_high).all()


@pytest.mark.parametrize("form", ["frame", "sparse", "disk", "huge", "tiny"])
def test_every_form_of_a_matrix_gives_the_same(form, tmp_path):
    def highs(data):
        model = BayesianNMF(3, random_state=0).fit(data)
        found = stability(model, data, n_resamples=3, random_state=0)
        return found.components_high / model.components_.max()

    np.save(tmp_path / "X.npy", X)
    forms = {
        "frame": pd.DataFrame(X).rename(columns=str),
        "sparse": sparse.csr_array(X),
        "disk": np.load(tmp_path / "X.npy", mmap_mode="r"),
        "huge": 1e150 * X,
        "tiny": 1e-150 * X,
    }
    assert_allclose(highs(forms[form]), highs(X), atol=0.01)


def test_each_row_keeps_its_own_side_arrays_and_prior():
    frame = pd.DataFrame(X, index=[f"s{i}" for i in range(len(X))])
    model = RobustMF()
    model.score_prior_mean = X[:, :3]
    side = {"std": frame[::-1], "censored": np.arange(15) % 2, "covariates": frame[0]}
    part = refit.Data.of(model, model._matrix(frame), side).rows(np.array([2, 5, 40]))
    assert_array_equal(part.keywords["std"], part.X.values)
    assert_array_equal(part.keywords["censored"], [np.arange(15) % 2] * 3)
    assert_array_equal(part.keywords["covariates"], part.X.values[:, :1])
    assert_array_equal(part.priors["score_prior_mean"], part.X.values[:, :3])


def test_what_the_user_knows_reaches_every_refit():
    rng = np.random.default_rng(0)
    data, _, components = problem(with_zeros, 3)
    std = np.where(rng.random(data.shape) < 0.1, 30.0, 0.1)
    batch = pd.DataFrame({"batch": ["a", "b"] * 100, "rare": np.eye(200)[7]})
    data = rng.normal(data, std)
    shifted = data + np.outer(batch["batch"] == "b", rng.normal(0, 5, 50))
    cases = [
        (BayesianNMF(3, known_components=components[:1]), data, {"std": std}),
        (RobustMF(3, noise="gaussian", scale="global"), shifted, {"std": std, "covariates": batch}),
    ]
    for model, cells, sides in cases:
        model.set_params(random_state=0).fit(cells, **sides)
        found = stability(model, cells, n_resamples=4, random_state=0, **sides)
        assert found.table["similarity"].min() > 0.98
        with pytest.raises(ValueError, match="fitted with std"):
            stability(model, cells)
        errors = compare_ranks(model, cells, [2, 3], n_resamples=2, **sides)["held_out_error"]
        assert errors[3] < 2 < errors[2]
    known = stability(cases[0][0], data, n_resamples=2, std=std)
    assert_array_equal(known.components_low[0], components[0])


def test_rank_zero_has_an_empty_table():
    noise = np.random.default_rng(0).normal(size=(40, 12))
    found = stability(RobustMF(random_state=0).fit(noise), noise)
    assert found.table.empty
    assert found.components_low.shape == (0, 12)


def test_the_bar_counts_the_resamples(capsys):
    stability(make("nmf").fit(X), X, n_resamples=3, verbose=True)
    assert "3/3" in capsys.readouterr().err


@each_continuous_batch_estimator
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_comparing_ranks_finds_the_planted_one(name, form):
    model = make(name, noise="gaussian", scale="global")
    table = compare_ranks(model, form(with_missing(X)), [4, 2, 3], n_resamples=4)
    assert list(table.index) == [2, 3, 4]
    assert table.loc[2, "held_out_error"] > 3 * table.loc[3, "held_out_error"]
    assert table.loc[3, "held_out_error"] == pytest.approx(0.05, rel=0.3)
    assert list(table.loc[3:, "n_stable"]) == [3, 3]
    assert not hasattr(model, "components_")


def test_mistakes():
    model = make("nmf").fit(X)
    with pytest.raises(NotFittedError):
        stability(BayesianNMF(), X)
    with pytest.raises(TypeError, match="IncrementalNMF"):
        stability(IncrementalNMF().fit(X), X)
    with pytest.raises(ValueError, match="fitted on 60"):
        stability(model, X[:30])
    with pytest.raises(ValueError, match="n_resamples is 1"):
        stability(model, X, n_resamples=1)
    with pytest.raises(ValueError, match="level is 95"):
        stability(model, X, level=95)
    with pytest.raises(ValueError, match="too few"):
        stability(BayesianNMF(3).fit(X[:3]), X[:3])
    with pytest.raises(ValueError, match="ranks is 5"):
        compare_ranks(model, X, 5)
    with pytest.raises(ValueError, match="n_components"):
        compare_ranks(model, X, [2, 99], n_jobs=2)


def test_the_rows_may_come_in_another_order():
    model = make("robust").fit(X)
    assert stability(model, X[::-1], n_resamples=4, random_state=0).table["stability"].min() == 1


def test_covariates_may_be_collinear_in_half_of_the_rows():
    design = pd.DataFrame({"site": [*"aabbcc"] * 10, "kit": [*"ppqqqq"] * 9 + [*"pqqqqq"]})
    shifted = X + 3 * (design[["site"]] == "c").to_numpy() * np.arange(15) / 15
    model = make("robust", center="features").fit(shifted, covariates=design)
    found = stability(model, shifted, covariates=design, n_resamples=8, random_state=0)
    assert found.table["stability"].tolist() == [1, 1, 1]
