"""The OncoPrint: what counts as an alteration, and who has which, under clinical tracks."""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.checks import check_count
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.plotting._axes import set_rows
from sksurvomics.plotting._canvas import HAIRLINE, PAGE, Canvas, Display, Keys, Legend, Place
from sksurvomics.plotting._inputs import categories, is_continuous, named_column
from sksurvomics.plotting._style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    PURPLE,
    RED,
    TEXT,
    colormap,
    mark,
    mpl,
)
from sksurvomics.plotting._text import fit_names

_COPY_NUMBER = re.compile(r"(?<![a-z])s?cn[av]?s?(?![a-z])|copy|gistic", re.IGNORECASE)
_DEEP = (-1.1, 1.0)  # log2 ratios: fewer than one copy, and more than four
# Each track has a hue of its own, from light to dark.
_RAMPS = (
    ("#CFE6F5", BLUE, "#00304D"),
    ("#F0D3E3", PURPLE, "#66264A"),
    ("#FBE3AE", ORANGE, "#6B3000"),
    ("#D0D0D0", GREY, INK),
)
_BLANK = mark("white", markeredgecolor=GREY)
_MAX_SHADES = 5  # more categories than this need more than one hue
_MAX_ROWS = 200
_DEFAULT_TRACKS = 4
_ROW = 0.16  # inches
_TALL = 0.84  # of a row


class Alteration(NamedTuple):
    """One kind of alteration, and who has it in which gene."""

    name: str
    rule: str  # follows the name in the legend
    color: str
    height: float  # a mutation is a thin bar, so that a copy-number change shows behind it
    altered: pd.DataFrame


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
    tables = _tables(cohort, views, any_measurement=copy_number_cutoffs is not None)
    alterations = _alterations(tables, copy_number_cutoffs)
    status = _status(tables, alterations, genes)
    if tracks is None:
        tracks = list(cohort.views.get(CLINICAL, ()))[:_DEFAULT_TRACKS]
    tracks = [tracks] if isinstance(tracks, str) else tracks
    columns = [named_column(cohort, name, "tracks").reindex(status.columns) for name in tracks]
    colored = list(map(_track_colors, columns, cycle(_RAMPS)))

    canvas = Canvas(ax, PAGE)
    margin = min(1.3, 0.27 * canvas.width)
    names = ["Alteration", *(column.name for column in columns)]
    labels = fit_names(names, margin)
    keys = [*((a.name + a.rule, mark(a.color)) for a in alterations), ("none", mark(FAINT))]
    if status.isna().any(axis=None):
        keys.append(("not assayed", _BLANK))
    legends = [Legend(k, canvas.width - margin - 0.3) for k in (keys, *(k for _, k in colored))]
    heights = [len(columns) or HAIRLINE, len(status), *[HAIRLINE] * len(legends)]
    total = _ROW * sum(heights) + sum(legend.height + 0.06 for legend in legends) + 0.5
    grid = canvas.grid(total, heights, [1])

    axes = {"genes": canvas.panel(grid[1])}
    artists = _draw_genes(axes["genes"], status, alterations, margin)
    if columns:
        top = axes["tracks"] = canvas.panel(grid[0])
        for row, (colors, _) in enumerate(colored):
            extent = (0, status.shape[1], row + _TALL / 2, row - _TALL / 2)
            top.imshow(colors[None], extent=extent, aspect="auto", interpolation="nearest")
        set_rows(top, labels[1:])
    place = (0, 0), (-2, 0), "axes fraction", "offset points"
    for row, legend in enumerate(legends):
        strip = canvas.panel(grid[2 + row])
        artists["legends"][names[row]] = legend.draw(strip, above=False)
        strip.annotate(labels[row], *place, ha="right", va="top", **TEXT)
    return Display(axes, artists, status)


def call_views(cohort: Cohort) -> list[str]:
    """Return the omics views that an OncoPrint can draw: 0/1 calls, and copy number."""
    return [
        view
        for view, table in cohort.views.items()
        if view != CLINICAL and (_COPY_NUMBER.search(view) or _holds_calls(table))
    ]


def _tables(
    cohort: Cohort, views: str | Sequence[str] | None, any_measurement: bool
) -> dict[str, pd.DataFrame]:
    """Return the views to draw, each with the patients who have it."""
    usable = call_views(cohort)
    if views is None:
        views = [view for view in usable if not _is_copy_number(view, cohort.views[view])] or usable
    views = [views] if isinstance(views, str) else list(views)
    check_view_names(views, cohort.views, "views")
    if not views or CLINICAL in views or not (any_measurement or set(views) <= set(usable)):
        choices = f"Choose from {listing(usable, 20)}." if usable else "This cohort has none."
        raise ValueError(
            f"An OncoPrint needs views of 0/1 calls or of copy number. {choices} To read another "
            "view as copy number, name it in views= and give copy_number_cutoffs=."
        )
    return {view: cohort.views[view].dropna(how="all") for view in views}


