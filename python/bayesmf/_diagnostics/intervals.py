"""Intervals for components, from refits and from the rotations that fit equally well."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtri, stdtrit

from bayesmf._native import core
from bayesmf._results.features import (
    is_nonnegative,
    is_supported,
    lengths,
    noise_units,
    weights_in_noise_units,
)

# A rotation may take an element this many deviations below zero. Noise scatters true zeros, and
# the prior raises their means. Without the prior, the lowest of some hundreds would be this low.
_SLACK = 4.0
# Draws are turned into weights for this many features at a time, which bounds the memory.
_FEATURES_AT_ONCE = 4096


class Rotations:
    """Draws maps T for which T @ components_, and the scores that go with it, stay non-negative."""

    def __init__(self, model: Any, scores: np.ndarray, spread: np.ndarray, n_known: int) -> None:
        self._rank, self._n_known = model.n_components_, n_known
        known = np.arange(self._rank) < n_known
        self._turning = np.flatnonzero((is_supported(model) | known) & is_nonnegative(model))
        weights, deviations = weights_in_noise_units(model)
        sizes = lengths(weights)
        unit = (lengths(scores.T) * sizes).max(initial=0) or 1
        self._components = self._with_slack(weights / sizes, deviations / sizes)
        self._scores = self._with_slack(scores.T * (sizes / unit), spread.T * (sizes / unit))

    def _with_slack(self, values: np.ndarray, spread: np.ndarray) -> dict[str, np.ndarray]:
        slack = _SLACK * spread + np.maximum(-values, 0)
        return {"values": values[self._turning], "slack": slack[self._turning]}

    def _in_order(self, maps: np.ndarray) -> np.ndarray:
        """A wide rotation can swap two components. Put each back in its own row of the map."""
        shapes = self._components["values"]
        products = maps @ (shapes @ shapes.T)
        cosines = products / np.sqrt((products * maps).sum(axis=2, keepdims=True))
        for draw in np.flatnonzero((cosines.argmax(axis=2) != np.arange(len(shapes))).any(axis=1)):
            maps[draw] = maps[draw, linear_sum_assignment(cosines[draw].T, maximize=True)[1]]
        return maps

    def draw(self, count: int, seed: int) -> np.ndarray:
        """Return `count` maps, for components of length 1 in noise units."""
        maps, size = np.tile(np.eye(self._rank), (count, 1, 1)), len(self._turning)
        if size > 1:
            drawn = core.feasible_rotations(
                self._scores, self._components, self._n_known, count, seed
            )
            maps[:, self._turning[:, None], self._turning] = self._in_order(
                drawn.reshape(count, size, size)
            )
        return maps


def _reach(deviations: np.ndarray, level: float) -> np.ndarray:
    """How far draws along the first axis reach below zero, and how far above."""
    low, high = np.quantile(deviations, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return np.maximum([-low, high], 0)


def _to_totals(draws: np.ndarray, totals: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Rescale draws, whose sums are `totals`, to have the same sums as `shapes`."""
    return draws * (shapes.sum(axis=1) / np.where(totals > 0, totals, np.inf))[..., None]


def _rotated(
    shapes: np.ndarray, maps: np.ndarray, level: float, by_total: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The reach of the rotated components, and the widest angle that each turns by, in degrees."""
    reach, gram = np.zeros((2, *shapes.shape)), shapes @ shapes.T
    sizes = np.sqrt(np.maximum(((maps @ gram) * maps).sum(axis=2, keepdims=True), 0))
    maps = maps / np.where(sizes > 0, sizes, 1)
    cosines = np.where(shapes.any(axis=1), (maps * gram).sum(axis=2), 1)
    if by_total:
        maps = _to_totals(maps, maps @ shapes.sum(axis=1), shapes)
    for k in np.flatnonzero(cosines.min(axis=0) < 1 - 1e-12):
        for first in range(0, shapes.shape[1], _FEATURES_AT_ONCE):
            part = slice(first, first + _FEATURES_AT_ONCE)
            reach[:, k, part] = _reach(maps[:, k] @ shapes[:, part] - shapes[k, part], level)
    return reach, np.degrees(np.arccos(np.clip(np.quantile(cosines, 1 - level, axis=0), -1, 1)))


def intervals(
    model: Any, refits: np.ndarray, maps: np.ndarray, level: float, sampling_factor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the components' lower and upper ends, and the angles by which they can turn.

    `refits` are matched components of length 1, in noise units. Their scatter times
    `sampling_factor` is that of fits to new data of the full size.
    """
    weights, spread = weights_in_noise_units(model)
    sizes = lengths(weights)
    shapes, nonnegative = weights / sizes, is_nonnegative(model)
    if model._components_sum_to_one:
        refits = _to_totals(refits, refits.sum(axis=2), shapes)
    deviations = sampling_factor * (refits - shapes)
    scatter = deviations
    if nonnegative:
        # What lies in the span of the components is rotation, which must not be counted twice.
        basis = np.linalg.qr(shapes[is_supported(model)].T)[0]
        scatter = deviations - deviations @ basis @ basis.T
    tail = (1 + level) / 2
    noise = np.maximum(
        stdtrit(len(refits), tail) * np.sqrt((scatter**2).mean(axis=0)),
        ndtri(tail) * spread / sizes,
    )
    turned, angles = _rotated(shapes, maps, level, model._components_sum_to_one)
    # Refits may also have found quite another optimum, which no rotation leads to.
    below, above = np.maximum(np.hypot(noise, turned), _reach(deviations, level))
    units = sizes * noise_units(model)
    low, high = model.components_ - below * units, model.components_ + above * units
    return np.maximum(low, 0) if nonnegative else low, high, angles
