"""The imputer on Dask arrays and frames: it learns from a sample, and fills block by block."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesmf._sources.labels import is_frame
from bayesmf._sources.protocol import is_lazy

_SAMPLED_ROWS = 2**16  # twice what the core learns from
_LEAST_CELLS = 16  # that each block gives of a column, so that a rare one is not lost


def is_dask(X: object) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return is_lazy(X) or (frames is not None and isinstance(X, frames.DataFrame))


def _in_row_blocks(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"X has {X.ndim} dimension(s), but must have two: samples x features.")
    return X.rechunk({1: -1}) if is_lazy(X) else X


def _sample_of_block(block: Any, share: float, seed: list[int]) -> Any:
    lots = np.random.default_rng(seed).random(len(block))
    observed = block.notna().to_numpy() if is_frame(block) else block == block
    order = np.argsort(lots)
    is_needed = (observed[order] & (observed[order].cumsum(axis=0) <= _LEAST_CELLS)).any(axis=1)
    lots[order[is_needed]] = 0
    return block[lots < share]


def sampled_rows(X: Any, seed: int) -> Any:
    """Return all rows of a short table, or a sample of a long one, in memory."""
    import dask

    X = _in_row_blocks(X)
    (n_rows,) = dask.compute(
        X[:, 0].map_blocks(np.ones_like, dtype=int).sum() if is_lazy(X) else X.shape[0]
    )
    share = _SAMPLED_ROWS / max(n_rows, 1)
    blocks = np.ravel(X.to_delayed()) if is_lazy(X) else X.to_delayed()
    sample = dask.delayed(_sample_of_block)
    parts = dask.compute(*(sample(block, share, [seed, k]) for k, block in enumerate(blocks)))
    if is_lazy(X):
        return np.concatenate(parts)
    from dask.dataframe.dispatch import concat

    return concat(list(parts))


def lazily(answer: Callable[[Any], Any], X: Any) -> Any:
    """Return the lazy result of `answer` for each block of rows. It must also take no rows."""
    X = _in_row_blocks(X)
    if not is_lazy(X):
        return X.map_partitions(answer, meta=answer(X._meta), enforce_metadata=False)
    none = answer(np.empty((0, X.shape[1]), X.dtype))
    return X.map_blocks(answer, chunks=(X.chunks[0], none.shape[1:]), meta=none)
