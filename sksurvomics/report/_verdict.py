"""A comparison in words, and its summary as a table for people."""

import html
import shutil
import textwrap
from typing import TYPE_CHECKING, Any

import pandas as pd

from sksurvomics.core.messages import printable
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import AVAILABILITY, SINGLE_SPLIT
from sksurvomics.model_selection import ALPHA, RepeatedSurvivalKFold

if TYPE_CHECKING:
    from sksurvomics.evaluation import Comparison

_BASELINE_NAMES = {
    CLINICAL: "the clinical baseline",
    AVAILABILITY: "the availability baseline, which knows which assays were run but no omics value",
}
_BASELINE_METHODS = {
    CLINICAL: "a model of the clinical variables",
    AVAILABILITY: "a model of which assays were run, with any clinical variables",
}
_ERROR_WIDTH = 100  # the whole error is in the summary
_OTHER_SCORES = {
    "train_c_index": ("training C", "{:.3f}"),
    "uno_c_index": ("Uno's C", "{:.3f}"),
    "integrated_brier": ("int. Brier", "{:.3f}"),
    "fit_time": ("fit (s)", "{:.2f}"),
}


def as_text(result: "Comparison") -> str:
    """Return the tables and the verdict, for a terminal."""
    tables = [t.rename(index=printable).to_string() for t in readable_tables(result)]
    width = min(shutil.get_terminal_size().columns, 100)
    answer = textwrap.fill(printable(verdict(result)), width, break_on_hyphens=False)
    return "\n\n".join([printable(headline(result)), *tables, answer])


def as_html(result: "Comparison") -> str:
    """Return the verdict and the tables, for a notebook."""
    with pd.option_context("display.max_colwidth", None):
        tables = [table.to_html(border=0) for table in readable_tables(result)]
    # The classes stop Jupyter's MathJax from typesetting a name with dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{html.escape(headline(result))}</strong></p>"
        f"<p>{html.escape(verdict(result))}</p>{''.join(tables)}</div>"
    )


def headline(result: "Comparison") -> str:
    """Say what was compared, and how."""
    cohort, design = result.cohort, result.design
    strata = f", scored within {cohort['n_strata']} strata" if cohort["n_strata"] else ""
    folds = "one split" if design["kind"] == SINGLE_SPLIT else f"{design['n_folds']} folds"
    return (
        f"{result.endpoint}: {cohort['n_patients']:,} patients, {cohort['n_events']:,} events, "
        f"{folds}{strata}"
    )


def verdict(result: "Comparison") -> str:
    """Say which model leads, and whether its gain over the baselines is established."""
    summary, leader = result.summary, result.leader
    sentences = _about_leader(result, leader) if leader is not None else _without_leader(result)
    if AVAILABILITY in result.baselines:
        row = summary.loc[AVAILABILITY]
        if row.delta_vs_clinical > 0 and row.p_vs_clinical < ALPHA:
            sentences.append(
                f"Knowing which assays were run itself adds {row.delta_vs_clinical:.3f} to the "
                "clinical C, which is not biology."
            )
    for name, row in summary[summary.status != "ok"].iterrows():
        if row.status == "failed":
            count = (result.failures.model == name).sum()
            sentence = row.error.splitlines()[0].partition(". ")[0].rstrip(".")
            error = printable(textwrap.shorten(sentence, _ERROR_WIDTH, placeholder=" …"))
            what = f"failed in {count} of {result.design['n_folds']} folds ({error})"
        else:
            what = f"has only {row.n_folds} of {result.design['n_folds']} folds so far"
        sentences.append(f"'{name}' {what}, and has no score.")
    return " ".join(sentences)


