"""Draw a figure in the house style and render it as PNG, PDF and data, leaving pyplot alone."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksigma.arrays import Floats
from ksigma.runner.figure_data import FigureData, figure_data
from ksigma.runner.fonts import font_families

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, RED, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PURPLE, SKY, GREY = "#cc79a7", "#56b4e9", "#666666"

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={[BLUE, RED, GREEN, ORANGE, PURPLE, SKY, GREY]})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "pdf.compression": 1,
    "pdf.fonttype": 42,  # TrueType: journals refuse Type 3, and its text cannot be edited
}
_LARGEST_EMBEDDED_PNG = 200_000


@dataclass(frozen=True)
class Picture:
    """A rendered figure. `name` is its file's stem; `preview` is what the report embeds.

    `data` is what its panels show, which the run folder keeps beside the PNG and the PDF.
    """

    name: str
    caption: str
    png: bytes = field(repr=False)
    pdf: bytes = field(repr=False)
    preview: bytes = field(repr=False)
    data: FigureData = field(repr=False, compare=False)

    @property
    def preview_type(self) -> str:
        """The preview's media type."""
        return "image/png" if self.preview == self.png else "image/jpeg"


def render(
    draw: Callable[[Figure], object],
    name: str,
    caption: str,
    *,
    size: tuple[float, float] = (10, 4),
    layout: Literal["constrained", "none"] = "constrained",
) -> Picture:
    """Call `draw` on a new figure of `size` inches. Pass users' text through `plain` first.

    Whatever is drawn is also kept as data, under its ``label`` and its axes' labels. A label
    that is to stay out of the legend can start with an underscore and a space.

    A figure that places its own axes (``layout="none"``) renders about twice as fast.
    """
    import matplotlib.style
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from PIL import Image

    png, pdf, jpeg = io.BytesIO(), io.BytesIO(), io.BytesIO()
    style = _STYLE | {"font.family": font_families()}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        # A label in a script that the font lacks is drawn as boxes; the caption still has it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=size, dpi=110, layout=None if layout == "none" else layout)
        canvas: Any = FigureCanvasAgg(figure)
        draw(figure)
        pixels, shape = canvas.print_to_buffer()
        figure.set_layout_engine(None)
        data = figure_data(figure)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    image = Image.frombuffer("RGBA", shape, pixels).convert("RGB")
    image.save(png, "png", compress_level=2)
    if png.tell() > _LARGEST_EMBEDDED_PNG:
        image.save(jpeg, "jpeg", quality=85, subsampling=0)
    preview = jpeg.getvalue() or png.getvalue()
    return Picture(name, caption, png.getvalue(), pdf.getvalue(), preview, data)


def plain(text: str) -> str:
    """Users' text as a plot label: dollar signs would otherwise start mathematics."""
    return printable(text).replace("$", r"\$")


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def plain_log_ticks(ax: Axes) -> None:
    """Label logarithmic axes in plain text: typesetting powers is most of a figure's time."""
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "log":
            low, high = axis.get_view_interval()
            steps = (1, 2, 5) if high / low < 20 else (1, 3) if high / low < 200 else (1,)
            decades = LogLocator(subs=steps, numticks=6)
            axis.set_major_locator(MaxNLocator(4) if high / low < 5 else decades)
            axis.set_major_formatter(FuncFormatter(_power_label))
            axis.set_minor_locator(NullLocator())


def _power_label(value: float, _: object) -> str:
    if 0.000999 <= value < 10_000:
        return f"{value:.3g}" if value < 1000 else f"{value:.0f}"
    digits, power = f"{value:.2e}".split("e")
    raised = str(int(power)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return ("" if float(digits) == 1 else f"{float(digits):g}×") + f"10{raised}"


def shrink(picture: ArrayLike, longest: int = 400) -> Floats:
    """Average blocks of pixels until no side passes `longest`, which bounds a figure's size."""
    from PIL import Image

    image = Image.fromarray(np.asarray(picture, dtype=np.float32))
    image.thumbnail((longest, longest), Image.Resampling.BOX, reducing_gap=None)
    return np.asarray(image)


def encoded(pixels: NDArray[Any], form: Literal["png", "jpeg"], **options: Any) -> bytes:
    """A mask or an 8-bit picture as the contents of a file."""
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, form, **options)
    return file.getvalue()
