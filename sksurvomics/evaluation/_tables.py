"""From fold records to a comparison's tables, with the statistics that suit its design."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.outcome import as_outcome, make_outcome
from sksurvomics.core.views import CLINICAL
from sksurvomics.model_selection import ALPHA, HeldOutRisks, holm, pairwise_table

AVAILABILITY = "availability"
BASELINES = (CLINICAL, AVAILABILITY)
SINGLE_SPLIT = "single split"
SCORES = ["c_index", "train_c_index", "uno_c_index", "integrated_brier", "fit_time"]

Json = dict[str, Any]


def summarise(run: Json, results: dict[str, list[Json]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the summary and the pairwise tests. Only models with every fold get numbers."""
    states = {name: _state(records, len(run["folds"])) for name, records in results.items()}
    finished = {name: results[name] for name in results if states[name]["status"] == "ok"}
    design = run["design"]
    statistics = _held_out_risks(run, finished).statistics(
        design["confidence_level"], design["n_resamples"], design["random_state"]
    )
    index = pd.Index(list(results), name="model")

    def numbers(rows: Json, columns: list[str]) -> pd.DataFrame:
        return pd.DataFrame(list(rows.values()), list(rows), columns, dtype=float).reindex(index)

    intervals = {name: statistics.interval(name) for name in finished}
    gaps = {pair: statistics.difference(*pair) for pair in combinations(finished, 2)}
    rows = [(a, b, intervals[a].value, intervals[b].value, *gap) for (a, b), gap in gaps.items()]
    pairwise = pairwise_table(rows, ["delta_lower", "delta_upper", "p_value"])
    if design["kind"] == SINGLE_SPLIT:
        pairwise.insert(pairwise.shape[1] - 2, "permutation_p_value", pairwise["p_value"])

    gaps |= {(b, a): (-gap, -high, -low, p) for (a, b), (gap, low, high, p) in gaps.items()}
    gaps |= {(name, name): (0.0, np.nan, np.nan, np.nan) for name in finished}
    summary = numbers(intervals, ["c_index", "ci_lower", "ci_upper"])
    candidates = ~index.isin(BASELINES)
    established = candidates & index.isin(BASELINES).any()
    for baseline in BASELINES:
        delta, p = f"delta_vs_{baseline}", f"p_vs_{baseline}"
        against = {a: gap for (a, b), gap in gaps.items() if b == baseline}
        summary = summary.join(numbers(against, [delta, f"{delta}_lower", f"{delta}_upper", p]))
        summary.loc[candidates, p] = holm(summary.loc[candidates, p])
        if baseline in results:
            established &= ((summary[delta] > 0) & (summary[p] < ALPHA)).to_numpy()
    summary["gain_established"] = established
    means = {
        name: pd.DataFrame([r["scores"] for r in records], dtype=float)[SCORES[1:]]
        for name, records in finished.items()
    }
    summary = summary.join(numbers({name: _means(f) for name, f in means.items()}, SCORES[1:]))
    summary = summary.join(pd.DataFrame.from_dict(states, orient="index"))
    return summary.sort_values("c_index", ascending=False, kind="stable"), pairwise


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
    patients = pd.DataFrame(
        {"patient": run["patients"], "time": run["time"], "event": run["event"]}
    )
    if run["strata"] is not None:
        patients["stratum"] = run["strata"]
    folds, records = _folds(run), [record for record in records if record["error"] is None]
    tests = [folds[record["repeat"], record["fold"]]["test"] for record in records]
    sizes = [len(test) for test in tests]
    places = pd.DataFrame(records, columns=["model", "repeat", "fold"])
    values = np.full((sum(sizes), 1 + len(horizons)), np.nan)
    for record, block in zip(records, np.split(values, np.cumsum(sizes, dtype=int)), strict=False):
        block[:, 0] = record["risk"]
        if record["survival"] is not None:
            block[:, 1:] = record["survival"]
    parts = [
        places.loc[places.index.repeat(sizes)],
        patients.iloc[[row for test in tests for row in test]],
        pd.DataFrame(values, columns=["risk", *horizons]),
    ]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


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


def _held_out_risks(run: Json, results: dict[str, list[Json]]) -> HeldOutRisks:
    return HeldOutRisks(
        as_outcome(make_outcome(run["event"], run["time"]), strata=run["strata"]),
        None if run["groups"] is None else np.array(run["groups"]),
        [np.array(fold["test"]) for fold in run["folds"]],
        np.mean([fold["n_train"] for fold in run["folds"]]),
        {name: [record["risk"] for record in records] for name, records in results.items()},
    )


def _folds(run: Json) -> dict[tuple[int, int], Json]:
    return {(fold["repeat"], fold["fold"]): fold for fold in run["folds"]}


def _means(scores: pd.DataFrame) -> list[float]:
    """Average folds. Only Uno's C may skip any: those with no event before tau, for all alike."""
    return [scores[column].mean(skipna=column == "uno_c_index") for column in scores]


def _state(records: list[Json], n_folds: int) -> Json:
    errors = [record["error"] for record in records if record["error"] is not None]
    status = "failed" if errors else "ok" if len(records) == n_folds else "incomplete"
    return {
        "n_folds": len(records) - len(errors),
        "status": status,
        "error": next(iter(errors), None),
    }
