"""The one style: colours, marks and type.

It is applied to each artist, so matplotlib's settings are never touched.
"""

from typing import Any, TypeAlias

import numpy as np

from sksurvomics.core.extras import require

#: How a line or a mark is drawn, as ``Axes.plot`` takes it.
Style: TypeAlias = dict[str, Any]

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, RED, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, YELLOW = "#CC79A7", "#56B4E9", "#F0E442"
INK, GREY, FAINT = "#222222", "#808080", "#E6E6E6"
PALETTE = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, INK, GREY)

TEXT: Style = {"fontsize": 8, "color": INK, "parse_math": False, "usetex": False}
REFERENCE: Style = {"color": INK, "linestyle": (0, (3, 2)), "linewidth": 0.8}


def mpl(module: str) -> Any:
    """Import a part of matplotlib, once something is drawn."""
    return require(f"matplotlib.{module}", "plot")


def colormap(*colors: str) -> Any:
    """Return a gradient through ``colors``; by default blue for low and red for high."""
    return mpl("colors").LinearSegmentedColormap.from_list("", colors or (BLUE, "#DDDDDD", RED))


def group_colors(n: int, ordered: bool) -> list[Any]:
    """Return a colour per group: from blue to red if the groups have an order."""
    if ordered and n > 1:
        return list(colormap(BLUE, SKY, GREY, ORANGE, RED)(np.linspace(0, 1, n)))
    return [PALETTE[i % len(PALETTE)] for i in range(n)]


def line(color: Any, **more: Any) -> Style:
    """Return the style of a curve."""
    return {"color": color, "linewidth": 1.3, **more}


def mark(color: Any, marker: str = "s", **more: Any) -> Style:
    """Return the style of points, or of an area's key in a legend."""
    return {"color": color, "marker": marker, "markersize": 5, "linestyle": "none", **more}
