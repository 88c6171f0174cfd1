"""The sections, tables and sentences that all pages of held-out predictions share."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from sksurvomics import plotting
from sksurvomics.core.messages import listing
from sksurvomics.core.units import conversion, describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import MEASURES, SCORE, Assessment, Result, Score
from sksurvomics.model_selection import ALPHA
from sksurvomics.report._page import Figure, Section, Table, Text, row
from sksurvomics.report._references import references
from sksurvomics.report._wording import GAIN_STYLE, cell, count_text, level_text, sentences

GAIN = f"delta_vs_{CLINICAL}"
OVERALL_CAPTION = (
    "Uno's C corrects for censoring. The integrated Brier score is the error of the probabilities: "
    "lower is better. A calibration slope below 1 means that the predicted hazard ratios are too "
    "extreme, and above 1 too alike."
)

_RATIO = ["hazard_ratio", "ci_lower", "ci_upper"]
_MINIMUM_EVENTS, _AMPLE_EVENTS = 100, 200
_MOST_VARIABLES = 40  # on the page; the exported table has them all
_SHOWN_SETS, _SHOWN_HORIZONS = 10, 5


def style(name: str) -> str:
    """Return the format of a measure: three decimals for a share, and two for a ratio."""
    if name == GAIN:
        return GAIN_STYLE
    is_ratio = any(measure.name == name and measure.scale != "logit" for measure in MEASURES)
    return ".2f" if is_ratio else ".3f"


def measure_cells(scores: Mapping[tuple[str, Any], Score], time: float | None) -> dict[str, str]:
    """Return the measures that could be had at a horizon, or of none, by their labels."""
    return {
        measure.label: cell(scores[measure.name, time], style(measure.name))
        for measure in MEASURES
        if pd.notna(scores.get((measure.name, time), Score()).estimate)
    }


def horizon_caption(result: Result) -> str:
    """Say how to read the measures at a horizon."""
    return (
        "The AUC says how well a model tells who has the event by that time: higher is better. The "
        "Brier score is the error of its probabilities: lower is better. Observed over expected "
        f"events, and the calibration slope there, should be 1. Intervals are {level_text(result)}."
    )


def cohort_table(result: Result, columns: Mapping[str, tuple[str, str]], caption: str) -> Table:
    """Return each cohort's size, and under each heading a model's measure there."""
    rows = {}
    for held in result.record.cohorts:
        cells = {"Patients": f"{held.outcome.n_patients():,}", "Events": f"{held.n_events():,}"}
        for heading, (model, name) in columns.items():
            score = result.scores_of(model, held.cohort).get((name, None), Score())
            if pd.notna(score.estimate):
                cells[heading] = cell(score, style(name))
        rows[held.cohort] = cells
    return Table("Cohort", rows, caption, "whole")


def forest(result: Result, model: str, measure: str, title: str) -> Figure | None:
    """Draw a model's C or gain in each cohort, and the pooled one."""
    pooled = result.scores_of(model).get((measure, None), Score())
    if not result.record.cohorts or pd.isna(pooled.estimate):
        return None
    rows = result.estimates.query("model == @model and measure == @measure").set_index("cohort")
    rows = rows.loc[[held.cohort for held in result.record.pooled_sets]].dropna(subset="estimate")
    options: Any = {"reference": 0, "label": "Gain in C over clinical"} if measure == GAIN else {}
    table = rows[["estimate", "ci_lower", "ci_upper"]].rename(columns={"estimate": measure})
    plot = partial(plotting.plot_forest, table, measure, pooled=pooled.as_pooled(), **options)
    caption = "The diamond is the random-effects mean. I² is the share of the spread that is more"
    return Figure("cohorts", plot, title, f"{caption} than chance.")


def risk_groups(found: Assessment, plot: Any, prefix: str, remark: str, unit: str | None) -> Figure:
    """Return a plot of some groups' observed curves, with its caption."""
    held = found.held
    end = pd.Series(held.outcome.time).quantile(0.98) or None  # the last few take half the axis
    kind = "Kaplan–Meier curves"
    if held.curve_name == "incidence":
        kind = "Aalen–Johansen curves of cumulative incidence"
    if held.curves_start:
        kind += f" of those who are event-free at {describe_time(held.curves_start, unit)},"
    caption = f"{kind} with 95% intervals, until 2% of patients remain. {remark}"
    plot = partial(plot, max_time=end, time_unit=unit)
    return Figure(f"{prefix}risk_groups", plot, "Risk groups", caption)


