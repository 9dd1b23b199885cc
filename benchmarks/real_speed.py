"""Speed on real matrices and at high ranks, with default estimators. Each is timed once."""

import time
from collections.abc import Iterator
from functools import partial
from time import process_time
from typing import Any

import numpy as np
from scipy.stats import gmean
from sklearn.decomposition import NMF, PCA

from bayesmf.datasets import make_low_rank
from benchmarks import peers
from benchmarks.footprint import footprint
from benchmarks.harness import Row, Run, at_least, at_most, benchmark, exactly
from benchmarks.images import best_f_measure, shrink
from benchmarks.models import bayesian_nmf, describe_fit, incremental_nmf, mean, robust_mf
from benchmarks.suite import all_tasks
from benchmarks.timing import Timing, race, ratio_row, time_iterations, timed


@benchmark
def face_speed(run: Run) -> Iterator[Row]:
    """`RobustMF()` and pyrpca on each face of Yale B, 64 x 32,256. Then 5% of the first face's
    pixels are set to black or white, and the fit is compared with their true values.
    """
    data = run.load("yaleb")
    faces = [
        shrink(data["X"][data["y"] == person], data["shape"], run.size(1, quick=12))[0]
        for person in np.unique(data["y"])
    ]
    for number, X in enumerate(faces, 1):
        ours, theirs = timed(partial(robust_mf().fit, X)), timed(partial(peers.pyrpca, X))
        yield ratio_row(f"Face {number}: pyrpca's time over ours", theirs, ours, at_least(5))
    lots = np.random.default_rng(0).random(faces[0].shape)
    model = robust_mf().fit(np.select([lots < 0.025, lots < 0.05], [0, 255], faces[0]))
    error = mean(abs(model.reconstruct() - faces[0])[lots < 0.05])
    yield Row("Absolute error under salt and pepper", error, at_most(6.3), describe_fit(model))


@benchmark
def video_speed(run: Run) -> Iterator[Row]:
    """`RobustMF()` and pyrpca on three clips, with the best F-measure of each one's residuals."""
    part = run.size(np.s_[:, :], quick=np.s_[::10, ::40])
    for name, target in {"highway": 15, "cdnet_traffic": 8, "sbi_hall": 8}.items():
        data = run.load(name)
        X, labels = data["X"][part].astype(float), data["groundtruth"][part]
        ours, theirs = timed(partial(robust_mf().fit, X)), timed(partial(peers.pyrpca, X))
        yield ratio_row(f"{name}: pyrpca's time over ours", theirs, ours, at_least(target))
        note = f"pyrpca: {best_f_measure(X - theirs.result, labels):.3f}"
        score = best_f_measure(X - ours.result.reconstruct(), labels)
        yield Row(f"{name}: F-measure", score, at_least(0.89) if name == "highway" else None, note)


@benchmark
def frame_latency(run: Run) -> Iterator[Row]:
    """`transform` of one frame of `highway` at a time, over a frame among 192."""
    X = run.load("highway")["X"][run.size(np.s_[:, :], quick=np.s_[:, ::100])].astype(float)
    model = robust_mf().fit(X)
    alone = Timing([timed(partial(model.transform, frame[None])).median for frame in X[::20]])
    bulk = Timing([timed(partial(model.transform, X[:192])).median / 192])
    yield ratio_row("One frame over a frame in bulk", alone, bulk, at_most(2))


@benchmark
def suite_speed(run: Run) -> Iterator[Row]:
    """softImpute's path of 9 penalties over `RobustMF()`, on the nine matrices of the suite that
    are not tables. It is written in NumPy, and R's package is timed too where it is installed.
    """
    fits = [
        (task, timed(partial(robust_mf().fit, task.train)))
        for task in all_tasks(run)
        if not task.is_table
    ]
    ratios = []
    for task, ours in fits:
        path = timed(partial(list, peers.soft_impute_path(task.train, standardize=False)))
        yield ratio_row(task.name, path, ours)
        ratios.append(path.median / ours.median)
    yield Row("Geometric mean", gmean(ratios), at_least(4))
    in_r = [peers.r_soft_impute_seconds(task.train) / ours.median for task, ours in fits]
    yield Row("The same for R's softImpute", gmean(in_r))


@benchmark
def long_speed(run: Run) -> Iterator[Row]:
    """100,000 x 50: curved functions of five factors, with noise. With a fifth missing,
    `RobustMF()` over NumPy's thin SVD; complete, `noise="gaussian"` over scikit-learn's PCA at
    our rank. Last, a planted table of that size in which only 100 rows have the sixth factor.
    """
    rng = np.random.default_rng(0)
    rows = run.size(100_000, quick=2000)
    loadings = rng.normal(size=(5, 50)) / 2  # those of `imputer_scale`
    X = np.sin(rng.normal(size=(rows, 5)) @ loadings)
    X += rng.normal(0, 0.1, X.shape)
    hidden = rng.random(X.shape) < 0.2
    ours = timed(partial(robust_mf().fit, np.where(hidden, np.nan, X)))
    svd = race({"svd": partial(np.linalg.svd, X, full_matrices=False)}, 3)["svd"]
    yield ratio_row("Our time in thin SVDs", ours, svd, at_most(4))
    error = np.sqrt(mean((ours.result.reconstruct() - X)[hidden] ** 2))
    yield Row("RMSE", error, at_most(0.255), describe_fit(ours.result))

    ours = race({"ours": partial(robust_mf(noise="gaussian").fit, X)}, 3)["ours"]
    pca = race({"pca": partial(PCA(ours.result.n_components_).fit_transform, X)}, 3)["pca"]
    yield ratio_row("Complete: our time over PCA's", ours, pca, at_most(4))

    scores = rng.normal(size=(rows, 6))
    scores[rng.permutation(rows)[100:], 5] = 0
    model = robust_mf().fit(scores @ rng.normal(size=(6, 50)) + rng.normal(0, 0.5, X.shape))
    yield Row("Rank with a rare factor", model.n_components_, exactly(6))


