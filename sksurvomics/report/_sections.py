"""The sections, tables and sentences that all pages of held-out predictions share."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from sksurvomics import plotting
from sksurvomics.core.messages import ENDPOINT_NAMES, listing
from sksurvomics.core.output import safe_name
from sksurvomics.core.units import conversion, describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import (
    FINE_GRAY,
    FITTED_HERE,
    MEASURES,
    SCORE,
    Assessment,
    Result,
    Score,
)
from sksurvomics.model_selection import ALPHA
from sksurvomics.report._methods import citations
from sksurvomics.report._page import Figure, Section, Table, Text, row
from sksurvomics.report._wording import GAIN_STYLE, cell, count_text, level_text, sentences

RATIO = ["hazard_ratio", "ci_lower", "ci_upper"]
GAIN = f"delta_vs_{CLINICAL}"
OVERALL_CAPTION = (
    "Uno's C corrects for censoring. The integrated Brier score is the error of the probabilities: "
    "lower is better. A calibration slope below 1 means that the predicted hazard ratios are too "
    "extreme, and above 1 too alike."
)

_WHOLE_SCORE = {"unadjusted": "whole score", "adjusted": "whole score"}
_MISSING = "(missing)"
_MINIMUM_EVENTS, _AMPLE_EVENTS = 100, 200
_MOST_VARIABLES = 40  # on the page; the exported table has them all
_SHOWN_SETS, _SHOWN_HORIZONS, _ROC_HORIZONS = 10, 5, 3


def style(name: str) -> str:
    """Return the format of a measure: three decimals for a share, and two for a ratio."""
    if name.startswith("delta_"):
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
    if found.curves_start:
        kind += f" of those who are event-free at {describe_time(found.curves_start, unit)},"
    caption = f"{kind} with 95% intervals, until 2% of patients remain. {remark}"
    plot = partial(plot, max_time=end, time_unit=unit)
    return Figure(f"{prefix}risk_groups", plot, "Risk groups", caption)


def file_prefix(cohort: str, n_cohorts: int) -> str:
    """Return what the names of a cohort's figures start with."""
    return f"cohort_{safe_name(cohort)}_" if n_cohorts > 1 else ""


def observed_text(found: Assessment) -> str:
    """Return ``the observed overall survival at 5 years``, or the like."""
    outcome = found.held.outcome
    what = ENDPOINT_NAMES.get(outcome.endpoint or "", "survival")
    what = "cumulative incidence" if outcome.cause_of_interest else what
    return f"the observed {what} at {describe_time(found.horizon or 0, outcome.time_unit)}"


def calibration(found: Assessment, prefix: str, unit: str | None) -> Figure | None:
    """Draw a model's predicted probabilities against the observed ones."""
    held = found.held
    if held.predictions[found.model].curves is None or found.horizon is None:
        return None
    times = held.settings.horizons[held.usable][-_SHOWN_HORIZONS:]
    arguments = found.calibration([found.horizon] if held.has_own_starts else times)
    caption = (
        f"Patients in fifths of predicted {held.curve_name}, against what happened to them, with "
        "95% intervals. On the diagonal, the probabilities can be taken at face value; "
        f"{'above' if held.outcome.cause_of_interest else 'below'} it they are too hopeful."
    )
    plot = partial(plotting.plot_calibration_curve, **arguments, time_unit=unit)
    return Figure(f"{prefix}calibration", plot, "Calibration", caption)


def roc(found: Assessment, prefix: str, cutoffs: Sequence[float] = ()) -> Figure | None:
    """Draw a model's ROC curves, unless they would compare patients across strata or starts."""
    held = found.held
    if found.horizon is None or held.has_own_starts or held.outcome.strata.any():
        return None
    risk, times = held.predictions[found.model].risk, held.settings.horizons[held.usable]
    plot = partial(plotting.plot_roc, held.followed, risk, times[-_ROC_HORIZONS:], cutoffs=cutoffs)
    caption = sentences(
        "How well the risk score tells who has the event by each time.",
        len(cutoffs) and "The marks are the training patients' cut-offs.",
        held.shares_training and "Each patient's score is their mean held-out one.",
    )
    return Figure(f"{prefix}roc", plot, "ROC curves", caption)


def against_rivals(found: Assessment, prefix: str) -> list[Figure]:
    """Draw the AUC over time and the decision curves, of a model and of its rivals."""
    held, figures = found.held, []
    if found.horizon is not None and not held.has_own_starts:
        plot = partial(plotting.plot_auc, held.followed, found.risks)
        caption = "How well each risk score tells who has the event by that time."
        figures.append(Figure(f"{prefix}auc", plot, "AUC over time", caption))
    if found.horizon is not None and found.decision_curves:
        plot = partial(plotting.plot_decision_curves, found.decision_curves)
        title = f"Decision curves at {describe_time(found.horizon, held.outcome.time_unit)}"
        caption = sentences(
            "The benefit of treating everyone whose predicted risk is above a threshold. A model "
            "is useful at the thresholds where its curve is the highest.",
            FITTED_HERE in held.predictions
            and "No clinical model came with the model, so one was fitted to these same patients, "
            "which favours it.",
        )
        figures.append(Figure(f"{prefix}decision_curves", plot, title, caption))
    return figures


