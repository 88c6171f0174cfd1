"""The page and the findings of a comparison: information in the omics, and the gain from it."""

import json
import os
import textwrap
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.decomposition import PCA

from sksurvomics import plotting
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.gene_sets import GeneSets
from sksurvomics.core.messages import listing, printable
from sksurvomics.core.output import safe_name
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.core.walker import walk
from sksurvomics.evaluation import AVAILABILITY, POWER, SINGLE_SPLIT, Comparison, beats_baselines
from sksurvomics.inspection import Attributions
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting import p_equals, p_text
from sksurvomics.report import _sections as shared
from sksurvomics.report._methods import comparison_methods
from sksurvomics.report._page import Figure, Page, Section, Table, Text, row
from sksurvomics.report._reference import reference_findings, reference_section
from sksurvomics.report._wording import (
    GAIN_STYLE,
    Finding,
    about_outcome,
    about_scores,
    across_cohorts,
    cause_text,
    cell,
    estimate_text,
    events_text,
    joined,
    level_text,
    pooled_gain_caption,
    sentences,
)

_PAIRWISE = range(6, 18)  # the table is enough for fewer models, and more names do not fit
_TOP_FEATURES = 40  # over all views, in their one figure
_MAX_PATH_VIEWS = 6  # the paths between more are a tangle at this size
_ATTRIBUTIONS = {
    "exact": "computed exactly",
    "integrated_gradients": "computed by integrated gradients (Sundararajan et al., 2017)",
    "shap": "sampled SHAP values (Lundberg and Lee, 2017)",
}
_BASELINE_NAMES = {
    CLINICAL: "the clinical baseline",
    AVAILABILITY: "the availability baseline, which knows which assays were run but no omics value",
}
_ERROR_WIDTH = 100  # the whole error is in the summary


def write_report(comparison: Comparison, path: str | os.PathLike[str], **options: Any) -> Path:
    """Write one page that opens offline: the answer, tables and figures, then the methods.

    The same arguments give the same bytes. The page names no patient.

    Parameters
    ----------
    comparison : Comparison
        The result of :func:`~sksurvomics.compare`, finished or not.
    path : path
        The file to write.
    title : str, optional
        The cohort's name.
    time_unit : str, optional
        The outcome's unit, if neither the comparison nor ``cohort`` knows it. ``"days"`` are
        shown as years, if there are two or more.
    cohort : Cohort, optional
        Adds an OncoPrint, if it has a view of mutation or copy-number calls.
    attributions : Attributions, optional
        From :func:`~sksurvomics.explain`; adds each view's top features.
    importance : DataFrame, optional
        From :func:`~sksurvomics.view_importance`; adds which assays matter.
    model : estimator, optional
        The explained model, fitted. Adds its path diagram if it has a representation and,
        with ``attributions``, a map of its latent space.
    explained : str, optional
        The name of the compared model that the last three describe; the leader by default.
    gene_sets : path or mapping, optional
        Adds ``attributions`` summed by these sets. Their tests come from ``compare(gene_sets=)``.
    notes : list of str, optional
        Lines of plain text, shown with the cohort.
    export : path, optional
        A folder that gets each figure as SVG and each table as CSV. Only the files of an earlier
        export are replaced.

    Returns
    -------
    Path
    """
    return comparison.to_html(path, **options)


