"""A comparison's two findings in words: information in the omics, and the gain in prediction."""

import textwrap

import pandas as pd

from sksurvomics.core.messages import listing, printable
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import AVAILABILITY, Comparison, beats_baselines
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting import p_equals
from sksurvomics.report._reference import reference_findings
from sksurvomics.report._wording import (
    GAIN_STYLE,
    Finding,
    about_scores,
    across_cohorts,
    cause_text,
    estimate_text,
    joined,
    level_text,
    sentences,
)

_BASELINE_NAMES = {
    CLINICAL: "the clinical baseline",
    AVAILABILITY: "the availability baseline, which knows which assays were run but no omics value",
}
_ERROR_WIDTH = 100  # the whole error is in the summary


def comparison_findings(result: Comparison) -> list[Finding]:
    """Return whether the omics holds information, what a model gains, and any cautions."""
    found, leader = [_information(result), _prediction(result)], result.leader
    if leader is not None:
        found += reference_findings(result, leader, f"'{leader}'", result.summary.loc[leader])
    return [*found, *about_scores(result, leader)]


def featured_measure(result: Comparison) -> str:
    """Return what the cohorts are compared by: the leader's gain, or else its C."""
    gain = f"delta_vs_{CLINICAL}"
    return gain if result.leader and pd.notna(result.summary[gain][result.leader]) else "c_index"


def _information(result: Comparison) -> Finding:
    """Say whether the omics holds information beyond the baselines."""
    found, table = result.omics_information, result.added_value
    if found == "no omics":
        return Finding("no_omics", "There is no omics view to test.")
    if found == "not tested":
        why = f"That is because {table.attrs['why_not']}."
        return Finding("information_not_tested", "The omics was not tested for information.", why)
    claim = f"information about {cause_text(result) if result.cause else 'the outcome'}"
    if CLINICAL in result.cohort["views"]:
        claim += " beyond the clinical data"
    views, pvalue = table.drop("all"), table.pvalue["all"]
    untested = views.index[views.pvalue.isna()]
    left_out = len(untested) and (
        f"The test needs more events among the patients who have {_names(untested, 'or')}, or "
        "features that vary."
    )
    overall = pd.notna(pvalue) and f"The score test of all omics gives {p_equals(pvalue)}."
    if found == "too few events":
        count = f"There are {result.cohort['n_events']:,} events."
        answer = f"There are too few events to tell whether the omics holds {claim}."
        return Finding("too_few_events", answer, sentences(count, overall, left_out))
    if found == "not shown":
        caveat = "A weak effect can go unseen."
        answer = f"The omics is not shown to hold {claim}."
        return Finding("information_not_shown", answer, sentences(overall, caveat, left_out))
    where = _names(views.index[views.pvalue_adjusted < ALPHA], "and")
    by_view = len(views) > 1 and f"View by view, it finds information in {where}."
    return Finding(
        "information", f"The omics holds {claim}.", sentences(overall, by_view, left_out)
    )


def _prediction(result: Comparison) -> Finding:
    """Say which model leads, by how much, and whether a gain from the omics is established."""
    summary, leader = result.summary, result.leader
    finished = summary[summary.status == "ok"]
    evidence: list[str | None]
    if leader is None:
        code = "no_model"
        answer = "No model finished." if finished.empty else "Only baselines have scores."
        evidence = [f"'{name}' has {_c_index(result, name)}." for name in finished.index]
    else:
        code, answer, conclusion, _ = _gain(result, leader)
        evidence = [*_against_baselines(result, leader), conclusion, _against_next(result)]
        evidence += _about_cohorts(result, leader)
    return Finding(
        code, answer, sentences(*evidence, *_about_baselines(result), *_unfinished(result))
    )


def _gain(result: Comparison, leader: str) -> Finding:
    """Choose among the things that the tests of the leader can show."""
    summary, row = result.summary, result.summary.loc[leader]
    best = f"'{leader}' has the best score"
    if not result.baselines:
        chance = "Its interval includes chance." if row.ci_lower <= 0.5 <= row.ci_upper else ""
        return Finding(
            "no_baseline", f"{best}, but there is no baseline to test it against.", chance
        )
    if (summary.status[result.baselines] != "ok").any():
        return Finding(
            "baseline_unfinished", f"{best}, but a baseline has none, so a gain is not established."
        )

    reference = CLINICAL if CLINICAL in result.baselines else AVAILABILITY
    rival = "clinical data alone" if reference == CLINICAL else "knowing which assays were run"
    adjusted = (
        f", after adjusting for the {result.n_tried} models tried" if result.n_tried > 1 else ""
    )
    if len(winners := summary.index[summary.gain_established]):
        winner, gain = winners[0], summary[f"delta_vs_{reference}"][winners[0]]
        better = f"'{winner}' predicts better than {rival}, by {gain:.3f} in C."
        if winner == leader:
            conclusion = f"Its gain is established{adjusted}."
        else:
            conclusion = f"Its gain is not established{adjusted}; that of {_names(winners)} is."
        return Finding(
            "gain_established", better, sentences(conclusion, _other_causes_of_gain(result, winner))
        )

    unproven = f"A gain is not established{adjusted}."
    if beats_baselines(summary)[leader]:
        return Finding(
            "gain_not_from_omics",
            f"'{leader}' scores above the baselines, but the omics cannot be credited with that.",
            f"A gain from the omics is not established, as {_missing_link(result)}.",
        )
    if row.delta_vs_clinical > 0 and row.p_vs_clinical < ALPHA:
        return Finding(
            "gain_from_availability",
            f"'{leader}' beats {rival}, but that may come from which assays were run rather than "
            "from their results.",
            unproven,
        )
    gains = pd.Series({name: row[f"delta_vs_{name}"] for name in result.baselines}, dtype=float)
    if gains.min() <= 0:
        if gains.idxmin() != reference:
            rival = "clinical data plus knowing which assays were run"
        worse = row.delta_vs_clinical < 0 and row.p_vs_clinical < ALPHA
        return Finding(
            "no_gain",
            f"No model predicts better than {rival}.",
            sentences(unproven, worse and "The clinical baseline is significantly better."),
        )
    return Finding(
        "gain_not_shown",
        f"{best}, but is not shown to predict better than {rival}.",
        f"{unproven} That does not rule one out: the interval shows how large it could be.",
    )


