"""One call that says who benefits from the treatment of a randomised trial."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

import sksurvomics
from sksurvomics import cox, heads
from sksurvomics.core.outcome import FEWEST, Outcome, Target, as_outcome
from sksurvomics.core.overlap import shared_patients
from sksurvomics.core.recoding import find_column
from sksurvomics.core.views import CLINICAL, RESERVED, STRATA, Views, parse_views, split_name
from sksurvomics.core.walker import walk
from sksurvomics.evaluation._added_value import with_adjusted
from sksurvomics.evaluation._choices import choose_times
from sksurvomics.evaluation._comparison import POWER
from sksurvomics.evaluation._new_cohorts import Patients, training_cohorts
from sksurvomics.evaluation._patients import (
    as_levels,
    characteristics,
    clinical_columns,
    dropped_patients,
    patient_flow,
)
from sksurvomics.evaluation._ratios import SHARED_TRAINING, Covariates
from sksurvomics.evaluation._record import Settings
from sksurvomics.evaluation._result import Reported, median_follow_up, stacked
from sksurvomics.evaluation._sample import check_sample
from sksurvomics.heads import AdaptiveCox, BenefitCox, check_randomised, two_arms
from sksurvomics.metrics import LifeTable, cox_ratios, wald_table
from sksurvomics.model_selection import ALPHA, Indices, RepeatedSurvivalKFold
from sksurvomics.preprocessing import ViewScaler
from sksurvomics.transfer import Carried

_LEVEL = 0.95
_Z_95 = stats.norm.ppf((1 + _LEVEL) / 2)
_TAIL = 0.025  # of a marker's values, at either end, which are drawn in
_FLIPS = 2000
_CLINICAL_ODDS = 1 / 3  # against an omics view; clinical columns can also be tested by name
_FOLDS = 5
_MARKER_COLUMNS = ["n_patients", "hazard_ratio", "ci_lower", "ci_upper", "unit", "pvalue"]
_THIRDS = ["Lowest", "Middle", "Highest"]


@dataclass
class Trial:
    """The follow-up of two arms, of which 1 is treated, and the horizon."""

    outcome: Outcome
    arm: Indices
    time: float

    @cached_property
    def weights(self) -> cox.Floats:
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
        ratio = wald_table(coef, inflation * (upper - coef) / _Z_95, _LEVEL).iloc[0]
        arms = [rows & (self.arm == arm) & (self.weights > 0) for arm in (0, 1)]
        (control, first), (treated, second) = (
            LifeTable(weighted.rows(arm)).restricted_mean(self.time) if arm.any() else [np.nan] * 2
            for arm in arms
        )
        sizes = {"n_patients": len(own), "n_events": own.event.sum()}
        means = {"rmst_control": control, "rmst_treated": treated}
        error = inflation * np.sqrt(first + second)
        return sizes | dict(ratio) | means | _gain(treated - control, error)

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
        main, likelihood = terms.matrix - terms.matrix.mean(axis=0), cox.PartialLikelihood(outcome)
        Z = np.column_stack([main * arm, main, arm, *curve])
        coef = cox.newton(Z, likelihood, np.full(Z.shape[1], 1e-9), tol=1e-6).coef
        at = np.flatnonzero(~cox.unidentified(Z, likelihood.at(Z @ coef))[:, :width].any(axis=0))
        covariance = cox.coefficient_covariance(Z, likelihood, Z @ coef)[np.ix_(at, at)]
        if len(at):
            statistic = coef[at] @ np.linalg.solve(covariance, coef[at])
            found["pvalue"] = stats.chi2.sf(statistic, len(at))
        if len(at) == width == 1:
            found |= dict(wald_table(coef[at], np.sqrt(covariance[0]), _LEVEL).iloc[0, :3])
            found["unit"] = " ".join(map(str, terms.terms[0][1:])).strip()
        return found


@dataclass(eq=False, repr=False)
class Benefit(Reported):
    """What :func:`treatment_benefit` found. Times and gains are in the outcome's unit.

    Attributes
    ----------
    pvalue : float
        Of the test that the hazard ratio is the same for all patients: against any feature, or
        against the predictions of a model that was given.
    average : Series
        The ``hazard_ratio``, and the ``gain`` in restricted mean survival, with 95% intervals.
    variation : DataFrame
        The ``pvalue`` of each view and of ``all``; or the given model's interaction with the arm.
    markers, subgroups : DataFrame
        Each named marker's ``pvalue`` and ratio of hazard ratios; the effect in its levels.
    groups, contrasts : DataFrame
        The effect in thirds of predicted ``benefit`` and of ``risk``; highest less lowest third.
    detectable : Series
        The ratio of two halves' hazard ratios that has 80% power, for a ``marker`` or a ``search``.
    predictions : DataFrame
        Each patient's outcome, arm, held-out predictions and thirds.
    model : BenefitCox
        Fitted on all patients, or the one that was given.
    drivers : Attributions or None
        The features' shares in the benefit, if the search shows variation.
    trial, arms, is_second_trial, is_checked, flow, follow_up, characteristics, notes
        Who was compared, and how.
    """

    pvalue: float
    average: pd.Series
    variation: pd.DataFrame
    markers: pd.DataFrame
    subgroups: pd.DataFrame
    groups: pd.DataFrame
    contrasts: pd.DataFrame
    detectable: pd.Series
    predictions: pd.DataFrame
    model: BenefitCox
    drivers: Any
    trial: Trial
    arms: list[str]
    is_second_trial: bool
    is_checked: bool
    flow: pd.DataFrame
    follow_up: float
    characteristics: dict[str, pd.DataFrame]
    notes: list[str]

    def page(self, **options: Any) -> Any:
        """Return the findings and sections, with any ``title`` and further ``notes``."""
        return sksurvomics.report.benefit_page(self, **options)


def treatment_benefit(
    X: pd.DataFrame,
    y: Target,
    treatment: str,
    control: Any,
    time: float | str | None = None,
    markers: Sequence[str] | str | None = None,
    *,
    treated: Any = None,
    model: BenefitCox | None = None,
    trained_on: Patients | None = None,
    random_state: int = 0,
) -> Benefit:
    """Say what a randomised treatment does on average, and whether some patients gain more.

    Parameters
    ----------
    X : DataFrame
        Raw baseline values and the arm, a row per patient. Arms that the other columns predict
        are refused.
    y : structured array or DataFrame
        The outcomes, timed from randomisation.
    treatment, control, treated
        As in :class:`BenefitCox`.
    time : float or str, optional
        The horizon of restricted mean survival. By default 5 years, or less if follow-up is short.
    markers : list of str, optional
        Columns to test one by one, such as ``"age"`` or ``"rna__ESR1"``. Their tests hold only if
        they were chosen before the outcomes were seen.
    model : BenefitCox, optional
        One that was fitted on another trial. Its ranking is tested, in place of a search.
    trained_on : Cohort or (X, y), optional
        That other trial. It is searched for these patients, who are not called new without that.
    random_state : int, default=0
        Seeds the folds and the test.

    Returns
    -------
    Benefit

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X, y = make_cohort(200, {"rna": ("count", 40)}, random_state=0).to_xy("os")
    >>> X["clinical__arm"] = ["placebo", "drug"] * 100
    >>> treatment_benefit(X, y, "arm", "placebo", markers="age").markers.index.tolist()
    ['age']
    """
    if model is None and trained_on is not None:
        raise ValueError("trained_on= is the trial that a given model was fitted on. Give both.")
    data = parse_views(X)
    column, arms, arm = two_arms(data, treatment, control, treated)
    outcome = as_outcome(y, X).rows(arm >= 0)
    dropped = dropped_patients(X) | ({"another arm or none": sum(arm < 0)} if min(arm) < 0 else {})
    sample, arm = check_sample(data.rows(arm >= 0), outcome, None, None, None), arm[arm >= 0]
    outcome, baseline = sample.outcome, sample.data.X.drop(columns=column)
    if outcome.patient is not None:
        raise ValueError("A patient has several rows. Keep the one that was measured at baseline.")
    if outcome.n_events < FEWEST or len(set(arm[outcome.event])) < 2 or not baseline.shape[1]:
        raise ValueError(
            f"A trial needs at least {FEWEST} events, some in each arm, and some baseline data."
        )
    end = min(outcome.time[arm == each].max() for each in (0, 1))
    horizons, grid = choose_times([outcome], [None], None, time, end)
    trial, is_second = Trial(outcome, arm, float(horizons[-1])), model is not None
    if not trial.weights.any():
        raise ValueError("No stratum has patients of both arms, so the arms cannot be compared.")
    raw, scaled = parse_views(baseline), parse_views(ViewScaler().fit_transform(baseline))
    check_randomised(scaled.X, arm)
    tests, subgroups = _markers(markers, raw, scaled, trial)

    notes, drivers = list[str](), None
    if model is None:
        model = BenefitCox(column, *arms).fit(sample.data.X, outcome)
        variation = variation_test(scaled, outcome, arm, random_state)
        predicted = _cross_fit(model, sample.data.X, trial, random_state)
        if variation.pvalue["all"] < ALPHA:
            drivers = sksurvomics.explain(model, sample.data.X, target="benefit")
    else:
        model, predicted, notes = _second_trial(model, trained_on, baseline, trial, arms)
        ratios = predicted.log_hazard_ratio.round(5)
        variation = pd.DataFrame([trial.interaction(ratios / ratios.std())], ["all"])

    if outcome.time_unit is None:
        notes.append("The unit of time is not known. Name it with time_unit=.")
    everyone = trial.effect(arm >= 0)
    groups, contrasts = _thirds(trial, predicted, 1 if is_second else SHARED_TRAINING)
    n_features = sum(len(scaled.positions[view]) for view in scaled.features)
    by_arm = {arms[k]: (raw.rows(arm == k), outcome.rows(arm == k)) for k in (0, 1)}
    table = sample.as_set(Settings(horizons, grid, _LEVEL, random_state)).table()
    return Benefit(
        pvalue=float(variation.pvalue["all"]),
        average=pd.Series(everyone, name="estimate").rename_axis("measure"),
        variation=variation,
        markers=tests,
        subgroups=subgroups,
        groups=groups,
        contrasts=contrasts,
        detectable=_detectable(everyone, n_features),
        predictions=table.assign(arm=np.array(arms)[arm]).join(predicted),
        model=model,
        drivers=drivers,
        trial=trial,
        arms=arms,
        is_second_trial=is_second,
        is_checked=trained_on is not None,
        flow=patient_flow(len(arm), dropped),
        follow_up=median_follow_up(outcome),
        characteristics={name: characteristics(*each) for name, each in by_arm.items()},
        notes=notes,
    )


def _predict(model: Any, arms: list[pd.DataFrame], time: float, factor: float = 1) -> pd.DataFrame:
    """Return the predictions for patients in both arms, and their thirds. Ties share a third."""
    with warnings.catch_warnings(action="ignore", category=heads.BeyondFollowUpWarning):
        control, treated = (
            heads.restricted_mean_survival_time(model, X, time * factor) / factor for X in arms
        )
    table = pd.DataFrame({"benefit": treated - control, "rmst_control": control})
    table["log_hazard_ratio"] = model.predict(arms[1]) - model.predict(arms[0])
    for by, values in ("benefit", treated - control), ("risk", -control):
        place = (stats.rankdata(np.round(values / time, 6)) - 0.5) / len(values)
        table[f"{by}_third"] = pd.cut(place, [0, 1 / 3, 2 / 3, 1], labels=_THIRDS)
    return table


def _cross_fit(model: BenefitCox, X: pd.DataFrame, trial: Trial, seed: int) -> pd.DataFrame:
    """Predict each fold from the others. A fold has its own model, and so its own thirds."""
    X, parts = model.in_arm(X, trial.arm), []
    for train, test in RepeatedSurvivalKFold(_FOLDS, 1, seed).split(X, trial.outcome):
        arms = [model.in_arm(X.iloc[test], each) for each in (False, True)]
        with warnings.catch_warnings(action="ignore"):  # the fit on all patients has given them
            fitted = model._fit_pipeline(X.iloc[train], trial.outcome.rows(train))
            parts.append(_predict(fitted, arms, trial.time).set_axis(test))
    return pd.concat(parts).sort_index()


def _second_trial(
    model: Any, trained_on: Patients | None, baseline: pd.DataFrame, trial: Trial, arms: list[str]
) -> tuple[BenefitCox, pd.DataFrame, list[str]]:
    """Carry a model to a trial that it has not seen. Return it, its predictions, and notes."""
    model = next((step for step in walk(model).wrappers if isinstance(step, BenefitCox)), None)
    if model is None:
        raise ValueError("model= must be a fitted BenefitCox, such as an earlier result's model.")
    if any(a.casefold() == b.casefold() for a, b in zip(arms, model.arms_[::-1], strict=True)):
        raise ValueError(f"The model's control is {model.arms_[0]!r}: the arms are swapped.")
    carried = Carried(model, model.in_arm(baseline, trial.arm), trial.outcome)
    is_seen = carried.has_seen(trial.outcome, carried.model.predict(carried.X))
    for cohort in [] if trained_on is None else training_cohorts(model, trained_on):
        if not isinstance(cohort.X, pd.DataFrame):
            raise ValueError("To be searched, trained_on= must hold a DataFrame with names.")
        is_seen |= not shared_patients(cohort.X, baseline).empty
    if is_seen:
        raise ValueError(
            "The model was trained on these patients, or on some of them, so they cannot test it. "
            "Give another trial, or leave model= out."
        )
    if carried.why_no_probabilities:
        raise ValueError(carried.why_no_probabilities)
    both = [model.in_arm(pd.DataFrame(carried.X), each) for each in (False, True)]
    return model, _predict(carried.model, both, trial.time, carried.time_factor), carried.notes


def _markers(names: Any, data: Views, scaled: Views, trial: Trial) -> list[pd.DataFrame]:
    """Return each marker's test, and the effect in its subgroups."""
    clinical, tests, subgroups = clinical_columns(data, trial.outcome), {}, {}
    bare = {column: split_name(column)[1] for column in data.X.columns}
    for name in [names] if isinstance(names, str) else names or ():
        column = name if name in bare else find_column(name, bare, "markers")
        if split_name(column)[0] in RESERVED:
            column = bare[column]
            values = tested = clinical.reindex(columns=[column])[column]
        elif name not in bare and list(bare.values()).count(bare[column]) > 1:
            raise ValueError(f"Several views have {name!r}. Name one, as in {column!r}.")
        else:
            values = tested = data.X[column].astype(np.float64)
            if as_levels(values).dtype != "category":  # a few large counts must not decide
                tested = scaled.X.get(column, values).where(values.notna())
        tests[column], subgroups[column] = trial.interaction(tested), trial.effects(_levels(values))
    table = pd.DataFrame(tests.values(), list(tests), _MARKER_COLUMNS).rename_axis("marker")
    return [with_adjusted(table), stacked(subgroups, "marker")]


