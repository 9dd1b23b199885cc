"""One image as a matrix, or a folder of images as one row each."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ._matrix import ImageLayout, Matrix, labelled
from ._options import ReadOptions
from ._resources import require_dense
from ._wording import listed

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def _pixels(path: Path) -> tuple[np.ndarray, float | None]:
    """Grey or RGB values, NaN where the image is transparent, and the value of white."""
    try:
        with Image.open(path) as opened:
            if getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO":
                raise ValueError(
                    f"{path.name} has several frames. Save them as a folder of single images."
                )
            image = ImageOps.exif_transpose(opened) or opened
            if image.mode == "F" or image.mode.startswith("I"):
                pixels = np.array(image, dtype=np.float32)
                is_16_bit = image.mode != "F" and pixels.min() >= 0 and pixels.max() <= 65535
                return pixels, 65535.0 if is_16_bit else None
            rgba = np.asarray(image.convert("RGBA"))
    except Image.DecompressionBombError as error:
        raise ValueError(f"{path.name} has too many pixels. Scale it down.") from error
    except (OSError, SyntaxError) as error:
        raise OSError(f"{path.name} cannot be opened as an image") from error
    is_grey = (rgba[..., 1:3] == rgba[..., :1]).all()
    pixels = (rgba[..., 0] if is_grey else rgba[..., :3]).astype(np.float32)
    pixels[rgba[..., 3] == 0] = np.nan
    return pixels, 255.0


def read_image(path: Path, options: ReadOptions) -> Matrix:
    """Read an image with its rows of pixels as samples."""
    pixels, white = _pixels(path)
    layout = ImageLayout(pixels.shape, white, per_row=False)
    return labelled(layout.flatten(pixels), _image=layout)


def _natural_order(path: Path) -> list[str | int]:
    """A key that puts frame2 before frame10."""
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def read_image_folder(folder: Path, options: ReadOptions) -> Matrix:
    """Read each image of a folder as one sample, labelled by its file name."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    entries.sort(key=_natural_order)
    paths = [path for path in entries if path.suffix.lower() in IMAGE_SUFFIXES]
    if not paths:
        raise ValueError("This folder holds no images and no 10x matrix.mtx. Name a file in it.")
    first, white = _pixels(paths[0])
    # Planes, so that grey images can be spread over three if one in colour turns up.
    planes = np.empty((0, 0, 0), dtype=np.float32)
    n_pixels = first.shape[0] * first.shape[1]
    for row, path in enumerate(paths):
        pixels, its_white = _pixels(path)
        if pixels.shape[:2] != first.shape[:2]:
            raise ValueError(
                f"{path.name} is {pixels.shape[1]} x {pixels.shape[0]} pixels, but {paths[0].name} "
                f"is {first.shape[1]} x {first.shape[0]}. Give all the images one size."
            )
        if its_white != white:
            raise ValueError(f"{path.name} and {paths[0].name} differ in bit depth. Convert one.")
        own = np.atleast_3d(pixels).reshape(n_pixels, -1).T
        if len(own) > planes.shape[1]:
            require_dense((len(paths), own.size), bytes_per_cell=4)
            earlier, planes = planes, np.empty((len(paths), *own.shape), dtype=np.float32)
            if row:
                planes[:row] = earlier[:row]
        planes[row] = own
    shape = first.shape[:2] if planes.shape[1] == 1 else (*first.shape[:2], 3)
    others = [path.name for path in entries if path.suffix.lower() not in IMAGE_SUFFIXES]
    return labelled(
        planes.reshape(len(paths), -1),
        [path.name for path in paths],
        notes=(f"Left out, as they are not images: {listed(others)}.",) if others else (),
        _image=ImageLayout(shape, white, per_row=True),
    )
