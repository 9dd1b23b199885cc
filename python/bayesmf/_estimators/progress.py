"""Telling the user how a fit is going."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

_WIDTH = 24
_SECONDS_BETWEEN_DRAWINGS = 0.1
_STAGES = {"noise": "choosing the noise", "start": "starting", "fit": "fitting"}


@dataclass(frozen=True)
class Progress:
    """What a fit's callback is told after each iteration.

    Attributes
    ----------
    stage : str
        "noise" while noise models race on a sample, "start", then "fit" for the main loop.
    iteration : int
        Within the stage, or the restart.
    n_components : int
    lower_bound : float
        Of the state that is being tried, or NaN where it has none yet.
    """

    stage: str
    iteration: int
    n_components: int
    lower_bound: float


class Reporter:
    """Passes the core's progress to a callback, and draws a bar on standard error."""

    def __init__(
        self, callback: Callable[[Progress], object] | None, verbose: bool, enough_gain: float
    ) -> None:
        self.stopped = False
        self._callback = callback
        self._verbose = verbose
        self._enough_gain = max(enough_gain, 1e-12)
        self._last = Progress("start", 0, 0, math.nan)
        self._first_gain = math.nan
        self._share = 0.0
        self._drawn_at = -math.inf

    def for_core(self) -> Callable[[str, int, int, float], bool] | None:
        return self._report if self._callback or self._verbose else None

    def close(self, finished: bool) -> None:
        if self._verbose:
            self._draw(1.0 if finished else self._share)
            print(file=sys.stderr, flush=True)

    def _report(self, stage: str, iteration: int, n_components: int, lower_bound: float) -> bool:
        gain = lower_bound - self._last.lower_bound
        self._last = Progress(stage, iteration, n_components, lower_bound)
        if stage == "fit" and iteration > 1 and self._enough_gain < gain < math.inf:
            self._advance(gain)
        if self._verbose and time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_DRAWINGS:
            self._draw(self._share)
        self.stopped = bool(self._callback and self._callback(self._last))
        return self.stopped

    def _advance(self, gain: float) -> None:
        """The bar shows how far the gain has fallen toward the tolerance, on a log scale."""
        if not gain < self._first_gain:
            self._first_gain = gain
        fallen = math.log(self._first_gain / gain) / math.log(self._first_gain / self._enough_gain)
        self._share = max(self._share, fallen)

    def _draw(self, share: float) -> None:
        self._drawn_at = time.monotonic()
        last = self._last
        bar = ("#" * round(share * _WIDTH)).ljust(_WIDTH, "-")
        line = (
            f"[{bar}] {_STAGES[last.stage]}: iteration {last.iteration}, rank {last.n_components}"
        )
        print(f"\r{line:<72}", end="", file=sys.stderr, flush=True)
