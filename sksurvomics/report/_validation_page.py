"""The page of a validation."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sksurvomics import plotting
from sksurvomics.core.output import safe_name
from sksurvomics.core.units import describe_time
from sksurvomics.evaluation import FITTED_HERE, MEASURES, MODEL, Score, Validation
from sksurvomics.report import _sections as shared
from sksurvomics.report._page import Figure, Page, Section, Table, row
from sksurvomics.report._wording import (
    about_outcome,
    cell,
    endpoint_name,
    events_text,
    level_text,
    pooled_gain_caption,
    sentences,
)

_TABLES = (
    *("estimates", "scores", "by_cohort", "pooled", "predictions", "patients", "characteristics"),
    *("risk_groups", "hazard_ratios", "subgroups", "decision_curves", "diagnosis", "gene_sets"),
    "gene_set_effects",
)
_OPEN_NOTES = 8


def write_validation(validation: Validation, path: str | os.PathLike[str], **options: Any) -> Path:
    """Write one page that opens offline: the answer, figures and tables, then the methods.

    The page names no patient.

    Parameters
    ----------
    validation : Validation
        The result of :func:`~sksurvomics.validate`.
    path : path
        The file to write.
    title : str, optional
        Such as the names of the model and the cohort.
    notes : list of str, optional
        Lines of plain text, shown with the validation's own notes.
    export : path, optional
        A folder that gets each figure as SVG and each table as CSV, the patients' predictions
        among them. Only the files of an earlier export are replaced.

    Returns
    -------
    Path
    """
    return validation.to_html(path, **options)


def validation_page(
    result: Validation, *, title: str | None = None, notes: Sequence[str] = ()
) -> Page:
    """Return the sections of a validation; see :func:`write_validation`."""
    n_events, parts = int(result.summary.n_events), result.parts
    who = "new patients" if result.study.is_checked else "patients"
    facts = [f"{result.summary.n_patients:,.0f} {who}", events_text(result, n_events)]
    question, enough = "How well does the model predict?", shared.enough_events(n_events)
    if len(parts) == 1:
        figure, scores, sets, patients = _cohort(result, next(iter(parts)))
        sections = [
            Section(question, [*_measures(result, None), *scores], "Scores"),
            Section("Which gene sets matter?", sets, "Gene sets"),
            Section(
                "Who are the patients?", [f"{patients[0]} {enough}", *patients[1:]], "Patients"
            ),
        ]
    else:
        facts.append(f"in {len(parts)} cohorts")
        figure = shared.forest(result, MODEL, "c_index", "Each cohort")
        columns = {"Harrell's C": "c_index", "Gain over clinical": shared.GAIN}
        columns["Calibration slope"] = "calibration_slope"
        measures = {heading: (MODEL, name) for heading, name in columns.items()}
        table = shared.cohort_table(result, measures, f"With {level_text(result)} intervals.")
        each: list[Any] = [f"{enough} That counts all cohorts together."]
        for name in parts:
            groups, scores, sets, (text, characteristics) = _cohort(result, name)
            scores[0] = row(groups, *scores[0].blocks)
            blocks = [text, *_measures(result, name), *scores, characteristics, *sets]
            each.append(Section(name, blocks))
        pooled = Section("Every pooled measure", _measures(result, None))
        sections = [
            Section(question, [table, pooled], "Scores"),
            Section("Each cohort", each, "Cohorts"),
        ]
    sections[0].data = {name: getattr(result, name) for name in _TABLES}
    lines = [*result.notes, *shared.note_list(notes).lines]
    adapted = Section(
        "Notes on adaptation, and what was assumed",
        [_diagnosis(result), shared.note_list(lines, printed=True)],
        is_open=len(lines) <= _OPEN_NOTES,
    )
    sections.append(shared.methods(result.methods(), adapted))
    facts += about_outcome(result)
    if any(part.held.outcome.strata.any() for part in parts.values()):
        facts.append("scored within strata")
    return Page(
        title, result.endpoint, ", ".join(facts), result.findings(), sections, figure=figure
    )


def _measures(result: Validation, cohort: str | None) -> list[Table]:
    """Return the measures of one of several cohorts, or else those of all patients."""
    scores, is_pooled = result.measures(cohort), cohort is None and len(result.parts) > 1
    heading = f"{'Pooled' if is_pooled else 'Estimate'} ({level_text(result)} CI)"
    labels = {"c_index": "Harrell's C", "clinical_c_index": "Harrell's C of the clinical model"}
    labels |= {shared.GAIN: "Gain in C over the clinical model"}
    overall = {}
    for name, label in (labels | {measure.name: measure.label for measure in MEASURES}).items():
        if pd.notna((score := scores.get((name, None), Score())).estimate):
            overall[label] = {heading: cell(score, shared.style(name))}
            if is_pooled:
                overall[label]["Cohorts"] = f"{score.n_cohorts:.0f}"
    rows = {time: shared.measure_cells(scores, time) for time in result.times}
    if not is_pooled:
        for time, own in result.parts[cohort or next(iter(result.parts))].at_horizons.iterrows():
            if pd.notna(own.null_brier):
                rows[time]["Brier score, no model"] = f"{own.null_brier:.3f}"
            if rows[time]:
                rows[time]["At risk"] = f"{own.n_at_risk:,.0f}"
    horizons = {describe_time(time, result.time_unit): own for time, own in rows.items() if own}
    caption = sentences(
        "C is how often the model picks, of two patients, the one whose event comes first; a coin "
        f"toss gets 0.5. {shared.OVERALL_CAPTION}",
        is_pooled and pooled_gain_caption(result, MODEL),
    )
    printed: Any = "" if cohort else "whole"
    return [
        Table("Measure", overall, caption, printed),
        Table("Horizon", horizons, shared.horizon_caption(result), printed and "first lines"),
    ]


def _cohort(result: Validation, name: str) -> tuple[Figure | None, list, list, list]:
    """Return one cohort's risk groups, and its blocks of scores, gene sets and patients.

    Among several cohorts, its ratios and subgroups are left to the tables.
    """
    part, is_alone = result.parts[name], len(result.parts) == 1
    held, facts, tables, unit = part.held, part.facts, part.tables, part.held.outcome.time_unit
    prefix = "" if is_alone else f"cohort_{safe_name(name)}_"
    remark = "The groups are thirds of these patients, as the model holds no cut-offs of its own."
    if facts.cutoffs:
        cutoffs = " and ".join(f"{cutoff:z.3f}" for cutoff in part.cutoffs)
        remark = f"The cut-offs, risks of {cutoffs}, split the training patients into thirds."
    groups, outcome = part.groups.remove_unused_categories(), held.observed[0]
    plot = partial(
        plotting.plot_kaplan_meier, outcome, groups, given=held.curves_start, title="Risk"
    )
    figure = shared.risk_groups(part, plot, prefix, remark, unit)
    remark = sentences(
        FITTED_HERE in held.predictions
        and "No clinical model came with the model, so one was fitted to these same patients, "
        "which favours it."
    )
    rows = {}
    for group, own in tables["risk_groups"].iterrows():
        rows[group] = {"Patients": f"{own.n_patients:,.0f}", "Events": f"{own.n_events:,.0f}"}
        if "observed" in own:
            rows[group]["Observed"] = cell(
                own[["observed", "ci_lower", "ci_upper"]].tolist(), ".0%"
            )
        if "predicted" in own:
            rows[group]["Predicted"] = f"{own.predicted:.0%}"
    caption = ""
    if part.horizon is not None:
        when = describe_time(part.horizon, unit)
        caption = f"{held.curve_name.capitalize()} at {when}, with {level_text(result)} intervals."
    scores = [
        row(*shared.probabilities(part, prefix, remark, unit)),
        Table("Risk", rows, caption, title="The risk groups in numbers"),
        shared.hazard_ratios(
            tables["hazard_ratios"], bool(held.outcome.strata.any()), "Hazard ratios", is_alone
        ),
        _subgroups(tables["subgroups"], is_alone),
    ]
    text = sentences(
        not is_alone and facts.endpoint and f"{endpoint_name(facts.endpoint)}.",
        shared.patients_text(tables["patients"], held.n_events(), part.median_follow_up, unit),
        *(
            f"{count:,} have no {view} data."
            for view, count in facts.lacking.items()
            if 0 < count < held.outcome.n_patients()
        ),
    )
    sets = shared.gene_sets(tables["gene_sets"], tables.get("gene_set_sums"), prefix)
    return figure, scores, sets, [text, shared.characteristics(tables["characteristics"])]


def _subgroups(table: pd.DataFrame, is_drawn: bool) -> Section:
    rows = {
        name: {"Patients": f"{n_patients:,}", "Events": f"{n_events:,}"}
        | {"Harrell's C": cell(score, blank="too few events")}
        for name, n_patients, n_events, *score in table.itertuples()
    }
    caption = (
        "C is lower within a level of a strong predictor, since the model can no longer gain from "
        "it. A level needs 10 events."
    )
    known = table.dropna(subset="c_index")
    figure = Figure("subgroups", partial(plotting.plot_forest, known), "Harrell's C in subgroups")
    blocks = row(is_drawn and len(known) > 0 and figure, Table("Subgroup", rows, caption))
    return Section(figure.title, [blocks])


def _diagnosis(result: Validation) -> Table:
    """Return how each cohort's data differed from the training data."""
    rows: dict[str, dict[str, str]] = {}
    for own in result.diagnosis.query("finding != 'ok'").itertuples():
        heading = own.cohort if len(result.parts) > 1 else "Finding"
        rows.setdefault(own.name, {})[heading] = own.finding.replace("_", " ")
    caption = "What diagnose found before any adaptation. All else is as in training."
    return Table("View or column", rows, caption, "whole")
