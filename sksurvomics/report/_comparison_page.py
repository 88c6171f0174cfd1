"""The page of a comparison."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.output import safe_name
from sksurvomics.evaluation import REPORT_MARK, Comparison
from sksurvomics.inspection import Attributions
from sksurvomics.plotting import CLEAR_DIRECTION, level_text
from sksurvomics.report._cohorts import cohort_section
from sksurvomics.report._figures import Figures
from sksurvomics.report._html import write_page
from sksurvomics.report._methods import methods_of_page
from sksurvomics.report._tables import at_horizons, facts
from sksurvomics.report._verdict import information, meaning, prediction
from sksurvomics.report._wording import endpoint_name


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
    notes: Sequence[str] = (),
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
    notes : list of str, optional
        Lines of plain text, shown with the cohort.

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
    evidence = figures.of_comparison() | figures.of_predictions(featured)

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
        methods=methods_of_page(comparison, evidence, attributions, importance),
        featured=featured,
        cohorts=cohort_section(comparison, featured),
        explained=featured if explained is None else explained,
        attributions=attributions,
        clear_direction=CLEAR_DIRECTION,
        importance=importance,
        notes=[notes] if isinstance(notes, str) else notes,
        settings={
            name: json.dumps(described, indent=1, ensure_ascii=False).splitlines()
            for name, described in comparison.models.items()
        },
        figures=evidence
        | figures.of_cohort(cohort)
        | figures.of_explanation(attributions, importance, model)
        | figures.of_training(),
    )
