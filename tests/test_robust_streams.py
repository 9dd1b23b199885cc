"""IncrementalRobustMF on tables, and what IncrementalNMF shares of its robustness."""

import pickle

import numpy as np
import pytest
from estimators import (
    FAMILIES,
    NOISE,
    assert_finite,
    assert_same,
    no_stray_warnings,
    outputs,
    planted,
    rms,
    with_missing,
)

import bayesmf
from bayesmf import IncrementalNMF, IncrementalRobustMF, RobustMF

pytestmark = no_stray_warnings
X, TRUTH = planted(1000, 30, 3)
RANDOM = np.random.default_rng(5)
WILD = RANDOM.random(X.shape) < 0.04
ROUGH = with_missing(X + WILD * RANDOM.uniform(2, 10, X.shape), 0.2)

each_stream = pytest.mark.parametrize("kind", [IncrementalRobustMF, IncrementalNMF])


def feed(model, rows, size=50):
    for first in range(0, len(rows), size):
        model.partial_fit(rows[first : first + size])
    return model


def stream(kind=IncrementalRobustMF, **options):
    return kind(**{"warm_up": 100, "random_state": 0, **options})


@each_stream
def test_one_pass_over_outliers_and_missing_values_comes_close_to_the_batch_fit(kind):
    model = feed(stream(kind), ROUGH)
    batch = RobustMF(center="features", random_state=0).fit(ROUGH)
    estimate, std = model.reconstruct(ROUGH, return_std=True)
    assert model.n_components_ == 3
    assert rms(estimate - TRUTH) < 1.15 * rms(batch.reconstruct() - TRUTH)
    assert 0.9 < np.mean(abs(estimate - TRUTH) < 1.96 * std) < 0.98
    assert np.mean((model.outlier_probability(ROUGH) > 0.5) != (WILD & ~np.isnan(ROUGH))) < 0.003


@pytest.mark.parametrize("noise", FAMILIES[1:])
def test_every_noise_family_goes_on_learning(noise):
    model = feed(stream(noise=noise), ROUGH[:600], 100)
    assert model.noise_.family == noise
    assert rms(model.reconstruct(ROUGH) - TRUTH) < NOISE


def test_columns_may_be_in_any_units_and_far_from_zero():
    units = np.logspace(-6, 6, 30)
    model = feed(stream(), (ROUGH + 1000) * units)
    assert rms(model.reconstruct((ROUGH + 1000) * units) / units - 1000 - TRUTH) < 0.6 * NOISE
    np.testing.assert_allclose(model.feature_offsets_ / units - 1000, TRUTH.mean(0), atol=0.15)


@each_stream
@pytest.mark.parametrize("row", [10, 500])
def test_one_huge_reading_spoils_nothing(kind, row):
    given = X.copy()
    given[row, 3] = 1e9
    assert rms(feed(stream(kind), given).reconstruct(X) - TRUTH) < 0.5 * NOISE


@each_stream
@pytest.mark.parametrize("change", ["level", "noise"])
def test_a_lasting_change_is_flagged_and_then_learned(kind, change):
    given = X.copy()
    given[400:, 3] += 5 if change == "level" else np.random.default_rng(1).normal(0, 3, 600)
    model = feed(stream(kind, scale="features"), given[:400])
    assert np.mean(model.outlier_probability(given[400:450])[:, 3] > 0.5) > 0.8
    feed(model, given[400:850])
    assert np.mean(model.outlier_probability(given[850:])[:, 3] > 0.5) < 0.1


@pytest.mark.parametrize("rows", [slice(200, 500), slice(100), slice(50, None)], ids=str)
@pytest.mark.parametrize("fault", ["dead", "shifted", "noisy"])
def test_a_sensor_is_watched_closely_again_after_a_long_fault(rows, fault):
    given = X + 10
    column = given[rows, 3]
    if rows.stop is None and fault != "shifted":
        column = column[:300]
    column += {"dead": -column, "shifted": 5, "noisy": RANDOM.normal(0, 3, len(column))}[fault]
    model = feed(stream(), given)
    assert model.n_components_ == 3
    assert rms(model.reconstruct(given[-100:])[:, 3] - given[-100:, 3]) < 1.3 * NOISE
    given[:, 3] += 10 * NOISE
    assert np.median(model.standardized_residuals(given[-100:])[:, 3]) > 7


def test_a_sensor_that_falls_quiet_keeps_its_noise():
    loudness = np.where(np.arange(1000) < 500, 1.0, 0.05)
    given = np.column_stack([X, loudness * np.random.default_rng(3).normal(size=1000)])
    noise = feed(stream(), given).noise_
    assert noise.std * noise.feature_scales[-1] > 0.5


