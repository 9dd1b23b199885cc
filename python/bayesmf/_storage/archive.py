"""A JSON header and named arrays in one .npz file, with no pickle. See docs/model-file.md."""

import glob
import json
import math
import os
import stat
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

FilePath = str | os.PathLike[str]

# zipfile raises RuntimeError for a member that seems encrypted, or packed in an unknown way.
_SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError),
    *(LookupError, OverflowError, TypeError, ValueError),
)


def write(path: FilePath, header: dict[str, Any], arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write the file whole, or leave whatever was there. `arrays` is read one at a time."""
    text = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    path = _writable(path)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    earlier = path.stat() if path.exists() else None
    try:
        draft.touch(0o600 if earlier else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                _add(archive, "header", text)
                for name, array in arrays:
                    _add(archive, name, array)
            file.flush()
            os.fsync(file.fileno())
        if earlier:
            with suppress(OSError, AttributeError):  # we are not in that group, or on Windows
                os.chown(draft, -1, earlier.st_gid)
            draft.chmod(stat.S_IMODE(earlier.st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def prepare(path: Path) -> None:
    """Check that the file can be written, and remove drafts of it that a killed process left."""
    path = _writable(path)
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.part"):
        with suppress(OSError):  # another program may have it open
            draft.unlink()


def _writable(given: FilePath) -> Path:
    """Return the file that is to be replaced: for a symbolic link, the one that it points to."""
    path = Path(os.path.realpath(given))
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {given}: create the folder {path.parent} first.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"Cannot write {given}: choose a folder that you may write to.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(f"{given} is read-only, or not a file. Choose another name.")
    return path


def _add(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)


class Reader:
    """An open file whose arrays are read on demand."""

    def __init__(self, archive: zipfile.ZipFile, file_size: int) -> None:
        self._archive = archive
        # Deflate, with which someone may have packed the file again, shrinks at most 1032 times.
        self._members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        claimed = sum(i.file_size / (1032 if i.compress_type else 1) for i in archive.infolist())
        if claimed > file_size:
            raise ValueError("its arrays claim more bytes than it has")
        self.header: dict[str, Any] = json.loads(self.array("header").tobytes())

    def names(self) -> list[str]:
        return [name for name in self._members if name != "header"]

    def array(self, name: str) -> np.ndarray:
        info = self._members[name]
        with self._archive.open(info) as member:
            version = np.lib.format.read_magic(member)
            first = version == (1, 0)
            format = np.lib.format
            shape, _, dtype = (
                format.read_array_header_1_0 if first else format.read_array_header_2_0
            )(member)
            # An exact size also means that the member is read to its end, where its CRC is checked.
            size = member.tell() + math.prod(shape) * dtype.itemsize
            if size != info.file_size or max(shape, default=0) > 2**48:
                raise ValueError(
                    f"its array {name!r} claims the shape {shape}, which it cannot hold"
                )
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)


class _NewerFormat(ValueError):
    pass


@contextmanager
def reading(
    path: FilePath, kind: str, newest_version: float, cure: str = "Copy or save it again."
) -> Iterator[Reader]:
    """Open a file of this kind. Whatever is amiss with it, also in the block, is a ValueError."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                reader = Reader(archive, os.fstat(file.fileno()).st_size)
                if reader.header["format"] != kind:
                    raise ValueError(f"it is a {reader.header['format']}")
                if reader.header["version"] > newest_version:
                    raise _NewerFormat(
                        f"{path} has format version {reader.header['version']}, newer than this "
                        f"release's {newest_version}. Upgrade bayesmf to open it."
                    )
                yield reader
        except _NewerFormat as error:
            raise ValueError(str(error)) from None
        except _SIGNS_OF_DAMAGE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is cut off, damaged or not a {kind} ({cause}). {cure}"
            ) from error


def split(record: dict[str, Any], prefix: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Split a record into its numbers and words, and its arrays under prefixed names."""
    arrays = {prefix + k: v for k, v in record.items() if isinstance(v, np.ndarray)}
    return {k: v for k, v in record.items() if prefix + k not in arrays}, arrays


def joined(reader: Reader, plain: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Undo `split`."""
    names = [name for name in reader.names() if name.startswith(prefix)]
    return {**plain, **{name.removeprefix(prefix): reader.array(name) for name in names}}
