"""A score's hazard ratio, alone and adjusted for the clinical columns."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from sksurvomics.core.leaks import name_key
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.training_patients import risk_groups
from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Floats
from sksurvomics.evaluation._patients import OTHER, as_levels, count_patients
from sksurvomics.evaluation._record import HeldOutSet
from sksurvomics.metrics import cox_ratios, wald_table

#: The score's name in a table of ratios.
SCORE = "risk score"
#: What the columns of Fine and Gray's ratios start with.
FINE_GRAY = "fine_gray_"
#: The factor on a standard error, if each patient also trains the models that score the others.
SHARED_TRAINING = np.sqrt(2)

Term = tuple[str, str, str | None]  # a variable, a level, and a unit; no unit for the blanks

_LABELS = ["variable", "level", "unit"]
_OWN = ["own_ratio", "own_lower", "own_upper", "own_p_value"]
_ALONE = ["univariable_ratio", "univariable_lower", "univariable_upper"]
_EVENTS_PER_TERM, _MOST_TERMS = 5, 40  # Vittinghoff and McCulloch (2007)
_USUAL_COLUMNS = re.compile(r"(^|_)(age|stage|grade)($|_)")  # kept first, if not all can be
_RARE = 0.03  # levels with smaller shares of the patients are pooled
# With less of its variance its own, no two like patients differ by one deviation of a score.
_LEAST_OWN = 0.03
_FEWEST_IN_REFERENCE = 3  # events


class Covariates:
    """The clinical columns as terms of a Cox model, as many as the events allow.

    A number is one term, and a category has one for each level but the first. Patients with a
    blank stay in, with a term of their own that is not reported.

    Attributes
    ----------
    matrix : ndarray of shape (n_patients, n_terms)
    terms : list of tuple
    used, left_out : list of str
        The columns that there were, or were not, enough events for.
    """

    def __init__(self, clinical: pd.DataFrame, outcome: Outcome):
        room = min(outcome.n_patients(outcome.event) // _EVENTS_PER_TERM, _MOST_TERMS) - 1
        self.terms: list[Term] = []
        self.used: list[str] = []
        self.left_out: list[str] = []
        columns: list[pd.Series] = []
        varying = [name for name, column in clinical.items() if column.nunique() > 1]
        blanks = {name: outcome.n_patients(clinical[name].isna().to_numpy()) for name in varying}
        for name in sorted(
            varying, key=lambda n: (not _USUAL_COLUMNS.search(name_key(n)), blanks[n])
        ):
            terms = _terms(name, clinical[name], outcome)
            if len(self.terms) + len(terms) > room:
                self.left_out.append(name)
                continue
            self.used.append(name)
            self.terms += terms
            columns += terms.values()
        self.matrix = np.array(columns, dtype=np.float64).reshape(len(columns), len(outcome)).T


def hazard_ratios(
    held: HeldOutSet,
    model: str,
    covariates: Covariates,
    folds: Sequence[HeldOutSet] = (),
    adjust_score: bool = True,
) -> pd.DataFrame:
    """Return the ratios of a model's score and, in one Cox model with it, of the clinical columns.

    ``held`` may be the mean of some ``folds``. ``attrs["left_out"]`` are columns not adjusted for.
    With competing causes, the columns come a second time, as ``fine_gray_hazard_ratio`` and so on.
    """
    table = _ratios(held, model, covariates, folds, adjust_score, False)
    if held.curve_name == "incidence":
        of_incidence = _ratios(held, model, covariates, folds, adjust_score, True)
        table = table.join(of_incidence.drop(columns="unit").add_prefix(FINE_GRAY))
    table.attrs = {"left_out": covariates.left_out}
    return table


def risk_levels(held: HeldOutSet, reference: str) -> pd.Categorical:
    """Return a reference's groups, lowest risk first: its labels, its few values or its thirds."""
    risk, labels = pd.Series(held.predictions[reference].risk), held.references[reference].labels
    if labels is not None:
        own = labels[held.patients.index]
        return pd.Categorical(own, risk.groupby(own).mean().sort_values().index, ordered=True)
    if (levels := as_levels(risk)).dtype == "category":
        return levels.array.as_ordered()
    return risk_groups(risk.to_numpy(), np.quantile(risk, [1 / 3, 2 / 3]))


