"""The page and the findings of a validation: ranking, gain over clinical data, and calibration."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics import plotting
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import FEWEST
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL, split_name
from sksurvomics.evaluation import MEASURES, MODEL, RECALIBRATED, Score, Validation
from sksurvomics.plotting import p_equals
from sksurvomics.report import _sections as shared
from sksurvomics.report._methods import training_text
from sksurvomics.report._page import Figure, Page, Section, Table, row
from sksurvomics.report._reference import reference_findings, reference_section
from sksurvomics.report._wording import (
    FEW_COHORTS,
    GAIN_STYLE,
    NOT_CHECKED,
    Finding,
    about_outcome,
    about_scores,
    across_cohorts,
    caution,
    cell,
    count_text,
    endpoint_name,
    estimate_text,
    events_text,
    joined,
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
_EVENTS = "observed_over_expected"
_SLIGHT = 1.2  # a gap that large cohorts show, and that matters little
_CLOSE = 1.5  # probabilities hold if the intervals lie within this factor of what they should be
_ABSURD = 4.0  # a gap between observed and predicted events that case mix hardly explains
_NAMED_SUBGROUPS = 3
_WHOLE = 0.95  # of the model's signal, for its loss to go unmentioned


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
    who = "new patients" if _are_new(result) else "patients"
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
        columns = {"Harrell's C": "c_index"}
        columns |= {f"Gain over {name}": f"delta_vs_{name}" for name in result.rivals}
        columns["Calibration slope"] = "calibration_slope"
        measures = {heading: (result.featured, name) for heading, name in columns.items()}
        table = shared.cohort_table(result, measures, f"With {level_text(result)} intervals.")
        each = []
        for name in parts:
            groups, scores, sets, text = _cohort(result, name)
            scores[0] = row(groups, *scores[0].blocks)
            each.append(Section(name, [text, *_measures(result, name), *scores, *sets]))
        pooled = Section("Every pooled measure", _measures(result, None))
        first = Section(question, [table, pooled], "Scores")
        further = Section("Each cohort", each, "Cohorts")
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
            rows[group]["Observed"] = cell(own["observed":].tolist(), ".0%")
        if "predicted" in own:
            rows[group]["Predicted"] = f"{own.predicted:.0%}"
    caption = ""
    if part.horizon is not None:
        caption = f"The percentages are {shared.observed_text(part)}, and the mean predicted."
    figures = [shared.calibration(part, prefix, unit), shared.roc(part, prefix, facts.cutoffs)]
    if result.rivals in ([], [CLINICAL]):  # otherwise they stand with the references
        figures += shared.against_rivals(part, prefix)
    within, ratios = bool(held.outcome.strata.any()), tables["hazard_ratios"]
    holds_clinical = CLINICAL in facts.lacking or part.model != MODEL
    scores = [
        row(*figures),
        Table("Risk", rows, caption, title="The risk groups in numbers"),
        _signature(part, prefix),
        shared.hazard_ratios(ratios, within, "Hazard ratios", is_alone, holds_clinical),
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
    measures[_EVENTS] = "Observed / expected"
    for (variable, level), own in table.iterrows():
        cells = {"Patients": f"{own.n_patients:,.0f}\n{count_text(own.n_events, 'event')}"}
        tests = {"c_index": own.p_c_index_differs, _EVENTS: own.p_calibration_differs}
        rows[variable, ""] = {"Patients": ""}
        for name, label in measures.items():
            if table[name].count():
                cells[label] = cell(own[name:].tolist(), shared.style(name), "too few events")
                pvalue = tests.get(name, float("nan"))
                rows[variable, ""][label] = plotting.p_equals(pvalue) if pd.notna(pvalue) else ""
        rows[variable, level] = cells
    for name, file in ("c_index", "subgroups"), (_EVENTS, "subgroup_calibration"):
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


def validation_findings(result: Validation) -> list[Finding]:
    """Return what the validation shows, or the one reason why it shows nothing; then cautions."""
    parts, scores = result.parts, result.measures()
    c_index = estimate_text(scores["c_index", None], before=f"{level_text(result)} CI ")
    score, subject = f"Harrell's C is {c_index}.", _subject(result)
    if seen := [name for name, part in parts.items() if part.facts.is_seen]:
        who = "these patients" if len(parts) == 1 else f"patients of {listing(seen)}"
        answer = f"This is no validation: the model seems to have been trained on {who}."
        evidence = f"{score} That is more than new patients would give."
        found = [Finding("trained_on", answer, evidence)]
    elif all(np.ptp(part.held.predictions[part.model].risk) <= 1e-8 for part in parts.values()):
        answer = f"{subject} gives every one of these patients the same risk."
        found = [Finding("same_risk", answer)]
    elif result.by_cohort.n_events.max() < FEWEST:
        where = f" in {len(parts)} cohorts" if len(parts) > 1 else ""
        count = result.summary.n_events
        answer = f"There are too few events to judge the model: {count:.0f}{where}."
        found = [Finding("too_few_events", answer, score)]
    else:
        found = [
            _ranking(result, scores, score),
            *_gain(result, scores),
            *reference_findings(result, result.featured, "It", result.summary),
            _calibration(result, scores),
        ]
        found += _off_in_subgroups(result, found[-1].code.startswith("too_"))
    return [*found, *about_scores(result, result.featured), *_cautions(result, bool(seen))]


def _are_new(result: Validation) -> bool:
    return result.study.is_checked and result.featured == MODEL


def _subject(result: Validation) -> str:
    """Name what is validated, at the start of a sentence."""
    return "The model" if result.featured == MODEL else f"'{result.featured}'"


def _off_in_subgroups(result: Validation, is_off_overall: bool) -> Iterator[Finding]:
    """Name the subgroups whose probabilities are clearly off, unless that is so of everyone."""
    if result.subgroups.empty:
        return
    is_alone = len(result.parts) == 1
    table = pd.concat({"": result.subgroups}) if is_alone else result.subgroups
    alpha, ratio = 1 - result.confidence_level, table[_EVENTS]
    is_off = table.p_calibration * table.p_calibration.count() < alpha
    is_off &= ~ratio.between(1 / _SLIGHT, _SLIGHT)
    if is_off_overall or not is_alone:
        n_columns = table.p_calibration_differs.groupby(level=[0, 1]).first().count()
        is_off &= table.p_calibration_differs * n_columns < alpha
    named = {}
    for (cohort, variable, level), own in table[is_off].sort_values("p_calibration").iterrows():
        name = f"{variable} {level}" if level[0] in "≤>" else f"{variable} = {level}"
        name += "" if is_alone else f" in {cohort}"
        named[name] = estimate_text(own.filter(like=_EVENTS).tolist(), ".2f")
    if shown := list(named)[:_NAMED_SUBGROUPS]:
        n_others = len(named) - len(shown)
        others = [count_text(n_others, "more subgroup")] if n_others else []
        yield Finding(
            "off_in_subgroup",
            f"They are clearly off for {joined([*shown, *others])}.",
            f"Observed over expected events are {joined(f'{named[n]} for {n}' for n in shown)}. "
            "That allows for the number of subgroups.",
        )


def _cautions(result: Validation, is_seen: bool) -> Iterator[Finding]:
    study, facts = result.study, {name: part.facts for name, part in result.parts.items()}

    def among(names: list[str]) -> str:
        return f" in {listing(names, 8)}" if len(names) < len(facts) else ""

    if updated := study.identifiers.get(RECALIBRATED):
        yield caution(
            "recalibrated",
            f"A copy of the model, {updated}, was recalibrated on these patients. Every score here "
            "is the original's. The copy has learned from them, and now needs another cohort.",
        )
    if result.featured == MODEL and not (study.is_checked or is_seen):
        yield NOT_CHECKED
    used = [n for view, (n, _) in (study.views or {}).items() if view != CLINICAL]
    if names := [name for name in facts if facts[name].lost_omics]:
        text = f"None of the model's omics features is measured{among(names)}, so only its"
        yield caution("omics_absent", f"{text} clinical part is judged.")
    elif used and not any(used):
        text = "The cohorts have no omics feature in common, so this is a clinical model."
        yield caution("omics_absent", text)
    if partly := list(_features_found(result)):
        text = f"Only part of the model is judged, as features are absent. {' '.join(partly)}"
        yield caution("features_absent", text)
    if names := [name for name in facts if facts[name].meant_for]:
        text = f"The endpoint is not the one that the model was trained on{among(names)}."
        yield caution("other_endpoint", text)
    if names := [name for name in facts if facts[name].recentred]:
        whose = "You stated that" if study.same_case_mix else "Its probabilities assume that"
        yield caution(
            "centred",
            f"Omics values were centred within the new cohort{among(names)}, so the model cannot "
            f"see a difference in average risk that only the omics would show. {whose} there "
            "is none.",
        )


def _features_found(result: Validation) -> Iterator[str]:
    """Count the features of each cohort that lacks any of a signature's, or much of the signal."""
    for name, part in result.parts.items():
        found, left = [], part.facts.signal_left
        for view in part.tables["adaptation"].itertuples():
            if view.n_found < view.n_features and view.Index == CLINICAL:  # these count each label
                found.append(f"{'some' if view.n_found else 'none'} of the clinical columns")
            elif view.n_found < view.n_features:
                found.append(f"{view.n_found:,} of the {view.n_features:,} {view.Index} features")
        if left is not None and (left < _WHOLE or (found and result.study.signature)):
            who = repr(name) if len(result.parts) > 1 else "The cohort"
            yield f"{who} has {joined(found) or 'some'}, leaving about {left:.0%} of the signal."


