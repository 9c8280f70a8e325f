"""One look for every figure, and one colour, marker and dash for each solver."""

from __future__ import annotations

import io
import warnings
import zlib
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from knapbench.instances.atomic import write_atomically

# Okabe and Ito's colour-blind palette; markers and dashes tell the lines apart in grey.
_BLACK, _ORANGE, _SKY, _GREEN = "#000000", "#E69F00", "#56B4E9", "#009E73"
_BLUE, _RED, _PURPLE, _GREY = "#0072B2", "#D55E00", "#CC79A7", "#777777"
_STYLES = {
    "exact": (_BLACK, "*", "-"),
    "planner": (_BLACK, "*", "-"),
    "approx": (_GREY, "P", "-"),
    "dp": (_RED, "s", "-"),
    "hirschberg": (_BLUE, "o", "-"),
    "hirschberg-fast": (_GREEN, "^", "-"),
    "hirschberg-gpu": (_GREEN, "v", "-."),
    "ilp": (_PURPLE, "D", "-"),
    "greedy": (_ORANGE, "p", "-"),
    "torch-dp": (_RED, "s", "--"),
    "torch-hirschberg": (_BLUE, "o", "--"),
    "torch-ilp": (_PURPLE, "D", "--"),
    "torch-greedy": (_ORANGE, "p", "--"),
    "ortools": (_SKY, "<", "--"),
    "cp-sat": (_ORANGE, ">", "-."),
    "highs": (_PURPLE, "d", ":"),
}
_OTHER_COLOURS = (_SKY, _GREY, _ORANGE, _PURPLE, _GREEN, _BLUE, _RED)
_OTHER_MARKERS = ("h", "8", "d", "v", "<", ">", "P", "H")


def style_of(solver: str) -> dict[str, Any]:
    """Keywords for `Axes.plot`. Solvers that are not ours get broken lines and hollow markers."""
    name, _, options = solver.partition(" [")
    number = zlib.crc32(name.encode())
    other = (_OTHER_COLOURS[number % 7], _OTHER_MARKERS[number // 7 % 8], ":")
    colour, marker, dashes = _STYLES.get(name, other)
    return {
        "color": colour,
        "marker": marker,
        "linestyle": (0, (1 + zlib.crc32(options.encode()) % 8, 1.5)) if options else dashes,
        "linewidth": 1.4,
        "markersize": 8 if marker == "*" else 5.5,
        "markerfacecolor": colour if dashes == "-" else "white",
        "label": literal(solver),
    }


def literal(text: str) -> str:
    """Text that matplotlib neither typesets as mathematics nor drops from a legend."""
    shown = "".join(each if each.isprintable() or each == "\n" else "?" for each in text)
    return (" " if shown.startswith("_") else "") + shown.replace("$", r"\$")


def new_figure(rows: int = 1, columns: int = 1) -> tuple[Figure, list[Any]]:
    """A figure and its axes in reading order."""
    width = 7.2 if columns == 1 else 4.3 * columns
    figure = Figure(figsize=(width, 0.8 + 3.5 * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.grid(color="#e4e4e4", linewidth=0.6)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def save(figure: Figure, stem: Path) -> None:
    """Write `stem`.png and `stem`.svg; the same data gives the same bytes."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    settings: Any = {"svg.hashsalt": "knapbench", "svg.fonttype": "none"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for suffix, metadata in (("png", None), ("svg", {"Date": None})):
            image = io.BytesIO()
            figure.savefig(image, format=suffix, dpi=110, metadata=metadata)
            content = _with_palette(image) if suffix == "png" else image.getvalue()
            write_atomically(stem.with_name(f"{stem.name}.{suffix}"), content)
            figure.set_layout_engine("none")  # laid out once is enough


def _with_palette(png: io.BytesIO) -> bytes:
    """A chart has few colours, and with a palette it takes a third of the space."""
    smaller = io.BytesIO()
    Image.open(png).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(smaller, "png")
    return smaller.getvalue()
