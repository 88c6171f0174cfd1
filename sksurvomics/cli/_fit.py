"""``sksurvomics fit``."""

import numpy as np
from sklearn.base import BaseEstimator

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import say, tell, working
from sksurvomics.cli._fit_plan import FitPlan
from sksurvomics.cli._formula import check_formula, write_formula
from sksurvomics.cli._prior import say_trust
from sksurvomics.cli._source import Source, excluding, open_together
from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS
from sksurvomics.core.views import CLINICAL
from sksurvomics.transfer import named_times


def fit_sources(sources: dict[str, Source], plan: FitPlan) -> None:
    """Fit a preset on one endpoint of one or more cohorts, and save it."""
    prior = plan.prior.load() if plan.prior else None
    cohort, (endpoint, *others) = open_together(
        sources,
        [plan.endpoint] if plan.endpoint else [],
        plan.joined_endpoints,
        **({"causes": True} if plan.cause else {}),
    )
    if others:
        raise Mistake("A model predicts one endpoint. Run fit once for each.")
    (cohort,) = excluding(plan.exclude, cohort)
    model = preset = sk.make_model(plan.preset, random_state=plan.seed, prior=prior)
    if plan.n_features is not None:
        preset.set_params(cox__n_features=plan.n_features)
    target = endpoint
    code = None if plan.cause is None else cohort.cause_code(endpoint, plan.cause)
    if causes := cohort.causes.get(endpoint):
        if code is None:
            choices = listing(causes.values(), 20)
            raise Mistake(f"{endpoint} has competing causes. Choose a --cause from {choices}.")
        model = sk.CauseSpecific(preset, cause=code)
        named = (f"{k} ({text})" if text != str(k) else text for k, text in causes.items())
        target += f", with the causes {', '.join(named)},"
    X, y = cohort.to_xy(endpoint, complete=plan.complete, strata=plan.strata)
    last, unit = float(y["time"].max()), cohort.time_unit
    del cohort  # X is a copy of its views
    if plan.preset == CLINICAL:  # so that new patients need no assay
        X = sk.SelectViews(CLINICAL).fit_transform(X)
    times = list(named_times(plan.times, unit, last).values())
    if any(time > last for time in times):
        raise ValueError(
            f"--times must lie within follow-up, which ends at {_follow_up(last, unit)}"
        )
    if plan.files:
        check_formula(preset, X, plan)
    size = f"{len(X)} patients, {np.count_nonzero(y['event'])} events"
    tell(f"Fitting {plan.preset} on {endpoint}: {size}, {X.shape[1]} columns.")
    with working("Fitting"):
        sk.save_model(model.fit(X, y), plan.output)
    say(f"Saved {plan.output}. It predicts {target} for times up to {_follow_up(last, unit)}")
    if plan.preset == "signature":
        _say_signature(model)
    if prior is not None:
        say_trust(model)
    if plan.files:
        note = f"A Cox model ({plan.preset}) of {', '.join(sources)}: {size}."
        write_formula(sk.formula(model, times or None), X, plan.files, note)


def _say_signature(model: BaseEstimator) -> None:
    for cause, member in getattr(model, "estimators_", {None: model}).items():
        features = member["cox"].features_
        whose = "The signature" if cause is None else f"The signature for cause {cause}"
        say(f"{whose} has {len(features)} omics features: {', '.join(features) or 'none'}.")


def _follow_up(last: float, unit: str | None) -> str:
    if unit is None:
        return f"{last:.5g}, in the outcome table's unit. To use --times 5y, give its --time-unit."
    if unit in DAYS and unit != "years":
        return f"{last:.5g} {unit} ({last * DAYS[unit] / DAYS['years']:.1f} years)."
    return f"{last:.5g} {unit}."
