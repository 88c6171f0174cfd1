"""A model against the established scores, in words, tables and figures."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from sksurvomics.core.units import describe_time
from sksurvomics.evaluation import MODEL, PAIRED, Assessment, Result, Score
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting import p_equals
from sksurvomics.report import _sections as shared
from sksurvomics.report._page import Section, Table, row
from sksurvomics.report._wording import (
    GAIN_STYLE,
    Finding,
    caution,
    cell,
    count_text,
    estimate_text,
    level_text,
    sentences,
)


def reference_findings(result: Result, model: str, subject: str, summary: Any) -> Iterator[Finding]:
    """Yield whether a model beats each reference and adds to it. ``summary`` is the model's own."""
    scores = result.scores_of(model)
    for name in result.references:
        own = result.scores_of(name).get(("c_index", None), Score())
        gain, pvalue = scores.get((f"delta_vs_{name}", None), Score()), summary.get(f"p_vs_{name}")
        if own.ci_upper < 0.5 and name != model:
            yield Finding(
                "reference_reversed",
                f"'{name}' ranks patients in the wrong order, so nothing is concluded about it.",
                f"Its C is {estimate_text(own)}. A higher value must mean an earlier event: "
                "declare factor = -1 for a number, or reverse the order of the labels.",
            )
        elif pd.notna(gain.estimate):
            code, answer = "reference_not_beaten", f"is not shown to rank better than '{name}'"
            margin = f"than '{name}', by {abs(gain.estimate):.3f} in C"
            if pvalue < ALPHA and gain.estimate > 0:
                code, answer = "beats_reference", f"ranks better {margin}"
            elif pvalue < ALPHA:
                code, answer = "loses_to_reference", f"ranks worse {margin}"
            tried = f", adjusted for {result.n_tried} models" if result.n_tried > 1 else ""
            difference = estimate_text(gain, GAIN_STYLE, after=p_equals(pvalue) + tried)
            evidence = f"'{name}' has C = {estimate_text(own)}, and the paired difference is"
            if gain.n_cohorts < len(result.record.cohorts):
                evidence = f"In {gain.n_cohorts:.0f} of the cohorts, {evidence}"
            yield Finding(code, f"{subject} {answer}.", f"{evidence} {difference}.")
            yield _adds(scores[f"hazard_ratio_vs_{name}", None], name, result.n_tried)
        yield from _cautions(result, name)


def _adds(ratio: Score, name: str, n_tried: int) -> Finding:
    if pd.isna(ratio.estimate):
        text = f"The model's risk follows '{name}' too closely to tell whether it adds anything."
        return Finding("same_as_reference", "", text)
    adds = ratio.estimate > 1 and ratio.p_value * n_tried < ALPHA
    return Finding(
        "adds_to_reference" if adds else "addition_not_shown",
        "",
        f"The model {'adds' if adds else 'is not shown to add'} to '{name}': adjusted for it, the "
        f"hazard ratio per standard deviation of risk is {estimate_text(ratio, '.2f')}.",
    )


def _cautions(result: Result, name: str) -> Iterator[Finding]:
    known = [held.references[name] for held in result.record.sets if name in held.references]
    known = known if result.record.everyone is None else known[:1]  # folds share theirs
    if n_without := sum(own.n_without for own in known):
        text = f"{count_text(n_without, 'patient')} with no '{name}' are left out of every score."
        yield Finding("reference_missing", "", text)
    n_found, n_genes = min(own.genes or [0, 0] for own in known)
    if n_found < n_genes:
        text = f"As few as {n_found:,} of the {n_genes:,} genes of '{name}' are measured"
        yield caution("reference_genes_absent", f"{text}, which may weaken it.")
    if any(own.is_fitted_here for own in known):
        yield caution(
            "reference_fitted_here",
            f"No training patients with '{name}' were given, so its probabilities were fitted to "
            "these same patients. That favours it in the Brier score and the decision curve, and "
            "changes neither C nor the AUC.",
        )


def reference_section(
    result: Result, model: str | None, parts: Mapping[str, Assessment]
) -> Section:
    """Return the paired measures and, for each cohort, the figures and who changes group."""
    blocks: list[Any] = [_paired(result, model or "", name) for name in result.references]
    is_compared = any(table.rows for table in blocks)
    for cohort, found in parts.items() if is_compared else ():
        prefix = shared.file_prefix(cohort, len(parts))
        own = [row(*shared.against_rivals(found, prefix)), *_moves(found)]
        blocks.append(Section(cohort if len(parts) > 1 else "", own))
    return Section("Does it beat the score in use?", blocks, "Reference")


def _paired(result: Result, model: str, name: str) -> Table:
    ours, theirs, rows = result.scores_of(model), result.scores_of(name), {}
    heading = "Model" if model == MODEL else model
    measures = [("Harrell's C", "c_index", None, f"delta_vs_{name}")]
    for measure in PAIRED:
        for time in result.record.sets[0].settings.horizons:
            label = f"{measure.label} at {describe_time(time, result.time_unit)}"
            measures.append((label, measure.name, time, f"delta_{measure.name}_vs_{name}"))
    for label, key, time, difference in measures:
        if pd.notna((gain := ours.get((difference, time), Score())).estimate):
            rows[label] = {heading: cell(ours[key, time]), name: cell(theirs[key, time])}
            rows[label]["Paired difference"] = cell(gain, GAIN_STYLE)
    caption = sentences(
        f"The model less '{name}', in the same patients, with {level_text(result)} intervals. A "
        "higher C or AUC is better, and a lower Brier score.",
        result.record.cohorts and "Each number is pooled over the cohorts on its own.",
    )
    return Table("Measure", rows, caption, "whole")


def _moves(found: Assessment) -> Iterator[Table]:
    """Yield, for each reference, who in each of its groups is ranked otherwise by the model."""
    table = found.reclassification
    for name, cells in table.groupby("reference", sort=False) if len(table) else ():
        moves, rows = cells.index.get_level_values("model_says"), dict[str, dict[str, str]]()
        for (_, group, move), own in cells.iterrows():
            text = f"{own.n_patients:,.0f}\n{count_text(own.n_events, 'event')}"
            if pd.notna(own.get("observed")):
                text += "\n" + estimate_text(own["observed":].tolist(), ".0%")
            headings = ("Lower risk", "The same", "Higher risk")
            rows.setdefault(group, dict.fromkeys(headings, "–"))[move.capitalize()] = text
        moved = cells.n_patients[moves != "the same"].sum() / cells.n_patients.sum()
        caption = sentences(
            f"The columns say where the model puts them: {moved:.0%} change group. Its groups get "
            f"the sizes of those of '{name}', which are thirds if it has many values.",
            found.horizon is not None and f"The percentages are {shared.observed_text(found)}.",
        )
        yield Table(f"Group by {name}", rows, caption)
