"""The command line with matrices on disk, clusters on loopback, and checkpoints."""

import socket

import anndata
import h5py
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from command_line import planted, run, summary, table
from distributed import LocalCluster
from scipy import sparse

import bayesmf
from bayesmf._cli import cluster, fit
from bayesmf._sources import disk
from bayesmf.io import _on_disk, read

DATA = planted()[0]
X = DATA.to_numpy()
QUICK = ("--noise", "gaussian_mixture", "--rank", 2, "--max-iter", 6)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr(disk, "_CELLS_IN_BLOCK", 15 * 12)
    monkeypatch.setattr(disk, "_FEWEST_ROWS", 1)
    monkeypatch.chdir(tmp_path)
    # The report is the slow part, and reads nothing of these matrices.
    monkeypatch.setattr("bayesmf._cli.results.write_report", lambda path, *_: path.touch())


def write(name, values=X, columns=DATA.columns):
    if name.endswith(".npy"):
        np.save(name, values)
    elif name.endswith(".h5"):
        with h5py.File(name, "w") as file:
            file.update({"run/values": values, "run/times": np.arange(40)})
    elif name == "array.zarr":
        zarr.save_array(name, values)
    else:
        adata = anndata.AnnData(values, pd.DataFrame(index=DATA.index), pd.DataFrame(index=columns))
        (adata.write_h5ad if name.endswith(".h5ad") else adata.write_zarr)(name)
    return name


def assert_same_results(found, expected):
    for name in "scores.csv", "components.csv", "reconstruction.csv", "outliers.csv":
        pd.testing.assert_frame_equal(table(found / name), table(expected / name), atol=1e-5)
    for name in "n_samples", "n_features", "n_missing", "sparse", "n_outliers":
        assert summary(found)[name] == summary(expected)[name]


@pytest.mark.filterwarnings("ignore:Writing zarr")
@pytest.mark.parametrize("name", ["a.h5", "array.zarr", "cells.zarr"])
def test_hdf5_and_zarr_are_read(name):
    np.testing.assert_array_equal(read(write(name)).values, X)


def test_an_array_is_chosen_by_its_path():
    with h5py.File("a.h5", "w") as file:
        file.update({"raw/counts": X, "clean": 2 * X})
    with pytest.raises(ValueError, match=r"--key: 'clean'.*'raw/counts'"):
        read("a.h5")
    np.testing.assert_array_equal(read("a.h5", key="/raw/counts").values, X)


@pytest.mark.parametrize(
    ("name", "values", "flags"),
    [
        ("a.npy", X, ("--floor", 0.5, "--log", "--drop", 2)),
        (
            "a.npy",
            np.nan_to_num(100 * X.T, nan=-9).astype(">i2"),
            ("--transpose", "--na-values=-9"),
        ),
        ("a.h5", X, ("--center", "both")),
        ("array.zarr", X.T, ("--transpose",)),
        ("a.h5ad", X, ()),
        ("a.h5ad", sparse.csr_matrix(X * (X > 1)), ("--log", "--unstored", "missing")),
    ],
)
def test_blocks_give_the_result_of_loading(tmp_path, name, values, flags):
    write(name, values)
    assert run("fit", name, "-o", "blocks", "--on-disk", *flags, *QUICK) == 0
    assert run("fit", name, "-o", "loaded", *flags, *QUICK) == 0
    assert_same_results(tmp_path / "blocks", tmp_path / "loaded")
    models = [bayesmf.load(f"{folder}/model.npz") for folder in ("blocks", "loaded")]
    np.testing.assert_array_equal(*(getattr(m, "feature_names_in_", []) for m in models))


def test_a_large_file_stays_on_disk_unasked(monkeypatch, capsys):
    monkeypatch.setattr(_on_disk, "_LARGEST_LOADED", 1000)
    assert run("fit", write("a.npy"), "-o", "out", "--model", "incremental") == 0
    assert "read in blocks" in capsys.readouterr().out
    assert run("fit", "a.npy", "-o", "loaded", "--no-on-disk", *QUICK) == 0
    assert "read in blocks" not in capsys.readouterr().out
    assert isinstance(read("a.npy").values, np.ndarray)


def test_apply_matches_features_in_each_block(tmp_path):
    assert run("fit", write("a.h5ad"), "-o", "fit", "--log", *QUICK) == 0
    write("b.h5ad", X[:, :0:-1], DATA.columns[:0:-1])
    for folder, flag in ("blocks", "--on-disk"), ("loaded", "--no-on-disk"):
        assert run("apply", "fit", "b.h5ad", "-o", folder, "--allow-absent", flag) == 0
    assert_same_results(tmp_path / "blocks", tmp_path / "loaded")


def test_what_cannot_stay_on_disk(capsys):
    DATA.to_csv("a.csv")
    infinite = X.copy()
    infinite[33, 4] = np.inf
    for name, message in [
        ("a.csv", "--on-disk needs"),
        (write("a.h5ad", sparse.csc_matrix(X)), "CSC"),
        (write("b.h5ad", sparse.csr_matrix(infinite)), "sample 's33', feature 'g4'"),
    ]:
        assert run("fit", name, "-o", "out", "--on-disk") == 2
        assert message in capsys.readouterr().err


def test_workers_listen_on_loopback_only(tmp_path, monkeypatch):
    addresses = []

    def spread(values, client):
        for process in psutil.Process(), *psutil.Process().children(recursive=True):
            addresses.extend(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")
        return cluster.spread(values, client)

    monkeypatch.setattr(fit, "spread", spread)
    flags = write("a.h5ad"), "--log", *QUICK
    assert run("fit", *flags, "-o", "workers", "--workers", 2, "--on-disk") == 0
    assert set(addresses) == {"127.0.0.1"}
    assert run("fit", *flags, "-o", "alone") == 0
    assert_same_results(tmp_path / "workers", tmp_path / "alone")


def test_a_running_scheduler_is_used_and_left_running(tmp_path):
    flags = write("a.h5ad", sparse.csr_matrix(X)), *QUICK
    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as running:
        assert run("fit", *flags, "-o", "there", "--scheduler", running.scheduler_address) == 0
        assert running.scheduler.n_tasks > 0
        assert len(running.scheduler.workers) == 1
    assert run("fit", *flags, "-o", "here") == 0
    assert_same_results(tmp_path / "there", tmp_path / "here")


@pytest.mark.parametrize("listens", [False, True])
def test_a_scheduler_that_does_not_answer(monkeypatch, capsys, listens):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert run("fit", write("a.npy"), "-o", "out", "--scheduler", address) == 2
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--workers", 0), "above 0"),
        (("--scheduler", "8786"), "an address like"),
        (("--workers", 2, "--model", "incremental"), "cannot help"),
    ],
)
def test_bad_cluster_flags(capsys, flags, message):
    assert run("fit", write("a.npy"), "-o", "out", *flags) == 2
    assert message in capsys.readouterr().err


def test_checkpoint(tmp_path, capsys):
    flags = write("a.npy"), "--checkpoint", "state", *QUICK
    assert run("fit", *flags, "-o", "first") == 0
    assert run("fit", *flags, "-o", "again", "--on-disk") == 0
    assert_same_results(tmp_path / "again", tmp_path / "first")
    for other, message in (("--seed", 1), "other options (--seed)"), (("--log",), "other data"):
        assert run("fit", *flags, "-o", "other", *other) == 2
        assert message in capsys.readouterr().err
