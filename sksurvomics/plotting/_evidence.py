"""Which views, gene sets and features matter: their tests, importance and selection."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from sksurvomics.core.checks import check_count
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting._canvas import Display, Place
from sksurvomics.plotting._forest import OPEN, SOLID, WORSE, draw_rows
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._text import feature_names, p_text, signed


def plot_added_value(table: pd.DataFrame, n: int = 15, *, ax: Place = None) -> Display:
    """Draw the evidence that each view or gene set adds to the clinical model, strongest first.

    A filled point has an adjusted p-value under 0.05.

    Parameters
    ----------
    table : DataFrame
        The result of ``added_value``: ``pvalue`` and ``pvalue_adjusted``, by view or gene set.
    n : int, default=15
        The most rows to draw. The figure says how many more were tested, and were significant.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` has the rows that were drawn.
    """
    check_frame(table, ["pvalue", "pvalue_adjusted"], "the result of added_value")
    check_count(n, "n")
    top = table.iloc[np.lexsort((table.pvalue, table.index != "all"))[:n]]
    title = f"Top {n} of {len(table):,}" if len(table) > n else ""
    n_tested, n_found = table.pvalue.count(), (table.pvalue_adjusted < ALPHA).sum()
    label = f"−log₁₀ p\n{n_found:,} of {n_tested:,} significant" if title else "−log₁₀ p"
    data = _bars(-np.log10(top.pvalue.clip(lower=1e-300))).rename(index={"all": "All omics"})
    kinds = np.where(top.pvalue_adjusted < ALPHA, "Significant", "Not significant")
    marks = {"Significant": SOLID, "Not significant": OPEN}
    notes = top.pvalue_adjusted.map(p_text, na_action="ignore").fillna("not tested")
    display = draw_rows(data, kinds, marks, notes.rename("Adj. p"), label, ax, title=title)
    farthest = max(display.ax_.get_xlim()[1], 2)  # weak evidence must not fill the axis
    display.ax_.set_xlim(-0.03 * farthest, farthest)
    display.data_ = top
    return display


def plot_view_importance(importance: pd.DataFrame, *, ax: Place = None) -> Display:
    """Draw the held-out loss in C when each view is withheld, with its interval.

    Parameters
    ----------
    importance : DataFrame
        The result of :func:`~sksurvomics.view_importance`.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
    """
    columns = ["importance", "ci_lower", "ci_upper"]
    check_frame(importance, columns, "the result of view_importance")
    data = importance[columns].sort_values("importance", ascending=False, kind="stable")
    kinds = np.select([data.ci_lower > 0, data.ci_upper < 0], ["Helps", "Harms"], "No clear effect")
    marks = {"Helps": SOLID, "No clear effect": OPEN, "Harms": WORSE}
    notes = data.importance.map(signed, na_action="ignore").fillna("no score").rename("Loss")
    label = "Loss in held-out C\nwithout the view"
    return draw_rows(data, kinds, marks, notes, label, ax, line=0, wide=False)


def plot_selection_frequency(
    frequency: pd.Series, n: int = 25, *, chosen: Collection[str] | None = None, ax: Place = None
) -> Display:
    """Draw how often each feature is chosen for a signature, over resamples of the patients.

    Parameters
    ----------
    frequency : Series
        The share of resamples, from 0 to 1, by feature.
    n : int, default=25
        How many of the most often chosen to draw.
    chosen : list of str, optional
        The features of the signature fitted on all patients. They are marked, and always drawn.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
    """
    check_count(n, "n")
    if not isinstance(frequency, pd.Series) or frequency.empty or not frequency.between(0, 1).all():
        raise ValueError("frequency must be a Series of shares from 0 to 1, indexed by feature.")
    members = pd.Index([] if chosen is None else list(chosen))
    shares = frequency.reindex(frequency.index.union(members, sort=False), fill_value=0)
    shares = shares.sort_values(ascending=False, kind="stable")
    shares = shares[((np.arange(len(shares)) < n) & (shares > 0)) | shares.index.isin(members)]
    if shares.empty:
        raise ValueError("No feature was chosen in any resample.")
    marks = {"In the signature": SOLID, "Not in it": OPEN, "": SOLID}
    others = "" if chosen is None else "Not in it"
    kinds = np.where(shares.index.isin(members), "In the signature", others)
    data, notes = _bars(shares).set_axis(feature_names(shares.index)), shares.map("{:.0%}".format)
    display = draw_rows(data, kinds, marks, notes.rename(""), "Share of resamples", ax)
    display.ax_.set(xlim=(-0.03, 1.04), xticks=[0, 0.5, 1], xticklabels=["0%", "50%", "100%"])
    display.data_ = shares.to_frame("frequency")
    return display


def _bars(values: pd.Series) -> pd.DataFrame:
    """Return values as rows whose line starts at 0."""
    return pd.DataFrame({"value": values, "start": 0.0, "end": values})
