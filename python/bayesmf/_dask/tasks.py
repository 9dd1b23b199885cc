"""What a pass is made of, on any scheduler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from bayesmf._dask.matrix import ChunkReader
from bayesmf._executor import Record
from bayesmf._native import core

T = TypeVar("T")

_FAN_IN = 8


@dataclass(frozen=True, repr=False)
class Order:
    """All that the blocks of one pass have in common."""

    message: Record
    read: ChunkReader
    threads: int


def run_chunk(
    order: Order, chunk: Any, first_row: int, rows: Record | None, stand_in: Record | None
) -> tuple[Record, Record | None]:
    cells = order.read(chunk).for_core()
    return core.run_block(cells, first_row, order.message, rows, stand_in, order.threads)


def add_statistics(parts: list[Record]) -> Record:
    return core.add_statistics(parts)


def groups(parts: Sequence[T]) -> list[list[T]]:
    """Return one level of the tree of sums, whose shape depends on the number of blocks alone."""
    return [list(parts[first : first + _FAN_IN]) for first in range(0, len(parts), _FAN_IN)]
