"""The page of a validation."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sksurvomics import plotting
from sksurvomics.core.gene_sets import GeneSets, set_columns
from sksurvomics.core.units import describe_time
from sksurvomics.evaluation import Assessment, Validation
from sksurvomics.inspection import explain
from sksurvomics.report import _patients as patients
from sksurvomics.report import _validation_tables as tables
from sksurvomics.report._export import export_files
from sksurvomics.report._gene_sets import gene_set_figures, gene_set_text, mean_effects
from sksurvomics.report._html import Image, render, write_page
from sksurvomics.report._references import references
from sksurvomics.report._validation_methods import validation_methods
from sksurvomics.report._validation_verdict import cautions, findings, level_text
from sksurvomics.report._wording import endpoint_name, sentences

_TABLES = (
    *("scores", "by_cohort", "pooled", "predictions", "patients", "characteristics"),
    *("risk_groups", "hazard_ratios", "subgroups", "decision_curves", "gene_sets"),
)
_EXPLAINED_PATIENTS = 500


def write_validation(
    validation: Validation,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    export: str | os.PathLike[str] | None = None,
) -> Path:
    """Write one page that opens offline: the answer, figures and tables, then the methods.

    The page names no patient.

    Parameters
    ----------
    validation : Validation
        The result of :func:`~sksurvomics.validate`.
    path : path
        The file to write.
    title : str, optional
        Such as the names of the model and the cohort.
    notes : list of str, optional
        Lines of plain text, shown with the validation's own notes.
    export : path, optional
        A folder that gets each figure as SVG and each table as CSV, the patients' predictions
        among them. Only the files of an earlier export are replaced.

    Returns
    -------
    Path
    """
    result, several = validation, len(validation.parts) > 1
    sums = {name: _sums_by_set(p, result.settings.gene_sets) for name, p in result.parts.items()}
    sections = {name: _section(result, part, sums[name]) for name, part in result.parts.items()}
    figures: dict[str, Any] = {name: section["figures"] for name, section in sections.items()}
    figures = {"cohort": figures, "cohorts": _forest(result)} if several else figures.popitem()[1]
    if export is not None:
        effects = pd.concat({name: mean_effects(s) for name, s in sums.items()}, names=["cohort"])
        exported = {name: getattr(result, name) for name in _TABLES}
        export_files(export, figures, exported | {"gene_set_effects": effects})
    methods, found = validation_methods(result), findings(result)
    enough = patients.enough_events(int(result.summary.n_events))
    return write_page(
        "validation.html",
        path,
        title=title,
        endpoint=endpoint_name(result.endpoint),
        facts=tables.facts(result),
        level=level_text(result),
        cause=result.cause,
        findings=found,
        cautions=cautions(result),
        enough=enough,
        sections=sections,
        forest=figures.get("cohorts"),
        cohorts=tables.cohort_table(result),
        overall=tables.overall_table(result, result.estimates),
        horizons=tables.horizon_table(result, result.estimates),
        notes=[*result.notes, *([notes] if isinstance(notes, str) else notes)],
        methods=methods,
        references=references(methods + enough),
    )


def _forest(result: Validation) -> Image | None:
    """Draw each cohort's C, and the pooled one."""
    pooled = result.estimates["c_index", None]
    if pd.isna(pooled.estimate):
        return None
    return render(plotting.plot_forest, result.by_cohort, "c_index", pooled=pooled)


def _section(result: Validation, part: Assessment, sums: pd.DataFrame | None) -> dict[str, Any]:
    """Return what the page shows of one cohort."""
    outcome, ratios = part.outcome, part.hazard_ratios
    return {
        "figures": _figures(part, alone=len(result.parts) == 1)
        | gene_set_figures(part.gene_sets, sums),
        "horizon": part.horizon and describe_time(part.horizon, outcome.time_unit),
        "training_cutoffs": part.training_cutoffs,
        "cutoffs": " and ".join(f"{cutoff:z.3f}" for cutoff in part.cutoffs),
        "endpoint": outcome.endpoint and endpoint_name(outcome.endpoint),
        "rival": part.rival is not None,
        "n_decision_curves": len(part.decision_curves),
        "overall": tables.overall_table(result, part.scores),
        "horizons": tables.horizons_of_cohort(result, part),
        "groups": tables.group_table(part),
        "ratios": patients.ratios_table(ratios),
        "ratios_caption": patients.ratios_caption(
            ratios, part.covariates.left_out, bool(outcome.strata.any())
        ),
        "subgroups": tables.subgroup_table(part),
        "patients": sentences(
            patients.flow_text(part.flow, part.n_events),
            patients.follow_up_text(part.follow_up, outcome.time_unit),
            *(
                f"{count:,} have no {view} data."
                for view, count in (~part.coverage).sum().items()
                if 0 < count < len(outcome)
            ),
        ),
        "characteristics": patients.characteristics_table(part.characteristics),
        "gene_sets": gene_set_text(part.gene_sets),
    }


def _figures(part: Assessment, alone: bool) -> dict[str, Any]:
    """Draw one cohort. Among several, its ratios and subgroups are left to the tables."""
    outcome, cause = part.outcome, part.cause
    # The last few patients would take half the axis.
    end = pd.Series(outcome.time).quantile(0.98) or None
    groups = part.groups.remove_unused_categories()
    found = {
        "risk_groups": render(
            plotting.plot_kaplan_meier, outcome, groups, cause=cause, max_time=end, title="Risk"
        )
    }
    if part.curves is not None:
        shown = slice(-5, None)  # there are markers for five horizons
        curves, times = part.curves[:, shown], part.times[shown]
        found["calibration"] = render(
            plotting.plot_calibration_curve, outcome, curves, times, cause=cause
        )
    if part.decision_curves:
        found["decision_curves"] = render(plotting.plot_decision_curves, part.decision_curves)
    if alone and part.hazard_ratios.hazard_ratio.notna().sum() > 1:
        ratios = patients.labelled_ratios(part.hazard_ratios.dropna())
        found["hazard_ratios"] = render(plotting.plot_forest, ratios)
    if alone and part.subgroups.c_index.notna().any():
        found["subgroups"] = render(plotting.plot_forest, part.subgroups.dropna(subset="c_index"))
    return found


def _sums_by_set(part: Assessment, sets: GeneSets | None) -> pd.DataFrame | None:
    """Return some patients' attributions, summed by set; None if the model has no such gene."""
    if sets is None or part.lost_omics:
        return None
    model, X = part.carried.model, pd.DataFrame(part.carried.X, copy=False)
    X = X[getattr(model, "feature_names_in_", X.columns)]
    try:
        set_columns(sets, X.columns.tolist())
    except ValueError:
        return None
    return explain(model, X[:: -(-len(X) // _EXPLAINED_PATIENTS)]).by_set(sets)
