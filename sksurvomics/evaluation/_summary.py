"""From fold records to each model's mean scores, its tests, and whether it has a gain."""

from collections.abc import Mapping, Sequence
from itertools import combinations, compress, repeat

import numpy as np
import pandas as pd

from sksurvomics.core.units import describe_time
from sksurvomics.evaluation._by_cohort import cohort_tables
from sksurvomics.evaluation._fingerprint import Json
from sksurvomics.evaluation._information import information_found, information_table
from sksurvomics.evaluation._tables import (
    BASELINES,
    BY_COHORT,
    SCORES,
    SINGLE_SPLIT,
    horizon_table,
    mean_at_horizons,
    stored_outcome,
)
from sksurvomics.model_selection import (
    ALPHA,
    N_COMPARED_FITS,
    AcrossCohorts,
    HeldOutRisks,
    holm,
    pairwise_table,
)

Results = dict[str, list[Json]]  # each model's records, in the order of the folds


def summarise(run: Json, results: Results) -> tuple[pd.DataFrame, ...]:
    """Return the summary, and the tables of pairs, horizons and cohorts, for finished models."""
    states = {name: _state(records, len(run["folds"])) for name, records in results.items()}
    finished = {name: results[name] for name in results if states[name]["status"] == "ok"}
    design = run["design"]
    statistics = _held_out_risks(run, finished).statistics(
        design["confidence_level"], design["n_resamples"], design["random_state"]
    )
    index = pd.Index(list(results), name="model")

    def numbers(rows: Mapping[str, Sequence[float]], columns: list[str]) -> pd.DataFrame:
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
    for baseline in BASELINES:
        delta, p = f"delta_vs_{baseline}", f"p_vs_{baseline}"
        against = {a: gap for (a, b), gap in gaps.items() if b == baseline}
        summary = summary.join(numbers(against, [delta, f"{delta}_lower", f"{delta}_upper", p]))
        summary.loc[candidates, p] = holm(summary.loc[candidates, p])

    # All models' means are over the same folds, though some cohort may lack one model's features.
    pooled = statistics.is_pooled if isinstance(statistics, AcrossCohorts) else repeat(True)
    scored = {
        name: [record for record in compress(records, pooled) if record["risk"]]
        for name, records in finished.items()
    }
    scored = {name: records for name, records in scored.items() if records}
    rows_of_means = {name: _means(run, records) for name, records in scored.items()}
    means = numbers(rows_of_means, [*SCORES[1:], *_horizon_columns(run), "loss_if_omics_shuffled"])
    summary["gain_established"] = (
        beats_baselines(summary)
        & (means.loss_if_omics_shuffled > 0)
        & (information_found(run) == "shown")
    )
    summary = summary.join(means)
    pvalue = information_table(run).pvalue.get("all", np.nan)
    summary["p_added_value"] = np.where(index.isin(list(finished)), pvalue, np.nan)
    summary = summary.join(pd.DataFrame.from_dict(states, orient="index"))
    summary = summary.sort_values("c_index", ascending=False, kind="stable")
    horizons = horizon_table(run, {name: scored[name] for name in summary.index if name in scored})
    return summary, pairwise, horizons, *cohort_tables(run, statistics)


def beats_baselines(summary: pd.DataFrame) -> pd.Series:
    """Say of each model whether its C is significantly above that of every baseline."""
    baselines = [name for name in BASELINES if name in summary.index]
    beats = pd.Series(~summary.index.isin(BASELINES) & bool(baselines), summary.index)
    for name in baselines:
        beats &= (summary[f"delta_vs_{name}"] > 0) & (summary[f"p_vs_{name}"] < ALPHA)
    return beats


def _held_out_risks(run: Json, results: Results) -> HeldOutRisks:
    cohort_risks = None
    by_cohort = run["design"]["kind"] == BY_COHORT
    if run["design"]["patient_variance"] and not by_cohort:
        first = {name: records[:N_COMPARED_FITS] for name, records in results.items()}
        cohort_risks = {name: [r["cohort_risk"] for r in first[name]] for name in first}
    return HeldOutRisks(
        stored_outcome(run),
        run["design"]["cause"],
        pd.Index(run["patients"]).factorize()[0],
        None if run["groups"] is None else np.array(run["groups"]),
        [np.array(fold["test"]) for fold in run["folds"]],
        np.mean([fold["n_train"] for fold in run["folds"]]),
        {name: [record["risk"] for record in records] for name, records in results.items()},
        cohort_risks,
        by_cohort,
    )


def _horizon_columns(run: Json) -> list[str]:
    """Return names such as ``auc_5_years``, or with bare times if two horizons read the same."""
    names = [describe_time(time, run["design"]["time_unit"]) for time in run["horizons"]]
    if len(set(names)) < len(names) or run["design"]["time_unit"] is None:
        names = [f"{time:.12g}" for time in run["horizons"]]
    names = [name.replace(" ", "_").replace(",", "") for name in names]
    return [f"{score}_{name}" for score in ("auc", "brier") for name in names]


def _means(run: Json, records: list[Json]) -> list[float]:
    """Average over folds. A score that a fold cannot give, for any model, is skipped."""
    scores = pd.DataFrame([record["scores"] for record in records])
    scores = scores.reindex(columns=[*SCORES, "loss_if_omics_shuffled"]).astype(float)
    means = [scores[name].mean(skipna=name == "uno_c_index") for name in SCORES[1:]]
    return [
        *means,
        *mean_at_horizons(run, records, "auc"),
        *mean_at_horizons(run, records, "brier"),
        scores.loss_if_omics_shuffled.mean(),
    ]


def _state(records: list[Json], n_folds: int) -> Json:
    errors = [record["error"] for record in records if record["error"] is not None]
    status = "failed" if errors else "ok" if len(records) == n_folds else "incomplete"
    return {
        "n_folds": len(records) - len(errors),
        "status": status,
        "error": next(iter(errors), None),
    }