def hazard_ratios(
    ratios: pd.DataFrame, within_strata: bool, title: str, drawn: bool, holds_clinical: bool = True
) -> Section:
    """Return univariable beside multivariable hazard ratios, and then any of Fine and Gray's."""
    if ratios.empty:
        return Section(title, [])
    own = [level for variable, level in ratios.index if variable == SCORE]
    has_columns, left_out = len(own) < len(ratios), ratios.attrs["left_out"]
    # Adjusted for a score that contains it, a variable's ratio shows only what the score misses.
    by_own = holds_clinical and "own_ratio" in ratios
    also = ", and for the score" if "adjusted" in own else ""
    also = ", and for what the score holds beyond them" if by_own else also
    caption = sentences(
        has_columns and f"Multivariable ratios are adjusted for the other variables{also}.",
        has_columns and within_strata and "Patients are compared within strata.",
        not has_columns and not left_out and "There are no clinical variables to adjust for.",
        "omics part" in own and "The omics part is what the assays add to the score.",
        "beyond clinical" in own
        and "Beyond clinical is the part of the score that the variables do not explain.",
        own and "SD is the standard deviation in these patients.",
        left_out and f"There are too few events to adjust for {listing(left_out, 8)}.",
        ratios.hazard_ratio.isna().any()
        and "A term has no estimate if it has too few events, or if the others determine it.",
    )
    table, numbers = _ratio_table(ratios, by_own, caption)
    plot = partial(plotting.plot_forest, numbers)
    is_drawn = drawn and has_columns and bool(numbers)
    figure = is_drawn and Figure("hazard_ratios", plot, "Hazard ratios", "As in the table.")
    blocks: list[Any] = [row(figure, table) if figure else table]
    if FINE_GRAY + "hazard_ratio" in ratios:
        theirs = ratios.filter(like=FINE_GRAY).rename(columns=lambda c: c.removeprefix(FINE_GRAY))
        theirs = theirs.assign(unit=ratios.unit).drop((SCORE, "omics part"), errors="ignore")
        caption = (
            "The ratios above are of the cause's own hazard. These are of its cumulative "
            "incidence, which also falls if another cause tends to come first."
        )
        table = _ratio_table(theirs, by_own and "own_ratio" in theirs, caption)[0]
        blocks.append(table._replace(title="Fine and Gray's ratios"))
    return Section(title, blocks)


def _ratio_table(
    ratios: pd.DataFrame, by_own: bool, caption: str
) -> tuple[Table, dict[str, pd.DataFrame]]:
    """Return the table, and its two columns as a forest plot takes them."""
    found: dict[Any, dict[str, list[float]]] = {}
    for (variable, level), own in ratios.iterrows():
        numbers = {"Multivariable": own[[*RATIO, "p_value"]].tolist()}
        if level == "unadjusted" and variable == SCORE:
            numbers = {"Univariable": numbers["Multivariable"]}
        elif variable != SCORE and "univariable_ratio" in own:
            together = own.filter(regex="^own_").tolist() if by_own else numbers["Multivariable"]
            alone = own.filter(regex="^univariable_").tolist()
            numbers = {"Univariable": alone, "Multivariable": together}
        level = _WHOLE_SCORE.get(level, level) if variable == SCORE else level
        name = (f"{variable}, {own.unit}", level) if level else (variable, own.unit)
        found.setdefault(name, {}).update(numbers)
    rows, drawn = {}, dict[str, dict[Any, list[float]]]()
    for name, numbers in found.items():
        rows[name] = {kind: cell(values, ".2f", "no estimate") for kind, values in numbers.items()}
        pvalue = [*numbers.values()][-1][-1]
        rows[name]["p"] = plotting.p_text(pvalue) if pd.notna(pvalue) else ""
        for kind, values in numbers.items() if "Univariable" in numbers else ():
            drawn.setdefault(kind, {})[name] = values[:3]
    tables = {kind: pd.DataFrame(own, RATIO).T.dropna() for kind, own in drawn.items()}
    return Table("Variable", rows, caption), {kind: t for kind, t in tables.items() if len(t)}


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


def characteristics(tables: Mapping[str, pd.DataFrame]) -> Table:
    """Return a paper's first table, with a column for each set of patients."""
    found: dict[str, dict[str, dict[str, str]]] = {}
    for heading, table in reversed(list(tables.items())):  # the last may know the labels' order
        for own in table.itertuples():
            (variable, level), text = own.Index, _count(own.n_patients, own.share)
            if pd.notna(own.median):
                text = "{}\n({} to {})".format(*map(_number, (own.median, own.q1, own.q3)))
            levels = found.setdefault(variable, {"": dict.fromkeys(tables, "")})
            levels.setdefault(level, {})[heading] = text
            share = own.n_missing / (own.n_missing + table.n_patients[variable].sum())
            levels.setdefault(_MISSING, {})[heading] = _count(own.n_missing, share)
    rows = {
        (variable, level): found[variable][level]
        for variable in list(found)[:_MOST_VARIABLES]
        for level in sorted(found[variable], key=lambda level: level == _MISSING)
        if set(found[variable][level].values()) != {"0"}
    }
    caption = (
        "Patients, or the median with the quartiles. Shares of a label are of the patients whose "
        "value is known, unweighted. Rare labels are pooled."
    )
    return Table("Variable", rows, caption, title="Their characteristics")


def methods(text: str, *further: Section) -> Section:
    """Return the chapter of methods, with the works that they or the number of events cite."""
    works = Text(citations(text + enough_events(0)), "list aside")
    paper = Section("As a paper would describe them", [Text(text.split("\n\n"), "quote"), works])
    return Section("Methods", [paper, *further], "Methods")


def note_list(*groups: Sequence[Any], printed: bool = False) -> Text:
    """Return notes as one list. Each group is one note, or several."""
    lines = [str(note) for own in groups for note in ([own] if isinstance(own, str) else own)]
    return Text(lines, "list", len(lines) if printed else 0)


def _count(count: float, share: float) -> str:
    percent = f"{share:.0%}" if share >= 0.01 else "<1%"
    return f"{count:,.0f}\n({percent})" if count else "0"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
