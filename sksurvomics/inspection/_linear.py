"""A model's coefficients, traced back through its steps to the user's own columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer

from sksurvomics.core.matching import fitted_columns, input_names
from sksurvomics.core.messages import listing
from sksurvomics.core.views import assay_of, split_name
from sksurvomics.heads import ClosedFormHead, SignatureCox
from sksurvomics.inspection._steps import (
    Columnwise,
    coefficients,
    risk_steps,
    source_columns,
    step_input,
)
from sksurvomics.preprocessing import PresenceFlags, SelectViews, ViewScaler

# Each multiplies a column by a number, and adds another.
_RESCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_AS_GIVEN = {
    "kind": "number",
    "before": "",
    "centre": 0.0,
    "scale": 1.0,
    "after": "",
    "lower": -np.inf,
    "upper": np.inf,
    "blank": np.nan,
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
    for previous, step in zip([None, *front], front, strict=False):
        if previous is not None:
            table = table.iloc[step_input(previous, step)]
        name = type(step).__name__
        if isinstance(step, ViewScaler):
            if any(isinstance(s, (ViewScaler, *_RESCALERS)) for s in front[: front.index(step)]):
                raise ValueError(_has_none(wanted, "it scales twice. Let ViewScaler come first"))
            table = _scaled(table, step, cohort)
        elif isinstance(step, _RESCALERS):
            table = _rescaled(table, step)
        elif isinstance(step, Columnwise | SelectorMixin | SimpleImputer | PresenceFlags):
            table = _selected(table, step)
        else:
            raise ValueError(_has_none(wanted, f"your columns cannot be followed through {name}"))
    return LinearPart(steps, table.reset_index(drop=True).assign(coef=coef))


def in_own_units(columns: pd.DataFrame, z: ArrayLike) -> NDArray[np.float64]:
    """Return the value of each numeric column that is scaled to ``z``."""
    value = np.array(columns.centre + columns.scale * z, dtype=np.float64)
    for name, inverse in ("log1p", np.expm1), ("arcsinh", np.sinh):
        logged = columns.before.str.startswith(name).to_numpy(dtype=bool)
        value[logged] = inverse(value[logged])
    return value


def lower_of_two_values(columns: pd.DataFrame) -> pd.Series:
    """Return 0 for a column coded 0 and 1, 1 for one coded 1 and 2, and NaN for a measurement.

    The scale tells: it is half the step, or the standard deviation of a share.
    """
    lower = np.floor(columns.centre)
    share = columns.centre - lower
    binary = (columns.scale == 0.5) | np.isclose(columns.scale**2, share * (1 - share), atol=0)
    copy_number = [view for view in columns.view.unique() if assay_of(view) == "cnv"]
    return lower.where(binary & (columns.before == "") & ~columns.view.isin(copy_number))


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
    return pd.DataFrame({"source": names, "view": views, **_AS_GIVEN, **_UNTOUCHED})


def _scaled(table: pd.DataFrame, scaler: ViewScaler, cohort: str | None) -> pd.DataFrame:
    sources = scaler.source_columns()
    described = scaler.describe_columns(cohort).reset_index(drop=True).assign(**_UNTOUCHED)
    described[["before", "after"]] = described[["before", "after"]].map(_text)
    described["source"] = table.source.to_numpy()[sources]
    described["view"] = _view_names(scaler, input_names(scaler))[sources]
    described.loc[described.kind == "stratum", list(_AS_GIVEN)] = list(_AS_GIVEN.values())
    described["filled"] = described.blank.where(described.view.isin(scaler.imputed_))
    # An earlier step has filled in the blanks, so the scaler's own value is never used.
    described.loc[table.filled.notna().to_numpy()[sources], "blank"] = np.nan
    cohorts = {name for scalers in scaler.scalers_.values() for name in scalers}
    if cohort is None and len(cohorts) > 1:  # calls, such as mutations, have one scale in them all
        scales = pd.DataFrame({name: scaler.describe_columns(name).scale for name in cohorts})
        shared = scales.max(axis=1).where(scales.nunique(axis=1) == 1).to_numpy()
        described["scale"] = np.where(described.view.isin(scaler.scalers_), shared, described.scale)
    return described


def _text(cell: object) -> str:
    return cell if isinstance(cell, str) else ""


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


def _selected(table: pd.DataFrame, step: BaseEstimator) -> pd.DataFrame:
    """Follow a step that picks columns, fills in their blanks, or adds flags of what is missing."""
    fill: ArrayLike = np.nan
    if isinstance(step, SimpleImputer):
        fill = pd.to_numeric(pd.Series(step.statistics_), errors="coerce").to_numpy(np.float64)
    elif isinstance(step, SelectViews) and step.fill_missing is not None:
        fill = step.fill_missing
    elif isinstance(step, PresenceFlags) and step.omics == "zero":
        fill = np.where(table.view.isin(step.flagged_), 0, np.nan)
    table = table.assign(filled=np.where(table.filled.isna(), fill, table.filled))
    sources = source_columns(step)
    if (sources < 0).any():
        names = step.get_feature_names_out()[sources < 0]
        added = _as_given(names, [split_name(name)[0] for name in names])
        sources = np.where(sources < 0, len(table) + np.cumsum(sources < 0) - 1, sources)
        table = pd.concat([table, added], ignore_index=True)
    return table.iloc[sources]


def check_cohort(part: LinearPart, cohort: str | None) -> None:
    """Refuse the name of a cohort that the model was not trained on."""
    strata = part.head.baseline_.labels if isinstance(part.head, ClosedFormHead) else []
    if cohort is not None and not any(is_of_cohort(stratum, cohort) for stratum in strata):
        known = f"Its strata are {listing(strata, 20)}." if strata else "It has only one."
        raise ValueError(f"The model was not trained on a cohort named {cohort!r}. {known}")


def is_of_cohort(stratum: str, cohort: str) -> bool:
    """Whether a stratum, such as ``nki / stage II``, lies within a cohort."""
    return f" / {cohort} / " in f" / {stratum} / "
