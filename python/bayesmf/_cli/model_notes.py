"""The notes in ``model.npz``, with which ``apply`` treats a new file like the fitted one."""

from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..io._matrix import is_labelled
from ..io._numbers import is_number
from ..io._options import ReadOptions
from ..io._read import find_format
from .job import Job
from .reading import read_options

# The reading options that carry over to any file of the same format, and to the same file only.
_OF_FORMAT = (
    "transpose",
    "header",
    "labels",
    "key",
    "long",
    "columns",
    "feature_type",
    "bands_first",
)
_OF_FILE = "sep", "decimal", "encoding", "skip_rows", "sheet"


def _file_identity(path: Path) -> list[str | int]:
    """Enough to recognise the fitted file when ``apply`` is given it again."""
    return [path.name, path.stat().st_size]


def _has_samples_in_columns(kind: str, options: ReadOptions) -> bool:
    return options.transpose != (kind == "GCT")


def _naming_samples(job: Job) -> dict[str, tuple[str, ...]]:
    """The reading options' words that may be samples' names, which are saved only with the data."""
    options, kind = job.options, find_format(job.arguments.file)[0]
    if job.arguments.keep_data:
        return {}
    labels = (word for word in options.as_data if not is_number(word))
    found = {"as_data": tuple(label for label in labels if label not in job.matrix.features)}
    if _has_samples_in_columns(kind, options):
        are_patterns = all("*" in column for column in options.columns)
        found |= {"drop": options.drop, "columns": () if are_patterns else options.columns}
    return found


def unsaved_flags(job: Job) -> list[str]:
    """The flags that ``apply`` needs besides the model to read the fitted file again."""
    unsaved = _naming_samples(job).items()
    return [f"--{name.replace('_', '-')}={word}" for name, words in unsaved for word in words]


def save_model(job: Job, path: Path) -> None:
    """Without ``--keep-data``, neither the model nor its notes say anything of single samples."""
    arguments, features, keep = job.arguments, job.matrix.features, job.arguments.keep_data
    reading = asdict(job.options)
    for name, unsaved in _naming_samples(job).items():
        reading[name] = [word for word in reading[name] if word not in unsaved]
    notes = {
        "command": arguments.command_line if keep else f"bayesmf {arguments.command}",
        "file": _file_identity(arguments.file),
        "format": find_format(arguments.file)[0],
        "reading": reading,
        "preprocessing": asdict(job.preprocessing),
        "features": list(features) if is_labelled(features) else None,
        "image_shape": job.matrix.image_shape,
        "time": getattr(arguments, "time", None),
    }
    if keep and is_labelled(job.matrix.samples):
        notes["samples"] = list(job.matrix.samples)
    job.model.save(path, notes, keep_data=keep, keep_scores=keep)


def notes_of(model: Any) -> dict[str, Any]:
    """A model that was saved from Python has no notes, or has the user's own."""
    return model.notes_ if {"command", "reading"} <= set(model.notes_ or ()) else {}


def inherited_options(arguments: Namespace, notes: dict[str, Any]) -> ReadOptions:
    """The reading flags given now, completed by those of the fit that still apply."""
    options, earlier = read_options(arguments), ReadOptions.of(notes.get("reading", {}))
    kind = find_format(arguments.file)[0]
    names: list[str] = []
    if notes.get("format") == kind:
        is_same_file = notes.get("file") == _file_identity(arguments.file)
        names += _OF_FORMAT + (_OF_FILE if is_same_file else ())
        if is_same_file or not _has_samples_in_columns(kind, earlier):
            names.append("drop")
    unset = [name for name in names if getattr(arguments, name) in (None, [])]
    optional = [earlier.labels] * ("labels" in unset) + list(earlier.drop) * ("drop" in unset)
    return replace(
        options,
        na_values=(*options.na_values, *earlier.na_values),
        as_data=(*options.as_data, *earlier.as_data),
        optional_columns=tuple(name for name in optional if isinstance(name, str)),
        **{name: getattr(earlier, name) for name in unset},
    )
