"""The compiled core, in the best build that this processor can run."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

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


instruction_set = _choose()
core: Any = _load(instruction_set)
