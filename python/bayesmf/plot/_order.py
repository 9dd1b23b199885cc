"""Whether features or samples have an order of their own, by their labels or by their values."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._results.features import is_supported, lengths
from .._sources.labels import is_counter

_NUMBER = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+)?)(\D*?(?:cm-1)?\W*)")
_UNIT = re.compile(r"\W*(nm|[uµμ]m|cm-1|ppm|k?ev|[km]?hz|da)\W*", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d|\d\d?[/.-]\d\d?[/.-]\d{2,4}\b")
# A substitution, as in A[C>T]G or C>T:ACG, or as in ACG>ATG. Then an indel, and a doublet.
_CHANNELS = [
    re.compile(r"(?:.*[^ACGT])?([ACGT])>([ACGT])(?:[^ACGT].*)?"),
    re.compile(r"[ACGT]([ACGT])[ACGT]>[ACGT]([ACGT])[ACGT]"),
    re.compile(r"(\d:(?:Del|Ins):\w):\d"),
    re.compile(r"([ACGT]{2})>[ACGT]{2}"),
]

# Neighbours are alike if their squared difference is under this share of that of any two items.
_ALIKE = 0.5
# With fewer items than this, that can happen by chance.
_FEWEST_ORDERED = 20
_SMALLEST_SIDE = 8  # of an image


def _unsigned(match: re.Match[str]) -> float:
    """The number in a label. After a word, a dash is no minus sign."""
    number = float(match[2].replace(",", "."))
    return abs(number) if match[1] else number


def coordinates(labels: Any) -> pd.Index | None:
    """The numbers or the times that labels stand for, if those only rise or only fall.

    The name of the result is their unit, if the labels give one.
    """
    labels = pd.Index(labels).to_flat_index()
    texts, found = [str(label) for label in labels[:3]], None
    if labels.dtype.kind in "iufM":
        found = labels.rename(None)
    elif all(map(_DATE.match, texts)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of formats that pandas had to guess
            for day_first in (False, True):
                found = pd.to_datetime(labels, errors="coerce", dayfirst=day_first, utc=True)
                if found.is_monotonic_increasing:
                    break
    elif all(map(_NUMBER.fullmatch, texts)):
        parts = [match for label in labels if (match := _NUMBER.fullmatch(str(label)))]
        if len(parts) == len(labels) and len({(part[1], part[3]) for part in parts}) == 1:
            unit = _UNIT.fullmatch(parts[0][3])
            found = pd.Index(list(map(_unsigned, parts)), name=unit[1] if unit else None)
    if found is None or not (found.is_monotonic_increasing or found.is_monotonic_decreasing):
        return None
    return found


def _are_measurements(labels: Any) -> bool:
    """Whether labels are times or have a unit. Plain numbers may be no more than identifiers."""
    found = None if labels is None or is_counter(labels) else coordinates(labels)
    return found is not None and (found.dtype.kind == "M" or found.name is not None)


def mutation_classes(labels: Sequence[object] | pd.Index) -> list[str] | None:
    """Each label's class, such as C>T, if all of them are mutation channels."""
    for pattern in _CHANNELS:
        if all(pattern.fullmatch(str(label)) for label in labels):
            return [
                ">".join(pattern.findall(str(label))[0])
                if pattern.groups == 2
                else pattern.findall(str(label))[0]
                for label in labels
            ]
    return None


def _roughness(profiles: np.ndarray, lag: int) -> float:
    """The squared difference of items `lag` apart over that of any two, in the median row."""
    centred = profiles - profiles.mean(axis=1, keepdims=True)
    centred /= lengths(centred)
    # Compare the last item with the first too, or one huge last item would look smooth.
    steps = ((centred - np.roll(centred, lag, axis=1)) ** 2).sum(axis=1) / 2
    return float(np.median(np.where(centred.any(axis=1), steps, 1)))


def _is_smooth(profiles: np.ndarray) -> bool:
    is_long = len(profiles) > 0 and profiles.shape[1] >= _FEWEST_ORDERED
    return is_long and _roughness(profiles, 1) < _ALIKE


def image_shape_of(profiles: np.ndarray) -> tuple[int, int] | None:
    """The shape of the images that these rows are, if vertical neighbours are clearly alike."""
    size = profiles.shape[1]
    if not _is_smooth(profiles):
        return None
    # Images are seldom more than four times as wide as high, or the reverse.
    side = np.sqrt(size)
    for width in range(max(int(side / 2), _SMALLEST_SIDE), int(2 * side) + 1):
        if size % width or size // width < _SMALLEST_SIDE:
            continue
        below = _roughness(profiles, width)
        aside = min(_roughness(profiles, width + shift) for shift in (-1, 1))
        if below < min(aside, _ALIKE * _roughness(profiles, width // 2)):
            return size // width, width
    return None


def leading_weights(model: Any) -> np.ndarray:
    """The first few components that the data support. Later ones are noisier."""
    return model.components_[is_supported(model)][:5].astype(np.float64)


def features_are_ordered(model: Any, labels: Any) -> bool:
    if labels is not None and (mutation_classes(labels) or _are_measurements(labels)):
        return True
    return _is_smooth(leading_weights(model))


def samples_are_ordered(scores: np.ndarray, labels: Any, groups: Any = None) -> bool:
    """Whether the samples have an order, other than being sorted by their groups."""
    if _are_measurements(labels):
        return True
    leading = pd.DataFrame(scores[:, :5], dtype=np.float64)
    if groups is not None:
        leading -= leading.groupby(np.asarray(groups), dropna=False, sort=False).transform("mean")
    return _is_smooth(leading.to_numpy().T)
