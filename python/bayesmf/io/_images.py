"""One image as a matrix; or a folder, a stack or a video as one row for each frame.

A frame is an array of height x width x channels in the file's own type, masked where it is missing.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageOps, ImageSequence

from ._arrays import from_array
from ._matrix import ImageLayout, Matrix, labelled, natural_order
from ._options import ReadOptions
from ._resources import import_extra, require_dense, require_memory
from ._wording import listed

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def _frame(pixels: np.ndarray, has_alpha: bool = False) -> np.ndarray:
    """Mask what is transparent, and keep one channel of a colour image that is all grey."""
    pixels = np.atleast_3d(pixels)
    colours = pixels[..., :-1] if has_alpha else pixels
    if colours.shape[2] == 3 and (colours[..., 1:] == colours[..., :1]).all():
        colours = colours[..., :1].copy()
    if has_alpha:
        return np.ma.array(colours, mask=np.broadcast_to(pixels[..., -1:] == 0, colours.shape))
    return colours


def _pillow_frames(path: Path) -> Iterator[np.ndarray]:
    with Image.open(path) as opened:
        # Pillow cuts 16-bit colour to 8 bits, and stretches a PGM's levels to the full range.
        coding: Any = opened.tile[0][3] if opened.tile else ""
        top = coding[-1] if opened.format == "PPM" and opened.tile[0][0] != "raw" else None
        if opened.format == "PNG" and coding in ("RGB;16B", "RGBA;16B", "LA;16B"):
            import imagecodecs

            yield _frame(imagecodecs.png_decode(path.read_bytes()), "A" in coding)
            return
        if opened.mode == "RGB" and isinstance(top, int) and top > 255:
            raise NotImplementedError(f"{path.name} has 16-bit colour. Save it as TIFF or PNG.")
        for image in [opened] if opened.format == "MPO" else ImageSequence.Iterator(opened):
            image = ImageOps.exif_transpose(image) or image
            if image.mode == "F" or image.mode.startswith("I"):
                pixels = _frame(np.asarray(image, np.float32 if image.mode == "F" else np.uint16))
            else:
                pixels = _frame(np.asarray(image.convert("RGBA")), has_alpha=True)
            if isinstance(top, int):
                pixels = np.rint(pixels * (top / np.iinfo(pixels.dtype).max)).astype(pixels.dtype)
            yield pixels


def _tiff_frames(path: Path, notes: list[str]) -> Iterator[np.ndarray]:
    with tifffile.TiffFile(path) as file:
        # tifffile only logs a list of pages that breaks off, and then gives what it has.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if any(file.filehandle.read(file.tiff.offsetsize)):
            raise EOFError(f"{path.name} lacks its later pages")
        page = max((series.keyframe for series in file.series), key=lambda page: page.size)
        no_data = page.tags.valueof("GDAL_NODATA")  # page.nodata is 0 if tifffile doubts the text
        is_plain = page.photometric in (0, 1, 2) and page.extrasamples != (1,)  # grey or RGB
        is_plain |= no_data is not None or file.is_imagej  # their palettes are only for display
        if page.bitspersample < 8 or (page.bitspersample == 8 and not is_plain):
            yield from _pillow_frames(path)  # palettes, inks and the like, which need rendering
            return
        alike = [s for s in file.series if s.keyframe.shape == page.shape and s.dtype == page.dtype]
        n_found = sum(series.size for series in alike) // page.size
        if n_found < (file.imagej_metadata or {}).get("images", 1):
            raise EOFError(f"{path.name} lacks its later pages")
        if len(alike) < len(file.series):
            notes.append(
                f"Left out of {path.name}: pages of another size or type than the largest."
            )
        require_memory(5.0 * sum(series.size for series in alike), f"The image {path.name}")
        turn = page.tags.valueof("Orientation", 1) - 1
        for series in alike:
            for pixels in _frames_of_series(series, notes):
                pixels = pixels.swapaxes(0, 1) if turn >= 4 else pixels
                pixels = np.flip(pixels, ((), (1,), (0, 1), (0,))[turn % 4])
                pixels = _frame(pixels, has_alpha=page.extrasamples in ((1,), (2,)))
                if no_data is not None:
                    # The tag often gives a float with fewer digits than the pixels have.
                    slack = 2e-6 if pixels.dtype.kind == "f" else 0
                    is_absent = np.isclose(pixels, np.float64(no_data), rtol=slack, atol=0)
                    pixels = np.ma.masked_where(is_absent, pixels)
                yield pixels


def _frames_of_series(series: Any, notes: list[str]) -> np.ndarray:
    """Frames along the first axis that is no channel. Other axes become channels of each frame."""
    axes = series.axes
    outer = sorted(range(axes.index("Y")), key=lambda k: axes[k] == "C")
    first = [k for k in outer if axes[k] != "S"][:1]  # S is a pixel's colours or bands
    if first and (len(outer) > 1 or "C" in axes):
        row, *others = (tifffile.TIFF.AXES_NAMES[axes[k]] for k in (*first, *outer[1:]))
        notes.append(f"A row holds one {' with each '.join([row, *others])}.")
    order = [*first, axes.index("Y"), axes.index("X")]
    pixels = np.moveaxis(series.asarray(), order, range(len(order)))
    pixels = pixels if first else pixels[None]
    return pixels.reshape(*pixels.shape[:3], -1)


def _frames(path: Path, notes: list[str]) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    try:
        yield from _tiff_frames(path, notes) if is_tiff else _pillow_frames(path)
    except NotImplementedError as error:
        raise ValueError(error) from error
    except Image.DecompressionBombError as error:
        raise ValueError(f"{path.name} has too many pixels. Scale it down.") from error
    except (OSError, SyntaxError, RuntimeError, IndexError, ValueError, struct.error) as error:
        raise OSError(f"{path.name} cannot be opened as an image") from error


def _as_floats(pixels: np.ndarray) -> np.ndarray:
    return np.ma.filled(pixels.astype(np.result_type(pixels.dtype, np.float32)), np.nan)


def _stack(frames: Iterable[tuple[str, np.ndarray]]) -> tuple[np.ndarray, Any]:
    """A row for each named frame, and their ImageLayout if they are grey or have three colours."""
    kept: list[np.ndarray] = []
    for name, pixels in frames:
        if not kept:
            first_name, (height, width, depth), dtype = name, pixels.shape, pixels.dtype
        if pixels.shape[:2] != (height, width):
            raise ValueError(
                f"{name} is {pixels.shape[1]} x {pixels.shape[0]} pixels, but {first_name} is "
                f"{width} x {height}. Give all the images one size."
            )
        if len({(t.itemsize > 1, t.kind == "f") for t in (dtype, pixels.dtype)}) > 1:
            raise ValueError(f"{name} and {first_name} differ in bit depth. Convert one.")
        if pixels.shape[2] != depth and {pixels.shape[2], depth} != {1, 3}:  # grey among colour
            raise ValueError(f"{name} and {first_name} differ in their channels. Convert one.")
        kept.append(pixels)
        require_dense((len(kept), pixels.size), bytes_per_cell=4 + pixels.itemsize)
    if not kept:
        raise EOFError("it has no frames")
    n_planes = max(pixels.shape[2] for pixels in kept)
    float_type = np.result_type(np.float32, *{pixels.dtype for pixels in kept})
    planes = np.empty((len(kept), n_planes, height, width), float_type)
    for row, pixels in enumerate(kept):
        planes[row] = np.moveaxis(_as_floats(pixels), 2, 0)
    white: float | None = 255.0 if dtype == np.uint8 else 65535.0
    if dtype.kind == "f" or (planes < 0).any() or (planes > 65535).any():
        white = None
    shape = (height, width) if n_planes == 1 else (height, width, 3)
    layout = ImageLayout(shape, white, per_row=True) if n_planes in (1, 3) else None
    return planes.reshape(len(kept), -1), layout


def _from_frames(frames: Iterable[np.ndarray], notes: list[str]) -> Matrix:
    values, layout = _stack((f"Frame {n}", pixels) for n, pixels in enumerate(frames, 1))
    notes.append(f"Each of the {len(values):,} frames is a row; --transpose makes each a column.")
    return labelled(values, notes=tuple(dict.fromkeys(notes)), _image=layout)


def read_image(path: Path, options: ReadOptions) -> Matrix:
    """Read one image with its rows of pixels as samples, or a stack, or a cube of bands."""
    notes: list[str] = []
    frames = _frames(path, notes)
    start = list(islice(frames, 2))
    if len(start) != 1:
        return _from_frames(chain(start, frames), notes)
    if start[0].shape[2] not in (1, 3):
        return from_array(_as_floats(start[0]), options, tuple(notes))
    if options.transpose:
        raise ValueError("--transpose and --drop have no meaning for one image. Leave them out.")
    values, stacked = _stack([(path.name, start[0])])
    layout = ImageLayout(stacked.shape, stacked.white, per_row=False)
    return labelled(layout.flatten(stacked.picture(values[0])), notes=tuple(notes), _image=layout)


def _video_frame(frame: Any) -> np.ndarray:
    """A frame at its own bit depth, turned as a player would show it."""
    depth = max(part.bits for part in frame.format.components)
    if depth <= 8:
        pixels = frame.to_ndarray(format="rgb24")
    else:  # FFmpeg stretches the values to 16 bits
        coding = "gray16le" if len(frame.format.components) == 1 else "rgb48le"
        pixels = frame.to_ndarray(format=coding) >> max(0, 16 - depth)
    return _frame(np.rot90(pixels, round(frame.rotation / 90)))


def _video_frames(path: Path, note: Callable[[str], None]) -> Iterator[tuple[np.ndarray, int]]:
    """Yield each frame, with the number of frames that the file lists, or 0."""
    av, count = import_extra("av", "video", "Reading video"), 0
    try:
        with path.open("rb") as file, av.open(file) as container:
            stream = container.streams.video[0]
            for frame in container.decode(stream):
                yield _video_frame(frame), stream.frames
                count += 1
            if count < stream.frames:
                note(f"The file lists {stream.frames:,} frames, but has fewer.")
    except (av.FFmpegError, IndexError, AttributeError) as error:
        cause = f"frame {count + 1} cannot" if count else "no video can"
        raise OSError(f"{cause} be decoded from it") from error


def read_video(path: Path, options: ReadOptions) -> Matrix:
    """Read each frame of a video as one sample."""
    notes: list[str] = []
    return _from_frames((pixels for pixels, _ in _video_frames(path, notes.append)), notes)


def video_batches(path: Path, note: Callable[[str], None]) -> Iterator[tuple[Matrix, int]]:
    """Yield a few frames at a time, with the number that the file lists, or 0.

    The first batch is as long as a stream's warm-up, and decides between grey and colour.
    """
    frames = enumerate(_video_frames(path, note), 1)
    try:
        if not (batch := list(islice(frames, 10))):
            raise OSError("it has no frames")
        first, n_listed = batch[0][1]
        batch += islice(frames, min(max(2**24 // first.size - 10, 0), 40))
        layout = None
        while batch:
            named = ((f"Frame {number}", pixels) for number, (pixels, _) in batch)
            values, own = _stack(chain([("Frame 1", first)], named))
            layout = layout or own
            planes = values[1:].reshape(len(batch), own.n_planes, -1)
            if own.n_planes != layout.n_planes:
                planes = planes.mean(axis=1, keepdims=True).repeat(layout.n_planes, axis=1)
            numbers = [str(number) for number, _ in batch]
            yield labelled(planes.reshape(len(batch), -1), numbers, _image=layout), n_listed
            batch = list(islice(frames, 10))
    except OSError as error:
        raise ValueError(f"{path.name} is damaged: {error}. Copy or export it again.") from error


def read_image_folder(folder: Path, options: ReadOptions) -> Matrix:
    """Read each image of a folder as one sample, labelled by its file name."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    entries.sort(key=natural_order)
    paths = [path for path in entries if path.suffix.lower() in IMAGE_SUFFIXES]
    if not paths:
        raise ValueError("This folder holds no images and no 10x matrix.mtx. Name a file in it.")
    others = [path.name for path in entries if path.suffix.lower() not in IMAGE_SUFFIXES]
    notes = [f"Left out, as they are not images: {listed(others)}."] if others else []

    def only_frame(path: Path) -> tuple[str, np.ndarray]:
        first, *more = islice(_frames(path, notes), 2)
        if more:
            raise ValueError(f"{path.name} has several frames. Name that file, or move it away.")
        return path.name, first

    values, layout = _stack(map(only_frame, paths))
    return labelled(values, [path.name for path in paths], notes=tuple(notes), _image=layout)
