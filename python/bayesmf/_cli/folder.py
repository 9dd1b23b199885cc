"""The output folder. A result appears whole or not at all, and replaces nothing unasked."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..io._wording import listed

RESULT_FILES = {
    "report.html": "this page",
    "scores.csv": "how strongly each sample shows each component",
    "scores_std.csv": "the standard deviation of each score",
    "components.csv": "the weight of each feature in each component",
    "components_std.csv": "the standard deviation of each weight",
    "covariate_effects.csv": "what a unit of each covariate adds to each feature",
    "covariate_effects_std.csv": "the standard deviation of each effect",
    "stability.csv": "how often each component came back in refits",
    "components_low.csv": "the lower end of each weight's 95% interval, from those refits",
    "components_high.csv": "its upper end",
    "reconstruction.csv": "the data as the model sees it: noise removed and holes filled",
    "outliers.csv": "every outlying value, beside the fitted one",
    "samples.csv": "a row for each sample: outliers, residual and annotations",
    "features.csv": "a row for each feature: outliers, residual, annotations, weights and R²",
    "reconstruction.png": "the image with noise removed and holes filled",
    "reconstruction.tif": "the image with noise removed and holes filled",
    "outliers.png": "each pixel's outlier probability, white for 1",
    "reconstruction": "the images with noise removed and holes filled",
    "outliers": "images of each pixel's outlier probability, white for 1",
    "components": "the components as images",
    "summary.json": "the main figures and the settings, for programs",
    "model.npz": "the model, for 'bayesmf apply' and for Python",
}


IMPUTE_FILES = {
    "report.html": "this page",
    **{
        name + suffix: text
        for name, text in {
            "imputed": "the table, with its holes filled",
            "lower": "the table, with the lower end of each hole's interval",
            "upper": "the table, with the upper end of each hole's interval",
        }.items()
        for suffix in (".csv", ".tsv")
    },
    "draws": "copies of the table with random fills, for multiple imputation",
    "features.csv": "a row for each feature: its filled cells and held-out errors",
    **{name: RESULT_FILES[name] for name in ("summary.json", "model.npz")},
}


def _earlier_result(folder: Path) -> set[str]:
    """The names that an earlier run says it wrote."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
        return set(summary["files"]) & {*RESULT_FILES, *IMPUTE_FILES}
    return set()


@contextmanager
def _claimed(scratch: Path) -> Iterator[None]:
    """Hold the lock of a scratch folder. The system frees it if the process is killed."""
    lock = scratch.with_name(f"{scratch.name}.lock")
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _clear_abandoned(place: Path) -> None:
    """Remove the scratch folders of killed runs. Those of running ones are locked."""
    for scratch in place.glob(".bayesmf-" + "[0-9a-f]" * 12):
        with suppress(OSError), _claimed(scratch):  # filelock's Timeout is an OSError
            shutil.rmtree(scratch)


class OutputFolder:
    """Checks at once that `names` can be written, so that no fit is run in vain."""

    def __init__(
        self, path: Path, names: Iterable[str], force: bool, inputs: Iterable[Path] = ()
    ) -> None:
        self.path, self._names, self._force = path, set(names), force
        self._inputs = [source.resolve() for source in inputs]
        self._home = next(p for p in (path, *path.absolute().parents) if p.exists())
        if not self._home.is_dir():
            raise ValueError(f"{self._home} is a file. Give -o the name of a folder.")
        self._replaced()
        try:
            with self._scratch() as scratch:
                scratch.rmdir()
        except OSError as error:
            raise ValueError(
                f"Cannot write in {self._home}: {error.strerror}. Choose another folder with -o."
            ) from error
        for place in {self._home, path.absolute().parent}:
            _clear_abandoned(place)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A new folder on the result's own file system, so that renaming is all that is left."""
        scratch = self._home / f".bayesmf-{uuid.uuid4().hex[:12]}"
        with _claimed(scratch):
            scratch.mkdir()
            yield scratch

    def _replaced(self) -> list[Path]:
        """What is in the way of the new result, and may go."""
        earlier = _earlier_result(self.path) if "summary.json" in self._names else set()
        found = [
            self.path / n for n in sorted(self._names | earlier) if os.path.lexists(self.path / n)
        ]
        for path in found:
            if any(source.is_relative_to(path.resolve()) for source in self._inputs):
                raise ValueError(f"{path} is an input and would be replaced. Choose another -o.")
            if path.is_dir() and path.name not in earlier:
                raise ValueError(f"The folder {path} is in the way. Move it, or choose another -o.")
        if found and not self._force:
            raise ValueError(
                f"{self.path} already holds {listed([path.name for path in found], 3)}. "
                "Pass --force to replace that result, or choose another folder with -o."
            )
        return found

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A folder to write to, whose contents are published if all goes well."""
        with self._scratch() as scratch:
            new, old = scratch / "new", scratch / "old"
            moves: list[tuple[Path, Path]] = []
            try:
                new.mkdir()
                old.mkdir()
                yield new
                if self.path.exists():
                    moves += [(path, old / path.name) for path in self._replaced()]
                    # The summary comes last, as the sign that the rest is there.
                    written = sorted(new.iterdir(), key=lambda path: path.name == "summary.json")
                    moves += [(path, self.path / path.name) for path in written]
                else:
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    moves.append((new, self.path))
                for source, target in moves:
                    source.rename(target)
            except BaseException:
                for source, target in reversed(moves):
                    if os.path.lexists(target) and not os.path.lexists(source):
                        target.rename(source)
                shutil.rmtree(scratch, ignore_errors=True)  # not reached if the old result is stuck
                raise
            shutil.rmtree(scratch, ignore_errors=True)
