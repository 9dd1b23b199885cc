"""Dask arrays on the local schedulers, against the same matrix in memory."""

import pickle
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from scale import PROBLEM, assert_same_fit, chunked
from scipy import sparse

import bayesmf
from bayesmf import BayesianNMF, IncrementalNMF, RobustMF, _native
from bayesmf.datasets import make_low_rank, make_nonnegative, make_sparse

X = PROBLEM.X
COMPLETE = make_low_rank(600, 80, 4, noise="gaussian", random_state=1).X
POSITIVE = make_nonnegative(600, 80, 4, random_state=0).X


@pytest.fixture(scope="module")
def fits():
    return [RobustMF(center="both", random_state=0).fit(data) for data in (chunked(X), X)]


@pytest.mark.parametrize(
    ("kind", "options", "data"),
    [
        (RobustMF, {}, X),
        (RobustMF, {"noise": "gaussian"}, COMPLETE),
        (RobustMF, {"noise": "alamf", "scale": "features", "n_init": 2}, X),
        (RobustMF, {"outlier_grid": (8, 10)}, X),
        (RobustMF, {"outlier_grid": "matrix"}, X),
        (BayesianNMF, {}, POSITIVE),
        (BayesianNMF, {"inference": "map", "n_components": 4}, POSITIVE),
        (BayesianNMF, {"n_components": 4, "score_prior_mean": POSITIVE[:, :4] / 9}, POSITIVE),
    ],
)
def test_chunks_change_nothing_but_rounding(kind, options, data):
    model, expected = (kind(**options, random_state=0).fit(x) for x in (chunked(data), data))
    assert_same_fit(model, expected)
    np.testing.assert_allclose(
        model.reconstruct(None, True), expected.reconstruct(None, True), atol=1e-5
    )


@pytest.mark.parametrize("unstored", ["zero", "missing"])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_chunks(unstored, layout):
    data = make_sparse(600, 80, 3, density=0.4, unstored=unstored, random_state=0).X
    array = chunked(layout(data), columns=50)
    model, expected = (
        BayesianNMF(3, unstored=unstored, random_state=0).fit(x) for x in (array, data)
    )
    assert_same_fit(model, expected)
    np.testing.assert_allclose(model.transform(array), expected.transform(data), atol=1e-5)


@pytest.mark.parametrize(
    "array",
    [
        lambda x: chunked(x, 7, 5),
        lambda x: chunked(x, 1),
        lambda x: chunked(x, (0, 10, 0, 20)),
        lambda x: chunked(x, 7)[da.ones(30, dtype=bool, chunks=7)],
        lambda x: da.ma.masked_equal(chunked(np.where(np.isnan(x), 99, x), 7, 5), 99),
    ],
    ids=["tiles", "single rows", "empty chunks", "unknown sizes", "masked"],
)
def test_any_chunking(array):
    data = make_low_rank(30, 12, 2, noise="gaussian", missing=0.1, random_state=0).X
    model, expected = (
        RobustMF(noise="gaussian", random_state=0).fit(x) for x in (array(data), data)
    )
    assert_same_fit(model, expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-2), (np.int16, 1e-6)])
def test_other_types(dtype, tolerance):
    data = (5 * COMPLETE).astype(dtype)
    model, expected = (
        RobustMF(noise="gaussian", random_state=0).fit(x) for x in (chunked(data), data)
    )
    assert model.transform(chunked(data)).compute().dtype == expected.scores_.dtype
    np.testing.assert_allclose(model.reconstruct(), expected.reconstruct(), atol=tolerance)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, x: [model.scores_, model.scores_std_, model.sample_offsets_],
        lambda model, x: [model.transform(x), *model.transform(x, return_std=True)],
        lambda model, x: [model.reconstruct(), *model.reconstruct(x, return_std=True)],
        lambda model, x: [*model.predict_interval(), *model.predict_interval(x, 0.5)],
        lambda model, x: [model.impute(x), model.outlier_probability(x)],
        lambda model, x: [model.inverse_transform(model.scores_)],
    ],
)
def test_results_for_rows_are_lazy(fits, ask):
    def refuse(*_, **__):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        results = ask(fits[0], chunked(X))
    for result, expected in zip(results, ask(fits[1], X), strict=True):
        assert isinstance(result, da.Array)
        assert result.shape == expected.shape
        np.testing.assert_allclose(result.compute(), expected, atol=1e-5)