def methods(result: "Comparison") -> str:
    """Describe the design and the statistics, as a paper would."""
    cohort, design = result.cohort, result.design
    level = _level(result)
    if design["kind"] == SINGLE_SPLIT:
        sizes = result.scores[["n_train", "n_test"]].max()
        split = f"one split into {sizes.n_train:,.0f} to train and {sizes.n_test:,.0f} to test"
        inference = (
            f"Intervals ({level}) are percentiles of {design['n_resamples']:,} bootstrap resamples "
            f"of the test {design['resampled']}, shared by all models. Models were compared by "
            f"two-sided paired permutation tests on ranks ({design['n_resamples']:,} draws)."
        )
    else:
        split = _cross_validation(design)
        inference = (
            f"Scores were computed in each fold and averaged. Intervals ({level}) and two-sided "
            "paired t-tests use the variance correction of Nadeau and Bengio (2003)."
        )
    references = " and ".join(_BASELINE_METHODS[name] for name in result.baselines)
    count = _n_candidates(result)
    sentences = [
        f"We compared {len(result.summary)} models of the endpoint '{result.endpoint}' in "
        f"{cohort['n_patients']:,} patients ({cohort['n_events']:,} events), using {split}.",
        _splitting(result),
        design["n_groups"] and f"Each of {design['n_groups']:,} groups was kept on one side.",
        design["n_skipped_folds"]
        and f"{design['n_skipped_folds']} more fold(s) had no comparable pair and were left out.",
        "All steps of a model, tuning included, were fitted on training patients only.",
        "The primary measure was Harrell's C"
        + (f", within {cohort['n_strata']} strata" if cohort["n_strata"] else "")
        + f"; Uno's C and the integrated Brier score run to time {design['tau']:g}, with "
        "censoring weights from the held-out patients.",
        inference,
        references and f"Each model was tested against {references}.",
        references
        and count > 1
        and f"These tests were Holm-adjusted for the {count} models tried.",
        references and f"A gain counts as established if p < {ALPHA} against every baseline.",
        "Pairwise tests were adjusted by Benjamini and Hochberg's method.",
        f"The seed was {design['random_state']}. Software: "
        + ", ".join(f"{package} {version}" for package, version in result.versions.items())
        + ".",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def readable_tables(result: "Comparison") -> list[pd.DataFrame]:
    """Return the scores, and any differences from the baselines, as tables of text."""
    summary, level = result.summary, _level(result)
    c_index = [
        f"{row.c_index:.3f} {_range(row, 'ci', '.3f')}" if row.status == "ok" else row.status
        for _, row in summary.iterrows()
    ]
    scores = pd.DataFrame({f"C ({level} CI)": c_index}, summary.index)
    for column, (label, style) in _OTHER_SCORES.items():
        scores[label] = summary[column].map(style.format, na_action="ignore")
    gains = pd.DataFrame(index=summary.index)
    for baseline in result.baselines:
        delta, p = f"delta_vs_{baseline}", f"p_vs_{baseline}"
        gains[f"C vs {baseline}"] = pd.Series(
            {
                name: f"{row[delta]:+.3f} {_range(row, delta, '+.3f')} {_p(row[p])}"
                for name, row in summary.dropna(subset=p).iterrows()
                if name != CLINICAL
            },
            dtype=object,
        )
    tables = (table.dropna(how="all").dropna(how="all", axis=1) for table in (scores, gains))
    return [table.fillna("").rename_axis(None) for table in tables if not table.empty]


def _cross_validation(design: dict[str, Any]) -> str:
    n_folds, n_repeats = design["n_folds"] + design["n_skipped_folds"], design["n_repeats"]
    if n_folds == n_repeats or n_folds % n_repeats:
        return f"{n_folds} splits into training and test patients"
    repeats = f"{n_repeats} repeats of " if n_repeats > 1 else ""
    return f"{repeats}{n_folds // n_repeats}-fold cross-validation"


def _splitting(result: "Comparison") -> str:
    """Put the splitter's stored repr into words."""
    name, is_call, arguments = result.design["splitter"].partition("(")
    how = f"made by {name}" if is_call else "given in advance"
    if name == RepeatedSurvivalKFold.__name__:
        how = "drawn at random and balanced on events"
        how += " and strata" * bool(result.cohort["n_strata"])
    splits = "split, which was" if result.design["kind"] == SINGLE_SPLIT else "folds, which were"
    complete = " Only patients with every view were held out." * ("complete_only=True" in arguments)
    return f"All models shared the same {splits} {how}.{complete}"


def _about_leader(result: "Comparison", leader: str) -> list[str]:
    summary, level = result.summary, _level(result)
    row, best = summary.loc[leader], summary.index[0]
    behind = row.c_index < summary.c_index.max()
    place = f"is the best of the models tried, behind the baseline '{best}'" if behind else "leads"
    sentences = [f"'{leader}' {place}, with C = {row.c_index:.3f} ({level} CI {_span(row, 'ci')})."]
    if not result.baselines:
        chance = " Its interval includes chance." if row.ci_lower <= 0.5 <= row.ci_upper else ""
        sentences.append(f"There is no clinical view, so no baseline to test it against.{chance}")
    for baseline in result.baselines:
        delta, p = f"delta_vs_{baseline}", row[f"p_vs_{baseline}"]
        if pd.isna(p):
            sentences.append(f"It could not be tested against the {baseline} baseline.")
        else:
            sentences.append(
                f"Against {_BASELINE_NAMES[baseline]}, it differs by {row[delta]:+.3f} "
                f"({_span(row, delta, '+.3f')}; {_p(p, ' ')})."
            )
    if result.baselines:
        count = _n_candidates(result)
        adjusted = f", after adjusting for the {count} models tried" if count > 1 else ""
        others = [f"'{name}'" for name in summary.index[summary.gain_established]]
        if row.gain_established:
            sentences.append(f"Its gain is established{adjusted}.")
        elif others:
            sentences.append(
                f"Its gain is not established{adjusted}; that of {', '.join(others)} is."
            )
        else:
            sentences.append(f"A gain is not established{adjusted}.")
        if row.delta_vs_clinical < 0 and row.p_vs_clinical < ALPHA:
            sentences.append("The clinical baseline is significantly better.")
    rivals = [
        name for name in summary.index[summary.status == "ok"] if name not in result.baselines
    ]
    if len(rivals) > 1:
        pairs = result.pairwise
        test = pairs[pairs.method_a.isin(rivals[:2]) & pairs.method_b.isin(rivals[:2])].iloc[0]
        relation = "is ahead of" if test.significant_at_0_05 else "cannot be told apart from"
        sentences.append(
            f"It {relation} the next model, '{rivals[1]}' ({_p(test.bh_fdr_p_value, ' ')})."
        )
    return sentences


def _without_leader(result: "Comparison") -> list[str]:
    finished = result.summary[result.summary.status == "ok"]
    if finished.empty:
        return ["No model finished."]
    return ["Only baselines have scores."] + [
        f"'{name}' has C = {row.c_index:.3f} ({_level(result)} CI {_span(row, 'ci')})."
        for name, row in finished.iterrows()
    ]


def _n_candidates(result: "Comparison") -> int:
    return len(result.summary) - len(result.baselines)


def _level(result: "Comparison") -> str:
    return f"{100 * result.design['confidence_level']:g}%"


def _span(row: Any, stem: str, style: str = ".3f") -> str:
    return f"{row[f'{stem}_lower']:{style}} to {row[f'{stem}_upper']:{style}}"


def _range(row: Any, stem: str, style: str) -> str:
    return f"({row[f'{stem}_lower']:{style}}, {row[f'{stem}_upper']:{style}})"


def _p(value: float, gap: str = "") -> str:
    return f"p{gap}<{gap}0.001" if value < 0.001 else f"p{gap}={gap}{value:.3f}"
