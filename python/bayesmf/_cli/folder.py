"""The output folder. A result appears whole or not at all, and replaces only an earlier result."""

import os
import shutil
import uuid
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock

from ..io._wording import listed
from .manifest import SUMMARY, files_in, recorded_files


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


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Rename each source to its target. If one fails, put the others back."""
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if not os.path.lexists(source):
                with suppress(OSError):
                    target.rename(source)
        raise


def _is_part_of(path: Path, source: Path) -> bool:
    """Whether `path` is this input under any name, or one of the images in it."""
    with suppress(OSError):  # either may not exist yet
        if path.samefile(source) or (
            path.suffix in (".png", ".tif") and path.parent.samefile(source)
        ):
            return True
    return path.resolve() == source.resolve()


class OutputFolder:
    """Where a result goes. Whatever would stop it from being written is found before the fit."""

    def __init__(self, path: Path, force: bool, inputs: Iterable[Path] = ()) -> None:
        self.path, self._force, self._inputs = path, force, list(inputs)
        self._home = next(p for p in (path, *path.absolute().parents) if p.exists())
        if not self._home.is_dir():
            raise ValueError(f"{self._home} is a file. Give -o the name of a folder.")
        self.require_free([])
        try:
            with self._scratch():
                pass
        except OSError as error:
            raise ValueError(
                f"Cannot write in {self._home}: {error.strerror}. Choose another folder with -o."
            ) from error
        for place in {self._home, path.absolute().parent}:
            _clear_abandoned(place)

    @classmethod
    def of(cls, arguments: Namespace) -> "OutputFolder":
        """The folder of ``-o``. Every other path on the command line is an input."""
        given = [value for name, value in vars(arguments).items() if name != "output"]
        given += [item for value in given if isinstance(value, list) for item in value]
        return cls(arguments.output, arguments.force, (p for p in given if isinstance(p, Path)))

    def earlier_files(self) -> dict[str, bool]:
        """The files in the folder that an earlier run wrote, and whether each is unchanged."""
        return recorded_files(self.path)

    def require_free(self, names: Iterable[str]) -> list[str]:
        """Check that nothing but an earlier result has one of these names, and that it may go.

        Returns its files. One that has been changed is the user's, and is not among them.
        """
        names, recorded = sorted(names), self.earlier_files()
        earlier = [name for name, is_unchanged in recorded.items() if is_unchanged]
        for path in (self.path / name for name in [*earlier, *names]):
            if any(_is_part_of(path, source) for source in self._inputs):
                raise ValueError(f"{path} is an input and would be replaced. Choose another -o.")
        edited = recorded.keys() - earlier
        if in_way := sorted(n for n in edited if n in names or n.partition("/")[0] in names):
            raise ValueError(
                f"{self.path} holds {listed(in_way, 3)}, changed or replaced since an earlier run. "
                "Even --force keeps such files. Move or delete them, or choose another -o."
            )
        ours = {*earlier, *(name.partition("/")[0] for name in earlier)}
        if others := [n for n in names if n not in ours and os.path.lexists(self.path / n)]:
            raise ValueError(
                f"{self.path} holds {listed(others, 3)}, which no earlier run recorded as its "
                "own. Even --force keeps such files. Move them, or choose another folder with -o."
            )
        if earlier and not self._force:
            raise ValueError(
                f"{self.path} already holds a result. Pass --force to replace it, or choose "
                "another folder with -o."
            )
        return earlier

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A folder to write to, whose contents are moved into place if all goes well."""
        with self._scratch() as scratch:
            new = scratch / "new"
            new.mkdir()
            yield new
            try:
                self._publish(new, scratch / "old")
            except (OSError, ValueError) as error:
                raise ValueError(self._keep_aside(new, error)) from error

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A new folder on the result's own file system, so that renaming is all that is left."""
        scratch = self._home / f".bayesmf-{uuid.uuid4().hex[:12]}"
        with _claimed(scratch):
            # On Windows, files would keep a private folder's permissions after they leave it.
            scratch.mkdir(0o700 if os.name == "posix" else 0o777)
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def _publish(self, new: Path, old: Path) -> None:
        """Move the earlier result to `old`, and the files of `new` to their places."""
        if not self.path.exists():
            return _move_all([(new, self.path)])
        # The summary comes last, as the sign that the rest is there.
        written = sorted(files_in(new), key=SUMMARY.__eq__)
        # The folder may have changed during the fit.
        earlier = sorted(self.require_free(written), key=SUMMARY.__eq__)
        for name in set(written) & set(earlier):
            shutil.copymode(self.path / name, new / name)
        _move_all(
            [(self.path / name, old / name) for name in earlier]
            + [(new / name, self.path / name) for name in written]
        )
        for folder in {(self.path / name).parent for name in earlier} - {self.path}:
            with suppress(OSError):  # only an empty one goes
                folder.rmdir()

    def _keep_aside(self, new: Path, error: OSError | ValueError) -> str:
        """Give a finished result another folder, and return the message that says so."""
        home = self.path if self.path.is_dir() else self._home
        places = (home / f"new-result-{number}" for number in count(1))
        place = next(place for place in places if not os.path.lexists(place))
        shutil.move(new, place)
        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            cause = f"{error.filename}: {error.strerror}. Is it open in another program?"
        return f"The new result is complete, but was saved in {place} instead. {cause}"
