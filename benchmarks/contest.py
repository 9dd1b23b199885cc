"""Several methods on one problem: their times, their errors, and a plot of the two."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.harness import Row, Run, Skipped, Target
from benchmarks.timing import race, ratio_row, timed


@dataclass(frozen=True)
class Entrant:
    """`solve()` is the timed call. `solve(max_iter=budget)` gives the points of its curve."""

    solve: Callable[..., Any]
    budgets: Sequence[int] = ()


class Contest:
    """Times the entrants in turns, after one untimed call each for imports and compilation."""

    def __init__(
        self, run: Run, entrants: Mapping[str, Entrant], error_of: Callable[[Any], float]
    ) -> None:
        self.skipped: dict[str, str] = {}
        for name, entrant in entrants.items():
            try:
                entrant.solve()
            except Skipped as reason:
                self.skipped[name] = str(reason)
        self._entrants = {name: e for name, e in entrants.items() if name not in self.skipped}
        self._error_of = error_of
        calls = {name: entrant.solve for name, entrant in self._entrants.items()}
        self.timings = race(calls, run.size(3, quick=1))
        self.errors = {name: error_of(timing.result) for name, timing in self.timings.items()}

    def error_rows(self, targets: Mapping[str, Target]) -> Iterator[Row]:
        for name, error in self.errors.items():
            yield Row(f"Error, {name}", error, targets.get(name), str(self.timings[name]))

    def speed_row(self, ours: str, peer: str, target: Target | None) -> Row:
        label = f"Speed of {ours} over {peer}"
        if peer in self.skipped:
            return Row(label, None, target, self.skipped[peer])
        return ratio_row(label, self.timings[peer], self.timings[ours], target)

    def plot(self, path: Path, error_label: str = "Relative error to the truth") -> None:
        figure = Figure(figsize=(9, 4.5), layout="constrained")
        axes = figure.subplots()
        for index, (name, entrant) in enumerate(self._entrants.items()):
            stops = [timed(partial(entrant.solve, max_iter=n)) for n in entrant.budgets]
            seconds = [stop.median for stop in stops]
            errors = [self._error_of(stop.result) for stop in stops]
            color, label = f"C{index}", name.replace("`", "")
            axes.plot(seconds, errors, ".-", color=color, linewidth=1, alpha=0.6)
            axes.plot(self.timings[name].median, self.errors[name], "o", color=color, label=label)
        axes.set(xscale="log", yscale="log", xlabel="Seconds on one thread", ylabel=error_label)
        axes.set_title(
            "Dots: the timed calls. Lines: the same, stopped after n iterations", size=10
        )
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right upper", fontsize=8)
        figure.savefig(path, dpi=130)
