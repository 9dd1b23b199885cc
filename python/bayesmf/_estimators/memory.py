"""What a user is told when memory runs out."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


@contextmanager
def explaining_memory(what: str, n_numbers: float, cure: str) -> Iterator[None]:
    """Add to a MemoryError the size of `what`, which has this many float64s, and the cure."""
    try:
        yield
    except MemoryError as error:
        size = 8 * n_numbers
        amount = f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
        cause = "" if str(error) in ("", "std::bad_alloc") else f" ({error})"
        raise MemoryError(f"Out of memory{cause}. {what} about {amount}. {cure}") from error


def explaining_fit(
    shape: tuple[int, int], settings: dict[str, Any]
) -> AbstractContextManager[None]:
    """A fit keeps about three means and covariances for each row and column: see docs/scale.md."""
    rank = int(settings["n_components"] or settings["max_components"] or min(50, *shape))
    return explaining_memory(
        f"Besides X, a fit of {shape[0]} x {shape[1]} cells at rank {rank} can need",
        3 * sum(shape) * (rank + rank * (rank + 1) / 2),
        "Lower n_components or max_components, or fit the matrix from disk or on a cluster.",
    )
