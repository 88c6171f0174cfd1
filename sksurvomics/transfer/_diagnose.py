"""How a new table differs from the one that a model was fitted on."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.clinical import age_unit
from sksurvomics.core.matching import fitted_columns, match_views
from sksurvomics.core.messages import listing
from sksurvomics.core.recoding import Declarations, toml_lines
from sksurvomics.core.views import (
    CLINICAL,
    ORIGIN,
    RESERVED,
    STRATA,
    Features,
    Views,
    split_name,
    view_positions,
)
from sksurvomics.core.walker import Walk, walk
from sksurvomics.heads import CauseSpecific
from sksurvomics.preprocessing import ADAPT, Finding, MatchFeatures, ViewScaler, announce


def diagnose(model: BaseEstimator, X: Features, recode: Declarations | None = None) -> pd.DataFrame:
    """Say whether new patients can have been measured as a model's training patients were.

    Prediction raises or warns of these findings, and :func:`adapt` acts on them. They come from
    what the model's :class:`ViewScaler` stores; without one, only the names are compared.

    Parameters
    ----------
    model : estimator
        A fitted model, pipeline or search.
    X : DataFrame
        New patients, under their own column names.
    recode : mapping, optional
        What ``X``'s clinical columns mean, as in :meth:`Cohort.recode`.

    Returns
    -------
    DataFrame
        A row for each of the model's omics views, clinical columns and strata. It has the model's
        ``name`` for it, the name ``matched`` in ``X``, the ``finding``, whether prediction is
        ``refused``, and the ``detail`` and ``remedy`` in words. The findings are:

        - ``"ok"``;
        - ``"absent"``: ``X`` lacks it; ``"absent_features"``: ``X`` lacks some of a view;
        - ``"scale"``: an assay on another scale; ``"shift"``: another batch or cancer type;
        - ``"unit"``: a number that is, or may be, in another unit;
        - ``"labels"``: labels that may be the model's in other words; ``"new_labels"``: new kinds;
        - ``"outliers"``: a few patients far from the rest; ``"mixed"``: many such patients;
        - ``"new_cohort"``: the model is of combined cohorts, and these patients are of none.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(200, {"rna": ("count", 60)}, random_state=0).to_xy("os")
    >>> model = make_model("auto").fit(X[:150], y[:150])
    >>> new = X[150:].assign(clinical__age=X["clinical__age"] * 12)
    >>> diagnose(model, new).query("refused")[["name", "finding"]].values.tolist()
    [['clinical__age', 'unit']]
    """
    check_is_fitted(model)
    matched: dict[str, Any] = {}
    findings: list[Finding] = []
    if fitted_columns(model) is not None:
        match = Match(model, X, recode)
        matched, findings, X = _their_names(match.step), list(match.findings()), match.table
    first = walk(model).steps[0]
    given = _their_names(first) if isinstance(first, MatchFeatures) else {}
    for scaler, data, _ in first_scalers(walk(model), X):
        matched = matched or {view: view for view in data.omics}
        findings += [f._replace(name=given.get(f.name) or f.name) for f in scaler._findings(data)]
    gravest = {f.name: f for f in sorted(reversed(findings), key=lambda f: f.refused)}
    rows = [
        (name, matched.get(name, name), *gravest.get(name, (name, "ok", False, "", ""))[1:])
        for name in matched | gravest
    ]
    return pd.DataFrame(rows, columns=["name", "matched", "finding", "refused", "detail", "remedy"])


def align_features(model: Any, X: pd.DataFrame, *, allow_absent: bool = False) -> pd.DataFrame:
    """Give new patients the columns that a model was fitted on.

    Genes are matched by identity, so symbols, Entrez and Ensembl IDs find one another. Extra
    columns are dropped, and a view that is wholly absent becomes a missing view. The values stay
    as they are: for another platform, see :func:`adapt`.

    Parameters
    ----------
    model : estimator
        A model or pipeline fitted on a DataFrame.
    X : DataFrame
        New patients, with ``view__feature`` columns in any order.
    allow_absent : bool, default=False
        Whether features absent from a view that is otherwise there become NaN. By default they
        are an error that names them. ``ViewScaler`` imputes a few; many need :func:`adapt`.

    Returns
    -------
    DataFrame
        ``X`` with the model's columns, in the model's order.
    """
    match = Match(model, X)
    announce(finding for finding in match.findings(allow_absent) if finding.refused)
    return match.table


class Match:
    """A new table's columns, found by the names that a model has for them.

    Attributes
    ----------
    columns, found : ndarray
        The model's columns, and which of them the table has.
    step : MatchFeatures
    table : DataFrame
        The new patients with the model's columns and units, blank where they are absent.
    """

    def __init__(self, model: BaseEstimator, X: pd.DataFrame, recode: Declarations | None = None):
        self.columns = needed_columns(model)
        self.step = MatchFeatures(self.columns, recode, _units(model)).fit(X)
        self.table, self.found = self.step.transform(X), self.step.sources_ >= 0
        spare = map(split_name, X.columns.difference(self.step.feature_names_in_, sort=False))
        self._spare = [feature for view, feature in spare if view == CLINICAL]

    def findings(self, allow_absent: bool = False) -> Iterator[Finding]:
        """Yield what is absent, and what is known to be in another unit."""
        fill = f"Add what is absent, or pass allow_absent=True to fill it in, or use {ADAPT}."
        fill = "The training means stand in." if allow_absent else fill
        for view, where in view_positions(self.columns.tolist()).items():
            absent = self.columns[where[~self.found[where]]].tolist()
            refused = len(absent) < len(where) and not allow_absent
            if view in RESERVED:
                yield from (self._absent_column(column, refused, fill) for column in absent)
            elif len(absent) == len(where):
                detail = f"No patient has the view {view!r}."
                yield Finding(view, "absent", False, detail, "It counts as missing.")
            elif absent:
                detail = f"View {view!r} lacks {len(absent)} of the model's {len(where)} features"
                detail += f": {listing(absent, 10)}."
                yield Finding(view, "absent_features", refused, detail, fill)
        for name in self.step.converted_:
            unit = self.step.declared_[name]["unit"]
            detail = f"The model has {name!r} in {unit}, and these patients in another unit."
            yield Finding(name, "unit", True, detail, f"To convert it, use {ADAPT}.")

    def _absent_column(self, column: str, refused: bool, fill: str) -> Finding:
        view, feature = split_name(column)
        if column == ORIGIN:
            detail = "The model is of combined cohorts, and X does not say which these are from."
            remedy = f"Name one in {ORIGIN!r} or, for a new cohort, use {ADAPT}."
            return Finding(column, "new_cohort", True, detail, remedy)
        if view == STRATA:
            detail, refused = f"The model is stratified by {feature!r}.", True
            remedy = "Add it to the clinical table."
        else:
            detail, remedy = f"The clinical data lack {feature!r}.", fill
        if near := self.likely_name(feature):
            lines = toml_lines({"columns": {near: {"rename": feature}}})
            remedy += f" If it is {near!r}, say so in cohort.toml, or recode=:\n{lines}"
        return Finding(column, "absent", refused, detail, remedy)

    def likely_name(self, feature: str) -> str | None:
        """Return a clinical column that nothing matched, and whose name is like this one."""
        inside = [name for name in self._spare if feature.lower() in name.lower().split("_")]
        return next(iter(inside or get_close_matches(feature, self._spare, 1, 0.9)), None)


def _units(model: BaseEstimator) -> dict[str, str]:
    """Return the units that a model is known to take. An adapted one takes its cohort's."""
    steps = () if hasattr(model, "adaptation_") else walk(model).everything()
    units: dict[str, str] = {}
    for encoder in (e for _, step in steps if isinstance(step, ViewScaler) for e in step.encoders_):
        tails = getattr(encoder, "tails", None)
        unit = encoder.unit or age_unit(encoder.feature, {}, [] if tails is None else tails[-1, 1:])
        units |= {encoder.feature: unit} if unit else {}
    return units


