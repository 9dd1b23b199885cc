"""`IncrementalNMF`, in batches of 100 rows, beside a batch fit and `MiniBatchNMF`."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import MiniBatchNMF

from bayesmf.datasets import make_nonnegative
from benchmarks import peers
from benchmarks.footprint import footprint
from benchmarks.harness import Row, Run, at_least, at_most, benchmark
from benchmarks.models import Matrix, bayesian_nmf, incremental_nmf, relative_error, stream
from benchmarks.timing import Timing, ratio_row, take_turns, timed

PEER = "MiniBatchNMF"


def streaming_models(rank: int) -> dict[str, Any]:
    return {
        '`update="statistics"`': incremental_nmf(rank, update="statistics"),
        '`update="posterior"`': incremental_nmf(rank, update="posterior"),
        PEER: MiniBatchNMF(rank, batch_size=100, random_state=0),
    }


@benchmark
def stream_accuracy(run: Run) -> Iterator[Row]:
    """The residual after one pass, over that of scikit-learn's batch NMF after 400 iterations, on
    a planted 2000 x 1000 matrix of rank 20 and on scikit-learn's digits at rank 16.
    """
    planted = make_nonnegative(*run.size((2000, 1000), quick=(800, 100)), random_state=0).X
    for name, X, rank, limit in (
        ("Planted", planted, 20, 1.02),
        ("Digits", load_digits().data, 16, 1.08),
    ):
        batch_residual = relative_error(peers.nmf(X, rank), X)
        for label, model in streaming_models(rank).items():
            estimate = stream(model, X).transform(X) @ model.components_
            ratio = relative_error(estimate, X) / batch_residual
            yield Row(f"{name}, {label}", ratio, None if label == PEER else at_most(limit))


def time_more_rows(model: Any, X: Matrix) -> Timing:
    return timed(partial(stream, copy.deepcopy(model), X))


@benchmark
def stream_speed(run: Run) -> Iterator[Row]:
    """Rows of 1000 columns at rank 20: 4000 are timed, after 4000 have warmed each model up."""
    X = make_nonnegative(*run.size((8000, 1000), quick=(2000, 100)), random_state=0).X
    early, late = np.split(X, 2)
    measures = {
        label: partial(time_more_rows, stream(model, early), late)
        for label, model in streaming_models(20).items()
    }
    timings = take_turns(measures, run.size(5, quick=1))
    refit = timed(lambda: bayesian_nmf(20).fit(X))
    for label, timing in timings.items():
        yield Row(f"Rows a second, {label}", len(late) / timing.median)
        if label != PEER:
            yield ratio_row(f"Speed over {PEER}'s, {label}", timings[PEER], timing, at_least(1))
            batch = Timing([seconds * 100 / len(late) for seconds in timing.seconds])
            yield ratio_row(f"A refit of all rows over one more batch, {label}", refit, batch)


def stream_new_rows(n_batches: int, n_features: int) -> None:
    rng = np.random.default_rng(0)
    components = rng.exponential(size=(20, n_features))
    model = incremental_nmf(20)
    for _ in range(n_batches):
        model.partial_fit(rng.normal(rng.exponential(size=(100, 20)) @ components, 2))


@benchmark
def stream_memory(run: Run) -> Iterator[Row]:
    """Peak memory of a fresh process that streams 50,000 rows of 1000 columns at rank 20, over
    that for 5000 rows. The allocator is allowed 2%.
    """
    n_batches, n_features = run.size((50, 1000), quick=(10, 100))
    short, long = (footprint(stream_new_rows, n * n_batches, n_features) for n in (1, 10))
    yield Row("Ten times the rows", long.peak / short.peak, at_most(1.02), f"{long}; {short}")
