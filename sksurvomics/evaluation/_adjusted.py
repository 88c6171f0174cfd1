"""A score's hazard ratio, alone and adjusted for the clinical columns."""

import re

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from sksurvomics.core.leaks import name_key
from sksurvomics.core.outcome import Outcome
from sksurvomics.cox import Floats, PartialLikelihood, coefficient_covariance, newton, unidentified
from sksurvomics.evaluation._characteristics import OTHER

#: The score's name in a table of ratios, and its three rows.
SCORE = "risk score"
ALONE, ADJUSTED, OMICS_PART = ((SCORE, row) for row in ("unadjusted", "adjusted", "omics part"))
RATIOS = ["variable", "level", "unit", "hazard_ratio", "ci_lower", "ci_upper", "p_value"]

Term = tuple[str, str, str | None]  # a variable, a level, and a unit; no unit for the blanks

_EVENTS_PER_TERM, _MOST_TERMS = 5, 40  # Vittinghoff and McCulloch (2007)
_USUAL_COLUMNS = re.compile(r"(^|_)(age|stage|grade)($|_)")  # kept first, if not all can be
_RARE = 0.03  # levels with smaller shares of the patients are pooled
# With less of its variance its own, no two like patients differ by one deviation of a score.
_LEAST_OWN = 0.03
_RIDGE = 1e-9  # keeps the ratio of a level without events finite, and moves no other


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
        room = min(outcome.event.sum() // _EVENTS_PER_TERM, _MOST_TERMS) - 1
        self.terms: list[Term] = []
        self.used: list[str] = []
        self.left_out: list[str] = []
        columns: list[pd.Series] = []
        varying = [name for name, column in clinical.items() if column.nunique() > 1]
        blanks = clinical.isna().sum()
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
        self,
        score: Floats | None,
        outcome: Outcome,
        level: float,
        *,
        beside: Floats | None = None,
        widen: float = 1.0,
    ) -> pd.DataFrame:
        """Return the ratios of one Cox model of the columns and of a score, if there is one.

        The score's ratio is per standard deviation, and comes first. It is also adjusted for a
        second score ``beside`` it, and ``widen`` multiplies its standard error.
        """
        cox = PartialLikelihood(outcome.with_effective_weights())
        Z, terms = self.matrix, list(self.terms)
        if beside is not None:
            Z, terms = np.column_stack([Z, beside]), [*terms, (SCORE, "beside", None)]
        if score is None:
            fitted = _fit(Z, cox)
        else:
            terms.insert(0, (*(ADJUSTED if terms else ALONE), "per SD"))
            fitted = _fit(np.column_stack([_usable(score, Z), Z]), cox)
            fitted[1, 0] *= widen
        coef, error = fitted
        margin = ndtri((1 + level) / 2) * error
        with np.errstate(over="ignore"):
            ratios = np.exp([coef, coef - margin, coef + margin])
        numbers = zip(*ratios, 2 * ndtr(-np.abs(coef / error)), strict=True)
        rows = [(*term, *row) for term, row in zip(terms, numbers, strict=True) if term[2]]
        return pd.DataFrame(rows, columns=RATIOS).set_index(RATIOS[:2])


def residuals(score: Floats, Z: Floats) -> Floats:
    """Return what a linear regression on some columns leaves of a score."""
    score, Z = score - score.mean(), Z - Z.mean(axis=0)
    return score - Z @ np.linalg.lstsq(Z, score)[0]


def _usable(score: Floats, Z: Floats) -> Floats:
    """Return a score in standard deviations, or 0 if it is constant or the columns determine it."""
    if np.ptp(score) < 1e-6 or residuals(score, Z).var() < _LEAST_OWN * score.var():
        return np.zeros(len(score))
    return score / score.std(ddof=1)


def _terms(name: str, column: pd.Series, outcome: Outcome) -> dict[Term, pd.Series]:
    terms: dict[Term, pd.Series] = {}
    if column.dtype.kind != "f":
        shares = column.value_counts(normalize=True, sort=False)
        rare = shares.index[(shares < _RARE) | (shares.index == OTHER)]
        if 1 < len(rare) < len(shares):
            levels = [*shares.index.drop(rare), OTHER]
            column = column.astype(object).mask(column.isin(rare), OTHER)
            column = column.astype(pd.CategoricalDtype(levels))
        events = column[outcome.event].value_counts(sort=False)
        # Against a level with hardly any events, no other level has a ratio.
        base = next(iter(events.index[events >= 3]), events.idxmax())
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


def _fit(Z: Floats, cox: PartialLikelihood) -> Floats:
    """Return the coefficients and their standard errors; NaN where the data do not settle them."""
    result = np.full((2, Z.shape[1]), np.nan)
    spread = np.where(np.ptp(Z, axis=0) > 0, Z.std(axis=0), np.inf)
    Z = (Z - Z.mean(axis=0)) / spread
    if not Z.size:
        return result
    coef = newton(Z, cox, np.full(Z.shape[1], _RIDGE), tol=1e-6).coef
    error = np.sqrt(coefficient_covariance(Z, cox, Z @ coef).diagonal())
    known = ~unidentified(Z, cox.at(Z @ coef)).any(axis=0)
    result[:, known] = np.array([coef, error])[:, known] / spread[known]
    return result
