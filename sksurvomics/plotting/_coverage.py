"""The UpSet plot: how many patients have each combination of views."""

import numpy as np
import pandas as pd

from sksurvomics.core.checks import check_count
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.views import parse_views
from sksurvomics.evaluation import Comparison
from sksurvomics.plotting._axes import round_ticks, set_rows
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Place
from sksurvomics.plotting._style import BLUE, FAINT, GREY, INK, TEXT
from sksurvomics.plotting._text import fit_names, row_height, text_width

_SLOT = 0.16  # inches for one combination
_MARGINS = 1.9  # inches for the names and the totals


def plot_coverage(
    data: Cohort | pd.DataFrame | Comparison, *, max_patterns: int = 30, ax: Place = None
) -> Display:
    """Draw an UpSet plot of which patients have which views.

    Parameters
    ----------
    data : Cohort, DataFrame or Comparison
        A frame is a cohort's ``X``, or its ``coverage``.
    max_patterns : int, default=30
        The most combinations to draw, if they fit. The plot says how many are left over.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` has every combination, indexed by a flag per view, with its ``n_patients``.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> int(plot_coverage(make_cohort(100, random_state=0)).data_.n_patients.sum())
    100
    """
    check_count(max_patterns, "max_patterns")
    counts = _patterns(data).sort_index(ascending=False).sort_values(ascending=False, kind="stable")
    flags, sizes = counts.index.to_frame().astype(bool), counts.to_numpy()
    totals = (counts @ flags).sort_values(ascending=False, kind="stable")
    n, labels = min(len(sizes), max_patterns), fit_names(totals.index, 1.0, 2)
    canvas = Canvas(ax, float(np.clip(_MARGINS + 0.22 * n, COLUMN, PAGE)))
    room = max(canvas.width - max(0.5, text_width(*labels)) - 1.1, 3 * _SLOT)
    n = min(n, int(room / _SLOT))

    rows = len(labels) * (row_height(labels) + 0.02)
    grid = canvas.grid(rows + (2.3 if n < len(sizes) else 2.0), [1.6, rows], [room, 0.4])
    bars = canvas.panel(grid[0, 0], spines=["left"])
    matrix, sets = canvas.panel(grid[1, 0]), canvas.panel(grid[1, 1])

    artists = {"patterns": bars.bar(range(n), sizes[:n], 0.7, color=BLUE)}
    turn = 90 if text_width(f"{sizes[0]:,}") > room / n - 0.02 else 0
    bars.bar_label(artists["patterns"], fmt="{:,.0f}", padding=2, rotation=turn, **TEXT)
    bars.set(ylabel="Patients", xlim=(-0.6, max(n, 3) - 0.4))
    round_ticks(bars.yaxis, integer=True)

    flags = flags[totals.index].to_numpy()[:n]
    colors = np.where(flags.ravel(), INK, FAINT)
    artists["dots"] = matrix.scatter(*np.indices(flags.shape), s=40, c=colors, linewidths=0)
    for position, has in enumerate(map(np.flatnonzero, flags)):
        matrix.plot([position] * len(has), has, color=INK, lw=1.2)
    matrix.set_xlim(bars.get_xlim())
    set_rows(matrix, labels)
    if n < len(sizes):
        matrix.set_xlabel(f"Patients in rarer combinations,\nnot shown: {sizes[n:].sum():,}")

    artists["views"] = sets.barh(range(len(totals)), totals, 0.55, color=GREY)
    set_rows(sets, [""] * len(totals), totals.map("{:,}".format), "Total")
    axes = {"patterns": bars, "matrix": matrix, "views": sets}
    return Display(axes, artists, counts.to_frame("n_patients"))


def _patterns(data: Cohort | pd.DataFrame | Comparison) -> pd.Series:
    """Return the number of patients, indexed by a flag per view."""
    if isinstance(data, Comparison):
        views, patterns = list(data.cohort["views"]), pd.DataFrame(data.cohort["patterns"])
        rows = [[view in present for view in views] for present in patterns.views]
        data = pd.DataFrame(np.repeat(rows, patterns.n_patients, axis=0), columns=views)
    elif isinstance(data, Cohort):
        data = data.coverage
    elif not isinstance(data, pd.DataFrame):
        raise TypeError(f"Pass a Cohort, its X or a Comparison, not {type(data).__name__}.")
    elif set(data.dtypes) != {np.dtype(bool)} or data.columns.astype(str).str.contains("__").any():
        table = parse_views(data)
        data = pd.DataFrame({view: table.present(view) for view in table.features})
    return data.value_counts()
