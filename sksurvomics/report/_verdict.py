"""A comparison's two findings in words: information in the omics, and the gain in prediction."""

import textwrap

import pandas as pd

from sksurvomics.core.messages import printable
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import AVAILABILITY, Comparison, beats_baselines
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting import level_text, p_equals
from sksurvomics.report._cohorts import across_cohorts
from sksurvomics.report._wording import Finding, cause_text, interval_text, joined, sentences

_BASELINE_NAMES = {
    CLINICAL: "the clinical baseline",
    AVAILABILITY: "the availability baseline, which knows which assays were run but no omics value",
}
_ERROR_WIDTH = 100  # the whole error is in the summary


def verdict(result: Comparison) -> str:
    """Give both answers, and then the evidence for each."""
    first, second = information(result), prediction(result)
    return sentences(first.answer, second.answer, first.evidence, second.evidence)


def information(result: Comparison) -> Finding:
    """Say whether the omics holds information beyond the baselines."""
    found, table = result.omics_information, result.added_value
    about = "the outcome"
    if result.cause is not None:
        about = cause_text(result.cause, result.design["cause_name"])
    if found == "no omics":
        return Finding("There is no omics view to test.")
    if found == "not tested":
        return Finding(
            "The omics was not tested for information.",
            f"That is because {table.attrs['why_not']}.",
        )
    beyond = " beyond the clinical data" * (CLINICAL in result.cohort["views"])
    claim = f"information about {about}{beyond}"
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
        return Finding(answer, sentences(count, overall, left_out))
    if found == "not shown":
        caveat = "A weak effect can go unseen."
        return Finding(
            f"The omics is not shown to hold {claim}.", sentences(overall, caveat, left_out)
        )
    where = _names(views.index[views.pvalue_adjusted < ALPHA], "and")
    by_view = len(views) > 1 and f"View by view, it finds information in {where}."
    return Finding(f"The omics holds {claim}.", sentences(overall, by_view, left_out))


def prediction(result: Comparison) -> Finding:
    """Say which model leads, by how much, and whether a gain from the omics is established."""
    summary, leader = result.summary, result.leader
    finished = summary[summary.status == "ok"]
    evidence: list[str | None]
    if leader is None:
        answer = "No model finished." if finished.empty else "Only baselines have scores."
        evidence = [f"'{name}' has {_c_index(result, name)}." for name in finished.index]
    else:
        answer, conclusion = _gain(result, leader)
        evidence = [*_against_baselines(result, leader), conclusion, _against_next(result)]
        evidence.append(across_cohorts(result, leader))
    return Finding(answer, sentences(*evidence, *_about_baselines(result), *_unfinished(result)))


def meaning(result: Comparison, model: str) -> str:
    """Put a model's C, and the clinical one, in everyday terms."""
    scores = result.summary.c_index
    pair = "two new patients" + (" of the same stratum" if result.cohort["n_strata"] else "")
    event = "event" if result.cause is None else "event of this cause"
    clinical = scores.get(CLINICAL) if model != CLINICAL else None
    return (
        f"Given {pair}, '{model}' picks the one whose {event} comes first {scores[model]:.1%} of "
        "the time. "
        + (f"Clinical data alone get {clinical:.1%}, and a" if pd.notna(clinical) else "A")
        + " coin toss gets 50%. This share is the C-index, or C."
    )


def _gain(result: Comparison, leader: str) -> Finding:
    """Choose among the things that the tests of the leader can show."""
    summary, row = result.summary, result.summary.loc[leader]
    best = f"'{leader}' has the best score"
    if not result.baselines:
        chance = "Its interval includes chance." * bool(row.ci_lower <= 0.5 <= row.ci_upper)
        return Finding(f"{best}, but there is no baseline to test it against.", chance)
    if (summary.status[result.baselines] != "ok").any():
        return Finding(f"{best}, but a baseline has none, so a gain is not established.")

    reference = CLINICAL if CLINICAL in result.baselines else AVAILABILITY
    rival = "clinical data alone" if reference == CLINICAL else "knowing which assays were run"
    adjusted = f", after adjusting for the {result.n_tried} models tried" * (result.n_tried > 1)
    if len(winners := summary.index[summary.gain_established]):
        winner, gain = winners[0], summary[f"delta_vs_{reference}"][winners[0]]
        better = f"'{winner}' predicts better than {rival}, by {gain:.3f} in C."
        if winner == leader:
            conclusion = f"Its gain is established{adjusted}."
        else:
            conclusion = f"Its gain is not established{adjusted}; that of {_names(winners)} is."
        return Finding(better, sentences(conclusion, _other_causes_of_gain(result, winner)))

    unproven = f"A gain is not established{adjusted}."
    if beats_baselines(summary)[leader]:
        return Finding(
            f"'{leader}' scores above the baselines, but the omics cannot be credited with that.",
            f"A gain from the omics is not established, as {_missing_link(result)}.",
        )
    if row.delta_vs_clinical > 0 and row.p_vs_clinical < ALPHA:
        return Finding(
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
            f"No model predicts better than {rival}.",
            sentences(unproven, worse and "The clinical baseline is significantly better."),
        )
    return Finding(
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
        place = f"is the best of the models tried, behind the baseline '{summary.index[0]}'"
    found = [f"'{leader}' {place}, with {_c_index(result, leader)}."]
    for baseline in result.baselines:
        delta, p = f"delta_vs_{baseline}", row[f"p_vs_{baseline}"]
        if pd.notna(p):
            found.append(
                f"Against {_BASELINE_NAMES[baseline]}, it differs by {row[delta]:+z.3f} "
                f"({interval_text(row, delta, '+z.3f')}; {p_equals(p)})."
            )
    return found


def _against_next(result: Comparison) -> str | None:
    finished = result.summary.index[result.summary.status == "ok"]
    top = [name for name in finished if name not in result.baselines][:2]
    if len(top) < 2:
        return None
    pairs = result.pairwise
    test = pairs[pairs.method_a.isin(top) & pairs.method_b.isin(top)].iloc[0]
    relation = "is ahead of" if test.significant_at_0_05 else "cannot be told apart from"
    return f"'{top[0]}' {relation} the next model, '{top[1]}' ({p_equals(test.bh_fdr_p_value)})."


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
    row = result.summary.loc[model]
    return f"C = {row.c_index:.3f} ({level_text(result)} CI {interval_text(row, 'ci')})"


def _names(names: pd.Index, word: str = "and") -> str:
    return joined((f"'{name}'" for name in names), word)
