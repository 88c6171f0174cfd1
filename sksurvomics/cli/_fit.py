"""``sksurvomics fit``."""

from pathlib import Path

import sksurvomics as sk
from sksurvomics._views import CLINICAL
from sksurvomics.cli._checks import Mistake, is_neural
from sksurvomics.cli._console import say, tell
from sksurvomics.cli._describe import choose_endpoints
from sksurvomics.cli._source import Source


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
    model = sk.make_model(preset, random_state=seed)
    bars = [name for name in model.get_params() if name.endswith("__verbose")]
    model.set_params(**dict.fromkeys(bars if is_neural([preset]) else [], True))
    model.fit(X, y).set_params(**dict.fromkeys(bars, False))
    sk.save_model(model, output)
    unit = cohort.time_unit or "in the outcome table's unit"
    say(f"Saved {output}. It predicts {endpoint} for times up to {y['time'].max():.5g} {unit}.")
