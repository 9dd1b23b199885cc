"""Warnings about a result that is valid, but may not be what the user meant."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from sys import _getframe
from typing import Any

_PACKAGE = str(Path(__file__).parents[1])
_DIFFERENT_UNITS = 100
_MANY_CELLS = 10**7
_empty_rows_known = ContextVar("empty_rows_known", default=False)
_silenced = ContextVar("silenced", default=False)


class BayesMFWarning(UserWarning):
    """The fit succeeded, but the data or the result deserves a look."""


class CostWarning(BayesMFWarning):
    """The work that is about to start will take far longer than its input suggests."""


def warn(message: str, category: type[Warning] = BayesMFWarning) -> None:
    """Warn, naming the first line outside this package."""
    if _silenced.get():
        return
    frame, level = _getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def _switched_on(switch: ContextVar[bool]) -> Iterator[None]:
    """Unlike a warning filter, this affects no other thread."""
    token = switch.set(True)
    try:
        yield
    finally:
        switch.reset(token)


def empty_rows_known() -> AbstractContextManager[None]:
    """Give no warning of wholly missing rows, because the fit has just given it."""
    return _switched_on(_empty_rows_known)


def silenced() -> AbstractContextManager[None]:
    """Give no warnings, for fits that the user does not see."""
    return _switched_on(_silenced)


def warn_of_empty(rows: int, columns: int = 0) -> None:
    counts = [f"{n} {name}(s)" for n, name in ((rows, "row"), (columns, "column")) if n]
    if counts and not _empty_rows_known.get():
        warn(f"{' and '.join(counts)} of X are wholly missing, and get the prior's wide deviation.")


def warn_of_data(model: dict[str, Any], whole: bool = True) -> None:
    """`whole` is false for one batch of a stream, where an empty column needs no warning."""
    if not len(model.get("likelihood.missing_curve.thresholds", ())):
        warn_of_empty(int(model["data.empty_rows"]), int(model["data.empty_columns"]) * whole)
    elif count := int(model["data.empty_columns"]):
        warn(f"{count} column(s) of X are wholly missing. Their values are rough guesses.")
    if count := int(model["data.censored_columns"]):
        warn(
            f"{count} column(s) of X are wholly censored, so the data give only a bound for them. "
            "Their fitted values say little more than that; consider leaving them out."
        )
    if model["data.disconnected"]:
        warn(
            "The observed cells of X fall into groups that share too few rows and columns to tie "
            "them together. A value between the groups is filled with its column's mean, and has "
            "a wide interval. For better fills, add samples that were measured in both."
        )
    if model["nonnegative"] and model["data.negative_share"] > 0.5:
        warn(
            f"{model['data.negative_share']:.0%} of the mass of X is negative, which non-negative "
            "factors cannot fit. Shift the data, or use RobustMF."
        )


def warn_of_units(model: dict[str, Any]) -> None:
    if model["data.spread_ratio"] > _DIFFERENT_UNITS:
        warn(
            f"Some columns of X vary {model['data.spread_ratio']:.0f} times as widely as others, "
            'and will decide the fit. If they are in different units, pass scale="features".'
        )


def warn_of_rank(rank: int, cap: int | None, most_possible: int) -> None:
    """Warn of a learned rank of 0, or one at `cap`, which is None for the default."""
    limit = min(cap or 50, most_possible)
    if rank == 0:
        warn("The fit has rank 0: no factor stands clear of the noise.")
    elif rank == limit:
        cure = "Raise max_components to look for more."
        if limit == most_possible:
            cure = "That is full rank, so the matrix may have no low-rank structure."
        warn(f"The fit ended at its cap of {limit} component(s). {cure}")


def warn_of_cost(shape: tuple[int, int], cause: str, cure: str) -> None:
    """Warn that a large sparse matrix is about to cost what a dense one would."""
    if shape[0] * shape[1] > _MANY_CELLS:
        message = f"X is sparse, but {cause} costs time for all its {shape[0]} x {shape[1]} cells."
        warn(f"{message} {cure}", CostWarning)
