"""Words and number formats that all results share."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from sksurvomics.core.messages import ENDPOINT_NAMES, printable
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import Result
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting import p_equals

FEW_COHORTS = 4  # with fewer, how much cohorts differ is mostly unknown
GAIN_STYLE = "+z.3f"

_ROUNDING = 0.0005


class Finding(NamedTuple):
    """An answer in one sentence, and the evidence for it. Programs should read the ``code``.

    A finding with no answer only qualifies the others.
    """

    code: str
    answer: str
    evidence: str = ""
    is_caution: bool = False


def verdict(findings: Sequence[Finding]) -> str:
    """Give the answers, and then the evidence for each."""
    return sentences(*(f.answer for f in findings), *(f.evidence for f in findings))


def caution(code: str, text: str) -> Finding:
    """Return what changes the meaning of the answers."""
    return Finding(code, "", text, is_caution=True)


NOT_CHECKED = caution(
    "overlap_not_checked",
    "It was not checked that these patients are new to the model, which holds no IDs. Any that it "
    "was trained on make the scores too good. To check, pass its training cohort as trained_on=.",
)


def about_scores(result: Result, model: str | None) -> Iterator[Finding]:
    """Yield what any result must say of pooled scores that do not add up, and of thin follow-up."""
    if caption := pooled_gain_caption(result, model):
        yield Finding("pooled_gain_differs", "", caption)
    if (needed := result.needs_given) is not None:
        yield caution(
            "needs_given",
            f"Hardly any patient was under observation at some time before "
            f"{describe_time(needed, result.time_unit)}, so probabilities through that time are "
            f"unknown, and are not scored. To score those who are event-free then, pass "
            f"given={needed:g}.",
        )


def pooled_gain_caption(result: Result, model: str | None) -> str:
    """Say why two pooled Cs differ by more or less than the pooled gain, if they do."""
    own, rival = (result.scores_of(name or "") for name in (model, CLINICAL))
    if not (own and rival and result.record.cohorts):
        return ""
    difference = own["c_index", None].estimate - rival["c_index", None].estimate
    return sentences(
        abs(difference - own[f"delta_vs_{CLINICAL}", None].estimate) > _ROUNDING
        and "The pooled gain is not the difference of the pooled Cs: each is a mean over the "
        "cohorts that have it, in which a cohort weighs by the precision of that very number."
    )


def across_cohorts(result: Result, model: str, measure: str) -> str:
    """Say how a model's C, or its gain, differs between the cohorts."""
    pooled = result.scores_of(model)[measure, None]
    what, style = ("C", ".3f") if measure == "c_index" else ("gain", GAIN_STYLE)
    values = pd.Series(
        [result.scores_of(model, s.cohort)[measure, None][0] for s in result.record.pooled_sets]
    )
    differ = "clearly differ" if pooled.heterogeneity_pvalue < ALPHA else "are not shown to differ"
    return sentences(
        pooled.n_cohorts > 1
        and f"From cohort to cohort, the {what} runs from {values.min():{style}} to "
        f"{values.max():{style}}.",
        pd.notna(pooled.i_squared)
        and f"The cohorts {differ} (I² = {pooled.i_squared:.0%}; "
        f"{p_equals(pooled.heterogeneity_pvalue)}).",
        f"In a further cohort, expect {pooled.prediction_lower:{style}} to "
        f"{pooled.prediction_upper:{style}}."
        if pooled.n_cohorts >= FEW_COHORTS
        else "So few cohorts give a wide pooled interval: read each cohort's own.",
    )


def about_outcome(result: Result) -> list[str]:
    """Return the few words that say what is special about the follow-up."""
    outcomes = [held.outcome for held in result.record.parts]
    words = {
        "delayed entry": any(outcome.entry is not None for outcome in outcomes),
        "weighted": any((outcome.weight != 1).any() for outcome in outcomes),
        f"event-free at {given_text(result)}": result.given is not None,
    }
    return [word for word, applies in words.items() if applies]


def events_text(result: Result, n_events: int) -> str:
    """Return ``40 events``, or ``40 events of cause 1 (relapse)``."""
    count = count_text(n_events, "event")
    return f"{count} of {cause_text(result)}" if result.cause else count


def given_text(result: Result) -> str:
    """Name the time from which patients were scored."""
    is_one = isinstance(result.given, float)
    return describe_time(result.given, result.time_unit) if is_one else "a time of their own"


def level_text(result: Result) -> str:
    """Return the level of the intervals, such as ``95%``."""
    return f"{100 * result.confidence_level:g}%"


def endpoint_name(endpoint: str, unknown: str = "") -> str:
    """Spell out a usual abbreviation, keeping it beside."""
    name = ENDPOINT_NAMES.get(endpoint.lower(), unknown)
    return f"{name.capitalize()} ({endpoint})" if name and endpoint else name or endpoint


def cause_text(result: Result) -> str:
    """Name the cause of interest, as in ``cause 1 (relapse)``."""
    name = result.cause_name
    return f"cause {result.cause} ({name})" if name else f"cause {result.cause}"


def cell(estimate: Sequence[float], style: str = ".3f", blank: str = "–") -> str:
    """Return an estimate, with the two bounds after it on a line of their own."""
    value, lower, upper = estimate[:3]
    if pd.isna(value):
        return blank
    bounds = f"\n({lower:{style}} to {upper:{style}})" if pd.notna(lower + upper) else ""
    return f"{value:{style}}{bounds}"


def estimate_text(
    estimate: Sequence[float], style: str = ".3f", before: str = "", after: str = ""
) -> str:
    """Return ``0.65 (0.61 to 0.68)``, with any words before and after the bounds."""
    text = cell(estimate, style, "undefined").replace("\n(", f" ({before}")
    return f"{text[:-1]}; {after})" if after and text.endswith(")") else text


def joined(items: Iterable[str], word: str = "and") -> str:
    """Return ``a, b and c``."""
    *others, last = list(items) or [""]
    return f"{', '.join(others)} {word} {last}" if others else last


def count_text(count: float, noun: str) -> str:
    """Return ``1 event`` or ``1,200 events``."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def wrapped(text: str, indent: str = "") -> str:
    """Break a paragraph into printable lines that fit the terminal, and are not too long."""
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(printable(text), width, break_on_hyphens=False, subsequent_indent=indent)


def sentences(*parts: object) -> str:
    """Join the parts that apply; the others are None, False or empty."""
    return " ".join(str(part) for part in parts if part)
