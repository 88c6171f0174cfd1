"""``sksurvomics fit``."""

from pathlib import Path

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import say, tell, working
from sksurvomics.cli._source import Source, choose_endpoints
from sksurvomics.core.views import CLINICAL


def fit_source(
    source: Source,
    endpoint: str | None,
    preset: str,
    output: Path,
    strata: str | None,
    complete: bool,
    seed: int,
) -> None:
    """Fit a preset on one endpoint of a cohort, and save it."""
    cohort = source.open()
    endpoint, *others = choose_endpoints(cohort, [endpoint] if endpoint else [])
    if others:
        raise Mistake("A model predicts one endpoint. Run fit once for each.")
    X, y = cohort.to_xy(endpoint, complete=complete, strata=strata)
    if preset == CLINICAL:  # so that new patients need no assay
        X = sk.SelectViews(CLINICAL).fit_transform(X)
    tell(
        f"Fitting {preset} on {endpoint}: {len(X)} patients, {y['event'].sum()} events, "
        f"{X.shape[1]} columns."
    )
    with working("Fitting"):
        sk.save_model(sk.make_model(preset, random_state=seed).fit(X, y), output)
    unit = cohort.time_unit or "in the outcome table's unit"
    say(f"Saved {output}. It predicts {endpoint} for times up to {y['time'].max():.5g} {unit}.")
