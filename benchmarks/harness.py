"""What a benchmark is written with: the registry, the run's settings, rows and their targets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Skipped(Exception):
    """Something that a benchmark needs is absent. The message says how to get it."""


@dataclass(frozen=True)
class Target:
    text: str
    is_met: Callable[[float], bool]


def at_most(limit: float) -> Target:
    return Target(f"at most {limit:.4g}", lambda value: value <= limit)


def at_least(limit: float) -> Target:
    return Target(f"at least {limit:.4g}", lambda value: value >= limit)


def below(limit: float) -> Target:
    return Target(f"below {limit:.4g}", lambda value: value < limit)


def above(limit: float) -> Target:
    return Target(f"above {limit:.4g}", lambda value: value > limit)


def between(low: float, high: float) -> Target:
    return Target(f"{low:.4g} to {high:.4g}", lambda value: low <= value <= high)


def exactly(expected: int) -> Target:
    return Target(str(expected), lambda value: value == expected)


@dataclass(frozen=True)
class Row:
    """One figure. A row without a target only reports, and one without a value was skipped."""

    label: str
    value: float | None
    target: Target | None = None
    note: str = ""

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "skipped"
        if self.target is None:
            return ""
        return "met" if self.target.is_met(self.value) else "MISSED"


@dataclass(frozen=True)
class Run:
    """The command line's choices."""

    quick: bool
    data: Path | None
    output: Path

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def load(self, name: str) -> dict[str, Any]:
        """Return the arrays of a real data set."""
        if self.data is None:
            raise Skipped(f"needs --data DIR, a folder with {name}.npz")
        path = self.data / f"{name}.npz"
        if not path.is_file():
            raise Skipped(f"{path.name} is not in the --data folder")
        with np.load(path) as arrays:
            return dict(arrays)


def require(module: str, extra: str = "benchmarks") -> None:
    if find_spec(module) is None:
        raise Skipped(f"{module} is not installed; it comes with `pip install '.[{extra}]'`")


Benchmark = Callable[[Run], Iterator[Row]]
REGISTRY: dict[str, Benchmark] = {}


def benchmark(function: Benchmark) -> Benchmark:
    """Register a benchmark under the function's name. It runs with thread pools limited to one."""
    if function.__name__ in REGISTRY:
        raise ValueError(f"two benchmarks are named {function.__name__}; rename one")
    REGISTRY[function.__name__] = function
    return function