def comparison_page(
    result: Comparison,
    *,
    title: str | None = None,
    time_unit: str | None = None,
    cohort: Cohort | None = None,
    attributions: Attributions | None = None,
    importance: pd.DataFrame | None = None,
    model: Any = None,
    explained: str | None = None,
    gene_sets: GeneSets | None = None,
    notes: Sequence[str] = (),
) -> Page:
    """Return the sections of a comparison; see :func:`write_report`."""
    if explained is not None and explained not in result.models:
        raise ValueError(f"explained={explained!r} is not among {listing(result.models, 20)}.")
    unit = result.time_unit or time_unit or (None if cohort is None else cohort.time_unit)
    sums, sets = None, {"gene_sets": result.gene_sets}
    if attributions is not None and gene_sets is not None:
        sums = attributions.by_set(gene_sets)
        sets["gene_set_effects"] = sums.abs().mean().rename_axis("set").to_frame("mean_abs")
    further = sentences(
        attributions is not None
        and f"Attributions for {len(attributions.values):,} patients were "
        f"{_ATTRIBUTIONS[attributions.method]}.",
        importance is not None
        and f"The importance of views: {importance.attrs.get('method', 'as given.')}",
    )
    featured = {"": result.assessments[result.leader]} if result.leader else {}
    of_sets = shared.gene_sets(result.gene_sets, sums)
    sections = [
        _cohorts(result),
        _scores(result),
        reference_section(result, result.leader, featured),
        _predictions(result, unit),
        _explanation(result, explained or result.featured, attributions, importance, model),
        Section("Which gene sets matter?", of_sets, "Gene sets", data=sets),
        _patients(result, cohort, notes, unit),
        shared.methods(comparison_methods(result, further), *_training_and_settings(result)),
    ]
    page = Page(title, result.endpoint, _facts(result), result.findings(), sections)
    if result.featured is not None:
        page.lead = _meaning(result, result.featured)
        caption = "Each model is scored on patients it was not trained on. Further right is better."
        plot = partial(plotting.plot_comparison, result)
        page.figure = Figure("comparison", plot, "The models, best first", caption)
    return page


def _facts(result: Comparison) -> str:
    """Say whom the models were compared on, and how."""
    cohort, n_folds = result.cohort, result.design["n_folds"]
    rows = f" in {cohort['n_rows']:,} rows" if cohort["n_rows"] > cohort["n_patients"] else ""
    facts = [f"{cohort['n_patients']:,} patients{rows}", events_text(result, cohort["n_events"])]
    if result.references:
        facts.append(f"{sum(held.outcome.n_patients() for held in result.record.parts):,} scored")
    design = ["one test set" if n_folds == 1 else f"{n_folds} folds"]
    if result.record.cohorts:
        design = [f"{n_folds} cohorts each held out in turn"]
    elif cohort["n_strata"]:
        design.append(f"scored within {cohort['n_strata']} strata")
    return ", ".join([*facts, *about_outcome(result), *design])


def _meaning(result: Comparison, model: str) -> str:
    """Put a model's C, and the clinical one, in everyday terms."""
    scores = result.summary.c_index
    pair = "two new patients" + (" of the same stratum" if result.cohort["n_strata"] else "")
    event = "event" if result.cause is None else "event of this cause"
    return sentences(
        f"Given {pair}, '{model}' picks the one whose {event} comes first {scores[model]:.1%} of "
        "the time.",
        model != CLINICAL
        and pd.notna(scores.get(CLINICAL))
        and f"Clinical data alone get {scores[CLINICAL]:.1%}.",
        "A coin toss gets 50%. This share is the C-index, or C.",
    )


def _cohorts(result: Comparison) -> Section:
    blocks: list[Any] = []
    if result.record.cohorts and (model := result.featured):
        columns = {f"C of {name}": (name, "c_index") for name in result.assessments}
        if result.leader:
            columns[f"Gain of {model}"] = model, shared.GAIN
        table = shared.cohort_table(result, columns, f"With {level_text(result)} intervals.")
        blocks = [
            "Each cohort is predicted by models that were trained on the others.",
            shared.forest(result, model, _featured_measure(result), f"'{model}' in each cohort"),
            table._replace(printed="first lines", title="Every model in each cohort"),
        ]
    data = {"by_cohort": result.by_cohort, "pooled": result.pooled}
    return Section("Does it hold in each cohort?", blocks, "Cohorts", data=data)


def _scores(result: Comparison) -> Section:
    baselines, design = result.baselines, result.design
    knows = "also knows" if CLINICAL in baselines else "knows only"
    flexible = (
        "A baseline is as flexible as the model 'auto', so that a curved effect of, say, age is "
        "not credited to the omics."
    )
    introduction = baselines and sentences(
        "A model is worth its assays only if it beats every baseline.",
        CLINICAL in baselines and "'clinical' uses the clinical variables alone.",
        AVAILABILITY in baselines
        and f"'availability' {knows} which assays each patient had, but none of their results; "
        "that alone can predict survival, and is not biology.",
        not design["own_baselines"] and design["methods"].get("baselines", flexible),
    )
    errors = result.summary.error.dropna()
    failures = shared.note_list([f"'{name}' failed: {errors[name][:500]}" for name in errors.index])
    blocks: list[Any] = [introduction, _gains_table(result), failures, *_measures(result)]
    blocks += [_information_table(result), _pairwise(result)]
    names = "summary", "estimates", "added_value", "horizon_scores", "pairwise"
    data = {name: getattr(result, name) for name in names}
    return Section("How well do the models predict?", blocks, "Scores", data=data)