def test_a_level_may_jump_far_beyond_the_digits_of_its_noise():
    given = X.copy()
    given[200:, 3] += 1.7e12
    model = feed(stream(), given)
    assert rms(model.reconstruct(given[-100:]) - given[-100:]) < NOISE


@each_stream
@pytest.mark.parametrize("length", [10, 30])
def test_a_burst_of_garbage_is_no_factor_and_is_flagged_again(kind, length):
    given = ROUGH.copy()
    given[300 : 300 + length] = 65535
    model = feed(stream(kind), given, 20)
    assert model.n_components_ == 3
    assert np.mean(model.outlier_probability(given[300:301]) > 0.5) > 0.5
    assert rms(model.reconstruct(ROUGH[-200:]) - TRUTH[-200:]) < 0.6 * NOISE


@pytest.mark.parametrize("seed", range(4))
def test_one_new_pattern_adds_one_factor(seed):
    rng = np.random.default_rng(seed)
    scores = rng.gamma(2, 1, (1500, 4))
    scores[:1000, 3] = 0
    given = scores @ rng.gamma(1, 1, (4, 20)) + rng.normal(0, 0.1, (1500, 20))
    given = with_missing(given + 4 * (rng.random(given.shape) < 0.005), 0.05)
    assert feed(stream(warm_up=500), given, 500).n_components_ == 4


def test_the_rank_grows_and_shrinks():
    rng = np.random.default_rng(2)
    more = rng.normal(size=(300, 2)) @ rng.normal(0, 0.5, (2, 30))
    model = feed(stream(forgetting=0.5), X[:200])
    ranks = [model.n_components_, feed(model, X[200:500] + more).n_components_]
    assert [*ranks, feed(model, np.vstack([X, X])).n_components_] == [3, 5, 3]


@pytest.mark.parametrize("rank", ["auto", 5])
def test_it_is_usable_after_batches_of_any_size(rank):
    model, seen = stream(n_components=rank), 0
    for size in 1, 1, 13, 120, 1, 30:
        assert_finite(model.partial_fit(X[seen : seen + size]), X[:5])
        seen += size
    assert model.n_components_ == (3 if rank == "auto" else 5)


def test_a_bad_batch_changes_nothing():
    model = feed(stream(), ROUGH[:200])
    twin = pickle.loads(pickle.dumps(model))
    for bad, words in (X[:5, :29], "29 features"), (np.full((2, 30), np.inf), "nfinit"):
        with pytest.raises(ValueError, match=words):
            model.partial_fit(bad)
    assert_same(*(outputs(feed(own, ROUGH[200:300]), X[:9]) for own in (model, twin)))


@each_stream
@pytest.mark.parametrize("seen", [50, 400])
def test_it_goes_on_from_a_file_without_its_rows(kind, seen, tmp_path):
    feed(stream(kind), ROUGH[:seen]).save(tmp_path / "stream.npz")
    model = feed(bayesmf.load(tmp_path / "stream.npz"), ROUGH[seen:])
    assert model.n_components_ == 3
    assert rms(model.reconstruct(ROUGH) - TRUTH) < 0.6 * NOISE


@each_stream
def test_it_may_be_saved_without_its_rows_after_every_batch(kind, tmp_path):
    model, path = stream(kind, warm_up=300), tmp_path / "stream.npz"
    for batch in np.split(ROUGH, 20):
        model.partial_fit(batch).save(path)
        model = bayesmf.load(path)
    unbroken = feed(stream(kind, warm_up=300), ROUGH, 100)
    assert model.n_components_ == 3
    assert rms(model.reconstruct(ROUGH) - TRUTH) < 1.1 * rms(unbroken.reconstruct(ROUGH) - TRUTH)


def test_the_published_rule_keeps_gaussian_noise_and_every_cell():
    named = stream(
        IncrementalNMF, update="posterior", noise="gaussian", scale="global", screen=False
    )
    default = stream(IncrementalNMF, update="posterior")
    assert_same(*(outputs(feed(own, ROUGH[:200]), X[:9]) for own in (named, default)))


@each_stream
def test_new_factors_in_a_large_batch_do_not_pass_for_noise(kind):
    model = stream(kind, warm_up=30).fit(planted(rank=1)[0])
    feed(model, planted(600)[0], 200)
    assert model.noise_.std < 1.5 * NOISE  # the rows that came before the factors leave a little