@benchmark
def covariate_cost(run: Run) -> Iterator[Row]:
    """`RobustMF()` on 400 x 30 with a covariate of 40 levels, over the same with its noise and
    scale named.
    """
    rng = np.random.default_rng(0)
    levels = rng.integers(40, size=400)
    X = make_low_rank(400, 30, 3, noise="gaussian", random_state=0).X
    X += rng.normal(size=(40, 30))[levels]
    models = {"default": robust_mf(), "named": robust_mf(noise="gaussian", scale="global")}
    names = levels.astype(str)[:, None]
    fits = {name: partial(model.fit, X, covariates=names) for name, model in models.items()}
    yield ratio_row("Default over named", *race(fits, run.size(5, quick=1)).values(), at_most(3))


@benchmark
def selection_cost(run: Run) -> Iterator[Row]:
    """`RobustMF()` on `leukemia_golub72`, over the same with the options that won named."""
    X = run.load("leukemia_golub72")["X"][:, :: run.size(1, quick=50)].astype(float)
    default = timed(partial(robust_mf().fit, X))
    noise = default.result.noise_
    scale = "features" if np.ptp(noise.feature_scales) else "global"
    named = robust_mf(noise=noise.family, scale="both" if np.ptp(noise.sample_scales) else scale)
    yield ratio_row(describe_fit(default.result), default, timed(partial(named.fit, X)), at_most(3))


@benchmark
def rank_cost(run: Run) -> Iterator[Row]:
    """An iteration under a Gaussian mixture on 2000 x 1000, at rank 50 over rank 10."""
    shape = run.size((2000, 1000), quick=(200, 100))
    high, low = (
        time_iterations(
            robust_mf(rank, noise="gaussian_mixture"), make_low_rank(*shape, rank, random_state=0).X
        )
        for rank in (50, 10)
    )
    yield ratio_row("Rank 50 over rank 10", high, low, at_most(6))


def longest_wait(columns: int, noise: str) -> tuple[float, str]:
    X = make_low_rank(100, columns, 45, random_state=0).X
    stamps = [time.perf_counter()]
    model = robust_mf(noise=noise)
    model.fit(X, callback=lambda _: stamps.append(time.perf_counter()))
    return np.diff([*stamps, time.perf_counter()]).max(), describe_fit(model)


@benchmark
def wide_high_rank(run: Run) -> Iterator[Row]:
    """`RobustMF` on 100 x 50,000 of rank 45 with outliers, in a fresh process. The default keeps
    Gaussian noise at so high a rank, so the dearer mixture is measured too.
    """
    for noise in ("auto", "gaussian_mixture"):
        memory = footprint(longest_wait, run.size(50_000, quick=200), noise)
        wait, fit = memory.result
        yield Row(f"{noise}: peak memory, MB", memory.peak, at_most(800), fit)
        yield Row(f"{noise}: longest wait between callbacks, seconds", wait, at_most(2))


@benchmark
def real_nmf_speed(run: Run) -> Iterator[Row]:
    """`BayesianNMF(20, inference="map")` against scikit-learn's `NMF` from NNDSVDa, which gets the
    fewest of 50, 100, ... 1600 iterations that reach our residual, or else the most.
    """
    every = run.size(1, quick=30)
    matrices = {
        "samson": run.load("samson")["X"][::every].astype(float),
        "logs of pbmc_facs_1k": np.log1p(run.load("pbmc_facs_1k")["X"][::every].astype(float)),
    }
    for name, X in matrices.items():
        ours = race({name: partial(bayesian_nmf(20, inference="map").fit, X)}, 3)[name]
        residual = np.linalg.norm(X - ours.result.reconstruct())
        for iterations in 50 * 2 ** np.arange(run.size(6, quick=1)):
            peer: Any = NMF(20, init="nndsvda", tol=0, max_iter=iterations, random_state=0)
            theirs = timed(partial(peer.fit, X))
            if peer.reconstruction_err_ <= residual:
                break
        yield ratio_row(f"{name}: {iterations} iterations over ours", theirs, ours, at_least(5))
        yield Row(f"{name}: our residual over theirs", residual / peer.reconstruction_err_)


@benchmark
def wide_stream(run: Run) -> Iterator[Row]:
    """`IncrementalNMF(warm_up=20)` on `highway` at 60 x 80, in batches of 6 frames, by processor
    time. The first four calls are its warm-up.
    """
    data = run.load("highway")
    X, _ = shrink(data["X"][: run.size(411, quick=30)], data["shape"], run.size(2, quick=10))
    model = incremental_nmf(warm_up=20)
    clock = [process_time()]
    for first in range(0, len(X), 6):
        model.partial_fit(X[first : first + 6])
        clock.append(process_time())
    seconds = np.diff(clock).tolist()
    note = f"{sum(seconds):.1f} s in all; rank {model.n_components_}"
    yield Row("Longest call, seconds", max(seconds), at_most(2), note)
    yield Row(
        "The same after the warm-up", max(seconds[4:]), note=f"median {np.median(seconds):.3f}"
    )
