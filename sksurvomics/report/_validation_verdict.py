"""A validation's findings in words: the ranking, the gain over clinical data, and calibration."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from sksurvomics.core.messages import listing
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import FEWEST_EVENTS, Validation
from sksurvomics.plotting import p_equals
from sksurvomics.report._wording import FEW_COHORTS, Finding, count_text, estimate_text, sentences

_C, _GAIN, _SLOPE = ("c_index", None), ("delta_vs_clinical", None), ("calibration_slope", None)
_SLIGHT = 1.2  # a gap that large cohorts show, and that matters little
_CLOSE = 1.5  # probabilities hold if the intervals lie within this factor of what they should be
_ABSURD = 4.0  # a gap between observed and predicted events that case mix hardly explains
_WHOLE = 0.95  # of the model's signal, for its loss to go unmentioned


def validation_verdict(result: Validation) -> str:
    """Give the answers, and then the evidence for each."""
    found = findings(result)
    return sentences(*(f.answer for f in found), *(f.evidence for f in found), *cautions(result))


def findings(result: Validation) -> list[Finding]:
    """Return what the validation shows, or the one reason why it shows nothing."""
    parts, n_events = result.parts, int(result.summary.n_events)
    score = f"Harrell's C is {_with_level(result, _C)}."
    if seen := [name for name, part in parts.items() if part.seen]:
        who = "these patients" if len(parts) == 1 else f"patients of {listing(seen)}"
        answer = f"This is no validation: the model seems to have been trained on {who}."
        return [Finding(answer, f"{score} That is more than new patients would give.")]
    if all(np.ptp(part.risk) <= 1e-8 for part in parts.values()):
        return [Finding("The model gives every one of these patients the same risk.")]
    if max(part.n_events for part in parts.values()) < FEWEST_EVENTS:
        count = f"{n_events}" + f" in {len(parts)} cohorts" * (len(parts) > 1)
        return [Finding(f"There are too few events to judge the model: {count}.", score)]
    return [f for f in (_ranking(result, score), _gain(result), _calibration(result)) if f]


def cautions(result: Validation) -> list[str]:
    """Return what changes the meaning of the findings."""
    found, several = [], len(result.parts) > 1

    def among(names: list[str]) -> str:
        return f" in {listing(names, 8)}" * (several and len(names) < len(result.parts))

    adaptations = {n: a for n, p in result.parts.items() if (a := p.carried.adaptation) is not None}
    if names := [name for name, part in result.parts.items() if part.lost_omics]:
        found.append(
            f"None of the model's omics features is measured{among(names)}, so only its clinical "
            "part is judged."
        )
    elif result.training is not None and result.training.lost_omics:
        found.append("The cohorts have no omics feature in common, so this is a clinical model.")
    if left := {n: a.signal_left for n, a in adaptations.items() if a.signal_left < _WHOLE}:
        low, high = (f"{extreme(left.values()):.0%}" for extreme in (min, max))
        share = low if low == high else f"{low} to {high}"
        found.append(
            f"Some features are absent{among(list(left))}, leaving about {share} of the model's "
            "signal."
        )
    if names := [name for name, part in result.parts.items() if part.other_endpoint]:
        found.append(f"The endpoint is not the one that the model was trained on{among(names)}.")
    if names := [name for name, adaptation in adaptations.items() if adaptation.recentred]:
        found.append(
            f"Omics values were centred within the new cohort{among(names)}, so the model cannot "
            "see a difference in average risk that only the omics would show."
        )
    return found


def level_text(result: Validation) -> str:
    """Return the level of the intervals, such as ``95%``."""
    return f"{100 * result.confidence_level:g}%"


def _with_level(result: Validation, key: tuple[str, None]) -> str:
    text = estimate_text(result.estimates[key], blank="undefined")
    return text.replace("(", f"({level_text(result)} CI ")


def _ranking(result: Validation, score: str) -> Finding:
    value, lower, upper = result.estimates[_C][:3]
    n_cohorts, n_better = len(result.parts), (result.by_cohort.ci_lower > 0.5).sum()
    evidence = [score, _ratio(result)]
    if n_cohorts > 1:
        evidence = [f"Pooled over {result.pooled.n_cohorts[0]} cohorts, {score}"]
        evidence += [_across_cohorts(result), _ratio(result)]
    c = f" ({'pooled ' * (n_cohorts > 1)}C = {value:.2f})" * pd.notna(value)
    if lower > 0.5:
        answer = f"The model ranks new patients better than chance{c}."
    elif upper < 0.5 or (result.by_cohort.ci_upper < 0.5).all():
        answer = f"The model ranks new patients in the wrong order{c}."
        evidence.append("Check that a higher risk means an earlier event, and the status coding.")
    elif n_better:
        answer = f"The model ranks better than chance in {n_better} of {n_cohorts} cohorts{c}."
    elif pd.isna(lower):
        answer = f"The model's ranking has no interval{c}, as it is perfect or cannot be scored."
    else:
        answer = f"The model is not shown to rank new patients better than chance{c}."
    return Finding(answer, sentences(*evidence))


def _across_cohorts(result: Validation) -> str:
    scores, summary = result.by_cohort.c_index, result.summary
    return sentences(
        f"It runs from {scores.min():.3f} to {scores.max():.3f}"
        + f" (I² = {summary.i_squared:.0%})" * pd.notna(summary.i_squared)
        + ".",
        len(scores) >= FEW_COHORTS
        and pd.notna(summary.prediction_lower)
        and f"In a further cohort, expect {summary.prediction_lower:.2f} to "
        f"{summary.prediction_upper:.2f}.",
        len(scores) < FEW_COHORTS
        and "So few cohorts give a wide pooled interval: read each cohort's own.",
    )


def _ratio(result: Validation) -> str | None:
    """State the hazard ratios; pooled ones only if enough cohorts give them a useful interval."""

    def text(name: str) -> str:
        ratio = result.estimates.get((name, None))
        if ratio is None or getattr(ratio, "n_cohorts", FEW_COHORTS) < FEW_COHORTS:
            return ""
        return estimate_text(ratio, ".2f", "")

    alone, adjusted, omics = (text(f"{kind}hazard_ratio") for kind in ("", "adjusted_", "omics_"))
    if not alone:
        return None
    return sentences(
        f"The hazard ratio per standard deviation of risk is {alone}"
        + f", and {adjusted} adjusted for the clinical variables" * bool(adjusted)
        + ".",
        omics and f"For the omics part of the risk alone, the adjusted ratio is {omics}.",
    )


def _gain(result: Validation) -> Finding | None:
    if _GAIN not in result.estimates or pd.isna(result.estimates[_GAIN][0]):
        return None
    gain, pvalue = result.estimates[_GAIN], result.summary.p_vs_clinical
    answer = "It is not shown to rank them better than the clinical model."
    if gain[1] > 0:
        answer = f"It ranks them better than the clinical model, by {gain[0]:.3f} in C."
    elif gain[2] < 0:
        answer = f"The clinical model ranks them better, by {-gain[0]:.3f} in C."
    test = f"; {p_equals(pvalue)})" if pd.notna(pvalue) else ")"
    count = getattr(gain, "n_cohorts", 1)
    where = (
        f"In the {count_text(count, 'cohort')} with its variables, t"
        if count < len(result.parts)
        else "T"
    )
    return Finding(
        answer,
        f"{where}he {CLINICAL} model has C = {result.summary.clinical_c_index:.3f}, and the paired "
        f"difference is {estimate_text(gain, '+z.3f').replace(')', test)}.",
    )


def _calibration(result: Validation) -> Finding:
    ratios = {
        float(time): estimate
        for (name, time), estimate in result.estimates.items()
        if name == "observed_over_expected" and time is not None and pd.notna(estimate[1])
    }
    slope = result.estimates[_SLOPE]
    about_slope = pd.notna(slope[0]) and (
        f"The calibration slope is {estimate_text(slope, 'z.2f')}, where 1 is ideal."
    )
    if not ratios:
        why = dict.fromkeys(part.carried.why_no_probabilities for part in result.parts.values())
        return Finding("Its probabilities could not be checked.", sentences(*why, about_slope))

    # Each horizon is one more chance of a false alarm, so the intervals are widened for them all.
    clear = {time: e for time, e in ratios.items() if _is_clearly_off(result, e, len(ratios))}
    time = max(clear or ratios)
    ratio = ratios[time]
    events = sentences(
        f"By {describe_time(time, result.time_unit)}, there are {estimate_text(ratio, '.2f')} "
        "times as many events as predicted.",
        any(not 1 / _ABSURD < off[0] < _ABSURD for off in clear.values())
        and "The gap is over fourfold at some horizon, which suggests another unit of time, "
        "another endpoint, or very different patients.",
    )
    faults = []
    if clear:
        when = f" at {describe_time(time, result.time_unit)}" * (time < max(ratios))
        faults.append(f"{_too(ratio[0])} {'hopeful' if ratio[0] > 1 else 'pessimistic'}{when}")
    if slope[2] < 1 or slope[1] > 1:
        faults.append(f"{_too(slope[0])} {'extreme' if slope[2] < 1 else 'alike'}")
    bounds = [ratio[1], ratio[2], slope[1], slope[2]]
    in_doubt = any(not (e[1] <= 1 <= e[2] or _is_slight(e[0])) for e in ratios.values())
    if faults:
        answer = f"Its predicted probabilities are {', and '.join(faults)}."
    elif not in_doubt and all(1 / _CLOSE < bound < _CLOSE for bound in bounds):
        answer = "Its predicted probabilities agree with what happened."
    else:
        answer = "The data are too few to tell whether its probabilities hold."
    if not faults and (off := _cohorts_that_are_off(result, time)):
        answer = f"Its probabilities are off in {len(off)} of {len(result.parts)} cohorts."
        events += f" That is the mean: the numbers of events are clearly off in {listing(off, 8)}."
    return Finding(answer, sentences(events, about_slope))


def _is_slight(factor: float) -> bool:
    return 1 / _SLIGHT < factor < _SLIGHT


def _too(factor: float) -> str:
    return "slightly too" if _is_slight(factor) else "too"


def _is_clearly_off(result: Validation, ratio: tuple, n_tests: int) -> bool:
    tail = (1 - result.confidence_level) / 2
    freedom = getattr(ratio, "n_cohorts", 1) - 1
    quantiles = (
        stdtrit(freedom, [tail / n_tests, tail]) if freedom else ndtri([tail / n_tests, tail])
    )
    return bool(abs(np.log(ratio[0])) > np.log(ratio[2] / ratio[0]) * quantiles[0] / quantiles[1])


def _cohorts_that_are_off(result: Validation, time: float) -> list[str]:
    ratios = {n: p.scores.get(("observed_over_expected", time)) for n, p in result.parts.items()}
    known = {name: ratio for name, ratio in ratios.items() if ratio and pd.notna(ratio.ci_lower)}
    if len(result.parts) == 1:
        return []
    return [name for name, ratio in known.items() if _is_clearly_off(result, ratio, len(known))]
