"""What a model file holds of single training rows, and what a model can do without them."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from estimators import (
    assert_same,
    each_variant,
    make,
    no_stray_warnings,
    outputs,
    planted,
    planted_counts,
    rms,
)

import bayesmf
from bayesmf import BayesianNMF, CountNMF, IncrementalNMF, RobustMF

pytestmark = no_stray_warnings
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs file modes and links")
N_ROWS = 47  # no other dimension has this length
X = planted(N_ROWS)[0]
FRAME = pd.DataFrame(X).rename("patient {}".format)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def reloaded(model, path, **keywords):
    model.save(path, **keywords)
    return bayesmf.load(path)


def arrays_in(path):
    with np.load(path) as file:
        return [file[name] for name in file if name != "header"]


def holds_any(path, values):
    numbers = np.concatenate([array.ravel() for array in arrays_in(path)])
    return np.isclose(numbers, np.reshape(values, (-1, 1)), rtol=1e-13, atol=0).any()


@each_variant
@pytest.mark.parametrize("keep_data", [False, True])
def test_without_scores_no_row_is_left_and_new_rows_get_the_same(name, keep_data, path):
    model = make(name).fit(FRAME)
    loaded = reloaded(model, path, keep_data=keep_data, keep_scores=False)
    assert b"patient" not in path.read_bytes()
    assert [array.shape for array in arrays_in(path) if N_ROWS in array.shape] == []
    assert not holds_any(path, X)
    found, expected = outputs(loaded, X), outputs(model, X)
    assert found.pop("noise_sample_scales").size == 0
    assert_same(found, {key: expected[key] for key in found})
    for again in reloaded(loaded, path), pickle.loads(pickle.dumps(loaded)):
        np.testing.assert_array_equal(again.transform(X), model.transform(X))


def test_what_needs_the_scores_names_the_keyword(path):
    model = reloaded(RobustMF(random_state=0).fit(X), path, keep_scores=False)
    for name in "scores_", "scores_std_", "sample_offsets_":
        with pytest.raises(AttributeError, match="keep_scores"):
            getattr(model, name)
    for ask in model.reconstruct, model.predict_interval, lambda: model.predict_entries(0, 0):
        with pytest.raises(ValueError, match="keep_scores"):
            ask()
    with pytest.raises(AttributeError, match="has no attribute 'brightness_'"):
        _ = model.brightness_
    assert bayesmf.stability(model, X, n_resamples=3).table["stability"].min() == 1
    assert model.fit(X).scores_.shape == (N_ROWS, 3)


@pytest.mark.parametrize("center", [None, "both"])
def test_covariates_are_kept_only_on_request(center, path):
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"age": rng.uniform(20, 90, N_ROWS), "site": rng.choice([*"ab"], N_ROWS)})
    model = RobustMF(center=center, random_state=0).fit(X, covariates=design)
    whole = reloaded(model, path, keep_data=True)
    assert holds_any(path, design["age"])
    np.testing.assert_array_equal(whole.reconstruct(), model.reconstruct())

    loaded = reloaded(model, path)
    assert not holds_any(path, design["age"])
    columns = [c for array in arrays_in(path) if len(array) == N_ROWS for c in array.T]
    assert not any(np.allclose(column, design["site"] == "b") for column in columns)
    np.testing.assert_array_equal(loaded.scores_, model.scores_)
    np.testing.assert_array_equal(*(m.impute(X, covariates=design) for m in (loaded, model)))
    for ask in loaded.reconstruct, loaded.predict_interval, lambda: loaded.predict_entries(0, 0):
        with pytest.raises(ValueError, match="keep_data"):
            ask()


def test_priors_of_single_rows_go_with_the_scores(path):
    prior = pd.DataFrame(np.random.default_rng(0).random((N_ROWS, 3)), FRAME.index)
    model = BayesianNMF(3, score_prior_mean=prior, score_prior_precision=1 + prior).fit(FRAME)
    loaded = reloaded(model, path, keep_scores=False)
    assert not holds_any(path, [prior, 1 + prior])
    np.testing.assert_allclose(loaded.score_prior_mean, prior.mean())
    assert model.score_prior_mean is prior


def test_the_largest_count_is_a_cell_too(path):
    counts = planted_counts(level=1e4)[0]
    CountNMF(random_state=0).fit(counts).save(path)
    assert str(counts.max()).encode() not in path.read_bytes()


def test_the_sums_over_one_unusual_row_of_a_stream_are_left_out(path):
    unusual = np.random.default_rng(0).uniform(5, 9, (1, 12))
    model = IncrementalNMF(warm_up=N_ROWS, noise="gaussian", scale="global", random_state=0)
    model.fit(X).partial_fit(unusual)
    for keep_data in True, False:
        model.save(path, keep_data=keep_data)
        with np.load(path) as file:
            assert any(key.startswith("stream.of_held.") for key in file) == keep_data
            if keep_data:
                squares = file["stream.of_held.energy"]
                assert np.allclose(squares / squares.max(), unusual**2 / unusual.max() ** 2)


def test_a_keyword_must_be_true_or_false(path):
    with pytest.raises(ValueError, match="keep_data is 'no'"):
        make("nmf").fit(X).save(path, keep_data="no")


def planted_stream(kind):
    rng = np.random.default_rng(3)
    scores = rng.exponential(size=(900, 6))
    if kind == "late factors":
        scores *= np.arange(900)[:, None] // 300 == np.arange(6) // 2
    truth = scores @ rng.gamma(0.5, 1, (6, 40))
    rows = truth + 0.1 * rng.standard_normal(truth.shape)
    return np.where(rng.random(rows.shape) < 0.3 * (kind == "missing"), np.nan, rows), truth


@pytest.mark.parametrize("kind", ["steady", "missing", "late factors"])
def test_a_stream_goes_on_without_its_rows(kind, path):
    rows, truth = planted_stream(kind)

    def rank_and_error(saved_at=None):
        model = IncrementalNMF(warm_up=500, random_state=0)
        for batch in np.split(rows, [3, 15, *range(50, 900, 50)]):
            model.partial_fit(batch)
            if model.n_samples_seen_ == saved_at:
                model = reloaded(model, path)
                assert not holds_any(path, rows[:saved_at:10])
        return model.n_components_, rms(model.reconstruct(rows) - truth)

    rank, error = rank_and_error()
    for saved_at in 3, 15, 300, 350, 550:
        resumed_rank, resumed_error = rank_and_error(saved_at)
        assert resumed_rank == rank == 6
        assert resumed_error < 1.05 * error


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode_and_a_link_stays_one(mode, path):
    path.touch()
    path.chmod(mode)
    (link := path.with_name("latest")).symlink_to(path)
    make("nmf").fit(X).save(link)
    assert (path.stat().st_mode & 0o777, link.is_symlink()) == (mode, True)
    assert bayesmf.load(path).n_components_ == 3


def test_only_a_file_is_replaced(tmp_path):
    with pytest.raises(OSError, match="not a file"):
        make("nmf").fit(X).save(tmp_path)
