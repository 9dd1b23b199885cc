"""Fits on a real cluster of two worker processes, on loopback."""

import os
import signal
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scale import PROBLEM, assert_same_fit, at_iteration, chunked, error, noting
from scipy import sparse

from bayesmf import BayesianNMF, RobustMF
from bayesmf.datasets import make_sparse

X = PROBLEM.X
LONG = {"noise": "gaussian_mixture", "tol": 0, "max_iter": 12, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def cluster():
    # Otherwise a killed worker is given up if a busy machine is slow to start it again.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"})
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with patient, LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


def holders_of_rows(client):
    held = client.has_what().items()
    return [
        worker
        for worker, keys in held
        if any(key[0] == "bayesmf_rows" and len(key) == 3 for key in keys)
    ]


def kill(client, workers):
    """Kill workers of this cluster. Their nannies start new ones."""
    assert workers
    for pid in client.run(os.getpid, workers=workers).values():
        os.kill(pid, signal.SIGKILL)


def test_uneven_chunks_give_the_fit_in_memory(client):
    model, expected = (RobustMF(random_state=0).fit(data) for data in (chunked(X), X))
    assert model.n_components_ == expected.n_components_ == 4
    assert error(model) <= 1.02 * error(expected)
    assert_same_fit(model, expected)
    assert isinstance(model.scores_, da.Array)
    assert holders_of_rows(client)
    np.testing.assert_allclose(model.transform(chunked(X)), expected.transform(X), atol=1e-5)
    assert model.score(chunked(X)) == pytest.approx(expected.score(X))


def test_sparse_chunks_in_a_tree_of_two_levels(client):
    data = make_sparse(600, 80, 3, density=0.4, random_state=0).X
    arrays = chunked(sparse.csc_array(data), 60), data
    assert_same_fit(*(BayesianNMF(3, max_iter=5, random_state=0).fit(x) for x in arrays))


@pytest.mark.parametrize("count", [1, 2])
def test_killed_workers_change_nothing(client, count):
    seen = []
    note, strike = (
        noting(seen),
        at_iteration(6, lambda: kill(client, holders_of_rows(client)[:count])),
    )
    model = RobustMF(**LONG).fit(chunked(X), callback=lambda p: note(p) or strike(p))
    assert_same_fit(model, RobustMF(**LONG).fit(X))
    assert [i for stage, i in seen if stage == "fit"] == list(range(1, model.n_iter_ + 1))


def test_a_worker_killed_during_a_pass(client):
    timer = threading.Timer(0.03, lambda: kill(client, holders_of_rows(client)[:1]))
    before = set(client.nthreads())
    model = RobustMF(**LONG).fit(chunked(X), callback=at_iteration(2, timer.start))
    assert set(client.nthreads()) != before
    assert_same_fit(model, RobustMF(**LONG).fit(X))


def test_a_checkpoint_moves_to_a_cluster_and_back(client, tmp_path):
    model, seen = RobustMF(**LONG, checkpoint=tmp_path / "state"), []
    model.fit(X, callback=at_iteration(3, lambda: True))
    model.fit(
        chunked(X), callback=at_iteration(5, lambda: kill(client, holders_of_rows(client)[:1]))
    )
    assert_same_fit(model, RobustMF(**LONG).fit(X))
    assert_same_fit(model.fit(X, callback=noting(seen)), RobustMF(**LONG).fit(X))
    assert seen[0][1] > 3


def test_the_scheduler_forgets_old_passes_and_then_the_fit(client, cluster):
    tasks, counts = cluster.scheduler.tasks, []
    spans = cluster.scheduler.extensions["spans"].spans

    def count(progress):
        if progress.stage == "fit":
            counts.append((len(tasks), sum(len(span.groups) for span in spans.values())))

    model = RobustMF(**LONG).fit(chunked(X), callback=count)
    held, recorded = np.transpose(counts)
    assert len(held) == 12
    assert held.max() < 16 * 4  # a pass has 16 tasks
    assert recorded[-1] == recorded[0]
    del model
    deadline = time.monotonic() + 20
    while tasks and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not tasks


def test_a_model_outlives_its_client_but_for_the_training_scores(cluster, tmp_path):
    options = {"noise": "gaussian", "random_state": 0}
    with Client(cluster):
        model = RobustMF(**options).fit(chunked(X, 300))
    expected = RobustMF(**options).fit(X)
    np.testing.assert_allclose(model.transform(X), expected.transform(X), atol=1e-5)
    with pytest.raises(RuntimeError, match="before closing the client"):
        model.save(tmp_path / "model.npz")


def test_workers_of_another_release_are_refused(client, monkeypatch):
    monkeypatch.setattr("bayesmf._sources.dask.cluster.__version__", "0.0.1")
    with pytest.raises(ValueError, match=r"does not have bayesmf 0\.0\.1"):
        RobustMF().fit(chunked(X))


def test_a_failing_chunk_raises_its_own_error(client):
    def unreadable(chunk):
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        RobustMF().fit(chunked(X).map_blocks(unreadable, meta=X[:0]))


def test_scattered_data_that_is_lost_ends_the_fit(client):
    array = da.from_delayed(client.scatter(X), X.shape, X.dtype)
    strike = at_iteration(2, lambda: kill(client, list(client.nthreads())))
    with pytest.raises(RuntimeError, match="cannot compute again"):
        RobustMF(**LONG).fit(array, callback=strike)


def test_a_lazy_result_keeps_to_the_threads_of_its_worker(client):
    def on_a_large_machine():
        from unittest.mock import patch

        from bayesmf._sources.dask import tasks

        with patch.object(tasks, "thread_count", lambda n_jobs: 64):
            return tasks.task_threads(None, 1)

    assert client.submit(on_a_large_machine).result() == 1


def test_fits_inside_tasks_that_fill_every_thread_return_their_models(client):
    def fit(values):
        lazy = da.from_array(values, chunks=(len(values) // 2, -1))
        return RobustMF(4, noise="gaussian", scale="global", max_iter=3, random_state=0).fit(lazy)

    futures = [client.submit(fit, X, pure=False, workers=[name]) for name in client.nthreads()]
    for future in futures:
        assert future.result(timeout=100).scores_.shape == (len(X), 4)