def probabilities(found: Assessment, prefix: str, remark: str, unit: str | None) -> list[Figure]:
    """Draw a model's calibration, and the decision curves."""
    held, horizon = found.held, found.horizon
    curves = held.predictions[found.model].curves
    if curves is None or horizon is None:
        return []
    times, outcome, rows = held.settings.horizons, held.outcome, slice(None)
    shown = [k for k, usable in enumerate(held.usable) if usable][-_SHOWN_HORIZONS:]
    if held.has_own_starts:  # each horizon has its own patients
        shown, (outcome, rows) = [held.main_horizon or 0], held.at(horizon)
    options: Any = {"cause": outcome.cause_of_interest, "time_unit": unit}
    options["given"] = held.observed[1]
    plot = partial(
        plotting.plot_calibration_curve, outcome, curves[rows][:, shown], times[shown], **options
    )
    calibration = (
        f"Patients in fifths of predicted {held.curve_name}, against what happened to them, with "
        "95% intervals. On the diagonal, the probabilities can be taken at face value; "
        f"{'above' if options['cause'] else 'below'} it they are too hopeful."
    )
    decisions = (
        "The benefit of treating everyone whose predicted risk is above a threshold. A model is "
        f"useful at the thresholds where its curve is the highest. {remark}"
    )
    return [
        Figure(f"{prefix}calibration", plot, "Calibration", calibration),
        Figure(
            f"{prefix}decision_curves",
            partial(plotting.plot_decision_curves, found.decision_curves),
            f"Decision curves at {describe_time(horizon, unit)}",
            decisions,
        ),
    ]


def hazard_ratios(ratios: pd.DataFrame, within_strata: bool, title: str, drawn: bool) -> Section:
    """Return a table of hazard ratios, and perhaps their forest plot."""
    if ratios.empty:
        return Section(title, [])
    names = [
        (f"{variable}, {unit}", level) if level else (variable, unit)
        for (variable, level), unit in ratios.unit.items()
    ]
    labelled, rows = ratios.set_axis(pd.MultiIndex.from_tuples(names)), {}
    for name, ratio in labelled.iterrows():
        rows[name] = {"Hazard ratio": cell(ratio[_RATIO].tolist(), ".2f", "no estimate")}
        rows[name]["p"] = plotting.p_text(ratio.p_value) if pd.notna(ratio.p_value) else ""
        if pd.notna(ratio.get("own_ratio")):
            rows[name]["Own ratio"] = cell(ratio.filter(like="own_").tolist(), ".2f")
    own = [level for variable, level in ratios.index if variable == SCORE]
    has_columns, left_out = len(own) < len(ratios), ratios.attrs["left_out"]
    also = ", and for the score" if "adjusted" in own else ""
    caption = sentences(
        has_columns and f"The variables are adjusted for one another{also}.",
        has_columns and within_strata and "Patients are compared within strata.",
        not has_columns and not left_out and "There are no clinical variables to adjust for.",
        "omics part" in own
        and "As the score has clinical terms of its own, their ratios show only what it misses. "
        "Its omics part is what the assays add to it, adjusted for the rest of it as well.",
        "beyond clinical" in own
        and "Beyond clinical is the part of the score that the variables do not explain.",
        "own_ratio" in ratios
        and "For a variable's effect on survival, read its own ratio, which is adjusted for that "
        "part in place of the whole score.",
        own and "SD is the standard deviation in these patients.",
        left_out and f"There are too few events to adjust for {listing(left_out, 8)}.",
        ratios.hazard_ratio.isna().any()
        and "A term has no estimate if it has too few events, or if the others determine it.",
    )
    known = labelled[[*_RATIO, "p_value"]].dropna()
    table = Table("Variable", rows, caption)
    if not drawn or len(known) < 2:
        return Section(title, [table])
    plot = partial(plotting.plot_forest, known)
    figure = Figure("hazard_ratios", plot, "Hazard ratios", "The table's first column.")
    return Section(title, [row(figure, table)])


