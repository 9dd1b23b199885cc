"""The drawing behind `datasets.make_picture`: a cloth of low rank, and text to spoil it."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_HEIGHT, _WIDTH = 320, 480

# Half of the tartan's repeat, as (shade, threads); the other half is its mirror image.
_SETT = ((0.1, 14), (0.9, 3), (0.1, 5), (0.45, 16), (0.2, 4), (0.45, 4), (1.0, 14), (0.0, 3))

_LINES = (
    "Real matrices have",
    "missing values and",
    "scribbles. Nobody told",
    "the model where they",
    "are, or what the rank is.",
    "Can it mend the cloth?",
)


def plaid_factors() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the factors of a tartan that hangs in folds. Their product lies within (0, 1)."""
    shades, threads = zip(*_SETT, strict=True)
    half = np.repeat(shades, threads)
    repeat = np.concatenate([half, half[::-1]])
    y, x = np.arange(_HEIGHT), np.arange(_WIDTH)
    weft, warp = np.resize(repeat, _HEIGHT), np.resize(repeat, _WIDTH)

    # Warp and weft each give half of a pixel's shade.
    terms = [(0.2 + 0.3 * weft, np.ones(_WIDTH)), (np.ones(_HEIGHT), 0.3 * warp)]
    # A slanting wave has rank 2, as cos(a + b) = cos a cos b - sin a sin b. The first wave is the
    # twill's diagonal and the others are folds.
    for amplitude, period_y, period_x in ((0.04, 6, 6), (0.08, 330, 210), (0.05, -240, 130)):
        down, across = 2 * np.pi * y / period_y, 2 * np.pi * x / period_x
        terms.append((amplitude * np.cos(down), np.cos(across)))
        terms.append((-amplitude * np.sin(down), np.sin(across)))
    scores, components = zip(*terms, strict=True)
    return np.column_stack(scores), np.vstack(components)


def text_mask() -> NDArray[np.bool_]:
    """Return the pixels under the text. It slants, so that no row is mostly ink."""
    canvas = Image.new("L", (_WIDTH, _HEIGHT))
    ImageDraw.Draw(canvas).multiline_text(
        (_WIDTH / 2, _HEIGHT / 2),
        "\n".join(_LINES),
        fill=255,
        font=ImageFont.load_default(size=38),
        anchor="mm",
        align="center",
        spacing=8,
    )
    return np.asarray(canvas.rotate(7, Image.Resampling.BICUBIC)) > 96
