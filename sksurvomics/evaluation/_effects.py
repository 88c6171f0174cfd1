"""A treatment's effect in some patients of a trial, and the tests of whether it varies."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

from sksurvomics import cox
from sksurvomics.core.outcome import Outcome, as_outcome
from sksurvomics.core.views import CLINICAL, SEPARATOR, STRATA, Views, parse_views
from sksurvomics.cox import Floats, PartialLikelihood
from sksurvomics.evaluation._patients import as_levels
from sksurvomics.evaluation._ratios import Covariates
from sksurvomics.heads import AdaptiveCox
from sksurvomics.metrics import LifeTable, cox_ratios, wald_table
from sksurvomics.model_selection import Indices

LEVEL = 0.95
Z_95 = stats.norm.ppf((1 + LEVEL) / 2)

_TAIL = 0.025  # of a marker's values, at either end, which are drawn in
_FLIPS = 2000
_CLINICAL_ODDS = 1 / 3  # against an omics view; clinical columns can also be tested by name


@dataclass
class Trial:
    """The follow-up of two arms, of which 1 is treated, and the horizon."""

    outcome: Outcome
    arm: Indices
    time: float

    @cached_property
    def weights(self) -> Floats:
        """What gives both arms the same mix of strata; 0 in a stratum that has only one arm."""
        share = pd.Series(self.arm).groupby(self.outcome.strata).transform("mean").to_numpy()
        overall = self.arm.mean()
        weights = np.where(self.arm, overall, 1 - overall) / np.where(self.arm, share, 1 - share)
        return weights * (share % 1 > 0)

    def effect(self, rows: Any, inflation: float = 1) -> dict[str, float]:
        """Return the hazard ratio and the gain in restricted mean survival, in a mask's rows.

        ``inflation`` is a factor on their standard errors.
        """
        own, weighted = self.outcome.rows(rows), replace(self.outcome, weight=self.weights)
        coef, upper = np.full((2, 1), np.nan)
        if own.event.any():
            coef, _, upper = np.log(cox_ratios(own, pd.DataFrame(self.arm[rows])).to_numpy().T[:3])
        ratio = wald_table(coef, inflation * (upper - coef) / Z_95, LEVEL).iloc[0]
        arms = [rows & (self.arm == arm) & (self.weights > 0) for arm in (0, 1)]
        (control, first), (treated, second) = (
            LifeTable(weighted.rows(arm)).restricted_mean(self.time) if arm.any() else [np.nan] * 2
            for arm in arms
        )
        sizes = {"n_patients": len(own), "n_events": own.event.sum()}
        means = {"rmst_control": control, "rmst_treated": treated}
        error = inflation * np.sqrt(first + second)
        return sizes | dict(ratio) | means | gain(treated - control, error)

    def effects(self, groups: pd.Series, inflation: float = 1) -> pd.DataFrame:
        """Return the effect in each level of a categorical column."""
        levels = groups.cat.remove_unused_categories().cat.categories
        masks = ((groups == level).to_numpy() for level in levels)
        return pd.DataFrame([self.effect(mask, inflation) for mask in masks], levels)

    def interaction(self, marker: pd.Series) -> dict[str, Any]:
        """Return Wald's test of arm × marker, and for one term the ratio of the hazard ratios."""
        known = marker.notna().to_numpy()
        outcome, arm = self.outcome.rows(known), self.arm[known, None] - 0.5
        marker, curve = marker[known], []
        if as_levels(marker).dtype != "category":
            # Outliers, or a curved effect on risk that a line misses, would pass for interaction.
            scores = stats.norm.ppf((stats.rankdata(marker) - 0.5) / len(marker))
            marker, curve = marker.clip(*marker.quantile([_TAIL, 1 - _TAIL])), [scores, scores**2]
        terms = Covariates(pd.DataFrame({"marker": marker.array}), outcome)
        found: dict[str, Any] = {"n_patients": known.sum(), "pvalue": np.nan}
        if not (width := len(terms.terms)):
            return found
        main, likelihood = terms.matrix - terms.matrix.mean(axis=0), PartialLikelihood(outcome)
        Z = np.column_stack([main * arm, main, arm, *curve])
        coef = cox.newton(Z, likelihood, np.full(Z.shape[1], 1e-9), tol=1e-6).coef
        at = np.flatnonzero(~cox.unidentified(Z, likelihood.at(Z @ coef))[:, :width].any(axis=0))
        covariance = cox.coefficient_covariance(Z, likelihood, Z @ coef)[np.ix_(at, at)]
        if len(at):
            statistic = coef[at] @ np.linalg.solve(covariance, coef[at])
            found["pvalue"] = stats.chi2.sf(statistic, len(at))
        if len(at) == width == 1:
            found |= dict(wald_table(coef[at], np.sqrt(covariance[0]), LEVEL).iloc[0, :3])
            found["unit"] = " ".join(map(str, terms.terms[0][1:])).strip()
        return found


