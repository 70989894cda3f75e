"""Split an image into regions, by a mixture over its pixels' colours."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from rpdask._files import PathLike, atomic_write
from rpdask.estimators.mixture import MixtureModel

MAX_PIXELS = 80_000_000
_SAMPLE = 20_000


def read_pixels(path: PathLike) -> tuple[Any, Any, float]:
    """Give an image as it is meant to be seen: (height, width, channels), opacity, and white."""
    try:
        with Image.open(path) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if stored.format != "MPO" and getattr(stored, "n_frames", 1) > 1:  # MPO has previews.
                raise ValueError(f"{path} is a stack of images. Save the one to segment by itself.")
            image = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError:
        raise ValueError(f"{path} has more than {MAX_PIXELS:,} pixels. Shrink it first.") from None
    except (OSError, SyntaxError) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"{path} is damaged, or is not an image ({error}).") from None
    if image.mode[0] in "IF":  # Grey, at more than 8 bits.
        grey = np.asarray(image)
        return grey[..., None], np.isfinite(grey), float(grey[np.isfinite(grey)].max(initial=1e-30))
    see_through = image.has_transparency_data
    mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    pixels = np.atleast_3d(np.asarray(image.convert(mode + "A" * see_through)))
    visible = pixels[..., -1] > 0 if see_through else np.ones(pixels.shape[:2], bool)
    return pixels[..., : len(mode)], visible, 255.0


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