def _ranking(result: Validation, scores: dict, score: str) -> Finding:
    value, lower, upper = (pooled := scores["c_index", None])[:3]
    n_cohorts, n_better = len(result.parts), (result.by_cohort.ci_lower > 0.5).sum()
    evidence, name = [score], "C"
    if n_cohorts > 1:
        evidence = [f"Pooled over {pooled.n_cohorts:.0f} cohorts, {score}"]
        evidence, name = [*evidence, across_cohorts(result, result.featured, "c_index")], "pooled C"
    c = f" ({name} = {value:.2f})" if pd.notna(value) else ""
    subject = _subject(result)
    whom = "new patients" if _are_new(result) else "these patients"
    if lower > 0.5:
        code, answer = "ranks", f"{subject} ranks {whom} better than chance{c}."
    elif upper < 0.5 or (result.by_cohort.ci_upper < 0.5).all():
        code, answer = "wrong_order", f"{subject} ranks {whom} in the wrong order{c}."
        evidence.append("Check that a higher risk means an earlier event, and the status coding.")
    elif n_better:
        code = "ranks_in_some"
        answer = f"{subject} ranks better than chance in {n_better} of {n_cohorts} cohorts{c}."
    elif pd.isna(lower):
        code = "ranking_unknown"
        answer = f"The ranking has no interval{c}, as it is perfect or cannot be scored."
    else:
        code = "ranking_not_shown"
        answer = f"{subject} is not shown to rank {whom} better than chance{c}."
    return Finding(code, answer, sentences(*evidence, _ratios(result, scores)))


