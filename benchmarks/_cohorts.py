"""The protocol that the accuracy benchmarks share."""

import warnings
from pathlib import Path

from sklearn.model_selection import StratifiedKFold

from sksurvomics import make_cohort, read_cohort


def add_arguments(parser):
    parser.add_argument(
        "cohorts", nargs="?", type=Path, help="a folder of cohort folders; simulated if absent"
    )
    parser.add_argument(
        "--endpoint", nargs="*", default=[], metavar="COHORT=ENDPOINT", help="otherwise os"
    )
    parser.add_argument("--skip", nargs="*", default=[], metavar="COHORT")
    parser.add_argument("--quick", action="store_true")


def cohorts(args, complete=False):
    """Yield each cohort's name, X and y, for the patients with a positive time."""
    warnings.filterwarnings("ignore", message="Dropped")
    if args.cohorts is None:
        cohort = make_cohort(120 if args.quick else 500, random_state=0)
        yield "simulated", *cohort.to_xy("os", complete=complete)
        return
    endpoints = dict(pair.split("=") for pair in args.endpoint)
    for folder in sorted(args.cohorts.iterdir()):
        if folder.is_dir() and folder.name not in args.skip:
            X, y = read_cohort(folder).to_xy(endpoints.get(folder.name, "os"), complete=complete)
            yield folder.name, X[y["time"] > 0], y[y["time"] > 0]


def folds(y, seed=0):
    return list(StratifiedKFold(5, shuffle=True, random_state=seed).split(y, y["event"]))


def print_table(title, table, digits=3):
    print(f"\n{title}\n\n| | {' | '.join(table.columns)} |\n|{'---|' * (table.shape[1] + 1)}")
    for name, row in table.iterrows():
        cells = ("" if value != value else f"{value:z.{digits}f}" for value in row)
        print(f"| {name} | {' | '.join(cells).replace('-', '−')} |", flush=True)
