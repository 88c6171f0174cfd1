"""The findings and the page of a representation's factors."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
from sklearn.preprocessing import FunctionTransformer

from sksurvomics import plotting
from sksurvomics.core.views import split_name
from sksurvomics.evaluation import ASSAYS, Factors
from sksurvomics.model_selection import ALPHA
from sksurvomics.report import _sections as shared
from sksurvomics.report._page import Figure, Page, Section, Table, row
from sksurvomics.report._wording import Finding, caution, cell, count_text, joined, sentences

_TABLES = ("variance", "loadings", "gene_sets", "associations", "survival", "agreement", "batches")
_MOST_FACTORS, _MOST_COLUMNS, _MOST_NAMED = 10, 20, 6
_OVERVIEW = (
    "Factors count from 0, as in latent__0. Each has three views' strongest features, which rise "
    "(↑) or fall (↓) with it. A percentage is the share of the factor that a column explains. "
    "Agreement is the correlation between views in held-out patients. A hazard ratio is per "
    "standard deviation and adjusted for any clinical columns; p allows for the number of factors."
)


def factors_page(result: Factors, *, title: str | None = None, notes: Sequence[str] = ()) -> Page:
    """Return the sections that describe the factors. Those that explain most are drawn."""
    ranked = result.variance.sum(axis=1).sort_values(ascending=False, kind="stable").index
    shown = result.variance.index.intersection(ranked[:_MOST_FACTORS], sort=False)
    rest = result.variance.index.drop(shown)
    leading = Table("Factor", dict(_overview(result, f) for f in shown), _OVERVIEW, "whole")
    others = Table("Factor", dict(_overview(result, f) for f in rest), title="Smaller factors")
    details = [_details(result, factor, factor == ranked[0]) for factor in result.variance.index]
    sections = [
        Section("What is each factor?", [leading, others], "Factors"),
        Section("Where do the patients lie?", [row(*_maps(result, ranked[:2]))], "Map"),
        Section("What do the factors go with?", [row(*_links(result, shown))], "Associations"),
        Section("Each factor's features", details, "Features"),
        Section("Notes", [shared.note_list(notes, printed=True)], "Notes"),
    ]
    sections[0].data = {name: getattr(result, name) for name in (*_TABLES, "scores")}
    plot = partial(plotting.plot_factor_shares, result.variance.loc[shown])
    caption = "In percent, by each factor on its own, among the patients who have the view."
    figure = Figure("variance", plot, "The variance explained in each view", caption)
    facts = f"{count_text(len(ranked), 'factor')} of {type(result.model[-1]).__name__}, "
    facts += count_text(len(result.scores), "patient")
    endpoint = (result.outcome.endpoint or "survival") if result.outcome else "Factors"
    return Page(title, endpoint, facts, list(_findings(result, ranked[0])), sections, figure=figure)


def _findings(result: Factors, largest: str) -> Iterator[Finding]:
    held_out, count = result.agreement, count_text(len(result.variance), "factor")
    feature = _features(result, largest, ("rises with", "falls with"))[0]
    follows = f"The largest, factor {_number(largest)}, {feature}."
    if held_out.empty:
        yield Finding("agreement_unknown", follows)
        yield caution(
            "not_held_out",
            "It is not known whether the factors hold in other patients. That takes about 90 who "
            "share two views, and a model that can be fitted again.",
        )
    else:
        own, linear = held_out.model.mean(), held_out.cca.mean()
        evidence = sentences(
            f"In held-out patients, a factor's correlation between two views averages {own:z.2f}.",
            own != linear and f"For the closed form, MultiViewCCA, it is {linear:z.2f}.",
            "A factor counts as shared if that is above chance.",
        )
        if n_shared := len(_significant(held_out)):
            yield Finding("shared", f"The views share {n_shared} of {count}. {follows}", evidence)
        else:
            yield Finding("none_shared", "The views are not shown to share any factor.", evidence)
    for group in result.flags.columns[result.flags.any()]:
        flagged = result.flags.index[result.flags[group]]
        what = "which assays were run" if group == ASSAYS else f"the patients' {group}"
        yield caution(
            "tells_assays" if group == ASSAYS else "tells_cohort",
            f"Flagged for telling little more than {what}: {_factors(flagged)}. That may be a "
            "batch effect, or a true difference that these data cannot tell from one.",
        )
    if result.outcome is not None:
        yield _survival(result, result.outcome)
    elif result.is_supervised:
        yield caution(
            "survival_withheld",
            "This model learned from outcomes, so its factors follow survival in its own patients "
            "whether or not they do in others. Survival is not tested. Pass the outcomes with an "
            "unfitted model, or with other patients and new_patients=True.",
        )


def _survival(result: Factors, outcome: Any) -> Finding:
    used, left_out = (result.survival.attrs[name] for name in ("adjusted_for", "left_out"))
    found = _significant(result.survival).index
    found = found[~result.flags.any(axis=1)[found]]
    events = count_text(outcome.n_patients(outcome.of_interest.event), "event")
    stated = "you stated that it " if result.new_patients else ""
    evidence = sentences(
        f"Survival was tested in {count_text(outcome.n_patients(), 'patient')} with {events},",
        outcome.cause is not None and f"for the hazard of cause {outcome.cause_of_interest},",
        outcome.strata.any() and "within strata,",
        (outcome.weight != 1).any() and "with sampling weights,",
        f"at a false discovery rate of {ALPHA:.0%} over the factors.",
        result.is_supervised and f"The model learns from outcomes, and {stated}did not see these.",
        f"It is adjusted for {joined(used) or 'no clinical column'}.",
        left_out and f"There are too few events to adjust for {joined(left_out)}.",
        result.flags.any(axis=None) and "A flagged factor is not counted.",
    )
    beyond = " beyond the clinical columns" if used else ""
    if found.empty:
        return Finding(
            "no_survival_link", f"No factor is shown to go with survival{beyond}.", evidence
        )
    return Finding("survival_link", f"Survival goes with {_factors(found)}{beyond}.", evidence)


def _overview(result: Factors, factor: str) -> tuple[str, dict[str, str]]:
    (strongest, *others), cells = _features(result, factor), {}
    if flagged := [group for group in result.flags if result.flags[group][factor]]:
        cells["Goes most with"] = f"{joined(flagged)} (flagged)"
    elif len(links := _significant(result.associations, factor)):
        cells["Goes most with"] = f"{links.explained.idxmax()}\n({links.explained.max():.0%})"
    elif len(result.associations):
        cells["Goes most with"] = "–"
    if len(result.agreement):
        own = result.agreement.loc[factor]
        cells["Agreement"] = f"{own.model:z.2f}"
        if not result.agreement.model.equals(result.agreement.cca):
            cells["Agreement"] += f"\n(closed form {own.cca:z.2f})"
    if len(result.survival):
        own = result.survival.loc[factor]
        cells["Hazard ratio"] = cell(own[shared.RATIO], ".2f")
        cells["p"] = plotting.p_text(own.pvalue_adjusted) if pd.notna(own.pvalue) else "–"
    return f"{_number(factor)}: {strongest}\n{', '.join(others)}", cells


def _details(result: Factors, factor: str, is_open: bool) -> Section:
    features = {}
    for view, own in _strongest(result, factor, _MOST_NAMED).items():
        named = (f"{split_name(name)[1]} ({r:+.2f})" for name, r in own.items())
        features[view] = {"Strongest features, with their correlations": ", ".join(named)}
    sets = {
        f"{test.Index[1]} ({test.Index[0]})": {
            "Features": f"{test.n_features:,}",
            "With the factor, it": "rises" if test.statistic > 0 else "falls",
            "Adjusted p": plotting.p_text(test.pvalue_adjusted),
        }
        for test in _significant(result.gene_sets, factor)[:_MOST_NAMED].itertuples()
    }
    columns = {
        test.Index: {
            "Share of the factor explained": f"{test.explained:.0%}",
            "The factor is highest at": test.highest,
            "Adjusted p": plotting.p_text(test.pvalue_adjusted),
        }
        for test in _significant(result.associations, factor)[:_MOST_NAMED].itertuples()
    }
    none = len(result.gene_sets) and not sets and "No gene set stands out."
    tables = Table("View", features), Table("Gene set", sets)
    title = f"Factor {_number(factor)}: {', '.join(_features(result, factor))}"
    return Section(title, [*tables, none, Table("Clinical column", columns)], is_open=is_open)


def _maps(result: Factors, pair: pd.Index) -> Iterator[Figure]:
    """Draw the patients by two factors, coloured by each one's strongest feature and column."""

    def plot(column: str, ax: Any) -> None:
        view, name = split_name(column)
        by = result.columns[column].rename(f"{name} ({view})" if column in features else column)
        drawn = plotting.plot_latent_space(
            result.scores[pair], by=by, reducer=FunctionTransformer(), ax=ax
        )
        drawn.ax_.set(xlabel=f"Factor {_number(pair[0])}", ylabel=f"Factor {_number(pair[1])}")

    features = result.loadings[pair].abs().idxmax().tolist()
    links = [_significant(result.associations, factor) for factor in pair]
    wanted = [*features, *(own.explained.idxmax() for own in links if len(own))]
    colors = [name for name in dict.fromkeys(wanted) if name in result.columns]
    for number, name in enumerate(colors if len(pair) == 2 else (), 1):
        caption = "Each point is a patient, placed by the two factors that explain most."
        yield Figure(f"map_{number}", partial(plot, name), f"By {split_name(name)[1]}", caption)


