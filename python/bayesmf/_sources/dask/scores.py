"""The scores of a fit to a Dask array, which stay where their blocks are."""

import uuid
from collections.abc import Sequence
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np

from bayesmf._native.records import Factor, Record, factor_of, is_shared, rows_of

NO_CELLS = np.empty((0, 0))


def unique_name(prefix: str) -> str:
    return f"bayesmf-{prefix}-{uuid.uuid4().hex}"


def outline(record: Record) -> tuple[int, Factor]:
    """Return how many covariances a block's posteriors have, and those of its first row."""
    factor = factor_of(record, "factor")
    return len(factor["covariance"]), rows_of(factor, slice(1))


def lazy_scores(
    records: Sequence[Any], outlines: Sequence[tuple[int, Factor]], runs: list[slice]
) -> Factor:
    """Join the blocks' posteriors, which may be futures."""
    scores = dict(outlines[0][1])
    shared = is_shared([length for length, _ in outlines], runs)
    lengths = tuple(run.stop - run.start for run in runs)
    for part in ["mean"] if shared else ["mean", "covariance"]:
        name, key = unique_name(part), f"factor.{part}"
        graph = {
            (name, b, 0): record[key] if isinstance(record, dict) else (getitem, record, key)
            for b, record in enumerate(records)
        }
        scores[part] = da.Array(graph, name, (lengths, scores[part].shape[1:]), meta=NO_CELLS)
    return scores


def computed(scores: Factor) -> Factor:
    """Bring a fit's scores to this process."""
    try:
        mean, covariance = dask.compute(scores["mean"], scores["covariance"])
    except Exception as error:  # what Dask raises depends on what has gone, and on its release
        raise RuntimeError(
            "The training scores were on the cluster, and a worker or the client has gone. Save "
            "the model before closing the client. It can still score any rows, with transform(X)."
        ) from error
    return {**scores, "mean": mean, "covariance": covariance}
