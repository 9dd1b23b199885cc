"""The generators plant what their documentation says."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from bayesmf import datasets

GENERATORS = [
    partial(datasets.make_low_rank, 30, 20, 3, missing=0.1),
    partial(datasets.make_nonnegative, 30, 20, 3, spikes=0.1),
    partial(datasets.make_ratings, 30, 20, 3, density=0.3),
    partial(datasets.make_sparse, 30, 20, 3, density=0.3),
    partial(datasets.make_sparse, 30, 20, 3, density=0.3, unstored="missing"),
    datasets.make_picture,
]


def low_rank(noise, **options):
    problem = datasets.make_low_rank(300, 200, 4, noise=noise, random_state=0, **options)
    return problem, problem.X - problem.truth


def assert_drawn_from(values, distribution):
    assert stats.kstest(values.ravel(), distribution.cdf).pvalue > 1e-3


def stored_residuals(problem):
    cells = problem.X.tocoo()
    return cells.data - problem.truth[cells.row, cells.col]


@pytest.mark.parametrize("generate", GENERATORS)
def test_the_seed_decides_the_problem(generate):
    first, again, other = (generate(random_state=seed).X for seed in (1, 1, 2))
    if sparse.issparse(first):
        first, again, other = first.toarray(), again.toarray(), other.toarray()
    assert_array_equal(first, again)
    assert not np.array_equal(first, other, equal_nan=True)


@pytest.mark.parametrize("generate", GENERATORS)
def test_the_truth_has_the_rank_of_its_factors(generate):
    problem = generate(random_state=0)
    assert problem.truth.shape == problem.X.shape
    assert np.linalg.matrix_rank(problem.truth) == len(problem.components)


@pytest.mark.parametrize(
    ("noise", "scale", "distribution"),
    [
        ("gaussian", 1, stats.norm(0, 0.25)),
        ("student_t", 1, stats.t(3, scale=0.25)),
        ("rayleigh", 1, stats.rayleigh(-2, 2)),
        ("rayleigh", 0.5, stats.rayleigh(-1, 1)),
        ("exponential", 1, stats.expon()),
    ],
)
def test_smooth_noise_has_its_distribution(noise, scale, distribution):
    problem, errors = low_rank(noise, noise_scale=scale)
    assert_drawn_from(errors, distribution)
    assert not problem.outliers.any()


@pytest.mark.parametrize(
    ("noise", "deviation", "low"),
    [("outliers", 0.1, -10), ("spikes", 0.25, 5), ("clean_cells", 0, -10)],
)
def test_gross_errors_are_where_the_mask_says(noise, deviation, low):
    problem, errors = low_rank(noise)
    assert problem.outliers.mean() == pytest.approx(0.1, abs=0.005)
    assert errors[~problem.outliers].std() == pytest.approx(deviation, rel=0.02)
    assert np.quantile(errors[problem.outliers], 0.01) == pytest.approx(low, abs=0.4)


def test_the_mixture_leaves_cells_exactly_clean():
    problem, errors = low_rank("mixture")
    assert np.mean(errors == 0) == pytest.approx(0.45, abs=0.01)
    assert_drawn_from(errors[(errors != 0) & ~problem.outliers], stats.norm(0.05, 0.25))
    assert np.mean(abs(errors) > 2) == pytest.approx(0.2 * 3 / 5, abs=0.01)


def test_rounding_and_capping_act_on_the_gaussian_problem():
    plain, rounded, capped = (low_rank(noise)[0].X for noise in ("gaussian", "rounded", "capped"))
    assert_array_equal(rounded, np.round(plain))
    assert_array_equal(capped, np.minimum(plain, capped.max()))
    assert np.mean(capped == capped.max()) == pytest.approx(0.2, abs=0.001)


def test_missing_values_change_no_other_cell():
    full, holed = (low_rank("outliers", missing=share)[0] for share in (0, 0.3))
    observed = ~np.isnan(holed.X)
    assert observed.mean() == pytest.approx(0.7, abs=0.01)
    assert_array_equal(holed.X[observed], full.X[observed])
    assert_array_equal(holed.outliers, full.outliers & observed)


def test_rank_zero_is_pure_noise():
    problem = datasets.make_low_rank(50, 40, 0, noise="gaussian", random_state=0)
    assert not problem.truth.any()
    assert_drawn_from(problem.X, stats.norm(0, 0.25))


def test_spikes_change_no_other_nonnegative_cell():
    plain, spiked = (
        datasets.make_nonnegative(300, 200, spikes=share, random_state=0) for share in (0, 0.05)
    )
    assert plain.X.min() >= 0
    assert np.std(plain.X - plain.truth) == pytest.approx(plain.truth.std() / 4, rel=0.02)
    assert_array_equal(spiked.X != plain.X, spiked.outliers)
    assert spiked.outliers.mean() == pytest.approx(0.05, abs=0.005)


def test_ratings_are_stars_about_the_truth():
    problem = datasets.make_ratings(200, 300, random_state=0)
    assert problem.X.nnz == 3000
    assert_array_equal(np.unique(problem.X.data), [1, 2, 3, 4, 5])
    assert 0.5 < stored_residuals(problem).std() < 0.65


def test_sparse_counts_have_the_truth_as_their_mean():
    problem = datasets.make_sparse(300, 200, 3, density=0.5, random_state=0)
    assert problem.truth.mean() == pytest.approx(0.5)
    large = problem.truth > 1
    standardized = (problem.X.toarray() - problem.truth)[large] / np.sqrt(problem.truth[large])
    assert_allclose([standardized.mean(), standardized.std()], [0, 1], atol=0.05)


def test_sparse_observations_are_the_truth_with_noise():
    problem = datasets.make_sparse(300, 200, 3, density=0.1, unstored="missing", random_state=0)
    assert problem.X.nnz == 6000
    assert_drawn_from(stored_residuals(problem), stats.norm(0, 0.75))


@pytest.mark.parametrize("unstored", ["zero", "missing"])
def test_a_sparse_problem_can_be_far_too_large_to_be_dense(unstored):
    problem = datasets.make_sparse(10**6, 10**6, 1, density=1e-8, unstored=unstored, random_state=0)
    assert problem.X.nnz == pytest.approx(10_000, rel=0.05)


def test_the_picture_is_spoiled_by_text_and_missing_values():
    problem = datasets.make_picture(random_state=0)
    assert 0 < problem.truth.min() < problem.truth.max() < 1
    assert 0.05 < problem.outliers.mean() < 0.2
    assert np.all(problem.X[problem.outliers] == 1)
    assert np.isnan(problem.X).mean() == pytest.approx(0.2, abs=0.01)
    assert np.nanmax(abs(problem.X - problem.truth)[~problem.outliers]) < 0.06


@pytest.mark.parametrize(
    ("generate", "options", "message"),
    [
        (datasets.make_low_rank, {"noise": "cauchy"}, "noise must be one of 'gaussian'"),
        (datasets.make_low_rank, {"noise_scale": -1}, "noise_scale must be"),
        (datasets.make_low_rank, {"n_samples": 5}, "pass a rank of at most 5"),
        (datasets.make_nonnegative, {"n_features": 1e3}, "n_features must be an integer"),
        (datasets.make_ratings, {"rank": 0}, "rank must be an integer of at least 1"),
        (datasets.make_sparse, {"unstored": "nan"}, "unstored must be"),
        (datasets.make_picture, {"missing": 20}, "missing is a share of the cells"),
    ],
)
def test_bad_options_are_named(generate, options, message):
    with pytest.raises(ValueError, match=message):
        generate(**options)
