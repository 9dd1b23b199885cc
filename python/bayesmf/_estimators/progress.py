"""Telling the user how a fit is going."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tqdm import tqdm

_BAR = "{percentage:3.0f}%|{bar:24}| {elapsed} {desc}"
_STAGES = {"noise": "choosing the noise", "start": "starting", "fit": "fitting"}


@dataclass(frozen=True)
class Progress:
    """What a fit's callback is told after each iteration.

    Attributes
    ----------
    stage : str
        "noise" while noise models are compared on a sample, "start", then "fit" for the main loop.
    iteration : int
        Within the stage, or the restart. It is 0 for the sweeps that find a robust start.
    n_components : int
    lower_bound : float
        Of the state that is being tried, or NaN where it has none yet.
    """

    stage: str
    iteration: int
    n_components: int
    lower_bound: float


class Bar(tqdm):
    monitor_interval = 0  # or tqdm starts a thread, even for a bar that is not shown


class Reporter:
    """Passes the core's progress to a callback, and draws a bar on standard error."""

    def __init__(
        self, callback: Callable[[Progress], object] | None, verbose: bool, enough_gain: float
    ) -> None:
        self.stopped = False
        self._callback = callback
        self._bar = Bar(total=1.0, bar_format=_BAR, miniters=0, disable=not verbose)
        self._enough_gain = max(enough_gain, 1e-12)
        self._last_bound = self._first_gain = math.nan

    def for_core(self) -> Callable[[str, int, int, float], bool] | None:
        return self._report if self._callback or not self._bar.disable else None

    def close(self, finished: bool) -> None:
        if finished:
            self._bar.n = 1.0
        self._bar.close()

    def _report(self, stage: str, iteration: int, n_components: int, lower_bound: float) -> bool:
        gain, self._last_bound = lower_bound - self._last_bound, lower_bound
        if stage == "fit" and iteration > 1 and self._enough_gain < gain < math.inf:
            self._bar.n = max(self._bar.n, self._share_done(gain))
        self._bar.desc = f"{_STAGES[stage]}: iteration {iteration}, rank {n_components}"
        self._bar.update(0)
        progress = Progress(stage, iteration, n_components, lower_bound)
        self.stopped = bool(self._callback and self._callback(progress))
        return self.stopped

    def _share_done(self, gain: float) -> float:
        """Return how far the gain has fallen toward the tolerance, on a log scale."""
        if not gain < self._first_gain:
            self._first_gain = gain
        return math.log(self._first_gain / gain) / math.log(self._first_gain / self._enough_gain)
