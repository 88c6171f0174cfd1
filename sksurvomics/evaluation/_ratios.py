"""A score's hazard ratio, alone and adjusted for the clinical columns."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sksurvomics.core.leaks import name_key
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Floats
from sksurvomics.evaluation._patients import OTHER, count_patients
from sksurvomics.evaluation._record import HeldOutSet
from sksurvomics.metrics import cox_ratios, wald_table

#: The score's name in a table of ratios.
SCORE = "risk score"
#: The factor on a standard error, if each patient also trains the models that score the others.
SHARED_TRAINING = np.sqrt(2)

Term = tuple[str, str, str | None]  # a variable, a level, and a unit; no unit for the blanks

_LABELS, _OWN = ["variable", "level", "unit"], ["own_ratio", "own_lower", "own_upper"]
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
    """
    Z, level = covariates.matrix, held.settings.level

    def fit(row: str, score: Floats | None, beside: Floats | None = None) -> pd.DataFrame:
        """Return the score's ratio per standard deviation, and then those of any terms."""
        terms = [] if row == "unadjusted" else covariates.terms
        others = Z[:, : len(terms)] if beside is None else np.column_stack([Z, beside])
        columns = pd.DataFrame(np.column_stack([_per_deviation(score, others), others]))
        table = cox_ratios(held.followed, columns, confidence_level=level)
        if held.shares_training:
            coef, _, upper = np.log(table.iloc[:1, :3].to_numpy().T)
            error = SHARED_TRAINING * (upper - coef) / ndtri((1 + level) / 2)
            table.iloc[:1] = wald_table(coef, error, level)
        labels = pd.DataFrame([(SCORE, row, "per SD"), *terms], columns=_LABELS)
        return labels.join(table).dropna(subset="unit").set_index(_LABELS[:2])

    score, clinical_part = _score(held, model), held.predictions[model].without_omics
    own = _beyond_clinical(held, model, Z, folds) if adjust_score else None
    adjusted = fit("adjusted", None if own is None else score - _residuals(score, Z) + own)
    tables, variables = [fit("unadjusted", score)], adjusted[1:]
    if covariates.used and adjust_score:
        tables.append(adjusted[:1])
    # A curved effect of age alone can keep the whole score's adjusted ratio above 1.
    if clinical_part is not None and np.ptp([clinical_part, score - clinical_part], 1).min() > 1e-6:
        tables.append(fit("omics part", score - clinical_part, clinical_part)[:1])
    if covariates.used and own is not None:
        # The baseline's curved effects are adjusted for too, or the omics would get their credit.
        beyond = fit("beyond clinical", own, _beyond_clinical(held, CLINICAL, Z, folds))
        tables.append(beyond[:1])
        variables = variables.join(beyond.iloc[1:, 1:4].set_axis(_OWN, axis=1))
    table = pd.concat([*tables, variables] if len(variables) else tables)
    table.attrs = {"left_out": covariates.left_out}
    return table


def _score(held: HeldOutSet, model: str) -> Floats:
    found = held.predictions[model]
    return found.risk if found.log_hazard is None else found.log_hazard


def _beyond_clinical(
    held: HeldOutSet, model: str, Z: Floats, folds: Sequence[HeldOutSet]
) -> Floats | None:
    """Return the part of a score that the clinical columns leave, unless that is next to nothing.

    It is taken fold by fold. A fold's clinical coefficients err against its own patients, and what
    one regression left of them would pass for a protective effect of the score.
    """
    if model not in held.predictions:
        return None
    total, count = np.zeros((2, len(Z)))
    for fold in folds or [held]:
        at = held.patients.index.get_indexer(fold.patients.index)
        total[at] += _residuals(_score(fold, model), Z[at])
        count[at] += 1
    own = total / count
    return own if own.var() > 1e-3 * _score(held, model).var() else None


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
