"""BayesianNMF against planted truth."""

import numpy as np
import pytest
from estimators import (
    FAMILIES,
    NOISE,
    no_stray_warnings,
    planted,
    relative_error,
    rms,
    with_missing,
)

from bayesmf import BayesianNMF
from bayesmf.datasets import make_nonnegative, make_sparse

pytestmark = no_stray_warnings


def fit(X, *rank, **parameters):
    return BayesianNMF(*rank, random_state=0, **parameters).fit(X)


def parts_problem():
    """Return (X, scores, components) with many zeros in both factors, which makes them unique."""
    rng = np.random.default_rng(0)
    scores, components = (
        rng.uniform(0.5, 2, shape) * (rng.random(shape) < 0.4) for shape in [(120, 4), (4, 50)]
    )
    return scores @ components + NOISE * rng.standard_normal((120, 50)), scores, components


def cosines(first, second):
    first, second = (a / np.linalg.norm(a, axis=1, keepdims=True) for a in (first, second))
    return first @ second.T


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("rank", [1, 4, 10])
def test_the_rank_and_the_truth_are_found(rank, missing):
    X, truth = planted(200, 100, rank)
    X = with_missing(X, missing)
    model = fit(X)
    assert model.n_components_ == rank
    assert min(model.components_.min(), model.scores_.min(), model.transform(X).min()) > 0
    least_squares = NOISE * np.sqrt(rank * 300 / np.isfinite(X).sum())
    assert rms(model.reconstruct() - truth) < 1.3 * least_squares


@pytest.mark.parametrize("inference", ["variational", "map"])
@pytest.mark.parametrize("rank", ["auto", 4])
def test_the_parts_themselves_are_found(rank, inference):
    X, _, components = parts_problem()
    model = fit(with_missing(X), rank, inference=inference)
    assert model.n_components_ == 4
    assert cosines(components, model.components_).max(axis=1).min() > 0.995


def test_weak_factors_are_found_beside_strong_ones():
    def error(seed):
        rng = np.random.default_rng(seed)
        groups = [
            size
            * rng.exponential(size=(150, 3))
            @ (rng.random((3, 60)) * rng.integers(2, size=(3, 60)))
            for size in (1, 10)
        ]
        truth = np.vstack(groups)
        return rms(fit(truth + NOISE * rng.standard_normal(truth.shape)).reconstruct() - truth)

    assert [seed for seed in range(20) if error(seed) > NOISE] == []


def test_a_rank_that_is_too_high_does_not_overfit():
    X, truth = planted(120, 50)
    errors = [rms(fit(X, rank).reconstruct() - truth) for rank in (3, 10)]
    assert errors[1] < 1.3 * errors[0]


@pytest.mark.parametrize("noise", ["gaussian", "gaussian_mixture"])
def test_point_estimates_have_exact_zeros_where_the_truth_has(noise):
    X, scores, components = parts_problem()
    model = fit(X, 4, inference="map", noise=noise)
    order = cosines(components, model.components_).argmax(axis=1)
    pairs = (model.components_[order], components), (model.transform(X)[:, order], scores)
    for found, truth in pairs:
        assert found[truth > 0].min() > 0
        assert found.min() == 0
        assert np.mean(found[truth == 0] == 0) > 0.1
    assert not model.components_std_.any()


@pytest.mark.parametrize("noise", ["auto", *FAMILIES[1:]])
def test_spikes_cost_a_robust_fit_little(noise):
    plain, spiked = (make_nonnegative(200, 100, 4, spikes=s, random_state=0) for s in (0, 0.05))
    model = fit(spiked.X, noise=noise)
    assert model.n_components_ == 4
    errors = [relative_error(m.reconstruct(), plain.truth) for m in (model, fit(plain.X))]
    assert errors[0] < 1.5 * errors[1]
    assert np.mean((model.outlier_probability(spiked.X) > 0.5) != spiked.outliers) < 0.005


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]], ids=str)
@pytest.mark.parametrize("scale", ["global", "features"])
def test_a_prior_on_the_components_sets_their_order_and_units(order, scale):
    X, scores, components = parts_problem()
    model = fit(X, 4, prior_mean=1000 * components[order], prior_precision=1e-2, scale=scale)
    assert relative_error(model.components_, 1000 * components[order]) < 0.05
    assert relative_error(model.scores_, scores[:, order] / 1000) < 0.05


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]], ids=str)
def test_a_prior_on_the_scores_sets_their_order_and_units(order):
    X, scores, components = parts_problem()
    model = fit(X, 4, score_prior_mean=scores[:, order], score_prior_precision=1e4)
    assert relative_error(model.components_, components[order]) < 0.05
    assert relative_error(model.transform(X), scores[:, order]) < 0.05


def test_a_high_precision_at_zero_switches_elements_off():
    X, _, components = parts_problem()
    model = fit(X, 4, prior_precision=np.where(components > 0, 1.0, 1e8))
    assert model.components_[components == 0].max() < 1e-3
    assert np.diagonal(cosines(components, model.components_)).min() > 0.995


def test_one_known_component_keeps_its_place_and_the_others_are_learned():
    X, _, components = parts_problem()
    known = np.arange(4)[:, None] == 2
    model = fit(X, 4, prior_mean=components * known, prior_precision=np.where(known[:, 0], 1e4, 1))
    assert relative_error(model.components_[2], components[2]) < 0.05
    assert cosines(components, model.components_).max(axis=1).min() > 0.99


def test_a_prior_speaks_for_a_column_that_was_never_observed():
    X, scores, components = parts_problem()
    X[:, 0] = np.nan
    model = fit(X, 4, prior_mean=components, prior_precision=1e4)
    assert rms(model.reconstruct()[:, 0] - scores @ components[:, 0]) < NOISE


def test_a_sparse_sample_of_cells_is_completed():
    problem = make_sparse(400, 300, 3, density=0.15, unstored="missing", random_state=0)
    model = fit(problem.X, unstored="missing")
    assert model.n_components_ == 3
    least_squares = 0.25 * problem.truth.std() * np.sqrt(3 * 700 / problem.X.nnz)
    assert rms(model.reconstruct() - problem.truth) < 1.5 * least_squares


@pytest.mark.parametrize("seed", range(5))
def test_data_that_are_all_negative_get_no_component(seed):
    # Every component dies in the start, whose retries must then work at the lower rank.
    rng = np.random.default_rng(seed)
    amounts = rng.gamma(0.5, 1, (100, 6)) @ rng.gamma(0.5, 1, (6, 60))
    model = fit(np.log(amounts / amounts.sum(axis=1, keepdims=True)))
    assert model.n_components_ == 0
    assert not model.reconstruct().any()
