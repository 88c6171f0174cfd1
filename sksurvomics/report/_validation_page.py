"""The page of a validation."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sksurvomics import plotting
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL, split_name
from sksurvomics.evaluation import MEASURES, MODEL, Score, Validation
from sksurvomics.report import _sections as shared
from sksurvomics.report._methods import training_text
from sksurvomics.report._page import Figure, Page, Section, Table, row
from sksurvomics.report._reference import reference_section
from sksurvomics.report._wording import (
    about_outcome,
    cell,
    count_text,
    endpoint_name,
    events_text,
    level_text,
    pooled_gain_caption,
    sentences,
)

_TABLES = (
    *("estimates", "scores", "by_cohort", "pooled", "predictions", "patients", "characteristics"),
    *("risk_groups", "hazard_ratios", "subgroups", "decision_curves", "diagnosis", "gene_sets"),
    *("gene_set_effects", "reclassification", "training_characteristics"),
)
_OPEN_NOTES, _PRINTED_NOTES, _MOST_DRAWN = 8, 4, 100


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
    who = "new patients" if result.study.is_checked and result.featured == MODEL else "patients"
    facts = [f"{result.summary.n_patients:,.0f} {who}", events_text(result, n_events)]
    question, enough = "How well does the model predict?", shared.enough_events(n_events)
    if result.featured != MODEL:
        question = f"How well does '{result.featured}' predict?"
    if len(parts) == 1:
        figure, scores, sets, text = _cohort(result, next(iter(parts)))
        first = Section(question, [*_measures(result, None), *scores], "Scores")
        further, patients = Section("Which gene sets matter?", sets, "Gene sets"), [text, enough]
    else:
        facts.append(f"in {len(parts)} cohorts")
        figure = shared.forest(result, result.featured, "c_index", "Each cohort")
        columns = {"Harrell's C": "c_index"} | {
            f"Gain over {n}": f"delta_vs_{n}" for n in result.rivals
        }
        columns["Calibration slope"] = "calibration_slope"
        measures = {heading: (result.featured, name) for heading, name in columns.items()}
        table = shared.cohort_table(result, measures, f"With {level_text(result)} intervals.")
        each = []
        for name in parts:
            groups, scores, sets, text = _cohort(result, name)
            scores[0] = row(groups, *scores[0].blocks)
            each.append(Section(name, [text, *_measures(result, name), *scores, *sets]))
        pooled = Section("Every pooled measure", _measures(result, None))
        first, further = (
            Section(question, [table, pooled], "Scores"),
            Section("Each cohort", each, "Cohorts"),
        )
        patients = [enough, "That counts all cohorts together."]
    sections = [first, reference_section(result, result.featured, parts), further]
    sections.append(_patients(result, sentences(*patients)))
    sections[0].data = {name: getattr(result, name) for name in _TABLES}
    listed = shared.note_list(result.notes, notes, printed=True)
    if len(parts) > 1:  # those about most cohorts come first, and the cautions sum up the others
        listed = listed._replace(printed=_PRINTED_NOTES)
    adapted = Section(
        "Notes on adaptation, and what was assumed",
        [_diagnosis(result), listed],
        is_open=len(listed.lines) <= _OPEN_NOTES,
    )
    sections.append(shared.methods(result.methods(), adapted))
    facts += [*about_outcome(result), *([f"model {result.model_id}"] if result.model_id else [])]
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
        is_pooled and pooled_gain_caption(result, result.featured),
    )
    printed: Any = "" if cohort else "whole"
    return [
        Table("Measure", overall, caption, printed),
        Table("Horizon", horizons, shared.horizon_caption(result), printed and "first lines"),
    ]


def _patients(result: Validation, text: str) -> Section:
    """Return the training patients, as far as the model knows them, beside the new ones."""
    n_trained = sum(n_patients for n_patients, _ in result.study.cohorts.values())
    tables = {f"Training ({n_trained:,})": result.training_characteristics}
    for name, part in result.parts.items():
        heading = name if len(result.parts) > 1 else "Validation"
        tables[f"{heading} ({part.held.outcome.n_patients():,})"] = part.tables["characteristics"]
    table = shared.characteristics({name: own for name, own in tables.items() if len(own)})
    return Section("Who are the patients?", [training_text(result), text, table], "Patients")


def _cohort(result: Validation, name: str) -> tuple[Figure | None, list, list, str]:
    """Return one cohort's risk groups, its blocks of scores and gene sets, and its patients.

    Among several cohorts, its ratios and subgroups are left to the tables.
    """
    part, is_alone = result.parts[name], len(result.parts) == 1
    held, facts, tables, unit = part.held, part.facts, part.tables, part.held.outcome.time_unit
    prefix = shared.file_prefix(name, len(result.parts))
    remark = "The groups are thirds of these patients, as the model holds no cut-offs of its own."
    if facts.cutoffs:
        cutoffs = " and ".join(f"{cutoff:z.3f}" for cutoff in part.cutoffs)
        remark = f"The cut-offs, risks of {cutoffs}, split the training patients into thirds."
    elif part.model != MODEL:
        remark = f"The groups are those of '{part.model}', or thirds if it has many values."
    groups, outcome = part.groups.remove_unused_categories(), held.observed[0]
    plot = partial(
        plotting.plot_kaplan_meier, outcome, groups, given=part.curves_start, title="Risk"
    )
    figure = shared.risk_groups(part, plot, prefix, remark, unit)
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
        caption = f"The percentages are {shared.observed_text(part)}, and the mean predicted."
    figures = [shared.calibration(part, prefix, unit), shared.roc(part, prefix, facts.cutoffs)]
    if result.rivals in ([], [CLINICAL]):  # otherwise they stand with the references
        figures += shared.against_rivals(part, prefix)
    within, holds_clinical = bool(held.outcome.strata.any()), CLINICAL in facts.lacking
    scores = [
        row(*figures),
        Table("Risk", rows, caption, title="The risk groups in numbers"),
        _signature(part, prefix),
        shared.hazard_ratios(
            tables["hazard_ratios"],
            within,
            "Hazard ratios",
            is_alone,
            holds_clinical or part.model != MODEL,
        ),
        _subgroups(part, is_alone),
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
    return figure, scores, sets, text


def _signature(part: Any, prefix: str) -> Section:
    genes, risk = part.tables["signature"], part.held.predictions[part.model].risk
    if (names := genes.columns.map(lambda name: split_name(name)[1])).is_unique:
        genes = genes.set_axis(names, axis=1)  # which leaves them more room
    plot = partial(
        plotting.plot_signature_heatmap, genes, part.held.outcome, risk, cutoffs=part.cutoffs
    )
    caption = "Each column is a patient. The features that rise most with risk come first."
    figure = Figure(f"{prefix}signature", plot, "The signature's features", caption)
    return Section(figure.title, [genes.count().any() and genes.shape[1] <= _MOST_DRAWN and figure])


def _subgroups(part: Any, is_drawn: bool) -> Section:
    table, rows, figures = part.tables["subgroups"], {}, []
    measures = {"c_index": "Harrell's C", "calibration_slope": "Calibration slope"}
    measures["observed_over_expected"] = "Observed / expected"
    for (variable, level), own in table.iterrows():
        cells = {"Patients": f"{own.n_patients:,.0f}\n{count_text(own.n_events, 'event')}"}
        tests = {
            "c_index": own.p_c_index_differs,
            "observed_over_expected": own.p_calibration_differs,
        }
        rows[variable, ""] = {"Patients": ""}
        for name, label in measures.items():
            if table[name].count():
                cells[label] = cell(own[name:].tolist(), shared.style(name), "too few events")
                pvalue = tests.get(name, float("nan"))
                rows[variable, ""][label] = plotting.p_equals(pvalue) if pd.notna(pvalue) else ""
        rows[variable, level] = cells
    for name, file in ("c_index", "subgroups"), ("observed_over_expected", "subgroup_calibration"):
        known = table.loc[:, name:].iloc[:, :3].set_axis([name, "ci_lower", "ci_upper"], axis=1)
        if is_drawn and len(known := known.dropna()):
            plot = partial(plotting.plot_forest, known)
            figures.append(Figure(file, plot, f"{measures[name]} in subgroups"))
    caption = sentences(
        "C is lower within a level of a strong predictor, since the model can no longer gain from "
        "it. A level needs 10 events. Each p-value tests whether a variable's levels differ, and "
        "is not adjusted.",
        part.horizon is not None
        and f"Events are counted to {describe_time(part.horizon, part.held.outcome.time_unit)}.",
    )
    return Section("Subgroups", [row(*figures), Table("Subgroup", rows, caption)])


def _diagnosis(result: Validation) -> Table:
    """Return how each cohort's data differed from the training data."""
    rows: dict[str, dict[str, str]] = {}
    for own in (own for own in result.diagnosis.itertuples() if own.finding != "ok"):
        heading = own.cohort if len(result.parts) > 1 else "Finding"
        rows.setdefault(own.name, {})[heading] = own.finding.replace("_", " ")
    caption = "What diagnose found before any adaptation. All else is as in training."
    return Table("View or column", rows, caption, "" if len(result.parts) > 1 else "whole")
