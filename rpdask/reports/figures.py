"""Draw figures as SVG, for a page and for files of their own."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.figure
from matplotlib.axes import Axes

from rpdask._files import PathLike, atomic_write
from rpdask.plotting import LITERAL_TEXT

_STYLE: Any = {
    **LITERAL_TEXT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",  # Text stays text, which a drawing program can edit.
    "svg.hashsalt": "rpdask",  # The same figure gives the same bytes.
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Figure:
    """A drawn figure. `name` is the stem of its file."""

    name: str
    title: str
    caption: str
    svg: bytes

    @property
    def address(self) -> str:
        """The figure as a data URL. As an image, it can neither run scripts nor clash with IDs."""
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


def draw_figure(
    name: str,
    title: str,
    caption: str,
    draw: Callable[[Axes], object],
    size: tuple[float, float] = (5.2, 3.9),
) -> Figure:
    """Call `draw` on new axes of `size` inches, and keep the result."""
    text = io.StringIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The viewer's fonts draw the text.
        canvas = matplotlib.figure.Figure(size, layout="constrained")
        draw(canvas.subplots())
        canvas.savefig(text, format="svg", dpi=200, metadata=_NO_METADATA)
    return Figure(name, title, caption, _NOT_IN_XML.sub("\ufffd", text.getvalue()).encode())


def write_figures(figures: Iterable[Figure], folder: PathLike) -> None:
    """Write each figure to NAME.svg in a folder, which is made if need be."""
    Path(folder).mkdir(exist_ok=True)
    for figure in figures:
        with atomic_write(Path(folder, f"{figure.name}.svg")) as file:
            file.write(figure.svg)
