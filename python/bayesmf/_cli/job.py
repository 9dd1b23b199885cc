"""What the writers of results are given."""

from argparse import Namespace
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from ..io._matrix import Matrix, is_labelled
from ..io._options import ReadOptions
from ..io._read import find_format
from .console import Console
from .prepare import Preprocessing, file_identity


@dataclass
class Job:
    """A fitted model and the matrix that it is to describe."""

    arguments: Namespace
    console: Console
    model: Any
    matrix: Matrix  # preprocessed
    X: Any  # the same values, in the form that the model takes
    preprocessing: Preprocessing
    colors: pd.Series | None
    sides: dict[str, Any] = field(default_factory=dict)  # std, censored and covariates
    stability: Any = None  # the result of --stability

    @property
    def is_fit(self) -> bool:
        """Whether the model was fitted on this matrix."""
        return self.arguments.command == "fit"

    @property
    def component_names(self) -> list[str]:
        return self.model.component_names_


def notes_for_apply(job: Job, options: ReadOptions) -> dict[str, Any]:
    """What ``apply`` needs to treat a new file as this one was treated."""
    samples, features = job.matrix.samples, job.matrix.features
    return {
        "command": job.arguments.command_line,
        "file": file_identity(job.arguments.file),
        "format": find_format(job.arguments.file)[0],
        "reading": asdict(options),
        "preprocessing": asdict(job.preprocessing),
        "samples": list(samples) if is_labelled(samples) else None,
        "features": list(features) if is_labelled(features) else None,
        "image_shape": job.matrix.image_shape,
    }
