"""A model's coefficients, traced back through its steps to the user's own columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.impute import SimpleImputer

from sksurvomics.core.clinical import same_labels, split_unit
from sksurvomics.core.matching import fitted_columns, input_names
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, UNNAMED, label, split_name
from sksurvomics.heads import ClosedFormHead, SignatureCox
from sksurvomics.inspection._steps import (
    CURVES,
    RESCALERS,
    coefficients,
    is_columnwise,
    risk_steps,
    trace_columns,
)
from sksurvomics.preprocessing import MatchFeatures, PresenceFlags, SelectViews, ViewScaler

_AS_GIVEN = {
    "kind": "number",
    "before": "",
    "centre": 0.0,
    "scale": 1.0,
    "after": "",
    "lower": -np.inf,
    "upper": np.inf,
    "blank": np.nan,
    **dict.fromkeys(["low", "median", "least", "most"], np.nan),
    "needs_view": False,
    "title": None,
    "declared": None,
}
_UNTOUCHED = {"slope": 1.0, "offset": 0.0, "filled": np.nan}


@dataclass
class LinearPart:
    """The linear part of a model's risk.

    Attributes
    ----------
    steps : list
        The fitted steps; the last is the head.
    columns : DataFrame
        A row for each of the head's columns, indexed by position. As in
        ``ViewScaler.describe_columns``, it says how the user's column ``source`` of ``view``
        becomes a scaled value z. The head reads ``offset + slope * z``, or ``filled`` in place of
        NaN, and its coefficient is ``coef``.
    """

    steps: list[BaseEstimator]
    columns: pd.DataFrame

    @property
    def head(self) -> BaseEstimator:
        """The last step."""
        return self.steps[-1]

    @property
    def scaler(self) -> ViewScaler | None:
        """The step that scales, if there is one."""
        return next((step for step in self.steps if isinstance(step, ViewScaler)), None)

    @property
    def numbers(self) -> pd.DataFrame:
        """The rows of the numeric columns."""
        return self.columns[self.columns.kind == "number"]

    def categories(self) -> dict[str, pd.DataFrame]:
        """Return what the head reads for each level of each category, levels × head's columns."""
        rows = self.columns[self.columns.kind.isin(["indicator", "step"])]
        return {
            source: pd.DataFrame(dict(part.codes)) * part.slope
            for source, part in rows.groupby("source", sort=False)
        }


def linear_part(
    model: BaseEstimator, wanted: str, cause: int | None = None, cohort: str | None = None
) -> LinearPart:
    """Trace a fitted model, or say why it has no ``wanted``, such as ``"hazard ratios"``."""
    steps = risk_steps(model, cause)
    if len(steps) == 1 and isinstance(steps[0], SignatureCox):  # fitted on an array
        steps = risk_steps(steps[0].pipeline_)
    *front, head = steps
    if (coef := coefficients(head)) is None:
        raise ValueError(_has_none(wanted, f"{type(head).__name__} is not a linear Cox model"))
    names = fitted_columns(steps[0])
    names = input_names(steps[0]) if names is None else names
    table = _as_given(names, _view_names(steps[0], names))
    for step in front:
        if not is_columnwise(step) or isinstance(step, CURVES):
            reason = f"your columns cannot be followed through {type(step).__name__}"
            raise ValueError(_has_none(wanted, reason))
    for at, (step, read, sources) in enumerate(trace_columns(front)):
        table = table.iloc[read]
        if isinstance(step, ViewScaler):
            if any(isinstance(earlier, (ViewScaler, *RESCALERS)) for earlier in front[:at]):
                raise ValueError(_has_none(wanted, "it scales twice. Let ViewScaler come first"))
            table = _scaled(table.iloc[sources], step, cohort)
        elif isinstance(step, RESCALERS):
            table = _rescaled(table, step)
        else:
            table = _selected(table, step, sources)
    strata = head.baseline_.labels if isinstance(head, ClosedFormHead) else []
    if cohort is not None and not any(is_of_cohort(stratum, cohort) for stratum in strata):
        known = f"Its strata are {listing(strata, 20)}." if strata else "It has only one."
        raise ValueError(f"The model was not trained on a cohort named {cohort!r}. {known}")
    return LinearPart(steps, table.reset_index(drop=True).assign(coef=coef))


def in_own_units(columns: pd.DataFrame, z: ArrayLike) -> NDArray[np.float64]:
    """Return the value of each numeric column that is scaled to ``z``."""
    value = np.array(columns.centre + columns.scale * z, dtype=np.float64)
    for name, inverse in ("log1p", np.expm1), ("arcsinh", np.sinh):
        logged = columns.before.str.startswith(name).to_numpy(dtype=bool)
        value[logged] = inverse(value[logged])
    return value


def _has_none(wanted: str, reason: str) -> str:
    return (
        f"This model has no {wanted}: {reason}. The presets signature, clinical, linear-cox and "
        "multiview-cox are linear, and explain() shows what any model's predictions rest on."
    )