def _ratios(
    held: HeldOutSet,
    model: str,
    covariates: Covariates,
    folds: Sequence[HeldOutSet],
    adjust_score: bool,
    subdistribution: bool,
) -> pd.DataFrame:
    """Return Cox's ratios, of the predicted log hazard; or Fine and Gray's, of the ranking."""
    Z, level = covariates.matrix, held.settings.level
    cox = partial(
        cox_ratios, held.followed, confidence_level=level, subdistribution=subdistribution
    )
    labels = pd.DataFrame(covariates.terms, columns=_LABELS)

    def score_of(name: str, part: HeldOutSet = held) -> Floats:
        found = part.predictions[name]
        return found.risk if subdistribution or found.log_hazard is None else found.log_hazard

    def beyond(name: str, columns: Floats) -> Floats | None:
        """Return the part of a score that some columns leave, unless that is next to nothing.

        It is taken fold by fold. A fold's clinical coefficients err against its own patients, and
        what one regression left of them would pass for a protective effect of the score.
        """
        if name not in held.predictions:
            return None
        total, count = np.zeros((2, len(Z)))
        for fold in folds or [held]:
            at = held.patients.index.get_indexer(fold.patients.index)
            total[at] += _residuals(score_of(name, fold), columns[at])
            count[at] += 1
        own = total / count
        return own if own.var() > 1e-3 * score_of(name).var() else None

    def fit(row: str, score: Floats | None, *beside: Floats | None) -> pd.DataFrame:
        """Return the score's ratio per standard deviation, and then those of the other columns."""
        others = np.column_stack([Z[:, :0], *(each for each in beside if each is not None)])
        table = cox(pd.DataFrame(np.column_stack([_per_deviation(score, others), others])))
        if held.shares_training:
            coef, _, upper = np.log(table.iloc[:1, :3].to_numpy().T)
            error = SHARED_TRAINING * (upper - coef) / ndtri((1 + level) / 2)
            table.iloc[:1] = wald_table(coef, error, level)
        score_rows.append(pd.DataFrame([(SCORE, row, "per SD")], columns=_LABELS).join(table))
        return table[1:].reset_index(drop=True)

    def adjusted(row: str, own: Floats | None, columns: Floats) -> pd.DataFrame:
        return fit(row, None if own is None else score - _residuals(score, columns) + own, columns)

    score, score_rows = score_of(model), list[pd.DataFrame]()
    fit("unadjusted", score)
    own = beyond(model, Z) if adjust_score else None
    variables = labels.join(adjusted("adjusted", own, Z))
    if not (covariates.used and adjust_score):
        score_rows.pop()
    # A curved effect of age alone can keep the whole score's adjusted ratio above 1.
    clinical_part = None if subdistribution else held.predictions[model].without_omics
    if clinical_part is not None and np.ptp([clinical_part, score - clinical_part], 1).min() > 1e-6:
        fit("omics part", score - clinical_part, Z, clinical_part)
    if covariates.used and own is not None:
        # The baseline's curved effects are adjusted for too, or the omics would get their credit.
        variables[_OWN] = fit("beyond clinical", own, Z, beyond(CLINICAL, Z))
    for name in held.references if model not in held.references else ():
        if name in held.predictions:
            columns = _reference_terms(held, name)
            adjusted(f"adjusted for {name}", beyond(model, columns), columns)
    for _, terms in labels.groupby("variable"):
        alone = cox(pd.DataFrame(Z[:, terms.index]))
        variables.loc[terms.index, _ALONE] = alone.to_numpy()[:, :3]
    tables = [*score_rows, variables.dropna(subset="unit")]
    return pd.concat([table for table in tables if len(table)]).set_index(_LABELS[:2])


def _reference_terms(held: HeldOutSet, name: str) -> Floats:
    """Return columns that allow a reference a curved effect, so that a model gets no credit for it.

    Its ranks are among them, and so another scale changes little.
    """
    risk = held.predictions[name].risk
    if held.references[name].labels is not None or as_levels(pd.Series(risk)).dtype == "category":
        return pd.get_dummies(risk_levels(held, name), drop_first=True).to_numpy(np.float64)
    normal = ndtri(rankdata(risk) / (len(risk) + 1))
    return np.column_stack([risk / risk.std(), normal, normal**2])


def _residuals(score: Floats, Z: Floats) -> Floats:
    """Return what a linear regression on some columns leaves of a score."""
    score, Z = score - score.mean(), Z - Z.mean(axis=0)
    return score - Z @ np.linalg.lstsq(Z, score)[0]


def _per_deviation(score: Floats | None, Z: Floats) -> Floats:
    """Return a score in standard deviations, or 0 if it is constant or the columns determine it."""
    if (
        score is None
        or np.ptp(score) < 1e-6
        or _residuals(score, Z).var() < _LEAST_OWN * score.var()
    ):
        return np.zeros(len(Z))
    return score / score.std(ddof=1)


def _terms(name: str, column: pd.Series, outcome: Outcome) -> dict[Term, pd.Series]:
    terms: dict[Term, pd.Series] = {}
    if column.dtype.kind != "f":
        counts = count_patients(column, outcome.patients)
        shares = counts / counts.sum()
        rare = shares.index[(shares < _RARE) | (shares.index == OTHER)]
        if 1 < len(rare) < len(shares):
            levels = [*shares.index.drop(rare), OTHER]
            column = column.astype(object).mask(column.isin(rare), OTHER)
            column = column.astype(pd.CategoricalDtype(levels))
        events = count_patients(column[outcome.event], outcome.patients[outcome.event])
        # No level has a ratio against one with hardly any events, or with its strata to itself.
        compared = column[column.groupby(outcome.strata).transform("nunique") > 1]
        usable = events.index.isin(compared) & (events >= _FEWEST_IN_REFERENCE)
        base = next(iter(events.index[usable]), events.idxmax())
        for level in events.index.drop(base):
            terms[name, level, f"vs {base}"] = column == level
    elif column.nunique() == 2:
        terms[name, f"{column.max():g}", f"vs {column.min():g}"] = column == column.max()
    else:
        # A power of ten near the spread, so that no ratio reads 1.00: age goes by 10 years.
        step = 10 ** np.floor(np.log10(column.std()) + 0.25)
        step = max(step, 1) if (column.dropna() % 1 == 0).all() else step
        terms[name, "", f"per {step:,g}"] = (column - column.mean()).fillna(0) / step
    if column.isna().any():
        terms[name, "", None] = column.isna()
    return terms
