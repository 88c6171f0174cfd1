"""``sksurvomics describe``."""

import warnings
from typing import TYPE_CHECKING, Annotated, get_args

from typer import Option

import sksurvomics as sk
from sksurvomics.cli._app import app
from sksurvomics.cli._console import say, say_table, with_options
from sksurvomics.cli._source import Source, reads_cohort

if TYPE_CHECKING:
    import pandas as pd

    from sksurvomics.core.cohort import Cohort

_WRITE = Option("--write", help="Draft the cohort's cohort.toml, with any open questions.")


@app.command()
@reads_cohort
def describe(source: Source, *, write: Annotated[bool, _WRITE] = False) -> None:
    """Show what is read, matched and dropped from a cohort."""
    from sksurvomics.core.cohort import ReadWarning

    draft = sk.draft_cohort_toml(source.path, **source.options) if write else None
    try:
        with warnings.catch_warnings(action="ignore", category=ReadWarning):  # all are listed
            _describe(source.open(), source.title)
    except sk.io.AmbiguityError as error:
        if not write:
            raise
        _say_lines(str(error))
    if write:
        say(f"Wrote {draft}. Its open questions are comments: check and uncomment their lines.")


def _describe(cohort: "Cohort", title: str) -> None:
    from sksurvomics.core.cohort import NoteKind

    coverage = cohort.coverage
    has_any, has_all = coverage.any(axis=1), coverage.all(axis=1)
    say(
        f"{title}: {len(coverage)} patients, of whom {has_any.sum()} have a view and "
        f"{has_all.sum()} have every view."
    )
    say()
    rows = []
    for name, view in cohort.views.items():
        blank = view.isna().to_numpy().mean(axis=1)[coverage[name][view.index]]
        rows.append([name, len(blank), view.shape[1], f"{blank.mean() if len(blank) else 1:.1%}"])
    say_table(["View", "Patients", "Features", "Blank cells"], rows)
    say()
    _describe_endpoints(cohort, has_any)
    if "clinical" in cohort.views:
        _say_lines("\nClinical columns")
        for name, column in cohort.views["clinical"].items():
            say(f"  {name}: {_summary(column, cohort.columns.get(name, {}).get('unit'))}")
    for kind in get_args(NoteKind):
        if notes := [f"  {note}" for note in cohort.notes if note.kind == kind]:
            _say_lines("\n".join(["", kind.capitalize(), *notes]))


def _describe_endpoints(cohort: "Cohort", has_view: "pd.Series") -> None:
    if not cohort.endpoints:
        return say("No outcomes: these patients can be predicted for, but not trained on.")
    rows, remarks = [], ["Patients are left out if they have no view, or no known time or status."]
    for name in cohort.endpoints:
        y = cohort.to_y(name)
        y = y[has_view[y.index]]
        spans = [f"{value:.5g}" for value in (y["time"].median(), y["time"].max())]
        rows.append([name, len(y), (y["event"] > 0).sum(), *spans, len(has_view) - len(y)])
        if "entry" in y:
            late = y["entry"][y["entry"] > 0]
            remarks.append(
                f"{name}: {len(late)} patients enter late, at a median of {late.median():.5g}."
            )
        for code, text in cohort.causes.get(name, {}).items():
            cause = text if text == str(code) else f"{code} ({text})"
            remarks.append(f"{name}: cause {cause} has {(y['event'] == code).sum()} events.")
    median = f"Median time ({cohort.time_unit})" if cohort.time_unit else "Median time"
    say_table(["Endpoint", "Patients", "Events", median, "Longest", "Left out"], rows)
    for remark in remarks:
        say(remark)


def _summary(column: "pd.Series", unit: str | None) -> str:
    from sksurvomics.core.views import label

    known = column.dropna()
    if column.dtype.kind in "iuf":
        text = f"numbers from {known.min():.4g} to {known.max():.4g} {unit or ''}".strip()
    else:
        levels = [f"{label(level)} ({count})" for level, count in known.value_counts().items()]
        text = ", ".join([*levels[:6], f"and {len(levels) - 6} more"] if levels[6:] else levels)
    return f"{text}; {len(column) - len(known)} blank" if len(known) < len(column) else text


def _say_lines(text: str) -> None:
    for line in text.split("\n"):
        say(with_options(line))
