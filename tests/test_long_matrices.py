"""Fits that begin on a sample of a matrix's long side."""

import sys

import numpy as np
import pytest
from estimators import run_python
from scale import chunked

from bayesmf import RobustMF
from bayesmf._sources import disk

ONE = {"random_state": 0, "n_jobs": 1}


def planted(shape, rank=4, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    return truth + rng.normal(0, 0.2, shape), truth, rng


def rms(values):
    return np.sqrt(np.mean(values**2))


def least_error(shape, rank, observed=1.0):
    """That of least squares at the true rank."""
    return 0.2 * np.sqrt(rank * sum(shape) / (observed * shape[0] * shape[1]))


@pytest.mark.parametrize("shape", [(30_000, 40), (40, 30_000)], ids=str)
@pytest.mark.parametrize(
    ("outliers", "missing", "center"), [(0, 0, None), (0.05, 0, "features"), (0.05, 0.1, "both")]
)
def test_the_whole_is_fitted_as_well_as_least_squares_would(shape, outliers, missing, center):
    X, truth, rng = planted(shape)
    if center:
        levels = rng.normal(5, 1, shape[1])
        X, truth = X + levels, truth + levels
    X += (rng.random(shape) < outliers) * rng.uniform(-10, 10, shape)
    X[rng.random(shape) < missing] = np.nan
    model = RobustMF(center=center, **ONE).fit(X)
    assert model.n_components_ == 4
    assert model.n_iter_ <= 15
    rank = 4 + (center == "features" and shape[1] > shape[0]) + (center == "both")
    limit = 1.15 * least_error(shape, rank, 1 - outliers - missing)
    assert rms(model.reconstruct() - truth) < limit


@pytest.mark.parametrize("wide", [False, True])
def test_a_factor_that_few_lines_have_is_found(wide):
    X, _, rng = planted((30_000, 40))
    rare = rng.choice(len(X), 12, replace=False)
    extra = np.outer(rng.normal(2, 0.5, 12), rng.normal(size=40))
    X[rare] += extra
    model = RobustMF(**ONE).fit(X.T if wide else X)
    assert model.n_components_ == 5
    short_side = model.scores_ if wide else model.components_.T
    direction = np.linalg.svd(extra)[2][0]
    assert np.linalg.norm(np.linalg.qr(short_side)[0].T @ direction) > 0.95


@pytest.mark.parametrize("wide", [False, True])
def test_a_factor_too_weak_for_the_sample_is_found(wide):
    X, _, rng = planted((60_000, 40))
    # It adds 12% to the noise's variance along it. The noise of 5000 rows reaches 19%.
    X += 0.2 * np.sqrt(0.12 / 40) * np.outer(rng.normal(size=len(X)), rng.choice([-1, 1], 40))
    assert RobustMF(scale="global", **ONE).fit(X.T if wide else X).n_components_ == 5


@pytest.mark.parametrize("shape", [(30_000, 40), (40, 30_000)], ids=str)
def test_a_wild_cell_outside_the_sample_bends_nothing(shape):
    X, truth, rng = planted(shape)
    cells = tuple(rng.choice(size, 5, replace=False) for size in shape)
    X[cells] = 1e9
    model = RobustMF(**ONE).fit(X)
    assert model.n_components_ == 4
    assert np.abs(model.reconstruct() - truth)[cells].max() < 0.5


def test_a_smaller_tol_settles_further_than_the_predictions_need():
    X = np.sin(planted((3000, 40))[1] / 3) + np.random.default_rng(1).normal(0, 0.05, (3000, 40))
    quick, thorough = (RobustMF(tol=tol, **ONE).fit(X) for tol in (1e-5, 1e-6))
    assert quick.n_iter_ < thorough.n_iter_
    change = quick.reconstruct() - thorough.reconstruct()
    assert rms(change) < 0.5 * rms(thorough.reconstruct(return_std=True)[1])


@pytest.mark.parametrize("shape", [(8000, 16), (4000, 40)], ids=str)
@pytest.mark.parametrize("missing", [0, 0.2])
def test_noisy_columns_get_scales_and_no_factors(shape, missing):
    _, truth, rng = planted(shape, seed=4)
    X = truth + rng.normal(size=shape) * rng.lognormal(-0.35, 0.8, shape[1])
    X[rng.random(shape) < missing] = np.nan
    assert RobustMF(**ONE).fit(X).n_components_ == 4


def test_noisy_rows_of_a_wide_matrix_get_scales_and_no_factors():
    _, truth, rng = planted((40, 3000), seed=1)
    scales = rng.lognormal(-0.7, 0.8, (40, 1)) * rng.lognormal(0, 0.8, 3000)
    model = RobustMF(**ONE).fit(truth + scales * rng.normal(size=truth.shape))
    assert model.n_components_ == 4
    assert np.ptp(model.noise_.sample_scales) > 0


@pytest.mark.parametrize("seed", range(3))
def test_blocks_that_few_rows_link_are_lined_up(seed):
    X, truth, _ = planted((6000, 40), seed=seed)
    X[:3000, :20] = X[3100:, 22:] = np.nan
    model = RobustMF(4, **ONE).fit(X)
    assert rms((model.reconstruct() - truth)[np.isnan(X)]) < 0.15


@pytest.mark.parametrize(("shape", "source"), [((26_000, 40), "dask"), ((40, 26_000), "disk")])
def test_blocks_of_rows_give_the_fit_in_memory(shape, source, tmp_path, monkeypatch):
    X, _, rng = planted(shape, rank=2)
    X += (rng.random(shape) < 0.05) * rng.uniform(-10, 10, shape)
    blocks = chunked(X, shape[0] // 3)
    if source == "disk":
        monkeypatch.setattr(disk, "_CELLS_IN_BLOCK", X.size // 3)
        np.save(tmp_path / "X.npy", X)
        blocks = np.load(tmp_path / "X.npy", mmap_mode="r")
    found, expected = (RobustMF(**ONE).fit(given).components_ for given in (blocks, X))
    # A fit of this size works on its cells in floats.
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(3))
def test_things_that_stand_still_for_a_while_stay_out_of_the_background(seed):
    rng = np.random.default_rng(seed)
    time, pixels = np.arange(200)[:, None], 6000
    lighting = np.sin(time / rng.uniform(5, 40, 4)) @ rng.normal(size=(4, pixels))
    truth = rng.uniform(50, 200, pixels) + lighting
    covered = abs(time - rng.uniform(0, 200, pixels)) < rng.uniform(5, 30, pixels)
    covered &= rng.random(pixels) < 0.08
    X = np.where(covered, rng.normal(rng.uniform(0, 255, pixels), 8, truth.shape), truth)
    X += rng.normal(0, 1.5, X.shape)
    assert rms(RobustMF(**ONE).fit(X).reconstruct() - truth) < rms(X - truth) / 4


@pytest.mark.parametrize("level", [0, 300])
def test_rows_without_noise_among_noisy_ones_are_fitted_exactly(level):
    """Their weights are so large that sums in floats would lose all of their digits."""
    X, truth, rng = planted((500, 250))
    exact = rng.random(500) < 0.5
    X[exact] = truth[exact]
    fitted = RobustMF(noise="gaussian", scale="both", **ONE).fit(X + level).reconstruct()
    assert rms((fitted - level - truth)[exact]) < 0.002


@pytest.mark.parametrize("shape", [(40, 20_000), (20_000, 40)], ids=str)
def test_the_spare_factors_of_the_start_are_gone_when_the_fit_ends(shape):
    X, _, _ = planted(shape)
    X[:20, 5] = np.nan
    assert RobustMF(**ONE).fit(X).n_components_ == 4


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
def test_the_columns_of_a_complete_wide_matrix_share_one_covariance():
    """One for each would take 200 MB, and several copies would live at once."""
    script = """
        import re, numpy as np, bayesmf
        peak = lambda: int(re.search(r"VmHWM:.*?([0-9]+)", open("/proc/self/status").read())[1])
        rng = np.random.default_rng(0)
        X = rng.normal(rng.normal(size=(60, 35)) @ rng.normal(size=(35, 40_000)), 0.2)
        before = peak()
        bayesmf.RobustMF(35, noise="gaussian", scale="global", n_jobs=1).fit(X)
        print((peak() - before) // 1024)
    """
    assert int(run_python(script)) < 300
