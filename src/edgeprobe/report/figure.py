"""A Matplotlib figure, as files and as part of a page."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.layout_engine import ConstrainedLayoutEngine

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
GREY, INK = "#808080", "#1c1f24"
# Points are told apart by a legend, since labels beside them would overlap.
MARKERS = "os^DvP<>"
_VARIABLES = {BLUE: "blue", ORANGE: "orange", GREEN: "green", INK: "ink"}
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.transparent": True,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "edgeprobe",
    # Tool names are text, whatever dollar signs they hold.
    "text.parse_math": False,
    "text.usetex": False,
    **dict.fromkeys(
        ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), INK
    ),
}
# In inches. At a phone's width, the narrow drawing's text is as large as the page's notes.
_WIDE, _NARROW = 8, 3.9


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    note: str
    svg: str
    pdf: bytes
    # The same for a phone, with its panels one below the other.
    narrow_svg: str

    def inline(self, *, narrow: bool = False) -> str:
        """Return the SVG with the page's colours, so that it follows the light or dark theme."""
        svg, prefix = (self.narrow_svg, f"{self.name}-narrow") if narrow else (self.svg, self.name)

        def adapt(tag: re.Match[str]) -> str:
            text = re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{prefix}-", tag[0])
            for colour, variable in _VARIABLES.items():
                text = text.replace(colour, f"var(--{variable})")
            return text

        body = re.sub(r"<defs>\s*<style.*?</defs>", "", svg, count=1, flags=re.DOTALL)
        return re.sub(r"<[^>]*>", adapt, body[body.index("<svg") :])


class _Stacked(Canvas):
    """A canvas that puts any grid of panels in one column, so that one painter serves both."""

    def subplots(self, *grid: Any, **options: Any) -> Any:
        rows, columns = (*grid, 1, 1)[:2]
        squeeze = options.pop("squeeze", True)
        self.set_figheight(self.get_figheight() * (1 + 0.85 * (columns - 1)))
        panels = np.reshape(super().subplots(rows * columns, 1, **options), (rows, columns))
        for axes in panels.flat:
            axes.tick_params(labelbottom=True)
        if not squeeze:
            return panels
        return panels.item() if panels.size == 1 else panels.squeeze()

    def legend(self, *entries: Any, **options: Any) -> Any:
        return super().legend(*entries, **{**options, "ncols": 1})


def draw(
    name: str, title: str, note: str, height: float, paint: Callable[[Canvas], None]
) -> Figure:
    pdf = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        wide = _painted(Canvas(figsize=(_WIDE, height)), paint)
        narrow = _painted(_Stacked(figsize=(_NARROW, height)), paint)
        wide.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return Figure(name, title, note, _svg(wide), pdf.getvalue(), _svg(narrow))


def _painted(canvas: Canvas, paint: Callable[[Canvas], None]) -> Canvas:
    """Paint and lay out once. Left to Matplotlib, the layout is redone for each file."""
    canvas.set_layout_engine(layout := ConstrainedLayoutEngine(h_pad=0.08))
    paint(canvas)
    layout.execute(canvas)
    canvas.set_layout_engine(None)
    return canvas


def _svg(canvas: Canvas) -> str:
    text, undated = io.StringIO(), dict.fromkeys(("Date", "Creator", "Format", "Type"))
    canvas.savefig(text, format="svg", metadata=undated)
    return text.getvalue()
