"""IncrementalNMF, under both of its updates."""

import pickle

import numpy as np
import pytest
from estimators import (
    NOISE,
    assert_finite,
    assert_same,
    no_stray_warnings,
    outputs,
    planted,
    rms,
    with_missing,
)
from scipy import sparse

import bayesmf
from bayesmf import BayesianNMF, IncrementalNMF

pytestmark = no_stray_warnings
X, TRUTH = planted(1200, 40, 4)


@pytest.fixture(params=["statistics", "posterior"])
def model(request):
    return IncrementalNMF(update=request.param, warm_up=100, random_state=0)


def feed(model, rows, size=50):
    for first in range(0, rows.shape[0], size):
        model.partial_fit(rows[first : first + size])
    return model


def group(seed, rows=400):
    """Return (X, truth) for rows that have two factors of their own."""
    rng = np.random.default_rng(seed)
    truth = rng.exponential(size=(rows, 2)) @ (rng.random((2, 40)) * (rng.random((2, 40)) < 0.5))
    return truth + NOISE * rng.standard_normal(truth.shape), truth


@pytest.mark.parametrize("rank", ["auto", 4])
@pytest.mark.parametrize("warm_up", [1, 10, 500])
def test_uneven_batches_all_count_and_the_model_is_usable_after_each(model, rank, warm_up):
    model.set_params(n_components=rank, warm_up=warm_up)
    seen = 0
    for size in 1, 13, 25, 1:
        model.partial_fit(X[seen : seen + size])
        seen += size
        assert model.n_samples_seen_ == seen
        assert_finite(model, X[:40])
    assert rms(model.reconstruct(X[:40]) - TRUTH[:40]) < 2 * NOISE


@pytest.mark.parametrize("rank", ["auto", 4])
@pytest.mark.parametrize("zeros", [10, 150])
@pytest.mark.parametrize("unit", [1, 1e-12])
def test_a_stream_can_begin_with_zeros(model, rank, zeros, unit):
    model.set_params(n_components=rank).partial_fit(np.zeros((zeros, 40)))
    assert_finite(model, X[:5] * unit)
    assert rms(feed(model, X * unit).reconstruct(X * unit) / unit - TRUTH) < NOISE


@pytest.mark.parametrize("size", [1, 50, 1200])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_one_pass_comes_close_to_the_batch_fit(model, size, missing):
    given = with_missing(X, missing)
    feed(model, given, size)
    assert model.n_components_ == 4
    assert model.n_missing_ == np.isnan(given).sum()
    assert model.noise_.std == pytest.approx(NOISE, rel=0.15)
    batch = BayesianNMF(random_state=0).fit(given)
    assert rms(model.reconstruct(given) - TRUTH) < 1.2 * rms(batch.reconstruct() - TRUTH)


def test_the_components_grow_more_certain_with_the_rows(model):
    def relative_std():
        return rms(model.components_std_) / rms(model.components_)

    feed(model, X[:300])
    early = relative_std()
    feed(model, X[300:])
    assert relative_std() == pytest.approx(early / 2, rel=0.2)


@pytest.mark.parametrize("rank", ["auto", 6])
@pytest.mark.parametrize("size", [10, 400])
def test_factors_that_appear_late_are_learned_and_early_ones_kept(model, rank, size):
    groups = [group(seed) for seed in range(3)]
    feed(model.set_params(n_components=rank), np.vstack([rows for rows, _ in groups]), size)
    assert model.n_components_ in (6, 7)
    for rows, truth in groups:
        assert rms(model.reconstruct(rows) - truth) < NOISE


def test_a_column_that_is_first_observed_late_is_learned(model):
    given = X.copy()
    given[:400, 7] = np.nan
    assert rms((feed(model, given).reconstruct(X) - TRUTH)[:, 7]) < NOISE


def test_forgetting_follows_a_drift(model):
    # Too slight to be taken for a new factor.
    gains = np.where(np.arange(40) == 0, 1.05, 1.0)
    drifted = np.vstack([X, X * gains])

    def lag(forgetting):
        stream = IncrementalNMF(**{**model.get_params(), "forgetting": forgetting})
        fitted = feed(stream, drifted).reconstruct(X * gains)
        return abs(np.mean((fitted - TRUTH * gains)[:, 0]))

    assert lag(0.7) < 0.3 * lag(1.0)


@pytest.mark.parametrize(("forgetting", "size"), [(0.5, 50), (0.99, 1), (0.01, 100)])
def test_forgetting_does_not_wear_out_a_steady_stream(model, forgetting, size):
    feed(model.set_params(forgetting=forgetting), X, size)
    assert rms(model.reconstruct(X) - TRUTH) < NOISE
    assert model.noise_.std == pytest.approx(NOISE, rel=0.3)


