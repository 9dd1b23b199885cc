"""Bad options are refused by name, and lose nothing."""

import numpy as np
import pytest
from estimators import (
    DEFAULTS,
    assert_same,
    each_estimator,
    make,
    no_stray_warnings,
    outputs,
    planted,
)

pytestmark = no_stray_warnings
X, _ = planted()

BAD = {
    "n_components": [-1, 2.5, "3", None, True, 10**30],
    "max_components": [0, -1, 2.5, "auto"],
    "noise": ["laplace", 1, ["gaussian"]],
    "asymmetry": [0, 1, np.nan, None, "left"],
    "center": ["rows", True],
    "scale": ["columns", True],
    "screen": ["on", None, 1],
    "trim": [-0.1, 0.5, None, np.nan],
    "outlier_grid": [(5, 5), (-3, -4), (12,), (3.0, 4.0), 12, "rows", ((3, 4), 1)],
    "unstored": ["nan", None],
    "inference": ["gibbs"],
    "update": ["both"],
    "forgetting": [0, 1.5, np.nan, None],
    "warm_up": [0, 2.5, None],
    "prior_mean": [-1, np.nan, "auto", None, np.ones((3, 12)), np.ones((1, 1, 1)), []],
    "prior_precision": [0, np.inf, "wide", None],
    "score_prior_mean": [-1, np.ones(3)],
    "score_prior_precision": [0, -1],
    "n_noise_components": [0, 16, 1.5],
    "a0": [0, np.inf],
    "b0": [-1, np.nan],
    "a1": [0, "1"],
    "b1": [0],
    "alpha": [0],
    "n_init": [0, "auto"],
    "max_iter": [0, 1.5],
    "tol": [-1, np.nan, None],
    "n_jobs": [0, 1.5, "all"],
    "random_state": [-1, 2**32, "seed", 0.5],
}


@pytest.mark.parametrize(
    ("name", "option"),
    [
        (name, option)
        for name in [*DEFAULTS, "counts"]
        for option in BAD
        if option in make(name).get_params()
    ],
)
def test_a_bad_option_is_named_and_the_earlier_fit_stays(name, option):
    model = make(name).fit(X)
    good, expected = model.get_params()[option], outputs(model, X)
    for value in BAD[option]:
        with pytest.raises(ValueError, match=option):
            model.set_params(**{option: value}).fit(2 * X[:20])
    assert_same(outputs(model.set_params(**{option: good}), X), expected)


def test_an_outlier_grid_needs_outliers():
    with pytest.raises(ValueError, match=r"outlier_grid.*'gaussian'"):
        make("robust-gaussian", outlier_grid="matrix").fit(X)


@pytest.mark.parametrize("name", ["nmf", "stream"])
@pytest.mark.parametrize("shape", [(12, 3), (2, 12), (3, 11), (12,)])
def test_a_prior_of_the_wrong_shape_is_an_error(name, shape):
    with pytest.raises(ValueError, match=r"prior_mean.*3 of length 12"):
        make(name, n_components=3, prior_mean=np.ones(shape)).fit(X)


@each_estimator
def test_numpy_scalars_are_numbers(name):
    plain = {"n_components": 3, "tol": 0.5**16, "n_jobs": 1, "random_state": 7}
    scalars = {k: np.float32(v) if k == "tol" else np.uint8(v) for k, v in plain.items()}
    found, expected = make(name, **scalars).fit(X), make(name, **plain).fit(X)
    assert_same(outputs(found, X), outputs(expected, X))


@each_estimator
@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_seeds_the_fit(name, generator):
    first, second = (make(name, random_state=generator(3)).fit(X) for _ in range(2))
    assert_same(outputs(first, X), outputs(second, X))
