"""Arrays on disk, read in blocks, against the same matrix in memory."""

import tracemalloc

import anndata
import h5py
import numpy as np
import pytest
import zarr
from scale import PROBLEM, assert_same_fit, at_iteration
from scipy import sparse

from bayesmf import BayesianNMF, IncrementalNMF, RobustMF, fit_anndata
from bayesmf._sources import disk, serial, spool
from bayesmf.datasets import make_low_rank, make_nonnegative, make_sparse

X = PROBLEM.X
COUNTS = make_sparse(600, 80, 3, density=0.4, random_state=0).X


@pytest.fixture(autouse=True)
def _little_memory(monkeypatch):
    monkeypatch.setattr(disk, "_CELLS_IN_BLOCK", 110 * 80)
    monkeypatch.setattr(spool, "_MOST_IN_MEMORY", 1000)
    monkeypatch.setattr(serial, "_LARGEST_COVARIANCES", 1000)


def memory_map(data, folder):
    np.save(folder / "X.npy", data)
    return np.load(folder / "X.npy", mmap_mode="r")


def swapped_by_columns(data, folder):
    return memory_map(np.asfortranarray(data.astype(">f8")), folder)


def zarr_array(data, folder):
    array = zarr.open(
        str(folder / "X.zarr"), mode="w", shape=data.shape, chunks=(50, 30), dtype=data.dtype
    )
    array[:] = data
    return array


def hdf5(data, folder):
    return h5py.File(folder / "X.h5", "w").create_dataset("X", data=data, compression="gzip")


def backed(data, folder):
    anndata.AnnData(data).write_h5ad(folder / "X.h5ad")
    return anndata.read_h5ad(folder / "X.h5ad", backed="r")


@pytest.mark.parametrize("store", [memory_map, swapped_by_columns, zarr_array, hdf5, backed])
def test_blocks_change_nothing_but_rounding(store, tmp_path):
    stored = store(X, tmp_path)
    model, expected = (RobustMF(center="both", random_state=0).fit(x) for x in (stored, X))
    assert_same_fit(model, expected)
    assert model.score(stored) == pytest.approx(expected.score(X))
    for method in "transform", "reconstruct", "impute", "outlier_probability", "predict_interval":
        found, wanted = getattr(model, method)(stored), getattr(expected, method)(X)
        np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("unstored", ["zero", "missing"])
def test_sparse_h5ad(unstored, tmp_path):
    matrices = backed(sparse.csr_matrix(COUNTS), tmp_path).X, COUNTS
    assert_same_fit(*(BayesianNMF(3, unstored=unstored, random_state=0).fit(x) for x in matrices))


def test_fit_anndata_of_a_backed_file(tmp_path):
    adata = backed(sparse.csr_matrix(COUNTS), tmp_path)
    fit_anndata(adata, BayesianNMF(3, random_state=0))
    expected = BayesianNMF(3, random_state=0).fit(COUNTS)
    np.testing.assert_allclose(adata.obsm["X_bayesmf"], expected.scores_, atol=1e-6)


def test_one_image_is_not_cut(tmp_path):
    matrices = hdf5(X, tmp_path), X
    assert_same_fit(*(RobustMF(outlier_grid="matrix", random_state=0).fit(x) for x in matrices))


def test_checkpoint(tmp_path):
    model = RobustMF(checkpoint=tmp_path / "state", random_state=0)
    stored = memory_map(X, tmp_path)
    model.fit(stored, callback=at_iteration(3, lambda: True))
    assert_same_fit(model.fit(stored), RobustMF(random_state=0).fit(X))


def test_stream(tmp_path):
    problem = make_nonnegative(600, 80, 4, random_state=0)
    stored = zarr_array(problem.X, tmp_path)
    model = IncrementalNMF(warm_up=100, random_state=0).fit(stored)
    assert (model.n_components_, model.n_samples_seen_) == (4, 600)
    assert np.std(model.reconstruct(stored) - problem.truth) < np.std(problem.X - problem.truth) / 2


def test_the_matrix_is_never_held_whole(tmp_path):
    data = (9 * make_low_rank(4000, 400, 2, noise="gaussian", random_state=0).X).astype(np.int16)
    stored = memory_map(data, tmp_path)
    tracemalloc.start()
    try:
        model = RobustMF(noise="gaussian", random_state=0).fit(stored)
        model.transform(stored)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.n_components_ == 2
    assert peak < data.nbytes / 2


def test_what_cannot_be_read_by_rows_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Save it as CSR"):
        RobustMF().fit(backed(sparse.csc_matrix(COUNTS), tmp_path))
    cube = hdf5(np.ones((3, 4, 5)), tmp_path)
    with pytest.raises(ValueError, match="two dimensions"):
        RobustMF().fit(cube)
    with pytest.raises(ValueError, match="one of its arrays: 'X'"):
        RobustMF().fit(cube.file)
