"""Timing, in turns, so that a change in the machine's load reaches every contender."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.harness import Row, Target


@dataclass
class Timing:
    """The seconds of each turn, and what the last one returned."""

    seconds: list[float] = field(default_factory=list)
    result: Any = None

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    def __str__(self) -> str:
        unit, scale = ("s", 1) if self.median >= 1 else ("ms", 1000)
        low, high = scale * min(self.seconds), scale * max(self.seconds)
        return f"{scale * self.median:.3g} {unit} ({low:.3g} to {high:.3g})"


def timed(function: Callable[[], Any]) -> Timing:
    start = time.perf_counter()
    result = function()
    return Timing([time.perf_counter() - start], result)


def race(contenders: Mapping[str, Callable[[], Any]], turns: int) -> dict[str, Timing]:
    """Time each contender's call `turns` times."""
    return take_turns({name: lambda f=f: timed(f) for name, f in contenders.items()}, turns)


def take_turns(measures: Mapping[str, Callable[..., Timing]], turns: int) -> dict[str, Timing]:
    """Repeat measurements that do their own timing. A turn counts as its median."""
    timings = {name: Timing() for name in measures}
    for _ in range(turns):
        for name, measure in measures.items():
            turn = measure()
            timings[name].seconds.append(turn.median)
            timings[name].result = turn.result
    return timings


def ratio_row(label: str, top: Timing, bottom: Timing, target: Target | None = None) -> Row:
    """The ratio of two medians, with each one's range over the turns."""
    return Row(label, top.median / bottom.median, target, f"{top} over {bottom}")


def time_iterations(model: Any, X: Any, iterations: int = 8, **sides: Any) -> Timing:
    """Time iterations of the main loop, between calls of the callback. The result is the model."""
    stamps: list[float] = []

    def record(progress: Any) -> bool:
        if progress.stage == "fit":
            stamps.append(time.perf_counter())
        return len(stamps) > iterations

    model.set_params(tol=0).fit(X, callback=record, **sides)
    if len(stamps) < 2:
        raise RuntimeError("the fit ended before a whole iteration could be timed")
    return Timing(np.diff(stamps).tolist(), model)