def _missing_link(result: Comparison) -> str:
    if result.omics_information == "shown":
        return "the model does no worse when the omics is shuffled among the patients"
    return (
        "the omics is not shown to hold information. The model may just make better use of the "
        "other columns, or of interactions that the test does not see"
    )


def _other_causes_of_gain(result: Comparison, model: str) -> str | None:
    row = result.summary.loc[model]
    gain = min(row[f"delta_vs_{name}"] for name in result.baselines)
    if row.loss_if_omics_shuffled >= gain / 2:
        return None
    return (
        f"But shuffling the omics costs '{model}' only {row.loss_if_omics_shuffled:.3f}, so most "
        "of its lead comes from how it uses the other columns."
    )


def _against_baselines(result: Comparison, leader: str) -> list[str]:
    summary, row = result.summary, result.summary.loc[leader]
    place = "leads"
    if row.c_index < summary.c_index.max():
        place = f"is the best of the models tried, behind '{summary.index[0]}'"
    found = [f"'{leader}' {place}, with {_c_index(result, leader)}."]
    for baseline in result.baselines:
        delta, p = f"delta_vs_{baseline}", row[f"p_vs_{baseline}"]
        if pd.notna(p):
            gain = estimate_text(result.scores_of(leader)[delta, None], GAIN_STYLE, "", p_equals(p))
            found.append(f"Against {_BASELINE_NAMES[baseline]}, it differs by {gain}.")
    return found


def _against_next(result: Comparison) -> str | None:
    finished = result.summary.index[result.summary.status == "ok"]
    top = [name for name in finished if name not in result.baselines + result.references][:2]
    if len(top) < 2:
        return None
    pairs = result.pairwise
    test = pairs[pairs.method_a.isin(top) & pairs.method_b.isin(top)].iloc[0]
    relation = "is ahead of" if test.significant_at_0_05 else "cannot be told apart from"
    return f"'{top[0]}' {relation} the next model, '{top[1]}' ({p_equals(test.bh_fdr_p_value)})."


def _about_cohorts(result: Comparison, leader: str) -> list[str]:
    rows = result.by_cohort
    if rows.empty:
        return []
    found = [across_cohorts(result, leader, featured_measure(result))]
    for name, cohorts in rows[rows.c_index.isna()].groupby("model", sort=False).cohort:
        found.append(
            f"'{name}' has no score in {listing(cohorts, 20)}, where none of the features that it "
            "was trained on is measured."
        )
    return found if rows.is_pooled.all() else [*found, "No model's pooled score counts those."]


def _about_baselines(result: Comparison) -> list[str]:
    found = [
        f"The {name} baseline is a model of your own: if it is less flexible than the others, "
        "their gains are overstated."
        for name in result.design["own_baselines"]
    ]
    if AVAILABILITY in result.baselines:
        row = result.summary.loc[AVAILABILITY]
        if row.delta_vs_clinical > 0 and row.p_vs_clinical < ALPHA:
            found.append(
                f"Knowing which assays were run itself adds {row.delta_vs_clinical:.3f} to the "
                "clinical C, which is not biology."
            )
    return found


def _unfinished(result: Comparison) -> list[str]:
    found, n_folds = [], result.design["n_folds"]
    for name, row in result.summary[result.summary.status != "ok"].iterrows():
        what = f"has only {row.n_folds} of {n_folds} folds so far"
        if row.status == "failed":
            count = (result.failures.model == name).sum()
            sentence = row.error.splitlines()[0].partition(". ")[0].rstrip(".")
            error = printable(textwrap.shorten(sentence, _ERROR_WIDTH, placeholder=" …"))
            what = f"failed in {count} of {n_folds} folds ({error})"
        found.append(f"'{name}' {what}, and has no score.")
    return found


def _c_index(result: Comparison, model: str) -> str:
    score = result.scores_of(model)["c_index", None]
    return f"C = {estimate_text(score, before=f'{level_text(result)} CI ')}"


def _names(names: pd.Index, word: str = "and") -> str:
    return joined((f"'{name}'" for name in names), word)
