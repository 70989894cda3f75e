"""Split an image into regions, by a mixture over its pixels' colours."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from rpdask._files import PathLike, atomic_write
from rpdask.estimators.mixture import MixtureModel

MAX_PIXELS = 80_000_000
_SAMPLE = 20_000
# Pillow's names for 16-bit samples in big-endian, little-endian and native order.
_OPPOSITE_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}


class Pixels(NamedTuple):
    """An image as it is meant to be seen."""

    values: NDArray[Any]  # (height, width, n_channels)
    visible: NDArray[np.bool_]  # (height, width): whether a pixel is not transparent
    white: float  # The value that is shown at full brightness.


def read_pixels(path: PathLike) -> Pixels:
    """Read an image at its full depth."""
    try:
        with Image.open(path) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if stored.format != "MPO" and getattr(stored, "n_frames", 1) > 1:  # MPO has previews.
                raise ValueError(f"{path} is a stack of images. Save the one to segment by itself.")
            low_bytes = _read_low_bytes(path)
            image = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError:
        raise ValueError(f"{path} has more than {MAX_PIXELS:,} pixels. Shrink it first.") from None
    except (OSError, SyntaxError) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"{path} is damaged, or is not an image ({error}).") from None
    if image.mode[0] in "IF":  # Grey, at more than 8 bits.
        grey = np.asarray(image)
        visible = np.isfinite(grey)
        return Pixels(grey[..., None], visible, float(grey[visible].max(initial=1e-30)))

    mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    if image.has_transparency_data:
        with_opacity = np.asarray(image.convert(f"{mode}A"))
        values = with_opacity[..., :-1]
        visible = with_opacity[..., -1] > 0
    else:
        values = np.atleast_3d(np.asarray(image.convert(mode)))
        visible = np.ones(values.shape[:2], bool)
    if low_bytes is None:
        return Pixels(values, visible, 255.0)
    values = values.astype(np.uint16) * 256 + low_bytes[..., :3]
    if image.mode == "RGBA":
        visible |= low_bytes[..., 3] > 0
    return Pixels(values, visible, float(values.max(initial=1)))


def _read_low_bytes(path: PathLike) -> NDArray[np.uint8] | None:
    """Read the low bytes of a 16-bit colour image, or return None for any other.

    Pillow keeps only the high byte of such a sample. Told that the file has the opposite byte
    order, it keeps the other.
    """
    with Image.open(path) as stored:
        if [tile.args for tile in stored.tile] == ["LA;16B"]:
            # Grey with opacity has no opposite order, but its four bytes read as RGBA.
            stored.tile = [stored.tile[0]._replace(args="RGBA")]
            return np.asarray(ImageOps.exif_transpose(stored))[..., [1, 1, 1, 3]]
        tiles = []
        for tile in stored.tile:
            layout, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else [tile.args]
            channels, _, depth = str(layout).partition(";")
            if channels not in ("RGB", "RGBA", "RGBX") or depth not in _OPPOSITE_ORDER:
                return None
            tiles.append(tile._replace(args=(f"{channels};{_OPPOSITE_ORDER[depth]}", *rest)))
        if not tiles:
            return None
        stored.tile = tiles
        return np.asarray(ImageOps.exif_transpose(stored))


def segment(source: PathLike, target: PathLike, model: MixtureModel) -> MixtureModel:
    """Write a PNG whose pixel values are the regions, each shown in its mean colour."""
    if Path(target).suffix.lower() != ".png":
        raise ValueError(f"{target} must end in .png, which keeps the regions exactly.")
    pixels, visible, white = read_pixels(source)
    colours = pixels.reshape(-1, pixels.shape[2]) if visible.all() else pixels[visible]
    if not len(colours) or (colours == colours[0]).all():
        raise ValueError(f"{source} shows only one colour, so it has no regions.")
    rng = np.random.default_rng(model.random_state)
    sample = (
        colours[rng.integers(len(colours), size=_SAMPLE)] if len(colours) > _SAMPLE else colours
    )
    model.fit(sample)
    regions = np.full(visible.shape, model.n_components_, np.uint8)
    regions[visible] = model.predict(colours)
    palette = np.zeros((model.n_components_ + 1, 3), np.uint8)
    palette[:-1] = np.clip(255 * model.means_ / white, 0, 255).round()
    image = Image.fromarray(regions)
    image.putpalette(palette.tobytes())
    hidden = {} if visible.all() else {"transparency": model.n_components_}
    with atomic_write(target) as file:
        image.save(file, "PNG", compress_level=3, **hidden)
    return model
