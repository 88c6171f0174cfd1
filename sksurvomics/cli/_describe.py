"""``sksurvomics describe``."""

import warnings

import pandas as pd

from sksurvomics.cli._console import say, say_table, with_options
from sksurvomics.cli._source import Source
from sksurvomics.core.cohort import Cohort, ReadWarning
from sksurvomics.core.views import CLINICAL, label

_KINDS = ("read", "matched", "skipped", "dropped")


def describe_source(source: Source) -> None:
    """Print a cohort's views, endpoints and clinical columns, and how it was read."""
    with warnings.catch_warnings(action="ignore", category=ReadWarning):  # all are listed below
        cohort = source.open()
    coverage = cohort.coverage
    has_any, has_all = coverage.any(axis=1), coverage.all(axis=1)
    say(
        f"{source.title}: {len(coverage)} patients, of whom {has_any.sum()} have a view and "
        f"{has_all.sum()} have every view."
    )
    say()
    say_table(
        ["View", "Patients", "Features", "Blank cells"],
        [
            [name, coverage[name].sum(), view.shape[1], f"{_blank_share(view):.1%}"]
            for name, view in cohort.views.items()
        ],
    )
    say()
    if cohort.endpoints:
        unit = f" ({cohort.time_unit})" if cohort.time_unit else ""
        header = ["Endpoint", "Patients", "Events", f"Median time{unit}", "Longest", "Left out"]
        say_table(header, [_endpoint_row(cohort, name, has_any) for name in cohort.endpoints])
        say("Patients are left out if they have no view, or no known time or status.")
        for name in cohort.endpoints:
            _say_entry_and_causes(cohort, name, has_any)
    else:
        say("No outcomes: these patients can be predicted for, but not trained on.")
    if CLINICAL in cohort.views:
        say()
        say("Clinical columns")
        for name, column in cohort.views[CLINICAL].items():
            say(f"  {name}: {_summary(column)}")
    for kind in _KINDS:
        if notes := [note for note in cohort.notes if note.kind == kind]:
            say()
            say(kind.capitalize())
            for note in notes:
                say(f"  {with_options(str(note))}")


def _blank_share(view: pd.DataFrame) -> float:
    """Return the share of blank cells among the patients who have the view."""
    blank = view.isna().to_numpy().mean(axis=1)
    return float(blank[blank < 1].mean()) if (blank < 1).any() else 1.0


def _endpoint_row(cohort: Cohort, name: str, has_view: pd.Series) -> list[object]:
    y = cohort.to_y(name)
    y = y[has_view[y.index]]
    time = y["time"]
    spans = [f"{value:.5g}" for value in (time.median(), time.max())]
    return [name, len(time), (y["event"] > 0).sum(), *spans, len(has_view) - len(time)]


def _say_entry_and_causes(cohort: Cohort, name: str, has_view: pd.Series) -> None:
    y = cohort.to_y(name)
    y = y[has_view[y.index]]
    if "entry" in y:
        late = y["entry"][y["entry"] > 0]
        say(f"{name}: {len(late)} patients enter late, at a median time of {late.median():.5g}.")
    for code, text in cohort.causes.get(name, {}).items():
        named = f" ({text})" * (text != str(code))
        say(f"{name}: cause {code}{named} has {(y['event'] == code).sum()} events.")


def _summary(column: pd.Series) -> str:
    known = column.dropna()
    blank = f"; {len(column) - len(known)} blank" if len(known) < len(column) else ""
    if column.dtype.kind in "iuf":
        return f"numbers from {known.min():.4g} to {known.max():.4g}{blank}"
    counts = known.value_counts()
    levels = ", ".join(f"{label(level)} ({count})" for level, count in counts.head(6).items())
    return levels + f" and {len(counts) - 6} more" * (len(counts) > 6) + blank