def test_batches_may_differ_in_form(model):
    forms = [np.float32, sparse.csr_array, with_missing, np.asarray]
    for step, batch in enumerate(np.split(X, 24)):
        model.partial_fit(forms[step % 4](batch))
    assert rms(model.reconstruct(X) - TRUTH) < 0.5 * NOISE


def test_the_warm_up_may_fall_on_empty_rows(model):
    given = np.where(np.arange(1200)[:, None] == 7, X, np.nan)
    assert model.partial_fit(given).n_samples_seen_ == 1200
    assert rms(feed(model, X).reconstruct(X) - TRUTH) < NOISE


def test_a_later_batch_of_missing_values_or_zeros_does_no_harm(model):
    feed(model, X[:300]).partial_fit(np.full((5, 40), np.nan)).partial_fit(np.zeros((5, 40)))
    assert model.n_samples_seen_ == 310
    assert rms(model.reconstruct(X) - TRUTH) < 0.5 * NOISE


@pytest.mark.filterwarnings("error::bayesmf.BayesMFWarning")
def test_the_missing_values_of_one_row_are_no_empty_columns(model):
    assert feed(model, with_missing(X[:120]), 1).n_samples_seen_ == 120


def test_memory_does_not_grow_with_the_stream(model):
    # Every tenth row is noise, which no factors fit and so the stream would like to keep.
    rng = np.random.default_rng(0)
    given = with_missing(
        np.where(np.arange(1200)[:, None] % 10, X, X + rng.normal(0, 0.3, X.shape))
    )
    model.set_params(n_components=4)
    sizes = [len(pickle.dumps(feed(model, given, 200))) for _ in range(10)]
    assert max(sizes) < 2.5 * sizes[0] < given.nbytes


def test_fit_begins_a_new_stream(model):
    expected = outputs(model.fit(X[:200]), X[:20])
    assert_same(outputs(feed(model, group(1)[0]).fit(X[:200]), X[:20]), expected)


@pytest.mark.parametrize("seen", [20, 300])
def test_a_bad_batch_changes_nothing_now_or_later(model, seen):
    twin = pickle.loads(pickle.dumps(feed(model, X[:seen])))
    for bad in X[:5, :39], X[:0], np.full((2, 40), np.inf), 1e300 * X[:5], [["a"] * 40]:
        with pytest.raises((ValueError, RuntimeError)):
            model.partial_fit(bad)
    with pytest.raises(ValueError, match="n_components"):
        model.set_params(n_components=9).partial_fit(X[:5])
    model.set_params(n_components="auto")
    assert model.n_samples_seen_ == seen
    assert_same(*(outputs(feed(stream, X[300:500]), X[:20]) for stream in (model, twin)))


@pytest.mark.parametrize("options", [{}, {"forgetting": 0.9, "random_state": None}], ids=str)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_saved_stream_goes_on_as_if_it_had_never_stopped(model, options, dtype, tmp_path):
    rows = with_missing(np.vstack([group(0, 200)[0], group(1, 200)[0]])).astype(dtype)
    path = tmp_path / "stream.npz"
    model.set_params(**options).partial_fit(rows[:5]).save(
        path, {"source": "a sensor"}, keep_data=True
    )
    for batch in np.array_split(rows[5:], 12):
        model.partial_fit(batch)
        bayesmf.load(path).partial_fit(batch).save(path, keep_data=True)
    assert_same(outputs(bayesmf.load(path), rows), outputs(model, rows))
    assert bayesmf.load(path).notes_ == {"source": "a sensor"}


def test_counts_go_past_32_bits(model):
    state = feed(model, X[:200]).__getstate__()
    many = 2.0**40
    state["_stream"]["rows_seen"] = many
    state["_fitted"].model.update({"data.n_samples": many, "data.n_missing": many})
    model.__setstate__(state)
    batch = with_missing(X[200:300])
    model.partial_fit(batch)
    assert model.n_samples_seen_ == 2**40 + 100
    assert model.n_missing_ == 2**40 + np.isnan(batch).sum()
    assert rms(model.reconstruct(X) - TRUTH) < 0.5 * NOISE


def test_a_prior_holds_the_components_of_a_stream_in_place(model):
    components = 10 * BayesianNMF(random_state=0).fit(X).components_[::-1]
    feed(model.set_params(n_components=4, prior_mean=components, prior_precision=100), X)
    assert rms(model.components_ - components) < 0.05 * rms(components)


def test_a_stream_has_no_training_rows(model):
    with pytest.raises(ValueError, match="keeps no training rows"):
        model.fit(X[:50]).reconstruct()
