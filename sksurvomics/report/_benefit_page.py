"""The findings and the page of a randomised trial."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from sksurvomics import plotting
from sksurvomics.core.units import conversion, describe_time
from sksurvomics.evaluation import POWER, Benefit, model_id
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting import p_equals, p_text
from sksurvomics.report import _sections as shared
from sksurvomics.report._page import Figure, Page, Section, Table, row
from sksurvomics.report._wording import (
    NOT_CHECKED,
    Finding,
    caution,
    cell,
    count_text,
    estimate_text,
    joined,
    sentences,
)

_GAIN = ["gain", "gain_lower", "gain_upper"]
_RANKINGS = {"benefit": "Predicted benefit", "risk": "Risk under control"}
_TABLES = ("average", "variation", "markers", "subgroups", "groups", "contrasts", "predictions")
_METHODS = (
    "The average effect was estimated by an unadjusted Cox model (Cox, 1972), and by the "
    "difference in restricted mean survival (Royston and Parmar, 2013), both allowing for any "
    "strata. Any named marker was tested by Wald's test of its interaction with the arm, adjusted "
    "for the number of markers (Benjamini and Hochberg, 1995). A number was winsorised at its "
    "2.5th and 97.5th percentiles, and its own effect on risk was allowed to curve. "
)
_SEARCH = (
    "Variation in the hazard ratio was tested by the Bayes factor for the features predicting "
    "martingale residuals times the centred arm, against random changes of sign. Benefit was "
    "predicted by a penalised Cox model with interactions of the arm (Tian et al., 2014), in five "
    "folds, each of which was ranked by a model of the other four."
)
_SECOND = "An earlier trial's model, not refitted, gave log hazard ratios to test as a marker."
_LEVELS = "Below 1 favours the treatment."


def benefit_page(result: Benefit, *, title: str | None = None, notes: Sequence[str] = ()) -> Page:
    """Return the sections of a trial's analysis."""
    outcome, n_events = result.trial.outcome, int(result.average.n_events)
    facts = [" against ".join(result.arms[::-1]), count_text(len(outcome), "patient")]
    facts += [count_text(n_events, "event"), *(["within strata"] if outcome.strata.any() else [])]
    facts += [f"model {model_id(result.model)}"]
    flow = shared.patients_text(result.flow, n_events, result.follow_up, outcome.time_unit)
    patients = [flow, shared.characteristics(result.characteristics)]
    lines = shared.note_list(result.notes, notes, printed=True)
    methods = _METHODS + (_SECOND if result.is_second_trial else _SEARCH)
    sections = [
        Section("Does the hazard ratio vary between patients?", _variation(result), "Variation"),
        Section("Who gained how much?", _thirds(result), "Benefit"),
        Section("Who are the patients?", patients, "Patients"),
        shared.methods(methods, Section("Notes", [lines], is_open=True)),
    ]
    sections[0].data = {name: pd.DataFrame(getattr(result, name)) for name in _TABLES}
    endpoint, figure = outcome.endpoint or "survival", _curves(result, None)
    return Page(title, endpoint, ", ".join(facts), list(_findings(result)), sections, figure=figure)


def _findings(result: Benefit) -> Iterator[Finding]:
    average = result.average
    code, effect = "no_average_effect_shown", "is not shown to differ from"
    if average.p_value < ALPHA and average.hazard_ratio < 1:
        code, effect = "average_benefit", "does better than"
    elif average.p_value < ALPHA:
        code, effect = "average_harm", "does worse than"
    ratio = estimate_text(average[shared.RATIO], ".2f", "95% CI ", p_equals(average.p_value))
    evidence = (
        f"The hazard ratio is {ratio}. Over {_horizon(result)}, the mean gain in time free of "
        f"the event is {_gain_text(result, average)}."
    )
    yield Finding(code, f"On average, the treatment ({result.arms[1]}) {effect} control.", evidence)
    adjusted = "adjusted " if len(result.markers) > 1 else ""
    interacting = result.markers[result.markers.pvalue_adjusted < ALPHA]
    for name, pvalue in interacting.pvalue_adjusted.items():
        ratios = result.subgroups.hazard_ratio[name].dropna()
        levels = joined(f"{ratio:.2f} for {level}" for level, ratio in ratios.items())
        evidence = (
            f"By {name}, it is {levels} (interaction: {adjusted}{p_equals(pvalue)}). That test "
            "holds only if the marker was named before the outcomes were seen."
        )
        yield Finding("marker_interacts", f"The hazard ratio depends on {name}.", evidence)
    if len(others := result.markers.pvalue_adjusted.drop(interacting.index).dropna()):
        tests = joined(f"{name} ({adjusted}{p_equals(p)})" for name, p in others.items())
        yield Finding("no_interaction_shown", "", f"No interaction is shown for {tests}.")
    yield _ranking(result) if result.is_second_trial else _search(result, len(interacting) > 0)
    if (extra := result.contrasts.loc["risk"]).gain_lower > 0:
        evidence = (
            f"The third at highest risk gained {_gain_text(result, extra)} more than the third at "
            "lowest risk. High risk alone can do that, with the same hazard ratio for all."
        )
        yield Finding("gain_follows_risk", "", evidence)
    if result.is_second_trial and not result.is_checked:
        yield NOT_CHECKED
    yield caution(
        "rests_on_randomisation",
        "All of this rests on the arms having been assigned at random, and on every other column "
        "having been measured before that. The data do not contradict this, and cannot prove it.",
    )