def _levels(marker: pd.Series) -> pd.Series:
    """Return a marker's few values, or else its thirds."""
    if (levels := as_levels(marker)).dtype == "category":
        return levels
    cuts = np.unique([float(f"{cut:.3g}") for cut in marker.quantile([1 / 3, 2 / 3])])
    names = [f"≤ {cuts[0]:g}", f"{cuts[0]:g} to {cuts[-1]:g}"][: len(cuts)]
    return pd.cut(marker, [-np.inf, *cuts, np.inf], labels=[*names, f"> {cuts[-1]:g}"])


def _thirds(trial: Trial, predicted: pd.DataFrame, shared: float) -> list[pd.DataFrame]:
    """Return the effect in each third, and how much more the highest gained than the lowest.

    ``shared`` widens the differences between thirds of benefit, which rest on the other folds'
    own effects. Those differences are two thirds of a third's variance.
    """
    groups, contrasts = {}, {}
    for by, inflation in ("benefit", shared), ("risk", 1):
        thirds, each = predicted[f"{by}_third"], np.sqrt((1 + 2 * inflation**2) / 3)
        groups[by] = table = trial.effects(thirds, each)
        table["predicted_gain"] = predicted.benefit.groupby(thirds, observed=True).mean()
        low, high = table.iloc[0], table.iloc[-1]
        error = np.hypot(low.gain_error, high.gain_error) * inflation / each
        contrasts[by] = _gain(high.gain - low.gain if len(table) > 1 else np.nan, error)
    return [pd.concat(groups, names=["by", "third"]), pd.DataFrame(contrasts).T.rename_axis("by")]


