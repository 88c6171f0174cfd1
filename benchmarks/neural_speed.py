"""Training time and quality of the representations, beside deep-lvpm 0.2.0.

Both libraries get the settings of deep-lvpm's survival tutorial, the same data and the same
number of steps. The peer comes from `pip install deep-lvpm==0.2.0`.

Quality is on held-out patients. The peer returns factors that repeat one another, which raises
their mean correlation across views, so the table also gives it after the same whitening for all.

    python benchmarks/neural_speed.py speed
    python benchmarks/neural_speed.py speed --device cuda --patients 6144 --features 17700
    python benchmarks/neural_speed.py quality path/to/tcga_kirc
"""

import argparse
import time

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from torch import nn

import sksurvomics
from sksurvomics import (
    PenalizedCox,
    ViewScaler,
    make_cohort,
    read_cohort,
)

METHODS = ["DLVPM", "CLIP", "VICReg", "LeJEPA", "DGCCA"]
LIBRARIES = ["deep-lvpm", "float32", "bfloat16"]  # the peer, then ours in each precision
UNWHITENED = "whiten=False, order=False"
K, WIDTH, DROPOUT, BATCH, RATE = 100, 256, 0.3, 1024, 1e-4
TUTORIAL = dict(
    n_components=K,
    encoder="residual",
    width=WIDTH,
    depth=1,
    dropout=DROPOUT,
    input_dropout=0,
    batch_size=BATCH,
    lr=RATE,
    cooldown=0,
    validation_fraction=0,
)
TUTORIAL_LOSS = {
    "CLIP": dict(temperature=0.07),
    "VICReg": dict(invariance_weight=25, variance_weight=25, covariance_weight=1),
    "LeJEPA": dict(sigreg_weight=0.05, n_slices=64),
}


class StockEncoder(nn.Module):
    """The residual encoder from torch's own layers, for the peer."""

    def __init__(self, p):
        super().__init__()

        def narrow():
            return nn.LayerNorm(p), nn.Linear(p, WIDTH), nn.GELU(), nn.Dropout(DROPOUT)

        self.norm = nn.LayerNorm(p)
        self.block = nn.Sequential(*narrow(), nn.Linear(WIDTH, p), nn.Dropout(DROPOUT))
        self.output = nn.Sequential(*narrow())

    def forward(self, x):
        x = self.norm(x)
        return self.output(x + self.block(x))


def blocks(X):
    views = X.columns.str.partition("__").get_level_values(0)
    return [np.ascontiguousarray(X.loc[:, views == view], np.float32) for view in views.unique()]


def fit_peer(method, X, epochs, device, seed):
    """Train, and return a function from patients to views × patients × components."""
    from deep_lvpm import model, multi_model

    torch.manual_seed(seed)
    data = blocks(X)
    encoders, penalties = [StockEncoder(x.shape[1]) for x in data], [None] * len(data)
    if method == "DLVPM":
        peer = model.StructuralModel(
            1 - np.eye(len(data), dtype=np.float32),
            encoders,
            penalties,
            len(X),
            K,
            orthogonalization="zca",
            epsilon=1e-3,
            order=True,
            missing_strategy="project",
            device=device,
        )
    else:
        options = {"num_slices": 64} if method == "LeJEPA" else {}
        peer = getattr(multi_model, method)(encoders, penalties, K, device=device, **options)
    peer.compile([torch.optim.Adam(view.parameters(), RATE) for view in peer.model_list])
    peer.fit(data, batch_size=BATCH, epochs=epochs, verbose=False)
    return lambda new: np.moveaxis(peer.predict(blocks(new), batch_size=BATCH), 2, 0)


def fit_ours(method, X, epochs, device, seed, precision):
    settings = TUTORIAL | TUTORIAL_LOSS.get(method, {})
    if precision == UNWHITENED:
        settings, precision = settings | {"whiten": False, "order": False}, "float32"
    ours = getattr(sksurvomics, method)(
        **settings, max_epochs=epochs, device=device, precision=precision, random_state=seed
    ).fit(X)
    return lambda new: np.stack(list(ours.transform_views(new).values()))


def mean_correlation(z):
    between_views = np.mean([np.corrcoef(factor) for factor in np.moveaxis(z, 2, 0)], axis=0)
    return between_views[np.triu_indices(len(z), 1)].mean()