def gain(estimate: float, error: float) -> dict[str, float]:
    """Return a gain with its interval."""
    lower, upper = estimate - Z_95 * error, estimate + Z_95 * error
    return {"gain": estimate, "gain_lower": lower, "gain_upper": upper, "gain_error": error}


def variation_test(scaled: Views, outcome: Outcome, arm: Indices, seed: int) -> pd.DataFrame:
    """Return a p-value for each view of the scaled baseline data, and for all together.

    Each patient contributes their martingale residual, under a model with no variation in the
    hazard ratio, times their centred arm. Randomisation makes each contribution's sign arbitrary,
    so flipping the signs gives the p-value of a view's features predicting them.
    """
    # With a baseline for each arm, an average effect that fades is not taken for variation.
    X = scaled.X.assign(**{f"{STRATA}{SEPARATOR}randomised arm": arm})
    by_arm = as_outcome(outcome, strata=parse_views(X).strata())
    risk = AdaptiveCox(interactions=False, time_varying=False).fit(X, by_arm).predict(X)
    null = PartialLikelihood(by_arm).at(risk)
    # Events fall unequally on the arms, and more so at low risk: centre the arm among the events.
    known = np.column_stack([np.eye(outcome.strata.max() + 1)[outcome.strata], risk])
    root = np.sqrt(null.expected)
    centred = arm - known @ np.linalg.lstsq(known * root[:, None], arm * root)[0]
    shares, information = -null.gradient * centred, null.expected * centred**2

    signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), (_FLIPS, len(arm)))
    signs[0] = 1
    log_factors, odds = {}, []
    for view in scaled.features:
        Z, present = scaled.filled(view)
        Z[present] -= information @ Z / max(information @ present, 1e-300)
        if size := float(np.einsum("ij,ij", Z, Z)) / max(present.sum(), 1):
            Z *= shares[:, None].astype(Z.dtype)
            log_factors[view] = cox.sign_evidence(Z, signs, size)
            odds.append(_CLINICAL_ODDS if view == CLINICAL else 1.0)
    if not log_factors:
        raise ValueError("No baseline column varies between the patients.")
    table = pd.DataFrame({"pvalue": {view: _pvalue(f) for view, f in log_factors.items()}})
    table["pvalue_adjusted"] = stats.false_discovery_control(table.pvalue)
    table["n_features"] = [len(scaled.positions[view]) for view in table.index]
    chances = np.array(odds)[:, None] / sum(odds)
    overall = _pvalue(logsumexp(list(log_factors.values()), axis=0, b=chances))
    table.loc["all"] = overall, overall, table.n_features.sum()
    return table.astype({"n_features": int}).rename_axis("view")


def _pvalue(log_factors: Floats) -> float:
    """Return the share of flips that reach the observed factor, which is the first.

    The factor's mean over all flips is at most 1, so its inverse bounds a very small p-value.
    """
    share = np.mean(log_factors >= log_factors[0] - 1e-6)
    return float(min(share, np.exp(-max(log_factors[0], 0))))
