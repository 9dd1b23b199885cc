"""The files of a result, and the record in ``summary.json`` of those that a run wrote."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

REPORT, SUMMARY, MODEL = "report.html", "summary.json", "model.npz"

# What each file holds, by its name without the ending, in the order that the report lists them.
_DESCRIPTIONS = {
    "report": "this page",
    "imputed": "the table, with its missing values filled in",
    "lower": "the table, with the lower end of the interval for each missing value",
    "upper": "the table, with the upper end of the interval for each missing value",
    "levels": "the chance of each level, for each missing value of a category",
    "draws": "copies of the table with random values filled in, for multiple imputation",
    "scores": "how strongly each sample shows each component",
    "scores_std": "the standard deviation of each score",
    "components": "the weight of each feature in each component",
    "components_std": "the standard deviation of each weight",
    "covariate_effects": "what a unit of each covariate adds to each feature",
    "covariate_effects_std": "the standard deviation of each effect",
    "stability": "how often each component came back in refits",
    "explained_variance_by_view": "the share of each view's variance that each component explains",
    "inclusion_probability": "the chance that each weight is not zero",
    "components_low": "the lower end of each weight's 95% interval, from those refits",
    "components_high": "its upper end",
    "reconstruction": "the data as the model sees it: noise removed and missing values filled in",
    "outliers": "every outlying value, beside the fitted one",
    "samples": "a row for each sample: how unusual it is, its outliers and its annotations",
    "features": "a row for each feature, with figures of how well the model fits it",
    "summary": "the main figures and the settings, for programs",
    "model": "the model, for 'bayesmf apply' and for Python",
}
_OF_IMAGES = {
    "components": "the components as images",
    "reconstruction": "the images with noise removed and missing values filled in",
    "outliers": "each pixel's outlier probability, white for 1",
}


def description(name: str) -> str:
    """What a file or a folder of a result holds."""
    stem, _, ending = name.partition(".")
    return _OF_IMAGES[stem] if stem in _OF_IMAGES and ending != "csv" else _DESCRIPTIONS[stem]


def files_in(folder: Path) -> list[str]:
    """The files of a result that has just been written, also those in its folders."""
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def listing_of(folder: Path) -> list[str]:
    """The files and folders in `folder`, and the two files that are written last."""
    names = sorted({REPORT, SUMMARY, *(path.name for path in folder.iterdir())})
    return sorted(names, key=lambda name: list(_DESCRIPTIONS).index(name.partition(".")[0]))


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def recorded_files(folder: Path) -> dict[str, bool]:
    """The files in `folder` that a summary of ours lists, and whether each is still as written."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
        if summary["command"].startswith("bayesmf "):
            digests, finished = summary.get("sha256", {}), (folder / SUMMARY).stat().st_mtime
            recorded = {*summary["files"], *digests}
            # Starting from what is there, no name in the summary can lead out of the folder.
            paths = [p for p in folder.iterdir() if p.name.partition(".")[0] in _DESCRIPTIONS]
            paths += [inner for p in paths if p.is_dir() for inner in p.iterdir()]
            present = {p.relative_to(folder).as_posix(): p for p in sorted(paths) if p.is_file()}
            return {
                name: _is_as_written(path, digests.get(name), finished)
                for name, path in present.items()
                if name in recorded
            }
    return {}


def _is_as_written(path: Path, digest: str | None, finished: float) -> bool:
    """The summary has no digest of itself, and one from version 0.2 has none at all."""
    return digest_of(path) == digest if digest else path.stat().st_mtime <= finished
