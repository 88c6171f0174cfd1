"""A validation's findings in words: the ranking, the gain over clinical data, and calibration."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import FEWEST
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import MODEL, RECALIBRATED, Score, Validation
from sksurvomics.plotting import p_equals
from sksurvomics.report._reference import reference_findings
from sksurvomics.report._wording import (
    FEW_COHORTS,
    GAIN_STYLE,
    NOT_CHECKED,
    Finding,
    about_scores,
    across_cohorts,
    caution,
    count_text,
    estimate_text,
    joined,
    level_text,
    sentences,
)

_EVENTS = "observed_over_expected"
_SLIGHT = 1.2  # a gap that large cohorts show, and that matters little
_CLOSE = 1.5  # probabilities hold if the intervals lie within this factor of what they should be
_ABSURD = 4.0  # a gap between observed and predicted events that case mix hardly explains
_NAMED_SUBGROUPS = 3
_WHOLE = 0.95  # of the model's signal, for its loss to go unmentioned


def validation_findings(result: Validation) -> list[Finding]:
    """Return what the validation shows, or the one reason why it shows nothing; then cautions."""
    parts, scores = result.parts, result.measures()
    c_index = estimate_text(scores["c_index", None], before=f"{level_text(result)} CI ")
    score, subject = f"Harrell's C is {c_index}.", subject_text(result)
    if seen := [name for name, part in parts.items() if part.facts.is_seen]:
        who = "these patients" if len(parts) == 1 else f"patients of {listing(seen)}"
        answer = f"This is no validation: the model seems to have been trained on {who}."
        found = [
            Finding("trained_on", answer, f"{score} That is more than new patients would give.")
        ]
    elif all(np.ptp(part.held.predictions[part.model].risk) <= 1e-8 for part in parts.values()):
        found = [
            Finding("same_risk", f"{subject} gives every one of these patients the same risk.")
        ]
    elif result.by_cohort.n_events.max() < FEWEST:
        where = f" in {len(parts)} cohorts" if len(parts) > 1 else ""
        answer = (
            f"There are too few events to judge the model: {result.summary.n_events:.0f}{where}."
        )
        found = [Finding("too_few_events", answer, score)]
    else:
        found = [
            _ranking(result, scores, score),
            *_gain(result, scores),
            *reference_findings(result, result.featured, "It", result.summary),
            _calibration(result, scores),
        ]
        found += _subgroups(result, found[-1].code.startswith("too_"))
    return [*found, *about_scores(result, result.featured), *_cautions(result, bool(seen))]


def subject_text(result: Validation) -> str:
    """Name what is validated, at the start of a sentence."""
    return "The model" if result.featured == MODEL else f"'{result.featured}'"


def _subgroups(result: Validation, is_off_overall: bool) -> Iterator[Finding]:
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
        others = (
            [count_text(len(named) - len(shown), "more subgroup")] if named.keys() - shown else []
        )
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
    subject = subject_text(result)
    whom = (
        "new patients" if result.study.is_checked and result.featured == MODEL else "these patients"
    )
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
    gain = scores.get((f"delta_vs_{CLINICAL}", None), Score())
    if pd.isna(gain.estimate):
        return
    code, answer = "gain_not_shown", "It is not shown to rank better than the clinical model."
    if gain.ci_lower > 0:
        code, answer = (
            "gain",
            f"It ranks them better than the clinical model, by {gain[0]:.3f} in C.",
        )
    elif gain.ci_upper < 0:
        code, answer = "loss", f"The clinical model ranks them better, by {-gain[0]:.3f} in C."
    subject = "The clinical model"
    if gain.n_cohorts < len(result.parts):
        subject = (
            f"In the {count_text(gain.n_cohorts, 'cohort')} with its variables, the clinical model"
        )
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