def _ratios(result: Validation, scores: dict) -> str:
    """State the hazard ratios; pooled ones only if enough cohorts give them a useful interval."""
    ratios = (scores[f"{kind}hazard_ratio", None] for kind in ("", "adjusted_", "omics_"))
    alone, adjusted, omics = (
        ""
        if pd.isna(ratio.estimate) or ratio.n_cohorts < FEW_COHORTS
        else estimate_text(ratio, ".2f")
        for ratio in ratios
    )
    what = "hazard ratio per standard deviation of risk"
    if result.cause:  # which is not what the patients are ranked by
        what = "cause-specific hazard ratio per standard deviation of the predicted log hazard"
    also = f", and {adjusted} adjusted for the clinical variables" if adjusted else ""
    part = omics and f"For its omics part alone, the adjusted ratio is {omics}."
    return sentences(f"The {what} is {alone}{also}.", part) if alone else ""


def _gain(result: Validation, scores: dict) -> Iterator[Finding]:
    gain = scores.get((shared.GAIN, None), Score())
    if pd.isna(gain.estimate):
        return
    code, answer = "gain_not_shown", "It is not shown to rank better than the clinical model."
    if gain.ci_lower > 0:
        code = "gain"
        answer = f"It ranks them better than the clinical model, by {gain[0]:.3f} in C."
    elif gain.ci_upper < 0:
        code, answer = "loss", f"The clinical model ranks them better, by {-gain[0]:.3f} in C."
    subject = "The clinical model"
    if gain.n_cohorts < len(result.parts):
        count = count_text(gain.n_cohorts, "cohort")
        subject = f"In the {count} with its variables, the clinical model"
    difference = estimate_text(gain, GAIN_STYLE, after=p_equals(gain.p_value))
    evidence = f"{subject} has C = {result.summary.clinical_c_index:.3f}, and the paired difference"
    yield Finding(code, answer, f"{evidence} is {difference}.")


