"""Time the C-index, and the tests built on it, against lifelines on simulated outcomes.

python benchmarks/statistics_speed.py [--quick] [--peer-draws N]

The lifelines loops make 43,000 calls at full size. Every draw costs the same, so by default they
run 20 of the 1,000 draws and the time is scaled up; --peer-draws 1000 runs them all.
"""

import argparse
from itertools import combinations

import numpy as np
from _timing import fastest
from lifelines.utils import concordance_index as lifelines_concordance
from scipy.stats import rankdata

from sksurvomics import bootstrap_concordance, concordance_index, make_cohort, permutation_test
from sksurvomics.model_selection import pairwise_permutation_tests


def simulate(n_patients, n_models):
    cohort = make_cohort(n_patients, {"rna": ("noise", 1)}, missing=0, random_state=0)
    rng = np.random.default_rng(1)
    risks = {
        f"model {k}": cohort.true_risk.to_numpy() + rng.normal(0, 1 + k / 10, n_patients)
        for k in range(n_models)
    }
    return cohort.to_xy("os")[1], risks


def peer_c(y, risk):
    return lifelines_concordance(y["time"], -risk, y["event"])


def peer_loops(y, risks, n_draws):
    """The plain loops, on the same random draws as ours."""
    nulls = []
    for a, b in combinations(map(rankdata, risks.values()), 2):
        swaps = np.random.default_rng(0).random((n_draws, len(y))) < 0.5
        nulls.append([peer_c(y, np.where(s, b, a)) - peer_c(y, np.where(s, a, b)) for s in swaps])
    resamples = (np.random.default_rng(0).random((n_draws, len(y))) * len(y)).astype(int)
    samples = [[peer_c(y[rows], risk[rows]) for risk in risks.values()] for rows in resamples]
    return np.array(nulls), np.array(samples)


def time_concordance(n_patients):
    y, risks = simulate(n_patients, 1)
    risk = risks["model 0"]
    ours, value = fastest(lambda: concordance_index(y, risk), 30)
    peer, expected = fastest(lambda: peer_c(y, risk), 5)
    return f"C-index, {n_patients:,} patients", ours, peer, abs(value - expected)


def time_tests(n_patients, n_models, n_draws, peer_draws):
    y, risks = simulate(n_patients, n_models)

    def run():
        pairwise_permutation_tests(y, risks, n_draws, random_state=0)
        return bootstrap_concordance(y, risks, n_draws, random_state=0)

    ours, bootstrap = fastest(run, 3)
    peer, (nulls, samples) = fastest(lambda: peer_loops(y, risks, peer_draws), 1)
    our_nulls = [
        permutation_test(y, a, b, n_draws, random_state=0).null_distribution[:peer_draws]
        for a, b in combinations(risks.values(), 2)
    ]
    gap = max(
        abs(our_nulls - nulls).max(), abs(bootstrap.samples[:peer_draws] - samples).max().max()
    )
    job = (
        f"Pairwise permutation tests and bootstraps: {n_models} models, {n_patients:,} patients, "
        f"{n_draws:,} draws"
    )
    if peer_draws < n_draws:
        job += f" (lifelines scaled up from {peer_draws})"
    return job, ours, peer * n_draws / peer_draws, gap


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("--peer-draws", type=int, default=20, help="draws that lifelines runs")
    args = parser.parse_args()
    if args.quick:
        rows = [time_concordance(2000), time_tests(200, 3, 100, 5)]
    else:
        rows = [time_concordance(20_000), time_tests(2000, 7, 1000, min(args.peer_draws, 1000))]
    print("| Job | sksurvomics | lifelines | Ratio | Largest difference |\n|---|---|---|---|---|")
    for job, ours, peer, gap in rows:
        print(f"| {job} | {ours:.3g} s | {peer:.4g} s | {peer / ours:,.0f}× | {gap:.1e} |")
    if max(gap for *_, gap in rows) > 1e-6:
        raise SystemExit("The results differ, so the times cannot be compared.")


if __name__ == "__main__":
    main()
