"""Extreme, degenerate and invalid values, for every estimator."""

import numpy as np
import pandas as pd
import pytest
from estimators import (
    NOISE,
    assert_finite,
    assert_same,
    each_continuous_variant,
    each_estimator,
    each_variant,
    make,
    no_stray_warnings,
    outputs,
    planted,
    relative_error,
    rms,
    with_missing,
)
from scipy import sparse

import bayesmf
from bayesmf import BayesMFWarning

pytestmark = no_stray_warnings
X, TRUTH = planted()


def replaced(where, value):
    changed = X.copy()
    changed[where] = value
    return changed


DEGENERATE = {
    "no noise": TRUTH,
    "no noise, holes": with_missing(TRUTH),
    "large offset": 1e6 + X,
    "wild cell": replaced((7, 5), 1e9),
    "full rank": planted(rank=12)[0],
    "zeros": np.zeros_like(X),
    "constant": np.full_like(X, 7.0),
    "negative constant": np.full_like(X, -7.0),
    "one nonzero cell": np.where(X.max() == X, X, 0),
    "one observed cell": np.where(X.max() == X, X, np.nan),
    "zero row": replaced(3, 0),
    "zero column": replaced(np.s_[:, 3], 0),
    "constant row": replaced(3, 2),
    "constant column": replaced(np.s_[:, 3], 2),
    "equal rows": X[[0] * 40],
    "one row": X[:1],
    "one column": X[:, :1],
    "one cell": X[:1, :1],
    "two by two": X[:2, :2],
}


@each_continuous_variant
@pytest.mark.parametrize("kind", DEGENERATE)
def test_degenerate_matrices_give_finite_results(name, kind):
    for dtype in "float64", "float32":
        matrix = DEGENERATE[kind].astype(dtype)
        assert_finite(make(name, max_iter=60).fit(matrix), matrix)


@each_variant
@pytest.mark.parametrize("value", [0.0, 7.0])
def test_a_constant_matrix_is_reproduced(name, value):
    constant = np.full_like(X, value)
    np.testing.assert_allclose(make(name).fit(constant).reconstruct(constant), value, atol=1e-2)


@each_continuous_variant
def test_a_matrix_without_noise_is_reproduced(name):
    assert relative_error(make(name).fit(TRUTH).reconstruct(TRUTH), TRUTH) < 1e-2


@pytest.mark.parametrize("name", ["robust", "robust-gaussian", "robust-centered"])
def test_a_large_offset_does_not_hide_the_factors(name):
    assert rms(make(name).fit(1e6 + X).reconstruct() - 1e6 - TRUTH) < 2 * NOISE


@each_variant
@pytest.mark.parametrize("rank", [0, 1, 11, 12])
def test_a_given_rank_is_kept_exactly(name, rank):
    model = make(name, n_components=rank, max_iter=60).fit(X)
    assert model.components_.shape == (rank, 12)
    assert_finite(model, X)


@each_variant
def test_restarts_with_a_given_rank_survive_a_matrix_of_zeros_and_missing_values(name):
    zeros = with_missing(np.zeros((20, 66)), 0.9)
    for rank in range(4, 12):
        model = make(name, n_components=rank, n_init=3, max_iter=5, random_state=rank)
        assert_finite(model.fit(zeros), zeros)


@each_estimator
def test_an_impossible_rank_is_an_error(name):
    with pytest.raises(ValueError, match=r"n_components is 13.*at most 12"):
        make(name, n_components=13).fit(X)


@each_continuous_variant
def test_pure_noise_has_rank_zero_and_every_method_works(name, tmp_path):
    noise = np.random.default_rng(0).standard_normal((60, 30))
    with pytest.warns(BayesMFWarning, match="rank 0"):
        model = make(name).fit(noise)
    assert model.n_components_ == 0
    assert len(model.get_feature_names_out()) == 0
    assert_finite(model, with_missing(noise))
    model.save(tmp_path / "model.npz")
    assert_same(outputs(bayesmf.load(tmp_path / "model.npz"), noise), outputs(model, noise))


@each_estimator
def test_a_fit_that_ends_at_the_cap_warns(name):
    with pytest.warns(BayesMFWarning, match="cap of 2.*max_components"):
        assert make(name, max_components=2).fit(X).n_components_ == 2


@each_estimator
@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csc_array, pd.DataFrame])
def test_infinity_is_an_error_with_its_count_and_first_place(name, container):
    bad = container(replaced(([4, 4, 30], [9, 2, 0]), [np.inf, -np.inf, np.inf]))
    model = make(name).fit(X)
    methods = ["fit", "transform", "reconstruct", "impute", "outlier_probability", "score"]
    for method in methods:
        with pytest.raises(ValueError, match=r"infinity in 3 cell.*row 4, column 2"):
            getattr(model, method)(bad)


@pytest.mark.filterwarnings("error::bayesmf.BayesMFWarning")
@pytest.mark.parametrize("name", ["nmf", "stream"])
def test_negative_cells_warn_only_when_they_are_most_of_the_mass(name):
    assert (X - 0.5 < 0).mean() > 0.05
    assert make(name, n_components=3).fit(X - 0.5).components_.min() >= 0
    with pytest.warns(BayesMFWarning, match="negative"):
        make(name, n_components=3).fit(X - 3)


@pytest.mark.parametrize("name", ["robust-gaussian", "nmf"])
def test_a_fit_that_overflows_stops_and_names_the_iteration(name):
    with pytest.raises(RuntimeError, match=r"non-finite at iteration \d+"):
        make(name, noise="gaussian").fit(replaced((7, 5), 1e300))


@each_continuous_variant
@pytest.mark.parametrize(("dtype", "value"), [("float64", 1e300), ("float32", 3e38)])
def test_the_largest_numbers_never_give_a_silent_nan(name, dtype, value):
    huge = replaced((7, 5), value).astype(dtype)
    fitted = make(name).fit(X.astype(dtype))
    for compute in lambda: make(name).fit(huge).components_, lambda: fitted.transform(huge):
        try:
            result = compute()
        except (RuntimeError, ValueError) as error:
            assert "extreme" in str(error)  # noqa: PT017
        else:
            assert np.isfinite(result).all()