def _gains_table(result: Comparison) -> Table:
    rows, marked = {}, []
    for name, own in result.summary.iterrows():
        label, scores = name, result.scores_of(name)
        if own.gain_established:
            marked.append(label := f"{name}\ngain established")
        elif name in result.baselines + result.references:
            label += "\nbaseline" if name in result.baselines else "\nreference"
        rows[label] = {"C": cell(scores["c_index", None]) if scores else own.status}
        for rival in result.baselines:
            if name != CLINICAL and pd.notna(own[f"p_vs_{rival}"]):
                gain = cell(scores[f"delta_vs_{rival}", None], GAIN_STYLE)
                rows[label][f"Gain over {rival}"] = f"{gain}\n{p_equals(own[f'p_vs_{rival}'])}"
    caption = sentences(
        f"Held-out C and any gains in C, with {level_text(result)} intervals.",
        result.baselines and "The models' p-values are adjusted for how many were tried (Holm).",
        marked and "Shaded rows have an established gain.",
        pooled_gain_caption(result, result.leader),
    )
    return Table("Model", rows, caption, "whole", marked)


def _measures(result: Comparison) -> list[Table]:
    """Return the measures that have no horizon, and those at each one."""
    overall: dict[str, dict[str, str]] = {}
    at_horizons: dict[float, dict] = {time: {} for time in result.horizons.values()}
    for name, found in result.assessments.items():
        scores, own = result.scores_of(name), result.summary.loc[name]
        of_fits = {"Training C": f"{own.train_c_index:.3f}", "Fit (s)": f"{own.fit_time:.2f}"}
        for label, text in (shared.measure_cells(scores, None) | of_fits).items():
            overall.setdefault(label, {})[name] = text
        for time, means in found.at_horizons[["predicted", "observed"]].iterrows():
            cells = shared.measure_cells(scores, time)
            cells |= {kind.capitalize(): f"{mean:.3f}" for kind, mean in means.dropna().items()}
            at_horizons[time][f"At {describe_time(time, result.time_unit)}", name] = cells
    rows = {key: cells for own in at_horizons.values() for key, cells in own.items() if cells}
    first = f"{shared.OVERALL_CAPTION} A training C far above the held-out C shows overfitting."
    printed: Any = "" if result.record.cohorts else "first lines"  # their own table is printed
    curves = result.record.sets[0].curve_name
    second = (
        f"{shared.horizon_caption(result)} Mean predicted {curves} should be near the observed."
    )
    return [
        Table("Measure", overall, first, printed, title="Every measure"),
        Table("Model", rows, second, "first lines", title="Scores at each horizon"),
    ]


def _information_table(result: Comparison) -> Table:
    rows = {}
    for view in result.added_value.rename(index={"all": "All omics"}).itertuples():
        cells = [f"{view.n_features:,}", "not tested", "–"]
        if pd.notna(view.pvalue):
            cells[1:] = p_text(view.pvalue), p_text(view.pvalue_adjusted)
        rows[view.Index] = dict(zip(["Features", "Information: p", "FDR"], cells, strict=True))
    caption = (
        "Each view is tested on all patients, beyond any clinical variables and which assays were "
        "run. This test is more sensitive than a gain in C, and says nothing about how large that "
        "gain is. The FDR is the p-value adjusted for the number of views."
    )
    return Table("View", rows, caption, "whole", title="The information in each view")


def _pairwise(result: Comparison) -> Section:
    rows = {
        f"{pair.method_a}\nagainst {pair.method_b}": {
            "Difference": cell(
                [pair.delta_c_index, pair.delta_lower, pair.delta_upper], GAIN_STYLE
            ),
            "p": p_text(pair.p_value),
            "FDR": p_text(pair.bh_fdr_p_value),
        }
        for pair in result.pairwise.itertuples()
    }
    caption = (
        f"The first model's C minus the second's, with its {level_text(result)} interval. The FDR "
        "is the p-value after Benjamini and Hochberg's adjustment."
    )
    figure = len(result.assessments) in _PAIRWISE and Figure(
        "pairwise",
        partial(plotting.plot_pairwise, result),
        "Each model against every other",
        "A blue cell means that the column's model is better than the row's, at an FDR under 5%.",
    )
    return Section("All pairwise tests", [figure, Table("Models", rows, caption)])


