"""Run a comparison on a Dask cluster: a local one, or the scheduler that you name."""

import argparse

import joblib
from dask.distributed import Client

import sksurvomics as sk

if __name__ == "__main__":  # local workers import this file
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheduler", help="such as tcp://scheduler:8786")
    parser.add_argument("--output", default="dask-run")
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()

    X, y = sk.make_cohort(200, random_state=0).to_xy("os")  # simulated
    local = dict(
        n_workers=1 if args.quick else 2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
    )
    client = Client(args.scheduler) if args.scheduler else Client(**local)
    with client, joblib.parallel_config(backend="dask"):
        print(sk.compare(["auto"], X, y, cv=2 if args.quick else None, output=args.output))