def test_score_and_entries(fits):
    model, expected = fits
    assert model.score(chunked(X)) == pytest.approx(expected.score(X))
    for cells in ([599, 250, 3, 3, -2], [0, 1, 2, 3, 4]), ([250], [7]), ([], []):
        np.testing.assert_allclose(
            model.predict_entries(*cells, True), expected.predict_entries(*cells, True), atol=1e-6
        )
    with pytest.raises(ValueError, match="600 lies outside"):
        model.predict_entries([600], [0])


def test_saved_and_pickled_models_hold_their_scores(fits, tmp_path):
    fits[0].save(tmp_path / "model.npz")
    for copy in bayesmf.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fits[0])):
        assert isinstance(copy.scores_, np.ndarray)
        assert_same_fit(copy, fits[1])


def test_rank_zero():
    noise = chunked(np.random.default_rng(0).normal(size=(600, 20)))
    with pytest.warns(bayesmf.BayesMFWarning, match="rank 0"):
        model = RobustMF(noise="gaussian", random_state=0).fit(noise)
    for scores in model.scores_std_, *model.transform(noise, return_std=True):
        assert scores.compute().shape == (600, 0)
    assert not model.reconstruct().compute().any()


def test_stream_learns_the_blocks_as_one_batch():
    model = IncrementalNMF(warm_up=100, forgetting=0.5, random_state=0).fit(chunked(POSITIVE, 200))
    expected = IncrementalNMF(warm_up=100, random_state=0)
    bounds = [expected.partial_fit(block).lower_bound_ for block in np.split(POSITIVE, 3)]
    np.testing.assert_array_equal(model.components_, expected.components_)
    assert model.lower_bound_ == pytest.approx(sum(bounds))


def test_infinity_is_found_in_its_row(fits):
    data = X.copy()
    data[420, 3] = np.inf
    with pytest.raises(ValueError, match="row 420, column 3"):
        RobustMF().fit(chunked(data))
    with pytest.raises(ValueError, match=r"row 400 of X.* row 20, column 3"):
        fits[0].transform(chunked(data)).compute()
    stream = IncrementalNMF(3, random_state=0).fit(POSITIVE[:50])
    with pytest.raises(ValueError, match="row 400 of X"):
        stream.partial_fit(chunked(data))
    assert stream.n_samples_seen_ == 50


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (da.ones(5), "two dimensions"),
        (da.ones((0, 5)), "at least one"),
        (da.ones((5, 5), dtype=complex), "real numbers"),
    ],
)
def test_what_is_no_matrix_is_refused(array, message):
    with pytest.raises(ValueError, match=message):
        RobustMF().fit(array)


def test_a_fit_in_memory_does_not_import_dask():
    script = (
        "import sys, numpy, bayesmf; bayesmf.RobustMF(1).fit_transform(numpy.eye(9) + 1);"
        "print('dask' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("n_jobs", "rows", "threads"), [(None, 600, 4), (None, 300, 2), (3, 300, 3)]
)
def test_a_lazy_result_takes_the_threads_where_it_is_computed(n_jobs, rows, threads, monkeypatch):
    model = RobustMF(2, noise="gaussian", n_jobs=n_jobs, random_state=0).fit(PROBLEM.X)
    lazy = model.transform(da.from_array(PROBLEM.X, chunks=(rows, -1)))
    used, transform = set(), _native.core.transform
    monkeypatch.setattr(_native, "usable_cores", lambda: 4)
    monkeypatch.setattr(_native.core, "default_threads", lambda: 4)
    monkeypatch.setattr(_native.core, "transform", lambda *a: used.add(a[2]) or transform(*a))
    lazy.compute(scheduler="synchronous")
    assert used == {threads}