def gene_sets(tests: pd.DataFrame, sums: pd.DataFrame | None, prefix: str = "") -> list[Any]:
    """Say how many sets hold information, and draw the strongest tests and the largest effects."""
    text, figures = "", []
    if len(tests):
        text = "There are too few events to test the gene sets."
        if n_tested := tests.pvalue.count():
            text = (
                "Information beyond any clinical variables is found in "
                f"{(tests.pvalue_adjusted < ALPHA).sum() or 'none'} of "
                f"{count_text(n_tested, 'gene set')}, at a false discovery rate of {ALPHA:.0%}."
            )
        plot = partial(plotting.plot_added_value, tests, _SHOWN_SETS)
        caption = (
            "Each set is tested on its measured genes, whatever the model makes of them. Sets that "
            "share genes share their evidence."
        )
        title = "The gene sets with the strongest evidence"
        figures.append(Figure(f"{prefix}gene_set_tests", plot, title, caption))
    if sums is not None and sums.any(axis=None):
        plot = partial(plotting.plot_gene_sets, sums, _SHOWN_SETS)
        caption = (
            "Each point is one patient's effect on the log hazard ratio, summed over the set's "
            "genes. A large set tends to rank high."
        )
        title = "The gene sets that move the model's risk most"
        figures.append(Figure(f"{prefix}gene_set_effects", plot, title, caption))
    return [text, row(*figures)]


def patients_text(flow: pd.DataFrame, n_events: int, follow_up: float, unit: str | None) -> str:
    """Say how many patients were read, left out and analysed, and how long they were followed."""
    read, *left_out, analysed = flow.n_patients
    events = count_text(n_events, "event")
    text = f"All {read:,} patients were analysed, with {events}."
    if left_out:
        reasons = flow.index[1:-1].str.removeprefix("Left out, ")
        why = "; ".join(f"{n:,} {reason}" for n, reason in zip(left_out, reasons, strict=True))
        text = f"Of {read:,} patients read, {analysed:,} were analysed, with {events}."
        text += f" Left out: {why}."
    if pd.isna(follow_up):
        return f"{text} Median follow-up was not reached: most were followed until their event."
    for name in ("years", "months"):
        factor = conversion(unit, name)
        if factor is not None and follow_up * factor >= 2:
            return f"{text} Median follow-up was {follow_up * factor:.1f} {name}."
    named = unit or "in the outcome's own unit of time"
    return f"{text} Median follow-up was {follow_up:,.4g} {named}."


def enough_events(n_events: int) -> str:
    """Hold the number of events against what is advised for judging a model."""
    advice = "advised for judging a model (Collins et al., 2016)"
    if n_events >= _AMPLE_EVENTS:
        return f"The events are enough: {_AMPLE_EVENTS} or more are {advice}."
    if n_events >= _MINIMUM_EVENTS:
        return (
            f"The events are just enough: at least {_MINIMUM_EVENTS}, and ideally {_AMPLE_EVENTS}, "
            f"are {advice}."
        )
    return f"The events are too few for precise estimates: at least {_MINIMUM_EVENTS} are {advice}."


def characteristics(table: pd.DataFrame) -> Table:
    """Return a paper's first table, from rows that are indexed by variable and level."""
    rows, heading = {}, "Patients, or median (quartiles)"
    variables: Iterable = table.groupby("variable", sort=False) if len(table) else ()
    for variable, levels in list(variables)[:_MOST_VARIABLES]:
        first = levels.iloc[0]
        share = first.n_missing / (first.n_missing + levels.n_patients.sum())
        rows[variable, ""] = {heading: "", "Missing": _count(first.n_missing, share)}
        if pd.notna(first["median"]):
            middle, low, high = (_number(first[name]) for name in ("median", "q1", "q3"))
            rows[variable, ""][heading] = f"{middle}\n({low} to {high})"
        else:
            for level in levels.itertuples():
                rows[level.Index] = {heading: _count(level.n_patients, level.share), "Missing": ""}
    caption = "Shares are of the patients whose value is known, unweighted. Rare labels are pooled."
    return Table("Variable", rows, caption, title="Their characteristics")


def methods(text: str, *further: Section) -> Section:
    """Return the chapter of methods, with the works that they or the number of events cite."""
    works = Text(references(text + enough_events(0)), "list aside")
    paper = Section("As a paper would describe them", [Text(text.split("\n\n"), "quote"), works])
    return Section("Methods", [paper, *further], "Methods")


def note_list(notes: Sequence[Any], printed: bool = False) -> Text:
    """Return one note or several as a list."""
    return Text([notes] if isinstance(notes, str) else list(map(str, notes)), "list", printed)


def _count(count: float, share: float) -> str:
    percent = f"{share:.0%}" if share >= 0.01 else "<1%"
    return f"{count:,.0f}\n({percent})" if count else "0"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