def _predictions(result: Comparison, unit: str | None) -> Section:
    title, model = "What do the predictions mean for patients?", result.featured
    if model is None:
        return Section(title, [])
    found, scores = result.assessments[model], result.scores_of(model)
    text = f"Each prediction of '{model}' was made by a fit that had not seen the patient."
    calibration = shared.calibration(found, "", unit)
    names = ["calibration_slope_at", "observed_over_expected"]
    if calibration and found.horizon is not None:
        slope, ratio = (estimate_text(scores[name, found.horizon], "z.2f") for name in names)
        text += (
            f" At {describe_time(found.horizon, unit)}, the calibration slope is {slope}, and "
            f"observed over expected events are {ratio}. Both should be 1; a slope below 1 means "
            "that the predictions are too extreme."
        )
    remark = sentences(
        "The groups are thirds of held-out risk, within any strata. Curves far apart mean that the "
        "model separates patients well.",
        result.design["kind"] != SINGLE_SPLIT
        and "The p-value is only a guide, because the folds share training patients.",
    )
    plot = partial(plotting.plot_risk_groups, result, model)
    groups = shared.risk_groups(found, plot, "", remark, unit)
    within = bool(result.cohort["n_strata"])
    rivals = [] if result.references and result.leader else shared.against_rivals(found, "")
    further = Section("ROC and decision curves", [row(shared.roc(found, ""), *rivals)])
    blocks = [text, row(groups, calibration), further]
    for cohort, ratios in result.ratios_by_cohort.items():
        heading = f"Hazard ratios in {cohort}" if cohort else "Hazard ratios"
        blocks.append(shared.hazard_ratios(ratios, within, heading, not cohort))
    rows = result.estimates.query("measure in @names and horizon == @found.horizon")
    data = {"calibration": rows[rows.cohort.isna()].dropna(axis=1, how="all")}
    for name in "decision_curves", "hazard_ratios", "reclassification":
        data[name] = getattr(result, name)
    return Section(title, blocks, "Predictions", data=data)


def _explanation(
    result: Comparison,
    name: str | None,
    attributions: Attributions | None,
    importance: pd.DataFrame | None,
    model: Any,
) -> Section:
    views, features, data = [], [], {}
    if importance is not None:
        data["view_importance"] = importance
        caption = sentences(
            importance.attrs.get("method"),
            "A view near zero adds little that the others lack; two such views may still be "
            "covering for each other.",
        )
        plot = partial(plotting.plot_view_importance, importance)
        views.append(Figure("importance", plot, "Which assay could be skipped", caption))
    embedding = next((s for s in walk(model).steps if hasattr(s, "view_correlations")), None)
    if embedding is not None and len(embedding.view_correlations()) <= _MAX_PATH_VIEWS:
        caption = "Correlations between the views' factors. They would be lower in new patients."
        plot = partial(plotting.plot_path_diagram, model)
        views.append(Figure("paths", plot, "How well the views agree", caption))
    if attributions is not None:
        data["top_features"], features = attributions.top(10), _top_features(attributions)
        latent = (
            plotting.latent_values(model, attributions.data) if hasattr(model, "predict") else None
        )
        if latent is not None and latent.shape[1] > 1 and len(latent) > 20:
            # UMAP would take longer to start than the whole report takes to write.
            reducer = PCA(2, svd_solver="full")
            plot = partial(plotting.plot_latent_space, model, attributions.data, reducer=reducer)
            caption = (
                "Each point is a patient, on the first two principal components of the embedding. "
                "The risks are the fitted model's, not held-out ones."
            )
            views.append(Figure("latent", plot, "The latent space", caption))
    text = bool(views or features) and sentences(
        "These figures describe the model, not causes: correlated features share their credit.",
        name is not None
        and not result.summary.gain_established[name]
        and "Its gain over a baseline is not established, so treat its features as leads to test.",
    )
    blocks = [Section("The views", [row(*views)]), Section("The top features", [row(*features)])]
    who = "the model" if name is None else f"'{name}'"
    return Section(f"What does {who} rely on?", [text, *blocks], "Features", data=data)


