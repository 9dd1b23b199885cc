"""A list that moves to a temporary file once it is large."""

import pickle
import tempfile
import weakref
from typing import Any

_MOST_IN_MEMORY = 2**25  # bytes


class Spool:
    """Holds copies of what is appended. The file has no name, and goes when the spool does."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115
        self._edges = [0]
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._edges) - 1

    def append(self, item: Any) -> None:
        self._file.seek(self._edges[-1])
        pickle.dump(item, self._file, protocol=5)
        self._edges.append(self._file.tell())

    def __getitem__(self, place: int) -> Any:
        self._file.seek(self._edges[place])
        return pickle.load(self._file)
