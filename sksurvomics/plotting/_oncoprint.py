"""The OncoPrint: alterations by gene and patient, under clinical tracks."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.checks import check_count
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL
from sksurvomics.plotting import _groups
from sksurvomics.plotting._alterations import Alteration, alteration_tables, find_alterations
from sksurvomics.plotting._canvas import HAIRLINE, PAGE, Canvas, Display, Place
from sksurvomics.plotting._labels import fit_name, fit_names
from sksurvomics.plotting._style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    TEXT,
    Legend,
    colormap,
    group_colors,
    key,
    mpl,
    set_labels,
    set_row_notes,
    set_rows,
)

# Each track has a hue of its own, from light to dark.
_RAMPS = (
    ("#CFE6F5", BLUE, "#00304D"),
    ("#F0D3E3", PURPLE, "#66264A"),
    ("#FBE3AE", ORANGE, "#6B3000"),
    ("#D0D0D0", GREY, INK),
)
_MAX_SHADES = 5  # more categories than this need more than one hue
_MAX_ROWS = 200
_DEFAULT_TRACKS = 4
_ROW = 0.16  # inches


def plot_oncoprint(
    cohort: Cohort | Mapping[str, pd.DataFrame],
    views: str | Sequence[str] | None = None,
    *,
    genes: int | Sequence[str] = 20,
    tracks: str | Sequence[str] | None = None,
    copy_number_cutoffs: tuple[float, float] | None = None,
    ax: Place = None,
) -> Display:
    """Draw each patient's alterations, sorted to show which exclude each other.

    Percentages are of the patients in whom the gene was assayed.

    Parameters
    ----------
    cohort : Cohort, or mapping of str to DataFrame
        The views, each patients × features. Patients who have any of ``views`` are drawn.
    views : str or list of str, optional
        Views of mutations or other 0/1 calls, and views of copy number. Of calls from −2 to 2,
        only deep deletions and amplifications are drawn. A view whose name says copy number, such
        as ``cnv`` or ``cna``, may also hold log2 ratios, plain ratios or numbers of copies.
        Features of one name share a row. By default, every 0/1 view, or else all copy number.
    genes : int or list of str, default=20
        The rows, or how many of the most often altered to draw; at most 200.
    tracks : list of str, optional
        Clinical columns, or ``view__feature`` names, to draw on top. By default the first four
        clinical columns.
    copy_number_cutoffs : pair of float, optional
        The log2 ratios below and above which measured copy number is an alteration: by default
        (-1.1, 1), which is fewer than one copy and more than four. (-0.3, 0.3) shows every loss
        and gain. Giving them also lets a view of any name be read as copy number.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` is genes × patients as drawn: 1 if altered, 0 if not, NaN if not assayed.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> len(plot_oncoprint(make_cohort(80, random_state=0), genes=5, tracks=["age"]).data_)
    5
    """
    cohort = Cohort(cohort) if isinstance(cohort, Mapping) else cohort
    if not isinstance(cohort, Cohort):
        raise TypeError(f"Pass a Cohort, as from read_cohort, not {type(cohort).__name__}.")
    tables = alteration_tables(cohort, views, any_measurement=copy_number_cutoffs is not None)
    alterations = find_alterations(tables, copy_number_cutoffs)
    status = _status(tables, alterations, genes)
    if tracks is None:
        tracks = list(cohort.views.get(CLINICAL, ()))[:_DEFAULT_TRACKS]
    columns = [
        _groups.cohort_column(cohort, name).reindex(status.columns)
        for name in ([tracks] if isinstance(tracks, str) else tracks)
    ]

    canvas = Canvas(ax, PAGE)
    margin = min(1.3, 0.27 * canvas.width)
    room = canvas.width - margin - 0.3
    track_names = fit_names([column.name for column in columns], margin)
    colored = [_track_colors(c, ramp, room - 0.3) for c, ramp in zip(columns, cycle(_RAMPS))]
    entries = [(key(a.color, "s"), fit_name(a.name + a.rule, room - 0.3)) for a in alterations]
    entries.append((key(FAINT, "s"), "none"))
    if status.isna().any(axis=None):
        entries.append((key("white", "s", markeredgecolor=GREY), "not assayed"))
    legends = [Legend(entries, room), *(Legend(keys, room) for _, keys in colored)]

    heights = [len(columns) or HAIRLINE, len(status), *[HAIRLINE] * len(legends)]
    total = _ROW * sum(heights) + sum(legend.height + 0.06 for legend in legends) + 0.5
    grid = canvas.grid(total, heights, [1])
    axes = {"genes": canvas.blank_panel(grid[1])}
    artists = _draw_genes(axes["genes"], status, alterations, margin)
    if columns:
        top = axes["tracks"] = canvas.blank_panel(grid[0])
        for row, (colors, _) in enumerate(colored):
            extent = (0, status.shape[1], row + 0.42, row - 0.42)
            top.imshow(colors[None], extent=extent, aspect="auto", interpolation="nearest")
        set_rows(top, track_names)
    artists["legends"] = {}
    keys = ["Alteration", *(column.name for column in columns)]
    for row, (name, legend) in enumerate(zip(["Alteration", *track_names], legends, strict=True)):
        strip = canvas.blank_panel(grid[2 + row])
        artists["legends"][keys[row]] = legend.draw(strip, above=False)
        strip.annotate(
            name, (0, 0), (-2, 0), "axes fraction", "offset points", ha="right", va="top", **TEXT
        )
    return Display(axes, artists, status)


def _status(
    tables: dict[str, pd.DataFrame], alterations: list[Alteration], genes: int | Sequence[str]
) -> pd.DataFrame:
    """Return genes × patients, in the order of drawing."""
    patients = pd.Index(sorted({id_ for table in tables.values() for id_ in table.index}))
    features = pd.Index(sorted({name for table in tables.values() for name in table.columns}))

    def anywhere(flags: list[pd.DataFrame]) -> NDArray[np.bool_]:
        aligned = [f.reindex(index=patients, columns=features, fill_value=False) for f in flags]
        return np.any(aligned, axis=0).T

    assayed = anywhere([table.notna() for table in tables.values()])
    altered = anywhere([alteration.altered for alteration in alterations])
    if isinstance(genes, int | np.integer):
        check_count(genes, "genes")
        rows = np.argsort(-altered.sum(1) / assayed.sum(1).clip(1), kind="stable")[:genes]
    else:
        names = pd.Index([genes] if isinstance(genes, str) else genes).unique()
        if ((rows := features.get_indexer(names)) < 0).any():
            raise ValueError(f"genes names {listing(names[rows < 0])}, not in {listing(tables)}.")
    if not 0 < len(rows) <= _MAX_ROWS:
        raise ValueError(f"An OncoPrint has 1 to {_MAX_ROWS} rows; genes asks for {len(rows)}.")
    status = pd.DataFrame(np.where(assayed[rows], altered[rows], np.nan), features[rows], patients)
    # Within a gene, patients with the same kinds of alteration stay together.
    kinds = sum(anywhere([a.altered])[rows] * 0.5**i for i, a in enumerate(alterations))
    return status.iloc[:, np.lexsort(-np.vstack([kinds, assayed[rows]])[::-1])]


def _draw_genes(
    ax: Any, status: pd.DataFrame, alterations: list[Alteration], margin: float
) -> dict[str, Any]:
    _draw_runs(ax, status.notna().to_numpy(), 0.84, FAINT)
    artists = {}
    for name, _, color, height, altered in alterations:
        shown = altered.reindex(index=status.columns, columns=status.index, fill_value=False)
        artists[name] = _draw_runs(ax, shown.to_numpy().T, height, color)
    n = status.shape[1]
    ax.set_xlim(0, n)
    set_rows(ax, fit_names(status.index, margin))
    set_row_notes(ax, ["" if np.isnan(share) else _percent(share) for share in status.mean(axis=1)])
    set_labels(ax, x=f"{n:,} patients; {_percent((status == 1).any().mean())} with an alteration")
    return artists


def _percent(share: float) -> str:
    return "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def _draw_runs(ax: Any, flags: NDArray[np.bool_], height: float, color: str) -> Any:
    """Draw one rectangle for each run of neighbours, which keeps large cohorts' files small."""
    row, edge = np.nonzero(np.diff(flags, prepend=False, append=False))
    x = np.stack([edge[::2], edge[1::2], edge[1::2], edge[::2]], axis=1)
    y = row[::2, None] + height / 2 * np.array([-1, -1, 1, 1])
    outline = mpl("path").Path.make_compound_path_from_polys(np.stack([x, y], axis=2))
    # Unsnapped, a patient thinner than a pixel shades it rather than vanishing.
    patch = mpl("patches").PathPatch(outline, facecolor=color, linewidth=0, snap=False)
    return ax.add_artist(patch)


def _track_colors(
    values: pd.Series, ramp: Sequence[str], room: float
) -> tuple[NDArray[Any], list[tuple[Any, str]]]:
    """Return a colour per patient, white where unknown, and the legend's entries."""
    shades = colormap(*ramp)
    if _groups.is_continuous(values):
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        finite = numbers[np.isfinite(numbers)]
        low, high = np.quantile(finite, [0.02, 0.98], method="nearest")  # not an outlier's scale
        low, high = (low, high) if low < high else (finite.min(), finite.max())
        colors = shades((numbers - low) / (high - low))
        labels = [f"≤{low:.4g}", f"{(low + high) / 2:.4g}", f"≥{high:.4g}"]
        entries = [(key(shades(i / 2), "s"), text) for i, text in enumerate(labels)]
    else:
        groups = _groups.categories(values)
        n = len(groups.categories)
        palette = (
            group_colors(n, ordered=False) if n > _MAX_SHADES else shades(np.linspace(0, 1, n))
        )
        colors = mpl("colors").to_rgba_array([*palette, "none"])[groups.codes]
        labels = fit_names(groups.categories, room)
        entries = [(key(color, "s"), text) for color, text in zip(palette, labels, strict=True)]
    if values.isna().any():
        entries.append((key("white", "s", markeredgecolor=GREY), "unknown"))
    return colors, entries
