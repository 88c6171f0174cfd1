"""A comparison as tables of text, for a terminal or a notebook."""

import html

import pandas as pd

from sksurvomics.core.messages import printable
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import SINGLE_SPLIT, Comparison
from sksurvomics.plotting import level_text, p_equals, p_text
from sksurvomics.report._cohorts import cohort_table
from sksurvomics.report._verdict import information, prediction
from sksurvomics.report._wording import cause_text, interval_text, sentences, wrapped

_OTHER_SCORES = {
    "train_c_index": ("training C", "{:.3f}"),
    "uno_c_index": ("Uno's C", "{:.3f}"),
    "integrated_brier": ("int. Brier", "{:.3f}"),
    "fit_time": ("fit (s)", "{:.2f}"),
}


def as_text(result: Comparison) -> str:
    """Return the tables and the verdict, for a terminal."""
    tables = [t.rename(index=printable).to_string() for t in _readable_tables(result)]
    text = map(wrapped, _paragraphs(result))
    return "\n\n".join([printable(f"{result.endpoint}: {facts(result)}"), *tables, *text])


def as_html(result: Comparison) -> str:
    """Return the verdict and the tables, for a notebook."""
    with pd.option_context("display.max_colwidth", None):
        tables = [table.to_html(border=0) for table in _readable_tables(result)]
    text = [f"<p>{html.escape(paragraph)}</p>" for paragraph in _paragraphs(result)]
    # The classes stop Jupyter's MathJax from typesetting a name with dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{html.escape(f'{result.endpoint}: {facts(result)}')}</strong></p>"
        f"{''.join([*text, *tables])}</div>"
    )


def facts(result: Comparison) -> str:
    """Say whom the models were compared on, and how."""
    cohort, design = result.cohort, result.design
    text = f"{cohort['n_patients']:,} patients"
    if cohort["n_rows"] > cohort["n_patients"]:
        text += f" in {cohort['n_rows']:,} rows"
    text += f", {cohort['n_events']:,} events"
    if result.cause is not None:
        text += f" of {cause_text(result.cause, design['cause_name'])}"
    text += ", delayed entry" * ("entry" in result.predictions)
    text += ", weighted" * ("weight" in result.predictions)
    if not result.by_cohort.empty:
        return f"{text}, {design['n_folds']} cohorts each held out in turn"
    text += ", one test set" if design["kind"] == SINGLE_SPLIT else f", {design['n_folds']} folds"
    return text + f", scored within {cohort['n_strata']} strata" * bool(cohort["n_strata"])


def at_horizons(result: Comparison) -> pd.DataFrame:
    """Return the scores that could be had at each horizon, with labels for people."""
    table = result.horizon_scores
    table = table.iloc[table.horizon.argsort(kind="stable")]
    times = [describe_time(time, result.time_unit) for time in table.horizon]
    table = table.set_index([pd.Index(times), "model"]).drop(columns=["horizon", "time_unit"])
    table = table.rename(columns={"auc": "AUC", "brier": "Brier"})
    return _without_blanks(table.rename(columns=lambda name: name.replace("_", " ")))


def _paragraphs(result: Comparison) -> list[str]:
    return [sentences(*finding(result)) for finding in (information, prediction)]


def _readable_tables(result: Comparison) -> list[pd.DataFrame]:
    summary = result.summary
    c_index = [
        f"{row.c_index:.3f} ({interval_text(row, 'ci')})" if row.status == "ok" else row.status
        for _, row in summary.iterrows()
    ]
    scores = pd.DataFrame({f"C ({level_text(result)} CI)": c_index}, summary.index)
    for column, (label, style) in _OTHER_SCORES.items():
        scores[label] = summary[column].map(style.format, na_action="ignore")
    gains = pd.DataFrame(index=summary.index)
    for baseline in result.baselines:
        delta, p = f"delta_vs_{baseline}", f"p_vs_{baseline}"
        cells = {}
        for name, row in summary.dropna(subset=p).drop(CLINICAL, errors="ignore").iterrows():
            interval = interval_text(row, delta, "+z.3f")
            cells[name] = f"{row[delta]:+z.3f} ({interval}) {p_equals(row[p])}"
        gains[f"C vs {baseline}"] = pd.Series(cells, dtype=object)
    horizons = at_horizons(result).map("{:.3f}".format, na_action="ignore")
    tests = result.added_value[["pvalue", "pvalue_adjusted"]].map(p_text, na_action="ignore")
    tests.columns = ["information in the omics: p", "FDR"]
    cohorts = cohort_table(result)
    tables = map(_without_blanks, (scores, horizons, gains, cohorts, tests))
    return [t.fillna("").rename_axis([None] * t.index.nlevels) for t in tables if not t.empty]


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    return table.dropna(how="all").dropna(how="all", axis=1)
