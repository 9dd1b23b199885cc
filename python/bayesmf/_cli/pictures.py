"""The reconstruction, the outliers and the components as images, if the input was images."""

from collections import Counter
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from .._results.residuals import ScoredRows
from ..io._matrix import ImageLayout, Matrix
from ..plot._images import signed_shades


def _is_png(white: float | None, is_colour: bool) -> bool:
    """Pillow writes neither floating point nor 16-bit colour to PNG, so those go to TIFF."""
    return white == 255 or (white is not None and not is_colour)


def image_grid(matrix: Matrix) -> str | tuple[int, ...]:
    """The `outlier_grid` for these images."""
    image = matrix._image
    if image is None:
        raise ValueError("--outlier-grid image needs images. For a table, give HxW or 'matrix'.")
    return (*image.shape[2:], *image.shape[:2]) if image.per_row else "matrix"


def picture_names(layout: ImageLayout) -> list[str]:
    """The files or folders that `Pictures` writes."""
    if layout.per_row:
        return ["reconstruction", "outliers", "components"]
    ending = "png" if _is_png(layout.white, layout.n_planes > 1) else "tif"
    return [f"reconstruction.{ending}", "outliers.png"]


def _save(path: Path, picture: np.ndarray, white: float | None) -> None:
    """Save at the input's bit depth."""
    path.parent.mkdir(exist_ok=True)
    if white is None:
        levels = picture.astype(np.float32)
    else:
        levels = np.clip(np.rint(picture), 0, white).astype(np.uint8 if white == 255 else np.uint16)
    if _is_png(white, picture.ndim == 3):
        Image.fromarray(levels).save(path)
    else:
        colours = "rgb" if picture.ndim == 3 else "minisblack"
        tifffile.imwrite(path.with_suffix(".tif"), levels, photometric=colours)


class Pictures:
    """Writes the reconstruction and the outliers as the blocks of rows arrive."""

    def __init__(self, folder: Path, matrix: Matrix, layout: ImageLayout) -> None:
        self._folder, self._layout, self._shape = folder, layout, matrix.shape
        self._rows: list[tuple[np.ndarray, np.ndarray]] = []  # of a single image, until it is whole
        stems = [Path(str(name)).stem for name in matrix.samples]
        repeats = Counter(stem.lower() for stem in stems)
        self._names = [
            f"{name if repeats[stem.lower()] > 1 else stem}.png"
            for name, stem in zip(matrix.samples, stems, strict=True)
        ]

    def _save_pair(self, name: str, reconstruction: np.ndarray, probability: np.ndarray) -> None:
        layout = self._layout
        _save(self._folder / f"reconstruction{name}", layout.picture(reconstruction), layout.white)
        strongest = np.atleast_3d(layout.picture(probability)).max(axis=2)
        _save(self._folder / f"outliers{name}", 255 * strongest, 255)

    def add_frames(self, rows: slice, reconstruction: np.ndarray, probability: np.ndarray) -> None:
        for row, name in enumerate(self._names[rows]):
            self._save_pair(f"/{name}", reconstruction[row], probability[row])

    def add(self, block: ScoredRows, reconstruction: np.ndarray) -> None:
        probability = np.zeros(reconstruction.shape, dtype=np.float32)
        cells = block.cells
        probability[cells["row"] - block.rows.start, cells["column"]] = cells["probability"]
        if self._layout.per_row:
            return self.add_frames(block.rows, reconstruction, probability)
        self._rows.append((reconstruction, probability))
        if block.rows.stop == self._shape[0]:
            self._save_pair(".png", *map(np.vstack, zip(*self._rows, strict=True)))

    def add_components(self, names: list[str], components: np.ndarray) -> None:
        if self._layout.per_row:
            for name, weights in zip(names, components, strict=True):
                picture = 255 * self._layout.picture(signed_shades(weights))
                _save(self._folder / "components" / f"{name}.png", picture, 255)
