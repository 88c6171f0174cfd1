"""Time each feature in Python and as a command, then on ten times the patients or the features.

python benchmarks/growth.py [--only validate benefit] [--quick]

The cohorts are simulated. Commands are timed from the shell, with start-up, reading and the page.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _cohorts import print_table

import sksurvomics as sk

COHORTS = "first", "second", "third"


class Study:
    """Three cohorts of one size with a randomised arm, and gene sets: in memory, and as files."""

    def __init__(self, n, p, folder):
        views = {"rna": ("continuous", p * 4 // 5), "protein": ("continuous", p // 5)}
        whole, rng = sk.make_cohort(3 * n, views, random_state=0), np.random.default_rng(0)
        clinical = whole.views["clinical"]
        tables = {**whole.views, "clinical": clinical.assign(arm=rng.choice(["a", "b"], 3 * n))}
        self.folder, self.cohorts = folder, {}
        for k, name in enumerate(COHORTS):
            ids = whole.outcomes.index[k::3]
            own = {view: table[table.index.isin(ids)] for view, table in tables.items()}
            self.cohorts[name] = sk.Cohort(own, whole.outcomes.loc[ids])
            sk.write_cohort(self.cohorts[name], folder / name)
        genes = whole.views["rna"].columns
        self.sets = {f"set {k}": list(rng.choice(genes, 20, replace=False)) for k in range(p // 10)}
        lines = ("\t".join([name, "simulated", *genes]) for name, genes in self.sets.items())
        (folder / "sets.gmt").write_text("\n".join(lines))
        self.X, self.y = self.cohorts["first"].to_xy("os")

    def command(self, words):
        with tempfile.TemporaryDirectory() as output:
            command = [sys.executable, "-m", "sksurvomics", *words.split(), "--output", output]
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


def validate(s):
    sk.validate(sk.make_model("auto"), s.cohorts["second"], "os", training=s.cohorts["first"])


def leave_one_out(s):
    sk.compare(["auto"], *sk.combine_cohorts(s.cohorts).to_xy("os"), progress=False)


SIGNATURE, ONLY_AUTO = sk.make_model("signature"), "--models auto --no-explain"
JOBS = {
    "`validate`": (validate, "validate first second"),
    "`signature_sizes`": (lambda s: sk.signature_sizes(SIGNATURE, s.X, s.y, cv=5), None),
    "`selection_frequency`, 10 fits": (
        lambda s: sk.selection_frequency(SIGNATURE, s.X, s.y, 10),
        None,
    ),
    "Gene sets": (
        lambda s: sk.added_value(s.X, s.y, s.sets),
        f"compare first --gene-sets sets.gmt --repeats 1 {ONLY_AUTO}",
    ),
    "Leaving one cohort out": (leave_one_out, f"compare first second third {ONLY_AUTO}"),
    "Factors": (lambda s: sk.describe_factors(sk.make_model("cca"), s.X, s.y), "factors first"),
    "Benefit": (
        lambda s: sk.treatment_benefit(s.X, s.y, "arm", "a"),
        "benefit first --treatment arm --control a",
    ),
}


def seconds(job, argument):
    start = time.perf_counter()
    job(argument)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the jobs' names")
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    jobs = {name: job for name, job in JOBS.items() if any(w in name.lower() for w in args.only)}
    shapes, columns = [(150, 100)] if args.quick else [(300, 1000), (3000, 1000), (300, 10_000)], {}
    for n, p in shapes:
        with tempfile.TemporaryDirectory() as folder:
            study, found = Study(n, p, Path(folder)), {}
            for name, (call, words) in jobs.items():
                if not columns:  # loads the code
                    call(study)
                found[name] = seconds(call, study)
                if words:
                    found[f"{name}, as a command"] = seconds(study.command, words)
        columns[f"{n:,} × {p:,}"] = found
    print_table("Seconds, by each cohort's patients × features", pd.DataFrame(columns), 2)


if __name__ == "__main__":
    main()
