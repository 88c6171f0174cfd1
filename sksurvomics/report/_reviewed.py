"""What a reviewer asks of a comparison: its patients, calibration and clinical usefulness."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sksurvomics.core.outcome import Outcome, as_outcome
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import SINGLE_SPLIT, Comparison, patient_flow
from sksurvomics.metrics import (
    MetricEstimate,
    calibration_slope,
    median_follow_up,
    net_benefit,
    observed_over_expected,
)
from sksurvomics.report import _patients as patients
from sksurvomics.report._wording import estimate_text, sentences

_FEWEST = 10  # events before a horizon, and patients followed beyond it
_POWER = 0.8


class AtHorizon(NamedTuple):
    """Held-out probabilities at one time: their calibration, and their net benefit, by model."""

    time: float
    calibration: pd.DataFrame
    decision_curves: dict[str, pd.DataFrame]


def flow(result: Comparison) -> pd.DataFrame:
    """Return how many patients were read, left out and analysed."""
    return patient_flow(result.cohort["n_patients"], result.cohort["dropped"])


def patients_text(result: Comparison, time_unit: str | None) -> str:
    """Say how many patients there were, how long they were followed, and if that was enough."""
    n_events = result.cohort["n_events"]
    if result.design["kind"] == SINGLE_SPLIT and len(held := result.predictions):
        n_events = held.patient[held.event == (result.cause or 1)].nunique()
    return sentences(
        patients.flow_text(flow(result), result.cohort["n_events"]),
        patients.follow_up_text(median_follow_up(_by_patient(result)), time_unit),
        n_events < result.cohort["n_events"] and f"The test patients had {n_events:,} events.",
        patients.enough_events(n_events),
        _detectable_gain(result),
    )


def at_horizon(result: Comparison, model: str | None) -> AtHorizon | None:
    """Judge a model and the clinical baseline at the last horizon that has enough patients."""
    if model is None:
        return None
    names = [n for n in dict.fromkeys([model, CLINICAL]) if result.summary.status.get(n) == "ok"]
    held = {name: result.held_out(name) for name in names}
    rows = held[model]
    events = rows.time[rows.event == (result.cause or 1)]
    usable = [
        column
        for column, time in result.horizons.items()
        if min((events <= time).sum(), (rows.time > time).sum()) >= _FEWEST
        and rows[column].notna().all()
    ]
    if not usable:
        return None
    time, curves = result.horizons[usable[-1]], {}
    measures: dict[tuple[str, str], MetricEstimate] = {}
    with warnings.catch_warnings(action="ignore"):  # the folds have passed on any warning
        for name, table in held.items():
            # A model can lack the predictions of a whole cohort that was left out.
            if table.index.equals(rows.index) and (curve := table[usable[-1]]).notna().all():
                outcome = _outcome(table)
                measures |= {(name, k): v for k, v in _calibration(result, outcome, curve, time)}
                curves[name] = net_benefit(outcome, curve.to_numpy(), time, cause=result.cause)
    index = pd.MultiIndex.from_tuples(list(measures), names=["model", "measure"])
    return AtHorizon(time, pd.DataFrame(measures.values(), index).assign(horizon=time), curves)


def calibration_text(at: AtHorizon, model: str | None, time_unit: str | None) -> str:
    """State a model's calibration slope, and its observed over expected events."""
    slope, ratio = (
        estimate_text(row, "z.2f", "undefined") for row in at.calibration.loc[model].to_numpy()
    )
    return (
        f"At {describe_time(at.time, time_unit)}, the calibration slope of '{model}' is {slope}, "
        f"and observed over expected events are {ratio}. Both should be 1; a slope below 1 means "
        "that the predictions are too extreme."
    )


def _outcome(held_out: pd.DataFrame) -> Outcome:
    weight = np.asarray(held_out["weight"]) if "weight" in held_out else None
    return as_outcome(
        held_out, sample_weight=weight, entry=True, causes=True
    ).with_effective_weights()


def _calibration(
    result: Comparison, outcome: Outcome, curve: pd.Series, time: float
) -> list[tuple[str, MetricEstimate]]:
    level, cause, values = result.design["confidence_level"], result.cause, curve.to_numpy()
    free = np.clip(values if cause is None else 1 - values, 1e-7, 1 - 1e-7)
    options: dict[str, Any] = {"cause": cause, "confidence_level": level}
    return [
        ("calibration_slope", calibration_slope(outcome, np.log(-np.log(free)), time, **options)),
        ("observed_over_expected", observed_over_expected(outcome, values, time, **options)),
    ]


def _by_patient(result: Comparison) -> Outcome:
    """Return one row for each patient, from their first entry to their last exit."""
    rows = pd.DataFrame(result.y).assign(event=lambda table: table.event > 0)
    merged = {"event": "max", "time": "max"} | ({"entry": "min"} if "entry" in rows else {})
    rows = rows.groupby(result.patients.factorize()[0]).agg(merged)
    return as_outcome(rows, entry=True, need_events=False)


def _detectable_gain(result: Comparison) -> str | None:
    """Turn the width of the leader's interval into the gain that the study could have shown."""
    if result.leader is None:
        return None
    row = result.summary.loc[result.leader]
    margin = (row.delta_vs_clinical_upper - row.delta_vs_clinical_lower) / 2
    if not margin > 0:
        return None
    error = margin / ndtri((1 + result.design["confidence_level"]) / 2)
    gain = error * (ndtri(0.975) + ndtri(_POWER))
    return (
        f"A study like this one has an {_POWER:.0%} chance of showing a gain in C over clinical "
        f"data of about {gain:.2g}."
    )