def _search(result: Benefit, has_marker: bool) -> Finding:
    search = f"A search of {count_text(result.variation.n_features['all'], 'feature')}"
    if result.pvalue < ALPHA:
        views = result.variation.index[result.variation.pvalue_adjusted < ALPHA].difference(["all"])
        where = f" in the {joined(views)} data" if len(views) else ""
        evidence = (
            f"{search} finds variation{where} ({p_equals(result.pvalue)}). Test the model in a "
            "second trial before it guides any treatment."
        )
        answer = "" if has_marker else "The hazard ratio varies between patients."
        return Finding("variation_shown", answer, evidence)
    answer = "The hazard ratio is not shown to vary between patients."
    evidence = f"{search}, with none singled out, finds no variation ({p_equals(result.pvalue)}). "
    evidence += f"{_missed(result)}, and about {result.detectable.search:.1f}-fold for the search."
    return Finding("no_variation_shown", "" if has_marker else answer, evidence)


def _ranking(result: Benefit) -> Finding:
    p = p_equals(result.pvalue) if pd.notna(result.pvalue) else "which is the same for all"
    if not result.pvalue < ALPHA:
        evidence = f"The hazard ratio is not shown to follow the predicted one ({p}). "
        evidence += f"{_missed(result)}."
        return Finding("ranking_not_confirmed", "The model's ranking is not confirmed.", evidence)
    if result.variation.hazard_ratio["all"] < 1:
        evidence = f"The better the predicted hazard ratio, the worse the observed one ({p})."
        return Finding("ranking_reversed", "The model's ranking is the wrong way round.", evidence)
    evidence = f"The better the predicted hazard ratio, the better the observed one ({p})."
    if not result.is_checked:
        answer = "The model's ranking fits these patients. That counts only if they are new to it."
        return Finding("ranking_fits", answer, evidence)
    evidence += " A search by ID and by omics profile found no training patient in this trial."
    return Finding("ranking_confirmed", "The model's ranking holds in this trial.", evidence)


def _missed(result: Benefit) -> str:
    return (
        f"A trial of this size can miss much. For {POWER:.0%} power, the hazard ratios in two "
        f"halves of the patients would have to differ {result.detectable.marker:.1f}-fold for one "
        "marker that is named in advance"
    )


def _variation(result: Benefit) -> list[Any]:
    """Return the tests by view and by marker, and what drives any variation."""
    tests = result.variation.rename(index={"all": "All together"})
    views = {
        view: {"Features": f"{test.n_features:,.0f}", **_p_cells(test)}
        for view, test in (() if result.is_second_trial else tests.iterrows())
    }
    markers = {
        sentences(name, pd.notna(test.unit) and f"\n{test.unit}"): {
            "Patients": f"{test.n_patients:,.0f}",
            "Ratio of hazard ratios": cell(test[shared.RATIO], ".2f"),
            **_p_cells(test),
        }
        for name, test in result.markers.iterrows()
    }
    figures = []
    if len(result.subgroups):
        caption = f"{_LEVELS} Judge a marker by its p-value, not by which intervals cross 1."
        plot = partial(plotting.plot_forest, result.subgroups)
        figures.append(Figure("subgroups", plot, "The hazard ratio in each subgroup", caption))
    if result.drivers is not None:
        caption = "In a model of all the patients. No feature is tested on its own."
        p = result.variation.pvalue.drop("all")
        shown = list(p.index[p <= max(ALPHA, p.min())])
        plot = partial(plotting.plot_top_features, result.drivers, 8, views=shown)
        figures.append(Figure("drivers", plot, "The features that drive the benefit", caption))
    by_view = Table("View", views, "Each test allows for all the features of its view.", "whole")
    caption = (
        "Each marker's interaction with the arm. Above 1, the treatment does less well at the "
        "higher or the first-named value. Omics values are scaled as for a model."
    )
    return [by_view, Table("Marker", markers, caption, "whole"), row(*figures)]