def _top_features(attributions: Attributions) -> list[Any]:
    if not (n_views := len(attributions.top(1))):
        return []
    rows = {}
    for own in attributions.top(10 if n_views <= 4 else 5).itertuples():
        direction = "raises it" if own.direction > 0 else "lowers it"
        rows[f"{own.feature}\n{own.view}"] = {
            "Mean size": f"{own.mean_abs:.4f}",
            "A higher value": direction if abs(own.direction) >= plotting.CLEAR_DIRECTION else "–",
        }
    on = "the log hazard ratio" if attributions.target == "risk" else attributions.target
    plot = partial(
        plotting.plot_top_features, attributions, min(max(_TOP_FEATURES // n_views, 3), 10)
    )
    bars = f"Bars are the mean size of a feature's effect on {on}. The scales differ between views."
    dashes = "A dash marks a category, or an effect with no one direction."
    figure = Figure("features", plot, "The top features of each view", bars)
    return [figure, Table("Feature", rows, dashes)]


def _patients(
    result: Comparison, cohort: Cohort | None, notes: Sequence[str], unit: str | None
) -> Section:
    facts, gain = result.cohort, result.detectable_gain
    n_scored = sum(held.n_events() for held in result.record.parts)
    text = sentences(
        shared.patients_text(result.flow, facts["n_events"], result.median_follow_up, unit),
        n_scored < facts["n_events"] and f"The scored patients had {n_scored:,} events.",
        shared.enough_events(n_scored),
        gain > 0
        and f"A study like this one has an {POWER:.0%} chance of showing a gain in C over clinical "
        f"data of about {gain:.2g}.",
    )
    views = {
        name: {"Features": f"{view['n_features']:,}", "Patients": f"{view['n_patients']:,}"}
        | {"Share": f"{view['n_patients'] / facts['n_patients']:.1%}"}
        for name, view in facts["views"].items()
    }
    figures = []
    if len(facts["patterns"]) > 1:
        caption = "Each bar counts the patients who have exactly the views marked below it."
        plot = partial(plotting.plot_coverage, result)
        figures.append(Figure("coverage", plot, "Which patients have which views", caption))
    if cohort is not None and plotting.call_views(cohort):
        caption = "Each column is an assayed patient, whether or not their outcome is known."
        plot = partial(plotting.plot_oncoprint, cohort, genes=15)
        figures.append(Figure("oncoprint", plot, "The most frequent alterations", caption))
    assays = Section("Their assays", [Table("View", views), row(*figures)])
    table = shared.characteristics({"All patients": result.characteristics})
    blocks = [text, shared.note_list(notes), table, assays]
    data = {"patients": result.flow, "characteristics": result.characteristics}
    return Section("Who are the patients?", blocks, "Patients", data=data)


def _training_and_settings(result: Comparison) -> list[Section]:
    curves = []
    for name in result.summary.index.intersection(list(result.histories), sort=False):
        plot = partial(plotting.plot_convergence, result, name)
        curves.append(Figure(f"training_{safe_name(name)}", plot, f"Training curves of {name}"))
    text = bool(curves) and (
        "Each line is one fold of the first repeat. Curves should level off. Validation patients, "
        "where a model keeps some, come from its training data and never from the test set."
    )
    settings = json.dumps(result.models, indent=1, ensure_ascii=False).splitlines()
    return [
        Section("Whether the networks converged", [text, row(*curves)]),
        Section("Every model's settings", [Text(settings, "code")]),
    ]


def comparison_findings(result: Comparison) -> list[Finding]:
    """Return whether the omics holds information, what a model gains, and any cautions."""
    found, leader = [_information_finding(result), _prediction_finding(result)], result.leader
    if leader is not None:
        found += reference_findings(result, leader, f"'{leader}'", result.summary.loc[leader])
    return [*found, *about_scores(result, leader)]


def _featured_measure(result: Comparison) -> str:
    """Return what the cohorts are compared by: the leader's gain, or else its C."""
    has_gain = result.leader and pd.notna(result.summary[shared.GAIN][result.leader])
    return shared.GAIN if has_gain else "c_index"


def _information_finding(result: Comparison) -> Finding:
    """Say whether the omics holds information beyond the baselines."""
    found, table = result.omics_information, result.added_value
    if found == "no omics":
        return Finding("no_omics", "There is no omics view to test.")
    if found == "not tested":
        why = f"That is because {table.attrs['why_not']}."
        return Finding("information_not_tested", "The omics was not tested for information.", why)
    claim = f"information about {cause_text(result) if result.cause else 'the outcome'}"
    if CLINICAL in result.cohort["views"]:
        claim += " beyond the clinical data"
    views, pvalue = table.drop("all"), table.pvalue["all"]
    untested = views.index[views.pvalue.isna()]
    left_out = len(untested) and (
        f"The test needs more events among the patients who have {_names(untested, 'or')}, or "
        "features that vary."
    )
    overall = pd.notna(pvalue) and f"The score test of all omics gives {p_equals(pvalue)}."
    if found == "too few events":
        count = f"There are {result.cohort['n_events']:,} events."
        answer = f"There are too few events to tell whether the omics holds {claim}."
        return Finding("too_few_events", answer, sentences(count, overall, left_out))
    if found == "not shown":
        caveat = "A weak effect can go unseen."
        answer = f"The omics is not shown to hold {claim}."
        return Finding("information_not_shown", answer, sentences(overall, caveat, left_out))
    where = _names(views.index[views.pvalue_adjusted < ALPHA], "and")
    by_view = len(views) > 1 and f"View by view, it finds information in {where}."
    return Finding(
        "information", f"The omics holds {claim}.", sentences(overall, by_view, left_out)
    )


def _prediction_finding(result: Comparison) -> Finding:
    """Say which model leads, by how much, and whether a gain from the omics is established."""
    summary, leader = result.summary, result.leader
    finished = summary[summary.status == "ok"]
    evidence: list[str | None]
    if leader is None:
        code = "no_model"
        answer = "No model finished." if finished.empty else "Only baselines have scores."
        evidence = [f"'{name}' has {_c_index(result, name)}." for name in finished.index]
    else:
        code, answer, conclusion, _ = _gain(result, leader)
        evidence = [*_against_baselines(result, leader), conclusion, _against_next(result)]
        evidence += _about_cohorts(result, leader)
    return Finding(
        code, answer, sentences(*evidence, *_about_baselines(result), *_unfinished(result))
    )


def _gain(result: Comparison, leader: str) -> Finding:
    """Choose among the things that the tests of the leader can show."""
    summary, row = result.summary, result.summary.loc[leader]
    best = f"'{leader}' has the best score"
    if not result.baselines:
        chance = "Its interval includes chance." if row.ci_lower <= 0.5 <= row.ci_upper else ""
        return Finding(
            "no_baseline", f"{best}, but there is no baseline to test it against.", chance
        )
    if (summary.status[result.baselines] != "ok").any():
        return Finding(
            "baseline_unfinished", f"{best}, but a baseline has none, so a gain is not established."
        )

    reference = CLINICAL if CLINICAL in result.baselines else AVAILABILITY
    rival = "clinical data alone" if reference == CLINICAL else "knowing which assays were run"
    adjusted = (
        f", after adjusting for the {result.n_tried} models tried" if result.n_tried > 1 else ""
    )
    if len(winners := summary.index[summary.gain_established]):
        winner, gain = winners[0], summary[f"delta_vs_{reference}"][winners[0]]
        better = f"'{winner}' predicts better than {rival}, by {gain:.3f} in C."
        if winner == leader:
            conclusion = f"Its gain is established{adjusted}."
        else:
            conclusion = f"Its gain is not established{adjusted}; that of {_names(winners)} is."
        return Finding(
            "gain_established", better, sentences(conclusion, _other_causes_of_gain(result, winner))
        )

    unproven = f"A gain is not established{adjusted}."
    if beats_baselines(summary)[leader]:
        return Finding(
            "gain_not_from_omics",
            f"'{leader}' scores above the baselines, but the omics cannot be credited with that.",
            f"A gain from the omics is not established, as {_missing_link(result)}.",
        )
    if row.delta_vs_clinical > 0 and row.p_vs_clinical < ALPHA:
        return Finding(
            "gain_from_availability",
            f"'{leader}' beats {rival}, but that may come from which assays were run rather than "
            "from their results.",
            unproven,
        )
    gains = pd.Series({name: row[f"delta_vs_{name}"] for name in result.baselines}, dtype=float)
    if gains.min() <= 0:
        if gains.idxmin() != reference:
            rival = "clinical data plus knowing which assays were run"
        worse = row.delta_vs_clinical < 0 and row.p_vs_clinical < ALPHA
        return Finding(
            "no_gain",
            f"No model predicts better than {rival}.",
            sentences(unproven, worse and "The clinical baseline is significantly better."),
        )
    return Finding(
        "gain_not_shown",
        f"{best}, but is not shown to predict better than {rival}.",
        f"{unproven} That does not rule one out: the interval shows how large it could be.",
    )


def _missing_link(result: Comparison) -> str:
    if result.omics_information == "shown":
        return "the model does no worse when the omics is shuffled among the patients"
    return (
        "the omics is not shown to hold information. The model may just make better use of the "
        "other columns, or of interactions that the test does not see"
    )


def _other_causes_of_gain(result: Comparison, model: str) -> str | None:
    row = result.summary.loc[model]
    gain = min(row[f"delta_vs_{name}"] for name in result.baselines)
    if row.loss_if_omics_shuffled >= gain / 2:
        return None
    return (
        f"But shuffling the omics costs '{model}' only {row.loss_if_omics_shuffled:.3f}, so most "
        "of its lead comes from how it uses the other columns."
    )


def _against_baselines(result: Comparison, leader: str) -> list[str]:
    summary, row = result.summary, result.summary.loc[leader]
    place = "leads"
    if row.c_index < summary.c_index.max():
        place = f"is the best of the models tried, behind '{summary.index[0]}'"
    found = [f"'{leader}' {place}, with {_c_index(result, leader)}."]
    for baseline in result.baselines:
        delta, p = f"delta_vs_{baseline}", row[f"p_vs_{baseline}"]
        if pd.notna(p):
            gain = estimate_text(result.scores_of(leader)[delta, None], GAIN_STYLE, "", p_equals(p))
            found.append(f"Against {_BASELINE_NAMES[baseline]}, it differs by {gain}.")
    return found


def _against_next(result: Comparison) -> str | None:
    finished = result.summary.index[result.summary.status == "ok"]
    top = [name for name in finished if name not in result.baselines + result.references][:2]
    if len(top) < 2:
        return None
    pairs = result.pairwise
    test = pairs[pairs.method_a.isin(top) & pairs.method_b.isin(top)].iloc[0]
    relation = "is ahead of" if test.significant_at_0_05 else "cannot be told apart from"
    return f"'{top[0]}' {relation} the next model, '{top[1]}' ({p_equals(test.bh_fdr_p_value)})."


def _about_cohorts(result: Comparison, leader: str) -> list[str]:
    rows = result.by_cohort
    if rows.empty:
        return []
    found = [across_cohorts(result, leader, _featured_measure(result))]
    for name, cohorts in rows[rows.c_index.isna()].groupby("model", sort=False).cohort:
        found.append(
            f"'{name}' has no score in {listing(cohorts, 20)}, where none of the features that it "
            "was trained on is measured."
        )
    return found if rows.is_pooled.all() else [*found, "No model's pooled score counts those."]


def _about_baselines(result: Comparison) -> list[str]:
    found = [
        f"The {name} baseline is a model of your own: if it is less flexible than the others, "
        "their gains are overstated."
        for name in result.design["own_baselines"]
    ]
    if AVAILABILITY in result.baselines:
        row = result.summary.loc[AVAILABILITY]
        if row.delta_vs_clinical > 0 and row.p_vs_clinical < ALPHA:
            found.append(
                f"Knowing which assays were run itself adds {row.delta_vs_clinical:.3f} to the "
                "clinical C, which is not biology."
            )
    return found


def _unfinished(result: Comparison) -> list[str]:
    found, n_folds = [], result.design["n_folds"]
    for name, own in result.summary[result.summary.status != "ok"].iterrows():
        what = f"has only {own.n_folds} of {n_folds} folds so far"
        if own.status == "failed":
            count = (result.failures.model == name).sum()
            sentence = own.error.splitlines()[0].partition(". ")[0].rstrip(".")
            error = printable(textwrap.shorten(sentence, _ERROR_WIDTH, placeholder=" …"))
            what = f"failed in {count} of {n_folds} folds ({error})"
        found.append(f"'{name}' {what}, and has no score.")
    return found


def _c_index(result: Comparison, model: str) -> str:
    score = result.scores_of(model)["c_index", None]
    return f"C = {estimate_text(score, before=f'{level_text(result)} CI ')}"


def _names(names: pd.Index, word: str = "and") -> str:
    return joined((f"'{name}'" for name in names), word)
