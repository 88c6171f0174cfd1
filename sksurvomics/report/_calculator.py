"""A model's formula as a page that works out one patient's survival."""

import base64
import hashlib
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator

import sksurvomics
from sksurvomics.core.messages import ENDPOINT_NAMES
from sksurvomics.core.output import jsonable
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL, UNNAMED, split_name
from sksurvomics.inspection import Z_SCORE, as_formula
from sksurvomics.plotting import cause_name
from sksurvomics.report._page import write_html
from sksurvomics.report._wording import endpoint_name

#: The most values that anyone will type in.
MOST_CALCULATOR_COLUMNS = 200
_HEADINGS = {CLINICAL: "Clinical data", UNNAMED: "Values"}


def write_calculator(
    formula: pd.DataFrame | BaseEstimator,
    path: str | os.PathLike[str],
    *,
    title: str = "",
    notes: Sequence[str] = (),
) -> Path:
    """Write a page on which a reader types one patient's values, and gets their survival.

    It is one file that works offline and sends nothing. It holds the formula's constants alone: no
    patient's data, and no event time.

    Parameters
    ----------
    formula : DataFrame or estimator
        The result of :func:`~sksurvomics.formula`, whose times the page gives, or a model that has
        one. It may use up to 200 columns.
    path : path
        The HTML file to write.
    title : str, optional
        The model's name.
    notes : list of str, optional
        Paragraphs of your own, such as whom the model is for, its assay, and how well it validated.

    Returns
    -------
    Path
    """
    table = as_formula(formula)
    columns = pd.Index(table.column.dropna().unique())
    if len(columns) > MOST_CALCULATOR_COLUMNS:
        raise ValueError(
            f"A calculator holds up to {MOST_CALCULATOR_COLUMNS} columns, and this model uses "
            f"{len(columns):,}. Use the preset signature."
        )
    fields = [_field(table[table.column == column], at) for at, column in enumerate(columns)]
    views: dict[str, list[dict[str, object]]] = {}
    for field in sorted(fields, key=lambda field: field["view"] != CLINICAL):
        views.setdefault(str(field["view"]), []).append(field)
    baselines, times = table[table.kind == "baseline"], table.time.dropna().unique()
    unit = next(iter(baselines.time_unit.dropna()), None)
    condition = ""
    if "given" in table:
        condition = f", if event-free at {describe_time(table.given.max(), unit)}"
    causes = [rows for _, rows in table.groupby("cause")] if "cause" in table else [table]
    endpoint = table.attrs.get("endpoint") or ""
    results = [ENDPOINT_NAMES.get(endpoint, "survival")]
    if "cause" in table:
        names = table.reindex(columns=["cause", "cause_name"]).drop_duplicates().to_numpy()
        results = [
            f"cumulative incidence of {cause_name(k, {k: n} if pd.notna(n) else {})}"
            for k, n in names
        ]
        results.append("survival free of all these")
    script = (files(__package__) / "templates" / "calculator.js").read_text("utf-8")
    return write_html(
        "calculator.html",
        path,
        title=title,
        notes=[notes] if isinstance(notes, str) else notes,
        endpoint=endpoint_name(endpoint, "Prognosis"),
        views={_HEADINGS.get(view, view): own for view, own in views.items()},
        strata=baselines.stratum.dropna().unique().tolist(),
        results=results,
        times={
            k: describe_time(t, unit) + condition
            for k, t in enumerate(times)
            if t in set(baselines.time)
        },
        identifier=next(iter(table.model.dropna()), None),
        within_cohort=(table["transform"] == Z_SCORE).any(),
        causes=jsonable([_constants(rows, columns, table) for rows in causes]),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=sksurvomics.__version__,
    )


def _field(rows: pd.DataFrame, number: int) -> dict[str, object]:
    """Return what the form shows for one column."""
    row = rows.iloc[0]
    hint = Z_SCORE if row["transform"] == Z_SCORE else row.typical
    return {
        "number": number,
        "view": row["view"],
        "name": row.title if pd.notna(row.title) else split_name(row.column)[1],
        "unit": row.unit if pd.notna(row.unit) else None,
        "is_call": row["view"] != CLINICAL and row.typical == "0 or 1",
        "levels": rows.level.dropna().unique().tolist(),
        "hint": hint if pd.notna(hint) else "",
    }


def _constants(rows: pd.DataFrame, columns: pd.Index, table: pd.DataFrame) -> dict[str, object]:
    """Return one cause's sums and baselines. Fields go by number: the script reads no names."""
    baselines, sums = rows[rows.time.notna()], {}
    for name, terms in rows[rows.time.isna()].groupby("sum"):
        constants = terms[terms.kind == "constant"]
        views = [
            {
                "fields": columns.get_indexer(
                    table.column[table["view"] == view].dropna().unique()
                ),
                "constant": constants.coefficient[constants["view"] == view].sum(),
                "terms": [
                    {"field": columns.get_loc(column), **term}
                    for column, part in own.groupby("column")
                    for term in _terms(part)
                ],
            }
            for view, own in terms.groupby("view")
        ]
        always = constants.coefficient[constants["view"].isna()].sum()
        sums[name] = {"constant": always, "views": views}
    periods = baselines["sum"].unique()
    survival = baselines.survival.to_numpy().reshape(-1, len(periods), baselines.time.nunique())
    return {"sums": sums, "periods": periods, "survival": survival}


def _terms(rows: pd.DataFrame) -> list[dict[str, object]]:
    if rows.kind.iloc[0] in ("number", "bend"):
        names = ["coefficient", "transform", "centre", "scale", "lower", "upper", "blank"]
        return rows[[*names, "knot", "least"]].to_dict("records")
    *levels, blank = rows.coefficient
    return [{"levels": levels, "blank": blank}]
