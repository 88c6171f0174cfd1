"""Assembling the page."""

import json
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sksurvomics.core.extras import require
from sksurvomics.core.messages import listing, printable
from sksurvomics.core.output import write_text
from sksurvomics.plotting import CLEAR_DIRECTION, level_text, p_equals, p_text, signed
from sksurvomics.report import _wording
from sksurvomics.report._figures import Figures

if TYPE_CHECKING:
    from sksurvomics.core.cohort import Cohort
    from sksurvomics.evaluation import Comparison
    from sksurvomics.inspection import Attributions


def write_report(
    comparison: "Comparison",
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    time_unit: str | None = None,
    cohort: "Cohort | None" = None,
    attributions: "Attributions | None" = None,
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
        The outcome's unit, unless ``cohort`` knows it. ``"days"`` are shown as years, if there
        are two or more.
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
    template = _template()
    if explained is not None and explained not in comparison.models:
        raise ValueError(f"explained={explained!r} is not among {listing(comparison.models, 20)}.")
    summary = comparison.summary
    finished = summary[summary.status == "ok"]
    featured = (
        comparison.leader if comparison.leader is not None else next(iter(finished.index), None)
    )
    figures = Figures(comparison, time_unit or (None if cohort is None else cohort.time_unit))
    evidence = figures.of_comparison() | figures.of_predictions(featured)

    page = template.render(
        result=comparison,
        rows=summary.reset_index().to_dict("records"),
        baselines=[name for name in comparison.baselines if name in finished.index],
        level=level_text(comparison),
        title=title,
        endpoint=_wording.endpoint_name(comparison.endpoint),
        answer=_wording.answer(comparison),
        meaning=_wording.meaning(comparison, featured),
        methods=_wording.methods(comparison, evidence, attributions, importance),
        featured=featured,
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
    write_text(path, page)
    return Path(path).expanduser()


def _template() -> Any:
    """Return the page's template, in which every value is escaped and printable."""
    jinja2 = require("jinja2", "plot")
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "score": _score,
        "signed": signed,
        "p": p_text,
        "p_equals": p_equals,
    }
    environment.tests["known"] = pd.notna
    return environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))


def _score(value: float, digits: int = 3) -> str:
    return "–" if pd.isna(value) else f"{value:.{digits}f}"
