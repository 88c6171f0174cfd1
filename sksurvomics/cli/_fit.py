"""``sksurvomics fit``."""

from pathlib import Path

import numpy as np

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import say, tell, working
from sksurvomics.cli._exclude import exclude_columns
from sksurvomics.cli._source import Source, choose_endpoints
from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS
from sksurvomics.core.views import CLINICAL


def fit_source(
    source: Source,
    endpoint: str | None,
    preset: str,
    output: Path,
    strata: str | None,
    complete: bool,
    seed: int,
    cause: str | None,
    exclude: list[str],
) -> None:
    """Fit a preset on one endpoint of a cohort, and save it."""
    cohort = source.open(**({"causes": True} if cause else {}))
    exclude_columns(cohort, exclude)
    endpoint, *others = choose_endpoints(cohort, [endpoint] if endpoint else [])
    if others:
        raise Mistake("A model predicts one endpoint. Run fit once for each.")
    model, target = sk.make_model(preset, random_state=seed), endpoint
    code = None if cause is None else cohort.cause_code(endpoint, cause)
    if causes := cohort.causes.get(endpoint):
        if code is None:
            choices = listing(causes.values(), 20)
            raise Mistake(f"{endpoint} has competing causes. Choose a --cause from {choices}.")
        model = sk.CauseSpecific(model, cause=code)
        named = (f"{k} ({text})" if text != str(k) else text for k, text in causes.items())
        target += f", with the causes {', '.join(named)},"
    X, y = cohort.to_xy(endpoint, complete=complete, strata=strata)
    follow_up = _follow_up(y["time"].max(), cohort.time_unit)
    del cohort  # X is a copy of its views
    if preset == CLINICAL:  # so that new patients need no assay
        X = sk.SelectViews(CLINICAL).fit_transform(X)
    events = np.count_nonzero(y["event"])
    tell(
        f"Fitting {preset} on {endpoint}: {len(X)} patients, {events} events, {X.shape[1]} columns."
    )
    with working("Fitting"):
        sk.save_model(model.fit(X, y), output)
    say(f"Saved {output}. It predicts {target} for times up to {follow_up}")


def _follow_up(last: float, unit: str | None) -> str:
    if unit is None:
        return f"{last:.5g}, in the outcome table's unit. To use --times 5y, give its --time-unit."
    if unit in DAYS and unit != "years":
        return f"{last:.5g} {unit} ({last * DAYS[unit] / DAYS['years']:.1f} years)."
    return f"{last:.5g} {unit}."