def _alterations(tables: dict[str, pd.DataFrame], cutoffs: Any) -> list[Alteration]:
    """Return the kinds of alteration, tallest bar first, so that none hides another."""
    cutoffs = _DEEP if cutoffs is None else cutoffs
    if not (np.shape(cutoffs) == (2,) and cutoffs[0] < 0 < cutoffs[1]):
        raise ValueError("copy_number_cutoffs must be two log2 ratios, such as (-0.3, 0.3).")
    calls = {view: table for view, table in tables.items() if not _is_copy_number(view, table)}
    found = [a for v in tables if v not in calls for a in _copy_number_changes(tables[v], cutoffs)]
    for (view, table), color in zip(calls.items(), cycle(PALETTE[2:7])):  # not red or blue
        behind = [a.height for a in found if table.columns.isin(a.altered.columns).any()]
        found.append(Alteration(view, "", color, min(behind, default=2 * _TALL) / 2, table > 0))
    return found


def _holds_calls(table: pd.DataFrame) -> bool:
    values = table.to_numpy()
    # One row settles it for measurements, and spares a pass over a large view.
    return all(
        (np.isnan(part) | ((np.abs(part) <= 2) & (part == np.round(part)))).all()
        for part in (values[:1], values)
    )


def _is_copy_number(view: str, table: pd.DataFrame) -> bool:
    if not _holds_calls(table) or (table < 0).any(axis=None):
        return True
    return bool(_COPY_NUMBER.search(view) and (table > 1).any(axis=None))


def _copy_number_changes(table: pd.DataFrame, cutoffs: tuple[float, float]) -> list[Alteration]:
    typical = np.nanmedian(table)
    if _holds_calls(table) and typical < 2:
        level = 2 if (table.abs() == 2).any(axis=None) else 1  # some tables have only -1, 0 and 1
        up, down = ("amplification", "deep deletion") if level == 2 else ("gain", "loss")
        rules, higher, lower = ("", ""), table == level, table == -level
    else:
        if typical >= 0.5 and not (table < 0).any(axis=None):
            normal = 2 if typical >= 1.5 else 1  # numbers of copies, or plain ratios
            table = np.log2(table.clip(lower=1e-3) / normal)
        low, high = cutoffs
        up = "amplification" if high >= _DEEP[1] else "gain"
        down = "deep deletion" if low <= _DEEP[0] else "loss"
        rules = f" (log₂ ratio > {high:g})", f" (log₂ ratio < −{-low:g})"
        higher, lower = table > high, table < low
    return [
        Alteration(up, rules[0], RED, _TALL, higher),
        Alteration(down, rules[1], BLUE, _TALL, lower),
    ]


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
    _draw_runs(ax, status.notna().to_numpy(), _TALL, FAINT)
    artists: dict[str, Any] = {"legends": {}}
    for name, _, color, height, altered in alterations:
        shown = altered.reindex(index=status.columns, columns=status.index, fill_value=False)
        artists[name] = _draw_runs(ax, shown.to_numpy().T, height, color)
    shares = status.mean(axis=1).map(_percent, na_action="ignore").fillna("")
    set_rows(ax, fit_names(status.index, margin), shares)
    n, share = status.shape[1], _percent((status == 1).any().mean())
    ax.set(xlabel=f"{n:,} patients; {share} with an alteration", xlim=(0, n))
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


def _track_colors(values: pd.Series, ramp: Sequence[str]) -> tuple[NDArray[Any], Keys]:
    """Return a colour per patient, white where unknown, and the legend's entries."""
    shades = colormap(*ramp)
    if is_continuous(values):
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        finite = numbers[np.isfinite(numbers)]
        low, high = np.quantile(finite, [0.02, 0.98], method="nearest")  # not an outlier's scale
        low, high = (low, high) if low < high else (finite.min(), finite.max())
        colors, palette = shades((numbers - low) / (high - low)), shades([0, 0.5, 1])
        labels = [f"≤{low:.4g}", f"{(low + high) / 2:.4g}", f"≥{high:.4g}"]
    else:
        groups = categories(values)
        labels, n = list(groups.categories), len(groups.categories)
        palette = PALETTE[:n] if n > _MAX_SHADES else shades(np.linspace(0, 1, n))
        colors = mpl("colors").to_rgba_array([*palette, "none"])[groups.codes]
    keys = list(zip(labels, map(mark, palette), strict=True))
    return colors, [*keys, ("unknown", _BLANK)] if values.isna().any() else keys
