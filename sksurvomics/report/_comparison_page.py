"""The page of a comparison."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.gene_sets import GeneSets
from sksurvomics.core.messages import listing
from sksurvomics.core.output import safe_name
from sksurvomics.core.units import describe_time
from sksurvomics.evaluation import REPORT_MARK, Comparison
from sksurvomics.inspection import Attributions
from sksurvomics.plotting import CLEAR_DIRECTION, level_text
from sksurvomics.report import _patients as patients
from sksurvomics.report._cohorts import cohort_section
from sksurvomics.report._export import export_files
from sksurvomics.report._figures import Figures
from sksurvomics.report._gene_sets import gene_set_figures, gene_set_text, mean_effects
from sksurvomics.report._html import write_page
from sksurvomics.report._methods import methods_of_page
from sksurvomics.report._references import references
from sksurvomics.report._reviewed import (
    AtHorizon,
    at_horizon,
    calibration_text,
    flow,
    patients_text,
)
from sksurvomics.report._tables import at_horizons, facts
from sksurvomics.report._verdict import information, meaning, prediction
from sksurvomics.report._wording import endpoint_name

_TABLES = (
    *("summary", "added_value", "horizon_scores", "pairwise", "by_cohort", "pooled"),
    *("characteristics", "hazard_ratios", "gene_sets"),
)


def write_report(
    comparison: Comparison,
    path: str | os.PathLike[str],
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
    export: str | os.PathLike[str] | None = None,
) -> Path:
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
    if explained is not None and explained not in comparison.models:
        raise ValueError(f"explained={explained!r} is not among {listing(comparison.models, 20)}.")
    summary = comparison.summary
    finished = summary[summary.status == "ok"]
    featured = (
        comparison.leader if comparison.leader is not None else next(iter(finished.index), None)
    )
    time_unit = comparison.time_unit or time_unit or (None if cohort is None else cohort.time_unit)
    figures = Figures(comparison, time_unit)
    at, cohorts = at_horizon(comparison, featured), cohort_section(comparison, featured)
    sums = None if attributions is None or gene_sets is None else attributions.by_set(gene_sets)
    drawn = (
        figures.of_comparison()
        | figures.of_predictions(featured, at)
        | figures.of_cohort(cohort)
        | figures.of_explanation(attributions, importance, model)
        | gene_set_figures(comparison.gene_sets, sums)
        | figures.of_training()
    )
    if export is not None:
        tables = _tables(comparison, at, attributions, importance)
        tables["gene_set_effects"] = mean_effects(sums)
        export_files(export, drawn | {"cohorts": cohorts and cohorts["forest"]}, tables)
    methods = methods_of_page(comparison, drawn, attributions, importance)
    about_patients, ratios = patients_text(comparison, time_unit), comparison.hazard_ratios
    strata = bool(comparison.cohort["n_strata"])

    return write_page(
        "comparison.html",
        path,
        mark=REPORT_MARK.format(safe_name(comparison.endpoint)),
        result=comparison,
        rows=summary.reset_index().to_dict("records"),
        baselines=[name for name in comparison.baselines if name in finished.index],
        level=level_text(comparison),
        title=title,
        endpoint=endpoint_name(comparison.endpoint),
        facts=facts(comparison),
        information=information(comparison),
        prediction=prediction(comparison),
        meaning=None if featured is None else meaning(comparison, featured),
        horizons=at_horizons(comparison),
        methods=methods,
        references=references(methods + about_patients),
        patients=about_patients,
        characteristics=patients.characteristics_table(comparison.characteristics),
        ratios=patients.ratios_table(ratios),
        ratios_caption=patients.ratios_caption(ratios, ratios.attrs["left_out"], strata),
        horizon=at and describe_time(at.time, time_unit),
        calibration=at and calibration_text(at, featured, time_unit),
        gene_sets=gene_set_text(comparison.gene_sets),
        featured=featured,
        cohorts=cohorts,
        explained=featured if explained is None else explained,
        attributions=attributions,
        clear_direction=CLEAR_DIRECTION,
        importance=importance,
        notes=[notes] if isinstance(notes, str) else notes,
        settings={
            name: json.dumps(described, indent=1, ensure_ascii=False).splitlines()
            for name, described in comparison.models.items()
        },
        figures=drawn,
    )


def _tables(
    result: Comparison,
    at: AtHorizon | None,
    attributions: Attributions | None,
    importance: pd.DataFrame | None,
) -> dict[str, pd.DataFrame]:
    """Return the numbers behind the page."""
    tables = {name: getattr(result, name) for name in _TABLES} | {"patients": flow(result)}
    if at is not None:
        tables["calibration"] = at.calibration
        tables["decision_curves"] = pd.concat(at.decision_curves, names=["model"])
    if attributions is not None:
        tables["top_features"] = attributions.top(10)
    return tables if importance is None else tables | {"view_importance": importance}
