"""The compiled core, in the best build that this processor can run."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from bayesmf._native.cores import on_all_places, usable_cores

_VARIABLE = "BAYESMF_INSTRUCTION_SET"
_OLDEST_FIRST = ["baseline", "avx2", "avx512"]


def _load(name: str) -> Any:
    return import_module(f"{__name__}.{name}._core")


def usable_instruction_sets() -> list[str]:
    """Return the builds that are installed and can run here, the best last."""
    best = _OLDEST_FIRST.index(_load("baseline").best_instruction_set())
    return [name for name in _OLDEST_FIRST[: best + 1] if find_spec(f"{__name__}.{name}")]


def _choose() -> str:
    usable = usable_instruction_sets()
    name = os.environ.get(_VARIABLE) or usable[-1]
    if name not in usable:
        raise ImportError(f"{_VARIABLE} is {name!r}, but only these can run here: {usable}.")
    return name


with on_all_places():
    instruction_set = _choose()
core: Any = _load(instruction_set)


def thread_count(n_jobs: int | None) -> int:
    """Follow scikit-learn, except that None means every core that this process may use."""
    if n_jobs is None:
        return min(usable_cores(), core.default_threads())
    return min(n_jobs, 1024) if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)
