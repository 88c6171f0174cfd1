"""Training time of the representations, beside deep-lvpm 0.2.0.

Both libraries get the settings of deep-lvpm's survival tutorial, the same simulated data and the
same number of steps. They take turns, and the median time counts.

    python benchmarks/neural_speed.py
"""

import argparse
import time
from functools import partial

import pandas as pd
import torch
from _cohorts import print_table
from _deep_lvpm import fit_ours, fit_peer, quality, scaled_split

from sksurvomics import make_cohort

METHODS = ["DLVPM", "CLIP", "VICReg", "LeJEPA", "DGCCA"]
QUICK = 250, 250, 2, 1
FITS = {
    "deep-lvpm": fit_peer,
    "float32": partial(fit_ours, precision="float32"),
    "bfloat16": partial(fit_ours, precision="bfloat16"),
}


def measure(method, split, epochs, repeats, device):
    fits = dict(FITS)
    if device == "cpu" and not torch.cpu.get_capabilities().get("avx512_bf16"):
        del fits["bfloat16"]  # emulated, it would take hours
    for fit in fits.values():
        fit(method, split[0], 1, device=device)  # loads code and warms the kernels
    runs = []
    for seed in range(repeats):
        for name, fit in fits.items():
            start = time.perf_counter()
            embed = fit(method, split[0], epochs, device=device, seed=seed)
            if device != "cpu":
                torch.cuda.synchronize(device)
            seconds = time.perf_counter() - start
            runs.append({"fit": name, "seed": seed, "Seconds": seconds, **quality(embed, *split)})
    runs = pd.DataFrame(runs).set_index(["fit", "seed"])
    table = runs.groupby("fit", sort=False).median()
    ratios = (runs["Seconds"]["deep-lvpm"] / runs["Seconds"]).groupby("fit")
    table.insert(1, "Speed-up", table["Seconds"]["deep-lvpm"] / table["Seconds"])
    table.insert(2, "Lowest", ratios.min())
    table.insert(3, "Highest", ratios.max())
    return table


def report(patients, features, epochs, repeats, methods=METHODS, device="cpu"):
    views = {f"view{v}": ("continuous", features // 5) for v in range(5)}
    X, y = make_cohort(patients + 300, views, missing=0, random_state=0).to_xy("os")
    split = scaled_split(X, y, test_size=300, random_state=0)
    print(f"\nSimulated: {patients} × {features} in 5 views, {epochs} epochs, {device}.")
    table = pd.concat({m: measure(m, split, epochs, repeats, device) for m in methods})
    summary = {"deep-lvpm, s": table["Seconds"].xs("deep-lvpm", level=1)}
    for name in table.index.unique(1)[1:]:
        summary[f"Speed-up, {name}"] = table["Speed-up"].xs(name, level=1)
    for name in table.index.unique(1):
        summary[f"C, {name}"] = table["C"].xs(name, level=1)
    print_table("Speed-ups, and held-out C", pd.DataFrame(summary))
    print_table("Medians", table.set_axis(table.index.map(", ".join)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--patients", type=int, default=800, help="up to 1024, or a multiple of it")
    parser.add_argument("--features", type=int, default=5500)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args = parser.parse_args()
    job = QUICK if args.quick else (args.patients, args.features, args.epochs, args.repeats)
    report(*job, args.methods)


if __name__ == "__main__":
    main()
