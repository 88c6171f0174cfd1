"""How often validate's 95% intervals hold the truth, and how often its verdict is fooled.

python benchmarks/validation_intervals.py

One model is fitted on simulated patients and validated on many samples of new ones. The truth is
each measure in 400,000 patients. The last table is of the intervals that compare's report takes
from cross-validated predictions.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from _cohorts import print_table

import sksurvomics as sk
from sksurvomics.evaluation import _scoring

MEASURES = {
    "Harrell's C": "c_index",
    "Gain over clinical": "delta_vs_clinical",
    "Uno's C": "uno_c_index",
    "AUC": "auc_3_years",
    "Brier score": "brier_3_years",
    "Calibration slope": "calibration_slope",
    "Observed / expected": "observed_over_expected_3_years",
    "Adjusted hazard ratio": "adjusted_hazard_ratio",
}


def simulate(n, rng, kind="plain", omics=0.6, curve=0.0):
    """Simulate age and five genes, with any delayed entry, competing cause or sampling weights.

    In the case–cohort design events are rare, and one in ten of the other patients is measured.
    """
    is_late = kind in ("entry", "given")
    m = n * (9 if kind == "weights" else 3 if is_late else 1)
    genes, age = rng.normal(size=(m, 5)), rng.normal(size=m)
    X = pd.DataFrame(genes).add_prefix("rna__g").assign(clinical__age=60 + 10 * age)
    time = rng.exponential(8 * np.exp(-omics * genes[:, 0] - 0.4 * age - curve * (abs(age) - 0.8)))
    time *= 8 if kind == "weights" else 1
    other = rng.exponential(10, m) if kind == "causes" else np.inf
    entry = rng.uniform(0, 2, m) * (rng.random(m) < 0.6) if is_late else np.zeros(m)
    end = np.minimum(np.minimum(time, other), entry + rng.uniform(1, 8, m))
    seen = end > entry
    if kind == "weights":
        X["clinical__weight"] = np.where(end == time, 1, 10)
        seen = rng.random(m) < 1 / X.clinical__weight
    kept = np.flatnonzero(seen)[:n]
    event = ((end == time) + 2 * (end == other))[kept]
    entry = entry[kept] if is_late else None
    X = X.iloc[kept].set_axis([f"P{k}" for k in rng.integers(2**60, size=n)])
    return X, sk.make_outcome(event, end[kept], entry, time_unit="years")


def fitted(name, X, y):
    weights = "weight" if "clinical__weight" in X else None
    return sk.fit_model(name, X, y, cause=1, sample_weight=weights)


def coverage(kind, n, repeats, rng, truth_size):
    X, y = simulate(300, rng, kind)
    model, clinical = fitted("linear-cox", X, y), fitted("clinical", X, y)

    options = {"weights": {"sample_weight": "weight"}, "given": {"given": "entry"}}.get(kind, {})

    def summary(size):
        patients = simulate(size, rng, kind)
        return sk.validate(model, *patients, ["3y"], tau="3y", clinical=clinical, **options).summary

    usual, _scoring.N_RESAMPLES = _scoring.N_RESAMPLES, 2  # the truth needs no interval
    truth, _scoring.N_RESAMPLES = summary(truth_size), usual
    found = pd.DataFrame([summary(n) for _ in range(repeats)])
    found = found.rename(columns={"ci_lower": "c_index_lower", "ci_upper": "c_index_upper"})
    covered = {
        label: ((found[f"{name}_lower"] <= truth[name]) & (truth[name] <= found[f"{name}_upper"]))
        for label, name in MEASURES.items()
    }
    return {"Events": found.n_events.mean(), **pd.DataFrame(covered).mean()}


def false_claims(repeats, rng):
    """Return the shares of verdicts that claim what is not so."""
    X, y = simulate(300, rng)
    model, noise = fitted("linear-cox", X, y), []
    for _ in range(repeats):
        X, y = simulate(150, rng)
        result = sk.validate(model, X, rng.permutation(y), ["3y"])
        code = result.findings()[0].code
        noise.append([code == "ranks", code == "trained_on"])
    names = ["Shuffled outcomes rank better than chance", "New patients are taken for old ones"]
    return pd.DataFrame(noise, columns=names).mean().to_frame("Share")


def cross_validated(repeats, rng):
    """Return where compare's intervals lie, with and without information in the omics."""
    rows = {}
    for name, omics, curve in ("noise", 0, 0), ("noise, curved age", 0, 0.8), ("signal", 0.6, 0):
        found = []
        for _ in range(repeats):
            X, y = simulate(200, rng, omics=omics, curve=curve)
            cv = sk.RepeatedSurvivalKFold(5, 2, random_state=0)
            result = sk.compare(["auto"], X, y, cv, horizons=["3y"], progress=False)
            at = result.scores_of("auto")["calibration_slope_at", 3]
            row = result.summary.loc["auto"]
            above = [row[f"{kind}_hazard_ratio_lower"] > 1 for kind in ("residual", "omics")]
            below = [row[f"{kind}_hazard_ratio_upper"] < 1 for kind in ("residual", "omics")]
            found.append([*above, *below, at.ci_lower <= 1 <= at.ci_upper])
        parts = "Ratio beyond clinical", "Ratio of the omics part"
        columns = [f"{part} is {side} 1" for side in ("above", "below") for part in parts]
        columns.append("Slope's interval holds 1")
        rows[name] = pd.DataFrame(found, columns=columns).mean()
    return pd.DataFrame(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    repeats, truth_size = (2, 1000) if args.quick else (args.repeats, 400_000)
    settings = [("plain", 50), ("plain", 250), ("entry", 250), ("causes", 250)]
    settings += [("weights", 400), ("given", 250), ("plain", 6000)]
    kinds = {"plain": "", "entry": ", delayed entry", "causes": ", competing causes"}
    kinds |= {"weights": ", case–cohort weights", "given": ", each from their entry"}
    rows = {}
    for kind, n in settings:
        row = coverage(kind, n, repeats, rng, truth_size)
        rows[f"{n:,} patients, {row.pop('Events'):,.0f} events{kinds[kind]}"] = row
    print_table(f"Coverage of 95% intervals in {repeats} samples", pd.DataFrame(rows).T, 3)
    print_table(f"False claims in {repeats} samples", false_claims(repeats, rng), 3)
    repeats = -(-repeats // 2)
    print_table(f"Cross-validation in {repeats} samples", cross_validated(repeats, rng), 3)


if __name__ == "__main__":
    main()
