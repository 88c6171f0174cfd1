"""What counts as an alteration in a view of mutations or of copy number."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.plotting._style import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SKY, YELLOW

_COPY_NUMBER = re.compile(r"(?<![a-z])s?cn[av]?s?(?![a-z])|copy|gistic", re.IGNORECASE)
_DEEP = (-1.1, 1.0)  # log2 ratios: fewer than one copy, and more than four
_VIEW_COLORS = (GREEN, INK, ORANGE, PURPLE, SKY, YELLOW)
_TALL = 0.84


class Alteration(NamedTuple):
    """One kind of alteration, and who has it in which gene."""

    name: str
    rule: str  # follows the name in the legend
    color: str
    height: float  # a mutation is a thin bar, so that a copy-number change shows behind it
    altered: pd.DataFrame


def call_views(cohort: Cohort) -> list[str]:
    """Return the omics views that an OncoPrint can draw: 0/1 calls, and copy number."""
    return [
        view
        for view, table in cohort.views.items()
        if view != CLINICAL and (_COPY_NUMBER.search(view) or _holds_calls(table))
    ]


def alteration_tables(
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


def find_alterations(
    tables: dict[str, pd.DataFrame], cutoffs: tuple[float, float] | None
) -> list[Alteration]:
    """Return the kinds of alteration, tallest bar first, so that none hides another."""
    if cutoffs is not None and not (np.shape(cutoffs) == (2,) and cutoffs[0] < 0 < cutoffs[1]):
        raise ValueError("copy_number_cutoffs must be two log2 ratios, such as (-0.3, 0.3).")
    tall, binary = [], []
    for view, table in tables.items():
        if _is_copy_number(view, table):
            tall += _copy_number_changes(table, cutoffs or _DEEP)
        else:
            binary.append((view, table))
    for i, (view, table) in enumerate(binary):
        behind = len(tall) > i and any(table.columns.isin(a.altered.columns).any() for a in tall)
        height = min(a.height for a in tall) / 2 if behind else _TALL
        tall.append(Alteration(view, "", _VIEW_COLORS[i % len(_VIEW_COLORS)], height, table > 0))
    return tall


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
