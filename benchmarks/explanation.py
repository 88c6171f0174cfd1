"""Completeness, cost and memory of explain, and each preset's leading features.

python benchmarks/explanation.py [COHORT] [--without clinical] [--quick]
"""

import argparse
import time
import tracemalloc

import numpy as np

import sksurvomics as sk


def presets(X, y, names):
    print("| Preset | Method | Largest gap / SD of risk | CPU time / that of fit |")
    print("|---|---|---|---|")
    for name in names:
        start = time.process_time()
        model = sk.make_model(name, random_state=0).fit(X, y)
        fitted = time.process_time()
        result = sk.explain(model, X)
        ratio = (time.process_time() - fitted) / (fitted - start)
        risk = model.predict(X)
        gap = np.abs(result.values.sum(axis=1) + result.base_value - risk).max() / risk.std()
        print(f"| {name} | {result.method} | {gap:.2%} | {ratio:.2g} |", flush=True)


def memory(n_patients, n_features):
    views = {name: ("continuous", n_features // 2) for name in ("rna", "methylation")}
    X, y = sk.make_cohort(n_patients, views, random_state=0).to_xy("os")
    model = sk.make_model("auto").fit(X[:200], y[:200])
    tracemalloc.start()
    sk.explain(model, X).top()
    peak = tracemalloc.get_traced_memory()[1] / (4 * X.size)
    print(f"\nPeak memory at {n_patients} × {n_features}, simulated: {peak:.1f} × X in float32")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", nargs="?", help="a cohort's folder; simulated by default")
    parser.add_argument("--endpoint", default="os")
    parser.add_argument("--without", nargs="*", default=[], help="views to leave out")
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    cohort = sk.read_cohort(args.cohort) if args.cohort else sk.make_cohort(random_state=0)
    views = [view for view in cohort.views if view not in args.without]
    names = ["auto", "dlvpm"] if args.quick else sk.PRESETS
    names = [name for name in names if name != "clinical" or name in views]
    presets(*cohort.to_xy(args.endpoint, views), names)
    memory(*((300, 6000) if args.quick else (1000, 60_000)))


if __name__ == "__main__":
    main()