def _calibration(result: Validation, scores: dict) -> Finding:
    ratios = {t: scores[_EVENTS, t] for t in result.times if pd.notna(scores[_EVENTS, t].ci_lower)}
    # Each horizon is one more chance of a false alarm.
    clear = _clearly_off(result, ratios)
    time = max(clear or ratios, default=None)
    slope, name = scores["calibration_slope", None], "The calibration slope"
    if time is not None and (result.cause or pd.isna(slope.estimate)):
        # Cox's slope is that of one cause's hazard, and not of its incidence.
        slope, name = scores["calibration_slope_at", time], "The calibration slope then"
    about_slope = (
        pd.notna(slope[0]) and f"{name} is {estimate_text(slope, 'z.2f')}, where 1 is ideal."
    )
    if time is None:
        why = dict.fromkeys(part.facts.why_no_probabilities for part in result.parts.values())
        if result.featured != MODEL:
            why = {"A reference has probabilities only if training= has it too.": None}
        answer = "Its probabilities could not be checked."
        return Finding("probabilities_not_checked", answer, sentences(*why, about_slope))

    ratio, when = ratios[time], describe_time(time, result.time_unit)
    events = sentences(
        f"By {when}, there are {estimate_text(ratio, '.2f')} times as many events as predicted.",
        any(not 1 / _ABSURD < ratios[t].estimate < _ABSURD for t in clear)
        and "The gap is over fourfold at some horizon, which suggests another unit of time, "
        "another endpoint, or very different patients.",
    )
    faults = {}
    if clear:
        how = "hopeful" if ratio.estimate > 1 else "pessimistic"
        faults[how] = _too(ratio, how) + (f" at {when}" if time < max(ratios) else "")
    if slope.ci_upper < 1 or slope.ci_lower > 1:
        how = "extreme" if slope.ci_upper < 1 else "alike"
        faults[how] = _too(slope, how)
    in_doubt = any(not (e[1] <= 1 <= e[2] or _is_slight(e)) for e in ratios.values())
    in_cohorts = {s.cohort: result.measures(s.cohort)[_EVENTS, time] for s in result.record.cohorts}
    if faults:
        code = f"too_{'_and_'.join(faults)}"
        answer = f"Its predicted probabilities are {', and '.join(faults.values())}."
    elif off := _clearly_off(result, in_cohorts):
        code = "off_in_some"
        is_other = all(result.parts[name].facts.meant_for for name in off)
        where = ", whose endpoint is not the model's" if is_other else ""
        answer = f"Its probabilities are off in {len(off)} of {len(result.parts)} cohorts{where}."
        events += f" That is the mean: the numbers of events are clearly off in {listing(off, 8)}."
    elif not in_doubt and all(1 / _CLOSE < bound < _CLOSE for bound in (*ratio[1:3], *slope[1:3])):
        code, answer = "calibrated", "Its predicted probabilities agree with what happened."
    else:
        code = "calibration_unknown"
        answer = "The data are too few to tell whether its probabilities hold."
    return Finding(code, answer, sentences(events, about_slope))


def _clearly_off(result: Validation, ratios: dict) -> list:
    """Return the keys of the ratios that differ from 1, allowing for how many there are."""
    n_tests = sum(pd.notna(ratio.p_value) for ratio in ratios.values())
    return [key for key in ratios if ratios[key].p_value * n_tests < 1 - result.confidence_level]


def _is_slight(factor: Score) -> bool:
    return 1 / _SLIGHT < factor.estimate < _SLIGHT


def _too(factor: Score, how: str) -> str:
    return f"slightly too {how}" if _is_slight(factor) else f"too {how}"
