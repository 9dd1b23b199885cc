"""Speed on real matrices and at high ranks, with default estimators. Each is timed once."""

import time
from collections.abc import Iterator
from functools import partial
from time import process_time
from typing import Any

import numpy as np
from scipy.stats import gmean
from sklearn.decomposition import NMF

from bayesmf.datasets import make_low_rank
from benchmarks import peers
from benchmarks.footprint import footprint
from benchmarks.harness import Row, Run, at_least, at_most, benchmark
from benchmarks.images import best_f_measure, shrink
from benchmarks.models import bayesian_nmf, describe_fit, incremental_nmf, robust_mf
from benchmarks.suite import tasks
from benchmarks.timing import race, ratio_row, time_iterations, timed


@benchmark
def face_speed(run: Run) -> Iterator[Row]:
    """`RobustMF()` and pyrpca on each face of Yale B, 64 x 32,256."""
    data = run.load("yaleb")
    for person in np.unique(data["y"]):
        X, _ = shrink(data["X"][data["y"] == person], data["shape"], run.size(1, quick=12))
        ours, theirs = timed(partial(robust_mf().fit, X)), timed(partial(peers.pyrpca, X))
        yield ratio_row(f"Face {person + 1}: pyrpca's time over ours", theirs, ours, at_least(2))


@benchmark
def video_speed(run: Run) -> Iterator[Row]:
    """`RobustMF()` and pyrpca on all of `highway`, and ours on two threads."""
    data = run.load("highway")
    part = run.size(np.s_[:, :], quick=np.s_[::10, ::40])
    X, labels = data["X"][part].astype(float), data["groundtruth"][part]
    ours, theirs = timed(partial(robust_mf().fit, X)), timed(partial(peers.pyrpca, X))
    yield ratio_row("pyrpca's time over ours", theirs, ours, at_least(5))
    yield Row("F-measure", best_f_measure(X - ours.result.reconstruct(), labels), at_least(0.87))
    yield Row("pyrpca's F-measure", best_f_measure(X - theirs.result, labels))
    both = timed(partial(robust_mf(n_jobs=2).fit, X))
    yield ratio_row("One thread over two", ours, both, at_least(1.7))


@benchmark
def suite_speed(run: Run) -> Iterator[Row]:
    """`RobustMF()` over softImpute's path of 9 penalties, on the suite's matrices but tables."""
    ratios = []
    for task in tasks(run):
        if not task.is_table:
            path = timed(partial(list, peers.soft_impute_path(task.train, standardize=False)))
            row = ratio_row(task.name, timed(partial(robust_mf().fit, task.train)), path)
            ratios.append(row.value)
            yield row
    yield Row("Geometric mean", gmean(ratios), at_most(1))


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
