"""Peak memory, measured in a fresh process so that nothing earlier counts."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import bayesmf
from benchmarks.harness import Skipped

# getrusage will not do: on Linux a new process starts with its parent's peak.
_STATUS = Path("/proc/self/status")


@dataclass(frozen=True)
class Footprint:
    """Resident megabytes (1e6 bytes) after the imports and at the peak, and the call's result."""

    imports: float
    peak: float
    result: Any

    @property
    def growth(self) -> float:
        return self.peak - self.imports

    def __str__(self) -> str:
        return f"peak {self.peak:.0f} MB, of which Python and its imports {self.imports:.0f} MB"


def footprint(function: Callable[..., Any], *arguments: Any) -> Footprint:
    """Call a module-level function in a new process. Pass it paths, not large arrays."""
    if not _STATUS.exists():
        raise Skipped("peak memory is measured only on Linux")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, function, arguments).result()


def _measure(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Footprint:
    for name in ("RobustMF", "BayesianNMF", "IncrementalNMF"):  # Imported on first use.
        getattr(bayesmf, name)
    imports = _megabytes("VmRSS")
    with threadpool_limits(1):
        result = function(*arguments)
    return Footprint(imports, _megabytes("VmHWM"), result)


def _megabytes(field: str) -> float:
    fields = dict(line.split(":", 1) for line in _STATUS.read_text().splitlines())
    return int(fields[field].split()[0]) * 1024 / 1e6
