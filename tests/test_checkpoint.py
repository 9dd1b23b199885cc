"""A fit that goes on from a checkpoint is the fit that never stopped."""

import signal
import subprocess
import sys
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from release import RELEASES, checkpointed_fit
from scale import PROBLEM, assert_same_fit, at_iteration, chunked, noting

import bayesmf
from bayesmf import BayesianNMF, RobustMF
from bayesmf._storage.checkpoint import Checkpoint
from bayesmf.datasets import make_low_rank, make_nonnegative

X = PROBLEM.X
COMPLETE = make_low_rank(600, 80, 4, noise="gaussian", random_state=1).X
POSITIVE = make_nonnegative(600, 80, 4, random_state=0).X
STOP = at_iteration(3, lambda: True)

KILLED_FIT = """
import os, signal, sys, numpy, bayesmf

def die(progress):
    if (progress.stage, progress.iteration) == ("fit", 4):
        os.kill(os.getpid(), signal.SIGKILL)

bayesmf.RobustMF(checkpoint=sys.argv[2], random_state=0).fit(numpy.load(sys.argv[1]), callback=die)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


def test_rerun_of_a_killed_process(path, tmp_path):
    np.save(tmp_path / "X.npy", X)
    killed = subprocess.run([sys.executable, "-c", KILLED_FIT, tmp_path / "X.npy", path])
    assert killed.returncode == -signal.SIGKILL
    seen = []
    model = RobustMF(checkpoint=path, random_state=0).fit(X, callback=noting(seen))
    assert seen[0][0] == "fit"
    assert seen[0][1] > 1
    assert_same_fit(model, RobustMF(random_state=0).fit(X), 1e-12)


@pytest.mark.parametrize(
    ("kind", "options", "data"),
    [
        (RobustMF, {"noise": "gaussian", "center": "features", "tol": 1e-9}, COMPLETE),
        (RobustMF, {"noise": "gaussian_mixture", "outlier_grid": (8, 10), "n_init": 2}, X),
        (BayesianNMF, {}, POSITIVE),
        (BayesianNMF, {"inference": "map", "n_components": 4}, POSITIVE),
    ],
)
@pytest.mark.parametrize("rows", [(600,), (1, 299, 300)])
def test_rerun_in_other_blocks(path, kind, options, data, rows):
    model = kind(**options, checkpoint=path, random_state=0)
    model.fit(chunked(data), callback=STOP)
    assert_same_fit(model.fit(chunked(data, rows)), kind(**options, random_state=0).fit(data))


def test_an_unseeded_rerun_takes_the_seed_of_the_file(path):
    RobustMF(checkpoint=path, random_state=7).fit(X, callback=STOP)
    model = RobustMF(checkpoint=path, n_jobs=1).fit(X)
    assert_same_fit(model, RobustMF(random_state=7).fit(X))


def test_a_finished_fit_is_not_done_again(path):
    first, seen = RobustMF(checkpoint=path, random_state=0).fit(X), []
    again = RobustMF(checkpoint=path, random_state=0).fit(X, callback=noting(seen))
    assert_same_fit(again, first, 1e-12)
    assert len(seen) < first.n_iter_


def changed(cell, value):
    data = POSITIVE.copy()
    data[cell] = value
    return data


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (BayesianNMF(4), changed((5, 5), 1.0), "other data"),
        (BayesianNMF(4), POSITIVE[::-1], "other data"),
        (BayesianNMF(4), POSITIVE[1:], "other data, of 600 samples"),
        (BayesianNMF(3), POSITIVE, r"other options \(n_components\)"),
        (BayesianNMF(4, random_state=1), POSITIVE, r"\(random_state\)"),
        (BayesianNMF(4, prior_mean=[1, 2, 3, 4]), POSITIVE, r"\(prior_mean\)"),
        (RobustMF(4), POSITIVE, r"\(model\)"),
    ],
)
def test_other_data_or_options_are_refused(path, model, data, message):
    BayesianNMF(4, checkpoint=path, random_state=0).fit(POSITIVE, callback=STOP)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        model.set_params(checkpoint=path).fit(data)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "old", sorted(RELEASES.glob("*/*.checkpoint")), ids=lambda p: p.parent.name
)
def test_a_checkpoint_of_an_earlier_release_is_refused_and_kept(path, old):
    if old.parent.name == bayesmf.__version__:
        pytest.skip("This is that release.")
    path.write_bytes(old.read_bytes())
    with pytest.raises(ValueError, match=rf"written by bayesmf {old.parent.name}.*Delete it"):
        checkpointed_fit(path)
    assert path.read_bytes() == old.read_bytes()


@pytest.mark.parametrize("version", [1, 99])
def test_another_format_is_refused(path, version, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bayesmf._storage.checkpoint.VERSION", version)
        checkpointed_fit(path)
    with pytest.raises(ValueError, match=rf"in format {version},.*Delete it"):
        checkpointed_fit(path)


def test_any_fields_of_the_rows_are_kept_across_other_blocks(path):
    def rows_in(*edges):
        common = {"word": "w", "number": 2.0, "shared": np.ones((1, 2)), "none": np.empty((0, 0))}
        runs = [slice(*pair) for pair in pairwise(edges)]
        rows = [{**common, "own": np.arange(9.0)[run, None]} for run in runs]
        checkpoint = Checkpoint(path, {"seed": 0}, (9, 4), any_seed=False, warn=pytest.fail)
        checkpoint.executor = SimpleNamespace(runs=runs, records=iter, rows_from=list)
        return checkpoint, rows

    checkpoint, rows = rows_in(0, 4, 9)
    checkpoint.save({"rows": rows})
    checkpoint, rows = rows_in(0, 1, 7, 9)
    np.testing.assert_equal(checkpoint.resume(), {"rows": rows})


def test_other_files_are_refused_and_kept(path):
    model = BayesianNMF(4, checkpoint=path).fit(POSITIVE, callback=STOP)
    whole = path.read_bytes()
    model.save(path)
    assert bayesmf.load(path).checkpoint == str(path)
    for contents in path.read_bytes(), whole[: len(whole) // 2], b"a,b\n1,2\n":
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=r"not a bayesmf checkpoint.*name another file"):
            model.fit(POSITIVE)
        assert path.read_bytes() == contents


def test_a_bad_place_is_refused_before_any_work(tmp_path):
    seen = []
    with pytest.raises(FileNotFoundError, match="create the folder"):
        RobustMF(checkpoint=tmp_path / "absent" / "state").fit(X, callback=noting(seen))
    for place in tmp_path, True:
        with pytest.raises(ValueError, match="path of a file"):
            RobustMF(checkpoint=place).fit(X, callback=noting(seen))
    assert not seen


def test_an_interrupted_save_keeps_the_last(path, monkeypatch):
    model = BayesianNMF(checkpoint=path, random_state=0).fit(POSITIVE, callback=STOP)
    before = path.read_bytes()
    (path.parent / f".{path.name}.0123abcd.part").write_bytes(b"left by a killed process")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(POSITIVE)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_costly_saves_are_rare(path, monkeypatch):
    monkeypatch.setattr("bayesmf._storage.checkpoint._FREE_SECONDS", 0)
    monkeypatch.setattr("bayesmf._storage.checkpoint._SHARE_OF_TIME", 0)
    model, seen = BayesianNMF(checkpoint=path, random_state=0).fit(POSITIVE), []
    model.fit(POSITIVE, callback=noting(seen))
    assert seen[0] == ("fit", 1)


def test_a_checkpoint_that_cannot_be_saved_does_not_end_the_fit(path, monkeypatch):
    def refuse(*_):
        raise PermissionError("The file is in use by another process")

    expected = BayesianNMF(4, random_state=0).fit(POSITIVE)
    monkeypatch.setattr("pathlib.Path.replace", refuse)
    with pytest.warns(bayesmf.BayesMFWarning, match="could not be saved") as warned:
        model = BayesianNMF(4, checkpoint=path, random_state=0).fit(POSITIVE)
    assert_same_fit(model, expected)
    assert (len(warned), list(path.parent.iterdir())) == (1, [])
