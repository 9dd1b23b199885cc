"""What the writers of results are given."""

from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ..io._matrix import Matrix
from ..io._options import ReadOptions
from .console import Console
from .preprocessing import Preprocessing


@dataclass
class Job:
    """A fitted model and the matrix that it is to describe."""

    arguments: Namespace
    console: Console
    options: ReadOptions
    model: Any
    matrix: Matrix  # preprocessed
    X: Any  # the same values, in the form that the model takes
    preprocessing: Preprocessing
    colors: pd.Series | None = None
    sides: dict[str, Any] = field(default_factory=dict)  # std, censored and covariates
    stability: Any = None  # the result of --stability

    @property
    def is_fit(self) -> bool:
        """Whether the model was fitted on this matrix."""
        return self.arguments.command == "fit"

    @property
    def files(self) -> list[Path]:
        return [self.arguments.file, *self.arguments.more_files]

    @property
    def component_names(self) -> list[str]:
        return self.model.component_names_
