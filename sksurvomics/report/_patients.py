"""What both pages say of the patients: their number, follow-up, characteristics and ratios."""

from collections.abc import Mapping

import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.core.units import conversion
from sksurvomics.evaluation import SCORE
from sksurvomics.metrics import MetricEstimate
from sksurvomics.plotting import p_text
from sksurvomics.report._wording import count_text, estimate_text, sentences

_MINIMUM_EVENTS, _AMPLE_EVENTS = 100, 200
_MOST_VARIABLES = 40  # on the page; the exported table has them all

FOLLOW_UP_METHOD = "Median follow-up is by reverse Kaplan–Meier (Schemper and Smith, 1996)."
DECISION_METHOD = "Decision curves follow Vickers et al. (2008)."
ADJUSTMENT_METHOD = (
    "Adjusted hazard ratios come from one Cox model (Cox, 1972) of the risk score and the clinical "
    "variables, with at least five events for each term (Vittinghoff and McCulloch, 2007). A "
    "missing value was given a term of its own."
)


def flow_text(flow: pd.DataFrame, n_events: int) -> str:
    """Say how many patients were read, left out and analysed."""
    read, *left_out, analysed = flow.n_patients
    events = count_text(n_events, "event")
    if not left_out:
        return f"All {read:,} patients were analysed, with {events}."
    reasons = [reason.partition(", ")[2] for reason in flow.index[1:-1]]
    why = "; ".join(f"{count:,} {reason}" for count, reason in zip(left_out, reasons, strict=True))
    return f"Of {read:,} patients read, {analysed:,} were analysed, with {events}. Left out: {why}."


def follow_up_text(median: MetricEstimate, unit: str | None) -> str:
    """State the median follow-up, in years if it is that long."""
    if pd.isna(median.estimate):
        return "Median follow-up was not reached: most patients were followed until their event."
    for name in ("years", "months"):
        factor = conversion(unit, name)
        if factor is not None and median.estimate * factor >= 2:
            return f"Median follow-up was {median.estimate * factor:.1f} {name}."
    named = unit or "in the outcome's own unit of time"
    return f"Median follow-up was {median.estimate:,.4g} {named}."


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


def characteristics_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return a paper's first table as text, from rows that are indexed by variable and level."""
    rows: dict[tuple[str, str], tuple[str, ...]] = {}
    for variable, levels in list(table.groupby("variable", sort=False))[:_MOST_VARIABLES]:
        first = levels.iloc[0]
        share = first.n_missing / (first.n_missing + levels.n_patients.sum())
        missing = _count(first.n_missing, share) if first.n_missing else "0"
        if pd.notna(first["median"]):
            middle, low, high = (_number(first[name]) for name in ("median", "q1", "q3"))
            rows[variable, ""] = f"{middle} ({low} to {high})", missing
        else:
            rows[variable, ""] = "", missing
            rows |= {
                row.Index: (_count(row.n_patients, row.share), "") for row in levels.itertuples()
            }
    return under_headings(rows, "Variable", ["Patients, or median (quartiles)", "Missing"])


def labelled_ratios(ratios: pd.DataFrame) -> pd.DataFrame:
    """Return hazard ratios under headings such as ``stage, vs I``, as a forest plot takes them."""
    names = [
        (f"{variable}, {unit}", level) if level else (variable, unit)
        for (variable, level), unit in ratios.unit.items()
    ]
    return ratios.drop(columns="unit").set_axis(pd.MultiIndex.from_tuples(names, names=[None] * 2))


def ratios_table(ratios: pd.DataFrame) -> pd.DataFrame:
    """Return hazard ratios as text."""
    rows = {
        name: (
            estimate_text(numbers, ".2f", "no estimate"),
            p_text(pvalue) if pd.notna(pvalue) else "",
        )
        for name, *numbers, pvalue in labelled_ratios(ratios).itertuples()
    }
    return under_headings(rows, "Variable", ["Hazard ratio", "p"])


def ratios_caption(ratios: pd.DataFrame, left_out: list[str], within_strata: bool) -> str:
    """Say what the ratios are adjusted for, and why any is absent."""
    variables, levels = (ratios.index.get_level_values(k) for k in (0, 1))
    has_columns, rows = (variables != SCORE).any(), levels[variables == SCORE]
    return sentences(
        has_columns
        and f"The variables are adjusted for one another{', within strata' * within_strata}"
        + ", and for the score" * ("adjusted" in rows)
        + ".",
        not has_columns and not left_out and "There are no clinical variables to adjust for.",
        "beyond clinical" in rows
        and "Beyond clinical is the part of the score that they do not explain, in the same model.",
        "beyond clinical" in rows
        and ratios.hazard_ratio.iloc[1] < 1
        and "A ratio below 1 is what cross-validation often gives a score with no information.",
        "omics part" in rows
        and "As the score has clinical terms of its own, their ratios show only what it misses. "
        "Its omics part is what the assays add to it, adjusted for the rest of it as well.",
        SCORE in variables and "SD is the standard deviation in these patients.",
        left_out and f"There are too few events to adjust for {listing(left_out, 8)}.",
        ratios.hazard_ratio.isna().any()
        and "A term has no estimate if it has too few events, or if the others determine it.",
    )


def under_headings(
    rows: Mapping[tuple[str, str], tuple[str, ...]], name: str, columns: list[str]
) -> pd.DataFrame:
    """Return rows of text, with a blank row for each heading ahead of its levels."""
    table: dict[tuple[str, str], tuple[str, ...]] = {}
    for (heading, level), cells in rows.items():
        table.setdefault((heading, ""), ("",) * len(columns))
        table[heading, level] = cells
    index = pd.MultiIndex.from_tuples(list(table), names=[name, None])
    return pd.DataFrame(list(table.values()), index, columns)


def _count(count: float, share: float) -> str:
    return f"{count:,.0f} ({f'{share:.0%}' if share >= 0.01 else '<1%'})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