def _links(result: Factors, shown: pd.Index) -> Iterator[Figure]:
    shares = result.batches
    if len(result.associations):
        clinical = result.associations.explained.unstack()
        clinical = clinical[clinical.max().nlargest(_MOST_COLUMNS).index]
        shares = clinical.drop(columns=shares.columns, errors="ignore").join(shares)
    if not shares.empty:
        plot = partial(plotting.plot_factor_shares, shares.loc[shown])
        caption = "The percentage of each factor's variance that each explains on its own."
        yield Figure(
            "associations", plot, "Clinical columns, and how patients were assayed", caption
        )
    ratios = result.survival.reindex(shown).rename(index=lambda f: f"Factor {_number(f)}")
    if len(result.survival) and ratios.hazard_ratio.notna().any():
        alone = ratios.filter(like="univariable_").iloc[:, :3].set_axis(shared.RATIO, axis=1)
        tables = {"Univariable": alone.dropna(), "Adjusted": ratios[shared.RATIO].dropna()}
        plot = partial(
            plotting.plot_forest, tables if ratios.attrs["adjusted_for"] else alone.dropna()
        )
        caption = (
            "Per standard deviation. The 95% intervals do not allow for the number of factors."
        )
        yield Figure("survival", plot, "Hazard ratios", caption)


def _strongest(result: Factors, factor: str, count: int) -> dict[str, pd.Series]:
    """Return each view's largest loadings, starting with the view that has the largest."""
    ordered = result.loadings[factor].dropna().sort_values(key=abs, ascending=False)
    by_view = ordered.groupby(lambda name: split_name(name)[0], sort=False)
    return {view: own[:count] for view, own in by_view}


def _features(result: Factors, factor: str, ways: Sequence[str] = ("↑", "↓")) -> list[str]:
    return [
        f"{ways[0] if own.iloc[0] > 0 else ways[1]} {split_name(own.index[0])[1]} ({view})"
        for view, own in list(_strongest(result, factor, 1).items())[:3]
    ]


def _significant(table: pd.DataFrame, factor: str | None = None) -> pd.DataFrame:
    """Return the rows that pass the false discovery rate; for one factor, the strongest first."""
    if table.empty:
        return table
    table = table if factor is None else table.xs(factor).sort_values("pvalue", kind="stable")
    return table[table.pvalue_adjusted < ALPHA]


def _factors(names: pd.Index) -> str:
    return f"{'factor' if len(names) == 1 else 'factors'} {joined(map(_number, names))}"


def _number(factor: str) -> str:
    return split_name(factor)[1]