def _view_names(step: BaseEstimator, names: NDArray[np.object_]) -> NDArray[np.object_]:
    """Return the view of each column that a step reads."""
    views = np.array([split_name(name)[0] for name in names], dtype=object)
    for view, where in getattr(step, "views_", {}).items():
        views[where] = view
    return views


def _as_given(names: ArrayLike, views: ArrayLike) -> pd.DataFrame:
    table = pd.DataFrame({"source": names, "view": views, **_AS_GIVEN, **_UNTOUCHED})
    named = table.source[table.view.isin([CLINICAL, UNNAMED])]
    return table.assign(unit=named.map(lambda name: split_unit(split_name(name)[1])[1]))


def _scaled(table: pd.DataFrame, scaler: ViewScaler, cohort: str | None) -> pd.DataFrame:
    """Follow the scaler. ``table`` has the row of each of its output columns' source."""
    described = scaler.describe_columns(cohort).reset_index(drop=True).assign(**_UNTOUCHED)
    for name in "before", "after":
        described[name] = described[name].astype(object).fillna("")
    described["source"] = table.source.to_numpy()
    described["view"] = _view_names(scaler, input_names(scaler))[scaler.source_columns()]
    strata = described.kind == "stratum"
    for name in "kind", "centre", "scale", "lower", "upper":
        described.loc[strata, name] = _AS_GIVEN[name]
    described["filled"] = described.blank.where(described.view.isin(scaler.imputed_))
    # An earlier step has filled in the blanks, so the scaler's own value is never used.
    described.loc[table.filled.notna().to_numpy(), "blank"] = np.nan
    rows = zip(described.to_dict("records"), table.declared, strict=True)
    if table.declared.notna().any():
        described = pd.DataFrame([_before_recoding(row, declared) for row, declared in rows])
    return described.assign(declared=None)


def _before_recoding(row: dict[str, Any], declared: dict[str, Any] | None) -> dict[str, Any]:
    """Return a row of the scaler's description in the new cohort's own numbers and labels."""
    if not isinstance(declared, dict) or row["kind"] == "unused":
        return row
    labels, factor = declared.get("labels", {}), declared.get("factor", 1)
    if row["kind"] != "number":
        codes = {level.casefold(): code for level, code in row["codes"].items()}
        new = {label(old): label(value).casefold() for old, value in labels.items()}
        same = same_labels(set(new.values()), codes)
        own = {old: codes.get(same.get(key), row["blank"]) for old, key in new.items()}
        replaced = {*same.values(), *map(str.casefold, new)}
        kept = {k: code for k, code in row["codes"].items() if k.casefold() not in replaced}
        return row | {"codes": kept | own}
    if labels or (row["before"] and factor != 1):
        raise ValueError(
            f"Column {row['source']!r} cannot be followed through recode=. Recode the cohort "
            "itself, with Cohort.recode, and adapt the model to that."
        )
    if factor == 1:
        return row
    rescaled = {name: row[name] / factor for name in ("centre", "scale", "median", "least", "most")}
    return row | rescaled | {"unit": None, "low": np.nan}


def _rescaled(table: pd.DataFrame, step: BaseEstimator) -> pd.DataFrame:
    if getattr(step, "clip", False):
        raise ValueError(f"Your columns cannot be followed through {step!r}. Use clip=False.")
    zero, one = step.inverse_transform(np.outer([0.0, 1.0], np.ones(len(table))))
    unit = one - zero
    return table.assign(
        slope=table.slope / unit,
        offset=(table.offset - zero) / unit,
        filled=(table.filled - zero) / unit,
    )


def _selected(table: pd.DataFrame, step: BaseEstimator, sources: NDArray[np.intp]) -> pd.DataFrame:
    """Follow a step that picks columns, fills in their blanks, or adds flags of what is missing."""
    fill: ArrayLike = np.nan
    if isinstance(step, SimpleImputer):
        fill = pd.to_numeric(pd.Series(step.statistics_), errors="coerce").to_numpy(np.float64)
    elif isinstance(step, SelectViews) and step.fill_missing is not None:
        fill = step.fill_missing
    elif isinstance(step, PresenceFlags) and step.omics == "zero":
        fill = np.where(table.view.isin(step.flagged_), 0, np.nan)
    table = table.assign(filled=np.where(table.filled.isna(), fill, table.filled))
    if (sources < 0).any():
        names = step.get_feature_names_out()[sources < 0]
        added = _as_given(names, [split_name(name)[0] for name in names])
        sources = np.where(sources < 0, len(table) + np.cumsum(sources < 0) - 1, sources)
        table = pd.concat([table, added], ignore_index=True)
    table = table.iloc[sources]
    if isinstance(step, MatchFeatures):
        table = table.assign(declared=[step.declared_.get(column) for column in step.columns])
    return table


def is_of_cohort(stratum: str, cohort: str) -> bool:
    """Whether a stratum, such as ``nki / stage II``, lies within a cohort."""
    return f" / {cohort} / " in f" / {stratum} / "
