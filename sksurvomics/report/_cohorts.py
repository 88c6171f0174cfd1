"""A comparison that left out one cohort at a time, in words, a table and a forest plot."""

from typing import Any

import pandas as pd

from sksurvomics import plotting
from sksurvomics.core.messages import listing
from sksurvomics.evaluation import GAIN, Comparison
from sksurvomics.metrics import PooledEstimate
from sksurvomics.model_selection import ALPHA
from sksurvomics.report._html import render
from sksurvomics.report._wording import FEW_COHORTS, interval_text, sentences


def across_cohorts(result: Comparison, model: str | None) -> str | None:
    """Say how a model's gain, or else its C, differs between the cohorts."""
    if result.by_cohort.empty or model is None:
        return None
    score, pooled = _featured(result, model)
    what, style = ("gain", "+z.3f") if score == GAIN else ("C", ".3f")
    rows = result.by_cohort
    values = rows[score][(rows.model == model) & rows.is_pooled]
    unscored = rows[rows.c_index.isna()].groupby("model", sort=False).cohort
    differ = "clearly differ" if pooled.heterogeneity_pvalue < ALPHA else "are not shown to differ"
    return sentences(
        pooled.n_cohorts > 1
        and f"Over {pooled.n_cohorts} cohorts, each held out in turn, the {what} of '{model}' runs "
        f"from {values.min():{style}} to {values.max():{style}}.",
        pd.notna(pooled.i_squared)
        and f"The cohorts {differ} (I² = {pooled.i_squared:.0%}; "
        f"{plotting.p_equals(pooled.heterogeneity_pvalue)}).",
        pooled.n_cohorts >= FEW_COHORTS
        and pd.notna(pooled.prediction_lower)
        and f"In a new cohort, expect a {what} of {pooled.prediction_lower:{style}} to "
        f"{pooled.prediction_upper:{style}}.",
        pooled.n_cohorts < FEW_COHORTS
        and "So few cohorts say little about how cohorts differ, and the pooled interval is wide: "
        "read each cohort's own.",
        *(
            f"'{name}' has no score in {listing(cohorts, 20)}, where none of the features that it "
            "was trained on is measured."
            for name, cohorts in unscored
        ),
        not rows.is_pooled.all() and "The pooled scores of every model leave those out.",
    )


def cohort_table(result: Comparison) -> pd.DataFrame:
    """Return each cohort's size, each model's C there, and the leader's gain, as text."""
    if result.by_cohort.empty:
        return pd.DataFrame()
    rows = dict(list(result.by_cohort.set_index("cohort").groupby("model", sort=False)))
    table = next(iter(rows.values()))[["n_patients", "n_events"]].map("{:,}".format)
    table.columns = ["patients", "events"]
    for name in result.summary.index.intersection(list(rows), sort=False):
        table[f"C of {name}"] = rows[name].c_index.map("{:.3f}".format, na_action="ignore")
    if result.leader is not None and GAIN in result.by_cohort:
        table[f"gain of {result.leader}"] = pd.Series(
            {
                cohort: f"{row[GAIN]:+z.3f} ({interval_text(row, GAIN, '+z.3f')})"
                for cohort, row in rows[result.leader].dropna(subset=f"{GAIN}_lower").iterrows()
            },
            dtype=object,
        )
    return table


def cohort_section(result: Comparison, model: str | None) -> dict[str, Any] | None:
    """Return what the page shows of the cohorts."""
    if result.by_cohort.empty or model is None:
        return None
    score, pooled = _featured(result, model)
    rows = result.by_cohort[result.by_cohort.model == model].set_index("cohort")
    options: dict[str, Any] = {}
    if score == GAIN:
        rows = rows.assign(ci_lower=rows[f"{GAIN}_lower"], ci_upper=rows[f"{GAIN}_upper"])
        options = {"reference": 0, "label": "Gain in C over clinical"}
    rows = rows[rows.is_pooled].dropna(subset=score)
    return {
        "table": cohort_table(result).fillna("–"),
        "forest": len(rows) and render(plotting.plot_forest, rows, score, pooled=pooled, **options),
    }


def _featured(result: Comparison, model: str) -> tuple[str, PooledEstimate]:
    """Return a model's pooled gain if it has one, or else its pooled C."""
    rows = result.pooled[result.pooled.model == model]
    row = rows[(rows.n_cohorts > 0) | (rows.score != GAIN)].iloc[-1]
    return row.score, PooledEstimate._make(row[list(PooledEstimate._fields)])
