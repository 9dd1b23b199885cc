"""Peak memory, measured in a fresh process so that nothing earlier counts."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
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
    own: float = 0.0  # the peak without the pages of mapped files, sampled every 5 ms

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
        status = Path(f"/proc/{pool.submit(os.getpid).result()}/status")
        measured, own = pool.submit(_measure, function, arguments), 0.0
        while not wait([measured], 0.005).done:
            with suppress(OSError, KeyError):  # it has died, as result() will say
                own = max(own, _megabytes("RssAnon", status))
        return replace(measured.result(), own=own)


def _measure(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Footprint:
    for name in ("RobustMF", "BayesianNMF", "CountNMF", "IncrementalNMF"):  # Imported on first use.
        getattr(bayesmf, name)
    imports = _megabytes("VmRSS")
    with threadpool_limits(1):
        result = function(*arguments)
    return Footprint(imports, _megabytes("VmHWM"), result)


def _megabytes(field: str, status: Path = _STATUS) -> float:
    fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
    return int(fields[field].split()[0]) * 1024 / 1e6