def whitened(z, z_test):
    """Decorrelate each view's factors by ZCA on the training patients, in the same way for all."""
    values, vectors = np.linalg.eigh([np.corrcoef(view.T) for view in z])
    root = vectors / np.sqrt(values.clip(1e-8))[:, None] @ vectors.mT
    return z_test / z.std(axis=1, keepdims=True) @ root


def measure(method, library, split, epochs, arguments, seed=0):
    """Return the seconds to fit, and the quality on held-out patients."""
    X, X_test, y, y_test = split
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    start = clock()
    if library == "deep-lvpm":
        embed = fit_peer(method, X, epochs, arguments.device, seed)
    else:
        embed = fit_ours(method, X, epochs, arguments.device, seed, library)
    if arguments.device != "cpu":
        torch.cuda.synchronize()
    seconds = clock() - start
    z, z_test = (embed(part).astype(np.float64) for part in (X, X_test))
    white, white_test = whitened(z, z), whitened(z, z_test)

    def concordance(train, test):
        return PenalizedCox(alpha=0.1).fit(train.mean(axis=0), y).score(test.mean(axis=0), y_test)

    return {
        "Seconds": seconds,
        "Correlation, as returned": mean_correlation(z_test),
        "Correlation, whitened": mean_correlation(white_test),
        "Redundancy": np.mean([np.abs(np.corrcoef(v.T))[np.triu_indices(K, 1)] for v in z_test]),
        "C": concordance(z, z_test),
        "C, whitened": concordance(white, white_test),
    }


def show(rows):
    print(f"| | {' | '.join(next(iter(rows.values())))} |")
    print("|---" * (1 + len(next(iter(rows.values())))) + "|")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in row.values())} |")


def scaled_split(X, y, **options):
    X = X.loc[:, ~X.columns.str.startswith("clinical__")]
    X, X_test, y, y_test = train_test_split(X, y, stratify=y["event"], **options)
    scaler = ViewScaler().fit(X)
    return scaler.transform(X), scaler.transform(X_test), y, y_test


def speed(arguments):
    if arguments.quick:
        arguments.patients, arguments.features, arguments.epochs = 250, 250, 2
    n, p = arguments.patients, arguments.features
    views = {f"view{v}": ("continuous", p // 5) for v in range(5)}
    X, y = make_cohort(n + 300, views, missing=0, random_state=0).to_xy("os")
    split = scaled_split(X, y, test_size=300, random_state=0)
    print(f"Simulated: {n} patients × {p} features in 5 views, {arguments.epochs} epochs.\n")
    rows = {}
    for method in arguments.methods:
        for library in LIBRARIES:
            measure(method, library, split, 1, arguments)  # loads code and warms the kernels
            rows[f"{method}, {library}"] = row = measure(
                method, library, split, arguments.epochs, arguments
            )
            row["Speed-up"] = rows[f"{method}, deep-lvpm"]["Seconds"] / row["Seconds"]
    show(rows)


def quality(arguments):
    X, y = read_cohort(arguments.cohort).to_xy(arguments.endpoint, complete=True)
    seeds, epochs = (1, 2) if arguments.quick else (arguments.seeds, arguments.epochs)
    print(f"{len(X)} complete patients, 30% held out, {epochs} epochs, mean of {seeds} seeds.\n")
    splits = [scaled_split(X, y, test_size=0.3, random_state=seed) for seed in range(seeds)]
    runs, rows = {}, {}
    for library in [*LIBRARIES, UNWHITENED]:
        runs[library] = pd.DataFrame(
            measure("DLVPM", library, split, epochs, arguments, seed)
            for seed, split in enumerate(splits)
        )
        gain = runs[library]["C"] - runs["deep-lvpm"]["C"]
        rows[library] = {**runs[library].mean(), "C minus peer": gain.mean(), "SE": gain.sem()}
    show(rows)


def main():
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--device", default="cpu")
    shared.add_argument("--epochs", type=int, default=100)
    shared.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    shared.add_argument("--quick", action="store_true", help="only check that it runs")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    jobs = parser.add_subparsers(required=True)
    job = jobs.add_parser("speed", parents=[shared])
    job.add_argument("--patients", type=int, default=800, help="up to 1024, or a multiple of it")
    job.add_argument("--features", type=int, default=5500)
    job.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    job.set_defaults(run=speed)
    job = jobs.add_parser("quality", parents=[shared])
    job.add_argument("cohort", help="a cohort's folder")
    job.add_argument("--endpoint", default="os")
    job.add_argument("--seeds", type=int, default=5)
    job.set_defaults(run=quality)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
