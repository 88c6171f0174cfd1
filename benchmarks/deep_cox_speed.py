"""Time DeepCox against pycox's CoxPH: one simulated view, the same network and schedule.

Needs pycox. Both sides train features → 256 → 64 → 1 with ReLU and dropout, by Adam, on all
training rows. A fit includes the baseline hazard. Held-out C stands beside each time.
"""

import argparse
import time
from functools import partial

import numpy as np
import torch
import torchtuples
from pycox.models import CoxPH

from sksurvomics import DeepCox, concordance_index, make_cohort

SHAPES = [(500, 2_000), (1_000, 20_000), (10_000, 200)]
QUICK = [(300, 200)], 3, 1
WIDTHS, DROPOUT, BATCH, RATE, N_TEST = (256, 64), 0.3, 128, 1e-4, 1_000


def fit_ours(X, y, epochs, seed, precision, device="cpu"):
    model = DeepCox(
        encoder="mlp",
        width=WIDTHS[0],
        activation="relu",
        dropout=DROPOUT,
        input_dropout=0.0,
        risk_widths=WIDTHS[1:],
        risk_activation="relu",
        risk_dropout=DROPOUT,
        clinical_start=False,
        max_epochs=epochs,
        batch_size=BATCH,
        lr=RATE,
        weight_decay=0.0,
        validation_fraction=0.0,
        device=device,
        precision=precision,
        random_state=seed,
    )
    return model.fit(X, y).predict


def fit_pycox(X, y, epochs, seed, device="cpu"):
    torch.manual_seed(seed)
    net = torchtuples.practical.MLPVanilla(
        X.shape[1], list(WIDTHS), 1, batch_norm=False, dropout=DROPOUT, output_bias=False
    )
    model = CoxPH(net, torchtuples.optim.Adam(RATE), device=device)
    target = y["time"].astype(np.float32), y["event"].astype(np.float32)
    model.fit(X, target, BATCH, epochs, verbose=False)
    model.compute_baseline_hazards()
    return model.predict


FITS = {
    "pycox": fit_pycox,
    "DeepCox": partial(fit_ours, precision="auto"),
    "DeepCox, float32": partial(fit_ours, precision="float32"),
}


def measure(n, p, epochs, repeats, clock, device):
    """Return each side's median time and mean held-out C, taking turns within every repeat."""
    cohort = make_cohort(n + N_TEST, {"rna": ("continuous", p)}, missing=0, random_state=0)
    X, y = cohort.to_xy("os", views=["rna"])
    X = np.ascontiguousarray((X - X[:n].mean()) / X[:n].std(), dtype=np.float32)
    runs = {name: [] for name in FITS}
    for fit in FITS.values():
        fit(X[:BATCH], y[:BATCH], 1, 0, device=device)  # imports and compilation are not timed
    for seed in range(repeats):
        for name, fit in FITS.items():
            start = clock()
            predict = fit(X[:n], y[:n], epochs, seed, device=device)
            runs[name].append((clock() - start, concordance_index(y[n:], predict(X[n:]))))
    return {name: (np.median(np.array(r)[:, 0]), np.mean(r, 0)[1]) for name, r in runs.items()}


def report(shapes, epochs, repeats, clock=time.perf_counter, device="cpu"):
    print(f"\n{epochs} epochs, batches of {BATCH}, {device}, {torch.get_num_threads()} thread(s)\n")
    print("| Patients × features | Fit | Seconds | Speed-up | Held-out C |\n|---|---|---|---|---|")
    for n, p in shapes:
        results = measure(n, p, epochs, repeats, clock, device)
        for name, (seconds, c) in results.items():
            ratio = results["pycox"][0] / seconds
            print(
                f"| {n:,} × {p:,} | {name} | {seconds:.2f} | {ratio:.2f}× | {c:.3f} |", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one small shape, to check the script")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine and one thread")
    args = parser.parse_args()
    job = QUICK if args.quick else (SHAPES, args.epochs, args.repeats)
    report(*job, time.process_time if args.cpu_time else time.perf_counter)


if __name__ == "__main__":
    main()
