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
from sksurvomics.evaluation import _intervals
from sksurvomics.report._reviewed import at_horizon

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
    """Simulate age and five genes, with any delayed entry or a competing cause."""
    m = 3 * n if kind == "entry" else n
    genes, age = rng.normal(size=(m, 5)), rng.normal(size=m)
    X = pd.DataFrame(genes).add_prefix("rna__g").assign(clinical__age=60 + 10 * age)
    time = rng.exponential(8 * np.exp(-omics * genes[:, 0] - 0.4 * age - curve * (abs(age) - 0.8)))
    other = rng.exponential(10, m) if kind == "causes" else np.inf
    entry = rng.uniform(0, 2, m) * (rng.random(m) < 0.6) if kind == "entry" else np.zeros(m)
    end = np.minimum(np.minimum(time, other), entry + rng.uniform(1, 8, m))
    kept = np.flatnonzero(end > entry)[:n]
    event = ((end == time) + 2 * (end == other))[kept]
    entry = entry[kept] if kind == "entry" else None
    X = X.iloc[kept].set_axis([f"P{k}" for k in rng.integers(2**60, size=n)])
    return X, sk.make_outcome(event, end[kept], entry, time_unit="years")


def fitted(name, X, y):
    model = sk.make_model(name)
    return (sk.CauseSpecific(model) if y["event"].max() > 1 else model).fit(X, y)


def coverage(kind, n, repeats, rng, truth_size):
    X, y = simulate(300, rng, kind)
    model, clinical = fitted("linear-cox", X, y), fitted("clinical", X, y)

    def summary(size):
        return sk.validate(model, *simulate(size, rng, kind), ["3y"], clinical=clinical).summary

    usual, _intervals.N_RESAMPLES = _intervals.N_RESAMPLES, 2  # the truth needs no interval
    truth, _intervals.N_RESAMPLES = summary(truth_size), usual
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
        text = result.verdict()
        noise.append(["The model ranks new patients better" in text, "no validation" in text])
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
            at = at_horizon(result, "auto").calibration.loc["auto", "calibration_slope"]
            ratio = result.hazard_ratios.T.get(("risk score", "beyond clinical"), {})
            lower, upper = ratio.get("ci_lower", 1), ratio.get("ci_upper", 1)
            found.append([lower > 1, upper < 1, at.ci_lower <= 1 <= at.ci_upper])
        columns = ["Ratio beyond clinical is above 1", "Is below 1", "Slope's interval holds 1"]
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
    settings = [("plain", 50), ("plain", 250), ("entry", 250), ("causes", 250), ("plain", 6000)]
    kinds = {"plain": "", "entry": ", delayed entry", "causes": ", competing causes"}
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
