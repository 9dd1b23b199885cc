"""The state of a fit in a file, from which a rerun resumes. See docs/scale.md."""

from __future__ import annotations

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bayesmf._native.records import Record, is_shared
from bayesmf._sources.protocol import Executor
from bayesmf._storage import archive
from bayesmf._version import __version__

KIND = "bayesmf checkpoint"
VERSION = 3

# Saving may take this long in all, and this share of the fit's time besides.
_FREE_SECONDS, _SHARE_OF_TIME = 1.0, 0.05
_CURE = "Delete it, or name another file, to start afresh."


class Checkpoint:
    """The core calls `resume` once, and `save` before an iteration if that is `due`.

    Attributes
    ----------
    seed : int
        That of `settings`, or if `any_seed` the one that the file was made with.
    """

    executor: Executor  # to be set before the core is called

    def __init__(
        self,
        path: Any,
        settings: Record,
        shape: tuple[int, int],
        any_seed: bool,
        warn: Callable[[str], None],
    ) -> None:
        if not isinstance(path, str | os.PathLike) or Path(path).is_dir():
            raise ValueError(f"checkpoint is {path!r}, but must be the path of a file, or None.")
        self._path, self._warn, self._has_warned = Path(path), warn, False
        archive.prepare(self._path)
        options = {name: _summary(value) for name, value in settings.items() if name != "threads"}
        self._identity: dict[str, Any] = {
            "written_by": __version__,
            "shape": list(shape),
            "options": options,
        }
        self._exists = self._path.exists() and self._path.stat().st_size > 0
        if self._exists:
            with archive.reading(self._path, KIND, math.inf, _CURE) as reader:
                cause = self._mismatch(reader.header, any_seed)
            if cause:
                raise ValueError(f"The checkpoint {self._path} {cause}. {_CURE}")
        self.seed: int = options["seed"]
        self._began, self._spent = time.monotonic(), 0.0

    def due(self) -> bool:
        return self._spent <= _FREE_SECONDS + _SHARE_OF_TIME * (time.monotonic() - self._began)

    def save(self, state: Record) -> None:
        began = time.monotonic()
        kinds = float | int | str | np.ndarray | None
        held = {key: value for key, value in state.items() if not isinstance(value, kinds)}
        distinct = {id(rows): rows for rows in held.values()}
        plain, arrays = archive.split({k: state[k] for k in state if k not in held}, "state.")
        header = {
            "format": KIND,
            "version": VERSION,
            **self._identity,
            "state": plain,
            "rows": {key: list(distinct).index(id(rows)) for key, rows in held.items()},
            "block_ends": [run.stop for run in self.executor.runs],
        }

        def all_arrays() -> Iterator[tuple[str, np.ndarray]]:
            yield from arrays.items()
            for place, rows in enumerate(distinct.values()):
                yield from _arrays_of(self.executor.records(rows), f"rows.{place}.")

        try:
            archive.write(self._path, header, all_arrays())
        except OSError as error:  # the disk is full, or on Windows another program has it open
            if not self._has_warned:
                self._warn(
                    f"The checkpoint {self._path} could not be saved ({error}). The fit goes on, "
                    "and will try again."
                )
            self._has_warned = True
        self._spent += time.monotonic() - began

    def resume(self) -> Record | None:
        if not self._exists:
            return None
        with archive.reading(self._path, KIND, math.inf, _CURE) as reader:
            places = reader.header["rows"]
            rows = {
                place: self.executor.rows_from(
                    _records(reader, f"rows.{place}.", self.executor.runs)
                )
                for place in set(places.values())
            }
            state = archive.joined(reader, reader.header["state"], "state.")
        return {**state, **{key: rows[place] for key, place in places.items()}}

    def _mismatch(self, saved: dict[str, Any], any_seed: bool) -> str | None:
        """Say why the file is not of this fit, if it is not. With `any_seed`, take its seed."""
        if (saved["version"], saved["written_by"]) != (VERSION, __version__):
            return (
                f"was written by bayesmf {saved['written_by']} in format {saved['version']}, and "
                f"this is {__version__}, which goes on only from its own, in format {VERSION}"
            )
        if saved["shape"] != self._identity["shape"]:
            return "is of other data, of {} samples x {} features".format(*saved["shape"])
        then, now = saved["options"], self._identity["options"]
        if any_seed:
            now["seed"] = int(then["seed"])
        changed = [name for name in {**now, **then} if then.get(name) != now.get(name)]
        names = dict.fromkeys(["model"] if "model" in changed else map(_parameter, changed))
        return f"was made with other options ({', '.join(names)})" if changed else None


def _summary(setting: Any) -> Any:
    if not isinstance(setting, np.ndarray):
        return setting
    return [*setting.shape, hashlib.sha256(setting.tobytes()).hexdigest()]


def _parameter(setting: str) -> str:
    """Return the estimator's name for one of the core's settings."""
    if setting.startswith("outlier_grid"):
        return "outlier_grid"
    return (
        "random_state"
        if setting == "seed"
        else setting.removeprefix("component_").replace(".", "_")
    )


def _arrays_of(records: Iterable[Record], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each block's arrays, and last a JSON "layout" of their lengths and the other fields."""
    lengths: dict[str, list[int]] = {}
    for b, record in enumerate(records):
        common, arrays = archive.split(record, "")
        for name, array in arrays.items():
            lengths.setdefault(name, []).append(len(array))
            yield f"{prefix}{b}.{name}", array
    yield f"{prefix}layout", np.array(json.dumps([common, lengths]))


def _records(reader: archive.Reader, prefix: str, runs: list[slice]) -> Iterator[Record]:
    """Yield the saved rows in these blocks, which need not be those that they were saved in."""
    ends = reader.header["block_ends"]
    saved = [slice(*edges) for edges in zip([0, *ends], ends, strict=False)]
    common, lengths = json.loads(str(reader.array(f"{prefix}layout")))
    loaded: dict[tuple[int, str], np.ndarray] = {}

    def piece(b: int, name: str, run: slice) -> np.ndarray:
        if (b, name) not in loaded:
            loaded.pop((b - 1, name), None)
            loaded[b, name] = reader.array(f"{prefix}{b}.{name}")
        return loaded[b, name][max(run.start - saved[b].start, 0) : run.stop - saved[b].start]

    def joined(name: str, run: slice) -> np.ndarray:
        first, last = np.searchsorted(ends, [run.start, run.stop - 1], side="right")
        if name == "left_out":  # a list of cells, each of which begins with its row
            lists = [reader.array(f"{prefix}{b}.{name}") for b in range(first, last + 1)]
            cells = np.concatenate([own for own in lists if own.size] or [np.empty((0, 1))])
            return cells[(run.start <= cells[:, 0]) & (cells[:, 0] < run.stop)]
        if is_shared(lengths[name], saved):
            return piece(0, name, slice(0, 1))
        return np.concatenate([piece(b, name, run) for b in range(first, last + 1)])

    for run in runs:
        yield {**common, **{name: joined(name, run) for name in lengths}}
