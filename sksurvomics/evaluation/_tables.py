"""From a stored design and its fold records to tables."""

import warnings

import numpy as np
import pandas as pd

from sksurvomics.core.outcome import Outcome, as_outcome, make_outcome
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation._fingerprint import Json
from sksurvomics.metrics import observed_curve, observed_over_expected

AVAILABILITY = "availability"
BASELINES = (CLINICAL, AVAILABILITY)
SINGLE_SPLIT = "single split"
BY_COHORT = "leave one cohort out"
SCORES = ["c_index", "train_c_index", "uno_c_index", "integrated_brier", "fit_time"]


def stored_outcome(run: Json) -> Outcome:
    """Return the outcomes of all rows, with their strata and weights."""
    y = make_outcome(run["event"], run["time"], run["entry"], time_unit=run["design"]["time_unit"])
    return as_outcome(y, strata=run["strata"], sample_weight=run["weight"], entry=True, causes=True)


def curve_name(run: Json) -> str:
    """Return what a run predicts at its horizons."""
    return "survival" if run["design"]["cause"] is None else "incidence"


def score_table(run: Json, records: list[Json]) -> pd.DataFrame:
    """Return a row per model and fold."""
    folds = _folds(run)
    rows = [
        {
            **{key: record[key] for key in ("model", "repeat", "fold", "error")},
            "n_train": folds[record["repeat"], record["fold"]]["n_train"],
            "n_test": len(folds[record["repeat"], record["fold"]]["test"]),
            **record.get("scores", {}),
        }
        for record in records
    ]
    columns = ["model", "repeat", "fold", "n_train", "n_test", *SCORES, "error"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(SCORES, float))


def prediction_table(run: Json, records: list[Json], horizons: list[str]) -> pd.DataFrame:
    """Return a row per model, fold and held-out patient."""
    columns = {"patient": "patients", "time": "time", "event": "event", "entry": "entry"}
    columns |= {"weight": "weight", "stratum": "strata"}
    patients = pd.DataFrame({name: run[key] for name, key in columns.items() if run[key]})
    folds, records = _folds(run), [record for record in records if record.get("risk") is not None]
    tests = [folds[record["repeat"], record["fold"]]["test"] for record in records]
    sizes = [len(test) for test in tests]
    places = pd.DataFrame(records, columns=["model", "repeat", "fold"])
    values = np.full((sum(sizes), 1 + len(horizons)), np.nan)
    for record, block in zip(records, np.split(values, np.cumsum(sizes, dtype=int)), strict=False):
        block[:, 0] = record["risk"]
        if (curves := record[curve_name(run)]) is not None:
            block[:, 1:] = curves
    parts = [
        places.loc[places.index.repeat(sizes)],
        patients.iloc[[row for test in tests for row in test]],
        pd.DataFrame(values, columns=["risk", *horizons]),
    ]
    table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    unit = run["design"]["time_unit"]
    return table if unit is None else table.assign(time_unit=unit)


def mean_at_horizons(run: Json, records: list[Json], score: str) -> list[float]:
    """Return a score at each horizon, averaged over the folds that can give it."""
    rows = [record["scores"][score] or [None] * len(run["horizons"]) for record in records]
    return pd.DataFrame(rows, dtype=float).mean().tolist()


def horizon_table(run: Json, finished: dict[str, list[Json]]) -> pd.DataFrame:
    """Return a row per model and horizon: its scores, and its mean prediction against the truth."""
    rows = []
    for name, records in finished.items():
        scores = (mean_at_horizons(run, records, score) for score in ("auc", "brier"))
        for time, *values in zip(
            run["horizons"], *scores, *_mean_curves(run, records), strict=True
        ):
            rows.append([name, time, run["design"]["time_unit"], *values])
    curves = [f"{kind}_{curve_name(run)}" for kind in ("predicted", "observed")]
    return pd.DataFrame(rows, columns=["model", "horizon", "time_unit", "auc", "brier", *curves])


def _mean_curves(run: Json, records: list[Json]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean held-out prediction at each horizon, and what those patients showed."""
    cause, times = run["design"]["cause"], run["horizons"]
    curves, folds = [record[curve_name(run)] for record in records], _folds(run)
    if None in curves:
        return np.full(len(times), np.nan), np.full(len(times), np.nan)
    rows = np.concatenate([folds[record["repeat"], record["fold"]]["test"] for record in records])
    predicted = pd.DataFrame(np.concatenate(curves)).groupby(rows).mean()
    outcome = stored_outcome(run).rows(predicted.index.to_numpy())
    with warnings.catch_warnings():  # the folds have passed on any warning about these patients
        warnings.simplefilter("ignore")
        observed = observed_curve(outcome, cause or 1, times).incidence.to_numpy()
        # This ratio weights the predictions as the observed curve weights patients who enter late.
        ratios = [
            observed_over_expected(outcome, predicted[k].to_numpy(), time, cause=cause).estimate
            for k, time in enumerate(times)
        ]
        expected = observed / ratios
    return (1 - expected, 1 - observed) if cause is None else (expected, observed)


def history_table(records: list[Json]) -> pd.DataFrame:
    """Return a row per fold, neural step and epoch of one model."""
    parts = [
        pd.DataFrame(
            {
                "repeat": record["repeat"],
                "fold": record["fold"],
                "step": step,
                "best_epoch": history["best_epoch"],
                "burn_in": history["burn_in"],
                **{
                    term: [np.nan if value is None else value for value in values]
                    for term, values in history["epochs"].items()
                },
            }
        )
        for record in records
        for step, history in record.get("history", {}).items()
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _folds(run: Json) -> dict[tuple[int, int], Json]:
    return {(fold["repeat"], fold["fold"]): fold for fold in run["folds"]}