def _detectable(average: dict[str, float], n_features: int) -> pd.Series:
    """Return the ratios that a test of one feature, and Bonferroni's of all, would show."""
    # The difference between two halves has twice the standard error of the whole.
    error = 2 * np.log(average["ci_upper"] / average["hazard_ratio"]) / _Z_95
    needed = stats.norm.isf(ALPHA / 2 / np.array([1, n_features])) + stats.norm.ppf(POWER)
    return pd.Series(np.exp(needed * error), ["marker", "search"])


def _gain(estimate: float, error: float) -> dict[str, float]:
    """Return a gain with its interval."""
    lower, upper = estimate - _Z_95 * error, estimate + _Z_95 * error
    return {"gain": estimate, "gain_lower": lower, "gain_upper": upper, "gain_error": error}


def variation_test(scaled: Views, outcome: Outcome, arm: Indices, seed: int) -> pd.DataFrame:
    """Return a p-value for each view of the scaled baseline data, and for all together.

    Each patient contributes their martingale residual, under a model with no variation in the
    hazard ratio, times their centred arm. Randomisation makes each contribution's sign arbitrary,
    so flipping the signs gives the p-value of a view's features predicting them.
    """
    # With a baseline for each arm, an average effect that fades is not taken for variation.
    X = scaled.X.assign(**{f"{STRATA}__randomised arm": arm})
    by_arm = as_outcome(outcome, strata=parse_views(X).strata())
    risk = AdaptiveCox(interactions=False, time_varying=False).fit(X, by_arm).predict(X)
    null = cox.PartialLikelihood(by_arm).at(risk)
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
    pvalues = {view: _pvalue(factors) for view, factors in log_factors.items()}
    table = with_adjusted(pd.DataFrame({"pvalue": pvalues}))
    table["n_features"] = [len(scaled.positions[view]) for view in table.index]
    chances = np.array(odds)[:, None] / sum(odds)
    overall = _pvalue(logsumexp(list(log_factors.values()), axis=0, b=chances))
    table.loc["all"] = overall, overall, table.n_features.sum()
    return table.astype({"n_features": int}).rename_axis("view")


def _pvalue(log_factors: cox.Floats) -> float:
    """Return the share of flips that reach the observed factor, which is the first.

    The factor's mean over all flips is at most 1, so its inverse bounds a very small p-value.
    """
    share = np.mean(log_factors >= log_factors[0] - 1e-6)
    return float(min(share, np.exp(-max(log_factors[0], 0))))
