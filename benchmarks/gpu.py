"""Check every neural preset on a GPU against the CPU, then time it beside deep-lvpm and pycox.

    python benchmarks/gpu.py                      # needs deep-lvpm and pycox
    python benchmarks/gpu.py --no-peers           # only the check
    python benchmarks/gpu.py --device cpu --quick # tries the script without a GPU

Both devices start from the same weights and see the same batches and noise, with no dropout. The
script fails if a preset's held-out risks differ between them, or change when the model moves to
the CPU. All data are simulated.
"""

import argparse
import pickle
import sys
import time
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from _cohorts import print_table

import sksurvomics as sk
from sksurvomics.presets import NEURAL_PRESETS

LEAST_CORRELATION, LARGEST_CHANGE = 0.99, 1e-5


def noise_from_the_cpu(like):
    return torch.randn(like.shape).to(like)


def fit(name, device, X, y, quick):
    """Return a fitted preset and the seconds that it took."""
    model = sk.make_model(name, random_state=0)
    model[1].set_params(device=device, dropout=0.0, input_dropout=0.0, precision="float32")
    if quick:
        model[1].set_params(max_epochs=3)
    start = time.perf_counter()
    with patch("torch.randn_like", noise_from_the_cpu):
        model.fit(X, y)
    return model, time.perf_counter() - start


def agreement(name, device, quick):
    n = 200 if quick else 1000
    X, y = sk.make_cohort(2 * n, random_state=0).to_xy("os")
    X = X.filter(regex="^(?!clinical)")  # shared clinical columns would hide a difference
    fit(name, device, X[:100], y[:100], quick=True)  # loads code and warms the kernels
    model, seconds = fit(name, device, X[:n], y[:n], quick)
    on_cpu, cpu_seconds = fit(name, "cpu", X[:n], y[:n], quick)
    moved = pickle.loads(pickle.dumps(model))
    risk, cpu_risk, moved_risk = (m.predict(X[n:]) for m in (model, on_cpu, moved))
    correlation = np.corrcoef(risk, cpu_risk)[0, 1]
    change = np.abs(moved_risk - risk).max()
    return {
        "Correlation with the CPU": correlation,
        "Change on loading": change,
        "C": sk.concordance_index(y[n:], risk),
        "C on the CPU": sk.concordance_index(y[n:], cpu_risk),
        "Seconds": seconds,
        "Seconds on the CPU": cpu_seconds,
        "Agrees": correlation >= LEAST_CORRELATION and change < LARGEST_CHANGE,
    }


def time_beside_peers(device, quick):
    import deep_cox_speed
    import neural_speed

    # The larger jobs have the size of the pan-cancer tutorial, and of a biobank.
    for job in [neural_speed.QUICK] if quick else [(800, 5500, 100, 3), (6144, 17_700, 100, 1)]:
        neural_speed.report(*job, device=device)
    job = deep_cox_speed.QUICK if quick else ([*deep_cox_speed.SHAPES, (50_000, 3_000)], 20, 3)
    deep_cox_speed.report(*job, device=device)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args = parser.parse_args()
    if args.device != "cpu" and not torch.cuda.is_available():
        parser.error("torch sees no GPU. Pass --device cpu --quick to try the script.")
    hardware = "the CPU itself" if args.device == "cpu" else torch.cuda.get_device_name(args.device)
    rows = {name: agreement(name, args.device, args.quick) for name in NEURAL_PRESETS}
    table = pd.DataFrame(rows).T
    agrees = table.pop("Agrees").astype(bool)
    print_table(f"Held-out risks from {hardware}, against the CPU", table, 4)
    if not agrees.all():
        sys.exit(f"These presets disagree with the CPU: {', '.join(table.index[~agrees])}.")
    if not args.no_peers:
        time_beside_peers(args.device, args.quick)


if __name__ == "__main__":
    main()