def _thirds(result: Benefit) -> list[Any]:
    """Return what was observed in thirds of predicted benefit and of risk."""
    factor, unit, style = _shown_unit(result)
    table = result.groups.rename(index=_RANKINGS, level="by")
    rows = {
        name: {
            "Patients": f"{third.n_patients:,.0f}",
            "Events": f"{third.n_events:,.0f}",
            "Hazard ratio": cell(third[shared.RATIO], ".2f"),
            "Observed gain": cell(third[_GAIN] * factor, style),
            "Predicted gain": f"{third.predicted_gain * factor:{style}}",
        }
        for name, third in table.iterrows()
    }
    by = "the given model" if result.is_second_trial else "a model that did not see their outcome"
    text = (
        f"Patients are ranked by {by}. The third with the highest "
        f"predicted benefit gained {_gain_text(result, result.contrasts.loc['benefit'])} more than "
        "the lowest. A predictive marker changes the hazard ratio. High risk alone leaves that "
        "ratio as it is, and only changes what it is worth."
    )
    caption = sentences(
        f"Gains are in {unit} free of the event, over {_horizon(result)}. Intervals are 95%.",
        not result.is_second_trial
        and "Those by predicted benefit are widened, as each patient helped to rank the others.",
    )
    gains = (table[_GAIN] * factor).set_axis(["estimate", *shared.RATIO[1:]], axis=1)
    ratios = partial(plotting.plot_forest, table[shared.RATIO])
    absolute = partial(plotting.plot_forest, gains, reference=0, label=f"Gain, in {unit}")
    figures = [
        Figure("thirds_ratios", ratios, "The hazard ratio in each third", _LEVELS),
        Figure(
            "thirds_gains", absolute, "The gain in each third", "Above 0 favours the treatment."
        ),
        *(_curves(result, third) for third in result.groups.loc["benefit"].index),
    ]
    return [text, Table("Third", rows, caption, "whole"), row(*figures)]


def _curves(result: Benefit, third: str | None) -> Figure:
    """Draw both arms, among all patients or in a third of predicted benefit."""
    trial, patients = result.trial, result.predictions
    rows = (patients.benefit_third == third).to_numpy() if third else slice(None)
    arms = pd.Categorical(patients.arm, result.arms)[rows]
    options: Any = {"sample_weight": trial.weights[rows], "estimates": False, "title": ""}
    options["test"] = third is None
    options["max_time"] = trial.time if third else patients.time.quantile(0.98)
    plot = partial(plotting.plot_kaplan_meier, trial.outcome.rows(rows), arms, **options)
    title = f"{third} predicted benefit" if third else "All patients"
    caption = "Kaplan–Meier curves, with 95% intervals."
    return Figure(f"curves_{third or 'all'}".lower(), plot, title, caption)


def _shown_unit(result: Benefit) -> tuple[float, str, str]:
    """Return the factor, name and format of the unit of gains: months, unless time is short."""
    time, unit = result.trial.time, result.trial.outcome.time_unit
    months = conversion(unit, "months") or 0
    factor, name = (months, "months") if time * months >= 6 else (1, unit or "units of time")
    return factor, name, f"z,.{max(2 - math.floor(math.log10(time * factor)), 0)}f"


def _gain_text(result: Benefit, effect: pd.Series) -> str:
    factor, unit, style = _shown_unit(result)
    return f"{estimate_text(effect[_GAIN] * factor, style)} {unit}"


def _horizon(result: Benefit) -> str:
    return describe_time(result.trial.time, result.trial.outcome.time_unit or "units of time")


def _p_cells(test: pd.Series) -> dict[str, str]:
    values = {"p": test.pvalue, "Adjusted p": test.pvalue_adjusted}
    return {name: p_text(value) if pd.notna(value) else "–" for name, value in values.items()}
