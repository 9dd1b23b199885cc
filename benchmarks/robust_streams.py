"""`IncrementalRobustMF` on labelled video, on sensors and on planted streams."""

from collections.abc import Iterator
from statistics import mean, median
from time import process_time
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from bayesmf import IncrementalRobustMF, RobustMF
from bayesmf.datasets import make_low_rank
from benchmarks.harness import Row, Run, at_least, at_most, benchmark
from benchmarks.models import Matrix, relative_error, stream

CLIPS = "highway", "cdnet_traffic", "sbi_hall"
FOREGROUND, NOT_SCORED = 255, 170


def f_measure(mask: Matrix, labels: Matrix) -> float:
    found, wanted = mask & (labels != NOT_SCORED), labels == FOREGROUND
    return float(2 * (found & wanted).sum() / max(found.sum() + wanted.sum(), 1))


def streamed_masks(frames: Matrix, shape: Any) -> tuple[Matrix, list[float]]:
    """Return the masks, and the processor time of each batch."""
    model, masks, seconds = IncrementalRobustMF(outlier_grid=tuple(shape), n_jobs=1), [], []
    for batch in np.split(frames, range(50, len(frames), 10)):
        start = process_time()
        masks.append(model.partial_fit(batch).outlier_probability(batch) > 0.5)
        seconds.append(process_time() - start)
    return np.vstack(masks), seconds


@benchmark
def video_masks(run: Run) -> Iterator[Row]:
    """The F-measure of `outlier_probability > 0.5`. A stream gets 50 frames and then 10 at a time,
    and each batch is judged just after it is learned.
    """
    streamed, fitted = [], []
    for name in CLIPS:
        data = run.load(name)
        X, labels = (data[key][: run.size(None, quick=60)] for key in ("X", "groundtruth"))
        masks, seconds = streamed_masks(X, data["shape"])
        streamed.append(f_measure(masks, labels))
        yield Row(f"{name}, streamed", streamed[-1], note=f"{sum(seconds):.2f} s")
        longest = max(seconds[1:]) / median(seconds)
        yield Row(f"{name}: the longest later call over the median", longest, at_most(5))
        model = RobustMF(outlier_grid=tuple(data["shape"]), random_state=0).fit(X)
        fitted.append(f_measure(model.outlier_probability(X) > 0.5, labels))
        yield Row(f"{name}, `RobustMF`", fitted[-1])
    yield Row("Mean, streamed", mean(streamed), at_least(0.86))
    yield Row("Mean, `RobustMF`", mean(fitted), at_least(0.84))


def spike_precision(series: Matrix, wild: bool, n_rows: int = 4000, **options: Any) -> float:
    X, rng = series[~np.isnan(series).any(axis=1)][:n_rows], np.random.default_rng(0)
    spiked = (rng.random(len(X)) < 0.02) & (np.arange(len(X)) >= 1200)
    columns = rng.integers(X.shape[1], size=spiked.sum())
    X[spiked, columns] += 5 * X.std(axis=0)[columns]
    if wild:
        X[1100, 0] = 99999
    model, sizes = IncrementalRobustMF(random_state=0, **options).fit(X[:1000]), []
    for batch in np.split(X[1000:], range(24, len(X) - 1000, 24)):
        sizes.append(abs(model.standardized_residuals(batch)).max(axis=1))
        model.partial_fit(batch)
    return float(average_precision_score(spiked[1200:], np.concatenate(sizes)[200:]))


@benchmark
def sensor_spikes(run: Run) -> Iterator[Row]:
    """Of the first 4000 complete rows, 1000 are learned, and the rest are judged and then learned
    24 at a time. From row 1200 on, 2% have 5 deviations added to one cell. The figure is the
    average precision of each row's largest standardized residual, also after a reading of 99999.
    """
    for name in "series_airquality", "series_beijing":
        for wild in False, True:
            found = spike_precision(run.load(name)["X"], wild, run.size(4000, quick=1500))
            yield Row(name + ", with the wild reading" * wild, found, at_least(0.9))


@benchmark
def planted_streams(run: Run) -> Iterator[Row]:
    """One pass in batches of 100 over 4000 x 60 of rank 5, with outliers and 20% missing values.
    Each figure is the worst of three draws.
    """
    shape, ratios, ranks, covered = run.size((4000, 60), quick=(400, 30)), [], [], []
    for seed in range(run.size(3, quick=1)):
        planted = make_low_rank(*shape, 5, noise="outliers", missing=0.2, random_state=seed)
        model = IncrementalRobustMF(random_state=0)
        estimate, std = stream(model, planted.X).reconstruct(planted.X, return_std=True)
        batch = RobustMF(random_state=0).fit(planted.X).reconstruct()
        errors = [relative_error(found, planted.truth) for found in (estimate, batch)]
        ratios.append(errors[0] / errors[1])
        ranks.append(model.n_components_)
        covered.append(float(np.mean(abs(estimate - planted.truth) < 1.96 * std)))
    yield Row("Error over the batch fit's", max(ratios), at_most(1.15))
    yield Row("Rank", max(ranks, key=lambda rank: abs(rank - 5)))
    yield Row("Coverage of 95% intervals", min(covered), at_least(0.92))