def needed_columns(model: BaseEstimator) -> NDArray[Any]:
    """Return the columns that a model takes. With competing causes, each may have its own."""
    parts = walk(model)
    by_cause = len(parts.steps) == 1 and isinstance(parts.head, CauseSpecific)
    models = parts.head.estimators_.values() if by_cause else [model]
    columns = [fitted_columns(member) for member in models]
    if columns[0] is None:
        raise ValueError("The model has no column names to align to. Fit it on a DataFrame first.")
    return pd.unique(np.concatenate(columns))  # type: ignore[arg-type]


class ScalerInput(NamedTuple):
    """A model's first scaler, the new patients as they reach it, and the named steps after it."""

    scaler: ViewScaler
    data: Views
    later: list[tuple[str, Any]]


def first_scalers(parts: Walk, X: Features) -> Iterator[ScalerInput]:
    """Pass patients through a model as far as its scaler, or as far as each member's."""
    steps = named_steps(parts)
    for at, (_, step) in enumerate(steps):
        if isinstance(step, ViewScaler):
            yield ScalerInput(step, match_views(step, X), steps[at + 1 :])
            return
        if step is not parts.head:
            X = step.transform(X)
    for member in parts.members.values():
        first = member.steps[0]
        columns = None if isinstance(first, MatchFeatures) else fitted_columns(first)
        yield from first_scalers(member, X if columns is None else X[columns])


def named_steps(parts: Walk) -> list[tuple[str, Any]]:
    """Return a model's steps, under names that one pipeline can have."""
    return [(name.replace("__", "_") or "model", step) for name, step in parts.named_steps.items()]


def _their_names(step: MatchFeatures) -> dict[str, Any]:
    """Return the new table's name for each omics view and each reserved column, or None."""
    theirs = np.array([*step.feature_names_in_, None], dtype=object)[step.sources_]
    names: dict[str, Any] = {}
    for column, name in zip(step.columns, theirs, strict=True):
        if (view := split_name(column)[0]) in RESERVED:
            names[column] = name
        elif names.get(view) is None:
            names[view] = None if name is None else split_name(name)[0]
    return names
