"""Writing a page that needs no other file: escaped text, and figures as embedded images."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sksurvomics.core.extras import require
from sksurvomics.core.messages import printable
from sksurvomics.core.output import write_text
from sksurvomics.plotting import COLUMN, Display, mpl, p_equals, p_text, signed, write_figure
from sksurvomics.report._wording import score_text

# Browsers set the text. Verdana has the widths of DejaVu Sans, with which it was laid out.
_STYLE = ["default", {"font.sans-serif": ["DejaVu Sans", "Verdana"]}]
_DPI = 200
_PIXELS = 96  # per inch, in CSS


class Image(NamedTuple):
    """An SVG in base64, and its size in pixels."""

    data: str
    width: int
    height: int


def render(plot: Callable[..., Display], *args: Any, **options: Any) -> Image:
    """Draw a figure one journal column wide, which a phone shows at about its printed size."""
    svg = io.BytesIO()
    with mpl("style").context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        figure = mpl("figure").Figure((COLUMN, COLUMN))
        plot(*args, ax=figure, **options)
        write_figure(figure, svg, "svg", _DPI)
    width, height = (round(inches * _PIXELS) for inches in figure.get_size_inches())
    return Image(base64.b64encode(svg.getvalue()).decode(), width, height)


def write_page(template: str, path: str | os.PathLike[str], **values: Any) -> Path:
    """Fill in one of the templates, in which every value is escaped and printable."""
    jinja2 = require("jinja2", "plot")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "score": score_text,
        "signed": signed,
        "p": p_text,
        "p_equals": p_equals,
    }
    environment.tests["known"] = pd.notna
    write_text(path, environment.get_template(template).render(**values))
    return Path(path).expanduser()
